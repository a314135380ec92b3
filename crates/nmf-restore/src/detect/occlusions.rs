//! Occlusions: connected components of one color over aligned images, found by flood fill.
//!
//! A component is a candidate only if its boundary is a step, unlike a shadow or a highlight; if
//! the rest of the image is not flat too, unlike a drawing; and if most other images differ there,
//! unlike a background. Some of the many components of a clipped or posterized stack pass these
//! tests by chance, so the candidates must also be most of the flat area of their color. They
//! must not be objects in a video either.

use std::cell::LazyCell;

use nmf_core::Result;
use nmf_core::parallel::monitor::check_cancelled;

use super::motion::is_video;
use crate::estimate::{Estimate, INLIER_THRESHOLD};
use crate::parallel::{count_where, map_parallel};
use crate::result::{DamageKind, Report};
use crate::sampling::sample_evenly;
use crate::stack::StackShape;

/// Values within half an 8-bit level are one color.
const COLOR_TOLERANCE: f32 = 0.002;
/// The area of the 3 × 3 square that a candidate must contain, unlike a line.
const MIN_AREA: usize = 9;
/// The minimum length of the observed boundary, and its minimum mean step. At 0, interpolated areas
/// of ORL and shadows of Yale B become candidates.
const MIN_BOUNDARY_LENGTH: f32 = 6.0;
const MIN_STEP: f32 = 0.04;
/// The mean step at the boundary must be this multiple of the step one pixel farther out. At 0,
/// 2% of posterized ORL is replaced.
const MIN_STEP_RATIO: f32 = 1.25;
/// The same for black and white, which a steep slope can be clipped to. At 1.25, 2% of clipped ORL
/// is replaced.
const MIN_CLIPPED_STEP_RATIO: f32 = 2.2;
/// The maximum number of other images that a component is compared with.
const MAX_COMPARED_IMAGES: usize = 32;

pub(super) fn detect_occlusions(estimate: &mut Estimate, report: &mut Report) -> Result<()> {
    let shape = estimate.shape;
    if shape.count == 1 {
        return Ok(());
    }
    let components = map_parallel(0..shape.count, |_, index| classify_components(estimate, index));
    // For each 8-bit level, the area of its candidates minus that of its other components.
    let mut votes = [0; 256];
    for Component { level, area, pixels } in components.iter().flatten() {
        votes[*level] += if pixels.is_empty() { -(*area as isize) } else { *area as isize };
    }
    let (mut occluded, value_count) = (Vec::new(), shape.values() as f64);
    for (image, components) in components.iter().enumerate() {
        for Component { level, pixels, .. } in components {
            if votes[*level] > 0 || report.force_repair {
                for plane in image * shape.channels..(image + 1) * shape.channels {
                    occluded.extend(pixels.iter().map(|pixel| plane * shape.pixels() + pixel));
                }
            } else {
                let rate = (pixels.len() * shape.channels) as f64 / value_count;
                report.add_damage(DamageKind::Occlusions, rate, false);
            }
        }
    }
    if occluded.is_empty() {
        return Ok(());
    }
    let previous = (estimate.inlier_probabilities.clone(), std::mem::take(&mut estimate.values));
    occluded.iter().for_each(|&index| estimate.inlier_probabilities[index] = 0.0);
    estimate.initialize_outliers();
    // Among unaligned images, any flat object differs from the other images.
    let is_confirmed = estimate.select_guide_rank()? > 0 && !is_video(estimate, &occluded);
    if !report.add_damage(DamageKind::Occlusions, occluded.len() as f64 / value_count, is_confirmed)
    {
        (estimate.inlier_probabilities, estimate.values) = previous;
        estimate.update_outlier_statistics();
    }
    Ok(())
}

struct Component {
    /// Its first channel, in 8 bits.
    level: usize,
    area: usize,
    /// Empty unless it is a candidate.
    pixels: Vec<usize>,
}

/// The components of one image, except those of a drawing: an image of which half the rest is flat.
fn classify_components(estimate: &Estimate, index: usize) -> Vec<Component> {
    let image = Image::new(estimate, index);
    let flat_fraction = LazyCell::new(|| image.measure_flat_fraction());
    let create_component = |pixels: Vec<usize>| {
        let (area, first) = (pixels.len(), pixels[0]);
        let area_fraction = area as f32 / image.shape.pixels() as f32;
        if *flat_fraction - area_fraction >= 0.5 * (1.0 - area_fraction) {
            return None;
        }
        let is_inside = |pixel| image.compute_distance(pixel, &image, first) <= COLOR_TOLERANCE;
        let is_candidate =
            pixels.iter().any(|&p| image.shape.get_neighbors(p).into_iter().all(is_inside))
                && image.is_thick(&pixels)
                && image.has_step_boundary(&pixels)
                && differs_from_other_images(estimate, index, &pixels);
        let level = usize::from((255.0 * image.values[first]).round() as u8);
        Some(Component { level, area, pixels: if is_candidate { pixels } else { Vec::new() } })
    };
    image.find_components().into_iter().filter_map(create_component).collect()
}

fn differs_from_other_images(estimate: &Estimate, index: usize, pixels: &[usize]) -> bool {
    let image = Image::new(estimate, index);
    let mut others = sample_evenly(image.shape.count, MAX_COMPARED_IMAGES);
    others.retain(|&other| other != index);
    let count_equal = |&other: &usize| {
        let other = Image::new(estimate, other);
        pixels.iter().filter(|&&p| image.compute_distance(p, &other, p) <= COLOR_TOLERANCE).count()
    };
    2 * others.iter().map(count_equal).sum::<usize>() < others.len() * pixels.len()
}

struct Image<'a> {
    shape: StackShape,
    values: &'a [f32],
    inlier_probabilities: &'a [f32],
}

impl<'a> Image<'a> {
    fn new(estimate: &'a Estimate, index: usize) -> Self {
        let shape = estimate.shape;
        let [values, inlier_probabilities] = [&estimate.values, &estimate.inlier_probabilities]
            .map(|stack| &stack[index * shape.features()..][..shape.features()]);
        Self { shape, values, inlier_probabilities }
    }

    /// The maximum difference, over the channels, between `pixel` and `other_pixel` of `other`.
    fn compute_distance(&self, pixel: usize, other: &Self, other_pixel: usize) -> f32 {
        let planes = (0..self.shape.channels).map(|channel| channel * self.shape.pixels());
        let differences = planes.map(|i| self.values[i + pixel] - other.values[i + other_pixel]);
        differences.fold(0.0, |max, difference| difference.abs().max(max))
    }

    /// The pixel one step up, left, right or down.
    fn get_adjacent(&self, pixel: usize, direction: usize) -> Option<usize> {
        let width = self.shape.width;
        match direction {
            0 => pixel.checked_sub(width),
            1 => (!pixel.is_multiple_of(width)).then(|| pixel - 1),
            2 => (pixel % width + 1 < width).then_some(pixel + 1),
            _ => Some(pixel + width).filter(|&below| below < self.shape.pixels()),
        }
    }

    /// The components of one color that cover less than half of the image.
    fn find_components(&self) -> Vec<Vec<usize>> {
        let StackShape { height, width, .. } = self.shape;
        let (mut is_visited, mut components) = (vec![false; self.shape.pixels()], Vec::new());
        // Every 3 × 3 square has a row among these.
        for row in (2..height).step_by(3) {
            check_cancelled();
            for seed in row * width + 1..(row + 1) * width - 1 {
                let is_equal =
                    |i: usize| (self.values[i] - self.values[seed]).abs() <= COLOR_TOLERANCE;
                if is_equal(seed - 1) & is_equal(seed + 1) && !is_visited[seed] {
                    let pixels = self.flood_fill(seed, &mut is_visited);
                    if (MIN_AREA..self.shape.pixels() / 2).contains(&pixels.len()) {
                        components.push(pixels);
                    }
                }
            }
        }
        components
    }

    fn flood_fill(&self, seed: usize, is_visited: &mut [bool]) -> Vec<usize> {
        let (mut queue, mut head) = (vec![seed], 0);
        is_visited[seed] = true;
        while let Some(&pixel) = queue.get(head) {
            head += 1;
            for next in (0..4).filter_map(|direction| self.get_adjacent(pixel, direction)) {
                if !is_visited[next] && self.compute_distance(next, self, seed) <= COLOR_TOLERANCE {
                    is_visited[next] = true;
                    queue.push(next);
                }
            }
        }
        queue
    }

    /// Whether 3 × 3 squares cover most of a component, unlike letters that partly overlap. An
    /// outlier may be part of a square.
    fn is_thick(&self, pixels: &[usize]) -> bool {
        let may_be_inside = |pixel: usize| {
            self.inlier_probabilities[pixel] < INLIER_THRESHOLD
                || self.compute_distance(pixel, self, pixels[0]) <= COLOR_TOLERANCE
        };
        let is_center = |pixel: usize| {
            may_be_inside(pixel) && self.shape.get_neighbors(pixel).into_iter().all(may_be_inside)
        };
        let is_covered =
            |pixel| is_center(pixel) || self.shape.get_neighbors(pixel).into_iter().any(is_center);
        2 * count_where(pixels, is_covered) > pixels.len()
    }

    /// Whether the steps at the boundary exceed those one pixel farther out. No boundary step is
    /// zero, so zeros farther out are omitted too, or every contour of a quantized image would
    /// pass.
    fn has_step_boundary(&self, pixels: &[usize]) -> bool {
        let (mut count, mut sum, mut outer_count, mut outer_sum) = (0.0, 0.0, 0.0, 0.0);
        for (pixel, direction) in pixels.iter().flat_map(|&p| (0..4).map(move |d| (p, d))) {
            if let Some(outside) = self.get_adjacent(pixel, direction)
                && self.compute_distance(outside, self, pixels[0]) > COLOR_TOLERANCE
                && let Some(next) = self.get_adjacent(outside, direction)
                && [outside, next].iter().all(|&i| self.inlier_probabilities[i] >= INLIER_THRESHOLD)
            {
                (count, sum) = (count + 1.0, sum + self.compute_distance(pixel, self, outside));
                let step = self.compute_distance(outside, self, next);
                outer_count += f32::from(step > COLOR_TOLERANCE);
                outer_sum += step;
            }
        }
        let is_clipped = (self.values[pixels[0]] - 0.5).abs() >= 0.5 - COLOR_TOLERANCE;
        let min_ratio = if is_clipped { MIN_CLIPPED_STEP_RATIO } else { MIN_STEP_RATIO };
        let outer_step = outer_sum / f32::max(outer_count, 1.0);
        count >= MIN_BOUNDARY_LENGTH && sum / count > MIN_STEP.max(min_ratio * outer_step)
    }

    /// The fraction of the pairs of consecutive inliers that are equal.
    fn measure_flat_fraction(&self) -> f32 {
        let (mut equal_count, mut count) = (0, 0);
        let probabilities = self.inlier_probabilities.windows(2).take(self.shape.pixels());
        for (x, p) in self.values.windows(2).zip(probabilities) {
            let are_inliers = (p[0] >= INLIER_THRESHOLD) & (p[1] >= INLIER_THRESHOLD);
            equal_count += usize::from(are_inliers & ((x[0] - x[1]).abs() <= COLOR_TOLERANCE));
            count += usize::from(are_inliers);
        }
        equal_count as f32 / count.max(1) as f32
    }
}
