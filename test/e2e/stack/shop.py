"""A web shop behind proxies, and what its owner and the operator do to it."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from . import agents, daemon, graph, lab, pki, proxies
from .balancer import query
from .rest import id_of
from .waiting import eventually
from .web import Way, keep_alive_load

COUNTERS = ("total_connections", "bytes_in", "bytes_out", "request_errors")


class Shop:
    """Its members and its inside client are on compute2, which has no proxy at first."""

    def __init__(self, cloud, make):
        self.network = cloud.front
        self.authority = pki.Certificate("authority")
        self.certificate = self.authority.issue("shop.example")
        self.tls = pki.client(self.authority)
        self.sites = make.sites(cloud.web2, cloud.web3)
        (self.spare,) = make.sites(cloud.web2)
        moved = graph.to_url("http://moved.example/", graph.rule("PATH", "REGEX", "^/old$"))
        web = graph.pool("web", self.sites, healthmonitor=graph.http_monitor())
        self.balancer = make.balancer(
            cloud.front,
            graph.http(80, web, l7policies=[moved]),
            graph.https(443, "web", self.certificate),
            graph.http(81, "web"),  # only the test of statistics uses it
            provider="ovnlb",
        )
        self.inside = Way(cloud.far, self.balancer.vip)
        self.outside = cloud.way_from_outside(self.balancer)
        self.ways = [self.inside, self.outside]
        self.pool, self.secure = self.balancer.pool(80), self.balancer.listener(443)
        plain = id_of(self.balancer.listener(80))
        (policy,) = self.balancer.api.get("l7policies", listener_id=plain)
        self.policy = f"l7policies/{policy['id']}"
        self.rule = f"{self.policy}/rules/{policy['rules'][0]['id']}"
        proxies.await_hosts(self.balancer, self.network, *agents.HOSTS)
        for way in self.at_each_proxy():
            way.served_by("web2 web3", 80)
        self.await_service()

    def await_service(self):
        for way in self.ways:
            way.served_by("web2 web3", 80)

    def proxies(self):
        return proxies.of(self.balancer, self.network)

    def at_each_proxy(self):
        return [Way(self.inside.client, proxy.address) for proxy in self.proxies()]

    def certificates_shown(self):
        shown = set()
        for way in self.at_each_proxy():
            with way.session(443, tls=self.tls) as session:
                shown.add(session.connect().getpeercert(binary_form=True))
        return shown

    def load(self, each=3):
        """Keep-alive clients of four kinds: inside and outside, with TLS and without."""
        kinds = itertools.product(self.ways, [(80, None), (443, self.tls)], range(each))
        return keep_alive_load([way.session(port, tls=tls) for way, (port, tls), _ in kinds])

    def change(self, rounds):
        """Each round makes five changes, and sees that those to rules and certificates hold."""
        balancer, first = self.balancer, self.balancer.member(80, "web2")
        for i in range(rounds):
            member = balancer.add(f"{self.pool}/members", **self.spare.member(name="spare"))
            balancer.update(self.rule, value=f"^/old{i}?$")
            assert self.outside.outcomes(80, f"/old{i}") == {302}
            balancer.update(first, weight=2 - i % 2)
            self.certificate = self.authority.issue("shop.example")
            balancer.update(self.secure, default_tls_container_ref=self.certificate.ref)
            assert self.certificates_shown() == {self.certificate.der()}
            balancer.remove(member)

    def restart_agents_and_daemon(self):
        for signal in ("TERM", "KILL"):
            lab.control("stop", "host-agent", signal)
            agents.await_live()
            lab.control("start", "host-agent")
            agents.await_live(*agents.HOSTS)
        daemon.kill()
        daemon.restart_unchanged()
        agents.await_live(*agents.HOSTS)

    def drain(self, host, *remaining):
        daemon.command("agents", "drain", host, "--wait")
        proxies.await_hosts(self.balancer, self.network, *remaining)

    def statistics(self):
        statement = f"""select listener_id, {", ".join(COUNTERS)} from listener_statistics s
            join listener l on l.id = s.listener_id where l.load_balancer_id = %(id)s"""
        return {row[0]: row[1:] for row in query(statement, id=self.balancer.id)}

    @contextlib.contextmanager
    def statistics_never_fall(self):
        done = threading.Event()

        def watch():
            before = self.statistics()
            while not done.wait(0.2):
                now = self.statistics()
                for listener, earlier in before.items():
                    assert all(a <= b for a, b in zip(earlier, now[listener])), (before, now)
                before = now

        with ThreadPoolExecutor(1) as pool:
            watcher = pool.submit(watch)
            try:
                yield
            finally:
                done.set()
            watcher.result()

    def await_restart(self, proxy, old_pids):
        """Wait until new processes serve in the old ones' place."""
        eventually(lambda: old_pids & set(proxies.processes()), set(), timeout=60)
        Way(self.inside.client, proxy.address).served_by("web2 web3", 80)
