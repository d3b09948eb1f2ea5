"""The built-in models on English, which they never heard.

python -m benchmarks.speech.new_language DATA_FOLDER [PART...]

`untuned` scores them on RAVDESS as it is, over a telephone line and in noise. `tuned` fine-tunes `emotion` on a few of
its clips, beside the `speech` recipe trained on the same clips, and draws docs/results/finetuning.png.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import av
import datasets
import numpy as np
import pandas as pd

import mejaj
from benchmarks.recording import record
from benchmarks.tables import Rows, results
from mejaj.core.components.corpora import CORPORA
from mejaj.datamodules import Clip, decode
from mejaj.datamodules.corpora.emotion import read_ravdess
from mejaj.evaluation.reports.pages import show

NAME = "new_language"
SHARED = ["angry", "happy", "neutral", "sad"]
FORMS = {"clean": "As it is", "phone": "8 kHz u-law", "noise": "White noise, 10 dB SNR"}
SIZES = (1, 5, 20, 80)
DRAWS = 5
SETS = {"shared": "The four shared emotions", "all": "All eight emotions"}
WAYS = {"untuned": "`emotion`, untuned", "scratch": "`speech`, from nothing", "tuned": "`emotion`, fine-tuned"}


def degraded(source: str, form: str, target: Path, random: np.random.Generator) -> str:
    """By FFmpeg's codec and NumPy's noise, not by the transforms that the models were trained with."""
    samples, rate = decode(Clip(source))
    if form == "noise":
        samples = samples + random.normal(0, samples.std() / 10**0.5, len(samples)).astype("float32")
    with av.open(str(target), "w") as container:
        codec, new_rate = ("pcm_mulaw", 8000) if form == "phone" else ("pcm_f32le", rate)
        stream = container.add_stream(codec, rate=new_rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return str(target)


def dataset(rows: pd.DataFrame) -> datasets.Dataset:
    return datasets.Dataset.from_pandas(rows.reset_index(drop=True))


def untuned(rows: pd.DataFrame, folder: Path) -> None:
    rows, random = rows[rows["label"].isin(SHARED)], np.random.default_rng(0)
    for form in FORMS:
        files = [
            source if form == "clean" else degraded(source, form, folder / f"{form}{place}.wav", random)
            for place, source in enumerate(rows["audio"])
        ]
        for model in ("emotion", "emotion-fast"):
            found = mejaj.evaluate(model, dataset(rows.assign(audio=files)), adapt=True).metrics
            entry = {"uar": found["scores"]["uar"], "interval": found["intervals"]["uar"]}
            record(NAME, {f"{model}/{form}": entry | {"adapted": found["adaptation"]["after"]["uar"]}})
            print(model, form, entry, found["adaptation"]["after"], flush=True)


def tuned(rows: pd.DataFrame, folder: Path) -> None:
    """Draw n tests the speakers of EmoBox's fold n, and trains on clips drawn from the others."""
    for labels, size in itertools.product(SETS, SIZES):
        chosen, scores = rows[rows["label"].isin(SHARED)] if labels == "shared" else rows, []
        for draw, speakers in enumerate(CORPORA["ravdess"].emobox[:DRAWS]):
            test = chosen["speaker"].isin(speakers.split())
            train = chosen[~test].groupby("label").sample(size, random_state=draw)
            data = dataset(pd.concat([train.assign(split="train"), chosen[test].assign(split="test")]))
            out = folder / f"{labels}-{size}-{draw}"
            after = mejaj.finetune("emotion", data, out / "tuned", split="given")
            scratch = mejaj.train("speech", data, out / "scratch", split="given")
            # The untuned model gets no clip of a class that it lacks right.
            found = after.metrics["finetuning"]
            before = found["before"]["uar"] * len(found["labels"]) / len(after.metrics["labels"])
            scores.append({"untuned": before, "scratch": scratch.scores["uar"], "tuned": after.scores["uar"]})
        entry = {way: [draw[way] for draw in scores] for way in WAYS}
        record(NAME, {f"{labels}/{size}": entry})
        print(labels, size, {way: np.mean(values).round(3) for way, values in entry.items()}, flush=True)
    plot()


def plot() -> None:
    from matplotlib.figure import Figure

    figure, found = Figure((8, 3.2), layout="constrained"), results(NAME)
    for axes, (labels, title) in zip(figure.subplots(1, 2, sharey=True), SETS.items(), strict=True):
        for (way, name), colour in zip(WAYS.items(), ("#7b8594", "#d9730d", "#2563a8"), strict=True):
            draws = 100 * np.array([found[f"{labels}/{size}"][way] for size in SIZES])
            axes.plot(
                SIZES, draws.mean(1), "--" if way == "untuned" else "o-", color=colour, label=name.replace("`", "")
            )
        axes.set(title=title, xscale="log", xlabel="Clips for each class")
        axes.set_xticks(SIZES, map(str, SIZES))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("UAR on unheard speakers (%)")
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(Path(__file__).parents[2] / "docs/results/finetuning.png", dpi=100, metadata={"Software": None})


def untuned_table() -> Rows:
    yield "Model", *FORMS.values(), "As it is, with speaker adaptation"
    for model in ("emotion", "emotion-fast"):
        entries = [results(NAME)[f"{model}/{form}"] for form in FORMS]
        cells = (
            f"{show(item['uar'], 'uar')} ({100 * item['interval'][0]:.0f} to {100 * item['interval'][1]:.0f})"
            for item in entries
        )
        yield f"`{model}`", *cells, show(entries[0]["adapted"], "uar")


def tuned_table() -> Rows:
    yield "Labels", "Model", *(f"{size} a class" for size in SIZES)
    for (labels, title), (way, name) in itertools.product(SETS.items(), WAYS.items()):
        yield title, name, *(show(np.mean(results(NAME)[f"{labels}/{size}"][way]), "uar") for size in SIZES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder ravdess")
    parser.add_argument("parts", nargs="*", default=["untuned", "tuned"])
    options = parser.parse_args()
    rows = read_ravdess(options.data / "ravdess")[["audio", "label", "speaker"]].astype(str)
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            {"untuned": untuned, "tuned": tuned}[part](rows, Path(folder))


if __name__ == "__main__":
    main()
