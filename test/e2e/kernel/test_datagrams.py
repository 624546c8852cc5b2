"""Packets that travel in fragments, and flows that never pause."""

import pytest
from stack import bulk, flows, fragments, graph, lab, ovn
from stack.balancer import listener
from stack.machine import SILENCE
from stack.rest import neutron
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
PORT = 53


@pytest.fixture(scope="module")
def store(cloud, make_shared):
    return make_shared.backends(cloud.web2, kind=bulk.Store)[0]


@pytest.fixture(scope="module")
def balancer(cloud, make_shared, store):
    members = [store.member(4), store.member(6)]
    return make_shared.balancer(
        cloud.front,
        listener(PORT, members, "UDP"),
        listener(PORT, members, "TCP"),
        additional_vips=[{"subnet_id": cloud.front.subnets[6]["id"]}],
        **graph.direct(),
    )


@pytest.fixture(scope="module")
def routed_ipv6(cloud):
    """The machine outside reaches the front network through the router's gateway, without NAT."""
    if not neutron.get("subnets", network_id=cloud.public, ip_version=6):
        fields = {"cidr": "fd00:ff::/64", "gateway_ip": "fd00:ff::1", "enable_dhcp": False}
        neutron.create("subnets", network_id=cloud.public, ip_version=6, **fields)
    eventually(lambda: bool(cloud.router.gateway_address(6)), True)
    ip = ["ip", "-n", cloud.outside.namespace]
    lab.run(*ip, "addr", "replace", "fd00:ff::1/64", "dev", "eth0", "nodad")
    lab.run(*ip, "route", "replace", cloud.front.cidr(6), "via", cloud.router.gateway_address(6))


@pytest.fixture(scope="module")
def ways(cloud, balancer, routed_ipv6):
    return {
        "inside": Way(cloud.near, balancer.vip),
        "outside": cloud.way_from_outside(balancer),
        "outside by IPv6": Way(cloud.outside, balancer.additional_vips[0]),
    }


@pytest.mark.parametrize("name", ["inside", "outside", "outside by IPv6"])
def test_large_datagram_passes(ways, name):
    """The tenant's MTU is 1,442. A datagram may be lost while its sender learns that."""
    for size in (1000, 1472, 4000):
        eventually(lambda: bulk.echo(ways[name], PORT, size), size, timeout=10)


@pytest.mark.parametrize("protocol", ["UDP", "TCP"])
def test_fragments_obey_the_filter(cloud, balancer, ways, protocol):
    def passes(name):
        if protocol == "TCP":
            return fragments.is_accepted(ways[name], PORT)
        return bulk.echo(ways[name], PORT, 4000) != SILENCE

    def allow(*ranges):
        balancer.update(balancer.listener(PORT, protocol), allowed_cidrs=ranges)
        ovn.settle()

    names = list(ways) if protocol == "UDP" else ["inside", "outside"]
    try:
        allow(cloud.front.cidr(), "203.0.113.1/32", "fd00:ff::1/128")
        eventually(lambda: list(filter(passes, names)), names, timeout=10)
        allow("192.0.2.0/24", "2001:db8::/32")
        eventually(lambda: list(filter(passes, names)), [], timeout=5)
    finally:
        allow()


def test_member_keeps_its_own_ways_in_and_out(cloud, make, store, ways):
    """The gateway now looks at all that the member sends, and must translate the rest as before."""
    (outsider,) = make.sites(cloud.outside)
    outwards = Way(store.machine, cloud.outside.address())
    eventually(lambda: bulk.echo(ways["outside"], PORT, 4000), 4000, timeout=10)
    assert outwards.get(outsider.port).seen["peer"] == cloud.router.address

    own = cloud.tenant.floating_ip(store.machine.port["id"])
    try:
        address = own["floating_ip_address"]
        eventually(lambda: outwards.get(outsider.port, timeout=1).seen.get("peer"), address)
        Way(cloud.outside, address).served_by("web2", store.port)
        eventually(lambda: bulk.echo(ways["outside"], PORT, 4000), 4000, timeout=10)
    finally:
        cloud.tenant.neutron.delete(f"floatingips/{own['id']}")


@pytest.mark.parametrize("side", ["inside", "outside"])
def test_busy_flows_leave_a_deleted_member(cloud, make, side):
    """The flows are young, so the kernel still has the rule that chose their member."""
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members, "UDP"))
    way = Way(cloud.near, balancer.vip) if side == "inside" else cloud.way_from_outside(balancer)
    leaving = balancer.member(80, "web2", "UDP")

    with flows.busy("web2", way) as last_answers:
        balancer.remove(leaving)
        ovn.settle()
        eventually(last_answers, {"web1"}, timeout=10)
