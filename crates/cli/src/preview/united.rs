//! Previews a UnitedDeployment. Its planner says what becomes of each subset's workload, and each of those workloads
//! is then previewed on its own.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use refit_api::uniteddeployment::{SUBSET, UnitedDeployment, WorkloadKind};
use refit_api::{Gates, Kind as _, cloneset, statefulset};
use refit_cache::{Custom, Revision, View};
use refit_model::Cluster;
use refit_runtime::{Plan, Verb};
use serde_json::{Value, json};

use super::{Effects, Inputs, Preview, WorkloadChange};
use crate::Session;
use crate::api::number;
use crate::kind::SupportedKind;
use crate::manager::ManagerSettings;
use crate::members::{decode, subset_kind};
use crate::workload::{WorkloadObject, meta_of};

/// Returns a preview for each subset's workload that exists or would be created.
pub(super) async fn preview(
    session: &Session,
    settings: ManagerSettings,
    before: Option<&WorkloadObject>,
    after: &WorkloadObject,
) -> Result<Vec<Preview>> {
    let native = || format!("{after}: its subsets are native workloads, whose rollouts cannot be previewed");
    let spec: UnitedDeployment = after.spec()?;
    let kind = subset_kind(spec.kind).with_context(native)?;
    let present = match before {
        Some(before) => before.subsets(&session.api).await?.with_context(native)?,
        None => Vec::new(),
    };
    let plan = plan_workloads(session, after, &present).await?;

    let mut previews = Vec::new();
    for workload in present.iter().filter(|workload| !workload.meta.terminating) {
        let inputs = Inputs::gather(session, workload).await?;
        let subset = workload.meta.labels.get(SUBSET);
        previews.push(
            match workload.kind == kind && spec.subsets.iter().any(|own| subset == Some(&own.name)) {
                true => {
                    let edited = edited(workload, &plan, &settings.gates)?;
                    let change = WorkloadChange::between(Some(workload), &edited);
                    Preview::with_dry_runs(session, &edited, inputs, settings, change).await?
                }
                false => removal(workload, &inputs),
            },
        );
    }
    for write in plan.actions.iter().flat_map(|action| &action.writes) {
        if let (Verb::Create(json), true) = (&write.verb, write.target.resource == kind.resource()) {
            let mut json: Value = serde_json::from_str(json)?;
            let metadata = json!({"namespace": &*after.meta.namespace, "uid": "new"});
            json_patch::merge(&mut json, &json!({"metadata": metadata}));
            let created = admitted(kind, json, None, &settings.gates)?;
            previews.push(Preview::simulate(&created, Inputs::default(), settings, WorkloadChange::Created)?);
        }
    }
    for preview in &mut previews {
        preview.part_of = Some(after.to_string());
        let in_turn = "the subsets before this one in the list have passed all stages";
        preview.assumptions.extend(preview.policy.as_ref().map(|_| in_turn.to_owned()));
        preview.assumptions.extend(spec.adaptive.map(|_| "no pod has to move to another subset".to_owned()));
    }
    Ok(previews)
}

/// Returns the UnitedDeployment's first plan after the template's revision has been stored.
async fn plan_workloads(
    session: &Session,
    united: &WorkloadObject,
    present: &[WorkloadObject],
) -> Result<Plan> {
    let pods: Vec<_> = united.pods(&session.api).await?.into_iter().map(Arc::new).collect();
    let kind_of = |workload: &WorkloadObject| {
        WorkloadKind::ALL.into_iter().find(|kind| subset_kind(*kind) == Some(workload.kind))
    };
    let workloads: Vec<_> =
        present.iter().filter_map(|workload| Some((kind_of(workload)?, &workload.json))).collect();
    let mut cluster = Cluster::at(refit_runtime::now());
    super::rollout::add_all::<Revision>(&mut cluster, united.revisions(session).await?)?;
    let view: Custom<UnitedDeployment> = decode(&united.json)?;
    let plan = |cluster: &Cluster| -> Result<Plan> {
        let (revisions, reconcile) = (cluster.list()?, cluster.reconcile_context());
        let snapshot =
            refit_uniteddeployment::Snapshot::for_preview(&view, &workloads, &pods, revisions, reconcile)?;
        Ok(refit_uniteddeployment::plan(&snapshot))
    };
    for action in plan(&cluster)?.actions {
        if action.writes.first().is_some_and(|write| write.target.resource == Revision::RESOURCE) {
            cluster.apply(&action, usize::MAX)?;
        }
    }
    plan(&cluster)
}

fn edited(workload: &WorkloadObject, plan: &Plan, gates: &Gates) -> Result<WorkloadObject> {
    let mut json = workload.json.clone();
    for write in plan.actions.iter().flat_map(|action| &action.writes) {
        if let (Verb::JsonPatch(operations), true) =
            (&write.verb, write.target.uid.as_ref() == Some(&workload.meta.uid))
        {
            json_patch::patch(&mut json, &serde_json::from_value::<json_patch::Patch>(json!(operations))?)?;
            json["metadata"]["generation"] = (number(&workload.json, "/metadata/generation") + 1).into();
        }
    }
    admitted(workload.kind, json, Some(&workload.json), gates)
}

fn admitted(
    kind: SupportedKind,
    mut json: Value,
    old: Option<&Value>,
    gates: &Gates,
) -> Result<WorkloadObject> {
    match kind {
        SupportedKind::CloneSet => cloneset::CloneSet::apply_defaults(&mut json, old, gates),
        SupportedKind::StatefulSet => statefulset::StatefulSet::apply_defaults(&mut json, old, gates),
        SupportedKind::DaemonSet | SupportedKind::SidecarSet | SupportedKind::UnitedDeployment => {
            bail!("a {} cannot be the workload of a subset", kind.resource().kind)
        }
    }
    WorkloadObject::new(kind, json)
}

/// Previews the deletion of a workload, after which the garbage collector deletes all that the workload owns.
fn removal(workload: &WorkloadObject, inputs: &Inputs) -> Preview {
    let owned = |objects: &[Value]| -> Vec<String> {
        let all = objects.iter().filter_map(|object| meta_of(object).ok());
        let owned = all.filter(|meta| meta.owners.iter().any(|owner| owner.uid == workload.meta.uid));
        owned.map(|meta| meta.name.to_string()).collect()
    };
    let effects =
        Effects { deleted: owned(&inputs.pods), claims_deleted: owned(&inputs.pvcs), ..Effects::default() };
    Preview::new(workload, WorkloadChange::Deleted, effects)
}
