import pytest

from tests.machines.cluster import Cluster
from tests.support.real_backends import Postgresql, Redis


@pytest.fixture
def cluster(tmp_path, model, discord):
    """A cluster with its own PostgreSQL and Redis, which a test may restart. It closes before the fakes."""
    with Postgresql() as postgresql, Redis() as redis:
        cluster = Cluster(tmp_path, postgresql, redis, SUPERCHAT_DISCORD_API_URL=discord.api_url)
        try:
            yield cluster
        finally:
            cluster.close()
