"""Answers as numbers, or as the words that survey tools export."""

import math
import re
from collections.abc import Iterable

from mejaj.core.task import canonical
from mejaj.datamodules.files.tables.cells import is_missing
from mejaj.datamodules.ratings.questionnaire import Questionnaire

_NO_ANSWER = {
    *("skipped", "no answer", "not applicable", "prefer not to say", "prefer not to answer"),
    *("don't know", "i don't know"),
}
_SIDES = {"agree": 1, "accurate": 1, "disagree": -1, "inaccurate": -1}
_STRENGTHS = {
    **dict.fromkeys(("strongly", "very", "completely", "totally"), 3),
    **dict.fromkeys(("", "moderately", "mostly"), 2),
    **dict.fromkeys(("a little", "slightly", "somewhat"), 1),
}
_NEUTRAL = re.compile(r"neutral\b.*|neither( \w+ n?or \w+)?|undecided")
_NUMBER = r"[-+]?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
_NUMBER_WITH_WORDS = re.compile(
    rf"\(?(?P<a>{_NUMBER})\W+(?P<b>[^\W\d]\D*?)\)?|(?P<d>[^\W\d]\D*?) ?[(=:] ?(?P<c>{_NUMBER})\)?"
)


def _strength(words: str) -> int | None:
    """From -3 for strong disagreement to 3 for strong agreement, or None for other words."""
    if _NEUTRAL.fullmatch(words):
        return 0
    parts = re.split(r"[ _-]+", words)
    sides = [_SIDES[part] for part in parts if part in _SIDES]
    strength = _STRENGTHS.get(" ".join(part for part in parts if part not in _SIDES))
    return sides[0] * strength if len(sides) == 1 and strength else None


def _from_words(words: str, key: Questionnaire, used: set[int]) -> float | None:
    strength, points = _strength(words), key.scale[1] - key.scale[0] + 1
    if strength is None or not 4 <= points <= 7:
        return None
    if not strength:
        return key.middle
    steps = abs(strength)
    if points < 6:
        # Two steps on each side. "Agree" is the outer one only beside "Slightly agree" and nothing stronger, and
        # a sheet that uses all three strengths is on a longer scale.
        if used >= {1, 2, 3} and steps == 1:
            return None
        steps = 2 if steps == 3 or (steps == 2 and 1 in used and 3 not in used) else 1
    return key.middle + math.copysign(steps - 0.5 * (points % 2 == 0), strength)


def _value(text: str, key: Questionnaire, used: set[int]) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text.replace(",", "."))
    if match := _NUMBER_WITH_WORDS.fullmatch(text):
        number, strength = float((match["a"] or match["c"]).replace(",", ".")), _strength(match["b"] or match["d"])
        # "1 - Strongly agree" is a scale that runs the other way.
        return None if strength and strength * (number - key.middle) <= 0 else number
    return _from_words(text, key, used)


def answer_values(cells: Iterable[str], key: Questionnaire) -> dict[str, float]:
    """The value of each distinct cell: NaN for a missing answer, and no entry for what is not on the scale."""
    texts = {cell: canonical(cell).replace("\u2019", "'").replace("\u2212", "-") for cell in cells}
    own = {canonical(word): float(value) for word, value in key.answers.items()}
    used = {abs(_strength(text) or 0) for text in texts.values()}
    values = {}
    for cell, text in texts.items():
        if canonical(cell) in own or text in _NO_ANSWER or is_missing(text):
            values[cell] = own.get(canonical(cell), math.nan)
        elif len(text) < 200 and (value := _value(text, key, used)) in range(key.scale[0], key.scale[1] + 1):
            values[cell] = float(value or 0)
    return values
