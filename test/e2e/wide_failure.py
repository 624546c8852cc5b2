#!/usr/bin/python3
"""Times how long a member that many load balancers share takes to show as failed in all of them.

Runs inside a lab: see `make wide-failure`.
"""

import argparse
import os
import shutil
import statistics
import time
from pathlib import Path

from stack import daemon, lab, ovn
from stack.balancer import Balancer, listener, query
from stack.machine import Backend
from stack.rest import neutron
from stack.tenant import Tenant, public_network
from stack.waiting import eventually


def await_all(status, count, tenant):
    statement = """select count(*) from load_balancer where project_id = %(project)s
        and operating_status = %(status)s and provisioning_status = 'ACTIVE'"""
    eventually(lambda: query(statement, project=tenant.id, status=status), [(count,)], timeout=600)


def run_daemon(binary):
    """Start it with its default options, and wait until it has nothing left to compare."""
    lab.control("stop", "driver-agent")
    link = lab.DIRECTORY / "provider/bin/ovnlb"
    link.unlink()
    link.symlink_to(binary)
    lab.configure()
    lab.control("start", "driver-agent")
    daemon.await_ready()
    time.sleep(5)


def time_failure(backend, count, tenant):
    """Return the seconds from OVN's verdict until the last load balancer shows it."""
    await_all("ONLINE", count, tenant)
    backend.kill()
    address = backend.machine.address()
    eventually(lambda: ovn.probed(backend.port)[address], "offline", timeout=60, interval=0.05)
    started = time.monotonic()
    await_all("DEGRADED", count, tenant)
    seconds = time.monotonic() - started
    backend.start()
    await_all("ONLINE", count, tenant)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="*", type=Path, help="daemons to compare with")
    parser.add_argument("--load-balancers", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    own = Path(shutil.which("ovnlb")).resolve()
    runs = {binary.resolve(strict=True): [] for binary in (*args.others, own)}

    run_daemon(own)
    tenant = Tenant(public_network())
    neutron.request("PUT", f"quotas/{tenant.id}", {"quota": {"port": -1}})
    # Each of the lab's subnets has fewer than 200 addresses.
    networks = [tenant.network(f"10.0.{i}.0/24") for i in range(1 + args.load_balancers // 150)]
    tenant.router(*networks)
    backends = [Backend(networks[0].machine(name), 8080) for name in ("web1", "web2")]
    for backend in backends:
        backend.start()
    graph = listener(80, [backend.member() for backend in backends], monitored=True)
    for i in range(args.load_balancers):
        Balancer.request(networks[i % len(networks)], graph)
    await_all("ONLINE", args.load_balancers, tenant)
    ovn.wait_for_probes(backends)

    for _ in range(args.rounds):
        for binary, seconds in runs.items():
            run_daemon(binary)
            seconds.append(time_failure(backends[0], args.load_balancers, tenant))
            print(f"{binary}: {seconds[-1]:.1f} s; load average {os.getloadavg()[0]:.1f}")
    for binary, seconds in runs.items():
        print(f"{binary}: median {statistics.median(seconds):.1f} s")


if __name__ == "__main__":
    main()
