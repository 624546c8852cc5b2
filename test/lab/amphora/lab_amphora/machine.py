"""One amphora's namespace and files."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

HOME = Path("/run/lab/amphorae")


def run(*command: object, text: str | None = None) -> str:
    done = subprocess.run(list(map(str, command)), input=text, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command}: {done.stderr}")
    return done.stdout


def lab(*arguments: str) -> None:
    run(os.environ["LAB_SH"], *arguments)


class Machine:
    def __init__(self, compute_id: str) -> None:
        self.namespace, self.home = f"amphora-{compute_id[:8]}", HOME / compute_id[:8]

    def inside(self, *command: object, text: str | None = None) -> str:
        return run("ip", "netns", "exec", self.namespace, *command, text=text)

    def build(self, amphora_id: str, chassis: str) -> None:
        self.home.mkdir(parents=True)
        run("ip", "netns", "add", self.namespace)
        self.inside("ip", "link", "set", "lo", "up")
        settings = ["ipv4.ip_nonlocal_bind=1", "ipv6.ip_nonlocal_bind=1", "ipv4.ip_forward=1"]
        settings += ["ipv6.conf.default.accept_dad=0", "ipv4.conf.default.arp_notify=1"]
        self.inside("sysctl", "-qw", *(f"net.{setting}" for setting in settings))
        (self.home / "chassis").write_text(chassis)
        (self.home / "id").write_text(amphora_id)

    def attach(self, port_id: str) -> None:
        """The lab gives each port a namespace of its own, from which this one takes the device."""
        name = f"a{port_id[:8]}"
        lab("plug", name, port_id, (self.home / "chassis").read_text())
        run("ip", "-n", name, "link", "set", "eth0", "netns", self.namespace, "name", name)
        (self.home / f"{name}.port").touch()

    def detach(self, port_id: str) -> None:
        lab("unplug", f"a{port_id[:8]}")
        (self.home / f"a{port_id[:8]}.port").unlink()

    def device(self, mac: str) -> str:
        links = json.loads(self.inside("ip", "-j", "link"))
        return next(link["ifname"] for link in links if link["address"] == mac)

    def destroy(self) -> None:
        if not self.home.exists():
            return
        for pid in run("ip", "netns", "pids", self.namespace).split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        for port in self.home.glob("*.port"):
            self.detach(port.stem[1:])
        run("ip", "netns", "del", self.namespace)
        shutil.rmtree(self.home)
