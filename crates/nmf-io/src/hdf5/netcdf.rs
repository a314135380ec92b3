//! Any data set, read by netCDF's CF conventions where it has their attributes: fill values, a
//! scale and an offset, and coordinates along its dimensions.

use super::Layout;
use super::file::{Attributes, Hdf5File};
use super::labels::accept_labels;
use super::node::{Node, NodeKind};
use crate::array::{Array, Order, count_elements};
use crate::cube::{Cube, NoData, Scaling};
use crate::error::{ErrorKind, Result};
use crate::matrix::LabelledMatrix;
use crate::note::{Account, Note};
use crate::values::{Dtype, Endian, Values};
use crate::variable::{Variable, annotate_axes, select_entry};

pub(super) const LAYOUT: Layout = Layout { list, select, read, can_defer_dense: false };

/// Names of the variable that labels the bands, in lower case and without a plural `s`.
const WAVELENGTH_NAMES: [&str; 5] = ["wavelength", "wvl", "wl", "wavenumber", "lambda"];
/// Names of a dimension of an image, in the same form.
const SPATIAL_NAMES: [&str; 14] = [
    "x",
    "y",
    "lat",
    "lon",
    "latitude",
    "longitude",
    "row",
    "col",
    "column",
    "line",
    "downtrack",
    "crosstrack",
    "northing",
    "easting",
];
/// EMIT's flag for each band, which is 0 where the atmosphere absorbs.
const GOOD_BANDS_NAME: &str = "good_wavelength";
/// The start of the `NAME` attribute of a dimension that has no coordinates.
const PLACEHOLDER_NAME: &str = "This is a netCDF dimension but not a netCDF variable";

fn list(file: &Hdf5File) -> Result<Vec<Node>, ErrorKind> {
    file.list_nodes(&|path| file.describe(path), &|_| true)
}

/// A cube takes precedence over the matrices beside it, such as its latitudes.
fn select(nodes: &[Node], name: Option<&str>) -> Result<usize, ErrorKind> {
    let shapes: Vec<_> = nodes.iter().map(Node::get_numeric_shape).collect();
    select_entry(nodes.iter().map(Node::to_entry).collect(), &shapes, name, 3)
}

fn read(file: &Hdf5File, nodes: &[Node], index: usize) -> Result<LabelledMatrix, ErrorKind> {
    let node = &nodes[index];
    let mut matrix = match node.kind {
        NodeKind::Dense(_) => DenseReader::new(file, nodes, node).read()?,
        _ => file.read_matrix(node)?,
    };
    matrix.account.notes.insert(0, Note::Variable { name: node.path.clone() });
    let is_list = |other: &&Node| {
        other.kind == NodeKind::Text && matrix.shape().iter().any(|&length| other.shape == [length])
    };
    let read_list = |other: &Node| {
        Some(Variable { name: other.path.clone(), value: file.read_node(other).ok()? })
    };
    let lists: Vec<_> = nodes.iter().filter(is_list).filter_map(read_list).collect();
    Ok(annotate_axes(matrix, &lists))
}

struct DenseReader<'a> {
    file: &'a Hdf5File,
    nodes: &'a [Node],
    node: &'a Node,
    attributes: Attributes,
    /// The length and the netCDF dimension of each axis. Leading axes of length one are dropped
    /// while there are more than three.
    axes: Vec<(usize, Option<&'a Node>)>,
}

impl<'a> DenseReader<'a> {
    fn new(file: &'a Hdf5File, nodes: &'a [Node], node: &'a Node) -> Self {
        let attributes = file.read_attributes(&node.path);
        let ids = attributes.get("_Netcdf4Coordinates").and_then(|ids| ids.to_i64s());
        let to_axis = |(axis, &length): (usize, &usize)| {
            let has_id = |other: &&Node, id: i64| {
                let attributes = file.read_attributes(&other.path);
                attributes.get("_Netcdf4Dimid").and_then(|id| id.as_i64()) == Some(id)
                    && attributes.contains_key("NAME")
            };
            let find_dimension =
                |&id| nodes.iter().find(|other| other.shape.len() == 1 && has_id(other, id));
            (length, ids.as_ref().and_then(|ids| ids.get(axis)).and_then(find_dimension))
        };
        let mut axes: Vec<_> = node.shape.iter().enumerate().map(to_axis).collect();
        while axes.len() > 3 && axes[0].0 == 1 {
            axes.remove(0);
        }
        Self { file, nodes, node, attributes, axes }
    }

    fn read(&self) -> Result<LabelledMatrix, ErrorKind> {
        let mut values = self.file.read_values(&self.node.path)?;
        if self.attributes.get("_Unsigned").and_then(|flag| flag.as_str()) == Some("true")
            && let Some(dtype) = Dtype::find_integer(values.dtype().size(), false)
            && !values.dtype().is_float()
        {
            values = Values::decode(values.bytes().clone(), dtype, Endian::NATIVE);
        }
        let shape: Vec<_> = self.axes.iter().map(|axis| axis.0).collect();
        if values.is_empty() || shape.is_empty() || shape.len() > 3 {
            return LabelledMatrix::from_array(Array::new(&shape, Order::RowMajor, values)?);
        }
        let mut account = Account::default();
        let (band_axis, order) = match shape.len() {
            3 if self.has_bands_first() => (Some(0), Order::ColumnMajor),
            1 => (None, Order::RowMajor),
            axis_count => (Some(axis_count - 1), Order::RowMajor),
        };
        account.notes.extend((band_axis == Some(0)).then_some(Note::BandsFirst));
        let band_count = band_axis.map_or(1, |axis| shape[axis]);
        let scaling = self.read_scaling(values.dtype(), band_count, &mut account)?;
        let cube = Cube::from_values(&values, values.len() / band_count, order, scaling);
        let mut matrix = LabelledMatrix::from_cube(cube);
        if let Some(axis) = band_axis {
            let wavelengths = self.find_vector(&WAVELENGTH_NAMES, band_count);
            let labels = wavelengths.filter(|_| shape.len() == 3 || shape[0] != band_count);
            matrix.features.labels = self.read_labels(axis, labels, &mut account);
        }
        match (&shape[..], band_axis) {
            (&[_, height, width], Some(0)) | (&[height, width, _], _) => {
                matrix.set_pixel_grid(height, width)
            }
            _ => matrix.samples.labels = self.read_labels(0, None, &mut account),
        }
        matrix.account.notes.extend(account.notes);
        Ok(matrix)
    }

    /// A vector of `length` numbers that has one of `names`.
    fn find_vector(&self, names: &[&str], length: usize) -> Option<&'a Node> {
        self.nodes.iter().find(|node| {
            has_name(node, names)
                && matches!(node.kind, NodeKind::Dense(_))
                && count_elements(&node.shape) == length as u128
                && !self.is_placeholder(node)
        })
    }

    fn is_placeholder(&self, node: &Node) -> bool {
        let attributes = self.file.read_attributes(&node.path);
        attributes
            .get("NAME")
            .and_then(|name| name.as_str())
            .is_some_and(|name| name.starts_with(PLACEHOLDER_NAME))
    }

    /// Whether a cube is bands × height × width, by its dimensions or else by its wavelengths.
    fn has_bands_first(&self) -> bool {
        let is_spatial =
            |axis: usize| self.axes[axis].1.is_some_and(|node| has_name(node, &SPATIAL_NAMES));
        let has_wavelengths =
            |axis: usize| self.find_vector(&WAVELENGTH_NAMES, self.axes[axis].0).is_some();
        match is_spatial(0) == is_spatial(2) {
            true => has_wavelengths(0) && !has_wavelengths(2),
            false => is_spatial(2),
        }
    }

    /// The values of `preferred`, or else the coordinates of an axis.
    fn read_labels(
        &self,
        axis: usize,
        preferred: Option<&Node>,
        account: &mut Account,
    ) -> Option<Vec<String>> {
        let (length, dimension) = self.axes[axis];
        let path = &preferred.or(dimension.filter(|node| !self.is_placeholder(node)))?.path;
        accept_labels(self.file.read_strings(path), length, path, account)
    }

    fn read_scaling(
        &self,
        dtype: Dtype,
        band_count: usize,
        account: &mut Account,
    ) -> Result<Scaling, ErrorKind> {
        let get_numbers =
            |name: &str| self.attributes.get(name).and_then(get_numbers).unwrap_or_default();
        let get = |name: &str| get_numbers(name).first().copied();
        let mut scaling = Scaling::uniform(band_count, 1.0, 0.0);
        for (name, is_gain) in [("scale_factor", true), ("add_offset", false)] {
            let numbers = get_numbers(name);
            if numbers.len() > 1 && numbers.len() != band_count {
                let cause = format!("{} values for {band_count} bands", numbers.len());
                return Err(ErrorKind::malformed(name, cause));
            }
            for (band, &number) in scaling.bands.iter_mut().zip(numbers.iter().cycle()) {
                *(if is_gain { &mut band.gain } else { &mut band.offset }) = number;
            }
        }
        if scaling.is_scaled() {
            account.notes.push(Note::Scaled { keys: vec!["scale_factor and add_offset"] });
        }
        let to_stored = |value: Option<f64>| match (value, dtype) {
            (None, _) => f64::NAN,
            (Some(value), Dtype::F32) => f64::from(value as f32),
            // Under `_Unsigned`, the attributes are signed too.
            (Some(value), _) if value < 0.0 && self.node.kind != NodeKind::Dense(dtype) => {
                value + f64::exp2(8.0 * dtype.size() as f64)
            }
            (Some(value), _) => value,
        };
        let is_netcdf = self.attributes.contains_key("_Netcdf4Coordinates")
            || self.file.read_attributes("").contains_key("_NCProperties");
        let fill =
            to_stored(get("_FillValue").or(get_default_fill(self.node.kind).filter(|_| is_netcdf)));
        let range = get_numbers("valid_range");
        let valid = [
            range.first().copied().or(get("valid_min")),
            range.get(1).copied().or(get("valid_max")),
        ];
        scaling.no_data = NoData {
            fill: [fill; 2],
            missing_value: to_stored(get("missing_value")),
            valid: valid.map(to_stored),
        };
        let declared = ["_FillValue", "missing_value"].into_iter().filter_map(get);
        account.add_distinct(
            declared
                .filter(|value| !value.is_nan())
                .map(|value| Note::NoDataValue { value: format!("{value:?}") }),
        );
        if let Some(flags) = self.find_vector(&[GOOD_BANDS_NAME], band_count) {
            let flags = self.file.read_values(&flags.path)?;
            let bad_bands = scaling.bands.iter_mut().filter(|band| flags.get(band.index) == 0.0);
            let count = bad_bands.map(|band| band.gain = f64::NAN).count();
            account.notes.extend((count > 0).then_some(Note::MissingBands { count }));
        }
        Ok(scaling)
    }
}

/// The values of a float or integer attribute.
fn get_numbers(attribute: &hdf5_pure::AttrValue) -> Option<Vec<f64>> {
    let convert_signed =
        || Some(attribute.to_i64s()?.into_iter().map(|value| value as f64).collect());
    let convert_unsigned =
        || Some(attribute.to_u64s()?.into_iter().map(|value| value as f64).collect());
    attribute.to_f64s().or_else(convert_signed).or_else(convert_unsigned)
}

fn has_name(node: &Node, names: &[&str]) -> bool {
    let name = node.path.rsplit('/').next().unwrap_or_default().to_lowercase();
    names.contains(&name.trim_end_matches('s'))
}

/// What netCDF stores where a variable without `_FillValue` was not written. Bytes have none.
fn get_default_fill(kind: NodeKind) -> Option<f64> {
    let NodeKind::Dense(dtype) = kind else { return None };
    Some(match dtype {
        Dtype::U8 | Dtype::I8 => return None,
        Dtype::U16 => u16::MAX.into(),
        Dtype::I16 => (-i16::MAX).into(),
        Dtype::U32 => u32::MAX.into(),
        Dtype::I32 => (-i32::MAX).into(),
        Dtype::U64 => u64::MAX as f64,
        Dtype::I64 => i64::MIN as f64,
        Dtype::F32 | Dtype::F64 => 9.969_209_968_386_869e36,
    })
}
