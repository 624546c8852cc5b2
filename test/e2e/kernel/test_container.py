"""A host agent in a container, arranged as in docs/deployment-tools.md, and its host's reboot."""

import json

import pytest
from stack import agents, daemon, hazards, lab, proxies
from stack.shop import Shop
from stack.waiting import eventually
from stack.web import keep_alive_load

pytestmark = pytest.mark.usefixtures("host_agents")
HOST = "compute1"
CAPABILITIES = """NET_ADMIN NET_RAW SYS_ADMIN DAC_OVERRIDE
    SETUID SETGID CHOWN SYS_CHROOT SETPCAP KILL"""


def bundle():
    def shared(path, *options):
        return {"destination": path, "source": path, "options": ["rbind", *options]}

    held = [f"CAP_{name}" for name in CAPABILITIES.split()]
    options = lab.on(HOST, "cut", "-d=", "-f2", "/etc/default/ovnlb-host-agent").strip()
    return {
        "ociVersion": "1.0.0",
        "root": {"path": "root"},
        "process": {
            "args": ["ovnlb", "host-agent", *options.split()],
            "cwd": "/",
            "env": ["PATH=/usr/sbin:/usr/bin"],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), held),
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            {"destination": "/run", "type": "tmpfs", "source": "tmpfs"},
            *map(shared, ["/opt", "/sys/fs/cgroup", "/run/openvswitch", "/run/ovnlb-proxies"]),
            shared("/run/netns", "rshared"),
        ],
        "linux": {
            "namespaces": [{"type": "mount"}, {"type": "ipc"}],
            "rootfsPropagation": "rshared",
        },
    }


def run_container(name):
    """Each has a root of its own, as after an upgrade of the image."""
    script = """mkdir -p /run/$0/root /run/ovnlb-proxies; cd /run/$0; echo "$1" >config.json
        mount --bind --make-private / root
        crun run --detach $0 </dev/null >>/var/log/container.log 2>&1"""
    lab.on(HOST, "sh", "-ec", script, name, json.dumps(bundle()))
    agents.await_live(*agents.HOSTS)


def remove_container(name):
    lab.on(HOST, "sh", "-ec", "crun delete --force $0; umount -l /run/$0/root", name)
    agents.await_live("gateway")


@pytest.fixture(scope="module")
def shop(cloud, make_shared):
    return Shop(cloud, make_shared)


def test_proxies_outlive_their_agents_container(shop):
    lab.on(HOST, "systemctl", "stop", "ovnlb-host-agent")
    run_container("first")
    (own,) = [proxy for proxy in shop.proxies() if proxy.host == HOST]
    shop.balancer.fail_over()
    eventually(lambda: own in shop.proxies() or len(shop.proxies()) != 2, False, 90, interval=1)
    eventually(lambda: len(proxies.processes()), 4)
    before = proxies.processes()

    with keep_alive_load([way.session(80) for way in shop.at_each_proxy()]) as outcomes:
        remove_container("first")
        run_container("second")
        assert proxies.processes() == before
        shop.balancer.update(shop.rule, value="^/(old|new)$")
        for way in shop.at_each_proxy():
            eventually(lambda: way.get(80, "/new").outcome, 302)
        remove_container("second")
        lab.on(HOST, "systemctl", "start", "ovnlb-host-agent")
        agents.await_live(*agents.HOSTS)
    assert set(outcomes) == {"web2", "web3"}, outcomes


def test_drained_host_reboots_with_no_request_lost(shop):
    with shop.load(each=1) as outcomes:
        shop.drain(HOST, "gateway")
        hazards.reboot(HOST)
        agents.await_live(*agents.HOSTS)
        daemon.command("agents", "undrain", HOST)
        proxies.await_hosts(shop.balancer, shop.network, *agents.HOSTS)
    assert set(outcomes) == {"web2", "web3"}, outcomes
