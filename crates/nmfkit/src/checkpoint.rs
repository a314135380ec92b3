//! The file format of a checkpoint: a sequence of frames, each a length, a CRC-32 and a body in
//! bincode. The first frame is the header, which identifies the release, the job and its inputs.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bincode::config::legacy;
use bincode::serde::{decode_from_slice, encode_to_vec};
use nmf_core::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) struct CheckpointFile {
    pub(crate) path: PathBuf,
    pub(crate) header: Vec<u8>,
}

impl CheckpointFile {
    /// `inputs` are everything that the contents depend on.
    pub(crate) fn new(path: &Path, job: &str, inputs: &impl Serialize) -> Self {
        let release = concat!("nmfkit ", env!("CARGO_PKG_VERSION"));
        Self { path: path.into(), header: encode_frame(&(release, job, inputs)) }
    }

    /// The file, positioned after its header, or `None` if it is absent or empty. Fails if it has
    /// another header.
    pub(crate) fn open(&self) -> Result<Option<File>> {
        let mut file = match File::open(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|cause| self.to_error(cause))?,
        };
        match read_up_to(&mut file, self.header.len() as u64) {
            Ok(header) if header.is_empty() => Ok(None),
            Ok(header) if header == self.header => Ok(Some(file)),
            Ok(_) => Err(Error::ForeignCheckpoint { path: self.path.clone() }),
            Err(cause) => Err(self.to_error(cause)),
        }
    }

    pub(crate) fn to_error(&self, cause: io::Error) -> Error {
        Error::Checkpoint { path: self.path.clone(), cause: cause.to_string() }
    }
}

pub(crate) fn encode_frame(value: &impl Serialize) -> Vec<u8> {
    let body = encode_to_vec(value, legacy()).expect("plain data always encode");
    let (length, checksum) = (body.len() as u64, crc32fast::hash(&body));
    [&length.to_le_bytes()[..], &checksum.to_le_bytes(), &body].concat()
}

/// Decodes the start of the next frame's body. Fails if the frame is truncated or corrupted.
pub(crate) fn read_frame<V: DeserializeOwned>(file: &mut File) -> io::Result<V> {
    let (mut length, mut checksum) = ([0; 8], [0; 4]);
    file.read_exact(&mut length)?;
    file.read_exact(&mut checksum)?;
    let body = read_up_to(file, u64::from_le_bytes(length))?;
    if crc32fast::hash(&body) != u32::from_le_bytes(checksum) {
        return Err(io::Error::other("its checksum does not match"));
    }
    Ok(decode_from_slice(&body, legacy()).map_err(io::Error::other)?.0)
}

fn read_up_to(file: &mut File, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}
