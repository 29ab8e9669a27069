"""
Which model explains human IT?
==============================

Classical representational similarity analysis of 92 pictures, in the inferior temporal cortex of
four people who were each scanned twice.

Usage: ``python plot_images92.py [FOLDER]``. The folder holds ``images92``, and defaults to
``NEURODECODE_DATA``.

Data and model matrices: Kriegeskorte et al. (2008).
"""

import os
import sys
from pathlib import Path

import pandas as pd

import neurodecode as nd

folder = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("NEURODECODE_DATA")
if not folder:
    sys.exit("Give the folder that holds images92/, or set NEURODECODE_DATA.")


def read(file, key, metric):
    path = Path(folder, "images92", file)
    return nd.io.read_similarity(path, range(92), key=key, kind="distance", metric=metric)


# %%
# A person's two visits are averaged, so that the noise ceiling compares different people.

brains = {
    person: nd.rsa.group_similarity(
        [read("92_brainRDMs.mat", f"hIT | {person} | Session: {k}", "correlation") for k in (1, 2)]
    )
    for person in ("BE", "KO", "SN", "TI")
}
names = ["animacy", "FaceBodyManmadeNatobj", "monkeyIT", "HMAX", "V1", "Silhouette"]
models = {name: read("92_modelRDMs.mat", name, "dissimilarity") for name in names}

group = nd.rsa.group_similarity(brains)
nd.viz.plot_similarity(group, title="Human IT")

# %%
# Each model against the group, with a permutation test of the pictures. The partial correlation
# asks what is left once the divide between animate and inanimate is taken out.

options = {"method": "spearman", "n_permutations": 1000, "random_state": 0}
for name, model in models.items():
    print(f"{name:22}", nd.rsa.compare(group, model, **options))
for name in "monkeyIT", "V1":
    partial = nd.rsa.compare(group, models[name], given=models["animacy"], **options)
    print(f"{name + ', given animacy':24}", partial)

# %%
# The noise ceiling bounds a model's mean score over single people. Kendall's tau-a is fair to
# models that predict ties, as the two category models do.

ceiling = nd.rsa.noise_ceiling(brains, method="kendall")
scores = pd.DataFrame(
    {
        name: [nd.rsa.compare(brain, model, "kendall").statistic for brain in brains.values()]
        for name, model in models.items()
    }
)
print(ceiling)

ax = scores.mean().to_frame().plot.barh(xerr=scores.sem().to_frame(), legend=False)
ax.axvspan(ceiling.lower, ceiling.upper, color="0.8")
ax.set(xlabel="Kendall's tau-a (mean ± SE); the noise ceiling is grey")
ax.figure.tight_layout()
