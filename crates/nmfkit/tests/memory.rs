//! Each job's memory estimate against its measured peak. The allocator counts every thread, so
//! this file has one test.

use nmf_core::backend::create_rng;
use nmf_separable::memory::Shape;
use nmf_separable::{AnchorSearch, Method, anchors, mvee};
use nmfkit::nalgebra::DMatrix;
use nmfkit::nalgebra_sparse::{CooMatrix, CscMatrix};
use nmfkit::topics::Topics;
use nmfkit::{Data, Error, Nmf, Real, Result, Unmix, with_threads};
use peak_alloc::PeakAlloc;
use rand::RngExt;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The accepted range of estimate / peak.
const RATIO_RANGE: std::ops::RangeInclusive<f64> = 0.85..=1.5;

/// Mixtures of `rank` components with 1% noise. The first `rank` samples are pure.
fn generate_mixtures<T: Real>(features: usize, samples: usize, rank: usize) -> DMatrix<T> {
    let mut rng = create_rng(0, 0);
    let components = DMatrix::from_fn(features, rank, |_, _| rng.random::<f64>().powi(3));
    let mut coefficients = DMatrix::from_fn(rank, samples, |_, _| rng.random::<f64>().powi(8));
    coefficients.column_iter_mut().for_each(|mut column| column /= column.sum());
    coefficients.columns_mut(0, rank).fill_with_identity();
    (components * coefficients).map(|value| T::from_f64_lossy(value + 0.003 * rng.random::<f64>()))
}

/// Counts in which each document draws `length` words from one of `rank` disjoint sets.
fn generate_counts(words: usize, documents: usize, rank: usize, length: usize) -> CscMatrix<f32> {
    let (mut rng, mut counts) = (create_rng(0, 0), CooMatrix::new(words, documents));
    for document in (0..documents).flat_map(|document| std::iter::repeat_n(document, length)) {
        counts.push(rng.random_range(0..words / rank) * rank + document % rank, document, 1.0);
    }
    CscMatrix::from(&counts)
}

#[derive(Default)]
struct Failures(Vec<String>);

impl Failures {
    fn compare<R>(&mut self, name: String, estimate: f64, job: impl FnOnce() -> Result<R>) {
        let before = HEAP.current_usage();
        HEAP.reset_peak_usage();
        job().unwrap();
        let peak = (HEAP.peak_usage() - before) as f64;
        let line = format!("{name}: peak {:.2} MB, ratio {:.2}", peak / 1e6, estimate / peak);
        println!("{line}");
        self.0.extend((!RATIO_RANGE.contains(&(estimate / peak))).then_some(line));
    }

    fn compare_anchors<'a, T: Real>(&mut self, view: impl Fn() -> Data<'a, T>, rank: usize) {
        // Minimum volume has a limit on the rank, and is slow near it.
        let is_tested = |&method: &Method| method != Method::MinVolume || rank <= 10;
        for method in Method::ALL.into_iter().filter(is_tested) {
            let data = view();
            let estimate = Shape::from_data(&data)
                .estimate_anchors_memory(&AnchorSearch::new(rank).method(method));
            let name = format!("{method}, {data:?}, rank {rank}");
            self.compare(name, estimate, || anchors(&data, rank, method));
        }
    }
}

fn compare_fits(failures: &mut Failures) {
    let mut compare = |data: &dyn Fn() -> Data<'static, f32>, rank: usize| {
        for loss in ["frobenius", "kl", "huber", "truncated-cauchy"] {
            let nmf = Nmf::new(rank).loss(loss.parse().unwrap()).tol(0.5).max_iter(24);
            let data = data();
            let estimate = nmf.estimate_memory(&data).unwrap() as f64;
            failures.compare(format!("{loss}, {data:?}, rank {rank}"), estimate, || nmf.fit(&data));
        }
    };
    for (features, samples, rank) in [(20, 20_000, 4), (8000, 64, 8), (100, 3000, 20), (90, 64, 80)]
    {
        let mut mixtures = generate_mixtures::<f32>(features, samples, rank.min(samples));
        compare(&|| mixtures.clone().into(), rank);
        mixtures[(1, 1)] = f32::NAN;
        compare(&|| mixtures.clone().into(), rank);
    }
    for (words, documents, rank, length) in [(100, 10_000, 10, 10), (8000, 200, 5, 200)] {
        let counts = generate_counts(words, documents, rank, length);
        let all: Vec<usize> = (0..documents).collect();
        compare(&|| Data::from(&counts).select_samples(&all).unwrap(), rank);
    }
}

fn compare_all_jobs() -> Vec<String> {
    let mut failures = Failures::default();
    compare_fits(&mut failures);
    for (features, samples, rank) in
        [(20, 40_000, 4), (8000, 100, 8), (2000, 1500, 6), (150, 400, 80)]
    {
        let single = generate_mixtures::<f32>(features, samples, rank);
        failures.compare_anchors(|| Data::from(&single), rank);
    }
    let double = generate_mixtures::<f64>(40, 8000, 24);
    failures.compare_anchors(|| Data::from(&double), 24);
    for (words, documents, rank, length) in
        [(300, 20_000, 10, 10), (20_000, 400, 10, 200), (3000, 9000, 3, 100), (1000, 1000, 80, 10)]
    {
        let counts = generate_counts(words, documents, rank, length);
        failures.compare_anchors(|| Data::from(&counts), rank);
        // The view holds 32-bit indices, which are part of the input.
        let counts = Data::from(&counts);
        let estimate = Topics::new(rank).estimate_memory(&counts).unwrap() as f64;
        let name = format!("topics, {words} × {documents}, rank {rank}");
        failures.compare(name, estimate, || Topics::new(rank).run(&counts));
    }
    for (rank, samples) in [(3, 100_000), (30, 10_000), (100, 300)] {
        let points = generate_mixtures::<f64>(rank, samples, rank);
        let estimate = Shape::dense(rank, samples).estimate_mvee_memory();
        failures.compare(format!("mvee, {rank} × {samples}"), estimate, || mvee(&points, 1e-9));
    }
    for (bands, pixels, rank) in
        [(12, 400_000, 3), (50, 20_000, 5), (600, 300, 4), (300, 2000, 4), (120, 3000, 40)]
    {
        let cube = generate_mixtures::<f32>(bands, pixels, rank);
        let settings = Unmix { rank: Some(rank), ..Unmix::default() };
        let name = format!("unmix, {bands} × {pixels}, rank {rank}");
        failures.compare(name, settings.estimate_memory(&cube) as f64, || settings.run(&cube));
    }
    failures.0
}

#[test]
fn estimates_match_the_peaks_and_oversized_jobs_are_rejected() {
    // The first product on a thread allocates buffers that outlive the job.
    let failures = with_threads(Some(1), || {
        anchors(generate_mixtures::<f64>(300, 300, 60), 60, Method::Vca).unwrap();
        compare_all_jobs()
    });
    assert_eq!(failures.unwrap(), Vec::<String>::new());

    // These need over 100 TB, which no allocator grants.
    const SIZE: usize = 3_000_000;
    let identity = CscMatrix::<f32>::identity(SIZE);
    let errors = [
        anchors(&identity, SIZE, Method::Spa).err(),
        Nmf::new(SIZE).fit(&identity).err(),
        Topics::new(SIZE).run(&identity).err(),
        Unmix::default().run(&identity).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(Error::TooLarge { .. }))), "{errors:?}");
}
