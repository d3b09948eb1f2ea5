"""Rebuilds the models that ship, each by its recipe: python -m benchmarks.speech.weights DATA_FOLDER [NAME...]

It also writes their scores, and their outputs for some synthetic clips, which a test holds them to.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import mejaj
from benchmarks.recording import record
from benchmarks.tables import Rows, results
from mejaj.core.listening import MUSIC
from mejaj.datamodules.corpora.synthetic import synthetic_clip
from mejaj.datamodules.files.walking import audio_files
from mejaj.evaluation.reports.pages import show

ROOT = Path(__file__).parents[2]
MODELS = {
    "emotion": (("banglaser", "emodb"), "speaker"),
    "emotion-fast": (("banglaser", "emodb"), "speaker"),
    "three-stream": (("banglaser",), "holdout"),
    "big-momf": (("banglaser",), "holdout"),
}


def _source(corpus: str, data: Path, scratch: Path) -> str:
    """A corpus as DATA. Of EMO-DB, only the emotions that BanglaSER has too: anger, happiness, sadness and neutral."""
    if corpus != "emodb":
        return f"{corpus}:{data / corpus}"
    (folder := scratch / "emodb").mkdir()
    for path in (path for path in audio_files(data / corpus) if path.name[5] in "WFTN"):
        (folder / path.name).symlink_to(path.resolve())
    return f"emodb:{folder}"


def outputs(name: str) -> list[dict[str, float]]:
    clips = [(synthetic_clip(label, 0, 0).astype("float32").repeat(2), 16_000) for label in ("angry", "happy", "sad")]
    model = mejaj.load(ROOT / "zoo/weights" / name, device="cpu")
    model.listening = MUSIC  # These clips are no speech, and are to be scored whole.
    return [prediction.scores for prediction in model.predict(clips)]


def table() -> Rows:
    yield "Model", "Trained on", "Protocol", "UAR", "95% interval", "Calibration error", "Size"
    found = results("weights")
    for name, (corpora, _) in MODELS.items():
        entry = found[name]
        interval = " to ".join(show(end, "uar") for end in entry["intervals"]["uar"])
        scores = show(entry["scores"]["uar"], "uar"), interval, f"{entry['calibration_error']:.3f}"
        yield f"`{name}`", " and ".join(corpora), entry["protocol"], *scores, f"{entry['bytes'] / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders banglaser and emodb")
    parser.add_argument("names", nargs="*", default=list(MODELS))
    options = parser.parse_args()
    for name in options.names:
        (corpora, split), folder = MODELS[name], ROOT / "zoo/weights" / name
        with tempfile.TemporaryDirectory() as scratch:
            sources = [_source(corpus, options.data, Path(scratch)) for corpus in corpora]
            run = mejaj.train(name, sources, Path(scratch, "run"), split=split)
            # The config names the heard speakers, and the catalogue knows their clips.
            shutil.copytree(run.path / "model", folder, ignore=shutil.ignore_patterns("heard.json"), dirs_exist_ok=True)
        entry = {key: run.metrics[key] for key in ("protocol", "clips", "scores", "intervals", "calibration_error")}
        entry |= {"bytes": sum(path.stat().st_size for path in folder.iterdir()), "outputs": outputs(name)}
        record("weights", {name: entry})
        print(name, entry, flush=True)


if __name__ == "__main__":
    main()
