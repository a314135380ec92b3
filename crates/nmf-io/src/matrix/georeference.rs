//! The position of a TIFF scene on the ground.

/// The GeoTIFF tags of a scene, which are copied to its maps. A plain TIFF has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Georeference {
    pub(crate) fields: Vec<TiffField>,
}

/// One entry of a TIFF directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TiffField {
    pub(crate) tag: u16,
    pub(crate) field_type: u16,
    /// In native byte order.
    pub(crate) bytes: Vec<u8>,
}
