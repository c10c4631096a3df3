"""A pod gets no node while a binding that matters to it may yet land.

If the binding is its own, a new claim would replace the only record of it. The last leader's have no record at all.
"""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes
from extender.scheduling.plugin import Profile
from extender.scheduling.verdict import Detail, Severity, Verdict, verdict
from extender.scheduling.view import View
from extender.state.cluster import Cluster
from extender.state.pods.pods import Pod

IN_DOUBT = verdict(Severity.HARD, "binding", "node(s) were withheld while the pod's last binding is in doubt")
TAKING_OVER = verdict(Severity.HARD, "binding", "node(s) were withheld while the last leader's bindings are in doubt")


def limits_on(cluster: Cluster, pod: Pod) -> set[str]:
    """Names for the limits that the pod could break."""
    policy = cluster.policies.governing(pod)
    caps = {policy.key} if policy and any(unit.is_capped for unit in policy.spec.units) else set()
    return caps.union(*(one.limits_on(pod) for one in cluster[Profile].plugins))


class NoBindingInDoubt(msgspec.Struct, frozen=True):
    relaxes: ClassVar[bool] = False
    verdicts: ClassVar[tuple[Verdict, ...]] = IN_DOUBT, TAKING_OVER

    refusal: Verdict

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        if view.own_claim and view.own_claim.is_committed:
            return cls(IN_DOUBT)
        in_doubt = view.cluster.limits_in_doubt
        return cls(TAKING_OVER) if in_doubt and in_doubt & limits_on(view.cluster, view.pod) else None

    def judge(self, view: View, verdicts: Bytes) -> None:
        np.maximum(verdicts, self.refusal.code, out=verdicts)

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail:
        return Detail("", "wait for the API server to say what became of the binding")
