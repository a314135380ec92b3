//! The model file: a magic number, a format version, the body's length and checksum, and the body.
//!
//! A released format never changes. A new version gets a new module, and a conversion from the last.

mod error;

use std::io::Write;
use std::path::Path;

pub use error::ModelError;
use error::VERSION;
use nmf_unmix::UnmixModel;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::engine::Model;
use crate::engine::saved::version1;
use crate::programs::ProgramModel;
use crate::topics::TopicModel;

/// The first byte is not ASCII and a line ending follows, so a transfer as text is detected.
const MAGIC: [u8; 8] = *b"\x89NMFK\r\n\x1a";

/// The contents of a model file: the model of any job.
///
/// In format version 2 the body is this enum in CBOR (RFC 8949): a map from the variant's name to
/// its fields. A reader rejects a name that it does not know, so it never applies part of a model.
/// Each variant validates its fields as it is deserialized.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "a program holds few models")]
#[non_exhaustive]
pub enum SavedModel {
    /// From a fit, a consensus or an extraction of signatures.
    Factorization(Model),
    /// From a search for gene programs.
    Programs(ProgramModel),
    /// From unmixing.
    Unmixing(UnmixModel),
    /// From a search for topics.
    Topics(TopicModel),
}

impl SavedModel {
    /// The name of its variant, in lower case.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// The bytes of a model file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut body = Vec::new();
        ciborium::into_writer(self, &mut body).expect("plain data always encode");
        let (length, checksum) = (body.len() as u64, crc32fast::hash(&body));
        [&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes(), &checksum.to_le_bytes(), &body]
            .concat()
    }

    /// Reads the bytes of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        let mut rest = bytes.strip_prefix(&MAGIC).ok_or(ModelError::NotAModel)?;
        let version = u32::from_le_bytes(take_bytes(&mut rest)?);
        if version > VERSION {
            return Err(ModelError::Newer(version));
        }
        let (length, checksum) = (
            u64::from_le_bytes(take_bytes(&mut rest)?),
            u32::from_le_bytes(take_bytes(&mut rest)?),
        );
        if length != rest.len() as u64 {
            return Err(ModelError::from_damage(format!(
                "expected {length} bytes after the header, found {}",
                rest.len()
            )));
        }
        if checksum != crc32fast::hash(rest) {
            return Err(ModelError::from_damage("its checksum does not match"));
        }
        match version {
            0 => Err(ModelError::from_damage("its format version is 0")),
            1 => version1::decode(rest).map(Self::Factorization),
            // The checksum has passed, so a field or a name that does not parse is a later release's.
            _ => ciborium::from_reader(rest).map_err(|cause| match cause {
                ciborium::de::Error::Semantic(_, message) => ModelError::Unsupported(message),
                other => ModelError::from_damage(other),
            }),
        }
    }

    /// Writes a model file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), ModelError> {
        let path = path.as_ref();
        let write = || {
            let mut file = atomic_write_file::AtomicWriteFile::open(path)?;
            file.write_all(&self.to_bytes())?;
            file.commit()
        };
        write().map_err(|source| ModelError::Io { path: path.into(), source })
    }

    /// Opens a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ModelError> {
        let path = path.as_ref();
        Self::from_bytes(
            &std::fs::read(path).map_err(|source| ModelError::Io { path: path.into(), source })?,
        )
    }
}

impl TryFrom<SavedModel> for Model {
    type Error = ModelError;

    fn try_from(saved: SavedModel) -> Result<Self, ModelError> {
        match saved {
            SavedModel::Factorization(model) => Ok(model),
            other => Err(ModelError::Kind { expected: "factorization", found: other.kind() }),
        }
    }
}

impl TryFrom<SavedModel> for ProgramModel {
    type Error = ModelError;

    fn try_from(saved: SavedModel) -> Result<Self, ModelError> {
        match saved {
            SavedModel::Programs(model) => Ok(model),
            other => Err(ModelError::Kind { expected: "programs", found: other.kind() }),
        }
    }
}

impl TryFrom<SavedModel> for UnmixModel {
    type Error = ModelError;

    fn try_from(saved: SavedModel) -> Result<Self, ModelError> {
        match saved {
            SavedModel::Unmixing(model) => Ok(model),
            other => Err(ModelError::Kind { expected: "unmixing", found: other.kind() }),
        }
    }
}

impl TryFrom<SavedModel> for TopicModel {
    type Error = ModelError;

    fn try_from(saved: SavedModel) -> Result<Self, ModelError> {
        match saved {
            SavedModel::Topics(model) => Ok(model),
            other => Err(ModelError::Kind { expected: "topics", found: other.kind() }),
        }
    }
}

impl Model {
    /// The bytes of a model file.
    pub fn to_bytes(&self) -> Vec<u8> {
        SavedModel::Factorization(self.clone()).to_bytes()
    }

    /// Reads the bytes of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        SavedModel::from_bytes(bytes)?.try_into()
    }

    /// Writes a model file atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), ModelError> {
        SavedModel::Factorization(self.clone()).save(path)
    }

    /// Opens a model file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ModelError> {
        SavedModel::load(path)?.try_into()
    }
}

fn take_bytes<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], ModelError> {
    let (taken, rest) = bytes
        .split_first_chunk()
        .ok_or_else(|| ModelError::from_damage("it ends inside the header"))?;
    *bytes = rest;
    Ok(*taken)
}
