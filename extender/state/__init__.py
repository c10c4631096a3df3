"""The model of the cluster, which informers keep current. It does no I/O. Its main names are here."""

from extender.state.cluster import Cluster
from extender.state.config import DEFAULT_SCHEDULER, RESOURCES, SAMPLED_SUFFIX, CoreConfig, Measured, UsageConfig
from extender.state.nodes.nodes import HOSTNAME_LABEL, NO_LIMIT, VIRTUAL_TAINT, ZONE_LABEL, Nodes
from extender.state.nodes.rows import UNKNOWN
from extender.state.pods.pods import IGNORE_LABEL, STAND_IN, Pod, Workload, reduce_pod
from extender.state.pods.resources import Load
from extender.state.reservations.reservations import LIKELY, POSSIBLE, Reservation, Reserved, Stage
from extender.state.schedulers import CHARTS_SCHEDULER, profiles_of
from extender.state.units.inventory import compute_class
from extender.state.units.policy import Policy, PolicyUnit, as_bound, wanted_annotations
from extender.state.units.policy_spec import Unit
from extender.state.usage.readings import Reading, from_node_metrics, load_of_pod, record
from extender.state.usage.usage import UsageColumns
from extender.state.volumes.pvcs import pvcs_of, reach_of
