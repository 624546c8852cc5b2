"""A migration asks amphorae through Octavia's own client, which checks their certificates.

The lab's amphorae are reached without that client, so servers on loopback answer it here.
"""

import contextlib
import json
import ssl
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ovnlb_driver.migration import tables
from stack import lab
from stack.balancer import query

PORT, VIP = 19443, "192.0.2.10"
DATABASE = "mysql+pymysql://root@localhost/fleet?unix_socket=/run/mysqld/mysqld.sock"


class Agent(BaseHTTPRequestHandler):
    def do_GET(self):
        answers = {"/": {"api_version": "1.0"}}
        if self.server.has_vip:
            answers[f"/1.0/interface/{VIP}"] = {"interface": "eth1"}
        self.send_response(200 if self.path in answers else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answers.get(self.path, {})).encode())

    def log_message(self, *_):
        pass


class Fleet:
    """Amphorae in a database of their own, and the process that asks them."""

    def __init__(self, directory, stack):
        self.directory, self.stack, self.count = directory, stack, 0
        self.authority = self._certificate("authority", "-addext", "keyUsage=keyCertSign")
        query("create database fleet")
        stack.callback(query, "drop database fleet")
        for (table,) in query("show tables"):
            query(f"create table fleet.{table} like {table}")
        self.config = directory / "octavia.conf"
        self.config.write_text(
            f"[database]\nconnection = {DATABASE}\n"
            "[controller_worker]\namphora_driver = amphora_haproxy_rest_driver\n"
            f"[haproxy_amphora]\nbind_port = {PORT}\n"
            f"client_cert = {self._issue('controller')}\nserver_ca = {self.authority}\n"
        )

    def _certificate(self, name, *options):
        """One file holds the key too. OpenSSL adds the identifiers that newer clients demand."""
        path = self.directory / f"{name}.pem"
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", path]
        lab.run("openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", path, *options)
        return path

    def _issue(self, name):
        extensions = ["-addext", f"subjectAltName=DNS:{name}"]
        extensions += ["-addext", "basicConstraints=CA:FALSE"]
        return self._certificate(name, "-CA", self.authority, *extensions)

    def add(self, balancer_id, has_vip=False, parked=False, name=None, listens=True):
        """Return the amphora's id, which its certificate names unless told otherwise."""
        self.count += 1
        amphora_id, address = str(uuid.uuid4()), f"127.0.1.{self.count}"
        query(
            "insert fleet.amphora set id = %(id)s, status = %(status)s, updated_at = %(changed)s,"
            " load_balancer_id = %(balancer)s, lb_network_ip = %(address)s, ha_ip = %(vip)s,"
            " cert_busy = 0",
            id=tables.other_id(amphora_id) if parked else amphora_id,
            status="DELETED" if parked else "ALLOCATED",
            changed=tables.PARKED_AT if parked else None,
            balancer=balancer_id,
            address=address,
            vip=VIP,
        )
        if listens:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.authority)
            tls.verify_mode = ssl.CERT_REQUIRED
            tls.load_cert_chain(self._issue(name or amphora_id))
            server = self.stack.enter_context(ThreadingHTTPServer((address, PORT), Agent))
            server.has_vip = has_vip
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            self.stack.callback(server.shutdown)
        return amphora_id

    def holders(self, balancer_ids):
        """Ask about all of them at once, as the command does."""
        calls = "".join(
            json.dumps({"call": i, "name": "holder", "argument": {"load_balancer_id": each}}) + "\n"
            for i, each in enumerate(balancer_ids)
        )
        command = [sys.executable, "-m", "ovnlb_driver.migration", "--config-file", self.config]
        done = subprocess.run(command, input=calls, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        answers = sorted(map(json.loads, done.stdout.splitlines()), key=lambda each: each["call"])
        return [each.get("result", each) for each in answers]


@pytest.fixture
def fleet(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Fleet(tmp_path, stack)


def test_only_an_amphora_that_proves_its_id_is_taken_for_the_holder(fleet):
    fleet.add("live")
    live = fleet.add("live", has_vip=True)
    fleet.add("parked", parked=True)
    parked = fleet.add("parked", has_vip=True, parked=True)
    fleet.add("half", listens=False)
    half = fleet.add("half", has_vip=True)
    fleet.add("unreachable", listens=False)
    fleet.add("replaced", has_vip=True, name=str(uuid.uuid4()))

    found = fleet.holders(["live", "parked", "half", "unreachable", "replaced"])

    assert found == [live, parked, half, "", ""]


def test_questions_about_several_pairs_do_not_disturb_each_other(fleet):
    # A client keeps its connections to ten hosts, and only a new one takes on the expected id.
    holders = {str(number): fleet.add(str(number), has_vip=True) for number in range(30)}

    assert fleet.holders(list(holders) * 5) == list(holders.values()) * 5
