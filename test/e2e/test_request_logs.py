"""The proxies' request logs, beside an amphora's."""

import contextlib
import json
import re
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from octavia.common.jinja.logging import logging_jinja_cfg
from stack import agents, daemon, graph, lab, pki, proxies, syslog
from stack.rest import id_of
from stack.waiting import eventually
from stack.web import Way

sys.path.append(str(Path(__file__).parents[1] / "parity"))
import objects  # noqa: E402
import sides  # noqa: E402

pytestmark = pytest.mark.usefixtures("host_agents")
ABSENT, PORT = 10513, 10514
# The client's port, the time, and the milliseconds that the request took.
VARYING = re.compile(r"(?<=\d) \d+ \d\d/\w+/[\d:.]+ | \d+(?= \S+$)")


@pytest.fixture(autouse=True)
def logs_off_afterwards():
    yield
    daemon.restart_with_defaults()


def amphoras_rsyslog(protocol):
    """Forwards by Octavia's own template."""
    options = {"tenant_log_targets": [f"{syslog.HOST}:{PORT}"], "log_protocol": protocol}
    for name, value in options.items():
        objects.config.cfg.CONF.set_override(name, value, "amphora_agent")
    forwarding = logging_jinja_cfg.LoggingJinjaTemplater().build_logging_config()
    return syslog.Rsyslog(lambda home: f"""
        global(localHostname="amphora")
        module(load="imuxsock" SysSock.Use="off")
        input(type="imuxsock" Socket="{home}/log")
        {forwarding}
    """)


def twin(balancer, port, site, machine, log, **fields):
    """An amphora's HAProxy for one listener, with the same ids."""
    member = objects.member(SimpleNamespace(name="", port=site.port))
    member.id, member.ip_address = id_of(balancer.member(port, "web2")), site.machine.address()
    kind = "TCP" if fields["protocol"] == "TCP" else "HTTP"
    pool = objects.pool(member, id=id_of(balancer.pool(port)), protocol=kind)
    refusal = objects.policy("REJECT", objects.rule("PATH", "EQUAL_TO", "/admin"))
    policies = [refusal] if fields["protocol"] == "HTTP" else []
    copy = objects.balancer(pool, *policies, id=id_of(balancer.listener(port)), **fields)
    copy.id, copy.project_id = balancer.id, project_of(balancer)
    copy.vip.ip_address, copy.listeners[0].protocol_port = machine.address(), port
    return sides.Amphora(copy, ["ip", "netns", "exec", machine.namespace], log=log)


def project_of(balancer):
    return balancer.api.get(f"loadbalancers/{balancer.id}")["project_id"]


def lost():
    metrics = daemon.get("metrics")
    return int(re.search(rb"(?m)^ovnlb_request_log_lines_lost_total (\d+)", metrics)[1])


@pytest.mark.parametrize("protocol", ["UDP", "TCP"])
def test_rsyslog_gets_the_amphoras_lines_from_the_second_target(cloud, make, protocol):
    syslog.log_to(protocol, ABSENT, PORT)
    (site,) = make.sites(cloud.web2)
    site.health, site.size = 500, 300
    authority = pki.Certificate("authority")
    certificate, visitor = authority.issue("shop.example"), authority.issue("visitor")
    checked = {"client_authentication": "OPTIONAL"}
    refusal = {"action": "REJECT", "rules": [graph.rule("PATH", "EQUAL_TO", "/admin")]}
    plain = {"insert_headers": {}}
    balancer = make.balancer(
        cloud.front,
        graph.http(80, graph.pool("web", [site]), l7policies=[refusal], **plain),
        graph.https(
            443, "web", certificate, client_ca_tls_container_ref=authority.ref, **checked | plain
        ),
        graph.front("TCP", 81, graph.pool("plain", [site], "TCP")),
        provider="ovnlb",
    )
    proxies.await_serving(balancer, 2)
    secure = {"tls_certificate_id": certificate.ref, "client_ca_tls_certificate_id": authority.ref}

    with contextlib.ExitStack() as running:
        collector = running.enter_context(syslog.Collector(protocol, PORT))
        log = running.enter_context(amphoras_rsyslog(protocol)).home / "log"
        eventually(log.exists, True)
        for port, fields in {
            80: {"protocol": "HTTP"},
            443: {"protocol": "TERMINATED_HTTPS"} | secure | checked,
            81: {"protocol": "TCP"},
        }.items():
            running.enter_context(twin(balancer, port, site, cloud.web3, log, **fields))
        for address in balancer.vip, cloud.web3.address():
            way, host = Way(cloud.near, address), {"Host": "shop.example"}
            for path in "/", "/health", "/admin", '/a"b%0Ac':
                way.get(80, path, host)
            way.get(443, "/", host, tls=pki.client(authority))
            way.get(443, "/", host, tls=pki.client(authority, visitor))
            way.get(81, "/", host)
        eventually(lambda: len(collector.messages()), 14)
        messages = collector.messages()

    def lines(*hosts):
        return sorted(
            (each["pri"], each["program"], VARYING.sub(" _ ", each["text"]))
            for each in messages
            if each["host"] in hosts
        )

    print(*(f"{each['host']}:{each['text']}" for each in messages), sep="\n")
    assert lines(*agents.HOSTS) == lines("amphora")
    start = rf" {project_of(balancer)} {balancer.id} \S+ {cloud.near.address()} "
    assert all(re.match(start, each["text"]) for each in messages)


def test_a_hung_collector_delays_nothing_and_each_line_is_delivered_or_counted(cloud, make):
    syslog.log_to("TCP", PORT, log_queue_size=50, user_log_facility=3)
    web = graph.pool("web", make.sites(cloud.web2))
    balancer = make.balancer(cloud.front, graph.http(80, web), provider="ovnlb")
    proxies.await_serving(balancer, 2)
    before, sent = lost(), 0
    with syslog.Collector("TCP", PORT) as collector:
        collector.process.send_signal(signal.SIGSTOP)
        with Way(cloud.near, balancer.vip).session(80, timeout=4) as session:
            while sent < 50_000 and lost() == before:
                assert {session.get("/" + "x" * 900).outcome for _ in range(500)} == {"web2"}
                sent += 500
        assert lost() > before
        assert "of request logs since" in daemon.command("agents")
        collector.process.send_signal(signal.SIGCONT)
        eventually(lambda: len(collector.messages()) + lost() - before, sent, 40, 1)
        assert {each["pri"] for each in collector.messages()} == {"158"}


def test_a_format_that_haproxy_refuses_costs_no_listener(cloud, make):
    targets = f"[amphora_agent]\ntenant_log_targets = {syslog.HOST}:{PORT}"
    lab.configure("haproxy_amphora", user_log_format=f"%ci %nonsense\n{targets}")
    daemon.restart_unchanged()
    web = graph.pool("web", make.sites(cloud.web2))
    with syslog.Collector("UDP", PORT) as collector:
        balancer = make.balancer(cloud.front, graph.http(80, web), provider="ovnlb")
        Way(cloud.near, balancer.vip).served_by("web2", 80)
        eventually(lambda: balancer.id in json.dumps(collector.messages()), True)
    assert balancer.operating_status() == "ONLINE"
    assert "user-log-format: the default format is used instead" in daemon.command("agents")


def test_a_client_can_neither_split_a_line_nor_leave_out_the_project(cloud, make):
    syslog.log_to("TCP", PORT)
    authority = pki.Certificate("authority")
    checked = {"client_authentication": "OPTIONAL", "client_ca_tls_container_ref": authority.ref}
    web = graph.pool("web", make.sites(cloud.web2))
    front = graph.https(443, web, authority.issue("shop.example"), **checked)
    balancer = make.balancer(cloud.front, front, provider="ovnlb")
    proxies.await_serving(balancer, 2)
    way = Way(cloud.near, balancer.vip)

    def lines():
        """The agents may still have some of a load balancer that an earlier test has made."""
        earlier = re.compile(rf" {project_of(balancer)} (?!{balancer.id})[0-9a-f-]{{36}} ")
        return [each["text"] for each in collector.messages() if not earlier.match(each["text"])]

    with syslog.Collector("TCP", PORT) as collector:
        way.get(443)  # The handshake fails.
        way.get(443, "/" + "x" * 3000, tls=pki.client(authority, authority.issue('a" b\nc')))
        eventually(lambda: len(lines()), 2)
        failed, odd = sorted(lines(), key=len)
    assert re.match(rf" {project_of(balancer)} {balancer.id} \S+ {way.client.address()} ", failed)
    assert re.search(r'x" 200 \d+ \d+ 0 "/CN=a\\" b#0Ac" ', odd)
