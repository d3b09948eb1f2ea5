"""The built-in models on languages and kinds of speech that they never heard.

python -m benchmarks.speech.unheard DATA [PART...] --more ased=FOLDER spanish=FOLDER common-voice=FOLDER

`acted` scores three corpora, `degraded` RAVDESS over a telephone line and in noise, and `everyday` counts the ordinary
speech that is called neutral.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import av
import numpy as np
import pandas as pd

import mejaj
from benchmarks.recording import record
from benchmarks.speech.corpora import READERS, add_more, common_voice, dataset, read_harper_valley
from benchmarks.tables import Rows, results
from mejaj.datamodules import Clip, decode
from mejaj.datamodules.corpora.common_voice import read_common_voice
from mejaj.evaluation.reports.pages import show
from mejaj.zoo.predictor import Predictor

NAME = "unheard"
MODELS = ("emotion", "emotion-fast")
FOUR = ["angry", "happy", "neutral", "sad"]
TITLES = {"ravdess": "RAVDESS (English)", "ased": "ASED (Amharic)", "spanish": "The Spanish set"}
FORMS = {"phone": "8 kHz u-law", "noise": "White noise, 10 dB SNR"}
TUNING_CALLS = 4
"""The first of Harper Valley's eight calls, on which settings were chosen."""


def _scored(model: Predictor, rows: pd.DataFrame, **keys: Any) -> dict[str, Any]:
    found = mejaj.evaluate(model, dataset(rows[["audio", "label", "speaker"]].astype(str)), **keys).metrics
    adapted = {"adapted": found["adaptation"]["after"]["uar"]} if "adaptation" in found else {}
    return {"uar": found["scores"]["uar"], "interval": found["intervals"]["uar"], "labels": found["labels"], **adapted}


def acted(model: Predictor, folders: dict[str, Path], scratch: Path) -> dict[str, Any]:
    corpora = {name: READERS[name](folders[name]) for name in TITLES}
    return {
        "four": {name: _scored(model, rows, classes=FOUR, adapt=True) for name, rows in corpora.items()},
        "all": {name: _scored(model, rows) for name, rows in corpora.items()},
    }


def _degraded(source: str, form: str, target: Path, random: np.random.Generator) -> str:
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


def degraded(model: Predictor, folders: dict[str, Path], scratch: Path) -> dict[str, Any]:
    rows, random, found = READERS["ravdess"](folders["ravdess"]).query("label in @FOUR"), np.random.default_rng(0), {}
    for form in FORMS:
        files = [_degraded(own, form, scratch / f"{form}{at}.wav", random) for at, own in enumerate(rows["audio"])]
        found[form] = _scored(model, rows.assign(audio=files))
    return found


def everyday(model: Predictor, folders: dict[str, Path], scratch: Path) -> dict[str, Any]:
    """A clip in which no speech is found counts as not neutral."""
    read = read_common_voice(common_voice(folders["common-voice"], scratch, test=True))
    turns = read_harper_valley(folders["harper_valley"])
    said = (decode(Clip(turn.audio, turn.start, turn.end)) for turn in turns.itertuples())
    sentences, calls = (
        np.array([own.label == "neutral" for own in model.stream(clips)]) for clips in (list(read["audio"]), said)
    )
    kinds = {"common_voice": sentences, "calls": calls, "last_calls": calls[turns["call"] >= TUNING_CALLS]}
    return {name: {"clips": len(own), "neutral": own.mean()} for name, own in kinds.items()}


def mean_uar(model: str, key: str = "uar") -> float:
    """Over the three corpora, on four emotions."""
    return float(np.mean([results(NAME)[f"{model}/acted"]["four"][name][key] for name in TITLES]))


def _cell(entry: dict[str, Any]) -> str:
    return f"{show(entry['uar'], 'uar')} ({100 * entry['interval'][0]:.0f} to {100 * entry['interval'][1]:.0f})"


def acted_table() -> Rows:
    found = [results(NAME)[f"{model}/acted"] for model in MODELS]
    yield "Corpus", "Emotions", *(f"`{model}`" for model in MODELS)
    for name, title in TITLES.items():
        yield title, 4, *(_cell(own["four"][name]) for own in found)
    yield "**Mean**", 4, *(f"**{show(mean_uar(model), 'uar')}**" for model in MODELS)
    yield "Mean, with speaker adaptation", 4, *(show(mean_uar(model, "adapted"), "uar") for model in MODELS)
    for form, title in FORMS.items():
        yield f"RAVDESS: {title}", 4, *(_cell(results(NAME)[f"{model}/degraded"][form]) for model in MODELS)
    for name, title in TITLES.items():
        yield title, len(found[0]["all"][name]["labels"]), *(_cell(own["all"][name]) for own in found)


def everyday_table() -> Rows:
    found = [results(NAME)[f"{model}/everyday"] for model in MODELS]
    yield "Called neutral", "Clips", *(f"`{model}`" for model in MODELS)
    for name, title in {
        "common_voice": "Common Voice, 19 unheard locales",
        "calls": "Harper Valley's turns",
        "last_calls": "The same, in the last four calls",
    }.items():
        yield title, f"{found[0][name]['clips']:,}", *(f"{own[name]['neutral']:.1%}" for own in found)


def main() -> None:
    parts = {part.__name__: part for part in (acted, degraded, everyday)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders ravdess and harper_valley")
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--models", nargs="+", default=MODELS)
    add_more(parser)
    options = parser.parse_args()
    folders = {name: options.data / name for name in ("ravdess", "harper_valley")} | dict(options.more)
    for name in options.models:
        model = mejaj.load(name)
        for part in options.parts:
            with tempfile.TemporaryDirectory() as scratch:
                record(NAME, {f"{name}/{part}": (entry := parts[part](model, folders, Path(scratch)))})
            print(name, part, entry, flush=True)


if __name__ == "__main__":
    main()
