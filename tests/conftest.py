import pytest
from hypothesis import HealthCheck, settings

from tests.needs import CORPUS, Recordings, missing

pytest_plugins = ["tests.daemon.kafka.fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """The folder of public recordings from real GPUs."""
    if not CORPUS.is_dir():
        missing(f"no recordings in {CORPUS}; see docs/recordings.md")
    return Recordings(CORPUS.resolve())
