"""Keeping users' text as text in the files that other programs open."""

import re

_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def csv_text(value: object) -> object:
    """A cell that a spreadsheet will not run as a formula: such text gets an apostrophe in front."""
    risky = isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def markdown_text(text: str) -> str:
    """Text in which Markdown finds no tag, link, emphasis or table cell."""
    return re.sub(r"[<>&|\[\]*_`\\#!~$]", lambda match: f"&#{ord(match[0])};", " ".join(text.split()))


def terminal_text(text: str) -> str:
    """Text without control characters, which a terminal would obey, or the stand-ins for a name's undecodable bytes."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
