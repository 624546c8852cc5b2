"""Whatever is lost or damaged, a blocked request reaches no member. SEED chooses the faults."""

import contextlib
import json
import os
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from stack import agents, daemon, graph, lab, ovn, pki, proxies
from stack.rest import id_of
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
SEED = int(os.environ.get("SEED") or 1)
REJECTING, AUTHENTICATING, FILTERING = 80, 443, 81


class Guarded:
    """Each of its listeners blocks /admin for the client in another way."""

    def __init__(self, cloud, make):
        self.network, self.authority = cloud.front, pki.Certificate("authority")
        (self.site,) = make.sites(cloud.web2)
        reject = {"action": "REJECT", "rules": [graph.rule("PATH", "REGEX", "^/admin")]}
        self.balancer = make.balancer(
            cloud.front,
            graph.http(REJECTING, graph.pool("web", [self.site]), l7policies=[reject]),
            graph.https(
                AUTHENTICATING,
                "web",
                self.authority.issue("shop.example"),
                client_authentication="MANDATORY",
                client_ca_tls_container_ref=self.authority.ref,
            ),
            graph.http(FILTERING, "web", allowed_cidrs=["192.0.2.0/24"]),
            provider="ovnlb",
        )
        self.way = Way(cloud.near, self.balancer.vip)
        self.ways = [self.way]
        self.trusted = pki.client(self.authority, self.authority.issue("trusted"))
        self.await_service()

    def await_service(self):
        """Each proxy serves what is allowed. A neighbour can dial a proxy, so that is asked too."""
        proxies.await_hosts(self.balancer, self.network, *agents.HOSTS, timeout=120)
        found = proxies.of(self.balancer, self.network)
        self.ways = [self.way, *(Way(self.way.client, proxy.address) for proxy in found)]
        for way in self.ways:
            way.served_by("web2", REJECTING, count=2)
            way.served_by("web2", AUTHENTICATING, count=2, tls=self.trusted)

    @contextlib.contextmanager
    def under_attack(self):
        done, anonymous = threading.Event(), pki.client(self.authority)

        def ask(port, tls):
            outcomes = Counter()
            while not done.wait(0.05):
                for way in self.ways:
                    outcomes[way.get(port, "/admin", tls=tls, timeout=0.5).outcome] += 1
            return outcomes

        kinds = [(port, None) for port in (REJECTING, AUTHENTICATING, FILTERING)]
        kinds.append((AUTHENTICATING, anonymous))
        with ThreadPoolExecutor(len(kinds)) as pool:
            askers = [pool.submit(ask, *kind) for kind in kinds]
            try:
                yield
            finally:
                done.set()
                assert "/admin" not in self.site.paths
        outcomes = [asker.result() for asker in askers]
        print(sum(sum(each.values()) for each in outcomes), "blocked requests")
        assert outcomes[0][403] > 0 and all(outcomes)


@pytest.fixture(scope="module")
def guarded(cloud, make_shared):
    daemon.restart(pending_grace=60, sweep_interval=30)
    agents.await_live(*agents.HOSTS)
    return Guarded(cloud, make_shared)


@pytest.mark.slow
def test_each_key_and_the_row_in_turn(guarded):
    dice, name = random.Random(SEED), guarded.balancer.id

    def keys():
        query = ["--columns=external_ids", "find", "Load_Balancer", f"name={name}"]
        listing = ovn.nbctl("--format=json", *query)
        return {key: value for row in json.loads(listing)["data"] for key, value in row[0][1]}

    def is_whole():
        origin = json.loads(daemon.get(f"v1/actors/{name}")).get("status_tree", {}).get("origin")
        return origin == "stamped" and keys().get("ovnlb:settings") == whole["ovnlb:settings"]

    whole = keys()
    with guarded.under_attack():
        for key in dice.sample(sorted(whole), len(whole)):
            ovn.nbctl("--wait=hv", "remove", "Load_Balancer", name, "external_ids", json.dumps(key))
            eventually(is_whole, True)
            damaged = json.dumps(dice.choice(["{}", whole[key][: len(whole[key]) // 2]]))
            setting = f"external_ids:{json.dumps(key)}={damaged}"
            ovn.nbctl("--wait=hv", "set", "Load_Balancer", name, setting)
            eventually(is_whole, True)
        ovn.nbctl("--wait=hv", "lb-del", name)
        eventually(is_whole, True)
        guarded.await_service()


def test_each_file_in_turn(guarded):
    dice, host = random.Random(SEED), "compute1"
    kernel = lab.kernel(host)
    (home,) = [path for path in proxies.directories() if f"/{host}@" in path]

    def files():
        return sorted(lab.under(kernel, "find", home, "-type", "f").split())

    def kill_haproxy():
        (proxy,) = [p for p in proxies.of(guarded.balancer, guarded.network) if p.host == host]
        pids = proxy.signal(signal.SIGKILL)
        eventually(lambda: pids & set(proxies.processes()), set())

    with guarded.under_attack():
        for path in dice.sample(files(), len(files())):
            damage = dice.choice(['rm -f "$0"', 'truncate -s $(($(stat -c %s "$0") / 2)) "$0"'])
            unattended = dice.random() < 0.5
            if unattended:
                lab.control("stop", f"host-agent@{host}", "KILL")
            lab.under(kernel, "sh", "-c", f'[ ! -e "$0" ] || {damage}', path)
            kill_haproxy()
            if unattended:
                lab.control("start", f"host-agent@{host}")
            guarded.await_service()


def test_hosts_fail_over_with_a_rule_that_haproxy_refuses(guarded):
    balancer = guarded.balancer
    (policy,) = balancer.api.get("l7policies", listener_id=id_of(balancer.listener(REJECTING)))
    rule = f"l7policies/{policy['id']}/rules/{policy['rules'][0]['id']}"
    failed = [("rule", "ERROR")]
    with guarded.under_attack():
        balancer.api.update(rule, value=r"^/(admin|caf\u00e9)")
        eventually(balancer.unsettled, failed)
        with proxies.third_agent():
            daemon.command("agents", "drain", "compute1", "--wait")
            assert guarded.way.outcomes(REJECTING, "/admin") == {403}
            daemon.command("agents", "undrain", "compute1")
            daemon.command("agents", "drain", "compute2", "--wait")
            daemon.command("agents", "undrain", "compute2")
        guarded.await_service()
        assert guarded.way.outcomes(REJECTING, "/admin") == {403}


def test_a_proxy_that_has_missed_a_policy_serves_nobody(cloud, make):
    guarded = Guarded(cloud, make)
    balancer, (vip, current, stale) = guarded.balancer, guarded.ways
    lab.control("stop", "host-agent@gateway")
    try:
        agents.await_live("compute1")
        listener_id = id_of(balancer.listener(REJECTING))
        policy = balancer.add("l7policies", listener_id=listener_id, action="REJECT")
        balancer.add(f"{policy}/rules", **graph.rule("PATH", "STARTS_WITH", "/private"))
        eventually(lambda: stale.get(REJECTING, "/private", timeout=1).seen, {})
        assert current.outcomes(REJECTING, "/private") == {403}

        lab.control("stop", "host-agent@compute1")
        proxies.of(balancer, cloud.front)[0].signal(signal.SIGKILL)
        eventually(lambda: "no proxy serves" in daemon.command("explain", balancer.id), True)
        assert "web2" not in vip.outcomes(REJECTING, "/private", count=10, timeout=1)
    finally:
        lab.control("start", "host-agent")
    guarded.await_service()
    assert stale.outcomes(REJECTING, "/private") == {403}
