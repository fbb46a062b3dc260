//! Gathers what jobs ask of each node into one write to its NodeImage.

use std::collections::{BTreeMap, BTreeSet};

use refit_api::images::{Image, Sandbox};
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::{Map, Value, json};

use super::room::ImagePlace;
use crate::snapshot::node_image::NodeTasks;

/// A plan holds at most about this many pulls, which bounds its memory.
const MAX_PULLS: usize = 4096;

/// The changes to one NodeImage.
pub(super) struct NodeImageChange<'a> {
    node: &'a NodeTasks,
    /// The new entries, by name.
    pub(super) images: BTreeMap<String, Image>,
    /// How many of them take a place that was free.
    pub(super) added: usize,
    /// The names that give up their place.
    pub(super) leaving: BTreeSet<&'a str>,
}

pub(super) struct NodeImageChanges<'a> {
    by_node: BTreeMap<&'a str, NodeImageChange<'a>>,
    max_nodes: usize,
}

impl<'a> NodeImageChanges<'a> {
    pub(super) fn for_jobs(jobs: usize) -> Self {
        Self { by_node: BTreeMap::new(), max_nodes: (MAX_PULLS / jobs.max(1)).clamp(1, Plan::MAX_ACTIONS) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_node.is_empty()
    }

    pub(super) fn of(&self, node: &NodeTasks) -> Option<&NodeImageChange<'a>> {
        self.by_node.get(&*node.meta.name)
    }

    /// Changes the entry `name`, unless the plan has too many other nodes already.
    pub(super) fn edit(
        &mut self,
        node: &'a NodeTasks,
        name: &str,
        place: ImagePlace<'a>,
        edit: impl FnOnce(&mut Image),
    ) {
        if self.by_node.len() >= self.max_nodes && self.of(node).is_none() {
            return;
        }
        let change = self.by_node.entry(&*node.meta.name).or_insert_with(|| NodeImageChange {
            node,
            images: BTreeMap::new(),
            added: 0,
            leaving: BTreeSet::new(),
        });
        match place {
            ImagePlace::Listed => {}
            ImagePlace::Free => change.added += 1,
            ImagePlace::TakenFrom(other) => _ = change.leaving.insert(other),
        }
        edit(change.images.entry(name.into()).or_insert_with(|| node.image(name).unwrap_or_default()));
    }

    pub(super) fn into_actions(self) -> impl Iterator<Item = Action> {
        self.by_node.into_values().map(NodeImageChange::into_action)
    }
}

impl NodeImageChange<'_> {
    fn into_action(self) -> Action {
        let node = self.node;
        let mut images: Map<_, _> =
            self.leaving.into_iter().map(|name| (name.to_owned(), Value::Null)).collect();
        for (name, Image { pull_secrets, sandbox_config, tags }) in self.images {
            let old_sandbox = node.image(&name).and_then(|old| old.sandbox_config).unwrap_or_default();
            let image = json!({
                "pullSecrets": (!pull_secrets.is_empty()).then_some(pull_secrets),
                "sandboxConfig": replacing(old_sandbox, sandbox_config.as_ref()),
                "tags": tags,
            });
            images.insert(name, image);
        }
        let patch = json!({"spec": {"images": images}});
        Action::new(Intent::Maintain, &node.meta.name, vec![Write::patch(Target::unchanged(node), patch)])
    }
}

/// The merge patch that leaves nothing of `old`.
fn replacing(old: Sandbox, new: Option<&Sandbox>) -> Value {
    let entries = |old: BTreeMap<String, String>, new: &BTreeMap<String, String>| -> Map<_, _> {
        let removed = old.into_keys().map(|key| (key, Value::Null));
        removed.chain(new.iter().map(|(key, value)| (key.clone(), json!(value)))).collect()
    };
    new.map_or(Value::Null, |new| {
        json!({"labels": entries(old.labels, &new.labels), "annotations": entries(old.annotations, &new.annotations)})
    })
}
