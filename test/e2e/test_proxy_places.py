"""Proxies behind VIPs of other kinds."""

from types import SimpleNamespace

import pytest
from stack.graph import http, pool
from stack.rest import neutron, octavia
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")


def test_ipv6_vip_with_ipv4_members(cloud, make):
    web = pool("web", make.sites(cloud.web1, cloud.web2))
    balancer = make.balancer(cloud.front, http(80, web), version=6, provider="ovnlb")

    for client in (cloud.near, cloud.far):
        way = Way(client, balancer.vip)
        way.served_by("web1 web2", 80)
        assert way.get(80).seen["headers"]["x-forwarded-for"] == client.address(6)


def test_vip_on_a_provider_network(cloud, make):
    (subnet,) = neutron.get("subnets", network_id=cloud.public)
    # Neutron 21 shows that subnet only to an admin, who therefore acts for the tenant.
    public = SimpleNamespace(subnets={4: subnet}, tenant=SimpleNamespace(octavia=octavia))
    web = pool("web", make.sites(cloud.web1, cloud.web2))
    balancer = make.balancer(public, http(80, web), provider="ovnlb", project_id=cloud.tenant.id)

    way = Way(cloud.outside, balancer.vip)
    way.served_by("web1 web2", 80)
    assert way.get(80).seen["headers"]["x-forwarded-for"] == cloud.outside.address()
