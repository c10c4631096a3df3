"""The rules and scorers that belong to no feature."""

from extender.scheduling.plugin import Plugin
from extender.scheduling.rules.nominated import HeldRoom
from extender.scheduling.rules.spot_notice import NoSpotNotice
from extender.scheduling.rules.unknown import NoBindingInDoubt, ReadPolicies, SeenNode
from extender.scheduling.scorers.devices import StrandedDevices
from extender.scheduling.scorers.images import Crowding, ImageLocality
from extender.scheduling.scorers.kubelet import KubeletRejections
from extender.scheduling.scorers.node_affinity import NodeAffinity
from extender.scheduling.scorers.pod_affinity import InterPodAffinity
from extender.scheduling.scorers.replicas import ReplicaSpread
from extender.scheduling.scorers.retries import FailedTries
from extender.scheduling.scorers.taints import TaintToleration
from extender.scheduling.scorers.topology_spread import SpreadUnlessPacked


class CorePlugin(Plugin):
    rules = NoBindingInDoubt, ReadPolicies, SeenNode, HeldRoom, NoSpotNotice
    scorers = (
        *(TaintToleration, NodeAffinity, SpreadUnlessPacked, InterPodAffinity, ImageLocality, Crowding),
        *(KubeletRejections, FailedTries, ReplicaSpread, StrandedDevices),
    )
