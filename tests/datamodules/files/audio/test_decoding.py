import gc
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import torch

from mejaj.core.errors import AudioError
from mejaj.datamodules import Clip, decode
from mejaj.datamodules.files.audio import decoding
from mejaj.featurizers.ops.resampling import resample


def sweep(seconds, rate=16_000):
    time = np.arange(int(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (200 + 60 * time) * time)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        *(("a.wav", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        ("a.rf64", "PCM_32"),
        ("a.wavex", "DOUBLE"),
        ("a.nist", "PCM_16"),
        ("a.flac", "PCM_24"),
        ("a.aiff", "PCM_16"),
        ("a.ogg", "VORBIS"),
    ],
)
@pytest.mark.parametrize("channels", [1, 2, 8])
def test_samples_equal_libsndfiles(tmp_path, write_audio, name, subtype, channels):
    signal = sweep(0.3, 44_100)[:, None] * np.linspace(1, 0.2, channels)
    path = write_audio(tmp_path / name, signal, 44_100, subtype=subtype)
    samples, rate = decode(Clip(str(path)))
    assert (rate, decoding.channel_count(str(path))) == (44_100, channels)
    expected = soundfile.read(path, always_2d=True)[0].mean(1)
    # FFmpeg ends a Vorbis file of one page half a short block early.
    assert len(expected) - len(samples) in ((0, 128) if subtype == "VORBIS" else (0,))
    np.testing.assert_allclose(samples, expected[: len(samples)], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus"), ("a.opus", "libopus"), ("a.mp3", "mp3")]
)
def test_lossy_formats_decode(tmp_path, name, codec):
    signal = sweep(1, 48_000)
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(signal[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = 48_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    samples, _ = decode(Clip(str(tmp_path / name)))
    assert np.corrcoef(samples[:47_000], signal[:47_000])[0, 1] > 0.98


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg"])
@pytest.mark.parametrize("start", [0.5, 5.25])
def test_a_segment_and_channel_equal_that_part_of_the_whole(tmp_path, write_audio, name, start):
    path = str(write_audio(tmp_path / name, np.stack([sweep(8), sweep(8)[::-1]], 1)))
    whole, _ = decode(Clip(path, channel=1))
    part, _ = decode(Clip(path, start, start + 1.5, 1))
    np.testing.assert_allclose(part, whole[int(start * 16_000) : int((start + 1.5) * 16_000)], atol=1e-4)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg", "a.aiff", "a.rf64", "a.nist"])
def test_a_truncated_file_is_named(tmp_path, write_audio, name):
    path = write_audio(tmp_path / name, sweep(6) + np.random.default_rng(0).normal(0, 0.05, 96_000))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match=f"{name}.*(truncated|cut short)"):
        decode(Clip(str(path)))


def test_a_wav_that_was_written_to_a_pipe_is_not_called_truncated(tmp_path, write_audio):
    path = write_audio(tmp_path / "a.wav", sweep(1))
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    path.write_bytes(content)
    assert len(decode(Clip(str(path)))[0]) == 16_000


@pytest.mark.parametrize(
    ("samples", "options", "segment", "message"),
    [
        (np.zeros(800), {}, (), "no signal"),
        (np.zeros(0), {}, (), "no signal"),
        (np.array([0.1, np.nan, 0.2]), {"subtype": "FLOAT"}, (), "NaN"),
        (sweep(0.1), {"subtype": "PCM_24", "endian": "BIG"}, (), "big-endian"),
        (sweep(1), {}, (0, 1500), "past the end"),
        (sweep(1), {}, (40, None), "past the end"),
        (sweep(1), {}, (None, None, 1), "no channel 1"),
    ],
)
def test_unusable_audio_is_refused_with_its_cause(tmp_path, write_audio, samples, options, segment, message):
    with pytest.raises(AudioError, match=message):
        decode(Clip(str(write_audio(tmp_path / "a.wav", samples, **options)), *segment))


def test_a_long_file_comes_in_pieces_that_lose_nothing(tmp_path, write_audio, monkeypatch):
    monkeypatch.setattr(decoding, "LONGEST_CLIP", 1)
    clip = Clip(str(write_audio(tmp_path / "a.wav", sweep(9), subtype="FLOAT")))
    pieces = [samples for samples, _ in decoding.pieces(clip)]
    assert len(pieces) > 2
    np.testing.assert_array_equal(np.concatenate(pieces), sweep(9))
    with pytest.raises(AudioError, match="longer than"):
        decode(clip)


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 44_101, 96_000])
def test_resampling_keeps_the_signal(rate):
    converted = resample(torch.from_numpy(sweep(0.25, rate)), rate, 16_000).numpy()
    np.testing.assert_allclose(converted[100:3900], sweep(0.25)[100:3900], atol=5e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["a.mp3", "a.flac"])
def test_a_file_is_closed_without_the_cycle_collector(tmp_path, write_audio, name):
    path = write_audio(tmp_path / name, sweep(9))
    gc.disable()
    try:
        assert len(decode(Clip(str(path)))[0]) > len(decode(Clip(str(path), end=1))[0])
        assert path not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    finally:
        gc.enable()


@pytest.mark.parametrize("gap", range(2, 10))
def test_a_flac_files_last_part_is_read_after_digital_silence(tmp_path, gap):
    """FFmpeg cannot seek into some of these gaps."""
    noise = np.random.default_rng(gap).normal(0, 0.1, 44_000)
    for tail in (2400, 4000):
        soundfile.write(
            path := tmp_path / "call.flac", np.r_[noise[:40_000], np.zeros(8000 * gap), noise[-tail:]], 8000
        )
        whole, rate = decode(Clip(str(path)))
        assert np.array_equal(decode(Clip(str(path), (len(whole) - 2000) / rate))[0], whole[-2000:])
