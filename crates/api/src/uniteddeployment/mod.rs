//! UnitedDeployment: one workload for each subset of the nodes, scaled and updated as a whole.

mod read;
mod render;
mod status;
#[cfg(test)]
mod tests;
mod update;
mod wire;

pub use render::{SubsetSettings, canonical};
use serde_json::{Value, json};
pub use status::{Status, SubsetStatus, UpdateStatus};

use crate::conversion::{self, ALPHA, BETA, version_of};
use crate::crd::{Builder, Column};
use crate::json::{each, fill, items};
use crate::workload::warnings::WorkloadEdit;
use crate::workload::{self, DEFAULT_HISTORY_LIMIT, Faults};
use crate::{Amount, CustomResourceDefinition, FieldError, Findings, Gates, Kind, Selector, Template};

/// Label of workloads and pods: their subset.
pub const SUBSET: &str = "apps.kruise.io/subset-name";
/// Label of workloads and pods: the name of a revision of the UnitedDeployment.
pub const REVISION: &str = "apps.kruise.io/controller-revision-hash";
/// Workload annotation: the subset's patch as JSON, or nothing.
pub const PATCH: &str = "apps.kruise.io/subset-patch";
/// Pod label: `true` while another pod stands in for the labelled pod.
pub const RESERVED: &str = "apps.kruise.io/united-deployment-reserved-pod";

/// A UnitedDeployment's spec, with every default resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitedDeployment {
    pub replicas: u32,
    pub selector: Selector,
    pub kind: WorkloadKind,
    /// This is `spec.template` in its [`canonical`] form.
    pub template: Template,
    pub subsets: Vec<Subset>,
    /// `None` stands for the Fixed strategy.
    pub adaptive: Option<Adaptive>,
    pub revision_history_limit: u32,
}

/// The kind of workload that a UnitedDeployment makes for each subset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkloadKind {
    CloneSet,
    AdvancedStatefulSet,
    StatefulSet,
    Deployment,
}

impl WorkloadKind {
    /// Lists every kind.
    pub const ALL: [Self; 4] =
        [Self::CloneSet, Self::AdvancedStatefulSet, Self::StatefulSet, Self::Deployment];

    /// The field of `spec.template` that asks for this kind.
    pub fn field(self) -> &'static str {
        match self {
            Self::CloneSet => "cloneSetTemplate",
            Self::AdvancedStatefulSet => "advancedStatefulSetTemplate",
            Self::StatefulSet => "statefulSetTemplate",
            Self::Deployment => "deploymentTemplate",
        }
    }

    /// Returns whether the kind is a native or an Advanced StatefulSet.
    pub fn is_stateful(self) -> bool {
        matches!(self, Self::AdvancedStatefulSet | Self::StatefulSet)
    }

    /// The JSON pointer to the partition within a workload's spec.
    pub fn partition_pointer(self) -> Option<&'static str> {
        match self {
            Self::CloneSet => Some("/updateStrategy/partition"),
            Self::Deployment => None,
            _ => Some("/updateStrategy/rollingUpdate/partition"),
        }
    }

    /// Returns the JSON pointer to the rolling update's `maxUnavailable` within a workload's spec.
    pub fn max_unavailable_pointer(self) -> &'static str {
        match self {
            Self::CloneSet => "/updateStrategy/maxUnavailable",
            Self::Deployment => "/strategy/rollingUpdate/maxUnavailable",
            _ => "/updateStrategy/rollingUpdate/maxUnavailable",
        }
    }
}

/// One subset of the nodes, with its share of the pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subset {
    pub name: String,
    pub replicas: Option<Amount>,
    pub min_replicas: Option<Amount>,
    pub max_replicas: Option<Amount>,
    pub partition: u32,
    /// The term is null if the subset has none.
    pub node_selector_term: Value,
    pub tolerations: Vec<Value>,
    /// The patch is null if the subset has none.
    pub patch: Value,
}

impl Subset {
    /// Returns whether the subset has `minReplicas` or `maxReplicas`.
    pub fn has_bounds(&self) -> bool {
        self.min_replicas.is_some() || self.max_replicas.is_some()
    }
}

/// The settings of the Adaptive strategy, which moves pods away from subsets where they find no node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adaptive {
    /// A pod may find no node for this long before its subset counts as unschedulable.
    pub critical_seconds: u32,
    /// An unschedulable subset is avoided for this long.
    pub unschedulable_seconds: u32,
    pub reserves_pods: bool,
}

/// Returns a subset's count, or its percentage of `total` rounded to the nearest pod.
///
/// For example, 25% of 10 is 2.5, which rounds to 3: twice the share, rounded down, is 5, and half of 5, rounded
/// up, is 3.
pub fn share(amount: Amount, total: u32) -> u32 {
    match amount {
        Amount::Count(count) => count,
        Amount::Percent(_) => amount.round_down(total.saturating_mul(2)).div_ceil(2),
    }
}

const COLUMNS: &[Column] = &[
    Column::count("DESIRED", ".spec.replicas"),
    Column::count("CURRENT", ".status.replicas"),
    Column::count("UPDATED", ".status.updatedReplicas"),
    Column::count("READY", ".status.readyReplicas"),
    Column::AGE,
];

impl Kind for UnitedDeployment {
    const GROUP: &'static str = "apps.kruise.io";
    const KIND: &'static str = "UnitedDeployment";
    const PLURAL: &'static str = "uniteddeployments";
    const STORED_VERSION: &'static str = ALPHA;
    const VERSIONS: &'static [&'static str] = &[ALPHA, BETA];
    const NAMESPACED: bool = true;

    type Status = Status;

    fn resolve(stored: &Value) -> Result<Self, Vec<FieldError>> {
        workload::resolve(stored, read::read)
    }

    fn definition() -> CustomResourceDefinition {
        let description = "Keeps one workload for each subset of the nodes, and divides replicas among them.";
        Builder::<Self>::new(description, &["ud"], COLUMNS)
            .with_scale()
            .version::<wire::Spec, Status>(ALPHA)
            .edit(wire::describe_workloads)
            .version::<wire::Spec, Status>(BETA)
            .edit(wire::describe_workloads)
            .edit(status::describe_beta)
            .build()
    }

    fn convert(object: Value, to_version: &str) -> Result<Value, FieldError> {
        conversion::convert::<Self>(object, to_version, status::to_beta, status::to_alpha)
    }

    fn apply_defaults(object: &mut Value, old: Option<&Value>, gates: &Gates) {
        each(object, "spec", &mut fill_spec);
        let old_template = |kind: WorkloadKind| old.map(|old| &old["spec"]["template"][kind.field()]);
        each(object, "spec.template.statefulSetTemplate", &mut |set| {
            if workload::template_takes_defaults(set, old_template(WorkloadKind::StatefulSet), gates) {
                workload::apply_template_defaults(set, gates);
            }
        });
        // The API versions give an unset field different defaults, and an existing object must keep the default
        // that it had.
        let is_beta_shaped =
            |set: &Value| set.is_null() || !set["spec"]["scaleStrategy"]["enablePVCReuse"].is_null();
        if version_of::<Self>(object) == BETA
            && old_template(WorkloadKind::CloneSet).is_none_or(is_beta_shaped)
        {
            each(object, "spec.template.cloneSetTemplate.spec", &mut |spec| {
                if spec["scaleStrategy"]["disablePVCReuse"].is_null() {
                    fill(spec, "scaleStrategy.enablePVCReuse", false);
                }
            });
        }
    }

    fn validate(object: &Value, old: Option<&Value>, gates: &Gates) -> Findings {
        let (model, mut findings) = workload::admit(object, old, |object: &Value, faults: &mut Faults| {
            read::read(object, faults)
                .inspect(|united| update::check_workload(united, None, gates, &mut faults.minor))
        });
        conversion::check_remainder::<Self>(object, old, &mut findings);
        let edit = WorkloadEdit { object, old, gates };
        if let Some(old) = old {
            workload::check_selector_is_kept(object, old, &mut findings);
            if let (Some(new), Ok(old)) = (model, Self::resolve(old)) {
                update::check(&new, &old, gates, &mut findings);
                update::warn_of_partitions(&new, &old, edit, &mut findings);
            }
        }
        let mut seen = Vec::new();
        findings.errors.retain(|error| {
            !seen.contains(error) && {
                seen.push(error.clone());
                true
            }
        });
        findings
    }
}

fn fill_spec(spec: &mut Value) {
    let subsets = items(&spec["topology"]["subsets"]);
    let any_has = |field: &str| subsets.iter().any(|subset| !subset[field].is_null());
    let takes_minimums = (any_has("minReplicas") || any_has("maxReplicas")) && !any_has("replicas");
    // If `replicas` is left unset, the total follows the subsets' counts.
    if subsets.is_empty() || !subsets.iter().all(|subset| subset["replicas"].is_number()) {
        fill(spec, "replicas", 1);
    }
    if takes_minimums {
        each(spec, "topology.subsets", &mut |subset| fill(subset, "minReplicas", 0));
    }
    fill(spec, "revisionHistoryLimit", DEFAULT_HISTORY_LIMIT);
    fill(spec, "updateStrategy.type", "Manual");
    fill(spec, "updateStrategy.manualUpdate", json!({}));
}
