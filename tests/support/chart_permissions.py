"""The features' permissions, as the file from which the chart makes its roles."""

import json
import re

from extender.features.permissions import facts_of
from extender.features.registry import PERMISSIONS, Config


def _entry(one):
    resource = "/".join(filter(None, (one.resource.plural, one.subresource)))
    rule = {"apiGroups": [one.resource.group], "resources": [resource], "verbs": one.verbs.split()}
    rule |= {"resourceNames": one.names} if one.names else {}
    return {"rule": rule, "when": one.when, "unless": one.obstacles, "isNamespaced": one.is_namespaced}


def permissions_file():
    conditions = " ".join(fact for one in PERMISSIONS for fact in (*one.when, *one.unless))
    keys = sorted(key for key in set(re.findall(r"([\w.]+)=", conditions)) if not key.startswith("serve."))
    usual = [fact.split("=", 1) for fact in sorted(facts_of(Config()))]
    defaults = {key: [value for its_key, value in usual if its_key == key] for key in keys}
    lines = ["# Made from the features' permissions by `make manifests`.", f"defaults: {json.dumps(defaults)}"]
    return "\n".join([*lines, "permissions:", *(f"  - {json.dumps(_entry(one))}" for one in PERMISSIONS), ""])
