//! Creating, adopting and rewriting a subset's workload.

use refit_api::json::take;
use refit_api::names::{self, SUFFIX_LENGTH};
use refit_api::rolloutpolicy::INHERITED_POLICY;
use refit_api::uniteddeployment::{PATCH, REVISION, Subset, SubsetSettings};
use refit_api::{WaitReason, go};
use refit_cache::{Key, Meta};
use refit_runtime::{Action, Intent, Plan, Verb, Write};
use serde_json::{Value, json};

use super::{Planner, SubsetPlan, unblock};
use crate::workload::{SubsetWorkload, resource};

/// This workload annotation holds a hash of the subset's node term and tolerations. Those are immutable, but a
/// subset can be removed and added again with different ones while its workload still runs.
const PLACEMENT: &str = "refit.dev/subset-placement";
/// This workload annotation holds the `maxUnavailable` that replaces the template's, if there is one.
const MAX_UNAVAILABLE: &str = "refit.dev/max-unavailable";

/// A StatefulSet with a longer name cannot label its pods.
const LONGEST_NAME: usize = 52;

fn placement(subset: &Subset) -> String {
    format!("{:x}", go::hash(&json!([subset.node_selector_term, subset.tolerations]).to_string()))
}

fn max_unavailable(planned: &SubsetPlan<'_>) -> String {
    planned.max_unavailable.map(|limit| limit.to_string()).unwrap_or_default()
}

/// Whether the workload's pod template was made from the subset as it is now.
pub(super) fn is_rendered_from(subset: &Subset, workload: &Meta) -> bool {
    let patch = workload.annotations.get(PATCH).and_then(|text| serde_json::from_str::<Value>(text).ok());
    patch.unwrap_or_default() == subset.patch
        && workload.annotations.get(PLACEMENT).is_none_or(|hash| hash == placement(subset))
}

impl Planner<'_> {
    pub(super) fn keep_workload(&self, planned: &SubsetPlan<'_>, plan: &mut Plan) {
        let action = match planned.workload {
            None => self.create(planned, plan),
            Some(workload) if workload.meta.awaits_adoption() => {
                Some(Action::adoption(workload.target(), &workload.meta, self.revisions.owner.clone()))
            }
            Some(workload) if !self.is_as_wanted(planned, workload) => self.rewrite(planned, workload, plan),
            Some(workload) => return unblock::delete_stuck_pods(planned, workload, plan),
        };
        plan.actions.extend(action);
    }

    /// Returns whether the workload needs no adoption or rewrite. Any other difference was made by hand, and lasts until the
    /// next rewrite.
    pub(super) fn is_as_wanted(&self, planned: &SubsetPlan<'_>, workload: &SubsetWorkload) -> bool {
        let meta = &workload.meta;
        !meta.awaits_adoption()
            && meta.labels.get(REVISION) == Some(&planned.order.revision.label)
            && workload.replicas == planned.replicas
            && (workload.partition == Some(planned.partition)
                || !self.spec.takes_partition(&self.template["spec"]))
            && meta.annotations.get(INHERITED_POLICY) == planned.order.policy.as_deref()
            && is_rendered_from(planned.subset, meta)
            && meta.annotations.get(MAX_UNAVAILABLE).unwrap_or_default() == max_unavailable(planned)
    }

    fn render(&self, planned: &SubsetPlan<'_>, plan: &mut Plan) -> Option<Value> {
        let stamp = SubsetSettings {
            replicas: planned.replicas,
            revision: &planned.order.revision.label,
            pod_revision: planned.pod_revision,
            max_unavailable: planned.max_unavailable,
        };
        let mut workload = (self.revisions.spec_at(planned.order.revision).render(planned.subset, stamp))
            .map_err(|error| plan.wait(WaitReason::InvalidSpec, "", &error.to_string()))
            .ok()?;
        let annotations = &mut workload["metadata"]["annotations"];
        annotations[PLACEMENT] = placement(planned.subset).into();
        if planned.max_unavailable.is_some() {
            annotations[MAX_UNAVAILABLE] = max_unavailable(planned).into();
        }
        match &planned.order.policy {
            Some(policy) => annotations[INHERITED_POLICY] = policy.as_str().into(),
            None => drop(take(annotations, INHERITED_POLICY)),
        }
        Some(workload)
    }

    fn create(&self, planned: &SubsetPlan<'_>, plan: &mut Plan) -> Option<Action> {
        let name = self.free_name(planned.subset)?;
        let mut workload = self.render(planned, plan)?;
        workload["metadata"]["ownerReferences"] = json!([self.revisions.owner]);
        let resource = resource(self.spec.kind);
        let key = Key { namespace: self.snapshot.united.meta.namespace.clone(), name: name.as_str().into() };
        let action = Action::new(Intent::Create, &name, vec![Write::create(resource, key, workload)]);
        let action = action.announced("SuccessfulUpdateSubset", format!("Created {}", resource.kind));
        Some(Action { needs_live_owner: true, ..action })
    }

    /// Returns the name for a subset's new workload. The name follows from the subset, so a manager whose cache is
    /// behind cannot create a duplicate. The result is `None` while a StatefulSet of that name terminates, because
    /// its successor needs the name to find the PVCs again.
    fn free_name(&self, subset: &Subset) -> Option<String> {
        let (united, kind) = (&self.snapshot.united.meta, self.spec.kind);
        let mut stem = format!("{}-{}", united.name, subset.name).replace('.', "-");
        stem.truncate(stem.floor_char_boundary(LONGEST_NAME - SUFFIX_LENGTH - 1));
        let seed = format!("{} {} {} {}", united.uid, subset.name, kind.field(), placement(subset));
        for attempt in 0u32.. {
            let mut hash = go::hash(&format!("{attempt} {seed}")) as usize;
            let next_digit = |base: usize| {
                let digit = hash % base;
                hash /= base;
                digit
            };
            let name = format!("{stem}-{}", names::suffix(next_digit));
            match (self.snapshot.workload_named)(&name) {
                None => return Some(name),
                Some(taken) if kind.is_stateful() && taken.meta.terminating => break,
                Some(_) => {}
            }
        }
        None
    }

    /// The `metadata` and `spec` that a workload was last written from, or null if that revision is gone.
    fn last_template_of(&self, workload: &SubsetWorkload) -> Value {
        let name = workload.meta.labels.get(REVISION);
        let revision = self.snapshot.revisions.iter().find(|revision| Some(&*revision.meta.name) == name);
        let template = revision.and_then(|revision| revision.template.as_ref());
        template.map_or(Value::Null, |template| template.to_value()[self.spec.kind.field()].clone())
    }

    /// Replaces the spec, merges labels and annotations in, and removes those that have left the template.
    fn rewrite(
        &self,
        planned: &SubsetPlan<'_>,
        workload: &SubsetWorkload,
        plan: &mut Plan,
    ) -> Option<Action> {
        let mut wanted = self.render(planned, plan)?;
        let mut operations = Vec::new();
        if !workload.has_annotations {
            operations.push(add("/metadata/annotations", json!({})));
        }
        for key in
            [MAX_UNAVAILABLE, INHERITED_POLICY].into_iter().filter(|key| workload.meta.annotations.has(key))
        {
            operations.push(json!({"op": "remove", "path": entry("annotations", key)}));
        }
        let earlier = self.last_template_of(workload);
        for map in ["labels", "annotations"] {
            let given = earlier["metadata"][map].as_object().into_iter().flat_map(|entries| entries.keys());
            for key in given.filter(|key| wanted["metadata"][map].get(key).is_none()) {
                // Removing a key that is absent would fail the whole patch.
                let path = entry(map, key);
                operations.extend([add(&path, json!("")), json!({"op": "remove", "path": path})]);
            }
            let entries = wanted["metadata"][map].as_object().into_iter().flatten();
            operations.extend(entries.map(|(key, value)| add(&entry(map, key), value.clone())));
        }
        let replace_spec = add("/spec", wanted["spec"].take());
        if workload.kind.is_stateful() && workload.has_claim_templates {
            // The template's claim templates are immutable, so any difference comes from grown volumes, and is
            // kept.
            let (inside, aside) = ("/spec/volumeClaimTemplates", "/volumeClaimTemplates");
            let shift = |from: &str, path: &str| json!({"op": "move", "from": from, "path": path});
            operations.extend([shift(inside, aside), replace_spec, shift(aside, inside)]);
        } else {
            operations.push(replace_spec);
        }
        Some(edit(workload, operations))
    }
}

fn entry(map: &str, key: &str) -> String {
    format!("/metadata/{map}/{}", key.replace('~', "~0").replace('/', "~1"))
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

/// Returns the write that gives a workload, which must have some annotation already, one more.
pub(super) fn annotate(workload: &SubsetWorkload, key: &str, value: &str) -> Write {
    Write {
        target: workload.target(),
        verb: Verb::JsonPatch(vec![add(&entry("annotations", key), value.into())]),
    }
}

fn edit(workload: &SubsetWorkload, operations: Vec<Value>) -> Action {
    let write = Write { target: workload.target(), verb: Verb::JsonPatch(operations) };
    Action::new(Intent::Maintain, &workload.meta.name, vec![write])
}
