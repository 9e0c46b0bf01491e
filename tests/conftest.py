import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from kerasrl_fx.compat import startup

startup.configure_tensorflow()
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("KERASRL_FX_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("KERASRL_FX_TEST_DATA does not name the folder of vendors' files")
    return Path(folder).resolve()
