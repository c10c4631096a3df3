"""Where several features refuse a node, the reason that it shows does not depend on the order of imports."""

import pytest

from extender.features.cache.required_cache import NO_CACHE, NO_DATASETS
from extender.features.ips.free_ip import CROWDED, IP_SHORTAGE, MAYBE_NO_IP, NO_IP, RESERVED_IP
from extender.features.ips.subnet_rule import EMPTY_SUBNET
from extender.features.load.thresholds import HOT, MAYBE_HOT, RESERVED_HOT
from extender.scheduling.rules.nominated import ROOM_HELD
from extender.scheduling.rules.unknown import NO_POLICIES, UNSEEN, UNSEEN_FOR_SURE


@pytest.mark.parametrize(
    ("shown", "hidden"),
    [
        ([NO_POLICIES, NO_DATASETS, UNSEEN_FOR_SURE], [NO_IP, IP_SHORTAGE, NO_CACHE, ROOM_HELD]),
        ([EMPTY_SUBNET], [HOT]),
        ([RESERVED_HOT], [RESERVED_IP]),
        ([MAYBE_HOT], [CROWDED]),
        ([UNSEEN], [MAYBE_NO_IP]),
    ],
)
def test_the_reason_that_a_node_shows(shown, hidden):
    assert min(status.code for status in shown) > max(status.code for status in hidden)
