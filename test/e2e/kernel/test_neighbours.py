"""What a tenant can take from the others on its hosts, with the agents' default settings."""

import contextlib
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from stack import agents, graph, lab, proxies
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
# Each connection holds a buffer for the request that it never finishes.
UNFINISHED = b"GET / HTTP/1.1\r\nHost: lb\r\nPadding: " + b"x" * 1000


def latencies(way, done):
    """Return the milliseconds of steady requests over one connection, none of which may fail."""
    took = []
    with way.session(80) as session:
        while not done(len(took)):
            began = time.monotonic()
            assert session.get().outcome == "web2"
            took.append(1000 * (time.monotonic() - began))
            time.sleep(0.05)
    return f"median {statistics.median(took):.0f} ms, slowest {max(took):.0f} ms of {len(took)}"


def burn(session, done):
    with session:
        while not done.is_set():
            session.get("/" + "a" * 26 + "!")


def hoard(way, opened):
    with contextlib.suppress(OSError):
        for _ in range(9000):
            opened.enter_context(way.client.connect(way.address, 80, 10)).send(UNFINISHED)


def shown(balancer, host):
    (agent,) = [each for each in agents.state()["agents"] if each["host"] == host]
    return next(p for p in agent["proxies"] if p["load_balancer_id"] == balancer.id)


def side_by_side(cloud, make, **greed):
    """Return a greedy load balancer, its neighbour, and the way to each one's proxy on one host."""
    sites = make.sites(cloud.web2)
    listeners = (
        graph.http(80, graph.pool("web", sites), timeout_client_data=600_000, **greed),
        graph.http(80, graph.pool("web", sites)),
    )
    greedy, neighbour = (make.balancer(cloud.front, each, provider="ovnlb") for each in listeners)
    for balancer in (greedy, neighbour):
        proxies.await_hosts(balancer, cloud.front, *agents.HOSTS)
        eventually(lambda: shown(balancer, "gateway")["condition"], "serving")
    # No other host can take over from these.
    attack, way = (Way(cloud.far, shown(b, "gateway")["addresses"][0]) for b in (greedy, neighbour))
    way.served_by("web2", 80)
    return greedy, neighbour, attack, way


def test_greedy_tenant_costs_its_neighbour_no_request(cloud, make):
    # With more of these, one request in an emulated guest would trip HAProxy's watchdog.
    slow = graph.to_url("http://x/", graph.rule("PATH", "REGEX", "^/(a+)+$"))
    greedy, neighbour, attack, way = side_by_side(cloud, make, l7policies=graph.in_order(slow))
    before, calm, done = (
        proxies.processes(),
        latencies(way, lambda count: count > 100),
        threading.Event(),
    )

    with ThreadPoolExecutor(6) as pool, contextlib.ExitStack() as opened:
        opened.callback(done.set)
        during = pool.submit(latencies, way, lambda _: done.is_set())
        # These connect first, because the hoard leaves no room for them.
        sessions = [attack.session(80, timeout=60) for _ in range(4)]
        assert [session.get().outcome for session in sessions] == ["web2"] * 4
        hoard(attack, opened)
        burners = [pool.submit(burn, session, done) for session in sessions]
        eventually(lambda: shown(greedy, "gateway")["condition"], "at limit", interval=2)
        eventually(greedy.operating_status, "DEGRADED")
        burning = latencies(way, lambda count: count > 200)
        group = f"/sys/fs/cgroup/ovnlb/gateway/{shown(greedy, 'gateway')['id']}"
        used = lab.on(
            "gateway", "sh", "-c", f"cd {group}; grep . cpu.max memory.max memory.current pids.max"
        )
    print(f"\nbefore: {calm}\nthroughout: {during.result()}\nat the limit: {burning}\n{used}")
    for burner in burners:
        burner.result()
    assert ":max" not in used
    assert neighbour.operating_status() == "ONLINE"
    assert before == proxies.processes(), "a proxy was replaced"


def test_tenant_who_runs_out_of_memory_loses_only_its_own_proxy(cloud, make):
    greedy, neighbour, attack, way = side_by_side(cloud, make, connection_limit=60_000)
    before, done = proxies.processes().keys(), threading.Event()

    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as opened:
        opened.callback(done.set)
        during = pool.submit(latencies, way, lambda _: done.is_set())
        hoard(attack, opened)
        # Those are one master and its worker.
        eventually(lambda: len(before - proxies.processes().keys()), 2, interval=2)
        attack.served_by("web2", 80)
    print(f"\nthroughout: {during.result()}")
    assert neighbour.operating_status() == "ONLINE"
    eventually(greedy.operating_status, "ONLINE")
