"""What a Deployment says of surging."""

import msgspec

from extender.kube import objects

REVISION_ANNOTATION = "deployment.kubernetes.io/revision"


class RollingUpdate(objects.Struct):
    max_surge: int | str = "25%"


class DeploymentStrategy(objects.Struct):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = msgspec.field(default_factory=RollingUpdate)


class DeploymentSpec(objects.Struct):
    replicas: int = 1
    min_ready_seconds: int = 0
    strategy: DeploymentStrategy = msgspec.field(default_factory=DeploymentStrategy)


class DeploymentStatus(objects.Struct):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0


class Deployment(objects.Object):
    spec: DeploymentSpec = msgspec.field(default_factory=DeploymentSpec)
    status: DeploymentStatus = msgspec.field(default_factory=DeploymentStatus)

    @property
    def max_surge(self) -> int:
        """In pods. A percentage is rounded up."""
        strategy = self.spec.strategy
        count, percent, _ = str(strategy.rolling_update.max_surge).partition("%")  # a file's numbers are read as text
        if strategy.type != "RollingUpdate" or not count.isdecimal():
            return 0
        return -(-int(count) * self.spec.replicas // 100) if percent else int(count)

    @property
    def revision(self) -> str:
        return self.metadata.annotations.get(REVISION_ANNOTATION, "")

    @property
    def is_rolling(self) -> bool:
        is_unseen = self.status.observed_generation < self.metadata.generation
        return is_unseen or self.status.updated_replicas < self.status.replicas
