"""Load balancers of the lab's amphora provider, and their migration."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import daemon, graph, lab, ovn, pki, proxies, streams
from .balancer import query
from .flows import Flow
from .machine import SILENCE
from .rest import neutron, octavia
from .waiting import eventually, served_by
from .web import Way

_TIMEOUT = ["--timeout", f"{120 * lab.SLOWNESS}s"]
_LIMITS = {"plan": [], "start": [*_TIMEOUT, "--idle", "8s"], "undo": _TIMEOUT, "finish": _TIMEOUT}
# The amphora's template fails on a graph that leaves these to their defaults.
_TLS = {
    "tls_ciphers": "HIGH",
    "tls_versions": ["TLSv1.2", "TLSv1.3"],
    "alpn_protocols": ["http/1.1"],
}


@contextlib.contextmanager
def provider():
    lab.control("start", "amphora")
    daemon.await_ready()
    try:
        yield
    finally:
        lab.control("stop", "amphora")
        daemon.await_ready()


def flavor(topology):
    return graph.flavor_of("amphora", loadbalancer_topology=topology)


def create(make, network, *listeners, **fields):
    """The lab's single amphora does not announce its VIPs, which deleted ports may have had."""
    balancer = make.balancer(network, *listeners, provider="amphora", **fields)
    for address in (balancer.vip, *balancer.additional_vips):
        ovn.forget_neighbour(address)
    return balancer


def migrate(verb, *arguments, **options):
    """Return the last event about each load balancer, by id."""
    text = daemon.command("migrate", verb, "--json", *_LIMITS[verb], *arguments, **options)
    if verb == "plan":
        return json.loads(text)
    return {each["id"]: each for each in map(json.loads, text.splitlines()) if "outcome" in each}


def _migrating(verb, balancer, *arguments):
    command = ["ovnlb", "migrate", verb, balancer.id, "--json", *_LIMITS[verb], *arguments]
    return subprocess.Popen([*command, *lab.OCTAVIA_CONF], stdout=subprocess.PIPE, text=True)


def migrate_in_single_steps(verb, balancer, interrupt, *arguments):
    """Stop the command after each new step, and run it again. Return the steps."""
    seen = []
    while True:
        with _migrating(verb, balancer, *arguments) as process:
            phase = next(
                (m["phase"] for m in records() if m["load_balancer_id"] == balancer.id), ""
            )
            for event in map(json.loads, process.stdout):
                if "outcome" in event:
                    assert event["outcome"] not in ("failed", "skipped"), event
                    return seen
                phase = event.get("phase", phase)
                step = (event["step"], "" if event["step"] == "lock" else phase)
                if event["step"] != "wait" and step not in seen:
                    seen.append(step)
                    process.send_signal(signal.SIGKILL)
                    break
        interrupt()


def interrupt(verb, balancer, at):
    """Kill the command once it has printed that text."""
    with _migrating(verb, balancer) as process:
        reached = any(at in line for line in process.stdout)
        process.kill()
    assert reached, f"{verb} never said {at!r}"


def records():
    return json.loads(daemon.get("v1/migrations"))["migrations"]


def machines():
    return sorted(name for name in lab.run("ip", "netns").split() if name.startswith("amphora-"))


def holders(balancer):
    """The machines that have the VIP, by role."""
    statement = "select role, compute_id from amphora where load_balancer_id = %(id)s"
    pair = query(f"{statement} and status = 'ALLOCATED'", id=balancer.id)
    named = {role: f"amphora-{compute_id[:8]}" for role, compute_id in pair}
    return {
        role: machine
        for role, machine in named.items()
        if lab.run("ip", "-n", machine, "addr", "show", "to", balancer.vip)
    }


def give_up_vip(machine):
    for pid in lab.run("ip", "netns", "pids", machine).split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/comm").read_text() == "keepalived\n":
                os.kill(int(pid), signal.SIGTERM)


@contextlib.contextmanager
def operating_statuses(balancer):
    """Collect each that the load balancer has meanwhile."""
    seen, done = set(), threading.Event()
    statement = "select operating_status from load_balancer where id = %(id)s"

    def collect():
        while not done.wait(0.05):
            seen.update(*query(statement, id=balancer.id))

    with ThreadPoolExecutor(1) as pool:
        collecting = pool.submit(collect)
        try:
            yield seen
        finally:
            done.set()
    collecting.result()


def leftovers(balancer):
    """All that exists for the sake of a load balancer's amphorae. No other may have any."""
    found = machines() + [
        port["name"] for port in neutron.get("ports") if "octavia" in port["name"]
    ]
    found += [group["name"] for group in neutron.get("security-groups", name=f"lb-{balancer.id}")]
    for table in ("amphora", "vrrp_group"):
        statement = f"select load_balancer_id from {table} where load_balancer_id = %(id)s"
        statement += " and (status != 'DELETED' or updated_at > now())" * (table == "amphora")
        found += query(statement, id=balancer.id)
    return found + diversion(balancer)


def diversion(balancer):
    bindings = ovn.nbctl("--bare", "--columns=ip", "list", "Static_MAC_Binding").split()
    return bindings + ovn.filters(balancer.id) + records() + octavia.get(balancer.path)["tags"]


class Shop:
    """A load balancer with one listener of each kind: HTTP, TLS, a TCP echo and UDP."""

    def __init__(self, make, network, machine, topology="SINGLE", **fields):
        self.member, certificate = machine.name, pki.Certificate("shop.example")
        self.losses = []
        self.tls, (self.site,) = pki.client(certificate), make.sites(machine)
        web = graph.pool("web", [self.site], healthmonitor=graph.http_monitor())
        echo = graph.pool("echo", make.backends(machine, kind=streams.Echo), "TCP")
        listeners = [
            graph.http(80, web),
            graph.https(443, "web", certificate, **_TLS),
            graph.front("TCP", 7, echo, timeout_client_data=900_000, timeout_member_data=900_000),
            graph.front("UDP", 53, graph.pool("names", make.backends(machine), "UDP")),
        ]
        self.balancer = create(make, network, *listeners, flavor_id=flavor(topology), **fields)
        ovn.settle()

    def await_served(self, *ways):
        for way in ways:
            way.served_by(self.member, 80)
            way.served_by(self.member, 443, tls=self.tls)
            served_by(self.member, way.client, way.address, 53, "UDP")
        eventually(lambda: self.balancer.health(80, "HTTP")[self.member], "ONLINE")

    def served_through(self, way):
        """Whether the member sees a proxy or an amphora."""
        seen = way.get(80).seen["peer"]
        own = [
            ip["ip_address"] for port in proxies.ports(self.balancer.id) for ip in port["fixed_ips"]
        ]
        return "proxy" if seen in own else "amphora"

    def statistics(self):
        return self.balancer.api.get(f"{self.balancer.listener(80)}/stats")["total_connections"]

    @contextlib.contextmanager
    def new_connections(self, *ways):
        """Count those that are served and those that are not, and note the longest time for one."""
        counts, done = Counter(), threading.Event()

        def datagram(way):
            """One that is on its way while flows change can be dropped, so clients try twice."""
            with Flow(way.client, way.address, 53, "UDP") as flow:
                if (outcome := flow.ask(timeout=1)) == SILENCE:
                    counts["datagrams sent again"] += 1
                    return flow.ask(timeout=1)
                return outcome

        def keep_asking(way):
            asks = {
                "HTTP": lambda: way.get(80, timeout=5).outcome,
                "TLS": lambda: way.get(443, tls=self.tls, timeout=5).outcome,
                "UDP": lambda: datagram(way),
            }
            while not done.wait(0.2 * lab.SLOWNESS):
                for kind, ask in asks.items():
                    began, outcome = time.monotonic(), ask()
                    counts["slowest"] = max(counts["slowest"], round(time.monotonic() - began, 2))
                    counts["served" if outcome == self.member else "lost"] += 1
                    if outcome != self.member:
                        now = time.strftime("%T")
                        self.losses.append(f"{now} {kind} from {way.client.name}: {outcome}")

        with ThreadPoolExecutor(len(ways)) as pool:
            askers = [pool.submit(keep_asking, way) for way in ways]
            try:
                yield counts
            finally:
                done.set()
            for asker in askers:
                asker.result()


def open_connections(*ways: Way):
    return streams.never_cut(
        *(kind(way, 7) for way in ways for kind in (streams.plain, streams.download))
    )
