//! `pause`, `resume`, `promote` and `undo`, and the write that every edit of a workload's spec goes through.

use anyhow::{Context, Result, bail, ensure};
use refit_api::Amount;
use serde::Serialize;
use serde_json::{Value, json};

use super::history;
use super::request::{self, Steering};
use crate::Session;
use crate::api::{JSON_PATCH, items, nested, number, text};
use crate::kind::{SupportedKind, WorkloadArgument};
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, line};
use crate::preview::{Preview, Previews};
use crate::workload::WorkloadObject;

pub(super) const SUBSET_PARTITIONS: &str = "/spec/updateStrategy/manualUpdate/partitions";

#[derive(clap::Args)]
pub(crate) struct DryRun {
    /// Change nothing, and show what would happen to the pods
    #[arg(long)]
    pub(super) dry_run: bool,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) target: WorkloadArgument,
    #[command(flatten)]
    pub(super) mode: DryRun,
}

#[derive(clap::Args)]
pub(crate) struct Promote {
    #[command(flatten)]
    common: Args,
    /// Skip all remaining stages and verdicts, even after a failure
    #[arg(long, conflicts_with_all = ["partition", "subset", "drop_selector"])]
    full: bool,
    /// Lower the partition to this count or percentage of pods, and pass no stage [default: 0]
    #[arg(long, value_parser = parse_amount)]
    partition: Option<Amount>,
    /// Only this subset of a UnitedDeployment
    #[arg(long, value_name = "NAME")]
    subset: Option<String>,
    /// Also remove the selector that limits the update of a DaemonSet or SidecarSet
    #[arg(long)]
    drop_selector: bool,
}

#[derive(clap::Args)]
pub(crate) struct Undo {
    #[command(flatten)]
    common: Args,
    /// The revision's number; 0 for the one before the present
    #[arg(long, default_value_t = 0, value_name = "NUMBER")]
    to_revision: u32,
}

pub(super) fn parse_amount(text: &str) -> Result<Amount, &'static str> {
    text.parse().map_err(|_| "expected a count or a percentage, such as 2 or 50%")
}

pub(crate) async fn pause(session: &Session, args: &Args, paused: bool) -> Result<()> {
    let workload = WorkloadObject::get(&session.api, &args.target.reference()?).await?;
    let edited = with_pause(&workload, paused)?;
    save(session, &args.mode, &workload, edited, if paused { "paused" } else { "resumed" }).await
}

pub(crate) async fn promote(session: &Session, args: &Promote) -> Result<()> {
    let mut workload = WorkloadObject::get(&session.api, &args.common.target.reference()?).await?;
    if workload.rolling("paused") == true {
        crate::output::warning(&format!("{workload} is paused, so no pod is updated until it is resumed"));
    }
    let is_about_partition = args.partition.is_some() || args.subset.is_some() || args.drop_selector;
    if !is_about_partition && workload.json["status"]["rollout"].is_object() {
        workload = request::observed(&session.api, workload).await?;
        let steering = if args.full { Steering::PromoteInFull } else { Steering::Promote };
        // Once a stage has baked at the user's partition, it is the partition that holds the rollout.
        if steering.verb_for(&workload).is_some() && (args.full || workload.reached_partition().is_none()) {
            if workload.pods_kept_by(workload.partition()) > 0 {
                crate::output::warning(&format!("{workload} also has a partition; --partition lowers it"));
            }
            return request::send(session, &args.common.mode, &workload, steering).await;
        }
        ensure!(
            workload.failed_rollout().is_none(),
            "the revision of {workload} has failed; use retry, or pass --full to roll it out unjudged"
        );
    }
    let partition = args.partition.unwrap_or(Amount::Count(0));
    let mut edited = with_partition(&workload, partition, args.subset.as_deref())?;
    let mut done = format!("promoted to partition {partition}");
    if workload.has_update_selector() && args.drop_selector {
        let pointer = workload.kind.rolling("selector").unwrap_or_default();
        json_patch::merge(&mut edited, &nested(&pointer, Value::Null));
        done += ", with no selector";
    } else if workload.has_update_selector() {
        crate::output::warning(&format!(
            "a selector limits the update of {workload}; pass --drop-selector to go past it"
        ));
    }
    save(session, &args.common.mode, &workload, edited, &done).await
}

pub(crate) async fn undo(session: &Session, args: &Undo) -> Result<()> {
    let workload = WorkloadObject::get_observed(&session.api, &args.common.target.reference()?).await?;
    let revisions = workload.revisions(session).await?;
    let revision = match args.to_revision {
        0 => history::previous(&workload, &revisions)?,
        wanted => history::numbered(&workload, &revisions, wanted)?,
    };
    let done = format!("rolled back to revision {}", number(revision, "/revision"));
    let is_present = workload.is_observed() && history::is_present(&workload, revision);
    let edited = if is_present { workload.json.clone() } else { with_revision(&workload, revision)? };
    save(session, &args.common.mode, &workload, edited, &done).await
}

pub(super) fn with(workload: &WorkloadObject, pointer: &str, value: Value) -> Value {
    let mut edited = workload.json.clone();
    json_patch::merge(&mut edited, &nested(pointer, value));
    edited
}

fn with_pause(workload: &WorkloadObject, paused: bool) -> Result<Value> {
    let pointer = workload.kind.rolling("paused").with_context(|| {
        format!("{workload} has no pause; its subsets are held back by spec.updateStrategy.manualUpdate.partitions")
    })?;
    if (workload.rolling("paused") == true) == paused {
        return Ok(workload.json.clone());
    }
    let is_manual = text(&workload.json, "/spec/updateStrategy/type") == "OnDelete";
    ensure!(
        !(paused && is_manual),
        "{workload} updates pods only when they are deleted, so it cannot be paused"
    );
    Ok(with(workload, &pointer, if paused { true.into() } else { Value::Null }))
}

fn with_partition(workload: &WorkloadObject, wanted: Amount, subset: Option<&str>) -> Result<Value> {
    let Some(pointer) = workload.kind.rolling("partition") else {
        return with_subset_partitions(workload, wanted, subset);
    };
    ensure!(subset.is_none(), "--subset is for a UnitedDeployment");
    let (present, pods) = (workload.partition(), |partition| workload.pods_kept_by(partition));
    ensure!(
        pods(wanted) <= pods(present),
        "the partition of {workload} is {present}, and promoting only lowers it"
    );
    let value = match wanted {
        _ if wanted == present => return Ok(workload.json.clone()),
        // A StatefulSet's partition is always a count.
        Amount::Percent(_) if workload.kind != SupportedKind::StatefulSet => wanted.to_string().into(),
        _ => pods(wanted).into(),
    };
    Ok(with(workload, &pointer, value))
}

fn with_subset_partitions(workload: &WorkloadObject, wanted: Amount, only: Option<&str>) -> Result<Value> {
    let subsets = items(&workload.json, "/spec/topology/subsets").iter().map(|subset| text(subset, "/name"));
    let chosen: Vec<_> = subsets.filter(|name| only.is_none_or(|only| only == *name)).collect();
    ensure!(only.is_none() || !chosen.is_empty(), "{workload} has no subset {}", only.unwrap_or_default());
    let mut edited = workload.json.clone();
    for name in chosen {
        let replicas = number(&workload.json["status"]["subsetReplicas"][name], "").try_into().unwrap_or(0);
        let wanted = wanted.round_up(replicas);
        let present = edited.pointer_mut(SUBSET_PARTITIONS).and_then(|partitions| partitions.get_mut(name));
        if let Some(present) = present.filter(|present| present.as_u64() > Some(wanted.into())) {
            *present = wanted.into();
        }
    }
    Ok(edited)
}

fn with_revision(workload: &WorkloadObject, revision: &Value) -> Result<Value> {
    let content = history::content(revision);
    let fields = content.as_object().filter(|fields| !fields.is_empty());
    let fields =
        fields.with_context(|| format!("revision {} holds no spec", text(revision, "/metadata/name")))?;
    let mut edited = workload.json.clone();
    for (field, value) in fields {
        crate::api::remove(&mut edited, "/spec", field);
        json_patch::merge(&mut edited, &json!({"spec": {field: value}}));
    }
    if workload.kind == SupportedKind::UnitedDeployment {
        // Its revisions hold a `template.metadata`, which its spec lacks. The API server would warn about that field.
        crate::api::remove(&mut edited, "/spec/template", "metadata");
    }
    Ok(edited)
}

#[derive(Serialize)]
pub(super) struct Edited {
    pub(super) workload: String,
    pub(super) changed: bool,
    pub(super) message: String,
}

impl CommandResult for Edited {
    fn lines(&self) -> Vec<Line> {
        let message = if self.changed { &self.message } else { "unchanged" };
        vec![line(Tone::Bold, &self.workload).add(Tone::Plain, format!(" {message}"))]
    }
}

/// Fails for the workload of a UnitedDeployment's subset.
pub(super) fn refuse_subset(workload: &WorkloadObject) -> Result<()> {
    if let Some(owner) =
        workload.meta.controller().filter(|by| by.is(&SupportedKind::UnitedDeployment.resource()))
    {
        bail!(
            "{workload} belongs to uniteddeployment/{}, which would undo the change; change that",
            owner.name
        );
    }
    Ok(())
}

pub(super) async fn save(
    session: &Session,
    mode: &DryRun,
    workload: &WorkloadObject,
    edited: Value,
    done: &str,
) -> Result<()> {
    let api = &session.api;
    refuse_subset(workload)?;
    let changes = json_patch::diff(&workload.json, &edited).0;
    let mut after = workload.clone();
    if !changes.is_empty() {
        // The status changes all the time, so the precondition is the generation and not the resourceVersion.
        let test = |path: &str| json!({"op": "test", "path": path, "value": workload.json.pointer(path)});
        let patch = [test("/metadata/uid"), test("/metadata/generation")].into_iter();
        let patch = patch.chain(changes.iter().map(|change| json!(change))).collect();
        let path = workload.path() + if mode.dry_run { "?dryRun=All" } else { "" };
        match api.patch(&path, JSON_PATCH, &patch).await {
            Ok(stored) => after = WorkloadObject::new(workload.kind, stored)?,
            Err(error) => {
                let is_refused = crate::api::code(&error).is_some();
                let is_stale =
                    is_refused && workload.reread(api).await?.meta.generation != workload.meta.generation;
                ensure!(
                    !is_stale,
                    "someone else has just changed {workload}, so nothing was done; try again"
                );
                return Err(error);
            }
        }
    } else if !mode.dry_run {
        api.release_fields(&workload.path(), &[]).await?;
    }
    if mode.dry_run {
        report_preview(session, workload, &after).await?;
    } else {
        let (workload, changed) = (workload.to_string(), !changes.is_empty());
        session.out.report(&Edited { workload, changed, message: done.into() });
    }
    Ok(())
}

/// Prints what a dry run's edit would do to the pods.
pub(super) async fn report_preview(
    session: &Session,
    before: &WorkloadObject,
    after: &WorkloadObject,
) -> Result<()> {
    let workloads =
        Preview::of(session, session.manager.settings(&session.api).await?, Some(before), after).await?;
    session.out.report(&Previews { workloads, skipped: Vec::new() });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(kind: SupportedKind, spec: Value) -> WorkloadObject {
        let status = json!({"subsetReplicas": {"a": 4, "b": 4}});
        WorkloadObject::new(kind, json!({"metadata": {"name": "web"}, "spec": spec, "status": status}))
            .unwrap()
    }

    #[test]
    fn promoting_only_lowers_the_partition() {
        let set = workload(
            SupportedKind::CloneSet,
            json!({"replicas": 10, "updateStrategy": {"partition": "50%"}}),
        );
        let promoted = |to: &str| with_partition(&set, to.parse().unwrap(), None);
        assert_eq!(promoted("20%").unwrap()["spec"]["updateStrategy"]["partition"], "20%");
        assert!(promoted("6").unwrap_err().to_string().contains("is 50%"));

        let spec = json!({"replicas": 10, "updateStrategy": {"rollingUpdate": {"partition": 8}}});
        let promoted =
            with_partition(&workload(SupportedKind::StatefulSet, spec), Amount::percent(25), None).unwrap();
        assert_eq!(promoted["spec"]["updateStrategy"]["rollingUpdate"]["partition"], 3);
    }

    #[test]
    fn subsets_are_promoted_together_or_alone() {
        let spec = json!({
            "topology": {"subsets": [{"name": "a"}, {"name": "b"}]},
            "updateStrategy": {"manualUpdate": {"partitions": {"a": 4, "b": 1}}},
        });
        let united = workload(SupportedKind::UnitedDeployment, spec);
        let partitions = |to: &str, subset| {
            let edited = with_partition(&united, to.parse().unwrap(), subset);
            edited.map(|edited| edited["spec"]["updateStrategy"]["manualUpdate"]["partitions"].clone())
        };
        assert_eq!(partitions("50%", None).unwrap(), json!({"a": 2, "b": 1}));
        assert_eq!(partitions("0", Some("b")).unwrap(), json!({"a": 4, "b": 0}));
        assert!(partitions("0", Some("c")).is_err());
    }

    #[test]
    fn going_back_gives_a_united_deployment_no_field_that_only_its_revisions_have() {
        let template = json!({"metadata": {"labels": {"a": "b"}}, "cloneSetTemplate": {"spec": {}}});
        let revision = json!({"data": {"spec": {"template": template}}});
        let edited = with_revision(&workload(SupportedKind::UnitedDeployment, json!({})), &revision).unwrap();
        assert_eq!(edited["spec"], json!({"template": {"cloneSetTemplate": {"spec": {}}}}));
    }

    #[test]
    fn going_back_replaces_all_that_the_revision_holds() {
        let set =
            workload(SupportedKind::SidecarSet, json!({"containers": [1], "volumes": [2], "selector": {}}));
        let revision = json!({"data": {"spec": {"$patch": "replace", "containers": [3], "volumes": null}}});
        assert_eq!(
            with_revision(&set, &revision).unwrap()["spec"],
            json!({"containers": [3], "selector": {}})
        );
    }
}
