"""`mejaj serve` in a browser, with an untrained model on synthetic speech."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import av
import numpy as np
import pytest
import requests
import soundfile
import torch
from playwright.sync_api import expect

from mejaj.cli.serving.playback import playback
from mejaj.core.listening import Listening
from mejaj.core.task import Task
from mejaj.featurizers import MFCC
from mejaj.zoo import Model, SoftVote

RATE = 16_000
LABELS = ("রাগ", "=1+1", "<script>${1+1}{{x}}")
FAKE_MICROPHONE = "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"

expect.set_options(timeout=30_000)


@contextmanager
def served(folder):
    """Serves a vote, in an environment that would open a folder of the test's to any other Gradio app."""
    torch.manual_seed(0)
    mfcc = MFCC(sample_rate=RATE, n_mfcc=8, n_fft=400, n_mels=20)
    members = {name: Model(Task(kind="classes", labels=LABELS), mfcc, "attention") for name in ("first", "<b>second")}
    for member in members.values():
        member.scaler.scale.fill_(20)
    vote = SoftVote(members, [1, 3])
    vote.listening = Listening(sound="speech", window=5)
    vote.save(folder / "vote")
    (scratch := folder / "scratch").mkdir()
    variables = {"TMPDIR": str(scratch), "GRADIO_ALLOWED_PATHS": str(folder), "GRADIO_ROOT_PATH": "/elsewhere"}
    command = [sys.executable, "-m", "mejaj", "serve", folder / "vote"]
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            yield SimpleNamespace(address=address, model=vote, folder=folder)
        finally:
            kept = list(scratch.rglob("*.wav"))
            server.terminate()
            server.communicate()
    assert server.returncode == 0 and not any(path.exists() for path in kept)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with served(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture
def samples(speech):
    """Twelve seconds of room noise on three channels. The first speaks at 1 s and 8 s, the second at 4 s."""
    samples = np.random.default_rng(0).normal(0, 0.002, (12 * RATE, 3))
    for channel, second, pitch in ((0, 1, 120), (0, 8, 100), (1, 4, 200)):
        samples[second * RATE :][:RATE, channel] += speech(1, pitch)
    return samples


@pytest.fixture
def upload(site, chromium):
    """Opens the page and hands it a file. Afterwards it checks that nothing was asked of another host."""
    page, asked = chromium(), []
    page.set_default_timeout(30_000)
    page.on("request", lambda request: asked.append(request.url))

    def upload(path):
        page.goto(site.address)
        page.locator("input[type=file]").first.set_input_files(path)
        return page

    yield upload
    assert not [url for url in asked if not url.startswith((site.address, "blob:", "data:"))]


def test_it_shows_the_scores_of_the_mix_and_of_each_channel(
    site, upload, samples, tmp_path, write_audio, reading_faults
):
    call = write_audio(tmp_path / "call.wav", samples, subtype="FLOAT")
    page, (expected,) = upload(call), site.model.predict(call)
    result = page.locator("#result")
    expect(result.locator("h2")).to_have_text(expected.label)
    expect(result).to_contain_text(f"From {expected.seconds:.1f} s of speech")
    columns = {"Vote": expected.scores, **expected.members}
    assert [row.locator("th, td").all_inner_texts() for row in result.locator("tr").all()] == [
        ["", *columns],
        *([label, *(f"{scores[label]:.0%}" for scores in columns.values())] for label in LABELS),
    ]
    assert not result.get_by_role("alert").count()

    page.get_by_label("each channel").check()
    first, second, _ = site.model.stream(call, channels=True)
    expect(result.locator("h2")).to_have_text([f"Channel 0: {first.label}", f"Channel 1: {second.label}", "Channel 2"])
    expect(result.locator("section").last).to_have_text(
        re.compile(r"^\s*Channel 2\s*call\.wav: channel 2 has no speech")
    )
    expect(result.get_by_label("Scores over time")).to_contain_text("call.wav, channel 1")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_class(re.compile("dark"))
    page.wait_for_timeout(500)  # Gradio fades from one theme to the other.
    assert reading_faults(page) == []


def write_video(path, samples, codec):
    with av.open(str(path), "w") as file:
        video, audio = file.add_stream("mpeg4", 1, width=16, height=16), file.add_stream(codec, 32_000, layout="mono")
        sound = av.AudioFrame.from_ndarray(samples.astype("float32")[None], "flt", "mono")
        sound.sample_rate, sound.pts = RATE, 0
        for stream, frame in ((video, av.VideoFrame(16, 16, "yuv420p")), (audio, sound)):
            file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(("name", "codec"), [("call.mp4", "aac"), ("আমি #1 & 50%.avi", "ac3")])
def test_a_click_plays_a_stretch_of_any_file_on_the_players_time_scale(site, upload, samples, tmp_path, name, codec):
    video = write_video(tmp_path / name, samples.sum(1), codec)
    page, timeline = upload(video), site.model.timeline(video)
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#result .stretch")).to_have_count(3)
    audio, stretch, second = page.locator("#result audio"), page.locator("#result .stretch").nth(1), timeline[1]
    stretch.click()
    page.wait_for_function("audio => audio.played.length && audio.paused", arg=audio.element_handle())
    played = audio.evaluate("audio => [audio.played.start(0), audio.played.end(0), audio.duration]")
    assert played == pytest.approx([second.start, second.end, 12], abs=0.3)

    box, slider = stretch.bounding_box(), page.get_by_label("Position")
    assert page.locator(".playhead").bounding_box()["x"] == pytest.approx(box["x"] + box["width"], abs=10)
    slider.click(position={"x": box["x"] - slider.bounding_box()["x"], "y": 20})
    assert audio.evaluate("audio => audio.currentTime") == pytest.approx(second.start, abs=0.1)
    page.get_by_role("button", name="Play", exact=True).click()
    page.wait_for_function(f"audio => audio.currentTime > {second.end + 0.5}", arg=audio.element_handle())


def test_a_file_without_speech_gets_its_reason_and_no_label(upload, tmp_path, write_audio):
    (tmp_path / "notes.pdf").write_text("no audio")
    for path, reason in {
        write_audio(tmp_path / "mute.wav", np.zeros(RATE)): "has no signal",
        write_audio(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.05, RATE)): "has no speech",
        tmp_path / "notes.pdf": "cannot be decoded",
    }.items():
        result = upload(path).locator("#result")
        expect(result.get_by_role("alert")).to_have_text(re.compile(f"^{path.name} {reason}"))
        assert not result.locator("h2, table, .stretch").count()


def test_it_scores_a_recording(site, chromium, speech, tmp_path, write_audio):
    voice = write_audio(tmp_path / "voice.wav", speech(2))
    page = chromium(*FAKE_MICROPHONE, f"--use-file-for-fake-audio-capture={voice}")
    page.goto(site.address)
    for _ in range(2):
        page.get_by_role("button", name="Record", exact=True).click()
        expect(page.locator(".stop-button")).to_be_visible()
        page.wait_for_timeout(2000)
        before = page.locator("#result").inner_html()
        page.locator(".stop-button").click()
        page.wait_for_function("before => document.querySelector('#result').innerHTML !== before", arg=before)
        expect(page.locator("#result table")).to_contain_text("Vote")


def test_it_listens_to_the_microphone(site, chromium, speech, tmp_path, write_audio):
    voice = write_audio(tmp_path / "voice.wav", np.concatenate([speech(1), np.zeros(20_000)]))
    page = chromium(*FAKE_MICROPHONE, f"--use-file-for-fake-audio-capture={voice}")
    page.goto(site.address)
    page.get_by_role("button", name="Listen live").click()
    rows = page.locator("#live tbody tr")
    expect(rows.nth(1)).to_be_visible()
    expect(page.locator("#live thead th")).to_have_text(["Seconds", "Label", *LABELS])
    times, label, *shares = rows.first.locator("th, td").all_inner_texts()
    start, end = map(float, times.split(" to "))
    shares = [int(share.removesuffix("%")) for share in shares]
    assert end - start == pytest.approx(1.4, abs=0.3) and sum(shares) == pytest.approx(100, abs=2)
    assert shares[LABELS.index(label)] == max(shares)
    page.get_by_role("button", name="Stop listening").click()
    expect(page.get_by_role("button", name="Listen live")).to_be_enabled()


def test_an_upload_is_deleted_when_its_page_is_left(site, upload, speech, tmp_path, write_audio):
    page = upload(write_audio(tmp_path / "secret.wav", speech(1, 140)))
    expect(page.locator("#result .stretch")).to_have_count(1)
    [kept] = site.folder.rglob("secret.wav")
    assert len(list(kept.parent.rglob("*.wav"))) == 2
    page.goto("about:blank")
    deadline = time.monotonic() + 30
    while list(kept.parent.rglob("*.wav")) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not list(kept.parent.rglob("*.wav"))


def test_the_openapi_page_tries_a_request_and_loads_nothing_from_other_hosts(
    site, chromium, samples, tmp_path, write_audio
):
    page, asked = chromium(), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{site.address}docs")
    expect(page.locator("body")).to_contain_text(LABELS[2])
    page.locator("input[type=file]").set_input_files(write_audio(tmp_path / "call.wav", samples))
    page.get_by_label("timeline", exact=False).first.check()
    page.get_by_role("button", name="Try it").first.click()
    expect(page.locator("pre").first).to_contain_text(re.compile(r'^200.*"call.wav".*"start"', re.DOTALL))
    assert asked == [f"{site.address}docs", f"{site.address}v1/predict?timeline=true"]


def test_it_keeps_to_this_computer_and_opens_no_other_file(site, upload, speech, tmp_path, write_audio):
    config = requests.get(f"{site.address}config").json()
    assert not config["analytics_enabled"] and not config.get("run_history") and "elsewhere" not in config["root"]
    assert requests.get(site.address, headers={"Host": "other.invalid"}).status_code == 400
    private = write_audio(site.folder / "private.mp3", speech(2))
    assert requests.get(f"{site.address}gradio_api/file={private}").status_code == 403
    named = {"data": [{"path": str(private), "meta": {"_type": "gradio.FileData"}}, False]}
    event = requests.post(f"{site.address}gradio_api/call/score", json=named).json()["event_id"]
    assert "event: error" in requests.get(f"{site.address}gradio_api/call/score/{event}").text and private.exists()
    (tmp_path / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{private}\n#EXT-X-ENDLIST\n")
    result = upload(tmp_path / "list.m3u8").locator("#result")
    expect(result.get_by_role("alert")).to_contain_text("is a playlist")
    assert not result.locator("audio").count()


@pytest.mark.parametrize(("rate", "gain"), [(8000, 1), (96_000, 30_000)])
def test_what_is_played_has_the_files_length_and_is_not_clipped(tmp_path, write_audio, rate, gain):
    tone = 0.5 * np.sin(2 * np.pi * 200 * np.arange(61 * rate) / rate)
    sound = playback(write_audio(tmp_path / "tone.wav", gain * tone, rate, subtype="FLOAT"))
    played, own_rate = soundfile.read(sound.path)
    assert len(played) / own_rate == pytest.approx(sound.seconds) == 61
    assert played.std() == pytest.approx((0.5 if gain == 1 else 1) / 2**0.5, rel=0.01)
