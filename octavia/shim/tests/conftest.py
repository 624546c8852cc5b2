import contextlib
import http.server
import json
import socketserver
import tempfile
import threading
from pathlib import Path

import pytest
from oslo_config import cfg


class Daemon(socketserver.UnixStreamServer):
    """Stands in for the daemon: records each request and sends `reply` as it is."""

    def __init__(self, path):
        super().__init__(str(path), _Handler)
        self.requests = []
        self.reads_body = True
        self.answer(200, {"result": None})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, status, *records):
        lines = "".join(json.dumps(record) + "\n" for record in records)
        self.reply = f"HTTP/1.0 {status} Any\r\nContent-Type: application/json\r\n\r\n{lines}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        if self.server.reads_body:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.requests.append((self.path, json.loads(body)))
        with contextlib.suppress(ConnectionError):  # Not every caller waits for the reply.
            self.wfile.write(self.server.reply.encode())


@pytest.fixture
def home(monkeypatch):
    """Holds octavia.conf and the sockets, for which pytest's own directories are too deep."""
    with tempfile.TemporaryDirectory() as directory:
        monkeypatch.setenv("HOME", directory)
        path = Path(directory)
        (path / "octavia.conf").write_text(f"[driver_agent]\nstatus_socket_path = {path}/s.sock\n")
        (path / "octavia.conf.d").mkdir()  # hides the one in /etc
        yield path


@pytest.fixture
def conf(home, monkeypatch):
    """cfg.CONF as in Octavia's processes."""
    conf = cfg.ConfigOpts()
    conf.register_opt(cfg.StrOpt("status_socket_path"), group="driver_agent")
    conf.register_cli_opt(cfg.BoolOpt("debug"))
    conf([], project="octavia")
    monkeypatch.setattr(cfg, "CONF", conf)
    return conf


@pytest.fixture
def start_daemon(home):
    return lambda: Daemon(home / "ovnlb.sock")


@pytest.fixture
def daemon(conf, start_daemon):
    with start_daemon() as server:
        yield server
