"""The commands of docs/tenants.md, run as they are printed, by an ordinary tenant."""

import pytest
from stack import ovn
from stack.machine import SILENCE, Backend, Machine
from stack.manual import Reader
from stack.waiting import served_by


@pytest.mark.slow
def test_the_tenants_commands(cloud) -> None:
    reader = Reader("tenants.md", cloud.public, Backend)
    tenant, run_next, outside = reader.tenant, reader.run_next, Machine("outside")

    assert "ovnlb" in reader.run("openstack loadbalancer provider list")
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
    reader.finish()
