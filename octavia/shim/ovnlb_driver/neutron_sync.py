"""The octavia_ovn_sync plugin of neutron-ovn-db-sync-util. Its log mode is a dry run."""

import logging
import os

from neutron_lib.ovn import db_sync
from octavia_lib.api.drivers import exceptions

from . import client, settings, sync

LOG = logging.getLogger(__name__)

# The tool's own arguments name Neutron's files.
_OCTAVIA_FILES = ("/etc/octavia/octavia.conf", "~/octavia.conf", "./octavia.conf")


class OctaviaOvnSynchronizer(db_sync.BaseOvnDbSynchronizer):
    _required_mechanism_drivers = ["ovn-sync"]  # the base class takes its connections from it
    # Neutron's own plugins have 0 and 1. Load balancers need the switches that those repair, and a
    # failure here must not keep them from running.
    _sync_order = 10

    def do_sync(self) -> None:
        if self.mode == "off":
            return
        try:
            if failed := sync.run(_socket_path(), {}, dry_run=self.mode == "log"):
                raise client.driver_error(f"{failed} of the load balancers failed.")
        except exceptions.DriverError as problem:
            LOG.error("Octavia's sync is incomplete: %s", problem.operator_fault_string)
            if self.mode == "repair":  # a report or a migration goes on with Neutron's part
                raise


def _socket_path() -> str:
    found = [path for path in _OCTAVIA_FILES if os.path.exists(os.path.expanduser(path))]
    return settings.socket_path(settings.load(["--config-file", found[0]] if found else []))
