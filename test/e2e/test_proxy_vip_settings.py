"""Security groups and QoS policies of VIPs."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from stack import graph, lab, ovn, proxies, streams
from stack.balancer import Balancer, listener
from stack.machine import SILENCE
from stack.rest import Refused, keystone, neutron, octavia
from stack.tenant import Tenant
from stack.waiting import eventually

pytestmark = pytest.mark.usefixtures("host_agents")
with_groups = pytest.mark.skipif(
    lab.release("python3-octavia") < (16,), reason="Octavia lacks them"
)


def group(tenant, *rules, **fields):
    made = tenant.create("security-groups", name="vip", **fields)["id"]
    for port, source in rules:
        rule = {"protocol": "tcp", "port_range_min": port, "port_range_max": port, **source}
        tenant.create("security-group-rules", security_group_id=made, direction="ingress", **rule)
    return made


def two_ports(backends):
    return graph.front("TCP", 80, graph.pool("web", backends, "TCP")), graph.front("TCP", 81, "web")


@with_groups
def test_groups_admit_by_prefix_remote_group_and_port(cloud, make):
    friends = group(cloud.tenant)
    friend = cloud.front.machine("friend", security_groups=[friends])
    outsiders = {"remote_ip_prefix": "203.0.113.0/24"}
    first = group(cloud.tenant, (80, outsiders), (81, {"remote_group_id": friends}))
    listeners = two_ports(make.backends(cloud.web2))
    balancer = Balancer.request(cloud.front, *listeners, provider="ovnlb", vip_sg_ids=[first])
    make.adopt(balancer)
    while balancer.unsettled():
        assert cloud.near.ask(balancer.vip, 80, timeout=0.05) != "web2"
    proxies.await_serving(balancer, 2)
    routes = {"outside": cloud.way_from_outside(balancer).address}
    clients = [cloud.outside, friend, cloud.near]

    def admitted():
        asked = [(client, port) for client in clients for port in (80, 81)]
        with ThreadPoolExecutor(lab.AT_ONCE) as pool:
            found = pool.map(
                lambda a: set(a[0].tally(routes.get(a[0].name, balancer.vip), a[1], count=6)), asked
            )
        return {
            (client.name, port): each
            for (client, port), each in zip(asked, found)
            if each != {SILENCE}
        }

    eventually(admitted, {("outside", 80): {"web2"}, ("friend", 81): {"web2"}})

    def change(*groups):
        balancer.update(balancer.path, vip_sg_ids=groups)
        ovn.settle()
        return admitted()

    only_near = group(cloud.tenant, (80, {"remote_ip_prefix": f"{cloud.near.address()}/32"}))
    assert change(only_near) == {("near", 80): {"web2"}}
    assert balancer.operating_status() == "ONLINE"
    proxies.await_serving(balancer, 2)

    assert change(group(cloud.tenant, (80, outsiders), stateful=False)) == {}
    eventually(balancer.operating_status, "ERROR")
    change()
    eventually(admitted, {(each.name, port): {"web2"} for each in clients for port in (80, 81)})
    eventually(balancer.operating_status, "ONLINE")


@with_groups
def test_groups_that_come_later_close_a_listener_that_stays_in_ovn(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members), **graph.direct())
    balancer.update(balancer.path, vip_sg_ids=[group(cloud.tenant)])
    ovn.settle()
    assert (balancer.operating_status(), cloud.near.ask(balancer.vip, 80)) == ("ERROR", SILENCE)


@with_groups
@pytest.mark.slow
def test_groups_hold_against_default_rules_reserved_ports_and_a_withdrawn_share(cloud, make):
    owner, anyone = Tenant(), {"remote_ip_prefix": "0.0.0.0/0"}
    lent = group(owner, (80, anyone))
    offer = {"object_type": "security_group", "object_id": lent, "action": "access_as_shared"}
    share = owner.create("rbac-policies", target_tenant=cloud.tenant.id, **offer)
    listeners = *two_ports(make.backends(cloud.web2)), graph.front("TCP", 65534, "web")
    balancer = make.balancer(cloud.front, *listeners, provider="ovnlb")

    def admitted():
        return [p for p in (80, 81, 65534) if cloud.near.ask(balancer.vip, p, timeout=1) == "web2"]

    # This is what a cloud's default rule for new groups would leave.
    (service,) = keystone.get("projects", name="service")
    ours = {"name": "ovnlb-filtered-proxies", "project_id": service["id"]}
    if not neutron.get("security-groups", **ours):
        neutron.create("security-groups", **ours)
    (filtered,) = neutron.get("security-groups", **ours)
    rule = {"direction": "ingress", "protocol": "tcp", "port_range_min": 81, "port_range_max": 81}
    neutron.create("security-group-rules", security_group_id=filtered["id"], **rule)

    balancer.update(balancer.path, vip_sg_ids=[lent])
    ovn.settle()
    eventually(admitted, [80])

    owner.neutron.delete(f"rbac-policies/{share['id']}")
    eventually(balancer.operating_status, "ERROR")
    eventually(admitted, [])


def test_another_projects_policy_is_refused_even_to_an_admin(cloud):
    policy = neutron.create("qos/policies", name="theirs", project_id=Tenant().id)["id"]
    fields = {"vip_subnet_id": cloud.front.subnets[4]["id"], "project_id": cloud.tenant.id}
    with pytest.raises(Refused, match="neither belongs"):
        octavia.create("loadbalancers", provider="ovnlb", vip_qos_policy_id=policy, **fields)


@pytest.mark.slow
def test_bandwidth_limit_holds_for_the_whole_load_balancer(cloud, make):
    policy = neutron.create("qos/policies", name="slow", shared=True)["id"]
    rule = {"max_kbps": 2000, "max_burst_kbps": 200, "direction": "egress"}
    neutron.create(f"qos/policies/{policy}/bandwidth_limit_rules", **rule)
    echo = graph.pool("echo", make.backends(cloud.far, kind=streams.Echo), "TCP")
    balancer = make.balancer(cloud.front, graph.front("TCP", 7, echo), provider="ovnlb")
    proxies.await_serving(balancer, 2)
    line = b"x" * 9999 + b"\n"

    def megabits():
        def echoed(_):
            with cloud.web2.connect(balancer.vip, 7, 30) as peer, peer.makefile("rb") as reader:
                count = 0
                while time.monotonic() < began + 4:
                    peer.sendall(line)
                    count += len(reader.readline())
                return count

        began = time.monotonic()
        with ThreadPoolExecutor(8) as pool:
            return sum(pool.map(echoed, range(8))) * 8e-6 / (time.monotonic() - began)

    balancer.update(balancer.path, vip_qos_policy_id=policy)
    ovn.settle()
    limited = megabits()
    balancer.update(balancer.path, vip_qos_policy_id=None)
    ovn.settle()
    free = megabits()
    print(f"\n{limited:.1f} Mbit/s under a limit of 2, and {free:.1f} without it")
    assert limited < 2.5 < free
