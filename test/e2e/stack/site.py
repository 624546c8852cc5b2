"""Web servers that answer with what they saw of a request."""

import contextlib
import ipaddress
import itertools
import json
import socket
import struct
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler

from .machine import Backend

_PROXY_V2 = b"\r\n\r\n\0\r\nQUIT\n"


def _plain(address):
    parsed = ipaddress.ip_address(address)
    return str(getattr(parsed, "ipv4_mapped", None) or parsed)


def _read_proxy_header(connection):
    """Return its version, source, destination and destination port, and then its extensions."""
    start = connection.recv(12, socket.MSG_WAITALL)
    if start == _PROXY_V2:
        _, family, length = struct.unpack("!BBH", connection.recv(4, socket.MSG_WAITALL))
        layout = "!16s16sHH" if family >> 4 == 2 else "!4s4sHH"
        fields = connection.recv(length, socket.MSG_WAITALL)
        if not family:  # HAProxy's own checks name no addresses.
            return [2], ""
        source, destination, _, port = struct.unpack_from(layout, fields)
        extensions = fields[struct.calcsize(layout):].hex()
        return [2, _plain(source), _plain(destination), port], extensions
    while not start.endswith(b"\r\n") and (more := connection.recv(1)):
        start += more
    _, _, source, destination, _, port = start.decode().split()
    return [1, _plain(source), _plain(destination), int(port)], ""


class Site(Backend):
    """/health answers with `health`, /login sets a cookie, and /hold waits for `released`."""

    def __init__(self, machine, port, tls=None, proxy_protocol=False):
        super().__init__(machine, port)
        self.health = 200
        self.checks = []  # the request line and Host header of each request for /health
        # These two affect every path but /health.
        self.delay, self.fails_every, self.served = 0, None, itertools.count(1)
        self.size = 0  # Shorter answers are padded.
        self.paths = set()
        self.held = []
        self.released = threading.Event()
        self._tls = tls
        self._proxy_protocol = proxy_protocol

    def _answer(self, connection):
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as opened:
            opened.enter_context(connection).settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            seen = {"name": self.machine.name, "peer": _plain(connection.getpeername()[0])}
            if self._proxy_protocol:
                seen["proxy"], seen["extensions"] = _read_proxy_header(connection)
            if self._tls:
                connection = opened.enter_context(self._tls.wrap_socket(connection, True))
                subject = (connection.getpeercert() or {}).get("subject")
                seen["client"] = subject and subject[0][0][1]
                seen["tls"] = [connection.version(), connection.cipher()[0]]
            _Handler(connection, seen, self)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        site, status = self.server, 200
        site.paths.add(self.path)
        if self.path.startswith("/health"):
            site.checks.append((self.requestline, self.headers["Host"]))
            status = site.health
        else:
            time.sleep(site.delay)
            if site.fails_every and next(site.served) % site.fails_every == 0:
                status = 500
        if self.path == "/hold":
            site.held.append(self)
            site.released.wait(60)
        # A header that comes twice shows as one list, as it would to most applications.
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        body = json.dumps(self.client_address | {"headers": headers, "path": self.path}).encode()
        body = body.ljust(site.size)
        self.send_response(status)
        if self.path == "/login":
            self.send_header("Set-Cookie", f"session={uuid.uuid4().hex}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
