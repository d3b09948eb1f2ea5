import errno
import itertools
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import filelock
import pandas as pd
import pytest

import mejaj
from mejaj.core.errors import MejajError
from mejaj.training.runtime import trainer as epochs
from mejaj.training.workspace import Workspace

MEMBERS = {"a": {"patience": 1, "epochs": 4, "lr": 0.3}, "b": {"network": "linear", "epochs": 2}}
SETTINGS = {"speaker": r"^(s\d)_", "folds": 2, "members": MEMBERS, "vote": "fitted"}
RESULTS = ["predictions.csv", "metrics.json", "model/model.safetensors", "logs/fold-1/a/metrics.csv"]


class Killed(BaseException):
    pass


def die_after_saving(monkeypatch, count=1):
    save, calls = Workspace.save, itertools.count(1)

    def dying(*arguments):
        save(*arguments)
        if next(calls) % count == 0:
            raise Killed

    monkeypatch.setattr(Workspace, "save", dying)


def test_a_run_that_dies_after_every_save_ends_as_an_unbroken_one_and_repeats_no_epoch(clips, tmp_path, monkeypatch):
    trained, end = [], epochs._Epochs.on_train_epoch_end
    monkeypatch.setattr(epochs._Epochs, "on_train_epoch_end", lambda *given: (trained.append(1), end(*given)))
    monkeypatch.chdir(tmp_path)
    whole, needed = mejaj.train("demo", clips, "whole", **SETTINGS), len(trained)
    die_after_saving(monkeypatch)
    for deaths in range(100):  # noqa: B007
        try:
            broken = mejaj.train("demo", clips, **SETTINGS)
            break
        except Killed:
            assert not Path("runs/demo/metrics.json").exists()
    assert deaths > 12 and len(trained) == 2 * needed
    assert broken.path == Path("runs/demo") and not (broken.path / ".unfinished").exists()
    for name in RESULTS:
        assert (broken.path / name).read_bytes() == (whole.path / name).read_bytes(), name
    assert list(pd.read_csv(whole.path / "logs/final/b/metrics.csv")["epoch"]) == [1, 2]


@pytest.mark.parametrize("change", ["recipe", "audio", "label"])
def test_changed_settings_or_data_never_continue_stale_work(clips, tmp_path, monkeypatch, write_audio, change):
    data, settings = shutil.copytree(clips, tmp_path / "data"), {"epochs": 2, "split": "holdout", "speaker": "^(s.)"}
    with monkeypatch.context() as patch, pytest.raises(Killed):
        die_after_saving(patch, 2)
        mejaj.train("demo", data, tmp_path / "run", **settings)
    if change == "recipe":
        settings["lr"] = 0.1
    elif change == "audio":
        write_audio(data / "sad/s1_1.wav")
    else:
        (data / "sad").rename(data / "tired")
    again, fresh = (mejaj.train("demo", data, tmp_path / name, **settings) for name in ("run", "fresh"))
    assert (again.path / "predictions.csv").read_bytes() == (fresh.path / "predictions.csv").read_bytes()


def test_a_finished_run_is_reported_again_and_a_running_one_is_left_alone(clips, tmp_path, quick):
    run = mejaj.train("speech", clips, tmp_path / "run", **quick)
    written = (run.path / "model/model.safetensors").stat().st_mtime_ns
    again = mejaj.train("speech", clips, run.path, **quick)
    assert again.metrics == json.loads(json.dumps(run.metrics)) and again.model.labels == run.model.labels
    assert (run.path / "model/model.safetensors").stat().st_mtime_ns == written
    with filelock.FileLock(tmp_path / "busy/.unfinished/lock"), pytest.raises(MejajError, match="Another process"):
        mejaj.train("speech", clips, tmp_path / "busy", **quick)


def test_a_full_disk_is_named_and_costs_no_training(clips, tmp_path, quick, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(MejajError, match=r"disk is full.*same command"):
        patch.setattr(Path, "write_text", full)
        mejaj.train("speech", clips, tmp_path / "run", **quick)
    monkeypatch.delattr(epochs.lightning, "Trainer")
    assert (
        mejaj.train("speech", clips, tmp_path / "run", **quick).model.predict(clips / "sad/s1_1.wav")[0].label == "sad"
    )


@pytest.mark.parametrize("fails", [False, True])
def test_the_lock_is_closed_before_it_is_deleted_as_windows_and_nfs_need(tmp_path, monkeypatch, fails):
    held, acquire, unlink = [], filelock.FileLock.acquire, os.unlink

    def refusing(path, **options):
        if Path(path).name == "lock" and held[0].is_locked:
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        unlink(path, **options)

    monkeypatch.setattr(filelock.FileLock, "acquire", lambda lock, **given: held.append(lock) or acquire(lock, **given))
    monkeypatch.setattr(os, "unlink", refusing)
    with suppress(ZeroDivisionError), Workspace(tmp_path / "run", "abc").claimed():
        (tmp_path / "run/metrics.json").write_text(str(1 / (not fails)))
    assert [path.name for path in tmp_path.rglob("*")] == ([] if fails else ["run", "metrics.json"])
