from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    deadline=None,
    derandomize=True,
    database=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def _folder(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs the folder ../shared/{name}, which is not part of the project")
    return SHARED / name


@pytest.fixture(scope="session")
def data():
    """The folder of real tables."""
    return _folder("data")


@pytest.fixture(scope="session")
def reference():
    """The folder of opera's outputs."""
    return _folder("reference")
