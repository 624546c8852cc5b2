"""A member that cannot answer is in ERROR, and gets no connections."""

import time

import pytest
from stack import daemon, hazards, lab, ovn, probing
from stack.balancer import listener, monitor
from stack.flows import Flow
from stack.machine import Backend, Machine
from stack.waiting import eventually, served_by


def time_to_fail(protocol):
    """The longest that the monitor itself takes to find a member dead."""
    settings = monitor(protocol)
    return settings["max_retries_down"] * (settings["delay"] + settings["timeout"])


@pytest.fixture(scope="module")
def quick_host_checks(cloud):
    daemon.restart(host_check_interval=4)
    yield
    daemon.restart()


def test_member_whose_server_is_off_is_out_until_it_starts(cloud, make):
    port = cloud.tenant.create(
        "ports", network_id=cloud.front.id, security_groups=[cloud.tenant.open_group]
    )
    (web1,) = make.backends(cloud.web1)
    late = Backend(Machine("late", port), web1.port)
    members = [web1.member(), late.member()]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    off = {"pool": "DEGRADED", "web1": "ONLINE", "late": "ERROR"}
    assert balancer.health(80) == off
    assert cloud.near.answers(balancer.vip, 80, timeout=5) == {"web1"}

    lab.control("plug", "late", port["id"], "compute2")
    late.start()
    served_by("web1 late", cloud.near, balancer.vip)
    eventually(lambda: set(balancer.health(80).values()), {"ONLINE"})

    late.kill()
    lab.control("unplug", "late")
    eventually(lambda: balancer.health(80), off)
    served_by("web1", cloud.near, balancer.vip)


def test_members_of_a_dead_host_leave_and_return(cloud, make, quick_host_checks):
    backends = make.backends(cloud.web1, cloud.web2)
    members = [backend.member() for backend in backends]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    ovn.wait_for_probes(backends)

    with hazards.dead_host("compute2"):
        dead = {"pool": "DEGRADED", "web1": "ONLINE", "web2": "ERROR"}
        eventually(lambda: balancer.health(80), dead)
        served_by("web1", cloud.near, balancer.vip)
    eventually(lambda: set(balancer.health(80).values()), {"ONLINE"})
    served_by("web1 web2", cloud.near, balancer.vip)


def test_silent_host_keeps_a_pools_last_members(cloud, make, quick_host_checks):
    backends = make.backends(cloud.web2, cloud.web3)
    members = [backend.member() for backend in backends]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    ovn.wait_for_probes(backends)

    with hazards.killed("controller@compute2"):
        eventually(lambda: set(balancer.health(80).values()), {"ERROR"})
        assert cloud.near.answers(balancer.vip, 80, timeout=5) == {"web2", "web3"}
    eventually(lambda: set(balancer.health(80).values()), {"ONLINE"})


def leave(balancer, backend, how, protocol):
    """Take a member away, and return how many seconds its clients may take to follow."""
    if how == "failed":
        backend.kill()
        return time_to_fail(protocol) + 5
    pool = balancer.pool(80, protocol)
    (member,) = balancer.api.get(f"{pool}/members", name=backend.machine.name)
    balancer.remove(f"{pool}/members/{member['id']}")
    return 5


def monitored_pair(cloud, make, protocol, **pool):
    backends = make.backends(cloud.web1, cloud.web2)
    entry = listener(80, [backend.member() for backend in backends], protocol, monitored=True)
    balancer = make.balancer(cloud.front, entry)
    if pool:  # Octavia 11 leaves session persistence out of a full graph
        balancer.update(balancer.pool(80, protocol), **pool)
    floating_ip = cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]
    ovn.wait_for_probes(backends)
    eventually(lambda: probing.is_enforced(balancer) and len(ovn.fronts(balancer.id)), 2)
    ovn.settle()
    return balancer, floating_ip, {backend.machine.name: backend for backend in backends}


@pytest.mark.parametrize("how", ["failed", "deleted"])
def test_sticky_client_leaves_its_member(cloud, make, how):
    sticky = {"type": "SOURCE_IP"}
    balancer, _, backends = monitored_pair(cloud, make, "TCP", session_persistence=sticky)

    def ask():
        return cloud.near.ask(balancer.vip, 80, timeout=0.5)

    eventually(lambda: ask() in backends, True)
    (first,) = {cloud.near.ask(balancer.vip, 80, timeout=5) for _ in range(10)}
    limit = leave(balancer, backends.pop(first), how, "TCP")
    began = time.monotonic()
    (other,) = backends
    eventually(ask, other, timeout=limit)
    print(f"moved after {time.monotonic() - began:.1f} s of {limit}")
    served_by(other, cloud.near, balancer.vip)


@pytest.mark.parametrize("how, inside", [("failed", True), ("deleted", False)])
def test_steady_udp_flow_leaves_its_member(cloud, make, how, inside):
    balancer, floating_ip, backends = monitored_pair(cloud, make, "UDP")
    client, address = (cloud.near, balancer.vip) if inside else (cloud.outside, floating_ip)

    with Flow(client, address, protocol="UDP") as flow:
        eventually(lambda: flow.ask(1) in backends, True)
        limit = leave(balancer, backends.pop(flow.ask()), how, "UDP")
        began = time.monotonic()
        (other,) = backends
        eventually(lambda: flow.ask(0.3), other, timeout=limit)
        print(f"moved after {time.monotonic() - began:.1f} s of {limit}")
        assert {flow.ask() for _ in range(30)} == {other}
