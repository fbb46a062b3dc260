//! Generates pod names by the API server's rules for `generateName`.
//!
//! Refit chooses each name itself, so that a creation that is sent twice makes only one pod.

use refit_api::names::{SUFFIX_LENGTH, suffix};
use refit_cache::Name;

/// A prefix of this length leaves the whole name within a DNS label.
const MAX_PREFIX: usize = 63 - SUFFIX_LENGTH;

/// The start that all generated names of this owner's pods share.
pub fn prefix(owner: &str) -> String {
    let mut prefix = format!("{owner}-");
    prefix.truncate(prefix.floor_char_boundary(MAX_PREFIX));
    prefix
}

/// Yields random names without end. The caller must skip those that are in use.
pub fn generated(owner: &str, mut random: fastrand::Rng) -> impl Iterator<Item = Name> + use<> {
    let prefix = prefix(owner);
    std::iter::repeat_with(move || format!("{prefix}{}", suffix(|size| random.usize(..size))).into())
}
