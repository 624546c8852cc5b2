"""The servers that stand behind both sides, and the certificates of all parties."""

import asyncio
import contextlib
import itertools
import socket
import ssl
import subprocess
import threading
from types import SimpleNamespace

from stack import pki
from stack.machine import Machine
from stack.site import Site
from stack.waiting import eventually

_ports = itertools.count(20000)


class Loopback(Machine):
    """A machine in the lab's own namespace."""

    def socket(self, family, protocol):
        return socket.socket(family, socket.SOCK_STREAM if protocol == "TCP" else socket.SOCK_DGRAM)

    def connect(self, address, port, timeout):
        return socket.create_connection((address, port), timeout)


LOOPBACK = Loopback("client")
AUTHORITY = pki.Certificate("authority")
SHOP, BLOG, ALICE, BOB, REVOKED = map(
    AUTHORITY.issue, ["shop.example", "blog.example", "alice", "bob", "revoked"]
)
STRANGER = pki.Certificate("elsewhere").issue("stranger")
EXPIRED = pki.Certificate("shop.example", AUTHORITY, days=-0.5)
CRL = AUTHORITY.revoke(REVOKED)


def _site(name, health=200, **options):
    site = Site(Loopback(name), next(_ports), **options)
    site.name, site.health = name, health
    site.start()
    return site


def _modern(certificate):
    context = pki.server(certificate)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    return context


def _asynchronous():
    """Python's asyncio closes without an alert when it cannot take a hello."""
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b'HTTP/1.1 200 OK\r\nContent-Length: 19\r\n\r\n{"name": "asyncio"}')
        await reader.read()
        writer.close()

    loop, server = asyncio.new_event_loop(), SimpleNamespace(name="asyncio", port=next(_ports))
    start = asyncio.start_server(answer, "127.0.0.1", server.port, ssl=pki.server(SHOP))
    server.listening = loop.run_until_complete(start)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server


PLAIN = [_site(name) for name in ("a", "b", "c")]
PROXIED = [_site(f"proxied-{name}", proxy_protocol=True) for name in "abc"]
SECURE = [_site(f"secure-{name}", tls=pki.server(SHOP)) for name in "abc"]
SICK = _site("sick", health=503)
OUTDATED = _site("outdated", tls=pki.server(EXPIRED))
WITHDRAWN = _site("withdrawn", tls=pki.server(REVOKED))
MUTUAL = _site("mutual", tls=pki.server(SHOP, AUTHORITY))
MODERN = _site("modern", tls=_modern(SHOP))
ASYNCHRONOUS = _asynchronous()
CLOSED = SimpleNamespace(name="closed", port=next(_ports))


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def http2_only(directory):
    """A server that speaks nothing else, as those of gRPC do."""
    server = SimpleNamespace(name="http2", port=next(_ports))
    (directory / "pem").write_text(SHOP.path.read_text() + SHOP.key_path.read_text())
    (directory / "body").write_text('{"name": "http2", "headers": {}}')
    (directory / "cfg").write_text(f"""
        frontend http2
            mode http
            maxconn 50
            bind 127.0.0.1:{server.port} ssl crt pem alpn h2 proto h2
            http-request return status 200 content-type application/json file body
    """ + "\n")
    with subprocess.Popen(["haproxy", "-q", "-n", "100", "-f", "cfg"], cwd=directory) as process:
        try:
            eventually(lambda: _listens(server.port), True)
            yield server
        finally:
            process.kill()


@contextlib.contextmanager
def silent():
    """A server whose queue is full, so that the kernel drops further attempts to connect."""
    with socket.create_server(("127.0.0.1", next(_ports)), backlog=0) as server:
        with socket.create_connection(server.getsockname()):
            yield SimpleNamespace(name="silent", port=server.getsockname()[1])
