use std::path::PathBuf;

use nmf_core::{Mixture, nnls};
use nmf_data::metrics::relative_error;
use nmf_io::{Value, mat};
use nmf_separable::{Method, anchors};

use crate::pick_indices;
use crate::spa::run_reference_spa;

#[test]
#[ignore = "needs NMF_DATA"]
fn preconditioning_lowers_the_error_on_samson() {
    let path =
        PathBuf::from(std::env::var_os("NMF_DATA").unwrap()).join("hyperspectral/samson.mat");
    let Value::Dense(scene) = mat::read_variable(path, &["V"]).unwrap() else { panic!("no scene") };
    let scene = scene.to_matrix::<f64>();
    let percent = |method| {
        let vertices = anchors(&scene, 3, method).unwrap().vertices;
        let abundances = nnls(&scene, &vertices, Mixture::NonNegative).unwrap();
        100.0 * relative_error(&scene, &(vertices * abundances)).unwrap()
    };
    let (plain, preconditioned) = (percent(Method::Spa), percent(Method::Preconditioned));
    println!("SPA {plain:.4}%, preconditioned {preconditioned:.4}%");
    assert!((plain - 6.49).abs() < 0.005 && preconditioned <= 3.98);

    let single = scene.cast::<f32>();
    assert_eq!(pick_indices(&single, 30, Method::Spa), run_reference_spa(&single.cast(), 30));
}
