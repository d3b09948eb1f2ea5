"""What a corpus shows about its speakers: whether it has any, where their names may be, and what they explain."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.datamodules.manifest.corpus import Corpus
from mejaj.datamodules.manifest.layout import are_emotions_or_traits, folder_names, pattern_names
from mejaj.datamodules.manifest.names import side_of

# The detector takes some barks and cries for speech, so a few clips that seem to hold it decide nothing.
_SPOKEN = 1 / 3
_CONFOUNDED = 0.5
_MOST_FIELDS = 8


def has_voices(corpus: Corpus) -> bool:
    """Whether the clips are of people, whom a model could know by their voices: speech, or emotional sounds."""
    if not corpus.spoken or (corpus.listening and corpus.listening.sound == "music"):
        return False
    return are_emotions_or_traits(set(corpus.task.labels)) or bool(
        np.mean([scan.has_speech for scan in corpus.scans]) >= _SPOKEN
    )


def _rules(name: str) -> Iterator[tuple[str, bool]]:
    """Settings of `speaker` that would fit a file's name, and whether each takes what leads it."""
    yield "folder", True
    marks = [mark for mark in "_- " if mark in name]
    yield from ((f"^([^{mark}]+){mark}", True) for mark in marks)
    yield from ((rule, True) for rule in (r"^(\d+)", r"^([A-Za-z]+\d+)", r"^([A-Za-z]+)\d"))
    for mark in marks:
        yield rf"{mark}([^{mark}.]+)\.\w+$", False
        for field in range(1, min(name.count(mark), _MOST_FIELDS)):
            yield f"^(?:[^{mark}]+{mark}){{{field}}}([^{mark}]+){mark}", False


def _could_be_speakers(names: pd.Series, labels: np.ndarray, leading: bool) -> bool:
    """Whether some values are neither the labels, nor a count of the takes, nor a mark such as F or M."""
    counts, pairs = names.value_counts(), pd.DataFrame({"name": names, "label": labels}).value_counts()
    if len(counts) < 2 or counts.median() < 2 or counts.max() > 0.8 * len(names) or all(map(side_of, counts.index)):
        return False
    if all(re.fullmatch(r"\D", name) for name in counts.index) and len(counts) < 3:
        return False
    if len(pairs) == len(counts) < 2 * len(set(labels)) or are_emotions_or_traits(set(counts.index)):
        return False
    return leading or pairs.median() > 1 or not all(map(str.isdigit, counts.index))


def speaker_rule(corpus: Corpus) -> tuple[str, list[str]] | None:
    """The `speaker=` setting under which the names of files or folders seem to give speakers, and those speakers.

    A folder or the start of a name is believed first. Of later fields, speakers are the one with the most values.
    """
    paths = pd.Series([clip.path for clip in corpus.clips])
    labels = corpus.targets if corpus.task.kind == "classes" else np.zeros(len(corpus), int)
    found = []
    for rule, leading in _rules(Path(paths[0]).name):
        try:
            names = folder_names(rule, paths, Path()) if rule == "folder" else pattern_names(rule, paths)
        except DataError:
            continue
        if _could_be_speakers(names, labels, leading):
            if leading:
                return rule, sorted(set(names))
            found.append((rule, sorted(set(names))))
    return max(found, key=lambda pair: len(pair[1]), default=None)


def speaker_advice(corpus: Corpus) -> str:
    """How to name the speakers of some audio."""
    if not (found := speaker_rule(corpus)):
        return "Name them with a speaker column, speaker=folder, or a pattern such as 'speaker=^([^_]+)_'."
    rule, names = found
    return (
        f"The names seem to hold {len(names)} speakers ({some(names, 4)}); if so, add {shlex.quote(f'speaker={rule}')}."
    )


def label_values(corpus: Corpus) -> dict[str, np.ndarray]:
    """Each label's value in every row, which for a class is 0 or 1."""
    task = corpus.task
    targets = np.eye(len(task.labels))[corpus.targets] if task.kind == "classes" else corpus.targets
    return dict(zip(task.labels, targets.T, strict=True))


def _explained(values: np.ndarray, speakers: np.ndarray) -> float:
    """The share of variance that lies between speakers, corrected for their number (epsilon squared)."""
    names, codes = np.unique(speakers, return_inverse=True)
    if len(names) == len(values) or not values.var():
        return 0.0
    means = np.bincount(codes, values) / np.bincount(codes)
    return float(1 - ((values - means[codes]) ** 2).sum() / (len(values) - len(names)) / values.var(ddof=1))


def confounded(corpus: Corpus) -> dict[str, float]:
    """The labels of whose variance the speaker explains more than half, with that share."""
    if (speakers := corpus.names("speaker")) is None:
        return {}
    named = speakers != ""
    shares = {label: _explained(values[named], speakers[named]) for label, values in label_values(corpus).items()}
    return {label: share for label, share in shares.items() if share > _CONFOUNDED}


def confounding_note(shares: dict[str, float]) -> str:
    """What `confounded` found, in words that name no speaker."""
    listed = some([f"{share:.0%} of {label}" for label, share in shares.items()])
    return (
        f"Labels are confounded with speakers: who speaks explains {listed}. A model may learn them from whatever "
        "else sets those speakers apart, such as their sex, room or microphone."
    )
