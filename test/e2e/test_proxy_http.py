"""HTTP listeners and their L7 policies, beside listeners that stay in OVN."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from stack import ovn, proxies
from stack.balancer import listener
from stack.graph import http, in_order, pool, rule, to_pool, to_url
from stack.machine import SILENCE
from stack.rest import id_of, octavia
from stack.waiting import eventually, served_by
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")

DEFAULT = {"web1", "web2"}
# Each has a rule, then a request that matches and one that nearly does: a path, or headers.
RULES = {
    "path equal": (rule("PATH", "EQUAL_TO", "/exact"), "/exact?a=b", "/exact/"),
    "path start": (rule("PATH", "STARTS_WITH", "/api/"), "/api/v1", "/v1/api/"),
    "path end": (rule("PATH", "ENDS_WITH", "/edit"), "/a/edit", "/edit/a"),
    "path part": (rule("PATH", "CONTAINS", "-f"), "/a-fb", "/a?-f"),
    "path regex": (rule("PATH", "REGEX", r"^/item/\d+$"), "/item/12", "/item/12d"),
    "path with marks": (rule("PATH", "EQUAL_TO", "/a'$HOME"), "/a'$HOME", "/a"),
    "file type": (rule("FILE_TYPE", "EQUAL_TO", "jpg"), "/a.jpg", "/jpg/a.txt"),
    "two extensions": (rule("FILE_TYPE", "EQUAL_TO", ".sql.gz"), "/a.sql.gz", "/a.gz"),
    "header part": (rule("HEADER", "EQUAL_TO", "b", key="Hop"), {"Hop": "a, b"}, {"Hop": "a b"}),
    "file type regex": (rule("FILE_TYPE", "REGEX", "pn[gm]"), "/a.png", "/a.pnx"),
    "host": (rule("HOST_NAME", "EQUAL_TO", "a.test"), {"Host": "A.test"}, {"Host": "aa.test"}),
    "header": (rule("HEADER", "STARTS_WITH", "be", key="Ring"), {"Ring": "beta"}, {"Rin": "beta"}),
    "cookie": (rule("COOKIE", "EQUAL_TO", "1", key="b"), {"Cookie": "a=2; b=1"}, {"Cookie": "a=1"}),
}


def under(prefix, **fields):
    return rule("PATH", "STARTS_WITH", prefix, **fields)


@pytest.fixture(scope="module")
def sites(cloud, make_shared):
    return make_shared.sites(cloud.web1, cloud.web2)


@pytest.fixture(scope="module")
def balancer(cloud, make_shared, sites):
    # The chosen member admits only its own subnet, which is not the VIP's.
    group = cloud.tenant.create("security-groups", name="neighbours")["id"]
    admitted = {"direction": "ingress", "remote_ip_prefix": cloud.back.cidr()}
    cloud.tenant.create("security-group-rules", security_group_id=group, **admitted)
    chosen = make_shared.sites(cloud.back.machine("chosen", "compute2", security_groups=[group]))
    plain = [backend.member() for backend in make_shared.backends(cloud.web3)]
    stranger = rule("HEADER", "EQUAL_TO", "yes", key="Staff", invert=True)
    actions = in_order(
        {"action": "REJECT", "rules": [under("/admin"), stranger]},
        to_url("https://a.test/x?y=%20", under("/moved"), redirect_http_code=301),
        {"action": "REDIRECT_PREFIX", "redirect_prefix": "https://b.test", "rules": [under("/b/")]},
        to_pool("chosen", under("/both")),
        to_url("https://first.test/", under("/both/url"), name="first"),
        to_url("https://second.test/", under("/both/url")),
        {"action": "REJECT", "rules": [under("/both/url/no")]},
        {"action": "REJECT", "rules": [under("/off")], "admin_state_up": False},
        {"action": "REJECT", "rules": []},
    )
    rules = in_order(*(to_pool("chosen", each) for each, _, _ in RULES.values()))
    return make_shared.balancer(
        cloud.front,
        http(80, "web", l7policies=rules),
        http(81, "web", l7policies=actions, insert_headers={}),
        http(82, "web", timeout_client_data=1000, timeout_member_data=1000),
        http(83, "web", connection_limit=1),
        http(84, "web", allowed_cidrs=[f"{cloud.near.address()}/32", "203.0.113.1/32"]),
        listener(53, plain),
        listener(53, plain, "UDP"),
        pools=[pool("web", sites), pool("chosen", chosen)],
        additional_vips=[{"subnet_id": cloud.front.subnets[6]["id"]}],
        provider="ovnlb",
    )


def test_members_learn_the_true_client(way):
    for _ in range(10):
        headers = way.get(80).seen["headers"]
        assert headers["x-forwarded-for"] == way.client.address()
        assert (headers["x-forwarded-port"], headers["x-forwarded-proto"]) == ("80", "http")
    assert "x-forwarded-for" not in way.get(81).seen["headers"]


@pytest.mark.parametrize("client", ["far", "web1", "web2"])
def test_client_is_a_member_or_in_a_members_subnet(cloud, balancer, ways, client):
    machine = getattr(cloud, client)
    for address in (balancer.vip, ways["outside"].address):
        way = Way(machine, address)
        way.served_by("web1 web2", 80)
        way.served_by("chosen", 80, "/exact")
    forwarded = Way(machine, balancer.vip).get(80).seen["headers"]["x-forwarded-for"]
    assert forwarded == machine.address()


@pytest.mark.parametrize("client", ["near", "far"])
def test_additional_ipv6_vip_has_ipv4_members(cloud, balancer, client):
    way = Way(getattr(cloud, client), balancer.additional_vips[0])
    way.served_by("web1 web2", 80)
    assert way.get(80).seen["headers"]["x-forwarded-for"] == way.client.address(6)


@pytest.mark.parametrize("protocol", ["TCP", "UDP"])
def test_plain_listeners_beside_them(way, protocol):
    served_by("web3", way.client, way.address, 53, protocol)


@pytest.mark.parametrize("name", RULES)
def test_rule(way, name):
    def outcomes(request):
        path, headers = (request, None) if isinstance(request, str) else ("/", request)
        return way.outcomes(80, path, headers, count=4)

    _, matching, other = RULES[name]
    assert outcomes(matching) == {"chosen"}
    assert outcomes(other) <= DEFAULT


def test_actions(way):
    assert way.get(81, "/admin").outcome == 403
    assert way.get(81, "/admin", {"Staff": "yes"}).outcome in DEFAULT
    moved, prefixed = way.get(81, "/moved/a"), way.get(81, "/b/c?d=e")
    assert (moved.outcome, moved.headers["location"]) == (301, "https://a.test/x?y=%20")
    assert (prefixed.outcome, prefixed.headers["location"]) == (302, "https://b.test/b/c?d=e")
    assert way.get(81, "/off").outcome in DEFAULT


def test_rejections_come_first_then_redirections_then_pools(way):
    assert way.get(81, "/both/url/no").outcome == 403
    assert way.get(81, "/both/url").outcome == 302
    assert way.get(81, "/both").outcome == "chosen"


def test_position_decides_between_policies_of_one_kind(balancer, ways):
    def locations():
        return {way.get(81, "/both/url").headers["location"] for way in ways.values()}

    assert locations() == {"https://first.test/"}
    (first,) = balancer.api.get("l7policies", name="first")
    balancer.update(f"l7policies/{first['id']}", position=7)
    assert locations() == {"https://second.test/"}


def test_a_rejection_also_blocks_other_spellings_of_its_path(way):
    for path in ("/%61dmin", "//admin", "/x/../admin"):
        assert way.get(81, path).outcome == 403, path
    assert way.get(81, "/x/../%62").outcome in DEFAULT


def test_policies_and_rules_have_statuses(balancer, ways):
    path = balancer.add(
        "l7policies", listener_id=id_of(balancer.listener(81)), action="REJECT", position=1
    )
    added = balancer.add(f"{path}/rules", **under("/new"))

    def statuses():
        return [balancer.api.get(each)["operating_status"] for each in (path, added)]

    eventually(statuses, ["ONLINE", "ONLINE"])
    assert ways["outside"].outcomes(81, "/new") == {403}
    balancer.update(added, admin_state_up=False)
    eventually(statuses, ["ONLINE", "OFFLINE"])
    assert ways["outside"].outcomes(81, "/new") <= DEFAULT
    balancer.remove(path)


def test_timeouts(way):
    """Without the listener's own, neither would end before the client gives up."""
    assert way.get(82, "/hold").outcome == 504
    with way.session(82) as idle:
        began = time.monotonic()
        while idle.connect().recv(1000):
            pass
        assert time.monotonic() - began > 0.9


def test_connection_limit_holds_for_the_whole_load_balancer(ways):
    with contextlib.ExitStack() as held:
        assert held.enter_context(ways["inside"].session(83)).get().outcome in DEFAULT
        for way in ways.values():
            assert way.outcomes(83, count=10, timeout=1) == {SILENCE}
            assert way.get(80).outcome in DEFAULT
    for way in ways.values():
        eventually(lambda: way.get(83).outcome in DEFAULT, True)


def test_allowed_cidrs_hold_at_the_vip_and_at_each_proxy(cloud, balancer, ways):
    def admitted(way):
        return bool(way.outcomes(84, count=10, timeout=1) & DEFAULT)

    addresses = [balancer.vip] + [proxy.address for proxy in proxies.of(balancer, cloud.front)]
    for way in [ways["outside"]] + [Way(cloud.near, address) for address in addresses]:
        way.served_by("web1 web2", 84)
    for address in addresses:
        assert not admitted(Way(cloud.web3, address)), address

    balancer.update(balancer.listener(84), allowed_cidrs=[f"{cloud.web3.address()}/32"])
    ovn.settle()
    assert not admitted(ways["outside"])
    assert not admitted(Way(cloud.near, addresses[1]))
    Way(cloud.web3, balancer.vip).served_by("web1 web2", 84)


def test_what_a_policy_rejects_is_never_served_during_the_creation(cloud, make, sites):
    """Octavia 19 does not tell a driver of the policies in a call that creates everything."""
    guarded = http(80, pool("web", sites), l7policies=[{"action": "REJECT", "rules": [under("/")]}])
    way, outcomes = Way(cloud.far, cloud.front.unused_address()), []

    def ask():
        outcomes.append(way.get(80, timeout=0.2).outcome)
        return outcomes[-1]

    with ThreadPoolExecutor(1) as background:
        asking = background.submit(eventually, ask, 403, timeout=90, interval=0.02)
        make.balancer(cloud.front, guarded, provider="ovnlb", vip_address=way.address)
        asking.result()
    assert not DEFAULT & set(outcomes)


@pytest.mark.slow
def test_a_rule_that_haproxy_refuses_keeps_its_previous_form_through_a_failover(cloud, make, sites):
    balancer = make.balancer(cloud.front, http(80, pool("web", sites)), provider="ovnlb")
    way = Way(cloud.far, balancer.vip)
    policy = balancer.add("l7policies", listener_id=id_of(balancer.listener(80)), action="REJECT")
    guard = balancer.add(f"{policy}/rules", **rule("PATH", "REGEX", "^/admin"))

    def await_only_the_rule_in_error():
        eventually(balancer.unsettled, [("rule", "ERROR")], timeout=180)

    def macs():
        return {proxy.mac for proxy in proxies.of(balancer, cloud.front)}

    balancer.api.update(guard, value=r"^/(admin|caf\u00e9)")  # Python takes this, and PCRE does not
    await_only_the_rule_in_error()
    old = macs()
    octavia.request("PUT", f"{balancer.path}/failover")

    def replaced():
        assert not DEFAULT & way.outcomes(80, "/admin", count=4)
        now = macs()
        return len(now) == 2 and not now & old

    eventually(replaced, True, timeout=180, interval=0.5)
    await_only_the_rule_in_error()
    way.served_by("web1 web2", 80)
    assert way.outcomes(80, "/admin") == {403}

    balancer.update(guard, value="^/private")
    assert way.outcomes(80, "/private") == {403}
    assert way.outcomes(80, "/admin") <= DEFAULT
