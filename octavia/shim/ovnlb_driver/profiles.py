"""The keys that the profiles of flavors and availability zones may have."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from octavia_lib.api.drivers import exceptions


class Key(NamedTuple):
    meaning: str
    expected: str
    fits: Callable[[Any], object]


def _switch(meaning: str) -> Key:
    return Key(meaning, "true or false", lambda value: isinstance(value, bool))


def _number(meaning: str, least: float, most: int) -> Key:
    kinds = (int, type(least))
    noun = "a whole number" if isinstance(least, int) else "a number"
    expected = f"{noun} from {least} to {most}"
    return Key(meaning, expected, lambda value: type(value) in kinds and least <= value <= most)


def _is_label(value: object) -> object:
    return isinstance(value, str) and re.fullmatch("[A-Za-z0-9-]{1,64}", value)


def _are_zones(value: object) -> bool:
    if not isinstance(value, list) or not 1 <= len(value) <= 16:
        return False
    return all(isinstance(name, str) and re.fullmatch("[^:,]{1,255}", name) for name in value)


FLAVOR = {
    "proxy_tcp": _switch("If false, OVN serves TCP and HTTPS, and members see the clients."),
    "proxy_udp": _switch("If false, OVN serves UDP and SCTP, and members see the clients."),
    "proxies": _number("How many proxies serve, each on a host of its own.", 1, 16),
    "cpus": _number("The processors of each proxy.", 0.1, 64),
    "memory_mib": _number("The memory of each proxy.", 64, 1 << 20),
    "connections": _number("The most connections that each proxy takes.", 1, 500_000),
    "hosts": Key("The --label of dedicated hosts.", "1 to 64 letters, digits and -", _is_label),
}
ZONE = {"zones": Key("Availability zones of OVN's chassis.", "a list of 1 to 16 names", _are_zones)}


def describe(keys: dict[str, Key]) -> dict[str, str]:
    return {name: f"{key.meaning} It is {key.expected}." for name, key in keys.items()}


def validate(kind: str, keys: dict[str, Key], data: dict[str, Any]) -> None:
    for name, value in data.items():
        if name not in keys:
            message = f"The provider ovnlb has no {kind} key {name!r:.80}, only {', '.join(keys)}."
        elif not keys[name].fits(value):
            message = f"The {kind} key {name} must be {keys[name].expected}, not {value!r:.80}."
        else:
            continue
        raise exceptions.UnsupportedOptionError(
            user_fault_string=message, operator_fault_string=message
        )
