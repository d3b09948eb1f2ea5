"""Times as people and programs write them."""

import math
import re
import unicodedata

UNITS = {
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
}
"""The seconds in each unit."""

_LONGEST_TEXT = 64
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_CLOCK = re.compile(r"(?:(\d+) days?\.? )?(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d+)?)")
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+) ?")
_AMOUNTS = re.compile(rf"(?:pt)?(?:{_AMOUNT.pattern})+")


def parse_seconds(text: str, unit: float = 1.0) -> float | None:
    """The seconds in a time of 0 or more, or None if the text is no such time.

    It reads `61.5`, `61,5`, `1:01.5`, `00:01:01,500`, `0 days 00:01:01.5`, `61500 ms` and `1m1.5s`. A bare number is
    in units of `unit` seconds.
    """
    text = unicodedata.normalize("NFKC", text).strip().lower().replace(",", ".")
    if len(text) > _LONGEST_TEXT:
        return None
    if _NUMBER.fullmatch(text):
        seconds = float(text) * unit
    elif clock := _CLOCK.fullmatch(text):
        seconds = sum(float(part or 0) * size for part, size in zip(clock.groups(), (86_400, 3600, 60, 1), strict=True))
    elif _AMOUNTS.fullmatch(text):
        seconds = sum(float(amount) * UNITS.get(name, math.nan) for amount, name in _AMOUNT.findall(text))
    else:
        return None
    return round(seconds, 9) if math.isfinite(seconds) else None
