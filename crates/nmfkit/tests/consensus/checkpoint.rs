use std::assert_matches;
use std::sync::{Arc, OnceLock};

use nmfkit::consensus::{Consensus, Replicates};
use nmfkit::{Error, Event, Loss, Monitor, Note, with_threads};

use crate::simulate;

#[test]
fn a_cancelled_run_resumes_to_the_same_bytes() {
    let (counts, directory) = (simulate(40, 60, 3, 0).counts, tempfile::tempdir().unwrap());
    let (replicates, path) = (Replicates::new(10).ranks([3]), directory.path().join("replicates"));
    let expected = Consensus::new(replicates.clone()).run(&counts).unwrap();
    let consensus = Consensus::new(replicates.checkpoint(&path));

    let slot = Arc::new(OnceLock::<Monitor>::new());
    let observed = Arc::clone(&slot);
    let monitor = slot.get_or_init(|| {
        Monitor::with_callback(move |event| {
            if let Event::Progress { completed: 6, .. } = event {
                observed.wait().cancel();
            }
        })
    });
    let cancelled = with_threads(Some(1), || monitor.run(|| consensus.run(&counts))).unwrap();
    assert_matches!(cancelled, Err(Error::Interrupted));
    // A process that is killed may leave its last record incomplete.
    let bytes = std::fs::read(&path).unwrap();
    std::fs::write(&path, &bytes[..bytes.len() - 7]).unwrap();

    for stored_count in [5, 10] {
        let resumed = consensus.run(&counts).unwrap();
        assert!(
            resumed.notes.contains(&Note::ResumedReplicates(stored_count)),
            "{:?}",
            resumed.notes
        );
        assert_eq!((&resumed.model, &resumed.agreement), (&expected.model, &expected.agreement));
    }
}

#[test]
fn a_file_from_other_data_or_settings_is_refused_and_kept() {
    let (counts, directory) = (simulate(20, 30, 2, 0).counts, tempfile::tempdir().unwrap());
    let path = directory.path().join("replicates");
    let replicates = Replicates::new(3).ranks([2]).checkpoint(&path);
    let consensus = Consensus::new(replicates.clone());
    consensus.run(&counts).unwrap();
    let (bytes, mut swapped) = (std::fs::read(&path).unwrap(), counts.clone());
    swapped.swap_columns(0, 1);
    for result in [
        consensus.run(&swapped),
        consensus.clone().loss(Loss::Kl).run(&counts),
        Consensus::new(replicates.seed(1)).run(&counts),
    ] {
        assert_matches!(result, Err(Error::ForeignCheckpoint { .. }));
    }
    assert_eq!(std::fs::read(&path).unwrap(), bytes);
    std::fs::write(&path, "notes").unwrap();
    assert_matches!(consensus.run(&counts), Err(Error::ForeignCheckpoint { .. }));
    assert_eq!(std::fs::read(&path).unwrap(), b"notes");
}
