"""A renewed password and a taken web port, with the real Keystone and Octavia."""

import socket
import time
import uuid
from collections.abc import Iterator

import pytest
from stack import daemon, lab
from stack.balancer import Balancer, listener
from stack.rest import Refused, keystone
from stack.waiting import eventually, served_by


@pytest.fixture
def taken_port() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        yield squatter.getsockname()[1]


@pytest.fixture
def user(cloud) -> Iterator[dict[str, str]]:
    """The daemon gets a user of its own, so that Octavia keeps its password."""
    user = keystone.create("users", name=uuid.uuid4().hex, password="first")
    (project,) = keystone.get("projects", name="service")
    (role,) = keystone.get("roles", name="admin")
    keystone.request("PUT", f"projects/{project['id']}/users/{user['id']}/roles/{role['id']}")
    yield user
    daemon.restart()


def write_configuration(user: dict[str, str], password: str, port: int) -> None:
    daemon.configure(web_listen=f"127.0.0.1:{port}")
    with lab.OCTAVIA_CONF[-1].open("a") as file:
        for section in ("neutron", "service_auth"):
            file.write(f"[{section}]\nusername = {user['name']}\npassword = {password}\n")


def complaints() -> set[str]:
    """The subjects of the doctor's warnings."""
    lines = daemon.command("doctor").splitlines()
    return {line[6:].partition(":")[0] for line in lines if line.startswith("warn")}


def daemon_process() -> str:
    """The lab has its own PID namespace, but the host agents in it run the same program."""
    (process,) = lab.run("pgrep", "-f", "^[^ ]*ovnlb serve").split()
    return process


def test_a_renewed_password_needs_only_sighup(cloud, user, taken_port, make) -> None:
    write_configuration(user, "first", taken_port)
    lab.control("restart", "driver-agent")
    eventually(complaints, {"web page"})
    assert "address already in use" in daemon.command("doctor", "--strict", status=1)
    process = daemon_process()

    keystone.request("PATCH", f"users/{user['id']}", {"user": {"password": "second"}})
    # Keystone counts in seconds, so it also revokes the tokens from the rest of this one.
    changed = int(time.time())
    eventually(lambda: int(time.time()) > changed, True)
    write_configuration(user, "second", taken_port)
    assert "daemon's configuration" in complaints()
    lab.control("restart", "neutron")  # It would trust the revoked token for five more minutes.
    assert "daemon's connections" in complaints()
    with pytest.raises(Refused, match="Try again in a few minutes") as refusal:
        Balancer.request(cloud.front)
    told = str(refusal.value).partition("faultstring")[2]
    assert not any(word in told for word in ("http", "127.0.0.1", "[neutron]", "password"))

    lab.run("kill", "-HUP", lab.run("ps", "-o", "ppid=", process).strip())

    eventually(complaints, {"web page"})
    members = [backend.member() for backend in make.backends(cloud.web1)]
    served_by("web1", cloud.near, make.balancer(cloud.front, listener(80, members)).vip)
    assert daemon_process() == process
