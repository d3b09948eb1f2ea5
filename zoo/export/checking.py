"""Holding an exported file to the model that it came from."""

import numpy as np
import onnxruntime

from mejaj.core.errors import ModelError
from mejaj.datamodules.corpora.synthetic import synthetic_speech
from mejaj.zoo.model import Model
from mejaj.zoo.predictor import Predictor

# In probability, or in standard deviations of a target. Rounding to int8 magnifies a difference in the last bit.
_TOLERANCES = {"int8": 0.15, "float32": 0.01}


def session_of(content: bytes) -> onnxruntime.InferenceSession:
    """A file's content, ready to run on the CPU."""
    onnxruntime.disable_telemetry_events()  # The user may have imported it before we could turn telemetry off.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch needs the cores in between.
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def _recordings(rate: int, shortest: float) -> list[np.ndarray]:
    """Synthetic speech of several lengths, in faint noise or digital silence; then noise, silence and nothing."""
    random, made = np.random.default_rng(0), []
    for seed, turns in enumerate(([0.5], [1.31], [2.1, 1.5, 0.9], [0.8, 0.3, 1.7, 1.0], [3.4, 2.2, 6.05])):
        voice = synthetic_speech(1.5, 100 + 30 * seed, seed, rate)
        parts = [np.resize(voice, round(seconds * rate)) * (1 - turn % 2) for turn, seconds in enumerate(turns)]
        talk = np.resize(talk := np.concatenate(parts), len(talk) + round(shortest * rate * (1 + seed // 4 * 2)))
        made.append(talk + random.normal(0, 0.002 * (seed != 3), len(talk)))
    return [samples.astype(np.float32) for samples in (*made, random.normal(0, 0.1, rate), np.zeros(rate), np.zeros(0))]


def check(content: bytes, model: Predictor, shortest: float, precision: str) -> None:
    """Raise unless a file scores the recordings that the model scores, and alike."""
    session, recordings = session_of(content), _recordings(model.sample_rate, shortest)
    found = np.array([session.run(None, {"audio": samples})[0] for samples in recordings])
    predictions = model.stream([(samples, model.sample_rate) for samples in recordings])
    expected = np.array([[own.scores.get(label, np.nan) for label in model.labels] for own in predictions])
    if not np.array_equal(np.isnan(found), np.isnan(expected)):
        raise ModelError("the file does not score the same recordings as the model")
    scale = np.max([part.target_scaler.scale.numpy() for part in model.modules() if isinstance(part, Model)], 0)
    # One recording may differ, since the last bit can change a nearest neighbour or a tree's branch.
    difference = np.sort(np.nan_to_num(np.abs(found - expected) / scale).max(1))[-2]
    if difference > _TOLERANCES[precision]:
        advice = "; try the precision float32" if precision == "int8" else ""
        raise ModelError(f"the file's scores differ from the model's by {difference:.2g}{advice}")
