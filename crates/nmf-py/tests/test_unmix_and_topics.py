"""The saved models of `unmix` and `topics`, libraries, and minimum volume."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nmfkit

WAVELENGTHS = np.linspace(400, 2400, 30)


def sample_spectra(nanometers):
    return 0.1 + np.exp(-(((nanometers - np.array([[700], [1400], [2100]])) / 400) ** 2))


def generate_scene(seed):
    """A cube, its fractions and its brightness."""
    rng = np.random.default_rng(seed)
    fractions, brightness = rng.dirichlet([0.1] * 3, (20, 30)), rng.uniform(0.7, 1.3, (20, 30))
    cube = brightness[..., None] * fractions @ sample_spectra(WAVELENGTHS)
    return cube + rng.normal(0, 1e-3, cube.shape), fractions, brightness


def test_a_saved_model_keeps_its_names_and_unmixes_a_second_scene(tmp_path):
    micrometers = np.linspace(0.35, 2.5, 200)
    library = pd.DataFrame(sample_spectra(1000 * micrometers), ["a", "b", r"$\c$"], micrometers)
    found = nmfkit.unmix(generate_scene(0)[0], wavelengths=WAVELENGTHS, library=library)
    order = [matches[0].row for matches in found.matches]
    assert list(found.names) == list(library.index[order]) and found.matches[0][0].angle < 0.5
    found.plot().draw_without_rendering()
    found.save(tmp_path / "model.nmf")

    model, (cube, fractions, brightness) = nmfkit.load(tmp_path / "model.nmf"), generate_scene(1)
    assert model.names == found.names
    assert_allclose(model.transform(cube), fractions[..., order], atol=0.03)
    maps = model.compute_maps(cube[..., :3:-1], wavelengths=WAVELENGTHS[:3:-1] + 2)
    assert_allclose(maps.brightness, brightness, atol=0.06)
    with pytest.raises(ValueError, match="expected 30, found 29"):
        model.transform(cube[..., 1:])


def test_a_material_that_the_library_lacks_is_unidentified():
    library = pd.DataFrame(sample_spectra(WAVELENGTHS)[:2], ["a", "b"])
    found = nmfkit.unmix(generate_scene(0)[0], library=library)
    assert sorted(found.names) == ["a", "b", "unidentified"]
    assert not found.matches[found.names.index("unidentified")][0].is_accepted


def test_a_free_sum_includes_the_brightness():
    cube, _, brightness = generate_scene(0)
    assert_allclose(nmfkit.unmix(cube, 3).abundances.sum(axis=2), 1)
    free = nmfkit.unmix(cube, 3, sum_to_one=False)
    assert_allclose(free.abundances.sum(axis=2), brightness, atol=0.06)


def test_a_cube_with_bands_first_is_rejected():
    with pytest.raises(ValueError, match="an axis of length 25"):
        nmfkit.unmix(np.moveaxis(generate_scene(0)[0][..., :25], 2, 0))


def test_min_volume_recovers_vertices_without_pure_rows():
    weights = np.random.default_rng(0).dirichlet([0.3] * 3, 2000)
    spectra = sample_spectra(WAVELENGTHS)
    X = weights[weights.max(axis=1) < 0.8] @ spectra
    for vertices in (nmfkit.anchors(X, 3, "min-volume").vertices, nmfkit.unmix(X).endmembers):
        assert_allclose(vertices[vertices.argmax(axis=1).argsort()], spectra, atol=1e-3)


def test_a_saved_topic_model_matches_words_by_name(tmp_path):
    rows = [[4, 1, 0, 0], [3, 2, 0, 0], [0, 0, 5, 1], [0, 0, 2, 1]]
    found = nmfkit.topics(np.array(rows), 2, words=["goal", "team", "vote", "tax"])
    found.save(tmp_path / "model.nmf")
    model = nmfkit.load(tmp_path / "model.nmf")
    assert model.top_words(2) == found.top_words(2)
    assert_allclose(model.transform(np.array(rows)), found.document_topics, atol=1e-6)
    new = pd.DataFrame([[0, 3, 1], [2, 9, 0]], columns=["tax", "piano", "goal"])
    assert_allclose(model.transform(new), found.document_topics[[0, 2]], atol=1e-6)
