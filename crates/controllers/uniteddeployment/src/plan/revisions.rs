//! The history of `spec.template`, and the revision that pods are labelled with.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use refit_api::json::{items, set, take};
use refit_api::template::{claim_templates_hash, normalize};
use refit_api::uniteddeployment::{REVISION, UnitedDeployment, WorkloadKind, canonical};
use refit_api::{Template, keys};
use refit_cache::{Revision, View};
use refit_rollout::{History, HistorySource, Labelling, Recorded, TemplateRevision, stages};
use refit_runtime::Plan;
use serde_json::Value;

use crate::snapshot::{Member, Snapshot, United};
use crate::workload::SubsetWorkload;

pub(super) struct Revisions<'a> {
    history: History,
    spec: &'a UnitedDeployment,
    /// The template has been set back to the current revision.
    pub(super) is_rolling_back: bool,
    /// The owner reference of everything that the UnitedDeployment makes.
    pub(super) owner: Value,
}

impl<'a> Revisions<'a> {
    pub(super) fn resolve(snapshot: &Snapshot<'_>, spec: &'a UnitedDeployment, plan: &mut Plan) -> Self {
        let status = &snapshot.united.status;
        let recorded = Recorded {
            observed_generation: status.observed_generation,
            update_revision: status.update_status.as_ref().map_or("", |update| &update.updated_revision),
            current_revision: &status.current_revision,
            collision_count: status.collision_count,
        };
        let candidates: Vec<_> = snapshot.revisions.iter().map(canonicalized).collect();
        let source = history_source(snapshot.united, spec);
        let history = History::resolve(source, &candidates, recorded, Labelling::Name, &[], plan);
        Revisions {
            is_rolling_back: history.is_rolling_back(source),
            history,
            spec,
            owner: source.controller_reference(),
        }
    }

    /// The name for `status.currentRevision`.
    pub(super) fn current_name(&self, recorded: &str, has_worked: bool, plan: &mut Plan) -> String {
        self.history.current_name(recorded, self.update(), has_worked, plan)
    }

    /// The revision of the present template.
    pub(super) fn update(&self) -> &TemplateRevision {
        self.history.update()
    }

    /// Returns whether the revision of the present template is stored. No workload may name it before then.
    pub(super) fn is_stored(&self) -> bool {
        self.update().stored.is_some()
    }

    pub(super) fn collision_count(&self) -> i32 {
        self.history.collision_count
    }

    /// The stored revision of the present template, once it has the highest number.
    pub(super) fn target(&self) -> Option<&Revision> {
        self.update().stored.as_deref().filter(|_| self.history.is_update_newest())
    }

    pub(super) fn stored(&self) -> Vec<&Revision> {
        self.history.revisions().iter().filter_map(|revision| revision.stored.as_deref()).collect()
    }

    /// The revision that last passed.
    pub(super) fn good(&self) -> Option<&TemplateRevision> {
        self.history.named(&stages::good(self.stored())?.meta.name)
    }

    /// The revision that the workload was last written from.
    pub(super) fn of(&self, workload: &SubsetWorkload) -> Option<&TemplateRevision> {
        self.history.named(workload.meta.labels.get(REVISION)?)
    }

    /// Whether the revision has a template for the present kind of workload.
    pub(super) fn fits(&self, revision: &TemplateRevision) -> bool {
        revision.name == self.update().name
            || revision.template.to_value()[self.spec.kind.field()].is_object()
    }

    /// The spec with the pod and claim templates of `revision`. The other settings stay the present ones, since an
    /// earlier pause or `OnDelete` would keep the pods from returning.
    pub(super) fn spec_at(&self, revision: &TemplateRevision) -> Cow<'a, UnitedDeployment> {
        if revision.name == self.update().name {
            return Cow::Borrowed(self.spec);
        }
        let (mut template, earlier) = (self.spec.template.to_value(), revision.template.to_value());
        let kind = self.spec.kind.field();
        for field in ["template", "volumeClaimTemplates"] {
            match earlier[kind]["spec"].get(field) {
                Some(value) => set(&mut template[kind]["spec"], field, value.clone()),
                None => drop(take(&mut template[kind]["spec"], field)),
            }
        }
        Cow::Owned(UnitedDeployment { template: Template::new(&template), ..self.spec.clone() })
    }

    /// Returns the revision label for the pods of a workload that is to have `revision`. A new label would update all
    /// of them, so a label that is in use is kept for as long as its revision gives the same pods.
    pub(super) fn for_pods_of<'m>(
        &self,
        member: Option<&'m Member>,
        revision: &'m TemplateRevision,
    ) -> &'m str {
        let label = revision.label.as_str();
        let Some(member) = member else { return label };
        let present = member.workload.pod_revision.as_deref();
        if member.workload.meta.labels.get(REVISION) == Some(label) {
            return present.unwrap_or(label);
        }
        let wanted = pods_made_by(&self.spec_at(revision).template, self.spec.kind);
        let gives_the_same_pods = |label: &&str| {
            let revision = self.history.named(label);
            revision.is_some_and(|revision| pods_made_by(&revision.template, self.spec.kind) == wanted)
        };
        present.into_iter().chain(labels_of_pods(member)).find(gives_the_same_pods).unwrap_or(label)
    }

    /// Deletes the oldest revisions beyond the limit, except the `spared` ones and those that pods are labelled with.
    pub(super) fn prune(&self, snapshot: &Snapshot<'_>, spared: &[&TemplateRevision], plan: &mut Plan) {
        let current = self.history.named(&snapshot.united.status.current_revision).unwrap_or(self.update());
        let mut pruning = Plan::default();
        self.history.prune(history_source(snapshot.united, self.spec), current, &[], &mut pruning);
        let is_in_use = |name: &str| {
            spared.iter().any(|revision| revision.name == name)
                || snapshot.members.iter().any(|member| {
                    member.workload.pod_revision.as_deref() == Some(name)
                        || labels_of_pods(member).contains(name)
                })
        };
        plan.actions.extend(pruning.actions.into_iter().filter(|action| !is_in_use(&action.subject)));
    }
}

fn history_source<'a>(united: &'a United, spec: &'a UnitedDeployment) -> HistorySource<'a> {
    static NO_ANNOTATIONS: BTreeMap<String, String> = BTreeMap::new();
    HistorySource {
        resource: United::RESOURCE,
        meta: &united.meta,
        annotations: &NO_ANNOTATIONS,
        selector: &spec.selector,
        template: &spec.template,
        limit: spec.revision_history_limit,
    }
}

/// Brings a revision that OpenKruise wrote into the canonical form in which the spec is compared.
fn canonicalized(revision: &Arc<Revision>) -> Arc<Revision> {
    match &revision.template {
        Some(template) if !revision.meta.annotations.has(keys::NORMALIZED_TEMPLATE_HASH) => {
            let template = Some(Template::new(&canonical(&template.to_value())));
            Arc::new(Revision { template, ..Revision::clone(revision) })
        }
        _ => revision.clone(),
    }
}

fn labels_of_pods(member: &Member) -> BTreeSet<&str> {
    member.pods.iter().filter_map(|pod| pod.meta.labels.get(REVISION)).collect()
}

/// The part of a template that shapes pods and their claims.
fn pods_made_by(template: &Template, kind: WorkloadKind) -> (Value, String) {
    let spec = &template.to_value()[kind.field()]["spec"];
    let claims = items(&spec["volumeClaimTemplates"]);
    (normalize(&spec["template"]), claim_templates_hash(claims))
}
