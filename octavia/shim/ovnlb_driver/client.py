"""HTTP to the daemon's unix socket.

HTTP/1.0 makes a reply end where the connection does, which needs no HTTP library and a fraction
of the CPU time of one.
"""

from __future__ import annotations

import contextlib
import json
import socket
import time
from collections.abc import Iterator
from typing import Any

from octavia_lib.api.drivers import exceptions
from octavia_lib.api.drivers.data_models import BaseDataModel, UnsetType

START_TIMEOUT = 10.0  # for a daemon that is starting or restarting
REPLY_TIMEOUT = 180.0  # making a VIP port takes several calls to Neutron
STREAM_TIMEOUT = 900.0  # between two lines

TRY_AGAIN = "Try again in a few minutes, and tell your cloud's operator if it still fails."

_ERRORS = {
    "unsupported": exceptions.UnsupportedOptionError,
    "not_implemented": exceptions.NotImplementedError,
    "conflict": getattr(exceptions, "Conflict", exceptions.DriverError),
}


def call(address: str, path: str, body: Any) -> Any:
    """Post once and return the decoded reply, or raise one of octavia-lib's exceptions."""
    try:
        with _post(address, path, body, REPLY_TIMEOUT) as connection:
            reply = b""
            while chunk := _receive(connection):
                reply += chunk
        head, _, content = reply.partition(b"\r\n\r\n")
        if head[9:12] != b"200":
            raise _refusal(head, content)
        return json.loads(content.decode())
    except (OSError, ValueError) as problem:
        raise _no_answer(address, problem) from problem


def tell(address: str, path: str, body: Any) -> None:
    """Post if that can be done at once, without waiting for the reply and without ever failing."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as peer:
        peer.setblocking(False)
        peer.connect(address)
        peer.send(_request(path, body))


def stream(address: str, path: str, body: Any) -> Iterator[Any]:
    """Like call, for a reply with one JSON value on each line."""
    try:
        with _post(address, path, body, STREAM_TIMEOUT) as peer, peer.makefile("rb") as reply:
            head = reply.readline()
            while reply.readline().strip():
                pass
            if head[9:12] != b"200":
                raise _refusal(head, reply.read())
            yield from map(json.loads, reply)
    except (OSError, ValueError) as problem:
        raise _no_answer(address, problem) from problem


def driver_error(message: str, detail: str = "") -> Exception:
    """Only the operator sees the detail."""
    return exceptions.DriverError(
        user_fault_string=message, operator_fault_string=f"{message} {detail}".rstrip()
    )


def _plain(value: object) -> object:
    if isinstance(value, BaseDataModel):
        return {name: field for name, field in vars(value).items() if type(field) is not UnsetType}
    if isinstance(value, bytes):  # Certificates and keys come so, in PEM format.
        return value.decode(errors="replace")
    return None if isinstance(value, UnsetType) else str(value)


_encode = json.JSONEncoder(default=_plain, separators=(",", ":"), check_circular=False).encode


def _request(path: str, body: Any) -> bytes:
    content = _encode(body)  # ASCII, so its length counts bytes
    return (
        f"POST {path} HTTP/1.0\r\nHost: ovnlb\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(content)}\r\n\r\n{content}"
    ).encode()


def _post(address: str, path: str, body: Any, timeout: float) -> socket.socket:
    request = _request(path, body)
    connection = _connect(address, timeout)
    try:
        connection.sendall(request)
    except ConnectionError:
        pass  # the daemon stops reading a body that is too large, and its reply says so
    except BaseException:
        connection.close()
        raise
    return connection


def _connect(address: str, timeout: float) -> socket.socket:
    """Connecting is the only step that is retried: after it, a request may have arrived."""
    deadline = time.monotonic() + START_TIMEOUT
    while True:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        connection.settimeout(timeout)
        try:
            connection.connect(address)
            return connection
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError) as problem:
            connection.close()
            if time.monotonic() >= deadline:
                raise driver_error(
                    f"The ovnlb daemon is not running. {TRY_AGAIN}",
                    f"{address}: {problem}. Check that octavia-driver-agent runs with ovn in "
                    "[driver_agent] enabled_provider_agents, and read its log.",
                ) from None
        except OSError as problem:
            connection.close()
            raise driver_error(
                f"The ovnlb daemon cannot be reached. {TRY_AGAIN}",
                f"{address}: {problem}. Its socket is open only to its own user and group.",
            ) from None
        time.sleep(0.05)


def _receive(connection: socket.socket) -> bytes:
    try:
        return connection.recv(8192)
    except ConnectionResetError:  # how a reply ends when part of the request was left unread
        return b""


def _refusal(head: bytes, content: bytes) -> Exception:
    try:
        error = json.loads(content)["error"]
        kind, message = error["kind"], error["message"]
        detail = error.get("detail")
    except (ValueError, LookupError, TypeError):
        status = head.partition(b"\r\n")[0].decode(errors="replace")
        raise ValueError(status or "the connection was closed") from None
    return _ERRORS.get(kind, exceptions.DriverError)(
        user_fault_string=message, operator_fault_string=detail or message
    )


def _no_answer(address: str, problem: Exception) -> Exception:
    return driver_error(f"The ovnlb daemon did not answer. {TRY_AGAIN}", f"{address}: {problem}")
