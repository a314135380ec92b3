use crate::writers::{encode_h5ad, encode_npy, gzip};
use crate::{TestDirectory, assert_error_contains, get_values, read};

#[test]
fn contents_decide_where_the_name_misleads() {
    let matrix_market = "%%MatrixMarket matrix coordinate integer general\n1 2 2\n1 1 1\n1 2 2\n";
    for (name, contents) in [
        ("a.txt", matrix_market.into()),
        ("a.txt.gz", gzip(matrix_market)),
        ("a.csv", encode_npy("|u1", false, "1, 2", &[1, 2])),
        ("a.dat", encode_h5ad(1, &[1.0, 2.0])),
        ("a", b"P5\n2 1 255\n\x01\x02".into()),
        ("a.xlsx", "1,2\n".into()),
        ("a.mat", "1 2\n".into()),
    ] {
        assert_eq!(get_values(&read(name, contents).unwrap()), [1.0, 2.0], "{name}");
    }
}

#[test]
fn unsupported_format_is_named_with_a_conversion() {
    assert_error_contains(read("a.csv", b"PAR1\x15\x04\0"), &["Parquet", "read_parquet"]);
    assert_error_contains(read("a.rds", gzip("X\n\0\0\0\x03")), &["RDS", "write.csv"]);
    assert_error_contains(read("a.nc", b"CDF\x01\0\0"), &["netCDF-3", "nccopy"]);
    assert_error_contains(
        TestDirectory::new().write(".zgroup", "{}").write("X/0", "1").read(""),
        &["Zarr", "write_h5ad"],
    );
}
