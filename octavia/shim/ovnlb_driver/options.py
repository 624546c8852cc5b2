"""The daemon's options, declared for oslo-config-generator and oslo-config-validator."""

from __future__ import annotations

from oslo_config import cfg

START_DAEMON = cfg.BoolOpt(
    "start_daemon", default=True, help="Run the daemon as a child of octavia-driver-agent."
)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    ovn = [
        *_database("ovn_nb", "Northbound", 6641),
        *_database("ovn_sb", "Southbound", 6642),
        cfg.IntOpt("ovsdb_connection_timeout", default=180, help="Seconds to wait for OVSDB."),
        cfg.IntOpt("ovsdb_retry_max_interval", default=180, help="Most seconds between attempts."),
        cfg.IntOpt("ovsdb_probe_interval", default=60000, help="Milliseconds between echoes."),
    ]
    ovnlb = [
        START_DAEMON,
        cfg.StrOpt("state_dir", default="/var/lib/octavia/ovnlb", help="Holds the journal."),
        cfg.FloatOpt("sweep_interval", default=30, help="Seconds between sweeps."),
        cfg.FloatOpt("pending_grace", default=60, help="Seconds until pending work is taken over."),
        cfg.FloatOpt("settle_time", default=3, help="Quiet seconds before checking with Octavia."),
        cfg.IntOpt("max_pending_requests", default=10000, help="Most unfinished requests."),
        cfg.IntOpt("host_check_interval", default=30, help="Seconds between checks of chassis."),
        cfg.StrOpt("agent_listen", help="HOST:PORT that host agents dial."),
        cfg.StrOpt("agent_tls_file", help="The daemon's file from `ovnlb certificates`."),
        cfg.FloatOpt("agent_lost_after", default=60, help="Seconds until an agent is replaced."),
        cfg.IntOpt("project_proxies", default=0, help="Most proxies of one project."),
        cfg.IntOpt("project_ports", default=0, help="Most agents' ports for one project."),
        cfg.IntOpt("project_log_rate", default=10000, help="Log lines a second of a project."),
        cfg.StrOpt("web_listen", help="HOST:PORT of the read-only page."),
        cfg.StrOpt("web_cert_file", help="TLS certificate of the page."),
        cfg.StrOpt("web_key_file", help="TLS key of the page."),
        cfg.StrOpt("web_token", secret=True, help="Token that opens the page."),
    ]
    return [("ovn", ovn), ("ovnlb", ovnlb)]


def _database(prefix: str, name: str, port: int) -> list[cfg.Opt]:
    return [
        cfg.ListOpt(
            f"{prefix}_connection", default=[f"tcp:127.0.0.1:{port}"], help=f"{name} servers."
        ),
        cfg.StrOpt(f"{prefix}_private_key", help=f"PEM key for ssl: to {name}."),
        cfg.StrOpt(f"{prefix}_certificate", help=f"PEM certificate for ssl: to {name}."),
        cfg.StrOpt(f"{prefix}_ca_cert", help=f"PEM authority of the {name} servers."),
    ]
