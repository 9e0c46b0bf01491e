import os
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from kerasrl_fx.compat import startup

startup.configure_tensorflow()
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    """Keras draws first weights from `random`, and keras-rl explores with NumPy, so the order of tests would matter."""
    random.seed(0)
    np.random.seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("KERASRL_FX_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("KERASRL_FX_TEST_DATA does not name the folder of vendors' files")
    return Path(folder).resolve()
