"""Which source prices a node, and a price list as people save it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.base.errors import InputError
from extender.features.prices.bill import bill_of, money
from extender.features.prices.config import PricesConfig
from extender.features.prices.price_list import with_price_list
from extender.features.prices.prices import Prices
from tests.support.build import node, pod, reading, virtual_node
from tests.support.world import World

TYPED = {"node.kubernetes.io/instance-type": "Standard_D4s_v5"}
SPOT = TYPED | {"karpenter.sh/capacity-type": "spot"}
BY_TYPE, BY_DEFAULT = {"instanceTypes": {"standard_d4s_v5": 2}}, 10 * 0.031611 + 100 * 0.004237


@pytest.mark.parametrize(
    ("labels", "prices", "reported", "price", "is_estimate"),
    [
        ({}, {}, None, BY_DEFAULT, True),
        (SPOT, {}, None, 0.4 * BY_DEFAULT, True),
        ({}, {"cpu": 1}, None, 10 + 100 * 0.004237, True),
        ({}, {"cpu": 1, "memory": 0.1}, 3, 20, False),
        ({}, {}, 3, 3, False),
        (TYPED, BY_TYPE, 3, 2, False),
        (SPOT, BY_TYPE, None, 0.8, True),
        (SPOT, BY_TYPE, 3, 3, False),
        (SPOT, BY_TYPE | {"spotDiscount": "75%"}, None, 0.5, False),
        (SPOT, BY_TYPE | {"spotInstanceTypes": {"Standard_D4s_v5": 0.3}}, None, 0.3, False),
        (SPOT, BY_TYPE | {"labels": [{"selector": TYPED, "price": 0}]}, 3, 0, False),
    ],
)
def test_the_most_exact_source_prices_a_node(labels, prices, reported, price, is_estimate):
    world = World(made := node("a", labels), prices=prices)
    found, row = world.cluster[Prices], world.cluster.nodes.row_of["a"]
    if reported:
        found.report("a", reported)
    world.add(made)  # a heartbeat
    assert (found.of_nodes[row], found.is_estimate[row]) == (pytest.approx(price), is_estimate)


def test_the_bill_counts_idle_by_use_or_else_by_requests_and_a_virtual_node_by_its_pods():
    nodes = node("read"), node("unread", SPOT), virtual_node(), *(node(f"gone{number}") for number in range(70))
    pods = pod("a", cpu=9, on="read"), pod("b", cpu=4, on="unread"), pod("c", cpu=2, on="virtual")
    world = World(*nodes, *pods, reading("read", 3), prices={"cpu": 1, "memory": 0, "spotDiscount": 50})
    for number in range(70):
        world.cluster.remove_node(f"gone{number}", world.now)
    bill = bill_of(world.cluster, world.now)
    assert (bill.cost_per_month / 730, bill.idle_cost_per_month / 730, bill.spot_percent) == (10 + 5 + 2, 7 + 3, 50)


def test_money_is_written_as_people_read_it():
    written = [money(*one) for one in ((1234.5, "$", True), (-3.456, "€", False), (-0.001, "CHF", False))]
    assert written == ["$1,234 (est.)", "-€3.46", "CHF 0"]


def read(folder, content):
    (file := folder / "prices.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return with_price_list(PricesConfig(), file)


CLEAN = "instance_type,price,spot_price\nm5.large,0.096,0.04\np4d.24xlarge,32.773,\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\nInstance Type;Price per hour;Spot price\nm5.large;0,096;0,04\np4d.24xlarge;32,773;n/a\n",
        'Prices\n\nName,API Name,On Demand,Spot\nM5,M5.large,"$0.0960 hourly",$0.04/h\n'
        ",,,\nP4, p4d.24xlarge ,32.773 USD,-\n",
        CLEAN + "# ours\n" + CLEAN + "mac1.metal,unavailable,unavailable",
    ],
)
def test_a_list_as_it_is_saved_gives_the_same_prices(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, CLEAN)
    assert read(tmp_path, CLEAN).instance_types == {"m5.large": 0.096, "p4d.24xlarge": 32.773}


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("m5.large,0.096\n", "line 1: expected a header"),
        ("type,price per month\nm5.large,70\n", "line 1: .* found no price"),
        ("type,price\n", "line 1: expected at least one price"),
        ("type,price\nm5.large,0,096\n", "line 2: expected 2 values, got 3"),
        ('type,price\nm5.large,"1,234"\n', "line 2: .* ambiguous"),
        ("type,price\n\nm5.large,\n", "line 3: price: expected one"),
        ("type,price\nm5.large,-1\n", "line 2: price: expected a number"),
        ("type,price\nm5.large,70 monthly\n", "line 2: price: expected a number"),
        ("type,price\nm5.large,1\nm5.large,2\n", "line 3: m5.large has another price"),
        ("type,price\na,$1\nb,€1\n", "line 3: price: this is in €"),
        ("type,price\na,€1\n".encode("cp1252"), "line 2: price: expected a number"),
    ],
)
def test_a_fault_names_its_line(tmp_path, content, error):
    with pytest.raises(InputError, match=error):
        read(tmp_path, content)


@given(st.text(',;"\n\r\t\0 .01a$€-e', max_size=30))
def test_any_text_gives_prices_or_an_error_with_a_line(tmp_path, text):
    try:
        found = read(tmp_path, "type,price\n" + text)
    except InputError as error:
        assert ": line " in str(error)
    else:
        assert PricesConfig.model_validate(found.model_dump(by_alias=True)).instance_types


def test_a_shared_gpu_is_priced_once_and_is_idle_until_it_is_requested():
    shared = node("a", {"cloud.google.com/gke-max-shared-clients-per-gpu": "16"}, extra={"nvidia.com/gpu": "16"})
    holder = pod("p", on="a")
    holder["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": 4}
    world = World(shared, holder, prices={"cpu": 0, "memory": 0, "gpu": 1})
    bill = bill_of(world.cluster, world.now)
    assert (bill.cost_per_month, bill.idle_cost_per_month) == (730, 547.5)


def test_a_type_with_no_price_and_a_price_of_a_month_are_named():
    other = {"node.kubernetes.io/instance-type": "m5.large"}
    world = World(node("a", TYPED), node("b", other), prices={"instanceTypes": {"standard_d4s_v5": 140}})
    assert list(world.cluster[Prices].doubts()) == [
        "No price is listed for m5.large, the type of 1 node(s).",
        "a costs 140 an hour. Is that the price of a month?",
    ]


def test_a_snapshot_keeps_a_spot_price_that_rests_on_the_list():
    noted = World(node("a", SPOT), prices=BY_TYPE).cluster[Prices].annotations_for("a")
    world = World(node("a", SPOT, annotations=noted))
    bill = bill_of(world.cluster, world.now)
    assert (bill.cost_per_month, bill.is_estimate) == (0.8 * 730, True)
