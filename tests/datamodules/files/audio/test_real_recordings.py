"""Files as recorders, editors and `cat` leave them, made here from synthetic tones."""

from fractions import Fraction

import av
import numpy as np
import pytest

from mejaj.core.errors import AudioError
from mejaj.datamodules import Clip, decode
from mejaj.datamodules.files.audio.decoding import channel_count
from mejaj.datamodules.files.audio.mixing import in_blocks
from mejaj.datamodules.files.walking import audio_files

RATE = 16_000


def tone(hertz, seconds, rate=RATE):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)).astype(np.float32)


def write(path, codec, *tracks):
    """Each track is a rate and its parts, as (start in seconds, samples)."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream(codec, rate=rate, layout="mono") for rate, _ in tracks]
        for stream in streams:
            stream.codec_context.open()
        for stream, (rate, parts) in zip(streams, tracks, strict=True):
            size = stream.codec_context.frame_size or 960
            for start, samples in parts:
                for first in range(0, len(samples) - size + 1, size):
                    frame = av.AudioFrame.from_ndarray(
                        samples[None, first : first + size], format="fltp", layout="mono"
                    )
                    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start * rate) + first
                    container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return str(path)


def pitches(clip):
    """The strongest frequency in the middle of each second, or 0 for silence."""
    samples, rate = decode(clip)
    middles = [samples[first + rate // 4 :][: rate // 2] for first in range(0, len(samples) - rate // 2, rate)]
    return [2 * int(abs(np.fft.rfft(part, rate // 2)).argmax()) if part.std() > 0.02 else 0 for part in middles]


@pytest.mark.parametrize("gain", [-1, -0.8])
def test_an_inverted_channel_does_not_cancel(tmp_path, write_audio, gain):
    signal = np.concatenate([np.zeros(3 * RATE), tone(300, 3)])
    path = write_audio(tmp_path / "a.wav", np.stack([signal, gain * signal], 1), subtype="FLOAT")
    np.testing.assert_allclose(decode(Clip(str(path)))[0], signal * (1 - gain) / 2, atol=1e-6)


def test_each_track_is_a_channel_whatever_its_rate_and_start(tmp_path):
    path = write(tmp_path / "a.mkv", "aac", (RATE, [(0, tone(300, 1))]), (48_000, [(2, tone(500, 2, 48_000))]))
    assert channel_count(path) == 2
    assert [pitches(Clip(path, channel=channel)) for channel in (None, 0, 1)] == [
        [300, 0, 500, 500],
        [300],
        [0, 0, 500, 500],
    ]
    assert pitches(Clip(path, 3, 4)) == [500]


@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libopus"), ("a.mka", "aac"), ("a.m4a", "aac")])
def test_a_gap_in_the_timestamps_is_silence(tmp_path, name, codec):
    path = write(tmp_path / name, codec, (48_000, [(0, tone(300, 1, 48_000)), (6, tone(500, 2, 48_000))]))
    assert pitches(Clip(path)) == [300, 0, 0, 0, 0, 0, 500, 500]
    assert pitches(Clip(path, 4, 7)) == [0, 0, 500] and pitches(Clip(path, 6)) == [500, 500]


@pytest.mark.parametrize("size", [0, 8000])
def test_a_stale_wav_header_loses_nothing_and_a_trailing_chunk_adds_nothing(tmp_path, write_audio, size):
    path = write_audio(tmp_path / "a.wav", tone(300, 2))
    content = bytearray(whole := path.read_bytes())
    content[4:8], content[40:44] = (size + 36).to_bytes(4, "little"), size.to_bytes(4, "little")
    for changed in (
        content,
        whole + b"LIST" + (4000).to_bytes(4, "little") + bytes(4000),
        whole + b"ID3" + bytes(4000),
    ):
        path.write_bytes(changed)
        assert len(decode(Clip(str(path)))[0]) == 2 * RATE
    path.write_bytes(whole + whole)
    with pytest.raises(AudioError, match="several files joined"):
        decode(Clip(str(path)))


@pytest.mark.parametrize(
    ("name", "codec", "rate"), [("mp3", "mp3", RATE), ("mp3", "mp3", 44_100), ("opus", "libopus", RATE)]
)
def test_joined_files_are_heard_to_the_end(tmp_path, name, codec, rate):
    write(first := tmp_path / f"a.{name}", codec, (RATE, [(0, tone(300, 2))]))
    write(second := tmp_path / f"b.{name}", codec, (rate, [(0, tone(500, 2, rate))]))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert pitches(Clip(str(first))) == pitches(Clip("bytes", content=first.read_bytes())) == [300, 300, 500, 500]


def test_a_video_in_a_folder_is_read_and_an_lfs_pointer_is_named(tmp_path):
    video = write(tmp_path / "a.avi", "mp3", (RATE, [(0, tone(300, 1))]))
    (tmp_path / "b.wav").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    assert [path.name for path in audio_files(tmp_path)] == ["a.avi", "b.wav"] and pitches(Clip(video)) == [300]
    with pytest.raises(AudioError, match="Git LFS"):
        decode(Clip(str(tmp_path / "b.wav")))


def test_a_playlist_given_as_bytes_opens_no_file(tmp_path, write_audio, monkeypatch):
    monkeypatch.chdir(write_audio(tmp_path / "a.wav").parent)
    with pytest.raises(AudioError, match="cannot be decoded"):
        decode(Clip("upload", content=b"ffconcat version 1.0\nfile a.wav\n"))


@pytest.mark.parametrize("seed", range(20))
def test_blocks_hold_every_sample_once(seed):
    random = np.random.default_rng(seed)
    samples, size = np.arange(random.integers(1, 200)), int(random.integers(1, 40))
    blocks = list(in_blocks(np.split(samples, np.sort(random.integers(len(samples), size=6))), size))
    assert np.array_equal(np.concatenate(blocks), samples)
    assert all(len(block) == size for block in blocks[:-1]) and 0 < len(blocks[-1]) <= size
