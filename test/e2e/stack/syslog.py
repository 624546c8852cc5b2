"""rsyslog, as an operator's collector and as it runs in an amphora."""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path

from . import daemon, lab
from .waiting import eventually

# The agents reach the lab's own namespace at this address.
HOST = "198.51.100.254"
_FIELDS = {"pri": "pri", "host": "hostname", "program": "programname", "text": "msg"}


class Rsyslog(contextlib.AbstractContextManager):
    def __init__(self, configure):
        """`configure` gets the directory, and returns the configuration."""
        self._scratch = tempfile.TemporaryDirectory()
        self.home = Path(self._scratch.name)
        (self.home / "conf").write_text(configure(self.home))
        self.process = subprocess.Popen(["rsyslogd", "-n", "-iNONE", "-f", self.home / "conf"])

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._scratch.cleanup()


class Collector(Rsyslog):
    """Keeps each message as rsyslog has parsed it."""

    def __init__(self, protocol, port):
        module = "im" + protocol.lower()
        fields = " ".join(
            f'property(outname="{name}" name="{source}" format="jsonf")'
            for name, source in _FIELDS.items()
        )
        super().__init__(lambda home: f"""
            module(load="{module}")
            input(type="{module}" address="{HOST}" port="{port}")
            template(name="json" type="list" option.jsonf="on") {{ {fields} }}
            local0,local3.* action(type="omfile" file="{home}/lines" template="json")
        """)
        eventually(lambda: f"{HOST}:{port}" in lab.run("ss", "-ln", f"--{protocol.lower()}"), True)

    def messages(self):
        path = self.home / "lines"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]


def log_to(protocol, *ports, **options):
    """Restart the daemon with these collectors, or with none."""
    targets = ",".join(f"{HOST}:{port}" for port in ports)
    lab.configure("amphora_agent", tenant_log_targets=targets, log_protocol=protocol, **options)
    daemon.restart_unchanged()
