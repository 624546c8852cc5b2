"""The plugin's tests, with a router on the subnets that they make.

Most clouds have one. The plugin makes it only for tests that boot servers, and its options for
using an existing subnet fail before any test runs.
"""

from pathlib import Path

from octavia_tempest_plugin.tests import test_base

_create_networks = test_base.LoadBalancerBaseTest._create_networks.__func__


def _create_routed_networks(cls):
    _create_networks(cls)
    routers = cls.lb_mem_routers_client
    router = routers.create_router()["router"]["id"]
    cls.addClassResourceCleanup(routers.delete_router, router)
    for name in ("vip", "vip_ipv6", "1", "1_ipv6", "2", "2_ipv6"):
        if subnet := getattr(cls, f"lb_member_{name}_subnet", None):
            routers.add_router_interface(router, subnet_id=subnet["id"])
            cls.addClassResourceCleanup(
                routers.remove_router_interface, router, subnet_id=subnet["id"]
            )


def load_tests(loader, _tests, _pattern):
    test_base.LoadBalancerBaseTest._create_networks = classmethod(_create_routed_networks)
    tests = Path(test_base.__file__).parent
    return type(loader)().discover(str(tests), top_level_dir=str(tests.parents[1]))
