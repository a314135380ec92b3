use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use nmf_data::noise::Noise;
use nmf_separable::{Method, anchors, mvee};
use nmfkit::nalgebra::DMatrix;
use nmfkit::restore::{Restore, StackShape};
use nmfkit::topics::Topics;
use nmfkit::{Error, Event, Monitor, Result, unmix};

fn generate_data() -> DMatrix<f64> {
    DMatrix::from_fn(12, 200, |i, j| ((i * i * 7 + j * j * 3 + i * j) % 23) as f64)
}

/// Cancels `job` at the first event of `stage`, and checks that no other event follows.
#[track_caller]
fn assert_stops_in_stage<R>(stage: &'static str, job: impl FnOnce() -> Result<R>) {
    let shared = Arc::new((OnceLock::<Monitor>::new(), AtomicUsize::new(0)));
    let monitor = Monitor::with_callback({
        let shared = Arc::downgrade(&shared);
        move |event| {
            let shared = shared.upgrade().unwrap();
            let monitor = shared.0.get().unwrap();
            shared.1.fetch_add(monitor.is_cancelled().into(), Ordering::Relaxed);
            if matches!(event, Event::Progress { stage: current, .. } if current == stage) {
                monitor.cancel();
            }
        }
    });
    let result = shared.0.get_or_init(|| monitor).run(job);
    assert_eq!(result.err(), Some(Error::Interrupted), "{stage}");
    assert_eq!(shared.1.load(Ordering::Relaxed), 0, "{stage}");
}

#[test]
fn anchors_and_mvee_stop_in_each_stage() {
    let data = generate_data();
    for method in Method::ALL {
        assert_stops_in_stage("picking anchors", || anchors(&data, 4, method));
    }
    assert_stops_in_stage("reducing the dimension", || anchors(&data, 4, Method::Preconditioned));
    assert_stops_in_stage("fitting the ellipsoid", || mvee(&data, 1e-9));
}

#[test]
fn restore_stops_in_each_stage() {
    let ramps = DMatrix::from_fn(32 * 32, 8, |pixel, image| (pixel % 32 * 6 + image * 5) as f64);
    let noisy = Noise::RandomValued { share: 0.2, peak: 255.0 }.apply(&ramps, 0).unwrap().data;
    for stage in
        ["preparing", "detecting damage", "locating impulses", "filling", "fitting", "clustering"]
    {
        assert_stops_in_stage(stage, || {
            Restore::new().clusters(2).run(noisy.as_slice(), StackShape::grey(8, 32, 32))
        });
    }
}

#[test]
fn topics_stops_in_each_stage_before_the_fit() {
    for stage in ["counting words", "weighting", "reducing the dimension", "initializing"] {
        assert_stops_in_stage(stage, || Topics::new(3).run(generate_data()));
    }
}

#[test]
fn unmix_stops_in_each_stage() {
    for stage in [
        "screening pixels",
        "estimating the noise",
        "finding the subspace",
        "finding endmembers",
        "averaging pure pixels",
        "solving for abundances",
    ] {
        assert_stops_in_stage(stage, || unmix(generate_data(), Some(3)));
    }
}
