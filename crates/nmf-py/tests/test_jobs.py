"""Each job's results arrive the right way round, and its arguments reach the library."""

import pickle
import re
import runpy
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import nmfkit


@pytest.fixture
def scene():
    """Three spectra, and their shares in a 20 × 30 image with one pure pixel of each."""
    rng = np.random.default_rng(1)
    abundances = rng.dirichlet([2, 2, 2], (20, 30))
    abundances[[2, 9, 15], [25, 4, 11]] = np.eye(3)
    return 0.1 + rng.random((3, 12)), abundances


@pytest.fixture
def faces():
    rows, columns = np.mgrid[:24, :20]
    waves = [120 + 50 * np.sin(rows / 5 + k) * np.cos(columns / (4 + k % 2)) for k in range(6)]
    return np.array(waves, dtype=np.uint8)


def check_presentation(result, plots):
    assert len(repr(result)) < 1000 and repr(pickle.loads(pickle.dumps(result))) == repr(result)
    figure = result.plot()
    figure.draw_without_rendering()
    assert len(figure.axes) == plots


@pytest.mark.parametrize("method", ["spa", "preconditioned", "vca"])
def test_anchors_are_the_pure_rows(scene, method):
    X = scene[1].reshape(-1, 3) @ scene[0]
    found = nmfkit.anchors(X, 3, method)
    assert sorted(found.indices) == [85, 274, 461]
    assert_array_equal(found.vertices, X[found.indices])
    check_presentation(found, 1)
    with pytest.raises(ValueError, match="only 3 samples are independent"):
        nmfkit.anchors(X, 4, method)


def test_the_ellipsoid_of_mixtures_is_that_of_their_vertices(scene):
    vertices = scene[0][:, :3]
    points = scene[1].reshape(-1, 3) @ vertices
    ellipsoid = nmfkit.mvee(points)
    assert_allclose(ellipsoid.matrix, np.linalg.inv(vertices.T @ vertices), 1e-6)
    assert_allclose(np.linalg.norm(points[ellipsoid.support] @ ellipsoid.factor.T, axis=1), 1)


def test_bounds_follow_the_theorems():
    bounds = pickle.loads(pickle.dumps(nmfkit.bounds([[2, 0, 0], [0, 1, 0]], n_samples=100)))
    assert (bounds.kappa, bounds.theorem_1.growth) == pytest.approx((2, 321))
    assert bounds.theorem_2.error_at(1e-4) == pytest.approx(868e-4)
    assert bounds.corollary_1.growth == pytest.approx(8680)
    assert bounds.theorem_2.error_at(1) is None


def test_nnls_agrees_with_scipy(X):
    components = np.random.default_rng(2).normal(size=(4, 17))
    expected = [scipy.optimize.nnls(components.T, sample)[0] for sample in X]
    assert_allclose(nmfkit.nnls(X, components), expected, atol=1e-9)
    assert_allclose(nmfkit.nnls(X, components, sum_to_one=True).sum(axis=1), 1)


def test_select_rank_finds_the_true_rank(scene):
    X = scene[1].reshape(-1, 3) @ scene[0] + np.random.default_rng(3).normal(0, 0.01, (600, 12))
    selection = nmfkit.select_rank(X, np.arange(1, 7))
    assert selection.rank == 3 and selection.ranks.tolist() == [1, 2, 3, 4, 5, 6]
    check_presentation(selection, 1)


@pytest.mark.parametrize("order", "CF")
def test_unmix_gives_maps_in_the_shape_of_the_cube(scene, order):
    spectra, abundances = scene
    cube = np.asarray(abundances @ spectra, order=order)
    cube[0, 7], cube[..., 5] = np.nan, 99
    found = nmfkit.unmix(cube, 3, bad_bands=[5])
    assert sorted(pixels[0].tolist() for pixels in found.pure_pixels) == [[2, 25], [9, 4], [15, 11]]
    cube[..., 5] = 0
    assert_allclose(
        found.abundances @ found.endmembers, np.where(cube[..., :1] > 0, cube, np.nan), atol=1e-6
    )
    assert found.residual.shape == found.flagged.shape == (20, 30)
    check_presentation(found, 7)


def test_unmix_counts_the_materials_in_a_list_of_pixels(scene):
    pixels = scene[1].reshape(-1, 3) @ scene[0] + np.random.default_rng(4).normal(
        0, 1e-3, (600, 12)
    )
    found = nmfkit.unmix(pixels, sum_to_one=True)
    assert found.abundances.shape == (600, 3)
    assert_allclose(found.abundances.sum(axis=1), 1)
    check_presentation(found, 1)


def test_restore_replaces_only_salt_noise(faces):
    salt = np.random.default_rng(5).random(faces.shape) < 0.1
    restored = nmfkit.restore(np.where(salt, 255, faces).astype(np.uint8), clusters=2)
    assert_array_equal(restored.outliers, salt)
    assert_array_equal(restored.images[~salt], faces[~salt])
    assert np.abs(restored.images - faces).max() < 10 and set(restored.labels) == {0, 1}
    assert restored.damage == {"salt_and_pepper": pytest.approx(0.1, abs=0.01)}
    check_presentation(restored, 18)


def test_restore_repairs_a_two_level_image_only_when_forced():
    isolated_pixels = np.random.default_rng(0).random((64, 64)) < 0.02
    kept = nmfkit.restore(isolated_pixels)
    assert_array_equal(kept.images, isolated_pixels)
    assert not kept.damage and "salt_and_pepper" in kept.suspected_damage
    assert "force_repair" in kept.notes[-1]
    forced = nmfkit.restore(isolated_pixels, force_repair=True)
    assert forced.images.max() < 0.5 and not forced.suspected_damage


@pytest.mark.parametrize("images", [0, slice(None)])
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("mask_axes", ["image", "pixels", "values"])
def test_a_mask_may_leave_out_the_images_or_the_channels(faces, images, colour, mask_axes):
    clean = (np.stack([faces] * 3, axis=-1) if colour else faces)[images]
    hole = np.zeros((24, 20), bool)
    hole[10, 3:6] = True
    broadcast_mask = np.broadcast_to(hole[..., np.newaxis] if colour else hole, clean.shape)
    masks = {
        "image": hole,
        "pixels": np.broadcast_to(hole, faces[images].shape),
        "values": broadcast_mask,
    }
    restored = nmfkit.restore(np.where(broadcast_mask, 0, clean), mask=masks[mask_axes])
    assert_array_equal(restored.outliers, broadcast_mask)
    assert np.abs(restored.images - clean).max() < 5


def test_topics_name_their_words():
    rows = [[4, 1, 0, 0], [3, 2, 0, 0], [0, 0, 5, 1], [0, 0, 2, 1], [0, 0, 0, 0]]
    found = nmfkit.topics(pd.DataFrame(rows, columns=["goal", "team", "vote", r"$\tax$"]), 2)
    assert sorted(found.top_words(3)) == [["goal", "team"], ["vote", r"$\tax$"]]
    assert found.words[found.anchors[found.labels[:4]]].tolist() == ["goal"] * 2 + ["vote"] * 2
    assert found.labels[4] == -1 and found.document_topics.shape == (5, 2)
    check_presentation(found, 2)


@pytest.mark.parametrize("job", [nmfkit.anchors, nmfkit.topics, nmfkit.unmix, nmfkit.restore])
@pytest.mark.parametrize("rank", [0, -1, 2.5])
def test_a_bad_rank_is_a_value_error(X, job, rank):
    with pytest.raises(ValueError, match=f"is {rank}"):
        job(X, rank)


@pytest.mark.parametrize(
    ("name", "last"), [("hyperspectral", "Endmember 3"), ("single_cell", "Program 3")]
)
def test_the_examples_run(root, name, last, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(root / "crates" / "nmf-py" / "examples" / f"{name}.py"))
    assert capsys.readouterr().out.splitlines()[-1].startswith(last)


@pytest.mark.parametrize(
    "page",
    [
        "../README.md",
        "consensus.md",
        "programs.md",
        "signatures.md",
        "python.md",
        "restore.md",
        "topics.md",
        "unmix.md",
        "anchors.md",
        "fit.md",
        "outliers.md",
        "rank.md",
    ],
)
def test_the_manual_runs(root, page, tmp_path, monkeypatch):
    shutil.copytree(root / "datasets", tmp_path / "datasets", ignore=shutil.ignore_patterns("orl"))
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs" / page).read_text("utf-8"), re.S)
    assert blocks
    exec("".join(blocks), {})
