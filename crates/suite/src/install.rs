//! Installs the features in the order that they ask for, with their flags.

use clap::builder::RangedU64ValueParser;
use clap::{Arg, ArgMatches, Command};
use refit_feature::{Feature, InstallOptions, ServedKind};
use refit_runtime::Context;
use refit_runtime::process::parse_flags;
use refit_webhook::Webhooks;

use crate::FEATURES;

/// The controllers that need no CRD have no workers flag, because their plans take next to no time.
const WORKERS_WITHOUT_FLAG: usize = 1;

/// Adds the flags of every feature, and the workers flag of every kind.
pub fn add_flags(command: Command) -> Command {
    let workers = kinds().filter_map(|kind| kind.workers_flag).map(|workers_flag| {
        let count = RangedU64ValueParser::<usize>::new().range(1..=10_000);
        let arg = Arg::new(workers_flag).long(workers_flag).value_name("COUNT");
        arg.default_value("3").value_parser(count).help("How many of these objects are planned at once")
    });
    // Clap would take the doc comment of a feature's flags for the description of the whole program.
    let about = command.get_about().cloned().unwrap_or_default();
    FEATURES.iter().fold(command, |command, feature| (feature.flags)(command)).args(workers).about(about)
}

/// Parses a command line that has no program name and only the flags of [`add_flags`].
pub fn parse_feature_flags(args: impl IntoIterator<Item = String>) -> Result<ArgMatches, clap::Error> {
    parse_flags(add_flags(Command::new("features").no_binary_name(true)), args)
}

/// Returns the kinds of all features, in the order in which they must be installed.
pub fn kinds() -> impl Iterator<Item = &'static ServedKind> {
    in_install_order(FEATURES).into_iter().flat_map(|feature| feature.kinds)
}

/// Registers the admission rules of one kind and starts its controller.
pub fn install_kind(kind: &ServedKind, context: &Context, webhooks: &mut Webhooks, matches: &ArgMatches) {
    let of_flag = |flag| *matches.get_one::<usize>(flag).expect("the flag has a default");
    let workers = kind.workers_flag.map_or(WORKERS_WITHOUT_FLAG, of_flag);
    (kind.install)(context, webhooks, InstallOptions { workers, matches, features: FEATURES });
}

/// Installs the parts that need no CRD. Call this after the kinds are installed, since these parts may wrap their handlers.
pub fn install_always(context: &Context, webhooks: &mut Webhooks, matches: &ArgMatches) {
    for install in in_install_order(FEATURES).into_iter().filter_map(|feature| feature.install_always) {
        install(
            context,
            webhooks,
            InstallOptions { workers: WORKERS_WITHOUT_FLAG, matches, features: FEATURES },
        );
    }
    webhooks.answer_inherited_paths(kinds().map(|kind| kind.resource));
}

/// Repeatedly takes the first feature whose `after` names only features that have been taken.
pub(crate) fn in_install_order<'a>(features: &[&'a Feature]) -> Vec<&'a Feature> {
    let (mut waiting, mut ordered) = (features.to_vec(), Vec::<&Feature>::new());
    while !waiting.is_empty() {
        let is_taken = |name: &&str| ordered.iter().any(|feature| feature.name == *name);
        let next = waiting.iter().position(|feature| feature.after.iter().all(is_taken));
        ordered.push(waiting.remove(next.expect("`after` names only listed features, and forms no cycle")));
    }
    ordered
}
