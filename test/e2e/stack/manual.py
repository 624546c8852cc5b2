"""Runs the examples of the manual's pages for tenants."""

import re
from pathlib import Path

from . import lab
from .machine import Backend
from .rest import keystone
from .tenant import Tenant

DOCS = Path(__file__).parents[3] / "docs"


class Reader:
    """An ordinary tenant who has what the examples assume: a routed subnet, and two servers."""

    def __init__(self, page: str, public: str, server: type[Backend]) -> None:
        text = (DOCS / page).read_text()
        self._blocks = iter(re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
        self.tenant = tenant = Tenant(public)
        network = tenant.network("10.0.0.0/24")
        tenant.router(network)
        tenant.neutron.update(f"subnets/{network.subnets[4]['id']}", name="private-subnet")
        group = tenant.create("security-groups", name="web")["id"]
        self._backends = []
        for name, address in (("shop1", "10.0.0.11"), ("shop2", "10.0.0.12")):
            fixed_ips = [{"ip_address": address}]
            machine = network.machine(name, security_groups=[group], fixed_ips=fixed_ips)
            self._backends.append(server(machine, 8080))
            self._backends[-1].start()

    def run(self, script: str, **variables: str) -> str:
        user = keystone.get(f"projects/{self.tenant.id}")["name"]
        return lab.run("bash", "-euc", script, OS_USERNAME=user, OS_PROJECT_NAME=user, **variables)

    def run_next(self, **variables: str) -> str:
        return self.run(next(self._blocks), **variables)

    def finish(self) -> None:
        assert list(self._blocks) == [], "the page has commands that this test does not run"
        for backend in self._backends:
            backend.kill()
