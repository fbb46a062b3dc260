//! Everything that Refit's service accounts may do, and the gates that need it.
//!
//! After a change, run `hack/generate`. The end-to-end tests fail if the API server forbids something.

use std::collections::BTreeMap;

use refit_api::Gate::{self, *};
use refit_installation::OPENKRUISE_CONFIGURATIONS;
use serde_json::{Value, json};

use crate::controllers::CONTROLLERS;

// The chart's roles, without the suffix `-role`.
const MANAGER: &str = "kruise-manager";
const LEASE: &str = "kruise-leader-election";
const OWN_NAMESPACE: &str = "kruise-webhook";
/// Part of [`OWN_NAMESPACE`], unless certificates come from outside.
const OWN_CERTIFICATES: &str = "own-certificates";
/// Its full name is [`refit_webhook::RESTORING_ROLE`].
const RESTORE: &str = "refit-webhook-restore";
const SECRET_COPIES: &str = "refit-pull-secret";
const DAEMON: &str = "kruise-daemon";
const DAEMON_SECRETS: &str = "kruise-daemon-secret";
const PREPARE: &str = "prepare-takeover";
const FINISH: &str = "finish-takeover";
const PREPARE_UNINSTALL: &str = "prepare-uninstall";
const CLEAN_UP: &str = "clean-up";

const ALWAYS: &[Gate] = &[];
const WORKLOADS: &[Gate] = &[CloneSetController, StatefulSetController, DaemonSetController];
const POLICIES: &[Gate] = &[WorkloadSpreadController, PodUnavailableBudgetController];
const SUBSETS: &[Gate] = &[UnitedDeploymentController];
const IMAGES: &[Gate] = &[ImagePullJobGate];
const RESIZES: &[Gate] = &[VolumeResize];

const CORE: &str = "";
const APPS: &str = "apps.kruise.io";
const OWN_GROUPS: &str = "apps.kruise.io policy.kruise.io refit.dev";
const ADMISSION: &str = "admissionregistration.k8s.io";
const EXTENSIONS: &str = "apiextensions.k8s.io";
const CONFIGURATIONS: &str = "mutatingwebhookconfigurations validatingwebhookconfigurations";
const CRDS: &str = "customresourcedefinitions";

const READ: &str = "get list watch";
const EDIT: &str = "get list watch patch";
const MANAGE: &str = "get list watch create patch delete";

/// A role; gates of which any one needs the rule; then API groups, resources and verbs, as words.
type Row<'a> = (&'a str, &'a [Gate], &'a str, &'a str, &'a str);

/// A controller's rights over its own kind follow from [`CONTROLLERS`].
#[rustfmt::skip]
const TABLE: &[Row] = &[
    (MANAGER, ALWAYS, CORE, "events", "create"),
    (MANAGER, ALWAYS, CORE, "pods", EDIT),
    (MANAGER, ALWAYS, CORE, "pods/status", "patch"),
    // Launch barriers, which their pods own.
    (MANAGER, ALWAYS, CORE, "configmaps", "get create patch delete"),
    (MANAGER, ALWAYS, CORE, "pods/finalizers", "update"),
    (MANAGER, WORKLOADS, CORE, "pods", "create delete"),
    (MANAGER, WORKLOADS, "apps", "controllerrevisions", MANAGE),
    (MANAGER, &[StatefulSetController, DaemonSetController], "apps", "statefulsets daemonsets", "get"),
    (MANAGER, &[CloneSetController, StatefulSetController], CORE, "persistentvolumeclaims", MANAGE),
    (MANAGER, &[InPlaceWorkloadVerticalScaling], CORE, "pods/resize", "patch"),
    (MANAGER, &[StatefulSetAutoResizePVCGate], "storage.k8s.io", "storageclasses", READ),
    (MANAGER, &[CloneSetController, DaemonSetController, WorkloadSpreadController, KruiseDaemon], CORE, "nodes", READ),
    (MANAGER, &[SidecarSetController], "apps", "controllerrevisions", MANAGE),
    (MANAGER, &[SidecarSetController], CORE, "namespaces", READ),
    (MANAGER, &[WorkloadSpreadController], CORE, "pods", "delete"),
    (MANAGER, POLICIES, CORE, "namespaces", READ),
    (MANAGER, POLICIES, CORE, "replicationcontrollers", READ),
    (MANAGER, POLICIES, "apps", "deployments replicasets statefulsets daemonsets", READ),
    (MANAGER, POLICIES, "batch", "jobs cronjobs", READ),
    (MANAGER, POLICIES, APPS, "clonesets statefulsets daemonsets uniteddeployments broadcastjobs advancedcronjobs", READ),
    (MANAGER, POLICIES, "*", "*/scale", "get"),
    (MANAGER, SUBSETS, "apps", "controllerrevisions deployments statefulsets", MANAGE),
    (MANAGER, SUBSETS, APPS, "clonesets statefulsets", MANAGE),
    (MANAGER, SUBSETS, CORE, "pods", "delete"),
    (MANAGER, IMAGES, APPS, "nodeimages imagepulljobs", "create delete"),
    (MANAGER, IMAGES, APPS, "imagelistpulljobs", "delete"),
    (MANAGER, IMAGES, CORE, "secrets", "get"),
    (MANAGER, &[KruiseDaemon], APPS, "containerrecreaterequests", "delete"),
    (MANAGER, RESIZES, "refit.dev", "volumeresizes", "create delete"),
    (MANAGER, RESIZES, "apps", "statefulsets", MANAGE),
    (MANAGER, RESIZES, CORE, "persistentvolumeclaims", EDIT),
    (MANAGER, RESIZES, CORE, "pods/eviction", "create"),
    (MANAGER, RESIZES, CORE, "nodes", READ),
    (MANAGER, RESIZES, CORE, "namespaces", "get"),
    (MANAGER, RESIZES, CORE, "resourcequotas", "list"),
    (MANAGER, RESIZES, "storage.k8s.io", "storageclasses", READ),
    // Whether a protected namespace has bound claims.
    (MANAGER, &[ResourcesDeletionProtection], CORE, "persistentvolumeclaims", "list"),
    // The journals of StatefulSets that are being recreated.
    (OWN_NAMESPACE, RESIZES, CORE, "secrets", "get create delete"),
    (LEASE, ALWAYS, "coordination.k8s.io", "leases", "get list watch create update"),
    // Only ever as a dry run.
    (OWN_NAMESPACE, ALWAYS, CORE, "podtemplates", "create"),
    (OWN_CERTIFICATES, ALWAYS, CORE, "secrets", "create"),
    (SECRET_COPIES, IMAGES, CORE, "secrets", "get list create patch delete"),
    (DAEMON, &[KruiseDaemon], CORE, "pods", READ),
    (DAEMON, &[KruiseDaemon], CORE, "pods/status", "patch"),
    (DAEMON, &[KruiseDaemon], CORE, "events", "create"),
    (DAEMON, &[KruiseDaemon], APPS, "containerrecreaterequests nodeimages", READ),
    (DAEMON, &[KruiseDaemon], APPS, "containerrecreaterequests/status nodeimages/status", "patch"),
    (DAEMON_SECRETS, IMAGES, CORE, "secrets", "get"),
    (PREPARE, ALWAYS, EXTENSIONS, CRDS, "list patch"),
    (PREPARE, ALWAYS, OWN_GROUPS, "*", "list"),
    (FINISH, ALWAYS, CORE, "pods", "list"),
    (FINISH, ALWAYS, EXTENSIONS, CRDS, "list"),
    (FINISH, ALWAYS, OWN_GROUPS, "*", "list patch"),
    (PREPARE_UNINSTALL, ALWAYS, "refit.dev", "volumeresizes", "list"),
    // To open readiness gates and launch barriers, and to end restarts.
    (CLEAN_UP, ALWAYS, CORE, "pods", EDIT),
    (CLEAN_UP, ALWAYS, CORE, "pods/status", "patch"),
    (CLEAN_UP, ALWAYS, CORE, "configmaps", "get create patch delete"),
    (CLEAN_UP, ALWAYS, APPS, "containerrecreaterequests", "get watch"),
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

    fn add_own_kinds(&mut self) {
        for controller in CONTROLLERS {
            let (gate, group, plural) = (&[controller.gate], controller.group, controller.plural);
            self.add((MANAGER, gate, group, plural, EDIT), &[]);
            self.add((MANAGER, gate, group, &format!("{plural}/status"), "get patch"), &[]);
            // Some clusters ask for this before an owner reference may block deletion.
            self.add((MANAGER, gate, group, &format!("{plural}/finalizers"), "update"), &[]);
        }
    }

    fn add_installed_objects(&mut self) {
        let configurations = refit_webhook::empty_configurations();
        let names: Vec<_> = configurations.iter().filter_map(|it| it["metadata"]["name"].as_str()).collect();
        self.add((MANAGER, ALWAYS, ADMISSION, CONFIGURATIONS, EDIT), &names);
        self.add((RESTORE, ALWAYS, ADMISSION, CONFIGURATIONS, "create"), &names);
        self.add(
            (RESTORE, ALWAYS, "rbac.authorization.k8s.io", "clusterroles", "get"),
            &[refit_webhook::RESTORING_ROLE],
        );
        self.add((FINISH, ALWAYS, ADMISSION, CONFIGURATIONS, "get"), &names);
        let crds = refit_api::definitions();
        let names: Vec<_> = crds.iter().filter_map(|crd| crd.metadata.name.as_deref()).collect();
        self.add((MANAGER, ALWAYS, EXTENSIONS, CRDS, EDIT), &names);
        self.add((OWN_NAMESPACE, ALWAYS, CORE, "secrets", READ), &["kruise-webhook-certs"]);
        self.add((OWN_CERTIFICATES, ALWAYS, CORE, "secrets", "update"), &["kruise-webhook-certs"]);
    }

    fn add_takeover(&mut self) {
        let names = OPENKRUISE_CONFIGURATIONS.map(|(_, name)| name);
        self.add((PREPARE, ALWAYS, ADMISSION, CONFIGURATIONS, "get patch"), &names);
        self.add((FINISH, ALWAYS, ADMISSION, CONFIGURATIONS, "get delete"), &names);
    }

    /// What the built-in roles `view`, and `edit` and `admin`, gain.
    fn add_users(&mut self) {
        for crd in refit_api::definitions() {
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
    rights.add_own_kinds();
    rights.add_installed_objects();
    rights.add_takeover();
    rights.add_users();
    rights.0
}
