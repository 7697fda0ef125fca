import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_first_seed(name, tmp_path):
    """One that refused every seed would find nothing, and pass."""
    assert TARGETS[name].run(TARGETS[name].seeds()[0], tmp_path) is None
