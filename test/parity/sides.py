"""The amphora's configuration and ours for the same objects, under the same HAProxy."""

import contextlib
import csv
import inspect
import json
import socket
import subprocess
import tempfile
from pathlib import Path

import objects
from members import LOOPBACK
from octavia.api.drivers import utils
from octavia.common import data_models
from octavia.common.jinja.haproxy.combined_listeners import jinja_cfg
from stack import pki
from stack.waiting import eventually
from stack.web import Way

_RENDER = Path(__file__).parents[2] / "bin/render"


class Side(contextlib.AbstractContextManager):
    """A running HAProxy. Each subclass writes its haproxy.cfg."""

    def __init__(self, balancer, wrapper=()):
        self._balancer, self._scratch = balancer, tempfile.TemporaryDirectory()
        self.home, self.way = Path(self._scratch.name), Way(LOOPBACK, self.address)
        self.write(balancer)
        self._process = subprocess.Popen(
            [*wrapper, "haproxy", "-db", "-f", "haproxy.cfg"], cwd=self.home, stderr=subprocess.PIPE
        )
        self.pid = self._process.pid

    def __enter__(self):
        eventually(lambda: bool(self._servers() is not None), True, timeout=10, interval=0.005)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()
        self._scratch.cleanup()

    def health(self):
        """Whether each enabled, monitored member is up, by name, once all have been checked."""
        def checked():
            return [row for row in self._servers() if row["check_status"]]

        eventually(lambda: any("INI" in row["check_status"] for row in checked()), False, 10, 0.02)
        states = {row["svname"]: row["status"].startswith("UP") for row in checked()}
        members = [each for pool in self._balancer.pools for each in pool.members if each.enabled]
        return {each.name: states[each.id] for each in members if each.id in states}

    def _servers(self):
        assert self._process.poll() is None, self._process.stderr.read().decode()
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as peer:
            peer.connect(str(self.home / self.socket))
            peer.sendall(b"show stat -1 4 -1\n")
            return list(csv.DictReader(peer.makefile()))
        return None


class Ours(Side):
    address, socket = "127.1.0.2", "sockets/worker"

    def write(self, balancer):
        handed = utils.db_loadbalancer_to_provider_loadbalancer(balancer).to_dict(recurse=True)
        text = json.dumps(handed, default=bytes.decode)
        subprocess.run([_RENDER, self.address], input=text, text=True, cwd=self.home, check=True)


class Amphora(Side):
    """The lab's installed Octavia renders this, with its own template."""

    address, socket = objects.VIP, "socket"

    def __init__(self, balancer, wrapper=(), log=None):
        """It logs requests if it is given the path of a syslog socket."""
        self._log = log
        super().__init__(balancer, wrapper)

    def write(self, balancer):
        (self.home / balancer.id).mkdir()
        (self.home / balancer.id / "servers-state").write_text("1\n")
        objects.config.cfg.CONF.set_override("base_cert_dir", str(self.home), "haproxy_amphora")
        templater = jinja_cfg.JinjaTemplater(
            self.home, self.home, log_http=self._log, connection_logging=bool(self._log)
        )
        # Zed does not ask for the amphora's details.
        details = [{}] * ("amp_details" in inspect.signature(templater.build_config).parameters)
        text = templater.build_config(
            data_models.Amphora(id="amphora"),
            balancer.listeners,
            self._certificates(balancer),
            ["2", "8"],
            *details,
            self.home / self.socket,
        )
        # These are about the amphora's machine, and its room for connections would slow each start.
        unwanted = ("daemon", "user ", "log /run/rsyslog/", "maxconn 50000", "fullconn 50000")
        lines = [line for line in text.splitlines() if not line.strip().startswith(unwanted)]
        text = "\n".join(lines).replace("global\n", "global\n    maxconn 500\n    nbthread 1\n", 1)
        # Octavia before 17 writes a monitor's domain in a form that HAProxy now refuses.
        text = text.replace("\\r\\nHost:\\ ", "\n    http-check send hdr Host ")
        (self.home / "haproxy.cfg").write_text(text + "\n")

    def _certificates(self, balancer):
        """Put each secret where an amphora has it, and return the template's list of them."""
        def install(ref):
            parts = sorted(pki.STORE.glob(f"{ref}.*")) if ref else []
            path = self.home / balancer.id / f"{ref}.pem"
            path.write_text("".join(part.read_text() for part in parts))
            return str(path)

        (listener,) = balancer.listeners
        refs = [listener.tls_certificate_id]
        refs += [each.tls_container_id for each in listener.sni_containers]
        listing = "".join(f"{install(ref)}\n" for ref in refs)
        (self.home / balancer.id / f"{listener.id}.pem").write_text(listing)
        refs = [listener.client_ca_tls_certificate_id, listener.client_crl_container_id]
        return {ref: install(ref) for ref in refs} | {
            pool.id: {
                "client_cert": install(pool.tls_certificate_id),
                "ca_cert": install(pool.ca_tls_certificate_id),
                "crl": install(pool.crl_container_id),
            }
            for pool in balancer.pools
        }
