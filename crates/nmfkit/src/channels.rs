//! The 96 channels of single-base substitutions, and the orientation of a mutation catalog.

use std::fmt;

use nmf_core::data::LABEL_SEPARATOR;

/// The number of channels.
pub const CHANNEL_COUNT: usize = 96;
/// The six substitutions of a pyrimidine in their usual order, each with its usual color.
pub const SUBSTITUTIONS: [(&str, &str); 6] = [
    ("C>A", "#03bcee"),
    ("C>G", "#010101"),
    ("C>T", "#e32926"),
    ("T>A", "#cac9c9"),
    ("T>C", "#a1ce63"),
    ("T>G", "#ebc6c4"),
];
const BASES: &str = "ACGT";

/// A substitution with the bases on either side. It prints as `A[C>T]G`, and sorts in the order
/// of a plot: by substitution, then by the 5′ base, then by the 3′ base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Channel {
    substitution: usize,
    flanks: [usize; 2],
}

impl Channel {
    /// Reads `A[C>T]G`, or the two fields `C>T` and `ACG` in either order.
    pub fn parse(label: &str) -> Option<Self> {
        let label = label.trim();
        let (substitution, left, right) = match label.split_once('[') {
            Some((left, rest)) => {
                rest.split_once(']').map(|(inner, right)| (inner, left, right))?
            }
            None => {
                let is_separator = |c: char| LABEL_SEPARATOR.contains(c) || " _:,".contains(c);
                let (first, second) = label.split_once(is_separator)?;
                let (substitution, context) =
                    if first.contains('>') { (first, second) } else { (second, first) };
                let (substitution, context) = (substitution.trim(), context.trim());
                (context.get(1..2)? == substitution.get(..1)?).then_some(())?;
                (substitution, &context[..1], &context[2..])
            }
        };
        let find_base = |base: &str| BASES.find(base).filter(|_| base.len() == 1);
        Some(Self {
            substitution: SUBSTITUTIONS.iter().position(|&(name, _)| name == substitution)?,
            flanks: [find_base(left)?, find_base(right)?],
        })
    }

    /// The index of its substitution in [`SUBSTITUTIONS`].
    pub fn substitution(self) -> usize {
        self.substitution
    }

    /// Its three bases before the substitution, such as `ACG`.
    pub fn context(self) -> String {
        let [left, right] = self.flanks.map(|index| &BASES[index..=index]);
        format!("{left}{}{right}", &SUBSTITUTIONS[self.substitution].0[..1])
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [left, right] = self.flanks.map(|index| &BASES[index..=index]);
        write!(f, "{left}[{}]{right}", SUBSTITUTIONS[self.substitution].0)
    }
}

/// If `labels` are the 96 channels, each with its index in `labels`, in the order of a plot.
pub fn sort_channels(labels: &[String]) -> Option<Vec<(Channel, usize)>> {
    let parsed = labels.iter().zip(0..).map(|(label, index)| Some((Channel::parse(label)?, index)));
    let mut channels = parsed.collect::<Option<Vec<_>>>()?;
    channels.sort_unstable();
    channels.dedup_by_key(|&mut (channel, _)| channel);
    (labels.len() == CHANNEL_COUNT && channels.len() == CHANNEL_COUNT).then_some(channels)
}

/// Whether a catalog must be transposed for its rows to be samples: most of its `rows` are labeled
/// as substitutions, in any context, or as indels.
pub fn has_channels_in_rows(rows: Option<&[String]>) -> bool {
    let is_substitution = |label: &str| {
        let is_base = |byte: u8| BASES.as_bytes().contains(&byte);
        label.as_bytes().array_windows().any(|&[a, b, c]| is_base(a) && b == b'>' && is_base(c))
    };
    let is_mutation = |label: &&String| {
        is_substitution(label) || label.contains(":Del:") || label.contains(":Ins:")
    };
    rows.is_some_and(|rows| 2 * rows.iter().filter(is_mutation).count() > rows.len())
}
