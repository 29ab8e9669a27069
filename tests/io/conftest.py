import nibabel as nib
import numpy as np
import pytest
from fmri_files import AFFINE, EVENTS, save


@pytest.fixture
def values(rng):
    return rng.integers(950, 1050, (3, 4, 5, 40)).astype(float)


@pytest.fixture
def mask(rng):
    return nib.Nifti1Image((rng.random((3, 4, 5)) < 0.6).astype(np.uint8), AFFINE)


@pytest.fixture
def bold(tmp_path, values):
    return save(tmp_path / "run-1_bold.nii.gz", values)


@pytest.fixture
def events(tmp_path):
    (path := tmp_path / "run-1_events.tsv").write_text(EVENTS)
    return path
