import shutil

import pytest

from tests.nodes.cluster import Cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder) as cluster:
        yield cluster
    shutil.rmtree(folder)
