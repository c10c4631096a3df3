"""Every prefix of the order of scale-in is right, and the order changes little."""

import itertools
import math
from collections import Counter
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from extender.features.resource_policy.scale_in import cells_of, costs_of, scale_in_group_of
from extender.features.resource_policy.scale_in_order import Cell, order_of
from extender.state.units.policy_spec import Unit
from tests.support.build import ZONE, node, owned_by, pod, pods, policy, pool, stamp, unit
from tests.support.world import START, World

DEMAND, SPOT, LAST_RESORT = range(3)
tables = st.dictionaries(st.builds(Cell, st.sampled_from("wxyz"), st.integers(0, 2)), st.integers(1, 9), min_size=1)


def units_with(*percents):
    return [Unit.model_validate({} if one is None else {"max": f"{one}%"}) for one in percents]


def share(percent, size):
    return math.ceil(Fraction(percent, 100) * size)


def listed(cells, units, present=()):
    order = order_of(Counter(cells), units, dict(enumerate(present)))
    assert Counter(order.values()) == Counter(cells)
    return [order[place] for place in range(len(order))]


def assert_even(order):
    """A domain falls behind only if it has no more pods."""
    have, held = Counter(cell.domain for cell in order), Counter()
    for cell in order:
        held[cell.domain] += 1
        assert all(held[one] >= min(have[one], held[cell.domain] - 1) for one in have)


@st.composite
def grown(draw):
    """A percentage, and pods that came one by one: to the unit with room, in any of the emptiest zones."""
    percent, zones, cells = draw(st.integers(1, 99)), "wxyz"[: draw(st.integers(1, 4))], []
    for size in range(1, draw(st.integers(1, 60)) + 1):
        in_zone = Counter(cell.domain for cell in cells)
        zone = draw(st.sampled_from([one for one in zones if in_zone[one] == min(in_zone[other] for other in zones)]))
        is_in_the_unit = sum(cell.unit == DEMAND for cell in cells) < share(percent, size)
        cells.append(Cell(zone, DEMAND if is_in_the_unit else draw(st.sampled_from([SPOT, SPOT, LAST_RESORT]))))
    return percent, cells


@given(grown(), st.data())
def test_every_prefix_has_its_share_and_even_zones_whatever_the_costs_were(case, data):
    percent, cells = case
    order = listed(cells, units_with(percent, None, None), data.draw(st.just(()) | st.permutations(cells)))
    assert_even(order)
    held = itertools.accumulate(cell.unit == DEMAND for cell in order)
    assert list(held) == [share(percent, size) for size in range(1, len(order) + 1)]


@given(tables, st.tuples(*[st.none() | st.integers(0, 100)] * 3))
def test_any_pods_get_an_order_with_even_zones_that_then_stays_as_it_is(cells, percents):
    order = listed(cells, units_with(*percents))
    assert_even(order)
    assert listed(cells, units_with(*percents), order) == order


@given(tables)
def test_without_shares_later_units_go_first_in_each_zone(cells):
    order = listed(cells, units_with(None, None, None))
    for zone in "wxyz":
        assert (units := [cell.unit for cell in order if cell.domain == zone]) == sorted(units)


def test_the_last_resort_and_pods_beyond_a_share_go_first():
    cells = {Cell("", DEMAND): 4, Cell("", SPOT): 3, Cell("", LAST_RESORT): 1}
    assert [cell.unit for cell in listed(cells, units_with(30, None, None))] == [0, 1, 1, 0, 1, 2, 0, 0]


def test_pods_with_no_domain_go_by_their_unit_alone():
    zoned = {Cell(zone, 1): 2 for zone in "xy"}
    order = listed(zoned | {Cell("", 0): 2, Cell("", 2): 2}, units_with(None, None, None))
    assert [cell.unit for cell in order] == [0, 0, 1, 1, 1, 1, 2, 2]
    assert_even(order[2:6])


@given(st.permutations(range(12)))
def test_no_node_is_emptied_while_another_of_its_cell_has_two(ages):
    world = World(*pool("a", 4), policy(unit("a", "100%")))
    for age in ages:
        meta = owned_by("ReplicaSet", "web") | {"creationTimestamp": stamp(START + ages[age])}
        world.add(pod(f"web-{age}", {"app": "web"}, on=f"a-{age % 4}", meta=meta))
    group = scale_in_group_of(world.cluster, world.cluster.pods["default/web-0"])
    costs = costs_of(group.policy, cells_of(world.cluster, group), {})
    assert_even([Cell(world.cluster.pods[uid].node, 0) for uid in sorted(costs, key=costs.get, reverse=True)])


class Scene(World):
    def __init__(self, replicas):
        nodes = (node(f"{name}-{zone}", {"pool": name}, cpu=999, zone=zone) for name in "ab" for zone in "xyz")
        super().__init__(*nodes, policy(unit("a", "30%"), unit("b"), scaleIn={"balanceBy": ZONE}))
        self.all = pods("web", replicas + 1, {"app": "web"}, meta=owned_by("ReplicaSet", "web"))
        self.add(*self.all[:-1])
        self.place_all(self.all[:-1])
        self.costs = {}
        self.writes()

    def writes(self):
        group, before = scale_in_group_of(self.cluster, next(iter(self.cluster.pods.values()))), self.costs
        self.costs = costs_of(group.policy, cells_of(self.cluster, group), before)
        return sum(before.get(uid) != cost for uid, cost in self.costs.items())


@settings(max_examples=20)
@given(st.integers(150, 200), st.integers(0, 149), st.booleans())
def test_one_pods_loss_and_arrival_cause_few_writes_at_any_size(replicas, lost, is_replaced_at_once):
    scene = Scene(replicas)
    assert (scene.writes(), sorted(scene.costs.values())) == (0, list(range(1001 - replicas, 1001)))
    scene.delete(f"web-{lost}")
    assert is_replaced_at_once or scene.writes() <= 8
    scene.place(scene.all[-1])
    assert scene.writes() <= 8
