"""Questionnaires as data: which items make each trait, and which of them are reversed."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import ConfigDict, Field, model_validator

from mejaj.core.components.specs import Strict
from mejaj.core.errors import DataError, RecipeError, some, suggest
from mejaj.core.files import read_text
from mejaj.core.recipes import checked
from mejaj.core.task import canonical

# A capital R after a capital letter is part of the name, as in ANGER.
_REVERSED = re.compile(r"-(.+)|(.*[^A-Z _])[ _]?R")


def _entry(written: str) -> tuple[str, int]:
    """An item's name, and -1 if it is reversed."""
    match = _REVERSED.fullmatch(written.strip())
    name = (match[1] or match[2]) if match else written.strip()
    return str(int(name)) if name.isdecimal() else name, -1 if match else 1


class Questionnaire(Strict):
    """A scoring key. An item is a number or a column's name, and `6R` or `-6` is item 6 reversed."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = "questionnaire"
    credit: str = ""
    scale: tuple[int, int] = (1, 5)
    """The lowest and the highest answer."""
    score: Literal["mean", "sum", "difference"] = "mean"
    """How keyed answers make a trait's score. `difference` sums their distances from the scale's middle."""
    rule: Literal["majority", "difference"] = "majority"
    """A rater hears a trait as High if most of its keyed answers are above the middle, or if their mean is."""
    traits: dict[str, list[str]] = Field(min_length=1)
    wording: dict[str, str] = Field(default_factory=dict)
    answers: dict[str, int] = Field(default_factory=dict)
    """Words that stand for answers, beyond the usual English ones."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        low, high = self.scale
        if not 0 < high - low <= 1000:
            raise ValueError("scale is the lowest and the highest answer, as in [1, 5], at most 1,000 apart.")
        if len(self.signs) < len(self.traits):
            raise ValueError("traits: two of them have the same name.")
        for trait, entries in self.traits.items():
            if not entries or len(self.signs[canonical(trait)]) < len(entries):
                raise ValueError(f"traits: {trait} must list its items, each once.")
        if unknown := [item for item in self.wording if item not in self.items]:
            raise ValueError(f"wording: no trait has the item {some(unknown)}.")
        if outside := [word for word, value in self.answers.items() if not low <= value <= high]:
            raise ValueError(f"answers: {some(outside)} must stand for a number from {low} to {high}.")
        return self

    @cached_property
    def signs(self) -> dict[str, dict[str, int]]:
        """For each trait, its items with 1, or with -1 where they are reversed."""
        return {canonical(trait): dict(map(_entry, entries)) for trait, entries in self.traits.items()}

    @cached_property
    def items(self) -> list[str]:
        """Every item once, numbered ones in their order."""
        names = dict.fromkeys(item for signs in self.signs.values() for item in signs)
        return sorted(names, key=lambda item: int(item) if item.isdecimal() else 0)

    @property
    def middle(self) -> float:
        return sum(self.scale) / 2

    def to_score(self, trait: str, offset: Any) -> Any:
        """A trait's score, from the mean distance of its keyed answers from the scale's middle."""
        count = 1 if self.score == "mean" else len(self.signs[trait])
        return count * (offset if self.score == "difference" else offset + self.middle)

    def bounds(self, trait: str) -> tuple[float, float]:
        """A trait's lowest and highest possible score."""
        return self.to_score(trait, self.scale[0] - self.middle), self.to_score(trait, self.scale[1] - self.middle)


def builtin_questionnaires() -> dict[str, Path]:
    """The keys that ship, by name."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("keys").glob("*.yaml"))}


def load_questionnaire(given: str | os.PathLike[str] | dict[str, Any]) -> Questionnaire:
    """A built-in key by name, whatever its case and hyphens; a YAML file; or such a file's content."""
    if isinstance(given, dict):
        return checked(Questionnaire, given)
    name, known = os.fspath(given), builtin_questionnaires()
    plain = {key.replace("-", ""): path for key, path in known.items()}
    path = plain.get(re.sub(r"[-_ ]", "", name.lower()), Path(name).expanduser())
    if not path.is_file() and not path.suffix:
        raise DataError(
            f"There is no questionnaire named '{name}'. {suggest(name, known)} "
            "For another, such as NEO-FFI, give its key as a YAML file."
        )
    try:
        return checked(Questionnaire, yaml.safe_load(read_text(path)))
    except (yaml.YAMLError, RecipeError) as error:
        raise DataError(f"{path} is not a questionnaire's key. {error}") from None


def item_label(item: str) -> str:
    """The column that says whether a clip is High in an item."""
    return f"item_{item}_high"


def is_item_label(column: str) -> bool:
    return column.startswith("item_") and column.endswith("_high")
