"""Packets reach the members, from wherever the client is, on Geneve and on VLAN networks."""

import pytest
from stack import lab
from stack.balancer import listener
from stack.waiting import eventually, served_by

protocols = pytest.mark.parametrize("protocol", ["TCP", "UDP"])


@pytest.fixture(scope="module")
def cloud(any_cloud):
    return any_cloud


@pytest.fixture(scope="module")
def balancer(cloud, make_shared):
    """Both families and protocols; the member "far" is behind the router."""
    backends = make_shared.backends(cloud.web1, cloud.far)
    members = [backend.member(version) for backend in backends for version in (4, 6)]
    return make_shared.balancer(
        cloud.front,
        listener(80, members, "TCP"),
        listener(80, members, "UDP"),
        additional_vips=[{"subnet_id": cloud.front.subnets[6]["id"]}],
    )


@pytest.fixture(scope="module")
def floating_ip(cloud, balancer):
    return cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]


@protocols
def test_client_on_the_same_network(cloud, balancer, protocol):
    for client in (cloud.near, cloud.web3):  # one on each compute chassis
        served_by("web1 far", client, balancer.vip, 80, protocol)


@protocols
def test_routed_client_that_is_also_a_member(cloud, balancer, protocol):
    served_by("web1 far", cloud.far, balancer.vip, 80, protocol)


@protocols
def test_ipv6(cloud, balancer, protocol):
    for client in (cloud.near, cloud.far):
        served_by("web1 far", client, balancer.additional_vips[0], 80, protocol)


@protocols
def test_floating_ip(cloud, floating_ip, protocol):
    served_by("web1 far", cloud.outside, floating_ip, 80, protocol)


def test_source_ip_algorithm_keeps_a_client_on_one_member(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members, algorithm="SOURCE_IP"))

    eventually(lambda: cloud.near.answers(balancer.vip, 80) in ({"web1"}, {"web2"}), True)

    balancer.update(balancer.pool(80), lb_algorithm="SOURCE_IP_PORT")
    served_by("web1 web2", cloud.near, balancer.vip)


@pytest.mark.skipif(lab.release("ovn-central") < (25, 3), reason="OVN cannot hash IPv6 addresses")
def test_source_ip_algorithm_spreads_ipv6_clients(cloud, make):
    """Twenty clients all get the same one of two members with a chance of 2e-6."""
    crowd = cloud.front.machine("crowd", port_security_enabled=False, security_groups=[])
    sources = [f"fd00:1::1:{host}" for host in range(20)]
    for source in sources:
        lab.run("ip", "-n", crowd.namespace, "addr", "add", f"{source}/64", "dev", "eth0")
    members = [backend.member(6) for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members, algorithm="SOURCE_IP"), version=6)

    def answers_of(source):
        return frozenset(crowd.ask(balancer.vip, 80, source=source) for _ in range(4))

    eventually(lambda: set(map(answers_of, sources)), {frozenset({"web1"}), frozenset({"web2"})})
