//! Input that does not fit in memory: when to stream it, and decoding it into a temporary store.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use clap::Args;
use nmf_io::{Dtype, ErrorKind, Extent, LabelledMatrix};
use nmfkit::blocks::{BlockStore, open_blocks};
use nmfkit::{Data, Real, check_memory, set_memory_limit};

use crate::error::{CliError, Result};
use crate::job::Job;

const STREAMED_FORMATS: &str = "h5ad, 10x, loom, npz, npy or MatrixMarket";
/// The base-2 logarithms of the numbers of entries that a block may have.
const BLOCK_SIZE_EXPONENTS: std::ops::RangeInclusive<u32> = 12..=24;
/// A block is held as it was decoded, in the working precision, and transposed. The rest is a
/// margin for the labels and the decoder.
const BLOCK_COPY_COUNT: u128 = 4;
/// A fit holds three iterates of each factor, a padded basis, and the result.
const FACTOR_COPY_COUNT: u128 = 5;
/// A label, with its allocation, and a sparse offset on each axis.
const ITEM_SIZE: u128 = 80;
/// The estimate of a job is raised by a tenth, for what the allocator keeps.
const MARGIN_DIVISOR: u128 = 10;

#[derive(Args)]
pub(crate) struct MemoryArgs {
    /// The memory to stay within, such as 600M, 2GB or 1.5GiB; a larger input is streamed in blocks
    /// [default: what is available]
    #[arg(long, value_name = "SIZE", help_heading = "Running", value_parser = parse_size)]
    memory_limit: Option<u64>,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse().ok().map(|size: ByteSize| size.as_u64()).filter(|&size| size > 0);
    size.ok_or("expected a positive size, such as 600M, 2GB or 1.5GiB")
}

impl MemoryArgs {
    /// Applies the limit to the process, and lets `job` stream its main input. In memory, the job
    /// makes up to `copy_count` copies of that input, and fits up to `rank` components.
    pub(crate) fn apply(&self, job: &mut Job, rank: usize, copy_count: usize) {
        self.memory_limit.into_iter().for_each(set_memory_limit);
        let limit = self.memory_limit;
        job.memory =
            Some(MemoryPlan { limit, rank, copy_count, obstacle: None, is_streamed: false });
    }
}

pub(crate) struct MemoryPlan {
    limit: Option<u64>,
    rank: usize,
    copy_count: usize,
    /// The flag or the job that needs the input in memory.
    pub(crate) obstacle: Option<&'static str>,
    is_streamed: bool,
}

impl MemoryPlan {
    fn is_available(&self, bytes: u128) -> bool {
        self.limit.is_none_or(|limit| bytes <= limit.into()) && check_memory(bytes).is_ok()
    }

    /// Whether the job would not fit with a matrix of `extent` in memory.
    pub(crate) fn should_stream(&self, extent: &Extent) -> bool {
        let dtype = if extent.dtype.fits_f32() { Dtype::F32 } else { Dtype::F64 };
        // The solvers keep a transposed copy of sparse data.
        let copy_count = self.copy_count + usize::from(extent.entry_count.is_some());
        let item_size = ITEM_SIZE + FACTOR_COPY_COUNT * (self.rank * dtype.size()) as u128;
        let job_bytes = (extent.estimate_memory(dtype).saturating_mul(copy_count as u128))
            .saturating_add((extent.shape[0] as u128 + extent.shape[1] as u128) * item_size);
        let other_bytes = job_bytes.max(extent.scratch_bytes);
        let bytes = extent.estimate_memory(extent.dtype).saturating_add(other_bytes);
        self.obstacle.is_none() && !self.is_available(bytes.saturating_add(bytes / MARGIN_DIVISOR))
    }

    /// Deducts the memory that `input` holds from the limit, or fails if that leaves none.
    pub(crate) fn register_input(&mut self, input: &LabelledMatrix) -> nmfkit::Result<()> {
        self.is_streamed = input.is_deferred();
        let (Some(limit), size) = (self.limit, input.get_heap_size() as u64) else { return Ok(()) };
        let rest =
            limit.checked_sub(size).ok_or(nmfkit::Error::TooLarge { needed: size.into() })?;
        set_memory_limit(rest);
        Ok(())
    }

    /// Adds the limit and the way to stream `input` to an error that reports too little memory.
    pub(crate) fn explain_error(&self, error: CliError, input: &Path) -> CliError {
        let needed = match &error {
            CliError::Numerical(nmfkit::Error::TooLarge { needed }) => *needed,
            CliError::File(nmf_io::Error {
                path,
                kind: ErrorKind::Memory(nmfkit::Error::TooLarge { needed }),
            }) if path == input => *needed,
            _ => return error,
        };
        let needed = format_size(needed.try_into().unwrap_or(u64::MAX));
        let available = match self.limit {
            Some(limit) => format!("--memory-limit {} leaves", format_size(limit)),
            None => "is available".to_owned(),
        };
        let remedy = match (self.is_streamed, self.obstacle) {
            (true, _) => "the input is already streamed, so reduce the rank or the sample count",
            (_, Some(obstacle)) => &format!("the input cannot be streamed with {obstacle}"),
            _ => &format!(
                "reduce the rank or the sample count, or save the matrix in a format that is \
                 streamed: {STREAMED_FORMATS}"
            ),
        };
        let cause = format!("the job needs about {needed} of memory, more than {available}");
        CliError::from_path(input, format!("{cause}; {remedy}"))
    }

    /// A power of two, so that small changes in the available memory do not change the blocks.
    fn select_block_size<T>(&self) -> usize {
        let entry_size = BLOCK_COPY_COUNT * (size_of::<u32>() + size_of::<T>()) as u128;
        let mut exponents = BLOCK_SIZE_EXPONENTS.rev();
        let exponent = exponents.find(|exponent| self.is_available(entry_size << exponent));
        1 << exponent.unwrap_or(*BLOCK_SIZE_EXPONENTS.start())
    }
}

fn format_size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// By default glibc keeps freed buffers of up to 32 MB for each thread, which are a tenth of the
/// peak of a streamed fit. With a fixed threshold it returns them to the system.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "std cannot configure the allocator")]
fn limit_retained_memory() {
    const MMAP_THRESHOLD: libc::c_int = 2 << 20;
    // SAFETY: this sets an integer parameter under the allocator's lock, and takes no pointer.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD) };
}

/// The solvers' view of the main input. Deferred input is first decoded into a
/// temporary store, which the system removes with the last copy of the result.
pub(crate) fn load_data<'a, T: Real>(
    job: &mut Job,
    input: &'a LabelledMatrix,
) -> Result<Data<'a, T>> {
    let Some(plan) = job.memory.as_ref().filter(|_| input.is_deferred()) else {
        return Ok(input.data()?);
    };
    // The factors stay in memory, and decoding may take minutes.
    let item_count = input.shape().into_iter().sum::<usize>() as u128;
    check_memory(item_count * (plan.rank * size_of::<T>()) as u128)?;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    limit_retained_memory();
    // The system's default is often a file system in memory.
    let directory = std::env::var_os("TMPDIR")
        .filter(|directory| !directory.is_empty())
        .map_or_else(|| job.output.target().to_owned(), PathBuf::from);
    let (max_entries, mut block_count) = (plan.select_block_size::<T>(), 0);
    job.print_status(format_args!(
        "Streaming in blocks through a temporary file in {}, since the job would not fit in memory.",
        directory.display()
    ));
    let bar = job.create_progress_bar("Decoding");
    let decode = || {
        let mut store = BlockStore::new_in(&directory)?;
        input.read_blocks(max_entries, &directory, |block| {
            store.push(&block.data::<T>()?)?;
            block_count += 1;
            bar.show_step("Decoding", store.sample_count(), input.shape()[0]);
            Ok(())
        })?;
        Ok(open_blocks(store)?)
    };
    let data = { decode }().map_err(|kind| match kind {
        ErrorKind::Memory(cause @ nmfkit::Error::TemporaryFile { .. }) => {
            CliError::Data(format!("{cause}; set TMPDIR to a directory with more free space"))
        }
        ErrorKind::Memory(cause) => cause.into(),
        kind => nmf_io::Error::new(job.input_path, kind).into(),
    })?;
    job.record("streaming", serde_json::json!({ "blocks": block_count }));
    Ok(data)
}
