"""
One classifier for each of twelve hemispheres
=============================================

People pressed with each finger of both hands, in 8 runs. Does the motor cortex of a hemisphere
tell the ten fingers apart, and in how many of them?

Usage: ``python plot_fingers.py [FOLDER]``. The folder holds ``fingers/two_hands.npz``. It defaults
to ``NEURODECODE_DATA``.

Data: Diedrichsen et al. (2013).
"""

import os
import sys
from pathlib import Path

import numpy as np

import neurodecode as nd

folder = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("NEURODECODE_DATA")
if not folder:
    sys.exit("Give the folder that holds fingers/, or set NEURODECODE_DATA.")
file = np.load(Path(folder, "fingers", "two_hands.npz"))

# %%
# Each hemisphere has voxels of its own. They are a group of 12, though two are from each person.

group = {}
for name, n_voxels in zip(np.unique(file["hemisphere"]), file["n_voxels"], strict=True):
    rows = file["hemisphere"] == name
    patterns = file["X"][rows, :n_voxels]
    group[f"H{name}"] = nd.Trials(patterns, file["condition"][rows], file["run"][rows])

# %%
# The p-value asks whether any hemisphere knows the finger. Prevalence says how common that is.

result = nd.naive_bayes.decode_trials(group, n_permutations=1000, random_state=0)
print(result)
print(result.to_frame(participants=True).round(3).to_string(index=False))
nd.viz.plot_confusion(result)
