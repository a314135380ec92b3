//! The first line of a MatrixMarket file.

use crate::error::{ErrorKind, Result};
use crate::text::format_excerpt;

pub(super) struct Banner {
    /// Whether entries come with their positions, or fill a dense array.
    pub(super) is_coordinate: bool,
    /// Whether entries have no value, and stand for ones.
    pub(super) is_pattern: bool,
    pub(super) symmetry: Symmetry,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Symmetry {
    General,
    #[strum(serialize = "symmetric", serialize = "hermitian")]
    Symmetric,
    SkewSymmetric,
}

impl Symmetry {
    /// The factor between an entry and its mirror image, where only one of them is stored.
    pub(super) fn mirror_sign(self) -> Option<f64> {
        match self {
            Self::General => None,
            Self::Symmetric => Some(1.0),
            Self::SkewSymmetric => Some(-1.0),
        }
    }
}

impl Banner {
    pub(super) fn parse(text: &[u8]) -> Result<Self, ErrorKind> {
        let line = text.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next();
        let line = &*String::from_utf8_lossy(line.unwrap_or_default());
        let create_error = || {
            let example = "%%MatrixMarket matrix coordinate real general";
            ErrorKind::malformed(
                "line 1",
                format!("found {}, not a line like {example}", format_excerpt(line)),
            )
        };
        let lower = line.to_lowercase();
        let tokens: Vec<_> = lower.split_whitespace().take(5).collect();
        let ["%%matrixmarket" | "%matrixmarket", "matrix", layout, field, symmetry] = tokens[..]
        else {
            return Err(create_error());
        };
        let (is_coordinate, is_pattern) = match (layout, field) {
            (_, "complex") => {
                let suggestion = "save their real parts or magnitudes";
                return Err(ErrorKind::unsupported(
                    "the file contains complex numbers",
                    suggestion,
                ));
            }
            ("coordinate", "pattern") => (true, true),
            ("coordinate" | "array", "real" | "double" | "integer" | "unsigned-integer") => {
                (layout == "coordinate", false)
            }
            _ => return Err(create_error()),
        };
        let symmetry = symmetry.parse().map_err(|_| create_error())?;
        Ok(Self { is_coordinate, is_pattern, symmetry })
    }
}
