"""`mejaj ratings`"""

from pathlib import Path
from typing import Annotated

import typer

import mejaj
from mejaj.cli.app import app

_NAMES = "bfi44, bfi10, ipip50, mini-ipip, tipi, or your own key in a YAML file."
_OUT = "A new .csv file of clips to train on. Each rater's scores and a report are written beside it."


@app.command()
def ratings(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Wide or long sheets, as CSV or xlsx.")],
    questionnaire: Annotated[str, typer.Option("--questionnaire", metavar="NAME", help=_NAMES)],
    out: Annotated[Path | None, typer.Option("--out", metavar="FILE", help=_OUT)] = None,
    audio: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where the rated recordings are.")] = None,
    metadata: Annotated[Path | None, typer.Option(metavar="TABLE", help="Each clip's speaker, gender, ...")] = None,
) -> None:
    """Score listeners' questionnaires, and measure how well they agree."""
    found = mejaj.ratings(files, questionnaire, out, audio=audio, metadata=metadata)
    from mejaj.cli.output import print_table
    from mejaj.evaluation.reports.pages import NAMES, show

    traits, table = list(found.reliability), found.table
    if out is None:
        scores = table[traits].map(lambda score: f"{score:z.3f}", na_action="ignore")
        levels = table[[f"{trait}_high" for trait in traits]].astype(float).replace({0.0: " Low", 1.0: " High"})
        shown = (scores.astype(object) + levels.set_axis(traits, axis=1).astype(object)).join(table["dominant"])
        print_table([["id", *shown], *table[["id"]].join(shown).fillna("-").to_numpy().tolist()])
        print()
    print(f"{found.questionnaire.name}: {len(table)} clips, {found.scores['rater'].nunique()} rater(s)")
    rows = (
        [NAMES[name], *(show(found.reliability[trait][name], name) for trait in traits)] for name in found.figures()
    )
    print_table([["", *traits], *rows])
