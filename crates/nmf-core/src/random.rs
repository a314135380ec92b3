//! Seeded randomness that is the same on every platform.

use rand::SeedableRng;

/// The generator behind every random choice in the workspace.
pub type SeededRng = rand_chacha::ChaCha8Rng;

/// The generator for `seed`. Different `stream`s of one seed are independent, so each trial,
/// restart or block can have its own.
pub fn create_rng(seed: u64, stream: u64) -> SeededRng {
    let mut rng = SeededRng::seed_from_u64(seed);
    rng.set_stream(stream);
    rng
}
