"""The `extender` command. Each tool is imported when it is called, so that `serve` carries none of them."""

import logging
import re
import socket
import sys
import time
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer
import uvloop
import yaml

from extender.app import service
from extender.app.agent import agent
from extender.app.command_line import Kubeconfig, LogLevel, log_as_a_service, named, new_app, run
from extender.app.leftovers import clean_up, other_installations
from extender.app.pod_marks import unmark_pods
from extender.app.replica import Lease
from extender.base.documents import validated
from extender.base.errors import InputError
from extender.base.escapes import printable
from extender.features.load.config import LoadConfig, PrometheusConfig
from extender.features.registry import Config, new_cluster, read_config, with_prices_of, with_profiles_of
from extender.kube.client import connect
from extender.runtime.prometheus import PrometheusError
from extender.server.listeners import Address, Tls
from extender.server.scheduler_config import scheduler_config
from extender.state import DEFAULT_SCHEDULER
from extender.tools.manifests import DEMO_CLUSTER, DEMO_SCENARIOS

app = new_app()
_file, _object = partial(named, "FILE"), partial(named, "NAMESPACE/NAME")

Context = Annotated[str | None, named("NAME", "A context of the kubeconfig. Default: its current one.")]
ClusterFiles = Annotated[list[Path] | None, named("FILE...", "Read the cluster from manifests.", "--cluster")]
Demo = Annotated[bool, typer.Option("--demo", help="Use the bundled demo.")]
ConfigFile = Annotated[Path | None, _file("An ExtenderConfiguration.", "--config")]
SchedulerConfigFile = Annotated[Path | None, _file("A KubeSchedulerConfiguration to score by.", "--scheduler-config")]
Output = Annotated[Path | None, _file("YAML, or JSON if it ends in .json. Default: print YAML.", "--output", "-o")]
PriceList = Annotated[Path | None, _file("A CSV file of prices by instance type.", "--prices")]
PrometheusUrl = Annotated[str | None, named("URL", "Read the past, and OpenCost's prices, here.", "--prometheus")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def _config(path: Path | None) -> Config:
    return read_config(path) if path else Config()


def _scored_as(path: Path | None, config: Config) -> Config:
    return with_profiles_of(config, path) if path else config


def _asking(url: str | None, config: Config) -> Config:
    if url is None:
        return config
    named = validated({"url": url if "://" in url else f"http://{url}"}, PrometheusConfig, Path("--prometheus"))
    return config.changed(LoadConfig, prometheus=config.load.prometheus.model_copy(update={"url": named.url}))


def _cluster_files(kubeconfig: Path | None, context: str | None, files: list[Path] | None, demo: bool) -> list[Path]:
    if bool(kubeconfig) + bool(files) + demo > 1:
        raise InputError("give only one of --kubeconfig, --cluster and --demo")
    if context is not None and (files or demo):
        raise InputError("--context names a live cluster, so it does not go with --cluster or --demo")
    return [DEMO_CLUSTER] if demo else files or []


def _tls(certificate: Path | None, key: Path | None, client_ca: Path | None, flags: str) -> Tls | None:
    if certificate and key:
        return Tls(certificate, key, client_ca)
    if certificate or key or client_ca:
        raise InputError(f"{flags} are both required")
    return None


def _namespaced(kind: str, text: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not namespace or not name or "/" in name:
        raise InputError(f"expected a {kind} as NAMESPACE/NAME, got {text!r}")
    return namespace, name


def _lease(follow: str | None, elect: str | None, hostname: str | None) -> Lease | None:
    if follow and elect:
        raise InputError("give only one of --follow-lease and --leader-elect")
    if not (text := follow or elect):
        return None
    return Lease(*_namespaced("Lease", text), hostname or socket.gethostname(), is_ours=bool(elect))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("scheduler-extender"))
        raise typer.Exit


@app.callback()
def extender(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A kube-scheduler extender for free IPs, real load, cached data and ordered node pools."""


@app.command()
def serve(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    files: ClusterFiles = None,
    demo: Demo = False,
    config: ConfigFile = None,
    profiles: SchedulerConfigFile = None,
    prices: PriceList = None,
    listen: Annotated[str, typer.Option(help="Address of the verbs.")] = "127.0.0.1:8888",
    status_listen: Annotated[str, typer.Option(help="Address of health checks and metrics.")] = "127.0.0.1:8889",
    tls_cert_file: Annotated[Path | None, _file("Serve the verbs over TLS.")] = None,
    tls_key_file: Annotated[Path | None, _file("The key of --tls-cert-file.")] = None,
    client_ca_file: Annotated[Path | None, _file("Require client certificates signed by this authority.")] = None,
    insecure_listen: Annotated[
        bool, typer.Option("--insecure-listen", help="Let anyone who reaches --listen bind pods.")
    ] = False,
    webhook_listen: Annotated[str | None, typer.Option(help="Serve the admission webhook here.")] = None,
    webhook_cert_file: Annotated[Path | None, _file("The webhook's certificate.")] = None,
    webhook_key_file: Annotated[Path | None, _file("The key of --webhook-cert-file.")] = None,
    follow_lease: Annotated[
        str | None, _object("Place pods and run controllers while this host holds the Lease.")
    ] = None,
    leader_elect: Annotated[str | None, _object("Compete for this Lease; only its holder answers.")] = None,
    hostname: Annotated[str | None, typer.Option(help="Our name in a Lease. Default: the host name.")] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Only judge what other schedulers do; answer no call, and change nothing.")
    ] = False,
    shadow_summary: Annotated[str | None, _object("Keep the summary in this ConfigMap, which must exist.")] = None,
    log_level: Annotated[LogLevel, typer.Option(help="debug logs every decision.")] = "info",
) -> None:
    """Answer kube-scheduler's filter, prioritize, preempt and bind calls."""
    log_as_a_service(log_level)
    address = Address.parse(listen, "--listen")
    tls = _tls(tls_cert_file, tls_key_file, client_ca_file, "--tls-cert-file and --tls-key-file")
    if not (address.is_loopback or client_ca_file or insecure_listen):
        raise InputError(
            f"--listen {listen} is not loopback, and /bind can place any pod: require client certificates "
            "(--tls-cert-file, --tls-key-file, --client-ca-file), or pass --insecure-listen"
        )
    webhook_tls = _tls(webhook_cert_file, webhook_key_file, None, "--webhook-cert-file and --webhook-key-file")
    if bool(webhook_listen) != bool(webhook_tls):
        raise InputError("--webhook-listen, --webhook-cert-file and --webhook-key-file go together")
    options = service.Options(
        config=with_prices_of(_scored_as(profiles, _config(config)), prices),
        kubeconfig=kubeconfig,
        context=context,
        files=_cluster_files(kubeconfig, context, files, demo),
        listen=address,
        tls=tls,
        status_listen=Address.parse(status_listen, "--status-listen"),
        webhook=(Address.parse(webhook_listen or "", "--webhook-listen"), webhook_tls) if webhook_tls else None,
        lease=_lease(follow_lease, leader_elect, hostname),
        is_shadow=shadow,
        summary_at=None if shadow_summary is None else _namespaced("ConfigMap", shadow_summary),
    )
    if options.summary_at and not shadow:
        raise InputError("--shadow-summary goes with --shadow")
    if shadow and (options.lease or options.files or options.webhook):
        raise InputError("--shadow watches a live cluster, and takes no Lease, webhook, --cluster or --demo")
    if options.lease and options.files:
        raise InputError("a Lease needs a live cluster, not --cluster or --demo")
    uvloop.run(service.serve(options))


app.command()(agent)


@app.command("check-config")
def check_config(file: Annotated[Path, typer.Argument(help="An ExtenderConfiguration.")]) -> None:
    """Check a config as the service would at its start. Exits with 2 if it is not valid."""
    read_config(file)
    print(printable(f"{file} is valid"))


@app.command("scheduler-config")
def print_scheduler_config(
    url: Annotated[str, typer.Option(help="Where kube-scheduler reaches the verbs.")] = "http://127.0.0.1:8888",
    scheduler_name: Annotated[str, typer.Option(help="The name that pods ask for.")] = DEFAULT_SCHEDULER,
    lease_namespace: Annotated[str, typer.Option(help="Where a second scheduler keeps its Lease.")] = "kube-system",
    ignorable: Annotated[
        bool, typer.Option("--ignorable", help="Schedule without our rules while we are down; drops the bind verb.")
    ] = False,
    kubeconfig: Annotated[Path | None, _file("kube-scheduler's own kubeconfig, on its host.")] = None,
    ca_file: Annotated[Path | None, _file("For an https URL: the authority of our certificate.")] = None,
    cert_file: Annotated[Path | None, _file("For an https URL: kube-scheduler's client certificate.")] = None,
    key_file: Annotated[Path | None, _file("The key of --cert-file.")] = None,
) -> None:
    """Print the KubeSchedulerConfiguration that wires the extender in."""
    if not url.startswith(("http://", "https://")):
        raise InputError(f"--url: expected a URL such as http://127.0.0.1:8888, got {url!r}")
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", scheduler_name):
        raise InputError(f"--scheduler-name: expected lower-case letters, digits and dashes, got {scheduler_name!r}")
    files = {"caFile": ca_file, "certFile": cert_file, "keyFile": key_file}
    tls_files = {key: path for key, path in files.items() if path}
    if tls_files and not ca_file:
        raise InputError("--ca-file is required with a client certificate, or kube-scheduler would trust any server")
    wiring = scheduler_config(url, scheduler_name, lease_namespace, ignorable, kubeconfig, tls_files)
    print(yaml.safe_dump(wiring, sort_keys=False), end="")


@app.command("clean-up")
def remove_leftovers(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    scheduler_name: Annotated[str, typer.Option(help="The schedulerName in its config.")] = "scheduler-extender",
    namespace: Annotated[str | None, typer.Option(help="Of the stand-ins. By default, any.")] = None,
    keep_autoscaling: Annotated[bool, typer.Option("--keep-autoscaling", help="It is still switched on.")] = False,
    keep_conditions: Annotated[bool, typer.Option("--keep-conditions", help="ip.publish is still on.")] = False,
    keep_consolidation: Annotated[bool, typer.Option("--keep-consolidation", help="It is still switched on.")] = False,
    keep_overcommit: Annotated[bool, typer.Option("--keep-overcommit", help="It is still switched on.")] = False,
    pods: Annotated[
        bool, typer.Option("--pods", help="It no longer schedules, so take its marks and deletion costs off pods too.")
    ] = False,
) -> None:
    """Undo an extender's open moves, and remove its stand-ins, taints, node annotations, conditions and offers."""
    staying = {"autoscaling": {"enabled": keep_autoscaling, "namespace": namespace}, "ip": {"publish": keep_conditions}}
    staying["overcommit"] = {"enabled": keep_overcommit}
    packing = {
        "load": {"strategy": "pack"},
        "rebalance": {"consolidate": {"enabled": keep_consolidation}, "replaceFirst": False},
    }
    config = Config.model_validate({"schedulerName": scheduler_name or None} | staying | packing)

    async def remove() -> tuple[list[str], list[str]]:
        async with connect(kubeconfig, context) as client:
            removed = await clean_up(cluster := new_cluster(config), client)
            if pods and (count := await unmark_pods(client, scheduler_name or DEFAULT_SCHEDULER)):
                removed.append(f"the marks of {count:,} pod(s)")
            return removed, await other_installations(cluster, client)

    removed, others = uvloop.run(remove())
    print("\n".join(printable(f"removed {one}") for one in removed) or f"nothing of {scheduler_name} is left")
    for name in others:
        print(f"another installation has marks here; if it is gone too, pass --scheduler-name {name}")


def _print_json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    sys.stdout.buffer.write(printable(text, keep="\n").encode() + b"\n")  # the escapes are JSON's own


def _save(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


@app.command("shadow-summary")
def print_shadow_summary(
    url: Annotated[str, typer.Option(help="The --listen address of `serve --shadow`.")] = "http://127.0.0.1:8888",
    as_json: AsJson = False,
) -> None:
    """Print what shadow mode has seen, by rule and by workload."""
    from extender.tools.shadow.port import fetch_summary
    from extender.tools.shadow.terminal import print_summary

    (_print_json if as_json else print_summary)(uvloop.run(fetch_summary(url)))


def _given_or_installed(config: Path | None, kubeconfig: Path | None, context: str | None) -> Config:
    from extender.tools.explain import installed

    installed.log.setLevel(logging.INFO)
    return _config(config) if config else uvloop.run(installed.installed_config(kubeconfig, context))


@app.command()
def explain(
    pod: Annotated[
        str, typer.Argument(help="NAME, NAMESPACE/NAME, or a file with a pod or a workload. Put it before --cluster.")
    ],
    is_node: Annotated[
        bool, typer.Option("--node", help="The name is a node's: say why it and its pods stay.")
    ] = False,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Default: default.")] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    files: ClusterFiles = None,
    demo: Demo = False,
    config: ConfigFile = None,
    profiles: SchedulerConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Say where a pod would go and why, or what keeps it Pending. Writes nothing."""
    from extender.tools.explain import explanation, node, subject
    from extender.tools.explain.terminal import print_explanation, print_node

    files = _cluster_files(kubeconfig, context, files, demo)
    cluster = new_cluster(
        _scored_as(profiles, _config(config) if files else _given_or_installed(config, kubeconfig, context))
    )
    if is_node:
        found = (
            node.from_files(cluster, files, pod)
            if files
            else uvloop.run(node.from_live(cluster, kubeconfig, context, pod))
        )
        (_print_json if as_json else print_node)(found)
        return
    if files:
        source = subject.from_files(cluster, files, pod, namespace)
    else:
        source = uvloop.run(subject.from_live(cluster, kubeconfig, pod, namespace, context))
    (_print_json if as_json else print_explanation)(explanation.explain(cluster, source, time.time()))


@app.command()
def doctor(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    files: ClusterFiles = None,
    demo: Demo = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Say what is detected and why, what is missing, and how to fix it. Writes nothing. Exits with 1 on a problem."""
    from extender.tools.doctor.examination import examine_files, examine_live
    from extender.tools.doctor.findings import Shell
    from extender.tools.doctor.terminal import print_report
    from extender.tools.explain.installed import mounted_config

    files = _cluster_files(kubeconfig, context, files, demo)
    flags = [f"--config={config.absolute()}"] if config else []
    shell = Shell(kubeconfig, context, own_flags=(*flags, *(f"--cluster={file.absolute()}" for file in files)))
    for source in ("extender.base.problems", "extender.runtime.caches", "extender.features.load"):
        logging.getLogger(source).setLevel(logging.ERROR)  # their warnings are among the findings
    if files:
        report = examine_files(_config(config), files, shell)
    else:
        report = uvloop.run(examine_live(_config(config) if config else mounted_config(kubeconfig, context), shell))
    (_print_json if as_json else print_report)(report)
    raise typer.Exit(int(report.problems > 0))


@app.command("snapshot")
def save_snapshot(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    config: ConfigFile = None,
    output: Output = None,
    prometheus: PrometheusUrl = None,
    anonymise: Annotated[bool, typer.Option("--anonymise", "--anonymize", help="Replace every name.")] = False,
) -> None:
    """Save what --cluster reads from a live cluster, with no environment values or secrets."""
    from extender.tools.snapshot.anonymise import anonymised
    from extender.tools.snapshot.snapshot import snapshot

    chosen = _asking(prometheus, _given_or_installed(config, kubeconfig, context))
    manifests = uvloop.run(snapshot(kubeconfig, chosen, context))
    manifests = anonymised(manifests) if anonymise else manifests
    if output and output.suffix.lower() == ".json":
        content = printable(msgspec.json.encode(manifests).decode()).encode()
    else:
        content = yaml.dump(manifests, Dumper=yaml.CSafeDumper, sort_keys=False, encoding="utf-8")
    if output:
        _save(output, content)
    else:
        sys.stdout.buffer.write(content)


@app.command()
def recommend(
    namespaces: Annotated[
        list[str] | None, named("NAME", "Only this one; repeat it for more.", "--namespace", "-n")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    files: ClusterFiles = None,
    config: ConfigFile = None,
    prometheus: PrometheusUrl = None,
    prices: PriceList = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    patch: Annotated[
        Literal["kubectl", "kustomize"] | None, typer.Option(help="Print patches: kubectl or kustomize.")
    ] = None,
) -> None:
    """List each container's request, use and target, and the saving a month, largest first. Writes nothing."""
    from extender.tools.doctor.findings import Shell
    from extender.tools.recommend import advice, output, patches, sources

    if as_json + as_csv + bool(patch) > 1:
        raise InputError("give only one of --json, --csv and --patch")
    if files := _cluster_files(kubeconfig, context, files, False):
        if prometheus or patch:
            raise InputError("--prometheus and --patch need a live cluster, so they do not go with --cluster")
        cluster, manifests = sources.read_files(with_prices_of(_config(config), prices), files)
    else:
        chosen = _asking(prometheus, _given_or_installed(config, kubeconfig, context))
        cluster = new_cluster(with_prices_of(chosen, prices))
        manifests = uvloop.run(sources.read_live(cluster, kubeconfig, context, namespaces or ()))
    listing = advice.listing_of(cluster, manifests, namespaces or ())
    if as_json:
        _print_json(listing)
    elif as_csv:
        sys.stdout.buffer.write(output.as_csv(listing).encode())
    elif patch == "kubectl":
        print(
            patches.for_kubectl(patches.patches_for(listing, manifests, namespaces or ()), Shell(kubeconfig, context)),
            end="",
        )
    elif patch:
        print(patches.for_kustomize(patches.patches_for(listing, manifests, namespaces or ()), manifests), end="")
    else:
        output.print_listing(listing)


@app.command()
def simulate(
    scenario: Annotated[Path | None, typer.Argument(help=f"A file, or one of: {', '.join(DEMO_SCENARIOS)}.")] = None,
    demo: Demo = False,
    files: ClusterFiles = None,
    config: ConfigFile = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, help="One seed gives one result.")] = 1,
    as_json: AsJson = False,
    report: Annotated[Path | None, _file("Also write an HTML report.")] = None,
    prices: PriceList = None,
    pilot: Annotated[
        list[str] | None, named("NAME", "Only this one comes through us; repeat it for more.", "--namespace", "-n")
    ] = None,
) -> None:
    """Run a workload under stock scheduling, Koordinator's load formula and this extender."""
    from extender.tools.simulate.compare import read_setting
    from extender.tools.simulate.report.terminal import compare_with_progress, print_table

    if (demo and scenario) or not (demo or scenario or files):
        raise InputError("give a scenario or --demo, or --cluster alone to place its pods afresh")
    if report and not find_spec("matplotlib"):
        raise InputError("--report needs matplotlib, which the image leaves out; run it from a pip install")
    scenario = DEMO_SCENARIOS["demo"] if demo else scenario
    setting = read_setting(scenario, files or [], _config(config) if config else None, prices, pilot or ())
    comparison = compare_with_progress(setting, seed)
    if as_json:
        _print_json(comparison.as_json())
    else:
        print_table(comparison)
    if report:
        from extender.tools.simulate.report.page import as_html  # matplotlib takes a second and 30 MB

        _save(report, as_html(comparison).encode())


def _one_file_a_flag(arguments: list[str]) -> Iterator[str]:
    """Spells `--cluster a b` as `--cluster a --cluster b`, the only form that the parser knows."""
    flag, values = "", 0
    for argument in arguments:
        if argument.startswith("-"):
            flag, values = argument.partition("=")[0], int("=" in argument)
        else:
            if flag == "--cluster" and values:
                yield flag
            values += 1
        yield argument


def main() -> None:
    run(app, list(_one_file_a_flag(sys.argv[1:])), PrometheusError)
