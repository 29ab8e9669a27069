"""
Parts of speech from MEG
========================

The analyses of Gupta and Mitchell (2015), on a simulation of their design: 32 sentences are read
15 times, and each of the 2,880 words is a trial. To be quick, it has 48 sensors and 100 samples in
place of 306 and 268. The accuracies belong to the simulation, and are not the paper's.
"""

from sklearn.model_selection import ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import neurodecode as nd
from neurodecode.connectivity import ConnectivityFeatures, SensorAverager
from neurodecode.naive_bayes import PooledGaussianNB, WhitenedGaussianNB, decode_trials

data = nd.datasets.make_sentence_meg(n_sensors=48, n_times=100, signal=1.3, word_signal=0.5)
trials = data.trials
print(trials)

# %%
# Train on 2,600 trials and test on 280, with the paper's naive Bayes. The classes are unequal, so
# the accuracy to beat is the majority baseline and not one in five.

paper = PooledGaussianNB(priors="empirical", debias=False)
split = ShuffleSplit(n_splits=1, test_size=280, random_state=0)
print(decode_trials(trials, estimator=paper, cv=split))

# %%
# Averaging test trials
# ---------------------
# Leave out 1, 2, 4, 6 or 12 trials of one word, and classify their mean. Noise averages out, but
# forming the means takes knowing which trials belong together.

papers_way = {"estimator": paper, "cv": "leave_one_out", "same": "word"}
results = [
    decode_trials(trials, **papers_way, average=k, contributions=k == 12) for k in (1, 2, 4, 6, 12)
]
print(*results, sep="\n")
nd.viz.plot_accuracy_by_average(results)
nd.viz.plot_confusion(results[-1])

# %%
# Where and when
# --------------
# A contribution is how often one sensor at one time, alone, finds the class. The simulation gives
# each class one patch of sensors and one stretch of time.

nd.viz.plot_contributions(results[-1])
nd.viz.plot_contribution_topographies(results[-1])

# %%
# Connectivity
# ------------
# Sensors that see the same field correlate at lag 0. One simulated sensor also repeats another's
# noise 20 ms later.

peak, _ = nd.connectivity.cross_correlation(trials[:200], max_lag=25)
nd.viz.plot_connectivity(peak.mean(axis=0), label="Peak cross-correlation")

leader = data.lagged_pairs["leader"][0]
curves, lags = nd.connectivity.lag_curves(trials[:200], sensor=leader, max_lag=25)
nd.viz.plot_lag_curves(curves.mean(axis=0), lags, trials.info["ch_names"], threshold=0.5, sfreq=500)

# %%
# Other features, other classifiers
# ---------------------------------
# As in the paper, connectivity is no gain in accuracy: with 280 test trials, a few points either
# way are noise. What helps here is to model the noise that sensors share. ``WhitenedGaussianNB``
# chooses its two shrinkages by cross-validation unless, as here to save time, they are given.

whitened = WhitenedGaussianNB(sensor_shrinkage=0.1, time_shrinkage=0.1)
candidates = {
    "Raw samples": paper,
    "Correlation alone": make_pipeline(ConnectivityFeatures("correlation"), paper),
    "Raw and cross-correlation": make_pipeline(
        ConnectivityFeatures("cross_correlation", window_samples=50, include_raw=True), paper
    ),
    "Averaged sensors": make_pipeline(SensorAverager("correlation"), paper),
    "Nearest neighbours": KNeighborsClassifier(15),
    "Whitened": whitened,
}
for name, estimator in candidates.items():
    print(f"{name:26} {decode_trials(trials, estimator=estimator, cv=split).accuracy:.3f}")

# %%
# Decoding the word
# -----------------
# Any column of the metadata can be the label. Here there are 16 words to choose from.

words = decode_trials(trials, estimator=whitened, label="word", cv=split)
print(words)
nd.viz.plot_confusion(words)
