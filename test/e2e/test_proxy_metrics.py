"""PROMETHEUS listeners."""

import re
import subprocess

import pytest
from octavia.cmd.prometheus_proxy import METRIC_MAP
from stack import graph, proxies
from stack.machine import SILENCE
from stack.rest import id_of
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")


def scrape(client, address, port=9100):
    with client.connect(address, port, 10) as peer, peer.makefile() as reader:
        peer.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        return reader.read().partition("\n\n")[2]


def test_each_proxy_gives_the_figures_of_all_under_the_amphoras_names(cloud, make):
    def web():
        pool = graph.pool("web", make.sites(cloud.web2), healthmonitor=graph.http_monitor())
        return graph.http(80, pool)

    only_near = [f"{cloud.near.address()}/32"]
    metrics = {"protocol": "PROMETHEUS", "protocol_port": 9100, "allowed_cidrs": only_near}
    balancer = make.balancer(cloud.front, web(), metrics, provider="ovnlb")
    make.balancer(cloud.front, web(), provider="ovnlb")
    proxies.await_serving(balancer, 2)
    own = [proxy.address for proxy in proxies.of(balancer, cloud.front)]
    for address, count in zip(own, (3, 4)):
        assert Way(cloud.near, address).outcomes(80, count=count) == {"web2"}

    listener, pool = id_of(balancer.listener(80)), id_of(balancer.pool(80))
    member = id_of(balancer.member(80, "web2"))
    expected = [
        f'octavia_listener_http_requests_total{{listener="{listener}"}} 7',
        f'octavia_member_sessions_total{{pool="{pool}:{listener}",member="{member}"}} 7',
        f'octavia_member_status{{pool="{pool}:{listener}",member="{member}",state="UP"}} 1',
        f'octavia_pool_active_members{{pool="{pool}:{listener}"}} 1',
    ]
    for address in (*own, balancer.vip):
        eventually(
            lambda: [line for line in expected if line not in scrape(cloud.near, address)], []
        )

    text = scrape(cloud.near, balancer.vip)
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    amphoras = {entry[0].strip(" {") for entry in METRIC_MAP.values()}
    amphoras = {name.replace("frontent", "frontend") for name in amphoras}  # Zed misspells one.
    amphoras |= {"octavia_loadbalancer_cpu", "octavia_loadbalancer_memory"}
    assert set(re.findall(r"(?m)^\w+", text)) == amphoras
    ids = {listener, pool, member, id_of(balancer.listener(9100, "PROMETHEUS"))}
    assert set(re.findall(r"\w{8}-[\w-]{27}", text)) == ids

    assert cloud.web1.ask(balancer.vip, 9100) == SILENCE
    assert scrape(cloud.web1, own[0], 65534) == ""
