import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from neurodecode.io import read_mitchell, read_passact


def test_mitchell_columns_land_on_their_voxels(tmp_path, rng):
    volumes = rng.normal(size=(4, 3, 4, 5))
    places = rng.permutation(np.argwhere(rng.random((3, 4, 5)) < 0.5))
    cells = np.empty((4, 1), dtype=object)
    for k, volume in enumerate(volumes):
        cells[k, 0] = volume[tuple(places.T)][None]
    rows = [("animal", 2, word, 1, epoch) for epoch in (1, 2) for word in ("dog", "horse")]
    fields = [(name, object) for name in ("cond", "cond_number", "word", "word_number", "epoch")]
    meta = {"dimx": 3, "dimy": 4, "dimz": 5, "colToCoord": (places + 1).astype(np.uint8)}
    path = tmp_path / "data-science-P1.mat"
    scipy.io.savemat(path, {"data": cells, "info": np.array([rows], fields), "meta": meta})
    trials = read_mitchell(path)
    assert_array_equal(trials.data, volumes[:, trials.mask.get_fdata() > 0])
    assert trials.data.shape[1] == len(places)
    assert list(trials.labels) == ["dog", "horse"] * 2
    assert list(trials.runs) == [1, 1, 2, 2]
    assert set(trials.metadata.cond) == {"animal"}
    with pytest.raises(ValueError, match="lacks 'time', 'labels'"):
        read_passact(path)


@pytest.mark.parametrize(("active", "passive", "first"), [(1, 2, 1), (1, 0, 0)])
def test_passact(tmp_path, rng, active, passive, first):
    voices, positions = [active] * 5 + [passive] * 7, np.r_[:5, :7] + first
    data, time = rng.normal(size=(3, 12, 6)), np.arange(-4.0, 8, 2)
    data[:, :, :2] = np.nan
    labels = np.array([np.arange(12), voices, np.ones(12), positions])
    scipy.io.savemat(path := tmp_path / "p.mat", {"data": data, "time": time, "labels": labels})
    trials = read_passact(path)
    assert_array_equal(trials.data[7], data[:, 7, 2:])
    assert_allclose(trials.times, [0, 0.002, 0.004, 0.006])
    assert "".join(label[0] for label in trials.labels) == "dsvdo" + "dovvpds"
    custom = read_passact(path, parts_of_speech={passive: list("abcdefg")})
    assert "".join(custom.labels[5:]) == "abcdefg"
    assert list(read_passact(path, label="word").labels) == list(range(12))
