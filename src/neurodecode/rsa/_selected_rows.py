"""Each pair's rows of the brain's similarity matrix, under that pair's own selection of voxels."""

import numpy as np

from neurodecode._core.checks import check_choice, check_count
from neurodecode._core.similarity import check_word_count
from neurodecode._engine.memory import check_memory
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.preprocessing._pair_selection import PairSelection, check_voxel_count
from neurodecode.preprocessing._stability import RunDesign, stabilities, top_k
from neurodecode.rsa._inputs import Source
from neurodecode.rsa._metrics import (
    METRICS,
    check_patterns,
    cross_similarity,
    from_products,
    shift,
)

MAX_WORDS_WITH_SELECTION = 1_000


def brain_rows(
    brain: Source, words: Array, metric: str, n_voxels: int | None, selection: str, run: Run
) -> tuple[Array, int]:
    """Return a brain's similarity vectors, and the number of flat or NaN voxels left out.

    ``rows[i, j]`` is the vector of word i when it is tested against word j. Where that does not
    depend on j, the second axis has length 1.
    """
    check_choice(selection, "selection", ("pair", "all"))
    if n_voxels is None:
        values, n_unusable = brain.matrix(words, run, metric)
        return values[:, None], n_unusable
    k = check_count(n_voxels, "n_voxels", minimum=2)
    check_choice(metric, "With n_voxels, metric", METRICS)
    responses, codes, runs = brain.trials_of(words, "n_voxels")
    design = RunDesign.create(codes, runs)
    if selection == "all":
        scores = stabilities(responses, design, run)
        usable = np.flatnonzero(~np.isnan(scores))
        check_voxel_count(k, len(usable), len(scores))
        patterns = brain.patterns(words, metric, usable[top_k(scores[usable], k)])[0]
        return cross_similarity(patterns, patterns, metric)[:, None], len(scores) - len(usable)

    job = "selecting voxels for each pair"
    check_word_count(len(words), MAX_WORDS_WITH_SELECTION, job)
    check_memory(20 * len(words) ** 3, f"With {len(words)} words, {job}", "Use selection='all'.")
    chosen = PairSelection.create(responses, design, k, run)
    patterns = selected_patterns(brain, words, chosen, metric)
    if metric == "correlation":  # a median, as a pair may not select the outlier in a mean
        patterns = (
            patterns - np.median(patterns[:, :: -(-patterns.shape[1] // 100)], axis=1)[:, None]
        )
    else:
        patterns = shift(patterns, metric)
    return _all_rows(chosen, patterns, metric, run), chosen.n_unusable


def selected_patterns(brain: Source, words: Array, chosen: PairSelection, metric: str) -> Array:
    """Return the words' patterns over the voxels that some pair may select, checked."""
    check_patterns(chosen.patterns, words, metric, f"the selected voxels of {brain.name}")
    return chosen.patterns


def _all_rows(chosen: PairSelection, patterns: Array, metric: str, run: Run) -> Array:
    n_words = len(patterns)
    fixed, contested = np.split(patterns, [chosen.n_always], axis=1)
    shared = chosen, fixed @ fixed.T, fixed.sum(axis=1), np.ascontiguousarray(contested.T), metric
    chunks = chosen.pair_blocks()
    rows = np.zeros((n_words, n_words, n_words))
    results = run.map(_rows_of_pairs, chunks, *shared, title="Similarity")
    for (i, j), both in zip(chunks, results, strict=True):
        rows[i, j], rows[j, i] = both
    return rows


def _rows_of_pairs(
    words: Array,
    chosen: PairSelection,
    fixed_products: Array,
    fixed_sums: Array,
    contested: Array,
    metric: str,
) -> Array:
    """Return 2 x pairs x words similarities; `contested` is voxels x words.

    Sums over voxels add, so those that all of these pairs select are summed once, and the few on
    which they differ enter through a product with each pair's 0/1 weights.
    """
    selected = chosen.choose(words)
    by_all = selected.all(axis=0)
    by_some = selected.any(axis=0) & ~by_all
    common, varying = contested[by_all], contested[by_some]
    weights = selected[:, by_some].astype(np.float64)

    distinct, index = np.unique(words, return_inverse=True)
    gram = fixed_products[distinct] + common.T[distinct] @ common
    products = gram[index.reshape(words.shape)] + (weights * varying.T[words]) @ varying
    norms = fixed_products.diagonal() + np.square(common).sum(axis=0) + weights @ np.square(varying)
    pair = np.arange(len(weights))
    if metric == "correlation":
        k = chosen.n_always + chosen.places
        sums = fixed_sums + common.sum(axis=0) + weights @ varying
        products -= sums[pair, words][..., None] * (sums / k)
        centred = norms - sums * sums / k
        norms = np.where(centred > 1e-13 * norms, centred, 0.0)
    return from_products(products, norms[pair, words][..., None], norms, metric)
