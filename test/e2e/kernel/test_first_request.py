"""A proxy serves on the kernel's datapath. This needs only compute1 to be a guest."""

import pytest
from stack import graph, lab, proxies
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")


def test_http_passes_the_proxy_of_a_guest(cloud, make):
    assert "system@ovs-system" in lab.on("compute1", "ovs-appctl", "dpif/show")
    web = graph.pool("web", make.sites(cloud.web1))
    balancer = make.balancer(cloud.front, graph.http(80, web), provider="ovnlb")
    proxies.await_hosts(balancer, cloud.front, "compute1", "gateway")
    on_the_guest, _ = proxies.of(balancer, cloud.front)

    # The member sees the address of the proxy that carried the request.
    for way in (Way(cloud.near, balancer.vip), cloud.way_from_outside(balancer)):
        eventually(lambda: way.get(80, timeout=2).seen.get("peer"), on_the_guest.address)
