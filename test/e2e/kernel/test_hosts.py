"""Whole hosts: the agent under its shipped unit, a host that goes away, and a gateway that does."""

import pytest
from stack import agents, hazards, lab, ovn, proxies
from stack.balancer import listener
from stack.shop import Shop
from stack.waiting import eventually, served_by

pytestmark = pytest.mark.usefixtures("host_agents")
UNIT = "ovnlb-host-agent"


@pytest.fixture(scope="module")
def shop(cloud, make_shared):
    return Shop(cloud, make_shared)


def await_both_proxies(shop):
    def conditions():
        state = agents.state()["agents"]
        return {each["host"]: [proxy["condition"] for proxy in each["proxies"]] for each in state}

    eventually(conditions, dict.fromkeys(agents.HOSTS, ["serving"]), timeout=60, interval=1)
    addresses = {proxy.address for proxy in shop.proxies()}

    def carriers():
        return {shop.outside.get(443, tls=shop.tls, timeout=2).seen.get("peer") for _ in range(8)}

    eventually(carriers, addresses)


def test_proxies_outlive_the_unit(shop):
    before = proxies.processes()
    with shop.load(each=1) as outcomes:
        lab.on("compute1", "systemctl", "restart", UNIT)
        agents.await_live(*agents.HOSTS)
        lab.on("compute1", "systemctl", "stop", UNIT)
        agents.await_live("gateway")
        lab.on("compute1", "systemctl", "daemon-reload")
        lab.on("compute1", "systemctl", "start", UNIT)
        agents.await_live(*agents.HOSTS)
        assert proxies.processes() == before
        shop.balancer.update(shop.rule, value="^/(old|new)$")
        for way in shop.at_each_proxy():
            eventually(lambda: way.get(80, "/new").outcome, 302)
    assert set(outcomes) == {"web2", "web3"}, outcomes


@pytest.mark.parametrize("signal", ["TERM", "KILL"], ids=["shut down", "without power"])
def test_service_goes_on_while_a_host_is_off_and_its_proxy_returns_with_it(shop, signal):
    lab.control("stop", "guest@compute1", signal)
    try:
        shop.await_service()
    finally:
        lab.control("start", "guest@compute1")

    await_both_proxies(shop)
    assert "could not open" not in lab.on("compute1", "ovs-vsctl", "show")


@pytest.fixture
def second_gateway():
    """compute1 stands by. Gateways watch each other with BFD, which must be up beforehand."""
    role = "enable-chassis-as-gw"
    lab.on("compute1", "ovs-vsctl", "set", "open", ".", f"external_ids:ovn-cms-options={role}")
    watched = ["ovs-vsctl", "--bare", "--columns=name", "find", "Interface", "bfd_status:state=up"]
    eventually(lambda: len(lab.on("compute1", *watched).split()), 2, interval=1)
    ovn.settle()
    yield
    lab.on("compute1", "ovs-vsctl", "remove", "open", ".", "external_ids", "ovn-cms-options")


def test_floating_ips_follow_the_router_to_the_other_gateway(cloud, make, shop, second_gateway):
    members = [backend.member() for backend in make.backends(cloud.web2, cloud.web3)]
    plain = make.balancer(cloud.front, listener(80, members), listener(80, members, "UDP"))
    way = cloud.way_from_outside(plain)

    def await_service(gateway):
        eventually(cloud.router.chassis, gateway)
        for protocol in ("TCP", "UDP"):
            served_by("web2 web3", way.client, way.address, 80, protocol)
        shop.outside.served_by("web2 web3", 443, tls=shop.tls)

    await_service("gateway")
    with hazards.dead_host("gateway"):
        await_service("compute1")
    await_service("gateway")
    await_both_proxies(shop)
