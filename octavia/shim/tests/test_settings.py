import pytest
from oslo_config import cfg

from ovnlb_driver import settings


@pytest.mark.parametrize(
    "given, expected",
    [
        ("", "file=octavia.conf dir=octavia.conf.d"),
        ("--config-dir d", "file=octavia.conf dir=d"),
        ("--debug --config-file a", "dir=octavia.conf.d file=a"),
        ("--config-file=b --config-dir d --config-file a", "file=b dir=d file=a"),
    ],
)
def test_file_arguments_keep_the_order_of_reading(conf, home, monkeypatch, given, expected):
    monkeypatch.chdir(home)
    (home / "a").touch()
    (home / "b").touch()
    (home / "d").mkdir()
    conf(given.split(), project="octavia")
    arguments = [argument.replace(f"{home}/", "") for argument in settings.file_arguments(conf)]
    assert arguments == [f"--config-{argument}" for argument in expected.split()]


def test_the_socket_is_found_without_registering_octavias_option(home):
    conf = cfg.ConfigOpts()
    conf([], project="octavia")
    assert settings.socket_path(conf) == f"{home}/ovnlb.sock"
    assert conf.register_opt(cfg.StrOpt("status_socket_path", help="Later"), group="driver_agent")
