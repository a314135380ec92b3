use std::io::Cursor;

use nmf_io::{Grid, Order, images};
use tiff::decoder::Decoder;
use tiff::encoder::{Compression, TiffEncoder, colortype};
use tiff::tags::Tag;

use crate::{
    TestDirectory, assert_error_contains, assert_note_contains, format_values, get_labels,
    get_values, read,
};

const PIXEL_SCALE: [f64; 3] = [30.0, 30.0, 0.0];

#[derive(Clone)]
enum Field {
    Numbers(Vec<u32>),
    Doubles(Vec<f64>),
    Text(String),
}

fn number(tag: u16, value: u32) -> (u16, Field) {
    (tag, Field::Numbers(vec![value]))
}

fn text(tag: u16, value: &str) -> (u16, Field) {
    (tag, Field::Text(value.into()))
}

/// One page: its uncompressed strips or tiles, and the fields that override a 3 × 2 `uint8` image's.
#[derive(Clone)]
struct Page(Vec<Vec<u8>>, Vec<(u16, Field)>);

fn encode_pages(pages: &[Page]) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    for Page(chunks, fields) in pages {
        let mut directory = encoder.image_directory().unwrap();
        let offsets =
            chunks.iter().map(|chunk| directory.write_data(&chunk[..]).unwrap() as u32).collect();
        let sizes = chunks.iter().map(|chunk| chunk.len() as u32).collect();
        let tags = if fields.iter().any(|field| field.0 == 322) { [324, 325] } else { [273, 279] };
        let defaults = [
            number(256, 3),
            number(257, 2),
            number(258, 8),
            number(262, 1),
            (tags[0], Field::Numbers(offsets)),
            (tags[1], Field::Numbers(sizes)),
        ];
        for (tag, field) in defaults.iter().chain(fields) {
            let tag = Tag::from_u16_exhaustive(*tag);
            match field {
                Field::Numbers(numbers) if tag == Tag::ExtraSamples => {
                    directory.write_tag(tag, numbers[0] as u16)
                }
                Field::Numbers(numbers) => directory.write_tag(tag, &numbers[..]),
                Field::Doubles(numbers) => directory.write_tag(tag, &numbers[..]),
                Field::Text(text) => directory.write_tag(tag, text.as_str()),
            }
            .unwrap();
        }
        directory.finish().unwrap();
    }
    file.into_inner()
}

fn count_to(end: u8) -> Vec<f64> {
    (0..end).map(f64::from).collect()
}

#[test]
fn every_layout_of_four_bands_gives_the_same_cube() {
    let interleaved: Vec<u8> = (0..24).collect();
    let planes = (0..4).map(|band| interleaved[band..].iter().step_by(4).copied().collect());
    let pad_tile = |plane: Vec<u8>| {
        let mut tile = vec![99; 256];
        plane
            .chunks(3)
            .enumerate()
            .for_each(|(row, values)| tile[16 * row..][..3].copy_from_slice(values));
        tile
    };
    let (bands, planar) = (number(277, 4), number(284, 2));
    for page in [
        Page(vec![interleaved.clone()], vec![bands.clone()]),
        Page(vec![interleaved.clone()], vec![bands.clone(), number(262, 2), number(338, 0)]),
        Page(vec![interleaved.clone()], vec![bands.clone(), number(262, 2), number(338, 2)]),
        Page(interleaved.chunks(12).map(Vec::from).collect(), vec![bands.clone(), number(278, 1)]),
        Page(planes.clone().collect(), vec![bands.clone(), planar.clone()]),
        Page(planes.map(pad_tile).collect(), vec![bands, planar, number(322, 16), number(323, 16)]),
    ] {
        let cube = read("a.tif", encode_pages(&[page])).unwrap();
        assert_eq!((cube.shape(), get_values(&cube)), ([6, 4], count_to(24)));
        assert_eq!(cube.samples.grid.map(|grid| (grid.height, grid.width)), Some((2, 3)));
    }
}

#[test]
fn compressed_bigtiff_stack_of_floats_round_trips() {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new_big(&mut file).unwrap().with_compression(Compression::Lzw);
    for page in [[-1.5, 2.0], [3.0, 1e20]] {
        encoder.write_image::<colortype::Gray32Float>(2, 1, &page).unwrap();
    }
    let (directory, output) = (TestDirectory::new(), TestDirectory::new());
    let stack = images::read(directory.write("a.tif", file.into_inner()).path("a.tif")).unwrap();
    assert_eq!(stack.pixels().values().to_vec::<f32>(), [-1.5, 2.0, 3.0, 1e20]);
    stack.write(output.path(""), &[-1.5f32, 0.25, 3.0, -7.0]).unwrap();
    assert_eq!(get_values(&output.read("a.tif").unwrap()), [-1.5, 0.25, 3.0, -7.0]);
}

#[test]
fn palette_signed_and_packed_samples_give_their_stored_values() {
    for (bytes, fields, expected) in [
        (vec![0, 1, 2, 3, 4, 255], vec![number(262, 3), number(259, 32773)], None),
        (vec![0, 1, 2, 3, 4, 255], vec![number(339, 2)], Some([0.0, 1.0, 2.0, 3.0, 4.0, -1.0])),
        (vec![0x12, 0x30, 0x45, 0xf0], vec![number(258, 4)], Some([1.0, 2.0, 3.0, 4.0, 5.0, 15.0])),
        (
            vec![0xa0, 0x60],
            vec![number(258, 1), number(262, 0)],
            Some([1.0, 0.0, 1.0, 0.0, 1.0, 1.0]),
        ),
    ] {
        // PackBits stores a literal run of six bytes after the count 5.
        let strip = if expected.is_none() { [&[5], &bytes[..]].concat() } else { bytes };
        let expected = expected.unwrap_or([0.0, 1.0, 2.0, 3.0, 4.0, 255.0]);
        let (directory, output) = (TestDirectory::new(), TestDirectory::new());
        directory.write("a.tif", encode_pages(&[Page(vec![strip], fields)]));
        assert_eq!(get_values(&directory.read("a.tif").unwrap()), expected);

        let reversed: Vec<_> = expected.into_iter().rev().collect();
        images::read(directory.path("")).unwrap().write(output.path(""), &reversed).unwrap();
        assert_eq!(get_values(&output.read("a.tif").unwrap()), reversed);
    }
}

#[test]
fn imagej_stack_with_one_directory_has_every_frame_and_keeps_its_metadata() {
    let description = "ImageJ=1.54\nimages=4\nchannels=2\nframes=2\nunit=um\n";
    let page =
        Page(vec![(0..24).collect()], vec![number(279, 6), text(270, description), number(296, 3)]);
    let (directory, output) = (TestDirectory::new(), TestDirectory::new());
    let stack = images::read(directory.write("a.tif", encode_pages(&[page])).path("")).unwrap();
    assert_eq!((stack.count(), stack.pixels().values().to_vec()), (4, count_to(24)));

    stack.write(output.path(""), &[7u8; 24]).unwrap();
    assert_eq!(get_values(&output.read("a.tif").unwrap()), [7.0; 24]);
    let mut decoder = Decoder::new(std::fs::File::open(output.path("a.tif")).unwrap()).unwrap();
    assert_eq!(decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap(), description);
    assert_eq!(decoder.get_tag_u32(Tag::ResolutionUnit).unwrap(), 3);
}

#[test]
fn thumbnail_is_reported_and_other_sizes_are_rejected() {
    let frame = Page(vec![(0..6).collect()], vec![]);
    let thumbnail = Page(vec![vec![9]], vec![number(256, 1), number(257, 1)]);
    let matrix = read("a.tif", encode_pages(&[thumbnail, frame.clone(), frame.clone()])).unwrap();
    assert_eq!(matrix.shape(), [2, 6]);
    assert_note_contains(&matrix, "page 1 (1 × 1");

    let cropped = Page(vec![vec![9; 4]], vec![number(256, 2)]);
    assert_error_contains(
        read("a.tif", encode_pages(&[frame, cropped])),
        &["page 2 is 2 × 2", "page 1 is 3 × 2"],
    );
}

fn create_scene() -> Page {
    let metadata = r#"<GDALMetadata><Item name="SCALE" sample="1" role="scale">0.5</Item>
        <Item name="OFFSET" sample="1" role="offset">1</Item>
        <Item name="DESCRIPTION" sample="0" role="description">red</Item>
        <Item name="DESCRIPTION" sample="1" role="description">a &amp;lt; b</Item></GDALMetadata>"#;
    let fields = vec![
        number(257, 1),
        number(277, 2),
        text(42112, metadata),
        text(42113, "3"),
        (33550, Field::Doubles(PIXEL_SCALE.into())),
    ];
    Page(vec![(0..6).collect()], fields)
}

#[test]
fn geotiff_is_scaled_masked_and_labeled() {
    let cube = read("a.tif", encode_pages(&[create_scene()])).unwrap();
    assert_eq!(format_values(&cube), "[0.0, 1.5, 2.0, NaN, 4.0, 3.5]");
    assert_eq!(get_labels(&cube.features), ["red", "a < b"]);

    let mask = Page(
        vec![vec![0x60]],
        vec![number(257, 1), number(258, 1), number(254, 4), number(262, 4)],
    );
    let cube = read("a.tif", encode_pages(&[create_scene(), mask])).unwrap();
    assert_eq!(format_values(&cube), "[NaN, NaN, 2.0, NaN, 4.0, 3.5]");
}

#[test]
fn maps_keep_the_georeferencing_of_their_scene() {
    let scene = read("a.tif", encode_pages(&[create_scene()])).unwrap().geotiff.unwrap();
    let (output, names) = (TestDirectory::new(), ["soil & <rock>".to_owned(), "café".to_owned()]);
    let grid = Grid { height: 1, width: 3, channels: 1, order: Order::RowMajor };
    let values = [0.25, 0.75, f64::NAN, f64::NAN, 1.0, 0.0];
    images::write_geotiff(output.path("m.tif"), grid, &names, &values, &scene).unwrap();

    let maps = output.read("m.tif").unwrap();
    assert_eq!(
        (format_values(&maps), get_labels(&maps.features)),
        (format!("{values:?}"), names.iter().map(String::as_str).collect())
    );
    let mut decoder = Decoder::new(std::fs::File::open(output.path("m.tif")).unwrap()).unwrap();
    assert_eq!(decoder.get_tag_f64_vec(Tag::ModelPixelScaleTag).unwrap(), PIXEL_SCALE);
}

#[test]
fn unreadable_tiff_names_its_cause() {
    let read_with = |fields| read("a.tif", encode_pages(&[Page(vec![vec![0; 6]], fields)]));
    assert_error_contains(read_with(vec![number(259, 34887)]), &["LERC", "gdal_translate"]);
    assert_error_contains(read_with(vec![number(258, 12)]), &["12-bit"]);
    assert_error_contains(read_with(vec![number(279, 100_000)]), &["truncated"]);
    assert_error_contains(
        read_with(vec![number(256, 2_000_000), number(257, 2_000_000)]),
        &["4000000000000 bytes"],
    );
    assert_error_contains(
        read_with(vec![text(270, "ImageJ=1\nimages=1000000000000")]),
        &["truncated"],
    );
}
