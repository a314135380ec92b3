//! MATLAB and Octave `.mat` files, as saved with `-v6` or `-v7`, or with `-v7.3` if the `hdf5`
//! feature is on.

mod element;
mod level5;

use std::path::Path;

use crate::bytes::Bytes;
use crate::directory::extension;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
#[cfg(feature = "hdf5")]
use crate::hdf5::{self, MatFile};
use crate::random_access::RandomAccessFile;
use crate::variable::{Value, Variable, list_entries, select_variable};

pub(crate) const FORMAT: Format = Format {
    name: "mat",
    signature: Signature::Binary(|prefix| {
        prefix.starts_with(b"MATLAB ") && prefix.get(10..19) == Some(b" MAT-file")
    }),
    matches_path: |path| extension(path) == "mat",
    read: |path, options| {
        let file = RandomAccessFile::open(path)?;
        let name = options.variable.as_deref();
        #[cfg(feature = "hdf5")]
        if hdf5::has_signature(&file.bytes) {
            return MatFile::open(file).and_then(|file| file.read_matrix(name)).in_file(path);
        }
        level5::parse(file.bytes).and_then(|all| select_variable(&all, name)).in_file(path)
    },
    defer: None,
    list: Some(|path| {
        let file = RandomAccessFile::open(path)?;
        #[cfg(feature = "hdf5")]
        if hdf5::has_signature(&file.bytes) {
            return Ok(MatFile::open(file).in_file(path)?.list_entries());
        }
        Ok(list_entries(&level5::parse(file.bytes).in_file(path)?))
    }),
};

/// Every variable in a file. Numbers keep the type they are stored in, as in SciPy's `loadmat`.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Variable>> {
    let path = path.as_ref();
    let file = RandomAccessFile::open(path)?;
    #[cfg(feature = "hdf5")]
    if hdf5::has_signature(&file.bytes) {
        return MatFile::open(file).and_then(|file| file.read_variables()).in_file(path);
    }
    level5::parse(file.bytes).in_file(path)
}

/// The variable with the first of `names` that the file has.
pub fn read_variable(path: impl AsRef<Path>, names: &[&str]) -> Result<Value> {
    let mut variables = read(&path)?;
    let find_index = |name: &&str| variables.iter().position(|variable| variable.name == *name);
    match names.iter().find_map(find_index) {
        Some(index) => Ok(variables.swap_remove(index).value),
        None => {
            let kind =
                ErrorKind::unresolved_variable(Some(&names.join(" or ")), list_entries(&variables));
            Err(Error::new(path, kind))
        }
    }
}

/// Every variable in the bytes of a `-v6` or `-v7` file.
pub fn parse(bytes: Vec<u8>) -> Result<Vec<Variable>, ErrorKind> {
    level5::parse(Bytes::new(bytes))
}
