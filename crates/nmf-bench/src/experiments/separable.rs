//! The fraction of vertices that each method finds as noise grows, and the error on real scenes.

use nalgebra::DMatrix;
use nmf_core::{Mixture, nnls};
use nmf_data::metrics::{relative_error, vertex_recall};
use nmf_data::separable::Generator;
use nmf_io::{ReadOptions, Value, mat};
use nmf_separable::{AnchorSearch, Method, anchors};

use crate::{Context, Result, Table, find_public_data, get_dataset_path};

/// The fraction of vertices that counts as success in the summary.
const MIN_RECALL: f64 = 0.95;
/// Those whose vertices are samples: all but minimum volume, which is the last.
const METHODS: [Method; Method::ALL.len() - 1] = *Method::ALL.first_chunk().unwrap();

struct Family {
    name: &'static str,
    title: &'static str,
    generator: Generator,
    levels: Vec<f64>,
    logarithmic: bool,
    /// Large problems run this many times fewer trials.
    cost: usize,
}

fn list_families(context: &Context) -> [Family; 5] {
    let steps = context.select_by_mode(
        &[0.0, 0.2, 0.44, 0.6][..],
        &[0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.34, 0.37, 0.4, 0.44, 0.47, 0.5, 0.6],
    );
    let middle = |name, title, generator| Family {
        name,
        title,
        generator,
        levels: steps.to_vec(),
        logarithmic: false,
        cost: 1,
    };
    let mixtures = Generator::dirichlet(250, context.select_by_mode(500, 5000), 10);
    let factors =
        context.select_by_mode(&[1.0, 10.0, 100.0][..], &[1.0, 3.0, 10.0, 30.0, 100.0, 300.0]);
    let dirichlet = |name, title, generator, divisor: f64| {
        let levels = factors.iter().map(|factor| factor / divisor).collect();
        Family { name, title, generator, levels, logarithmic: true, cost: 5 }
    };
    [
        middle("middle", "Middle points, d = r = 20", Generator::middle_points(20, 20)),
        middle(
            "gaussian",
            "Middle points with Gaussian noise, d = 30, r = 20",
            Generator::noisy_middle_points(30, 20),
        ),
        dirichlet("dirichlet", "Dirichlet mixtures, d = 250, r = 10", mixtures, 1e2),
        dirichlet("kappa3", "Dirichlet mixtures, κ = 1e3", mixtures.condition(1e3), 1e5),
        dirichlet("kappa6", "Dirichlet mixtures, κ = 1e6", mixtures.condition(1e6), 1e8),
    ]
}

fn list_columns(first: &str) -> impl Iterator<Item = &str> {
    std::iter::once(first).chain(METHODS.map(Method::name))
}

pub(super) fn run(context: &Context) -> Result {
    let (trials, families) = (context.resolve_trial_count(1, 20), list_families(context));
    let count_trials = |family: &Family| trials.div_ceil(family.cost);
    context
        .add_steps(families.iter().map(|family| count_trials(family) * family.levels.len()).sum());
    context.record_setting("Trials of Dirichlet mixtures", count_trials(&families[2]));
    context.record_setting("Samples in Dirichlet mixtures", context.select_by_mode(500, 5000));
    context.add_paragraph(
        "Each problem has one pure sample for each vertex, and a vertex is found when that very sample \
         is picked. Smoothed SPA is made for many pure samples, so these problems work against it. \
         On the middle points it has one neighbor, and its line hides SPA's. The methods that start \
         with an SVD fall behind once noise swamps the r-th singular value.",
    );
    let mut summary = Table::new(
        "The largest δ up to which 95% of the vertices are found",
        list_columns("Problem"),
    )
    .scientific()
    .decimals(1);
    for family in &families {
        summary.add_row(family.title, measure_family(context, family, count_trials(family))?);
    }
    context.add_table("separable", &summary)?;
    measure_real_scenes(context)
}

/// Draws one family, and returns each method's last level of success.
fn measure_family(
    context: &Context,
    family: &Family,
    trials: usize,
) -> Result<[f64; METHODS.len()]> {
    let mut table = Table::new(family.title, list_columns("delta"));
    let mut limits = METHODS.map(|_| (f64::NAN, true));
    for &delta in &family.levels {
        let recalls = context.average_trials(trials, |seed| {
            let problem = family.generator.generate(delta, seed)?;
            let compute_recall = |method| {
                let search = AnchorSearch::new(problem.indices.len()).method(method).seed(seed);
                Ok(vertex_recall(&problem.indices, &search.run(&problem.data)?.indices))
            };
            METHODS.into_iter().map(compute_recall).collect()
        })?;
        for ((limit, is_successful), &recall) in limits.iter_mut().zip(&recalls) {
            *is_successful &= recall >= MIN_RECALL;
            if *is_successful {
                *limit = delta;
            }
        }
        table.add_row(delta, recalls);
    }
    let name = format!("separable-{}", family.name);
    let chart = table.to_chart("Noise, δ", "Fraction of vertices found").include_y(0.0);
    context.add_chart(&name, &if family.logarithmic { chart.log_x() } else { chart })?;
    context.save_csv(&name, &table)?;
    Ok(limits.map(|(limit, _)| limit))
}

fn measure_real_scenes(context: &Context) -> Result {
    let pines = nmf_io::read(get_dataset_path("indian_pines.hdr"), &ReadOptions::default())?;
    let mut scenes = vec![("Indian Pines, 80 × 80", pines.to_columns(), 8)];
    for (name, file, variable, rank) in
        [("Samson", "samson", "V", 3), ("Jasper Ridge", "jasper", "Y", 4)]
    {
        let Some(path) = find_public_data(&format!("hyperspectral/{file}.mat")) else {
            continue;
        };
        if let Value::Dense(array) = mat::read_variable(path, &[variable])? {
            scenes.push((name, array.to_matrix(), rank));
        }
    }
    let mut table = Table::new(
        "Relative error of a real scene after NNLS on the picks, %",
        list_columns("Scene"),
    );
    for (name, scene, rank) in scenes {
        let errors = METHODS.into_iter().map(|method| compute_percent_error(&scene, rank, method));
        table.add_row(format!("{name}, r = {rank}"), errors.collect::<Result<Vec<f64>>>()?);
    }
    context.add_table("separable-scenes", &table)
}

fn compute_percent_error(scene: &DMatrix<f64>, rank: usize, method: Method) -> Result<f64> {
    let vertices = anchors(scene, rank, method)?.vertices;
    let abundances = nnls(scene, &vertices, Mixture::NonNegative)?;
    Ok(100.0 * relative_error(scene, &(vertices * abundances))?)
}
