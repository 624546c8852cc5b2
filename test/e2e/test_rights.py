"""Who checks each id and address that a tenant can hand over. docs/security.md has the table."""

import json
import uuid
from types import SimpleNamespace

import pytest
from stack import daemon, graph, lab, ovn
from stack.balancer import Balancer, listener, monitor
from stack.rest import Refused, id_of, neutron, octavia
from stack.tenant import Tenant
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
NOT_SHARED = "neither belongs to the load balancer's project nor is shared"


def by_ovnlb(reason):
    return pytest.raises(Refused, match=f"^501.*{reason}")


def by_octavia(reason):
    return pytest.raises(Refused, match=f"^4.*{reason}")


def our_ports(network_id):
    ports = neutron.get("ports", network_id=network_id)
    return [port["name"] for port in ports if port["name"].startswith("ovn-lb-")]


@pytest.fixture(scope="module")
def other(cloud):
    """Another project, with a private network, an unused port there, and a load balancer."""
    tenant = Tenant(cloud.public, "other-")
    network = tenant.network("10.0.90.0/24")
    subnet = network.subnets[4]["id"]
    fixed = {"ip_address": "10.0.90.10"}
    yield SimpleNamespace(
        tenant=tenant,
        network=network,
        port=tenant.create("ports", network_id=network.id, fixed_ips=[fixed])["id"],
        member={"address": "10.0.90.9", "protocol_port": 80, "subnet_id": subnet},
    )
    assert our_ports(network.id) == []


@pytest.fixture(scope="module")
def public(cloud):
    (subnet,) = neutron.get("subnets", network_id=cloud.public)
    return subnet["id"]


@pytest.fixture(scope="module")
def balancer(cloud, make_shared):
    members = [site.member() for site in make_shared.sites(cloud.web1)]
    web = graph.http(81, graph.pool("web", []))
    return make_shared.balancer(cloud.front, listener(80, members), web, **graph.direct())


@pytest.mark.parametrize("field", ["vip_subnet_id", "vip_network_id", "vip_port_id"])
def test_main_vip(cloud, other, field):
    ids = {
        "vip_subnet_id": other.member["subnet_id"],
        "vip_network_id": other.network.id,
        "vip_port_id": other.port,
    }
    with by_octavia("not found"):
        cloud.tenant.octavia.create("loadbalancers", **{field: ids[field]})


def test_vip_port_of_another_project_that_an_administrator_names(cloud, other):
    fields = {"vip_port_id": other.port, "project_id": cloud.tenant.id}
    with by_ovnlb("does not belong to the load balancer's project"):
        octavia.create("loadbalancers", **fields)


def test_vip_address(cloud, make, other):
    share = share_with(cloud.tenant, other.network)
    shared = SimpleNamespace(subnets=other.network.subnets, tenant=cloud.tenant)
    with by_ovnlb("outside the allocation pools"):
        Balancer.request(shared, vip_address="10.0.90.1")
    make.balancer(shared, vip_address="10.0.90.100").delete()
    other.tenant.neutron.delete(share)


def test_additional_vips(cloud, make, other):
    with by_octavia("same network"):
        Balancer.request(cloud.front, additional_vips=[{"subnet_id": other.member["subnet_id"]}])
    vip = {"subnet_id": cloud.front.subnets[6]["id"], "port_id": other.port}
    if lab.release("python3-octavia") < (19,):
        with by_octavia("Unknown attribute"):
            Balancer.request(cloud.front, additional_vips=[vip])
    else:  # It has the field, and drops it before it calls the provider.
        made = make.adopt(Balancer.request(cloud.front, additional_vips=[vip]))
        made.settle()
        assert made.api.get(made.path)["additional_vips"][0]["port_id"] != other.port


def test_subnet_of_a_new_member(balancer, other):
    with by_octavia("not found"):
        balancer.add(f"{balancer.pool(80)}/members", **other.member)
    with by_octavia("not found"):
        balancer.set_members(balancer.pool(80), [other.member])


@pytest.mark.parametrize("provider, protocol", [("ovn", "TCP"), ("ovnlb", "HTTP")])
def test_subnet_of_a_member_in_a_graph(cloud, other, provider, protocol):
    pool = graph.pool("web", [other.member], protocol, "SOURCE_IP_PORT")
    with by_ovnlb(NOT_SHARED):
        Balancer.request(cloud.front, graph.front(protocol, 80, pool), provider=provider)


def test_subnet_of_a_member_that_a_batch_keeps(balancer, other):
    (kept,) = balancer.api.get(f"{balancer.pool(80)}/members")
    moved = other.member | {"address": kept["address"], "protocol_port": kept["protocol_port"]}
    with by_ovnlb(NOT_SHARED):
        balancer.set_members(balancer.pool(80), [moved])


def test_members_of_a_new_pool(balancer, other):
    with pytest.raises(Refused, match="^(400|500)"):
        balancer.add("pools", loadbalancer_id=balancer.id, **graph.pool("more", [other.member]))


def test_member_on_an_external_network(cloud, make, public):
    member = {"address": "203.0.113.1", "protocol_port": 80, "subnet_id": public}
    web = graph.pool("web", [member | {"admin_state_up": False}])
    with by_ovnlb("may not make ports on that external network"):
        Balancer.request(cloud.front, graph.http(80, web), provider="ovnlb")
    routed = make.balancer(cloud.front, listener(80, [member]))
    with by_ovnlb("may not make ports on that external network"):
        routed.add("healthmonitors", pool_id=id_of(routed.pool(80)), **monitor())
    assert our_ports(cloud.public) == []


def test_member_address(cloud, balancer):
    members, subnet = f"{balancer.pool(81)}/members", cloud.front.subnets[4]["id"]
    with by_octavia("169.254.169.254"):
        balancer.add(members, address="169.254.169.254", protocol_port=80, subnet_id=subnet)
    with by_ovnlb("not loopback or link-local"):
        balancer.add(members, address="127.0.0.1", protocol_port=80, subnet_id=subnet)


def test_monitor_address(cloud, make, other):
    (site,) = make.sites(cloud.web1)
    member = site.member(monitor_address=other.member["address"])
    pool = graph.pool("web", [member], "TCP", healthmonitor=graph.http_monitor())
    made = make.balancer(cloud.front, graph.front("TCP", 80, pool), **graph.direct())
    eventually(lambda: made.health(80), {"pool": "ERROR", "web1": "ERROR"})
    assert "cannot be made" in daemon.command("explain", made.id)
    with by_ovnlb("cannot be probed"):
        made.update(made.member(80, "web1"), monitor_address="127.0.0.1")


def test_objects_of_another_load_balancer(make, balancer, other):
    network = other.tenant.network("10.0.91.0/24")
    other.tenant.router(network)
    theirs = make.balancer(network, graph.http(80, graph.pool("web", [])), provider="ovnlb")
    pool, ours = id_of(theirs.pool(80)), balancer.listener(81)
    with by_octavia("not found"):
        balancer.update(ours, default_pool_id=pool)
    with by_octavia("not found"):
        fields = {"action": "REDIRECT_TO_POOL", "redirect_pool_id": pool}
        balancer.add("l7policies", listener_id=id_of(ours), **fields)
    with by_octavia("Policy does not allow"):
        balancer.add(f"pools/{pool}/members", **other.member)


def test_certificate(balancer):
    with by_octavia("Could not retrieve certificate"):
        fields = {"protocol": "TERMINATED_HTTPS", "default_tls_container_ref": str(uuid.uuid4())}
        balancer.add("listeners", loadbalancer_id=balancer.id, protocol_port=443, **fields)


def test_flavor(cloud):
    with by_octavia("Policy does not allow"):
        data = {"provider_name": "ovnlb", "flavor_data": json.dumps({"proxy_tcp": True})}
        cloud.tenant.octavia.create("flavorprofiles", name="mine", **data)
    flavor = graph.flavor_of.__wrapped__("ovnlb", proxy_tcp=True)
    octavia.update(f"flavors/{flavor}", enabled=False)
    with by_octavia("not allowed"):
        Balancer.request(cloud.front, flavor_id=flavor)


def test_security_groups_and_qos_policy(cloud, other):
    with pytest.raises(Refused, match="^(4|501).*(vip_sg_ids|not found)"):
        Balancer.request(cloud.front, vip_sg_ids=[other.tenant.open_group], provider="ovnlb")
    with pytest.raises(Refused, match="(?i)^4.*qos"):
        Balancer.request(cloud.front, vip_qos_policy_id=str(uuid.uuid4()), provider="ovnlb")


def share_with(tenant, network):
    fields = {"object_type": "network", "action": "access_as_shared", "target_tenant": tenant.id}
    policy = network.tenant.create("rbac-policies", object_id=network.id, **fields)
    return f"rbac-policies/{policy['id']}"


@pytest.mark.slow
def test_shared_network_serves_until_the_share_is_withdrawn(cloud, make, other):
    sites = make.sites(cloud.web1, other.network.machine("guest", "compute2"))
    members = [site.member() for site in sites]
    share = share_with(cloud.tenant, other.network)
    by_agents = graph.pool("agents", members, "TCP", healthmonitor=graph.http_monitor())
    made = make.balancer(
        cloud.front,
        graph.http(80, graph.pool("web", members)),
        graph.front("TCP", 81, by_agents),
        listener(82, members, monitored=True),
        **graph.direct(),
    )
    way = Way(cloud.near, made.vip)
    way.served_by("web1 guest", 80)
    ovn.wait_for_probes(sites)
    eventually(lambda: len(our_ports(other.network.id)), 5)

    other.tenant.neutron.delete(share)

    eventually(lambda: our_ports(other.network.id), [], timeout=120, interval=1)
    assert way.outcomes(80) == {"web1"}
    for port, protocol in ((80, "HTTP"), (81, "TCP"), (82, "TCP")):
        eventually(lambda: made.health(port, protocol)["guest"], "ERROR")
    assert made.id not in ovn.nbctl("ls-lb-list", f"neutron-{other.network.id}")
    assert "have the network's owner share it" in daemon.command("explain", made.id)
