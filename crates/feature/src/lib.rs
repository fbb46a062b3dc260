//! The descriptor with which a feature tells the manager, the generated roles, the chart's hooks and the
//! simulator what it needs. `docs/adding-a-kind.md` shows how to write one.

mod kind;
mod options;
mod release;
pub mod rights;

pub use kind::{Finalizer, ServedKind};
pub use options::{InstallOptions, flags_of};
use refit_api::Gate;
pub use refit_installation::Leader;
use refit_runtime::Context;
use refit_webhook::Webhooks;
pub use release::{Release, StartRelease, Uninstall};

/// A function that registers admission rules and starts controllers.
pub type Install = fn(&Context, &mut Webhooks, InstallOptions<'_>);

/// Everything that the rest of Refit has to know about one feature.
pub struct Feature {
    /// The name of the crate's directory.
    pub name: &'static str,
    /// The custom resources that the feature serves, in the order in which they are installed.
    pub kinds: &'static [ServedKind],
    /// The names of the features that are installed before this one, because it uses their caches or handlers.
    pub after: &'static [&'static str],
    /// The gates that change what the feature does, besides the gates of its kinds.
    pub honours: &'static [Gate],
    /// The feature's RBAC rules, in groups. The rules for its own kinds are added without being listed.
    pub rights: &'static [&'static [rights::RbacRule]],
    /// Adds the feature's flags to the manager's command line. This is usually `clap::Args::augment_args`.
    pub flags: fn(clap::Command) -> clap::Command,
    /// Copies the flags that a preview must know into what the leader publishes on its Lease.
    pub publish_flags: fn(&clap::ArgMatches, &mut Leader),
    /// Installs the part that needs no CRD. It runs whatever the gates, after the kinds of all features.
    pub install_always: Option<Install>,
    /// Prepares to release, during an uninstall, the pods that only this feature would otherwise release.
    pub release: Option<StartRelease>,
}

impl Feature {
    /// Returns a feature that has and needs nothing, as the base of a struct update.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            kinds: &[],
            after: &[],
            honours: &[],
            rights: &[],
            flags: |command| command,
            publish_flags: |_, _| {},
            install_always: None,
            release: None,
        }
    }

    /// Returns the gates of the feature's kinds, each once.
    pub fn kind_gates(&self) -> Vec<Gate> {
        let mut gates: Vec<_> = self.kinds.iter().map(|kind| kind.gate).collect();
        gates.sort();
        gates.dedup();
        gates
    }
}
