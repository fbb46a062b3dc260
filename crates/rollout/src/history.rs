//! A workload's ControllerRevisions. They are matched by meaning and never by a recomputed name, so neither an
//! upgrade nor a takeover restarts a pod.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use refit_api::names::revision_hash;
use refit_api::{Selector, Template, keys, template};
use refit_cache::{Key, Meta, Name, Pod, Resource, Revision, Store, View};
use refit_runtime::{Action, Intent, Plan, Target, Write};
use serde_json::{Value, json};

use crate::revisions::{self, maintain};
use crate::{current, ownership};

const MAX_NAME_PREFIX: usize = 223;
const MAX_LABEL_VALUE: usize = 63;
const MAX_CREATED_BYTES: usize = 4 << 20;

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
    /// `None` until the revision has been created.
    pub stored: Option<Arc<Revision>>,
    /// Equal for versions whose pods are the same.
    meaning: u64,
}

impl TemplateRevision {
    pub fn hash(&self) -> &str {
        revision_hash(&self.label)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.stored.as_ref()?.meta.annotations.get(key)
    }

    /// What [`TemplateRevision::set_note`] has stored since this version last became the newest.
    pub fn note(&self, key: &str) -> Option<&str> {
        let (number, note) = self.annotation(key)?.split_once(':')?;
        (number.parse() == Ok(self.number())).then_some(note)
    }

    /// Plans to store a fact about the present rollout of this version.
    pub fn set_note(&self, key: &str, note: &str, plan: &mut Plan) {
        if let Some(stored) = &self.stored {
            current::annotate(stored, key, &format!("{}:{note}", stored.number), plan);
        }
    }

    pub fn means_the_same_as(&self, other: &TemplateRevision) -> bool {
        self.meaning == other.meaning
    }

    /// How many pods of this version one plan may create. It bounds the memory that a huge template takes.
    pub fn creations_per_plan(&self) -> usize {
        (MAX_CREATED_BYTES / self.template.as_json().len().max(1)).clamp(1, Plan::MAX_ACTIONS)
    }

    fn number(&self) -> i64 {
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
pub struct History {
    /// Oldest first.
    versions: Vec<TemplateRevision>,
    update: usize,
    is_set_back: bool,
    pub collision_count: i32,
}

/// What a workload's status says about its revisions.
#[derive(Clone, Copy, Default)]
pub struct Recorded<'a> {
    pub observed_generation: i64,
    /// A revision's name or label.
    pub update_revision: &'a str,
    /// Empty if the status names none. The revision that last worked is the current one then.
    pub current_revision: &'a str,
    pub collision_count: i32,
}

impl History {
    /// The revisions that [`History::resolve`] needs: the workload's own, and all whose names it might want.
    pub fn candidates(revisions: &Store<Revision>, workload: &Meta) -> Vec<Arc<Revision>> {
        let prefix = name_prefix(workload);
        let mut candidates = revisions.with_prefix(&workload.namespace, &prefix);
        candidates.extend(
            revisions.controlled_by(workload).into_iter().filter(|own| !own.meta.name.starts_with(&prefix)),
        );
        candidates
    }

    /// Finds the revision of the workload's template, and plans to create or renumber it where needed.
    /// `annotations` are written to it when it becomes the newest.
    pub fn resolve<'s>(
        source: impl Into<HistorySource<'s>>,
        candidates: &[Arc<Revision>],
        recorded: Recorded<'_>,
        labelling: Labelling,
        annotations: &[(&str, String)],
        plan: &mut Plan,
    ) -> History {
        let source = &source.into();
        let mut versions: Vec<_> =
            candidates.iter().filter_map(|found| version_of(source, found, labelling)).collect();
        versions.sort_by_key(|version| {
            (version.number(), version.stored.as_ref().map(|stored| stored.meta.created))
        });
        let next_number = revisions::next_number(versions.last().and_then(|newest| newest.stored.as_deref()));
        let meaning = source.template.meaning();
        let mut annotations: BTreeMap<_, _> = annotations.iter().cloned().collect();
        let mut history = History {
            update: versions.len(),
            versions,
            is_set_back: false,
            collision_count: recorded.collision_count,
        };
        let mut actions = Vec::new();

        if let Some(found) = history.find(source, recorded) {
            history.update = found;
            let is_newest = found + 1 == history.versions.len();
            history.is_set_back = history.was_set_back(recorded);
            if history.is_set_back {
                annotations.insert(keys::ROLLED_BACK_AT, next_number.to_string());
            }
            let version = &mut history.versions[found];
            let mut patch = if is_newest { json!({}) } else { json!({"revision": next_number}) };
            if is_newest {
                annotations.clear();
            }
            if version.meaning != meaning {
                annotations.insert(keys::TEMPLATE_MEANING, format!("{meaning:x}"));
                version.meaning = meaning;
            }
            if let Some(stored) = version.stored.as_deref().filter(|_| !is_newest || !annotations.is_empty())
            {
                patch["metadata"] = json!({"annotations": annotations});
                actions.push(maintain(stored, Write::patch(Target::unchanged(stored), patch)));
            }
        } else {
            annotations.insert(keys::TEMPLATE_MEANING, format!("{meaning:x}"));
            actions.push(history.create(source, candidates, labelling, next_number, &annotations));
        }
        // Adoption goes first, since a second write to the same revision would conflict with it.
        let orphans = history.stored().filter(|stored| stored.meta.controller().is_none());
        let adoptions: Vec<_> =
            orphans.map(|orphan| ownership::adopt(source.controller_reference(), orphan)).collect();
        if !source.meta.terminating {
            plan.actions.extend(if adoptions.is_empty() { actions } else { adoptions });
        }
        history
    }

    fn find(&self, source: &HistorySource<'_>, recorded: Recorded<'_>) -> Option<usize> {
        let meaning = source.template.meaning();
        let is_recorded = |version: &TemplateRevision| {
            [&version.name, &version.label].contains(&&recorded.update_revision.into())
        };
        let is_equal = |version: &TemplateRevision| version.meaning == meaning;
        // OpenKruise leaves fields that it does not know out of a revision. What it recorded for this very
        // spec is the spec's revision all the same.
        let is_trusted = |version: &TemplateRevision| {
            recorded.observed_generation == source.meta.generation
                && version.annotation(keys::TEMPLATE_MEANING).is_none()
        };
        let recorded = self
            .versions
            .iter()
            .position(|found| is_recorded(found) && (is_equal(found) || is_trusted(found)));
        recorded.or_else(|| self.versions.iter().rposition(is_equal))
    }

    fn was_set_back(&self, recorded: Recorded<'_>) -> bool {
        let update = self.update();
        let current = match recorded.current_revision {
            "" => self.last_worked(),
            name => self.named(name),
        };
        let is_current = current.is_some_and(|current| current.means_the_same_as(update));
        // A newer revision with the same meaning is no sign of an edit.
        let newest = self.versions.last().filter(|newest| !newest.means_the_same_as(update));
        let newest = newest.unwrap_or(update).number();
        update.stored.as_deref().is_some_and(|stored| current::is_set_back(stored, newest, is_current))
    }

    fn create(
        &mut self,
        source: &HistorySource<'_>,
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
        annotations.extend(own_annotations.iter().map(|(key, value)| (*key, value)));
        let owners = [source.controller_reference()];
        let metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": owners});
        let revision: Value = json!({"metadata": metadata, "data": data, "revision": number});
        self.versions.push(TemplateRevision {
            label: label_for(&name, Some(hash), labelling).into(),
            name: name.as_str().into(),
            template: source.template.clone(),
            stored: None,
            meaning: source.template.meaning(),
        });
        let key = Key { namespace: source.meta.namespace.clone(), name: name.as_str().into() };
        Action::new(Intent::Create, &name, vec![Write::create(Revision::RESOURCE, key, revision)])
    }

    /// The version of the workload's template. No pod may be made from it until it is stored.
    pub fn update(&self) -> &TemplateRevision {
        &self.versions[self.update]
    }

    /// Whether all pods are to return to the update revision, whatever the partition says. A pause holds that
    /// like any other update, which is for the caller to see to.
    pub fn is_rolling_back<'s>(&self, source: impl Into<HistorySource<'s>>) -> bool {
        self.is_set_back && !current::is_steered_by_kruise_rollouts(source.into().meta)
    }

    pub fn last_worked(&self) -> Option<&TemplateRevision> {
        self.named(&current::last_worked(self.stored())?.meta.name)
    }

    /// The last that worked, or with none on record the one that these available pods point to.
    pub fn current<'p>(&self, available: impl Iterator<Item = &'p Pod>) -> Option<&TemplateRevision> {
        self.last_worked().or_else(|| self.named(&current::presumed(self.stored_of(available))?.meta.name))
    }

    /// The version of the pods that a pause or partition holds. It is `current`, unless those have moved on to
    /// one that never worked on enough of them.
    pub(crate) fn held<'h>(&'h self, current: &'h TemplateRevision, pods: &[&Pod]) -> &'h TemplateRevision {
        let update = self.update();
        let ready = || pods.iter().copied().filter(|pod| pod.is_active() && pod.is_ready());
        if current.means_the_same_as(update) || ready().any(|pod| self.is_at(pod, current)) {
            return current;
        }
        let old = current::most_common_first(self.stored_of(ready().filter(|pod| !self.is_at(pod, update))));
        old.first().and_then(|revision| self.named(&revision.meta.name)).unwrap_or(current)
    }

    fn stored_of<'p>(&self, pods: impl Iterator<Item = &'p Pod>) -> impl Iterator<Item = &Revision> {
        pods.filter_map(|pod| self.of(pod)?.stored.as_deref())
    }

    /// The name for `status.currentRevision`. It moves only to an update revision that `has_worked`, and plans to
    /// note that on the revision. `first` is for a status that names none yet.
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
            None => self.named(recorded).map_or(recorded, |version| &version.name).into(),
        }
    }

    /// Oldest first.
    pub fn versions(&self) -> &[TemplateRevision] {
        &self.versions
    }

    /// The version with this name or label.
    pub fn named(&self, name: &str) -> Option<&TemplateRevision> {
        self.versions.iter().rev().find(|version| version.hash() == revision_hash(name))
    }

    /// `None` if the pod's revision is gone.
    pub fn of(&self, pod: &Pod) -> Option<&TemplateRevision> {
        self.named(pod.meta.labels.get(keys::REVISION)?)
    }

    pub fn is_at(&self, pod: &Pod, version: &TemplateRevision) -> bool {
        self.of(pod).is_some_and(|own| own.means_the_same_as(version))
    }

    /// Plans to delete the oldest revisions beyond the limit, apart from `current` and those that are in use.
    pub fn prune<'s>(
        &self,
        source: impl Into<HistorySource<'s>>,
        current: &TemplateRevision,
        pods: &[&Pod],
        plan: &mut Plan,
    ) {
        let source = source.into();
        let limit = source.limit as usize;
        if self.versions.len() <= limit.saturating_add(1) || source.meta.terminating {
            return;
        }
        let on_pods = pods.iter().filter_map(|pod| pod.meta.labels.get(keys::REVISION)).map(revision_hash);
        let in_use: HashSet<&str> = on_pods.chain([current.hash(), self.update().hash()]).collect();
        let unused = self.versions.iter().rev().filter(|version| !in_use.contains(version.hash()));
        let owned =
            unused.filter_map(|version| version.stored.as_deref().filter(|r| r.meta.controller().is_some()));
        revisions::delete_beyond_limit(owned, limit, plan);
    }

    fn stored(&self) -> impl Iterator<Item = &Revision> {
        self.versions.iter().filter_map(|version| version.stored.as_deref())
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

fn version_of(
    source: &HistorySource<'_>,
    revision: &Arc<Revision>,
    labelling: Labelling,
) -> Option<TemplateRevision> {
    let meta = &revision.meta;
    let is_adoptable = || {
        let is_named_after_it =
            meta.name.strip_prefix(&name_prefix(source.meta)).is_some_and(|h| !h.contains('-'));
        meta.controller().is_none()
            && !meta.terminating
            && is_named_after_it
            && meta.labels.matches(source.selector)
    };
    let template =
        revision.template.clone().filter(|_| meta.is_controlled_by(source.meta) || is_adoptable())?;
    let wanted = source.template.meaning();
    let stands_for_it =
        meta.annotations.get(keys::TEMPLATE_MEANING).is_some_and(|hex| hex == format!("{wanted:x}"));
    Some(TemplateRevision {
        name: meta.name.clone(),
        label: label_for(&meta.name, meta.labels.get(keys::REVISION), labelling).into(),
        meaning: if stands_for_it { wanted } else { template.meaning() },
        template,
        stored: Some(revision.clone()),
    })
}
