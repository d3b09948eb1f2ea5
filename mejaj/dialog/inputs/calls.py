"""From the files and folders that a user gives to calls, each with two speakers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mejaj.core.console import say
from mejaj.core.errors import DataError, some
from mejaj.core.files import absolute
from mejaj.datamodules.files.audio.decoding import Clip, channel_count
from mejaj.datamodules.files.walking import files_below, is_audio_name
from mejaj.dialog.inputs.pairing import Pair, pair_up
from mejaj.dialog.inputs.transcripts import SUFFIXES, NotATranscript, read_transcript
from mejaj.dialog.records import Word

MANIFEST = "run.json"
"""The file that marks an output folder."""


@dataclass(frozen=True)
class Call:
    """A call's two speakers, with their audio or their words or both. Before pairing, it may have one speaker."""

    name: str
    files: tuple[Path, ...]
    speakers: tuple[str, ...]
    clips: tuple[Clip, ...] = ()
    words: tuple[list[Word], ...] = ()


@dataclass
class Found:
    """The calls, and why each other input is none."""

    calls: list[Call] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)


def _files(inputs: Iterable[Path]) -> dict[Path, bool]:
    """Each file once, and whether it was named itself. Earlier results are not calls."""
    files: dict[Path, bool] = {}
    for path in map(absolute, inputs):
        if path.is_dir():
            found = files_below(path, lambda name: is_audio_name(name) or name.lower().endswith(SUFFIXES))
            results = {
                file.parent for file in found if file.name == MANIFEST and file.with_name("report.html").exists()
            }
            files = {file: False for file in found if results.isdisjoint(file.parents)} | files
        elif path.exists():
            files[path] = True
        else:
            raise DataError(f"{path} does not exist. Check the path.")
    return dict(sorted(files.items()))


def _read(path: Path, name: str) -> list[Call]:
    if not path.name.lower().endswith(SUFFIXES):
        if (count := channel_count(str(path))) > 2:
            raise DataError(f"{path} has {count} channels. Save the two speakers' as a stereo file or two mono files.")
        clips = tuple(Clip(str(path), channel=channel) for channel in range(count))
        return [Call(name, (path,), ("left", "right")[:count], clips)]
    return [
        Call(call or name, (path,), tuple(speaker or "" for speaker in speakers), words=tuple(speakers.values()))
        for call, speakers in read_transcript(path).items()
    ]


def _pairs(singles: dict[str, Call], named: bool, among_calls: bool, folder: str) -> list[Call]:
    """The calls that files of one speaker make, which leave `singles`. Two files given alone are always a pair."""
    pairs = pair_up(list(singles), among_calls)
    if named and len(singles) == 2 and not pairs:
        first, second = singles
        pairs = [Pair("", (first, second), (first, second))]
    calls = []
    for pair in pairs:
        one, other = map(singles.pop, pair.names)
        own = (*one.speakers, *other.speakers)
        speakers = own if all(own) and own[0] != own[1] else pair.speakers
        calls.append(
            Call(
                pair.call or folder, one.files + other.files, speakers, one.clips + other.clips, one.words + other.words
            )
        )
    return calls


def _alone(call: Call) -> str:
    what = "is mono" if call.clips else "has the words of one speaker"
    return (
        f"{call.files[0]} {what}, and no one other file goes with it. Turns and overlaps need each speaker apart: give "
        "a stereo file with one speaker on each channel, a transcript that names both, or a file for each, named like "
        "07_agent and 07_caller."
    )


def _joined(same: Sequence[Call]) -> Call:
    """One call from the inputs that have its name: a transcript stands in for transcribing the audio."""
    heard, written = [call for call in same if call.clips], [call for call in same if not call.clips]
    if len(heard) > 1 or len(written) > 1:
        raise DataError(f"{some([call.files[0] for call in same])} are all named '{same[0].name}'. Keep or rename one.")
    if len(same) == 1:
        return same[0]
    return Call(same[0].name, heard[0].files + written[0].files, written[0].speakers, heard[0].clips, written[0].words)


def find_calls(inputs: Sequence[Path]) -> Found:
    """The calls among files and folders, named by their paths from the folder that holds them all."""
    files, found = _files(inputs), Found()
    root = Path(os.path.commonpath([file.parent for file in files] or [Path()]))
    whole: list[Call] = []
    singles: dict[bool, dict[str, Call]] = {True: {}, False: {}}
    passed = []
    for path, named in files.items():
        name = re.sub("[\ud800-\udfff]", "\ufffd", path.relative_to(root).with_suffix("").as_posix())
        try:
            for call in _read(path, name):
                if len(call.speakers) > 2:
                    found.failures[call.name] = (
                        f"{path} names {len(call.speakers)} speakers ({some(call.speakers)}). A call has two: correct "
                        "the names, or tell calls apart in a column named call."
                    )
                elif len(call.speakers) == 2:
                    whole.append(call)
                elif singles[bool(call.clips)].setdefault(call.name, call) is not call:
                    found.failures[path.relative_to(root).as_posix()] = f"{path} has another file's name. Rename it."
        except DataError as error:
            if isinstance(error, NotATranscript) and not named:
                passed.append(path.name)
            else:
                found.failures[name] = str(error)
    if passed:
        say(f"Passed over {some(passed, 3)}: not timed transcripts.")
    among_calls = bool(whole)
    for kind in singles.values():
        whole += _pairs(kind, all(files.values()) and len(files) == 2, among_calls, root.name or "call")
    # A mixed recording beside the transcript of its two speakers is no fault, although it is of no use.
    written = {call.name for call in whole if call.words}
    found.failures |= {name: _alone(call) for name, call in singles[True].items() if name not in written}
    found.failures |= {name: _alone(call) for name, call in singles[False].items()}
    by_name = defaultdict(list)
    for call in whole:
        by_name[call.name].append(call)
    for name, same in sorted(by_name.items()):
        try:
            found.calls.append(_joined(same))
        except DataError as error:
            found.failures[name] = str(error)
    if not found.calls and not found.failures:
        raise DataError(f"There are no recordings or timed transcripts in {some(inputs)}. Give two-channel calls.")
    return found
