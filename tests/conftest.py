"""What holds for every test: a private state folder, no inherited settings, repeatable property tests."""

import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support import packaging

SETTING_PREFIXES = ("ACHAOS_", "AGENTIC_CHAOS_")

# Tests start hundreds of interpreters. Without cached bytecode each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
# For a long search with fresh seeds: pytest --hypothesis-profile=thorough
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=3000)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _no_inherited_settings(tmp_path_factory):
    """Covers module-scoped fixtures too, which are set up before `achaos_home`."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(SETTING_PREFIXES)]:
            patch.delenv(name)
        patch.setenv("ACHAOS_HOME", str(tmp_path_factory.mktemp("achaos-home")))
        yield


@pytest.fixture(autouse=True)
def achaos_home(_no_inherited_settings, tmp_path_factory):
    """Each test has its own state folder, so `achaos report` shows that test's run."""
    home = tmp_path_factory.mktemp("achaos-home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACHAOS_HOME", str(home))
        yield home


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A folder that all xdist workers of this test run see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def wheel(shared_folder):
    """The path of a wheel built from this work tree, once per test run."""
    return packaging.build_wheel(shared_folder)


@pytest.fixture(scope="session")
def installed_from_wheel(shared_folder, wheel):
    """The scripts folder of a fresh environment that holds only the wheel and what it depends on."""
    return packaging.install(shared_folder / "from-wheel", str(wheel))


@pytest.fixture(scope="session")
def sdk_http():
    """The origin of the SDK's server over HTTP: see conformance/fixture_server.py."""
    from tests.support.http_mcp import FIXTURE_SERVER
    from tests.support.listeners import Listener
    from tests.support.paths import ROOT

    with Listener([*FIXTURE_SERVER, "--http"], cwd=ROOT) as server:
        yield server.url
