"""A listener with allowed_cidrs answers those sources only, and nothing else is affected."""

import importlib.util
from concurrent.futures import ThreadPoolExecutor

import pytest
from stack import daemon, lab, ovn
from stack.balancer import listener
from stack.machine import SILENCE, traffic
from stack.tenant import Tenant
from stack.waiting import eventually, served_by

FILTERED, OPEN = 80, 81
PROTOCOLS = ("TCP", "UDP")
NOBODY = "192.0.2.0/24"


def admits(allowed, routes):
    """Wait until just the allowed routes reach the filtered port, and all reach the open one.

    A route is a client and an address. The open port shows that silence is the filter's doing.
    """
    expected = {}
    for route in routes:
        for protocol in PROTOCOLS:
            expected[route, OPEN, protocol] = "answered"
            expected[route, FILTERED, protocol] = "answered" if route in allowed else SILENCE

    def outcome(attempt):
        route, port, protocol = attempt
        client, address = routes[route]
        answer = client.ask(address, port, protocol)
        return "answered" if answer.startswith("web") else answer

    def surprises():
        with ThreadPoolExecutor(len(expected)) as pool:
            seen = zip(expected, pool.map(outcome, expected))
            return {attempt: result for attempt, result in seen if result != expected[attempt]}

    ovn.settle()
    eventually(surprises, {})


def listeners(members, cidrs):
    return [
        listener(port, members, protocol, **extra)
        for protocol in PROTOCOLS
        for port, extra in ((FILTERED, {"allowed_cidrs": cidrs}), (OPEN, {}))
    ]


class Site:
    """A dual-stack load balancer with a floating IP, and every way of reaching it."""

    def __init__(self, cloud, make):
        (backend,) = make.backends(cloud.web1)
        self.balancer = make.balancer(
            cloud.front,
            *listeners([backend.member(4), backend.member(6)], [NOBODY]),
            additional_vips=[{"subnet_id": cloud.front.subnets[6]["id"]}],
            vip_address=cloud.front.unused_address(),
        )
        vip, (vip6,) = self.balancer.vip, self.balancer.additional_vips
        self.floating_ip = cloud.tenant.floating_ip(self.balancer.vip_port)["floating_ip_address"]
        self.routes = {
            "near": (cloud.near, vip),
            "far": (cloud.far, vip),
            "near by IPv6": (cloud.near, vip6),
            "far by IPv6": (cloud.far, vip6),
            "near by floating IP": (cloud.near, self.floating_ip),
            "far by floating IP": (cloud.far, self.floating_ip),
            "outside": (cloud.outside, self.floating_ip),
        }

    def allow(self, *cidrs):
        for protocol in PROTOCOLS:
            self.balancer.update(self.balancer.listener(FILTERED, protocol), allowed_cidrs=cidrs)


@pytest.fixture(scope="module")
def site(cloud, make_shared):
    return Site(cloud, make_shared)


@pytest.mark.parametrize(
    "cidrs, allowed",
    [
        ([NOBODY], []),
        (["10.0.1.0/24"], ["near", "near by floating IP"]),
        (["10.0.2.0/24", NOBODY], ["far", "far by floating IP"]),
        (["203.0.113.1/32"], ["outside"]),
    ],
    ids=["nobody", "same network", "routed", "outside"],
)
def test_only_allowed_sources_are_answered(site, cidrs, allowed):
    site.allow(*cidrs)
    admits(allowed, site.routes)


def test_ipv6_sources(cloud, make):
    """Octavia takes only ranges in the main VIP's family, so the other family is always blocked."""
    (backend,) = make.backends(cloud.web1)
    balancer = make.balancer(
        cloud.front,
        *listeners([backend.member(4), backend.member(6)], [cloud.front.cidr(6)]),
        version=6,
        additional_vips=[{"subnet_id": cloud.front.subnets[4]["id"]}],
    )
    routes = {
        "near": (cloud.near, balancer.vip),
        "far": (cloud.far, balancer.vip),
        "near by IPv4": (cloud.near, balancer.additional_vips[0]),
    }
    admits(["near"], routes)

    for protocol in PROTOCOLS:
        balancer.update(balancer.listener(FILTERED, protocol), allowed_cidrs=[cloud.back.cidr(6)])
    admits(["far"], routes)


def test_a_rename_keeps_the_filter(cloud, site):
    site.allow(cloud.back.cidr())
    allowed = ["far", "far by floating IP"]
    admits(allowed, site.routes)
    balancer = site.balancer
    denied = [(cloud.near, balancer.vip, FILTERED, protocol) for protocol in PROTOCOLS]

    # The requests never pause, so a filter that is lifted and soon repaired shows too.
    with traffic(denied, timeout=0.05) as answers:
        for protocol in PROTOCOLS:
            balancer.update(balancer.listener(FILTERED, protocol), name="renamed")
            balancer.update(balancer.pool(FILTERED, protocol), name="renamed")
        balancer.update(balancer.path, name="renamed")
        admits(allowed, site.routes)

    assert set(answers) == {SILENCE}


def test_an_empty_list_admits_everyone(site):
    site.allow()
    admits(site.routes, site.routes)
    assert ovn.filters(site.balancer.id) == []


def test_direct_traffic_and_probes_are_untouched(cloud, make):
    (backend,) = make.backends(cloud.web1)
    # The listener shares the member's port number, so a filter that ignored addresses would show.
    graph = listener(backend.port, [backend.member()], monitored=True, allowed_cidrs=[NOBODY])
    balancer = make.balancer(cloud.front, graph)

    eventually(lambda: ovn.probed(backend.port), {cloud.web1.address(): "online"})
    for client in (cloud.near, cloud.far):
        served_by("web1", client, cloud.web1.address(), backend.port)
        assert client.ask(balancer.vip, backend.port) == SILENCE


def test_network_without_a_router(cloud, make):
    island = cloud.tenant.network("10.0.3.0/24")
    server, friend, stranger = map(island.machine, ("web-island", "friend", "stranger"))
    (backend,) = make.backends(server)
    balancer = make.balancer(island, *listeners([backend.member()], [f"{friend.address()}/32"]))
    for client in (friend, stranger):
        # Only a router would answer ARP for the VIP, but a client can do without.
        entry = [balancer.vip, "lladdr", server.port["mac_address"], "dev", "eth0"]
        lab.run("ip", "-n", client.namespace, "neigh", "add", *entry)

    admits(["friend"], {"friend": (friend, balancer.vip), "stranger": (stranger, balancer.vip)})


def test_two_tenants_with_the_same_addresses(cloud, make, site):
    twin = Tenant(cloud.public)
    network = twin.network(cloud.front.cidr())
    router = twin.router(network)
    client = network.machine("twin")
    (backend,) = make.backends(network.machine("web-twin"))
    balancer = make.balancer(
        network, *listeners([backend.member()], ["203.0.113.1/32"]), vip_address=site.balancer.vip
    )
    floating_ip = twin.floating_ip(balancer.vip_port)["floating_ip_address"]
    routes = site.routes | {
        "twin to us": (client, site.floating_ip),
        "twin to its own": (client, balancer.vip),
        "outside to the twin's": (cloud.outside, floating_ip),
    }

    # Our private range admits none of the twin's machines, nor does the twin's filter stop ours.
    site.allow(cloud.front.cidr())
    admits(["near", "near by floating IP", "outside to the twin's"], routes)

    site.allow(f"{router.address}/32")
    admits(["twin to us", "outside to the twin's"], routes)


def test_subnet_that_joins_the_router_later(cloud, site):
    site.allow(cloud.front.cidr())
    late = cloud.tenant.network("10.0.4.0/24")
    client = late.machine("late")
    routes = {"late": (client, site.balancer.vip), "by floating IP": (client, site.floating_ip)}

    with traffic([(client, site.balancer.vip, FILTERED, "UDP")], timeout=0.05) as answers:
        cloud.router.join(late)
        admits([], routes)
    assert "web1" not in answers

    site.allow(late.cidr())
    admits(routes, routes)


def test_filter_outlasts_neutrons_sync_tool(cloud, site):
    site.allow(cloud.front.cidr())
    before, allowed = set(ovn.filters(site.balancer.id)), ["near", "near by floating IP"]

    daemon.kill()
    try:
        lab.run(
            "python3",
            "-c",
            "from neutron.cmd.ovn.neutron_ovn_db_sync_util import main; main()",
            f"--config-file={lab.DIRECTORY}/etc/neutron.conf",
            "--ovn-neutron_sync_mode=repair",
            # Where the tool has plugins, ours fails without a daemon, but only after the repair.
            status=1 if importlib.util.find_spec("neutron_lib.ovn") else 0,
            OS_ML2__EXTENSION_DRIVERS="port_security,qos",  # the tool always loads the QoS plugin
        )
        assert ovn.filters(site.balancer.id) == [], "the tool removed nothing"
        if lab.release("python3-neutron") >= (26,):  # Neutron 21 deletes our port groups too
            admits(allowed, site.routes)
    finally:
        daemon.restart()

    eventually(lambda: len(ovn.filters(site.balancer.id)), len(before))
    admits(allowed, site.routes)


def test_filter_follows_a_floating_ip_while_another_provider_has_the_lock(cloud, make):
    (backend,) = make.backends(cloud.web1)
    balancer = make.balancer(cloud.front, *listeners([backend.member()], [NOBODY]))
    with ovn.lock_held_elsewhere():
        floating_ip = cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]
        admits([], {"outside": (cloud.outside, floating_ip)})
