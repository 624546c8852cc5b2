"""ovnlb, as the lab's driver-agent runs it."""

import contextlib
import subprocess

from . import lab
from .waiting import eventually

# The grace period is short, but far longer than any call to the lab's Octavia.
_OPTIONS = {
    "sweep_interval": 2,
    "pending_grace": 10,
    "settle_time": 1,
}


def configure(**changes):
    """Choose the options for the next start."""
    lab.configure(**_OPTIONS | changes)


def restart(**changes):
    configure(**changes)
    restart_unchanged()


def restart_with_defaults():
    lab.configure()
    restart_unchanged()


def restart_unchanged():
    lab.control("restart", "driver-agent")
    await_ready()


def await_ready():
    eventually(_is_ready, True)


def switch(provider, **environment):
    """Restart all of Octavia with ovnlb ("checkout") or the incumbent ("installed")."""
    lab.control("switch", provider, **environment)
    eventually(_is_ready, provider == "checkout")


def kill():
    lab.control("stop", "driver-agent", "KILL")
    eventually(_is_ready, False)


def command(*arguments, **options):
    return lab.run("ovnlb", *arguments, *lab.OCTAVIA_CONF, **options)


@contextlib.contextmanager
def running(*arguments):
    """Yield a command's lines of output as they come. It must succeed after the block."""
    timed = ["timeout", str(300 * lab.SLOWNESS), "ovnlb", *arguments, *lab.OCTAVIA_CONF]
    with subprocess.Popen(timed, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        except BaseException:
            process.terminate()
            raise
        rest, _ = process.communicate()
    assert process.returncode == 0, rest


def get(route):
    return _curl(route, seconds=60, check=True).stdout


def holds_removals():
    return b"ovnlb_removals_held 1" in get("metrics")


def _is_ready():
    return _curl("readyz", seconds=5, check=False).returncode == 0


def _curl(route, seconds, check):
    curl = ["curl", f"-fsm{seconds}", "--unix-socket", "/run/octavia/ovnlb.sock"]
    return subprocess.run([*curl, f"http://ovnlb/{route}"], capture_output=True, check=check)
