"""Every transition of a move."""

from itertools import product

import pytest

from extender.moves.machine import Action, Phase, Seen, step

TRANSITIONS = [
    line.split()
    for line in """
    PLANNED   APPROVED    EVICTING  EVICT
    PLANNED   DRY_RUN     ABORTED   TELL_DRY_RUN
    PLANNED   RECALLED    REPLACING -
    PLANNED   MAY_SURGE   RELEASING RELEASE
    PLANNED   RELEASED    SURGING   -
    RELEASING RELEASED    SURGING   TELL_RELEASED
    RELEASING REFUSED     ABORTED   BACK_OFF
    RELEASING POD_STAYS   ABORTED   -
    RELEASING POD_LEAVING ABORTED   -
    RELEASING DEADLINE    ABORTED   -
    SURGING   AVAILABLE   SURGING   EVICT
    SURGING   POINTLESS   RESTORING RESTORE
    SURGING   RESTORED    ABORTED   TELL_UNDONE
    SURGING   POD_LEAVING REPLACING RECORD
    RESTORING POINTLESS   RESTORING RESTORE
    RESTORING RESTORED    ABORTED   TELL_UNDONE
    RESTORING POD_LEAVING REPLACING RECORD
    EVICTING  POD_LEAVING REPLACING RECORD
    EVICTING  POD_STAYS   ABORTED   -
    EVICTING  REFUSED     ABORTED   BACK_OFF
    EVICTING  NO_ANSWER   UNKNOWN   READ_POD
    EVICTING  DEADLINE    SETTLING  -
    UNKNOWN   POD_LEAVING REPLACING RECORD
    UNKNOWN   POD_STAYS   DOUBTED   -
    UNKNOWN   REFUSED     ABORTED   BACK_OFF
    UNKNOWN   NO_ANSWER   DOUBTED   -
    UNKNOWN   DEADLINE    SETTLING  -
    DOUBTED   POD_LEAVING REPLACING -
    DOUBTED   DEADLINE    ABORTED   -
    REPLACING REPLACED    SETTLING  -
    REPLACING DEADLINE    SETTLING  -
    SETTLING  COVERED     DONE      -
    """.strip().splitlines()
]


@pytest.mark.parametrize(("phase", "seen", "after", "action"), TRANSITIONS)
def test_a_move_goes_on_by_what_is_seen(phase, seen, after, action):
    assert step(Phase[phase], Seen[seen], False) == (Phase[after], None if action == "-" else Action[action])


def test_what_is_seen_out_of_turn_changes_nothing():
    others = set(product(Phase, Seen)) - {(Phase[phase], Seen[seen]) for phase, seen, *_ in TRANSITIONS}
    assert {pair for pair in others if step(*pair, False) != (pair[0], None)} == set()


@pytest.mark.parametrize("phase", [Phase.EVICTING, Phase.UNKNOWN])
def test_a_replacement_that_is_bound_early_counts_once_the_pod_is_leaving(phase):
    assert step(phase, Seen.REPLACED, True) == (phase, None)
    assert step(phase, Seen.POD_LEAVING, True) == (Phase.SETTLING, Action.RECORD)
    assert step(phase, Seen.POD_STAYS, True) == step(phase, Seen.POD_STAYS, False)
