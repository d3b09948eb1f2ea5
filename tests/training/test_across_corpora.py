import json
import shutil
from collections import Counter

import lightning
import pandas as pd
import pytest

import mejaj


@pytest.mark.parametrize("network", ["linear", "naive-bayes"])
def test_each_corpus_gets_a_row_though_one_has_a_class_of_its_own(network, cli, clips, quick, tmp_path):
    shutil.copytree(clips, "de/clips", ignore=shutil.ignore_patterns("s[4-6]_*"))
    shutil.copytree(clips, "en/clips", ignore=shutil.ignore_patterns("s[1-3]_*", "happy"))
    words = [f"{key}={json.dumps(value)}" for key, value in (quick | {"network": network}).items()]
    data = ["--data", "de/clips", "--data", "en/clips", "speaker=^(s.)", "split=corpus"]
    status, output, messages = cli("train", "demo", *data, *words, "--out", "run")
    assert status == 0, messages
    metrics, rows = json.loads((tmp_path / "run/metrics.json").read_text()), pd.read_csv("run/predictions.csv")
    own = metrics["per_column"]["corpus"]
    assert {name: row["clips"] for name, row in own.items()} == {"de/clips": 18, "en/clips": 18}
    assert metrics["left_out"]["mean"]["uar"] == pytest.approx((own["de/clips"]["uar"] + own["en/clips"]["uar"]) / 2)
    assert own["de/clips"]["uar"] > 0.8 and metrics["left_out"]["baseline"]["de/clips"]["uar"] == 0.5
    assert not rows["p_happy"][rows["id"].str.startswith("de/")].any() and "happy" not in set(rows["label"])
    assert "9 clip(s) of happy are not scored" in messages and "classes=angry,sad" in messages
    assert "en/clips" in output and "Each corpus, left out" in (tmp_path / "run/report.html").read_text()
    assert "happy" in (tmp_path / "run/model/config.json").read_text()


def test_oversampling_repeats_the_smaller_corpus_in_training_only(clips, quick, tmp_path):
    shutil.copytree(clips, tmp_path / "large", ignore=shutil.ignore_patterns("s[56]_*"))
    shutil.copytree(clips, tmp_path / "small", ignore=shutil.ignore_patterns("s[1-4]_*", "*_[23].wav"))
    seen = Counter()

    class Counting(lightning.Callback):
        def on_train_batch_start(self, trainer, module, batch, place):
            seen.update(batch.rows.tolist())

    data, keys = [tmp_path / "large", tmp_path / "small"], quick | {"speaker": "^(s.)", "split": "corpus"}
    run = mejaj.train("demo", data, tmp_path / "run", callbacks=Counting(), oversample=True, **keys)
    # Each clip is trained on in one fold, where its corpus is alone, and in the final fit.
    assert [seen[row] for row in range(42)] == [2] * 36 + [3] * 6 and run.metrics["clips"] == 42
