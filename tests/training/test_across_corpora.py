import json
import shutil

import pandas as pd
import pytest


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
