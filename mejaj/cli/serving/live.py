"""Listening over a WebSocket, as the page does with the microphone."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress

from anyio import CapacityLimiter, from_thread, to_thread
from starlette.status import WS_1000_NORMAL_CLOSURE, WS_1008_POLICY_VIOLATION, WS_1013_TRY_AGAIN_LATER
from starlette.websockets import WebSocket, WebSocketDisconnect

from mejaj.cli.output import json_object
from mejaj.core.errors import MejajError
from mejaj.featurizers.ops.devices import current
from mejaj.zoo.predictor import Predictor

MOST_STREAMS = 32
_IDLE_SECONDS = 60


async def _next_chunk(socket: WebSocket) -> bytes | None:
    """The next binary message, or None if the client has ended the stream with a text, or has long been silent."""
    try:
        message = await asyncio.wait_for(socket.receive(), _IDLE_SECONDS)
    except TimeoutError:
        return None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("bytes")


class LiveStreams:
    """The streams that are being heard, each by `model.listen` on a thread of its own."""

    def __init__(self, model: Predictor) -> None:
        self.model, self.threads, self.count = model, CapacityLimiter(MOST_STREAMS), 0

    async def listen(self, socket: WebSocket) -> None:
        """Take 16-bit mono samples in binary messages, and send each stretch's result as JSON."""
        await socket.accept()
        self.count += 1
        try:
            with suppress(WebSocketDisconnect):
                await socket.close(await self._outcome(socket))
        finally:
            self.count -= 1

    async def _outcome(self, socket: WebSocket) -> int:
        if self.count > MOST_STREAMS:
            await socket.send_json({"error": f"The server already hears {MOST_STREAMS} streams. Try again later."})
            return WS_1013_TRY_AGAIN_LATER
        try:
            await to_thread.run_sync(self._hear, socket, limiter=self.threads)
        except MejajError as error:
            await socket.send_json({"error": str(error)})
            return WS_1008_POLICY_VIOLATION
        return WS_1000_NORMAL_CLOSURE

    def _hear(self, socket: WebSocket) -> None:
        rate = socket.query_params.get("sample_rate", "")
        if not (rate.isdecimal() and len(rate) < 10) or len(socket.query_params) > 1:
            raise MejajError("Give the samples' rate and nothing else, as in /v1/listen?sample_rate=16000")
        chunks: Iterator[bytes] = iter(lambda: from_thread.run(_next_chunk, socket), None)
        with current(self.model.device):
            for prediction in self.model.listen(chunks, int(rate)):
                from_thread.run(socket.send_text, json.dumps(json_object(prediction)))
