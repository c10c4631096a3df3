"""The counts behind a cap that is a percentage: who shares it, and which of them each unit holds."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from extender.state.pods.pods import Pod, Workload

Group = tuple[str | None, ...]  # a pod's values of matchLabelKeys


class ShareGroup(NamedTuple):
    """The pods that a share is taken of."""

    workload: Workload | None
    revision: str | None
    group: Group


def share_group_of(pod: Pod, group: Group) -> ShareGroup:
    """Each revision has a share of its own, which carries it through a rollout. A StatefulSet replaces pod by pod."""
    has_revisions = pod.workload is not None and pod.workload.kind != "StatefulSet"
    return ShareGroup(pod.workload, pod.revision if has_revisions else None, group)


class Census:
    def __init__(self) -> None:
        self._uids: dict[ShareGroup, Counter[str]] = {}  # a pod may count twice: as waiting, and as reserved

    def count(self, share_group: ShareGroup, pod: Pod, sign: int) -> None:
        uids = self._uids.get(share_group) or self._uids.setdefault(share_group, Counter())
        uids[pod.uid] += sign
        if not uids[pod.uid]:
            del uids[pod.uid]
            if not uids:
                del self._uids[share_group]

    def copy(self) -> "Census":
        twin = Census()
        twin._uids = {share_group: uids.copy() for share_group, uids in self._uids.items()}
        return twin

    def sizes(self) -> list[int]:
        return list(map(len, self._uids.values()))

    def size_with(self, share_group: ShareGroup, pod: Pod, leaving: Iterable[Pod] = ()) -> int:
        """The pod counts even if the watch has not shown it, unless it replaces one that is leaving."""
        uids = self._uids.get(share_group, ())
        is_counted = pod.uid in uids or any(other.node and other.uid in uids for other in leaving)
        return len(uids) + (not is_counted)
