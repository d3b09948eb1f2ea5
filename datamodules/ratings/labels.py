"""Training on the table that `mejaj ratings` writes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from mejaj.core.errors import DataError
from mejaj.core.schema import DataOptions
from mejaj.datamodules.manifest.annotations import Labelled


def rated_traits(columns: Iterable[str]) -> list[str]:
    """The columns of trait scores, if the table is one that `mejaj ratings` wrote."""
    names = list(columns)
    return [name for name in names if f"{name}_ratings" in names and f"{name}_high" in names]


def rating_columns(columns: Sequence[str]) -> list[str]:
    """The columns that were computed from the raters' answers, and so do not describe the clips."""
    traits = rated_traits(columns)
    derived = (*(f"{name}_" for name in traits), "item_", "dominant", "extreme", "raters")
    return [name for name in columns if traits and (name in traits or name.startswith(derived))]


def rated_rows(table: Labelled, options: DataOptions) -> Labelled:
    """Its traits are the labels, as High and Low if the task is multi-label. Any other table stays as it is."""
    traits = rated_traits(table.rows)
    labels = table.labels if table.chosen else {trait: trait for trait in traits}
    if not (wanted := [column for column in labels if column in traits]):
        return table
    # Raters may leave a trait unanswered. Such a clip has no target, and is no mistake in the table.
    rows = table.rows.dropna(subset=wanted)
    if rows.empty:
        raise DataError(f"No clip of {table.name} has a score for every trait. Choose fewer with label=.")
    if options.task == "multilabel":
        rows = rows.assign(**{column: rows[f"{column}_high"] for column in wanted})
    unrated = len(table.rows) - len(rows)
    notes = (f"{unrated} clip(s) were left out, since no rater scored one of their traits.",) if unrated else ()
    return replace(table, rows=rows, labels=labels, notes=table.notes + notes, scaled=True)
