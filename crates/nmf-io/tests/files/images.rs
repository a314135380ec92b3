use image::{ColorType, DynamicImage, Rgba, RgbaImage};
use nmf_io::images;

use crate::{TestDirectory, assert_error_contains, assert_note_contains, get_labels, get_values};

fn encode_pgm(width: usize, level: u8) -> Vec<u8> {
    [format!("P5\n# a comment\n{width} 1\n255\n").as_bytes(), &vec![level; width]].concat()
}

fn create_image() -> DynamicImage {
    RgbaImage::from_fn(5, 3, |x, y| Rgba([x as u8 * 50, y as u8 * 100, 7, 200 + x as u8])).into()
}

#[test]
fn nested_directories_are_read_in_natural_order() {
    let directory = TestDirectory::new();
    directory
        .write("s10/1.pgm", encode_pgm(1, 3))
        .write("s2/10.PGM", encode_pgm(1, 2))
        .write("s2/9.pgm", encode_pgm(1, 1));
    directory.write("README", "about").write("s2/._9.pgm", "resource fork");
    let matrix = directory.read("").unwrap();
    assert_eq!(get_labels(&matrix.samples), ["s2/9.pgm", "s2/10.PGM", "s10/1.pgm"]);
    assert_eq!(get_values(&matrix), [1.0, 2.0, 3.0]);
    assert_note_contains(&matrix, "README");
}

#[test]
fn size_mismatch_reports_the_file() {
    let directory = TestDirectory::new();
    directory.write("a.pgm", encode_pgm(2, 0)).write("b.pgm", encode_pgm(3, 0));
    assert_error_contains(directory.read(""), &["b.pgm", "3 × 1", "a.pgm is 2 × 1"]);
}

#[test]
fn write_preserves_names_depth_color_and_alpha() {
    let originals: [(_, DynamicImage); 7] = [
        ("gray.pgm", create_image().into_luma8().into()),
        ("gray.png", create_image().into_luma_alpha16().into()),
        ("gray.tif", create_image().into_luma16().into()),
        ("color.ppm", create_image().into_rgb8().into()),
        ("color.png", create_image()),
        ("color.tiff", create_image().into_rgba16().into()),
        ("photo.jpg", create_image().into_rgb8().into()),
    ];
    let (directory, output) = (TestDirectory::new(), TestDirectory::new());
    originals.iter().for_each(|(name, image)| directory.write_image(name, image));
    let stack = images::read(directory.path("")).unwrap();
    assert_eq!(stack.pixels().shape(), [7, 3, 5, 3]);
    // Inverting twice encodes every file twice, since an unchanged one would be copied.
    let invert = |stack: images::ImageStack, target: &TestDirectory| {
        let levels = stack.pixels().values().to_vec::<f32>();
        stack
            .write(target.path(""), &Vec::from_iter(levels.iter().map(|level| 65535.0 - level)))
            .unwrap();
    };
    let inverted = TestDirectory::new();
    invert(stack, &inverted);
    invert(images::read(inverted.path("")).unwrap(), &output);
    for (name, original) in &originals[..6] {
        if name.contains(".tif") {
            let [actual, expected] = [&output, &directory].map(|side| side.read(name).unwrap());
            assert_eq!(
                (actual.dtype(), get_values(&actual)),
                (expected.dtype(), get_values(&expected))
            );
        } else {
            assert_eq!(&image::open(output.path(name)).unwrap(), original, "{name}");
        }
    }
    assert_eq!(image::open(output.path("photo.jpg")).unwrap().color(), ColorType::Rgb8);
}

#[test]
fn every_page_of_a_tiff_is_an_image() {
    let (directory, output) = (TestDirectory::new(), TestDirectory::new());
    let mut encoder =
        tiff::encoder::TiffEncoder::new(std::fs::File::create(directory.path("z.tif")).unwrap())
            .unwrap();
    for page in [[1, 2], [3, 60_000]] {
        encoder.write_image::<tiff::encoder::colortype::Gray16>(2, 1, &page).unwrap();
    }
    let stack = images::read(directory.path("z.tif")).unwrap();
    assert_eq!(stack.names(), ["z.tif:1", "z.tif:2"]);
    stack.write(output.path(""), &[-5.0, 2.4, 2.6, 1e9]).unwrap();
    assert_eq!(get_values(&output.read("z.tif").unwrap()), [0.0, 2.0, 3.0, 65535.0]);
}

#[test]
fn truncated_image_is_rejected() {
    let directory = TestDirectory::new();
    for name in ["a.jpg", "a.png", "a.ppm", "a.tif"] {
        directory.write_image(name, &create_image().into_rgb8().into());
        let whole = std::fs::read(directory.path(name)).unwrap();
        assert_error_contains(
            directory.write(name, &whole[..whole.len() - 30]).read(name),
            &[name],
        );
    }
}

/// A gray JPEG whose left half is black and whose right half is white, as stored.
fn encode_jpeg(orientation: u8) -> Vec<u8> {
    let image = image::GrayImage::from_fn(16, 8, |x, _| [if x < 8 { 0 } else { 255 }].into());
    let mut file = Vec::new();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new_with_quality(&mut file, 90);
    let exif =
        [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[orientation, 0, 0, 0, 0, 0, 0, 0][..]];
    image::ImageEncoder::set_exif_metadata(&mut encoder, exif.concat()).unwrap();
    encoder.encode_image(&image).unwrap();
    file
}

#[test]
fn exif_orientation_is_applied_and_written_back() {
    for orientation in 1..=8 {
        let (directory, output) = (TestDirectory::new(), TestDirectory::new());
        directory.write("a.jpg", encode_jpeg(orientation));
        let mut expected = image::open(directory.path("a.jpg")).unwrap();
        expected.apply_orientation(image::metadata::Orientation::from_exif(orientation).unwrap());
        let stack = images::read(directory.path("a.jpg")).unwrap();
        assert_eq!(stack.layout().width, expected.width() as usize);
        let levels = stack.pixels().values().to_vec::<u8>();
        assert_eq!(levels, expected.as_bytes());

        let halved: Vec<_> = levels.iter().map(|level| level / 2).collect();
        stack.write(output.path(""), &halved).unwrap();
        assert_eq!(image::open(output.path("a.jpg")).unwrap().width(), 16);
        let written = get_values(&output.read("a.jpg").unwrap());
        assert!(
            written
                .iter()
                .zip(halved)
                .all(|(actual, level)| (actual - f64::from(level)).abs() <= 2.0)
        );
    }
}

#[test]
fn unchanged_file_is_copied() {
    let (directory, output) = (TestDirectory::new(), TestDirectory::new());
    let stack = images::read(directory.write("a.jpg", encode_jpeg(3)).path("")).unwrap();
    stack.write(output.path(""), &stack.pixels().values().to_vec::<f32>()).unwrap();
    assert_eq!(std::fs::read(output.path("a.jpg")).unwrap(), encode_jpeg(3));
}

#[test]
fn pgm_keeps_its_maximum_value() {
    let (directory, output) = (TestDirectory::new(), TestDirectory::new());
    let stack = images::read(directory.write("a.pgm", "P2 3 1 4095 1 2047 7 ").path("")).unwrap();
    let mut levels = stack.pixels().values().to_vec::<u16>();
    levels[2] = u16::MAX;
    stack.write(output.path(""), &levels).unwrap();
    assert_eq!(
        std::fs::read(output.path("a.pgm")).unwrap(),
        b"P5\n3 1\n4095\n\0\x01\x07\xff\x0f\xff"
    );
}

/// A PNG with one more chunk after its header.
fn encode_png_with_chunk(type_and_data: &[u8]) -> Vec<u8> {
    let mut file = std::io::Cursor::new(Vec::new());
    create_image().write_to(&mut file, image::ImageFormat::Png).unwrap();
    let (mut file, mut checksum) = (file.into_inner(), flate2::Crc::new());
    checksum.update(type_and_data);
    let length = (type_and_data.len() as u32 - 4).to_be_bytes();
    file.splice(33..33, [&length, type_and_data, &checksum.sum().to_be_bytes()].concat());
    file
}

#[test]
fn png_keeps_its_resolution() {
    let chunk = b"pHYs\0\0\x2e\x23\0\0\x2e\x23\x01";
    let (directory, output) = (TestDirectory::new(), TestDirectory::new());
    let stack =
        images::read(directory.write("a.png", encode_png_with_chunk(chunk)).path("")).unwrap();
    stack.write(output.path(""), &[9u8; 45]).unwrap();
    assert_eq!(get_values(&output.read("a.png").unwrap()), [9.0; 45]);
    let written = std::fs::read(output.path("a.png")).unwrap();
    assert!(written.windows(chunk.len()).any(|window| window == chunk));
}

#[test]
fn animated_png_is_rejected_with_its_frame_count() {
    let file = encode_png_with_chunk(b"acTL\0\0\0\x06\0\0\0\0");
    assert_error_contains(crate::read("a.png", file), &["animated", "6 frames", "TIFF"]);
}
