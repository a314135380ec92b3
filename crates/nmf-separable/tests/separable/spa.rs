use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use nmf_core::parallel::with_threads;
use nmf_data::separable::Generator;
use nmf_data::strategies::{boundary_size, create_seeded_config};
use nmf_separable::{AnchorSearch, Data, Method};
use proptest::prelude::*;

use crate::{draw_normal, pick_indices};

/// Algorithm 1 as the paper writes it.
pub(crate) fn run_reference_spa(data: &DMatrix<f64>, rank: usize) -> Vec<usize> {
    let mut residual = data.clone();
    let step = |_| {
        let pick = residual.map(|x| x * x).row_sum_tr().imax();
        let direction = residual.column(pick).normalize();
        for _ in 0..2 {
            let products = residual.tr_mul(&direction);
            residual.ger(-1.0, &direction, &products, 1.0);
        }
        pick
    };
    (0..rank).map(step).collect()
}

proptest! {
    #![proptest_config(create_seeded_config(40))]

    #[test]
    fn picks_match_reference_spa_on_unaligned_sizes(features in boundary_size(70), samples in boundary_size(5000), seed: u64) {
        let single = draw_normal(features, samples, seed).cast::<f32>();
        let double = single.clone().cast::<f64>();
        let rank = features.min(samples).min(15);
        let expected = run_reference_spa(&double, rank);
        prop_assert_eq!(&pick_indices(&double, rank, Method::Spa), &expected);
        prop_assert_eq!(&pick_indices(&single, rank, Method::Spa), &expected);
    }

    #[test]
    fn picks_match_reference_spa_on_ill_conditioned_data(exponent in 0.0..9.0, seed: u64) {
        let kappa = 10f64.powf(exponent);
        let data = Generator::dirichlet(12, 2500, 6).condition(kappa).generate(0.1 / kappa, seed)?.data;
        prop_assert_eq!(pick_indices(&data, 9, Method::Spa), run_reference_spa(&data, 9));
        if kappa < 1e4 {
            let single = data.cast::<f32>();
            prop_assert_eq!(pick_indices(&single, 9, Method::Spa), run_reference_spa(&single.cast(), 9));
        }
    }

    #[test]
    fn sparse_data_give_the_dense_picks(seed: u64, normalize: bool) {
        let dense = Generator::dirichlet(40, 150, 5).generate(0.01, seed)?.data.map(|x| (x - 0.4).max(0.0));
        let sparse = CscMatrix::from(&dense);
        // VCA's directions depend on the signs of the singular vectors.
        for method in Method::ALL.into_iter().filter(|&method| method != Method::Vca) {
            let search = AnchorSearch::new(5).method(method).normalize(normalize);
            prop_assert_eq!(search.run(&sparse)?.indices, search.run(&dense)?.indices, "{}", method);
        }
    }
}

#[test]
fn picks_in_the_noise_match_reference_spa_in_either_memory_order() {
    let data = Generator::dirichlet(40, 3000, 4).generate(0.02, 0).unwrap().data.abs();
    let normalized = data.map_with_location(|_, j, x| x / data.column(j).sum());
    for (normalize, points) in [(false, &data), (true, &normalized)] {
        let search = AnchorSearch::new(20).method(Method::Spa).normalize(normalize);
        for stored in [Data::from(&data), Data::from(data.transpose()).transposed()] {
            assert_eq!(search.run(stored).unwrap().indices, run_reference_spa(points, 20));
        }
    }
}

#[test]
fn ties_prefer_larger_norm_then_lower_index() {
    let data = DMatrix::from_row_slice(2, 5, &[0.0, 4.0, 1.0, 4.0, 1.0, 2.0, 0.0, 2.0, 0.0, 2.0]);
    assert_eq!(pick_indices(&data, 2, Method::Spa), [1, 2]);
    assert_eq!(pick_indices(data.cast::<f32>(), 2, Method::Spa), [1, 2]);
}

#[test]
fn picks_are_the_same_on_any_number_of_threads() {
    let data = Generator::dirichlet(60, 20_000, 7).generate(0.05, 1).unwrap().data.cast::<f32>();
    for method in [Method::Spa, Method::Preconditioned, Method::Smoothed] {
        let [one, three] = [1, 3]
            .map(|threads| with_threads(Some(threads), || pick_indices(&data, 7, method)).unwrap());
        assert_eq!(one, three);
    }
}
