"""What a `Listener` does with one recording, for a stand-in of its samples."""

from typing import Any

import numpy as np

from mejaj.datamodules.listening.vad import SECONDS_AT_ONCE, Activity, Hearing, detect_block
from mejaj.zoo.export.arrays import loop


def detected(audio: Any, rate: int) -> Activity:
    """`detect_in`"""
    size = SECONDS_AT_ONCE * rate

    def step(start: Any, odds: Any, envelope: Any, *hearing: Any) -> list[Any]:
        own_odds, own_envelope, after = detect_block(audio[start : start + size], rate, Hearing(*hearing))
        return [start + size, np.concatenate([odds, own_odds]), np.concatenate([envelope, own_envelope]), *after]

    nothing = np.zeros(0, np.float16), np.zeros(0, np.float32)
    last: list[Any] = loop(audio, lambda start, *_: start < audio.size, step, 0, *nothing, *Hearing())
    return Activity(last[1], last[2], audio.size / rate)
