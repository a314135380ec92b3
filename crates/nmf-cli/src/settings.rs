//! The flags for the engine's settings, for `fit` and `rank`.

use clap::Args;
use nmfkit::{ComponentNorm, Loss, Nmf, Start};

use crate::arguments::create_enum_parser;
use crate::error::{CliError, Result};

#[derive(Args)]
#[command(next_help_heading = "The model")]
pub(crate) struct SettingsArgs {
    /// frobenius, kl, l1, huber, hypersurface, cauchy, truncated-cauchy, itakura-saito or beta=B
    /// [default: frobenius]
    #[arg(long)]
    loss: Option<Loss>,
    /// The residual at which a robust loss starts to downweight an entry [default: estimated]
    #[arg(long, value_name = "SIZE")]
    scale: Option<f64>,
    /// The residual beyond which truncated-cauchy ignores an entry [default: estimated]
    #[arg(long, value_name = "SIZE")]
    cutoff: Option<f64>,
    /// Make each sample's coefficients sum to one
    #[arg(long)]
    sum_to_one: bool,
    /// Scale each component to unit length (l2) or unit sum (l1) [default: l2]
    #[arg(long, value_parser = create_enum_parser(&ComponentNorm::ALL, ComponentNorm::name))]
    component_norm: Option<ComponentNorm>,
    /// An L1 penalty that makes W sparse, relative to the data
    #[arg(long, value_name = "STRENGTH")]
    l1_w: Option<f64>,
    /// An L1 penalty that makes H sparse, relative to the data
    #[arg(long, value_name = "STRENGTH")]
    l1_h: Option<f64>,
    /// An L2 penalty that keeps W small
    #[arg(long, value_name = "STRENGTH")]
    l2_w: Option<f64>,
    /// An L2 penalty that keeps H small
    #[arg(long, value_name = "STRENGTH")]
    l2_h: Option<f64>,
    /// Estimate no prior for missing or weighted entries, whose predictions are then unbounded
    #[arg(long)]
    no_prior: bool,
    /// How to compute the initial factors [default: auto]
    #[arg(long, value_parser = create_enum_parser(&Start::ALL, Start::name))]
    pub(crate) start: Option<Start>,
    /// Fit this many times from different starts, and keep the best
    #[arg(long, value_name = "N")]
    restarts: Option<usize>,
    /// Stop once an iteration lowers the objective by less than this fraction, and the components
    /// have stopped moving
    #[arg(long, value_name = "T")]
    tol: Option<f64>,
    /// Stop after this many iterations
    #[arg(long, value_name = "N")]
    max_iter: Option<usize>,
}

impl SettingsArgs {
    /// Overrides only the settings whose flags were given, so that a resumed model keeps the rest.
    pub(crate) fn apply(&self, nmf: Nmf, seed: u64) -> Result<Nmf> {
        fn override_setting<V>(setting: &mut V, flag: Option<V>) {
            flag.into_iter().for_each(|value| *setting = value);
        }
        let nmf = nmf.seed(seed).configure(|settings| {
            override_setting(&mut settings.loss, self.loss);
            override_setting(&mut settings.scale, self.scale.map(Some));
            override_setting(&mut settings.cutoff, self.cutoff.map(Some));
            override_setting(&mut settings.component_norm, self.component_norm);
            override_setting(&mut settings.start, self.start.map(Some));
            override_setting(&mut settings.restarts, self.restarts);
            override_setting(&mut settings.tol, self.tol);
            override_setting(&mut settings.max_iter, self.max_iter);
            // In files W holds the coefficients and H the components.
            override_setting(&mut settings.constraints.coefficients.l1, self.l1_w);
            override_setting(&mut settings.constraints.coefficients.l2, self.l2_w);
            override_setting(&mut settings.constraints.components.l1, self.l1_h);
            override_setting(&mut settings.constraints.components.l2, self.l2_h);
            settings.constraints.sum_to_one |= self.sum_to_one;
            settings.prior &= !self.no_prior;
        });
        nmf.settings().validate().map_err(|cause| CliError::Usage(cause.to_string()))?;
        Ok(nmf)
    }
}
