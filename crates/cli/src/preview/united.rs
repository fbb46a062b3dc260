//! A UnitedDeployment's planner says what becomes of each subset's workload. Each is then previewed on its own.

use std::sync::Arc;

use anyhow::{Context, Result};
use refit_api::uniteddeployment::{SUBSET, UnitedDeployment, WorkloadKind};
use refit_api::{Gates, Kind as _, cloneset, statefulset};
use refit_cache::{Custom, Revision, View};
use refit_model::Cluster;
use refit_runtime::{Plan, Verb};
use serde_json::{Value, json};

use super::{Change, Effects, Inputs, Preview};
use crate::Session;
use crate::api::number;
use crate::kind::Kind;
use crate::manager::Settings;
use crate::members::{decode, subset_kind};
use crate::workload::{Workload, meta_of};

pub(super) async fn preview(
    session: &Session,
    settings: Settings,
    before: Option<&Workload>,
    after: &Workload,
) -> Result<Vec<Preview>> {
    let native = || format!("{after}: its subsets are native workloads, whose rollouts cannot be previewed");
    let spec: UnitedDeployment = after.spec()?;
    let kind = subset_kind(&spec).with_context(native)?;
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
                    Preview::play(&edited, inputs, settings, Change::between(Some(workload), &edited))?
                }
                false => removal(workload, &inputs),
            },
        );
    }
    for write in plan.actions.iter().flat_map(|action| &action.writes) {
        if let (Verb::Create(json), true) = (&write.verb, write.target.resource == kind.resource()) {
            let mut json: Value = serde_json::from_str(json)?;
            json_patch::merge(
                &mut json["metadata"],
                &json!({"namespace": &*after.meta.namespace, "uid": "new"}),
            );
            let created = admitted(kind, json, None, &settings.gates)?;
            previews.push(Preview::play(&created, Inputs::default(), settings, Change::Created)?);
        }
    }
    for preview in &mut previews {
        preview.part_of = Some(after.to_string());
        preview.assumptions.extend(spec.adaptive.map(|_| "no pod has to move to another subset".to_owned()));
    }
    Ok(previews)
}

/// The first plan after the template's revision has been stored.
async fn plan_workloads(session: &Session, united: &Workload, present: &[Workload]) -> Result<Plan> {
    let pods: Vec<_> = united.pods(&session.api).await?.into_iter().map(Arc::new).collect();
    let kind = |workload: &Workload| match workload.kind {
        Kind::CloneSet => WorkloadKind::CloneSet,
        _ => WorkloadKind::AdvancedStatefulSet,
    };
    let workloads: Vec<_> = present.iter().map(|workload| (kind(workload), &workload.json)).collect();
    let mut cluster = Cluster::default();
    cluster.now = refit_runtime::now();
    super::world::insert::<Revision>(&mut cluster, united.revisions(session).await?)?;
    let view: Custom<UnitedDeployment> = decode(&united.json)?;
    let plan = |cluster: &Cluster| {
        refit_uniteddeployment::preview(
            &view,
            &workloads,
            &pods,
            cluster.views(),
            cluster.reconcile_context(),
        )
    };
    let first = plan(&cluster)?;
    let on_revisions =
        first.actions.iter().filter(|action| action.writes[0].target.resource == Revision::RESOURCE);
    on_revisions.for_each(|action| cluster.run(action, usize::MAX));
    Ok(plan(&cluster)?)
}

fn edited(workload: &Workload, plan: &Plan, gates: &Gates) -> Result<Workload> {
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

fn admitted(kind: Kind, mut json: Value, old: Option<&Value>, gates: &Gates) -> Result<Workload> {
    match kind {
        Kind::CloneSet => cloneset::CloneSet::apply_defaults(&mut json, old, gates),
        _ => statefulset::StatefulSet::apply_defaults(&mut json, old, gates),
    }
    Workload::new(kind, json)
}

/// The garbage collector deletes what the workload owns.
fn removal(workload: &Workload, inputs: &Inputs) -> Preview {
    let owned = |objects: &[Value]| -> Vec<String> {
        let all = objects.iter().filter_map(|object| meta_of(object).ok());
        let owned = all.filter(|meta| meta.owners.iter().any(|owner| owner.uid == workload.meta.uid));
        owned.map(|meta| meta.name.to_string()).collect()
    };
    let effects =
        Effects { deleted: owned(&inputs.pods), claims_deleted: owned(&inputs.claims), ..Effects::default() };
    Preview::new(workload, Change::Deleted, effects)
}
