"""Octavia's own driver renders the configurations. Only the amphora's agent is replaced."""

import ipaddress
import json
import re
import signal
from pathlib import Path
from typing import Any

from octavia.amphorae.drivers.haproxy.exceptions import NotFound
from octavia.amphorae.drivers.haproxy.rest_api_driver import HaproxyAmphoraLoadBalancerDriver
from octavia.common import utils
from oslo_config import cfg

from .machine import Machine


class Driver(HaproxyAmphoraLoadBalancerDriver):
    def __init__(self) -> None:
        super().__init__()
        self.clients = dict.fromkeys(self.clients, Agent())


def _with_length(address: str, cidr: str) -> str:
    return f"{address}/{ipaddress.ip_network(cidr).prefixlen}"


class Agent:
    def __getattr__(self, _: str) -> Any:
        """Any other call has nothing to do here."""
        return lambda *_, **__: {"api_version": "1.0", "haproxy_version": "2.8"}

    def get_details(self, _: Any) -> dict[str, Any]:
        return {}

    def plug_vip(self, amphora: Any, vip: str, info: dict[str, Any]) -> None:
        machine = Machine(amphora.compute_id)
        device, commands = machine.device(info["mac_address"]), []
        commands.append(f"addr replace {_with_length(info['vrrp_ip'], info['subnet_cidr'])}")
        subnets = [info | {"ip_address": vip}, *info["additional_vips"]]
        if amphora.role not in ("MASTER", "BACKUP"):  # Those leave it to keepalived.
            commands += [f"addr replace {each['ip_address']}" for each in subnets]
        commands.append("link set up")
        for subnet in subnets:
            commands.append(f"route append {subnet['subnet_cidr']} metric 9")
            if subnet["gateway"]:
                commands.append(f"route replace default via {subnet['gateway']}")
        batch = "".join(f"{command} dev {device}\n" for command in commands)
        machine.inside("ip", "-force", "-batch", "-", text=batch)

    def plug_network(self, amphora: Any, info: dict[str, Any]) -> None:
        machine = Machine(amphora.compute_id)
        device = machine.device(info["mac_address"])
        for fixed in info["fixed_ips"]:
            address = _with_length(fixed["ip_address"], fixed["subnet_cidr"])
            machine.inside("ip", "addr", "replace", address, "dev", device)
        machine.inside("ip", "link", "set", device, "up")

    def get_interface(self, amphora: Any, address: str, *_: Any, **__: Any) -> dict[str, str]:
        machine = Machine(amphora.compute_id)
        if (machine.home / "id").read_text() != amphora.id:
            raise ConnectionError("a real amphora's certificate would name another id")
        found = machine.inside("ip", "-oneline", "addr", "show", "to", address)
        if not found:
            raise NotFound()
        return {"interface": found.split()[1]}

    def upload_cert_pem(self, _: Any, balancer_id: str, name: str, pem: bytes) -> None:
        directory = Path(cfg.CONF.haproxy_amphora.base_cert_dir, balancer_id)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(pem)

    def upload_config(self, amphora: Any, balancer_id: str, config: str, **_: Any) -> None:
        machine = Machine(amphora.compute_id)
        config = config.replace(f"{cfg.CONF.haproxy_amphora.base_path}/", f"{machine.home}/")
        # These are about the amphora's machine, and its room for connections takes much memory.
        config = re.sub(r"(?m)^ *(user|log /run|cpu-map|nbthread).*\n", "", config)
        config = re.sub("(maxconn|fullconn) [0-9]{5,}", r"\1 500", config)
        (machine.home / "haproxy.cfg").write_text(config)
        (machine.home / balancer_id).mkdir(exist_ok=True)
        (machine.home / balancer_id / "servers-state").write_text("1\n")
        pids = machine.home / "haproxy.pid"
        earlier = ["-sf", *pids.read_text().split()] if pids.exists() else []
        name = "amphora-haproxy"  # It is thereby not taken for a proxy.
        if not (machine.home / name).exists():
            (machine.home / name).symlink_to("/usr/sbin/haproxy")
        options = ["-f", machine.home / "haproxy.cfg", "-p", pids, "-L", _peer_name(amphora.id)]
        machine.inside(machine.home / name, *options, *earlier)

    def upload_udp_config(self, amphora: Any, listener_id: str, config: str, **_: Any) -> None:
        """The lab's kernel may lack IPVS, so nftables does what this configuration asks of that."""
        machine, port = Machine(amphora.compute_id), re.findall(r"(?m)^\s+[\d.]+ (\d+)$", config)
        members = re.findall(r"(?s)Member (\S+)\s+real_server ([\d.]+) (\d+)", config)
        turns = ", ".join(f"{i} : {each[1]} . {each[2]}" for i, each in enumerate(members))
        table = f"table ip l{listener_id[:8]}"
        rules = f"add {table}\ndelete {table}\n"
        if members:
            rules += f"""{table} {{
                chain choose {{ type nat hook prerouting priority dstnat
                    udp dport {port[0]} dnat ip to numgen inc mod {len(members)} map {{ {turns} }}
                }}
                chain leave {{ type nat hook postrouting priority srcnat
                    ct status dnat masquerade
                }}
            }}"""
        machine.inside("nft", "-f", "-", text=rules)
        pools = {pool: [each[0] for each in members] for pool in re.findall(r"Pool (\S+)", config)}
        (machine.home / f"{listener_id}.udp").write_text(json.dumps(pools))

    def upload_vrrp_config(self, amphora: Any, config: str) -> None:
        config = re.sub(r"(?m)^( *script) .*", r"\1 /bin/true", config)
        (Machine(amphora.compute_id).home / "keepalived.conf").write_text(config)

    def start_vrrp(self, amphora: Any, **_: Any) -> None:
        machine = Machine(amphora.compute_id)
        pid, config = machine.home / "keepalived.pid", machine.home / "keepalived.conf"
        if pid.exists():
            machine.inside("kill", f"-{signal.SIGHUP:d}", pid.read_text().strip())
        else:
            machine.inside("keepalived", "-P", "-f", config, "-p", pid, "-r", f"{pid}.vrrp")


def _peer_name(amphora_id: str) -> str:
    return str(utils.base64_sha1_string(amphora_id).rstrip("="))
