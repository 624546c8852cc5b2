"""New VIPs and probe ports at addresses that machines remember."""

import pytest
from stack import agents, lab, ovn
from stack.balancer import listener
from stack.rest import neutron
from stack.waiting import eventually, served_by

pytestmark = pytest.mark.usefixtures("host_agents")


@pytest.fixture(scope="module")
def network(cloud):
    network = cloud.tenant.network("10.0.42.0/24", "fd00:42::/64")
    cloud.router.join(network)
    return network


@pytest.fixture(scope="module")
def elephant(network):
    """A machine that never forgets a neighbour by itself."""
    machine = network.machine("elephant", "compute2")
    settings = [f"net.ipv{each}.neigh.eth0.delay_first_probe_time=3600" for each in (4, 6)]
    lab.run("ip", "netns", "exec", machine.namespace, "sysctl", "-w", *settings)
    return machine


def vacate(network, make, version, rememberer):
    """Return the address of a deleted port to which a machine has talked."""
    (gone,) = make.backends(network.machine("gone"))
    address = gone.machine.address(version)
    served_by("gone", rememberer, address, gone.port)
    lab.control("unplug", gone.machine.namespace)
    neutron.delete(f"ports/{gone.machine.port['id']}")
    return address


def leftovers():
    ports = ovn.nbctl("--bare", "--columns=name", "list", "Logical_Switch_Port").split()
    return [name for name in [*ports, *agents.namespaces()] if "announcement" in name]


@pytest.mark.parametrize("version", [4, 6])
def test_vip_at_the_address_of_a_deleted_port(cloud, make, network, elephant, version):
    address = vacate(network, make, version, elephant)
    members = [make.backends(cloud.web2)[0].member(version)]
    make.balancer(network, listener(80, members), version=version, vip_address=address)
    served_by("web2", elephant, address)
    eventually(leftovers, [], timeout=60)


def test_probe_port_at_the_address_of_a_deleted_port(cloud, make, network, elephant):
    address = vacate(network, make, 4, elephant)
    only = {"allocation_pools": [{"start": address, "end": address}]}
    cloud.tenant.neutron.update(f"subnets/{network.subnets[4]['id']}", **only)
    members = [make.backends(elephant)[0].member()]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    assert address in ovn.nbctl("get", "Load_Balancer", balancer.id, "ip_port_mappings")
    eventually(lambda: balancer.health(80)["elephant"], "ONLINE")
    served_by("elephant", cloud.near, balancer.vip)
