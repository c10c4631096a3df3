"""When a pod stays with a unit that cannot take it now, and when it may borrow a place in a full one."""

from collections.abc import Collection

from extender.base.jit import Mask
from extender.scheduling import prospects
from extender.scheduling.context import SchedulingContext
from extender.state import UNKNOWN, Pod, PolicyUnit
from extender.state.units.selectors import rules_out

PREEMPTION_GRACE = 1.5  # for kube-scheduler to nominate a node before the pod moves on
PROBE_SECONDS = 5


def must_wait(pod: Pod, unit: PolicyUnit, has_room: bool, now: float) -> bool:
    """Whether whenTryNextUnits keeps the pod at the unit."""
    waiting, spec = unit.policy.spec.when_try_next_units, unit.spec
    match waiting.policy:
        case "ExceedMax":
            return has_room and spec.is_capped
        case "TimeoutOrExceedMax" | "Timeout":
            worth_waiting = has_room and (spec.is_capped or spec.awaits_scaling) and spec.resource != "acs"
            return worth_waiting and now < pod.created + waiting.timeout
        case "LackResourceAndNoTerminating":
            return unit.policy.terminating[unit.position] > 0
    return False


def _is_beyond_the_share(context: SchedulingContext, unit: PolicyUnit) -> bool:
    """Older replicas wait for all that is left of it."""
    pod, policy, reserved = context.pod, unit.policy, context.cluster.reservations.open
    if unit.spec.share is None or not pod.workload:
        return False
    waiting = (one for one in context.cluster.replicas.get(pod.workload, ()) if one in policy.waiting)
    older = (one for one in waiting if (one.created, one.name) < (pod.created, pod.name) and one.uid != pod.uid)
    ahead = [one for one in older if one.uid not in reserved and must_wait(one, unit, True, context.now)]
    return not policy.has_room(unit.position, pod, beside=ahead)


def is_worth_waiting(context: SchedulingContext, unit: PolicyUnit, members: Mask) -> bool:
    """Whether the wait that the policy asks for could end with the pod in that unit, at a cost that is due."""
    policy, spec, losses = unit.policy, unit.spec, context.cluster.losses
    if policy.spec.when_try_next_units.policy != "LackResourceAndNoTerminating" and _is_beyond_the_share(context, unit):
        return False
    match policy.spec.when_try_next_units.policy:
        case "ExceedMax":
            # It has no end but the unit's cap, so an empty pool is waited for too.
            if not (members & context.cluster.nodes.present).any():
                return not rules_out(context.pod.spec, spec)
            return prospects.could_take(context, unit, members)
        case "LackResourceAndNoTerminating":
            frees_room = any(one.terminating and not losses.is_lost(one) for one in policy.members[unit.position])
            return frees_room and prospects.could_take(context, unit, members)
    # A cap in numbers on a fixed pool is worth a wait for pods to end. Any other wait is for a new node.
    awaits_growth = spec.awaits_scaling or spec.share is not None
    is_vain = awaits_growth and not prospects.may_grow(context.cluster, context.pod, unit)
    return not (losses.is_replacement(context.pod) or is_vain) and prospects.could_take(context, unit, members)


def may_surge(context: SchedulingContext, unit: PolicyUnit, victims: Collection[Pod] = ()) -> bool:
    """Whether the pod may take the place of one that its rollout will remove only once this one runs."""
    pod, policy = context.pod, unit.policy
    can_surge = pod.workload and pod.revision and pod.workload.kind != "StatefulSet"  # which deletes first
    if not (can_surge and policy.spec.ignore_terminating_pod):
        return False
    if context.now < pod.created + context.cluster.config.policy.rollout_stuck_after:
        return False

    def is_outgoing(other: Pod) -> bool:
        return other.workload == pod.workload and other.revision != pod.revision and other.created <= pod.created

    assigned = (other for other in policy.tally(unit.position, pod).pods if other not in victims)
    outgoing = next(filter(is_outgoing, assigned), None)
    if outgoing is None or not context.has_room(unit, without=[outgoing, *victims]):
        return False
    # While a new pod is still on its way to Ready, the rollout is slow and not stuck.
    arriving = (other for members in policy.members for other in members if not other.ready and other not in victims)
    reserved = (reservation.pod for reservation in context.reservations())
    return not any(other.workload == pod.workload and not is_outgoing(other) for other in (*arriving, *reserved))


def _nominated_row(context: SchedulingContext) -> int:
    return context.cluster.nodes.row_of.get(context.pod.nominated_node, UNKNOWN)


def needs_probe(context: SchedulingContext, members: Mask) -> bool:
    """kube-scheduler offers a nominated node alone, and all the others only if we reject it."""
    nominated = _nominated_row(context)
    if context.history is None or nominated == UNKNOWN or len(context.rows) != 1 or context.rows[0] != nominated:
        return False
    is_fresh = context.history.probed_at is None or context.now > context.history.probed_at + PROBE_SECONDS
    return is_fresh and not members[nominated] and bool((members & context.cluster.nodes.present).any())


def awaits_preemption(context: SchedulingContext, unit: PolicyUnit, members: Mask) -> bool:
    if context.history is None or unit.policy.spec.preempt_policy != "BeforeNextUnit" or unit.spec.is_virtual:
        return False
    pod, nodes, asked_at = context.pod, context.cluster.nodes, context.history.preemption_asked_at
    members, nominated = members & nodes.present, _nominated_row(context)
    if members[nominated] and any(other.terminating for other in nodes.details[nominated].pods):
        return True
    hold = context.cluster.reservations.nominated.get(pod.uid)
    if hold and members[hold.rows[0]] and context.now < hold.lasts_until:
        return True  # it has preempted, and its room is on the way
    has_victims = bool((nodes.lowest_priority[members] < pod.priority).any())
    had_its_chance = asked_at is not None and context.now >= asked_at + PREEMPTION_GRACE
    return has_victims and pod.spec.preemption_policy != "Never" and not had_its_chance
