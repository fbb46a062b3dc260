//! The spec as users write it, in either version. Doc comments here become the descriptions in the CRD.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wire::{Int32, RawList};
use crate::{IntOrString, Priority, ScatterTerm, Selector};

/// Which pods get which sidecars, and how those are upgraded.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    /// The labels of the pods to inject.
    pub(super) selector: Option<Selector>,
    /// The only namespace to inject in. It replaces namespaceSelector.
    pub(super) namespace: Option<String>,
    /// The labels of the namespaces to inject in. All if unset.
    pub(super) namespace_selector: Option<Selector>,
    /// Init containers to inject. Those with restartPolicy Always are upgraded in place too.
    pub(super) init_containers: Option<Vec<Container>>,
    /// Containers to inject. None can be added later.
    pub(super) containers: Option<Vec<Container>>,
    /// Volumes for the injected containers. A pod's own volume of the same name wins.
    pub(super) volumes: Option<RawList>,
    /// Added to the pod's own.
    pub(super) image_pull_secrets: Option<Vec<SecretName>>,
    /// Annotations to put on the pods. Their keys must be allowed in kruise-configuration.
    pub(super) patch_pod_metadata: Option<Vec<MetadataPatch>>,
    pub(super) update_strategy: UpdateStrategy,
    pub(super) injection_strategy: InjectionStrategy,
    /// How many revisions are kept, including the latest. Those in use always stay. Defaults to 10.
    pub(super) revision_history_limit: Option<Int32>,
    /// Your own name for the latest revision, by which it can be pinned.
    pub(super) custom_version: Option<String>,
}

/// A container as in a pod, with these further fields.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub(super) struct Container {
    /// BeforeAppContainer or AfterAppContainer. Defaults to the first, or for init containers to the second.
    pub(super) pod_inject_policy: Option<String>,
    pub(super) upgrade_strategy: UpgradeStrategy,
    /// Whether the sidecar also gets the mounts of the pod's own containers.
    pub(super) share_volume_policy: Share,
    /// Whether the sidecar also gets the block devices of the pod's own containers.
    pub(super) share_volume_device_policy: Option<Share>,
    /// Environment variables to copy from the pod's own containers.
    pub(super) transfer_env: Vec<TransferEnv>,
    pub(super) resources_policy: Option<ResourcesPolicy>,
}

/// How the sidecar gets a new image.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UpgradeStrategy {
    /// ColdUpgrade (the default) restarts it. HotUpgrade starts the new one beside the old.
    pub(super) upgrade_type: Option<String>,
    /// For HotUpgrade: an image that does nothing, for the container that is not in use.
    pub(super) hot_upgrade_empty_image: String,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Share {
    /// Either enabled or disabled (the default).
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
}

/// Variables of one container. What is missing is skipped.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TransferEnv {
    /// The container to copy from.
    pub(super) source_container_name: String,
    pub(super) source_container_name_from: Option<NameSource>,
    /// One variable.
    pub(super) env_name: String,
    /// Several variables.
    pub(super) env_names: Vec<String>,
}

/// Takes the container's name from the pod instead.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NameSource {
    pub(super) field_ref: Option<FieldRef>,
}

/// A label or annotation of the pod.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct FieldRef {
    /// Only v1.
    pub(super) api_version: Option<String>,
    /// Either metadata.labels['key'] or metadata.annotations['key'].
    pub(super) field_path: String,
}

/// Sizes the sidecar by the pod's own containers, once, when the pod is created.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourcesPolicy {
    /// How the targets' values are combined: sum or max.
    #[schemars(extend("enum" = ["sum", "max"]))]
    pub target_containers_mode: String,
    /// The containers and native sidecars to go by. Defaults to all.
    #[serde(default)]
    pub target_containers_name_regex: String,
    pub resources_expr: ResourcesExpr,
}

/// Expressions such as max(cpu*25%, 100m).
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ResourcesExpr {
    /// From the targets' limits. If a target has none, the sidecar gets none.
    pub limits: Expressions,
    /// From the targets' requests.
    pub requests: Expressions,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Expressions {
    /// An expression in the variable cpu.
    pub cpu: String,
    /// An expression in the variable memory.
    pub memory: String,
}

/// A Secret in the pod's namespace.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(super) struct SecretName {
    /// The Secret's name.
    pub(super) name: String,
}

/// Some annotations, and what happens where the pod has them already.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MetadataPatch {
    /// The keys and values.
    pub(super) annotations: BTreeMap<String, String>,
    /// Retain (the default), Overwrite or MergePatchJson.
    pub(super) patch_policy: Option<String>,
}

/// How running pods get new sidecar images.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UpdateStrategy {
    /// RollingUpdate (the default), or NotUpdate to leave running pods alone.
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// Starts no further upgrades. Injection goes on.
    pub(super) paused: bool,
    /// Only these pods are upgraded. Use this or partition.
    pub(super) selector: Option<Selector>,
    /// How many pods stay old: a count, or a percentage rounded up. Defaults to 0.
    pub(super) partition: Option<IntOrString>,
    /// How many pods an upgrade may make unavailable: a count, or a percentage rounded up. Defaults to 1.
    pub(super) max_unavailable: Option<IntOrString>,
    pub(super) priority_strategy: Option<Priority>,
    /// Labels whose pods are spread evenly over the upgrade. The value * stands for each value.
    pub(super) scatter_strategy: Vec<ScatterTerm>,
}

/// What new pods get.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct InjectionStrategy {
    /// New pods get nothing. Upgrades go on.
    pub(super) paused: bool,
    pub(super) revision: Option<Pin>,
}

/// A revision to inject instead of the latest.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Pin {
    /// The newest revision with this custom version.
    pub(super) custom_version: Option<String>,
    /// The ControllerRevision of this name. It wins over customVersion.
    pub(super) revision_name: Option<String>,
    /// Always (the default), or Partial to inject the latest where the update strategy would upgrade.
    #[schemars(extend("enum" = ["Always", "Partial"]))]
    pub(super) policy: Option<String>,
}
