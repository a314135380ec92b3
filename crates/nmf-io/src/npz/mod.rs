//! NumPy's `.npz` archives, including the five sparse layouts of `scipy.sparse.save_npz`.

mod deferred;
mod sparse;

use std::io::{Cursor, Read, Seek};
use std::path::Path;

use rayon::prelude::*;
use zip::ZipArchive;

use self::sparse::SparseLayout;
use crate::array::Array;
use crate::bytes::Bytes;
use crate::directory::extension;
use crate::error::{ErrorKind, InFile, Result};
use crate::format::{Format, Signature, get_first_zip_member};
use crate::values::Values;
use crate::variable::{Value, Variable, list_entries, select_variable};

pub(crate) const FORMAT: Format = Format {
    name: "npz",
    signature: Signature::Binary(|prefix| {
        get_first_zip_member(prefix).is_some_and(|name| name.ends_with(b".npy"))
    }),
    matches_path: |path| extension(path) == "npz",
    read: |path, options| select_variable(&read(path)?, options.variable.as_deref()).in_file(path),
    defer: Some(|path, options, should_defer| {
        deferred::defer(path, options.variable.as_deref(), should_defer).in_file(path)
    }),
    list: Some(|path| Ok(list_entries(&read(path)?))),
};

/// The name of a sparse matrix as a variable.
const SPARSE_NAME: &str = "matrix";

/// Every array in an archive. A SciPy sparse matrix is one variable, called `matrix`.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Variable>> {
    let path = path.as_ref();
    parse(&Bytes::map(path)?).in_file(path)
}

fn parse(file: &[u8]) -> Result<Vec<Variable>, ErrorKind> {
    let members = Members::unzip(&ZipArchive::new(Cursor::new(file))?, &|_| true)?;
    if members.get("data").is_some()
        && let Some(layout) = SparseLayout::parse(&members)?
    {
        let value = Value::Sparse(layout.read(&members)?);
        return Ok(vec![Variable { name: SPARSE_NAME.into(), value }]);
    }
    Ok(members.0)
}

impl From<zip::result::ZipError> for ErrorKind {
    fn from(error: zip::result::ZipError) -> Self {
        let cause = format!("{error}; the file is truncated or corrupt, so copy or save it again");
        Self::malformed("zip archive", cause)
    }
}

struct Members(Vec<Variable>);

impl Members {
    /// Inflates the members whose indices are selected.
    fn unzip<R: Read + Seek + Clone + Sync>(
        archive: &ZipArchive<R>,
        is_selected: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Self, ErrorKind> {
        let read_member = |index| {
            let mut archive = archive.clone();
            let member = archive.by_index(index)?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            Ok(match name.strip_suffix(".npy") {
                Some(name) => {
                    let value = crate::npy::parse(Bytes::inflate(member)?)?;
                    Variable { name: name.to_owned(), value }
                }
                None => Variable { name, value: Value::Other("not an array".into()) },
            })
        };
        let indices = (0..archive.len()).into_par_iter().filter(|&index| is_selected(index));
        let members: Vec<_> = indices.map(read_member).collect();
        members.into_iter().collect::<Result<_, ErrorKind>>().map(Self)
    }

    fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|member| member.name == name).map(|member| &member.value)
    }

    fn get_array(&self, name: &str) -> Result<&Array, ErrorKind> {
        match self.get(name) {
            Some(Value::Dense(array)) => Ok(array),
            Some(other) => Err(other.to_error()),
            None => Err(to_missing_error(name)),
        }
    }

    fn get_values(&self, name: &str) -> Result<&Values, ErrorKind> {
        self.get_array(name).map(Array::values)
    }
}

fn to_missing_error(name: &str) -> ErrorKind {
    ErrorKind::malformed("sparse matrix", format!("{name}.npy is missing"))
}
