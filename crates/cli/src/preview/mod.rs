//! Finds what a change would do, by letting the controllers' own planners roll it out in a model cluster.

mod effects;
mod inputs;
mod planners;
mod pods;
mod report;
mod resizes;
mod rollout;
mod staging;
#[cfg(test)]
mod tests;
mod united;

use anyhow::Result;
pub(crate) use effects::Effects;
pub(crate) use inputs::Inputs;
use refit_api::Gate;
pub(crate) use report::Previews;
use resizes::PlannedResizes;
use rollout::ModelRollout;
use serde::Serialize;
use staging::PolicyOutline;

use crate::Session;
use crate::kind::SupportedKind;
use crate::manager::ManagerSettings;
use crate::workload::WorkloadObject;

/// What a change would do to one workload.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Preview {
    workload: String,
    namespace: String,
    /// The UnitedDeployment of which the workload is a subset.
    #[serde(skip_serializing_if = "Option::is_none")]
    part_of: Option<String>,
    change: WorkloadChange,
    /// The policy whose stages the effects go through.
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<PolicyOutline>,
    #[serde(flatten)]
    pub(crate) effects: Effects,
    /// What the rollout waits for after these effects.
    waits: Vec<String>,
    /// The effects that a pause or a partition postpones.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_back: Option<Effects>,
    /// What must happen for all of this to come true.
    assumptions: Vec<String>,
    #[serde(skip)]
    resizes: PlannedResizes,
}

/// What would happen to the workload object itself.
#[derive(Clone, Copy, Serialize)]
pub(crate) enum WorkloadChange {
    Created,
    Configured,
    Unchanged,
    Deleted,
}

impl WorkloadChange {
    fn between(before: Option<&WorkloadObject>, after: &WorkloadObject) -> Self {
        match before {
            None => WorkloadChange::Created,
            Some(before) if before.json["spec"] == after.json["spec"] => WorkloadChange::Unchanged,
            Some(_) => WorkloadChange::Configured,
        }
    }
}

impl Preview {
    fn new(workload: &WorkloadObject, change: WorkloadChange, effects: Effects) -> Self {
        Preview {
            workload: workload.to_string(),
            namespace: workload.meta.namespace.to_string(),
            part_of: None,
            change,
            policy: None,
            effects,
            waits: Vec::new(),
            held_back: None,
            assumptions: Vec::new(),
            resizes: PlannedResizes::default(),
        }
    }

    /// Previews the step from `before` to `after`, which the API server has defaulted in a dry run.
    pub(crate) async fn of(
        session: &Session,
        settings: ManagerSettings,
        before: Option<&WorkloadObject>,
        after: &WorkloadObject,
    ) -> Result<Vec<Preview>> {
        if after.kind == SupportedKind::UnitedDeployment {
            return united::preview(session, settings, before, after).await;
        }
        let inputs = Inputs::gather(session, after).await?;
        let change = WorkloadChange::between(before, after);
        Ok(vec![Preview::with_dry_runs(session, after, inputs, settings, change).await?])
    }

    /// Like [`Preview::simulate`], but asks the API server about each resize, and runs again with its refusals.
    async fn with_dry_runs(
        session: &Session,
        workload: &WorkloadObject,
        inputs: Inputs,
        settings: ManagerSettings,
        change: WorkloadChange,
    ) -> Result<Preview> {
        if !settings.gates.is_on(Gate::InPlaceWorkloadVerticalScaling) {
            return Preview::simulate(workload, inputs, settings, change);
        }
        let mut preview = Preview::simulate(workload, inputs.clone(), settings, change)?;
        let answers = preview.resizes.ask(&session.api).await?;
        if !answers.lasting.is_empty() {
            preview = Preview::simulate(
                workload,
                Inputs { refusals: answers.lasting, ..inputs },
                settings,
                change,
            )?;
        }
        let assumption =
            |message| format!("the resizes are allowed, although a dry run was refused: {message}");
        preview.assumptions.extend(answers.other.map(assumption));
        Ok(preview)
    }

    /// Runs the rollout of `workload` in a model cluster that holds `inputs`.
    pub(crate) fn simulate(
        workload: &WorkloadObject,
        inputs: Inputs,
        settings: ManagerSettings,
        change: WorkloadChange,
    ) -> Result<Preview> {
        let mut rollout = ModelRollout::new(workload, inputs, settings)?;
        let effects = rollout.run()?;
        let waits = rollout.waits()?;
        let held_back = if rollout.resume_and_promote()? { Some(rollout.run()?) } else { None };
        Ok(Preview {
            waits,
            held_back: held_back.filter(|effects| !effects.is_empty()),
            assumptions: rollout.assumptions(),
            policy: rollout.policy_in_use().cloned(),
            resizes: rollout.resizes,
            ..Preview::new(workload, change, effects)
        })
    }

    /// How many pods would be recreated, at once or later.
    pub(crate) fn recreations(&self) -> usize {
        let all = [&self.effects].into_iter().chain(&self.held_back);
        all.flat_map(|effects| &effects.recreated).map(|group| group.pods.len()).sum()
    }
}
