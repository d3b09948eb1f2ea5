"""Names as people write them: the one vocabulary of columns, and the spellings of splits, labels and speakers."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd

from mejaj.core.task import TRAITS, canonical
from mejaj.datamodules.files.tables.cells import is_missing


def _with_ids(*names: str) -> tuple[str, ...]:
    """`speaker`, `speaker_id`, `Speaker No` and so on."""
    return tuple(name + end for name in names for end in ("", "id", "no", "nr", "num", "number", "code", "name"))


VOICES = (*_with_ids("speaker", "spk", "spkr", "actor", "talker"), "clientid")
"""The columns that name who speaks, in any kind of table."""
PARTICIPANTS = _with_ids("participant", "subject", "subj", "patient", "person")
"""The columns that name whom a row is from: who speaks in a table of clips, and who listens in a survey."""
LISTENERS = _with_ids(
    *("rater", "listener", "judge", "assessor", "annotator", "coder", "worker", "participant", "respondent"),
    *("evaluator", "labeler", "labeller"),
)
CALLS = (*_with_ids("call", "conversation", "dialog", "dialogue", "session"), "file", "filename")
DIMENSIONS = ("arousal", "activation", "valence", "dominance")

ALIASES = {
    "audio": (
        *("audio", "path", "file", "filename", "filepath", "audiopath", "audiofile", "audiofilepath", "wav", "clip"),
        *("audiofilename", "wavpath", "wavfile", "wavfilename"),
    ),
    "text": ("text", "transcript", "transcription", "sentence"),
    "label": ("label", "labels", "emotion", "class", "emotionlabel", "emoclass", "emo", "classname", "classid"),
    "speaker": (*VOICES, *PARTICIPANTS),
    "split": ("split", "splitset", "partition", "subset", "set"),
    **{name: (name,) for name in ("id", "group", "language", "start", "end", "channel", *TRAITS)},
    "extraversion": ("extraversion", "extroversion"),
}
"""The names of each standard column, best first. `times.py` has the other names of `start` and `end`."""

_REMARKS = re.compile(r"remark|comment|\bnotes?\b|feedback|suggestion|\bwhy\b|reason|explain|anything else")
_NOBODY = re.compile(r"(speaker[ _-]?)?(unknown|unk|unidentified|unspecified|anonymous)([ _-]?speaker)?|none|not \w+")
_SIDE = re.compile(
    r"((?P<train>train(ing)?)|(?P<validation>dev(el(opment)?)?|val(id(ation)?)?)"
    r"|(?P<test>test(ing)?|eval(uation)?|h[eo]ld[ _-]?out))(set|[\W\d_].*)?"
)


def _plain(name: str) -> str:
    return re.sub(r"[ _.#:-]", "", canonical(name))


def find_column(columns: Iterable[str], names: Iterable[str]) -> str | None:
    """The column with the first of these names, whatever its case, spaces and punctuation."""
    columns = list(columns)
    found = {_plain(column): column for column in reversed(columns)}
    return next((name if name in columns else found[_plain(name)] for name in names if _plain(name) in found), None)


def find_columns(columns: Iterable[str], wanted: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """`find_column` for each key that has a column."""
    columns = list(columns)
    return {key: column for key, names in wanted.items() if (column := find_column(columns, names))}


def is_remarks(column: str) -> bool:
    """Whether a column's name says that it holds free text, such as `Comments` or `Why?`."""
    words = canonical(column).replace("_", " ")
    return bool(_REMARKS.search(words)) and not words.endswith(" id")


def is_nobody(name: str) -> bool:
    """Whether a speaker's name says that the speaker is not known."""
    return is_missing(name) or bool(_NOBODY.fullmatch(canonical(name).strip("<>[]()")))


def side_of(name: str) -> str | None:
    """`train`, `validation` or `test`, for the name of a split such as `Development` or `Test1`."""
    match = _SIDE.fullmatch(canonical(name))
    return next(side for side, found in match.groupdict().items() if found) if match else None


def _spelling(name: str) -> str:
    """A name without a stray quote, and a whole number without the `.0` that a spreadsheet gave it."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", name).strip('"').strip() or name)


def unify(names: pd.Series, files: pd.Series | None = None) -> pd.Series:
    """One spelling for names that differ in case, spaces or Unicode form: lower case if used, else the commonest.

    With the file that each name is from, `03` and the `3` that a workbook makes of it are also one name, unless one
    file has both.
    """
    written = names.dropna().tolist()
    spellings = {name: _spelling(name) for name in set(written)}
    counts = Counter(map(spellings.__getitem__, written))
    keys = {name: canonical(spelling) for name, spelling in spellings.items()}
    if files is not None:
        padded = defaultdict(set)
        for name, file in set(zip(names.tolist(), files.tolist(), strict=True)):
            if name in keys and keys[name].isdecimal():
                padded[keys[name].lstrip("0"), file].add(keys[name])
        apart = {number for (number, _), forms in padded.items() if len(forms) > 1}
        keys |= {
            name: key.lstrip("0") for name, key in keys.items() if key.isdecimal() and key.lstrip("0") not in apart
        }
    chosen: dict[str, str] = {}
    for name, own in sorted(spellings.items(), key=lambda it: (it[1] != canonical(it[1]), -counts[it[1]], it[1])):
        chosen.setdefault(keys[name], own)
    return names.map({name: chosen[key] for name, key in keys.items()})
