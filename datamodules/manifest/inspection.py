"""What `mejaj check` shows about a corpus."""

from collections import defaultdict
from dataclasses import dataclass

from mejaj.core.errors import AudioError, DataError, some
from mejaj.core.schema import SplitOptions
from mejaj.datamodules.listening.corpora import is_speech
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.speakers import confounded, label_values
from mejaj.datamodules.splits import make_split


@dataclass(frozen=True)
class Inspection:
    """A corpus's size and faults. `str` gives the text that the command prints."""

    clips: int
    hours: float
    speakers: int | None
    task: str
    labels: dict[str, str]
    """Each label's clips and speakers, or each target's range."""
    duplicates: list[list[str]]
    """The ids of each set of clips with identical samples."""
    unreadable: list[str]
    without_speech: list[str] | None
    """The ids of the clips in which no speech was found, or None if it is no corpus of speech."""
    confounded: dict[str, float]
    """Labels of whose variance the speaker explains more than half, with that share."""
    protocol: str | None
    obstacle: str | None
    """Why the data cannot be split or scored, if it cannot."""

    def __str__(self) -> str:
        lines = [
            f"Clips: {self.clips}",
            f"Hours: {self.hours:.2f}",
            f"Speakers: {self.speakers or 'unknown (name them with a speaker column or speaker=)'}",
            f"{'Classes' if self.task == 'classes' else 'Targets'}: {len(self.labels)}",
            *(f"  {label}: {summary}" for label, summary in self.labels.items()),
            f"Duplicates: {len(self.duplicates)}",
            *(f"  {some(ids, separator=' = ')}" for ids in self.duplicates),
            f"Unreadable files: {len(self.unreadable)}",
            *(f"  {fault}" for fault in self.unreadable),
            *([] if self.without_speech is None else [f"Clips without speech: {len(self.without_speech)}"]),
            *(f"  {name}" for name in self.without_speech or ()),
            f"Labels confounded with speakers: {len(self.confounded)}",
            *(f"  {label}: who speaks explains {share:.0%} of it" for label, share in self.confounded.items()),
            f"Split: {'. '.join(filter(None, (self.protocol, self.obstacle)))}",
        ]
        return "\n".join(lines)


def inspect_corpus(corpus: Corpus, faults: list[AudioError], options: SplitOptions) -> Inspection:
    """Describe the usable clips, and list the others."""
    if not len(corpus):
        raise DataError(f"None of the clips can be used:\n{some(faults, 20, chr(10))}")
    task, speakers = corpus.task, corpus.names("speaker")
    labels = {}
    for label, values in label_values(corpus).items():
        if task.kind == "regression":
            labels[label] = f"{values.min():.3g} to {values.max():.3g}, mean {values.mean():.3g}"
        else:
            heard = "" if speakers is None else f", {len(set(speakers[values > 0]) - {''})} speaker(s)"
            labels[label] = f"{int(values.sum())} clips{heard}"
    copies = defaultdict(list)
    for name, scan in zip(corpus.ids, corpus.scans, strict=True):
        copies[scan.digest].append(name)
    try:
        split = make_split(corpus, options)
        protocol, obstacle = split.protocol, " ".join(split.notes) or None
    except DataError as error:
        protocol, obstacle = None, str(error)
    speechless = [name for name, scan in zip(corpus.ids, corpus.scans, strict=True) if not scan.has_speech]
    return Inspection(
        clips=len(corpus),
        hours=sum(scan.seconds for scan in corpus.scans) / 3600 if corpus.spoken else 0.0,
        speakers=None if speakers is None else len(set(speakers) - {""}),
        task=task.kind,
        labels=labels,
        duplicates=[ids for ids in copies.values() if len(ids) > 1],
        unreadable=[str(fault) for fault in faults],
        without_speech=speechless if corpus.spoken and is_speech(corpus) else None,
        confounded=confounded(corpus),
        protocol=protocol,
        obstacle=obstacle,
    )
