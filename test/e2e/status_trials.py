"""Breaks one thing at a time, and compares Octavia's statuses with packets. SEED orders the cases.

A load balancer is falsely green while it is ONLINE and fails requests, and falsely red while it is
in ERROR and answers them all.
"""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from stack import agents, daemon, graph, hazards, lab, ovn
from stack.balancer import Balancer, listener, monitor
from stack.rest import neutron
from stack.waiting import eventually

pytestmark = pytest.mark.usefixtures("host_agents")
SEED = int(os.environ.get("SEED") or 1)
# Each fault lasts this long. A wrong status may not outlast LIMIT.
FAULT, LIMIT = 30, 15


class Scene:
    """Two members on a network of their own serve a load balancer of each kind."""

    def __init__(self, cloud, make):
        self.cloud = cloud
        self.group = cloud.tenant.create("security-groups", name="members")["id"]
        self.rule = self.open_group()
        self.network = cloud.tenant.network("10.0.42.0/24")
        cloud.router.join(self.network)
        fields = {"security_groups": [self.group]}
        sites = make.sites(*(self.network.machine(name, "compute2", **fields) for name in "ab"))

        def serve(provider, protocol, check):
            pool = graph.pool("web", sites, protocol, healthmonitor=check)
            return make.balancer(cloud.front, graph.front(protocol, 80, pool), provider=provider)

        self.balancers = {
            "OVN": serve("ovn", "TCP", monitor()),
            "proxies": serve("ovnlb", "HTTP", graph.http_monitor(timeout=2)),
        }
        self.ways = {kind: cloud.way_from_outside(lb) for kind, lb in self.balancers.items()}

    def open_group(self):
        fields = {"security_group_id": self.group, "direction": "ingress"}
        return self.cloud.tenant.create("security-group-rules", **fields)["id"]

    def await_service(self):
        agents.await_live(*agents.HOSTS)
        for kind, balancer in self.balancers.items():
            self.ways[kind].served_by("a b", 80)
            eventually(balancer.operating_status, "ONLINE", timeout=90)

    @contextlib.contextmanager
    def closed_group(self):
        neutron.delete(f"security-group-rules/{self.rule}")
        yield
        self.rule = self.open_group()

    @contextlib.contextmanager
    def no_route(self):
        self.cloud.router.leave(self.network)
        yield
        self.cloud.router.join(self.network)

    def faults(self):
        return {
            "a proxy host's tunnels": lambda: hazards.unplugged("underlay", "compute1"),
            "the members' host's tunnels": lambda: hazards.unplugged("underlay", "compute2"),
            "the management network": lambda: hazards.unplugged("management", "compute1"),
            "an agent": lambda: hazards.killed("host-agent@compute1"),
            "the daemon": lambda: hazards.killed("driver-agent"),
            "a proxy host's ovn-controller": lambda: hazards.killed("controller@compute1"),
            "the members' ovn-controller": lambda: hazards.killed("controller@compute2"),
            "ovn-northd": lambda: hazards.killed("northd"),
            "a security group": self.closed_group,
            "a route": self.no_route,
        }

    def watch(self, kind):
        """Return the longest times of being falsely green and falsely red."""
        balancer, way = self.balancers[kind], self.ways[kind]
        samples, end = [], time.monotonic() + FAULT
        with ThreadPoolExecutor(40) as pool:
            while (now := time.monotonic()) < end:
                requests = [pool.submit(way.get, 80, timeout=1.5) for _ in range(4)]
                samples.append((now, balancer.operating_status(), requests))
                time.sleep(0.5)
        seen = [(at, status, all(r.result().seen for r in asked)) for at, status, asked in samples]
        green = [at for at, status, served in seen if status == "ONLINE" and not served]
        red = [at for at, status, served in seen if status == "ERROR" and served]
        return longest(green), longest(red)


def longest(moments):
    """The longest stretch of these moments. Some requests pass by luck, so it may have gaps."""
    best, began = 0, None
    for earlier, moment in zip([None, *moments], moments):
        if earlier is None or moment - earlier > 3:
            began = moment
        best = max(best, moment - began + 0.5)
    return best


# Nothing tells ovnlb of these under OVN's own probes: see "Limits of OVN" in docs/guarantees.md.
KNOWN = {("the members' host's tunnels", "OVN"), ("the members' ovn-controller", "OVN")}


def test_no_wrong_status_lasts(cloud, make):
    daemon.restart(pending_grace=60, host_check_interval=5)
    scene = Scene(cloud, make)
    faults = list(scene.faults().items())
    random.Random(SEED).shuffle(faults)
    lasting = set()
    for name, fault in faults:
        scene.await_service()
        with fault(), ThreadPoolExecutor(2) as pool:
            results = list(pool.map(scene.watch, scene.balancers))
        for kind, (green, red) in zip(scene.balancers, results):
            print(f"{name}, served by {kind}: falsely green {green:.1f} s, red {red:.1f} s")
            if max(green, red) > LIMIT:
                lasting.add((name, kind))
    scene.await_service()
    assert lasting == KNOWN


def test_fifty_deletions_at_once_do_not_collide(cloud, make):
    neutron.request("PUT", f"quotas/{cloud.tenant.id}", {"quota": {"port": -1}})
    network = cloud.tenant.network("10.0.43.0/24")
    balancers = []
    for _ in range(50):
        balancers.append(Balancer.request(network, listener(80, [])))
        balancers[-1].settle()
    log = lab.DIRECTORY / "log/driver-agent.log"
    earlier, began = log.stat().st_size, time.monotonic()

    with ThreadPoolExecutor(len(balancers)) as pool:
        list(pool.map(lambda lb: lb.api.delete(lb.path, cascade=True), balancers))
    eventually(lambda: sum(lb.exists() for lb in balancers), 0, timeout=300, interval=1)

    print(f"gone after {time.monotonic() - began:.0f} s")
    text = log.read_bytes()[earlier:]
    assert text.count(b"Record has changed") + text.count(b"Deadlock found") == 0
    assert not any(ovn.rows(lb.id) for lb in balancers)
