//! `logs` and `exec`: choose one of a workload's pods, and hand over to kubectl.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use refit_cache::Pod;
use refit_cache::pod::PodPhase;

use crate::Session;
use crate::kind::{SupportedKind, WorkloadArgument};
use crate::output;
use crate::workload::WorkloadObject;

#[derive(clap::Args)]
struct PodChoice {
    #[command(flatten)]
    target: WorkloadArgument,
    /// The container; else the pod's default one, or a SidecarSet's first sidecar
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Take a pod of this revision: new, old, or a hash that status shows
    #[arg(long, value_name = "REVISION")]
    revision: Option<String>,
    /// Take a pod on this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Logs {
    #[command(flatten)]
    choice: PodChoice,
    /// Go on printing new lines
    #[arg(short, long)]
    follow: bool,
    /// Print the log from before the container's last restart
    #[arg(short, long)]
    previous: bool,
    /// Print the logs of all the pod's containers
    #[arg(long, conflicts_with = "container")]
    all_containers: bool,
    /// Begin each line with its time
    #[arg(long)]
    timestamps: bool,
    /// Print only this many of the last lines
    #[arg(long, value_name = "LINES", allow_negative_numbers = true)]
    tail: Option<i64>,
    /// Print only the lines of the last 30s, 5m, 2h or the like
    #[arg(long, value_name = "DURATION")]
    since: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct ExecArgs {
    #[command(flatten)]
    choice: PodChoice,
    /// Pass standard input to the command
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Standard input is a terminal
    #[arg(short, long)]
    tty: bool,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(crate) async fn logs(session: &Session, args: &Logs) -> Result<ExitCode> {
    let mut kubectl = args.choice.kubectl(session, "logs", args.all_containers).await?;
    kubectl.args(switches([
        ("--follow", args.follow),
        ("--previous", args.previous),
        ("--all-containers", args.all_containers),
        ("--prefix", args.all_containers),
        ("--timestamps", args.timestamps),
    ]));
    kubectl.args(args.tail.map(|lines| format!("--tail={lines}")));
    kubectl.args(args.since.as_ref().map(|duration| format!("--since={duration}")));
    hand_over(kubectl)
}

pub(crate) async fn exec(session: &Session, args: &ExecArgs) -> Result<ExitCode> {
    let mut kubectl = args.choice.kubectl(session, "exec", false).await?;
    kubectl.args(switches([("--stdin", args.stdin), ("--tty", args.tty)])).arg("--").args(&args.command);
    hand_over(kubectl)
}

fn switches<const N: usize>(all: [(&str, bool); N]) -> impl Iterator<Item = &str> {
    all.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag)
}

impl PodChoice {
    /// Returns kubectl's command for the chosen pod and container.
    async fn kubectl(&self, session: &Session, verb: &str, takes_all_containers: bool) -> Result<Command> {
        let workload = WorkloadObject::get(&session.api, &self.target.reference()?).await?;
        let mut pods = workload.pods(&session.api).await?;
        // A SidecarSet has pods in many namespaces.
        if let Some(namespace) = session.api.flags.namespace.as_deref().filter(|name| !name.is_empty()) {
            pods.retain(|pod| *pod.meta.namespace == *namespace);
        }
        let pod = best_pod(&workload, &pods, self.revision.as_deref(), self.node.as_deref())?;
        if pods.len() > 1 {
            output::note(&format!("Using pod {}, one of {}", workload.name_of(pod), pods.len()));
        }
        let sidecar = workload.containers().first().map(|(name, _)| *name);
        let sidecar = sidecar.filter(|_| workload.kind == SupportedKind::SidecarSet && !takes_all_containers);
        let container = self.container.as_deref().or(sidecar);
        let container = container.map(|name| workload.container_in(pod, name).unwrap_or_else(|| name.into()));

        let mut kubectl = Command::new("kubectl");
        kubectl
            .arg(verb)
            .arg(format!("pod/{}", pod.meta.name))
            .arg(format!("--namespace={}", pod.meta.namespace));
        kubectl
            .args(session.api.flags.for_kubectl())
            .args(container.map(|name| format!("--container={name}")));
        Ok(kubectl)
    }
}

/// Prefers a pod that runs, then one that is ready, then one of the newest revision, and then the oldest.
fn best_pod<'a>(
    workload: &WorkloadObject,
    pods: &'a [Pod],
    revision: Option<&str>,
    node: Option<&str>,
) -> Result<&'a Pod> {
    let is_new = |pod: &Pod| workload.revision_of(pod) == workload.update_revision();
    let has_revision = |pod: &&Pod| match revision {
        None => true,
        Some("new") => is_new(pod),
        Some("old") => !is_new(pod),
        Some(hash) => workload.revision_of(pod) == hash,
    };
    let candidates =
        pods.iter().filter(has_revision).filter(|pod| node.is_none() || pod.node.as_deref() == node);
    let best = candidates.max_by_key(|pod| {
        (
            pod.is_active(),
            pod.phase == PodPhase::Running,
            pod.is_ready(),
            is_new(pod),
            Reverse(pod.meta.created),
        )
    });
    best.with_context(|| {
        let revision = revision.map(|revision| format!(" of revision {revision}")).unwrap_or_default();
        let node = node.map(|node| format!(" on node {node}")).unwrap_or_default();
        format!("{workload} has no pod{revision}{node}")
    })
}

const NO_KUBECTL: &str = "cannot run kubectl, which this command needs on the PATH";

/// Replaces this process, so that kubectl gets the terminal and the signals, and gives the exit code.
#[cfg(unix)]
fn hand_over(mut kubectl: Command) -> Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(&mut kubectl)).context(NO_KUBECTL)
}

#[cfg(not(unix))]
fn hand_over(mut kubectl: Command) -> Result<ExitCode> {
    let code = kubectl.status().context(NO_KUBECTL)?.code();
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::members::decode;

    #[test]
    fn a_ready_pod_is_preferred_unless_another_is_asked_for() {
        let set = json!({"metadata": {"name": "web"}, "status": {"updateRevision": "web-r2"}});
        let set = WorkloadObject::new(SupportedKind::CloneSet, set).unwrap();
        let pods = [("a", "r1", "False"), ("b", "r1", "True"), ("c", "r2", "False")].map(
            |(name, revision, ready)| {
                let conditions =
                    json!([{"type": "Ready", "status": ready, "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
                let metadata = json!({"name": name, "labels": {"controller-revision-hash": revision}});
                let status = json!({"phase": "Running", "conditions": conditions});
                decode(&json!({"metadata": metadata, "spec": {"nodeName": name}, "status": status})).unwrap()
            },
        );
        let best =
            |revision, node| best_pod(&set, &pods, revision, node).map(|pod| pod.meta.name.to_string());
        assert_eq!(best(None, None).unwrap(), "b");
        assert_eq!(best(Some("new"), None).unwrap(), "c");
        assert_eq!(best(Some("r1"), Some("a")).unwrap(), "a");
        let error = best(Some("old"), Some("c")).unwrap_err();
        assert_eq!(error.to_string(), "cloneset/web has no pod of revision old on node c");
    }
}
