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

LONGEST = (
    "tests/daemon/kafka/test_faults.py",
    "tests/daemon/kafka/test_replicas.py",
    "tests/daemon/",
    "tests/deploy/",
    "tests/page/",
)


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no process is left to run one of them alone at the end."""
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in LONGEST])


@pytest.fixture(scope="session")
def corpus():
    """The folder of public recordings from real GPUs."""
    if not CORPUS.is_dir():
        missing(f"no recordings in {CORPUS}; see docs/recordings.md")
    return Recordings(CORPUS.resolve())
