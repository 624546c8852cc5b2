"""How soon a member leaves a pool that host agents probe. `make trials` runs these."""

import itertools
import time

import pytest
from conftest import Cloud, Owner
from stack.balancer import Balancer
from stack.machine import Machine
from stack.waiting import eventually
from test_agents import OpenHealthPort, dead_host, health_port, web

__all__ = ["health_port"]

TIMING = {"delay": 3, "timeout": 1, "max_retries_down": 1}
# A member leaves within this time, which is the monitor's own plus two seconds.
LIMIT = TIMING["delay"] * TIMING["max_retries_down"] + TIMING["timeout"] + 2

pytestmark = pytest.mark.parametrize("trial", range(3))


def await_both(client: Machine, balancer: Balancer) -> None:
    for protocol in ("TCP", "UDP"):
        eventually(lambda: client.answers(balancer.vip, 80, protocol), {"web1", "web2"}, timeout=90)


def assert_left_in_time(remaining: str, client: Machine, balancer: Balancer) -> None:
    """Require that the other member's last connection was made within the limit."""
    since, took, streak = time.monotonic(), {"TCP": 0.0, "UDP": 0.0}, 0
    for protocol in itertools.cycle(took):
        asked = round(time.monotonic() - since, 2)
        streak += 1
        if client.ask(balancer.vip, 80, protocol, timeout=0.5) != remaining:
            took[protocol], streak = asked, 0
        if streak == 50 or asked > 30:
            break
    print(f"left after {took} s, of at most {LIMIT}")
    assert max(took.values()) <= LIMIT


def test_503(cloud: Cloud, make: Owner, health_port: OpenHealthPort, trial: int) -> None:
    balancer, health = web(cloud, make, health_port, **TIMING)
    await_both(cloud.near, balancer)

    health["web2"].status = 503

    assert_left_in_time("web1", cloud.near, balancer)


def test_dead_host(cloud: Cloud, make: Owner, health_port: OpenHealthPort, trial: int) -> None:
    balancer, _ = web(cloud, make, health_port, **TIMING)
    await_both(cloud.far, balancer)

    with dead_host("compute1"):
        assert_left_in_time("web2", cloud.far, balancer)

    await_both(cloud.far, balancer)
