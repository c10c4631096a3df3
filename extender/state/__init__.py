"""The model of the cluster, which informers keep current. It does no I/O. Its main names are here."""

from extender.state.cluster import Cluster
from extender.state.config import RESOURCES, UsageConfig
from extender.state.nodes.nodes import HOSTNAME_LABEL, NO_LIMIT, ZONE_LABEL, Nodes
from extender.state.nodes.rows import UNKNOWN
from extender.state.pods.pods import Pod, Workload, reduce_pod
from extender.state.pods.resources import Load
from extender.state.reservations.reservations import LIKELY, Reservation
from extender.state.units.policy import Policy, PolicyUnit
