"""Changes lose no connection that could have been served."""

import contextlib

import pytest
from stack import daemon, flows, hazards, ovn, probing
from stack.balancer import listener
from stack.flows import Flow, PatientBackend
from stack.machine import SILENCE
from stack.waiting import eventually, served_by
from stack.web import Way


@pytest.fixture
def patient_backends(cloud):
    backends = [PatientBackend(machine, 7999) for machine in (cloud.web1, cloud.web2)]
    for backend in backends:
        backend.start()
    yield backends
    for backend in backends:
        backend.kill()


def connect_to(name, stack, client, address):
    """Open connections until one reaches that member."""
    for _ in range(40):
        flow = stack.enter_context(Flow(client, address))
        if flow.ask() == name:
            return flow
    raise AssertionError(f"no connection reached {name}")


@pytest.mark.parametrize("change", [{"weight": 0}, {"admin_state_up": False}], ids=str)
def test_connections_survive_draining(cloud, make, patient_backends, change):
    members = [backend.member() for backend in patient_backends]
    balancer = make.balancer(cloud.front, listener(80, members))
    floating_ip = cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]
    served_by("web1 web2", cloud.outside, floating_ip)

    with contextlib.ExitStack() as stack:
        routes = [(cloud.outside, floating_ip), (cloud.far, balancer.vip)]
        names = ["web1", "web2"]
        flows = [connect_to(name, stack, *route) for route in routes for name in names]
        for drained, rest in ("web1", "web2"), ("web2", SILENCE):
            balancer.update(balancer.member(80, drained), **change)
            ovn.settle()
            timeout = 1 if rest == SILENCE else 5
            assert set(cloud.outside.tally(floating_ip, 80, count=15, timeout=timeout)) == {rest}
            assert [flow.ask() for flow in flows] == names * len(routes)
        # The key that keeps those connections must not be a way in.
        assert [client.ask(address, 65535) for client, address in routes] == [SILENCE] * 2


@pytest.mark.parametrize("ovn_release", ["installed", "next"])
def test_first_monitor_of_a_subnet_loses_no_request(cloud, make, ovn_release):
    network = cloud.tenant.network(f"10.0.{20 + (ovn_release == 'next')}.0/24")
    cloud.router.join(network)
    backends = make.backends(network.machine("fresh1"), network.machine("fresh2"))
    balancer = make.balancer(cloud.front, listener(80, [backend.member() for backend in backends]))
    served_by("fresh1 fresh2", cloud.near, balancer.vip)
    probing.make_probe_port(network)

    with hazards.probes_start_offline() if ovn_release == "next" else contextlib.nullcontext():
        answers = probing.answers_while_adding_monitor(
            balancer, cloud.near, backends, delay=3, max_retries=3
        )
    assert set(answers) == {"fresh1", "fresh2"}, answers
    assert set(balancer.health(80).values()) == {"ONLINE"}
    assert probing.auxiliary_rows(balancer.id) == []


def test_backup_is_probed_while_idle_and_takes_over_at_once(cloud, make):
    primary, backup = backends = make.backends(cloud.web1, cloud.web2)
    entry = listener(80, [primary.member(), backup.member(backup=True)], monitored=True)
    # A backup that was probed only from the switch on would take 9 s more to count as online.
    entry["default_pool"]["healthmonitor"] |= {"max_retries": 10}
    with hazards.probes_start_offline():
        balancer = make.balancer(cloud.front, entry)
        ovn.wait_for_probes(backends)
        assert cloud.near.answers(balancer.vip, 80, timeout=5) == {"web1"}

        primary.kill()
        eventually(lambda: balancer.health(80)["web1"], "ERROR")
        ovn.settle()
        assert cloud.near.answers(balancer.vip, 80, timeout=5) == {"web2"}
        assert balancer.health(80)["web2"] == "ONLINE"


def test_member_that_cannot_be_probed_serves_when_probes_start_offline(cloud, make):
    bare = cloud.front.unsecured_machine("bare")
    web1, _ = backends = make.backends(cloud.web1, bare)
    entry = listener(80, [backend.member() for backend in backends], monitored=True)
    with hazards.probes_start_offline():
        balancer = make.balancer(cloud.front, entry)
        trial = f"ovnlb-{balancer.id}_trial-tcp"
        eventually(lambda: trial in probing.auxiliary_rows(balancer.id), False)
        ovn.settle()
        served_by("web1 bare", cloud.near, balancer.vip)

        web1.kill()
        eventually(lambda: balancer.api.get(balancer.path)["operating_status"], "DEGRADED")
        served_by("bare", cloud.near, balancer.vip)


def test_preparing_a_rollback_leaves_plain_rows_that_serve(cloud, make):
    failed, _ = backends = make.backends(cloud.web1, cloud.web2)
    entry = listener(80, [backend.member() for backend in backends], "UDP", monitored=True)
    balancer = make.balancer(cloud.front, entry)
    failed.kill()
    eventually(lambda: probing.auxiliary_rows(balancer.id), [f"ovnlb-{balancer.id}_probe-udp"])

    try:
        assert "deleted" not in daemon.command("prepare-rollback")
        assert probing.auxiliary_rows() == []
        daemon.kill()
        failed.start()
        served_by("web1 web2", cloud.near, balancer.vip, protocol="UDP")
    finally:
        daemon.command("prepare-rollback", "--cancel")
        daemon.restart()


def test_steady_flows_that_came_before_their_listener_are_served(cloud, make):
    """Connection tracking has them as flows that nothing translates."""
    members = [backend.member(v) for backend in make.backends(cloud.web2) for v in (4, 6)]
    extra = [{"subnet_id": cloud.front.subnets[6]["id"]}]
    balancer = make.balancer(cloud.front, additional_vips=extra)
    vips = [balancer.vip, *balancer.additional_vips]
    ways = [Way(client, vip) for client in (cloud.near, cloud.far) for vip in vips]
    with flows.steady([*ways, cloud.way_from_outside(balancer)]) as answered:
        eventually(answered, {SILENCE})
        own = {"protocol": "UDP", "loadbalancer_id": balancer.id}
        pool = balancer.add("pools", lb_algorithm="SOURCE_IP_PORT", **own)
        balancer.set_members(pool, members)
        balancer.add("listeners", protocol_port=80, default_pool_id=pool.partition("/")[2], **own)
        eventually(answered, {"web2"})

        balancer.update(balancer.path, admin_state_up=False)
        eventually(answered, {SILENCE})
        balancer.update(balancer.path, admin_state_up=True)
        eventually(answered, {"web2"})
