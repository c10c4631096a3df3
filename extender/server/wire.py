"""kube-scheduler's extender wire format. Like Go's decoder, we take keys in any letter case."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
import orjson

from extender.base.jit import Bytes, Ints
from extender.kube import objects
from extender.kube.convert import convert
from extender.scheduling import CODES, STATUSES
from extender.scheduling.scoring import MAX_SCORE
from extender.server.names import MAX_NAMES, Names, NameTable, Template, TooManyNames
from extender.server.shape import shape_of
from extender.state import Pod, reduce_pod

T = TypeVar("T")
_MeetNode = Callable[[str, msgspec.Raw], None]

MAX_BODY_BYTES = 256 * 2**20
MAX_OBJECT_BYTES = 8 * 2**20  # the API server stores nothing above 3 MiB
MAX_ENTRIES = MAX_NAMES  # in one array or object
MAX_VALUES = 250_000  # in one pod or node; the largest that etcd can hold have about half as many
MAX_VICTIMS = 500_000
_MAX_NAMES_BYTES = 32 * 2**20  # a node's name has 253 characters at most
_SMALL_BODY = 2**20  # can hold too little to need its shape checked
_MOST_BEFORE_NAMES = 2**20
_MOST_COURTESY_REASONS = 64  # beside a non-empty answer, reasons only help a person reading it

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_POD = msgspec.json.Decoder(objects.Pod)
_NAMES_KEY = b'"NodeNames":'  # as kube-scheduler spells it
_STAND_IN = msgspec.Raw(b'"%b"' % secrets.token_hex().encode())  # no request can hold this by itself
_NULL = msgspec.Raw(b"null")
_PLAIN = Template(b"", [b""])
_WITH_SCORE = Template(b'{"Host":', [b',"Score":%d}' % score for score in range(MAX_SCORE + 1)])


@cache
def _with_reason() -> Template:
    """Made on first use, when the features have declared theirs."""
    reasons = (STATUSES[code].reason if code in STATUSES else "" for code in range(CODES))
    return Template(b"", [b":" + orjson.dumps(reason) for reason in reasons])


class BadRequest(Exception):
    status = 400


class TooLarge(BadRequest):
    status = 413


class reading:  # a class, as a generator's context manager would cost a verb several microseconds each time
    """Blames a key of the request for any fault in reading it."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, TooManyNames):
            raise TooLarge(f"{self._key}: {error}") from None
        if isinstance(error, RecursionError):
            raise BadRequest(f"{self._key}: nested too deeply") from None
        if isinstance(error, ValueError):
            raise BadRequest(f"{self._key}: {str(error).replace('`', '')}") from None


def _fields(raw: bytes | msgspec.Raw, key: str) -> dict[str, msgspec.Raw]:
    """An object's non-null values, checked for syntax but not parsed."""
    with reading(key):
        return {name.lower(): value for name, value in _FIELDS.decode(raw).items() if value != _NULL}


def _check_width(body: bytes) -> None:
    if len(body) > _SMALL_BODY and shape_of(body)[0] > MAX_ENTRIES:
        raise TooLarge(f"request body: an array or object has more than {MAX_ENTRIES:,} entries")


def check_size(raw: bytes | msgspec.Raw, key: str) -> None:
    if len(raw) > MAX_OBJECT_BYTES:
        raise TooLarge(f"{key}: larger than the limit of {MAX_OBJECT_BYTES // 2**20} MiB")
    if len(raw) > MAX_VALUES and shape_of(memoryview(raw))[1] > MAX_VALUES:
        raise TooLarge(f"{key}: more than {MAX_VALUES:,} values")


def parse(raw: bytes | msgspec.Raw, kind: type[T], key: str) -> T:
    check_size(raw, key)
    with reading(key):
        return convert(orjson.loads(memoryview(raw)), kind)


def _as_spelled(raw: bytes | msgspec.Raw, decoder: "msgspec.json.Decoder[T]") -> T | None:
    """Far cheaper than `parse`, but it skips keys in any other letter case, and words no fault."""
    try:
        return decoder.decode(raw) if len(raw) <= MAX_VALUES else None
    except (ValueError, RecursionError):
        return None


def _pod(fields: dict[str, msgspec.Raw], now: float, watched: Mapping[str, Pod]) -> Pod:
    if "pod" not in fields:
        raise BadRequest("Pod: this key is required")
    pod = _as_spelled(fields["pod"], _POD)
    if not (pod and pod.metadata.resource_version and pod.spec.containers):  # so it is not from an API server
        pod = parse(fields["pod"], objects.Pod, "Pod")
    elif (known := watched.get(pod.uid)) and known.version == pod.metadata.resource_version:
        return known
    with reading("Pod"):
        return reduce_pod(pod, created_default=now, to_place=True)


class _Name(objects.Struct):
    name: str = ""


class _Named(objects.Struct):
    metadata: _Name = msgspec.field(default_factory=_Name)


class ExtenderArgs(NamedTuple):
    """The arguments of filter and prioritize."""

    pod: Pod
    names: Names
    whole_nodes: list[tuple[str, msgspec.Raw]] | None


def _split_off_names(body: bytes, table: NameTable) -> tuple[dict[str, msgspec.Raw], Names] | None:
    """Spares the parser the names, which are most of the body. It sees a stand-in, and confirms its place."""
    start = body.find(_NAMES_KEY, 0, _MOST_BEFORE_NAMES) + len(_NAMES_KEY)
    with suppress(BadRequest, TooManyNames):  # the slow way words the fault
        if start >= len(_NAMES_KEY) and (names := table.resolve_in_place(body, start)):
            fields = _fields(b"".join((body[:start], _STAND_IN, body[names.end :])), "request body")
            if fields.get("nodenames") == _STAND_IN:
                return fields, names
    return None


def read_args(
    body: bytes, table: NameTable, on_whole_node: _MeetNode, now: float, watched: Mapping[str, Pod] = {}
) -> ExtenderArgs:
    """`watched` has the pending pods by UID, whose records need not be made again."""
    _check_width(body)
    split = _split_off_names(body, table) if len(body) <= MAX_OBJECT_BYTES else None
    fields, names = split or (_fields(body, "request body"), None)
    pod = _pod(fields, now, watched)
    if names:
        return ExtenderArgs(pod, names, None)
    if "nodenames" in fields:
        if len(fields["nodenames"]) > _MAX_NAMES_BYTES:
            raise TooLarge(f"NodeNames: larger than the limit of {_MAX_NAMES_BYTES // 2**20} MiB")
        with reading("NodeNames"):
            return ExtenderArgs(pod, table.resolve(fields["nodenames"]), None)
    if "nodes" not in fields:
        raise BadRequest("NodeNames or Nodes: one of these keys is required")
    nodes = []
    with reading("Nodes.items"):
        items = _ITEMS.decode(_fields(fields["nodes"], "Nodes").get("items", b"[]"))
        if len(items) > MAX_NAMES:
            raise TooManyNames(f"more than {MAX_NAMES:,} nodes")
    for index, item in enumerate(items):
        key = f"Nodes.items[{index}]"
        check_size(item, key)
        with reading(key):
            name = msgspec.json.decode(item, type=_Named).metadata.name or parse(item, _Named, key).metadata.name
        if not name:
            raise BadRequest(f"{key}: metadata.name: this key is required")
        if len(name) > _MAX_NAMES_BYTES // MAX_NAMES:
            raise BadRequest(f"{key}: metadata.name: longer than a node's name can be")
        nodes.append((name, item))
        on_whole_node(name, item)
    return ExtenderArgs(pod, table.resolve(orjson.dumps([name for name, _ in nodes])), nodes)


def filter_result(args: ExtenderArgs, order: Ints, picks: Ints, statuses: Bytes) -> bytes:
    """`picks` and `statuses` are of the offer taken in this `order`.

    Every rejection is "unresolvable": kube-scheduler finds no victims on a node that it thinks the pod fits.
    """
    picks = order[picks]
    passed: list[bytes | memoryview]
    if args.whole_nodes is None:
        passed = [b'{"Nodes":null,"NodeNames":[', args.names.render(picks, _PLAIN), b"]"]
    else:  # in pieces, so that they are copied only once
        items: list[bytes | memoryview] = []
        for pick in picks:
            items += b",", memoryview(args.whole_nodes[pick][1])
        passed = [b'{"Nodes":{"metadata":{},"items":[', *items[1:], b']},"NodeNames":null']
    reasons = b""
    if len(picks) == 0 or len(statuses) <= _MOST_COURTESY_REASONS:
        refused = np.flatnonzero(statuses)
        reasons = args.names.render(order[refused], _with_reason(), statuses[refused].astype(np.int64))
    return b"".join([*passed, b',"FailedNodes":{},"FailedAndUnresolvableNodes":{', reasons, b'},"Error":""}'])


def priorities(args: ExtenderArgs, scores: Ints) -> bytes:
    return b"[%b]" % args.names.render(np.arange(len(scores)), _WITH_SCORE, scores)


class _Uid(objects.Struct):
    uid: str = ""


class _Victim(_Uid):
    """Either a bare UID or a whole pod."""

    metadata: _Uid = msgspec.field(default_factory=_Uid)


class Victims(objects.Struct):
    pods: tuple[_Victim, ...] = ()
    num_pdb_violations: int = 0

    @property
    def uids(self) -> list[str]:
        return [pod.uid or pod.metadata.uid for pod in self.pods]


def read_preemption(body: bytes, now: float) -> tuple[Pod, dict[str, Victims]]:
    _check_width(body)
    fields = _fields(body, "request body")
    pod = _pod(fields, now, {})
    key = "NodeNameToMetaVictims" if "nodenametometavictims" in fields else "NodeNameToVictims"
    with reading(key):
        by_node = _FIELDS.decode(fields.get(key.lower(), b"{}"))
    victims, count = {}, 0
    for node, raw in by_node.items():
        victims[node] = parse(raw, Victims, f"{key}.{node:.300}")
        if (count := count + len(victims[node].pods)) > MAX_VICTIMS:
            raise TooLarge(f"{key}: more than {MAX_VICTIMS:,} pods")
    return pod, victims


def preemption_result(kept: dict[str, list[str]], args: dict[str, Victims]) -> bytes:
    by_node = {}
    for node, uids in kept.items():
        violations = args.get(node, Victims()).num_pdb_violations
        by_node[node] = {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations}
    return orjson.dumps({"NodeNameToMetaVictims": by_node})


_BINDING_KEYS = {"pod_name": "PodName", "pod_namespace": "PodNamespace", "pod_uid": "PodUID", "node": "Node"}


class Binding(msgspec.Struct, rename=_BINDING_KEYS):
    pod_name: str = ""
    pod_namespace: str = ""
    pod_uid: str = ""
    node: str = ""


_BINDING = msgspec.json.Decoder(Binding)


def read_binding(body: bytes) -> Binding:
    binding = _as_spelled(body, _BINDING)
    if not (binding and all(msgspec.structs.astuple(binding))):
        binding = parse(body, Binding, "request body")
        for field, key in _BINDING_KEYS.items():
            if not getattr(binding, field):
                raise BadRequest(f"{key}: this key is required")
    return binding
