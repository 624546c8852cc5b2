"""Changes under long connections. `make change-trials` makes 500 to members and 200 to policies."""

import os

import pytest
from stack import agents, graph, pki, proxies, streams
from stack.rest import id_of
from stack.web import Way, keep_alive_load

pytestmark = pytest.mark.usefixtures("host_agents")
ROUNDS = int(os.environ.get("ROUNDS", 2))
OVER_TLS = {
    "tls_enabled": True,
    "tls_ciphers": "ECDHE-RSA-AES128-GCM-SHA256",
    "tls_versions": ["TLSv1.2"],
    "alpn_protocols": ["h2"],
}


class App:
    """It has WebSockets at port 81, gRPC at 443 and a database at 5432, besides a site at 80."""

    def __init__(self, cloud, make, grpc_member):
        self.network, self.authority = cloud.front, pki.Certificate("authority")
        echoes = make.backends(cloud.web1, cloud.web2, kind=streams.Echo)
        (self.spare,) = make.sites(cloud.web3)
        tcp = graph.TIMING | {"type": "TCP"}
        site = graph.pool(
            "web", make.sites(cloud.web1, cloud.web2), healthmonitor=graph.http_monitor()
        )
        calls = graph.pool("grpc", [grpc_member], healthmonitor=tcp, **OVER_TLS)
        moved = graph.to_url("http://moved.example/", graph.rule("PATH", "EQUAL_TO", "/old"))
        self.balancer = make.balancer(
            cloud.front,
            graph.http(80, site, l7policies=[moved]),
            graph.http(81, graph.pool("sockets", echoes)),
            graph.https(443, calls, self.authority.issue("app.example")),
            graph.front("TCP", 5432, graph.pool("database", echoes, "TCP", healthmonitor=tcp)),
            provider="ovnlb",
        )
        proxies.await_hosts(self.balancer, self.network, *agents.HOSTS)
        self.outside = cloud.way_from_outside(self.balancer)
        self.direct = [
            Way(cloud.near, each.address) for each in proxies.of(self.balancer, self.network)
        ]
        for way in (self.outside, *self.direct):
            way.served_by("web1 web2", 80)

    def long_connections(self):
        """Each kind at each proxy, and through the floating IP."""
        opened = []
        for way in (self.outside, *self.direct):
            opened += [streams.plain(way, 81, websocket=True), streams.plain(way, 5432)]
            opened.append(streams.grpc_stream(way, 443, self.authority, "app.example"))
        return streams.never_cut(*opened)

    def pids(self):
        return {pid for proxy in proxies.of(self.balancer, self.network) for pid in proxy.pids()}


@pytest.fixture(scope="module")
def app(cloud, make_shared):
    with streams.grpc_member(cloud.web3, 50051, pki.Certificate("app.example")) as member:
        yield App(cloud, make_shared, member)


def test_changes_of_members_and_certificates_start_no_worker(app):
    balancer = app.balancer
    busy = [balancer.member(port, name) for port in (81, 5432) for name in ("web1", "web2")]
    web, first = balancer.pool(80), balancer.member(80, "web1")
    with app.long_connections(), keep_alive_load([app.outside.session(80)]) as outcomes:
        before = app.pids()
        for i in range(ROUNDS):
            added = balancer.add(f"{web}/members", **app.spare.member())
            balancer.update(first, weight=2 + i % 2)
            balancer.update(busy[i % 4], admin_state_up=False)
            balancer.update(busy[i % 4], admin_state_up=True)
            if i < 2:
                app.outside.served_by("web1 web2 web3", 80)
            balancer.remove(added)
        assert app.outside.outcomes(80) == {"web1", "web2"}

        renewed = app.authority.issue("app.example")
        balancer.update(balancer.listener(443), default_tls_container_ref=renewed.ref)
        for way in app.direct:
            with way.session(443, tls=pki.client(app.authority)) as session:
                assert session.connect().getpeercert(binary_form=True) == renewed.der()
        assert app.pids() <= before
    assert set(outcomes) <= {"web1", "web2", "web3"}, outcomes
    print(f"{5 * ROUNDS} changes of members, under {outcomes.total()} requests")


def test_changes_of_policies_cut_no_connection(app):
    balancer = app.balancer
    (policy,) = balancer.api.get("l7policies", listener_id=id_of(balancer.listener(80)))
    rule = f"l7policies/{policy['id']}/rules/{policy['rules'][0]['id']}"
    with app.long_connections(), keep_alive_load([app.outside.session(80)]) as outcomes:
        for i in range(2 * ROUNDS):
            balancer.update(rule, value=f"/old{i}")
            assert app.outside.get(80, f"/old{i}").outcome == 302
    assert set(outcomes) == {"web1", "web2"}, outcomes
    print(f"{2 * ROUNDS} changes of policies, under {outcomes.total()} requests")
