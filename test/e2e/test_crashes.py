"""The lab restarts a service that crashes and says so. A crash of ovnlb fails the test."""

import pytest
from stack import agents, crashes, daemon, hazards, lab, ovn
from stack.waiting import eventually


def await_crash():
    found = []
    eventually(lambda: found.extend(crashes.fresh()) or bool(found), True)
    return found


def test_crashed_controller_returns_and_a_stopped_one_does_not():
    with hazards.killed("controller@compute2"):
        crashed = lab.pid("controller@gateway")
        lab.send("controller@gateway", "KILL")

        found = await_crash()

        eventually(lambda: lab.pid("controller@gateway") in (None, crashed), False)
        assert lab.pid("controller@compute2") is None
    ovn.settle()
    with pytest.warns(match="controller@gateway ended with signal KILL") as warned:
        crashes.judge(found + crashes.fresh())
    assert len(warned) == 1


def test_crash_of_a_host_agent_is_a_failure():
    lab.control("start", "host-agent")
    crashed = lab.pid("host-agent@gateway")
    lab.send("host-agent@gateway", "KILL")

    with pytest.raises(AssertionError, match="host-agent@gateway ended with signal KILL"):
        crashes.judge(await_crash())

    eventually(lambda: lab.pid("host-agent@gateway") in (None, crashed), False)
    agents.await_live(*agents.HOSTS)


def test_crash_of_the_daemon_is_a_failure():
    session = str(lab.pid("driver-agent"))
    lab.run("kill", "-KILL", lab.run("pgrep", "--session", session, "-x", "ovnlb").strip())

    with pytest.raises(AssertionError, match="ovnlb was killed by signal 9"):
        crashes.judge(await_crash())

    daemon.await_ready()
