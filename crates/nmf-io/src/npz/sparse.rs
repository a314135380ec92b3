//! The five sparse layouts of `scipy.sparse.save_npz`.

use nmf_core::data::Element;

use super::Members;
use crate::array::{Order, count_elements};
use crate::error::{ErrorKind, Result};
use crate::sparse::{Sparse, Triplets, check_shape};
use crate::values::Values;
use crate::variable::Value;

/// The number of stored values that are converted to coordinates at a time.
const BATCH_SIZE: usize = 1 << 18;

/// Reads the next numbers of a member in row-major order, given its name and their count.
pub(super) type ReadMember<'a> = &'a mut dyn FnMut(&str, usize) -> Result<Values, ErrorKind>;

/// The description of a sparse matrix, without the members that have a number for each entry.
pub(super) struct SparseLayout {
    name: String,
    pub(super) shape: [usize; 2],
}

impl SparseLayout {
    /// `None` if `members` have no format.
    pub(super) fn parse(members: &Members) -> Result<Option<Self>, ErrorKind> {
        let Some(Value::Text(name)) = members.get("format") else { return Ok(None) };
        let [rows, columns] = members.get_values("shape")?.to_vec::<u64>()[..] else {
            return Err(ErrorKind::unsupported("the sparse array is not 2-D", "reshape it"));
        };
        let shape = [rows as usize, columns as usize];
        check_shape(shape)?;
        Ok(Some(Self { name: name.concat(), shape }))
    }

    /// Which axis is compressed, for CSR and CSC.
    pub(super) fn get_order(&self) -> Option<Order> {
        match self.name.as_str() {
            "csr" => Some(Order::RowMajor),
            "csc" => Some(Order::ColumnMajor),
            _ => None,
        }
    }

    /// The matrix, from members that are all in memory.
    pub(super) fn read(&self, members: &Members) -> Result<Sparse, ErrorKind> {
        let values = members.get_values("data")?;
        match self.get_order() {
            Some(order) => {
                let (offsets, indices) =
                    (members.get_values("indptr")?, members.get_values("indices")?);
                Sparse::from_compressed(self.shape, order, offsets, indices, values)
            }
            None if values.dtype().fits_f32() => self.collect_triplets::<f32>(members),
            None => self.collect_triplets::<f64>(members),
        }
    }

    fn collect_triplets<E: Element + Default>(
        &self,
        members: &Members,
    ) -> Result<Sparse, ErrorKind> {
        let (mut unread, mut batches) = (std::collections::HashMap::new(), Vec::new());
        let mut read_member = |name: &str, count| {
            if !unread.contains_key(name) {
                let array = members.get_array(name)?.clone().into_row_major();
                unread.insert(name.to_owned(), array.into_values());
            }
            unread.get_mut(name).expect("it was inserted").take(count, "coordinates")
        };
        let data_shape = members.get_array("data")?.shape();
        self.decode_triplets::<E>(
            members,
            data_shape,
            BATCH_SIZE,
            &mut read_member,
            &mut |batch| {
                batches.push(batch);
                Ok(())
            },
        )?;
        Sparse::from_triplets(self.shape, &batches)
    }

    /// Passes the entries of a COO, BSR or DIA matrix to `push`, about `max_entries` at a time.
    pub(super) fn decode_triplets<E: Element + Default>(
        &self,
        members: &Members,
        data_shape: &[usize],
        max_entries: usize,
        read_member: ReadMember<'_>,
        push: &mut dyn FnMut(Triplets<E>) -> Result<(), ErrorKind>,
    ) -> Result<(), ErrorKind> {
        let batch_size = max_entries.min(BATCH_SIZE);
        let split = |count: usize, item_size: usize| {
            let step = (batch_size / item_size).max(1);
            (0..count).step_by(step).map(move |first| first..count.min(first + step))
        };
        let [rows, columns] = self.shape;
        match (self.name.as_str(), data_shape) {
            ("coo", _) => split(count_elements(data_shape) as usize, 1).try_for_each(|entries| {
                push(Triplets {
                    rows: read_indices(read_member, "row", entries.len(), rows)?,
                    columns: read_indices(read_member, "col", entries.len(), columns)?,
                    values: read_member("data", entries.len())?.to_vec(),
                })
            }),
            ("bsr", &[block_count, height @ (1..), width @ (1..)]) => {
                let offsets = members.get_values("indptr")?.to_indices();
                let offsets = offsets.check_bound(block_count.saturating_add(1), "indptr")?;
                let (offsets, size) = (offsets.as_ref(), height.saturating_mul(width));
                if offsets.len() != rows / height + 1 || offsets[0] != 0 || !offsets.is_sorted() {
                    let cause = "expected a sorted offset per block row";
                    return Err(ErrorKind::malformed("indptr", cause));
                }
                let mut block_row = 0;
                split(offsets[rows / height] as usize, size).try_for_each(|blocks| {
                    let indices =
                        read_indices(read_member, "indices", blocks.len(), columns / width)?;
                    let values = read_member("data", blocks.len() * size)?.to_vec::<E>();
                    let mut triplets = Triplets::with_capacity(values.len());
                    for ((block, block_column), values) in
                        blocks.zip(indices).zip(values.chunks(size))
                    {
                        while offsets[block_row + 1] as usize <= block {
                            block_row += 1;
                        }
                        for (index, &value) in values.iter().enumerate() {
                            let row = block_row * height + index / width;
                            let column = block_column as usize * width + index % width;
                            triplets.push(row as u32, column as u32, value);
                        }
                    }
                    push(triplets)
                })
            }
            ("dia", &[diagonal_count, length]) => {
                let offsets = members.get_values("offsets")?.to_vec::<i64>();
                let diagonals = offsets.into_iter().take(diagonal_count);
                let mut parts = diagonals
                    .flat_map(|offset| split(length, 1).map(move |positions| (offset, positions)));
                parts.try_for_each(|(offset, positions)| {
                    let values = read_member("data", positions.len())?.to_vec::<E>();
                    let mut triplets = Triplets::default();
                    for (column, value) in positions.zip(values) {
                        let row = (column as i64).saturating_sub(offset);
                        if column < columns
                            && (0..rows as i64).contains(&row)
                            && value != E::zeroed()
                        {
                            triplets.push(row as u32, column as u32, value);
                        }
                    }
                    push(triplets)
                })
            }
            (layout, _) => {
                let cause = format!("the sparse layout {layout:?} is unknown or corrupt");
                Err(ErrorKind::unsupported(cause, "save the matrix after .tocsr()"))
            }
        }
    }
}

/// The next `count` numbers of the member `name`, which must be below `end`.
fn read_indices(
    read_member: ReadMember<'_>,
    name: &str,
    count: usize,
    end: usize,
) -> Result<Vec<u32>, ErrorKind> {
    Ok(read_member(name, count)?.to_indices().check_bound(end, name)?.as_ref().to_vec())
}
