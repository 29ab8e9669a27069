"""
Concrete against abstract concepts
==================================

Fifteen participants read 180 concepts in the scanner. Do GloVe vectors decode the abstract ones as
well as the concrete ones?

Usage: ``python plot_concepts180.py [FOLDER]``. The folder holds ``concepts180``, and defaults to
``NEURODECODE_DATA`` or else a cache. Files that it lacks are downloaded.

Data: Pereira et al. (2018), reduced to principal components by a third party. Ratings: Brysbaert,
Warriner and Kuperman (2014). Vectors: Pennington et al. (2014).
"""

import sys

import neurodecode as nd

data = nd.datasets.fetch_concepts180(sys.argv[1] if len(sys.argv) > 1 else None)
subsets = nd.io.split_by_rating(data.concreteness, threshold=3.5)

# %%
# Each subset is decoded within itself, so the difference between the two kinds cannot help.

study = nd.rsa.decode_study(
    data.fmri, data.models, subsets=subsets, n_permutations=2000, random_state=0
)
columns = ["subset", "mean", "se", "pvalue", "n_significant", "group_accuracy", "group_pvalue"]
print(study.summary()[columns].round(4).to_string(index=False))
nd.viz.plot_study(study)

# %%
# On all words, that difference may be all that the model knows. Permuting words only within their
# kind asks whether it knows more.

group = nd.rsa.group_similarity(data.fmri)
kinds = {word: kind for kind, words in subsets.items() for word in words}
result = nd.rsa.decode_pairs(
    group, data.models["glove"], categories=kinds, n_permutations=2000, random_state=0
)
print(result)
nd.viz.plot_similarity(group, kinds, title="Group fMRI")
nd.viz.plot_word_accuracy(result)
