"""A status says what the packets do. These tests also run on the kernel's datapath."""

import contextlib
import time

import pytest
from stack import agents, daemon, graph, hazards, lab, ovn, proxies
from stack.balancer import listener
from stack.machine import SILENCE
from stack.waiting import eventually, served_by
from stack.web import Way, keep_alive_load, seconds_of_failure

pytestmark = pytest.mark.usefixtures("host_agents")
# With this, a member that nothing held back would fail connections for 20 s.
SLOW_MONITOR = {"delay": 10, "timeout": 5, "max_retries": 3, "max_retries_down": 3}


def await_both_proxies(cloud, balancer, names):
    proxies.await_hosts(balancer, cloud.front, *agents.HOSTS)
    addresses = {proxy.address for proxy in proxies.of(balancer, cloud.front)}
    way = Way(cloud.far, balancer.vip)
    eventually(lambda: {way.get(80, timeout=2).seen.get("peer") for _ in range(10)}, addresses)
    way.served_by(names, 80)


def test_clients_leave_a_proxy_whose_tunnels_are_cut(cloud, make):
    """The pool has no monitor, so only the proxies themselves can find the fault."""
    web = graph.pool("web", make.sites(cloud.web2, cloud.web3))
    balancer = make.balancer(cloud.front, graph.http(80, web), provider="ovnlb")
    ways = [Way(cloud.far, balancer.vip), cloud.way_from_outside(balancer)]
    await_both_proxies(cloud, balancer, "web2 web3")
    ways[1].served_by("web2 web3", 80)

    with hazards.unplugged("underlay", "compute1"):
        rate = 1 if lab.GUESTS else 10
        seconds = seconds_of_failure(ways, 80, time.monotonic(), watch=20, rate=rate)
        print(f"the last connection that failed began after {seconds:.1f} s")
        assert 0 < seconds < 10
        assert "the proxy on compute1 is cut off" in daemon.command("explain", balancer.id)
    await_both_proxies(cloud, balancer, "web2 web3")


@pytest.mark.parametrize(
    "provider, protocol, check",
    [("ovn", "TCP", "TCP"), ("ovnlb", "TCP", "HTTP"), ("ovnlb", "HTTP", "HTTP")],
    ids=["by OVN", "by agents", "by proxies"],
)
def test_member_that_is_added_before_it_listens_costs_nothing(
    cloud, make, provider, protocol, check
):
    first, late = make.sites(cloud.web2, cloud.web3)
    late.kill()
    pool = graph.pool("web", [first], protocol, healthmonitor=SLOW_MONITOR | {"type": check})
    path = graph.direct() if provider == "ovnlb" else {"provider": provider}
    balancer = make.balancer(cloud.front, graph.front(protocol, 80, pool), **path)
    way = Way(cloud.far, balancer.vip)
    way.served_by("web2", 80)

    def health():
        return balancer.health(80, protocol)["web3"]

    with keep_alive_load([way.session(80, reconnect=True)]) as outcomes:
        balancer.add(f"{balancer.pool(80)}/members", **late.member())
        ovn.settle()
        assert health() != "ONLINE"
        assert way.outcomes(80) == {"web2"}
        late.start()
        balancer.update(f"healthmonitors/{balancer.monitor_id(80)}", delay=1, max_retries=1)
        eventually(health, "ONLINE")
        way.served_by("web2 web3", 80)
    assert set(outcomes) <= {"web2", "web3"}, outcomes


def test_weight_0_and_an_idle_backup_get_nothing(cloud, make):
    web1, web2, web3 = make.backends(cloud.web1, cloud.web2, cloud.web3)
    members = [web1.member(), web2.member(weight=0), web3.member(backup=True)]
    balancer = make.balancer(cloud.front, listener(80, members))
    served_by("web1", cloud.far, balancer.vip)
    served_by("web1", cloud.outside, cloud.way_from_outside(balancer).address)


def test_member_follows_its_security_group(cloud, make):
    group = cloud.tenant.create("security-groups", name="narrow")["id"]
    backends = make.backends(cloud.front.machine("narrow", security_groups=[group]))
    balancer = make.balancer(cloud.front, listener(80, [backends[0].member()], monitored=True))

    def admit(cidr):
        rule = {"direction": "ingress", "protocol": "tcp", "remote_ip_prefix": cidr}
        cloud.tenant.create("security-group-rules", security_group_id=group, **rule)

    eventually(balancer.operating_status, "ERROR")
    assert cloud.near.ask(balancer.vip, 80) == SILENCE
    admit(cloud.front.cidr())
    eventually(balancer.operating_status, "ONLINE")
    floating_ip = cloud.way_from_outside(balancer).address
    eventually(balancer.operating_status, "ERROR")
    served_by("narrow", cloud.near, balancer.vip)
    admit("203.0.113.0/24")
    eventually(balancer.operating_status, "ONLINE")
    served_by("narrow", cloud.outside, floating_ip)


def test_listener_at_its_limit_is_degraded(cloud, make):
    web = graph.pool("web", make.sites(cloud.web2))
    balancer = make.balancer(cloud.front, graph.http(80, web, connection_limit=1), provider="ovnlb")
    proxies.await_hosts(balancer, cloud.front, *agents.HOSTS)
    with contextlib.ExitStack() as held:
        for proxy in proxies.of(balancer, cloud.front):
            way = Way(cloud.far, proxy.address)
            way.served_by("web2", 80, count=1)
            assert held.enter_context(way.session(80)).get().outcome == "web2"
        eventually(balancer.operating_status, "DEGRADED")
    eventually(balancer.operating_status, "ONLINE")


def test_client_in_a_stateless_group_is_answered_from_the_vip(cloud, make):
    if lab.release("ovn-central") < (25, 9):
        pytest.skip("OVN has the option for this from 25.09")
    group = cloud.tenant.create("security-groups", name="stateless", stateful=False)["id"]
    cloud.tenant.create("security-group-rules", security_group_id=group, direction="ingress")
    network = cloud.tenant.network("10.0.41.0/24")
    cloud.router.join(network)
    client = network.machine("stateless", security_groups=[group])
    balancer = make.balancer(cloud.front, listener(80, [make.backends(cloud.web2)[0].member()]))
    served_by("web2", client, balancer.vip)
