//! Reports on a WorkloadSpread: how its pods are spread, and which have no place.

use refit_api::WaitReason;
use refit_api::workloadspread::{SpreadSubsetStatus, Status};
use serde::Deserialize;
use serde_json::Value;

use super::{OneLineStatus, ReportedObject, Standing, Table};
use crate::api::{ApiClient, items};
use crate::commands::why::{Look, WaitCause};

fn subsets(spread: &ReportedObject) -> Vec<SpreadSubsetStatus> {
    Status::deserialize(&spread.json["status"]).unwrap_or_default().subset_statuses
}

pub(super) fn summary(spread: &ReportedObject) -> OneLineStatus {
    let (outcome, state, note) = match (spread.condition("InForce", false), spread.condition("Ready", false))
    {
        (Some(bypassed), _) => (Standing::NeedsAttention, "not in force", bypassed.message),
        (_, Some(unready)) => (Standing::Underway, "waiting", unready.message),
        (None, None) => (Standing::Settled, "placed", String::new()),
    };
    let counts: Vec<_> =
        subsets(spread).iter().map(|subset| format!("{} in {}", subset.replicas, subset.name)).collect();
    OneLineStatus { outcome, state: state.into(), progress: counts.join(", "), note }
}

pub(super) fn details(spread: &ReportedObject) -> Table {
    let row = |subset: SpreadSubsetStatus| {
        let spec = items(&spread.json, "/spec/subsets").iter().find(|spec| spec["name"] == subset.name);
        let limit = match spec.map(|spec| &spec["maxReplicas"]) {
            None | Some(Value::Null) => "none".into(),
            Some(Value::String(percent)) => percent.clone(),
            Some(count) => count.to_string(),
        };
        let room = match subset.missing_replicas {
            _ if subset.is_unschedulable() => "skipped: its nodes have no room".into(),
            ..0 => "any number".into(),
            0 => "full".into(),
            missing => format!("{missing} more"),
        };
        vec![subset.name, subset.replicas.to_string(), limit, room]
    };
    Table {
        headings: &["SUBSET", "PODS", "LIMIT", "ROOM"],
        rows: subsets(spread).into_iter().map(row).collect(),
    }
}

pub(super) fn causes(api: &ApiClient, spread: &ReportedObject) -> Vec<WaitCause> {
    let mut unmet: Vec<_> =
        ["InForce", "Ready"].into_iter().filter_map(|kind| spread.condition(kind, false)).collect();
    unmet.dedup_by(|one, other| one.reason == other.reason);
    let explain = |condition: refit_api::Condition| {
        let reason = WaitReason::ALL.iter().find(|reason| reason.as_str() == condition.reason);
        WaitCause::new(spread, &condition.reason, &condition.message)
            .advise(reason.map_or("", |reason| reason.advice()), |_| None)
            .look(api, &spread.meta.namespace, Look::Describe, &[&spread.to_string()])
    };
    unmet.into_iter().map(explain).collect()
}
