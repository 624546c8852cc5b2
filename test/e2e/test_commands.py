"""The operator's commands, against the real services."""

import pytest
from stack import daemon, lab, ovn
from stack.balancer import listener
from stack.waiting import served_by


@pytest.fixture(scope="module", autouse=True)
def no_unasked_repairs(cloud):
    daemon.restart(sweep_interval=3600, settle_time=3600)
    yield
    daemon.restart()


@pytest.fixture
def balancer(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    return make.balancer(cloud.front, listener(80, members))


def test_dry_run_shows_what_the_sync_utility_then_does(cloud, balancer):
    balancer.disable_unannounced(80, "web2")
    before = ovn.footprint(balancer.id)

    plan = daemon.command("sync", "--dry-run")

    assert balancer.id in plan and cloud.web2.address() in plan
    assert ovn.footprint(balancer.id) == before
    served_by("web1 web2", cloud.near, balancer.vip)

    lab.run("octavia-ovn-db-sync-util", *lab.OCTAVIA_CONF)

    served_by("web1", cloud.near, balancer.vip)
    assert cloud.web2.address() not in daemon.command("sync", "--dry-run")


def test_status_shows_the_balancer(cloud, balancer):
    assert balancer.id in daemon.command("status")
    tree = daemon.command("status", balancer.id)
    assert balancer.vip in tree and cloud.web1.address() in tree


def test_doctor_passes_a_working_cloud_and_names_a_wrong_option():
    daemon.command("doctor")

    wrong = {"OS_SERVICE_AUTH__PASSWORD": "not-the-password"}
    report = lab.run("ovnlb", "doctor", *lab.OCTAVIA_CONF, status=1, **wrong)

    assert "[service_auth]" in report and "not-the-password" not in report
