"""Streams of samples, as arrays `[channels, samples]` or `[samples]`: cutting them evenly, and mixing them to mono."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

BLOCK = 1 << 15
"""Samples that are decoded and mixed at once."""

# Two channels whose correlation is below this hold one sound with opposite signs.
_INVERTED = -0.5


def as_floats(samples: np.ndarray) -> np.ndarray:
    """Samples of any type as float32, with integers scaled to the range from -1 to 1."""
    floats = samples.astype(np.float32, copy=False)
    if samples.dtype.kind == "f":
        return floats
    full = 2 ** (8 * samples.dtype.itemsize - 1)
    floats *= 1 / full
    return floats - 1 if samples.dtype.kind == "u" else floats


def in_blocks(parts: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same samples in blocks of exactly `size`, apart from the last."""
    held: list[np.ndarray] = []
    count = 0
    for part in parts:
        held.append(part)
        if (count := count + part.shape[-1]) >= size:
            joined = np.concatenate(held, -1) if len(held) > 1 else part
            count %= size
            held = [joined[..., joined.shape[-1] - count :]] if count else []
            yield from (joined[..., start : start + size] for start in range(0, joined.shape[-1] - count, size))
    if count:
        yield np.concatenate(held, -1)


def side_by_side(streams: Sequence[Iterable[np.ndarray]]) -> Iterator[np.ndarray]:
    """Mono streams as the channels of one. A stream that ends early goes on in silence."""
    for rows in itertools.zip_longest(*(in_blocks(stream, BLOCK) for stream in streams), fillvalue=np.zeros(0)):
        block = np.zeros((len(rows), max(map(len, rows))), np.float32)
        for channel, row in zip(block, rows, strict=True):
            channel[: len(row)] = row
        yield block


def mixed(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The mean of each block's channels. One that was wired with the opposite sign is turned over, or would cancel."""
    products: np.ndarray | float = 0.0
    for block in blocks:
        if len(block) == 1:
            yield block[0]
            continue
        with np.errstate(all="ignore"):  # Samples that are not finite are refused later.
            centred = block - block.mean(1, keepdims=True)
            products = products + np.einsum("it,jt->ij", centred, centred).astype(float)
            energies = np.diagonal(products)
            # The first channel that is not faint keeps its sign.
            lead = np.argmax(energies >= energies.max() / 100)
            inverted = np.asarray(products)[lead] < _INVERTED * np.sqrt(energies * energies[lead])
            total = np.zeros(block.shape[1], np.float32)
            for channel, turn in zip(block, inverted, strict=True):
                (np.subtract if turn else np.add)(total, channel, out=total)
        yield total / len(block)


def to_mono(parts: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """`mixed` in blocks of one size, so that the result does not depend on the sizes of the parts."""
    return mixed(in_blocks(parts, BLOCK))
