//! The RBAC rules that features declare. `hack/generate` turns them into the chart's roles.

use refit_api::Gate;

/// The core API group.
pub const CORE: &str = "";
/// The API group of most of OpenKruise's kinds.
pub const KRUISE: &str = "apps.kruise.io";

/// The verbs that a cache needs.
pub const READ: &str = "get list watch";
/// The verbs to cache and change objects.
pub const EDIT: &str = "get list watch patch";
/// The verbs to cache, create, change and delete objects.
pub const MANAGE: &str = "get list watch create patch delete";

/// The chart's roles that a feature can add rules to, without the suffix `-role`.
pub mod role {
    /// The manager's role in the whole cluster.
    pub const MANAGER: &str = "kruise-manager";
    /// The manager's role in its own namespace.
    pub const OWN_NAMESPACE: &str = "kruise-webhook";
    /// The manager's role in the namespace that holds the copies of pull secrets.
    pub const SECRET_COPIES: &str = "refit-pull-secret";
    /// The node daemon's role in the whole cluster.
    pub const DAEMON: &str = "kruise-daemon";
    /// The node daemon's role in the namespace that holds the copies of pull secrets.
    pub const DAEMON_SECRETS: &str = "kruise-daemon-secret";
    /// The role of the Job that runs after an uninstall.
    pub const CLEAN_UP: &str = "clean-up";
}

/// One rule of a role. Groups, resources and verbs are words with a space between them.
#[derive(Clone, Copy)]
pub struct RbacRule {
    /// The role that gets the rule.
    pub role: &'static str,
    /// The gates under which the role gets the rule.
    pub granted: Granted,
    /// The API groups.
    pub groups: &'static str,
    /// The resources and subresources.
    pub resources: &'static str,
    /// The verbs.
    pub verbs: &'static str,
}

/// When a role has a rule.
#[derive(Clone, Copy)]
pub enum Granted {
    /// While the gate of any of the feature's kinds is on. A feature without kinds always gets the rule.
    WithFeature,
    /// While this gate is on.
    With(Gate),
    /// Whatever the gates.
    Always,
}

/// Returns a rule that the manager has in the whole cluster while the feature is on.
pub const fn allow(groups: &'static str, resources: &'static str, verbs: &'static str) -> RbacRule {
    RbacRule { role: role::MANAGER, granted: Granted::WithFeature, groups, resources, verbs }
}

impl RbacRule {
    /// Gives the rule to another role.
    #[must_use]
    pub const fn to(self, role: &'static str) -> Self {
        Self { role, ..self }
    }

    /// Makes the rule depend on `gate` alone.
    #[must_use]
    pub const fn with(self, gate: Gate) -> Self {
        Self { granted: Granted::With(gate), ..self }
    }

    /// Makes the rule independent of all gates.
    #[must_use]
    pub const fn always(self) -> Self {
        Self { granted: Granted::Always, ..self }
    }
}

/// The rule to ask what the author of an object may do.
pub const REVIEW_ACCESS: &[RbacRule] = &[allow("authorization.k8s.io", "subjectaccessreviews", "create")];

/// The rules to create, delete and resize pods, to keep a history of revisions, and to follow configuration.
pub const WORKLOAD: &[RbacRule] = &[
    allow(CORE, "pods", "create delete"),
    allow("apps", "controllerrevisions", MANAGE),
    allow(CORE, "pods/resize", "patch").with(Gate::InPlaceWorkloadVerticalScaling),
    allow(CORE, "configmaps", "get"),
    allow(CORE, "secrets", "get").with(Gate::RestartOnSecretChange),
    REVIEW_ACCESS[0].with(Gate::RestartOnSecretChange),
];

/// The rules to find the workload of a pod and its size, and to tell whether the pod's namespace is exempt.
pub const POD_POLICY: &[RbacRule] = &[
    allow(CORE, "namespaces", READ),
    allow(CORE, "replicationcontrollers", READ),
    allow("apps", "deployments replicasets statefulsets daemonsets", READ),
    allow("batch", "jobs cronjobs", READ),
    allow(KRUISE, "clonesets statefulsets daemonsets uniteddeployments broadcastjobs advancedcronjobs", READ),
    allow("*", "*/scale", "get"),
];
