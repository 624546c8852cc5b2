"""The example of docs/settings-with-proxies.md, run as it is printed, by an ordinary tenant."""

from stack import pki
from stack.machine import Machine
from stack.manual import Reader
from stack.site import Site
from stack.web import Way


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
