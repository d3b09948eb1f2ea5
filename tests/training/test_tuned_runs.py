import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import mejaj
from mejaj.core.components.specs import FeaturizerSpec

PREDICT = """
import json, sys, mejaj
scores = mejaj.load(sys.argv[1]).predict(sys.argv[2])[0].scores
print(json.dumps([list(scores.values()), "lightning" in sys.modules]))
"""


@pytest.mark.skipif(torch.cuda.is_available(), reason="starts two ranks on one machine's first device")
def test_two_ranks_tune_encoders_in_bf16_and_the_saved_model_needs_no_lightning(
    clips, tmp_path, tiny_whisper, make_wav2vec2
):
    featurizers = {
        "lora": {"name": "whisper", "checkpoint": tiny_whisper, "taps": ["attention"], "tune": "lora"},
        "full": {"name": "wav2vec2", "checkpoint": make_wav2vec2("wav2vec2", layerdrop=0.9), "tune": "full"},
    }
    members = {name: {"featurizer": featurizer} for name, featurizer in featurizers.items()}
    settings = {"split": "holdout", "speaker": r"^(s\d)_", "precision": "bf16-mixed", "batch_size": 16}
    run = mejaj.train("speech", clips, tmp_path / "run", devices=2, members=members, **settings)
    assert run.metrics["world_size"] == 2

    saved = load_file(run.path / "model/model.safetensors")
    for place, featurizer in enumerate(featurizers.values()):
        fresh = FeaturizerSpec.model_validate(featurizer).build().state_dict()
        learned = {
            name.partition(".featurizer.")[2]: value for name, value in saved.items() if f"members.{place}.feat" in name
        }
        assert learned.keys() == fresh.keys()
        assert not any(torch.equal(learned[name], fresh[name]) for name in fresh if name.endswith("weight"))

    row = pd.read_csv(run.path / "predictions.csv").iloc[0]
    command = [sys.executable, "-c", PREDICT, run.path, clips / row["id"]]
    scores, imported = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    np.testing.assert_allclose(scores, row[["p_angry", "p_happy", "p_sad"]].astype(float), atol=1e-3)
    assert not imported
