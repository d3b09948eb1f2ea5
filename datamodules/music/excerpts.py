"""A survey's excerpts: the audio files, and the names by which listeners' answers call them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.task import canonical
from mejaj.datamodules.files.paths import find_audio
from mejaj.datamodules.files.walking import is_audio_name
from mejaj.datamodules.manifest.names import ALIASES, find_column

EXCERPT_NAMES = ("excerpt", "excerptid", "song", "songid", "track", "title", "name", "id")
SURVEY_NAMES = ("survey", "surveyid", "form")
_CONTAINERS = ("audio", "music", "excerpt", "song", "track", "clip", "survey", "mp3", "wav", "file", "data")


@lru_cache(2**16)
def loose(name: str) -> str:
    """The form in which names are matched: `Excerpt 1` is `excerpt_01.mp3`."""
    name = canonical(name).replace("\\", "/").replace("\u2013", "-").replace("\u2019", "'")
    words = re.findall(r"\d+|[/,]|[^\d\s_./,-]+", name.rpartition(".")[0] if is_audio_name(name) else name)
    return " ".join(word.lstrip("0") or "0" if word.isdigit() else word for word in words)


@dataclass
class Excerpt:
    """`surveys` are those that a table of excerpts puts it in, and `listed` says whether such a table has it."""

    path: str
    name: str
    genre: str | None = None
    listed: bool = False
    surveys: set[str] = field(default_factory=set)

    def belongs_to(self, survey: str) -> bool:
        """Whether its table, or the name of a folder above it, puts it in a survey."""
        own = self.surveys or Path(self.path).parts[:-1]
        return _survey_key(survey) in map(_survey_key, own)


def _survey_key(name: str) -> str:
    return re.sub(r"^(survey|form) | \(responses\).*", "", loose(name))


class Catalogue:
    """Finds an excerpt by its name in a table of excerpts, by its file's name or by the end of its path."""

    def __init__(self) -> None:
        self.excerpts: dict[str, Excerpt] = {}
        self._named: dict[str, dict[str, Excerpt]] = defaultdict(dict)

    def _add(self, path: str, name: str) -> Excerpt:
        path = os.path.normpath(path)
        excerpt = self.excerpts.setdefault(path, Excerpt(path, unicodedata.normalize("NFC", name)))
        parts = Path(path).parts
        for depth in range(1, len(parts)):
            self._named[loose("/".join(parts[-depth:]))][path] = excerpt
        return excerpt

    def add_files(self, folder: Path, files: Iterable[Path]) -> None:
        """Add the audio below a folder. A file's own folder is its genre, unless that has a name such as `audio`."""
        for file in files:
            excerpt = self._add(os.fspath(file), file.relative_to(folder).as_posix())
            if file.parent != folder and not canonical(file.parent.name).startswith(_CONTAINERS):
                excerpt.genre = file.parent.name

    def add_table(self, table: pd.DataFrame, path: Path) -> None:
        """Add a table of `excerpt`, `audio`, `genre` and `survey`, which needs one of the first two."""
        columns = [find_column(table, names) for names in (EXCERPT_NAMES, ALIASES["audio"], ["genre"], SURVEY_NAMES)]
        excerpt: Excerpt | None
        written = table[columns[1]].fillna("").map(str) if columns[1] else [""] * len(table)
        for (number, row), files in zip(table.iterrows(), find_audio(list(written), path.parent), strict=True):
            name, audio, genre, survey = (row[column] if column and pd.notna(row[column]) else "" for column in columns)
            if len(files) == 1:
                excerpt = self._add(files[0], audio.replace("\\", "/"))
            elif not (excerpt := self.find(audio or name, survey)):
                raise DataError(
                    f"{path}, row {number}: the excerpt '{audio or name}' has no audio. Add its file, or give its "
                    "path in a column named audio."
                )
            excerpt.listed, excerpt.genre = True, genre or excerpt.genre
            excerpt.surveys |= {survey} - {""}
            if name:
                self._named[loose(name)][excerpt.path] = excerpt

    def __contains__(self, name: str) -> bool:
        return loose(name) in self._named

    def find(self, name: str, *surveys: str) -> Excerpt | None:
        """The excerpt of a name. Where several share it, the one that belongs to a survey of one of these names."""
        found = list(self._named.get(loose(name), {}).values())
        found = [excerpt for excerpt in found if excerpt.listed] or found
        for survey in filter(None, surveys) if len(found) > 1 else ():
            found = [excerpt for excerpt in found if excerpt.belongs_to(survey)] or found
        if len(found) > 1:
            raise DataError(
                f"The excerpt '{name}' could be any of {some([excerpt.name for excerpt in found], 5)}. Keep one file "
                "of that name, or add a table with the columns excerpt, audio and survey."
            )
        return found[0] if found else None
