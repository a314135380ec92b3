//! GeoTIFF's georeferencing, and the tags in which GDAL stores no-data values and band metadata.

use std::collections::HashMap;

use quick_xml::escape::{escape, unescape};
use quick_xml::events::Event;
use tiff::decoder::IfdDecoder;

use super::page::{read_field, read_text};
use crate::cube::NoData;
use crate::error::{ErrorKind, Result};
use crate::images::raster::RasterMetadata;
use crate::matrix::Georeference;
use crate::note::Note;
use crate::text::format_excerpt;
use crate::values::Dtype;

pub(super) const METADATA_TAG: u16 = 42112;
pub(super) const NO_DATA_TAG: u16 = 42113;
/// The pixel scale, tie points, transformation, the three tags of GeoKeys, and RPC coefficients.
const GEOREFERENCE_TAGS: [u16; 7] = [33550, 33922, 34264, 34735, 34736, 34737, 50844];

/// Values by band index and by name in lower case.
type BandItems = HashMap<(usize, String), String>;

pub(super) fn read_metadata(
    tags: &mut IfdDecoder,
    band_count: usize,
    dtype: Dtype,
) -> Result<RasterMetadata, ErrorKind> {
    let mut metadata = RasterMetadata::new(band_count);
    let fields = GEOREFERENCE_TAGS.iter().filter_map(|&tag| read_field(tags, tag).transpose());
    metadata.georeference = Some(Georeference { fields: fields.collect::<Result<_, _>>()? });
    let create_error = |location: &str, text: &str| {
        ErrorKind::malformed(location, format!("{} is not a number", format_excerpt(text)))
    };
    let value = read_text(tags, NO_DATA_TAG)?;
    if !value.trim().is_empty() {
        metadata.scaling.no_data =
            NoData::parse(&value, dtype).ok_or_else(|| create_error("GDAL_NODATA", &value))?;
        metadata.notes.push(Note::NoDataValue { value });
    }
    let items = parse_band_items(&read_text(tags, METADATA_TAG)?)
        .map_err(|cause| ErrorKind::malformed("GDAL_METADATA", cause))?;
    let get_item = |band: usize, name: &str| items.get(&(band, name.to_owned()));
    let parse_item = |band, name, default: f64| {
        get_item(band, name)
            .map_or(Ok(default), |text| text.parse().map_err(|_| create_error(name, text)))
    };
    for band in &mut metadata.scaling.bands {
        band.gain = parse_item(band.index, "scale", 1.0)?;
        band.offset = parse_item(band.index, "offset", 0.0)?;
    }
    if metadata.scaling.is_scaled() {
        metadata.notes.push(Note::Scaled { keys: vec!["scale and offset of each band"] });
    }
    let list_items = |name| (0..band_count).map(|band| get_item(band, name).cloned()).collect();
    metadata.band_labels = ["wavelength", "description"].into_iter().find_map(list_items);
    Ok(metadata)
}

/// The `Item` elements that have a `sample` attribute.
fn parse_band_items(xml: &str) -> Result<BandItems, quick_xml::Error> {
    let (mut reader, mut items) = (quick_xml::Reader::from_str(xml), BandItems::new());
    loop {
        match reader.read_event()? {
            Event::Start(element) if element.name().0 == "Item" => {
                let text = reader.read_text(element.name())?;
                let band = element.try_get_attribute("sample")?;
                if let Some(band) = band.and_then(|band| band.value.parse().ok())
                    && let Some(name) = element.try_get_attribute("name")?
                {
                    // GDAL escapes a value, and then the document that holds it.
                    let text = unescape(&text)?;
                    let value = unescape(&text).unwrap_or(text.clone()).trim().to_owned();
                    items.insert((band, name.value.to_lowercase()), value);
                }
            }
            Event::Eof => return Ok(items),
            _ => {}
        }
    }
}

/// The value of [`METADATA_TAG`] that names each band.
pub(super) fn format_band_names(names: &[String]) -> String {
    let format_item = |(band, name): (usize, &String)| {
        let name = escape(escape(name.replace(char::is_control, " ")));
        format!(r#"<Item name="DESCRIPTION" sample="{band}" role="description">{name}</Item>"#)
    };
    let items: String = names.iter().enumerate().map(format_item).collect();
    format!("<GDALMetadata>{items}</GDALMetadata>")
}
