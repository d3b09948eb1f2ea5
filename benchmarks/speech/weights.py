"""Rebuilds the models that ship, each by its recipe.

python -m benchmarks.speech.weights DATA [NAME...] --more crema-d=FOLDER common-voice=FOLDER

It also writes their scores, and their outputs for some synthetic clips, which a test holds them to.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import mejaj
from benchmarks.recording import record
from benchmarks.speech.corpora import add_more, common_voice
from benchmarks.tables import Rows, results
from mejaj.core.listening import MUSIC
from mejaj.datamodules.corpora.synthetic import synthetic_clip
from mejaj.evaluation.reports.pages import show

ROOT = Path(__file__).parents[2]
EMOTIONS = ["angry", "disgust", "fear", "happy", "neutral", "sad", "surprise"]
ACTED = ("banglaser", "crema-d", "emodb")
MODELS = {"emotion": ACTED, "emotion-fast": ACTED, "three-stream": ACTED[:1], "big-momf": ACTED[:1]}


def _settings(name: str, more: dict[str, Path], scratch: Path) -> dict[str, Any]:
    if MODELS[name] != ACTED:
        return {"split": "holdout"}
    everyday = f"common-voice:{common_voice(more['common-voice'], scratch, test=False)}"
    return {"split": "speaker", "folds": 3, "classes": EMOTIONS, "everyday": everyday}


def outputs(name: str) -> list[dict[str, float]]:
    clips = [(synthetic_clip(label, 0, 0).astype("float32").repeat(2), 16_000) for label in ("angry", "happy", "sad")]
    model = mejaj.load(ROOT / "zoo/weights" / name, device="cpu")
    model.listening = MUSIC  # These clips are no speech, and are to be scored whole.
    return [prediction.scores for prediction in model.predict(clips)]


def table() -> Rows:
    yield "Model", "Trained on", "Protocol", "UAR", "95% interval", "Calibration error", "Size"
    found = results("weights")
    for name, corpora in MODELS.items():
        entry = found[name]
        interval = " to ".join(show(end, "uar") for end in entry["intervals"]["uar"])
        scores = show(entry["scores"]["uar"], "uar"), interval, f"{entry['calibration_error']:.3f}"
        yield f"`{name}`", ", ".join(corpora), entry["protocol"], *scores, f"{entry['bytes'] / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders banglaser and emodb")
    parser.add_argument("names", nargs="*", default=list(MODELS))
    add_more(parser)
    options = parser.parse_args()
    more = dict(options.more)
    for name in options.names:
        folder = ROOT / "zoo/weights" / name
        with tempfile.TemporaryDirectory() as scratch:
            sources = [f"{corpus}:{more.get(corpus, options.data / corpus)}" for corpus in MODELS[name]]
            run = mejaj.train(name, sources, Path(scratch, "run"), **_settings(name, more, Path(scratch)))
            # The config names the heard speakers, and the catalogue knows their clips.
            shutil.copytree(run.path / "model", folder, ignore=shutil.ignore_patterns("heard.json"), dirs_exist_ok=True)
        entry = {key: run.metrics[key] for key in ("protocol", "clips", "scores", "intervals", "calibration_error")}
        entry |= {"bytes": sum(path.stat().st_size for path in folder.iterdir()), "outputs": outputs(name)}
        record("weights", {name: entry})
        print(name, entry, flush=True)


if __name__ == "__main__":
    main()
