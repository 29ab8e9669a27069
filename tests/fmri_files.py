"""Small runs and events for the tests of the fMRI readers."""

import nibabel as nib
import numpy as np

AFFINE = np.diag([2.0, 3.0, 4.0, 1.0])
EVENTS = "onset\tduration\ttrial_type\n30.5\t2\tnull\n0\t2\tdog\n50\t2\tn/a\n72\t2\tNA\n"


def save(path, values, step=2.0, unit="sec"):
    image = nib.Nifti1Image(values, AFFINE)
    image.header.set_zooms((2, 3, 4, step)[: values.ndim])
    image.header.set_xyzt_units("mm", unit)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return path
