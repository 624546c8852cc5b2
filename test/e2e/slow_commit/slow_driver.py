"""Octavia commits when the driver returns, so a driver that lingers delays the commit.

On octavia-api's PYTHONPATH, the .dist-info beside this file hides the shim's own entry points.
"""

import time

from ovnlb_driver.driver import OvnProviderDriver

_VERBS = ("_create", "_update", "_delete", "_failover")


class SlowCommitDriver(OvnProviderDriver):
    def __getattribute__(self, name):
        attribute = super().__getattribute__(name)
        if not name.endswith(_VERBS):
            return attribute

        def linger(*args, **kwargs):
            attribute(*args, **kwargs)
            time.sleep(1)

        return linger
