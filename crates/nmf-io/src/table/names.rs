//! What the name of a column says about it.

/// The last word of the name of an identifier, such as `Entrez_Gene_Id` or `sampleName`.
const IDENTIFIER_SUFFIXES: &str = "id ids name symbol barcode type types";
/// The whole name of an identifier or axis, without its unit.
const IDENTIFIER_NAMES: &str = "index idx key label class row no number sample subject patient \
                                gene cell document doc user item unnamed id_ref wavelength \
                                wavenumber m_z mz date timestamp";
/// Names of a coordinate that can also be a measurement.
const COORDINATE_NAMES: &str = "x y z lat lon long latitude longitude start end stop length pos \
                                position time year";

/// A name in lower case with `_` between its words, up to a unit in brackets or a colon.
fn normalize_name(name: &str) -> String {
    let mut words = String::new();
    for character in name.chars().take_while(|character| !"([:".contains(*character)) {
        if character.is_uppercase() && words.ends_with(char::is_lowercase) {
            words.push('_');
        }
        words.push(if character.is_alphanumeric() { character } else { '_' });
    }
    words.trim_matches('_').to_lowercase()
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

pub(super) fn is_identifier_name(name: &str) -> bool {
    let words = normalize_name(name);
    name == "#"
        || is_listed(IDENTIFIER_NAMES, &words)
        || is_listed(IDENTIFIER_SUFFIXES, words.rsplit('_').next().unwrap_or_default())
}

pub(super) fn is_coordinate_name(name: &str) -> bool {
    is_listed(COORDINATE_NAMES, &normalize_name(name))
}

/// A name with each run of letters as `a` and each run of digits as `0`.
pub(super) fn get_pattern(name: &str) -> Vec<char> {
    let pattern = name.replace(char::is_alphabetic, "a").replace(char::is_numeric, "0");
    let mut pattern: Vec<_> = pattern.chars().collect();
    pattern.dedup();
    pattern
}
