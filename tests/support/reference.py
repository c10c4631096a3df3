"""Makes docs/reference.md from the code. With --check, it only fails if that file is stale."""

import inspect
import json
import re
import sys
from enum import Enum
from importlib import import_module
from typing import Literal, get_args, get_origin

import durationpy
import msgspec
import typer
import yaml
from prometheus_client.metrics import MetricWrapperBase

from extender.app.cli import app
from extender.base.documents import Model
from extender.base.values import seconds
from extender.features.permissions import SHADOW, WEBHOOK
from extender.features.registry import PERMISSIONS, Config
from extender.runtime.metrics import SCRAPED
from extender.scheduling.status import STATUSES
from extender.tools.doctor.findings import Report
from extender.tools.explain.explanation import Explanation
from extender.tools.explain.node import NodeExplanation
from extender.tools.recommend.advice import Listing
from extender.tools.shadow.ledger import Summary
from extender.tools.simulate.savings.savings import Savings
from extender.tools.simulate.scenario.scenario import Scenario
from tests.support.processes import ROOT

REFERENCE = ROOT / "docs/reference.md"
_CHART = ROOT / "deploy/chart"


def _table(head, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def _code(*words):
    return ", ".join(f"`{word}`" for word in words)


def _sentences(*parts):
    return " ".join(part[0].upper() + part[1:].removesuffix(".") + "." for part in parts if part)


def _value(value):
    """As it would be typed in YAML."""
    if value is None:
        return ""
    text = yaml.safe_dump([json.loads(json.dumps(value))], default_flow_style=True, width=1000, sort_keys=False)
    return _code(text.strip()[1:-1])


def _parts(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _choices(field):
    parts = list(_parts(field.annotation))
    values = [value for part in parts if get_origin(part) is Literal for value in get_args(part)]
    kind = "keys" if get_origin(field.annotation) is dict else "values"
    return f"its {kind} are {_code(*values)}" if len(values) > 1 else ""


def _default(model, name):
    field = model.model_fields[name]
    if field.is_required():
        return "Required"
    value = field.get_default(call_default_factory=True)
    if value is not None and any(getattr(note, "func", None) is seconds for note in field.metadata):
        return _code(durationpy.to_str(durationpy.from_str(f"{value}s")) if value else "0s")
    if isinstance(value, tuple):
        value = [one.model_dump(by_alias=True) if isinstance(one, Model) else one for one in value]
    return _value(value)


def _comment(model, name):
    """The one that ends the field's first line."""
    owner = next(one for one in model.__mro__ if name in inspect.get_annotations(one))
    found = re.search(rf"^    {name}: .*?  # (.*)$", inspect.getsource(owner), re.MULTILINE)
    return found[1] if found else ""


def _config_keys(model, path=""):
    for name, field in model.model_fields.items():
        if isinstance(field.default, Model):
            yield from _config_keys(field.annotation, f"{path}{field.alias}.")
        else:
            yield _code(path + field.alias), _default(model, name), _sentences(_comment(model, name), _choices(field))


def _scenario_keys(model, path=""):
    for name, field in model.model_fields.items():
        inner = next((one for one in _parts(field.annotation) if inspect.isclass(one) and issubclass(one, Model)), None)
        if inner is Config:
            yield _code(path + field.alias), "", "The keys of the [config](#config)."
        elif inner:
            is_list = tuple in map(get_origin, _parts(field.annotation))
            yield from _scenario_keys(inner, path + field.alias + "[]" * is_list + ".")
        elif name != "manifest":  # the reader fills it in
            yield _code(path + field.alias), _default(model, name), _sentences(_choices(field))


def _chart_values():
    text = (_CHART / "values.yaml").read_text()
    lines = text.splitlines()

    def rows(node, values, path, notes):
        for key, inner in node.value:
            first = last = key.start_mark.line
            while first and lines[first - 1].lstrip().startswith("#"):
                first -= 1
            above = " ".join(line.lstrip(" #") for line in lines[first:last])
            if isinstance(inner, yaml.MappingNode) and not inner.flow_style:
                yield from rows(inner, values[key.value], f"{path}{key.value}.", [*notes, above])
            else:
                beside = lines[last].partition("  # ")[2]
                is_literal = re.match(r"(?!default)\w+:", beside)
                meaning = _sentences(*notes, above, _code(beside) if is_literal else beside).replace("<", "&lt;")
                yield _code(path + key.value), _value(values[key.value]), meaning
            notes = []  # what is said of a section stands with its first key

    return rows(yaml.compose(text), yaml.safe_load(text), "", [])


def _flag(parameter):
    names = parameter.opts if parameter.param_type_name == "option" else [parameter.name.upper()]
    spelled = " ".join(filter(None, [", ".join(names), parameter.metavar]))
    default = parameter.default
    if isinstance(default, Enum):
        return _code(spelled), _code(default.value), f"{_code(*type(default))}; {parameter.help}"
    return _code(spelled), _code(default) if default and isinstance(default, str | int) else "", parameter.help


def _commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"### `extender {name}`"
        yield command.help
        yield _table(["Argument or flag", "Default", "Meaning"], map(_flag, command.params))


def _metrics():
    for file in sorted((ROOT / "extender").rglob("metrics.py")):
        module = import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))
        for one in vars(module).values():
            if isinstance(one, MetricWrapperBase):
                (family,) = one.describe()
                name = family.name + "_total" * (family.type == "counter")
                yield _code(name), family.type, _code(*one._labelnames), family.documentation
    for one in SCRAPED:
        yield _code(one.name), "gauge", _code(*one.labels), one.meaning


def _facts(facts):
    flags = {SHADOW: "--shadow", WEBHOOK: "--webhook-listen"}
    return [" or ".join(_code(flags.get(one, one)) for one in fact.split("|")) for fact in facts]


def _right(one):
    resource = ".".join(filter(None, (one.resource.plural, one.resource.group)))
    what = _code("/".join(filter(None, (resource, one.subresource))))
    what += f" named {_code(*one.names)}" * bool(one.names) + " in the stand-ins' namespace" * one.is_namespaced
    conditions = " and ".join(_facts(one.when)), " or ".join(_facts(one.obstacles))
    return _code(*one.verbs.split()), what, one.purpose, *conditions


def _policy_fields(schema, path=""):
    for key, field in schema.get("properties", {}).items():
        inner = field.get("items", field)
        values = f"its values are {_code(*inner['enum'])}" if "enum" in inner else ""
        meaning = " ".join(filter(None, [field.get("description"), _sentences(values)]))
        yield _code(path + key), field.get("type", ""), meaning
        yield from _policy_fields(inner, path + key + "[]" * ("items" in field) + ".")


def _policy():
    (version,) = yaml.safe_load((_CHART / "crds/clusterresourcepolicies.yaml").read_text())["spec"]["versions"]
    fields = version["schema"]["openAPIV3Schema"]["properties"]
    return [row for part in ("spec", "status") for row in _policy_fields(fields[part], f"{part}.")]


def _json_keys(command, struct):
    def rows(struct, path):
        fields = msgspec.structs.fields(struct)
        yield _code(command), _code(path) if path else "The top", _code(*(one.encode_name for one in fields))
        for field in fields:
            for inner in _parts(field.type):
                if hasattr(inner, "__struct_fields__"):
                    yield from rows(inner, f"{path}.{field.encode_name}" + "[]" * (get_origin(field.type) is list))

    return rows(struct, "")


def reference():
    outputs = {"explain": Explanation, "explain --node": NodeExplanation, "doctor": Report, "shadow-summary": Summary}
    outputs |= {"recommend": Listing, "simulate, under savings": Savings}
    alerts = re.findall(r"- alert: (\w+)", (_CHART / "templates/monitoring.yaml").read_text())
    sections = {
        "Config": [
            "`--config FILE` takes YAML or JSON, and is read once, at the start. In the chart, these keys go under "
            "`config`.\nEvery key is optional, and an unknown or repeated one is refused. Durations are written as in "
            "Go, such as `1h30m`.",
            _table(["Key", "Default", "Meaning"], _config_keys(Config)),
        ],
        "Chart values": [_table(["Value", "Default", "Meaning"], _chart_values())],
        "Commands": ["`extender --version` prints the version, and every command takes `--help`.", *_commands()],
        "JSON output": [
            "These are the keys that `--json` prints. [Tools](tools.md#figures) has those of `simulate`.",
            _table(["Command", "Object", "Keys"], (row for one in outputs.items() for row in _json_keys(*one))),
        ],
        "Metrics": [
            _table(["Metric", "Type", "Labels", "Meaning"], sorted(_metrics())),
            f"The chart's [alerts](../deploy/chart/templates/monitoring.yaml) are {_code(*alerts)}.",
        ],
        "Rejection reasons": [
            "kube-scheduler counts these phrases into a Pending pod's event. The rule is also a label of the metrics.",
            _table(["Rule", "Reason"], sorted({(_code(one.rule), _code(one.reason)) for one in STATUSES.values()})),
        ],
        "RBAC": [
            "The chart grants these as the config needs them, beside the rights for the Lease and for kube-scheduler.",
            _table(["Verbs", "Resource", "For", "Only with", "Not with"], map(_right, PERMISSIONS)),
        ],
        "ResourcePolicy fields": [_table(["Field", "Type", "Meaning"], _policy())],
        "Scenario keys": [
            "[scenario.yaml](scenario.yaml) shows them in use, and says what they mean.",
            _table(["Key", "Default", "Notes"], _scenario_keys(Scenario)),
        ],
    }
    blocks = ["# Reference", "`make manifests` generates this page from the code, so do not edit it."]
    blocks.append("\n".join(f"- [{title}](#{title.lower().replace(' ', '-')})" for title in sections))
    for title, parts in sections.items():
        blocks += [f"## {title}", *parts]
    return "\n\n".join(blocks) + "\n"


def documented_config():
    """The keys and defaults on the page, as the text of a config file."""
    section = REFERENCE.read_text().split("\n## Config\n")[1].partition("\n## ")[0]
    config = {}
    for path, default in re.findall(r"^\| `([\w.]+)` \| (?:`(.*?)`)? \|", section, re.MULTILINE):
        *parents, key = path.split(".")
        keys = config
        for parent in parents:
            keys = keys.setdefault(parent, {})
        keys[key] = yaml.safe_load(default)
    return yaml.safe_dump(config)


if __name__ == "__main__":
    if "--check" not in sys.argv:
        REFERENCE.write_text(reference())
    elif REFERENCE.read_text() != reference():
        sys.exit("docs/reference.md is stale; run `make manifests`")
