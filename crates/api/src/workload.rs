//! Reading, defaulting and checking the parts that all workloads have.

pub(crate) mod warnings;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json::{each, fill, is_unset, items};
use crate::wire::{InPlaceStrategy, Int32};
use crate::{
    Amount, FieldError, Findings, Gate, Gates, IntOrString, PreDownload, Quantity, Selector, names, template,
};

/// The most replicas that a workload may ask for, far beyond what a cluster can hold.
pub const MAX_REPLICAS: u32 = 1_000_000;

pub(crate) const DEFAULT_HISTORY_LIMIT: u32 = 10;

/// The values of `updateStrategy.type`, and whether each is `OnDelete`.
pub(crate) const STRATEGY_TYPES: [(&str, bool); 2] = [("RollingUpdate", false), ("OnDelete", true)];

const PRE_DOWNLOAD_PARALLELISM: &str = "apps.kruise.io/image-predownload-parallelism";
const PRE_DOWNLOAD_TIMEOUT: &str = "apps.kruise.io/image-predownload-timeout-seconds";
const PRE_DOWNLOAD_MIN_READY: &str = "apps.kruise.io/image-predownload-min-updated-ready-pods";

/// Each pre-download setting, as a field of `inPlaceUpdateStrategy` and as an annotation.
pub(crate) const PRE_DOWNLOAD_SETTINGS: [(&str, &str); 3] = [
    ("imagePreDownloadParallelism", PRE_DOWNLOAD_PARALLELISM),
    ("imagePreDownloadTimeoutSeconds", PRE_DOWNLOAD_TIMEOUT),
    ("imagePreDownloadMinUpdatedReadyPods", PRE_DOWNLOAD_MIN_READY),
];

/// What is wrong with an object, collected while its model is built.
#[derive(Default)]
pub(crate) struct Faults {
    /// With one of these faults, acting on the object would mean guessing.
    pub(crate) fatal: Findings,
    /// Admission refuses these too, but a stored object that has them keeps working.
    pub(crate) minor: Findings,
}

/// Builds a kind's model from a whole object. A reader that returns `None` has noted a fatal fault.
pub(crate) trait ReadModel<T>: Fn(&Value, &mut Faults) -> Option<T> {}

impl<T, F: Fn(&Value, &mut Faults) -> Option<T>> ReadModel<T> for F {}

pub(crate) fn resolve<T>(object: &Value, read: impl ReadModel<T>) -> Result<T, Vec<FieldError>> {
    let mut faults = Faults::default();
    let model = read(object, &mut faults);
    faults.fatal.into_result(model)?.ok_or_else(Vec::new)
}

/// The model of `object`, and those of its faults that `old` did not have. A stored object can thus always
/// be relabelled, released from a finalizer, or repaired one field at a time.
pub(crate) fn admit<T>(
    object: &Value,
    old: Option<&Value>,
    read: impl ReadModel<T>,
) -> (Option<T>, Findings) {
    let examine = |object| {
        let mut faults = Faults::default();
        let model = read(object, &mut faults);
        faults.fatal.errors.append(&mut faults.minor.errors);
        faults.fatal.warnings.append(&mut faults.minor.warnings);
        (model, faults.fatal)
    };
    let (model, mut findings) = examine(object);
    if let Some(old) = old.filter(|_| findings != Findings::default()) {
        let (_, known) = examine(old);
        let known_errors: BTreeSet<_> =
            known.errors.iter().map(|error| (&error.path, &error.message)).collect();
        findings.errors.retain(|error| !known_errors.contains(&(&error.path, &error.message)));
        findings.warnings.retain(|warning| !known.warnings.contains(warning));
    }
    (model, findings)
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// The annotation's value, if the write that replaces `old` adds or changes it.
pub(crate) fn new_annotation<'a>(object: &'a Value, old: Option<&Value>, key: &str) -> Option<&'a str> {
    annotation(object, key).filter(|now| old.and_then(|old| annotation(old, key)) != Some(*now))
}

pub(crate) fn read_replicas(given: Option<Int32>, faults: &mut Faults) -> u32 {
    let replicas = faults.fatal.count("spec.replicas", given).unwrap_or(1);
    if replicas > MAX_REPLICAS {
        faults.fatal.error("spec.replicas", format_args!("must be at most {MAX_REPLICAS}"));
    }
    replicas
}

pub(crate) fn read_history_limit(given: Option<Int32>, faults: &mut Faults) -> u32 {
    faults.minor.count("spec.revisionHistoryLimit", given).unwrap_or(DEFAULT_HISTORY_LIMIT)
}

/// Checks what a workload demands of its selector and template beyond Kubernetes' rules for a pod.
pub(crate) fn check_pods(selector: &Selector, template: &Value, faults: &mut Faults) {
    let errors_before = faults.fatal.errors.len();
    selector.validate("spec.selector", &mut faults.fatal);
    if selector.is_empty() {
        faults.fatal.error("spec.selector", "must not be empty, or it would select every pod");
    }
    let labels = &template["metadata"]["labels"];
    if faults.fatal.errors.len() == errors_before && !selector.matches(|key| labels[key].as_str()) {
        faults
            .fatal
            .error("spec.template.metadata.labels", format_args!("must match the selector ({selector})"));
    }
    let spec = &template["spec"];
    if items(&spec["containers"]).is_empty() {
        faults.fatal.error("spec.template.spec.containers", "must list at least one container");
    }
    if !is_unset(&spec["restartPolicy"]) && spec["restartPolicy"] != "Always" {
        faults.minor.error("spec.template.spec.restartPolicy", "must be Always");
    }
    if !spec["activeDeadlineSeconds"].is_null() {
        faults.minor.error(
            "spec.template.spec.activeDeadlineSeconds",
            "must not be set: these pods run until replaced",
        );
    }
}

pub(crate) fn check_claim_templates(claims: &[Value], faults: &mut Faults) {
    let mut seen = BTreeSet::new();
    for (index, claim) in claims.iter().enumerate() {
        let path = format!("spec.volumeClaimTemplates[{index}]");
        let name = claim["metadata"]["name"].as_str().unwrap_or_default();
        if !names::is_dns_label(name) {
            let rule = "at most 63 lower-case letters, digits or '-'";
            faults.fatal.error(
                format_args!("{path}.metadata.name"),
                format_args!("{name:?} cannot name a volume: {rule}"),
            );
        } else if !seen.insert(name) {
            faults.minor.error(format_args!("{path}.metadata.name"), format_args!("{name:?} is used twice"));
        }
        let size = &claim["spec"]["resources"]["requests"]["storage"];
        let path = format!("{path}.spec.resources.requests.storage");
        if size.is_null() {
            faults.minor.warn(path, "is not set, and Kubernetes refuses a claim without a size");
        } else if Quantity::from_json(size).is_none_or(|size| size <= Quantity::default()) {
            faults.minor.error(path, "must be a size above zero, such as \"10Gi\"");
        }
    }
}

/// Reads the pre-download annotations. One that cannot be read counts as absent.
pub(crate) fn read_pre_download(object: &Value, findings: &mut Findings) -> PreDownload {
    let mut read = |key: &str, takes_percent: bool| {
        let amount = annotation(object, key)?
            .parse::<Amount>()
            .ok()
            .filter(|amount| takes_percent || !amount.is_percent());
        if amount.is_none() {
            findings
                .warn(format_args!("metadata.annotations[{key}]"), "is not a count, so the default applies");
        }
        amount
    };
    let default = PreDownload::default();
    PreDownload {
        parallelism: read(PRE_DOWNLOAD_PARALLELISM, false)
            .map_or(default.parallelism, |count| count.round_down(0)),
        timeout_seconds: read(PRE_DOWNLOAD_TIMEOUT, false)
            .map_or(default.timeout_seconds, |count| count.round_down(0)),
        min_updated_ready_pods: read(PRE_DOWNLOAD_MIN_READY, true).unwrap_or(default.min_updated_ready_pods),
    }
}

/// The grace period and the pre-download settings, in which fields win over annotations. `parent` is the
/// path of the object that holds `inPlaceUpdateStrategy`.
pub(crate) fn read_in_place(
    given: Option<InPlaceStrategy>,
    parent: &str,
    object: &Value,
    findings: &mut Findings,
) -> (u32, PreDownload) {
    let given = given.unwrap_or_default();
    let path = |field: &str| format!("{parent}.inPlaceUpdateStrategy.{field}");
    let annotated = read_pre_download(object, findings);
    let parallelism = given.image_pre_download_parallelism.and_then(|given| match given {
        IntOrString::Int(count) => Some(count),
        IntOrString::String(text) => text
            .parse()
            .map_err(|_| findings.error(path("imagePreDownloadParallelism"), "must be an integer"))
            .ok(),
    });
    let pre_download = PreDownload {
        parallelism: findings
            .count(path("imagePreDownloadParallelism"), parallelism)
            .unwrap_or(annotated.parallelism),
        timeout_seconds: findings
            .count(path("imagePreDownloadTimeoutSeconds"), given.image_pre_download_timeout_seconds)
            .unwrap_or(annotated.timeout_seconds),
        min_updated_ready_pods: findings
            .count(
                path("imagePreDownloadMinUpdatedReadyPods"),
                given.image_pre_download_min_updated_ready_pods,
            )
            .map_or(annotated.min_updated_ready_pods, Amount::Count),
    };
    (findings.count(path("gracePeriodSeconds"), given.grace_period_seconds).unwrap_or(0), pre_download)
}

pub(crate) fn check_selector_is_kept(object: &Value, old: &Value, findings: &mut Findings) {
    let selector =
        |object: &Value| serde_json::from_value::<Selector>(object["spec"]["selector"].clone()).ok();
    // An unusable selector never owned a pod, so it may be repaired.
    let usable = selector(old).filter(|selector| {
        let mut faults = Findings::default();
        selector.validate("", &mut faults);
        !selector.is_empty() && faults.errors.is_empty()
    });
    if usable.is_some() && usable != selector(object) {
        findings.error("spec.selector", "is immutable");
    }
}

/// Under `InPlaceOnly`, a template that running pods cannot follow would stall the rollout.
pub(crate) fn check_change_is_in_place(object: &Value, old: &Value, gates: &Gates, findings: &mut Findings) {
    let [from, to] = [old, object].map(|object| &object["spec"]["template"]);
    if let Err(field) = template::in_place_difference(from, to, gates) {
        let gate = template::gate_for_in_place(from, to, gates);
        let without = gate.map(|gate| format!(" without feature gate {gate}")).unwrap_or_default();
        findings.error(
            format_args!("spec.template.{field}"),
            format_args!("cannot change in a running pod{without}, and the update policy is InPlaceOnly"),
        );
    }
}

/// Returns whether admission writes defaults into the template. An unchanged template never gets any, since they
/// could restart pods.
pub(crate) fn template_takes_defaults(object: &Value, old: Option<&Value>, gates: &Gates) -> bool {
    let content = |object: &Value| template::revision_data(&object["spec"]["template"]);
    !gates.is_on(Gate::TemplateNoDefaults) && old.is_none_or(|old| content(old) != content(object))
}

pub(crate) fn apply_template_defaults(object: &mut Value, gates: &Gates) {
    each(object, "spec.template", &mut |pod| template::apply_defaults(pod, gates));
    each(object, "spec.volumeClaimTemplates", &mut |claim| fill(claim, "status.phase", "Pending"));
}
