import json
import math
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.base.values import seconds
from extender.kube.convert import convert
from extender.kube.deployments import Deployment
from extender.kube.nesting import MAX_DEPTH, pruned
from extender.kube.quantity import MAX_AMOUNT, amount
from extender.kube.resources import PODS
from extender.server import names, wire
from extender.server.shape import shape_of

text = st.text(max_size=20) | st.text('ab"\\/-,[] \n', max_size=20) | st.text("ab", min_size=6, max_size=18)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | text,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(text, inner, max_size=3),
    max_leaves=8,
)


def table_of(known):
    return names.NameTable(SimpleNamespace(names=["", *known], version=0))


def resolve(array, known):
    table = table_of(known)
    offer = wire.read_args(b'{"Pod":{},"NodeNames":%b}' % array, table, None, 0)
    echoed = json.loads(wire.priorities(offer, np.zeros(len(offer.names.rows), np.int64)))
    assert sorted(table.in_row_order(offer.names)) == list(range(len(echoed)))
    return [one["Host"] for one in echoed], offer.names.rows.tolist()


def expected_rows(asked, known):
    return [known.index(name) + 1 if name and name in known else 0 for name in asked]


@settings(max_examples=400)
@given(
    st.lists(text, unique=True, max_size=12),
    st.lists(text, max_size=6),
    st.booleans(),
    st.sampled_from([None, 0, 3]),
    st.randoms(),
)
def test_names_resolve_as_a_json_parser_and_a_dict_would(known, others, ascii_only, indent, random):
    asked = random.sample(known + others, len(known + others))
    array = json.dumps(asked, ensure_ascii=ascii_only, indent=indent).encode()
    assert resolve(array, known) == (asked, expected_rows(asked, known))


@settings(max_examples=1500)
@given(
    st.lists(text, max_size=4) | json_values,
    st.lists(
        st.tuples(st.integers(0, 60), st.binary(max_size=1) | st.sampled_from([b'"', b"\\", b",", b"]", b"\n"])),
        max_size=2,
    ),
)
def test_damaged_input_is_refused_exactly_when_a_json_parser_would(value, damage):
    array = json.dumps(value).encode()
    for place, replacement in damage:
        place %= len(array) or 1
        array = array[:place] + replacement + array[place + 1 :]
    try:
        parsed = orjson.loads(b'{"Pod":{},"NodeNames":%b}' % array)["NodeNames"]
    except orjson.JSONDecodeError:
        parsed = None
    if isinstance(parsed, list) and all(isinstance(one, str) for one in parsed):
        assert resolve(array, ["a", "ab"]) == (parsed, expected_rows(parsed, ["a", "ab"]))
    else:
        with pytest.raises(wire.BadRequest):
            resolve(array, [])


def test_equal_hashes_do_not_make_equal_names():
    table = table_of(["node-aaaaaaaa-1", "node-aaaaaaaa-2"])
    table.resolve(b"[]")
    table._slots = np.array([0, *table._slots[table._slots > 0].tolist() * 512][:1024], np.uint32)  # all collide
    asked = ["node-aaaaaaaa-2", "node-aaaaaaaa-3", "node-aaaaaaab-1", "node-aaaaaaaa-", "node-aaaaaaaa-11", "node-aaa"]
    assert table.resolve(orjson.dumps(asked)).rows.tolist() == [2, 0, 0, 0, 0, 0]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["NodeNames", "nodenames", 'x"NodeNames', "inner"]), min_size=1, max_size=4, unique=True)
)
def test_only_the_requests_own_key_gives_the_names(keys):
    fields = {key: {"NodeNames": ["inner"]} if key == "inner" else [key] for key in keys}
    body, own = orjson.dumps(fields | {"Pod": {}}), [key for key in keys if key.lower() == "nodenames"]
    if own:
        assert wire.read_args(body, table_of(keys), None, 0).names.rows.tolist() == [keys.index(own[-1]) + 1]
    else:
        with pytest.raises(wire.BadRequest, match="one of these keys"):
            wire.read_args(body, table_of(keys), None, 0)


@settings(max_examples=300)
@given(
    st.sampled_from(["metadata", "spec", "status"]),
    st.sampled_from(["labels", "containers", "conditions", "affinity", "priority"]),
    json_values,
)
def test_any_shape_of_pod_is_read_or_refused_by_name(section, key, value):
    try:
        offer = wire.read_args(orjson.dumps({"Pod": {section: {key: value}}, "NodeNames": []}), table_of([]), None, 0)
        assert offer.pod.namespace == "default"
    except wire.BadRequest as error:
        assert str(error).startswith(f"Pod: {section}.{key}")


@pytest.mark.parametrize(
    ("resource", "quantity", "value"),
    [
        ("cpu", "250000000n", 250),
        ("cpu", "1500u", 2),
        ("cpu", "1e3", 1_000_000),
        ("cpu", "0.5", 500),
        ("cpu", 0.1, 100),
        ("memory", "128974848000m", 128974848),
        ("memory", "885828Ki", 885828 * 1024),
        ("memory", "1E", 10**18),
        ("cpu", "1e102", MAX_AMOUNT),
        ("cpu", "1e999999999", MAX_AMOUNT),
        ("cpu", "1e-999999999", 1),
        ("memory", "9" * 45, MAX_AMOUNT),
    ],
)
def test_quantities(resource, quantity, value):
    assert amount(resource, quantity) == value


SUFFIXES = {"": 1, "n": Fraction(1, 10**9), "m": Fraction(1, 1000), "k": 1000, "Gi": 2**30, "e-2": Fraction(1, 100)}


@given(st.integers(0, 10**9), st.integers(0, 999), st.sampled_from(list(SUFFIXES)))
def test_quantities_are_exact(whole, thousandths, suffix):
    exact = (whole + Fraction(thousandths, 1000)) * SUFFIXES[suffix]
    assert amount("memory", f"{whole}.{thousandths:03}{suffix}") == min(math.ceil(exact), MAX_AMOUNT)


@pytest.mark.parametrize("quantity", ["NaN", "Infinity", "1_000", "", "-1", "2GB", "1e", "1 Gi"])
def test_what_is_not_a_quantity_is_refused(quantity):
    with pytest.raises(ValueError, match="cpu: expected a quantity"):
        amount("cpu", quantity)


def test_durations():
    assert [seconds(one) for one in ("28.454s", "1.5m", "1h30m", "0", 0)] == [28.454, 90, 5400, 0, 0]


@given(text.filter(bool) | st.sampled_from(["..", ".", "a/../b", "a?b"]))
def test_a_name_stays_one_step_of_an_api_path(name):
    steps = PODS.at(name, name, "binding").path.split("/")
    assert len(steps) == 8
    assert not {".", ".."} & set(steps)
    assert "?" not in "".join(steps)


JSON = st.recursive(
    st.none() | st.integers() | st.text('a"\\[]{},'),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text('a"\\[{,'), inner, max_size=4),
)


@given(JSON, st.integers(MAX_DEPTH - 4, MAX_DEPTH + 1))
def test_pruning_cuts_exactly_what_lies_too_deep(value, wrappings):
    def cut(one, room):
        if isinstance(one, list | dict) and not room:
            return None
        if isinstance(one, dict):
            return {key: cut(item, room - 1) for key, item in one.items()}
        return [cut(item, room - 1) for item in one] if isinstance(one, list) else one

    for _ in range(wrappings):
        value = [value, "]"]
    assert json.loads(pruned(json.dumps(value).encode())) == cut(value, MAX_DEPTH)


@given(JSON)
def test_the_shape_of_a_text_is_that_of_its_value(value):
    def sizes(one):
        items = list(one.values()) if isinstance(one, dict) else one
        return (
            [max(len(items), 1), *(size for item in items for size in sizes(item))] if isinstance(items, list) else []
        )

    widest = max((size for size in sizes(value) if size > 1), default=0)
    assert shape_of(json.dumps(value).encode()) == (widest, sum(sizes(value)))


@pytest.mark.parametrize(("written", "pods"), [(3, 3), ("3", 3), ("25%", 3), ("1%", 1), ("0%", 0), (0, 0), ("many", 0)])
def test_a_surge_is_a_count_however_it_was_read_or_a_percentage_rounded_up(written, pods):
    spec = {"replicas": 10, "strategy": {"rollingUpdate": {"maxSurge": written}}}
    assert convert({"spec": spec}, Deployment).max_surge == pods
