"""Octavia's data models, with the defaults that its API would fill in."""

import inspect
import uuid

from octavia.common import config, data_models
from stack import lab

config.init([str(word) for word in lab.OCTAVIA_CONF[:2]])
_API = config.cfg.CONF.api_settings
VIP = "127.1.0.1"
PORT = 443
HAS_HSTS = "hsts_max_age" in inspect.signature(data_models.Listener).parameters


def _make(model, **fields):
    common = {"id": str(uuid.uuid4()), "enabled": True, "provisioning_status": "ACTIVE"}
    return model(**common | fields)


def member(server, **fields):
    fields = {"weight": 1, "backup": False, "name": server.name} | fields
    return _make(data_models.Member, ip_address="127.0.0.1", protocol_port=server.port, **fields)


def monitor(kind, **fields):
    defaults = {"delay": 1, "timeout": 1, "rise_threshold": 1, "fall_threshold": 1}
    if kind in ("HTTP", "HTTPS"):
        defaults |= {"http_method": "GET", "url_path": "/health", "expected_codes": "200"}
    return _make(data_models.HealthMonitor, type=kind, **defaults | fields)


def pool(*members, persistence=None, cookie=None, **fields):
    """A member may be given as its server."""
    members = [each if isinstance(each, data_models.Member) else member(each) for each in members]
    defaults = {"protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN", "tls_enabled": False}
    if fields.get("tls_enabled"):
        defaults |= {
            "tls_ciphers": _API.default_pool_ciphers,
            "tls_versions": _API.default_pool_tls_versions,
            "alpn_protocols": _API.default_pool_alpn_protocols,
        }
    if persistence:
        sticky = data_models.SessionPersistence(type=persistence, cookie_name=cookie)
        defaults["session_persistence"] = sticky
    return _make(data_models.Pool, members=members, **defaults | fields)


def rule(kind, comparison, value, **fields):
    fields = {"invert": False} | fields
    return _make(data_models.L7Rule, type=kind, compare_type=comparison, value=value, **fields)


def policy(action, *rules, **fields):
    if target := fields.get("redirect_pool"):
        fields["redirect_pool_id"] = target.id
    return _make(data_models.L7Policy, action=action, l7rules=list(rules), **fields)


def balancer(default_pool, *policies, protocol="HTTP", sni=(), **fields):
    """It has one listener, which takes the other arguments."""
    defaults = {"connection_limit": -1, "insert_headers": {}, "client_authentication": "NONE"}
    if protocol == "TERMINATED_HTTPS":
        defaults |= {
            "tls_ciphers": _API.default_listener_ciphers,
            "tls_versions": _API.default_listener_tls_versions,
            "alpn_protocols": _API.default_listener_alpn_protocols,
        }
    used = [default_pool, *(each.redirect_pool for each in policies)]
    pools = list({each.id: each for each in used if each}.values())
    for position, each in enumerate(policies, 1):
        each.position = position
    listener = _make(
        data_models.Listener,
        protocol=protocol,
        protocol_port=PORT,
        default_pool=default_pool,
        default_pool_id=default_pool and default_pool.id,
        pools=pools,
        l7policies=list(policies),
        sni_containers=[data_models.SNI(tls_container_id=ref) for ref in sni],
        **defaults | fields,
    )
    vip = data_models.Vip(ip_address=VIP, subnet_id="subnet")
    whole = {"vip": vip, "listeners": [listener], "pools": pools, "topology": "SINGLE"}
    listener.load_balancer = _make(data_models.LoadBalancer, project_id="project", **whole)
    return listener.load_balancer
