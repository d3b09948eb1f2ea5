"""Decode every audio file in a folder, and compare each channel with another decoder's samples."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from benchmarks.recording import record
from benchmarks.tables import results
from mejaj.core.errors import AudioError
from mejaj.datamodules.files.audio.decoding import Clip, channel_count, pieces


def reference(path: Path) -> tuple[np.ndarray, int, str]:
    """Samples `[channels, T]`, their rate and their decoder. For AAC there is only FFmpeg's, with its own converter."""
    import soundfile

    if path.suffix not in (".opus", ".webm", ".m4a"):
        samples, rate = soundfile.read(path, always_2d=True)
        return samples.T, rate, "libsndfile"
    with av.open(str(path)) as container:
        stream = container.streams.audio[0]
        name = "libopus" if stream.codec_context.name == "opus" else stream.codec_context.name
        decoder, converter = av.CodecContext.create(name, "r"), av.AudioResampler("fltp")
        decoder.extradata = stream.codec_context.extradata
        frames = [frame for packet in container.demux(stream) for frame in decoder.decode(packet)]
    parts = [part.to_ndarray() for frame in frames for part in converter.resample(frame)]
    return np.concatenate(parts, axis=1), frames[0].sample_rate, name if name == "libopus" else f"FFmpeg's own {name}"


def compare(path: Path) -> dict[str, Any]:
    expected, expected_rate, decoder = reference(path)
    try:
        channels = [list(pieces(Clip(str(path), channel=place))) for place in range(channel_count(str(path)))]
    except AudioError as error:
        return {"refused": str(error).removeprefix(f"{path} ")}
    ours, rate = np.stack([np.concatenate([samples for samples, _ in parts]) for parts in channels]), channels[0][0][1]
    assert rate == expected_rate, path
    length = min(ours.shape[1], expected.shape[1])
    ours, expected, extra = ours[:, :length], expected[:, :length], ours.shape[1] - expected.shape[1]
    # Two Opus decoders need not give the same samples: each chooses its own resampler for the speech layer.
    errors = {
        shift: np.linalg.norm(np.roll(ours, shift, axis=1) - expected) / np.linalg.norm(expected)
        for shift in (range(-4, 5) if decoder == "libopus" else [0])
    }
    shift = min(errors, key=errors.__getitem__)
    return {"reference": decoder, "extra_samples": extra, "shift": shift, "relative_error": float(errors[shift])}


def table() -> Iterator[tuple[object, ...]]:
    files = results("formats")["files"]["by_name"]
    groups: dict[str, list[dict[str, Any]]] = {}
    for entry in files.values():
        if "reference" in entry:
            groups.setdefault(entry["reference"], []).append(entry)
    yield "Compared with", "Files", "Largest relative RMS error", "Shift (samples)", "Difference in length"
    for name, entries in groups.items():
        error, *rest = (
            max(abs(entry[key]) for entry in entries) for key in ("relative_error", "shift", "extra_samples")
        )
        yield name, len(entries), f"{error:.1g}", *rest
    yield "nothing: refused", sum("refused" in entry for entry in files.values()), "", "", ""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.audio.formats", description=__doc__)
    parser.add_argument("folder", type=Path)
    files = {path.name: compare(path) for path in sorted(parser.parse_args().folder.iterdir())}
    record("formats", {"files": {"by_name": files, "av": av.__version__}})
    for name, entry in files.items():
        print(name, entry)


if __name__ == "__main__":
    main()
