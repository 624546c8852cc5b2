"""The commands of docs/tenants.md, run as they are printed, by an ordinary tenant."""

import re
from pathlib import Path

from stack import lab, ovn
from stack.machine import SILENCE, Backend, Machine
from stack.rest import keystone
from stack.tenant import Tenant
from stack.waiting import served_by

PAGE = Path(__file__).parents[2] / "docs/tenants.md"


def example_project(public: str) -> tuple[Tenant, list[Backend]]:
    """Make what the page assumes."""
    tenant = Tenant(public)
    network = tenant.network("10.0.0.0/24")
    tenant.router(network)
    tenant.neutron.update(f"subnets/{network.subnets[4]['id']}", name="private-subnet")
    group = tenant.create("security-groups", name="web")["id"]
    backends = []
    for name, address in (("shop1", "10.0.0.11"), ("shop2", "10.0.0.12")):
        fixed_ips = [{"ip_address": address}]
        machine = network.machine(name, security_groups=[group], fixed_ips=fixed_ips)
        backends.append(Backend(machine, 8080))
        backends[-1].start()
    return tenant, backends


def test_the_tenants_commands(cloud) -> None:
    tenant, backends = example_project(cloud.public)
    user = keystone.get(f"projects/{tenant.id}")["name"]
    blocks = iter(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE))
    outside = Machine("outside")

    def run_next() -> str:
        return lab.run("bash", "-euc", next(blocks), OS_USERNAME=user, OS_PROJECT_NAME=user)

    run_next()  # creates the load balancer
    run_next()  # gives it a floating IP
    (floating,) = tenant.neutron.get("floatingips")
    address = floating["floating_ip_address"]
    ovn.settle()
    assert outside.answers(address, 80) == {SILENCE}

    run_next()  # opens the security group
    served_by("shop1 shop2", outside, address)

    assert '"operating_status": "OFFLINE"' in run_next()  # disables a member
    served_by("shop1", outside, address)

    run_next()  # deletes everything
    assert tenant.octavia.get("loadbalancers") + tenant.neutron.get("floatingips") == []
    assert list(blocks) == [], "the page has commands that this test does not run"
    for backend in backends:
        backend.kill()
