//! Jobs that need their data in memory.

use std::assert_matches;

use nmfkit::separable::{Method, min_volume, reduce};
use nmfkit::topics::Topics;
use nmfkit::{Error, Nmf, anchors, assign, unmix};

use crate::{generate_counts, store_blocks};

#[test]
fn jobs_that_take_no_blocks_return_an_error() {
    let counts = generate_counts(30, 150, 20.0);
    let blocks = store_blocks::<f64>(&(&counts).into());
    let (topics, unmixing) = (Topics::new(3).run(&counts), unmix(&counts, Some(3)));
    let mut errors = vec![
        Nmf::new(1).select_rank(&blocks, 1..4).err(),
        Topics::new(3).run(&blocks).err(),
        topics.unwrap().transform(&blocks).err(),
        unmix(&blocks, Some(3)).err(),
        unmixing.unwrap().model.transform(&blocks).err(),
        min_volume(&blocks, 3).err(),
        reduce(&blocks, 3).err(),
        assign(&blocks, &counts.columns(0, 3).into()).err(),
    ];
    errors.extend(Method::ALL.map(|method| anchors(&blocks, 3, method).err()));
    for (index, error) in errors.into_iter().enumerate() {
        assert_matches!(error, Some(Error::Unsupported { input: "data in blocks", .. }), "{index}");
    }
}
