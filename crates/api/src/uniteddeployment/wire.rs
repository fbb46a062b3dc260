//! The spec as users write it. Doc comments here become the descriptions in the CRD.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::WorkloadKind;
use crate::cloneset::CloneSet;
use crate::json::{each, set, take};
use crate::statefulset::StatefulSet;
use crate::wire::{Int32, RawObject};
use crate::workloadspread::wire::{Term, Toleration};
use crate::{IntOrString, Kind, Selector};

/// The workloads to keep, and how replicas are divided among them.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["selector"]))]
pub(super) struct Spec {
    /// How many pods to run in all subsets together. Defaults to the sum of their counts if each has one,
    /// and otherwise to 1.
    pub(super) replicas: Option<Int32>,
    /// The labels of all pods. It must match the template, and cannot be changed.
    pub(super) selector: Option<Selector>,
    pub(super) template: Option<Templates>,
    pub(super) topology: Option<Topology>,
    pub(super) update_strategy: Option<Update>,
    /// How many unused revisions to keep. Defaults to 10.
    pub(super) revision_history_limit: Option<Int32>,
}

/// The workload that each subset gets. Set exactly one.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Templates {
    /// A CloneSet, with the fields of either version.
    clone_set_template: Option<Workload>,
    /// An Advanced StatefulSet.
    advanced_stateful_set_template: Option<Workload>,
    /// A native StatefulSet.
    stateful_set_template: Option<Workload>,
    /// A Deployment.
    deployment_template: Option<Workload>,
}

impl Templates {
    pub(super) fn given(&self) -> impl Iterator<Item = (WorkloadKind, &Workload)> {
        WorkloadKind::ALL.into_iter().filter_map(|kind| {
            let workload = match kind {
                WorkloadKind::CloneSet => &self.clone_set_template,
                WorkloadKind::AdvancedStatefulSet => &self.advanced_stateful_set_template,
                WorkloadKind::StatefulSet => &self.stateful_set_template,
                WorkloadKind::Deployment => &self.deployment_template,
            };
            Some((kind, workload.as_ref()?))
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Workload {
    /// The workloads' labels and annotations.
    pub(super) metadata: Option<RawObject>,
    /// The workloads' spec. Replicas, selector and partition are set for each subset.
    pub(super) spec: RawObject,
}

/// Where the pods run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Topology {
    /// Each gets one workload. With bounds or Adaptive, they are filled in this order.
    pub(super) subsets: Vec<Subset>,
    pub(super) schedule_strategy: Option<Schedule>,
}

/// Some of the nodes, and how many pods they get.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Subset {
    /// A DNS label, unique in the list.
    pub(super) name: String,
    /// The subset's nodes. It cannot be changed.
    pub(super) node_selector_term: Option<Term>,
    /// Added to the pods' own tolerations. They cannot be changed.
    pub(super) tolerations: Option<Vec<Toleration>>,
    /// A count, or a whole percentage of the total. Subsets without one share the rest evenly.
    pub(super) replicas: Option<IntOrString>,
    /// A count or whole percentage that is given out before any subset gets more.
    pub(super) min_replicas: Option<IntOrString>,
    /// A count or whole percentage. At least one subset must have none.
    pub(super) max_replicas: Option<IntOrString>,
    /// A strategic merge patch for the pod template's metadata and spec.
    pub(super) patch: Option<RawObject>,
}

/// What happens when pods find no node in their subset.
#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Schedule {
    /// Fixed (the default) leaves them pending. Adaptive gives their replicas to other subsets.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Adaptive", "Fixed", ""]))]
    pub(super) kind: Option<String>,
    pub(super) adaptive: Option<Adaptive>,
}

/// Settings for Adaptive.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Adaptive {
    /// How long a pod may find no node. Defaults to 30.
    pub(super) reschedule_critical_seconds: Option<Int32>,
    /// For how many seconds its subset is then avoided, or a reserved pod must be ready. Defaults to 300.
    pub(super) unschedulable_duration: Option<Int32>,
    /// An older name of unschedulableDuration.
    pub(super) unschedulable_last_seconds: Option<Int32>,
    /// Keeps such pods, and runs stand-ins in later subsets until they are ready. Not for StatefulSets.
    pub(super) reserve_unschedulable_pods: Option<bool>,
}

/// How the subsets follow a change of the template.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Update {
    /// Manual, the only type.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Manual", ""]))]
    pub(super) kind: Option<String>,
    pub(super) manual_update: Option<Manual>,
}

/// Holds pods back from an update.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Manual {
    /// By the name of a subset, how many of its pods stay at the old revision. Not for Deployments.
    pub(super) partitions: BTreeMap<String, Int32>,
}

/// Gives the templates of Refit's own kinds the schemas of those kinds, merged over their versions.
pub(super) fn describe_workloads(schema: &mut Value) {
    let definitions = [
        (WorkloadKind::CloneSet, CloneSet::definition()),
        (WorkloadKind::AdvancedStatefulSet, StatefulSet::definition()),
    ];
    for (kind, definition) in definitions {
        let mut spec = json!({});
        for version in definition.spec.versions {
            json_patch::merge(&mut spec, &json!(version.schema)["openAPIV3Schema"]["properties"]["spec"]);
        }
        // Each subset's selector is made from the UnitedDeployment's.
        set(&mut spec, "required", json!(["template"]));
        // The field's default would turn the reuse of PVCs off in templates of the older shape.
        each(&mut spec, "properties.scaleStrategy.properties.enablePVCReuse", &mut |field| {
            take(field, "default");
        });
        let path = format!("properties.spec.properties.template.properties.{}.properties", kind.field());
        each(schema, &path, &mut |fields| set(fields, "spec", spec.clone()));
    }
}
