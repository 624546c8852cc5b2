"""Octavia calls the driver inside an open transaction, and loses a status that comes too early."""

import time
from pathlib import Path

import pytest
from stack import daemon, lab, ovn
from stack.balancer import listener
from stack.verbs import every_verb
from stack.waiting import served_by


@pytest.fixture(scope="module", autouse=True)
def slow_commit(cloud):
    """The sweeper is held off, since it would release what a lost status left pending."""
    daemon.restart(sweep_interval=3600, pending_grace=3600, settle_time=3600)
    slow_driver = Path(__file__).with_name("slow_commit")
    lab.control("restart", "octavia-api", LAB_PROVIDER_PATH=str(slow_driver))
    yield
    daemon.configure()
    daemon.switch("checkout")


def test_no_verb_leaves_anything_pending(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]

    seconds = every_verb(cloud.front, *members)

    assert min(seconds.values()) >= 1, "the commit was not delayed"


def test_nor_do_a_full_graph_and_a_failover(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))

    started = time.monotonic()
    balancer.fail_over()

    assert time.monotonic() - started >= 1, "the commit was not delayed"
    served_by("web1 web2", cloud.near, balancer.vip)


def test_nor_does_deleting_objects_that_still_have_children(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(
        cloud.front, *(listener(port, members, monitored=True) for port in (80, 81, 82))
    )

    balancer.remove(balancer.listener(80))
    balancer.remove(balancer.pool(81))
    balancer.set_members(balancer.pool(82), members[:1])

    ovn.settle()
    served_by("web1", cloud.near, balancer.vip, 82)
    assert ovn.fronts(balancer.id) == {f"{balancer.vip}:82"}
    balancer.delete()
    assert not balancer.exists()
