//! Shows how far a rollout has come.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use refit_api::WaitReason;
use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::{RolloutPhase, StagedStatus};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use serde::Serialize;

use super::Args;
use crate::Session;
use crate::api::number;
use crate::kind::{SupportedKind, WorkloadReference};
use crate::output::text::{Line, Tone, bar, heading, line, plain, table};
use crate::output::{CommandResult, LiveOutput};
use crate::poll::Poll;
use crate::reported::{OneLineStatus, Standing};
use crate::staged::position;
use crate::workload::WorkloadObject;

const BAR_WIDTH: usize = 40;
const PODS_SHOWN: usize = 6;
/// With more pods than this, there is no dot for each.
const MAX_DOTS: usize = 24;

pub(super) async fn run(session: &Session, args: &Args, reference: &WorkloadReference) -> Result<()> {
    let api = &session.api;
    let mut workload = WorkloadObject::get(api, reference).await?;
    let (mut poll, mut live) = (Poll::new(args.timeout.timeout), LiveOutput::new(&session.out));
    loop {
        // The pods are read after the status, so they are never older than a status that reports completion.
        let pods = poll.read(async || workload.pods(api).await).await?;
        let status = RolloutStatus::new(&workload, &pods, args.watch.then(|| poll.elapsed()));
        match args.watch {
            true => live.show(&status, &status.log()),
            false => session.out.report(&status),
        }
        if let Some(staged) = workload.failed_rollout() {
            bail!("{workload} has {}", position(&staged));
        }
        if let Some(message) = workload.missed_deadline() {
            bail!("{workload} has missed its progress deadline: {message}");
        }
        if !args.watch || status.stage.is_final() {
            return Ok(());
        }
        poll.pause(&format!("the rollout of {workload}")).await?;
        workload = poll.read(async || workload.reread(api).await).await?;
    }
}

/// Sums a workload up from its status alone.
pub(super) fn summary(workload: &WorkloadObject) -> OneLineStatus {
    let stage = StatusHeadline::of(workload);
    let outcome = match stage {
        StatusHeadline::NotObserved | StatusHeadline::RollingOut => Standing::Underway,
        StatusHeadline::Paused | StatusHeadline::AwaitingApproval | StatusHeadline::NotInjected => {
            Standing::NeedsAttention
        }
        StatusHeadline::DeadlineExceeded | StatusHeadline::RolledBack | StatusHeadline::Halted => {
            Standing::Failed
        }
        StatusHeadline::AtPartition | StatusHeadline::Complete => Standing::Settled,
    };
    let ready = number(
        &workload.json,
        match workload.kind {
            SupportedKind::DaemonSet => "/status/numberReady",
            SupportedKind::SidecarSet => "/status/readyPods",
            SupportedKind::CloneSet | SupportedKind::StatefulSet | SupportedKind::UnitedDeployment => {
                "/status/readyReplicas"
            }
        },
    );
    OneLineStatus {
        outcome,
        state: stage.words(workload).into(),
        progress: format!(
            "{ready} of {} ready, {} updated",
            workload.desired() + workload.uninjected(),
            workload.updated()
        ),
        note: waits(workload).into_iter().next().unwrap_or_default(),
    }
}

/// Returns the controller's waits, and the pods that a SidecarSet reaches only once someone replaces them.
fn waits(workload: &WorkloadObject) -> Vec<String> {
    let uninjected = workload.condition("Injected", false);
    let uninjected = uninjected.map(|absence| workload.describe_absence(&absence));
    let reported = workload.waits().into_iter().map(|wait| wait.message);
    reported.chain(uninjected).chain(workload.drift().map(|drift| drift.message)).collect()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RolloutStatus {
    workload: String,
    stage: StatusHeadline,
    #[serde(skip)]
    stage_in_words: &'static str,
    /// How the rollout stands under its policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<StagedStatus>,
    desired: usize,
    updated: usize,
    updated_ready: usize,
    ready: usize,
    /// The newest revision comes first.
    revisions: Vec<RevisionRow>,
    /// The pods that are not simply ready.
    pods: Vec<PodRow>,
    waits: Vec<String>,
    #[serde(skip)]
    elapsed: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum StatusHeadline {
    NotObserved,
    RollingOut,
    Paused,
    AwaitingApproval,
    DeadlineExceeded,
    RolledBack,
    Halted,
    /// A SidecarSet has done what it can, but some of the pods that it selects lack the sidecars.
    NotInjected,
    AtPartition,
    Complete,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RevisionRow {
    hash: String,
    is_newest: bool,
    images: Vec<String>,
    pods: BTreeMap<ShownPodState, usize>,
}

#[derive(Serialize)]
struct PodRow {
    name: String,
    node: String,
    state: ShownPodState,
    detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum ShownPodState {
    Ready,
    Failing,
    Held,
    Updating,
    Unready,
    Terminating,
}

impl ShownPodState {
    fn of(pod: &Pod) -> (ShownPodState, String) {
        match (refit_rollout::trouble(pod), pod.state) {
            _ if pod.meta.terminating => (ShownPodState::Terminating, String::new()),
            (Some((reason, detail)), _) => (ShownPodState::Failing, format!("{}: {detail}", reason.as_str())),
            (_, Some(LifecycleState::PreparingDelete)) => (ShownPodState::Held, "preDelete hook".into()),
            (_, Some(LifecycleState::PreparingUpdate | LifecycleState::Updated)) => {
                (ShownPodState::Held, "inPlaceUpdate hook".into())
            }
            _ if pod.update.as_ref().is_some_and(|update| update.grace.is_some()) => {
                (ShownPodState::Updating, "leaving its Services".into())
            }
            _ if pod.update.is_some() => (ShownPodState::Updating, "restarting in place".into()),
            (_, Some(LifecycleState::PreparingNormal)) if pod.is_ready() => {
                (ShownPodState::Held, "preNormal hook".into())
            }
            _ if pod.is_ready() => (ShownPodState::Ready, String::new()),
            _ => (ShownPodState::Unready, refit_rollout::waiting::unreadiness(pod)),
        }
    }

    /// Returns the state's colour, its word, and a symbol that identifies it without colour.
    fn display(self) -> (Tone, &'static str, &'static str) {
        match self {
            ShownPodState::Ready => (Tone::Good, "ready", "●"),
            ShownPodState::Failing => (Tone::Bad, "failing", "×"),
            ShownPodState::Held => (Tone::Accent, "held", "◆"),
            ShownPodState::Updating => (Tone::Busy, "updating", "◐"),
            ShownPodState::Unready => (Tone::Busy, "unready", "○"),
            ShownPodState::Terminating => (Tone::Dim, "terminating", "·"),
        }
    }
}

impl StatusHeadline {
    fn of(workload: &WorkloadObject) -> StatusHeadline {
        let phase = workload.staged().map(|staged| staged.phase);
        match workload.condition("Ready", true) {
            _ if !workload.is_observed() => StatusHeadline::NotObserved,
            _ if phase == Some(RolloutPhase::RolledBack) => StatusHeadline::RolledBack,
            _ if phase == Some(RolloutPhase::Halted) => StatusHeadline::Halted,
            Some(_) if workload.condition("Injected", false).is_some() => StatusHeadline::NotInjected,
            _ if workload.reached_partition().is_some() => StatusHeadline::AtPartition,
            Some(_) => StatusHeadline::Complete,
            None if workload.missed_deadline().is_some() => StatusHeadline::DeadlineExceeded,
            None if workload.waits_for_resume() => StatusHeadline::Paused,
            None if workload.waits_for(|reason| reason == WaitReason::Approval) => {
                StatusHeadline::AwaitingApproval
            }
            None => StatusHeadline::RollingOut,
        }
    }

    /// Whether the controller has done all that it will.
    fn is_final(self) -> bool {
        matches!(self, StatusHeadline::Complete | StatusHeadline::AtPartition | StatusHeadline::NotInjected)
    }

    fn tone(self) -> Tone {
        match self {
            StatusHeadline::NotObserved | StatusHeadline::RollingOut => Tone::Busy,
            StatusHeadline::Paused | StatusHeadline::AwaitingApproval | StatusHeadline::NotInjected => {
                Tone::Accent
            }
            StatusHeadline::DeadlineExceeded | StatusHeadline::RolledBack | StatusHeadline::Halted => {
                Tone::Bad
            }
            StatusHeadline::AtPartition | StatusHeadline::Complete => Tone::Good,
        }
    }

    fn words(self, workload: &WorkloadObject) -> &'static str {
        match self {
            StatusHeadline::NotObserved => "waiting for the controller",
            StatusHeadline::RollingOut => "rolling out",
            StatusHeadline::Paused => "paused",
            StatusHeadline::AwaitingApproval => "waiting for approval",
            StatusHeadline::RolledBack => "rolled back",
            StatusHeadline::Halted => "halted",
            StatusHeadline::DeadlineExceeded => "past its deadline",
            StatusHeadline::NotInjected => "pods lack its sidecars",
            StatusHeadline::AtPartition if workload.has_update_selector() => "complete within its selector",
            StatusHeadline::AtPartition => "complete up to its partition",
            StatusHeadline::Complete => "complete",
        }
    }
}

impl RolloutStatus {
    fn new(workload: &WorkloadObject, pods: &[Pod], elapsed: Option<Duration>) -> Self {
        let (mut revisions, mut pod_rows) = (Vec::<RevisionRow>::new(), Vec::new());
        let containers = workload.containers();
        for pod in pods.iter().filter(|pod| !pod.is_finished()) {
            let (hash, (state, detail)) = (workload.revision_of(pod), ShownPodState::of(pod));
            let at = revisions.iter().position(|found| found.hash == hash).unwrap_or_else(|| {
                let is_newest = workload.is_observed() && hash == workload.update_revision();
                // A pod has its new revision a moment before its new images.
                let image = |(name, wanted): &(&str, &str)| match is_newest {
                    true => Some(wanted.to_string()),
                    false => Some(pod.container(name)?.image.to_string()),
                };
                let images = containers.iter().filter_map(image).collect();
                revisions.push(RevisionRow { hash, is_newest, images, pods: BTreeMap::new() });
                revisions.len() - 1
            });
            *revisions[at].pods.entry(state).or_default() += 1;
            if state != ShownPodState::Ready {
                let node = pod.node.as_ref().map(ToString::to_string).unwrap_or_default();
                pod_rows.push(PodRow { name: workload.name_of(pod), node, state, detail });
            }
        }
        revisions.sort_by_key(|revision| (!revision.is_newest, revision.hash.clone()));
        pod_rows.sort_by_key(|pod| pod.state);
        let (updated, updated_ready) = updated_counts(workload, &revisions);
        RolloutStatus {
            workload: workload.to_string(),
            stage: StatusHeadline::of(workload),
            stage_in_words: StatusHeadline::of(workload).words(workload),
            rollout: workload.staged(),
            desired: workload.desired() + workload.uninjected(),
            updated,
            updated_ready,
            ready: revisions.iter().filter_map(|revision| revision.pods.get(&ShownPodState::Ready)).sum(),
            revisions,
            pods: pod_rows,
            waits: waits(workload),
            elapsed,
        }
    }

    fn progress(&self) -> String {
        format!("{} of {} updated and ready", self.updated_ready, self.desired)
    }

    fn log(&self) -> Vec<Line> {
        if let Some(failed) = self.rollout.as_ref().filter(|staged| staged.phase.is_failure()) {
            return vec![plain(format!("{} {}: {}", self.workload, self.stage_in_words, failed.message))];
        }
        let waits = self.waits.first().map(|wait| format!("; {wait}")).unwrap_or_default();
        let running = self.rollout.as_ref().filter(|staged| staged.phase == RolloutPhase::Running);
        let stage = running.map(|it| format!(", stage {} of {}", it.stage, it.stages)).unwrap_or_default();
        vec![plain(format!("{} {}{stage}: {}{waits}", self.workload, self.stage_in_words, self.progress()))]
    }

    fn revision_row(&self, revision: &RevisionRow) -> Vec<Line> {
        let (mut dots, mut words) = (Line::default(), Vec::new());
        for (state, count) in &revision.pods {
            let (tone, word, symbol) = state.display();
            if self.desired <= MAX_DOTS {
                let is_old = *state == ShownPodState::Ready && !revision.is_newest;
                dots =
                    dots.add(if is_old { Tone::Plain } else { tone }, symbol.repeat(*count.min(&MAX_DOTS)));
            }
            words.push(format!("{count} {word}"));
        }
        let gap = if self.desired <= MAX_DOTS { "  " } else { "" };
        let is_good =
            self.rollout.as_ref().is_some_and(|it| revision_hash(&it.good_revision) == revision.hash);
        let hash = match revision.is_newest {
            true => line(Tone::Bold, &revision.hash).add(Tone::Accent, " new"),
            false => plain(&revision.hash).add(Tone::Good, if is_good { " good" } else { "" }),
        };
        vec![
            hash,
            plain(revision.images.join(", ")),
            dots.add(Tone::Plain, format!("{gap}{}", words.join(", "))),
        ]
    }
}

/// Returns how many pods are updated, and how many of those are ready.
fn updated_counts(workload: &WorkloadObject, revisions: &[RevisionRow]) -> (usize, usize) {
    let counter = |pointer| number(&workload.json, pointer).try_into().unwrap_or(0);
    match workload.kind {
        // For these two kinds, a pod can be up to date at an earlier revision.
        SupportedKind::SidecarSet => (workload.updated(), counter("/status/updatedReadyPods")),
        SupportedKind::UnitedDeployment => (workload.updated(), counter("/status/updatedReadyReplicas")),
        SupportedKind::CloneSet | SupportedKind::StatefulSet | SupportedKind::DaemonSet => {
            revisions.iter().find(|revision| revision.is_newest).map_or((0, 0), |newest| {
                let count = |state| newest.pods.get(&state).copied().unwrap_or(0);
                (
                    newest.pods.values().sum::<usize>() - count(ShownPodState::Terminating),
                    count(ShownPodState::Ready),
                )
            })
        }
    }
}

impl CommandResult for RolloutStatus {
    fn lines(&self) -> Vec<Line> {
        let (tone, stage) = (self.stage.tone(), self.stage_in_words);
        let seconds = self.elapsed.map(|elapsed| elapsed.as_secs());
        let clock =
            seconds.map(|seconds| format!("  {}:{:02}", seconds / 60, seconds % 60)).unwrap_or_default();
        let parts =
            [(Tone::Good, self.updated_ready), (Tone::Busy, self.updated.saturating_sub(self.updated_ready))];
        let mut sections = vec![vec![
            line(Tone::Bold, &self.workload).add(tone, format!("  {stage}")).add(Tone::Dim, clock),
            bar(&parts, self.desired, BAR_WIDTH).add(Tone::Plain, format!("  {}", self.progress())),
        ]];
        sections[0].extend(self.rollout.iter().map(|staged| plain(position(staged))));
        if !self.revisions.is_empty() {
            let rows = self.revisions.iter().map(|revision| self.revision_row(revision));
            sections
                .push(table([heading(&["REVISION", "IMAGES", "PODS"])].into_iter().chain(rows).collect()));
        }
        if !self.pods.is_empty() {
            let rows = self.pods.iter().take(PODS_SHOWN).map(|pod| {
                let (tone, word, _) = pod.state.display();
                vec![plain(&pod.name), plain(&pod.node), line(tone, word), line(Tone::Dim, &pod.detail)]
            });
            let mut lines = table([heading(&["POD", "NODE", "STATE"])].into_iter().chain(rows).collect());
            let more = self.pods.len().saturating_sub(PODS_SHOWN);
            lines.extend((more > 0).then(|| line(Tone::Dim, format!("and {more} more"))));
            sections.push(lines);
        }
        if !self.waits.is_empty() {
            let wait = |wait| line(Tone::Dim, "waiting: ").add(Tone::Plain, wait);
            sections.push(self.waits.iter().map(wait).collect());
        }
        sections.join(&Line::default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::members::decode;

    fn workload(observed: i64, ready: &str) -> WorkloadObject {
        let json = json!({
            "metadata": {"name": "web", "namespace": "shop", "generation": 2},
            "spec": {"replicas": 4, "template": {"spec": {"containers": [{"name": "app", "image": "web:2"}]}}},
            "status": {
                "observedGeneration": observed,
                "updateRevision": "web-new",
                "conditions": [{"type": "Ready", "status": ready}],
            },
        });
        WorkloadObject::new(SupportedKind::CloneSet, json).unwrap()
    }

    fn pod(name: &str, revision: &str, state: Value) -> Pod {
        let ready = if state.is_null() { "True" } else { "False" };
        decode(&json!({
            "metadata": {"name": name, "labels": {"controller-revision-hash": revision}},
            "spec": {"nodeName": "n1", "containers": [{"name": "app", "image": "web:1"}]},
            "status": {
                "phase": "Running",
                "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": "2026-01-01T00:00:00Z"}],
                "containerStatuses": [{"name": "app", "state": if state.is_null() { json!({}) } else { state }}],
            },
        }))
        .unwrap()
    }

    #[test]
    fn pods_are_shown_by_revision_and_state() {
        let failing = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let pods =
            [pod("a", "web-old", Value::Null), pod("b", "web-new", Value::Null), pod("c", "new", failing)];
        let lines = RolloutStatus::new(&workload(2, "False"), &pods, None).lines();
        assert_eq!(
            lines.iter().map(|line| line.render(false)).collect::<Vec<_>>(),
            [
                "cloneset/web  rolling out",
                "██████████▒▒▒▒▒▒▒▒▒▒░░░░░░░░░░░░░░░░░░░░  1 of 4 updated and ready",
                "",
                "REVISION  IMAGES  PODS",
                "new new   web:2   ●×  1 ready, 1 failing",
                "old       web:1   ●  1 ready",
                "",
                "POD  NODE  STATE",
                "c    n1    failing  ContainerFailing: container app: CrashLoopBackOff",
            ]
        );
    }

    #[test]
    fn a_status_from_before_the_last_edit_completes_nothing() {
        assert_eq!(
            [1, 2].map(|seen| StatusHeadline::of(&workload(seen, "True"))),
            [StatusHeadline::NotObserved, StatusHeadline::Complete]
        );
    }
}
