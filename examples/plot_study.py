"""
A whole study in one call
=========================

The design of Anderson et al. (2017), on simulated fMRI: 9 participants read 70 words in 5 runs. An
image model and two text models, alone and fused, decode every pair of words. The script writes
``report.html`` in the current folder.
"""

# %%
# In this simulation all words have linguistic features, and concrete words visual ones too.

import neurodecode as nd

data = nd.datasets.make_word_fmri()
print(data.participants["P1"])
nd.viz.plot_stability(data.participants["P1"])

# %%
# Decode every participant and their group, with every combination of models, on all words and on
# each half. The 500 most stable voxels are chosen anew for each pair, without its two words.

study = nd.rsa.decode_study(
    data.participants,
    data.models,
    subsets=data.subsets,
    n_voxels=500,
    n_permutations=10_000,
    random_state=0,
)
nd.viz.plot_study(study)

# %%
# ``pvalue`` tests the participants' mean accuracy; ``n_significant`` counts those who pass alone.

columns = ["subset", "model", "mean", "se", "pvalue", "n_significant", "group_accuracy"]
print(study.summary()[columns].round(4).to_string(index=False))

# %%
# Does text decode abstract words better than images do? The ANOVA and the t-tests hold for these
# words; the ``two_way`` intervals generalise to other words as well.

print(study.compare_models(subset="abstract", models=["Img", "TXit", "TXen", "TXen&TXit"]))

# %%
# The report holds the figures, every table and a methods paragraph.

print("Wrote", nd.viz.write_report(study, "report.html").name)
