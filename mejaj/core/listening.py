"""How a model hears a recording: which parts of it are scored, and in stretches of what length."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from pydantic import Field

from mejaj.core.components.specs import Strict

Sound = Literal["music", "speech", "speech-or-any", "any"]
Window = Annotated[float, Field(ge=1, le=600)]
Gap = Annotated[float, Field(ge=0, le=600)]

PAUSE = 0.75
"""Seconds without speech that end a stretch."""

LONG_PAUSE = 2.0
"""The same where pauses are a cue, as for personality, or where whole thoughts matter, as for text."""

LONGEST_WINDOW = 30.0
"""A model that learned from longer clips still hears this many seconds at a time."""


class Listening(Strict):
    """What a model scores of a recording. It is saved with the model, so training and predicting hear alike.

    Attributes:
        sound: What the model learned from. With `speech` it scores only speech. With `any` it scores whatever is not
            far below the loudest sound, and with `speech-or-any` it does so only where it finds no speech. With
            `music` it scores everything, pauses included.
        window: A longer stretch is cut into parts of at most this many seconds.
        pause: A gap of over this many seconds ends a stretch; a shorter one is a part of it.
        margin: Seconds that a stretch keeps on each side.
        ends: A recording that is one stretch, with at most this many seconds before and after it, is scored whole.
    """

    sound: Sound = "any"
    window: Window = LONGEST_WINDOW
    pause: Gap = PAUSE
    margin: Gap = 0.2
    ends: Gap = 0.0


class ListeningOptions(Strict):
    """A recipe's `listening`. What it leaves out is decided from the training clips."""

    sound: Sound | None = None
    window: Window | None = None
    pause: Gap | None = None
    margin: Gap | None = None
    ends: Gap | None = None


MUSIC = Listening(sound="music", window=600)


def shared_listening(members: Sequence[Listening]) -> Listening:
    """How a vote hears: the sound that its most particular member needs, with the context that any of them needs."""
    sound = min((member.sound for member in members), key=get_args(Sound).index)
    window = MUSIC.window if sound == "music" else min(member.window for member in members)
    context = {key: max(getattr(member, key) for member in members) for key in ("pause", "margin", "ends")}
    return Listening(sound=sound, window=window, **context)
