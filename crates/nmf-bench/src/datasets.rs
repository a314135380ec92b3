//! The paths of the data sets, and their description in the report.

use std::path::{Path, PathBuf};

use nmf_core::linalg;
use nmf_data::orl::{self, Faces, PEAK, Source};

use crate::Result;
use crate::experiments::faces::FitCache;

/// The rank of every experiment on faces.
const RANK: usize = 40;

/// The path of a file in the project's `datasets/`.
pub fn get_dataset_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../datasets").join(name)
}

/// The path of a file under the directory that `NMF_DATA` names, if it is there.
pub fn find_public_data(name: &str) -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("NMF_DATA")?).join(name)).filter(|path| path.exists())
}

/// The faces of this run.
#[derive(Debug)]
pub struct Orl {
    /// The clean images and their subjects.
    pub faces: Faces,
    /// The PSNR of their rank-40 SVD, which no rank-40 product can exceed.
    pub max_psnr: f64,
    origin: String,
    pub(crate) fits: FitCache,
}

impl Orl {
    /// Loads `path`, or else the faces that come with the project.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let faces = orl::load(path.map_or_else(|| get_dataset_path("orl"), Path::to_owned))?;
        let discarded: f64 =
            linalg::svd(&faces.pixels)?.values.iter().skip(RANK).map(|s| s * s).sum();
        let max_psnr = 20.0 * (PEAK / (discarded / faces.pixels.len() as f64).sqrt()).log10();
        let origin = path.map_or("datasets/orl".to_owned(), |path| path.display().to_string());
        Ok(Self { faces, max_psnr, origin, fits: FitCache::default() })
    }

    /// A paragraph on which faces these are, and how their scores compare with the paper's.
    pub(crate) fn describe(&self) -> String {
        let Self { faces, max_psnr, origin, .. } = self;
        let (count, subject_count) = (faces.pixels.ncols(), faces.subject_count());
        let version = match faces.source {
            Source::Cropped => {
                "They came at 32 × 32, like the cropped set that the paper used.".into()
            }
            Source::Photographs { width, height } => format!(
                "They are whole {width} × {height} photographs, averaged down to 32 × 32. **Expect a \
                 lower PSNR than the paper's.** Its faces are aligned and cropped, without hair or \
                 background, so the same rank describes them better: their max_psnr is 25.92 dB. \
                 That set cannot be shipped here; if you have it, pass `--orl ORL_32x32.mat`."
            ),
        };
        format!(
            "The faces are from `{origin}`: {count} images of {subject_count} people. No product of rank \
             {RANK} can pass {max_psnr:.2} dB on them, the PSNR of their truncated SVD. {version}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shipped_faces_are_complete() {
        let orl = Orl::load(None).unwrap();
        assert_eq!(orl.faces.subjects, (0..400).map(|image| image / 10).collect::<Vec<_>>());
        assert!((orl.max_psnr - 25.48).abs() < 0.01, "{}", orl.max_psnr);
    }
}
