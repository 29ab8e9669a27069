"""A memory map of ten times the MEG paper's size, Dask workers, and a GPU if there is one."""

import tempfile
from pathlib import Path

import distributed
import joblib
import numpy as np
import torch
from harness import peak_megabytes, report, seconds

import neurodecode as nd


def memory_map():
    block = np.random.default_rng(0).standard_normal((2880, 306, 268), dtype=np.float32)
    with tempfile.TemporaryDirectory() as folder:
        X = np.memmap(Path(folder, "trials"), np.float32, "w+", shape=(28_800, 306, 268))
        for part in np.split(X, 10):
            part[:] = block
        X.flush()
        for n_trials in 2880, 14_400, 28_800:
            trials = nd.Trials(X[:n_trials], np.arange(n_trials) % 5)

            def job(trials=trials):
                nd.naive_bayes.decode_trials(trials)

            print(
                f"Leave-one-out on a memory map of {trials.data.nbytes / 1e9:.1f} GB: "
                f"{seconds(job):.2f} s, {peak_megabytes(job):,.0f} MB (target 1,000 MB)"
            )


def dask():
    data = nd.datasets.make_word_fmri(1, 60, 2, 10_000)
    arguments, times = (data.participants["P1"], data.models["TXen"]), []
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    for n_workers in 1, 2:
        with (
            distributed.LocalCluster(n_workers=n_workers, **options) as cluster,
            distributed.Client(cluster),
            joblib.parallel_config(backend="dask"),
        ):
            nd.rsa.searchlight(*arguments, n_permutations=1)
            times.append(
                seconds(lambda: nd.rsa.searchlight(*arguments, n_permutations=1000), 1, False)
            )
    print(f"A permuted searchlight takes {times[0]:.0f} s on one Dask worker;", end=" ")
    print(f"two are {times[0] / times[1]:.2f}x faster (target 1.7x)")


def gpu():
    data = nd.datasets.make_word_fmri(1, 700, 1, 2000)
    brain, model = data.participants["P1"], data.models["TXen"]
    data = nd.datasets.make_word_fmri(1, 70, 1, 200_000)
    volume, words = data.participants["P1"], data.models["TXen"]
    meg = nd.datasets.make_sentence_meg(n_repetitions=150).trials
    jobs = {
        "Permutations": lambda d: nd.rsa.decode_pairs(
            brain, model, n_permutations=10_000, device=d
        ),
        "Searchlight": lambda d: nd.rsa.searchlight(
            volume, words, 9, "pearson", n_permutations=10_000, device=d
        ),
        "Naive Bayes": lambda d: nd.naive_bayes.decode_trials(meg, n_permutations=100, device=d),
        "Generalisation": lambda d: nd.naive_bayes.decode_over_time(
            meg, cv=5, generalize=True, device=d
        ),
        "Cross-correlation": lambda d: nd.connectivity.cross_correlation(
            meg.data[:5000, :, :100], device=d
        ),
    }
    for name, job in jobs.items():
        report(
            f"{name} on the GPU",
            lambda job=job: job("cuda"),
            seconds(lambda job=job: job(None), 1),
            "10x",
            1,
        )


def main():
    memory_map()
    if torch.cuda.is_available():
        gpu()
    dask()  # last, as a LocalCluster limits this process's threads
