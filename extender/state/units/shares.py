"""The counts behind a cap that is a percentage: who shares it, and which of them each unit holds."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from extender.state.pods.pods import Pod, Workload

Group = tuple[str | None, ...]  # a pod's values of matchLabelKeys


class Cohort(NamedTuple):
    """The pods that a share is taken of."""

    workload: Workload | None
    revision: str | None
    group: Group


def cohort_of(pod: Pod, group: Group) -> Cohort:
    """Each revision has a share of its own, which carries it through a rollout. A StatefulSet replaces pod by pod."""
    has_revisions = pod.workload is not None and pod.workload.kind != "StatefulSet"
    return Cohort(pod.workload, pod.revision if has_revisions else None, group)


class Census:
    def __init__(self) -> None:
        self._uids: dict[Cohort, Counter[str]] = {}  # a pod may be counted twice: as waiting, and by its claim

    def count(self, cohort: Cohort, pod: Pod, sign: int) -> None:
        uids = self._uids.get(cohort) or self._uids.setdefault(cohort, Counter())
        uids[pod.uid] += sign
        if not uids[pod.uid]:
            del uids[pod.uid]
            if not uids:
                del self._uids[cohort]

    def copy(self) -> "Census":
        twin = Census()
        twin._uids = {cohort: uids.copy() for cohort, uids in self._uids.items()}
        return twin

    def sizes(self) -> list[int]:
        return list(map(len, self._uids.values()))

    def size_with(self, cohort: Cohort, pod: Pod, leaving: Iterable[Pod] = ()) -> int:
        """The pod counts even if the watch has not shown it, unless it replaces one that is leaving."""
        uids = self._uids.get(cohort, ())
        is_counted = pod.uid in uids or any(other.node and other.uid in uids for other in leaving)
        return len(uids) + (not is_counted)
