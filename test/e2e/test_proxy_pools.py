"""How proxies choose members, and check them."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from stack import pki, proxies
from stack.graph import TIMING, front, http, http_monitor, pool
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")

MONITORS = {"HTTP": 100, "HTTPS": 101, "TLS-HELLO": 102, "TCP": 103, "PING": 104}


@pytest.fixture(scope="module")
def sites(cloud, make_shared):
    three = (cloud.web1, cloud.web2, cloud.web3)
    return SimpleNamespace(
        plain=make_shared.sites(*three),
        busy=make_shared.sites(*three[:2]),
        weighted=make_shared.sites(*three),
        behind_proxy=make_shared.sites(cloud.web2, proxy_protocol=True),
        secure=make_shared.sites(*three[:2], tls=pki.server(pki.Certificate("member"))),
        checked=make_shared.sites(*three[:2]),
    )


def monitored(cloud, sites):
    """A pool for each type of monitor, in which web1 passes and web2 fails."""
    sites.checked[0].health, sites.checked[1].health, sites.secure[1].health = 202, 200, 500
    plain, secure = sites.checked[0].port, sites.secure[0].port
    named = {"http_method": "HEAD", "http_version": 1.1, "domain_name": "shop.example"}
    nobody = {"monitor_address": cloud.front.unused_address()}
    cases = {
        "HTTP": (http_monitor(expected_codes="201-204", **named), plain, {"monitor_port": plain}),
        "HTTPS": (http_monitor(type="HTTPS"), secure, {"monitor_port": secure}),
        "TLS-HELLO": (TIMING, secure, {"monitor_port": plain}),
        "TCP": (TIMING, plain, {"monitor_port": 9}),
        "PING": (TIMING | {"timeout": 2}, None, nobody),
    }
    for kind, (monitor, port, failing) in cases.items():
        members = [sites.plain[0].member(monitor_port=port), sites.plain[1].member(**failing)]
        yield http(MONITORS[kind], pool(kind, members, healthmonitor=monitor | {"type": kind}))


@pytest.fixture(scope="module")
def balancer(cloud, make_shared, sites):
    def persistent(kind, **fields):
        return pool(kind, sites.plain, session_persistence={"type": kind, **fields})

    heavy, light, backup = sites.weighted
    weighted = [heavy.member(weight=3), light.member(weight=1), backup.member(backup=True)]
    return make_shared.balancer(
        cloud.front,
        http(80, pool("turns", sites.plain[:2])),
        http(81, pool("least", sites.busy, algorithm="LEAST_CONNECTIONS")),
        http(82, pool("hashed", sites.plain, algorithm="SOURCE_IP")),
        http(83, pool("weighted", weighted, healthmonitor=http_monitor())),
        http(84, persistent("HTTP_COOKIE")),
        http(85, persistent("APP_COOKIE", cookie_name="session")),
        http(86, persistent("SOURCE_IP")),
        front("TCP", 91, pool("v1", sites.behind_proxy, "PROXY")),
        http(92, pool("v2", sites.behind_proxy, "PROXYV2")),
        front("TCP", 93, pool("tcp", sites.plain[:2], "TCP"), timeout_client_data=2000),
        *monitored(cloud, sites),
        provider="ovnlb",
    )


@pytest.fixture(scope="module")
def addresses(cloud, balancer, ways):
    return [proxy.address for proxy in proxies.of(balancer, cloud.front)]


def in_one_connection(way, port, count):
    with way.session(port) as session:
        return [session.get().outcome for _ in range(count)]


def test_round_robin_takes_turns(way):
    assert in_one_connection(way, 80, 10) in (["web1", "web2"] * 5, ["web2", "web1"] * 5)


def test_least_connections_avoids_a_busy_member(cloud, ways, sites, addresses):
    """Each proxy counts for itself, so each gets a request that web1 keeps waiting."""
    busy, free = sites.busy
    free.released.set()

    def occupy(address):
        eventually(lambda: Way(cloud.near, address).get(81, "/hold", timeout=60).outcome, "web1")

    with ThreadPoolExecutor(2) as clients:
        waiting = [clients.submit(occupy, address) for address in addresses]
        try:
            eventually(lambda: len(busy.held), 2)
            for way in ways.values():
                assert {way.get(81).outcome for _ in range(10)} == {"web2"}
        finally:
            busy.released.set()
        for each in waiting:
            each.result()


def test_source_ip_algorithm_agrees_between_proxies(way):
    assert way.outcomes(82) in ({"web1"}, {"web2"}, {"web3"})


def test_weights(way):
    counted = Counter(in_one_connection(way, 83, 40))
    assert set(counted) == {"web1", "web2"} and 28 <= counted["web1"] <= 32, counted


def test_backup_serves_only_while_the_others_fail(balancer, ways, sites):
    for status, names, health in ((503, "web3", "ERROR"), (200, "web1 web2", "ONLINE")):
        sites.weighted[0].health = sites.weighted[1].health = status
        for way in ways.values():
            way.served_by(names, 83)
        whole = "DEGRADED" if health == "ERROR" else "ONLINE"
        expected = {"pool": whole, "web1": health, "web2": health, "web3": "ONLINE"}
        eventually(lambda: balancer.health(83, "HTTP"), expected)


@pytest.mark.parametrize("port", [84, 85], ids=["HTTP_COOKIE", "APP_COOKIE"])
def test_cookie_holds_at_both_proxies(cloud, way, addresses, port):
    logins = [way.get(port, "/login" if port == 85 else "/") for _ in range(6)]
    assert len({login.outcome for login in logins}) > 1
    for login in logins:
        cookie = {"Cookie": login.headers["set-cookie"].partition(";")[0]}
        for address in addresses:  # An application's cookie takes a moment to reach the other.
            direct = Way(cloud.near, address)
            eventually(lambda: direct.outcomes(port, "/", cookie, count=3), {login.outcome})
        assert way.outcomes(port, "/", cookie, count=10) == {login.outcome}


def test_source_persistence_holds_at_both_proxies(cloud, ways, addresses):
    """All start at one proxy, in turns, so that the other cannot agree by taking turns itself."""
    inside = [cloud.near, cloud.far, cloud.web1]
    first = {client: Way(client, addresses[0]).get(86).outcome for client in inside}
    assert set(first.values()) == {"web1", "web2", "web3"}
    outside = ways["outside"].get(86).outcome
    for client in reversed(inside):
        assert Way(client, ways["inside"].address).outcomes(86) == {first[client]}
    assert ways["outside"].outcomes(86) == {outside}


@pytest.mark.parametrize("version", [1, 2])
def test_proxy_protocol_names_the_client_and_the_vip(way, balancer, version):
    port = 90 + version
    assert way.get(port).seen["proxy"] == [version, way.client.address(), balancer.vip, port]


def test_flavor_proxies_plain_tcp(way, addresses):
    assert way.outcomes(93) == {"web1", "web2"}
    seen = way.get(93).seen
    assert seen["peer"] in addresses
    assert "x-forwarded-for" not in seen["headers"]
    with way.session(93) as idle:
        assert idle.connect().recv(1) == b"", "the client's timeout ends it"


@pytest.mark.parametrize("kind", MONITORS)
def test_monitor(balancer, ways, sites, kind):
    expected = {"pool": "DEGRADED", "web1": "ONLINE", "web2": "ERROR"}
    eventually(lambda: balancer.health(MONITORS[kind], "HTTP"), expected, timeout=60)
    for way in ways.values():
        way.served_by("web1", MONITORS[kind])
    if kind == "HTTP":
        assert set(sites.checked[0].checks) == {("HEAD /health HTTP/1.1", "shop.example")}
