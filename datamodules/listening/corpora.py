"""How a corpus is heard: deciding that from its clips, and naming those in which nothing is found."""

import math
from dataclasses import replace

import numpy as np

from mejaj.core.console import say
from mejaj.core.errors import DataError, some
from mejaj.core.listening import LONG_PAUSE, LONGEST_WINDOW, MUSIC, PAUSE, Listening, ListeningOptions
from mejaj.core.schema import DataOptions
from mejaj.datamodules.listening.speech import find_speech
from mejaj.datamodules.manifest.corpus import Corpus

# The detector takes about half of all laughs and cries for speech, and misses under 1% of clips of speech.
_MOST_CLIPS, _MOST_OF_A_CLASS = 0.75, 0.5
_SHORTEST_WINDOW = 3.0
_SMALLEST_MARGIN = 0.05
_SOUNDS = {
    "speech": "speech only",
    "speech-or-any": "speech, or any sound where there is none",
    "any": "any sound",
    "music": "music, with its pauses",
}


def is_speech(corpus: Corpus) -> bool:
    """Whether most clips hold speech. One class of other sounds, such as laughter, is enough to say no."""
    spoken = np.array([scan.activity is None or scan.has_speech for scan in corpus.scans])
    classes = corpus.targets if corpus.task.kind == "classes" else np.zeros(len(corpus), int)
    shares = [spoken[classes == label].mean() for label in np.unique(classes)]
    return bool(spoken.mean() >= _MOST_CLIPS and min(shares) >= _MOST_OF_A_CLASS)


def _margin(corpus: Corpus, most: float) -> float:
    """What a typical clip has around its speech. A model of trimmed clips would take more of it for a cue."""
    found = ((find_speech(scan.activity), scan.seconds) for scan in corpus.scans if scan.activity)
    ends = [min(spans[0][0], seconds - spans[-1][1]) for spans, seconds in found if spans]
    return float(np.clip(round(np.median(ends), 2), _SMALLEST_MARGIN, most)) if ends else most


def _choose(corpus: Corpus, options: ListeningOptions, reads_text: bool) -> Listening:
    given = options.model_dump(exclude_none=True)
    sound = options.sound or ("speech" if is_speech(corpus) else "any")
    if sound == "music":
        return MUSIC.model_copy(update=given)
    pause = LONG_PAUSE if corpus.task.personality or reads_text else PAUSE
    listening = Listening(sound=sound, pause=pause, window=LONGEST_WINDOW)
    if sound == "speech" and pause == PAUSE:
        listening.margin = _margin(corpus, listening.margin)
    listening = listening.model_copy(update=given)
    if options.window or not corpus.spoken:
        return listening
    longest = math.ceil(np.quantile(replace(corpus, listening=listening).stretches.seconds, 0.99))
    return listening.model_copy(update={"window": min(max(float(longest), _SHORTEST_WINDOW), LONGEST_WINDOW)})


def listen(corpus: Corpus, options: DataOptions, *, like: Listening | None = None, reads_text: bool = False) -> Corpus:
    """The corpus as a model hears it. Clips without speech are named, and heard whole unless the options skip them.

    Args:
        corpus: Checked clips.
        options: What their `listening` gives is kept.
        like: A trained model's way of hearing. Without one, the clips decide.
        reads_text: Whether the model reads the words alone.
    """
    given = options.listening.model_dump(exclude_none=True)
    listening = like.model_copy(update=given) if like else _choose(corpus, options.listening, reads_text)
    corpus = replace(corpus, listening=listening)
    if corpus.spoken:
        say(f"Listening: {_SOUNDS[listening.sound]}, in stretches of up to {listening.window:g} s")
    empty = [row for row, found in enumerate(corpus.found) if not found]
    if not empty:
        return corpus
    names = some([corpus.ids[row] for row in empty], 20)
    listed = f"No speech was found in {len(empty)} of {len(corpus)} clips: {names}"
    if len(empty) == len(corpus):
        raise DataError(f"{listed}. To take any sound, add listening.sound=any.")
    if options.skip_unreadable:
        say(f"{listed}. They are left out.")
        kept = np.setdiff1d(np.arange(len(corpus)), empty).tolist()
        return corpus.reduced(kept, f"{len(empty)} clip(s) without speech were left out.")
    say(f"{listed}. They are used whole; skip_unreadable=true leaves them out.")
    return replace(corpus, notes=(*corpus.notes, f"{len(empty)} clip(s) in which no speech was found were used whole."))
