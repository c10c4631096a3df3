"""What right-sizing adds to the extender."""

from extender.features.feature import Feature, Runtime
from extender.features.permissions import SHADOW, Permission
from extender.features.recommend.controller import Recommending
from extender.features.recommend.objects import HPAS, PROFILES, RECOMMENDATIONS, WORKLOADS
from extender.kube.resources import POD_METRICS
from extender.runtime.tasks import Job

_PURPOSE = "Right-sizing"


class RecommendFeature(Feature):
    permissions = (
        *(Permission("list", one, _PURPOSE, unless=(SHADOW,)) for one in (PROFILES, RECOMMENDATIONS, HPAS)),
        Permission("list", POD_METRICS, _PURPOSE, unless=(SHADOW, "load.source=none")),
        *(Permission("get", one, _PURPOSE, unless=(SHADOW,)) for one in WORKLOADS.values()),
        Permission("create patch delete", RECOMMENDATIONS, _PURPOSE),
    )

    def controllers(self, runtime: Runtime) -> dict[str, Job]:
        return {"recommend": Recommending(self.cluster, runtime).run}
