"""The counts that the summary is made of, by rule and by workload."""

import re
import uuid
from collections.abc import Iterable
from hashlib import blake2b
from typing import Annotated, Literal, NamedTuple, Self

import msgspec

from extender.features.prices.bill import Bill
from extender.kube.objects import timestamp
from extender.state import Pod
from extender.tools.shadow.judgement import AGREED, REFUSED, Judgement

MOST_WORKLOADS = 5000
_MOST_KEYS = 10_000
_THE_REST = "(further workloads)"


class _Struct(msgspec.Struct, rename="camel"):
    """Unlike the API's objects, these are written with their zeros."""


class Counts(_Struct):
    agreed: int = 0
    allowed: int = 0
    refused: int = 0
    ran_hot: int = 0
    got_no_ip: int = 0

    @property
    def pods(self) -> int:
        return self.agreed + self.allowed + self.refused


class ByRule(Counts, kw_only=True):
    result: str
    rule: str
    reason: str
    example: str  # the latest


class ByWorkload(Counts, kw_only=True):
    workload: str
    refused_by: dict[str, int] = {}
    would_evict: int = 0


class Summary(_Struct):
    since: str
    total: Counts
    would_evict: int
    by_rule: list[ByRule]
    by_workload: list[ByWorkload]
    notes: list[str]
    bill: Bill | None = None  # as the cluster stands


class Saved(_Struct):
    """What outlasts the process."""

    writer: str
    since: Annotated[int, msgspec.Meta(ge=0, le=2**32)]
    by_rule: list[ByRule]
    by_workload: list[ByWorkload]
    recent: list[int]  # the keys of the latest entries, by which two processes count each of them once
    evicted: list[int]  # likewise, and apart from them, as a pod is planned to be evicted again in every round


class Entry(NamedTuple):
    """One thing to be counted, as the lines that it adds."""

    by_rule: ByRule | None
    by_workload: ByWorkload


def _add(line: Counts, more: Counts) -> None:
    for field in Counts.__struct_fields__:
        setattr(line, field, getattr(line, field) + getattr(more, field))


def _key(uid: str, what: str) -> int:
    return int.from_bytes(blake2b(f"{uid} {what}".encode(), digest_size=6).digest())


def workload_of(pod: Pod) -> str:
    name = "/".join(pod.workload or (pod.namespace, "Pod", "(no owner)"))
    is_job = pod.workload and pod.workload.kind == "Job"
    return re.sub(r"-[0-9]{8,}$", "-*", name) if is_job else name  # the runs of a CronJob are one


class _Table:
    def __init__(self, most_workloads: int = MOST_WORKLOADS) -> None:
        self._most_workloads = most_workloads
        self._by_rule: dict[tuple[str, str, str], ByRule] = {}
        self._by_workload: dict[str, ByWorkload] = {}

    def add(self, by_rule: Iterable[ByRule | None], by_workload: Iterable[ByWorkload]) -> Self:
        for rule in filter(None, by_rule):
            empty = ByRule(result=rule.result, rule=rule.rule, reason=rule.reason, example="")
            _add(line := self._by_rule.setdefault((rule.result, rule.rule, rule.reason), empty), rule)
            line.example = rule.example or line.example
        for more in by_workload:
            has_room = more.workload in self._by_workload or len(self._by_workload) < self._most_workloads
            name = more.workload if has_room else _THE_REST
            _add(workload := self._by_workload.setdefault(name, ByWorkload(workload=name)), more)
            workload.would_evict += more.would_evict
            for name, count in more.refused_by.items():
                workload.refused_by[name] = workload.refused_by.get(name, 0) + count
        return self

    def lines(self) -> tuple[list[ByRule], list[ByWorkload]]:
        """The gravest come first."""
        rules = sorted(self._by_rule.values(), key=lambda one: (-one.refused, -one.allowed))
        workloads = sorted(
            self._by_workload.values(),
            key=lambda one: (-one.refused, -one.got_no_ip - one.ran_hot - one.would_evict, -one.allowed, one.workload),
        )
        return rules, workloads


def shortened(saved: Saved, most_workloads: int) -> Saved:
    """The workloads beyond the gravest become one line, so that every total stays."""
    _, workloads = _Table(most_workloads).add((), saved.by_workload).lines()
    return msgspec.structs.replace(saved, by_workload=workloads)


class Ledger:
    """In a rollout, the old process and the new one see the same bindings. So each entry has a key."""

    def __init__(self, now: float) -> None:
        self.writer = uuid.uuid4().hex
        self._since = int(now)
        self._table = _Table()
        self._recent: dict[int, None] = {}
        self._evicted: dict[int, None] = {}
        self._unsaved: dict[int, Entry] = {}
        self._long_unsaved = _Table()  # those for which `_unsaved` had no more room

    @property
    def has_news(self) -> bool:
        return bool(self._unsaved)

    def _count(self, key: int, entry: Entry) -> bool:
        keys = self._evicted if entry.by_workload.would_evict else self._recent
        if key in keys:
            return False
        keys[key] = None
        if len(keys) > _MOST_KEYS:
            del keys[next(iter(keys))]
        self._table.add([entry.by_rule], [entry.by_workload])
        return True

    def _enter(self, key: int, entry: Entry) -> None:
        if self._count(key, entry):
            self._unsaved[key] = entry
        if len(self._unsaved) > _MOST_KEYS:
            oldest = self._unsaved.pop(next(iter(self._unsaved)))
            self._long_unsaved.add([oldest.by_rule], [oldest.by_workload])

    def count(self, pod: Pod, node: str, judgement: Judgement) -> None:
        result, rule, _, pick = judgement
        ours = "" if result == AGREED or pick == node else f"; ours: {pick or 'Pending'}"
        by_rule, by_workload = _entry(workload_of(pod), judgement, result, f"{pod.key} on {node}{ours}")
        by_workload.refused_by = {rule: 1} if result == REFUSED else {}
        self._enter(_key(pod.uid, "bound"), Entry(by_rule, by_workload))

    def count_outcome(
        self, uid: str, workload: str, judgement: Judgement, outcome: Literal["ran_hot", "got_no_ip"]
    ) -> None:
        self._enter(_key(uid, outcome), _entry(workload, judgement, outcome))

    def count_eviction(self, pod: Pod) -> None:
        self._enter(_key(pod.uid, "evicted"), Entry(None, ByWorkload(workload=workload_of(pod), would_evict=1)))

    def to_save(self) -> Saved:
        """A copy."""
        lines = _Table().add(*self._table.lines()).lines()
        return Saved(self.writer, self._since, *lines, list(self._recent), list(self._evicted))

    def note_saved(self, saved: Saved) -> None:
        for key in (*saved.recent, *saved.evicted):
            self._unsaved.pop(key, None)
        self._long_unsaved = _Table()

    def go_on_from(self, saved: Saved) -> None:
        """Takes over what another process has saved, and adds what that lacks of ours."""
        self._since = min(self._since, saved.since)
        self._table = _Table().add(saved.by_rule, saved.by_workload).add(*self._long_unsaved.lines())
        self._recent = dict.fromkeys(saved.recent[-_MOST_KEYS:])
        self._evicted = dict.fromkeys(saved.evicted[-_MOST_KEYS:])
        known = {*saved.recent, *saved.evicted}
        self._unsaved = {key: one for key, one in self._unsaved.items() if key not in known and self._count(key, one)}

    def summary(self, notes: list[str], bill: Bill | None = None) -> Summary:
        total, (rules, workloads) = Counts(), self._table.lines()
        for line in rules:
            _add(total, line)
        evictions = sum(one.would_evict for one in workloads)
        return Summary(timestamp(self._since), total, evictions, rules, workloads, notes, bill)


def _entry(workload: str, judgement: Judgement, field: str, example: str = "") -> Entry:
    by_rule = ByRule(result=judgement.result, rule=judgement.rule, reason=judgement.reason, example=example)
    by_workload = ByWorkload(workload=workload)
    for line in (by_rule, by_workload):
        setattr(line, field, 1)
    return Entry(by_rule, by_workload)
