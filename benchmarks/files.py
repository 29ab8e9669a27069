"""Reading word vectors, fMRI runs and pictures, beside the libraries that one would use instead.

The vector files take 4 GB of temporary space.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import peak_megabytes, report, seconds

import neurodecode as nd


def vectors(folder):
    from gensim.models import KeyedVectors

    rng = np.random.default_rng(0)
    n_words, pool = 1_000_000, rng.normal(size=(1000, 300)).astype(np.float32)
    words = [f"word{k}" for k in rng.choice(n_words, 70, replace=False)]
    encodings = {
        "text": [" ".join(f"{x:.6f}" for x in row).encode() for row in pool],
        "binary": [row.tobytes() for row in pool],
    }
    for kind, rows in encodings.items():
        path = folder / kind
        with path.open("wb") as file:
            file.write(b"%d 300\n" % n_words)
            file.writelines(b"word%d %s\n" % (k, rows[k % 1000]) for k in range(n_words))
        load = functools.partial(KeyedVectors.load_word2vec_format, path, binary=kind == "binary")
        job = functools.partial(nd.models.WordVectors(path).embed, words)
        baseline = seconds(load, repeats=1, warm_up=False)
        report(f"70 words of {n_words:,} x 300, {kind} (gensim)", job, baseline, "5x, 300 MB")
        path.unlink()


def fmri(folder):
    import nibabel
    from nilearn.maskers import NiftiMasker

    rng = np.random.default_rng(0)
    n_volumes = 700
    image = nibabel.Nifti1Image(
        rng.integers(950, 1050, (64, 64, 17, n_volumes), np.int16), np.eye(4)
    )
    image.to_filename(path := folder / "bold.nii.gz")
    mask = nibabel.Nifti1Image((rng.random((64, 64, 17)) < 0.3).astype(np.uint8), np.eye(4))
    onsets = np.arange(0, n_volumes, 10)
    events = pd.DataFrame({"onset": onsets, "trial_type": onsets})

    def masker():
        clean = NiftiMasker(mask, detrend=True, standardize="zscore_sample").fit().transform
        runs = (clean(path) for _ in range(5))
        return [[run[onset + 4 : onset + 8].mean(axis=0) for onset in onsets] for run in runs]

    def job():
        return nd.io.read_fmri([path] * 5, [events] * 5, mask=mask, t_r=1.0)

    baseline = seconds(masker, repeats=1, warm_up=False)
    target = f"1x, {peak_megabytes(masker):,.0f} MB"
    report(f"5 runs of 64 x 64 x 17 x {n_volumes} (NiftiMasker)", job, baseline, target, repeats=1)


def pictures(folder):
    import torch
    from PIL import Image
    from transformers import AutoModelForImageClassification

    rng = np.random.default_rng(0)
    n_pictures, name = 1400, "microsoft/resnet-50"
    for k in range(n_pictures):
        (word := folder / "pictures" / f"word{k // 20}").mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 256, (60, 80, 3), np.uint8))
        coarse.resize((640, 480)).save(word / f"{k}.jpg")
    embedder = nd.models.ImageEmbedder(name)
    network = AutoModelForImageClassification.from_pretrained(name).eval()
    batch = torch.randn(embedder.batch_size, 3, 224, 224)

    @torch.inference_mode()
    def forward():
        for start in range(0, n_pictures, len(batch)):
            network(batch[: n_pictures - start])

    baseline = seconds(forward, repeats=1, warm_up=False)
    job = functools.partial(embedder.embed, folder / "pictures")
    report(f"{n_pictures:,} pictures (forward pass)", job, baseline, "1.1x", repeats=1, slower=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for benchmark in vectors, fmri, pictures:
            benchmark(Path(folder))
