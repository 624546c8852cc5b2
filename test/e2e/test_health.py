"""Health monitors, with OVN's real probes."""

import pytest
from stack import ovn
from stack.balancer import listener
from stack.machine import SILENCE
from stack.rest import neutron, octavia
from stack.waiting import eventually, served_by

HEALTHY = {"pool": "ONLINE", "web1": "ONLINE", "far": "ONLINE"}
DEGRADED = {"pool": "DEGRADED", "web1": "ONLINE", "far": "ERROR"}


@pytest.mark.parametrize("protocol, version", [("TCP", 4), ("UDP", 4), ("TCP", 6)])
def test_killed_backend_leaves_and_comes_back(cloud, make, protocol, version):
    _, far = backends = make.backends(cloud.web1, cloud.far)
    members = [backend.member(version) for backend in backends]
    balancer = make.balancer(
        cloud.front, listener(80, members, protocol, monitored=True), version=version
    )
    routes = [(cloud.near, balancer.vip)]
    if version == 4:
        floating_ip = cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]
        routes.append((cloud.outside, floating_ip))

    def expect(health, names):
        eventually(lambda: balancer.health(80, protocol), health)
        eventually(lambda: octavia.get(balancer.path)["operating_status"], health["pool"])
        for client, address in routes:
            served_by(names, client, address, 80, protocol)

    ovn.wait_for_probes(backends, version)
    expect(HEALTHY, "web1 far")
    far.kill()
    expect(DEGRADED, "web1")
    far.start()
    expect(HEALTHY, "web1 far")


def test_monitored_balancer_serves_again_after_being_disabled(cloud, make):
    backends = make.backends(cloud.web1, cloud.far)
    members = [backend.member() for backend in backends]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    ovn.wait_for_probes(backends)

    balancer.update(balancer.path, admin_state_up=False)
    eventually(lambda: ovn.probed(backends[0].port), {})
    served_by(SILENCE, cloud.near, balancer.vip)

    balancer.update(balancer.path, admin_state_up=True)
    ovn.wait_for_probes(backends)
    served_by("web1 far", cloud.near, balancer.vip)
    eventually(lambda: balancer.health(80), HEALTHY)


def test_member_without_a_port_does_not_stop_the_others(cloud, make):
    backends = make.backends(cloud.web1, cloud.far)
    ghost = backends[0].member(name="ghost", address=cloud.front.unused_address())
    members = [ghost, *(backend.member() for backend in backends)]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))

    ovn.wait_for_probes(backends)
    eventually(lambda: balancer.health(80), HEALTHY | {"pool": "DEGRADED", "ghost": "ERROR"})
    served_by("web1 far", cloud.near, balancer.vip)


def test_member_whose_addresses_ovn_does_not_know_gets_traffic(cloud, make):
    """Neutron leaves them out for a port with neither port security nor DHCP."""
    unsecured = cloud.front.unsecured_machine("unsecured")
    members = [backend.member() for backend in make.backends(cloud.web1, unsecured)]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))

    served_by("web1 unsecured", cloud.near, balancer.vip)
    expected = {"pool": "ONLINE", "web1": "ONLINE", "unsecured": "NO_MONITOR"}
    eventually(lambda: balancer.health(80), expected)


def test_deleted_probe_port_costs_no_member_its_health(cloud, make):
    network = cloud.tenant.network("10.0.44.0/24")
    cloud.router.join(network)
    (backend,) = make.backends(network.machine("probed"))
    balancer = make.balancer(cloud.front, listener(80, [backend.member()], monitored=True))
    name = f"ovn-lb-hm-{network.subnets[4]['id']}"

    neutron.delete(f"ports/{neutron.get('ports', name=name)[0]['id']}")
    eventually(lambda: len(neutron.get("ports", name=name)), 1)
    ovn.settle()

    backend.kill()
    eventually(balancer.operating_status, "ERROR")
    backend.machine.forget_neighbours()
    backend.start()
    eventually(balancer.operating_status, "ONLINE")
