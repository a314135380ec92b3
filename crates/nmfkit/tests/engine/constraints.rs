use nalgebra::DMatrix;
use nmfkit::{Loss, Nmf, Penalty, PenaltyScale, Start};

use crate::{assert_near, generate_rank_three, generate_uniform, list_losses, reconstruct};

fn count_zeros(matrix: &DMatrix<f64>) -> usize {
    matrix.iter().filter(|&&value| value < 1e-6 * matrix.max()).count()
}

#[test]
fn l1_penalty_increases_sparsity() {
    let (x, nmf, l1) = (
        generate_uniform(30, 60, 0.2, 0),
        Nmf::new(6).tol(0.0).max_iter(600),
        Penalty { l1: 0.1, l2: 0.0 },
    );
    let baseline = nmf.fit(&x).unwrap();
    assert!(
        count_zeros(&nmf.clone().coefficient_penalty(l1).fit(&x).unwrap().coefficients)
            > count_zeros(&baseline.coefficients) + 20
    );
    assert!(
        count_zeros(&nmf.component_penalty(l1).fit(&x).unwrap().model.components())
            > count_zeros(&baseline.model.components()) + 10
    );
}

#[test]
fn relative_penalties_are_invariant_to_replication_and_scaling() {
    let x = generate_rank_three(20, 30, 0.1, 1);
    let stacked = x.select_columns(&(0..300).map(|j| j % 30).collect::<Vec<_>>()) * 1e6;
    let penalty = Penalty { l1: 0.02, l2: 0.02 };
    for loss in [Loss::Frobenius, Loss::Kl] {
        let nmf = Nmf::new(3)
            .loss(loss)
            .tol(1e-10)
            .coefficient_penalty(penalty)
            .component_penalty(penalty);
        let (once, many) = (nmf.fit(&x).unwrap(), nmf.fit(&stacked).unwrap());
        assert_near(&many.model.components(), &once.model.components(), 1e-2, loss);
        assert!(
            once.relative_error > 1.2 * Nmf::new(3).loss(loss).fit(&x).unwrap().relative_error,
            "{loss}"
        );
    }
}

#[test]
fn absolute_penalties_reach_a_stationary_point_in_the_datas_units() {
    let (x, component_penalty, coefficient_penalty) = (
        generate_rank_three(20, 30, 0.1, 2) * 50.0,
        Penalty { l1: 3.0, l2: 1.0 },
        Penalty { l1: 0.5, l2: 8.0 },
    );
    let fit = Nmf::new(3)
        .penalty_scale(PenaltyScale::Absolute)
        .component_penalty(component_penalty)
        .coefficient_penalty(coefficient_penalty)
        .tol(1e-12)
        .fit(&x)
        .unwrap();
    let (w, h) = (fit.model.components::<f64>(), &fit.coefficients);
    let residual = &w * h - &x;
    for (factor, gradient, Penalty { l1, l2 }) in [
        (&w, &residual * h.transpose(), component_penalty),
        (h, w.transpose() * &residual, coefficient_penalty),
    ] {
        let projected =
            factor.zip_map(&gradient, |value, derivative| value.min(derivative + l1 + l2 * value));
        assert!(projected.amax() < 1e-2, "{}", projected.amax());
    }
}

#[test]
fn fixed_components_are_returned_first_and_unchanged() {
    let (w, h) = (
        generate_uniform(25, 3, 0.3, 3).add_scalar(0.02),
        generate_uniform(3, 40, 0.3, 3).add_scalar(0.02),
    );
    let (x, known) = (&w * &h * 1e9, w.select_columns(&[2, 0]));
    for (loss, nmf) in list_losses(3) {
        let fit = nmf.fixed(known.clone()).fit(&x).unwrap();
        assert_eq!(fit.model.components::<f64>().columns(0, 2), known, "{loss}");
        assert_near(&reconstruct(&fit), &x, 0.02, loss);
    }
}

#[test]
fn coefficients_can_sum_to_one() {
    let mut h = generate_uniform(3, 60, 0.3, 4).add_scalar(0.01);
    h.column_iter_mut().for_each(|mut sample| sample /= sample.sum());
    let x = generate_uniform(25, 3, 0.0, 4) * h * 300.0;
    for (loss, nmf) in list_losses(3) {
        let fit = nmf.sum_to_one().fit(&x).unwrap();
        assert!(fit.coefficients.row_sum().iter().all(|sum| (sum - 1.0).abs() < 1e-9), "{loss}");
        assert_near(&reconstruct(&fit), &x, 0.02, loss);
    }
}

#[test]
fn restarts_select_the_lowest_objective() {
    let x = generate_uniform(30, 40, 0.8, 5);
    let loss = |seed, restarts| {
        Nmf::new(12).start(Start::Random).seed(seed).restarts(restarts).fit(&x).unwrap().loss
    };
    let gains: Vec<f64> = (0..4).map(|seed| 1.0 - loss(seed, 8) / loss(seed, 1)).collect();
    assert!(
        gains.iter().all(|&gain| gain > -1e-4) && gains.iter().any(|&gain| gain > 1e-3),
        "{gains:?}"
    );
}
