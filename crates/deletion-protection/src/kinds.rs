//! The kinds that the label protects.

use refit_webhook::Request;

/// What a deletion takes along. `Cascading` protects an object for as long as it has some.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dependents {
    Replicas,
    DaemonPods,
    PodsAndPvcs,
    CustomResources,
    Nothing,
}

pub(crate) struct ProtectedKind {
    pub(crate) group: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) dependents: Dependents,
}

const KRUISE: &str = "apps.kruise.io";

const fn row(
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
    dependents: Dependents,
) -> ProtectedKind {
    ProtectedKind { group, kind, plural, dependents }
}

pub(crate) const KINDS: &[ProtectedKind] = &[
    row("", "Namespace", "namespaces", Dependents::PodsAndPvcs),
    row("", "Service", "services", Dependents::Nothing),
    row("networking.k8s.io", "Ingress", "ingresses", Dependents::Nothing),
    row(
        "apiextensions.k8s.io",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        Dependents::CustomResources,
    ),
    row("apps", "Deployment", "deployments", Dependents::Replicas),
    row("apps", "ReplicaSet", "replicasets", Dependents::Replicas),
    row("apps", "StatefulSet", "statefulsets", Dependents::Replicas),
    row(KRUISE, "CloneSet", "clonesets", Dependents::Replicas),
    row(KRUISE, "StatefulSet", "statefulsets", Dependents::Replicas),
    row(KRUISE, "UnitedDeployment", "uniteddeployments", Dependents::Replicas),
    row(KRUISE, "DaemonSet", "daemonsets", Dependents::DaemonPods),
];

/// The groups and plurals of kinds that the label does not protect, although users may expect it to.
pub(crate) const UNPROTECTED: [(&str, &str); 2] = [("apps", "daemonsets"), ("", "persistentvolumeclaims")];

impl ProtectedKind {
    pub(crate) fn of(request: &Request) -> Option<&'static Self> {
        KINDS.iter().find(|known| (known.group, known.kind) == (request.group(), request.kind()))
    }
}

/// Returns the paths to which the entries of OpenKruise and of earlier releases send deletions during an upgrade.
pub(crate) fn inherited_paths() -> impl Iterator<Item = String> {
    KINDS.iter().flat_map(|known| {
        let prefixes: &[&str] = match known.group {
            KRUISE => &["apps-kruise-io-", "apps-kruise-io-v1alpha1-"],
            "apps" => &["apps-"],
            _ => &[""],
        };
        prefixes.iter().map(|prefix| format!("/validate-{prefix}{}", known.kind.to_lowercase()))
    })
}
