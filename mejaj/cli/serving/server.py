"""The page and the API on one port."""

import socket
from contextlib import closing, suppress

import uvicorn

from mejaj.cli.serving.api import api
from mejaj.cli.serving.batching import Batcher
from mejaj.cli.serving.guard import Guard
from mejaj.cli.serving.live import LiveStreams
from mejaj.cli.serving.page import mount_page
from mejaj.cli.serving.uploads import Queue
from mejaj.core.errors import MejajError
from mejaj.zoo.predictor import Predictor

_USUAL_PORTS = range(7860, 7960)
_LARGEST_MESSAGE = 1 << 20
_SECONDS_TO_FINISH = 20


def _listening(host: str, port: int | None) -> socket.socket:
    for number in _USUAL_PORTS if port is None else [port]:
        try:
            listener = socket.create_server((host, number), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            cause = error.strerror
            continue
        # Or a small answer would wait for the client to acknowledge its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    raise MejajError(f"The server cannot listen on {host}: {cause}. Choose another --host or --port.")


class Server(uvicorn.Server):
    """Everything that is served, behind the guard."""

    def __init__(self, batcher: Batcher, queue: Queue, name: str, token: str | None) -> None:
        app = api(batcher, queue, name, token is not None)
        app.add_api_websocket_route("/v1/listen", LiveStreams(batcher.model).listen)
        self.closing_pages = mount_page(app, batcher.model, name)
        config = uvicorn.Config(
            Guard(app, token),
            log_level="warning",
            access_log=False,
            ws_max_size=_LARGEST_MESSAGE,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Answer the requests that were taken, without waiting for pages to be closed."""
        self.closing_pages.set()
        await super().shutdown(sockets)


def run(model: Predictor, name: str, host: str, port: int | None, token: str | None, queue: Queue) -> None:
    """Serve until Ctrl+C. The address is printed once requests are taken."""
    with _listening(host, port) as listener, closing(Batcher(model)) as batcher, suppress(KeyboardInterrupt):
        server = Server(batcher, queue, name, token)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        print(f"Open {address} in a browser. The API is described at /docs. Ctrl+C stops the server.", flush=True)
        server.run([listener])
