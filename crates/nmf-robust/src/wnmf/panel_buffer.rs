//! One panel of samples over all features, as WNMF's solvers hold it.

use nmf_core::backend::{LANES, Lanes, Rows, TileReader, predict, sum_lanes, vectorize};
use nmf_core::{Data, Factor, Real};

use super::lad::minimize_entry;

pub(super) struct PanelBuffer<'d, T: Real> {
    reader: TileReader<'d, T>,
    product: Rows<T>,
    /// A row for each feature: V or the residuals, whichever was last read.
    pub values: Rows<T>,
    /// The weights of the residuals.
    pub weights: Rows<T>,
}

impl<'d, T: Real> PanelBuffer<'d, T> {
    /// `data` are read in dense tiles.
    pub(super) fn new(data: &'d Data<'d, T>) -> Self {
        Self {
            reader: TileReader::new(data),
            product: Rows::zeros(LANES),
            values: Rows::zeros(data.features()),
            weights: Rows::default(),
        }
    }

    /// Takes the LAD step against `w`·`h`, and returns the objective there.
    pub(super) fn read_images(
        &mut self,
        panel: usize,
        w: &Factor<T>,
        h: &[Lanes<T>],
        fidelity: T,
    ) -> f64 {
        self.read(
            panel,
            w,
            h,
            fidelity,
            #[inline(always)]
            |m, fidelity_weight, p| minimize_entry(m, fidelity_weight, p),
            |_, _| (),
        )
    }

    /// Reads M − `w`·`h` with `weight` applied to each entry of S, and returns the objective.
    pub(super) fn read_residuals(
        &mut self,
        panel: usize,
        w: &Factor<T>,
        h: &[Lanes<T>],
        fidelity: T,
        weight: impl Fn(T) -> T,
    ) -> f64 {
        let mut weights = Rows::zeros(self.values.len());
        let objective = self.read(
            panel,
            w,
            h,
            fidelity,
            #[inline(always)]
            |m, _, p| m - p,
            |first, given_weights| {
                weights[first..]
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(given_weights)
                    .for_each(|(out, &given_weights)| *out = weight(given_weights));
            },
        );
        self.weights = weights;
        objective
    }

    /// Sets each value to `combine(M, λS, WH)`, and passes each tile's first row and S to `visit`.
    fn read(
        &mut self,
        panel: usize,
        w: &Factor<T>,
        h: &[Lanes<T>],
        fidelity: T,
        combine: impl Fn(T, T, T) -> T,
        mut visit: impl FnMut(usize, &[T]),
    ) -> f64 {
        let (mut objective, mut feature_panel) = (0.0, 0);
        self.reader.visit(panel, |tile| {
            let (observed, given_weights) =
                (tile.values.as_chunks::<LANES>().0, tile.weights.as_chunks::<LANES>().0);
            let (product, out) =
                (&mut self.product[..observed.len()], &mut self.values[feature_panel * LANES..]);
            predict(w.panel(feature_panel), h, product);
            objective += vectorize(
                #[inline(always)]
                || {
                    let mut costs = [T::ZERO; LANES];
                    for (((out, &m), &s), &p) in
                        out.iter_mut().zip(observed).zip(given_weights).zip(&*product)
                    {
                        for lane in 0..LANES {
                            let fidelity_weight = fidelity * s[lane];
                            costs[lane] +=
                                fidelity_weight.clamp_max(T::ONE) * (m[lane] - p[lane]).abs();
                            out[lane] = combine(m[lane], fidelity_weight, p[lane]);
                        }
                    }
                    sum_lanes(&costs)
                },
            );
            visit(feature_panel * LANES, tile.weights);
            feature_panel += 1;
        });
        objective
    }
}
