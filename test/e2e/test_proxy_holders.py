"""VIPs that no router leads to, which one proxy at a time holds."""

from types import SimpleNamespace

import pytest
from stack import agents, daemon, graph, hazards, lab, proxies
from stack.rest import neutron, octavia
from stack.tenant import Tenant
from stack.waiting import eventually, served_by
from stack.web import Way, keep_alive_load, seconds_until_served

pytestmark = pytest.mark.usefixtures("host_agents")


@pytest.fixture(scope="module")
def island(cloud, make_shared):
    """The client and the member are on the host that has no proxy."""
    network = cloud.tenant.network("10.0.70.0/24", "fd00:70::/64")
    client, member = (network.machine(name, "compute2") for name in ("islander", "host"))
    (site,), (backend,) = make_shared.sites(member), make_shared.backends(member)
    datagrams = graph.pool("datagrams", [backend.member(4), backend.member(6)], "UDP")
    listeners = graph.http(80, graph.pool("web", [site])), graph.front("UDP", 80, datagrams)
    extra = [{"subnet_id": network.subnets[6]["id"]}]
    balancer = make_shared.balancer(network, *listeners, provider="ovnlb", additional_vips=extra)
    ways = [Way(client, vip) for vip in (balancer.vip, *balancer.additional_vips)]
    assert [way.get(80).outcome for way in ways] == ["host", "host"], "ACTIVE came too early"
    proxies.await_serving(balancer, 2)
    return SimpleNamespace(network=network, balancer=balancer, ways=ways)


def holders(island):
    def holds(proxy):
        command = ["ip", "-n", proxy.namespace(), "-br", "address"]
        return f" {island.balancer.vip}/" in lab.under(lab.kernel(proxy.host), *command)

    return [proxy.host for proxy in proxies.of(island.balancer, island.network) if holds(proxy)]


def await_service(island):
    eventually(lambda: len(holders(island)), 1)
    for way in island.ways:
        way.served_by("host", 80)
        served_by("host", way.client, way.address, 80, "UDP")


def test_restart_of_the_agents_moves_nothing(island):
    await_service(island)
    before = holders(island)
    with keep_alive_load([way.session(80) for way in island.ways]) as outcomes:
        lab.control("stop", "host-agent", "KILL")
        agents.await_live()
        lab.control("start", "host-agent")
        agents.await_live(*agents.HOSTS)
        island.balancer.update(island.balancer.listener(80), timeout_client_data=60_000)
    assert (set(outcomes), holders(island)) == ({"host"}, before)


def test_holders_host_dies_with_every_daemon_down(island):
    (holder,) = holders(island)
    daemon.kill()
    try:
        with hazards.dead_host(holder):
            paused = seconds_until_served(island.ways, 80, watch=8, rate=8)
        print(f"\nClients were served again after {paused:.1f} s.")
        assert paused < 4
    finally:
        daemon.restart_unchanged()
    await_service(island)


def test_split_brain_heals(island):
    with hazards.unplugged("underlay", holders(island)[0]):
        eventually(lambda: len(holders(island)), 2)
    await_service(island)
    eventually(island.balancer.operating_status, "ONLINE")


def test_failover_and_then_a_router_and_a_floating_ip(cloud, island):
    island.balancer.fail_over()
    proxies.await_serving(island.balancer, 2)
    await_service(island)

    with keep_alive_load([way.session(80, reconnect=True) for way in island.ways]) as outcomes:
        cloud.router.join(island.network)
        outside = cloud.way_from_outside(island.balancer)
        outside.served_by("host", 80)
        served_by("host", outside.client, outside.address, 80, "UDP")
    assert set(outcomes) == {"host"}, outcomes
    assert outside.get(80).seen["headers"]["x-forwarded-for"] == cloud.outside.address()


def test_vip_directly_on_the_provider_network(cloud, make):
    tenant = Tenant(cloud.public, "lonely-")
    sites = make.sites(tenant.network("10.0.71.0/24").machine("web", "compute2"))
    (subnet,) = neutron.get("subnets", network_id=cloud.public, ip_version=4)
    public = SimpleNamespace(subnets={4: subnet}, tenant=SimpleNamespace(octavia=octavia))
    listener = graph.http(80, graph.pool("web", sites))
    balancer = make.balancer(public, listener, provider="ovnlb", project_id=tenant.id)
    Way(cloud.outside, balancer.vip).served_by("web", 80)

    # A client beyond that network is answered through the subnet's gateway.
    lab.run("ip", "-n", "outside", "address", "replace", "192.0.2.7/32", "dev", "lo")
    assert cloud.outside.ask(balancer.vip, 81, "TCP", 5, "192.0.2.7") == "Connection refused"
