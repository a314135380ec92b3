//! A stack of images, from image files or from an array, and its output in the same format.

use std::ffi::OsString;
use std::path::Path;

use nmf_io::images::{self, ImageStack};
use nmf_io::{Axis, Dtype, Element, Grid, LabelledMatrix, Order};
use nmfkit::nalgebra::{DMatrix, Scalar};

use crate::arguments::InputArgs;
use crate::error::Result;
use crate::job::Job;

pub(crate) struct ImageInput {
    /// The size of each image. Its pixels are always in row-major order.
    pub(crate) grid: Grid,
    /// The images' names, if they have any.
    pub(crate) images: Axis,
    source: Source,
}

enum Source {
    Files(ImageStack),
    Array { matrix: Box<LabelledMatrix>, shape: Vec<usize>, name: OsString },
}

impl ImageInput {
    pub(crate) fn read(job: &mut Job, path: &Path, input_args: Option<&InputArgs>) -> Result<Self> {
        let options = input_args.map(InputArgs::to_read_options).transpose()?.unwrap_or_default();
        if path.is_dir() || nmf_io::detect_format_name(path, &options)? == "images" {
            return Self::from_files(job, path);
        }
        let matrix = match input_args {
            Some(input_args) => input_args.read(path)?,
            None => nmf_io::read(path, &options)?,
        };
        let [rows, columns] = matrix.shape();
        // A sparse file can be small and still have a shape that exceeds memory.
        nmfkit::check_memory(rows as u128 * columns as u128 * size_of::<f64>() as u128)?;
        let (count, height, width, channels) = match (matrix.features.grid, matrix.samples.grid) {
            (Some(image), _) => (rows, image.height, image.width, image.channels),
            (None, Some(cube)) => (cube.height, cube.width, columns, 1),
            (None, None) => (1, rows, columns, 1),
        };
        let grid = Grid { height, width, channels, order: Order::RowMajor };
        let shape = match (count, channels) {
            (1, 1) if matrix.samples.grid.is_none() => vec![height, width],
            (_, 1) => vec![count, height, width],
            _ => vec![count, height, width, channels],
        };
        job.log_input(
            path,
            format!("{count} images, {width} wide and {height} high, {}", matrix.dtype()),
            &Default::default(),
        );
        let images =
            if matrix.features.grid.is_some() { matrix.samples.clone() } else { Axis::default() };
        let name = path.file_stem().unwrap_or_default().to_owned();
        Ok(Self { grid, images, source: Source::Array { matrix: matrix.into(), shape, name } })
    }

    fn from_files(job: &mut Job, path: &Path) -> Result<Self> {
        let bar = job.create_progress_bar("Reading");
        let files = images::read(path)?;
        drop(bar);
        files.files().for_each(|name| job.output.register_protected_input(&path.join(name)));
        job.log_input(path, "images", &files.account());
        let images::Layout { height, width, channels, .. } = files.layout();
        let images = Axis { labels: Some(files.names()), ..Axis::default() };
        Ok(Self {
            grid: Grid { height, width, channels, order: Order::RowMajor },
            images,
            source: Source::Files(files),
        })
    }

    pub(crate) fn dtype(&self) -> Dtype {
        match &self.source {
            Source::Files(files) => files.pixels().values().dtype(),
            Source::Array { matrix, .. } => matrix.dtype(),
        }
    }

    /// The value of white, where the type of the pixels fixes it.
    pub(crate) fn get_max_value(&self) -> Option<f64> {
        match (&self.source, self.dtype()) {
            (Source::Files(files), _) => files.layout().white.map(f64::from),
            (_, Dtype::U8) => Some(u8::MAX.into()),
            (_, Dtype::U16) => Some(u16::MAX.into()),
            _ => None,
        }
    }

    /// A column for each image, in row-major order.
    pub(crate) fn to_columns<E: Element + Scalar>(&self) -> DMatrix<E> {
        let values = match &self.source {
            Source::Files(files) => files.pixels().values().to_vec(),
            Source::Array { matrix, .. } => {
                let stored = matrix.to_columns::<E>();
                let list_positions = |axis: &Axis, length| {
                    axis.grid
                        .map_or((0..length).collect(), |grid| grid.positions().collect::<Vec<_>>())
                };
                let (rows, columns) = (
                    list_positions(&matrix.features, stored.nrows()),
                    list_positions(&matrix.samples, stored.ncols()),
                );
                columns
                    .iter()
                    .flat_map(|&column| rows.iter().map(move |&row| (row, column)))
                    .map(|index| stored[index])
                    .collect()
            }
        };
        let size = self.grid.height * self.grid.width * self.grid.channels;
        DMatrix::from_vec(size, values.len() / size.max(1), values)
    }

    /// Writes images laid out like [`to_columns`](Self::to_columns) into `directory`.
    pub(crate) fn write<E: Element>(&self, job: &Job, directory: &str, images: &[E]) -> Result<()> {
        job.output.write(directory, |path| match &self.source {
            Source::Files(files) => files.write(path, images),
            Source::Array { shape, name, .. } => {
                std::fs::create_dir(path).map_err(|cause| nmf_io::Error::new(path, cause))?;
                nmf_io::npy::write(
                    path.join(name).with_added_extension("npy"),
                    shape,
                    Order::RowMajor,
                    images,
                )
            }
        })
    }

    /// Writes a mask as an array of images × height × width, and × 3 for color.
    pub(crate) fn write_mask(&self, job: &Job, name: &str, mask: &[bool]) -> Result<()> {
        let Grid { height, width, channels, .. } = self.grid;
        let shape = [mask.len() / (height * width * channels), height, width, channels];
        let mask: Vec<u8> = mask.iter().copied().map(u8::from).collect();
        job.output.write(name, |path| {
            nmf_io::npy::write(
                path,
                &shape[..if channels == 1 { 3 } else { 4 }],
                Order::RowMajor,
                &mask,
            )
        })
    }
}
