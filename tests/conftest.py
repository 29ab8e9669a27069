import json
import os
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real recordings; a test that needs it skips without it, except in CI."""
    folder = os.environ.get("NEURODECODE_DATA")
    if folder is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("NEURODECODE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def expected(data_dir):
    return json.loads((data_dir / "expected.json").read_text())


@pytest.fixture
def rng():
    return np.random.default_rng(0)
