"""The corpora that can be named in DATA, with their credit."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mejaj.core.components.plugins import REGISTERED, imported, load_installed
from mejaj.core.errors import DataError


@dataclass(frozen=True)
class KnownCorpus:
    """`reader` maps the corpus's folder to rows. A built-in one is named as in `mejaj.datamodules.corpora`."""

    reader: str | Callable[[Path], Any]
    summary: str
    credit: str = ""
    licence: str = ""
    source: str = ""
    md5: str | None = None
    """Given where `source` is a zip file that may be downloaded."""
    emobox: tuple[str, ...] = ()
    """The test speakers of each of EmoBox's folds (Ma et al., Interspeech 2024)."""
    language: str = ""
    """Its ISO 639-1 code, for a model's card."""
    pooled: bool = False
    """Whether `reader` takes a list of all the places given, since a clip's label depends on all of them."""
    sections: str | Callable[[Any], list[tuple[str, str]]] | None = None
    """A function from its rows to the `(heading, HTML)` pairs that it adds to a run's report."""
    split: str | None = None
    """The column whose values its default split leaves out in turn, in place of folds by speaker."""

    def rows(self, folder: Any) -> Any:
        """The corpus in a folder, as a `pandas.DataFrame` with a row for each clip."""
        if isinstance(self.reader, str):
            return imported(f"mejaj.datamodules.corpora.{self.reader}")(folder)
        import pandas as pd

        rows = pd.DataFrame(self.reader(folder)).map(lambda cell: str(cell) if isinstance(cell, Path) else cell)
        if rows.empty:
            raise DataError(f"The reader {self.reader.__name__} found no clips in {folder}. Check the path.")
        return rows.reset_index(drop=True)


BUILTIN_CORPORA = {
    "bangla-personality": KnownCorpus(
        "bangla_personality:read_bangla_personality",
        "Bangla, one speaker, five traits or their ten high and low classes",
        "Sk. and Alam, Natural Language Processing Journal 2024",
        source="https://doi.org/10.17632/fb6dm3yb6m.1",
        language="bn",
    ),
    "banglaser": KnownCorpus(
        "emotion:read_banglaser",
        "Bangla, 34 actors, 5 emotions",
        "Das et al., Data in Brief 42, 2022",
        "CC BY 4.0",
        "https://data.mendeley.com/datasets/t9h6p943xy/5",
        language="bn",
    ),
    "common-voice": KnownCorpus(
        "common_voice:read_common_voice",
        "many languages, volunteers reading sentences; no emotion labels",
        "Ardila et al., LREC 2020",
        "CC0 1.0",
        "https://commonvoice.mozilla.org",
    ),
    "crema-d": KnownCorpus(
        "emotion:read_cremad",
        "English, 91 actors, 6 emotions",
        "Cao et al., IEEE Transactions on Affective Computing 2014",
        "ODbL 1.0",
        "https://github.com/CheyneyComputerScience/CREMA-D",
        language="en",
    ),
    "emobox": KnownCorpus(
        "emobox:read_emobox",
        "any of EmoBox's 32 corpora, with its folds; PATH is the corpus's folder below EmoBox's data",
        "Ma et al., Interspeech 2024",
        "each corpus has its own",
        "https://github.com/emo-box/EmoBox",
    ),
    "emodb": KnownCorpus(
        "emotion:read_emodb",
        "German, 10 actors, 7 emotions",
        "Burkhardt et al., Interspeech 2005",
        "CC BY 4.0",
        "https://zenodo.org/records/7447302/files/emodb.zip",
        "9d21362dbc5676ef3ab4745d83ced0db",
        language="de",
    ),
    "first-impressions": KnownCorpus(
        "first_impressions:read_first_impressions",
        "English text, 10,000 transcripts of video blogs, the Big Five as viewers saw them",
        "Ponce-López et al., ChaLearn Looking at People 2016",
        "for research",
        "its authors",
        language="en",
    ),
    "gtzan": KnownCorpus(
        "gtzan:read_gtzan",
        "music, 1,000 excerpts of 30 s, 10 genres",
        "Tzanetakis and Cook, IEEE Transactions on Speech and Audio Processing 2002",
        "none stated; the music is copyrighted",
        "its authors",
    ),
    "iemocap": KnownCorpus(
        "conversations:read_iemocap",
        "English, 10 actors in 5 sessions, 4 emotions, or arousal, valence and dominance",
        "Busso et al., Language Resources and Evaluation 2008",
        "for research",
        "https://sail.usc.edu/iemocap/iemocap_release.htm",
        language="en",
        split="session",
    ),
    "meld": KnownCorpus(
        "conversations:read_meld",
        "English, scenes of the series Friends, 7 emotions",
        "Poria et al., ACL 2019",
        "GPL 3.0; the series is copyrighted",
        "https://affective-meld.github.io",
        language="en",
    ),
    "msp-podcast": KnownCorpus(
        "conversations:read_msp_podcast",
        "English podcasts, 8 emotions, or arousal, valence and dominance",
        "Lotfian and Busso, IEEE Transactions on Affective Computing 2019",
        "by agreement with its makers",
        "https://ecs.utdallas.edu/research/researchlabs/msp-lab/MSP-Podcast.html",
        language="en",
    ),
    "ravdess": KnownCorpus(
        "emotion:read_ravdess",
        "English, 24 actors, 8 emotions",
        "Livingstone and Russo, PLOS ONE 2018",
        "CC BY-NC-SA 4.0",
        "https://zenodo.org/records/1188976/files/Audio_Speech_Actors_01-24.zip",
        "bc696df654c87fed845eb13823edef8a",
        ("01 11 20 21", "04 10 12 14", "08 09 19 23", "03 05 07 24", "02 15 16 18", "06 13 17 22"),
        language="en",
    ),
    "rudra": KnownCorpus(
        "rudra:read_rudra",
        "Bangla text, 3,000 comments, one of five traits each",
        "Rudra et al., ICCIT 2020",
        source="its authors",
        language="bn",
    ),
    "sspnet": KnownCorpus(
        "sspnet:read_sspnet",
        "French, 322 speakers, the Big Five as 11 listeners heard them",
        "Mohammadi and Vinciarelli, IEEE Transactions on Affective Computing 2012",
        "for research",
        "its authors",
        language="fr",
    ),
    "subesco": KnownCorpus(
        "emotion:read_subesco",
        "Bangla, 20 actors, 7 emotions",
        "Sultana et al., PLOS ONE 2021",
        "CC BY 4.0",
        "https://zenodo.org/records/4526477/files/SUBESCO.zip",
        "13d702cf944bf54d70d66bffc036ed7a",
        ("F03 M03 M08 M09", "F01 F04 F10 M07", "F06 F08 M05 M06", "F05 F07 F09 M04", "F02 M01 M02 M10"),
        language="bn",
    ),
    "survey": KnownCorpus(
        "surveys:read_surveys",
        "your own listening surveys: music that introverts (I), neither (N) or extraverts (E) like more",
        "The labels follow Dorochowicz, Kurowski and Kostek, Electronics 9(12):2016, 2020",
        pooled=True,
        sections="mejaj.evaluation.reports.music:survey_sections",
    ),
    "synthetic": KnownCorpus("synthetic:read_synthetic", "synthetic vowel sounds, generated for the demo"),
}

CORPORA: ChainMap[str, KnownCorpus] = ChainMap(REGISTERED["corpus"], BUILTIN_CORPORA)


def is_corpus(name: str) -> bool:
    """Whether a name is in `CORPORA`, once the installed plug-ins have added theirs."""
    if name not in CORPORA:
        load_installed()
    return name in CORPORA
