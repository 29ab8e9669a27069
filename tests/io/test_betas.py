import nibabel as nib
import numpy as np
import pytest
from fmri_files import AFFINE
from numpy.testing import assert_array_equal

from neurodecode.io import read_betas


def test_nifti_betas(values, bold, mask):
    inside = mask.get_fdata() > 0
    assert_array_equal(read_betas(bold, range(40), mask).data, values[inside].T)
    volumes = [nib.Nifti1Image(values[..., k], AFFINE) for k in range(9)]
    assert_array_equal(read_betas(volumes, range(9), mask).data, values[inside].T[:9])


def test_surface_betas_keep_vertex_order(tmp_path, rng):
    maps = rng.normal(size=(3, 7)).astype(np.float32)
    pair = tmp_path / "left.func.gii", tmp_path / "right.func.gii"
    for path, half in zip(pair, (maps[:, :4], maps[:, 4:]), strict=True):
        nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in half]).to_filename(path)
    assert_array_equal(read_betas([pair], list("abc")).data, maps)

    surface = nib.cifti2.BrainModelAxis.from_surface
    models = surface([3, 0, 1], 4, "cortex_left") + surface([0, 1, 2], 3, "cortex_right")
    axes = nib.cifti2.ScalarAxis(list("abc")), models
    nib.Cifti2Image(maps[:, [3, 0, 1, 4, 5, 6]], axes).to_filename(
        path := tmp_path / "b.dscalar.nii"
    )
    maps[:, 2] = np.nan
    assert_array_equal(read_betas(path, list("abc")).data, maps)
    assert_array_equal(read_betas(path, list("abc"), structures=["cortex_right"]).data, maps[:, 4:])


def test_afni_betas_with_a_file_of_repeated_labels(tmp_path, values):
    nib.Nifti1Image(values[:, :, :, None, :3], AFFINE).to_filename(tmp_path / "betas.nii.gz")
    (tmp_path / "words.txt").write_text("hot dog\nice cream\nhot dog\n")
    trials = read_betas(tmp_path / "betas.nii.gz", tmp_path / "words.txt")
    assert list(trials.labels) == ["hot dog", "ice cream", "hot dog"]
    assert_array_equal(trials.data, values[..., :3].reshape(-1, 3).T)


def gifti(maps, structure=None):
    meta = {"AnatomicalStructurePrimary": structure} if structure else {}
    return nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row, meta=meta) for row in maps])


@pytest.mark.parametrize(
    "names",
    [
        ("sub-1_hemi-L_bold", "sub-1_hemi-R_bold"),
        ("lh.betas", "rh.betas"),
        ("betas.L.32k", "betas.R.32k"),
        ("left", "right"),
        ("right_hand_L", "right_hand_R"),
    ],
)
def test_names_put_the_left_hemisphere_first(tmp_path, rng, names):
    halves = rng.normal(size=(2, 3, 5)).astype(np.float32)
    left, right = (tmp_path / f"{name}.func.gii" for name in names)
    gifti(halves[0]).to_filename(left), gifti(halves[1]).to_filename(right)
    trials = read_betas([(right, left), (left, right)], list("abcabc"))
    assert_array_equal(trials.data, np.tile(np.hstack(halves), (2, 1)))


def test_headers_put_the_left_hemisphere_first(rng):
    halves = rng.normal(size=(2, 3, 5)).astype(np.float32)
    left, right = gifti(halves[0], "CortexLeft"), gifti(halves[1])
    right.meta["AnatomicalStructurePrimary"] = "CortexRight"
    assert_array_equal(read_betas([(right, left)], list("abc")).data, np.hstack(halves))
    for images in [(left, left)], [left, right]:
        with pytest.raises(ValueError, match=r"\[\(left, right\)"):
            read_betas(images, list("abc"))


@pytest.mark.parametrize(
    ("grid", "suffix"), [((50, 1, 1), "mgh"), ((642, 1, 1), "nii.gz"), ((107, 1, 6), "mgz")]
)
def test_freesurfer_surfaces(tmp_path, rng, mask, grid, suffix):
    halves = rng.normal(size=(2, 3, np.prod(grid))).astype(np.float32)
    halves[:, :, 7] = 0  # the medial wall keeps its columns
    left, right = (tmp_path / f"{side}.betas.{suffix}" for side in ("lh", "rh"))
    for file, maps in zip((left, right), halves, strict=True):
        nib.save(nib.MGHImage(maps.T.reshape(*grid, 3, order="F"), np.eye(4)), file)
    trials = read_betas([(right, left)], list("abc"))
    assert_array_equal(trials.data, np.hstack(halves))
    assert trials.mask is None
    with pytest.raises(ValueError, match="is a surface"):
        read_betas(left, list("abc"), mask)


def test_freesurfer_volumes_stay_volumes(tmp_path, values):
    nib.save(nib.MGHImage(values.astype(np.float32), AFFINE), tmp_path / "lh.betas.mgz")
    trials = read_betas(tmp_path / "lh.betas.mgz", range(40))
    assert_array_equal(trials.data, values.reshape(-1, 40).T)
    assert_array_equal(trials.mask.affine, AFFINE)


def test_labels_from_a_table_of_text(tmp_path, rng):
    image, file = nib.Nifti1Image(rng.normal(size=(2, 2, 2, 3)), np.eye(4)), tmp_path / "l.csv"
    rows = "dog,animal\nlaw,abstract\ncat,animal\n"
    for header in "name,class\n", "Wort,Klasse\n", "":
        file.write_text(header + rows)
        assert list(read_betas(image, file).labels) == ["dog", "law", "cat"]
    file.write_text(rows := rows.replace("cat,animal", "saw,tool"))
    with pytest.raises(ValueError, match=r"line 1 .* cell, or start the file with a header"):
        read_betas(image, file)
    file.write_text("word,class\n" + rows)
    assert list(read_betas(image, file).labels) == ["dog", "law", "saw"]
