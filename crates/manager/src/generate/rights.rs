//! Everything that Refit's service accounts may do, and the gates that need it. The features declare their own
//! rules; this file adds the rules that the programs and the chart's hooks need whatever the features.
//!
//! After a change, run `hack/generate`. The end-to-end tests fail if the API server forbids something.

use std::collections::BTreeMap;

use refit_api::Gate::{self, KruiseDaemon};
use refit_feature::rights::role::{CLEAN_UP, DAEMON, MANAGER, OWN_NAMESPACE};
use refit_feature::rights::{CORE, EDIT, Granted, READ};
use refit_feature::{Feature, Finalizer};
use refit_installation::OPENKRUISE_CONFIGURATIONS;
use serde_json::{Value, json};

// These are the chart's roles that no feature adds to, without the suffix `-role`.
const LEASE: &str = "kruise-leader-election";
/// These rules are part of [`OWN_NAMESPACE`], unless certificates come from outside.
const OWN_CERTIFICATES: &str = "own-certificates";
/// This role's full name is [`refit_webhook::RESTORING_ROLE`].
const RESTORE: &str = "refit-webhook-restore";
const PREPARE: &str = "prepare-takeover";
const FINISH: &str = "finish-takeover";
const CHECK_WEBHOOKS: &str = "check-webhooks";
const PREPARE_UNINSTALL: &str = "prepare-uninstall";

const ALWAYS: &[Gate] = &[];

const OWN_GROUPS: &str = "apps.kruise.io policy.kruise.io refit.dev";
const ADMISSION: &str = "admissionregistration.k8s.io";
const EXTENSIONS: &str = "apiextensions.k8s.io";
const CONFIGURATIONS: &str = "mutatingwebhookconfigurations validatingwebhookconfigurations";
const CRDS: &str = "customresourcedefinitions";

/// A row has a role, the gates of which any one needs the rule, and then API groups, resources and verbs as words.
type Row<'a> = (&'a str, &'a [Gate], &'a str, &'a str, &'a str);

#[rustfmt::skip]
const TABLE: &[Row] = &[
    (MANAGER, ALWAYS, CORE, "events", "create"),
    (MANAGER, ALWAYS, CORE, "pods", EDIT),
    (MANAGER, ALWAYS, CORE, "pods/status", "patch"),
    (LEASE, ALWAYS, "coordination.k8s.io", "leases", "get list watch create update"),
    // PodTemplates are only ever created as a dry run.
    (OWN_NAMESPACE, ALWAYS, CORE, "podtemplates", "create"),
    (CHECK_WEBHOOKS, ALWAYS, CORE, "podtemplates", "create"),
    (OWN_CERTIFICATES, ALWAYS, CORE, "secrets", "create"),
    (DAEMON, &[KruiseDaemon], CORE, "pods", READ),
    (DAEMON, &[KruiseDaemon], CORE, "pods/status", "patch"),
    (DAEMON, &[KruiseDaemon], CORE, "events", "create"),
    (PREPARE, ALWAYS, EXTENSIONS, CRDS, "list patch"),
    (PREPARE, ALWAYS, OWN_GROUPS, "*", "list"),
    (PREPARE, ALWAYS, CORE, "pods", "list"),
    (FINISH, ALWAYS, CORE, "pods", "list"),
    (FINISH, ALWAYS, EXTENSIONS, CRDS, "list"),
    (FINISH, ALWAYS, OWN_GROUPS, "*", "list patch"),
    (PREPARE_UNINSTALL, ALWAYS, "apps.kruise.io", "clonesets daemonsets sidecarsets statefulsets uniteddeployments", "list"),
    // The features release pods with these two rules.
    (CLEAN_UP, ALWAYS, CORE, "pods", EDIT),
    (CLEAN_UP, ALWAYS, CORE, "pods/status", "patch"),
    (CLEAN_UP, ALWAYS, EXTENSIONS, CRDS, "get list patch"),
    (CLEAN_UP, ALWAYS, OWN_GROUPS, "*", "list patch"),
];

/// The rules by role, each with its gates.
#[derive(Default)]
struct Rights(BTreeMap<String, Vec<Value>>);

impl Rights {
    /// With no `names`, the rule covers all objects.
    fn add(&mut self, (role, gates, groups, resources, verbs): Row, names: &[&str]) {
        let words = |text: &str| text.split(' ').map(Value::from).collect::<Value>();
        let mut rule =
            json!({ "apiGroups": words(groups), "resources": words(resources), "verbs": words(verbs) });
        if !names.is_empty() {
            rule["resourceNames"] = json!(names);
        }
        let gates: Vec<_> = gates.iter().map(|gate| gate.name()).collect();
        self.0.entry(role.to_owned()).or_default().push(json!({ "gates": gates, "rule": rule }));
    }

    fn add_feature(&mut self, feature: &Feature) {
        for kind in feature.kinds {
            let (gate, group, plural) = (&[kind.gate], kind.resource.group, kind.resource.plural);
            self.add((MANAGER, gate, group, plural, EDIT), &[]);
            self.add((MANAGER, gate, group, &format!("{plural}/status"), "get patch"), &[]);
            // Some clusters ask for this right before an owner reference may block deletion.
            self.add((MANAGER, gate, group, &format!("{plural}/finalizers"), "update"), &[]);
            if kind.finalizers.iter().any(|finalizer| matches!(finalizer, Finalizer::Awaited { .. })) {
                self.add((PREPARE_UNINSTALL, ALWAYS, group, plural, "list"), &[]);
            }
        }
        for rule in feature.rights.iter().copied().flatten() {
            let gates = match rule.granted {
                Granted::WithFeature => feature.kind_gates(),
                Granted::With(gate) => vec![gate],
                Granted::Always => Vec::new(),
            };
            self.add((rule.role, &gates, rule.groups, rule.resources, rule.verbs), &[]);
        }
    }

    fn add_installed_objects(&mut self) {
        let configurations = refit_webhook::empty_configurations();
        let names: Vec<_> = configurations.iter().filter_map(|it| it["metadata"]["name"].as_str()).collect();
        self.add((MANAGER, ALWAYS, ADMISSION, CONFIGURATIONS, EDIT), &names);
        // This object lists the API servers, each of which must have a new entry.
        self.add((MANAGER, ALWAYS, "discovery.k8s.io", "endpointslices", "get"), &["kubernetes"]);
        let former = [refit_webhook::pods::FORMER_CONFIGURATION];
        self.add((MANAGER, ALWAYS, ADMISSION, "mutatingwebhookconfigurations", EDIT), &former);
        self.add((RESTORE, ALWAYS, ADMISSION, CONFIGURATIONS, "create"), &names);
        self.add(
            (RESTORE, ALWAYS, "rbac.authorization.k8s.io", "clusterroles", "get"),
            &[refit_webhook::RESTORING_ROLE],
        );
        self.add((FINISH, ALWAYS, ADMISSION, CONFIGURATIONS, "get"), &names);
        let crds = refit_api::definitions();
        let names: Vec<_> = crds.iter().filter_map(|crd| crd.metadata.name.as_deref()).collect();
        self.add((MANAGER, ALWAYS, EXTENSIONS, CRDS, EDIT), &names);
        self.add((CLEAN_UP, ALWAYS, "apps", "deployments", "get"), &[crate::hooks::MANAGERS]);
        self.add((OWN_NAMESPACE, ALWAYS, CORE, "secrets", READ), &["kruise-webhook-certs"]);
        self.add((OWN_CERTIFICATES, ALWAYS, CORE, "secrets", "update"), &["kruise-webhook-certs"]);
    }

    fn add_takeover(&mut self) {
        let names = OPENKRUISE_CONFIGURATIONS.map(|(_, name)| name);
        self.add((PREPARE, ALWAYS, ADMISSION, CONFIGURATIONS, "get patch"), &names);
        self.add((FINISH, ALWAYS, ADMISSION, CONFIGURATIONS, "get delete"), &names);
    }

    /// Adds the rules that are aggregated into the built-in roles `view`, `edit` and `admin`.
    fn add_users(&mut self) {
        for crd in refit_suite::kinds().filter(|kind| !kind.is_confidential).map(|kind| (kind.definition)()) {
            let (group, plural) = (&crd.spec.group, &crd.spec.names.plural);
            let parts = crd.spec.versions.iter().filter_map(|version| version.subresources.as_ref());
            let mut writable = plural.clone();
            if parts.into_iter().any(|parts| parts.scale.is_some()) {
                writable += &format!(" {plural}/scale");
            }
            self.add(("view", ALWAYS, group, &format!("{writable} {plural}/status"), READ), &[]);
            // An object that reaches into every namespace is for cluster administrators.
            if crd.spec.scope == "Namespaced" {
                let verbs = "create update patch delete deletecollection";
                self.add(("edit", ALWAYS, group, &writable, verbs), &[]);
            }
        }
    }
}

pub(super) fn by_role() -> BTreeMap<String, Vec<Value>> {
    let mut rights = Rights::default();
    TABLE.iter().for_each(|row| rights.add(*row, &[]));
    refit_suite::FEATURES.iter().for_each(|feature| rights.add_feature(feature));
    rights.add_installed_objects();
    rights.add_takeover();
    rights.add_users();
    rights.0
}
