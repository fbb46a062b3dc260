//! Builds one subset's workload from the template.

use serde_json::{Map, Value, json};

use super::{PATCH, REVISION, SUBSET, Subset, UnitedDeployment, WorkloadKind};
use crate::cloneset::EXCLUDE_PREPARING_DELETE;
use crate::json::{each, fill, is_unset, items, set, set_metadata, take};
use crate::{FieldError, go, merge};

const NODE_TERMS: &str =
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

/// What the controller decides about a subset's workload.
#[derive(Clone, Copy, Debug, Default)]
pub struct SubsetSettings<'a> {
    pub replicas: u32,
    pub revision: &'a str,
    /// The revision that the pods are labelled with: an older one, if that gives the same pods.
    pub pod_revision: &'a str,
    /// This number replaces the template's `maxUnavailable`.
    pub max_unavailable: Option<u32>,
}

/// Returns the canonical form of `spec.template`, which revisions and workloads are made from. A CloneSet template
/// gets the shape of v1alpha1. The `metadata.labels` beside the template are the labels of its revision.
pub fn canonical(template: &Value) -> Value {
    let mut canonical = json!({});
    for kind in WorkloadKind::ALL.into_iter().filter(|kind| template[kind.field()].is_object()) {
        let mut workload = template[kind.field()].clone();
        if kind == WorkloadKind::CloneSet {
            flatten_clone_set(&mut workload);
        }
        if let Some(spec) = workload.get_mut("spec").and_then(Value::as_object_mut) {
            spec.retain(|_, field| !is_unset(field) && !field.as_object().is_some_and(Map::is_empty));
        }
        for metadata in [&workload["metadata"], &workload["spec"]["template"]["metadata"]] {
            for (key, value) in metadata["labels"].as_object().into_iter().flatten() {
                set_metadata(&mut canonical, "labels", key, value.clone());
            }
        }
        set(&mut canonical, kind.field(), workload);
    }
    canonical
}

fn flatten_clone_set(workload: &mut Value) {
    each(workload, "spec.updateStrategy", &mut |strategy| {
        let mut rolling =
            take(strategy, "rollingUpdate").filter(Value::is_object).unwrap_or_else(|| json!({}));
        if strategy["type"] == "RollingUpdate" {
            take(strategy, "type");
        }
        if let Some(policy) = take(&mut rolling, "podUpdatePolicy") {
            fill(strategy, "type", policy);
        }
        json_patch::merge(strategy, &rolling);
    });
    let mut excludes = None;
    each(workload, "spec.scaleStrategy", &mut |scale| {
        excludes = take(scale, "excludePreparingDelete").and_then(|given| given.as_bool());
        if take(scale, "enablePVCReuse") == Some(false.into()) {
            fill(scale, "disablePVCReuse", true);
        }
    });
    // An explicit `false` overrides a label that the workload has from elsewhere.
    if let Some(excludes) = excludes {
        set_metadata(workload, "labels", EXCLUDE_PREPARING_DELETE, excludes.to_string());
    }
}

impl UnitedDeployment {
    /// The `metadata` and `spec` that all workloads begin from.
    pub fn workload_template(&self) -> Value {
        take(&mut self.template.to_value(), self.kind.field()).unwrap_or_default()
    }

    /// The labels, annotations and spec of a subset's workload. The error's path is within the patch.
    pub fn render(&self, subset: &Subset, settings: SubsetSettings<'_>) -> Result<Value, FieldError> {
        let mut template = self.workload_template();
        let map = |name: &str| template["metadata"][name].as_object().cloned().unwrap_or_default();
        let (mut labels, mut annotations) = (map("labels"), map("annotations"));
        let mut selector = self.selector.clone();
        selector.match_labels.insert(SUBSET.into(), subset.name.clone());
        labels.extend(selector.match_labels.iter().map(|(key, value)| (key.clone(), json!(value))));
        labels.insert(REVISION.into(), settings.revision.into());
        let patch = if subset.patch.is_null() { String::new() } else { go::json(&subset.patch) };
        annotations.insert(PATCH.into(), patch.into());

        let mut spec = take(&mut template, "spec").unwrap_or_default();
        let mut pod = take(&mut spec, "template").unwrap_or_else(|| json!({}));
        set_metadata(&mut pod, "labels", SUBSET, subset.name.as_str());
        set_metadata(&mut pod, "labels", REVISION, settings.pod_revision);
        confine(&mut pod, subset);
        if !subset.patch.is_null() {
            merge::strategic(&mut pod, &subset.patch)?;
        }
        set(&mut spec, "template", pod);
        set(&mut spec, "selector", json!(selector));
        set(&mut spec, "replicas", settings.replicas);
        if let Some(pointer) = self.kind.partition_pointer().filter(|_| self.takes_partition(&spec)) {
            put(&mut spec, pointer, subset.partition.min(settings.replicas));
        }
        if let Some(limit) = settings.max_unavailable {
            put(&mut spec, self.kind.max_unavailable_pointer(), limit);
        }
        Ok(json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}))
    }

    /// Whether a workload with this spec is given its subset's partition.
    pub fn takes_partition(&self, workload_spec: &Value) -> bool {
        self.kind == WorkloadKind::CloneSet
            || (self.kind.is_stateful() && workload_spec["updateStrategy"]["type"] != "OnDelete")
    }
}

fn put(spec: &mut Value, pointer: &str, count: u32) {
    fill(spec, &pointer[1..].replace('/', "."), count);
    if let Some(field) = spec.pointer_mut(pointer) {
        *field = count.into();
    }
}

fn confine(pod: &mut Value, subset: &Subset) {
    each(pod, "spec", &mut |spec| append(spec, "tolerations", &subset.tolerations));
    for part in ["matchExpressions", "matchFields"] {
        let required = items(&subset.node_selector_term[part]);
        if required.is_empty() {
            continue;
        }
        fill(pod, NODE_TERMS, json!([]));
        if let Some(Value::Array(terms)) = pod.pointer_mut(&format!("/{}", NODE_TERMS.replace('.', "/"))) {
            if terms.is_empty() {
                terms.push(json!({}));
            }
            terms.iter_mut().for_each(|term| append(term, part, required));
        }
    }
}

fn append(object: &mut Value, key: &str, more: &[Value]) {
    if !more.is_empty() {
        set(object, key, [items(&object[key]), more].concat());
    }
}
