"""When a pod stays with a unit that cannot take it now, and when it may borrow a seat in a full one."""

from collections.abc import Collection

from extender.base.jit import Mask
from extender.scheduling import prospects
from extender.scheduling.view import View
from extender.state.nodes.rows import UNKNOWN
from extender.state.pods.pods import Pod
from extender.state.units.policy import Seat

PREEMPTION_GRACE = 1.5  # for kube-scheduler to nominate a node before the pod moves on
PROBE_SECONDS = 5


def must_wait(pod: Pod, seat: Seat, has_room: bool, now: float) -> bool:
    """Whether whenTryNextUnits keeps the pod at the unit."""
    waiting, unit = seat.policy.spec.when_try_next_units, seat.unit
    match waiting.policy:
        case "ExceedMax":
            return has_room and unit.is_capped
        case "TimeoutOrExceedMax" | "Timeout":
            worth_waiting = has_room and (unit.is_capped or unit.awaits_scaling) and unit.resource != "acs"
            return worth_waiting and now < pod.created + waiting.timeout
        case "LackResourceAndNoTerminating":
            return seat.policy.terminating[seat.position] > 0
    return False


def is_worth_waiting(view: View, seat: Seat, members: Mask) -> bool:
    """Whether the wait that the policy asks for could end with the pod in that unit, at a cost that is due."""
    policy, unit, losses = seat.policy, seat.unit, view.cluster.losses
    match policy.spec.when_try_next_units.policy:
        case "ExceedMax":
            # It has no end but the unit's cap, so an empty pool is waited for too.
            is_empty = not (members & view.cluster.nodes.present).any()
            return (
                not prospects.rules_out(view.pod.spec, unit) if is_empty else prospects.could_take(view, seat, members)
            )
        case "LackResourceAndNoTerminating":
            frees_room = any(one.terminating and not losses.is_lost(one) for one in policy.members[seat.position])
            return frees_room and prospects.could_take(view, seat, members)
    # A cap in numbers on a fixed pool is worth a wait for pods to end. Any other wait is for a new node.
    awaits_growth = unit.awaits_scaling or unit.share is not None
    if losses.is_replacement(view.pod) or (awaits_growth and not prospects.may_grow(view.cluster, view.pod, seat)):
        return False
    return prospects.could_take(view, seat, members)


def may_surge(view: View, seat: Seat, victims: Collection[Pod] = ()) -> bool:
    """Whether the pod may take the seat of one that its rollout will remove only once this one runs."""
    pod, policy = view.pod, seat.policy
    can_surge = pod.workload and pod.revision and pod.workload.kind != "StatefulSet"  # which deletes first
    if not (can_surge and policy.spec.ignore_terminating_pod):
        return False
    if view.now < pod.created + view.cluster.config.policy.rollout_stuck_after:
        return False

    def is_outgoing(other: Pod) -> bool:
        return other.workload == pod.workload and other.revision != pod.revision and other.created <= pod.created

    seated = (other for other in policy.tally(seat.position, pod).pods if other not in victims)
    outgoing = next(filter(is_outgoing, seated), None)
    if outgoing is None or not view.has_room(seat, without=[outgoing, *victims]):
        return False
    # While a new pod is still on its way to Ready, the rollout is slow and not stuck.
    arriving = (other for members in policy.members for other in members if not other.ready and other not in victims)
    claimed = (claim.pod for claim in view.claims())
    return not any(other.workload == pod.workload and not is_outgoing(other) for other in (*arriving, *claimed))


def _nominated_row(view: View) -> int:
    return view.cluster.nodes.row_of.get(view.pod.nominated_node, UNKNOWN)


def needs_probe(view: View, members: Mask) -> bool:
    """kube-scheduler offers a nominated node alone, and all the others only if we refuse it."""
    nominated = _nominated_row(view)
    if view.history is None or nominated == UNKNOWN or len(view.rows) != 1 or view.rows[0] != nominated:
        return False
    is_fresh = view.history.probed_at is None or view.now > view.history.probed_at + PROBE_SECONDS
    return is_fresh and not members[nominated] and bool((members & view.cluster.nodes.present).any())


def awaits_preemption(view: View, seat: Seat, members: Mask) -> bool:
    if view.history is None or seat.policy.spec.preempt_policy != "BeforeNextUnit" or seat.unit.is_virtual:
        return False
    pod, nodes, asked_at = view.pod, view.cluster.nodes, view.history.preemption_asked_at
    members, nominated = members & nodes.present, _nominated_row(view)
    if members[nominated] and any(other.terminating for other in nodes.details[nominated].pods):
        return True
    hold = view.cluster.claims.nominated.get(pod.uid)
    if hold and members[hold.rows[0]] and view.now < hold.lasts_until:
        return True  # it has preempted, and its room is on the way
    has_victims = bool((nodes.lowest_priority[members] < pod.priority).any())
    had_its_chance = asked_at is not None and view.now >= asked_at + PREEMPTION_GRACE
    return has_victims and pod.spec.preemption_policy != "Never" and not had_its_chance
