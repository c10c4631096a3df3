"""The CRD refuses the policies that the extender would, and no others."""

import random

import pydantic

from extender.state.units.policy_spec import COMPUTE_CLASS, WAIT_LABEL, PolicySpec
from tests.support.build import policy
from tests.support.control_plane import collection_of

KEYS = ["app", "tier", "A_b.c-9", "example.com/name", "k" * 63, f"{'d' * 253}/{'k' * 63}", WAIT_LABEL, COMPUTE_CLASS]
WRONG_KEYS = ["", "a b", "-a", "a..b/c", "A.com/b", "a/b/c", "/a", "a/", "k" * 64, f"{'d' * 254}/k", "é", "a\n"]
VALUES = ["web", "web", "true", "", "A_b.c-9", "v" * 63]
WRONG_VALUES = ["not a label", "a/b", "a-", "v" * 64, "é", "web\n"]


def random_spec(rng):
    def pick(right, wrong):
        return rng.choice(wrong if rng.random() < 0.12 else right)

    def pairs(wrong_keys=(), wrong_values=()):
        return {pick(KEYS, wrong_keys or KEYS): pick(VALUES, wrong_values or VALUES) for _ in range(rng.randrange(3))}

    def some(**fields):
        return {name: value for name, value in fields.items() if rng.random() < 0.6}

    def unit():
        return some(
            resource=pick(["ecs", "eci"], ["spot"]),
            max=pick([0, 7, "30%", "12.5%"], [-1, "101%"]),
            podLabels=pairs(WRONG_KEYS, WRONG_VALUES),
            podAnnotations=pairs(WRONG_KEYS, WRONG_VALUES),
        )

    return {"units": [unit() for _ in range(rng.randint(1, 2))]} | some(
        selector=pairs(),
        matchLabelKeys=list(pairs()),
        scaleIn={"balanceBy": pick(KEYS, [one for one in WRONG_KEYS if len(one) < 254])},
    )


def is_valid(spec):
    try:
        return bool(PolicySpec.model_validate(spec))
    except pydantic.ValidationError:
        return False


def test_the_api_server_and_the_extender_agree(plane):
    rng, statuses = random.Random(1), []
    for spec in (random_spec(rng) for _ in range(400)):
        manifest = policy() | {"spec": spec}
        is_taken = bool(plane.call("POST", f"{collection_of(manifest)}?dryRun=All", manifest, allow=[422]))
        assert is_taken == is_valid(spec), spec
        statuses.append(is_taken)
    assert 100 < sum(statuses) < 300
