"""The timm recipes on BanglaSER's held-out speakers: python -m benchmarks.speech.backbones DATA_FOLDER"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.recording import mejaj, record
from benchmarks.tables import Rows, results
from mejaj.evaluation.reports.pages import show

EPOCHS = {"spectrogram": 3, "scalogram": 3, "speech-fast": 1}


def scores() -> Rows:
    yield "Recipe", "Epochs", "UAR", "95% interval", "Trivial baseline", "Saved weights"
    for recipe, entry in results("backbones").items():
        interval = " to ".join(show(end, "uar") for end in entry["intervals"]["uar"])
        uar, baseline = (show(entry[key]["uar"], "uar") for key in ("scores", "baseline"))
        yield f"`{recipe}`", entry["epochs"], f"**{uar}**", interval, baseline, f"{entry['megabytes']:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder banglaser")
    parser.add_argument("--recipes", nargs="+", default=list(EPOCHS), choices=EPOCHS)
    parser.add_argument("--runs", type=Path, help="keeps the run folders; a finished one is not trained again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for recipe in options.recipes:
            out = (options.runs or Path(scratch)) / recipe
            data = f"banglaser:{options.data / 'banglaser'}"
            mejaj("train", recipe, "--data", data, "--out", out, "split=holdout", f"epochs={EPOCHS[recipe]}")
            metrics = json.loads((out / "metrics.json").read_text())
            kept = {key: metrics[key] for key in ("protocol", "clips", "scores", "intervals", "baseline")}
            size = round((out / "model" / "model.safetensors").stat().st_size / 1e6, 1)
            record("backbones", {recipe: kept | {"epochs": EPOCHS[recipe], "megabytes": size}})
            print(recipe, metrics["scores"], flush=True)


if __name__ == "__main__":
    main()
