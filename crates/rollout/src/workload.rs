//! The fields that every kind of workload has.

use std::collections::BTreeMap;

use refit_api::{Lifecycle, Selector, Template, keys};
use refit_cache::{Key, Meta, Resource};
use refit_pods::{NewPod, PodOwner};
use serde_json::Value;

use crate::{HistorySource, RestartCauses, TemplateRevision};

/// A view of a CloneSet, StatefulSet or DaemonSet.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub resource: Resource,
    pub meta: &'a Meta,
    pub annotations: &'a BTreeMap<String, String>,
    pub selector: &'a Selector,
    pub template: &'a Template,
    pub lifecycle: &'a Lifecycle,
    pub min_ready_seconds: u32,
    pub revision_history_limit: u32,
    pub restart_causes: &'a RestartCauses,
}

impl<'a> Workload<'a> {
    pub(crate) fn history_source(&self) -> HistorySource<'a> {
        let Workload { resource, meta, annotations, selector, template, .. } = *self;
        HistorySource { resource, meta, annotations, selector, template, limit: self.revision_history_limit }
    }

    /// The owner reference that makes this workload an object's controller.
    pub fn controller_reference(&self) -> Value {
        self.resource.controller_reference(self.meta)
    }

    /// Makes a pod of `revision`, with the revision label and the `KruisePodReady` readiness gate.
    pub fn new_pod(&self, revision: &TemplateRevision, has_in_place_gate: bool) -> NewPod {
        let mut pod = NewPod::new(PodOwner { resource: self.resource, meta: self.meta }, &revision.template);
        pod.label(keys::REVISION, &revision.label);
        if let Some(record) = self.restart_causes.for_new_pod() {
            pod.annotate(refit_api::restart::RESTARTED_FOR, record);
        }
        if has_in_place_gate {
            pod.add_readiness_gate(keys::IN_PLACE_UPDATE_READY);
        }
        pod.add_readiness_gate(keys::KRUISE_POD_READY);
        pod
    }

    /// The key of an object in this workload's namespace.
    pub(crate) fn key_of(&self, name: &str) -> Key {
        Key { namespace: self.meta.namespace.clone(), name: name.into() }
    }
}
