"""What needs a proxy and cannot have one is refused, with the reason."""

import pytest
from stack import agents, lab, pki, proxies
from stack.balancer import Balancer, listener
from stack.graph import direct, front, http, https, pool
from stack.rest import Refused, neutron
from stack.waiting import served_by

pytestmark = pytest.mark.usefixtures("host_agents")


def refused(reason):
    return pytest.raises(Refused, match=f"(?is)^501.*faultstring.*{reason}")


def add_listener(balancer, protocol):
    balancer.add("listeners", loadbalancer_id=balancer.id, protocol=protocol, protocol_port=81)


@pytest.fixture(scope="module")
def balancer(cloud, make_shared):
    members = [backend.member() for backend in make_shared.backends(cloud.web1)]
    return make_shared.balancer(cloud.front, listener(80, members), **direct())


@pytest.fixture(autouse=True)
def still_serves_without_proxies(cloud, balancer):
    yield
    assert balancer.unsettled() == []
    assert proxies.ports() == []
    served_by("web1", cloud.near, balancer.vip)


@pytest.mark.parametrize(
    "field, value",
    [("connection_limit", 10), ("timeout_client_data", 1000), ("timeout_member_data", 1000)],
)
def test_limits_on_a_listener_that_stays_in_ovn(balancer, field, value):
    with refused(f"{field.partition('_')[0]}.*proxy_tcp"):
        balancer.update(balancer.listener(80), **{field: value})


@pytest.mark.parametrize(
    "reason, fields",
    [
        ("LEAST_CONNECTIONS", {"lb_algorithm": "LEAST_CONNECTIONS"}),
        ("cookie", {"session_persistence": {"type": "HTTP_COOKIE"}}),
        ("tls_enabled", {"tls_enabled": True}),
    ],
)
def test_settings_of_a_pool_that_stays_in_ovn(balancer, reason, fields):
    with refused(reason):
        balancer.update(balancer.pool(80), **fields)


def test_settings_of_a_vip_that_stays_in_ovn(cloud):
    policy = neutron.create("qos/policies", name="slow", project_id=cloud.tenant.id)["id"]
    with refused("vip_qos_policy_id"):
        Balancer.request(cloud.front, listener(80, []), vip_qos_policy_id=policy, **direct())


def test_listener_that_stays_in_ovn_beside_a_held_vip(cloud):
    network = cloud.tenant.network("10.0.60.0/24")
    with refused("router.*port 81"):
        Balancer.request(network, http(80, pool("web", [])), listener(81, []), **direct())


def test_no_agent(balancer):
    lab.control("stop", "host-agent")
    try:
        agents.await_live()
        with refused("host agent"):
            add_listener(balancer, "HTTP")
    finally:
        lab.control("start", "host-agent")
        agents.await_live(*agents.HOSTS)


def test_under_the_name_ovn(cloud):
    for graph in (
        http(80, pool("web", []), insert_headers={}),
        https(443, pool("web", []), pki.Certificate("shop.example"), insert_headers={}),
        front("TCP", 80, pool("web", [], "PROXY")),
    ):
        with refused("ovnlb"):
            Balancer.request(cloud.front, graph, provider="ovn")
