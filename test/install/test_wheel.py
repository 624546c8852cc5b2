"""The Linux wheel alone, in a virtual environment that is not on PATH."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from host import Host, layer, shell, wait_for
from stack import lab
from test_install import CHECKOUT, READY, Site, daemon_processes

VENV = "/var/lib/venvs/octavia"
ELF_MACHINES = {"x86_64": 62, "aarch64": 183}


@pytest.fixture
def host(tmp_path: Path) -> Iterator[Host]:
    lab.control("stop", "octavia-api")
    lab.control("stop", "driver-agent")
    with layer(tmp_path):
        host = Host()
        yield host
        host.stop()


@pytest.mark.parametrize("architecture", ELF_MACHINES)
def test_each_wheel_holds_the_daemon_for_its_architecture(architecture: str) -> None:
    (path,) = (CHECKOUT / "dist").glob(f"ovnlb-*_{architecture}.whl")
    with zipfile.ZipFile(path) as wheel:
        (daemon,) = (item for item in wheel.infolist() if item.filename.endswith("/scripts/ovnlb"))
        assert int.from_bytes(wheel.read(daemon)[18:20], "little") == ELF_MACHINES[architecture]
        assert daemon.external_attr >> 16 & 0o111 == 0o111


def test_the_wheel_alone_carries_traffic(host: Host) -> None:
    printed = re.findall(r"^    (\$VENV/.*)", (CHECKOUT / "README.md").read_text(), re.MULTILINE)
    # As under DevStack, the user can write neither to the default state directory nor to a home.
    shell(
        f"""
        apt-get remove -y python3-ovn-octavia-provider
        chown root:root /var/lib/octavia && chmod 755 /var/lib/octavia
        python3 -m venv --system-site-packages {VENV}
        cd {CHECKOUT} && export VENV={VENV} PIP_NO_INDEX=1
        {"; ".join(printed)}
        """
    )
    shell("command -v ovnlb", status=1)
    host.restart_octavia(f"{VENV}/bin/python")
    wait_for(READY)

    site = Site()
    balancer = site.balancer()

    assert [user for user, _ in daemon_processes()] == ["octavia"]
    report = shell(f"runuser -u octavia -- {VENV}/bin/ovnlb doctor --strict")
    assert f"installed for {VENV}/bin/python" in report
    assert "keeps its journal in /var/run/octavia/ovnlb" in report
    balancer.delete()
    with host.offering_ovnlb(f"{VENV}/bin/ovnlb", f"{VENV}/bin/python"):
        site.serve_http()
    shell(f"{VENV}/bin/pip uninstall -y ovnlb; test ! -e {VENV}/bin/ovnlb")
