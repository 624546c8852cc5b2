"""UDP through the proxies' kernels."""

import contextlib
import itertools
import socket
from collections import Counter

import pytest
from stack import agents, flows, graph, lab, ovn, proxies
from stack.balancer import monitor
from stack.flows import Flow
from stack.machine import SILENCE, Backend
from stack.waiting import eventually, served_by
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
HEADERS = 28


class Mirror(Backend):
    """Answers with its name, or sends a longer datagram back."""

    def _serve_udp(self, server):
        while (received := server.recvfrom(65535))[1]:
            question, client = received
            server.sendto(question if len(question) > 1 else self.machine.name.encode(), client)


@pytest.fixture(scope="module")
def shy(cloud):
    """Two machines that admit only their own subnet."""
    group = cloud.tenant.create("security-groups", name="own-subnet")["id"]
    for version in (4, 6):
        rule = {"remote_ip_prefix": cloud.back.cidr(version), "ethertype": f"IPv{version}"}
        cloud.tenant.create(
            "security-group-rules", security_group_id=group, direction="ingress", **rule
        )
    return [cloud.back.machine(name, "compute2", security_groups=[group]) for name in ("a", "b")]


def serve(cloud, make, members, listener=None, balancer=None, **pool):
    entry = graph.front(
        "UDP", 80, graph.pool("datagrams", members, "UDP", **pool), **listener or {}
    )
    made = make.balancer(cloud.front, entry, provider="ovnlb", **balancer or {})
    proxies.await_serving(made, 2)
    return made


@contextlib.contextmanager
def opened(client, address, count):
    """Flows that have each asked once, with who answered."""
    with contextlib.ExitStack() as stack:
        each = [stack.enter_context(Flow(client, address, protocol="UDP")) for _ in range(count)]
        yield {flow: flow.ask(timeout=3) for flow in each}


def test_datagrams_of_any_size_from_anywhere_are_served_and_counted(cloud, make, shy):
    members = [each.member(v) for each in make.backends(*shy, kind=Mirror) for v in (4, 6)]
    extra = {"additional_vips": [{"subnet_id": cloud.front.subnets[6]["id"]}]}
    balancer = serve(cloud, make, members, balancer=extra)
    assert proxies.processes() == {}
    outside = cloud.way_from_outside(balancer)
    # "far" is in the members' subnet, to which the proxy has a shorter way than through its front.
    for way in (outside, Way(cloud.near, balancer.vip), Way(cloud.far, balancer.vip)):
        served_by("a b", way.client, way.address, 80, "UDP")
    served_by("a b", cloud.far, balancer.additional_vips[0], 80, "UDP")

    def counted():
        shown = balancer.api.get(f"{balancer.listener(80, 'UDP')}/stats")
        return [shown[name] for name in ("total_connections", "bytes_in", "bytes_out")]

    before = proxies.at_rest(counted)
    mtu = cloud.tenant.neutron.get(f"networks/{cloud.front.id}")["mtu"]
    sizes = [2, 1252, 1400, mtu - HEADERS]
    with outside.client.socket(socket.AF_INET, "UDP") as client:
        client.settimeout(5 * lab.SLOWNESS)
        for size in sizes:
            client.sendto(b"x" * size, (outside.address, 80))
            assert client.recv(65535) == b"x" * size
    sent = sum(sizes) + HEADERS * len(sizes)
    eventually(counted, [before[0] + 1, before[1] + sent, before[2] + sent])


class Witness(Backend):
    """Answers with the port that it has been asked from."""

    def _serve_udp(self, server):
        while client := server.recvfrom(100)[1]:
            server.sendto(str(client[1]).encode(), client)


def test_clients_with_a_low_port_do_not_compete_for_the_low_ones(cloud, make, shy):
    (witness,) = make.backends(shy[0], kind=Witness)
    extra = {"additional_vips": [{"subnet_id": cloud.front.subnets[6]["id"]}]}
    balancer = serve(cloud, make, [witness.member(4), witness.member(6)], balancer=extra)
    vips = {socket.AF_INET: balancer.vip, socket.AF_INET6: balancer.additional_vips[0]}
    for family, vip in vips.items():
        eventually(lambda: cloud.near.ask(vip, 80, "UDP").isdigit(), True)
        with cloud.near.socket(family, "UDP") as client:
            client.settimeout(5 * lab.SLOWNESS)
            client.bind(("", 123))
            client.sendto(b"?", (vip, 80))
            assert int(client.recv(100)) >= 1024


def test_turns_and_remembered_clients_outlast_new_rules(cloud, make, shy):
    members = make.backends(*shy)
    balancer = serve(cloud, make, members)
    address = proxies.of(balancer, cloud.front)[0].address
    ports = itertools.count(81)

    def after_new_rules():
        balancer.add(
            "listeners", loadbalancer_id=balancer.id, protocol="UDP", protocol_port=next(ports)
        )
        return cloud.near.ask(address, 80, "UDP", timeout=5)

    assert sorted(after_new_rules() for _ in range(4)) == list("aabb")
    balancer.update(balancer.pool(80, "UDP"), session_persistence={"type": "SOURCE_IP"})
    assert len({after_new_rules() for _ in range(3)}) == 1


def test_steady_flows_leave_a_dead_member(cloud, make, shy):
    first, second = make.backends(*shy)
    balancer = serve(cloud, make, [first, second], healthmonitor=monitor("UDP"))
    way = cloud.way_from_outside(balancer)
    served_by("a b", way.client, way.address, 80, "UDP")
    with flows.busy("a", way) as answered:
        first.kill()
        eventually(answered, {"b"})
    eventually(
        lambda: balancer.health(80, "UDP"), {"pool": "DEGRADED", "a": "ERROR", "b": "ONLINE"}
    )
    first.start()
    served_by("a b", way.client, way.address, 80, "UDP")


def test_weights_limit_and_least_connections(cloud, make, shy):
    first, second = make.backends(*shy)
    members = [first.member(weight=3), second.member()]
    balancer = serve(cloud, make, members, listener={"connection_limit": 16})
    with opened(cloud.near, balancer.vip, 8) as weighted:
        assert Counter(weighted.values()) == {"a": 6, "b": 2}

        balancer.update(balancer.member(80, "a", "UDP"), weight=1)
        balancer.update(balancer.pool(80, "UDP"), lb_algorithm="LEAST_CONNECTIONS")
        eventually(lambda: balancer.api.get(f"{balancer.path}/stats")["active_connections"], 8)
        with opened(cloud.near, balancer.vip, 10) as least:
            assert list(least.values())[:4] == ["b"] * 4
            assert Counter(least.values()) == {"a": 2, "b": 6, SILENCE: 2}
        assert {flow: flow.ask() for flow in weighted} == weighted


def test_flows_that_have_moved_count_for_their_new_member(cloud, make, shy):
    balancer = serve(cloud, make, make.backends(*shy), algorithm="LEAST_CONNECTIONS")
    address, first = proxies.of(balancer, cloud.front)[0].address, balancer.member(80, "a", "UDP")
    with opened(cloud.near, address, 8) as steady:
        assert set(steady.values()) == {"a", "b"}
        balancer.update(first, admin_state_up=False)
        assert {flow.ask() for flow in steady} == {"b"}
        balancer.update(first, admin_state_up=True)
        proxies.at_rest(lambda: balancer.api.get(f"{balancer.path}/stats"))
        with opened(cloud.near, address, 6) as later:
            assert set(later.values()) == {"a"}


def test_persistence_with_its_granularity_and_timeout(cloud, make, shy):
    sticky = {"type": "SOURCE_IP", "persistence_timeout": 600}
    balancer = serve(cloud, make, make.backends(*shy), session_persistence=sticky)
    clients, pool = [cloud.near, cloud.web1, cloud.web2, cloud.web3], balancer.pool(80, "UDP")

    def members():
        return [frozenset(each.tally(balancer.vip, 80, "UDP", 6, timeout=5)) for each in clients]

    for client in clients:  # Two first datagrams at once could each choose.
        client.ask(balancer.vip, 80, "UDP", timeout=5)
    assert set(members()) == {frozenset("a"), frozenset("b")}

    balancer.update(pool, session_persistence=sticky | {"persistence_granularity": "255.255.255.0"})
    ovn.settle()
    chosen = cloud.near.ask(balancer.vip, 80, "UDP", timeout=5)
    assert set(members()) == {frozenset(chosen)}

    balancer.update(balancer.member(80, chosen, "UDP"), admin_state_up=False)
    assert set(members()) == {frozenset("ab") - {chosen}}
    balancer.update(balancer.member(80, chosen, "UDP"), admin_state_up=True)
    assert set(members()) == {frozenset("ab") - {chosen}}

    brief = sticky | {"persistence_granularity": "255.255.255.0", "persistence_timeout": 1}
    balancer.update(pool, session_persistence=brief)
    eventually(lambda: cloud.near.ask(balancer.vip, 80, "UDP"), chosen, interval=1.5)


def test_own_addresses_are_filtered_and_flows_outlast_a_restart_and_a_change(cloud, make, shy):
    members = make.backends(*shy)
    allowed = {"allowed_cidrs": [f"{cloud.near.address()}/32", "192.0.2.0/24"]}
    balancer = serve(cloud, make, members, listener=allowed)
    for proxy in proxies.of(balancer, cloud.front):
        assert cloud.near.answers(proxy.address, 80, "UDP", timeout=5) == {"a", "b"}
        assert cloud.web1.ask(proxy.address, 80, "UDP") == SILENCE

    with opened(cloud.near, balancer.vip, 4) as before:
        lab.control("restart", "host-agent@compute1")
        agents.await_live(*agents.HOSTS)
        web = graph.pool("web", [], loadbalancer_id=balancer.id)
        del web["members"]
        balancer.add("pools", **web)
        eventually(lambda: len(proxies.processes()), 4)
        assert {flow: flow.ask() for flow in before} == before
