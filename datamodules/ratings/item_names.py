"""Which of a questionnaire's items a column's name, or a cell in a column of items, stands for."""

import re
from collections import Counter
from collections.abc import Iterable

from mejaj.core.task import canonical
from mejaj.datamodules.ratings.questionnaire import Questionnaire

_NUMBER_FIRST = re.compile(r"(?P<family>(?:q|item|question)? ?#?)(?P<number>\d{1,9})[.):\] ]+\D.*")
_NUMBER_LAST = re.compile(r"(?P<family>.*\D|)(?P<number>\d{1,9})r?")


def _plain(name: str) -> str:
    return re.sub(r"[\s_.,'\u2019-]", "", canonical(name))


def _statement(name: str) -> str:
    """The question in a grid's header, which Google Forms puts in brackets and Qualtrics after a dash."""
    text = canonical(name)
    return text[text.index("[") + 1 : -1] if "[" in text and text.endswith("]") else text.rpartition(" - ")[2]


def _numbered(name: str) -> tuple[str, str] | None:
    """What a name shares with its neighbours, and its number: `Q1_07` is 7 of the family `Q1_`."""
    for text in (_statement(name), canonical(name).replace(" - ", " ")):
        text = re.sub(r"^(\d+)[.,]0+$", r"\1", text)  # A spreadsheet's 7.0.
        if match := _NUMBER_FIRST.fullmatch(text) or _NUMBER_LAST.fullmatch(text):
            return re.sub(r"[\s_.#-]+", " ", match["family"]).strip(), str(int(match["number"]))
    return None


def match_items(names: Iterable[str], key: Questionnaire) -> tuple[dict[str, str], list[str]]:
    """The item of each name that has one, and the names that look like items but are not in the key.

    A name is an item's own name, its wording, or its number in the largest family of numbered names. `6R` is not item
    6, for its answers may or may not have been reversed already.
    """
    known = {_plain(item): item for item in key.items if not item.isdecimal()}
    for entries, signs in zip(key.traits.values(), key.signs.values(), strict=True):
        known |= {_plain(entry): item for entry, item in zip(entries, signs, strict=True) if not item.isdecimal()}
    for item, words in key.wording.items():
        known |= {_plain(words): item, _plain(f"I {words}"): item}
    names = list(names)
    found = {name: known[form] for name in names for form in (_plain(_statement(name)), _plain(name)) if form in known}
    numbered = {name: parts for name in names if (parts := _numbered(name))}
    families = {numbered[name][0] for name in found if name in numbered}
    rest = {name: parts for name, parts in numbered.items() if name not in found}
    sizes = Counter(family for family, number in rest.values() if number in key.items)
    if sizes and len(set(found.values())) < len(key.items):
        # Of two equal families, such as two clips' questions side by side, each is kept, so that the clash shows.
        families |= {family for family, size in sizes.items() if size == max(sizes.values()) >= min(2, len(names))}
    alike = {name: number for name, (family, number) in rest.items() if family in families}
    found |= {
        name: number for name, number in alike.items() if number in key.items and not re.search(r"\dr$", _plain(name))
    }
    return {name: found[name] for name in names if name in found}, [name for name in alike if name not in found]
