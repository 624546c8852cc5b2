"""The rows of docs/features.md that no test of a larger subject covers."""

import time

import pytest
from stack import graph, ovn, proxies
from stack.balancer import Balancer, listener
from stack.rest import id_of
from stack.waiting import eventually, served_by
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
both_providers = pytest.mark.parametrize("provider", ["ovn", "ovnlb"])


@pytest.fixture(scope="module")
def sites(cloud, make_shared):
    return make_shared.sites(cloud.web1, cloud.web2)


@pytest.fixture(scope="module")
def balancer(cloud, make_shared, sites):
    pool = graph.pool("web", sites, healthmonitor=graph.http_monitor())
    old = graph.to_url("http://new.example", graph.rule("PATH", "EQUAL_TO", "/old"))
    front = graph.http(80, pool, l7policies=[old])
    made = make_shared.balancer(cloud.front, front, provider="ovnlb")
    proxies.await_serving(made, 2)
    return made


@pytest.fixture
def way(cloud, balancer):
    near = Way(cloud.near, balancer.vip)
    near.served_by("web1 web2", 80)
    return near


@both_providers
def test_vip_by_each_of_its_fields(cloud, make, provider):
    members = [backend.member() for backend in make.backends(cloud.web2)]
    address, subnet = cloud.front.unused_address(), cloud.front.subnets[4]["id"]
    port = cloud.tenant.create(
        "ports", network_id=cloud.front.id, fixed_ips=[{"subnet_id": subnet}]
    )
    for fields in (
        {"vip_subnet_id": subnet, "vip_address": address},
        {"vip_network_id": cloud.front.id},
        {"vip_port_id": port["id"]},
    ):
        api, listeners = cloud.tenant.octavia, [listener(80, members)]
        shown = api.create("loadbalancers", provider=provider, listeners=listeners, **fields)
        made = make.adopt(Balancer(shown, api))
        made.settle()
        assert api.get(made.path).items() >= fields.items()
        with ovn.global_option("ignore_lsp_down", "false"):  # A user's port needs it under Zed.
            served_by("web2", cloud.near, made.vip)


@both_providers
def test_names_descriptions_and_tags_are_kept(cloud, make, sites, balancer, provider):
    described, named, tagged = [], [], []
    if provider == "ovn":
        members = [site.member() for site in sites]
        balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    for policy in balancer.api.get("l7policies", listener_id=id_of(balancer.listener(80))):
        described.append(f"l7policies/{policy['id']}")
        tagged.append(f"l7policies/{policy['id']}/rules/{policy['rules'][0]['id']}")
    described += [balancer.path, balancer.listener(80), balancer.pool(80)]
    named += [balancer.member(80, "web1"), f"healthmonitors/{balancer.monitor_id(80)}"]

    for path in described + named + tagged:
        fields = {"tags": ["prod"]} | ({} if path in tagged else {"name": "web1"})
        fields |= {"description": 'a "b" \\ é'} if path in described else {}
        balancer.update(path, **fields)
        assert balancer.api.get(path).items() >= fields.items()
    Way(cloud.near, balancer.vip).served_by("web1 web2", 80)
    tree = balancer.api.get(f"{balancer.path}/status")["loadbalancer"]
    members = tree["listeners"][0]["pools"][0]["members"]
    assert [each["operating_status"] for each in (tree, *members)] == ["ONLINE"] * 3


def test_each_object_can_be_disabled(balancer, way):
    def answers():
        replies = way.outcomes(80, timeout=0.5)
        return replies & {"web1", "web2", 503}

    for path, left in (
        (balancer.member(80, "web1"), {"web2"}),
        (balancer.pool(80), {503}),
        (balancer.listener(80), set()),
        (balancer.path, set()),
    ):
        balancer.update(path, admin_state_up=False)
        eventually(answers, left)
        assert balancer.api.get(path)["operating_status"] == "OFFLINE"
        balancer.update(path, admin_state_up=True)
        way.served_by("web1 web2", 80)


def test_batch_replaces_the_members(cloud, make, balancer, way, sites):
    (third,) = make.sites(cloud.web3)
    balancer.set_members(balancer.pool(80), [sites[0].member(), third.member()])
    way.served_by("web1 web3", 80)
    balancer.set_members(balancer.pool(80), [site.member() for site in sites])


def test_source_ip_port_spreads_one_client(balancer, way):
    balancer.update(balancer.pool(80), lb_algorithm="SOURCE_IP_PORT")
    assert way.outcomes(80, count=30) == {"web1", "web2"}
    with way.session(80) as session:
        assert len({session.get().outcome for _ in range(10)}) == 1
    balancer.update(balancer.pool(80), lb_algorithm="ROUND_ROBIN")


def test_member_is_checked_at_another_address_and_port(cloud, make, balancer, way):
    (witness,) = make.sites(cloud.web3)
    witness.health = 503
    member, monitor = balancer.member(80, "web1"), f"healthmonitors/{balancer.monitor_id(80)}"
    balancer.update(member, monitor_address=cloud.web3.address(), monitor_port=witness.port)
    way.served_by("web2", 80)

    balancer.update(monitor, admin_state_up=False)
    way.served_by("web1 web2", 80)
    balancer.update(member, monitor_address=None, monitor_port=None)
    balancer.update(monitor, admin_state_up=True)


def test_monitor_counts_its_passes_and_failures(balancer, way, sites):
    """The two proxies check for themselves, so at least one has made so many checks by then."""
    monitor, site = f"healthmonitors/{balancer.monitor_id(80)}", sites[0]
    balancer.update(monitor, max_retries=4, max_retries_down=5)
    way.served_by("web1 web2", 80)
    for site.health, status, checks in ((503, "ERROR", 5), (200, "ONLINE", 4)):
        site.checks.clear()
        began = time.monotonic()
        eventually(lambda: balancer.health(80, "HTTP")["web1"], status)
        assert len(site.checks) >= checks
        assert time.monotonic() - began >= (checks - 1) * graph.TIMING["delay"]
    balancer.update(monitor, **graph.TIMING)


def test_member_that_never_answers_is_given_up_after_timeout_member_connect(cloud, make):
    """With the default of 5 s for each of four attempts, the client would give up first."""
    closed = cloud.front.machine("closed", security_groups=[])
    silent = graph.pool("silent", [{"address": closed.address(), "protocol_port": 80}])
    made = make.balancer(
        cloud.front, graph.http(80, silent, timeout_member_connect=200), provider="ovnlb"
    )
    ovn.settle()
    assert Way(cloud.near, made.vip).get(80, timeout=4).outcome == 503
