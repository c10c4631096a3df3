"""The CRD of ClusterResourcePolicy, made from that of ResourcePolicy."""

import json

import yaml

from extender.kube.resources import CLUSTER_POLICIES

_SELECTOR = "Only in a ClusterResourcePolicy. Empty selects all namespaces but the system's, which must be named."


def cluster_crd(namespaced):
    crd, kind = yaml.safe_load(namespaced), CLUSTER_POLICIES.kind
    names = {"kind": kind, "listKind": f"{kind}List", "plural": CLUSTER_POLICIES.plural, "singular": kind.lower()}
    crd["metadata"]["name"] = str(CLUSTER_POLICIES)
    crd["spec"] |= {"group": CLUSTER_POLICIES.group, "scope": "Cluster", "names": names}
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    labels = {"type": "object", "additionalProperties": {"type": "string"}}
    parts = {
        "matchLabels": labels,
        "matchExpressions": fields["matchExpressions"] | {"description": "Further demands."},
    }
    # A key that was pruned would leave a selector of every namespace. Kept, it makes the policy invalid.
    fields["namespaceSelector"] = {
        "description": _SELECTOR,
        "type": "object",
        "properties": parts,
        "x-kubernetes-preserve-unknown-fields": True,
    }
    plain = json.loads(json.dumps(crd))  # with no anchors
    return "# Made from resourcepolicies.yaml by `make manifests`.\n" + yaml.safe_dump(
        plain, sort_keys=False, width=118, allow_unicode=True
    )
