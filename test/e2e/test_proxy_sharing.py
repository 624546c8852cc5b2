"""Sizes, zones, budgets and maintenance, on three hosts."""

import contextlib
import select
from collections import Counter
from pathlib import Path

import pytest
from stack import agents, daemon, graph, hazards, ovn, proxies, streams
from stack.balancer import Balancer
from stack.rest import Refused, keystone, neutron
from stack.tenant import Tenant
from stack.waiting import eventually
from stack.web import Way, keep_alive_load

HOSTS = ("compute1", "compute2", "gateway")


@pytest.fixture(scope="module", autouse=True)
def three_hosts(host_agents):
    with proxies.third_agent():
        yield


def await_serving(count):
    def conditions():
        return [p["condition"] for agent in agents.state()["agents"] for p in agent["proxies"]]

    eventually(conditions, ["serving"] * count, timeout=90, interval=0.3)
    ovn.settle()


def test_three_proxies_all_serve_and_act_as_one(cloud, make):
    sticky = {"type": "APP_COOKIE", "cookie_name": "session"}
    web = graph.pool("web", make.sites(cloud.web2, cloud.web3), session_persistence=sticky)
    echo = graph.pool("echo", make.backends(cloud.web2, kind=streams.Echo), "TCP")
    patient = {"timeout_client_data": 900_000, "timeout_member_data": 900_000}
    listeners = graph.http(80, web), graph.front("TCP", 7, echo, connection_limit=1500, **patient)
    size = graph.flavor(proxies=3)
    balancer = make.balancer(cloud.front, *listeners, provider="ovnlb", flavor_id=size)
    await_serving(3)
    own_score = int(Path("/proc/self/oom_score_adj").read_text())
    texts = [proxies.read(pid, "oom_score_adj") for pid in proxies.processes()]
    scores = {int(text) for text in texts if text}  # An old worker may just have ended.
    assert scores == {min(own_score + 500, 1000)}, "memory that is not reserved is taken back first"
    way = Way(cloud.far, balancer.vip)
    own = [proxy.address for proxy in proxies.of(balancer, cloud.front)]

    assert {way.get(80).seen["peer"] for _ in range(40)} == set(own)
    counted = f"{balancer.listener(80)}/stats"
    eventually(lambda: balancer.api.get(counted)["total_connections"], 40)

    login = way.get(80, "/login")
    cookie = {"Cookie": login.headers["set-cookie"]}
    for address in own:
        eventually(lambda: Way(cloud.far, address).outcomes(80, "/", cookie), {login.outcome})

    with contextlib.ExitStack() as opened:
        answers = select.poll()
        for _ in range(1800):
            client = opened.enter_context(cloud.far.connect(balancer.vip, 7, 10))
            client.send(b"hello\n")
            answers.register(client, select.POLLIN)
        eventually(balancer.operating_status, "DEGRADED")
        eventually(lambda: len(answers.poll(0)), 1500)


@contextlib.contextmanager
def zones(**by_host):
    with contextlib.ExitStack() as options:
        for host, zone in by_host.items():
            value = f"availability-zones={zone}" + ",enable-chassis-as-gw" * (host == "gateway")
            options.enter_context(hazards.chassis_option(host, "ovn-cms-options", value))
        yield


def test_zones(cloud, make):
    listener = graph.http(80, graph.pool("web", make.sites(cloud.web2, cloud.web3)))

    def create(**fields):
        balancer = make.balancer(cloud.front, listener, provider="ovnlb", **fields)
        eventually(lambda: len(proxies.of(balancer, cloud.front)), 2)
        return balancer, [proxy.host for proxy in proxies.of(balancer, cloud.front)]

    with zones(compute1="a", compute2="b", gateway="b"):
        both, hosts = create(availability_zone=graph.zone("a", "b"))
        assert "compute1" in hosts
        assert "compute1" in create()[1], "with no zone asked for, proxies spread by themselves"
        assert create(availability_zone=graph.zone("b"))[1] == ["compute2", "gateway"]
        with pytest.raises(Refused, match="outside the availability zone"):
            create(availability_zone=graph.zone("c"))
        await_serving(6)

        with hazards.dead_host("compute1"):
            Way(cloud.far, both.vip).served_by("web2 web3", 80)


@pytest.mark.slow
def test_host_without_the_vlan_gets_no_proxy_and_no_prober(cloud, make):
    network = cloud.tenant.network("10.0.62.0/24", kind="vlan")
    cloud.tenant.router(network)
    member, client = (network.machine(name, "compute2") for name in ("on-vlan", "vlan-client"))
    sites, monitor = make.sites(member), graph.http_monitor()
    with hazards.chassis_option("compute1", "ovn-bridge-mappings", "elsewhere:br-ex"):
        proxied = graph.http(80, graph.pool("web", sites, healthmonitor=monitor))
        direct = graph.front("TCP", 80, graph.pool("web", sites, "TCP", healthmonitor=monitor))
        balancers = [
            make.balancer(network, proxied, provider="ovnlb"),
            make.balancer(network, direct, **graph.direct()),
        ]
        for balancer, protocol in zip(balancers, ("HTTP", "TCP")):
            eventually(lambda: balancer.health(80, protocol)["on-vlan"], "ONLINE")

        def hosts():
            ports = neutron.get("ports", network_id=network.id)
            return Counter(p["binding:host_id"] for p in ports if "ovnlb:" in p["device_owner"])

        eventually(hosts, {"compute2": 2, "gateway": 2})
        Way(client, balancers[0].vip).served_by("on-vlan", 80)


@pytest.fixture
def few_ports():
    (service,) = keystone.get("projects", name="service")
    quota = f"quotas/{service['id']}"
    neutron.request("PUT", quota, {"quota": {"port": 20}})
    yield
    neutron.delete(quota)


@pytest.mark.slow
def test_greedy_project_leaves_room_for_another_a_failover_and_a_drain(cloud, make, few_ports):
    greedy, listener = Tenant(cloud.public), graph.http(80, graph.pool("web", []))
    network = greedy.network("10.0.63.0/24")
    greedy.router(network)
    granted = []
    with contextlib.ExitStack() as cleanup:
        with pytest.raises(Refused, match="its budget"):
            while len(granted) < 20:
                granted.append(Balancer.request(network, listener, provider="ovnlb"))
                cleanup.callback(granted[-1].delete)
        for balancer in granted:
            balancer.settle()

        web = graph.http(80, graph.pool("web", make.sites(cloud.web2)))
        other = make.balancer(cloud.front, web, provider="ovnlb")
        before = {proxy.mac for proxy in proxies.of(other, cloud.front)}
        other.fail_over()
        eventually(lambda: before & {p.mac for p in proxies.of(other, cloud.front)}, set(), 60)
        cleanup.callback(daemon.command, "agents", "undrain", "compute1")
        daemon.command("agents", "drain", "compute1", "--wait")
        await_serving(2 * len(granted) + 2)
        Way(cloud.far, other.vip).served_by("web2", 80)


@pytest.mark.slow
def test_patching_every_host_in_turn_loses_nothing(cloud, make):
    web = graph.http(80, graph.pool("web", make.sites(cloud.web2, cloud.web3)))
    echo = graph.front(
        "TCP", 7, graph.pool("e", make.backends(cloud.web2, kind=streams.Echo), "TCP")
    )
    balancers = [make.balancer(cloud.front, web, echo, provider="ovnlb") for _ in range(3)]
    await_serving(6)
    ways = [Way(cloud.far, balancer.vip) for balancer in balancers]

    def on(host):
        return next(each["proxies"] for each in agents.state()["agents"] if each["host"] == host)

    sessions = [way.session(80, reconnect=again) for way in ways for again in (False, True)]
    with keep_alive_load(sessions) as outcomes:
        for host in HOSTS:
            straight = Way(cloud.far, on(host)[0]["addresses"][0])
            drain = daemon.running("agents", "drain", host, "--wait", "--grace", "1h")
            with contextlib.ExitStack() as command, streams.never_cut(streams.plain(straight, 7)):
                progress, wait = command.enter_context(drain), "its connections to end"
                waits = [f"{wait}, of which it has 1"]
                eventually(lambda: [proxy.get("waiting") for proxy in on(host)], waits, 90, 0.3)
                assert any(wait in line for line in progress)
            hazards.reboot(host)
            agents.await_live(*HOSTS)
            daemon.command("agents", "undrain", host)
        assert on("gateway") == []
        daemon.command("agents", "rebalance")
        eventually(lambda: [len(on(host)) for host in HOSTS], [2, 2, 2])
    assert set(outcomes) == {"web2", "web3"}, outcomes
