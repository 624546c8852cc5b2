"""The Neutron ports that ovnlb makes: whose they are, and when they go."""

from stack import ovn
from stack.balancer import listener
from stack.rest import keystone, neutron
from stack.waiting import eventually, served_by


def test_probe_port_counts_against_the_members_project(cloud, make):
    network = cloud.tenant.network("10.0.5.0/24")
    cloud.router.join(network)
    backends = make.backends(network.machine("probed"))
    balancer = make.balancer(cloud.front, listener(80, [backends[0].member()], monitored=True))

    ovn.wait_for_probes(backends)
    served_by("probed", cloud.near, balancer.vip)
    (probe_port,) = neutron.get("ports", name=f"ovn-lb-hm-{network.subnets[4]['id']}")
    assert probe_port["project_id"] == cloud.tenant.id
    (service,) = keystone.get("projects", name="service")
    assert neutron.get("ports", project_id=service["id"]) == []


def test_networks_can_be_deleted_as_soon_as_their_balancer_is(cloud, make):
    networks = [cloud.tenant.network(f"10.1.{index}.0/24") for index in range(3)]
    members = [
        {
            "address": network.unused_address(),
            "subnet_id": network.subnets[4]["id"],
            "protocol_port": 8080,
        }
        for network in networks
    ]
    balancer = make.balancer(networks[0], listener(80, members, monitored=True))

    def ports():
        found = neutron.get("ports", network_id=[network.id for network in networks])
        return [port["name"][:9] for port in found]

    assert sorted(ports()) == ["ovn-lb-hm"] * 3 + ["ovn-lb-vi"]

    # On most controllers of a real cloud, the daemon that gets a request does not hold the lock.
    with ovn.lock_held_elsewhere():
        balancer.delete()

        assert ports() == []
        for network in networks:
            cloud.tenant.neutron.delete(f"networks/{network.id}")


def test_same_network_clients_are_served_whatever_ignore_lsp_down_becomes(cloud, make):
    (backend,) = make.backends(cloud.web1)

    def owner():
        return neutron.get(f"ports/{balancer.vip_port}")["device_owner"]

    def answers_to_a_new_client():
        cloud.near.forget_neighbours()
        return cloud.near.answers(balancer.vip, 80)

    with ovn.global_option("ignore_lsp_down", "false"):
        balancer = make.balancer(cloud.front, listener(80, [backend.member()]))
        eventually(owner, "ovn-lb:vip", timeout=60)
        eventually(answers_to_a_new_client, {"web1"})

        with ovn.global_option("ignore_lsp_down", "true"):
            eventually(answers_to_a_new_client, {"web1"}, timeout=60)
            assert owner() == ""
