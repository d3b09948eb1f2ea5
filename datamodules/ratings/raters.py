"""Several raters' labels for one clip, from a row for each label to a row for each clip.

While a table is read, the rows of a clip stand together, only the first has an id, and `VOTES` holds how many raters
each row stands for. Once they are pooled, `VOTES` holds each class's votes as JSON.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mejaj.core.errors import DataError, some
from mejaj.core.task import Task, canonical
from mejaj.datamodules.files.tables.cells import refuse_rows
from mejaj.datamodules.manifest.names import LISTENERS, PARTICIPANTS, find_column
from mejaj.datamodules.ratings.votes import answered

VOTES = "(votes)"

_OF_THE_CLIP = ("speaker", "group", "split", "fold", "song")


def clip_numbers(rows: pd.DataFrame) -> np.ndarray:
    """A number that is the same for the rows of one part of a file, or of one person's text."""
    names = ("audio", "start", "end", "channel") if "audio" in rows else ("text", "speaker")
    keys = rows[[name for name in names if name in rows]]
    return (
        (keys if "audio" in rows else keys.map(str)).groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    )


def varies(cells: pd.Series, clips: np.ndarray) -> np.ndarray:
    """For each row, whether the rows of its clip differ in a column. Empty cells differ from nothing."""
    codes, values = pd.factorize(cells.map(str, na_action="ignore"))
    spellings = np.append(pd.factorize(values.map(canonical))[0], np.nan)[codes]
    return pd.Series(spellings).groupby(clips).transform("nunique").to_numpy() > 1


def find_rater(columns: pd.DataFrame, clips: np.ndarray) -> str | None:
    """The column of those who rated the clips. Participants may be who speaks, so most clips must have several."""
    if len(set(clips)) == len(clips):
        return None
    for names, share in (([name for name in LISTENERS if name not in PARTICIPANTS], 0), (PARTICIPANTS, 0.5)):
        if (column := find_column(columns, names)) and varies(columns[column], clips).mean() > share:
            return column
    return None


def are_unnamed_raters(rows: pd.DataFrame, labels: Sequence[str], clips: np.ndarray) -> bool:
    """Whether most clips have several rows, which do not always agree on the label but do on the speaker."""
    if "audio" not in rows or 2 * pd.Series(clips).duplicated(keep=False).sum() <= len(rows):
        return False
    same_voice = "speaker" not in rows or not varies(rows["speaker"], clips).any()
    return same_voice and any(varies(rows[label], clips).any() for label in labels)


def vote_rows(rows: pd.DataFrame, labels: Sequence[str], clips: np.ndarray) -> pd.DataFrame:
    """The rows in the form that the module describes, less those that a rater skipped. One rater's stay as they are."""
    cells = rows[labels[0]].tolist()
    tallied = any(isinstance(value, Counter) for value in cells)
    if not tallied and len(set(clips)) == len(clips):
        return rows
    if tallied:
        pairs = [pair for votes in cells for pair in votes.items()]
        places = np.repeat(np.arange(len(rows)), list(map(len, cells)))
        names, counts = zip(*pairs, strict=True)
        rows, clips = rows.iloc[places].assign(**{labels[0]: names, VOTES: counts}), clips[places]
    else:
        given = answered(rows[list(labels)]).any(axis=1).to_numpy()
        kept = given | ~np.isin(clips, clips[given])
        rows, clips = rows[kept].assign(**{VOTES: 1}), clips[kept]
    order = np.argsort(clips, kind="stable")
    rows = rows.iloc[order]
    return rows.assign(id=np.where(pd.Series(clips[order]).duplicated(), None, rows["id"]))


def _one_row_each(rows: pd.DataFrame, labels: Sequence[str], name: str) -> pd.DataFrame:
    """Each clip's first row, without the columns that are about one rater's answer, such as its time."""
    clips = pd.factorize(rows["id"])[0]
    differing = {
        column: varies(rows[column], clips) for column in rows if column not in (*labels, VOTES, "id", "audio")
    }
    for column in (column for column in _OF_THE_CLIP if column in differing):
        problem = f"the raters of one clip give it more than one {column}. Correct it, or add raters=none."
        refuse_rows(name, pd.Series(differing[column], rows.index), problem)
    shared = rows.drop(columns=[VOTES, *(column for column, own in differing.items() if own.any())])
    return shared.groupby(clips).first().set_axis(rows.index[~rows["id"].duplicated()])


def _tallies(rows: pd.DataFrame, column: str) -> list[dict]:
    """For each clip, the votes for each value of a column."""
    tallies: dict[str, dict] = defaultdict(Counter)
    for clip, value, count in zip(rows["id"].tolist(), rows[column].tolist(), rows[VOTES].fillna(1), strict=True):
        tallies[clip][value] += count
    return list(tallies.values())


def pool_classes(rows: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """A row for each clip with its votes, and as its `label` the class with the most; and notes.

    A tie goes to the class that leads in the fewest other clips, if any: the rarer class is the more telling vote.
    """
    tallies = _tallies(rows, "label")
    leaders = [[label for label, count in own.items() if count == max(own.values())] for own in tallies]
    wins = Counter(own[0] for own in leaders if len(own) == 1)
    labels = [min(own, key=lambda label: (wins[label] or len(tallies), canonical(label))) for own in leaders]
    clips = _one_row_each(rows, ["label"], name).assign(label=labels)
    if max(map(len, tallies)) == 1 and max(sum(own.values()) for own in tallies) <= 1:
        return clips, []
    tied, beaten = len(clips) - wins.total(), sorted(set(rows["label"]) - set(labels))
    notes = [
        f"{len(clips)} clips have raters' votes, and a clip's label is the class with the most."
        + f" {tied} tie(s) went to the rarer class." * bool(tied),
        *[f"Votes for {some(beaten)} are left out, since no clip has that label."] * bool(beaten),
    ]
    return clips.assign(**{VOTES: [json.dumps(own, sort_keys=True) for own in tallies]}), notes


def pool_targets(rows: pd.DataFrame, task: Task, name: str) -> tuple[pd.DataFrame, list[str]]:
    """A row for each clip with its raters' mean scores, or the labels that at least half of them gave; and notes."""
    clips = _one_row_each(rows, task.labels, name)
    for label in task.labels:
        if f"{label}_ratings" in clips:
            raise DataError(f"{name} has several rows for a clip, and also a column {label}_ratings. Keep one kind.")
        ratings = [
            sorted(value for value, count in own.items() for _ in range(int(count))) for own in _tallies(rows, label)
        ]
        means = np.array([sum(own) / len(own) for own in ratings])
        clips[label] = means if task.kind == "regression" else (means >= 0.5).astype(float)
        clips[f"{label}_ratings"] = list(map(json.dumps, ratings))
    rule = "its raters' mean" if task.kind == "regression" else "what at least half of its raters gave"
    return clips, [f"{len(clips)} clips have raters' answers, and a clip's label is {rule}."]
