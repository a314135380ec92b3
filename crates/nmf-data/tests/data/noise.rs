use nalgebra::DMatrix;
use nmf_data::noise::Noise;

fn create_gray_images() -> DMatrix<f64> {
    DMatrix::from_element(20 * 10, 100, 100.0)
}

#[test]
fn impulses_corrupt_an_exact_fraction_of_each_image() {
    let (share, peak) = (0.25, 255.0);
    for noise in [Noise::SaltAndPepper { share, peak }, Noise::RandomValued { share, peak }] {
        let noisy = noise.apply(&create_gray_images(), 3).unwrap();
        assert_eq!(noisy.mask, noisy.data.map(|value| value != 100.0));
        assert!(noisy.mask.map(usize::from).row_sum().iter().all(|&count| count == 50));
        assert!((noisy.data.mean() - (75.0 + 0.25 * 127.5)).abs() < 1.5);
        assert_eq!(noisy, noise.apply(&create_gray_images(), 3).unwrap());
        assert_ne!(noisy, noise.apply(&create_gray_images(), 4).unwrap());
    }
}

#[test]
fn block_is_one_complete_square() {
    let noisy =
        Noise::Block { side: 4, width: 20, value: 0.0 }.apply(&create_gray_images(), 0).unwrap();
    for image in noisy.data.column_iter() {
        let covered: Vec<usize> = (0..200).filter(|&pixel| image[pixel] == 0.0).collect();
        let square: Vec<usize> = (0..16).map(|k| covered[0] + k / 4 * 20 + k % 4).collect();
        assert!(covered == square && covered[0] % 20 <= 16);
    }
}

#[test]
fn additive_noise_has_the_expected_moments() {
    let deviation = 3.0;
    for (noise, mean_size) in
        [(Noise::Gaussian { deviation }, 0.798), (Noise::Laplace { deviation }, 0.707)]
    {
        let errors = (noise.apply(&create_gray_images(), 0).unwrap().data - create_gray_images())
            / deviation;
        assert!((errors.variance() - 1.0).abs() < 0.05);
        assert!((errors.abs().mean() - mean_size).abs() < 0.02);
    }
}

#[test]
fn errors_name_the_invalid_parameter() {
    let get_error_message =
        |noise: Noise| noise.apply(&create_gray_images(), 0).unwrap_err().to_string();
    assert!(
        get_error_message(Noise::SaltAndPepper { share: 25.0, peak: 1.0 }).contains("share is 25")
    );
    assert!(
        get_error_message(Noise::Block { side: 11, width: 20, value: 0.0 }).contains("at most 10")
    );
    assert!(
        get_error_message(Noise::Block { side: 1, width: 0, value: 0.0 }).contains("width is 0")
    );
    assert!(
        get_error_message(Noise::Gaussian { deviation: f64::NAN }).contains("deviation is NaN")
    );
}
