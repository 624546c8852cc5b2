"""Carries the daemon's log, a JSON object on each line, into Octavia's."""

import json
import logging
from collections.abc import Iterable

LOG = logging.getLogger("ovnlb")

_LEVELS = {
    "trace": logging.DEBUG,
    "debug": logging.DEBUG,
    "warn": logging.WARNING,
    "error": logging.ERROR,
    "fatal": logging.CRITICAL,
    "panic": logging.CRITICAL,
}


def forward(lines: Iterable[str]) -> None:
    for line in lines:
        try:
            fields = json.loads(line)
        except ValueError:
            fields = None
        if not isinstance(fields, dict):  # such as the stack trace of a crash
            LOG.error("%s", line.rstrip())
            continue
        level = _LEVELS.get(str(fields.pop("level", "")), logging.INFO)
        if LOG.isEnabledFor(level):
            fields.pop("time", None)
            message = fields.pop("message", "")
            # repr keeps a newline in someone's text from starting a log line of its own.
            details = "".join(f" {key}={value!r}" for key, value in fields.items())
            LOG.log(level, "%s%s", message, details)
