"""The provider driver, which octavia-api makes anew for every call."""

from __future__ import annotations

from typing import Any

from octavia_lib.api.drivers import provider_base
from octavia_lib.api.drivers.data_models import (
    HealthMonitor,
    L7Policy,
    L7Rule,
    Listener,
    LoadBalancer,
    Member,
    Pool,
)
from oslo_config import cfg

from . import client, profiles, settings, sync, transaction


class OvnProviderDriver(provider_base.ProviderDriver):
    """Hands each call to the daemon. L7, flavors and availability zones stay unimplemented."""

    _envelope: dict[str, str] = {}

    def create_vip_port(
        self,
        loadbalancer_id: str,
        project_id: str,
        vip_dictionary: dict[str, Any],
        additional_vip_dicts: list[dict[str, Any]] | None = None,
    ) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        vip, additional_vips = self._call(
            "create_vip_port", loadbalancer_id, project_id, vip_dictionary, additional_vip_dicts
        )
        return vip, additional_vips or []

    def loadbalancer_create(self, loadbalancer: LoadBalancer) -> None:
        self._call("loadbalancer_create", loadbalancer)

    def loadbalancer_update(
        self, old_loadbalancer: LoadBalancer, new_loadbalancer: LoadBalancer
    ) -> None:
        self._call("loadbalancer_update", old_loadbalancer, new_loadbalancer)

    def loadbalancer_delete(self, loadbalancer: LoadBalancer, cascade: bool = False) -> None:
        self._call("loadbalancer_delete", loadbalancer, cascade)

    def loadbalancer_failover(self, loadbalancer_id: str) -> None:
        self._call("loadbalancer_failover", loadbalancer_id)

    def listener_create(self, listener: Listener) -> None:
        self._call("listener_create", listener)

    def listener_update(self, old_listener: Listener, new_listener: Listener) -> None:
        self._call("listener_update", old_listener, new_listener)

    def listener_delete(self, listener: Listener) -> None:
        self._call("listener_delete", listener)

    def pool_create(self, pool: Pool) -> None:
        self._call("pool_create", pool)

    def pool_update(self, old_pool: Pool, new_pool: Pool) -> None:
        self._call("pool_update", old_pool, new_pool)

    def pool_delete(self, pool: Pool) -> None:
        self._call("pool_delete", pool)

    def member_create(self, member: Member) -> None:
        self._call("member_create", member)

    def member_update(self, old_member: Member, new_member: Member) -> None:
        self._call("member_update", old_member, new_member)

    def member_delete(self, member: Member) -> None:
        self._call("member_delete", member)

    def member_batch_update(self, pool_id: str, members: list[Member]) -> None:
        self._call("member_batch_update", pool_id, members)

    def health_monitor_create(self, healthmonitor: HealthMonitor) -> None:
        self._call("health_monitor_create", healthmonitor)

    def health_monitor_update(
        self, old_healthmonitor: HealthMonitor, new_healthmonitor: HealthMonitor
    ) -> None:
        self._call("health_monitor_update", old_healthmonitor, new_healthmonitor)

    def health_monitor_delete(self, healthmonitor: HealthMonitor) -> None:
        self._call("health_monitor_delete", healthmonitor)

    def do_sync(self, **filters: object) -> None:
        """Make OVN match Octavia. A load balancer that fails is logged, and stops no other."""
        sync.run(settings.socket_path(cfg.CONF), filters)

    def _call(self, method: str, *args: object) -> Any:
        try:
            address = settings.socket_path(cfg.CONF)
        except (cfg.Error, OSError) as problem:
            # Octavia would show the tenant the text of any exception but octavia-lib's own.
            raise client.driver_error(
                "The OVN provider is not set up correctly. Tell your cloud's operator.",
                str(problem),
            ) from problem
        body: dict[str, object] = {"args": args, **self._envelope}
        path = f"/v1/driver/{method}"
        if method.endswith(("_update", "_delete")) and (name := transaction.promise_word(address)):
            path += f"?transaction={name}"
        return client.call(address, path, body).get("result")


class OvnlbProviderDriver(OvnProviderDriver):
    """The provider ovnlb. Octavia's models name no provider, so each call says it."""

    _envelope = {"provider": "ovnlb"}

    def l7policy_create(self, l7policy: L7Policy) -> None:
        self._call("l7policy_create", l7policy)

    def l7policy_update(self, old_l7policy: L7Policy, new_l7policy: L7Policy) -> None:
        self._call("l7policy_update", old_l7policy, new_l7policy)

    def l7policy_delete(self, l7policy: L7Policy) -> None:
        self._call("l7policy_delete", l7policy)

    def l7rule_create(self, l7rule: L7Rule) -> None:
        self._call("l7rule_create", l7rule)

    def l7rule_update(self, old_l7rule: L7Rule, new_l7rule: L7Rule) -> None:
        self._call("l7rule_update", old_l7rule, new_l7rule)

    def l7rule_delete(self, l7rule: L7Rule) -> None:
        self._call("l7rule_delete", l7rule)

    def get_supported_flavor_metadata(self) -> dict[str, str]:
        return profiles.describe(profiles.FLAVOR)

    def validate_flavor(self, flavor_metadata: dict[str, Any]) -> None:
        profiles.validate("flavor", profiles.FLAVOR, flavor_metadata)

    def get_supported_availability_zone_metadata(self) -> dict[str, str]:
        return profiles.describe(profiles.ZONE)

    def validate_availability_zone(self, availability_zone_metadata: dict[str, Any]) -> None:
        profiles.validate("availability zone", profiles.ZONE, availability_zone_metadata)
