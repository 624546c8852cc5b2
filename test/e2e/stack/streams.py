"""Connections that stay open and busy: each sends a line, and expects it back."""

import contextlib
import itertools
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from socket import MSG_PEEK, SHUT_WR, socket
from typing import IO, Any

from . import lab
from .machine import Backend, Machine
from .pki import Certificate
from .web import Way

Exchange = Callable[[bytes], bytes]
_UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
# This key and its answer are the example of RFC 6455.
_KEY = b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
_ACCEPT = b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"


def _skip_headers(reader: IO[bytes]) -> None:
    while reader.readline().strip():
        pass


def _has_spoken(client: socket) -> bool:
    return bool(select.select([client], [], [], 0)[0] and client.recv(1, MSG_PEEK))


class Echo(Backend):
    """Sends each line back, also after an upgrade to WebSocket. It repeats "MORE" until told."""

    # It holds the line "LATER" back until this is set.
    cue = threading.Event()

    def _answer(self, connection: socket) -> None:
        with connection, contextlib.suppress(OSError), connection.makefile("rb") as reader:
            for line in reader:
                if line.startswith(b"GET "):
                    _skip_headers(reader)
                    line = b"HTTP/1.1 101 Switching Protocols\r\n" + _UPGRADE + _ACCEPT + b"\r\n"
                if line == b"LATER\n":
                    self.cue.wait(600)
                while line == b"MORE\n" and not _has_spoken(connection):
                    connection.sendall(line)
                    time.sleep(0.01 * lab.SLOWNESS**2)
                connection.sendall(line)


def _over(reader: IO[bytes], write: Callable[[bytes], object]) -> Exchange:
    def exchange(line: bytes) -> bytes:
        write(line)
        return reader.readline()

    return exchange


@contextlib.contextmanager
def plain(way: Way, port: int, websocket: bool = False) -> Iterator[Exchange]:
    with way.client.connect(way.address, port, 20) as peer, peer.makefile("rb") as reader:
        if websocket:
            peer.sendall(b"GET / HTTP/1.1\r\nHost: lb\r\n" + _UPGRADE + _KEY + b"\r\n")
            assert b" 101 " in reader.readline()
            _skip_headers(reader)
        yield _over(reader, peer.sendall)


@contextlib.contextmanager
def download(way: Way, port: int) -> Iterator[Exchange]:
    """Its client never speaks first."""
    with way.client.connect(way.address, port, 20) as peer:
        peer.sendall(b"MORE\n")
        yield lambda line: line if peer.recv(1 << 20) else b""
        if lab.GUESTS:  # The kernel's datapath passes no reset on to an amphora without a router.
            peer.sendall(b"STOP\n")
            peer.shutdown(SHUT_WR)
            while peer.recv(1 << 20):
                pass


def _tracked(peer: socket) -> list[str]:
    """The entries that each chassis has for a client's connection."""
    return [
        f"{chassis}: {entry}"
        for chassis in ("gateway", "compute1", "compute2")
        for entry in lab.on(chassis, "ovs-appctl", "dpctl/dump-conntrack", "-s").splitlines()
        if f"sport={peer.getsockname()[1]}," in entry
    ]


@contextlib.contextmanager
def woken_by_member(way: Way, port: int, await_cue: Callable[[], object]) -> Iterator[None]:
    """A connection is silent until await_cue returns, and must still work after the block."""

    def wake() -> bytes:
        try:
            await_cue()
        finally:
            Echo.cue.set()
        heard = peer.recv(100)
        # A gateway soon forgets a connection of which it has seen only one acknowledgement.
        peer.sendall(b"heard\n")
        return heard + peer.recv(100)

    Echo.cue.clear()
    with way.client.connect(way.address, port, 20) as peer, ThreadPoolExecutor(1) as pool:
        peer.sendall(b"LATER\n")
        heard = pool.submit(wake)
        yield
        assert heard.result() == b"LATER\nheard\n"
        # These explain a failure. They are read first, since the next packet changes them.
        print(*_tracked(peer), sep="\n")
        peer.sendall(b"again\n")
        assert peer.recv(100) == b"again\n"


@contextlib.contextmanager
def _grpc_peer(machine: Machine, *arguments: object) -> Iterator[Any]:
    script = Path(__file__).with_name("grpc_peer.py")
    command = ["ip", "netns", "exec", machine.namespace, sys.executable, "-P", script, *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, bufsize=0) as peer:
        try:
            yield peer
        finally:
            peer.kill()


@contextlib.contextmanager
def grpc_member(machine: Machine, port: int, certificate: Certificate) -> Iterator[Any]:
    with _grpc_peer(machine, "serve", port, certificate.key_path, certificate.path) as server:
        server.stdout.readline()
        yield Backend(machine, port).member()


@contextlib.contextmanager
def grpc_stream(way: Way, port: int, authority: Certificate, name: str) -> Iterator[Exchange]:
    with _grpc_peer(way.client, "call", f"{way.address}:{port}", authority.path, name) as client:
        yield _over(client.stdout, client.stdin.write)


@contextlib.contextmanager
def never_cut(*streams: contextlib.AbstractContextManager[Exchange]) -> Iterator[None]:
    """Open the streams, and keep them busy until the block has ended."""
    done = threading.Event()

    def talk(exchanges: list[Exchange]) -> None:
        for count in itertools.count():
            last, line = done.wait(0.1), b"%d\n" % count
            assert [exchange(line) for exchange in exchanges] == [line] * len(exchanges)
            if last:
                return

    with contextlib.ExitStack() as opened, ThreadPoolExecutor(1) as pool:
        exchanges = [opened.enter_context(stream) for stream in streams]
        assert all(exchange(b"hello\n") == b"hello\n" for exchange in exchanges)
        talker = pool.submit(talk, exchanges)
        try:
            yield
        finally:
            done.set()
            talker.result()  # If the block has failed, it matters whether these were cut too.
