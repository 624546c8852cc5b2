"""Proxies and probes whose way to the members is in doubt."""

import contextlib
import ipaddress
import json

import pytest
from stack import agents, daemon, lab, proxies
from stack.graph import front, http, http_monitor, pool
from stack.waiting import eventually
from stack.web import Way, keep_alive_load

pytestmark = pytest.mark.usefixtures("host_agents")


@pytest.fixture
def old_timer(cloud, tmp_path):
    """A machine that, for ten minutes, takes each address of its subnet for a deleted port's."""
    machine = cloud.front.machine("old-timer", "compute2")
    commands = [
        f"ntable change name {table} dev eth0 base_reachable 1200000"
        for table in ("arp_cache", "ndisc_cache")
    ]
    for subnet in cloud.front.subnets.values():
        (handed_out,) = subnet["allocation_pools"]
        address, last = (ipaddress.ip_address(handed_out[key]) for key in ("start", "end"))
        while address <= last:
            commands.append(f"neigh replace {address} lladdr 2:de:ad:0:0:1 dev eth0 nud reachable")
            address += 1
    (tmp_path / "batch").write_text("\n".join(commands) + "\n")
    lab.run("ip", "-n", machine.namespace, "-batch", tmp_path / "batch")
    yield machine
    machine.forget_neighbours()


def test_members_learn_that_an_address_has_a_new_owner(cloud, old_timer, make):
    (site,) = make.sites(old_timer)
    (probed,) = make.sites(old_timer)
    monitored = {"healthmonitor": http_monitor()}
    balancer = make.balancer(
        cloud.front,
        http(80, pool("four", [site])),
        http(81, pool("six", [site.member(6)])),
        front("TCP", 82, pool("probed", [probed], "TCP", "SOURCE_IP_PORT", **monitored)),
        provider="ovnlb",
    )

    proxies.await_hosts(balancer, cloud.front, *agents.HOSTS)
    for proxy in proxies.of(balancer, cloud.front):
        for port in (80, 81):
            Way(cloud.far, proxy.address).served_by("old-timer", port)
    eventually(lambda: agents.results(balancer.id)[old_timer.address()], ["HTTP 200"] * 2)


@contextlib.contextmanager
def ignoring(machine, address):
    lab.run("ip", "-n", machine.namespace, "route", "add", "blackhole", address)
    try:
        yield
    finally:
        lab.run("ip", "-n", machine.namespace, "route", "del", "blackhole", address)


def conditions(balancer):
    tree = json.loads(daemon.command("status", balancer.id, "--json"))["status_tree"]
    return {proxy["host"]: proxy["condition"] for proxy in tree["proxies"]}


def test_proxy_that_reaches_no_member_gets_no_new_clients_and_keeps_its_others(cloud, make):
    balancer = make.balancer(
        cloud.front,
        http(80, pool("shy", make.sites(cloud.web1), healthmonitor=http_monitor(timeout=2))),
        http(81, pool("open", make.sites(cloud.web2))),
        provider="ovnlb",
    )
    ways = [Way(cloud.far, balancer.vip), cloud.way_from_outside(balancer)]
    both = dict.fromkeys(agents.HOSTS, "serving")
    eventually(lambda: conditions(balancer), both)
    shunned, other = proxies.of(balancer, cloud.front)

    def sources(way):
        return {way.get(80, timeout=2).seen.get("peer") for _ in range(20)}

    for way in ways:
        eventually(lambda: sources(way), {shunned.address, other.address})

    with keep_alive_load([way.session(81) for way in ways for _ in range(8)]) as outcomes:
        with ignoring(cloud.web1, shunned.address):
            eventually(lambda: conditions(balancer), both | {shunned.host: "isolated"})
            for way in ways:
                eventually(lambda: sources(way), {other.address})
            assert "reaches no member" in daemon.command("explain", balancer.id)
        eventually(lambda: conditions(balancer), both)
        eventually(lambda: sources(ways[0]), {shunned.address, other.address})
    assert set(outcomes) == {"web2"}, outcomes
