import copy
import inspect
import socket
import time

import pytest
from octavia_lib.api.drivers import data_models as models
from octavia_lib.api.drivers import exceptions, provider_base
from oslo_config import cfg

from ovnlb_driver import client
from ovnlb_driver.driver import OvnlbProviderDriver, OvnProviderDriver

METHODS = [name for name in vars(provider_base.ProviderDriver) if not name.startswith("_")]
FORWARDED = [
    name
    for name in METHODS
    if name.startswith(("loadbalancer_", "listener_", "pool_", "member_", "health_monitor_"))
]


@pytest.mark.parametrize("method", FORWARDED)
def test_arguments_go_in_octavia_libs_order(daemon, method):
    names = list(inspect.signature(getattr(provider_base.ProviderDriver, method)).parameters)[1:]
    assert getattr(OvnProviderDriver(), method)(**{name: name for name in names}) is None
    assert daemon.requests == [(f"/v1/driver/{method}", {"args": names})]


def test_the_second_provider_says_its_name(daemon):
    OvnlbProviderDriver().member_delete("member")
    assert daemon.requests[0][1] == {"args": ["member"], "provider": "ovnlb"}


def test_the_rest_is_not_implemented(daemon):
    driver = OvnProviderDriver()
    for call in (driver.l7policy_create, driver.validate_flavor, driver.validate_availability_zone):
        with pytest.raises(exceptions.NotImplementedError):
            call({})
    assert daemon.requests == []


def test_models_are_nested_and_unset_differs_from_null(daemon):
    pool = models.Pool(
        name="pöol \ud800", session_persistence=None, members=[models.Member(weight=0)]
    )
    listener = models.Listener(default_pool=pool, admin_state_up=False)
    balancer = copy.deepcopy(models.LoadBalancer(listeners=[listener]))  # copies Unset too
    OvnProviderDriver().loadbalancer_delete(balancer)
    sent = {"name": "pöol \ud800", "session_persistence": None, "members": [{"weight": 0}]}
    assert daemon.requests[0][1]["args"] == [
        {"listeners": [{"default_pool": sent, "admin_state_up": False}]},
        False,
    ]


@pytest.mark.parametrize("additional", [None, [{"ip_address": "x" * 20_000}]])
def test_create_vip_port_returns_a_pair(daemon, additional):
    daemon.answer(200, {"result": [{"vip_port_id": "p"}, additional], "newer_field": 1})
    result = OvnProviderDriver().create_vip_port("lb", "project", {"vip_address": models.Unset})
    assert result == ({"vip_port_id": "p"}, additional or [])
    assert daemon.requests[0][1]["args"] == ["lb", "project", {"vip_address": None}, None]


@pytest.mark.parametrize(
    "kind, expected",
    [
        ("unsupported", "UnsupportedOptionError"),
        ("not_implemented", "NotImplementedError"),
        ("conflict", "Conflict" if hasattr(exceptions, "Conflict") else "DriverError"),
        ("invalid", "DriverError"),
        ("from_a_later_release", "DriverError"),
    ],
)
def test_refusals(daemon, kind, expected):
    daemon.answer(400, {"error": {"kind": kind, "message": "No."}})
    with pytest.raises(getattr(exceptions, expected)) as raised:
        OvnProviderDriver().pool_create(models.Pool())
    assert raised.value.user_fault_string == raised.value.operator_fault_string == "No."


def test_only_the_operator_gets_the_detail(daemon):
    detail = "check [neutron] password at http://10.0.0.1:5000"
    daemon.answer(503, {"error": {"kind": "unavailable", "message": "Later.", "detail": detail}})
    with pytest.raises(exceptions.DriverError) as raised:
        OvnProviderDriver().pool_create(models.Pool())
    assert raised.value.user_fault_string == "Later."
    assert raised.value.operator_fault_string == detail


def test_an_unreadable_configuration_is_not_shown_to_the_tenant(home, monkeypatch):
    monkeypatch.setattr(cfg, "CONF", cfg.ConfigOpts())
    (home / "octavia.conf").write_text("not an option")
    with pytest.raises(exceptions.DriverError) as raised:
        OvnProviderDriver().pool_create(models.Pool())
    assert "octavia.conf" in raised.value.operator_fault_string
    assert "octavia.conf" not in raised.value.user_fault_string


def test_a_refusal_that_interrupts_the_request_is_still_read(daemon):
    daemon.reads_body = False
    daemon.answer(413, {"error": {"kind": "invalid", "message": "Too large."}})
    with pytest.raises(exceptions.DriverError, match="Too large"):
        OvnProviderDriver().pool_create(models.Pool(name="x" * 5_000_000))


@pytest.mark.parametrize(
    "reply, cause",
    [
        ("", "the connection was closed"),
        ('HTTP/1.0 200 OK\r\n\r\n{"resu', "Unterminated"),
        ("HTTP/1.0 404 Not Found\r\n\r\nno such page", "404 Not Found"),
    ],
)
def test_a_request_without_a_proper_answer_is_not_sent_again(daemon, reply, cause):
    daemon.reply = reply
    with pytest.raises(exceptions.DriverError, match="did not answer") as raised:
        OvnProviderDriver().pool_create(models.Pool())
    assert cause in raised.value.operator_fault_string
    assert len(daemon.requests) == 1


def test_a_hung_daemon_times_out(conf, home, monkeypatch):
    monkeypatch.setattr(client, "REPLY_TIMEOUT", 0.05)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(home / "ovnlb.sock"))
        listener.listen()
        with pytest.raises(exceptions.DriverError, match="did not answer"):
            OvnProviderDriver().pool_create(models.Pool())


@pytest.mark.parametrize("stale_socket", [False, True])
def test_a_missing_daemon_is_named(conf, home, monkeypatch, stale_socket):
    monkeypatch.setattr(client, "START_TIMEOUT", 0.1)
    if stale_socket:
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(home / "ovnlb.sock"))
    with pytest.raises(exceptions.DriverError, match="ovnlb daemon is not running") as raised:
        OvnProviderDriver().pool_create(models.Pool())
    assert f"{home}/ovnlb.sock" in raised.value.operator_fault_string
    assert str(home) not in raised.value.user_fault_string


def test_a_call_waits_for_a_daemon_that_is_starting(conf, start_daemon, monkeypatch):
    started = []
    monkeypatch.setattr(time, "sleep", lambda _: started.append(start_daemon()))
    OvnProviderDriver().pool_create(models.Pool())
    with started[0] as daemon:
        assert len(daemon.requests) == 1


@pytest.mark.parametrize(
    "data, complaint",
    [
        ({"proxies": 3, "cpus": 0.5, "memory_mib": 64, "connections": 9, "hosts": "gold"}, None),
        ({"cpus": 2, "proxy_tcp": False}, None),
        ({"proxies": 2.0}, "proxies must be a whole number from 1 to 16"),
        ({"proxies": True}, "proxies must be"),
        ({"cpus": float("nan")}, "cpus must be"),
        ({"hosts": "a b"}, "hosts must be"),
        ({"compute_flavor": "1"}, "no flavor key 'compute_flavor'"),
        ({"zones": ["a", "b"]}, None),
        ({"zones": "a"}, "zones must be a list"),
        ({"zones": ["a:b"]}, "zones must be a list"),
    ],
)
def test_profiles_are_validated(daemon, data, complaint):
    driver = OvnlbProviderDriver()
    validate = driver.validate_availability_zone if "zones" in data else driver.validate_flavor
    if complaint is None:
        assert validate(data) is None
        return
    with pytest.raises(exceptions.UnsupportedOptionError) as refusal:
        validate(data)
    assert complaint in refusal.value.user_fault_string
