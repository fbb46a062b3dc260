//! What a change would do, found by letting the controllers' own planners roll it out in a model cluster.

mod effects;
mod inputs;
mod pods;
mod report;
#[cfg(test)]
mod tests;
mod united;
mod world;

use anyhow::Result;
pub(crate) use effects::Effects;
pub(crate) use inputs::Inputs;
pub(crate) use report::Previews;
use serde::Serialize;
use world::World;

use crate::Session;
use crate::kind::Kind;
use crate::manager::Settings;
use crate::workload::Workload;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Preview {
    workload: String,
    namespace: String,
    /// The UnitedDeployment of which it is a subset.
    #[serde(skip_serializing_if = "Option::is_none")]
    part_of: Option<String>,
    change: Change,
    #[serde(flatten)]
    pub(crate) effects: Effects,
    /// What the rollout then waits for.
    waits: Vec<String>,
    /// What a pause or a partition puts off.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_back: Option<Effects>,
    /// What must happen for all of this to come true.
    assumptions: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) enum Change {
    Created,
    Configured,
    Unchanged,
    Deleted,
}

impl Change {
    fn between(before: Option<&Workload>, after: &Workload) -> Self {
        match before {
            None => Change::Created,
            Some(before) if before.json["spec"] == after.json["spec"] => Change::Unchanged,
            Some(_) => Change::Configured,
        }
    }
}

impl Preview {
    fn new(workload: &Workload, change: Change, effects: Effects) -> Self {
        Preview {
            workload: workload.to_string(),
            namespace: workload.meta.namespace.to_string(),
            part_of: None,
            change,
            effects,
            waits: Vec::new(),
            held_back: None,
            assumptions: Vec::new(),
        }
    }

    /// Previews the step from `before` to `after`, which the API server has defaulted in a dry run.
    pub(crate) async fn of(
        session: &Session,
        settings: Settings,
        before: Option<&Workload>,
        after: &Workload,
    ) -> Result<Vec<Preview>> {
        if after.kind == Kind::UnitedDeployment {
            return united::preview(session, settings, before, after).await;
        }
        let inputs = Inputs::gather(session, after).await?;
        Ok(vec![Preview::play(after, inputs, settings, Change::between(before, after))?])
    }

    pub(crate) fn play(
        workload: &Workload,
        inputs: Inputs,
        settings: Settings,
        change: Change,
    ) -> Result<Preview> {
        let mut world = World::new(workload, inputs, settings)?;
        let effects = world.roll_out()?;
        let waits = world.waits();
        let held_back = if world.lift_holds() { Some(world.roll_out()?) } else { None };
        Ok(Preview {
            waits,
            held_back: held_back.filter(|effects| !effects.is_empty()),
            assumptions: world.assumptions(),
            ..Preview::new(workload, change, effects)
        })
    }

    /// How many pods would be recreated, at once or later.
    pub(crate) fn recreations(&self) -> usize {
        let all = [&self.effects].into_iter().chain(&self.held_back);
        all.flat_map(|effects| &effects.recreated).map(|group| group.pods.len()).sum()
    }
}
