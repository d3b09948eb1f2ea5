import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import mejaj
from mejaj.core.components import plugins, registry
from mejaj.core.errors import ModelError
from mejaj.core.task import Task
from mejaj.datamodules import CorpusDataModule
from mejaj.zoo import Model

PAGE = (Path(__file__).parents[2] / "docs/own-model.md").read_text(encoding="utf-8")
EXAMPLE, HOOKS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
OWN = {"featurizer": "bands", "network": "conv-mean", "augment": ["overdrive"], "epochs": 2, "split": "holdout"}


def forget():
    sys.modules.pop("mejaj_example", None)
    plugins.load_installed.cache_clear()
    for names in plugins.REGISTERED.values():
        names.clear()


@pytest.fixture(autouse=True)
def nothing_registered():
    forget()
    yield
    forget()


def install(folder, module, text):
    """Leaves a package's files as pip does."""
    (info := folder / f"{module}-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module.replace('_', '-')}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[mejaj.plugins]\nown = {module}\n")
    (folder / f"{module}.py").write_text(text)


def test_an_installed_plug_in_works_beside_a_broken_one_and_is_named_when_missing(clips, cli, tmp_path, monkeypatch):
    install(tmp_path / "site", "mejaj_example", EXAMPLE)
    install(tmp_path / "site", "mejaj_broken", "import nothing_of_this_name")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path / "site")
        run = mejaj.train("demo", f"takes:{clips}", "run", **OWN)
        forget()
        _, listed, messages = cli("list")
        assert all(name in listed for name in ("bands", "overdrive", "conv-mean", "takes"))
        assert "mejaj-broken cannot be imported" in messages
        forget()
        together = mejaj.load("run", device="cpu").predict(clips / "sad")
    assert together == run.model.predict(clips / "sad")
    assert run.model.predict(together[2].input)[0].scores == pytest.approx(together[2].scores, abs=1e-3)
    assert "mejaj_example" not in (run.path / "model/config.json").read_text()
    forget()
    status, _, messages = cli("predict", "--model", "run", clips / "sad")
    assert status == 2 and "featurizer 'bands', from the plug-in mejaj-example" in messages


@pytest.mark.skipif(torch.cuda.is_available(), reason="starts two ranks on one machine's first device")
def test_a_notebooks_components_and_callbacks_reach_every_rank(clips, tmp_path):
    cell = f"""from __future__ import annotations
{EXAMPLE}
import lightning, pathlib

class Mark(lightning.Callback):
    def on_train_end(self, trainer, module):
        pathlib.Path(f"{{trainer.world_size}}-{{trainer.global_rank}}.mark").touch()

for n in (1, 2):
    own = lightning.pytorch.loggers.CSVLogger("logs", "", str(n))
    run = mejaj.train("demo", {f"takes:{clips}"!r}, str(n), devices=n, callbacks=[Mark()], logger=own, **{OWN!r})
    assert run.model.labels
"""
    done = subprocess.run([sys.executable, "-c", cell], cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert sorted(path.stem for path in tmp_path.glob("*.mark")) == ["1-0", "2-0", "2-1"]
    for name in ("{}/predictions.csv", "{}/logs/fold-0/model/metrics.csv", "logs/{}/metrics.csv"):
        pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / name.format(n)) for n in (1, 2)), atol=1e-3)
    assert json.loads((tmp_path / "2/model/config.json").read_text())["plugins"][0]["package"] is None
    with pytest.raises(ModelError, match=r"'bands', which its author's own code registered"):
        mejaj.load(tmp_path / "2")


def test_an_edited_component_gets_no_stale_features_and_no_finished_run(clips, tmp_path):
    def train(text, out):
        exec(text, {"__name__": "notebook"})
        return (
            mejaj.train("demo", clips, tmp_path / out, **OWN | {"speaker": "^(s.)"}).path / "predictions.csv"
        ).read_bytes()

    first = train(EXAMPLE, "first")
    assert train(EXAMPLE, "first") == first != train(EXAMPLE.replace("log1p()", "sqrt()"), "featurizer")
    assert train(EXAMPLE.replace(".tanh()", ".sin()"), "transform") != first
    with pytest.raises(mejaj.MejajError, match="never overwritten"):
        train(EXAMPLE.replace(".relu()", ".tanh()"), "first")


def test_an_unregistered_featurizer_is_cached_by_its_arguments_and_predicts(clips):
    exec(re.sub("@mejaj.*\n", "", EXAMPLE), names := {"__name__": "notebook"})
    for bands in (4, 6):
        featurizer = names["Bands"](16_000, bands)
        (values, _), *_ = next(iter(CorpusDataModule(clips, featurizer).predict_dataloader())).inputs.values()
        assert values.shape[1] == bands
    assert Model(Task(kind="classes", labels=("a", "b")), featurizer).predict(clips / "sad/s1_1.wav")[0].label


def test_a_plug_in_has_the_hooks_of_the_built_in_papers(clips, tmp_path):
    exec(EXAMPLE + HOOKS, names := {"__name__": "notebook"})
    names["Counted"].keeps_examples, names["Bands"].reads_music = True, True
    names["CountingPlan"].protocol = lambda self, features: "my own way"
    mejaj.register("corpus", "told", sections=lambda rows: [("Told", f"{len(rows)} rows")])(names["read_takes"])
    own = OWN | {"network": "counted"}
    run = mejaj.train("demo", f"told:{clips}", tmp_path / "run", **own)
    report, count = (run.path / "report.html").read_text(encoding="utf-8"), len(names["read_takes"](clips))
    assert f"<p>{count} clips</p>" in report and f"{count} rows" in report
    assert run.metrics["protocol"] == "my own way"
    assert run.model.listening.sound == "music" and "single training clips" in run.model.card
    with pytest.raises(mejaj.RecipeError, match="different plans"):
        mejaj.train("mir45-nb", clips, tmp_path / "songs", network="counted")
    names["Bands"].min_seconds = 60
    with pytest.raises(mejaj.DataError, match="shorter than the 60 s"):
        mejaj.train("demo", clips, tmp_path / "short", **own)


@pytest.mark.parametrize("hook", ["plan", "unlabelled_plan", "reads_music", "keeps_examples", "holds_checkpoint"])
def test_built_in_hooks_are_read_from_source_as_the_classes_have_them(hook):
    for kind, table in registry.REGISTRY.items():
        for name in table:
            value = getattr(registry.resolve(kind, name), hook, None) or None
            assert registry.class_attribute(kind, name, hook) == value
            assert value is None or plugins.imported(value)
