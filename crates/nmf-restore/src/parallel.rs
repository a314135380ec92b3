//! Parallel loops that stop when the job is cancelled.

use nmf_core::Real;
use nmf_core::backend::vectorize;
use nmf_core::parallel::monitor::{check_cancelled, fork_context};
use rayon::prelude::*;

/// The number of values in one task of an elementwise loop.
const CHUNK_LENGTH: usize = 1 << 15;

type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// `map(index, item)` for each item, in order. Loops may be nested.
pub(crate) fn map_parallel<P: Send, R: Send>(
    items: impl IntoIterator<Item = P>,
    map: impl Fn(usize, P) -> R + Sync,
) -> Vec<R> {
    let (map, items): (_, Vec<P>) = (&map, items.into_iter().collect());
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let tasks =
        results.iter_mut().zip(items).enumerate().map(|(index, (result, item))| {
            Box::new(move || *result = Some(map(index, item))) as Task
        });
    run_tasks(tasks.collect());
    results.into_iter().flatten().collect()
}

/// Sets each of `values` to `kernel(old value, its inputs)`. Each input is at least as long.
pub(crate) fn update_values<A: Copy + Sync, B: Copy + Send, const N: usize>(
    values: &mut [B],
    inputs: [&[A]; N],
    kernel: impl Fn(B, [A; N]) -> B + Copy + Sync,
) {
    map_parallel(values.chunks_mut(CHUNK_LENGTH), |index, chunk| {
        update_vectorized(chunk, inputs.map(|input| &input[index * CHUNK_LENGTH..]), kernel);
    });
}

/// The same on the calling thread.
pub(crate) fn update_vectorized<A: Copy, B: Copy, const N: usize>(
    values: &mut [B],
    inputs: [&[A]; N],
    kernel: impl Fn(B, [A; N]) -> B,
) {
    vectorize(
        #[inline(always)]
        move || {
            // Index loops over slices cut to one length are the form that always vectorizes.
            let (length, mut inputs) = (values.len(), inputs);
            for input in &mut inputs {
                *input = &input[..length];
            }
            for index in 0..length {
                let mut arguments = [inputs[0][index]; N];
                for input in 1..N {
                    arguments[input] = inputs[input][index];
                }
                values[index] = kernel(values[index], arguments);
            }
        },
    );
}

/// `map` of the values at each index of `inputs`.
pub(crate) fn map_values<A: Real, B: Real, const N: usize>(
    inputs: [&[A]; N],
    map: impl Fn([A; N]) -> B + Copy + Sync,
) -> Vec<B> {
    let mut values = vec![B::ZERO; inputs[0].len()];
    update_values(
        &mut values,
        inputs,
        #[inline(always)]
        move |_, arguments| map(arguments),
    );
    values
}

pub(crate) fn count_where<V: Copy>(values: &[V], predicate: impl Fn(V) -> bool) -> usize {
    values.iter().filter(|&&value| predicate(value)).count()
}

/// The indices of the `values` that satisfy `predicate`, found without a branch on each.
pub(crate) fn find_where(values: &[f32], predicate: impl Fn(f32) -> bool) -> Vec<usize> {
    let mut indices = Vec::with_capacity(values.len() / 4);
    vectorize(
        #[inline(always)]
        || {
            let (chunks, remainder) = values.as_chunks::<64>();
            for (chunk_index, chunk) in chunks.iter().enumerate() {
                let mut bits = 0u64;
                for (lane, &value) in chunk.iter().enumerate() {
                    bits |= u64::from(predicate(value)) << lane;
                }
                while bits != 0 {
                    indices.push(64 * chunk_index + bits.trailing_zeros() as usize);
                    bits &= bits - 1;
                }
            }
            let tail = values.len() - remainder.len()..values.len();
            indices.extend(tail.filter(|&index| predicate(values[index])));
        },
    );
    indices
}

/// Not generic, so that rayon is compiled once.
fn run_tasks(tasks: Vec<Task>) {
    let run_task = |task: Task| {
        check_cancelled();
        task();
    };
    fork_context(|context| tasks.into_par_iter().for_each(|task| context.enter(|| run_task(task))));
}
