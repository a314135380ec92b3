//! Inflating the large members of an archive in pieces.

use std::path::Path;

use zip::ZipArchive;

use super::sparse::{ReadMember, SparseLayout};
use super::{Members, SPARSE_NAME, to_missing_error};
use crate::array::{Order, count_elements, format_shape};
use crate::deferred::{Deferred, Extent, PIECES_PER_BLOCK, ShouldDefer, Sink};
use crate::error::{ErrorKind, Result};
use crate::matrix::LabelledMatrix;
use crate::npy::{Header, NumberReader};
use crate::options::Entry;
use crate::random_access::{Cursor, RandomAccessFile};
use crate::values::Dtype;
use crate::variable::{annotate_variable, list_entries, select_entry};

/// The members of a sparse matrix that grow with its entries.
const ENTRY_MEMBERS: [&str; 4] = ["data", "indices", "row", "col"];
/// The bytes of an entry while a whole matrix is converted from coordinates.
const TRIPLET_SIZE: usize = 16;

struct Archive {
    file: RandomAccessFile,
    zip: ZipArchive<Cursor>,
    /// The name of each member without its extension, and its header if it has real numbers.
    headers: Vec<(String, Option<Header>)>,
}

pub(super) fn defer(
    path: &Path,
    name: Option<&str>,
    should_defer: ShouldDefer,
) -> Result<Option<LabelledMatrix>, ErrorKind> {
    // The reader of whole files reports a corrupt archive.
    let Some(archive) = Archive::open(path) else { return Ok(None) };
    match archive.headers.iter().any(|(name, _)| name == "format") {
        true if name.is_none_or(|name| name == SPARSE_NAME) => archive.defer_sparse(should_defer),
        true => Ok(None),
        false => archive.defer_dense(name, should_defer),
    }
}

impl Archive {
    fn open(path: &Path) -> Option<Self> {
        let file = RandomAccessFile::open_streamed(path)?;
        let mut zip = ZipArchive::new(file.create_cursor()).ok()?;
        let count = zip.len();
        let read_header = |index| {
            let mut member = zip.by_index(index).ok()?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            Some(match name.strip_suffix(".npy") {
                Some(name) => {
                    let header = Header::read(&mut member).ok()?;
                    (name.to_owned(), header.get_number_type().and(Some(header)))
                }
                None => (name, None),
            })
        };
        let headers = (0..count).map(read_header).collect::<Option<_>>()?;
        Some(Self { file, zip, headers })
    }

    fn get_header(&self, name: &str) -> Option<&Header> {
        self.headers.iter().find(|member| member.0 == name)?.1.as_ref()
    }

    /// Adds the members that a whole read inflates but does not return to the scratch memory.
    fn add_scratch(&self, extent: Extent) -> Extent {
        let inflated = self.zip.decompressed_size().unwrap_or(0);
        let unused = inflated.saturating_sub(extent.estimate_memory(extent.dtype));
        Extent { scratch_bytes: extent.scratch_bytes.saturating_add(unused), ..extent }
    }

    fn defer_sparse(self, should_defer: ShouldDefer) -> Result<Option<LabelledMatrix>, ErrorKind> {
        let unzip = |is_selected: &(dyn Fn(&str) -> bool + Sync)| {
            Members::unzip(&self.zip, &|index| is_selected(&self.headers[index].0))
        };
        let layout = SparseLayout::parse(&unzip(&|name| ["format", "shape"].contains(&name))?);
        let (Ok(Some(layout)), Some(data)) = (layout, self.get_header("data")) else {
            return Ok(None);
        };
        let Some(dtype) = data.get_dtype().filter(|_| data.order == Order::RowMajor) else {
            return Ok(None);
        };
        let entry_count = Some(count_elements(&data.shape) as usize);
        let extent = self.add_scratch(match layout.get_order() {
            Some(_) => Extent::new(layout.shape, dtype, entry_count),
            None => {
                let dtype = if dtype.fits_f32() { Dtype::F32 } else { Dtype::F64 };
                Extent::new(layout.shape, dtype, entry_count).with_entry_scratch(2 * TRIPLET_SIZE)
            }
        });
        if !should_defer(&extent) {
            return Ok(None);
        }
        let (members, data_shape) =
            (unzip(&|name| !ENTRY_MEMBERS.contains(&name))?, data.shape.clone());
        let deferred = Deferred::new(&self.file.clone(), extent, move |_, sink| {
            self.stream_members(&ENTRY_MEMBERS, |read_member| {
                decode_sparse(&layout, &members, &data_shape, read_member, sink)
            })
        });
        Ok(Some(annotate_variable(LabelledMatrix::from_deferred(deferred), SPARSE_NAME, &[])))
    }

    fn defer_dense(
        self,
        requested_name: Option<&str>,
        should_defer: ShouldDefer,
    ) -> Result<Option<LabelledMatrix>, ErrorKind> {
        // Lists of strings and scalars may annotate the matrix.
        let is_annotation = |index: usize| {
            self.headers[index].1.as_ref().is_none_or(|header| count_elements(&header.shape) == 1)
        };
        let annotations = Members::unzip(&self.zip, &is_annotation)?.0;
        let mut annotation_entries = list_entries(&annotations).into_iter();
        let to_entry = |(index, (name, header)): (usize, &(String, Option<Header>))| {
            if is_annotation(index) {
                return annotation_entries.next();
            }
            let (shape, dtype) =
                (format_shape(&header.as_ref()?.shape), header.as_ref()?.get_dtype()?);
            Some(Entry { name: name.clone(), contents: format!("{shape} {dtype}") })
        };
        let entries = self.headers.iter().enumerate().filter_map(to_entry).collect();
        let shapes: Vec<_> =
            self.headers.iter().map(|member| Some(member.1.as_ref()?.shape.clone())).collect();
        let (name, header) =
            self.headers[select_entry(entries, &shapes, requested_name, 2)?].clone();
        let Some((extent, order)) =
            header.and_then(|header| Some((self.add_scratch(header.get_extent()?), header.order)))
        else {
            return Ok(None);
        };
        let member = name.clone();
        let deferred = Deferred::new(&self.file.clone(), extent, move |_, sink| {
            self.stream_members(&[&member], |read_member| {
                sink.push_flat(extent.shape, order, &mut |count| read_member(&member, count))
            })
        });
        let matrix = should_defer(&extent).then(|| LabelledMatrix::from_deferred(deferred));
        Ok(matrix.map(|matrix| annotate_variable(matrix, &name, &annotations)))
    }

    /// Lets `decode` read those of `names` that exist side by side, and verifies their checksums.
    fn stream_members(
        &self,
        names: &[&str],
        decode: impl FnOnce(ReadMember<'_>) -> Result<(), ErrorKind>,
    ) -> Result<(), ErrorKind> {
        let (mut archives, mut readers) = (vec![self.zip.clone(); names.len()], Vec::new());
        for (archive, &name) in archives.iter_mut().zip(names) {
            if let Some(index) = self.headers.iter().position(|member| member.0 == name) {
                readers.push((name, NumberReader::open(archive.by_index(index)?)?));
            }
        }
        decode(&mut |name, count| {
            let reader = readers.iter_mut().find(|reader| reader.0 == name);
            reader.ok_or_else(|| to_missing_error(name))?.1.read(count)
        })?;
        readers.into_iter().try_for_each(|(_, reader)| reader.finish())
    }
}

fn decode_sparse(
    layout: &SparseLayout,
    members: &Members,
    data_shape: &[usize],
    read_member: ReadMember<'_>,
    sink: &mut dyn Sink,
) -> Result<(), ErrorKind> {
    let Some(order) = layout.get_order() else {
        let max_entries = sink.max_entries() / PIECES_PER_BLOCK;
        let mut push = |triplets| sink.push_triplets(triplets);
        return layout.decode_triplets(members, data_shape, max_entries, read_member, &mut push);
    };
    sink.push_compressed(order, members.get_values("indptr")?, &mut |count| {
        let indices = read_member("indices", count)?.to_indices().into_values();
        Ok([indices, read_member("data", count)?])
    })
}
