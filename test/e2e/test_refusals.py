"""A field that promises protection or checking which OVN does not give is refused."""

import pytest
from stack import lab
from stack.balancer import Balancer, listener, monitor
from stack.rest import Refused, id_of, neutron
from stack.waiting import served_by


def refused():
    return pytest.raises(Refused, match="^501")


@pytest.fixture(scope="module")
def balancer(cloud, make_shared):
    members = [backend.member() for backend in make_shared.backends(cloud.web1)]
    return make_shared.balancer(cloud.front, listener(80, members), listener(80, members, "SCTP"))


@pytest.fixture(autouse=True)
def still_serves(cloud, balancer):
    yield
    assert balancer.unsettled() == []
    served_by("web1", cloud.near, balancer.vip)


@pytest.mark.skipif(lab.release("python3-octavia") < (16,), reason="Octavia has no vip_sg_ids yet")
def test_security_groups_on_the_vip(cloud):
    """Only a create can be refused, because Octavia hides an update's groups from the driver."""
    closed = [cloud.tenant.create("security-groups", name="closed")["id"]]
    address = cloud.front.unused_address()

    with refused():
        Balancer.request(cloud.front, vip_sg_ids=closed, vip_address=address)

    assert neutron.get("ports", network_id=cloud.front.id, fixed_ips=f"ip_address={address}") == []


def test_tls_to_the_members(balancer):
    pool = {"loadbalancer_id": balancer.id, "protocol": "TCP", "lb_algorithm": "SOURCE_IP_PORT"}

    with refused():
        balancer.add("pools", tls_enabled=True, **pool)
    with refused():
        balancer.update(balancer.pool(80), tls_enabled=True)


def test_monitor_on_an_sctp_pool(balancer):
    with refused():
        balancer.add("healthmonitors", pool_id=id_of(balancer.pool(80, "SCTP")), **monitor())
