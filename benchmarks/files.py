"""Reading word vectors, fMRI runs and pictures, beside the libraries that one would use instead.

The vector files take 4 GB of temporary space.
"""

import functools
import re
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
    baseline = forward_seconds(network, [batch] * (n_pictures // len(batch)))
    job = functools.partial(embedder.embed, folder / "pictures")
    report(f"{n_pictures:,} pictures (forward pass)", job, baseline, "1.1x", repeats=1, slower=True)


def layers():
    import torch
    import transformers

    rng = np.random.default_rng(0)
    name = "microsoft/resnet-50"
    images = {k: rng.integers(0, 256, (224, 224, 3), np.uint8) for k in range(400)}
    network = transformers.AutoModelForImageClassification.from_pretrained(name)
    job = functools.partial(nd.models.ImageEmbedder(name).embed_layers, images)
    baseline = forward_seconds(network, torch.randn(len(images), 3, 224, 224).split(8))
    title = f"All layers, {len(images)} pictures (forward pass)"
    report(title, job, baseline, "1.3x", repeats=1, slower=True)

    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    words = [token[1:] for token in tokenizer.get_vocab() if re.fullmatch("\u0120[a-z]+", token)]
    words = sorted(words)[::4]
    ids = tokenizer([f"The {word}" for word in words], return_tensors="pt")["input_ids"]
    job = functools.partial(nd.models.TextEmbedder(name).embed_layers, words)
    baseline = forward_seconds(transformers.AutoModel.from_pretrained(name), ids.split(64))
    title = f"All layers, {len(words):,} words (forward pass)"
    report(title, job, baseline, "1.3x", repeats=1, slower=True)


def forward_seconds(network, batches):
    """Time a bare network, already loaded, on batches that are ready."""
    import torch

    @torch.inference_mode()
    def forward():
        for batch in batches:
            network(batch)

    return seconds(forward, repeats=1, warm_up=False)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for benchmark in vectors, fmri, pictures:
            benchmark(Path(folder))
    layers()
