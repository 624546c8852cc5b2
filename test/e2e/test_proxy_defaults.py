"""What a plan that was written for an amphora expects without saying so."""

import pytest
from stack import graph, lab, pki
from stack.machine import Machine
from stack.waiting import eventually, served_by
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")


def test_members_that_admit_only_their_subnet_serve_outside_clients(cloud, make):
    group = cloud.tenant.create("security-groups", name="own-subnet")["id"]
    rule = {"direction": "ingress", "remote_ip_prefix": cloud.back.cidr()}
    cloud.tenant.create("security-group-rules", security_group_id=group, **rule)
    members = make.backends(cloud.back.machine("shy", "compute2", security_groups=[group]))
    pool = graph.pool("database", members, "TCP", "LEAST_CONNECTIONS")
    limits = {"connection_limit": 200, "timeout_member_connect": 3000}
    balancer = make.balancer(
        cloud.front, graph.front("TCP", 5432, pool, **limits), provider="ovnlb"
    )
    served_by("shy", cloud.outside, cloud.way_from_outside(balancer).address, 5432)


def test_ipv6_vip_before_ipv4_members(cloud, make):
    listener = graph.front("TCP", 80, graph.pool("web", make.backends(cloud.web1), "TCP"))
    balancer = make.balancer(cloud.front, listener, version=6, provider="ovnlb")
    served_by("web1", cloud.near, balancer.vip)


def test_clients_and_members_behind_a_subnets_host_route(cloud, make):
    """The machine "vpn" stands for a gateway, and has an address of the network behind it."""
    network, remote = cloud.tenant.network("10.0.61.0/24"), "192.168.77.5"
    cloud.router.join(network)
    vpn = network.machine(
        "vpn", "compute2", allowed_address_pairs=[{"ip_address": "192.168.77.0/24"}]
    )
    lab.run("ip", "-n", vpn.namespace, "address", "add", f"{remote}/32", "dev", "lo")
    subnet = network.subnets[4]["id"]
    (backend,) = make.backends(vpn)
    pool = graph.pool("remote", [backend.member(address=remote)], "TCP")
    balancer = make.balancer(network, graph.front("TCP", 80, pool), provider="ovnlb")
    client = Machine("vpn")
    assert client.ask(balancer.vip, 80, source=remote) != "vpn"

    route = {"destination": "192.168.77.0/24", "nexthop": vpn.address()}
    cloud.tenant.neutron.update(f"subnets/{subnet}", host_routes=[route])
    eventually(
        lambda: {client.ask(balancer.vip, 80, source=remote) for _ in range(10)}, {"vpn"}, 90
    )


def test_member_whose_certificate_lacks_the_clients_name_shows_error(cloud, make):
    authority = pki.Certificate("authority")
    sites = make.sites(cloud.web1, tls=pki.server(authority.issue("internal.example")))
    pool = graph.pool("web", sites, healthmonitor=graph.http_monitor(type="HTTPS"))
    listener = graph.https(443, pool, authority.issue("shop.example"))
    balancer = make.balancer(cloud.front, listener, provider="ovnlb")
    balancer.update(balancer.pool(443), tls_enabled=True, ca_tls_container_ref=authority.ref)
    way, tls = Way(cloud.near, balancer.vip), pki.client(authority)
    way.served_by("web1", 443, tls=tls, server_name="internal.example")

    def health_after(server_name):
        outcomes = way.outcomes(443, tls=tls, server_name=server_name)
        return outcomes, balancer.health(443, "TERMINATED_HTTPS")["web1"]

    eventually(lambda: health_after("shop.example"), ({503}, "ERROR"))
    eventually(lambda: health_after("internal.example"), ({"web1"}, "ONLINE"))
