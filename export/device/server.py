"""A web server for a fixed list of files behind a random token. No request ever names a path on disk."""

import ipaddress
import json
import secrets
import shutil
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import psutil

from cofida_mobile.errors import InputError
from cofida_mobile.utils.progress import note

from .results import MAX_BYTES, TOO_LARGE

Receiver = Callable[[bytes], dict[str, Any]]  # what was posted → the reply. InputError refuses it

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".wasm": "application/wasm",
}
_HEADERS = {
    # The browser itself keeps the page from loading from, or sending to, any other host.
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-inline' 'wasm-unsafe-eval'; "
    "img-src 'self' data:; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",  # a kit may hold patients' photos
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(files: Mapping[str, Path], lan: bool, port: int, receive: Receiver | None = None) -> Iterator[str]:
    """Yields the address to open. With `receive`, the page may post to `results`. Port 0 is any free one."""
    host, *others = lan_addresses() if lan else ["127.0.0.1"]
    if others:
        note(f"If the phone cannot reach {host}, put one of these in its place: {', '.join(others)}")
    try:
        server = _Server(("0.0.0.0" if lan else host, port), files, receive)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port}: {getattr(error, 'strerror', error)}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}/{server.token}/"
        finally:
            server.shutdown()
            with server.receiving:  # the page still gets its reply
                pass


def lan_addresses() -> list[str]:
    """This computer's, the likeliest first: 172.x is most often a container bridge."""
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    addresses = [
        ipaddress.IPv4Address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in up and entry.family == socket.AF_INET
    ]
    usable = [str(address) for address in addresses if not (address.is_loopback or address.is_link_local)]
    if not usable:
        raise InputError("--lan needs a network, and this computer is on none")
    return sorted(usable, key=lambda address: (not address.startswith("192.168."), not address.startswith("10.")))


class _Server(ThreadingHTTPServer):
    request_queue_size = 64  # a page asks for all its modules at once

    def __init__(self, address: tuple[str, int], files: Mapping[str, Path], receive: Receiver | None) -> None:
        self.files, self.receive = files, receive
        self.token = secrets.token_urlsafe(16)
        self.receiving = threading.Lock()
        super().__init__(address, _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a closed tab is no news
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def do_GET(self) -> None:
        name = self._name()
        path = None if name is None else self.server.files.get(name)
        if path is None or not path.is_file():
            return self._reply(HTTPStatus.NOT_FOUND, {"error": "not found"})
        with path.open("rb") as file:
            self._begin(HTTPStatus.OK, _TYPES.get(path.suffix, "application/octet-stream"), path.stat().st_size)
            shutil.copyfileobj(file, self.wfile)

    def do_POST(self) -> None:
        if self._name() != "results" or self.server.receive is None:
            return self._reply(HTTPStatus.NOT_FOUND, {"error": "not found"})
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            return self._reply(HTTPStatus.LENGTH_REQUIRED, {"error": "the length is missing"})
        if float(length) > MAX_BYTES:
            return self._reply(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": TOO_LARGE})
        content = self.rfile.read(int(length))
        with self.server.receiving:
            try:
                self._reply(HTTPStatus.OK, self.server.receive(content))
            except InputError as error:
                self._reply(HTTPStatus.BAD_REQUEST, {"error": str(error)})

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each request would bury the verdict, and repeat the token."""

    def _name(self) -> str | None:
        """What follows the token. Even on loopback it is needed, or any web site could reach the server."""
        token, slash, name = self.path.removeprefix("/").partition("?")[0].partition("/")
        return name if slash and secrets.compare_digest(token.encode(), self.server.token.encode()) else None

    def _reply(self, status: HTTPStatus, content: dict[str, Any]) -> None:
        body = json.dumps(content).encode()
        self._begin(status, _TYPES[".json"], len(body))
        self.wfile.write(body)

    def _begin(self, status: HTTPStatus, content_type: str, length: int) -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": content_type, "Content-Length": str(length)}.items():
            self.send_header(name, value)
        self.end_headers()
