//! Undamaged images whose content resembles damage are returned unchanged.

use nmf_restore::{Restore, StackShape};

use super::generators::{Image, ImageGenerator, quantize};

/// Restores the output of `generate` as one gray image, as an aligned stack and as one color image.
#[track_caller]
fn assert_unchanged(name: &str, generate: impl Fn(&mut ImageGenerator) -> Image) {
    for (count, side, channels) in [(1, 128, 1), (16, 32, 1), (1, 64, 3)] {
        let mut generator = ImageGenerator::new(side, 0);
        let planes: Vec<Image> = (0..count * channels).map(|_| generate(&mut generator)).collect();
        let shape = StackShape { count, height: side, width: side, channels };
        let get_value = |index: usize| {
            let plane = index / shape.features() * channels + index % channels;
            planes[plane][index % shape.features() / channels]
        };
        let images: Vec<f64> = (0..shape.values()).map(get_value).collect();
        let restored = Restore::new().run(&images, shape).unwrap();
        let changed_count = images.iter().zip(&restored.images).filter(|(a, b)| a != b).count();
        assert!(
            1000 * changed_count <= images.len(),
            "{name}, {shape}: {changed_count} values changed, as {:?}",
            restored.damage
        );
    }
}

#[test]
fn text_and_scans_are_unchanged() {
    for scale in [1, 2] {
        assert_unchanged("bitmap text", |g| g.draw_text(scale));
        assert_unchanged("antialiased text", |g| {
            let text = g.draw_text(scale);
            g.blur(&text)
                .iter()
                .zip(text)
                .map(|(blurred, original)| 0.5 * (blurred + original))
                .collect()
        });
        assert_unchanged("text over a photograph", |g| {
            g.draw_text(scale).iter().zip(g.draw_photograph()).map(|(a, b)| a * b).collect()
        });
    }
    for deviation in [0.15, 0.3] {
        assert_unchanged("thresholded scan", |g| {
            let text = g.draw_text(3).into_iter();
            text.map(|level| f64::from(level + deviation * g.sample_normal() > 0.5)).collect()
        });
        assert_unchanged("thresholded photograph", |g| {
            g.map_photograph(|g, level| f64::from(level + deviation * g.sample_normal() > 0.5))
        });
    }
}

#[test]
fn sparse_text_over_a_photograph_is_unchanged() {
    for fraction in [0.15, 0.3, 0.6] {
        for ink in [0.0, 1.0] {
            assert_unchanged("sparse text", |g| {
                let pairs = g.draw_sparse_text(fraction).into_iter().zip(g.draw_photograph());
                pairs.map(|(paper, level)| if paper == 0.0 { ink } else { level }).collect()
            });
        }
    }
}

#[test]
fn dithering_and_halftones_are_unchanged() {
    for level_count in [2, 3, 4, 8] {
        assert_unchanged("error diffusion", |g| g.draw_error_diffusion(level_count));
        assert_unchanged("random dither", |g| {
            let step = 1.0 / f64::from(level_count - 1);
            g.map_photograph(|g, level| {
                quantize(level + step * (g.sample_uniform() - 0.5), level_count)
            })
        });
    }
    const BAYER: [u8; 16] = [0, 8, 2, 10, 12, 4, 14, 6, 3, 11, 1, 9, 15, 7, 13, 5];
    assert_unchanged("ordered dither", |g| {
        g.draw_halftone(|y, x| (f64::from(BAYER[y % 4 * 4 + x % 4]) + 0.5) / 16.0)
    });
    assert_unchanged("clustered dots", |g| {
        g.draw_halftone(|y, x| 0.5 + 0.25 * ((y as f64).sin() + (x as f64).sin()))
    });
}

#[test]
fn plots_and_line_art_are_unchanged() {
    assert_unchanged("uniform scatter", |g| g.draw_scatter_plot(|_, _| 0.03));
    assert_unchanged("clustered scatter", |g| {
        g.draw_scatter_plot(|y, x| 0.3 * (-30.0 * (y - x).powi(2)).exp())
    });
    let inks = std::cell::Cell::new([0.1, 0.45, 0.7]);
    assert_unchanged("dense colored scatter", |g| {
        let [ink, second, third] = inks.get();
        inks.set([second, third, ink]);
        let plot =
            g.draw_scatter_plot(|y, x| 0.8 * (-10.0 * (y - 0.5).hypot(x - 0.5).powi(2)).exp());
        let mut plot: Image =
            plot.into_iter().map(|level| if level == 0.0 { ink } else { 1.0 }).collect();
        plot[..g.side].fill(0.0);
        plot
    });
    for dot_spacing in [1, 3] {
        assert_unchanged("line art", |g| g.add_lines(vec![1.0; g.side * g.side], 0.0, dot_spacing));
    }
    assert_unchanged("annotated photograph", |g| {
        let photograph = g.draw_photograph();
        g.add_lines(photograph, 1.0, 1)
    });
}

#[test]
fn codes_sprites_and_labels_are_unchanged() {
    for width in [1, 2, 4] {
        assert_unchanged("matrix code", |g| g.draw_cells(width, |g| g.sample_uniform().round()));
        assert_unchanged("sprites", |g| {
            g.draw_cells(width, |g| quantize(2.0 * g.sample_uniform() - 1.0, 6))
        });
    }
    for density in [0.01, 0.1] {
        assert_unchanged("sparse binary", |g| {
            g.draw_cells(1, |g| f64::from(g.sample_uniform() < density))
        });
    }
    for level_count in [2, 5, 16] {
        assert_unchanged("labels", |g| g.map_photograph(|_, level| quantize(level, level_count)));
        assert_unchanged("shuffled labels", |g| {
            g.map_photograph(|_, level| (level * f64::from(level_count)).floor() * 7.0 % 17.0)
        });
    }
}

#[test]
fn star_fields_are_unchanged() {
    let draw_sky = |g: &mut ImageGenerator, nebula: f64| {
        g.map_photograph(|g, level| 0.05 + nebula * level + 0.01 * g.sample_normal())
    };
    let sample_pareto = |g: &mut ImageGenerator| 0.05 * g.sample_exponential().exp();
    for density in [0.005, 0.03] {
        assert_unchanged("stars on black", |g| {
            g.add_stars(vec![0.0; g.side * g.side], density, ImageGenerator::sample_uniform)
        });
        for nebula in [0.0, 0.2] {
            assert_unchanged("power-law stars", |g| {
                let sky = draw_sky(g, nebula);
                g.add_stars(sky, density, sample_pareto)
            });
            assert_unchanged("saturated stars", |g| {
                let sky = draw_sky(g, nebula);
                let field = g.add_stars(sky, density, |g| 0.5 * g.sample_exponential());
                field.into_iter().map(|level| quantize(level, 256)).collect()
            });
        }
        assert_unchanged("stars far brighter than a nebula", |g| {
            let sky = draw_sky(g, 0.2);
            g.add_stars(sky, density / 3.0, |g| 5.0 + 20.0 * g.sample_uniform())
        });
        assert_unchanged("16-bit blurred stars", |g| {
            let sky = draw_sky(g, 0.1);
            let field = g.add_stars(sky, density, |g| 100.0 * sample_pareto(g));
            g.blur(&field).into_iter().map(|level| (4e3 * level).round().min(65535.0)).collect()
        });
    }
}

#[test]
fn photon_counts_are_unchanged() {
    for peak in [0.03, 0.1, 0.3, 1.0, 2.0, 4.0, 10.0, 30.0] {
        assert_unchanged("counts", |g| g.map_photograph(|g, level| g.sample_poisson(peak * level)));
        assert_unchanged("counts of a spot", |g| {
            g.draw(|g, row, column| {
                let [y, x] = [row, column].map(|index| index as f64 / g.side as f64 - 0.5);
                g.sample_poisson(0.1 + peak * (-20.0 * (y * y + x * x)).exp())
            })
        });
    }
    for peak in [1.0, 4.0] {
        assert_unchanged("saturated counts", |g| {
            g.map_photograph(|g, level| g.sample_poisson(peak * level).min(3.0))
        });
        assert_unchanged("amplified counts", |g| {
            g.map_photograph(|g, level| g.sample_poisson(peak * level) * g.sample_exponential())
        });
    }
}

#[test]
fn clipped_and_noisy_photographs_are_unchanged() {
    for gain in [1.0, 2.0, 5.0] {
        assert_unchanged("overexposed", |g| {
            g.map_photograph(|_, level| quantize(gain * level, 256))
        });
        assert_unchanged("16-bit high contrast", |g| {
            g.map_photograph(|_, level| 65535.0 * quantize(0.5 + gain * (level - 0.5), 65536))
        });
    }
    for deviation in [0.05, 0.15, 0.3, 0.6] {
        assert_unchanged("normal noise", |g| {
            g.map_photograph(|g, level| level + deviation * g.sample_normal())
        });
        assert_unchanged("clipped normal noise", |g| {
            g.map_photograph(|g, level| quantize(level + deviation * g.sample_normal(), 256))
        });
    }
    assert_unchanged("speckle", |g| {
        g.map_photograph(|g, level| quantize(level * g.sample_exponential(), 256))
    });
    assert_unchanged("white noise", |g| g.draw(|g, _, _| g.sample_normal()));
}

#[test]
fn texture_with_exponential_tails_is_unchanged() {
    for scale in [0.06, 0.08, 0.1, 0.12] {
        assert_unchanged("Laplace texture", |g| {
            g.draw(|g, _, _| {
                quantize(0.5 + scale * (g.sample_exponential() - g.sample_exponential()), 256)
            })
        });
    }
}
