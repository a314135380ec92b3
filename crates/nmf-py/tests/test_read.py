"""`read_matrix` agrees with the library that wrote each file."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import nmfkit


def test_table_keeps_its_labels_through_a_fit(X, tmp_path):
    frame = pd.DataFrame(X).add_prefix("f").add_prefix("s", axis=0)
    frame.to_csv(tmp_path / "x.csv")
    frame.iloc[:, ::-1].to_csv(tmp_path / "reversed.csv", sep=";")
    matrix = nmfkit.read_matrix(tmp_path / "x.csv")
    np.testing.assert_array_equal(matrix, X)
    assert (matrix.sample_names, matrix.feature_names) == (list(frame.index), list(frame.columns))
    model = nmfkit.NMF(3).fit(matrix)
    reordered = nmfkit.read_matrix(tmp_path / "reversed.csv")
    np.testing.assert_array_equal(model.transform(reordered), model.transform(frame))


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "i8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_array_keeps_its_type_and_owns_its_memory(X, tmp_path, dtype, order):
    np.save(tmp_path / "x.npy", X.astype(dtype, order=order))
    values = nmfkit.read_matrix(tmp_path / "x.npy", transpose=True).values
    (tmp_path / "x.npy").write_bytes(b"")
    assert values.dtype == np.dtype(dtype).newbyteorder("=") and values.flags.writeable
    np.testing.assert_array_equal(values, X.T)


@pytest.mark.parametrize("convert", [scipy.sparse.csr_array, scipy.sparse.csc_array])
def test_sparse_file_stays_sparse(X, tmp_path, convert):
    scipy.sparse.save_npz(tmp_path / "x.npz", convert(X * (X > 5)))
    values = nmfkit.read_matrix(tmp_path / "x.npz").values
    assert isinstance(values, convert)
    np.testing.assert_array_equal(values.toarray(), X * (X > 5))


def test_cube_gives_maps(X, tmp_path):
    scipy.io.savemat(tmp_path / "x.mat", {"cube": X.reshape(6, 10, 17), "other": X})
    cube = nmfkit.read_matrix(tmp_path / "x.mat", variable="cube")
    assert (cube.shape, cube.array_shape) == ((60, 17), (6, 10, 17))
    expected = nmfkit.unmix(X.reshape(6, 10, 17), 3).abundances
    np.testing.assert_array_equal(nmfkit.unmix(cube, 3).abundances, expected)


def test_h5ad_of_any_age_has_names(X, tmp_path):
    h5py = pytest.importorskip("h5py")
    genes = [f"gène{index}" for index in range(17)]
    with h5py.File(tmp_path / "x.h5ad", "w") as file:
        file.create_dataset("X", data=X.astype(">f2"), compression="gzip")
        file["raw.X"] = 2 * X
        file["obs"] = np.array([(f"c{row}", row) for row in range(60)], "S3,i4")
        for name in ("var", "raw.var"):
            file[name] = np.array([(gene,) for gene in genes], [("index", h5py.string_dtype())])
    for variable, expected in [(None, X), ("raw", 2 * X)]:
        matrix = nmfkit.read_matrix(tmp_path / "x.h5ad", variable=variable)
        np.testing.assert_array_equal(matrix, expected)
        assert (matrix.sample_names[59], matrix.feature_names) == ("c59", genes)


def test_hdf5_errors_name_their_cause(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("huge", (10**6, 10**6), "f8", chunks=(10, 10))
        file.create_dataset("zstd", (2, 2), "f8", compression=32015, allow_unknown_filter=True)
    for variable, message in [("huge", "8000000000000 bytes"), ("zstd", "Zstandard.*gzip")]:
        with pytest.raises(ValueError, match=message):
            nmfkit.read_matrix(tmp_path / "x.h5", variable=variable)


def test_errors_name_python_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.csv"):
        nmfkit.read_matrix(tmp_path / "absent.csv")
    (tmp_path / "t.csv").write_text("gene,size,strand,a,b\nx,90,+,1,2\ny,70,-,3,4\n")
    with pytest.raises(ValueError, match="first_data_column="):
        nmfkit.read_matrix(tmp_path / "t.csv")
    assert nmfkit.read_matrix(tmp_path / "t.csv", drop_columns="size").feature_names == ["a", "b"]
    with pytest.raises(ValueError, match="cp1252"):
        nmfkit.read_matrix(tmp_path / "t.csv", encoding="klingon")
