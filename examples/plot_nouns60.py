"""
Sixty nouns in fMRI and MEG
===========================

Decode 60 concrete nouns from GloVe vectors, in 9 fMRI and 9 MEG participants. These matrices are
preprocessed differently from those of Anderson et al., and give lower accuracies than theirs.

Usage: ``python plot_nouns60.py [FOLDER]``. The folder holds ``nouns60``, and defaults to
``NEURODECODE_DATA`` or else a cache. Files that it lacks are downloaded.

Data: BrainBench (Xu, Murphy and Fyshe 2016), from Mitchell et al. (2008) and Sudre et al. (2012).
Vectors: Pennington et al. (2014).
"""

import sys

import neurodecode as nd

data = nd.datasets.fetch_nouns60(sys.argv[1] if len(sys.argv) > 1 else None)
models = {"GloVe": data.models["glove"]}

# %%
# Each participant is a matrix of similarities between the nouns, and the group is their average.
# Chance is 0.5.

for method, participants in ("fMRI", data.fmri), ("MEG", data.meg):
    study = nd.rsa.decode_study(participants, models, n_permutations=10_000, random_state=0)
    table = study.to_frame()[["participant", "accuracy", "pvalue"]]
    print(method, table.round(4).to_string(index=False), sep="\n")
    nd.viz.plot_study(study).suptitle(method)

# %%
# Which nouns does the MEG group tell apart best, and how far is it from its permutations?

group = study.cell("group", "GloVe")
nd.viz.plot_word_accuracy(group)
nd.viz.plot_null(group)
