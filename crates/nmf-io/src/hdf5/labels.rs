//! Lists of names. One that cannot be read is reported in a note, and never rejects the matrix.

use std::collections::HashMap;

use hdf5_pure::Datatype;

use super::file::Hdf5File;
use crate::bytes::Bytes;
use crate::error::{ErrorKind, Result};
use crate::note::{Account, Note};
use crate::values::{Dtype, Endian, NumberType, Values};

/// The size of a global heap's header, and of an object's header in it, with 64-bit lengths.
const HEAP_HEADER_SIZE: usize = 16;
/// The reader's index of the strings is freed between reads. One for a million cells would leave
/// 40 MB of holes between the labels.
const STRINGS_PER_READ: usize = 1 << 16;

/// `labels` if there are `count` of them. Otherwise a note on `path` is added to `account`.
pub(super) fn accept_labels(
    labels: Result<Vec<String>, ErrorKind>,
    count: usize,
    path: &str,
    account: &mut Account,
) -> Option<Vec<String>> {
    let cause = match labels {
        Ok(labels) if labels.len() == count => return Some(labels),
        Ok(labels) => format!("there are {} for {count} positions", labels.len()),
        Err(error) => error.to_string(),
    };
    account.notes.push(Note::UnreadableLabels { path: path.to_owned(), cause });
    None
}

impl Hdf5File {
    /// The `count` labels in the first of `paths` that exists.
    pub(super) fn find_labels(
        &self,
        paths: impl IntoIterator<Item = String>,
        count: usize,
        account: &mut Account,
    ) -> Option<Vec<String>> {
        let path = paths.into_iter().find(|path| self.contains(path))?;
        accept_labels(self.read_strings(&path), count, &path, account)
    }

    /// The strings of a data set, its numbers as text, or the first field of its records.
    pub(super) fn read_strings(&self, path: &str) -> Result<Vec<String>, ErrorKind> {
        let dataset = self.open_dataset(path)?;
        match dataset.datatype()? {
            Datatype::Compound { size, members } if size > 0 && !members.is_empty() => {
                let (start, datatype) = (members[0].byte_offset as usize, &members[0].datatype);
                let range = start..start.saturating_add(datatype.type_size() as usize);
                let records = dataset.read_raw()?;
                let fields = records
                    .chunks_exact(size as usize)
                    .filter_map(|record| record.get(range.clone()));
                self.decode_fields(fields.collect(), datatype)
                    .ok_or_else(|| ErrorKind::malformed(path, "the first field is not a name"))
            }
            datatype if NumberType::parse(&datatype).is_some() => {
                Ok(format_numbers(&self.read_values(path)?))
            }
            _ => {
                let shape = dataset.shape()?;
                let row_count = if shape.contains(&0) { 0 } else { *shape.first().unwrap_or(&1) };
                let mut strings = Vec::new();
                for first in (0..row_count).step_by(STRINGS_PER_READ) {
                    strings.extend(dataset.read_string_rows(first, STRINGS_PER_READ as u64)?);
                }
                Ok(strings)
            }
        }
    }

    fn decode_fields(&self, fields: Vec<&[u8]>, datatype: &Datatype) -> Option<Vec<String>> {
        let decode = |text: &[u8]| String::from_utf8_lossy(text).trim_end_matches('\0').to_owned();
        match datatype {
            Datatype::String { .. } => Some(fields.into_iter().map(decode).collect()),
            // A field is a length, the address of a global heap, and an index into that heap.
            Datatype::VariableLength(_) => {
                let mut heaps = HashMap::new();
                let resolve = |field: &[u8]| {
                    let (address, index): (u64, u32) =
                        (Endian::Little.read(&field[4..]), Endian::Little.read(&field[12..]));
                    let heap = heaps.entry(address).or_insert_with(|| self.read_heap(address));
                    if index == 0 {
                        Some(String::new())
                    } else {
                        Some(decode(heap.as_ref()?.get(&index)?))
                    }
                };
                fields.into_iter().map(resolve).collect()
            }
            _ => Some(format_numbers(
                &NumberType::parse(datatype)?.decode(Bytes::new(fields.concat())),
            )),
        }
    }

    /// The objects of a global heap, by index. `hdf5-pure` does not resolve them inside records.
    fn read_heap(&self, address: u64) -> Option<HashMap<u32, Vec<u8>>> {
        let read_size = |header: &[u8]| Endian::Little.read::<u64>(&header[8..]) as usize;
        let read_bytes = |size: usize| {
            let values = self.source.read_values(address, size as u128, Dtype::U8, Endian::NATIVE);
            values.ok().map(|values| values.bytes().clone())
        };
        let header = read_bytes(HEAP_HEADER_SIZE).filter(|heap| heap.starts_with(b"GCOL"))?;
        let heap = read_bytes(read_size(&header))?;
        let mut rest = heap.get(HEAP_HEADER_SIZE..)?;
        let mut objects = HashMap::new();
        // Index 0 is the free space at the end.
        while let Some((header, data)) = rest.split_at_checked(HEAP_HEADER_SIZE)
            && let index @ 1.. = Endian::Little.read::<u16>(header)
        {
            let object = data.get(..read_size(header))?;
            objects.insert(index.into(), object.to_vec());
            rest = data.get(object.len().next_multiple_of(8)..).unwrap_or_default();
        }
        Some(objects)
    }
}

fn format_numbers(values: &Values) -> Vec<String> {
    match values.dtype() {
        Dtype::F32 => values.cast_slice::<f32>().iter().map(f32::to_string).collect(),
        Dtype::I64 => values.cast_slice::<i64>().iter().map(i64::to_string).collect(),
        Dtype::U64 => values.cast_slice::<u64>().iter().map(u64::to_string).collect(),
        _ => values.to_vec::<f64>().iter().map(f64::to_string).collect(),
    }
}
