"""One audio track of an open file as samples on the file's own clock, through PyAV."""

import gc
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from mejaj.core.errors import AudioError
from mejaj.datamodules.files.audio.containers import check_length, stated_seconds, tag_length
from mejaj.datamodules.files.audio.mixing import BLOCK, as_floats

# FFmpeg's `amovie` takes a demuxer's error for the end of the file. These state their length, or have no such error.
_READ_IN_BLOCKS = ("mp3", "flac", "mov")
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
# In seconds. Timestamps that differ by less than the jitter are a muxer's rounding, or a codec's delay.
_JITTER = 0.1
_LONGEST_GAP = 6 * 3600


def _samples(frame: av.AudioFrame) -> np.ndarray:
    channels, dtype = frame.layout.nb_channels, np.dtype(_SAMPLE_TYPES[frame.format.packed.name])
    planes: Any = frame.planes
    if frame.format.is_planar:
        return as_floats(np.stack([np.frombuffer(plane, dtype, frame.samples) for plane in planes]))
    return as_floats(np.frombuffer(planes[0], dtype, frame.samples * channels).reshape(-1, channels).T.copy())


def _blocks(container: InputContainer, stream: av.AudioStream) -> Iterator[Any]:
    """A file's audio in long frames. FFmpeg loops over the codec's own, without the GIL, so threads run in parallel."""
    graph, form = av.filter.Graph(), container.format.name.partition(",")[0]
    graph.threads = 1
    options = {"format_name": form, "format_opts": "protocol_whitelist=file", "dec_threads": "1"}
    try:
        source = graph.add("amovie", filename=container.name, streams=str(stream.index), **options)
        graph.link_nodes(source, graph.add("asetnsamples", f"n={BLOCK}:p=0"), graph.add("abuffersink")).configure()
        with suppress(av.EOFError):
            while True:
                yield graph.pull()
    finally:
        # A graph has no `close`, and its tables of filters refer back to it. Its open file and some megabytes of
        # buffers would wait for the cycle collector.
        for table in gc.get_referents(graph):
            if isinstance(table, dict):
                table.clear()


def _is_unbroken(container: InputContainer, stream: av.AudioStream) -> bool:
    """Whether a track's timestamps can have no gap, so that it may be read in blocks, which hide them."""
    if container.format.name.startswith("mov"):
        coded = stream.frames * stream.codec_context.frame_size / stream.sample_rate
        return coded > stated_seconds(container, stream.index) - _JITTER
    return container.format.name.startswith(_READ_IN_BLOCKS)


def _frames(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    """The codec's own frames. A tag in the middle of an MP3 stream is passed over; any other damage is an error."""
    tag_end = 0
    for packet in container.demux(stream):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            if (place := packet.pos or 0) >= tag_end:
                if container.format.name != "mp3" or (length := tag_length(bytes(packet))) is None:
                    raise
                tag_end = place + length
            continue
        if not tag_end or packet.pos is None or packet.pos >= tag_end:
            yield from frames


def _timed(
    container: InputContainer, stream: av.AudioStream, rate: int, in_blocks: bool
) -> Iterator[tuple[np.ndarray, float | None]]:
    """Samples at one rate and with one number of channels, each with its time where that may hold news."""
    layout, done = stream.layout, 0
    if in_blocks and stream.sample_rate == rate:
        # Where blocks stop at damage or a change of format, single frames go on. A filter takes only UTF-8 file names.
        with suppress(av.FFmpegError, UnicodeEncodeError):
            for block in _blocks(container, stream):
                if (block.sample_rate, block.layout.nb_channels) != (rate, layout.nb_channels):
                    break
                done += block.samples
                yield _samples(block), None
            else:
                return
    converters: dict[tuple[int, str], av.AudioResampler] = {}
    for frame in _frames(container, stream):
        time, parts = frame.time, [frame]
        if (frame.sample_rate, frame.layout.nb_channels) != (rate, layout.nb_channels):
            form, frame.pts = (frame.sample_rate, frame.layout.name), None
            if form not in converters:
                converters[form] = av.AudioResampler("fltp", layout, rate)
            parts = converters[form].resample(frame)
        for part in parts:
            if part.samples > done:
                yield _samples(part)[:, done:], None if done else time
            done, time = max(done - part.samples, 0), None


def read_track(
    container: InputContainer, track: int, rate: int, start: float, end: float | None, name: object, on_disk: bool
) -> Iterator[np.ndarray]:
    """A track's samples `[channels, N]` at `rate`, from `start` to `end` seconds. Gaps in its timestamps are silence.

    Args:
        container: The open file, whose read position this moves.
        track: The stream's index.
        rate: In Hz. Audio at any other rate is converted.
        start: Seconds from the start of the file, which may be before the track's own.
        end: The same, or None for the track's end.
        name: What messages call the recording.
        on_disk: Whether FFmpeg can open the file again by its name.
    """
    stream: Any = container.streams[track]
    stream.codec_context.thread_count = 1
    tick = stream.time_base or 1
    origin = float((stream.start_time or 0) * tick)
    if (delay := origin - (container.start_time or 0) / av.time_base) > _JITTER:
        origin -= delay
    first, last = round(start * rate), np.inf if end is None else round(end * rate)
    position: int | None = 0
    if start > 2:
        # Lossy codecs need a run-up before their output is right.
        try:
            container.seek(int((origin + start - 1) / tick), stream=stream)
        except av.FFmpegError:  # Its search fails in a FLAC file's digital silence, shortly before the end.
            container.seek(stream.start_time or 0, stream=stream)
        position = None
    in_blocks = on_disk and position == 0 and delay <= _JITTER and _is_unbroken(container, stream)
    for samples, time in _timed(container, stream, rate, in_blocks):
        stamped = (position or 0) if time is None else round((time - origin) * rate)
        if position is None:
            position = min(stamped, first)
        if stamped - position > _LONGEST_GAP * rate:
            raise AudioError(f"{name} has a gap of over {_LONGEST_GAP // 3600} hours. Convert it to WAV or FLAC.")
        if stamped - position > _JITTER * rate:
            for place in range(max(position, first), int(min(stamped, last)), BLOCK):
                yield np.zeros((len(samples), int(min(BLOCK, stamped - place, last - place))), np.float32)
            position = stamped
        elif position - stamped > _JITTER * rate:  # The clock starts again where two streams were joined.
            origin -= (position - stamped) / rate
        if (part := samples[:, max(first - position, 0) : int(np.clip(last - position, 0, samples.shape[1]))]).size:
            yield part
        if (position := position + samples.shape[1]) > last:
            return
    check_length(stated_seconds(container, track), (position or 0) / rate, name)
