//! `--library`: reference spectra that name the endmembers.

use std::path::{Path, PathBuf};

use nmf_io::{LabelledMatrix, ReadOptions};
use nmfkit::bands::parse_wavelengths;
use nmfkit::{Identification, LibraryMatch, SpectralLibrary, UnmixModel};

use crate::error::{CliError, Result};
use crate::job::{Job, get_label};

/// A library that can be compared with a scene.
pub(super) struct Library {
    path: PathBuf,
    spectra: SpectralLibrary,
    scene_wavelengths: Option<Vec<f64>>,
}

impl Library {
    /// Reads and checks the library before the scene is unmixed, so that a mismatch costs no time.
    pub(super) fn read(job: &mut Job, path: &Path, cube: &LabelledMatrix) -> Result<Self> {
        let band_count = cube.shape()[1];
        let table = orient_library(nmf_io::read(path, &ReadOptions::default())?, band_count);
        job.log_input(path, &table, &table.account);
        let get_name = |index: usize| match table.samples.labels {
            Some(_) => get_label(&table.samples, index),
            None => format!("spectrum_{}", index + 1),
        };
        let names = (0..table.shape()[0]).map(get_name).collect();
        let [wavelengths, scene_wavelengths] =
            [&table, cube].map(|matrix| parse_wavelengths(matrix.features.labels.as_deref()));
        let spectra = SpectralLibrary::new(table.to_columns(), names, wavelengths)
            .and_then(|spectra| {
                spectra.check_bands(band_count, scene_wavelengths.as_deref()).map(|()| spectra)
            })
            .map_err(|cause| CliError::from_path(path, cause))?;
        Ok(Self { path: path.to_owned(), spectra, scene_wavelengths })
    }

    pub(super) fn identify(&self, model: &UnmixModel) -> Result<Identification> {
        let identification = self.spectra.identify(model, self.scene_wavelengths.as_deref());
        identification.map_err(|cause| CliError::from_path(&self.path, cause))
    }
}

/// `table` with a spectrum in each row. Its bands are along the axis that has wavelengths or, if
/// neither has, as many positions as the scene has bands.
fn orient_library(table: LabelledMatrix, band_count: usize) -> LabelledMatrix {
    let [rows, columns] = table.shape();
    let has_bands_in_rows = match [&table.samples, &table.features]
        .map(|axis| parse_wavelengths(axis.labels.as_deref()).is_some())
    {
        [_, true] => false,
        [true, false] => true,
        [false, false] => rows == band_count && columns != band_count,
    };
    if has_bands_in_rows { table.transposed() } else { table }
}

/// Writes matches.csv, and lists the matches in the report and on the terminal.
pub(super) fn write_matches(job: &mut Job, identification: &Identification) -> Result<()> {
    let mut rows = Vec::new();
    for (name, matches) in identification.names.iter().zip(&identification.matches) {
        let LibraryMatch { name: nearest, angle, .. } = &matches[0];
        job.print_status(format_args!("{name}: {angle:.1}° from the library's {nearest}"));
        rows.extend(matches.iter().map(|found| {
            let (angle, count) = (format!("{:.2}", found.angle), found.band_count.to_string());
            vec![name.clone(), found.name.clone(), angle, count, found.is_accepted.to_string()]
        }));
    }
    let header = ["endmember", "spectrum", "angle", "bands", "accepted"].map(String::from).to_vec();
    let records = std::iter::once(header).chain(rows.clone());
    job.output.write("matches.csv", |path| nmf_io::table::write_records(path, records))?;
    let caption = "The nearest spectrum of the library names an endmember if the scene's variability \
                   explains their angle, and no other match is comparably close. Otherwise the \
                   endmember is unidentified: the library lacks it or has several similar spectra, \
                   or the two are not both reflectance.";
    let header =
        ["Endmember", "Library spectrum", "Angle in degrees", "Bands compared", "Accepted"];
    job.report.add_section("Library matches", caption).add_table(&header, rows.into_iter());
    job.record("matches", &identification.matches);
    Ok(())
}
