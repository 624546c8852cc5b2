"""The examples of the two pages on settings, run as they are printed, by an ordinary tenant."""

import pytest
from stack import graph, pki
from stack.machine import Machine
from stack.manual import Reader
from stack.rest import octavia
from stack.site import Site
from stack.waiting import eventually
from stack.web import Way


@pytest.mark.slow
def test_the_example(host_agents, cloud):
    reader = Reader("settings-with-proxies.md", cloud.public, Site)
    certificate = pki.Certificate("shop.example")
    reader.run_next(CERTIFICATE=certificate.ref)
    reader.run("openstack security group rule create --protocol tcp --remote-ip 10.0.0.0/24 web")
    (balancer,) = reader.tenant.octavia.get("loadbalancers")
    floating = reader.tenant.floating_ip(balancer["vip_port_id"])
    way, tls = Way(Machine("outside"), floating["floating_ip_address"]), pki.client(certificate)

    way.served_by("shop1", 443, tls=tls)
    way.served_by("shop2", 443, "/api/orders", tls=tls)
    assert way.get(443, tls=tls).seen["headers"]["x-forwarded-for"] == way.client.address()

    reader.tenant.neutron.delete(f"floatingips/{floating['id']}")
    reader.run("openstack loadbalancer delete --wait --cascade shop")
    reader.finish()


@pytest.mark.slow
def test_the_example_without_proxies(host_agents, cloud):
    reader = Reader("settings-without-proxies.md", cloud.public, Site)
    octavia.update(f"flavors/{graph.direct()['flavor_id']}", name="direct")
    assert "direct" in reader.run("openstack loadbalancer flavor list")
    reader.run("openstack security group rule create --protocol tcp --remote-ip 10.0.0.0/24 web")
    reader.run_next()
    api = reader.tenant.octavia
    (pool,) = api.get("pools")
    eventually(lambda: api.get(f"pools/{pool['id']}/members")[0]["operating_status"], "ONLINE")

    reader.run("openstack loadbalancer delete --wait --cascade shop")
    reader.finish()
