"""Exported files against their models, on synthetic speech."""

import importlib.metadata
import json
import os
import re
import subprocess
import sys
import sysconfig
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from huggingface_hub import ModelCard

from mejaj.core.errors import MejajError, ModelError
from mejaj.core.task import Task
from mejaj.featurizers import MFCC, TextEncoder
from mejaj.zoo import Model, SoftVote
from mejaj.zoo.export import checking
from mejaj.zoo.export.checking import session_of

ROOT = Path(__file__).parents[3]
RATE = 16_000
MEAN_MFCC = {"name": "pool", "featurizer": {"name": "mfcc", "sample_rate": RATE, "n_fft": 512}, "statistics": "mean"}


def examples(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def docs(language):
    return "".join(examples((ROOT / "docs/export.md").read_text(encoding="utf-8"), language))


@pytest.fixture(scope="module")
def exported(tmp_path_factory, untrained, tiny_whisper, speech):
    """A folder with an encoder's `model.onnx`, a `clip.wav` with a pause in it and `noise.wav`; and the model."""
    folder, random = tmp_path_factory.mktemp("exported"), np.random.default_rng(0)
    model = untrained({"name": "whisper", "checkpoint": tiny_whisper, "layers": [1]})
    model.card = "---\nlicense: cc-by-4.0\n---\n"
    talk = np.concatenate([np.zeros(RATE), speech(1), np.zeros(2 * RATE), speech(2, 200), np.zeros(RATE)])
    soundfile.write(folder / "clip.wav", np.stack([talk, talk], 1) + random.normal(0, 0.002, (len(talk), 2)), RATE)
    soundfile.write(folder / "noise.wav", random.normal(0, 0.1, RATE), RATE)
    assert model.export(folder / "model.onnx") == folder / "model.onnx"
    return folder, model


def test_the_file_says_what_it_is_and_nothing_of_its_maker(exported, tiny_whisper):
    session = session_of(content := (exported[0] / "model.onnx").read_bytes())
    assert [(item.name, item.shape) for item in session.get_inputs()] == [("audio", ["samples"])]
    assert [(item.name, item.shape) for item in session.get_outputs()] == [("scores", [3])]
    about = {"labels": '["angry", "happy", "sad"]', "sample_rate": "16000", "task": "classes", "license": "cc-by-4.0"}
    assert session.get_modelmeta().custom_metadata_map == about
    assert b"MatMulInteger" in content
    assert not any(text.encode() in content for text in (tiny_whisper, str(ROOT), sys.prefix, "forward"))
    assert sorted(path.name for path in exported[0].glob("*.onnx")) == ["model.onnx"]


def test_it_scores_what_predict_scores_at_any_length_and_volume(exported, speech):
    session, model = session_of((exported[0] / "model.onnx").read_bytes()), exported[1]
    for seed in range(6):
        random = np.random.default_rng(seed)
        voices = [np.resize(speech(2, pitch), random.integers(RATE // 2, 7 * RATE)) for pitch in (120, 200)[seed % 2 :]]
        talk = np.concatenate([np.pad(voice, random.integers(0, 2 * RATE, 2)) for voice in voices])
        talk = ((talk + random.normal(0, 0.001, len(talk))) * 10 ** random.uniform(-2, 0.5)).astype("f")
        expected = list(model.predict((talk, RATE))[0].scores.values())
        np.testing.assert_allclose(session.run(None, {"audio": talk})[0], expected, atol=0.02)


def test_what_predict_refuses_is_nan(exported, speech):
    session, voice = session_of((exported[0] / "model.onnx").read_bytes()), speech(1)
    hum = np.sin(np.arange(3 * RATE) / 40) / 5
    for samples in ([], [0.5], voice[:1600], np.ones(RATE), hum, [*voice, np.nan], [np.inf, *voice], voice * 1e-5):
        samples = np.array(samples, "f")
        assert next(exported[1].stream((samples, RATE))).error
        assert np.isnan(session.run(None, {"audio": samples})[0]).all()


def test_the_python_example_runs_without_torch(exported, tmp_path):
    venv.create(tmp_path, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": tmp_path, "platbase": tmp_path})
    for name in ("numpy", "onnxruntime", "soundfile", "cffi", "typing_extensions", "soxr"):
        package = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            Path(paths["purelib"], top).symlink_to(package.locate_file(top))
    script = f"import importlib.util; assert not importlib.util.find_spec('torch')\n{docs('python')}"
    for clip, expected in (
        ("clip.wav", exported[1].predict(exported[0] / "clip.wav")[0].label),
        ("noise.wav", "no speech"),
    ):
        command = [Path(paths["scripts"], "python"), "-I", "-c", script.replace("clip.wav", clip)]
        assert subprocess.check_output(command, cwd=exported[0], text=True).strip() == expected


def test_the_javascript_example_runs_in_a_browser(exported, chromium):
    if not (modules := ROOT / "build/node_modules").is_dir():
        pytest.skip("needs onnxruntime-web: npm install --prefix build onnxruntime-web")
    folder, model = exported
    (folder / "node_modules").symlink_to(modules)
    (folder / "index.html").write_text(docs("html"))
    page, asked = chromium(), []
    page.on("request", lambda request: asked.append(request.url))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        page.goto(address := f"http://127.0.0.1:{server.server_port}/")
        page.set_input_files("input", folder / "clip.wav")
        label, score = page.wait_for_selector("output:not(:empty)", timeout=90_000).inner_text().split()
        page.set_input_files("input", folder / "noise.wav")
        page.wait_for_selector("output:text('no speech')")
        server.shutdown()
    [expected] = model.predict(folder / "clip.wav")
    assert (label, float(score)) == (expected.label, pytest.approx(expected.scores[expected.label], abs=0.03))
    assert all(url.startswith(address) for url in asked)


def test_telemetry_is_off_before_onnxruntime_can_be_imported():
    script = (
        "import os, sys, mejaj.zoo.export; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [b"1", b"False"]


def test_the_command_exports_a_regression_and_never_overwrites(cli, untrained, speech):
    model = untrained(MEAN_MFCC, task=Task(kind="regression", labels=("উত্তেজনা", "valence")))
    model.target_scaler.scale.fill_(40)
    model.save("model")
    status, output, messages = cli("export", "model", "--out", "new/model.onnx", "--precision", "float32")
    assert (status, messages) == (0, "") and 'sample_rate: 16000\nlabels: ["উত্তেজনা", "valence"]' in output
    session = session_of(content := Path("new/model.onnx").read_bytes())
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == list(model.labels)
    expected = list(model.predict((voice := speech(2).astype("f"), RATE))[0].scores.values())
    np.testing.assert_allclose(session.run(None, {"audio": voice})[0], expected, atol=0.05)

    status, _, messages = cli("export", "model", "--out", "new/model.onnx")
    assert status == 2 and "never overwritten" in messages
    with pytest.raises(MejajError, match="never overwritten"):
        model.export("new/model.onnx")
    assert Path("new/model.onnx").read_bytes() == content


def test_a_file_that_disagrees_with_its_model_is_refused(exported, untrained):
    content, other = (exported[0] / "model.onnx").read_bytes(), untrained(MEAN_MFCC)
    with pytest.raises(ModelError, match="scores differ"):
        checking.check(content, other, 0.01, "int8")
    other.listening = other.listening.model_copy(update={"sound": "any"})
    with pytest.raises(ModelError, match="does not score the same recordings"):
        checking.check(content, other, 0.01, "int8")


class Branching(torch.nn.Module):
    def forward(self, features, frames):
        return features[:, :3, 0] if features.mean() > 0 else features[:, -3:, 0]


def test_what_cannot_be_exported_is_named_and_leaves_nothing(untrained, tiny_text, tmp_path, capsys, monkeypatch):
    audio, out = untrained(MEAN_MFCC), tmp_path / "out/model.onnx"
    with pytest.raises(ModelError, match="The featurizer 'text' cannot be exported"):
        SoftVote({"audio": audio, "words": Model(audio.task, TextEncoder(checkpoint=tiny_text))}).export(out)
    capsys.readouterr()
    with pytest.raises(ModelError, match="MFCC with Branching cannot be exported"):
        Model(audio.task, MFCC(sample_rate=RATE), Branching()).export(out)
    assert capsys.readouterr() == ("", "")
    with pytest.raises(ModelError, match="no precision 'float16'"):
        audio.export(out, precision="float16")
    monkeypatch.setitem(sys.modules, "mejaj.zoo.export.writing", None)
    with pytest.raises(MejajError, match=r"pip install '\.\[export\]'"):
        audio.export(out)
    assert not list(out.parent.iterdir())


def test_a_pushed_file_runs_as_its_card_says_and_leaves_with_its_model(hub, cli, untrained, exported, capsys):
    model = untrained(MEAN_MFCC)
    model.save("model")
    assert cli("push", "model", "me/moods", "--onnx", "--license", "mit")[0] == 0
    files = hub.repositories["me/moods"].files()
    assert session_of(files["model.onnx"]).get_modelmeta().custom_metadata_map["license"] == "mit"
    card = ModelCard(files["README.md"].decode()).text.strip()
    assert card.startswith("# moods\n")
    assert all(text in card for text in ("angry, happy, sad", "pip install .", 'mejaj.load("me/moods")'))
    Path("clip.wav").symlink_to(exported[0] / "clip.wav")
    exec(examples(card, "python")[-1], {})
    printed = json.loads(capsys.readouterr().out.replace("'", '"'))
    assert printed == pytest.approx(model.predict("clip.wav")[0].scores, abs=1e-3)

    assert "model.onnx was removed" in cli("push", "me/moods", "me/moods")[2]
    assert "model.onnx" not in hub.repositories["me/moods"].files()
    assert cli("push", "me/moods", "me/copy")[0] == 0
    copy = ModelCard(hub.repositories["me/copy"].files()["README.md"].decode()).text.strip()
    assert copy.startswith("# copy\n") and "moods" not in copy and "mejaj export me/copy" in copy
    assert copy.count("## Without PyTorch") == copy.count("pip install .") == 1
