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


def burn(way, done):
    with way.session(80, timeout=60) as session:
        while not done.is_set():
            session.get("/" + "a" * 26 + "!")


def hoard(way, opened, done):
    with contextlib.suppress(OSError):
        for _ in range(9000):
            if done.is_set():
                return
            opened.enter_context(way.client.connect(way.address, 80, 10)).send(UNFINISHED)


def shown(balancer, host):
    (agent,) = [each for each in agents.state()["agents"] if each["host"] == host]
    return next(p for p in agent["proxies"] if p["load_balancer_id"] == balancer.id)


def test_greedy_tenant_costs_its_neighbour_no_request(cloud, make):
    sites = make.sites(cloud.web2)
    slow = [graph.to_url("http://x/", graph.rule("PATH", "REGEX", "^/(a+)+$"))] * 10
    patient = {"l7policies": graph.in_order(*slow), "timeout_client_data": 600_000}
    listeners = (
        graph.http(80, graph.pool("web", sites), **patient),
        graph.http(80, graph.pool("web", sites)),
    )
    greedy, neighbour = (make.balancer(cloud.front, each, provider="ovnlb") for each in listeners)
    for balancer in (greedy, neighbour):
        proxies.await_hosts(balancer, cloud.front, *agents.HOSTS)
        eventually(lambda: shown(balancer, "gateway")["condition"], "serving")
    # Both go to their proxies on one host, so that no other can take over.
    attack, way = (Way(cloud.far, shown(b, "gateway")["addresses"][0]) for b in (greedy, neighbour))
    way.served_by("web2", 80)
    before, calm, done = (
        proxies.processes(),
        latencies(way, lambda count: count > 100),
        threading.Event(),
    )

    with ThreadPoolExecutor(6) as pool, contextlib.ExitStack() as opened:
        opened.callback(done.set)
        during = pool.submit(latencies, way, lambda _: done.is_set())
        hoard(attack, opened, done)
        burners = [pool.submit(burn, attack, done) for _ in range(4)]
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
