//! `history`: a workload's revisions, and what each changed.

use anyhow::{Context, Result, ensure};
use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::{FailureCause, RolloutPhase, RolloutRecord};
use refit_api::{Time, keys};
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use crate::Session;
use crate::api::{number, remove, text};
use crate::kind::WorkloadArgument;
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, counted, indented, line, plain};
use crate::staged::record_on;
use crate::workload::WorkloadObject;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: WorkloadArgument,
    /// Show all of this revision
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u32>,
}

#[derive(Serialize)]
struct HistoryListing {
    workload: String,
    revisions: Vec<HistoryEntry>,
    #[serde(skip)]
    shows_content: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HistoryEntry {
    revision: i64,
    name: String,
    created: Option<Time>,
    is_present: bool,
    pods: usize,
    change_cause: String,
    /// How the revision's latest staged rollout stands, or has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    rollout: Option<RevisionVerdict>,
    /// A unified diff from the revision before.
    diff: Vec<String>,
    spec: Value,
}

#[derive(Serialize)]
struct RevisionVerdict {
    phase: RolloutPhase,
    stage: u32,
    cause: Option<FailureCause>,
    message: String,
}

impl RevisionVerdict {
    fn of(revision: &Value) -> Option<Self> {
        let RolloutRecord { number, phase, stage, cause, message, .. } = record_on(revision)?;
        (revision["revision"] == number).then_some(RevisionVerdict { phase, stage, cause, message })
    }

    fn line(&self, is_present: bool) -> Line {
        let RevisionVerdict { stage, message, .. } = self;
        match self.phase {
            RolloutPhase::Running if is_present => line(Tone::Busy, format!("at stage {stage}")),
            RolloutPhase::Running => line(Tone::Dim, format!("superseded at stage {stage}")),
            RolloutPhase::Skipped => line(Tone::Dim, format!("not judged, because {message}")),
            RolloutPhase::Passed => line(Tone::Good, "passed"),
            RolloutPhase::RolledBack => line(Tone::Bad, "rolled back: ").add(Tone::Plain, message),
            RolloutPhase::Halted => line(Tone::Bad, "halted: ").add(Tone::Plain, message),
        }
    }
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let workload = WorkloadObject::get_observed(&session.api, &args.target.reference()?).await?;
    let (revisions, pods) = (workload.revisions(session).await?, workload.pods(&session.api).await?);
    let on_pods: Vec<_> =
        pods.iter().filter(|pod| pod.is_active()).map(|pod| workload.revision_of(pod)).collect();
    let entry = |(at, revision): (usize, &Value)| {
        let name = text(revision, "/metadata/name");
        let before = at.checked_sub(1).map(|before| content(&revisions[before]));
        HistoryEntry {
            revision: number(revision, "/revision"),
            name: name.into(),
            created: Time::parse(text(revision, "/metadata/creationTimestamp")),
            is_present: is_present(&workload, revision),
            pods: on_pods.iter().filter(|hash| *hash == revision_hash(name)).count(),
            change_cause: text(revision, "/metadata/annotations/kubernetes.io~1change-cause").into(),
            rollout: RevisionVerdict::of(revision),
            diff: before.map(|before| diff(&before, &content(revision))).unwrap_or_default(),
            spec: content(revision),
        }
    };
    let mut entries: Vec<_> = revisions.iter().enumerate().map(entry).collect();
    if let Some(wanted) = args.revision {
        numbered(&workload, &revisions, wanted)?;
        entries.retain(|entry| entry.revision == i64::from(wanted));
    }
    let shows_content = args.revision.is_some();
    session.out.report(&HistoryListing { workload: workload.to_string(), revisions: entries, shows_content });
    Ok(())
}

pub(super) fn is_present(workload: &WorkloadObject, revision: &Value) -> bool {
    revision_hash(text(revision, "/metadata/name")) == workload.update_revision()
}

pub(super) fn numbered<'a>(
    workload: &WorkloadObject,
    revisions: &'a [Value],
    wanted: u32,
) -> Result<&'a Value> {
    revisions.iter().find(|revision| revision["revision"] == wanted).with_context(|| {
        let numbers: Vec<_> = revisions.iter().map(|revision| revision["revision"].to_string()).collect();
        format!("{workload} has no revision {wanted}; it has {}", numbers.join(", "))
    })
}

/// Returns the earlier revision that last passed or worked. If there is none, it returns the current revision, or
/// else the revision before the present one.
pub(super) fn previous<'a>(workload: &WorkloadObject, revisions: &'a [Value]) -> Result<&'a Value> {
    ensure!(
        workload.is_observed(),
        "no controller has seen the present spec of {workload}; use --to-revision"
    );
    let good = workload.staged().unwrap_or_default().good_revision;
    let rank = |revision: &&Value| {
        let record = record_on(revision).unwrap_or_default();
        let worked_at = revision["metadata"]["annotations"][keys::WORKED_AT].as_str();
        let is_current = revision["metadata"]["name"] == text(&workload.json, "/status/currentRevision");
        // A revision can fail a check although all of its pods work.
        let has_failed = record.phase.is_failure();
        let worked_at = worked_at.and_then(|number| number.parse::<i64>().ok()).max(record.passed);
        (
            revision["metadata"]["name"] == good,
            !has_failed,
            worked_at,
            is_current,
            number(revision, "/revision"),
        )
    };
    let earlier = revisions.iter().filter(|revision| !is_present(workload, revision));
    earlier.max_by_key(rank).with_context(|| format!("{workload} has no earlier revision"))
}

/// Returns the fields of the spec that a revision holds. A field that the spec did not have is null.
pub(super) fn content(revision: &Value) -> Value {
    let mut spec = revision["data"]["spec"].clone();
    for (parent, key) in
        [("", "$patch"), ("/template", "$patch"), ("/template/metadata", "creationTimestamp")]
    {
        remove(&mut spec, parent, key);
    }
    spec
}

fn yaml(value: &Value) -> String {
    serde_yaml::to_string(value).unwrap_or_default()
}

fn diff(before: &Value, after: &Value) -> Vec<String> {
    let (before, after) = (yaml(before), yaml(after));
    let diff = TextDiff::from_lines(&before, &after).unified_diff().context_radius(2).to_string();
    diff.lines().map(String::from).collect()
}

impl CommandResult for HistoryListing {
    fn lines(&self) -> Vec<Line> {
        let mut sections = Vec::new();
        for entry in &self.revisions {
            let created = entry.created.map(|time| time.to_string()).unwrap_or_default();
            let mut lines = vec![
                line(Tone::Bold, format!("revision {}", entry.revision))
                    .add(Tone::Plain, format!("  {}  {}", entry.name, counted(entry.pods, "pod")))
                    .add(Tone::Dim, format!("  {created}"))
                    .add(Tone::Accent, if entry.is_present { "  present" } else { "" }),
            ];
            lines.extend(indented((!entry.change_cause.is_empty()).then(|| plain(&entry.change_cause))));
            lines.extend(indented(entry.rollout.iter().map(|verdict| verdict.line(entry.is_present))));
            match self.shows_content {
                true => lines.extend(indented(yaml(&entry.spec).lines().map(plain))),
                false => lines.extend(indented(entry.diff.iter().skip(1).map(|row| diff_line(row)))),
            }
            sections.push(lines);
        }
        if sections.is_empty() {
            sections.push(vec![plain(format!("{} has no revisions yet", self.workload))]);
        }
        sections.join(&Line::default())
    }
}

fn diff_line(row: &str) -> Line {
    match row.chars().next() {
        Some('+') => line(Tone::Good, row),
        Some('-') => line(Tone::Bad, row),
        Some('@') => line(Tone::Dim, " ..."),
        _ => line(Tone::Dim, row),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kind::SupportedKind;

    /// What `undo` picks from revisions 1 to 4, of which the last is the present one.
    fn undone_to(current: &str, worked: &[i64]) -> i64 {
        let status = json!({"observedGeneration": 1, "currentRevision": current, "updateRevision": "web-4"});
        let set = json!({"metadata": {"name": "web", "generation": 1}, "status": status});
        let revision = |number: i64| {
            let annotations = json!({keys::WORKED_AT: worked.contains(&number).then(|| number.to_string())});
            json!({"metadata": {"name": format!("web-{number}"), "annotations": annotations}, "revision": number})
        };
        let revisions: Vec<_> = (1..=4).map(revision).collect();
        number(
            previous(&WorkloadObject::new(SupportedKind::CloneSet, set).unwrap(), &revisions).unwrap(),
            "/revision",
        )
    }

    #[test]
    fn undo_skips_the_revisions_that_never_worked() {
        assert_eq!(undone_to("", &[1, 2]), 2);
        assert_eq!(undone_to("web-4", &[1, 4]), 1);
    }

    #[test]
    fn undo_prefers_the_good_revision_and_avoids_one_that_has_failed() {
        let revision = |number: i64, phase: &str| {
            let record = json!({"number": number, "phase": phase}).to_string();
            let annotations = json!({keys::WORKED_AT: number.to_string(), "refit.dev/rollout": record});
            json!({"metadata": {"name": format!("web-{number}"), "annotations": annotations}, "revision": number})
        };
        let revisions = [
            revision(1, "Passed"),
            revision(2, "Skipped"),
            revision(3, "RolledBack"),
            revision(4, "Running"),
        ];
        for (good, expected) in [("web-1", 1), ("web-4", 2)] {
            let status = json!({"updateRevision": "web-4", "rollout": {"goodRevision": good}});
            let set = WorkloadObject::new(
                SupportedKind::CloneSet,
                json!({"metadata": {"name": "web"}, "status": status}),
            );
            assert_eq!(previous(&set.unwrap(), &revisions).unwrap()["revision"], expected);
        }
    }

    #[test]
    fn with_no_record_undo_takes_the_current_revision_or_else_the_one_before() {
        assert_eq!(undone_to("web-1", &[]), 1);
        assert_eq!(undone_to("web-4", &[4]), 3);
    }
}
