"""What every request passes through: the token, the upload limits, errors as JSON, and the counts."""

import asyncio
import hmac
import logging
from pathlib import Path

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbir_dist import metrics
from cbir_dist.client import protocol
from cbir_dist.errors import AuthError, CbirError, InternalError, OverloadedError, TooLargeError, UsageError

log = logging.getLogger(__name__)

WEB = Path(__file__).with_name("web")

_OPEN = ("/healthz", "/readyz", "/metrics")
_UPLOADS_HELD = 8  # full-size uploads in memory at once; smaller ones share the room
_STALL_SECONDS = 60
_UNREAD_SECONDS = 600  # a program may work on each item as it reads a listing
_POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'; style-src 'self' 'unsafe-inline'"
)
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer")]


def problem(error: CbirError, status: int | None = None) -> Response:
    status = status or protocol.status_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if isinstance(error, OverloadedError):
        headers["Retry-After"] = "1"
    metrics.ERRORS.labels(type(error).__name__).inc()
    body = protocol.dumps(protocol.Problem(type(error).__name__, str(error)))
    return Response(body, status, headers, "application/json")


class Guard:
    """Plain ASGI, since Starlette's `BaseHTTPMiddleware` adds a task and a stream to each request."""

    def __init__(self, app: ASGIApp, token: str, write_token: str | None, upload_limit: int) -> None:
        self._app, self._token = app, token.encode()
        self._write_token = write_token and write_token.encode()
        self._limit = upload_limit << 20
        self._held = 0
        # Browsers send a cookie to every port of a host. So this one opens only the page's own files,
        # and the page sends the token itself to the API. Its name keeps two servers apart.
        digest = hmac.digest(self._token, b"page", "sha256").hex()
        self._cookie_name, self._cookie = f"cbir-{digest[:8]}", digest[8:]
        self._sign_in = (WEB / "sign-in.html").read_text(encoding="utf-8")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        headers, status, received, ended = list(_HEADERS), 0, 0, False

        async def limited_receive() -> Message:
            nonlocal received, ended
            if ended:  # a long answer only listens for a client that leaves
                return await receive()
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise UsageError(f"The upload stalled for {_STALL_SECONDS} s: send it again.") from None
            size, ended = len(message.get("body", b"")), not message.get("more_body")
            received += size
            self._held += size
            self._check_size(received)
            if self._held > _UPLOADS_HELD * self._limit:
                raise OverloadedError("The server is busy with other uploads: try again in a moment.")
            return message

        async def stamped_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *headers]
            if not message.get("more_body"):
                return await send(message)
            try:  # a client that stops reading would hold a transaction open
                await asyncio.wait_for(send(message), _UNREAD_SECONDS)
            except TimeoutError:
                raise ClientDisconnect from None

        try:
            app = self._app if self._admits(request, headers) else self._refusal(request)
            self._check_size(int(request.headers.get("content-length", 0)))
            await app(scope, limited_receive, stamped_send)
        except ClientDisconnect:
            status = 499  # as nginx logs it
        except Exception as error:
            if status:
                raise
            await problem(_explained(error))(scope, receive, stamped_send)
        finally:
            self._held -= received
            route = getattr(scope.get("route"), "name", None) or "other"
            metrics.REQUESTS.labels(route, str(status)).inc()

    def _admits(self, request: Request, headers: list[tuple[bytes, bytes]]) -> bool:
        """Whether the request may go on. Adds to the `headers` of its response."""
        path, server = request.scope["path"], request.scope["server"]
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        bearer = given.strip() if scheme.lower() == "bearer" else ""
        request.state.may_write = self._may_write(bearer)
        # A server with no port is the Unix socket, which only the owner of the index can reach.
        if path in _OPEN or (server is not None and server[1] is None):
            return True
        has_token = self._may_read(bearer)
        if path.startswith("/api/"):
            return has_token
        # Swagger UI starts from a script inside its page.
        policy = _POLICY + ("; script-src 'self' 'unsafe-inline'" if path == "/docs" else "")
        headers += [(b"content-security-policy", policy.encode()), (b"cache-control", b"no-cache")]
        if path == "/" and self._may_read(request.query_params.get("token", "").strip()):
            cookie = f"{self._cookie_name}={self._cookie}; HttpOnly; SameSite=Lax; Max-Age=2592000"
            headers.append((b"set-cookie", cookie.encode()))
            return True
        return has_token or _same(request.cookies.get(self._cookie_name, ""), self._cookie.encode())

    def _may_read(self, token: str) -> bool:
        return _same(token, self._token) or self._may_write(token)

    def _may_write(self, token: str) -> bool:
        return bool(self._write_token and _same(token, self._write_token))

    def _refusal(self, request: Request) -> Response:
        if request.scope["path"] == "/" and "text/html" in request.headers.get("accept", ""):
            page = (
                self._sign_in.replace(" hidden>", ">") if "token" in request.query_params else self._sign_in
            )
            return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer"})
        raise AuthError("The token is missing or wrong: send `Authorization: Bearer TOKEN`.")

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise TooLargeError(
                f"The upload is over the limit of {self._limit >> 20} MiB: "
                "send a smaller copy, or raise CBIR_UPLOAD_LIMIT on the server."
            )


def _same(given: str, secret: bytes) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret)


def _explained(error: Exception) -> CbirError:
    if isinstance(error, CbirError):
        return error
    log.error("A request met a bug.", exc_info=error)
    return InternalError("The server met a bug: its log has the details.")
