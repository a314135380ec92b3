//! The text of an ENVI header, and what its keys mean.

use std::str::FromStr;

use crate::error::{ErrorKind, Result};
use crate::text::{self, format_excerpt};

/// The keys and values of an ENVI `.hdr` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Keys in lower case, and values as written, braces included.
    fields: Vec<(String, String)>,
}

impl Header {
    /// Parses a header. Keys may be in any case, and a line that starts with `;` is a comment.
    pub fn parse(text: &str) -> Result<Self, ErrorKind> {
        let numbered = text::split_lines(text).map(str::trim).zip(1usize..);
        let mut lines = numbered.filter(|(line, _)| !line.is_empty() && !line.starts_with(';'));
        let first = lines.next().map_or("", |(line, _)| line);
        if !first.get(..4).is_some_and(|word| word.eq_ignore_ascii_case("ENVI")) {
            let cause = format!("an ENVI header starts with ENVI, not {}", format_excerpt(first));
            return Err(ErrorKind::malformed("line 1", cause));
        }
        let mut fields = Vec::new();
        while let Some((line, number)) = lines.next() {
            let Some((key, mut last)) = line.split_once('=') else {
                continue;
            };
            let key = key.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
            let mut value = last.trim_start().to_owned();
            while value.starts_with('{') && !last.contains('}') {
                (last, _) = lines.next().ok_or_else(|| {
                    ErrorKind::malformed(
                        format!("line {number}"),
                        format!("the {{ of {key} is never closed"),
                    )
                })?;
                value.extend(["\n", last]);
            }
            fields.push((key, value));
        }
        Ok(Self { fields })
    }

    /// The value of a key, given in lower case, without its braces. An empty value is absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.fields.iter().rfind(|field| field.0 == key)?;
        let value = match value.strip_prefix('{') {
            Some(braced) => braced.rsplit_once('}').map_or(braced, |parts| parts.0),
            None => value.split(';').next().unwrap_or_default(),
        };
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// A name for every band, good or bad: its wavelength, else its name, else its number from 1.
    pub fn band_labels(&self) -> Result<Vec<String>, ErrorKind> {
        let count = self.band_count()?;
        let get_complete_list = |key| self.get_list(key).filter(|items| items.len() == count);
        let Some(labels) =
            get_complete_list("wavelength").or_else(|| get_complete_list("band names"))
        else {
            return Ok((1..=count).map(|band| format!("band {band}")).collect());
        };
        // GDAL keeps wavelengths in the band names, as in "376.44 Nanometers".
        let strip_unit = |label: &&str| {
            let number = label.trim_end_matches(" Nanometers").trim_end_matches(" Micrometers");
            number.to_owned()
        };
        Ok(labels.iter().map(strip_unit).collect())
    }

    /// The bands that `bbl` does not mark as bad, counted from 0.
    pub fn good_bands(&self) -> Result<Vec<usize>, ErrorKind> {
        let flags = self.parse_per_band("bbl", 1.0)?;
        Ok((0..flags.len()).filter(|&band| flags[band] != 0.0).collect())
    }

    /// A spectral library is stored as one image, with a spectrum on each line.
    pub(crate) fn is_library(&self) -> bool {
        self.get("file type").is_some_and(|kind| kind.to_lowercase().contains("spectral library"))
    }

    pub(crate) fn band_count(&self) -> Result<usize, ErrorKind> {
        self.parse_required(if self.is_library() { "samples" } else { "bands" })
    }

    pub(crate) fn get_list(&self, key: &str) -> Option<Vec<&str>> {
        Some(self.get(key)?.trim_end_matches(',').split(',').map(str::trim).collect())
    }

    pub(crate) fn parse_number<N: FromStr>(&self, key: &str) -> Result<Option<N>, ErrorKind> {
        self.get(key).map(|value| parse_value(key, value)).transpose()
    }

    pub(crate) fn parse_required<N: FromStr>(&self, key: &str) -> Result<N, ErrorKind> {
        self.parse_number(key)?
            .ok_or_else(|| ErrorKind::malformed(key, "the header must give this key"))
    }

    /// A number for each band. The band count must already be validated against the data size.
    pub(crate) fn parse_per_band(&self, key: &str, default: f64) -> Result<Vec<f64>, ErrorKind> {
        let count = self.band_count()?;
        match self.get_list(key) {
            None => Ok(vec![default; count]),
            Some(items) if items.len() == count => {
                items.iter().map(|item| parse_value(key, item)).collect()
            }
            Some(items) => {
                Err(ErrorKind::malformed(key, format!("{} values for {count} bands", items.len())))
            }
        }
    }
}

fn parse_value<N: FromStr>(key: &str, value: &str) -> Result<N, ErrorKind> {
    let parsed = value.parse().or_else(|_| value.trim_end_matches(".0").parse());
    parsed.map_err(|_| {
        ErrorKind::malformed(key, format!("{} is not a valid number here", format_excerpt(value)))
    })
}
