"""SCTP, from machines inside the guests."""

import contextlib
import itertools
from types import SimpleNamespace

import pytest
from conftest import Owner
from stack import bulk, graph, lab, ovn
from stack.balancer import listener
from stack.machine import SILENCE, Backend
from stack.sctp import Peer
from stack.waiting import eventually

pytestmark = pytest.mark.usefixtures("host_agents")
_ports = itertools.count(7000)
BOTH = {"sctp1", "sctp2"}


@pytest.fixture(scope="module")
def peers(cloud):
    with contextlib.ExitStack() as stack:
        def kept(peer):
            return stack.enter_context(contextlib.closing(peer))

        yield SimpleNamespace(
            sctp1=kept(Peer.inside(cloud.front, "sctp1", "compute1")),
            sctp2=kept(Peer.inside(cloud.front, "sctp2", "compute2")),
            far=kept(Peer.inside(cloud.back, "sctp-far", "compute2")),
            outside=kept(Peer.outside("sctp-out", "compute2", "203.0.113.254")),
        )


def serve(cloud, make, peers, **fields):
    """Return a dual-stack load balancer, and each client with the address that it uses."""
    port, members = next(_ports), []
    for peer, version in itertools.product([peers.sctp1, peers.sctp2], (4, 6)):
        assert peer.do("serve", peer.address(version), port) is None
        members.append(Backend(peer, port).member(version, name=f"{peer.name}-{version}"))
    extra = [{"subnet_id": cloud.front.subnets[6]["id"]}]
    entry = listener(80, members, "SCTP")
    balancer = make.balancer(cloud.front, entry, additional_vips=extra, **fields)
    routes = {
        "inside": (peers.far, balancer.vip),
        "IPv6": (peers.far, balancer.additional_vips[0]),
        "outside": (peers.outside, cloud.way_from_outside(balancer).address),
    }
    for client, address in routes.values():
        eventually(lambda: set(client.tally(address, 80, count=6)), BOTH)
    return balancer, routes


@pytest.fixture(scope="module", params=["direct", "proxied"])
def served(request, cloud, peers):
    fields = graph.direct() if request.param == "direct" else {"provider": "ovnlb"}
    with contextlib.closing(Owner()) as make:
        yield serve(cloud, make, peers, **fields)


def test_monitor_finds_the_member_that_does_not_listen(cloud, make, peers):
    port = next(_ports)
    assert peers.sctp2.do("serve", peers.sctp2.address(), port) is None
    members = [Backend(peer, port).member() for peer in (peers.sctp1, peers.sctp2)]
    check = graph.TIMING | {"type": "SCTP", "delay": 3, "timeout": 3}
    entry = graph.front("SCTP", 80, graph.pool("signals", members, "SCTP", healthmonitor=check))
    for fields in (graph.direct(), {"provider": "ovnlb"}):
        balancer = make.balancer(cloud.front, entry, **fields)
        health = {"pool": "DEGRADED", "sctp1": "ERROR", "sctp2": "ONLINE"}
        eventually(lambda: balancer.health(80, "SCTP"), health)
        ovn.settle()
        assert peers.far.tally(balancer.vip, 80, count=6) == {"sctp2": 6}
    eventually(lambda: balancer.api.get(f"{balancer.path}/stats")["total_connections"], 6)


@pytest.mark.parametrize("transfer", ["download", "upload"])
@pytest.mark.parametrize("side", ["inside", "outside"])
def test_ten_megabytes_arrive_whole(served, side, transfer):
    client, address = served[1][side]
    assert client.do(transfer, address, 80, 30 * lab.SLOWNESS) == bulk.DIGEST.decode()


def test_only_allowed_sources_are_answered(cloud, served):
    balancer, routes = served

    def outcomes():
        found = {name: set(c.tally(to, 80, count=1, timeout=1)) for name, (c, to) in routes.items()}
        return {name: "answered" if seen <= BOTH else seen.pop() for name, seen in found.items()}

    for admitted, ranges in [
        (["inside"], [cloud.back.cidr()]),
        (["IPv6", "outside"], [cloud.back.cidr(6), "203.0.113.254/32"]),
        (routes, []),
    ]:
        balancer.update(balancer.listener(80, "SCTP"), allowed_cidrs=ranges)
        ovn.settle()
        eventually(outcomes, {name: "answered" if name in admitted else SILENCE for name in routes})


def test_associations_survive_draining(cloud, make, peers):
    balancer, routes = serve(cloud, make, peers)
    numbers = {name: client.associate("sctp1", to) for name, (client, to) in routes.items()}

    for drained, rest in ("sctp1", "sctp2"), ("sctp2", SILENCE):
        for version in (4, 6):
            member = balancer.member(80, f"{drained}-{version}", "SCTP")
            balancer.update(member, admin_state_up=False)
        ovn.settle()
        client, address = routes["outside"]
        count = 1 if rest == SILENCE else 10
        eventually(lambda: set(client.tally(address, 80, count=count, timeout=1)), {rest})
        answers = {name: routes[name][0].do("ask", n, 20) for name, n in numbers.items()}
        assert answers == dict.fromkeys(routes, "sctp1")
    # The key that keeps those associations must not be a way in.
    assert set(client.tally(address, 65535, count=1, timeout=1)) == {SILENCE}
