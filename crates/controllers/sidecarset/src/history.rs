//! A set's ControllerRevisions. They are matched by content, and are never renamed, because pods and
//! `injectionStrategy.revision` refer to them by name.

mod staging;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use refit_api::sidecarset::{Content, PinTarget, SidecarSet, marks};
use refit_api::{keys, names, rolloutpolicy};
use refit_cache::{Key, Revision, Text, View};
use refit_rollout::{current, revisions, stages};
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::{Value, json};

use crate::snapshot::SidecarSetObject;

#[derive(Clone, Copy)]
pub(crate) struct SetRevision<'a> {
    pub(crate) name: &'a str,
    pub(crate) content: &'a Content,
}

pub(crate) struct SetHistory<'a> {
    set: &'a SidecarSetObject,
    spec: &'a SidecarSet,
    /// The set's own revisions, oldest first.
    own: Vec<&'a Revision>,
    /// The revision of the spec, once it is stored.
    stored: Option<&'a Revision>,
    latest_name: String,
    pub(crate) collision_count: i32,
}

impl<'a> SetHistory<'a> {
    pub(crate) fn new(
        set: &'a SidecarSetObject,
        spec: &'a SidecarSet,
        candidates: &'a [Arc<Revision>],
    ) -> Self {
        let is_own = |revision: &&Revision| {
            let meta = &revision.meta;
            revision.decoded(Content::of_revision).is_some()
                && meta.labels.get(marks::SET_NAME) == Some(&set.meta.name)
                && (meta.is_controlled_by(&set.meta)
                    || meta.is_orphan_for(&SidecarSetObject::RESOURCE, &set.meta))
        };
        let mut own: Vec<_> = candidates.iter().map(Arc::as_ref).filter(is_own).collect();
        own.sort_by_key(|revision| (revision.number, revision.meta.created));
        let holds_spec =
            |it: &&Revision| it.decoded(Content::of_revision).is_some_and(|it| it.data == spec.content.data);
        let stored = own.iter().copied().rfind(holds_spec);
        let mut collision_count = set.status.collision_count;
        let latest_name = stored.map(|revision| revision.meta.name.to_string()).unwrap_or_else(|| {
            let (prefix, data) = (format!("{}-", set.meta.name), spec.content.data.to_value());
            revisions::free_name(&prefix, &data, &mut collision_count, candidates)
        });
        SetHistory { set, spec, own, stored, latest_name, collision_count }
    }

    /// Returns the revision of the spec. Its name follows from its content, so it is known before it is stored.
    pub(crate) fn latest(&self) -> SetRevision<'_> {
        SetRevision { name: &self.latest_name, content: &self.spec.content }
    }

    pub(crate) fn is_latest_stored(&self) -> bool {
        self.stored.is_some()
    }

    pub(crate) fn named(&self, name: &str) -> Option<SetRevision<'_>> {
        match name == self.latest_name {
            true => Some(self.latest()),
            false => set_revision_of(self.own.iter().find(|revision| revision.meta.name == name)?),
        }
    }

    /// Returns the content of a revision that has this hash, and so these images.
    pub(crate) fn with_hash(&self, hash: &str) -> Option<&Content> {
        let mut contents = self.own.iter().rev().filter_map(|it| it.decoded(Content::of_revision));
        contents.find(|content| content.hash == hash)
    }

    /// The set's stored revisions, oldest first.
    pub(crate) fn all(&self) -> &[&'a Revision] {
        &self.own
    }

    /// Finds a pinned revision. The latest revision is taken to have the spec's custom version, even before its
    /// label has been written.
    pub(crate) fn find(&self, target: &PinTarget) -> Option<SetRevision<'_>> {
        let wanted = match target {
            PinTarget::Name(name) => return self.named(name),
            PinTarget::CustomVersion(wanted) => wanted.as_str(),
        };
        let label = |revision: &'a Revision| revision.meta.labels.get(marks::CUSTOM_VERSION);
        if self.spec.custom_version.as_deref().or_else(|| label(self.stored?)) == Some(wanted) {
            return Some(self.latest());
        }
        let mut earlier = self.own.iter().filter(|revision| revision.meta.name != self.latest_name);
        set_revision_of(earlier.rfind(|revision| label(revision) == Some(wanted))?)
    }

    /// Whether the spec has been set back to the revision that last worked.
    fn is_set_back(&self) -> bool {
        let Some((stored, newest)) = self.stored.zip(self.own.last()) else { return false };
        let is_current = self.last_worked().is_some_and(|worked| worked.meta.name == stored.meta.name);
        current::is_set_back(stored, newest.number, is_current)
    }

    /// Whether pods are to return to the latest revision, whatever the partition and the selector say.
    pub(crate) fn is_rolling_back(&self) -> bool {
        self.is_set_back() && !current::is_steered_by_kruise_rollouts(&self.set.meta)
    }

    fn last_worked(&self) -> Option<&'a Revision> {
        current::last_worked(self.own.iter().copied())
    }

    pub(crate) fn pinned(&self) -> Option<&str> {
        Some(self.find(&self.spec.pin.as_ref()?.target)?.name)
    }

    /// Plans to note which revision last worked. If none is on record, it is inferred from the available pods.
    pub(crate) fn record_current<'p>(
        &self,
        has_latest_worked: bool,
        on_available_pods: impl Iterator<Item = &'p str>,
        plan: &mut Plan,
    ) {
        let worked = if has_latest_worked {
            self.stored
        } else if self.last_worked().is_none() {
            let stored = |name: &str| self.own.iter().copied().find(|revision| revision.meta.name == name);
            current::presumed(on_available_pods.filter_map(stored))
                .filter(|it| it.meta.name != self.latest_name)
        } else {
            None
        };
        if let Some(revision) = worked {
            current::record_worked(revision, plan);
        }
    }

    /// Plans to store, renumber, relabel and adopt revisions.
    pub(crate) fn maintain(&self, namespace: &Text, plan: &mut Plan) {
        let next_number = revisions::next_number(self.own.last().copied());
        if self.stored.is_none() {
            plan.actions.push(self.create(namespace, next_number));
        }
        for revision in &self.own {
            let reference = || SidecarSetObject::RESOURCE.controller_reference(&self.set.meta);
            if let Some(step) = refit_rollout::adopt(reference, *revision) {
                plan.actions.push(step);
                continue;
            }
            let mut patch = Value::Null;
            if revision.meta.name == self.latest_name {
                if revision.number < next_number - 1 {
                    patch["revision"] = next_number.into();
                    if self.is_set_back() {
                        patch["metadata"]["annotations"] =
                            json!({keys::ROLLED_BACK_AT: next_number.to_string()});
                    }
                }
                let label = revision.meta.labels.get(marks::CUSTOM_VERSION);
                if let Some(version) = self.spec.custom_version.as_deref().filter(|it| label != Some(it)) {
                    patch["metadata"]["labels"] = json!({marks::CUSTOM_VERSION: version});
                }
            }
            if !patch.is_null() {
                plan.actions
                    .push(revisions::maintain(revision, Write::patch(Target::unchanged(*revision), patch)));
            }
        }
    }

    /// Plans to delete the oldest revisions that nothing uses. Those in use, such as the latest, count toward the limit.
    pub(crate) fn prune<'p>(&'p self, on_pods: impl Iterator<Item = &'p str>, plan: &mut Plan) {
        let limit = self.spec.history_limit as usize;
        if self.own.len() <= limit.max(1) || self.stored.is_none() {
            return;
        }
        let spared = [
            self.pinned(),
            self.last_worked().map(|it| it.meta.name.as_str()),
            stages::good(self.own.iter().copied()).map(|it| it.meta.name.as_str()),
            stages::request_keeper(&self.set.meta, self.own.iter().copied()).map(|it| it.meta.name.as_str()),
            Some(self.latest_name.as_str()),
        ];
        let in_use: HashSet<_> = on_pods.chain(spared.into_iter().flatten()).collect();
        let unused = self.own.iter().rev().filter(|revision| !in_use.contains(revision.meta.name.as_str()));
        let used = self.own.len() - unused.clone().count();
        revisions::delete_beyond_limit(unused.copied(), limit.saturating_sub(used), plan);
    }

    fn create(&self, namespace: &Text, number: i64) -> Action {
        let (set, name) = (self.set, &self.latest_name);
        let mut labels: BTreeMap<_, _> = set.meta.labels.iter().collect();
        labels.insert(marks::SET_NAME, &set.meta.name);
        labels.insert(keys::REVISION_HASH, names::revision_hash(name));
        labels.extend(self.spec.custom_version.as_deref().map(|version| (marks::CUSTOM_VERSION, version)));
        // A record that a tool has copied to the set says nothing about this revision.
        let mut annotations = set.annotations.clone();
        annotations.remove(rolloutpolicy::RECORD);
        let revision = json!({
            "metadata": {"labels": labels, "annotations": annotations, "ownerReferences": [SidecarSetObject::RESOURCE.controller_reference(&self.set.meta)]},
            "data": self.spec.content.data.to_value(),
            "revision": number,
        });
        let key = Key { namespace: namespace.clone(), name: name.into() };
        Action::new(Intent::Create, name, vec![Write::create(Revision::RESOURCE, key, revision)])
    }
}

pub(crate) fn set_revision_of(revision: &Revision) -> Option<SetRevision<'_>> {
    Some(SetRevision { name: &revision.meta.name, content: revision.decoded(Content::of_revision)? })
}
