//! Builds the model from the spec, and notes the faults that it finds. No message quotes a value of the resource.

use std::collections::BTreeSet;

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::source::strings;
use super::{
    NamespaceTargets, Payload, ResourceDistribution, SYSTEM_NAMESPACES, SourceKind, SourceObject, wire,
};
use crate::conversion::{BETA, version_of};
use crate::json::items;
use crate::wire::decode_spec;
use crate::workload::Faults;
use crate::{Findings, go, names};

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<ResourceDistribution> {
    let spec: wire::Spec = decode_spec(object, &mut faults.fatal)?;
    let is_beta = version_of::<ResourceDistribution>(object) == BETA;
    let targets = read_targets(spec.targets, is_beta, faults);
    Some(ResourceDistribution { source: read_source(&spec.resource.0, faults)?, targets })
}

fn read_source(resource: &Value, Faults { fatal, minor }: &mut Faults) -> Option<SourceObject> {
    let (kind, fields) = match resource["kind"].as_str() {
        Some("Secret") => (SourceKind::Secret, "data stringData type"),
        Some("ConfigMap") => (SourceKind::ConfigMap, "data binaryData"),
        _ => {
            fatal.error("spec.resource.kind", "must be Secret or ConfigMap");
            return None;
        }
    };
    if resource["apiVersion"] != "v1" {
        fatal.error("spec.resource.apiVersion", "must be v1");
    }
    let is_known = |key: &str| {
        "apiVersion kind metadata immutable".split(' ').chain(fields.split(' ')).any(|it| it == key)
    };
    for key in resource.as_object()?.keys().filter(|key| !is_known(key)) {
        minor.error(format_args!("spec.resource.{key}"), format_args!("is not a field of a {kind:?}"));
    }
    let metadata = &resource["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    if !names::is_dns_subdomain(name) {
        fatal.error("spec.resource.metadata.name", "must be a name, such as registry-login");
    }
    let content = Payload::read(kind, resource, fatal);
    if content.secret_type.as_deref() == Some(TOKEN_TYPE) {
        let why = "Kubernetes would fill each copy with the token of an account in its namespace";
        minor.error("spec.resource.type", format_args!("must not be {TOKEN_TYPE}: {why}"));
    }
    if kind == SourceKind::Secret {
        let warning = "whoever can read this ResourceDistribution can read the Secret, and encryption at rest for \
            Secrets does not cover it";
        minor.warn("spec.resource", warning);
    }
    let sum = digest(&SHA256, go::json(resource).as_bytes());
    Some(SourceObject {
        kind,
        name: name.into(),
        labels: strings(&metadata["labels"], "metadata.labels", fatal),
        annotations: strings(&metadata["annotations"], "metadata.annotations", fatal),
        finalizers: items(&metadata["finalizers"]).iter().filter_map(Value::as_str).map(Into::into).collect(),
        content,
        hash: sum.as_ref().iter().map(|byte| format!("{byte:02x}")).collect(),
    })
}

fn read_targets(given: wire::Targets, is_beta: bool, faults: &mut Faults) -> NamespaceTargets {
    let path = |field: &str, index: usize| format!("spec.targets.{field}.list[{index}].name");
    let mut names = |field: &str, namespaces: Option<wire::Namespaces>| {
        let list = namespaces.and_then(|it| it.list).unwrap_or_default();
        let list: Vec<String> = list.into_iter().map(|it| it.name.unwrap_or_default()).collect();
        for (index, name) in list.iter().enumerate().filter(|(_, name)| !names::is_dns_label(name)) {
            faults.fatal.error(path(field, index), format_args!("{name:?} is not the name of a namespace"));
        }
        list
    };
    let included = names("includedNamespaces", given.included_namespaces);
    let mut excluded: BTreeSet<_> =
        names("excludedNamespaces", given.excluded_namespaces).into_iter().collect();
    for (index, name) in included.iter().enumerate() {
        if excluded.contains(name) {
            faults.minor.error(path("includedNamespaces", index), format_args!("{name:?} is also excluded"));
        } else if SYSTEM_NAMESPACES.contains(&name.as_str()) {
            faults.minor.warn(path("includedNamespaces", index), format_args!("{name} never gets a copy"));
        }
    }
    excluded.extend(SYSTEM_NAMESPACES.map(Into::into));

    let selector = given.namespace_label_selector.filter(|selector| !selector.is_empty());
    if let Some(selector) = &selector {
        let field = if is_beta { "namespaceSelector" } else { "namespaceLabelSelector" };
        selector.validate(&format!("spec.targets.{field}"), &mut faults.fatal);
    }
    let all = given.all_namespaces.unwrap_or(false);
    let listed = included.into_iter().filter(|name| !all && !excluded.contains(name)).collect();
    NamespaceTargets { all, listed, selector, excluded }
}

/// Refuses the changes that existing copies cannot follow.
pub(super) fn check_change(old: &SourceObject, new: &SourceObject, findings: &mut Findings) {
    let advice = "cannot be changed; create another ResourceDistribution";
    if old.kind != new.kind {
        findings.error("spec.resource.kind", advice);
    } else if old.content.secret_type != new.content.secret_type {
        findings.error("spec.resource.type", advice);
    } else if old.content.is_immutable && old.content != new.content {
        findings.error("spec.resource", format_args!("is immutable, so its data {advice}"));
    }
    if old.name != new.name {
        findings.error("spec.resource.metadata.name", advice);
    }
}
