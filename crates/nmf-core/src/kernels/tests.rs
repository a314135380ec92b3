//! Each kernel against a plain loop, on awkward sizes, with and without vector instructions.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;

use super::*;
use crate::random::create_rng;

fn rows<T: Real>(count: usize, seed: u64, stream: u64) -> Vec<Lanes<T>> {
    let mut rng = create_rng(seed, stream);
    (0..count).map(|_| std::array::from_fn(|_| T::from_f64_lossy(rng.random()))).collect()
}

#[track_caller]
fn assert_close<T: Real>(found: T, expected: f64) {
    let allowed = 200.0 * T::EPSILON.to_f64() * (1.0 + expected.abs());
    assert!((found.to_f64() - expected).abs() <= allowed, "{found} is not {expected}");
}

fn dot<T: Real>(count: usize, term: impl Fn(usize) -> (T, T)) -> f64 {
    (0..count).map(term).map(|(a, b)| a.to_f64() * b.to_f64()).sum()
}

fn check_products<T: Real>(isa: Isa, rank: usize, count: usize, seed: u64) {
    let (basis, tile, h) =
        (rows::<T>(rank, seed, 0), rows::<T>(count, seed, 1), rows::<T>(rank, seed, 2));
    let (mut crossed, mut predicted) = (h.clone(), tile.clone());
    product::accumulate(isa, &tile, basis.as_flattened(), LANES, &mut crossed);
    product::predict(isa, &basis, &h, &mut predicted);
    for j in 0..LANES {
        for k in 0..rank {
            assert_close(
                crossed[k][j],
                h[k][j].to_f64() + dot(count, |i| (basis[k][i], tile[i][j])),
            );
        }
        for (i, row) in predicted.iter().enumerate() {
            assert_close(row[j], dot(rank, |k| (basis[k][i], h[k][j])));
        }
    }
}

fn check_gram<T: Real>(isa: Isa, rank: usize, count: usize, seed: u64) {
    let panels = rows::<T>(rank * (count % 4 + 1), seed, 0);
    let mut found = vec![0.0; rank * rank];
    gram::gram(isa, &panels, rank, &mut found);
    for (k, l) in (0..rank).flat_map(|k| (0..=k).map(move |l| (k, l))) {
        let expected = panels.chunks(rank).map(|panel| dot(LANES, |j| (panel[k][j], panel[l][j])));
        assert_close(T::from_f64_lossy(found[k * rank + l]), expected.sum());
    }
}

fn check_sweep<T: Real>(isa: Isa, rank: usize, frozen: usize, seed: u64) {
    let (w, mut h, mut target) =
        (rows::<T>(rank, seed, 0), rows::<T>(rank, seed, 1), rows::<T>(rank, seed, 2));
    target.as_flattened_mut().iter_mut().for_each(|c| *c *= T::from_f64_lossy(8.0 * rank as f64));
    let negated: Vec<T> = (0..rank * rank)
        .map(|e| T::from_f64_lossy(-dot(LANES, |i| (w[e / rank][i], w[e % rank][i]))))
        .collect();
    let steps: Vec<T> = (0..rank)
        .map(|k| if k == frozen { T::ZERO } else { -T::ONE / negated[k * rank + k] })
        .collect();
    let mut expected = h.clone();
    sweep::sweep(isa, &negated, &steps, &target, &mut h, 1);
    for (j, k) in (0..LANES).flat_map(|j| (0..rank).map(move |k| (j, k))) {
        let negative_gradient =
            target[k][j].to_f64() + dot(rank, |l| (negated[k * rank + l], expected[l][j]));
        let moved = (expected[k][j].to_f64() + steps[k].to_f64() * negative_gradient).max(0.0);
        assert_close(h[k][j] / T::from_f64_lossy(rank as f64), moved / rank as f64);
        expected[k][j] = h[k][j];
    }
}

fn check_transpose<T: Real>(isa: Isa, length: usize, count: usize, seed: u64) {
    let (stride, source) = (count + 3, rows::<T>(2 * length, seed, 0).concat());
    let mut out = vec![T::ZERO; length * count];
    let lines = Lines { values: &source, stride, prefetch_offset: PrefetchOffset::default() };
    transpose::transpose(isa, lines, T::from_f64_lossy(2.0), &mut out, length, count);
    for (index, &found) in out.iter().enumerate() {
        assert_eq!(
            found,
            T::from_f64_lossy(2.0) * source[index % length * stride + index / length]
        );
    }
}

fn check_sparse<T: Real>(isa: Isa, rank: usize, features: usize, seed: u64) {
    let mut rng = create_rng(seed, 9);
    let mut bounds = [0; LANES + 1];
    for lane in 0..LANES {
        bounds[lane + 1] = bounds[lane] + rng.random_range(0..6);
    }
    let indices: Vec<u32> =
        (0..bounds[LANES]).map(|_| rng.random_range(0..features as u32)).collect();
    let entries = Entries { features: &indices, bounds };
    let (w, h, values) =
        (rows::<T>(rank, seed, 0), rows::<T>(rank, seed, 1), rows::<T>(6, seed, 2).concat());
    let padded = pad_rank::<T>(rank);
    let basis: Vec<T> = (0..features * padded)
        .map(|e| w.get(e % padded).map_or(T::ZERO, |w| w[e / padded]))
        .collect();
    let (mut crossed, mut predicted) = (h.clone(), vec![T::ONE; indices.len()]);
    sparse::add_cross(isa, &entries, &values, &basis, &mut crossed);
    let mut grams = vec![[T::ONE; LANES]; packed(rank)];
    sparse::add_grams(isa, &entries, &values, &basis, rank, &mut grams);
    sparse::predict(isa, &entries, &basis, &h, &mut predicted);
    for (j, range) in entries.lanes() {
        for k in 0..rank {
            let sum = dot(range.len(), |e| {
                (values[range.start + e], w[k][indices[range.start + e] as usize])
            });
            assert_close(crossed[k][j], h[k][j].to_f64() + sum);
            for l in 0..=k {
                let pair = |e: usize| w[k][indices[e] as usize] * w[l][indices[e] as usize];
                let sum = dot(range.len(), |e| (values[range.start + e], pair(range.start + e)));
                assert_close(grams[packed(k) + l][j], 1.0 + sum);
            }
        }
        for e in range {
            assert_close(predicted[e], dot(rank, |k| (w[k][indices[e] as usize], h[k][j])));
        }
    }
}

fn check_all<T: Real>(rank: usize, count: usize, seed: u64) {
    for isa in [Isa::detect(), Isa::detect().narrow(), Isa::Portable] {
        check_products::<T>(isa, rank, count, seed);
        check_gram::<T>(isa, rank, count, seed);
        check_sweep::<T>(isa, rank, count, seed);
        check_transpose::<T>(isa, rank, count, seed);
        check_sparse::<T>(isa, rank, count, seed);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn kernels_match_plain_loops(rank in 1..45usize, count in 1..=LANES, seed: u64) {
        check_all::<f32>(rank, count, seed);
        check_all::<f64>(rank, count, seed);
    }

    #[test]
    fn logarithm_and_exponential_match_the_standard_library(power in -80.0..80.0f64) {
        let x = power.exp();
        assert_close(x.fast_ln(), power);
        assert_close((x as f32).fast_ln(), power);
        assert_close(power.fast_exp() / x, 1.0);
        assert_close((power as f32).fast_exp() / x as f32, 1.0);
    }
}
