"""Members serve wherever they are."""

from types import SimpleNamespace

import pytest
from stack import hazards, ovn
from stack.balancer import listener
from stack.rest import Refused, neutron, octavia
from stack.waiting import eventually, served_by


@pytest.mark.parametrize("named", ["the VIP's subnet", "no subnet"])
def test_member_on_another_network_of_the_router_is_found(cloud, make, named):
    web1, far = backends = make.backends(cloud.web1, cloud.far)
    balancer = make.balancer(cloud.front, listener(80, [web1.member()], monitored=True))
    member = far.member(subnet_id=web1.member()["subnet_id"])
    if named == "no subnet":
        del member["subnet_id"]
        with pytest.raises(Refused, match="501.*needs a subnet_id"):
            nobody = member | {"address": cloud.back.unused_address()}
            balancer.add(f"{balancer.pool(80)}/members", **nobody)
    balancer.add(f"{balancer.pool(80)}/members", **member)

    eventually(lambda: set(ovn.probed(far.port).values()), {"online"}, timeout=90)
    ovn.wait_for_probes(backends)
    served_by("web1 far", cloud.near, balancer.vip)
    far.kill()
    eventually(lambda: balancer.health(80), {"pool": "DEGRADED", "web1": "ONLINE", "far": "ERROR"})
    served_by("web1", cloud.near, balancer.vip)


def test_only_its_own_router_answers_for_the_floating_ip(cloud, make):
    """The member has its gateway on the VIP's router, and a second router is on its subnet too."""
    network = cloud.tenant.network("10.0.30.0/24")
    cloud.router.join(network)
    second = cloud.tenant.create("routers", external_gateway_info={"network_id": cloud.public})
    port = cloud.tenant.create("ports", network_id=network.id)
    path = f"routers/{second['id']}/add_router_interface"
    cloud.tenant.neutron.request("PUT", path, {"port_id": port["id"]})
    backends = make.backends(cloud.web1, network.machine("beyond", "compute2"))
    balancer = make.balancer(cloud.front, listener(80, [backend.member() for backend in backends]))
    floating_ip = cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]
    served_by("web1 beyond", cloud.outside, floating_ip)

    with hazards.killed("controller@gateway"):
        pass
    cloud.outside.forget_neighbours()
    served_by("web1 beyond", cloud.outside, floating_ip)
    # Which of two routers answers is a matter of chance, so packets alone would pass half the time.
    assert floating_ip not in ovn.nbctl("lr-lb-list", f"neutron-{second['id']}")


def test_provider_vip_reaches_a_member_that_has_a_floating_ip(cloud, make):
    machine = cloud.front.machine("floater", "compute2")
    cloud.tenant.floating_ip(machine.port["id"])
    members = [backend.member() for backend in make.backends(cloud.web1, machine)]
    (subnet,) = neutron.get("subnets", network_id=cloud.public)
    # Neutron 21 shows that subnet only to an admin, who therefore acts for the tenant.
    public = SimpleNamespace(subnets={4: subnet}, tenant=SimpleNamespace(octavia=octavia))
    balancer = make.balancer(public, listener(80, members), project_id=cloud.tenant.id)

    served_by("web1 floater", cloud.outside, balancer.vip)
