"""Moving load balancers to the provider ovnlb, under Octavia's worker and health manager."""

import contextlib
import functools

import pytest
from stack import amphora, daemon, flows, graph, lab, ovn, probing, proxies, streams
from stack.amphora import Shop, migrate
from stack.balancer import listener, query
from stack.machine import SILENCE
from stack.rest import Refused, neutron, octavia
from stack.waiting import eventually, served_by
from stack.web import Way, keep_alive_load

pytestmark = pytest.mark.skipif(
    lab.release("python3-octavia") < (16,), reason="the lab's amphorae need a later Octavia"
)
REBUILT = "undone: its amphorae have been rebuilt"


@pytest.fixture(scope="module", autouse=True)
def amphora_provider(host_agents):
    with amphora.provider():
        yield


@pytest.fixture(autouse=True)
def no_migration_left():
    """One that a failed test leaves would fail the later ones too."""
    yield
    if amphora.records():
        migrate("finish", "--all", "--force")


@pytest.fixture(scope="module")
def island(cloud):
    """A network with no router, with a client and a member."""
    network = cloud.tenant.network("10.0.7.0/24")
    return network, network.machine("native", "compute1"), network.machine("hermit", "compute2")


def outcome(verb, balancer, *arguments, status=0):
    event = migrate(verb, balancer.id, *arguments, status=status)[balancer.id]
    return ": ".join(event[key] for key in ("outcome", "reason") if key in event)


def finish(balancer):
    assert outcome("finish", balancer, "--wait", "60s") == "finished"
    assert amphora.leftovers(balancer) == []


def ours(balancer):
    found = ovn.rows(balancer.id) + probing.auxiliary_rows(balancer.id) + proxies.ports(balancer.id)
    found += [port for port in neutron.get("ports") if port["name"].startswith("ovn-lb-")]
    return found + amphora.diversion(balancer) + neutron.get(f"ports/{balancer.vip_port}")["tags"]


@functools.cache
def remote_client(tenant, router):
    """It is behind the router, in a subnet where the amphorae have no port."""
    network = tenant.network("10.0.8.0/24")
    router.join(network)
    return network.machine("remote")


def serving_shop(cloud, make, island, routed, topology):
    network, client, member = (cloud.front, cloud.near, cloud.far) if routed else island
    shop = Shop(make, network, member, topology)
    ways = [Way(client, shop.balancer.vip)]
    if routed:
        others = (cloud.web2, remote_client(cloud.tenant, cloud.router))
        ways += [Way(each, shop.balancer.vip) for each in others]
        ways.append(cloud.way_from_outside(shop.balancer))
    for way in ways:
        way.client.forget_neighbours()
    shop.await_served(*ways)
    return shop, ways


@pytest.mark.parametrize(
    "routed, topology",
    [pytest.param(True, "ACTIVE_STANDBY", marks=pytest.mark.slow), (False, "SINGLE")],
)
def test_no_connection_is_lost(cloud, make, island, routed, topology):
    move_under_traffic(cloud, make, island, routed, topology)


def await_centralised(balancer, way):
    """Wait until the gateway tracks the connections to the way's floating IP, if it has one."""

    def tracks():
        return any("outside" in name for name in probing.auxiliary_rows(balancer.id))

    if way.address != balancer.vip:
        eventually(tracks, True, timeout=120)
    ovn.settle()
    if way.address != balancer.vip:  # A cached flow could still lead replies past the gateway.
        for chassis in ("compute1", "compute2"):
            lab.on(chassis, "ovs-appctl", "revalidator/wait")


def move_under_traffic(cloud, make, island, routed, topology):
    shop, ways = serving_shop(cloud, make, island, routed, topology)
    balancer, before = shop.balancer, octavia.get(shop.balancer.path)
    plan = migrate("plan", "--all")
    assert [each["ready"] for each in plan["load_balancers"]] == [True], plan
    assert [warning.split()[0] for warning in plan["warnings"]] == ["Terraform", "Kubernetes"]
    assert plan["memory_mib"] == 1024 * len(amphora.machines())

    with shop.new_connections(*ways) as counts, flows.steady(ways, 53) as answered:
        woken = streams.woken_by_member(ways[-1], 7, lambda: await_centralised(balancer, ways[-1]))
        with amphora.open_connections(*ways), woken:
            assert outcome("start", balancer) == "moved"
            assert {shop.served_through(way) for way in ways} == {"proxy"}
            assert "still have connections" in outcome("finish", balancer, status=1)
        with amphora.open_connections(*ways):
            finish(balancer)
        eventually(answered, {shop.member})
    print(f"\n{dict(counts)}")
    assert counts["lost"] == 0 < counts["served"], shop.losses

    after = octavia.get(balancer.path)
    changed = {
        key: after[key] for key in after if after[key] != before[key] and key != "updated_at"
    }
    assert changed == {"provider": "ovnlb"}
    for way in ways:
        way.client.forget_neighbours()
    shop.await_served(*ways)


@pytest.mark.slow
def test_open_connections_stay_with_whichever_of_a_pair_has_the_vip(cloud, make, island):
    shop, ways = serving_shop(cloud, make, island, True, "ACTIVE_STANDBY")
    # While OVN knows no holder, a distributed floating IP does not reach the amphorae at all.
    balancer, ways = shop.balancer, ways[:-1]

    def start_while_the_vip_is_with(role):
        eventually(lambda: list(amphora.holders(balancer)), [role])
        for way in ways:
            way.client.forget_neighbours()
            way.served_by(shop.member, 80)
        with amphora.open_connections(*ways):
            assert outcome("start", balancer, "--watch", "0") == "moved"

    # Neutron can then leave the standby out of the VIP's parents, so that OVN knows no holder.
    balancer.fail_over()
    start_while_the_vip_is_with("BACKUP")
    assert outcome("undo", balancer, "--grace", "0") == "undone"

    amphora.interrupt("start", balancer, at="preparing")
    ovn.nbctl("set", "Logical_Switch_Port", balancer.vip_port, "options:virtual-parents=none")
    ovn.settle()
    amphora.give_up_vip(amphora.holders(balancer)["BACKUP"])
    start_while_the_vip_is_with("MASTER")
    finish(balancer)


@pytest.mark.slow
def test_undo_rebuilds_a_pair_of_which_neither_has_the_vip(cloud, make, island):
    shop, ways = serving_shop(cloud, make, island, True, "ACTIVE_STANDBY")
    balancer, machines = shop.balancer, amphora.machines()
    assert outcome("start", balancer, "--watch", "0") == "moved"
    for machine in machines:
        amphora.give_up_vip(machine)

    with shop.new_connections(*ways) as counts:
        assert outcome("undo", balancer, "--grace", "0") == REBUILT

    print(f"\n{dict(counts)}")
    assert counts["lost"] < counts["served"] / 20
    shop.await_served(*ways)
    assert {shop.served_through(way) for way in ways} == {"amphora"}
    assert set(amphora.machines()).isdisjoint(machines)


@pytest.mark.slow
def test_statistics_go_on_and_the_health_manager_keeps_away(cloud, make, island):
    shop, ways = serving_shop(cloud, make, island, True, "SINGLE")
    balancer, machines = shop.balancer, amphora.machines()
    total = proxies.at_rest(shop.statistics)

    def serve_more():
        nonlocal total
        total += 10
        assert ways[0].outcomes(80, count=10) == {shop.member}
        eventually(shop.statistics, total)

    with amphora.open_connections(ways[0]):
        migrate("start", balancer.id, "--watch", "0")
    serve_more()
    daemon.restart_unchanged()
    serve_more()

    # The amphora keeps the member as it was, and goes on reporting it as healthy.
    member = balancer.member(80, shop.member)
    balancer.update(member, monitor_port=1)
    eventually(balancer.operating_status, "ERROR")
    assert proxies.at_rest(balancer.operating_status) == "ERROR"
    balancer.update(member, monitor_port=None)
    eventually(balancer.operating_status, "ONLINE")
    serve_more()
    assert query("select * from amphora_health h join amphora a on a.id = h.amphora_id") == []

    # The amphora still has the listener that the tenant now deletes.
    balancer.remove(balancer.listener(7))
    ovn.settle()
    assert {way.client.ask(way.address, 7) for way in ways} == {SILENCE}
    assert amphora.machines() == machines

    (group,) = neutron.get("security-groups", name=f"lb-{balancer.id}")
    leaked = {"name": "octavia-lb-vrrp-leaked", "security_groups": [group["id"]]}
    neutron.create("ports", network_id=cloud.front.id, project_id=group["project_id"], **leaked)
    finish(balancer)
    serve_more()
    daemon.restart_unchanged()
    serve_more()


@pytest.mark.slow
@pytest.mark.parametrize("routed", [True, False], ids=["routed", "isolated"])
def test_undo_leaves_nothing_of_ours_and_keeps_the_tenants_changes(cloud, make, island, routed):
    shop, ways = serving_shop(cloud, make, island, routed, "ACTIVE_STANDBY" if routed else "SINGLE")
    balancer, machines = shop.balancer, amphora.machines()

    def there_and_back(change, expected):
        with shop.new_connections(*ways) as counts, flows.steady(ways, 53) as answered:
            assert outcome("start", balancer) == "moved"
            change()
            with flows.steady(ways, 53, pause=0.02) as busy:
                assert outcome("undo", balancer, "--grace", "10s") == expected
                eventually(lambda: answered() | busy(), {shop.member})
        print(f"\n{dict(counts)}")
        assert counts["lost"] < counts["served"] / 20
        shop.await_served(*ways)
        assert {shop.served_through(way) for way in ways} == {"amphora"}
        assert octavia.get(balancer.path)["provider"] == "amphora"
        eventually(lambda: ours(balancer), [])

    with amphora.open_connections(ways[0]), amphora.operating_statuses(balancer) as statuses:
        there_and_back(lambda: None, "undone")
    assert "ONLINE" in statuses and "OFFLINE" not in statuses
    assert amphora.machines() == machines

    pool = balancer.pool(80).partition("/")[2]
    added = {"protocol": "HTTP", "protocol_port": 81, "default_pool_id": pool}

    def change():
        balancer.add("listeners", loadbalancer_id=balancer.id, **added)
        if routed:
            distribute_floating_ip(balancer, ways[-1])
            ways[-1].served_by(shop.member, 81)

    there_and_back(change, REBUILT)
    ways[0].served_by(shop.member, 81)


def distribute_floating_ip(balancer, way):
    """Neutron has been seen to do so during a migration, and clients then reach the amphora."""
    (rule,) = ovn.nbctl(
        "--bare", "--columns=_uuid", "find", "NAT", f"external_ip={way.address}"
    ).split()
    mac = neutron.get(f"ports/{balancer.vip_port}")["mac_address"]
    ovn.nbctl("set", "NAT", rule, f'external_mac="{mac}"')
    eventually(lambda: ovn.nbctl("get", "NAT", rule, "external_mac").strip(), "[]")


@pytest.mark.slow
def test_ipv6_pauses_briefly(cloud, make):
    extra = [{"subnet_id": cloud.front.subnets[6]["id"]}]
    web = graph.http(80, graph.pool("web", make.sites(cloud.web2)))
    balancer = amphora.create(make, cloud.front, web, additional_vips=extra)
    vips = [balancer.vip, *balancer.additional_vips]
    ways = [Way(client, vip) for client in (cloud.near, cloud.far) for vip in vips]
    for verb in ("start", "undo", "start", "finish"):
        for way in ways:
            way.served_by("web2", 80)
        sessions = [way.session(80, reconnect=True, timeout=5) for way in ways[1::2]]
        with keep_alive_load(sessions) as outcomes:
            migrate(
                verb, balancer.id, *{"undo": ["--grace", "0"], "finish": ["--force"]}.get(verb, [])
            )
        print(f"\nIPv6 during {verb}: {dict(outcomes)}")
        assert outcomes["web2"] > 0.9 * outcomes.total()
    for way in ways:
        way.client.forget_neighbours()
        way.served_by("web2", 80)


@pytest.mark.slow
def test_plan_names_what_to_do_and_start_goes_back_by_itself(cloud, make):
    group = cloud.tenant.create("security-groups", name="picky")["id"]
    picky = cloud.front.machine("picky", "compute2", security_groups=[group])

    def admit(prefix):
        rule = {"security_group_id": group, "direction": "ingress", "remote_ip_prefix": prefix}
        cloud.tenant.create("security-group-rules", **rule)

    pool = graph.pool("web", make.sites(picky), healthmonitor=graph.http_monitor())
    balancer = amphora.create(make, cloud.front, graph.http(80, pool))
    (own,) = query("select vrrp_ip from amphora where load_balancer_id = %(id)s", id=balancer.id)[0]
    admit(f"{own}/32")
    way = Way(cloud.near, balancer.vip)
    way.served_by("picky", 80)
    eventually(lambda: balancer.health(80, "HTTP")["picky"], "ONLINE")
    (planned,) = migrate("plan", balancer.id)["load_balancers"]
    assert not planned["ready"] and "--remote-ip 10.0.1.0/24" in planned["blockers"][0]
    assert outcome("start", balancer, status=1).startswith(
        "skipped: not ready: the security groups"
    )
    assert ours(balancer) == []

    def goes_back(because, *arguments):
        with keep_alive_load([way.session(80, reconnect=True)]) as outcomes:
            said = outcome("start", balancer, *arguments, status=1)
        assert said.startswith("failed: it has gone back") and because in said, said
        assert octavia.get(balancer.path)["provisioning_status"] == "ACTIVE"
        eventually(lambda: ours(balancer), [])
        way.served_by("picky", 80)
        return set(outcomes)

    admit("10.0.1.0/24")
    with firewall(picky, f"ip saddr != {own} tcp flags syn drop"):
        assert goes_back("healthy for the amphora", "--timeout", "25s") == {"picky"}
    # This stands for anything that keeps the clients from the proxies, but not the probes.
    switch = f"neutron-{cloud.front.id}"
    rule = [
        switch,
        "to-lport",
        "3000",
        f"ip4.src == {cloud.near.address()} && ip4.dst != {balancer.vip}",
    ]
    ovn.nbctl("acl-add", *rule, "drop")
    goes_back("have not reached the proxies")
    ovn.nbctl("acl-del", *rule)


@contextlib.contextmanager
def firewall(machine, rule):
    nft = ["ip", "netns", "exec", machine.namespace, "nft"]
    lab.run(*nft, f"table ip own {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}")
    try:
        yield
    finally:
        lab.run(*nft, "delete table ip own")


@pytest.mark.slow
def test_tenant_cannot_interleave_and_may_delete_it_afterwards(cloud, make):
    web = graph.http(80, graph.pool("web", make.sites(cloud.web2)))
    own = cloud.tenant.create("ports", network_id=cloud.front.id)["id"]
    balancer = amphora.create(make, cloud.front, web, vip_port_id=own)
    way = Way(cloud.far, balancer.vip)
    way.served_by("web2", 80)

    def try_a_change():
        if balancer.unsettled():
            with pytest.raises(Refused, match="^409"):
                balancer.api.update(balancer.path, name="new")
            refused.append(True)

    refused = []
    amphora.migrate_in_single_steps("start", balancer, try_a_change, "--watch", "0")
    assert len(refused) > 5
    balancer.delete()
    ovn.settle()
    assert not way.get(80, timeout=2).seen, "the amphora serves again"
    assert [port for port in neutron.get("ports") if "octavia" in port["name"]] == []
    assert ovn.nbctl("--bare", "list", "Static_MAC_Binding").split() == []

    # Octavia's housekeeping does this to the parked rows of a deleted load balancer.
    query("update amphora set load_balancer_id = null, updated_at = now() where status = 'DELETED'")
    assert migrate("finish", "--all")[balancer.id]["outcome"] == "finished"
    assert amphora.machines() + amphora.records() == []


@pytest.mark.slow
def test_deletion_during_an_unfinished_undo_leaves_nothing_of_ours(cloud, make):
    web = graph.http(80, graph.pool("web", make.sites(cloud.web2)))
    balancer = amphora.create(make, cloud.front, web)
    assert outcome("start", balancer, "--watch", "0") == "moved"
    balancer.update(balancer.pool(80), lb_algorithm="LEAST_CONNECTIONS")
    amphora.interrupt("undo", balancer, at="Octavia is rebuilding")
    balancer.settle()
    assert octavia.get(balancer.path)["provider"] == "amphora" and ovn.rows(balancer.id)

    balancer.delete()
    daemon.command("sync", balancer.id)
    assert ovn.rows(balancer.id) + ovn.filters(balancer.id) + proxies.ports(balancer.id) == []
    assert ovn.nbctl("--bare", "list", "Static_MAC_Binding").split() == []
    assert outcome("finish", balancer) == "finished"
    assert amphora.machines() + amphora.records() == []


@pytest.mark.slow
def test_provider_ovn_keeps_its_path(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web2, kind=streams.Echo)]
    names = [backend.member() for backend in make.backends(cloud.web2)]
    balancer = make.balancer(cloud.front, listener(7, members), listener(80, names, monitored=True))
    ways = [Way(cloud.near, balancer.vip), cloud.way_from_outside(balancer)]
    served_by("web2", ways[1].client, ways[1].address)
    assert migrate("start", "--all") == migrate("start", "--project", cloud.tenant.id) == {}
    daemon.command("migrate", "start", "--project", "a-name", status=1)

    with amphora.open_connections(*ways):
        assert migrate("start", "--all", "--from", "ovn")[balancer.id]["outcome"] == "moved"
        assert octavia.get(balancer.path)["provider"] == "ovnlb" and marked(balancer)
        assert [each["phase"] for each in migrate("plan", "--all")["load_balancers"]] == ["moved"]
        assert "Migration: moved" in daemon.command("status", balancer.id)
        assert outcome("undo", balancer) == "undone"
        assert octavia.get(balancer.path)["provider"] == "ovn" and not marked(balancer)
        assert [outcome(verb, balancer) for verb in ("start", "finish")] == ["moved", "finished"]
    assert proxies.ports(balancer.id) + amphora.records() == []
    balancer.update(balancer.member(80, "web2"), monitor_port=names[0]["protocol_port"])


def marked(balancer):
    (row,) = ovn.rows(balancer.id)
    return "ovnlb:provider" in ovn.nbctl("get", "Load_Balancer", row, "external_ids")


@pytest.fixture
def bare_clients(any_cloud):
    """One on each compute host. Their switch tracks no connection before a migration has it."""
    network = any_cloud.tenant.network("10.0.9.0/24", kind=any_cloud.front.kind)
    any_cloud.router.join(network)
    clients = [network.unsecured_machine(f"bare{n}", f"compute{n}") for n in (1, 2)]
    yield clients
    for client in clients:
        lab.control("unplug", client.namespace)


@pytest.mark.slow
def test_udp_flows_move_though_a_reply_is_always_on_its_way(any_cloud, make, bare_clients):
    shop = Shop(make, any_cloud.front, any_cloud.far)
    routed = [Way(client, shop.balancer.vip) for client in bare_clients]
    ways = [Way(client, shop.balancer.vip) for client in (any_cloud.near, any_cloud.web2)] + routed
    for way in ways:
        way.client.forget_neighbours()
    shop.await_served(*ways)
    # With this and an open connection, the amphora takes new flows for all of --idle.
    any_cloud.tenant.floating_ip(shop.balancer.vip_port)

    with flows.steady(ways * 3, 53, pause=0.003 * lab.SLOWNESS**2) as answered:
        with shop.new_connections(*routed) as counts, amphora.open_connections(ways[0]):
            assert outcome("start", shop.balancer) == "moved"
        finish(shop.balancer)
        eventually(answered, {shop.member})
    assert counts["lost"] == 0 < counts["served"], shop.losses


@pytest.mark.slow
def test_busy_udp_flows_through_a_floating_ip_are_answered(cloud, make):
    shop = Shop(make, cloud.front, cloud.far)
    way = cloud.way_from_outside(shop.balancer)
    way.client.forget_neighbours()
    shop.await_served(way)

    def flush_rows():
        return [row for row in probing.auxiliary_rows(shop.balancer.id) if "flush" in row]

    def all_go_on():
        eventually(flush_rows, [])
        ovn.settle()
        answered.forget()
        eventually(answered, {shop.member})

    # With no pause a reply is nearly always on its way. Emulated hosts could not keep up with that.
    with flows.steady([way] * 8, 53, pause=0.016 * (lab.SLOWNESS - 1)) as answered:
        assert outcome("start", shop.balancer) == "moved"
        all_go_on()
        assert outcome("undo", shop.balancer, "--grace", "10s") == "undone"
        all_go_on()
        # A flow that the undo has left tracked the wrong way round falls silent only now.
        assert outcome("start", shop.balancer) == "moved"
        all_go_on()
        finish(shop.balancer)
        all_go_on()
