"""Who may use the server: anyone on this computer, or whoever has its token. Other web sites may not."""

import base64
import hmac
import ipaddress
import re
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from mejaj.core.errors import MejajError

HEALTH = "/health"
"""The one path that needs no token."""

_SHORTEST_TOKEN = 16
_NEW_TOKEN = 'To make one: python -c "import secrets; print(secrets.token_urlsafe())"'


def is_loopback(host: str) -> bool:
    """Whether a name or address is this computer's own, which no other can reach."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def check_access(host: str, token: str | None) -> None:
    """Raise unless it is safe to listen on a host with this token."""
    if token is None and not is_loopback(host):
        raise MejajError(f"Other computers can reach '{host}', so it needs a token. Set MEJAJ_TOKEN. {_NEW_TOKEN}")
    if token is not None and not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", token):
        raise MejajError(f"A token has at least {_SHORTEST_TOKEN} ASCII characters and no spaces. {_NEW_TOKEN}")


def _given_token(headers: Headers) -> bytes:
    """A bearer token, or the password that a browser has asked for."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""


def _names_loopback(headers: Headers) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit("//" + headers.get("host", "")).hostname or "")
    return False


def _from_another_site(headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


class Guard:
    """Middleware that stands before every request and WebSocket, so that a refused body is never read."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        # Another site could reach a server without a token by pointing a name of its own at the loopback address.
        if self.token is None and not _names_loopback(headers):
            return JSONResponse({"error": "Without a token, the server answers only to localhost."}, 400)
        if scope.get("method") not in ("GET", "HEAD") and _from_another_site(headers):
            return JSONResponse({"error": "The pages of other sites may not use this server."}, 403)
        if self.token is None or (scope["type"], scope["path"]) == ("http", HEALTH):
            return None
        if hmac.compare_digest(_given_token(headers), self.token.encode()):
            return None
        error = "Send the token as 'Authorization: Bearer TOKEN'. In a browser, it is the password for any user name."
        return JSONResponse({"error": error}, 401, {"WWW-Authenticate": 'Basic realm="mejaj"'})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (self.app if refusal is None else refusal)(scope, receive, send)
