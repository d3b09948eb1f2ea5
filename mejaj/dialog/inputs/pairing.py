"""Which files of one speaker each belong together, and what their call and speakers are named."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

# A name falls apart at punctuation, and before a last letter that follows a number, as in `sw2001A`.
_BREAK = re.compile(r"([\W_]+|(?<=\d)(?=[ABLRablr]$))")
_ROLE = re.compile(
    r"left|right|[ablr]|in|out|[rt]x|agent|operator|caller|callee|customer|client|doctor|therapist|patient|host|guest"
    r"|interviewe[er]|teacher|student|user|assistant|(ch|chan|channel|mic|s|spk|speaker|track)[012ab]",
    re.IGNORECASE,
)


class Pair(NamedTuple):
    call: str
    names: tuple[str, str]
    speakers: tuple[str, str]


def _is_role(parts: list[str], place: int) -> bool:
    """Such as `agent` or `ch1`; or a last 0, 1 or 2 after `channel` or another number, as in `call07_1`."""
    if parts[place] in ("0", "1", "2") and place == len(parts) - 1 and place > 1:
        return bool(_ROLE.fullmatch(parts[place - 2] + parts[place]) or parts[place - 2][-1:].isdigit())
    return bool(_ROLE.fullmatch(parts[place]))


def _is_name(parts: list[str], place: int) -> bool:
    return bool(parts[place]) and not any(letter.isdigit() for letter in parts[place])


def _pairs(names: Sequence[str], is_speaker: Callable[[list[str], int], bool]) -> Iterator[Pair]:
    """Two names that differ in one word, where neither could as well go with a third."""
    groups: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for name in names:
        parts = _BREAK.split(name)
        for place in range(0, len(parts), 2):
            if is_speaker(parts, place):
                groups["".join(parts[:place]), "".join(parts[place + 1 :])].append((name, parts[place]))
    uses = Counter(name for group in groups.values() if len(group) > 1 for name, _ in group)
    for (before, after), group in groups.items():
        if len(group) == 2 and all(uses[name] == 1 for name, _ in group):
            call = (before + after[1:] if before.endswith("/") else before[:-1] + after) if after else before
            yield Pair(call.strip("/_-. "), *zip(*group, strict=True))


def pair_up(names: Sequence[str], among_calls: bool = False) -> list[Pair]:
    """The pairs among paths without suffixes, such as `07_agent` and `07_caller`, or `agent/07` and `caller/07`.

    Numbers tell calls apart and never speakers, so `call_1` and `call_2` are two recordings and no pair. Nor are `ann`
    and `bob`, which name no call, if they lie `among_calls` that are whole.
    """
    pairs = list(_pairs(names, _is_role))
    taken = {name for pair in pairs for name in pair.names}
    named = _pairs([name for name in names if name not in taken], _is_name)
    return pairs + [pair for pair in named if pair.call or not among_calls]
