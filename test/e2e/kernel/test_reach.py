"""Both address families, monitors and filters, on a Geneve network and on a VLAN."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import Owner
from stack import graph, ovn
from stack.balancer import listener
from stack.machine import SILENCE
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
PROXIED, PROBED_BY_AGENTS, PROBED_BY_OVN, FILTERED_HTTP, FILTERED = 80, 81, 82, 90, 91
NOBODY = {"allowed_cidrs": ["192.0.2.0/24"]}
# Probes take much of an emulated processor, so they are rare.
TIMING = {"delay": 5, "timeout": 5, "max_retries": 1, "max_retries_down": 1}


@pytest.fixture(scope="module")
def cloud(any_cloud):
    return any_cloud


@pytest.fixture(scope="module")
def owner(cloud):
    """Unlike make_shared, it deletes one cloud's load balancer before the other's is made."""
    with contextlib.closing(Owner()) as made:
        yield made


@pytest.fixture(scope="module")
def sites(cloud, owner):
    return owner.sites(cloud.web1, cloud.web2)


@pytest.fixture(scope="module")
def balancer(cloud, owner, sites):
    def direct(port, monitor):
        pool = graph.pool(f"tcp-{port}", sites, "TCP", "SOURCE_IP_PORT", healthmonitor=monitor)
        return graph.front("TCP", port, pool)

    (plain,) = owner.backends(cloud.web2)
    members = [plain.member(4), plain.member(6)]
    return owner.balancer(
        cloud.front,
        graph.http(PROXIED, graph.pool("web", sites, healthmonitor=graph.http_monitor(**TIMING))),
        direct(PROBED_BY_AGENTS, graph.http_monitor(**TIMING)),
        direct(PROBED_BY_OVN, {"type": "TCP"} | TIMING),
        graph.http(FILTERED_HTTP, "web", **NOBODY),
        listener(FILTERED, members, "TCP", **NOBODY),
        listener(FILTERED, members, "UDP", **NOBODY),
        additional_vips=[{"subnet_id": cloud.front.subnets[6]["id"]}],
        **graph.direct(),
    )


@pytest.fixture(scope="module")
def ways(cloud, balancer):
    return {
        "inside": Way(cloud.near, balancer.vip),
        "IPv6": Way(cloud.web3, balancer.additional_vips[0]),
        "outside": cloud.way_from_outside(balancer),
    }


def test_proxies_serve_each_front_and_know_the_client(cloud, ways):
    clients = [cloud.near.address(), cloud.web3.address(6), cloud.outside.address()]
    for way, client in zip(ways.values(), clients):
        way.served_by("web1 web2", PROXIED)
        assert way.get(PROXIED).seen["headers"]["x-forwarded-for"] == client


def test_monitors_take_a_member_out_and_put_it_back(balancer, sites, ways):
    def expect(status, names, *ports):
        for port in ports:
            eventually(lambda: balancer.health(port, protocols[port])["web2"], status)
            ways["outside"].served_by(names, port)

    protocols = {PROXIED: "HTTP", PROBED_BY_AGENTS: "TCP", PROBED_BY_OVN: "TCP"}
    ovn.wait_for_probes(sites)
    sites[1].health = 503
    expect("ERROR", "web1", PROXIED, PROBED_BY_AGENTS)
    sites[1].kill()
    expect("ERROR", "web1", PROBED_BY_OVN)
    sites[1].health = 200
    sites[1].start()
    expect("ONLINE", "web1 web2", *protocols)


def test_filters_admit_only_the_listed_sources(cloud, balancer, ways):
    def attempt(way, kind):
        if kind == "HTTP":
            return way.get(FILTERED_HTTP, timeout=1).outcome
        return way.client.ask(way.address, FILTERED, kind)

    def outcomes():
        with ThreadPoolExecutor(9) as pool:
            begun = {name: [pool.submit(attempt, ways[name], k) for k in kinds] for name in ways}
        return {
            name: {"web" if one.result() in ("web1", "web2") else one.result() for one in attempts}
            for name, attempts in begun.items()
        }

    kinds = {"HTTP": FILTERED_HTTP, "TCP": FILTERED, "UDP": FILTERED}
    for admitted, ranges in [
        (["inside"], [cloud.front.cidr()]),
        (["IPv6", "outside"], [cloud.front.cidr(6), f"{cloud.outside.address()}/32"]),
    ]:
        for kind, port in kinds.items():
            balancer.update(balancer.listener(port, kind), allowed_cidrs=ranges)
        ovn.settle()
        eventually(outcomes, {name: {"web" if name in admitted else SILENCE} for name in ways})
