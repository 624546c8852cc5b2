"""The commands of docs/install.md and docs/migrate-from-ovn.md, judged by real packets."""

import configparser
import subprocess
from pathlib import Path

import pytest
from host import CONF, Host, as_octavia, layer, shell, wait_for
from stack import graph, lab
from stack.balancer import Balancer, listener
from stack.machine import Backend
from stack.site import Site as WebServer
from stack.tenant import Tenant, public_network
from stack.waiting import eventually
from stack.web import Way

CHECKOUT = Path(__file__).parents[2]
READY = "--unix-socket /run/octavia/ovnlb.sock http://ovnlb/readyz"
INSTALL_DEB = f"apt-get install -y {CHECKOUT}/dist/ovnlb_*.deb"
INSTALL_INCUMBENT = "apt-get install -y python3-ovn-octavia-provider"
PROVIDERS = """
from importlib.metadata import entry_points
print(*(entry.module for entry in entry_points(group='octavia.api.drivers', name='ovn')))
"""


class Site:
    """A network with a client and two backends."""

    def __init__(self):
        tenant = Tenant(public_network())
        self.network = tenant.network("10.0.0.0/24")
        tenant.router(self.network)  # which answers ARP for the VIP
        self.client = self.network.machine("client")
        self.backends = [Backend(self.network.machine(name), 8080) for name in ("one", "two")]
        for backend in self.backends:
            backend.start()

    def balancer(self):
        members = [backend.member() for backend in self.backends]
        balancer = Balancer.request(self.network, listener(80, members))
        balancer.settle()
        self.expect(balancer, "one", "two")
        return balancer

    def serve_http(self):
        server = WebServer(self.backends[0].machine, 8081)
        server.start()
        try:
            front = graph.http(80, graph.pool("web", [server]))
            balancer = Balancer.request(self.network, front, provider="ovnlb")
            balancer.settle()
            Way(self.client, balancer.vip).served_by("one", 80)
            balancer.delete()
        finally:
            server.kill()

    def expect(self, balancer, *names):
        eventually(lambda: self.client.answers(balancer.vip, 80), set(names))


@pytest.fixture(scope="module")
def site():
    lab.control("stop", "octavia-api")
    lab.control("stop", "driver-agent")
    return Site()


@pytest.fixture
def host(site, tmp_path):
    with layer(tmp_path):
        host = Host()
        yield host
        host.stop()


def daemon_processes():
    """The user and the parent's name of each daemon. The lab has its own PID namespace."""
    rows = [row.split() for row in shell("ps -C ovnlb -o user=,ppid=").splitlines()]
    return [(user, shell(f"ps -o args= {parent}")) for user, parent in rows]


def test_the_deb_replaces_the_incumbent_and_gives_way_to_it(host, site):
    host.restart_octavia()
    inherited = site.balancer()

    shell(INSTALL_DEB)
    shell("/usr/bin/python3 -c 'import ovn_octavia_provider'", status=1)
    assert shell("dpkg --verify ovnlb") == ""
    shell("ldd /usr/bin/ovnlb", status=1)  # it is static
    assert "complete " in shell("cat /usr/share/bash-completion/completions/ovnlb")
    host.restart_octavia()
    wait_for(READY)
    ((user, parent),) = daemon_processes()
    assert user == "octavia" and "octavia-driver-agent" in parent

    as_octavia("ovnlb doctor")
    site.expect(inherited, "one", "two")
    assert inherited.id in as_octavia("ovnlb status")
    as_octavia("ovnlb sync --dry-run")
    as_octavia("ovnlb sync")
    assert "0 failed" in as_octavia(f"octavia-ovn-db-sync-util --config-file {CONF} 2>&1")
    inherited.remove(inherited.member(80, "one"))
    site.expect(inherited, "two")
    own = site.balancer()
    with host.offering_ovnlb():
        site.serve_http()

    shell(INSTALL_INCUMBENT)
    shell("ls -d /usr/bin/ovnlb", status=2)
    shell("ls -d /usr/lib/python3/dist-packages/ovnlb*", status=2)
    host.restart_octavia()
    own.remove(own.member(80, "two"))
    site.expect(own, "one")
    for balancer in (inherited, own):
        balancer.delete()


def test_the_units_command_serves_in_place_of_the_agents_child(host, site):
    path = "/lib/systemd/system/ovnlb.service"
    shell(INSTALL_DEB)
    assert shell(f"systemd-analyze verify {path} 2>&1") == ""
    assert shell("systemctl is-enabled ovnlb", status=1) == "disabled\n"
    shell("systemctl enable ovnlb")
    assert Path("/etc/systemd/system/octavia-driver-agent.service.wants/ovnlb.service").exists()

    unit = configparser.ConfigParser()
    unit.read(path)
    with CONF.open("a") as conf:
        conf.write("[ovnlb]\nstart_daemon = false\n")
    host.restart_octavia()
    host.start("ovnlb", unit["Service"]["ExecStart"])
    site.balancer().delete()
    ((_, parent),) = daemon_processes()
    assert "octavia-driver-agent" not in parent


def test_an_upgrade_leaves_proxies_running_and_a_removal_ends_them(host, tmp_path):
    state, user = tmp_path / "state", 0x7000_0001
    proxy = state / "network9@proxy"
    shell(INSTALL_DEB)
    shell(
        f"""
        ovnlb certificates {tmp_path}/pki network9
        install -D -m 600 {tmp_path}/pki/agent-network9.pem /etc/ovnlb/agent.pem
        echo 'OPTIONS=--daemon 127.0.0.1:9444 --state-directory {state}' \\
            '--ovsdb unix:{tmp_path}/none' >/etc/default/ovnlb-host-agent
        install -d -g {user} {proxy}
        touch {proxy}/key.pem
        """
    )
    # To the agent, a proxy is the first process of a namespace that runs as its directory's group.
    jail = f"unshare --pid --kill-child --setuid {user} --setgid {user} sleep 600"
    with subprocess.Popen(jail.split()) as process:
        try:
            shell(f"{INSTALL_DEB} --reinstall")
            assert process.poll() is None and proxy.exists()

            shell("apt-get remove -y ovnlb")
            process.wait(60)
            assert not proxy.exists()
        finally:
            process.kill()


def test_from_a_git_url(host, site, tmp_path):
    url = f"file://{CHECKOUT}"
    shell(
        f"""
        git config --global safe.directory '*'
        cd {tmp_path}
        apt-get remove -y python3-ovn-octavia-provider
        git clone {url} ovnlb
        make -C ovnlb install PREFIX=/usr
        /usr/bin/python3 -m pip install --break-system-packages --no-deps --no-build-isolation \\
            "git+{url}#subdirectory=octavia/shim"
        rm -r ovnlb
        """
    )
    host.restart_octavia()
    wait_for(READY)
    as_octavia("ovnlb doctor")
    site.balancer().delete()
    with host.offering_ovnlb():
        site.serve_http()


def test_from_the_binary_and_the_wheel(host, site):
    shell(
        f"""
        cd {CHECKOUT}
        apt-get remove -y python3-ovn-octavia-provider
        install dist/ovnlb-*-linux-* /usr/bin/ovnlb
        /usr/bin/python3 -m pip install --break-system-packages --no-deps dist/ovnlb_driver-*.whl
        """
    )
    host.restart_octavia()
    site.balancer().delete()

    shell("/usr/bin/python3 -m pip uninstall -y --break-system-packages ovnlb-driver")
    shell(INSTALL_INCUMBENT)
    assert shell(f'/usr/bin/python3 -c "{PROVIDERS}"').split() == ["ovn_octavia_provider.driver"]
