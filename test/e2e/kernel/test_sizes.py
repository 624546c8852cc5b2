"""Ten megabytes in each direction. SCTP has its turn in test_sctp.py."""

import pytest
from stack import agents, bulk, graph, pki, proxies
from stack.balancer import listener
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
PORTS = {"HTTP": 80, "TLS": 443, "TCP": 8080}


@pytest.fixture(scope="module")
def authority():
    return pki.Certificate("authority")


@pytest.fixture(scope="module")
def balancer(cloud, make_shared, authority):
    stores = make_shared.backends(cloud.web2, kind=bulk.Store)
    members = [store.member() for store in stores]
    return make_shared.balancer(
        cloud.front,
        graph.http(PORTS["HTTP"], graph.pool("web", stores)),
        graph.https(PORTS["TLS"], "web", authority.issue("store.example")),
        listener(PORTS["TCP"], members),
        listener(53, members, "UDP"),
        **graph.direct(),
    )


@pytest.fixture(scope="module")
def ways(cloud, balancer):
    both = {"inside": Way(cloud.near, balancer.vip), "outside": cloud.way_from_outside(balancer)}
    proxies.await_hosts(balancer, cloud.front, *agents.HOSTS)
    direct = [Way(cloud.near, proxy.address) for proxy in proxies.of(balancer, cloud.front)]
    for way in [*direct, *both.values()]:
        eventually(lambda: way.get(PORTS["HTTP"], timeout=2).outcome, "web2")
    return both


@pytest.mark.parametrize("transfer", [bulk.download, bulk.upload])
@pytest.mark.parametrize("kind", PORTS)
def test_stream_arrives_whole(way, authority, kind, transfer):
    tls = pki.client(authority) if kind == "TLS" else None
    assert transfer(way, PORTS[kind], tls) == bulk.DIGEST


def test_datagrams_arrive_whole(way):
    assert bulk.echo_body(way, 53) == bulk.DIGEST
