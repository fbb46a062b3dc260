//! The kinds that a schedule can create, and what is demanded of their templates.

use serde_json::Value;

use super::AdvancedCronJob;
use crate::images::ImageListPullJob;
use crate::json::items;
use crate::{Findings, Gates, Kind, broadcastjob};

const LONGEST_PULL_DEADLINE: i64 = 86_400;

/// The kind of object that each run creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildKind {
    Job,
    BroadcastJob,
    ImageListPullJob,
}

impl ChildKind {
    pub const ALL: [Self; 3] = [Self::Job, Self::BroadcastJob, Self::ImageListPullJob];

    /// Returns the kind's field in `spec.template`.
    pub fn field(self) -> &'static str {
        match self {
            Self::Job => "jobTemplate",
            Self::BroadcastJob => "broadcastJobTemplate",
            Self::ImageListPullJob => "imageListPullJobTemplate",
        }
    }

    /// Returns the path of the kind's template.
    pub fn path(self) -> String {
        format!("spec.template.{}", self.field())
    }
}

/// Notes what the child's own kind would refuse. A Job's further rules, and pod templates, are left to the API server.
pub(super) fn check(cron_job: &AdvancedCronJob, gates: &Gates, findings: &mut Findings) {
    let (child, path) = (cron_job.child.to_value(), cron_job.child_kind.path());
    if !child["spec"].is_object() {
        return;
    }
    let own = match cron_job.child_kind {
        ChildKind::Job => check_job(&child["spec"]["template"]["spec"]),
        ChildKind::BroadcastJob => broadcastjob::check_spec(&child["spec"], "spec"),
        ChildKind::ImageListPullJob => check_pulls(&child, gates),
    };
    for error in own.errors {
        findings.error(format_args!("{path}.{}", error.path), error.message);
    }
}

fn check_job(pod: &Value) -> Findings {
    let mut findings = Findings::default();
    if items(&pod["containers"]).is_empty() {
        findings.error("spec.template.spec.containers", "must list at least one container");
    }
    if !matches!(pod["restartPolicy"].as_str(), Some("Never" | "OnFailure")) {
        findings.error("spec.template.spec.restartPolicy", "must be set to Never or OnFailure");
    }
    findings
}

fn check_pulls(child: &Value, gates: &Gates) -> Findings {
    let mut findings = ImageListPullJob::validate(child, None, gates);
    let policy = &child["spec"]["completionPolicy"];
    let mut refuse = |field: &str, rule: &str| {
        let path = format!("spec.completionPolicy.{field}");
        if findings.errors.iter().all(|known| known.path != path) {
            findings.error(path, rule);
        }
    };
    if policy["type"] == "Never" {
        refuse("type", "must be Always, since each run has to end");
    }
    if !policy["ttlSecondsAfterFinished"].is_null() {
        refuse("ttlSecondsAfterFinished", "must not be set; the history limits remove finished runs");
    }
    if policy["activeDeadlineSeconds"].as_i64() > Some(LONGEST_PULL_DEADLINE) {
        refuse("activeDeadlineSeconds", &format!("must be at most {LONGEST_PULL_DEADLINE}"));
    }
    findings
}
