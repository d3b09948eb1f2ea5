"""The record of what a model has heard. Only its `public` part ever leaves the user's disk."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from mejaj.core.components.corpora import BUILTIN_CORPORA
from mejaj.core.errors import ModelError

if TYPE_CHECKING:
    from torch import Tensor, nn

RECORD = "heard.json"
"""The file in a model folder."""

MARK = 15
"""The hexadecimal digits that are kept of a digest."""

PRIVATE = "private"
"""What a config calls all data that is not a published corpus."""


class Hearing(BaseModel):
    """What a model has heard of one source of data. Without `clips`, no more is known than its corpus and speakers.

    Attributes:
        corpus: Its name, if it is a published corpus.
        speakers: Their names, with "" for those that had none.
        clips: The start of each clip's digest.
        contours: The level over time of each clip that holds speech.
        spared: The digests of the source's clips whose speakers are named, and were not heard.
        places: Digests of the clips' files, and of the folders that held them.
        run: A run folder of format 1, from which the rest can be worked out.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")

    corpus: str | None = None
    speakers: tuple[str, ...] = ("",)
    clips: tuple[str, ...] = ()
    contours: tuple[bytes, ...] = ()
    spared: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    run: str | None = None


Heard = tuple[Hearing, ...]

UNRECORDED: Heard = (Hearing(),)
"""Of a model that learned from data of which nothing is known."""

_WITHHELD = -1
_JSON = TypeAdapter(Heard)


def joined(*records: Iterable[Hearing]) -> Heard:
    """Several records as one."""
    return tuple(dict.fromkeys(hearing for record in records for hearing in record))


def published(corpus: str | None) -> str | None:
    """A corpus's name if anyone can have it. Other readers are for the user's own data."""
    known = BUILTIN_CORPORA.get(corpus or "")
    return corpus if known and (known.source or corpus == "synthetic") else None


def public(heard: Heard) -> dict[str, str]:
    """What a config says: each published corpus with its heard speakers, or "" for all, and if there was other data."""
    speakers: dict[str, set[str]] = {}
    for hearing in heard:
        speakers.setdefault(hearing.corpus or PRIVATE, set()).update(hearing.speakers if hearing.corpus else [""])
    return {name: "" if "" in own else " ".join(sorted(own)) for name, own in speakers.items()}


def from_public(corpora: Mapping[str, str]) -> Heard:
    """The record of a model that has only its config."""
    return tuple(Hearing(corpus=published(name), speakers=tuple(own.split(" "))) for name, own in corpora.items())


def heard_by(featurizer: nn.Module) -> Heard:
    """The record of the parts of a featurizer that learned from clips, whose marks they keep in a buffer `heard`."""
    buffers = (marks.tolist() for name, marks in featurizer.named_buffers() if _holds_marks(name))
    return joined(
        Hearing(clips=tuple(f"{mark:0{MARK}x}" for mark in own if mark != _WITHHELD)) for own in buffers if own
    )


def _holds_marks(name: str) -> bool:
    return name.rpartition(".")[2] == "heard"


def without_marks(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A model's tensors as they may leave the user's disk."""
    return {
        name: tensor[:1].clone().fill_(_WITHHELD) if _holds_marks(name) else tensor for name, tensor in tensors.items()
    }


def to_json(heard: Heard) -> str:
    return _JSON.dump_json(heard, exclude_defaults=True).decode()


def from_json(text: str | bytes, place: str | Path) -> Heard:
    try:
        return _JSON.validate_json(text)
    except ValidationError:
        raise ModelError(f"{place} is no record of what a model has heard. Copy it again.") from None
