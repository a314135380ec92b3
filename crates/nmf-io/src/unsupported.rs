//! Names the formats that are recognized but not read, each with a way to convert it.

use std::path::Path;

use crate::error::ErrorKind;

const FROM_R: &str =
    "in R, save the matrix with write.csv, or with Matrix::writeMM if it is sparse";
const FROM_SPREADSHEET: &str = "open it in Excel or LibreOffice and save it as .xlsx or CSV";
const FROM_IMAGE: &str = "convert it to PNG or TIFF";
const DOWNLOAD_AGAIN: &str = "download the data file itself";

/// The offset and bytes of a signature, what it identifies, and the suggestion. The first match
/// applies.
const SIGNATURES: &[(usize, &[u8], &str, &str)] = &[
    (0, b"PAR1\x15", "a Parquet file", "convert it with pandas.read_parquet(path).to_csv(output)"),
    (0, b"ARROW1\0", "a Feather file", "convert it with pandas.read_feather(path).to_csv(output)"),
    (0, b"X\n\0\0\0", "an R RDS file", FROM_R),
    (0, b"RDX2\n", "an RData file", FROM_R),
    (0, b"RDX3\n", "an RData file", FROM_R),
    (0, b"CDF\x01", "a netCDF-3 file", "convert it with nccopy -k nc4"),
    (0, b"CDF\x02", "a netCDF-3 file", "convert it with nccopy -k nc4"),
    (0, b"CDF\x05", "a netCDF-3 file", "convert it with nccopy -k nc4"),
    (0, b"\x0e\x03\x13\x01", "an HDF4 file", "convert it with h4toh5 or gdal_translate"),
    (0, b"\xd0\xcf\x11\xe0", "an .xls or encrypted Office file", FROM_SPREADSHEET),
    (30, b"mimetypeapplication/vnd.oasis", "an OpenDocument file", FROM_SPREADSHEET),
    (0, b"PK\x03\x04", "a zip archive", "extract it with unzip"),
    (257, b"ustar\0", "a tar archive", "extract it with tar -xf"),
    (257, b"ustar  \0", "a tar archive", "extract it with tar -xf"),
    (4, b"1AY&SY", "compressed with bzip2", "decompress it with bunzip2"),
    (0, b"\xfd7zXZ\0", "compressed with xz", "decompress it with unxz"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with Zstandard", "decompress it with unzstd"),
    (0, b"\x80\x04\x95", "a Python pickle", "load it in Python and save it with numpy.save"),
    (0, b"\x80\x05\x95", "a Python pickle", "load it in Python and save it with numpy.save"),
    (0, b"SQLite format 3\0", "an SQLite database", "export a table with sqlite3 -csv -header"),
    (0, b"SIMPLE  =", "a FITS file", "save astropy.io.fits.getdata(path) with numpy.save"),
    (128, b"DICM", "a DICOM file", "save pydicom.dcmread(path).pixel_array with numpy.save"),
    (344, b"n+1\0", "a NIfTI file", "save nibabel.load(path).get_fdata() with numpy.save"),
    (0, b"\0\0\0\x0cjP  ", "a JPEG 2000 image", "convert it to TIFF with gdal_translate"),
    (0, b"GIF87a", "a GIF image", FROM_IMAGE),
    (0, b"GIF89a", "a GIF image", FROM_IMAGE),
    (8, b"WEBPVP8", "a WebP image", FROM_IMAGE),
    (0, b"%PDF-", "a PDF document", "extract its text with pdftotext"),
    (0, b"<!DOCTYPE html", "a web page", DOWNLOAD_AGAIN),
    (0, b"version https://git-lfs", "a Git LFS pointer", "fetch the data with git lfs pull"),
];

/// The error for a file that starts with `prefix`, if its format is known.
pub(crate) fn identify_file(prefix: &[u8]) -> Option<ErrorKind> {
    let (_, _, name, suggestion) = SIGNATURES.iter().find(|(offset, signature, ..)| {
        prefix.get(*offset..).is_some_and(|rest| rest.starts_with(signature))
    })?;
    Some(ErrorKind::unsupported(format!("this is {name}, which is not read"), suggestion))
}

/// The error for a directory, if its format is known.
pub(crate) fn identify_directory(path: &Path) -> Option<ErrorKind> {
    let is_zarr = [".zgroup", ".zarray", "zarr.json"].iter().any(|name| path.join(name).is_file());
    let suggestion = "convert it with anndata.read_zarr(path).write_h5ad(output), with \
                      xarray.open_zarr(path).to_netcdf(output), or for one array with \
                      numpy.save(output, zarr.open(path)[:])";
    is_zarr.then(|| ErrorKind::unsupported("this is a Zarr store, which is not read", suggestion))
}
