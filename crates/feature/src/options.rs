//! What an install function is told besides the context.

use clap::{ArgMatches, FromArgMatches};

use crate::{Feature, ServedKind};

/// The arguments of one call of an install function.
#[derive(Clone, Copy)]
pub struct InstallOptions<'a> {
    /// How many objects the controller plans at once.
    pub workers: usize,
    /// The manager's parsed command line.
    pub matches: &'a ArgMatches,
    /// All features, whether or not they are turned on.
    pub features: &'a [&'static Feature],
}

impl InstallOptions<'_> {
    /// Returns the flags that the feature has declared in [`Feature::flags`].
    pub fn flags<F: FromArgMatches>(&self) -> F {
        flags_of(self.matches)
    }

    /// Returns the kinds of all features.
    pub fn kinds(&self) -> impl Iterator<Item = &'static ServedKind> {
        self.features.iter().flat_map(|feature| feature.kinds)
    }
}

/// Takes a feature's flags from the manager's parsed command line.
pub fn flags_of<F: FromArgMatches>(matches: &ArgMatches) -> F {
    F::from_arg_matches(matches).expect("the feature declares its flags, and each has a default")
}
