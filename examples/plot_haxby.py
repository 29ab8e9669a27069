"""
From fMRI files to a corrected searchlight map
==============================================

A participant saw blocks of faces, houses and six other categories, in 12 runs. Where in one slice
of the brain can the categories be told apart?

Usage: ``python plot_haxby.py [FOLDER]``. The folder holds ``haxby``, with a NIfTI image and an
events table for each run, and a mask. It defaults to ``NEURODECODE_DATA``.

Data: Haxby et al. (2001), reduced by the PyMVPA authors; CC BY-SA 3.0.
"""

import os
import sys
from pathlib import Path

import nibabel
import numpy as np

import neurodecode as nd

folder = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("NEURODECODE_DATA")
if not folder:
    sys.exit("Give the folder that holds haxby/, or set NEURODECODE_DATA.")
haxby = Path(folder, "haxby")

# %%
# Each run is detrended and z-scored, and each block of 22.5 s is averaged into a trial. These
# onsets need no further haemodynamic delay.

trials = nd.io.read_fmri(
    sorted(haxby.glob("run-*_bold.nii.gz")),
    sorted(haxby.glob("run-*_events.tsv")),
    mask=haxby / "mask.nii.gz",
    delay=0,
    window=22.5,
)
print(trials)
nd.viz.plot_stability(trials)

# %%
# First the whole slice. The trials know their runs, so one run is left out at a time.

result = nd.naive_bayes.decode_trials(trials, n_permutations=1000, random_state=0)
print(result)
nd.viz.plot_confusion(result)

# %%
# Then a sphere of 9 mm around every voxel. The best sphere of each permutation gives p-values that
# are corrected over the whole map.

searchlight = nd.naive_bayes.searchlight(trials, radius=9.0, n_permutations=1000, random_state=0)
print(searchlight)
print(searchlight.to_frame().nlargest(5, "score").round(3).to_string(index=False))
nd.viz.plot_null(searchlight)

# %%
# Balanced accuracy, where chance is 0.125.

nd.viz.plot_map(searchlight)

# %%
# A group
# -------
# Four people are made of three runs each, and each lacks another voxel. The map covers every voxel
# that anyone has, and says how many stand behind it.

group = {}
for k in range(4):
    inside = trials.mask.get_fdata().copy()
    inside[tuple(np.argwhere(inside)[100 * k])] = 0
    own = trials[(trials.runs - 1) // 3 == k]
    group[f"P{k + 1}"] = own.select(mask=nibabel.Nifti1Image(inside, trials.mask.affine))
together = nd.naive_bayes.searchlight(group, radius=9.0, n_permutations=200, random_state=0)
print(together)
print("Voxels by the participants who have them:", np.bincount(together.n_participants))
print(together.clusters().round(3).to_string(index=False))
