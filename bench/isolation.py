"""How long an unrelated pod waits beside pods that are stuck, with us and under stock; and the largest requests."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import yaml

from bench.report import Section, ratio, spread
from bench.rig import Rig, cpu_seconds, resident_mb
from extender.server.scheduler_config import scheduler_config
from extender.server.wire import MAX_BODY_BYTES
from tests.support import build
from tests.support.chart import WebhookRelease, extender_config
from tests.support.control_plane import POLICY_CRD, ControlPlane
from tests.support.processes import HTTP, Extender, free_port, until
from tests.support.volumes import awaiting_volumes

ROUNDS, NODES, PENDING, HIDDEN = 5, 100, 2000, 1000
WEB, OURS = {"app": "web"}, "scheduler-extender"
CHART_LIMIT_MB = 2**30 / 1e6


def _seconds_to_bind(plane: ControlPlane, name: str, **spec: object) -> float:
    started = time.perf_counter()
    plane.create(pod := build.pod(name, **spec))
    while "nodeName" not in plane.get(pod)["spec"]:
        assert time.perf_counter() < started + 120
        time.sleep(0.02)
    return time.perf_counter() - started


def _volumes(count: int, labels: dict[str, str], **spec: object) -> Callable[[ControlPlane, int], None]:
    return lambda plane, turn: awaiting_volumes(plane, f"db{turn}", count, labels, cpu="1m", **spec)


def _start(rig: Rig, plane: ControlPlane, is_ours: bool) -> Extender | None:
    config, extender = scheduler_config("", "default-scheduler", kubeconfig=plane.kubeconfig), None
    wiring = config["extenders"].pop()
    if is_ours:
        extender = rig.enter_context(Extender(rig.folder, "--kubeconfig", plane.kubeconfig, config=extender_config()))
        config["extenders"] = [wiring | {"urlPrefix": extender.ready().url}]
    rig.enter_context(plane.scheduler(config | {"leaderElection": {"leaderElect": False}}))
    _seconds_to_bind(plane, "first")
    return extender


def _behind_volumes(
    outer: Rig, plane: ControlPlane, is_ours: bool, arrive: Callable[[ControlPlane, int], None]
) -> list[float]:
    with outer.nested() as rig:
        rig.callback(plane.clear)
        plane.create(*build.pool("a", NODES // 2, ips=30), *build.pool("b", NODES // 2, ips=30))
        plane.create(build.policy(build.unit("a", 2), build.unit("b")))
        _start(rig, plane, is_ours)
        return [arrive(plane, turn) or _seconds_to_bind(plane, f"other-{turn}") for turn in range(ROUNDS)]


def _behind_pending(outer: Rig, plane: ControlPlane, is_ours: bool) -> tuple[list[float], float]:
    """Ours wait at a cap, and stock's for CPU. Either way, a deletion has kube-scheduler try them all again."""
    with outer.nested() as rig:
        rig.callback(plane.clear)
        plane.create(*build.pool("a", NODES), build.policy(build.unit("a", 0)))
        plane.create(
            *build.pods("leaves", ROUNDS, cpu="1", on="a-0"),
            build.pod("stays", on="a-0"),
            *(build.pod(f"fills-{n}", on=f"a-{n}", cpu="1m") for n in range(1, NODES)),
        )
        extender = _start(rig, plane, is_ours)
        plane.create(*build.pods("stuck", PENDING, WEB, cpu="100m" if is_ours else "10"))
        until(lambda: all(one["status"].get("conditions") for one in plane.pods("stuck")), 300)
        seconds = []
        for turn in range(ROUNDS):
            time.sleep(11)  # past the longest back-off
            plane.delete(build.pod(f"leaves-{turn}"))
            seconds.append(_seconds_to_bind(plane, f"other-{turn}"))
        time.sleep(20)  # the last binding has them all tried once more
        before = cpu_seconds(extender) if extender else 0
        time.sleep(5)
        return seconds, (cpu_seconds(extender) - before) / 5 if extender else 0


def _behind_hidden(outer: Rig, plane: ControlPlane, release: WebhookRelease, is_ours: bool) -> list[float]:
    """They wait for a new node. Each retry of a hidden one ends in a write that kube-scheduler waits for."""
    with outer.nested() as rig:
        rig.callback(plane.clear)
        rig.callback(plane.call, "DELETE", f"/api/v1/namespaces/{release.name}/pods")
        plane.create(*build.pool("a", NODES), build.policy(build.unit("a")))
        plane.create(*build.pods("leaves", ROUNDS, cpu="1", on="a-0"))
        wiring = release.scheduler_config("") | {"extenders": []}
        if is_ours:
            port, (certificate, key) = free_port(), plane.certificate("webhook")
            flags = [f"--webhook-listen=127.0.0.1:{port}", f"--webhook-cert-file={certificate}"]
            flags += [f"--webhook-key-file={key}", f"--kubeconfig={plane.kubeconfig}"]
            config = yaml.safe_load(release.files["extender.yaml"])
            config["autoscaling"]["enabled"] = True
            extender = rig.enter_context(Extender(rig.folder, *flags, config=config)).ready()
            plane.create(registration := release.registration(port))
            rig.callback(plane.delete, registration)
            wiring = release.scheduler_config(extender.url)
        rig.enter_context(plane.scheduler(wiring | {"leaderElection": {"leaderElect": False}}))
        plane.create(*build.pods("stuck", HIDDEN, WEB, cpu="11", schedulerName=OURS))
        reason = "AwaitingNode" if is_ours else "Unschedulable"
        until(lambda: time.sleep(5) or all(reason in str(one["status"]) for one in plane.pods("stuck")), 300)
        time.sleep(30)  # for the stand-ins
        seconds = []
        for turn in range(ROUNDS):
            time.sleep(20)  # past the longest back-off
            plane.delete(build.pod(f"leaves-{turn}"))
            seconds.append(_seconds_to_bind(plane, f"other-{turn}", schedulerName=OURS))
        assert all(reason in str(one["status"]) for one in plane.pods("stuck"))
        return seconds


def _largest_requests(rig: Rig, section: Section) -> None:
    extender = rig.enter_context(Extender(rig.folder, "--demo", config={"shortlist": 0})).ready()
    room = MAX_BODY_BYTES - 2**12
    node = b'{"metadata":{"name":"cloud-3"},"padding":"%b"},' % (b"x" * 2**15)
    container = b'{"resources":{"requests":{"cpu":"1"}}},'
    bodies = {
        "256 MiB of padding": lambda: b'{"Pod":{},"NodeNames":["a"],"padding":"%b"}' % (b"x" * room),
        "256 MiB of nodes, all returned": lambda: (
            b'{"Pod":{},"Nodes":{"items":[%b]}}' % (node * (room // len(node)))[:-1]
        ),
        "A pod of 60,000 containers": lambda: (
            b'{"NodeNames":["a"],"Pod":{"spec":{"containers":[%b{}]}}}' % (container * 60_000)
        ),
        "120 MiB of empty nodes": lambda: b'{"Pod":{},"Nodes":{"items":[%b{}]}}' % (b"{}," * 40 * 2**20),
    }
    for name, make in bodies.items():
        body, started = make(), time.perf_counter()
        status = HTTP.request("POST", f"{extender.url}/filter", body=body).status
        seconds, peak = time.perf_counter() - started, resident_mb(extender, "VmHWM")
        section.rows.append([name, f"HTTP {status} in {seconds:.1f} s; peak so far {peak:.0f} MB", ""])
    section.at_most(
        "Peak memory under the largest requests, to the chart's limit",
        resident_mb(extender, "VmHWM") / CHART_LIMIT_MB,
        1,
    )


def run(rig: Rig) -> Section:
    section = Section("Seconds until an unrelated pod is bound", ["Behind", "Extender", "No extender"])
    plane = rig.enter_context(ControlPlane(Path(rig.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))))
    plane.install(POLICY_CRD)
    cases = {
        "100 pods with a preference that await volumes": _volumes(
            100, {"app": "db"}, affinity=build.prefers_apart({"app": "db"})
        ),
        "200 pods that await volumes, under a cap of 2": _volumes(200, WEB),
    }
    for name, arrive in cases.items():
        rig.say(name)
        ours, stock = (_behind_volumes(rig, plane, is_ours, arrive) for is_ours in (True, False))
        section.rows.append([name, spread(ours, ".2f"), spread(stock, ".2f")])
        section.at_most(f"Behind {name}: beyond stock", median(ours) - median(stock), 1, " s")
    rig.say("pending pods")
    (ours, idle), (stock, _) = (_behind_pending(rig, plane, is_ours) for is_ours in (True, False))
    section.rows.append([f"{PENDING:,} Pending pods, after a deletion", spread(ours, ".2f"), spread(stock, ".2f")])
    section.at_most(f"Behind {PENDING:,} Pending pods: our wait to stock's", ratio(ours, stock), 1.5)
    section.at_most("Our CPU beside them while nothing changes", 100 * idle, 2, "%")
    rig.say("hidden pods")
    release = WebhookRelease(plane, "hiding")
    ours, stock = (_behind_hidden(rig, plane, release, is_ours) for is_ours in (True, False))
    section.rows.append([f"{HIDDEN:,} pods that wait for an autoscaler", spread(ours, ".2f"), spread(stock, ".2f")])
    _largest_requests(rig, section)
    return section
