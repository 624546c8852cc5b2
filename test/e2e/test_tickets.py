"""Why some requests fail or are slow, which certificates expire, and how much a project used."""

import json
import re
import time
from collections import Counter

import pytest
from stack import agents, daemon, graph, pki, proxies
from stack.rest import id_of
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")


def test_explain_names_the_failing_and_the_slow_member_and_no_other(cloud, make):
    failing, slow, *_ = sites = make.sites(cloud.web1, cloud.web2, cloud.web3, cloud.far)
    web = graph.pool("web", sites, healthmonitor=graph.http_monitor())
    balancer = make.balancer(cloud.front, graph.http(80, web), provider="ovnlb")
    proxies.await_serving(balancer, 2)
    passing = {site.machine.address(): ["HTTP 200"] * 2 for site in sites}
    eventually(lambda: agents.results(balancer.id), passing)
    spent = Counter()

    def send(count):
        for proxy in proxies.of(balancer, cloud.front):
            with Way(cloud.near, proxy.address).session(80) as session:
                for _ in range(count):
                    began = time.monotonic()
                    outcome = session.get().outcome
                    spent[outcome] += time.monotonic() - began

    def explained():
        members = json.loads(daemon.command("explain", balancer.id, "--json"))["members"]
        return {each["endpoint"].split(":")[0]: each["recent"] for each in members}

    send(8)
    assert [each.get("stands_out") for each in explained().values()] == [None] * 4
    failing.fails_every, slow.delay = 2, 0.4
    send(40)

    print(text := daemon.command("explain", balancer.id))
    recent = explained()
    assert sum(each["requests"] for each in recent.values()) == 96
    named = {ip: each["stands_out"] for ip, each in recent.items() if "stands_out" in each}
    assert set(named) == {failing.machine.address(), slow.machine.address()}
    assert recent[failing.machine.address()]["errors"] == 10
    assert re.match("42% of its requests fail, against 0% ", *named[failing.machine.address()])
    took = re.fullmatch(r"it is slow: it takes (\d+) ms .*", *named[slow.machine.address()])
    assert 300 <= int(took[1]) <= 1000 * max(0.399, spent["web2"] / 24)
    for output in text, daemon.command("status", balancer.id):
        assert output.count("STANDS OUT") == 2


def test_certificates_names_and_use(cloud, make):
    soon, late = pki.Certificate("soon.example", days=3), pki.Certificate("late.example", days=90)
    web = graph.pool("web", make.sites(cloud.web2))
    front = graph.https(443, web, late, sni_container_refs=[soon.ref], name="secure front")
    balancer = make.balancer(cloud.front, front, provider="ovnlb")
    proxies.await_serving(balancer, 2)
    assert Way(cloud.near, balancer.vip).outcomes(443, count=7, tls=pki.client(late)) == {"web2"}

    (listed,) = json.loads(daemon.command("expiring", "--json"))["certificates"]
    assert (listed["names"], listed["load_balancer_id"]) == (["soon.example"], balancer.id)
    status = daemon.command("status", "https://late.example/cart")
    assert "certificate for soon.example: EXPIRES SOON" in status
    assert f"({id_of(balancer.listener(443))})  secure front" in status
    assert f"({id_of(balancer.member(443, 'web2'))})  web2" in status

    def connections():
        usage = json.loads(daemon.command("usage", "--json", "--project", listed["project_id"]))
        return usage["projects"][0]["traffic"]["total_connections"]

    eventually(connections, 7, interval=1)

    balancer.update(balancer.listener(443), sni_container_refs=[])
    eventually(lambda: "none expires" in daemon.command("expiring"), True)
