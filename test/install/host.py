"""A controller as Debian's packages set it up, on a throwaway layer over the lab's files."""

import configparser
import contextlib
import os
import shlex
import signal
import subprocess
from pathlib import Path

from stack import lab
from stack.waiting import eventually

CONF = Path("/etc/octavia/octavia.conf")
_PKI = "/etc/octavia/ovnlb"
_LAYERED = ("/usr", "/etc", "/var/lib", "/var/cache", "/var/log")
_AS_OCTAVIA = (
    "setpriv --reuid=octavia --regid=octavia --init-groups "
    "env -i -C / HOME=/var/lib/octavia PATH=/sbin:/usr/sbin:/bin:/usr/bin"
)


def shell(script, status=0):
    return lab.run("bash", "-ec", script, status=status, DEBIAN_FRONTEND="noninteractive")


def as_octavia(command):
    return shell(f"runuser -u octavia -- {command}")


def wait_for(address):
    probe = f"curl -fsm5 -o /dev/null {address}".split()
    eventually(lambda: subprocess.run(probe).returncode, 0, timeout=120)


@contextlib.contextmanager
def layer(directory):
    """Keep one test's changes from the next."""
    assert os.environ.get("LAB_INSIDE"), "only the lab's private mounts may be covered"
    with contextlib.ExitStack() as mounts:
        for index, path in enumerate(_LAYERED):
            upper, work = directory / f"upper{index}", directory / f"work{index}"
            upper.mkdir()
            work.mkdir()
            options = f"lowerdir={path},upperdir={upper},workdir={work}"
            lab.run("mount", "-t", "overlay", "-o", options, "overlay", path)
            mounts.callback(lab.run, "umount", "--lazy", path)
        yield


class Host:
    """Runs Octavia as its unprivileged user, with every path at its default."""

    def __init__(self):
        self._services = []
        shell(
            """
            getent passwd octavia || useradd --system --user-group -d /var/lib/octavia octavia
            install -d -o octavia -g octavia /etc/octavia /var/lib/octavia /run/octavia
            """
        )
        conf = configparser.ConfigParser(interpolation=None, strict=False)
        conf.read(lab.DIRECTORY / "etc/octavia.conf")
        self._agent_listen = conf["ovnlb"]["agent_listen"]
        conf.remove_section("ovnlb")
        with CONF.open("w") as file:
            conf.write(file)

    def start(self, name, command):
        log = lab.DIRECTORY / f"log/{name}.log"
        with log.open("a") as output:
            arguments = shlex.split(f"{_AS_OCTAVIA} {command}")
            self._services.append(
                subprocess.Popen(arguments, stdout=output, stderr=output, start_new_session=True)
            )

    @contextlib.contextmanager
    def offering_ovnlb(self, program="/usr/bin/ovnlb", python="/usr/bin/python3"):
        """Enable the provider ovnlb, and run the installed program as one chassis' host agent."""
        shell(f"{program} certificates {_PKI} compute1; chown -R octavia {_PKI}")
        before = CONF.read_text()
        CONF.write_text(
            before.replace("= ovn:lab", "= ovn:lab,ovnlb:lab")
            + f"[ovnlb]\nagent_listen = {self._agent_listen}\nagent_tls_file = {_PKI}/daemon.pem\n"
        )
        self.restart_octavia(python)
        agent = f"nsenter --net=/run/netns/compute1 {program} host-agent"
        switch = "--ovsdb unix:/run/lab/compute1/db.sock"
        run = f"{agent} {switch} --daemon {self._agent_listen} --tls-file {_PKI}/agent-compute1.pem"
        try:
            with subprocess.Popen(run.split()) as process:
                try:
                    listed = f"runuser -u octavia -- {program} agents || true"
                    eventually(lambda: " live " in shell(listed), True, timeout=60)
                    yield
                finally:
                    process.terminate()
        finally:
            shell(f"{agent} remove --host compute1 {switch}")
            CONF.write_text(before)

    def restart_octavia(self, python="/usr/bin/python3"):
        self.stop()
        for service in ("octavia-driver-agent", "octavia-api"):
            self.start(service, f"{python} /usr/bin/{service} --config-file={CONF}")
        wait_for("http://127.0.0.1:9876")
        eventually(Path("/run/octavia/get.sock").exists, True, timeout=120)

    def stop(self):
        """As systemd does: the whole group of each service, and then the runtime directory."""
        while self._services:
            service = self._services.pop()
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(service.pid, signal.SIGTERM)
                service.wait(15)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(service.pid, signal.SIGKILL)
            service.wait()
        shell("rm -rf /run/octavia/*")
