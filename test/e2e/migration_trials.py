"""Migrations that take too long for the suite: other topologies, interruptions, many at once."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from stack import agents, amphora, daemon, graph
from stack.amphora import migrate
from stack.balancer import Balancer
from stack.rest import keystone, neutron
from stack.tenant import Tenant
from stack.web import Way
from test_migration import (  # noqa: F401
    amphora_provider,
    island,
    move_under_traffic,
    no_migration_left,
    ours,
    serving_shop,
)


@pytest.mark.parametrize("routed, topology", [(True, "SINGLE"), (False, "ACTIVE_STANDBY")])
def test_no_connection_is_lost(cloud, make, island, routed, topology):  # noqa: F811
    move_under_traffic(cloud, make, island, routed, topology)


def kill_the_daemon():
    daemon.kill()
    daemon.restart_unchanged()
    agents.await_live(*agents.HOSTS)


@pytest.mark.parametrize("routed", [True, False], ids=["routed", "isolated"])
def test_command_and_daemon_are_killed_after_each_step(cloud, make, island, routed):  # noqa: F811
    shop, ways = serving_shop(cloud, make, island, routed, "ACTIVE_STANDBY")

    def interrupt():
        kill_the_daemon()
        for way in ways:
            way.served_by(shop.member, 80, count=4)

    def step_by_step(verb, *arguments):
        with shop.new_connections(ways[0], ways[-1]) as counts:
            steps = amphora.migrate_in_single_steps(verb, shop.balancer, interrupt, *arguments)
        print(f"\n{verb}: {len(steps)} interruptions, {dict(counts)}")
        return counts["lost"]

    with amphora.open_connections(*ways):
        assert step_by_step("start") == 0
    step_by_step("undo", "--grace", "0")
    assert ours(shop.balancer) == []
    migrate("start", shop.balancer.id)
    assert step_by_step("finish", "--wait", "60s") == 0
    assert amphora.leftovers(shop.balancer) == []


def test_many_move_with_one_command(cloud, make):
    count = int(os.environ.get("COUNT") or 100)
    (service,) = keystone.get("projects", name="service")
    unlimited = dict.fromkeys(("port", "security_group", "security_group_rule"), -1)
    for project in (service["id"], cloud.tenant.id):
        neutron.request("PUT", f"quotas/{project}", {"quota": unlimited})
    tenant = Tenant(prefix="many-")
    neutron.request("PUT", f"quotas/{tenant.id}", {"quota": unlimited})
    network = tenant.network("10.8.0.0/16")
    pools = [{"start": "10.8.0.10", "end": "10.8.9.250"}]
    tenant.neutron.update(f"subnets/{network.subnets[4]['id']}", allocation_pools=pools)
    tenant.neutron.request(
        "PUT",
        f"routers/{tenant.create('routers')['id']}/add_router_interface",
        {"subnet_id": network.subnets[4]["id"]},
    )
    client, sites = network.machine("client"), make.sites(network.machine("web", "compute2"))

    def create(_):
        made = Balancer.request(
            network, graph.http(80, graph.pool("web", sites)), provider="amphora"
        )
        made.settle()
        return made

    with ThreadPoolExecutor(3) as pool:
        balancers = list(pool.map(create, range(count)))

    for verb, outcome in (("start", "moved"), ("finish", "finished")):
        began = time.monotonic()
        events = migrate(verb, "--project", tenant.id, timeout=3600)
        print(f"\n{verb}: {count} load balancers in {time.monotonic() - began:.0f} s")
        assert [event["outcome"] for event in events.values()] == [outcome] * count
        assert {Way(client, each.vip).get(80).outcome for each in balancers} == {"web"}
    assert amphora.machines() == []
