"""The rules and scorers that belong to no feature."""

from extender.scheduling.plugin import Plugin
from extender.scheduling.rules.nominated import HeldRoom
from extender.scheduling.rules.unknown import NoBindingInDoubt, ReadPolicies, SeenNode
from extender.scheduling.scorers.devices import StrandedDevices
from extender.scheduling.scorers.retries import FailedTries
from extender.scheduling.scorers.spread import ReplicaSpread
from extender.scheduling.scorers.taints import SoftTaints


class CorePlugin(Plugin):
    rules = NoBindingInDoubt, ReadPolicies, SeenNode, HeldRoom
    scorers = SoftTaints, FailedTries, ReplicaSpread, StrandedDevices
