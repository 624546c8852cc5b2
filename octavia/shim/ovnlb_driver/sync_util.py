"""octavia-ovn-db-sync-util, for the scripts that call it. `ovnlb sync` has more options."""

import sys

from octavia_lib.api.drivers import exceptions
from oslo_config import cfg
from oslo_log import log

from . import settings, sync


def main() -> None:
    conf = cfg.ConfigOpts()
    log.register_options(conf)
    try:
        conf(project="octavia")
        log.setup(conf, "octavia_ovn_db_sync_util")
        failed = sync.run(settings.socket_path(conf), {})
    except cfg.Error as problem:
        sys.exit(str(problem))
    except (exceptions.DriverError, exceptions.NotImplementedError) as problem:
        sys.exit(problem.operator_fault_string)
    if failed:
        sys.exit(f"{failed} of the load balancers could not be synchronised; the log says why.")
