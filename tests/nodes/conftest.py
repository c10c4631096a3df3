import shutil

import pytest

from tests.nodes.cluster import Cluster
from tests.nodes.workloads import SHOP
from tests.support.build import namespace
from tests.support.chart import NAME


@pytest.fixture(scope="session")
def cluster(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder) as cluster:
        cluster.create(namespace(SHOP), namespace(NAME, **{"pod-security.kubernetes.io/enforce": "restricted"}))
        yield cluster
    if not request.session.testsfailed:  # or its logs are wanted
        shutil.rmtree(folder)
