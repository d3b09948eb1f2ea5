"""Making the record of recordings that are no corpus, such as those that a model is adapted to."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import xxhash

from mejaj.datamodules.files.audio.decoding import Clip
from mejaj.datamodules.heard.record import MARK, Hearing
from mejaj.datamodules.listening.pieces import Piece
from mejaj.datamodules.listening.vad import detect_in
from mejaj.datamodules.manifest.scanning import Scan, scan, scan_text


def _scan(piece: Piece) -> Scan:
    if piece.text is not None:
        return scan_text(piece.text, piece.name)
    found = detect_in(piece.samples, piece.rate)
    return Scan(xxhash.xxh3_128_hexdigest(piece.samples.tobytes(), seed=piece.rate), found.seconds, found)


class Recorder:
    """Notes the pieces that pass through it."""

    def __init__(self) -> None:
        self.inputs: dict[int, Scan] = {}
        self.contours: list[bytes] = []

    def passing(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        for piece in pieces:
            if not piece.error:
                self.contours.append((own := _scan(piece)).contour)
                if piece.place not in self.inputs:
                    whole = scan([Clip(piece.name)])[0] if piece.text is None and Path(piece.name).is_file() else own
                    self.inputs[piece.place] = whole if isinstance(whole, Scan) else own
            yield piece

    def hearing(self) -> Hearing:
        return Hearing(
            clips=tuple(sorted({own.digest[:MARK] for own in self.inputs.values()})),
            contours=tuple(filter(None, self.contours)),
            places=tuple(sorted({own.file[:MARK] for own in self.inputs.values() if own.file})),
        )
