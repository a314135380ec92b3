//! Independent writers for the formats that the crate only reads.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use nmf_io::Element;

pub(crate) fn gzip(contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(contents.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn to_bytes<E: Element>(values: &[E], big_endian: bool) -> Vec<u8> {
    let mut bytes = bytemuck::cast_slice(values).to_vec();
    if big_endian != cfg!(target_endian = "big") {
        bytes.chunks_mut(size_of::<E>()).for_each(<[u8]>::reverse);
    }
    bytes
}

pub(crate) fn encode_npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let fortran = if fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

pub(crate) fn encode_npy_vector(values: &[i64]) -> Vec<u8> {
    encode_npy("<i8", false, &format!("{},", values.len()), &to_bytes(values, false))
}

pub(crate) fn encode_npz(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        archive
            .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub(crate) fn encode_sparse_npz(
    layout: &str,
    shape: [i64; 2],
    members: &[(&str, Vec<u8>)],
) -> Vec<u8> {
    let metadata = [
        ("format", encode_npy("|S3", false, "", layout.as_bytes())),
        ("shape", encode_npy_vector(&shape)),
    ];
    encode_npz(&[&metadata[..], members].concat())
}

/// Offsets, indices and values of the non-zero entries of `dense`, in lines of `length`.
pub(crate) fn compress(dense: &[f64], length: usize) -> (Vec<i64>, Vec<i64>, Vec<f64>) {
    let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for line in dense.chunks(length) {
        for (index, &value) in line.iter().enumerate().filter(|entry| *entry.1 != 0.0) {
            indices.push(index as i64);
            values.push(value);
        }
        offsets.push(values.len() as i64);
    }
    (offsets, indices, values)
}

#[derive(Clone, Copy, Default)]
pub(crate) struct MatWriter {
    pub(crate) big_endian: bool,
    pub(crate) compressed: bool,
}

impl MatWriter {
    pub(crate) fn file(self, variables: &[Vec<u8>]) -> Vec<u8> {
        let mut file = format!("{:124}", "MATLAB 5.0 MAT-file").into_bytes();
        file.extend(to_bytes(&[0x0100u16, u16::from_be_bytes(*b"MI")], self.big_endian));
        for variable in variables {
            if self.compressed {
                let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(variable).unwrap();
                let compressed = encoder.finish().unwrap();
                file.extend(to_bytes(&[15, compressed.len() as u32], self.big_endian));
                file.extend(compressed);
            } else {
                file.extend(variable);
            }
        }
        file
    }

    fn encode_element<E: Element>(self, tag: u32, values: &[E]) -> Vec<u8> {
        let mut bytes = to_bytes(&[tag, size_of_val(values) as u32], self.big_endian);
        bytes.extend(to_bytes(values, self.big_endian));
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes
    }

    fn encode_array(
        self,
        class: u32,
        name: &str,
        shape: &[usize],
        contents: &[Vec<u8>],
    ) -> Vec<u8> {
        let shape: Vec<_> = shape.iter().map(|&length| length as i32).collect();
        let header = [
            self.encode_element(6, &[class, 0]),
            self.encode_element(5, &shape),
            self.encode_element(1, name.as_bytes()),
        ];
        self.encode_element(14, &[header.concat(), contents.concat()].concat())
    }

    pub(crate) fn encode_dense(self, name: &str, shape: &[usize], column_major: &[f64]) -> Vec<u8> {
        self.encode_array(6, name, shape, &[self.encode_element(9, column_major)])
    }

    pub(crate) fn encode_sparse(
        self,
        name: &str,
        shape: &[usize],
        column_major: &[f64],
    ) -> Vec<u8> {
        let (offsets, indices, values) = compress(column_major, shape[0]);
        let list = |list: Vec<i64>| {
            self.encode_element(5, &list.iter().map(|&index| index as i32).collect::<Vec<_>>())
        };
        self.encode_array(
            5,
            name,
            shape,
            &[list(indices), list(offsets), self.encode_element(9, &values)],
        )
    }

    pub(crate) fn encode_strings(self, name: &str, strings: &[&str]) -> Vec<u8> {
        let cell = |text: &&str| {
            let units: Vec<_> = text.encode_utf16().collect();
            self.encode_array(4, "", &[1, units.len()], &[self.encode_element(4, &units)])
        };
        self.encode_array(
            1,
            name,
            &[strings.len(), 1],
            &strings.iter().map(cell).collect::<Vec<_>>(),
        )
    }

    /// A structure with one field, called `x`.
    pub(crate) fn encode_structure(self, name: &str, field: Vec<u8>) -> Vec<u8> {
        self.encode_array(
            2,
            name,
            &[1, 1],
            &[self.encode_element(5, &[2]), self.encode_element(1, b"x\0"), field],
        )
    }
}

/// An h5ad file with a dense `X`, the same numbers as the sparse layer `counts`, and a wider `raw`.
pub(crate) fn encode_h5ad(cells: usize, x: &[f64]) -> Vec<u8> {
    use hdf5_pure::AttrValue;
    let genes = x.len() / cells;
    let mut file = hdf5_pure::FileBuilder::new();
    macro_rules! frame {
        ($parent:expr, $name:expr, $prefix:expr, $count:expr) => {{
            let names: Vec<_> = (0..$count).map(|index| format!("{}{index}", $prefix)).collect();
            let mut group = $parent.create_group($name);
            group.set_attr("_index", AttrValue::String("names".into()));
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            group.create_dataset("names").with_vlen_strings(&names);
            $parent.add_group(group.finish());
        }};
    }
    file.create_dataset("X").with_f64_data(x).with_shape(&[cells as u64, genes as u64]);
    frame!(file, "obs", "cell", cells);
    frame!(file, "var", "gene", genes);

    let (offsets, indices, values) = compress(x, genes);
    let mut layers = file.create_group("layers");
    let mut counts = layers.create_group("counts");
    counts.set_attr("encoding-type", AttrValue::String("csr_matrix".into()));
    counts.set_attr("shape", AttrValue::I64Array(vec![cells as i64, genes as i64]));
    counts.create_dataset("indptr").with_i64_data(&offsets);
    counts.create_dataset("indices").with_i64_data(&indices);
    counts.create_dataset("data").with_f64_data(&values);
    layers.add_group(counts.finish());
    file.add_group(layers.finish());

    let mut raw = file.create_group("raw");
    let ones = vec![1.0; cells * (genes + 1)];
    raw.create_dataset("X").with_f32_data(&ones).with_shape(&[cells as u64, genes as u64 + 1]);
    frame!(raw, "var", "raw", genes + 1);
    file.add_group(raw.finish());
    file.finish().unwrap()
}

pub(crate) fn encode_tiff(image: &image::DynamicImage) -> Vec<u8> {
    use image::DynamicImage::*;
    use tiff::encoder::{TiffEncoder, colortype};
    let (mut file, width, height) =
        (std::io::Cursor::new(Vec::new()), image.width(), image.height());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    match image {
        ImageLuma16(pixels) => {
            encoder.write_image::<colortype::Gray16>(width, height, pixels).unwrap()
        }
        ImageRgb8(pixels) => encoder.write_image::<colortype::RGB8>(width, height, pixels).unwrap(),
        _ => {
            let mut page = encoder.new_image::<colortype::RGB16>(width, height).unwrap();
            page.extra_samples(&[tiff::tags::ExtraSamples::UnassociatedAlpha]).unwrap();
            page.write_data(&image.to_rgba16()).unwrap();
        }
    }
    file.into_inner()
}
