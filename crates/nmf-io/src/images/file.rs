//! One image file of any format: decoding it upright, and encoding new pixels in the same way.

use super::picture::Picture;
use super::raster::Raster;
use super::tiff::{self, TiffFile};
use crate::error::{ErrorKind, Result};
use crate::random_access::RandomAccessFile;

pub(super) enum ImageFile {
    Tiff(TiffFile),
    Picture(Picture),
}

impl ImageFile {
    pub(super) fn decode(file: RandomAccessFile) -> Result<(Self, Raster), ErrorKind> {
        let (image_file, mut raster) = if tiff::has_signature(&file.bytes) {
            let tiff = TiffFile::open(file)?;
            let raster = tiff.decode()?;
            (Self::Tiff(tiff), raster)
        } else {
            let (picture, raster) = Picture::decode(file.bytes)?;
            (Self::Picture(picture), raster)
        };
        raster.apply_orientation(image_file.orientation());
        Ok((image_file, raster))
    }

    /// The bytes of a file with this one's format and metadata, and the pixels of `raster`.
    pub(super) fn encode(&self, mut raster: Raster) -> Result<Vec<u8>, ErrorKind> {
        raster.revert_orientation(self.orientation());
        match self {
            Self::Tiff(tiff) => tiff.encode(&raster),
            Self::Picture(picture) => picture.encode(&raster),
        }
    }

    fn orientation(&self) -> u8 {
        match self {
            Self::Tiff(tiff) => tiff.orientation(),
            Self::Picture(picture) => picture.orientation,
        }
    }
}
