import contextlib
import logging
import multiprocessing
import os
import re
import signal
import sys
import threading
import time

import pytest

from ovnlb_driver import agent, daemon_log, program

IDLE = "while :; do /bin/sleep 0.05; done"


@pytest.fixture
def ovnlb(conf, home, monkeypatch, caplog):
    """Puts a shell script on PATH in the daemon's place."""
    caplog.set_level(logging.DEBUG, logger="ovnlb")
    monkeypatch.setenv("PATH", str(home))
    monkeypatch.setattr(sys, "executable", str(home / "venv/bin/python"))

    def install(script):
        (home / "new").write_text(f"#!/bin/bash\n{script}\n")
        (home / "new").chmod(0o700)
        (home / "new").rename(home / "ovnlb")

    return install


@contextlib.contextmanager
def running():
    exit_event = threading.Event()
    thread = threading.Thread(target=agent.OvnProviderAgent, args=(exit_event,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        exit_event.set()
        thread.join(30)
    assert not thread.is_alive()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_daemon_gets_octavias_files_and_drains_on_exit(ovnlb, conf, home, caplog):
    conf(["--debug"], project="octavia")
    ovnlb(f"trap 'echo drained; exit' TERM; echo \"$* $OS_DEFAULT__DEBUG\" >&2; {IDLE}")
    with running():
        wait_until(lambda: caplog.messages)
    assert caplog.messages == [
        f"serve --config-file={home}/octavia.conf --config-dir={home}/octavia.conf.d true",
        "drained",
    ]


def test_restarts_back_off_up_to_a_cap(ovnlb, caplog, monkeypatch):
    monkeypatch.setattr(agent, "LONGEST_DELAY", 0.3)
    ovnlb("exit 3")
    with running():
        wait_until(lambda: len(caplog.messages) >= 4)
    delays = re.findall(r"exited with status 3; starting it again in (\S+) s", caplog.text)
    assert delays[:4] == ["0.1", "0.2", "0.3", "0.3"]


def test_a_daemon_that_was_stable_restarts_at_once(ovnlb, caplog, monkeypatch):
    monkeypatch.setattr(agent, "STABLE_AFTER", 0)
    ovnlb("kill -KILL $$")
    with running():
        wait_until(lambda: len(caplog.messages) >= 3)
    assert set(caplog.messages) == {"ovnlb was killed by signal 9; starting it again in 0.1 s"}


def test_a_missing_binary_is_named_and_awaited(ovnlb, home, caplog):
    with running():
        wait_until(lambda: f"ovnlb cannot be run from PATH={home}" in caplog.text)
        ovnlb(f"echo started; {IDLE}")
        wait_until(lambda: "started" in caplog.messages)


def test_a_daemon_that_ignores_sigterm_is_killed(ovnlb, caplog, monkeypatch):
    monkeypatch.setattr(agent, "STOP_TIMEOUT", 0.1)
    ovnlb(f"trap '' TERM; echo started; {IDLE}")
    with running():
        wait_until(lambda: caplog.messages)
    assert "killing it" in caplog.text


def test_the_daemon_dies_with_a_killed_agent(ovnlb, home):
    pid_file = home / "pid"
    ovnlb(f"trap '' TERM; echo $$ > {pid_file}; exec /bin/sleep 60")
    context = multiprocessing.get_context("fork")
    process = context.Process(target=agent.OvnProviderAgent, args=(context.Event(),))
    process.start()
    try:
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        stat = open(f"/proc/{int(pid_file.read_text())}/stat", "rb", buffering=0)
    finally:
        process.kill()
        process.join()

    def dead():
        try:
            return b") Z" in os.pread(stat.fileno(), 100, 0)
        except ProcessLookupError:
            return True

    with stat:
        wait_until(dead)


def test_sighup_reaches_the_daemon_even_if_octavias_own_reload_fails(ovnlb, home):
    def octavias_reload(*_):
        (home / "tried").touch()
        raise ValueError("an invalid file")

    def as_octavia_runs_it(exit_event):
        signal.signal(signal.SIGHUP, octavias_reload)
        agent.OvnProviderAgent(exit_event)

    notes = home / "notes"
    notes.touch()
    ovnlb(f"trap 'echo reloaded >>{notes}' HUP; echo started >>{notes}; {IDLE}")
    context = multiprocessing.get_context("fork")
    process = context.Process(target=as_octavia_runs_it, args=(context.Event(),))
    process.start()
    try:
        wait_until(notes.read_text)

        def reloaded_twice():
            os.kill(process.pid, signal.SIGHUP)
            time.sleep(0.1)
            return notes.read_text().count("reloaded") >= 2

        wait_until(reloaded_twice)
        assert notes.read_text().count("started") == 1
        assert (home / "tried").exists() and process.is_alive()
    finally:
        process.kill()
        process.join()


def test_the_wheels_program_wins_over_path_and_path_over_the_interpreters(ovnlb, home, monkeypatch):
    site = home / "prefix/lib/site-packages"
    monkeypatch.setattr(program, "_SITE", site)

    def write(path, text=""):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o700)
        return str(path)

    beside = write(home / "venv/bin/ovnlb")
    assert program.find() == beside
    ovnlb(IDLE)
    assert program.find() == str(home / "ovnlb")
    write(site / "ovnlb-1.dist-info/RECORD", "../../bin/ovnlb,,\n")
    own = write(home / "prefix/bin/ovnlb")
    assert program.find() == own


def test_start_daemon_false(ovnlb, home, caplog):
    caplog.set_level(logging.INFO)
    (home / "octavia.conf.d/own.conf").write_text("[ovnlb]\nstart_daemon = false\n")
    with running():
        pass
    assert caplog.messages == ["Not starting ovnlb, because [ovnlb] start_daemon is false"]


def test_log_lines_keep_their_level(caplog):
    caplog.set_level(logging.INFO)
    daemon_log.forward(
        [
            '{"level":"debug","message":"hidden"}\n',
            '{"level":"info","time":"now","message":"100%s ready","rows":2}\n',
            '{"level":"warn","message":"slow","name":"a\\nb"}\n',
            '{"level":"fatal","message":"over"}\n',
            "panic: oops\n",
            "7\n",
        ]
    )
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("INFO", "100%s ready rows=2"),
        ("WARNING", "slow name='a\\nb'"),
        ("CRITICAL", "over"),
        ("ERROR", "panic: oops"),
        ("ERROR", "7"),
    ]
