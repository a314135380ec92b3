//! Blocks behind an executor that exchanges only bytes with them, and may lose one.

use std::sync::{Arc, Mutex};

use nmfkit::blocks::{BlockState, Executor, connect, decode_request};
use nmfkit::consensus::{Consensus, Replicates};
use nmfkit::{Data, Loss, Nmf, Result, Robust};

use crate::{assert_near, generate_counts, generate_matrix, split_data};

struct Cluster {
    /// The data, the first sample and the state of each block.
    blocks: Mutex<Vec<(Data<'static, f64>, usize, BlockState)>>,
    /// The bytes of each request, with the largest reply to it.
    message_sizes: Mutex<Vec<usize>>,
    /// The request before which the last block loses its state.
    failing_request: Option<usize>,
}

impl Cluster {
    fn start(
        data: &Data<'_, f64>,
        failing_request: Option<usize>,
    ) -> (Arc<Self>, Data<'static, f64>) {
        let mut end = 0;
        let create_block = |block: Data<'static, f64>| {
            let first_sample = end;
            end += block.samples();
            (block, first_sample, BlockState::new(first_sample))
        };
        let blocks = Mutex::new(split_data(data).into_iter().map(create_block).collect());
        let cluster = Arc::new(Self { blocks, message_sizes: Mutex::default(), failing_request });
        (Arc::clone(&cluster), connect(cluster).unwrap())
    }

    fn count_requests(&self) -> usize {
        self.message_sizes.lock().unwrap().len()
    }
}

impl Executor for Cluster {
    fn execute(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let (request, mut blocks) = (decode_request(bytes)?, self.blocks.lock().unwrap());
        if self.failing_request == Some(self.count_requests()) {
            blocks[2].2 = BlockState::new(blocks[2].1);
        }
        let replies: Result<Vec<_>> =
            blocks.iter().map(|(data, _, state)| Ok(request.run(state, data)?.encode())).collect();
        let reply_size = replies.iter().flatten().map(Vec::len).max().unwrap_or(0);
        self.message_sizes.lock().unwrap().push(bytes.len() + reply_size);
        let replies = replies?;
        let decoded = replies.iter().map(|reply| request.decode_reply(reply));
        Ok(decoded.reduce(|total, next| total?.merge(next?)).unwrap()?.encode())
    }
}

#[test]
fn no_message_grows_with_the_samples() {
    for (loss, has_nan) in [(Loss::Frobenius, false), (Loss::Kl, false), (Loss::Frobenius, true)] {
        let [small, large] = [500, 5000].map(|samples| {
            let mut matrix = generate_matrix(50, samples, 0);
            matrix[(0, 0)] = if has_nan { f64::NAN } else { 1.0 };
            let (cluster, data) = Cluster::start(&matrix.into(), None);
            let fit = Nmf::new(3).loss(loss).max_iter(120).tol(1e-9).fit(data).unwrap();
            assert_eq!(fit.coefficients.ncols(), 0);
            cluster.message_sizes.lock().unwrap().iter().copied().max().unwrap()
        });
        assert!(large < small + 100, "{loss}: {small} and {large} bytes");
    }
}

#[test]
fn a_fit_survives_a_lost_block_at_any_time() {
    let matrix = generate_matrix(50, 200, 0);
    for loss in [Loss::Frobenius, Loss::Kl, Loss::Robust(Robust::Huber)] {
        let (nmf, (cluster, data)) =
            (Nmf::new(3).loss(loss), Cluster::start(&(&matrix).into(), None));
        let (expected, request_count) = (nmf.fit(data).unwrap(), cluster.count_requests());
        for index in (1..request_count).step_by(request_count / 12).chain([request_count - 1]) {
            let found = nmf.fit(Cluster::start(&(&matrix).into(), Some(index)).1).unwrap();
            // The loss of a robust fit follows its estimated scale, which is known to 0.5%.
            assert_near(
                found.loss,
                expected.loss,
                if loss.is_robust() { 1e-2 } else { 1e-3 },
                (loss, index),
            );
        }
    }
}

#[test]
fn replicates_share_requests_and_survive_a_lost_block() {
    let counts = generate_counts(40, 150, 50.0);
    let run = |count: usize, failing_request| {
        let (cluster, data) = Cluster::start(&(&counts).into(), failing_request);
        let consensus = Consensus::new(Replicates::new(count).ranks([3])).loss(Loss::Kl);
        (consensus.run(data).unwrap().model, cluster.count_requests())
    };
    let [(_, few), (model, many)] = [2, 12].map(|count| run(count, None));
    assert!(many < 2 * few, "{few} and {many} requests");
    assert_eq!(run(12, Some(50)).0, model);
}
