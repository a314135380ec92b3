//! The named variables of files that contain several.

use std::fmt;

use crate::array::{Array, Order, count_elements, format_shape};
use crate::error::{ErrorKind, Result, join_entries};
use crate::matrix::{DEFERRED_MESSAGE, Grid, LabelledMatrix, Storage};
use crate::note::Note;
use crate::options::Entry;
use crate::sparse::Sparse;

/// One variable of a MAT, npz or HDF5 file.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name. A field of a MATLAB structure is named `structure.field`.
    pub name: String,
    /// Its contents.
    pub value: Value,
}

/// What a [`Variable`] holds. It prints as a short description, such as `400 × 1024 uint8`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// Real numbers or booleans.
    Dense(Array),
    /// A sparse matrix of real numbers or booleans.
    Sparse(Sparse),
    /// A list of strings.
    Text(Vec<String>),
    /// A description of data that cannot be factorized, such as "complex numbers".
    Other(String),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dense(array) => {
                write!(f, "{} {}", format_shape(array.shape()), array.values().dtype())
            }
            Self::Sparse(sparse) => {
                let (shape, values) = (format_shape(&sparse.shape()), sparse.values());
                write!(f, "{shape} sparse {} with {} entries", values.dtype(), values.len())
            }
            Self::Text(strings) if strings.len() == 1 => write!(f, "text"),
            Self::Text(strings) => write!(f, "{} strings", strings.len()),
            Self::Other(cause) => f.write_str(cause),
        }
    }
}

impl Value {
    /// The shape, for numbers.
    fn get_shape(&self) -> Option<Vec<usize>> {
        match self {
            Self::Dense(array) => Some(array.shape().to_vec()),
            Self::Sparse(sparse) => Some(sparse.shape().to_vec()),
            _ => None,
        }
    }

    pub(crate) fn into_matrix(self) -> Result<LabelledMatrix, ErrorKind> {
        match self {
            Self::Dense(array) => LabelledMatrix::from_array(array),
            Self::Sparse(sparse) => Ok(LabelledMatrix::new(Storage::Sparse(sparse))),
            other => Err(other.to_error()),
        }
    }

    pub(crate) fn to_error(&self) -> ErrorKind {
        let suggestion = "save an array of real numbers, such as the magnitudes of complex ones";
        ErrorKind::unsupported(format!("it contains {self}"), suggestion)
    }
}

impl LabelledMatrix {
    /// The numbers as a dense or sparse value of samples × features. A raster that is scaled or has
    /// no-data values is converted to floats, if memory allows. Nothing else is copied.
    pub fn into_value(self) -> Result<Value, ErrorKind> {
        Ok(match self.storage {
            Storage::Dense(array) => Value::Dense(array),
            Storage::Sparse(sparse) => Value::Sparse(sparse),
            Storage::Deferred(_) => {
                return Err(ErrorKind::unsupported(DEFERRED_MESSAGE, "read it in blocks"));
            }
            Storage::Cube(cube) => {
                let size = if cube.dtype.fits_f32() { size_of::<f32>() } else { size_of::<f64>() };
                nmf_core::backend::check_memory(count_elements(&cube.shape()) * size as u128)?;
                Value::Dense(cube.to_converted_array())
            }
        })
    }
}

pub(crate) fn list_entries<'a>(variables: impl IntoIterator<Item = &'a Variable>) -> Vec<Entry> {
    let to_entry = |Variable { name, value }: &Variable| Entry {
        name: name.clone(),
        contents: value.to_string(),
    };
    variables.into_iter().map(to_entry).collect()
}

/// The variable named `requested_name`, or else the only matrix, annotated from the other variables.
pub(crate) fn select_variable(
    variables: &[Variable],
    requested_name: Option<&str>,
) -> Result<LabelledMatrix, ErrorKind> {
    let shapes: Vec<_> = variables.iter().map(|variable| variable.value.get_shape()).collect();
    let index = select_entry(list_entries(variables), &shapes, requested_name, 2)?;
    let Variable { name, value } = &variables[index];
    Ok(annotate_variable(value.clone().into_matrix()?, name, variables))
}

/// Records that `matrix` is the variable `name`, and annotates it from `variables`.
pub(crate) fn annotate_variable(
    mut matrix: LabelledMatrix,
    name: &str,
    variables: &[Variable],
) -> LabelledMatrix {
    matrix.account.notes.insert(0, Note::Variable { name: name.to_owned() });
    annotate_axes(matrix, variables)
}

/// The index of the entry named `requested_name`, or else of the only one with the most axes,
/// counted up to `max_axis_count`. `shapes` has the shape of each entry that holds numbers.
pub(crate) fn select_entry(
    entries: Vec<Entry>,
    shapes: &[Option<Vec<usize>>],
    requested_name: Option<&str>,
    max_axis_count: usize,
) -> Result<usize, ErrorKind> {
    if let Some(name) = requested_name {
        let index = entries.iter().position(|entry| entry.name == name);
        return index.ok_or_else(|| ErrorKind::unresolved_variable(requested_name, entries));
    }
    let count_axes = |index: usize| {
        let shape = shapes[index].as_ref().filter(|shape| !shape.contains(&0))?;
        Some(shape.iter().filter(|&&length| length > 1).count().min(max_axis_count))
    };
    let Some(axis_count) = (0..entries.len()).filter_map(count_axes).max() else {
        let cause = format!("there are no real numbers; the file has {}", join_entries(&entries));
        return Err(ErrorKind::unsupported(cause, "save the data as a numeric matrix"));
    };
    let indices: Vec<_> =
        (0..entries.len()).filter(|&index| count_axes(index) == Some(axis_count)).collect();
    match indices[..] {
        [only] => Ok(only),
        _ => Err(ErrorKind::AmbiguousVariable {
            candidates: indices.iter().map(|&index| entries[index].clone()).collect(),
        }),
    }
}

/// Applies [`annotate_rows`] to both axes.
pub(crate) fn annotate_axes(mut matrix: LabelledMatrix, variables: &[Variable]) -> LabelledMatrix {
    let [rows, columns] = matrix.shape();
    // For a square matrix, the length of a list does not identify its axis.
    if rows != columns {
        for axis in ["rows", "columns"] {
            annotate_rows(&mut matrix, variables, axis);
            matrix = matrix.swap_axes();
        }
    }
    matrix
}

/// Takes row labels from the only list of the right length, and an image size from `nRow` and
/// `nCol`, as the hyperspectral benchmark scenes give it.
fn annotate_rows(matrix: &mut LabelledMatrix, variables: &[Variable], axis: &'static str) {
    let [rows, _] = matrix.shape();
    let mut lists = variables.iter().filter_map(|variable| match &variable.value {
        Value::Text(strings) if strings.len() == rows && rows > 1 => {
            Some((&variable.name, strings))
        }
        _ => None,
    });
    if let (None, Some((name, strings)), None) =
        (&matrix.samples.labels, lists.next(), lists.next())
    {
        matrix.samples.labels = Some(strings.clone());
        matrix.add_note(Note::LabelsFromVariable { axis, name: name.clone() });
    }
    let find_scalar = |name: &str| {
        variables.iter().find_map(|variable| match &variable.value {
            Value::Dense(array) if variable.name.eq_ignore_ascii_case(name) => {
                (array.values().len() == 1).then(|| array.values().get(0) as usize)
            }
            _ => None,
        })
    };
    if let (None, Some(height), Some(width)) =
        (matrix.samples.grid, find_scalar("nRow"), find_scalar("nCol"))
        && height.checked_mul(width) == Some(rows)
    {
        matrix.samples.grid = Some(Grid { height, width, channels: 1, order: Order::ColumnMajor });
        matrix.add_note(Note::GridFromVariables { axis, height, width });
    }
}
