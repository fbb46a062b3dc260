//! One kind of request about pods, and the entry that sends it to a handler.

use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use refit_runtime::Settings;

use super::cover::{self, Cover, NAMESPACE_NAME};
use super::exemption::{EXEMPTING_LABEL, exempt_names};
use crate::{AdmissionPhase, Entry};

/// Servers before 1.21 do not label a namespace with its name, so a selector for one would match nothing.
static NAMESPACES_LACK_NAMES: AtomicBool = AtomicBool::new(false);
/// Servers before 1.28 do not store an entry's match conditions.
static DROPS_MATCH_CONDITIONS: AtomicBool = AtomicBool::new(false);

const IS_ACTIVE: &str = "!has(oldObject.metadata.deletionTimestamp) && \
    !(has(oldObject.status) && has(oldObject.status.phase) && oldObject.status.phase in ['Succeeded', 'Failed'])";

/// The requests about pods that a hook can be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodOperation {
    Create,
    Update,
    Resize,
    Delete,
    Evict,
}

/// A pod webhook. It becomes a single entry, so no request reaches its handler twice.
#[derive(Clone, Debug)]
pub struct PodHook {
    pub(super) operation: PodOperation,
    /// This is the entry without the selectors and conditions that follow from the covers.
    pub(super) base: Entry,
    needs_narrowing: bool,
    pub(super) order: u8,
}

impl PodHook {
    /// Returns a hook that fails closed. A hook for creations is mutating, and all other hooks are validating.
    pub fn new(name: &str, path: &str, operation: PodOperation) -> Self {
        let (phase, verb, resource) = match operation {
            PodOperation::Create => (AdmissionPhase::Mutating, "CREATE", "pods"),
            PodOperation::Update => (AdmissionPhase::Validating, "UPDATE", "pods"),
            PodOperation::Resize => (AdmissionPhase::Validating, "UPDATE", "pods/resize"),
            PodOperation::Delete => (AdmissionPhase::Validating, "DELETE", "pods"),
            PodOperation::Evict => (AdmissionPhase::Validating, "CREATE", "pods/eviction"),
        };
        let base = Entry::new(phase, name, path).on(&[verb], "", &["v1"], resource);
        let hook = Self { operation, base, needs_narrowing: false, order: 0 };
        if verb == "CREATE" { hook } else { hook.only_if("active", IS_ACTIVE) }
    }

    /// Has this hook called after every hook with a lower order, so that it sees their changes. The default is 0.
    #[must_use]
    pub fn with_order(self, order: u8) -> Self {
        Self { order, ..self }
    }

    /// Admits requests while no manager answers.
    #[must_use]
    pub fn ignoring_failure(mut self) -> Self {
        self.base.ignore_failure = true;
        self
    }

    /// Admits requests while no manager answers, but only on a server that drops the match conditions. There an outage
    /// would stop far more requests than the handler cares about.
    #[must_use]
    pub fn ignoring_failure_unless_narrowed(mut self) -> Self {
        self.needs_narrowing = true;
        self
    }

    /// The handler writes to the cluster, except on a dry run.
    #[must_use]
    pub fn with_side_effects(mut self) -> Self {
        self.base.has_side_effects = true;
        self
    }

    /// Adds a CEL match condition. Servers before 1.28 drop it, so the handler must not rely on it.
    #[must_use]
    pub fn only_if(mut self, name: &str, expression: &str) -> Self {
        self.base.match_conditions.push(MatchCondition { name: name.into(), expression: expression.into() });
        self
    }

    /// Leaves out the pods that a cluster needs in order to bring the manager back.
    pub(super) fn sparing(mut self, settings: &Settings) -> Self {
        let not_in = |key: &str, values: &[&str]| LabelSelectorRequirement {
            key: key.into(),
            operator: "NotIn".into(),
            values: Some(values.iter().map(ToString::to_string).collect()),
        };
        self.base.namespace_selector.match_expressions = Some(vec![
            not_in(NAMESPACE_NAME, &exempt_names(settings).collect::<Vec<_>>()),
            not_in(EXEMPTING_LABEL.0, &[EXEMPTING_LABEL.1]),
        ]);
        self
    }

    /// Returns the part of a cover that the API server can test. An eviction shows nothing of its pod but the
    /// namespace.
    pub(super) fn discernible(&self, cover: Cover) -> Cover {
        if self.operation == PodOperation::Evict { cover.whole_namespaces() } else { cover }
    }

    /// The selectors alone let every covered pod through, which is all that an old server keeps.
    pub(super) fn entry(&self, covers: &[&Cover]) -> Entry {
        let mut hook = self.clone();
        let pod = if self.operation == PodOperation::Create { "object" } else { "oldObject" };
        if let Some(is_covered) = cover::expression(covers, pod) {
            hook = hook.only_if("covered", &is_covered);
        }
        let mut entry = hook.base;
        entry.ignore_failure |= self.needs_narrowing && DROPS_MATCH_CONDITIONS.load(Ordering::Relaxed);
        let mut namespaces = cover::common_namespaces(covers);
        if NAMESPACES_LACK_NAMES.load(Ordering::Relaxed) {
            namespaces.retain(|term| term.key != NAMESPACE_NAME);
        }
        entry.namespace_selector.match_expressions.get_or_insert_default().extend(namespaces);
        entry.object_selector.match_expressions =
            Some(cover::common_labels(covers)).filter(|all| !all.is_empty());
        entry
    }
}

pub(super) async fn drops_match_conditions(client: &kube::Client) -> bool {
    is_older_than(client, 28).await
}

/// Finds out what the API server supports. This must have returned before any entry is written.
pub(crate) async fn detect_namespace_names(client: &kube::Client) {
    NAMESPACES_LACK_NAMES.store(is_older_than(client, 21).await, Ordering::Relaxed);
    DROPS_MATCH_CONDITIONS.store(drops_match_conditions(client).await, Ordering::Relaxed);
}

/// Asks the API server for its version until it answers.
async fn is_older_than(client: &kube::Client, release: u32) -> bool {
    loop {
        if let Ok(version) = client.apiserver_version().await {
            // Some providers append a plus sign.
            return version.minor.trim_end_matches('+').parse().is_ok_and(|minor: u32| minor < release);
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
}
