"""What the shim reads of Octavia's configuration.

Nothing is registered in Octavia's own cfg.CONF, where a second definition of an option is an error.
"""

from __future__ import annotations

import argparse
import os

from oslo_config import cfg

from . import options

_STATUS_SOCKET = cfg.StrOpt("status_socket_path", default="/var/run/octavia/status.sock")


def load(arguments: list[str]) -> cfg.ConfigOpts:
    """Read the files that octavia-driver-agent would read, given these arguments."""
    conf = cfg.ConfigOpts()
    conf.register_opt(_STATUS_SOCKET, group="driver_agent")
    conf.register_opt(options.START_DAEMON, group="ovnlb")
    conf(arguments, project="octavia", prog="octavia-driver-agent")
    return conf


def file_arguments(conf: cfg.ConfigOpts) -> list[str]:
    """The --config-file and --config-dir arguments that repeat what conf has read, in order."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--config-file", dest="given", action="append", type=_file)
    parser.add_argument("--config-dir", dest="given", action="append", type=_directory)
    # Only the raw arguments tell how files and directories were interleaved.
    given: list[str] = parser.parse_known_args(conf._args or [])[0].given or []

    defaults: list[str] = []
    if not any(argument.startswith(_file("")) for argument in given):
        defaults += map(_file, getattr(conf, "default_config_files", []))
    if not any(argument.startswith(_directory("")) for argument in given):
        directories = getattr(conf, "default_config_dirs", [])
        defaults += [_directory(path) for path in directories if os.path.exists(path)]
    return defaults + given


def socket_path(conf: cfg.ConfigOpts) -> str:
    try:
        status_socket = conf.driver_agent.status_socket_path
    except cfg.NoSuchOptError:  # this process is not one of Octavia's
        status_socket = load(file_arguments(conf)).driver_agent.status_socket_path
    return os.path.join(os.path.dirname(status_socket or _STATUS_SOCKET.default), "ovnlb.sock")


def _file(path: str) -> str:
    return f"--config-file={path}"


def _directory(path: str) -> str:
    return f"--config-dir={path}"
