"""Receiving a request's recording into memory, within the limits of the queue. It never reaches the disk."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

_MEGABYTE = 1_000_000
_STALLED_SECONDS = 30
_MOST_FIELDS, _LONGEST_FIELD = 16, 1024
_UNNAMED = "upload"


@dataclass
class Upload:
    """A recording with the other fields of its form. `size` counts the request's bytes so far."""

    name: str = _UNNAMED
    content: bytes = b""
    fields: dict[str, str] = field(default_factory=dict)
    size: int = 0


def _full() -> HTTPException:
    return HTTPException(503, "The queue is full. Try again in a moment.", {"Retry-After": "1"})


class Queue:
    """The requests that are being received or scored: up to `places` of them, and twice the largest upload in bytes."""

    def __init__(self, places: int, megabytes: int) -> None:
        self.places, self.megabytes = places, megabytes
        self.requests = self.bytes = 0

    @asynccontextmanager
    async def received(self, request: Request) -> AsyncIterator[Upload]:
        """A request's body, or the file in its form. It keeps its place until the block ends."""
        self._check_size(int(request.headers.get("content-length", 0)))
        if self.requests >= self.places:
            raise _full()
        self.requests, upload = self.requests + 1, Upload()
        try:
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                await self._read_form(request, upload)
            else:
                upload.content = b"".join([part async for part in self._body(request, upload)])
            yield upload
        finally:
            self.requests, self.bytes, upload.content = self.requests - 1, self.bytes - upload.size, b""

    def _check_size(self, size: int) -> None:
        if size > self.megabytes * _MEGABYTE:
            raise HTTPException(413, f"The upload is past the limit of {self.megabytes} MB. Compress it, or cut it.")

    async def _body(self, request: Request, upload: Upload) -> AsyncGenerator[bytes, None]:
        parts = request.stream()
        while True:
            try:
                async with asyncio.timeout(_STALLED_SECONDS):
                    part = await anext(parts, None)
            except TimeoutError:
                raise HTTPException(408, f"The upload stalled for {_STALLED_SECONDS} s.") from None
            except ClientDisconnect:
                raise HTTPException(400, "The upload was broken off.") from None
            if part is None:
                return
            upload.size, self.bytes = upload.size + len(part), self.bytes + len(part)
            self._check_size(upload.size)
            if self.bytes > 2 * self.megabytes * _MEGABYTE:
                raise _full()
            yield part

    async def _read_form(self, request: Request, upload: Upload) -> None:
        limits = {"max_files": 1, "max_fields": _MOST_FIELDS, "max_part_size": _LONGEST_FIELD}
        parser = MultiPartParser(request.headers, self._body(request, upload), **limits)
        parser.spool_max_size = self.megabytes * _MEGABYTE
        advice = "Send one recording, as in: curl -F file=@call.wav"
        try:
            form = await parser.parse()
        except MultiPartException as error:
            raise HTTPException(400, f"{error.message} {advice}") from None
        if (file := next((item for _, item in form.multi_items() if isinstance(item, UploadFile)), None)) is None:
            raise HTTPException(400, f"The form has no file. {advice}")
        upload.fields = {key: value for key, value in form.multi_items() if isinstance(value, str)}
        upload.name, upload.content = file.filename or _UNNAMED, await file.read()
        await form.close()
