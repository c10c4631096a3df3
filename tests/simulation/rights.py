"""Whether a replica's calls are within the permissions that its config is said to need."""

from extender.features.permissions import WEBHOOK, facts_of
from extender.features.registry import PERMISSIONS


def _grants(permission, own_namespace, verb, group, plural, subresource, namespace, name):
    resource = permission.resource
    return (
        verb in permission.verbs.split()
        and (group, plural, subresource) == (resource.group, resource.plural, permission.subresource)
        and (not permission.names or name in permission.names)
        and (not permission.is_namespaced or namespace == own_namespace)
    )


def _is_the_charts_own(config, verb, _group, plural, _subresource, namespace, name):
    """The replicas' Lease, and the ConfigMap that owns the stand-ins."""
    is_owner = (verb, plural, name) == ("get", "configmaps", f"{config.installation}-stand-ins")
    return is_owner or (plural, namespace) == ("leases", "default")


def not_permitted(story):
    config, facts = story.config, facts_of(story.config) | ({WEBHOOK} if story.has_webhook else set())
    needed, namespace = [one for one in PERMISSIONS if one.is_needed(facts)], config.autoscaling.namespace or "default"
    rights = (right for right in story.api.rights_used if not _is_the_charts_own(config, *right))
    return {right for right in rights if not any(_grants(one, namespace, *right) for one in needed)}
