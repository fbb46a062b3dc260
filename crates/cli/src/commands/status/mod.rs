//! `status`: shows one rollout, one other object, or everything in a namespace.

mod object;
mod overview;
mod rollout;

use anyhow::{Result, ensure};

use crate::Session;
use crate::poll::Timeout;
use crate::reported::{AnyKind, AnyReference, ReportedObject};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// KIND/NAME, or KIND NAME; with only a KIND or with nothing, all in the namespace are listed
    #[arg(num_args = 0..=2, value_name = "OBJECT")]
    words: Vec<String>,
    /// List the objects of all namespaces, and the SidecarSets
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Follow the rollout until it is complete or at its partition
    #[arg(short, long, num_args = 0..=1, require_equals = true, default_value = "false")]
    #[arg(default_missing_value = "true", action = clap::ArgAction::Set, hide_possible_values = true)]
    watch: bool,
    #[command(flatten)]
    timeout: Timeout,
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let only_kind = match &args.words[..] {
        [word] if !word.contains('/') => AnyKind::named(word),
        _ => None,
    };
    if args.words.is_empty() || only_kind.is_some() {
        ensure!(!args.watch, "--watch follows one object; name it, such as cloneset/web");
        return overview::run(session, only_kind, args.all_namespaces).await;
    }
    ensure!(!args.all_namespaces, "--all-namespaces lists objects, and takes no name");
    match AnyReference::read(&args.words)? {
        AnyReference::Workload(reference) => rollout::run(session, args, &reference).await,
        AnyReference::Reported(kind, name) => {
            object::run(session, args, ReportedObject::get(&session.api, kind, &name).await?).await
        }
    }
}
