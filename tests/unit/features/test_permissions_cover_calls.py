"""Every story and every test of a live replica ends with this check too. These are the configs that they lack."""

import pytest

from tests.simulation import rights
from tests.simulation.live import live, with_a_hot_node
from tests.support.build import policy, pool, unit

OFF = {"autoscaling": {"enabled": False}, "load": {"source": "none"}}


@pytest.mark.parametrize("has_webhook", [False, True])
@pytest.mark.parametrize(
    "config",
    [
        OFF | {"ip": {"sources": ["terway"]}},
        OFF | {"ip": {"sources": ["events"], "evictStuckPods": True}},
        {"ip": {"sources": ["cilium", "azure", "aws", "events"], "publish": True}, "load": {"learn": False}},
        {"autoscaling": {"enabled": True}, "ip": {"evictStuckPods": False}, "load": {"source": "koordinator"}},
        {"rebalance": {"enabled": True, "dryRun": True}},
    ],
    ids=["least", "rescues", "named sources", "autoscaling", "dry run"],
)
def test_a_replica_makes_only_calls_that_its_config_has_permissions_for(config, has_webhook):
    units = policy(unit("a", 3, podLabels={"unit": "a"}), unit("b"))
    with live(*pool("a", 2), units, has_webhook=has_webhook, **config) as site:
        site.kubelets.ips["a-0"] = 0
        site.scale("web", 4, on=["a-0"])
        site.wait(15)
        assert ("create", "", "pods", "binding") in {right[:4] for right in site.api.rights_used}
        assert rights.not_permitted(site) == set()


def test_a_missing_permission_is_noticed(monkeypatch):
    with with_a_hot_node() as site, monkeypatch.context() as patch:
        patch.setattr(rights, "PERMISSIONS", [one for one in rights.PERMISSIONS if one.subresource != "eviction"])
        site.wait_for(site.evictions)
        assert rights.not_permitted(site) == {("create", "", "pods", "eviction", "default", "web-p0")}
