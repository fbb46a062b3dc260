//! A workload's ControllerRevisions. A revision is matched to the template by its normalized content, and never by a
//! recomputed name, so neither an upgrade nor a takeover restarts a pod.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use refit_api::names::revision_hash;
use refit_api::{Selector, Template, keys, rolloutpolicy, template};
use refit_cache::{Key, Meta, Name, Pod, Resource, Revision, Store, View};
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::{Value, json};

use crate::revisions::{self, maintain};
use crate::stages::request_keeper;
use crate::{current, ownership};

const MAX_NAME_PREFIX: usize = 223;
const MAX_LABEL_VALUE: usize = 63;

/// What a pod's `controller-revision-hash` label holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Labelling {
    /// The revision's name, or its hash where the name does not fit in a label.
    Name,
    /// The hash that ends the revision's name.
    Hash,
    /// The value of the same label on the revision, as a DaemonSet has it.
    RevisionLabel,
}

/// One template in a workload's history.
#[derive(Clone, Debug)]
pub struct TemplateRevision {
    pub name: Name,
    /// The value for a pod's revision label.
    pub label: Name,
    pub template: Template,
    /// This is `None` until the ControllerRevision has been created.
    pub stored: Option<Arc<Revision>>,
    /// This hash is equal for revisions that give the same pods.
    normalized_hash: u64,
}

impl TemplateRevision {
    /// The hash that ends the revision's name.
    pub fn hash(&self) -> &str {
        revision_hash(&self.label)
    }

    /// An annotation of the stored ControllerRevision.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.stored.as_ref()?.meta.annotations.get(key)
    }

    /// Returns what [`TemplateRevision::set_note`] has stored since this revision last became the newest.
    pub fn note(&self, key: &str) -> Option<&str> {
        let (number, note) = self.annotation(key)?.split_once(':')?;
        (number.parse() == Ok(self.number())).then_some(note)
    }

    /// Plans to store a fact about the present rollout of this revision.
    pub fn set_note(&self, key: &str, note: &str, plan: &mut Plan) {
        if let Some(stored) = &self.stored {
            current::annotate(stored, key, &format!("{}:{note}", stored.number), plan);
        }
    }

    /// Whether both revisions give the same pods, even if their templates are spelled differently.
    pub fn is_equivalent_to(&self, other: &TemplateRevision) -> bool {
        self.normalized_hash == other.normalized_hash
    }

    /// How many pods of this revision one plan may create.
    pub fn creations_per_plan(&self) -> usize {
        refit_pods::creations_per_plan(&self.template)
    }

    pub(crate) fn number(&self) -> i64 {
        self.stored.as_ref().map_or(i64::MAX, |revision| revision.number)
    }
}

/// The object whose template a [`History`] records. It need not own any pods.
#[derive(Clone, Copy)]
pub struct HistorySource<'a> {
    pub resource: Resource,
    pub meta: &'a Meta,
    /// These are copied to each new revision.
    pub annotations: &'a BTreeMap<String, String>,
    /// A revision without a controller is adopted only if it matches this selector.
    pub selector: &'a Selector,
    pub template: &'a Template,
    /// How many unused revisions are kept.
    pub limit: u32,
}

impl HistorySource<'_> {
    /// The owner reference that makes this object the controller of another.
    pub fn controller_reference(&self) -> Value {
        self.resource.controller_reference(self.meta)
    }
}

/// The revisions of one object's template.
#[derive(Clone)]
pub struct History {
    /// The oldest revision comes first.
    revisions: Vec<TemplateRevision>,
    update: usize,
    /// While the pods return from a revision that has failed, this is that revision, and `update` is the good one.
    failed: Option<usize>,
    is_set_back: bool,
    pub collision_count: i32,
}

/// What a workload's status says about its revisions.
#[derive(Clone, Copy, Default)]
pub struct Recorded<'a> {
    pub observed_generation: i64,
    /// This is a revision's name or its label.
    pub update_revision: &'a str,
    /// This is empty if the status names no current revision. The revision that last worked is then the current one.
    pub current_revision: &'a str,
    pub collision_count: i32,
}

impl History {
    /// The revisions that [`History::resolve`] needs: the workload's own, and all whose names a new revision could
    /// collide with.
    pub fn candidates(revisions: &Store<Revision>, workload: &Meta) -> Vec<Arc<Revision>> {
        let prefix = name_prefix(workload);
        let mut candidates = revisions.with_prefix(&workload.namespace, &prefix);
        candidates.extend(
            revisions.controlled_by(workload).into_iter().filter(|own| !own.meta.name.starts_with(&prefix)),
        );
        candidates
    }

    /// Finds the revision of the template, and plans to create or renumber it where needed. `annotations` are written
    /// to that revision when it becomes the newest.
    pub fn resolve(
        source: HistorySource<'_>,
        candidates: &[Arc<Revision>],
        recorded: Recorded<'_>,
        labelling: Labelling,
        annotations: &[(&str, String)],
        plan: &mut Plan,
    ) -> History {
        let mut revisions: Vec<_> =
            candidates.iter().filter_map(|found| read_revision(source, found, labelling)).collect();
        revisions.sort_by_key(|revision| {
            (revision.number(), revision.stored.as_ref().map(|stored| stored.meta.created))
        });
        let next_number =
            revisions::next_number(revisions.last().and_then(|newest| newest.stored.as_deref()));
        let normalized_hash = source.template.normalized_hash();
        let mut annotations: BTreeMap<_, _> = annotations.iter().cloned().collect();
        let mut history = History {
            update: revisions.len(),
            revisions,
            failed: None,
            is_set_back: false,
            collision_count: recorded.collision_count,
        };
        let mut actions = Vec::new();

        if let Some(found) = history.find(source, recorded) {
            history.update = found;
            let is_newest = found + 1 == history.revisions.len();
            history.is_set_back = history.was_set_back(recorded);
            if history.is_set_back {
                annotations.insert(keys::ROLLED_BACK_AT, next_number.to_string());
            }
            let revision = &mut history.revisions[found];
            let mut patch = if is_newest { json!({}) } else { json!({"revision": next_number}) };
            if is_newest {
                annotations.clear();
            }
            if revision.normalized_hash != normalized_hash {
                annotations.insert(keys::NORMALIZED_TEMPLATE_HASH, format!("{normalized_hash:x}"));
                revision.normalized_hash = normalized_hash;
            }
            if let Some(stored) = revision.stored.as_deref().filter(|_| !is_newest || !annotations.is_empty())
            {
                patch["metadata"] = json!({"annotations": annotations});
                actions.push(maintain(stored, Write::patch(Target::unchanged(stored), patch)));
            }
        } else {
            annotations.insert(keys::NORMALIZED_TEMPLATE_HASH, format!("{normalized_hash:x}"));
            actions.push(history.create(source, candidates, labelling, next_number, &annotations));
        }
        // Adoptions go first and alone, since a second write to the same revision would conflict with them.
        let adopt = |stored| ownership::adopt(|| source.controller_reference(), stored);
        let adoptions: Vec<_> = history.stored().filter_map(adopt).collect();
        if !source.meta.terminating {
            plan.actions.extend(if adoptions.is_empty() { actions } else { adoptions });
        }
        history
    }

    fn find(&self, source: HistorySource<'_>, recorded: Recorded<'_>) -> Option<usize> {
        let normalized_hash = source.template.normalized_hash();
        let is_recorded = |revision: &TemplateRevision| {
            [&revision.name, &revision.label].contains(&&recorded.update_revision.into())
        };
        let is_equal = |revision: &TemplateRevision| revision.normalized_hash == normalized_hash;
        // OpenKruise leaves fields that it does not know out of a revision. The revision that OpenKruise recorded for
        // this generation of the spec is therefore accepted even if its content differs.
        let is_trusted = |revision: &TemplateRevision| {
            recorded.observed_generation == source.meta.generation
                && revision.annotation(keys::NORMALIZED_TEMPLATE_HASH).is_none()
        };
        let recorded = self
            .revisions
            .iter()
            .position(|found| is_recorded(found) && (is_equal(found) || is_trusted(found)));
        recorded.or_else(|| self.revisions.iter().rposition(is_equal))
    }

    fn was_set_back(&self, recorded: Recorded<'_>) -> bool {
        let update = self.update();
        let current = match recorded.current_revision {
            "" => self.last_worked(),
            name => self.named(name),
        };
        let is_current = current.is_some_and(|current| current.is_equivalent_to(update));
        // A newer revision that gives the same pods does not show that the template was edited.
        let newest = self.revisions.last().filter(|newest| !newest.is_equivalent_to(update));
        let newest = newest.unwrap_or(update).number();
        update.stored.as_deref().is_some_and(|stored| current::is_set_back(stored, newest, is_current))
    }

    fn create(
        &mut self,
        source: HistorySource<'_>,
        taken: &[Arc<Revision>],
        labelling: Labelling,
        number: i64,
        own_annotations: &BTreeMap<&str, String>,
    ) -> Action {
        let template = source.template.to_value();
        let data = template::revision_data(&template);
        let name = revisions::free_name(&name_prefix(source.meta), &data, &mut self.collision_count, taken);
        let hash = revision_hash(&name);
        let mut labels = template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        labels.insert(keys::REVISION_HASH.into(), json!(hash));
        if labelling == Labelling::RevisionLabel {
            labels.insert(keys::REVISION.into(), json!(hash));
        }
        let mut annotations: BTreeMap<&str, &String> =
            source.annotations.iter().map(|(k, v)| (&**k, v)).collect();
        // A record that a tool has copied to the workload says nothing about this revision.
        annotations.remove(rolloutpolicy::RECORD);
        annotations.extend(own_annotations.iter().map(|(key, value)| (*key, value)));
        let owners = [source.controller_reference()];
        let metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": owners});
        let revision: Value = json!({"metadata": metadata, "data": data, "revision": number});
        self.revisions.push(TemplateRevision {
            label: label_for(&name, Some(hash), labelling).into(),
            name: name.as_str().into(),
            template: source.template.clone(),
            stored: None,
            normalized_hash: source.template.normalized_hash(),
        });
        let key = Key { namespace: source.meta.namespace.clone(), name: name.as_str().into() };
        Action::new(Intent::Create, &name, vec![Write::create(Revision::RESOURCE, key, revision)])
    }

    /// The update revision, which holds the present template. No pod may be made from it until it is stored.
    pub fn update(&self) -> &TemplateRevision {
        &self.revisions[self.update]
    }

    /// Whether the update revision has the highest number already, and is not just being given it.
    pub fn is_update_newest(&self) -> bool {
        self.update + 1 == self.revisions.len()
    }

    /// The history as planners see it after the update revision has failed: `good` takes that revision's place.
    pub(crate) fn returning_to(&self, good: &TemplateRevision) -> Option<History> {
        let update = self.revisions.iter().position(|revision| revision.name == good.name)?;
        Some(History { update, failed: Some(self.update), ..self.clone() })
    }

    /// The revision of the template, if it has failed and [`History::update`] is the good revision instead.
    pub fn failed(&self) -> Option<&TemplateRevision> {
        self.revisions.get(self.failed?)
    }

    /// Whether all pods are to return to the update revision, whatever the partition says. The caller must still
    /// honour a pause, which holds a rollback like any other update.
    pub fn is_rolling_back(&self, source: HistorySource<'_>) -> bool {
        self.is_set_back && !current::is_steered_by_kruise_rollouts(source.meta)
    }

    /// The revision that was most recently recorded as having worked.
    pub fn last_worked(&self) -> Option<&TemplateRevision> {
        self.named(&current::last_worked(self.stored())?.meta.name)
    }

    /// The revision that last worked. If none is recorded, the revision is inferred from the `available` pods.
    pub fn current<'p>(&self, available: impl Iterator<Item = &'p Pod>) -> Option<&TemplateRevision> {
        self.last_worked().or_else(|| self.named(&current::presumed(self.stored_of(available))?.meta.name))
    }

    /// The revision of the pods that a pause or partition holds back. That is `current`, unless no ready pod has
    /// `current` any more. It is then the most common revision among the ready old pods.
    pub(crate) fn held<'h>(&'h self, current: &'h TemplateRevision, pods: &[&Pod]) -> &'h TemplateRevision {
        let update = self.update();
        let ready = || pods.iter().copied().filter(|pod| pod.is_active() && pod.is_ready());
        if current.is_equivalent_to(update) || ready().any(|pod| self.is_at(pod, current)) {
            return current;
        }
        let old = current::most_common_first(self.stored_of(ready().filter(|pod| !self.is_at(pod, update))));
        old.first().and_then(|revision| self.named(&revision.meta.name)).unwrap_or(current)
    }

    fn stored_of<'p>(&self, pods: impl Iterator<Item = &'p Pod>) -> impl Iterator<Item = &Revision> {
        pods.filter_map(|pod| self.of(pod)?.stored.as_deref())
    }

    /// Returns the name for `status.currentRevision`. The name moves only to an update revision that `has_worked`,
    /// and the plan then records that on the revision. `first` is used if the status names no revision yet.
    pub fn current_name(
        &self,
        recorded: &str,
        first: &TemplateRevision,
        has_worked: bool,
        plan: &mut Plan,
    ) -> String {
        match self.update().stored.as_deref().filter(|_| has_worked) {
            Some(update) => {
                current::record_worked(update, plan);
                update.meta.name.to_string()
            }
            None if recorded.is_empty() => first.name.to_string(),
            None => self.named(recorded).map_or(recorded, |revision| &revision.name).into(),
        }
    }

    /// All revisions, the oldest first.
    pub fn revisions(&self) -> &[TemplateRevision] {
        &self.revisions
    }

    /// The revision with this name or label.
    pub fn named(&self, name: &str) -> Option<&TemplateRevision> {
        self.revisions.iter().rev().find(|revision| revision.hash() == revision_hash(name))
    }

    /// The revision that the pod is labelled with, or `None` if that revision has been deleted.
    pub fn of(&self, pod: &Pod) -> Option<&TemplateRevision> {
        self.named(pod.meta.labels.get(keys::REVISION)?)
    }

    /// Whether the pod's revision gives the same pods as this revision.
    pub fn is_at(&self, pod: &Pod, revision: &TemplateRevision) -> bool {
        self.of(pod).is_some_and(|own| own.is_equivalent_to(revision))
    }

    /// Plans to delete the oldest revisions beyond the limit, apart from `current` and those that are in use.
    pub fn prune(
        &self,
        source: HistorySource<'_>,
        current: &TemplateRevision,
        pods: &[&Pod],
        plan: &mut Plan,
    ) {
        let limit = source.limit as usize;
        if self.revisions.len() <= limit.saturating_add(1) || source.meta.terminating {
            return;
        }
        let on_pods = pods.iter().filter_map(|pod| pod.meta.labels.get(keys::REVISION)).map(revision_hash);
        let kept = [current, self.update()].into_iter().chain(self.failed());
        let keeper = request_keeper(source.meta, self.stored()).map(|it| revision_hash(&it.meta.name));
        let in_use: HashSet<&str> = on_pods.chain(kept.map(TemplateRevision::hash)).chain(keeper).collect();
        let unused = self.revisions.iter().rev().filter(|revision| !in_use.contains(revision.hash()));
        let owned =
            unused.filter_map(|revision| revision.stored.as_deref().filter(|it| !it.meta.awaits_adoption()));
        revisions::delete_beyond_limit(owned, limit, plan);
    }

    fn stored(&self) -> impl Iterator<Item = &Revision> {
        self.revisions.iter().filter_map(|revision| revision.stored.as_deref())
    }
}

fn name_prefix(workload: &Meta) -> String {
    format!("{}-", &workload.name[..workload.name.floor_char_boundary(MAX_NAME_PREFIX)])
}

fn label_for<'a>(name: &'a str, revision_label: Option<&'a str>, labelling: Labelling) -> &'a str {
    match labelling {
        Labelling::RevisionLabel => revision_label.unwrap_or(name),
        Labelling::Name if name.len() <= MAX_LABEL_VALUE => name,
        Labelling::Name | Labelling::Hash => revision_hash(name),
    }
}

fn read_revision(
    source: HistorySource<'_>,
    revision: &Arc<Revision>,
    labelling: Labelling,
) -> Option<TemplateRevision> {
    let meta = &revision.meta;
    let is_adoptable = || {
        let is_named_after_it =
            meta.name.strip_prefix(&name_prefix(source.meta)).is_some_and(|h| !h.contains('-'));
        meta.is_orphan_for(&source.resource, source.meta)
            && !meta.terminating
            && is_named_after_it
            && meta.labels.matches(source.selector)
    };
    let template =
        revision.template.clone().filter(|_| meta.is_controlled_by(source.meta) || is_adoptable())?;
    let wanted = source.template.normalized_hash();
    let stands_for_it =
        meta.annotations.get(keys::NORMALIZED_TEMPLATE_HASH).is_some_and(|hex| hex == format!("{wanted:x}"));
    Some(TemplateRevision {
        name: meta.name.clone(),
        label: label_for(&meta.name, meta.labels.get(keys::REVISION), labelling).into(),
        normalized_hash: if stands_for_it { wanted } else { template.normalized_hash() },
        template,
        stored: Some(revision.clone()),
    })
}
