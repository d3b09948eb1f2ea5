import json
import struct
import subprocess
import sys

import pandas as pd
import pytest
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger

import mejaj
from mejaj.core.errors import MejajError
from mejaj.zoo import Classifier

SETTINGS = {"speaker": r"^(s\d)_", "folds": 2, "epochs": 2}


@pytest.fixture
def no_account(tmp_path, monkeypatch):
    import wandb

    for name in ("WANDB_API_KEY", "WANDB_MODE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:1")
    yield
    wandb.teardown()


def records(path):
    """An offline run's file is a LevelDB log: 32 KiB blocks of fragments, each with a checksum, a size and a kind."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, place, found = path.read_bytes(), 7, []
    while place + 7 <= len(data):
        _, size, kind = struct.unpack_from("<IHB", data, place)
        fragment, place = data[place + 7 : place + 7 + size], place + 7 + size
        found.append(fragment if kind in (1, 2) else found.pop() + fragment)
        place += left if (left := -place % 32768) < 7 else 0
    return list(map(Record.FromString, found))


def test_wandb_gets_the_recipe_curves_matrix_and_model_in_one_group(clips, tmp_path, monkeypatch, no_account):
    monkeypatch.setenv("WANDB_MODE", "offline")
    run = mejaj.train("demo", clips, tmp_path / "run", logger="wandb", **SETTINGS)
    logs = {}
    for path in run.path.glob("wandb/offline-run-*/*.wandb"):
        found = records(path)
        logs[next(record.run for record in found if record.HasField("run")).display_name] = found
    starts = [record.run for found in logs.values() for record in found if record.HasField("run")]
    assert set(logs) == {"fold-0", "fold-1", "final", "result"} and len({start.run_group for start in starts}) == 1
    assert {item.key: item.value_json for item in starts[0].config.update}["epochs"] == "2"
    items = [item for record in logs["fold-1"] for item in record.history.item]
    losses = [json.loads(item.value_json) for item in items if "model/train_loss" in (item.key, *item.nested_key)]
    assert losses == pytest.approx(run.metrics["curves"][1]["model"]["train_loss"], abs=1e-5)
    files = {entry.path for record in logs["result"] for entry in record.artifact.manifest.contents}
    assert {"model.safetensors", "config.json"} <= files and any("confusion_matrix" in name for name in files)
    assert "heard.json" not in files and (run.path / "model" / "heard.json").is_file()


def test_wandb_without_a_key_is_refused_before_training_and_never_prompts(clips, tmp_path, no_account):
    with pytest.raises(MejajError, match="wandb login"):
        mejaj.train("demo", clips, tmp_path / "run", logger="wandb", **SETTINGS)
    assert not (tmp_path / "run").exists()


def test_by_default_wandb_is_not_even_imported(clips, tmp_path):
    code = "import sys, mejaj; mejaj.train('demo', *sys.argv[1:], epochs=1, split='random')"
    code += "; print('wandb' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, clips, tmp_path / "run"], capture_output=True, input=b"")
    assert done.stdout.strip() == b"False" and (tmp_path / "run/logs/fold-0/model/metrics.csv").exists()


def test_tensorboard_gets_each_fits_curves(clips, tmp_path, cli):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    words = ["logger=tensorboard", "epochs=2", "folds=2", "split=random"]
    assert cli("train", "demo", "--data", clips, "--out", "run", *words)[0] == 0
    events = EventAccumulator(str(tmp_path / "run/logs/fold-1/model")).Reload().Scalars("train_loss")
    table = pd.read_csv(tmp_path / "run/logs/fold-1/model/metrics.csv")
    assert [event.value for event in events] == pytest.approx(list(table["train_loss"]), abs=1e-5) and len(table) == 2


def test_a_users_logger_gets_each_fit_under_its_name_and_the_scores(clips, tmp_path):
    logger, monitor = CSVLogger(tmp_path / "own", "", ""), callbacks.LearningRateMonitor("epoch")
    run = mejaj.train("demo", clips, tmp_path / "run", logger=logger, callbacks=[monitor], lr=0.01, **SETTINGS)
    table = pd.read_csv(tmp_path / "own/metrics.csv")
    losses = list(table["fold-1/model/train_loss"].dropna())
    assert losses == pytest.approx(run.metrics["curves"][1]["model"]["train_loss"], abs=1e-5)
    assert table["uar"].max() == pytest.approx(run.scores["uar"]) and table["final/model/lr-AdamW/pg1"].max() == 0.01
    assert "lr: 0.01" in (tmp_path / "own/hparams.yaml").read_text()


def test_callbacks_start_each_fit_afresh_and_their_checkpoints_reopen(clips, tmp_path):
    stop, keep = callbacks.EarlyStopping("val_loss", min_delta=100, patience=2), callbacks.ModelCheckpoint()
    settings = SETTINGS | {"epochs": 9, "callbacks": [stop, keep, callbacks.TQDMProgressBar()]}
    run = mejaj.train("demo", clips, tmp_path / "run", **settings)
    assert [len(fold["model"]["val_loss"]) for fold in run.metrics["curves"]] == [3, 3]
    assert [path.parts[-3] for path in sorted(run.path.glob("checkpoints/*/*/*.ckpt"))] == ["final", "fold-0", "fold-1"]
    again = Classifier.load_from_checkpoint(keep.best_model_path, weights_only=True)
    assert again.predict(clips / "sad") == run.model.predict(clips / "sad")
    assert mejaj.train("demo", clips, run.path, **settings).scores == run.scores
    with pytest.raises(MejajError, match="never overwritten"):  # Without them it is another run.
        mejaj.train("demo", clips, run.path, **SETTINGS | {"epochs": 9})
    with pytest.raises(MejajError, match="instances of"):
        mejaj.train("demo", clips, callbacks=[callbacks.EarlyStopping])
