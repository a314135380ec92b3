//! The protocol of the WNMF paper: five methods on images with gray levels from 0 to 255.
//!
//! The paper does not state its baselines' parameters. Those here match or exceed its Table 2.

use nalgebra::DMatrix;
use nmf_core::backend::TileLoss;
use nmf_core::losses::Divergence;
use nmf_core::solvers::{Multiplicative, Reweighted};
use nmf_core::{Data, Driver, Problem, Real, Result, Solver, start};
use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::losses::{Cauchy, Huber, Hypersurface};
use crate::wnmf::Wnmf;

/// The paper's rank.
pub const RANK: usize = 40;
/// The paper's number of iterations.
pub const ITERATIONS: usize = 500;

const WHITE: f64 = 255.0;
/// HCNMF's δ: one, on images scaled to run from 0 to 1.
const HYPERSURFACE_SCALE: f64 = WHITE;
/// RNMF's threshold, as its column of the table implies.
const HUBER_THRESHOLD: f64 = 52.0;
/// The default γ of CauchyNMF's authors.
const CAUCHY_SCALE: f64 = 25.5;

/// A method of the paper's Table 2. Only WNMF is given a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Method {
    /// [`Wnmf::PAPER`], with every black or white pixel masked.
    Wnmf,
    /// Least squares, by Lee and Seung's multiplicative updates.
    Nmf,
    /// The [`Hypersurface`] loss.
    Hcnmf,
    /// Least squares with a sparse outlier term, which is [`Huber`]'s loss.
    Rnmf,
    /// The [`Cauchy`] loss.
    #[strum(serialize = "CauchyNMF")]
    CauchyNmf,
}

impl Method {
    /// The methods, in the table's order.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    /// Its name in the paper.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// W and H for `images`, one in each column, from a random start.
    pub fn fit<T: Real>(
        self,
        images: &DMatrix<T>,
        rank: usize,
        seed: u64,
        driver: &mut Driver<'_>,
    ) -> Result<(DMatrix<T>, DMatrix<T>)> {
        let data = if self == Self::Wnmf { mask_salt_and_pepper(images) } else { images.into() };
        let problem = Problem::new(data, rank)?;
        let mut run =
            |solver: &mut dyn Solver<T>| driver.run(solver, start::random(&problem, seed));
        let mut run_reweighted = |loss: &dyn TileLoss<T>| run(&mut Reweighted::new(&problem, loss));
        let data_scale = problem.data_scale();
        let factors = match self {
            Self::Hcnmf => run_reweighted(&Hypersurface { scale: HYPERSURFACE_SCALE / data_scale }),
            Self::Rnmf => run_reweighted(&Huber { threshold: HUBER_THRESHOLD / data_scale }),
            Self::CauchyNmf => run_reweighted(&Cauchy::new(CAUCHY_SCALE / data_scale)),
            Self::Wnmf => run(&mut Wnmf::PAPER.solver(&problem)?),
            Self::Nmf => run(&mut Multiplicative::lee_seung(&problem, Divergence::FROBENIUS)?),
        }?;
        Ok(problem.export(&factors))
    }
}

/// The images with every black or white pixel missing: the paper's S.
pub fn mask_salt_and_pepper<T: Real>(images: &DMatrix<T>) -> Data<'static, T> {
    let is_saturated = |pixel: T| pixel == T::ZERO || pixel == T::from_f64_lossy(WHITE);
    images.map(|pixel| if is_saturated(pixel) { T::from_f64_lossy(f64::NAN) } else { pixel }).into()
}
