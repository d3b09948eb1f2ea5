"""Perceived personality on real data: python -m benchmarks.papers.personality DATA_FOLDER [PART ...]"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import mejaj
from benchmarks.recording import record
from benchmarks.tables import Rows, results
from mejaj.core.task import TRAITS
from mejaj.evaluation.reports.pages import NAMES, show

RUNS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "bfi10": ("bfi10", "sspnet", {}),
    "bfi10 network.rule=fitted": ("bfi10", "sspnet", {"network.rule": "fitted"}),
    "bfi10-speech": ("bfi10-speech", "sspnet", {}),
    "speech": ("speech", "sspnet", {}),
    "text-given": ("text", "first-impressions", {"split": "given"}),
    "text-videos": ("text", "first-impressions", {"split": "speaker"}),
}
FOLDERS = {"sspnet": "sspnet", "first-impressions": "first_impressions_text"}
KEPT = ("protocol", "clips", "scores", "intervals", "baseline", "per_label", "baseline_per_label", "agreement", "items")


def train(name: str, data: Path, out: Path) -> dict[str, Any]:
    recipe, corpus, overrides = RUNS[name]
    run = mejaj.train(recipe, f"{corpus}:{data / FOLDERS[corpus]}", out / name, refit=False, **overrides)
    return {key: run.metrics[key] for key in KEPT}


def scorer(data: Path, out: Path) -> dict[str, Any]:
    """SSPNet's own score files against ours, and the alphas of three real sets of answers."""
    found = mejaj.ratings(sorted(data.glob("sspnet/BFI_Item_Answers/*.csv")), "bfi10")
    files = sorted(data.glob("sspnet/Personality_Scores/*.csv"))
    theirs = {f"item_res_{file.stem[-2:]}": pd.read_csv(file, index_col=0).rename(columns=str.lower) for file in files}
    ours = found.scores.set_index(["rater", "id"])
    equal = (pd.concat(theirs).loc[ours.index, list(TRAITS)] == ours[list(TRAITS)].to_numpy()).all(axis=1)
    alphas = {"SSPNet, across 11 listeners": {trait: found.reliability[trait]["alpha_raters"] for trait in TRAITS}}

    flipped = ("A1", "C4", "C5", "E1", "E2", "O2", "O5")
    items = {trait: [f"{trait[0].upper()}{number}" for number in range(1, 6)] for trait in TRAITS}
    sapa = {trait: [item + "R" * (item in flipped) for item in own] for trait, own in items.items()}
    names = iter(pd.read_csv(data / "questionnaires/bfi44_luo.csv").columns)
    sizes = {"extraversion": 8, "agreeableness": 9, "conscientiousness": 9, "neuroticism": 8, "openness": 10}
    luo = {trait: [next(names) for _ in range(size)] for trait, size in sizes.items()}
    for title, file, key in (
        ("25 IPIP items, 2,800 people (Revelle et al. 2010)", "ipip25_sapa.csv", {"scale": [1, 6], "traits": sapa}),
        ("BFI-44, 228 people (Luo 2005)", "bfi44_luo.csv", {"traits": luo}),
    ):
        (out / "key.yaml").write_text(json.dumps(key))
        reliability = mejaj.ratings(data / "questionnaires" / file, out / "key.yaml").reliability
        alphas[title] = {trait: reliability[trait]["alpha_items"] for trait in TRAITS}
    return {"rows": len(equal), "equal": int(equal.sum()), "alphas": alphas}


def alphas() -> Rows:
    found = results("personality")["scorer"]
    yield "Cronbach's alpha", *TRAITS
    for title, own in found["alphas"].items():
        yield title, *(show(own[trait], "alpha") for trait in TRAITS)


def _interval(entry: dict[str, Any], score: str) -> str:
    return " to ".join(show(end, score) for end in entry["intervals"][score])


def items() -> Rows:
    yield "Recipe", "Protocol", "Trait accuracy", "95% interval", "Majority", "Trait UAR", "Item", "Majority", "Frame"
    for name, entry in results("personality").items():
        if name.startswith("bfi"):
            scores, own = entry["scores"], entry["items"]
            shares = entry["baseline"]["accuracy"], scores["uar"], own["item_accuracy"], own["item_baseline"]
            frames = "-" if "speech" in name else show(own["frame_accuracy"], "accuracy")
            main = f"**{show(scores['accuracy'], 'accuracy')}**", _interval(entry, "accuracy")
            yield f"`{name}`", entry["protocol"], *main, *(show(share, "accuracy") for share in shares), frames


def speech() -> Rows:
    entry, scores = results("personality")["speech"], ("pearson", "ccc", "one_minus_mae", "high_low_uar")
    yield "", *(NAMES[score] for score in scores), "Listeners' ICC(1,k)"
    for trait, own in entry["per_label"].items():
        icc = entry["agreement"]["per_label"][trait]["icc_1_k"]
        yield trait, *(show(own[score], score) for score in scores), show(icc, "icc")
    means = (f"**{show(entry['scores'][score], score)}**" for score in scores)
    yield "**Mean**", *means, show(entry["agreement"]["icc_1_k"], "icc")
    yield "95% interval", *(_interval(entry, score) for score in scores), ""
    for title, key in (("Always the mean", "baseline"), ("One listener against the other ten", "agreement")):
        yield title, *(show(entry[key][score], score) for score in scores), ""


def text() -> Rows:
    yield "Protocol", "Clips", "1 - MAE", "95% interval", "Always the mean", "Pearson", "CCC", "High/Low UAR"
    for name, entry in results("personality").items():
        if name.startswith("text"):
            main, scores = "one_minus_mae", entry["scores"]
            shown = f"**{show(scores[main], main)}**", _interval(entry, main), show(entry["baseline"][main], main)
            rest = (show(scores[score], score) for score in ("pearson", "ccc", "high_low_uar"))
            yield entry["protocol"], f"{entry['clips']:,}", *shown, *rest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the folders questionnaires, {', '.join(FOLDERS.values())}")
    parser.add_argument("parts", nargs="*", default=["scorer", *RUNS], help=f"of scorer, {', '.join(RUNS)}")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the runs")
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            out = options.out or Path(scratch)
            entry = scorer(options.data, Path(scratch)) if part == "scorer" else train(part, options.data, out)
        record("personality", {part: entry})
        print(part, entry.get("scores", entry), entry.get("baseline", ""), flush=True)


if __name__ == "__main__":
    main()
