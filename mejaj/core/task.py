"""What a model predicts."""

import re
import unicodedata
from typing import Literal

from pydantic import Field, field_validator

from mejaj.core.components.specs import Strict

TaskKind = Literal["classes", "multilabel", "regression"]

TRAITS = ("openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism")
_TRAIT_NAME = re.compile(
    r"openness|conscientious|(ex|in)tr[ao]ver|agreeable|neurotic|emotional.stab|(high|low)\W?_?(open|agree)"
)


def canonical(name: str) -> str:
    """The form in which names are compared: `Angry`, `angry ` and `angry.` are one label."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


class Task(Strict):
    """One of several classes, any number of labels, or numeric targets. `labels` names the outputs in order."""

    kind: TaskKind
    labels: tuple[str, ...] = Field(min_length=1)

    @field_validator("labels")
    @classmethod
    def _distinct(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(map(canonical, labels))) < len(labels):
            raise ValueError(f"Labels must differ from each other: {', '.join(labels)}.")
        return labels

    @property
    def personality(self) -> bool:
        """Whether a label names a Big Five trait, also when shortened as in `HighExtrover`."""
        return any(_TRAIT_NAME.search(canonical(label)) for label in self.labels)

    def positions(self) -> dict[str, int]:
        """Each label's place among the outputs, by its canonical name."""
        return {canonical(label): place for place, label in enumerate(self.labels)}
