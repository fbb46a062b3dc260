//! What both kinds of pull job say besides their images.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ALWAYS, DEFAULT_BACKOFF_LIMIT, DEFAULT_TIMEOUT_SECONDS, IF_NOT_PRESENT, Reference};
use crate::json::{each, fill, take};
use crate::wire::{Int32, decode_spec};
use crate::workload::Faults;
use crate::{Findings, IntOrString, Requirement, Selector, names, template};

/// Where and how a job pulls, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct PullSettings {
    pub targets: Targets,
    /// How many nodes pull at once; 0 pauses.
    pub parallelism: u32,
    pub secrets: Vec<String>,
    pub timeout_seconds: u32,
    pub backoff_limit: u32,
    pub pulls_if_present: bool,
    pub sandbox: Option<Sandbox>,
    pub completion: Completion,
}

/// Says which nodes a job pulls onto.
#[derive(Clone, Debug, PartialEq)]
pub enum Targets {
    Named(BTreeSet<String>),
    /// Nodes with these labels; all nodes if the selector is empty.
    Labelled(Selector),
    /// Nodes that run a pod of the job's namespace with these labels.
    Hosting(Selector),
}

/// Says when a job ends, and how long it is kept afterwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Completion {
    Always { deadline_seconds: Option<u32>, ttl_seconds: Option<u32> },
    Never,
}

/// Passed to the container runtime with each pull, as a pod's would be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sandbox {
    /// Labels for the runtime.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the runtime.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl PullSettings {
    /// The spec of an ImagePullJob with these settings.
    pub fn job_spec(&self, image: &str) -> Value {
        let mut spec = json!({
            "image": image,
            "parallelism": self.parallelism,
            "imagePullPolicy": if self.pulls_if_present { ALWAYS } else { IF_NOT_PRESENT },
            "pullPolicy": {"timeoutSeconds": self.timeout_seconds, "backoffLimit": self.backoff_limit},
        });
        let (field, selector) = match &self.targets {
            Targets::Named(names) => ("selector", json!({"names": names})),
            Targets::Labelled(selector) => ("selector", json!((!selector.is_empty()).then_some(selector))),
            Targets::Hosting(selector) => ("podSelector", json!(selector)),
        };
        let completion = match self.completion {
            Completion::Never => json!({"type": "Never"}),
            Completion::Always { deadline_seconds, ttl_seconds } => json!({
                "type": ALWAYS,
                "activeDeadlineSeconds": deadline_seconds,
                "ttlSecondsAfterFinished": ttl_seconds,
            }),
        };
        let secrets = (!self.secrets.is_empty()).then_some(&self.secrets);
        // Merging leaves out what is null.
        let optional = json!({
            field: selector,
            "completionPolicy": completion,
            "pullSecrets": secrets,
            "sandboxConfig": self.sandbox,
        });
        json_patch::merge(&mut spec, &optional);
        spec
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct WirePullSettings {
    /// Pulls on these nodes: give names or labels. Without this and podSelector, on all nodes.
    selector: Option<WireNodeSelector>,
    /// Pulls on the nodes that run a pod of this namespace with these labels.
    pod_selector: Option<Selector>,
    /// How many nodes pull an image at once. Defaults to 1; 0 pauses.
    parallelism: Option<IntOrString>,
    /// The names of image pull secrets in this namespace.
    pull_secrets: Option<Vec<String>>,
    pull_policy: Option<WirePullPolicy>,
    /// IfNotPresent (the default) skips nodes that have the image. Always asks the registry all the same.
    image_pull_policy: Option<String>,
    sandbox_config: Option<Sandbox>,
    completion_policy: Option<CompletionPolicy>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct WireNodeSelector {
    /// The nodes' names.
    names: Option<Vec<String>>,
    /// Labels that must have exactly these values.
    match_labels: BTreeMap<String, String>,
    /// Further requirements on labels.
    match_expressions: Vec<Requirement>,
}

/// How a pull is tried on each node.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WirePullPolicy {
    /// How long one attempt may take. Defaults to 600.
    timeout_seconds: Option<Int32>,
    /// How often a failed attempt is repeated. Defaults to 3.
    backoff_limit: Option<Int32>,
}

/// When the job ends.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CompletionPolicy {
    /// Always (the default) ends once every node has succeeded or failed. Never keeps covering new nodes, and
    /// repeats each node's pull daily.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Ends the job this long after its start, and counts unfinished nodes as failed.
    active_deadline_seconds: Option<i64>,
    /// Deletes the job this long after its end.
    ttl_seconds_after_finished: Option<Int32>,
}

pub(super) fn apply_defaults(object: &mut Value) {
    each(object, "spec", &mut |spec| {
        fill(spec, "completionPolicy.type", ALWAYS);
        fill(spec, "pullPolicy.timeoutSeconds", DEFAULT_TIMEOUT_SECONDS);
        fill(spec, "pullPolicy.backoffLimit", DEFAULT_BACKOFF_LIMIT);
    });
}

pub(super) fn read_image(path: &str, given: &Value, findings: &mut Findings) -> Option<Reference> {
    let Some(text) = given.as_str().filter(|text| !text.is_empty()) else {
        findings.error(path, "is required");
        return None;
    };
    text.parse().map_err(|fault| findings.error(path, format_args!("{text:?} is not an image: {fault}"))).ok()
}

pub(super) fn read(object: &Value, faults: &mut Faults) -> Option<PullSettings> {
    let wire: WirePullSettings = decode_spec(object, &mut faults.fatal)?;
    let attempts = wire.pull_policy.unwrap_or_default();
    let timeout_seconds =
        positive("spec.pullPolicy.timeoutSeconds", attempts.timeout_seconds, &mut faults.minor)
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let backoff_limit = faults.minor.count("spec.pullPolicy.backoffLimit", attempts.backoff_limit);
    let policy = wire.image_pull_policy.filter(|policy| !policy.is_empty());
    faults.minor.choice("spec.imagePullPolicy", policy.as_deref(), &[(ALWAYS, ()), (IF_NOT_PRESENT, ())]);
    Some(PullSettings {
        targets: read_targets(wire.selector.unwrap_or_default(), wire.pod_selector, faults),
        parallelism: read_parallelism(wire.parallelism, &mut faults.fatal),
        secrets: read_secrets(wire.pull_secrets.unwrap_or_default(), &mut faults.minor),
        timeout_seconds,
        backoff_limit: backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
        pulls_if_present: policy.is_some_and(|policy| policy != IF_NOT_PRESENT),
        sandbox: wire.sandbox_config.filter(|sandbox| *sandbox != Sandbox::default()),
        completion: read_completion(wire.completion_policy.unwrap_or_default(), timeout_seconds, faults),
    })
}

fn positive(path: &str, given: Option<impl Into<i64>>, findings: &mut Findings) -> Option<u32> {
    let count = findings.count(path, given)?;
    if count == 0 {
        findings.error(path, "must be at least 1");
    }
    (count > 0).then_some(count)
}

fn read_targets(nodes: WireNodeSelector, pods: Option<Selector>, faults: &mut Faults) -> Targets {
    let labels = Selector { match_labels: nodes.match_labels, match_expressions: nodes.match_expressions };
    labels.validate("spec.selector", &mut faults.fatal);
    if let Some(pods) = pods {
        pods.validate("spec.podSelector", &mut faults.fatal);
        if nodes.names.is_some() || !labels.is_empty() {
            faults.fatal.error("spec.podSelector", "use either selector or podSelector, not both");
        }
        return Targets::Hosting(pods);
    }
    // An empty list, unlike an absent one, names no node.
    let Some(names) = nodes.names.filter(|names| !names.is_empty() || labels.is_empty()) else {
        return Targets::Labelled(labels);
    };
    if !labels.is_empty() {
        faults.fatal.error("spec.selector.names", "use either names or labels, not both");
    }
    let mut distinct = BTreeSet::new();
    for (index, name) in names.into_iter().enumerate() {
        if let Some(name) = distinct.replace(name) {
            faults
                .minor
                .error(format_args!("spec.selector.names[{index}]"), format_args!("repeats {name:?}"));
        }
    }
    Targets::Named(distinct)
}

fn read_parallelism(given: Option<IntOrString>, findings: &mut Findings) -> u32 {
    let number = match given {
        None => return 1,
        Some(IntOrString::Int(number)) => Some(number),
        Some(IntOrString::String(text)) => text.parse().ok(),
    };
    if number.is_none() {
        findings.error("spec.parallelism", "must be a number of nodes, not a percentage or other text");
    }
    findings.count("spec.parallelism", number).unwrap_or(0)
}

fn read_secrets(given: Vec<String>, findings: &mut Findings) -> Vec<String> {
    let mut secrets = Vec::new();
    for (index, name) in given.into_iter().enumerate() {
        if !names::is_dns_subdomain(&name) {
            findings.error(
                format_args!("spec.pullSecrets[{index}]"),
                format_args!("{name:?} is not the name of a Secret"),
            );
        } else if !secrets.contains(&name) {
            secrets.push(name);
        }
    }
    secrets
}

fn read_completion(policy: CompletionPolicy, timeout_seconds: u32, faults: &mut Faults) -> Completion {
    const DEADLINE: &str = "spec.completionPolicy.activeDeadlineSeconds";
    const TTL: &str = "spec.completionPolicy.ttlSecondsAfterFinished";
    let kinds = [(ALWAYS, true), ("Never", false)];
    let ends = faults.fatal.choice("spec.completionPolicy.type", policy.kind.as_deref(), &kinds);
    let deadline = policy.active_deadline_seconds.map(|seconds| seconds.min(i32::MAX.into()));
    let deadline_seconds = positive(DEADLINE, deadline, &mut faults.minor);
    let ttl_seconds = faults.minor.count(TTL, policy.ttl_seconds_after_finished);
    if ends == Some(false) {
        for (path, _) in [(DEADLINE, deadline_seconds), (TTL, ttl_seconds)].iter().filter(|it| it.1.is_some())
        {
            faults.minor.error(path, "must not be set for type Never, since the job does not end");
        }
        return Completion::Never;
    }
    if deadline_seconds.is_some_and(|deadline| deadline < timeout_seconds) {
        let rule =
            format_args!("must be at least spec.pullPolicy.timeoutSeconds, which is {timeout_seconds}");
        faults.minor.error(DEADLINE, rule);
    }
    Completion::Always { deadline_seconds, ttl_seconds }
}

/// Returns the path of the first field in which two specs differ, as [`PullSettings::job_spec`] writes them.
pub(super) fn changed_field(before: &Value, after: &Value) -> Option<String> {
    template::first_difference(before, after).map(|field| format!("spec.{field}"))
}

/// Nothing acts on a job that has ended, except to delete it. `specs` has its spec before and after the edit.
pub(super) fn check_has_not_ended(old: &Value, mut specs: [Value; 2], findings: &mut Findings) {
    for spec in &mut specs {
        take(&mut spec["completionPolicy"], "ttlSecondsAfterFinished");
    }
    let has_ended = !old["status"]["completionTime"].is_null();
    if let Some(path) = changed_field(&specs[0], &specs[1]).filter(|_| has_ended) {
        findings.error(path, "cannot be changed, since the job has ended; create a new job");
    }
}
