"""What autoscalers have said of our stand-ins, in events."""

from collections.abc import Collection
from typing import NamedTuple

from cachetools import LRUCache

from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.config import AutoscalingConfig
from extender.state import Cluster


class _Voice(NamedTuple):
    yes: str  # an event's reason
    no: str
    doubt: float  # for how many times `grace` its no must stand


_CLUSTER_AUTOSCALER = _Voice("TriggeredScaleUp", "NotTriggerScaleUp", 0)
_KARPENTER = _Voice("Nominated", "FailedScheduling", 1.5)  # near a limit, it may accept in its next round, 10 s later
_VOICES = _CLUSTER_AUTOSCALER, _KARPENTER
_SLOWEST_ANSWER = 4.5  # times `grace`: Cluster Autoscaler leaves a new GPU pod for 30 s, and scans every 10 s
_MOST = 50_000


class Answers:
    """Each method is for stand-ins that ask for the same."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.times: dict[str, float] = {}  # by "<pod name>/<reason>"
        self._first_heard: LRUCache[tuple[str, _Voice], float] = LRUCache(_MOST)  # of a no, as it gets repeated

    def _said(self, names: Collection[str], reason: str) -> dict[str, float]:
        return {name: at for name in names if (at := self.times.get(f"{name}/{reason}")) is not None}

    def _last_words(self, names: Collection[str], voice: _Voice) -> dict[str, bool]:
        yes, no = self._said(names, voice.yes), self._said(names, voice.no)
        return {name: name not in no or yes.get(name, 0) > no[name] for name in yes | no}

    def has_any(self, names: Collection[str]) -> bool:
        return any(self._last_words(names, voice) for voice in _VOICES)

    def outdated(self, names: Collection[str]) -> set[str]:
        """Those that were refused before Karpenter changed its mind about another.

        It drops most events of a large yes, and repeats a no only after five minutes. New stand-ins get a new answer.
        """
        yes, no = self._said(names, _KARPENTER.yes), self._said(names, _KARPENTER.no)
        changed_at = max((at for name, at in yes.items() if at > no.get(name, at)), default=0)
        return {name for name, at in no.items() if yes.get(name, 0) <= at < changed_at}

    def declined(self, names: Collection[str], now: float) -> set[str]:
        """With both autoscalers at work, one's no yields to the other's yes, and waits for its answer."""
        words, found = {voice: self._last_words(names, voice) for voice in _VOICES}, set[str]()
        for voice, other in (_VOICES, _VOICES[::-1]):
            if any(words[other].values()):
                continue
            is_awaited = len(self._cluster[Autoscalers].running) > 1 and not words[other]
            patience = self._cluster.config[AutoscalingConfig].grace * (_SLOWEST_ANSWER if is_awaited else voice.doubt)
            for name in (name for name, word in words[voice].items() if not word):
                if now >= self._first_heard.setdefault((name, voice), self.times[f"{name}/{voice.no}"]) + patience:
                    found.add(name)
        return found
