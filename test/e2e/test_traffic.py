"""Packets reach the members, from wherever the client is."""

import pytest
from stack.balancer import listener
from stack.waiting import eventually, served_by

protocols = pytest.mark.parametrize("protocol", ["TCP", "UDP"])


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
    served_by("web1 far", cloud.near, balancer.vip, 80, protocol)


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
