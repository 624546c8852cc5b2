"""Trials that take too long for every run. `make trials` runs them, and prints their figures."""

import contextlib
import shutil
import signal
import time
from pathlib import Path

import pytest
from stack import agents, daemon, hazards, lab, ovn, probing, proxies, web
from stack.balancer import listener
from stack.shop import Shop
from stack.waiting import eventually, served_by

TRIALS = 30


def test_dead_host_at_default_settings(cloud, make):
    daemon.restart()
    backends = make.backends(cloud.web1, cloud.web2)
    members = [backend.member() for backend in backends]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    ovn.wait_for_probes(backends)
    ovn.settle()  # this raises nb_cfg, so the host dies at the worst moment

    with hazards.dead_host("compute2"):
        began = time.monotonic()
        eventually(lambda: balancer.health(80)["web2"], "ERROR", timeout=90)
        served_by("web1", cloud.near, balancer.vip)
        took = time.monotonic() - began
        print(f"in ERROR and out after {took:.0f} s")
        assert took < 90
    eventually(lambda: balancer.health(80)["web2"], "ONLINE")
    served_by("web1 web2", cloud.near, balancer.vip)


def test_first_monitor_of_a_subnet(cloud, make):
    """Each trial ends with no probe port, and with members that have forgotten its address."""
    network = cloud.tenant.network("10.0.50.0/24")
    cloud.router.join(network)
    backends = make.backends(network.machine("trial1"), network.machine("trial2"))
    balancer = make.balancer(cloud.front, listener(80, [backend.member() for backend in backends]))
    served_by("trial1 trial2", cloud.near, balancer.vip)

    losses = []
    for _ in range(TRIALS):
        probing.make_probe_port(network)
        answers = probing.answers_while_adding_monitor(balancer, cloud.near, backends)
        losses.append(answers.total() - answers["trial1"] - answers["trial2"])
        print(dict(answers), flush=True)
        monitor_id = balancer.api.get(balancer.pool(80))["healthmonitor_id"]
        balancer.remove(f"healthmonitors/{monitor_id}")
        ovn.settle()
        for backend in backends:
            backend.machine.forget_neighbours()
    assert losses == [0] * TRIALS


def test_incumbent_works_beside_auxiliary_rows(cloud, make):
    web1, web2, web3 = make.backends(cloud.web1, cloud.web2, cloud.web3)
    members = [web1.member(), web2.member(admin_state_up=False)]
    balancer = make.balancer(cloud.front, listener(80, members))
    assert probing.auxiliary_rows(balancer.id) == [f"ovnlb-{balancer.id}_drain-tcp"]

    program = Path(shutil.which("ovnlb")).resolve()  # the switch takes it off the path
    daemon.switch("installed")
    try:
        # The incumbent puts every row of the router on a network that joins it.
        network = cloud.tenant.network("10.0.51.0/24")
        cloud.router.join(network)
        balancer.remove(balancer.member(80, "web2"))
        balancer.add(f"{balancer.pool(80)}/members", **web3.member())
        served_by("web1 web3", network.machine("newcomer"), balancer.vip)
        balancer.delete()
        lab.run(program, "prepare-rollback", "--wait=0", *lab.OCTAVIA_CONF)
        assert probing.auxiliary_rows() == []
    finally:
        daemon.switch("checkout")
        daemon.command("prepare-rollback", "--cancel")


@pytest.fixture
def shop(host_agents, cloud, make):
    made = Shop(cloud, make)
    with made.statistics_never_fall():
        yield made


def test_proxies_through_fifty_changes_restarts_and_a_drain(shop):
    with shop.load() as outcomes:
        shop.change(rounds=10)
        shop.restart_agents_and_daemon()
        with proxies.third_agent():
            shop.drain("compute1", "compute2", "gateway")
            daemon.command("agents", "undrain", "compute1")
            shop.drain("compute2", *agents.HOSTS)
            daemon.command("agents", "undrain", "compute2")
    print(dict(outcomes))
    assert set(outcomes) == {"web2", "web3"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_proxy_fails(shop, number):
    for proxy in shop.proxies():
        pids = proxy.signal(number)
        took = web.seconds_of_failure(shop.ways, 80, time.monotonic(), watch=25)
        print(f"on {proxy.host}, the last connection that failed began after {took:.1f} s")
        assert took < 10
        shop.await_restart(proxy, pids)


@contextlib.contextmanager
def frozen_agent(host):
    """Its connection stays open, as it would after a power cut."""
    lab.send(f"host-agent@{host}", "STOP")
    try:
        yield
    finally:
        lab.send(f"host-agent@{host}", "CONT")


@pytest.mark.parametrize("agent", ["runs", "is silent"])
def test_proxys_host_dies(shop, agent):
    with proxies.third_agent():
        with contextlib.ExitStack() as faults:
            began = time.monotonic()
            if agent == "is silent":
                faults.enter_context(frozen_agent("compute1"))
            faults.enter_context(hazards.dead_host("compute1"))
            took = web.seconds_of_failure(shop.ways, 80, began, watch=30)
            print(f"the last connection that failed began after {took:.1f} s")
            assert took < 10
            with shop.load() as outcomes:
                proxies.await_hosts(shop.balancer, shop.network, "compute2", "gateway", timeout=180)
                print(f"replaced after {time.monotonic() - began:.0f} s")
                for way in shop.at_each_proxy():
                    way.served_by("web2 web3", 443, tls=shop.tls)
            assert set(outcomes) == {"web2", "web3"}, outcomes
        agents.await_live("compute1", "compute2", "gateway")
        shop.await_service()
        shop.drain("compute2", *agents.HOSTS)
        daemon.command("agents", "undrain", "compute2")
