import importlib
import logging
import subprocess
import sys
import types
from pathlib import Path

import pytest
from octavia_lib.api.drivers import exceptions

from ovnlb_driver.driver import OvnProviderDriver

CHANGED = {"id": "a", "outcome": "changed", "diff": ["+ vips"]}
FAILED = {"id": "b", "outcome": "failed", "error": "no such subnet"}


def test_do_sync_logs_each_outcome(daemon, caplog):
    caplog.set_level(logging.INFO)
    quiet = {"id": "c", "outcome": "unchanged", "diff": None}
    daemon.answer(200, CHANGED, FAILED, quiet, {"summary": {"changed": 1, "failed": 1}})
    assert OvnProviderDriver().do_sync(provider="ovn", admin_state_up=True) is None
    filters = {"provider": "ovn", "admin_state_up": "True"}
    assert daemon.requests == [("/v1/sync", {"filters": filters, "dry_run": False})]
    assert [(record.levelname, record.message) for record in caplog.records] == [
        ("INFO", "Sync of load balancer a: changed\n  + vips"),
        ("ERROR", "Sync of load balancer b: failed\n  no such subnet"),
        ("INFO", "Sync finished: 1 changed, 1 failed"),
    ]


@pytest.mark.parametrize(
    "status, record, cause",
    [
        (200, CHANGED, "stopped before the sync was complete"),
        (503, {"error": {"kind": "unavailable", "message": "No Octavia."}}, "No Octavia"),
    ],
)
def test_a_sync_without_a_summary_has_failed(daemon, status, record, cause):
    daemon.answer(status, record)
    with pytest.raises(exceptions.DriverError, match=cause):
        OvnProviderDriver().do_sync()


@pytest.mark.parametrize(
    "file, failed, status, output",
    [
        ("octavia.conf", 0, 0, "Sync finished: 0 failed"),
        ("octavia.conf", 2, 1, "2 of the load balancers"),
        ("absent.conf", 0, 1, "absent.conf"),
    ],
)
def test_sync_util(daemon, home, file, failed, status, output):
    daemon.answer(200, {"summary": {"failed": failed}})
    script = "from ovnlb_driver.sync_util import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "--debug", "--config-file", home / file],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert result.returncode == status
    assert output in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


@pytest.fixture
def synchronizer(home, monkeypatch):
    """Debian's neutron-lib is older than the base class, of which the plugin uses only `mode`."""
    db_sync = types.SimpleNamespace(BaseOvnDbSynchronizer=types.SimpleNamespace)
    monkeypatch.setitem(sys.modules, "neutron_lib.ovn", types.SimpleNamespace(db_sync=db_sync))
    module = importlib.import_module("ovnlb_driver.neutron_sync")
    monkeypatch.setattr(module, "_OCTAVIA_FILES", ("~/absent.conf", "~/octavia.conf"))
    return module.OctaviaOvnSynchronizer


@pytest.mark.parametrize(
    "mode, dry_runs", [("off", []), ("log", [True]), ("repair", [False]), ("migrate", [False])]
)
def test_neutron_plugin_modes(daemon, synchronizer, mode, dry_runs):
    daemon.answer(200, {"summary": {}})
    synchronizer(mode=mode).do_sync()
    assert [body["dry_run"] for _, body in daemon.requests] == dry_runs


def test_neutron_plugin_raises_only_when_repairing(daemon, synchronizer, caplog):
    daemon.answer(200, FAILED, {"summary": {"failed": 1}})
    synchronizer(mode="migrate").do_sync()
    assert "Octavia's sync is incomplete" in caplog.text
    with pytest.raises(exceptions.DriverError):
        synchronizer(mode="repair").do_sync()
