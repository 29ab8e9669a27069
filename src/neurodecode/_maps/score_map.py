"""The result of a searchlight or of decoding over time, and the participants that go into it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from neurodecode._core.checks import check_count
from neurodecode._core.group import Participant
from neurodecode._core.result import Result, left_out
from neurodecode._engine.typing import Array, RandomState
from neurodecode._maps.driver import Scores
from neurodecode._maps.neighbourhoods import check_same_mask
from neurodecode._maps.space import Space
from neurodecode.stats._permutations import max_statistic_correction, short_seed


@dataclass(frozen=True, eq=False, repr=False)
class ScoreMap(Result):
    """A score for each voxel, vertex, region, sensor or time.

    Attributes
    ----------
    participant_scores : ndarray of shape (n_participants, ...)
    statistic : str
        What the scores are.
    chance : float
        Their expected value without information.
    null_distribution : ndarray of shape (n_permutations,) or None
        The largest value of `scores` under each permutation.
    n_features_left_out : int
        Features that were flat or NaN throughout, summed over participants.
    """

    participant_scores: Array
    statistic: str
    chance: float
    null_distribution: Array | None
    n_features_left_out: int
    _space: Space

    @classmethod
    def create(cls, scores: Scores, space: Space, statistic: str, chance: float) -> Self:
        """Lay the driver's scores out."""
        if np.isnan(scores.observed.sum(axis=0)).all():
            raise ValueError("No place has enough features that vary. Use a larger radius.")
        maps = scores.observed.reshape(-1, *space.shape)
        return cls(maps, statistic, chance, scores.null, scores.n_flat, space)

    @property
    def scores(self) -> Array:
        """The map, in the data's order; a group's is the mean. NaN where there are no data."""
        return self.participant_scores.mean(axis=0)

    @property
    def pvalues(self) -> Array | None:
        """Family-wise p-values over the whole map, or None without permutations."""
        if self.null_distribution is None:
            return None
        return max_statistic_correction(self.scores, self.null_distribution)

    @property
    def axes(self) -> dict[str, Array]:
        """The name and the labels of each axis of `scores`."""
        return dict(self._space.axes)

    @property
    def times(self) -> Array | None:
        """The times, if the map has any."""
        return self._space.axes.get("time", self._space.axes.get("test_time"))

    def _values(self, values: Any) -> Array:
        if isinstance(values, str):
            if values not in ("scores", "pvalues") or getattr(self, values) is None:
                raise ValueError(
                    f"There are no {values!r}: only 'scores', and with n_permutations 'pvalues'."
                )
            values = getattr(self, values)
        if np.shape(values) != self._space.shape:
            raise ValueError(f"values has shape {np.shape(values)}, not {self._space.shape}.")
        return np.asarray(values, dtype=np.float64)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each place, with its score and p-value."""
        pvalues = self.pvalues
        return self._space.to_frame().assign(
            score=self.scores.ravel(), pvalue=np.nan if pvalues is None else pvalues.ravel()
        )

    def to_nifti(self, values: Any = "scores", fill: float | None = None) -> Any:
        """Return "scores", "pvalues" or an array like them as a NIfTI image.

        Outside the mask it holds `fill`: by default 1 for "pvalues", and otherwise 0.
        """
        return self._space.to_nifti(self._values(values), _fill(values, fill))

    def to_surface(self, values: Any = "scores", fill: float | None = None) -> Any:
        """Return a map of patches as a `nilearn.surface.SurfaceImage`; see `to_nifti`."""
        return self._space.to_surface(self._values(values), _fill(values, fill))

    def to_evoked(self, values: Any = "scores") -> Any:
        """Return a map of sensors as an `mne.Evoked`. Plot it with ``scalings=1``."""
        return self._space.to_evoked(self._values(values))

    def cluster_pvalues(
        self,
        threshold: float | None = None,
        *,
        n_permutations: int = 1000,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> Array:
        """Test the participants' maps against chance by flipping signs, through MNE.

        This generalises to other participants but, unlike `pvalues`, not to other words: a
        geometry that participants share by accident of the words can pass it.

        Parameters
        ----------
        threshold : float, optional
            The t value that forms clusters. The default is threshold-free enhancement (TFCE).
        n_permutations, random_state, n_jobs
            For the flips.

        Returns
        -------
        ndarray of the shape of `scores`
            Family-wise p-values; with a threshold, each place has its cluster's, or else 1.
        """
        import mne

        effects = self.participant_scores.reshape(len(self.participant_scores), -1) - self.chance
        if len(effects) < 2:
            raise ValueError("A cluster test needs a group: pass a list of participants' trials.")
        missing = np.isnan(effects).any(axis=0)
        effects[:, missing] = 0.0
        step = max(_t_values(effects).max(), 5.0) / 50
        with mne.use_log_level("ERROR"):
            _, clusters, found, _ = mne.stats.permutation_cluster_1samp_test(
                effects,
                threshold={"start": 0, "step": step} if threshold is None else threshold,
                n_permutations=check_count(n_permutations, "n_permutations", 2),
                tail=1,
                stat_fun=_t_values,
                adjacency=self._space.adjacency(),
                n_jobs=n_jobs,
                seed=short_seed(random_state),
            )
        pvalues = np.where(missing, np.nan, 1.0)
        for cluster, pvalue in zip(clusters, found, strict=True):
            pvalues[cluster] *= pvalue
        return pvalues.reshape(self._space.shape)

    def _headlines(self) -> list[str]:
        places = " x ".join(f"{len(labels)} by {axis}" for axis, labels in self.axes.items())
        parts = [f"{self.statistic}, {places}", f"best {np.nanmax(self.scores):.3f}"]
        if len(self.participant_scores) > 1:
            parts.append(f"{len(self.participant_scores)} participants")
        if (pvalues := self.pvalues) is not None:
            parts.append(f"{np.count_nonzero(pvalues <= 0.05)} with family-wise p <= 0.05")
        return parts + left_out(features=self.n_features_left_out)


def _fill(values: Any, fill: float | None) -> float:
    return float(isinstance(values, str) and values == "pvalues") if fill is None else fill


def _t_values(effects: Array) -> Array:
    """Return one-sample t, capped at 30 so that places where all agree stay finite."""
    mean = effects.mean(axis=0)
    error = np.maximum(effects.std(axis=0, ddof=1) / np.sqrt(len(effects)), np.abs(mean) / 30)
    return np.divide(mean, error, out=np.zeros_like(mean), where=error > 1e-12)


def check_alike(group: list[Participant], same_features: bool) -> None:
    """Refuse participants who differ in their times or, if asked, their features."""
    (_, first_name, first), *others = group
    for _, name, other in others:
        shapes = [x.data.shape[1 if same_features else 2 :] for x in (first, other)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"A group needs one shape, but {first_name} has {shapes[0]} and {name} {shapes[1]}."
            )
        if (
            first.times is not None
            and other.times is not None
            and not np.allclose(first.times, other.times, atol=1e-6)
        ):
            raise ValueError(f"The times of {first_name} and {name} differ.")
        if same_features:
            check_same_mask(first.mask, other.mask, first_name, name)
            if (
                first.info is not None
                and other.info is not None
                and first.info["ch_names"] != other.info["ch_names"]
            ):
                raise ValueError(
                    f"The channels of {first_name} and {name} differ, or their order does."
                )
