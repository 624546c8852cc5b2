"""Load balancers, through Octavia's API."""

import uuid

import pymysql

from .rest import id_of, octavia
from .waiting import eventually

# Read from the database, because the API's status tree leaves out pools without a listener, and
# because polling the single-threaded API would delay the calls that the provider makes to it.
_UNSETTLED = """
    select * from (
        select 'load balancer', provisioning_status status from load_balancer where id = %(id)s
        union all select 'listener', provisioning_status from listener
            where load_balancer_id = %(id)s
        union all select 'pool', provisioning_status from pool where load_balancer_id = %(id)s
        union all select 'member', m.provisioning_status from member m join pool p
            on m.pool_id = p.id where p.load_balancer_id = %(id)s
        union all select 'monitor', h.provisioning_status from health_monitor h join pool p
            on h.pool_id = p.id where p.load_balancer_id = %(id)s
        union all select 'policy', y.provisioning_status from l7policy y join listener l
            on y.listener_id = l.id where l.load_balancer_id = %(id)s
        union all select 'rule', r.provisioning_status from l7rule r join l7policy y
            on r.l7policy_id = y.id join listener l on y.listener_id = l.id
            where l.load_balancer_id = %(id)s
    ) objects where status not in ('ACTIVE', 'DELETED')
"""


def query(statement, **values):
    """Run a statement in Octavia's database."""
    with pymysql.connect(
        unix_socket="/run/mysqld/mysqld.sock", user="root", database="octavia", autocommit=True
    ) as connection:
        cursor = connection.cursor()
        cursor.execute(statement, values)
        return list(cursor)


def monitor(protocol="TCP"):
    kind, delay = {"TCP": ("TCP", 1), "UDP": ("UDP-CONNECT", 3)}[protocol]  # Octavia's minimums
    return {"type": kind, "delay": delay, "timeout": 2, "max_retries": 1, "max_retries_down": 2}


def listener(port, members, protocol="TCP", monitored=False, algorithm="SOURCE_IP_PORT", **fields):
    """A listener with its pool, as part of a full graph."""
    pool = {
        "name": f"{protocol}-{port}",
        "protocol": protocol,
        "lb_algorithm": algorithm,
        "members": members,
    }
    if monitored:
        pool["healthmonitor"] = monitor(protocol)
    return {"protocol": protocol, "protocol_port": port, "default_pool": pool, **fields}


class Balancer:
    """Each change returns once every object of the load balancer is ACTIVE again."""

    def __init__(self, shown, api=octavia):
        self.api = api
        self.id = shown["id"]
        self.path = f"loadbalancers/{self.id}"
        self.vip = shown["vip_address"]
        self.vip_port = shown["vip_port_id"]
        self.additional_vips = [vip["ip_address"] for vip in shown["additional_vips"]]

    @classmethod
    def request(cls, network, *listeners, version=4, **fields):
        """Ask for a load balancer without waiting for it."""
        fields = {
            "name": uuid.uuid4().hex,
            "vip_subnet_id": network.subnets[version]["id"],
            "listeners": listeners,
        } | fields
        api = network.tenant.octavia
        return cls(api.create("loadbalancers", **fields), api)

    def exists(self):
        statement = "select provisioning_status from load_balancer where id = %(id)s"
        return query(statement, id=self.id) != [("DELETED",)]

    def operating_status(self):
        statement = "select operating_status from load_balancer where id = %(id)s"
        return query(statement, id=self.id)[0][0]

    def unsettled(self):
        return query(_UNSETTLED, id=self.id)

    def settle(self):
        eventually(self.unsettled, [], timeout=90, interval=0.02)

    def add(self, collection, **fields):
        """Create a child, and return its path."""
        child = self.api.create(collection, **fields)
        self.settle()
        return f"{collection}/{child['id']}"

    def update(self, path, **fields):
        self.api.update(path, **fields)
        self.settle()

    def remove(self, path, **query):
        self.api.delete(path, **query)
        self.settle()

    def set_members(self, pool, members):
        self.api.request("PUT", f"{pool}/members", {"members": members})
        self.settle()

    def disable_unannounced(self, port, name):
        """Disable a member in Octavia's database only: a difference that nothing in OVN shows."""
        query("update member set enabled = 0 where id = %(id)s", id=id_of(self.member(port, name)))

    def fail_over(self):
        octavia.request("PUT", f"{self.path}/failover")  # only an admin may
        self.settle()

    def delete(self):
        self.remove(self.path, cascade=True)

    def listener(self, port, protocol=None):
        return f"listeners/{self._listener(port, protocol)['id']}"

    def pool(self, port, protocol=None):
        return f"pools/{self._listener(port, protocol)['default_pool_id']}"

    def monitor_id(self, port):
        return self.api.get(self.pool(port))["healthmonitor_id"]

    def member(self, port, name, protocol=None):
        members = f"{self.pool(port, protocol)}/members"
        (member,) = self.api.get(members, name=name)
        return f"{members}/{member['id']}"

    def health(self, port, protocol="TCP"):
        """The operating statuses of a listener's pool and, by name, of its members."""
        members = query(
            """select m.name, m.operating_status, p.operating_status from member m
            join pool p on m.pool_id = p.id join listener l on l.default_pool_id = p.id
            where l.load_balancer_id = %(id)s and l.protocol_port = %(port)s
            and l.protocol = %(protocol)s""",
            id=self.id,
            port=port,
            protocol=protocol,
        )
        return {"pool": members[0][2]} | {name: status for name, status, _ in members}

    def _listener(self, port, protocol):
        """Without a protocol, it is the one that runs over TCP."""
        found = self.api.get("listeners", load_balancer_id=self.id, protocol_port=port)
        wanted = [protocol] if protocol else ["TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS"]
        (one,) = [each for each in found if each["protocol"] in wanted]
        return one
