"""Parts of a load balancer that needs proxies, for creating it in one call."""

import functools
import json
import uuid

from .rest import octavia

FORWARDED = dict.fromkeys(("X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto"), "true")
# The timeout is long so that a busy machine does not fail a healthy member.
TIMING = {"delay": 1, "timeout": 5, "max_retries": 1, "max_retries_down": 2}


def pool(name, members, protocol="HTTP", algorithm="ROUND_ROBIN", **fields):
    """A member is a backend, or what its method `member` returns."""
    members = [each if isinstance(each, dict) else each.member() for each in members]
    fields |= {"name": name, "protocol": protocol, "lb_algorithm": algorithm}
    return fields | {"members": members}


def _named_or_whole(a_pool):
    return {"name": a_pool} if isinstance(a_pool, str) else a_pool


def front(protocol, port, default_pool, **fields):
    """A listener. Its pool may be the name of one that stands elsewhere in the graph."""
    fields |= {"protocol": protocol, "protocol_port": port}
    return fields | {"default_pool": _named_or_whole(default_pool)}


def http(port, default_pool, **fields):
    return front("HTTP", port, default_pool, **{"insert_headers": FORWARDED} | fields)


def https(port, default_pool, certificate, **fields):
    fields = {"insert_headers": FORWARDED, "default_tls_container_ref": certificate.ref} | fields
    return front("TERMINATED_HTTPS", port, default_pool, **fields)


def rule(kind, comparison, value, **fields):
    return {"type": kind, "compare_type": comparison, "value": value, **fields}


def to_pool(a_pool, *rules, **fields):
    fields |= {"action": "REDIRECT_TO_POOL", "redirect_pool": _named_or_whole(a_pool)}
    return fields | {"rules": rules}


def to_url(url, *rules, **fields):
    return {"action": "REDIRECT_TO_URL", "redirect_url": url, "rules": rules, **fields}


def in_order(*policies):
    return [policy | {"position": i} for i, policy in enumerate(policies, 1)]


def http_monitor(**fields):
    return {"type": "HTTP", "url_path": "/health"} | TIMING | fields


def flavor(**data):
    return flavor_of("ovnlb", **data)


@functools.cache
def flavor_of(provider, **data):
    """The operator makes it, and any tenant may use it."""
    name, text = uuid.uuid4().hex, json.dumps(data)
    profile = octavia.create("flavorprofiles", name=name, provider_name=provider, flavor_data=text)
    return octavia.create("flavors", name=name, flavor_profile_id=profile["id"])["id"]


def direct():
    """The fields of a load balancer of the provider ovnlb whose members see the clients."""
    return {"provider": "ovnlb", "flavor_id": flavor(proxy_tcp=False, proxy_udp=False)}


def zone(*zones):
    """Make one of Octavia's availability zones out of those of the chassis, and return its name."""
    name, text = uuid.uuid4().hex, json.dumps({"zones": zones})
    fields = {"name": name, "provider_name": "ovnlb", "availability_zone_data": text}
    body = {"availability_zone_profile": fields}
    profile = octavia.request("POST", "availabilityzoneprofiles", body)
    fields = {"name": name, "availability_zone_profile_id": profile["id"]}
    return octavia.request("POST", "availabilityzones", {"availability_zone": fields})["name"]
