"""The provider agent: runs the daemon for as long as octavia-driver-agent runs."""

from __future__ import annotations

import contextlib
import ctypes
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Protocol

from oslo_config import cfg

from . import daemon_log, program, settings

LOG = logging.getLogger(__name__)

FIRST_DELAY = 0.1
LONGEST_DELAY = 5.0  # shorter than the time that a driver call waits for the daemon
STABLE_AFTER = 10.0
STOP_TIMEOUT = 30.0  # the daemon drains for up to 17 s; Octavia kills the agent after 60 s

# The exit event is polled, because killing a process in its wait() blocks Octavia's set() for good.
_POLL_INTERVAL = 0.1
_PR_SET_PDEATHSIG = 1


class ExitEvent(Protocol):
    def is_set(self) -> bool: ...


def OvnProviderAgent(exit_event: ExitEvent) -> None:
    arguments = settings.file_arguments(cfg.CONF)
    if not settings.load(arguments).ovnlb.start_daemon:
        LOG.info("Not starting ovnlb, because [ovnlb] start_daemon is false")
        return
    delay = FIRST_DELAY
    while True:
        started = time.monotonic()
        try:
            outcome = _describe(_run([program.find(), "serve", *arguments], exit_event))
        except OSError as problem:
            outcome = (
                f"cannot be run from PATH={os.environ.get('PATH', '')} "
                f"or from beside {sys.executable}: {problem}"
            )
        if exit_event.is_set():
            return
        if time.monotonic() - started >= STABLE_AFTER:
            delay = FIRST_DELAY
        LOG.error("ovnlb %s; starting it again in %.1f s", outcome, delay)
        restart = time.monotonic() + delay
        while time.monotonic() < restart:
            time.sleep(_POLL_INTERVAL)
            if exit_event.is_set():
                return
        delay = min(2 * delay, LONGEST_DELAY)


def _run(command: list[str], exit_event: ExitEvent) -> int:
    """Run the daemon until it ends or Octavia does, and return its exit status."""
    environment = dict(os.environ)
    if getattr(cfg.CONF, "debug", False):  # perhaps from --debug, which is in no file
        environment["OS_DEFAULT__DEBUG"] = "true"
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=environment,
        preexec_fn=_die_with(os.getpid()),
    ) as daemon, _hangups_passed_to(daemon):
        reader = threading.Thread(target=daemon_log.forward, args=(daemon.stdout,), daemon=True)
        try:
            reader.start()
            while daemon.poll() is None and not exit_event.is_set():
                time.sleep(_POLL_INTERVAL)
        finally:
            _stop(daemon)
        reader.join()
    return daemon.returncode


@contextlib.contextmanager
def _hangups_passed_to(daemon: subprocess.Popen[str]) -> Iterator[None]:
    """Make SIGHUP to this process reload the daemon too, and not only Octavia's own options."""
    if threading.current_thread() is not threading.main_thread():  # Only that one gets signals.
        yield
        return
    octavias = signal.getsignal(signal.SIGHUP)

    def pass_on(number: int, frame: FrameType | None) -> None:
        daemon.send_signal(number)
        try:
            if callable(octavias):
                octavias(number, frame)
        except Exception:  # An invalid file must not end the agent, and with it the daemon.
            LOG.exception("Octavia cannot read its configuration again")

    signal.signal(signal.SIGHUP, pass_on)
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, octavias)


def _stop(daemon: subprocess.Popen[str]) -> None:
    daemon.terminate()
    try:
        daemon.wait(STOP_TIMEOUT)
    except subprocess.TimeoutExpired:
        LOG.error("ovnlb did not stop within %g s; killing it", STOP_TIMEOUT)
        daemon.kill()


def _die_with(parent: int) -> Callable[[], None]:
    """An orphaned daemon would keep the state directory from the next agent's daemon."""
    prctl = ctypes.CDLL(None).prctl  # looked up before the fork, since that takes locks

    def in_child() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    return in_child


def _describe(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
