//! A pod, reduced to what planners decide on.

mod decode;
mod from_protobuf;
mod image;
#[cfg(test)]
mod tests;
mod wire;

use std::net::IpAddr;
use std::num::NonZeroU64;

use refit_api::inplace::{Baseline, Grace, Hold, UpdateState};
use refit_api::rolloutpolicy::TrialNote;
use refit_api::{Quantity, Time};

pub use self::image::is_pull_error;
use crate::protobuf::Field;
use crate::store::ProtobufDecoder;
use crate::{Index, Meta, Name, Resource, Shared, Text, Uid, View};

/// The reasons of a `DisruptionTarget` condition that precede a plain deletion: for a `NoExecute` taint on the node
/// or on a device, and for preemption.
pub const DISPLACEMENT_REASONS: [&str; 3] =
    ["DeletionByTaintManager", "DeletionByDeviceTaintManager", "PreemptionByScheduler"];

/// The view of a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub meta: Meta,
    /// The part of the spec that the pods of one revision have in common.
    pub spec: Shared<SharedPodSpec>,
    pub node: Option<Text>,
    /// For a pod that is not bound yet, this is the one node that its affinity names.
    pub pinned_to: Option<Text>,
    /// These are the names of the PVCs that the pod mounts.
    pub claims: Box<[Name]>,
    pub deletion_cost: i32,
    pub state: Option<LifecycleState>,
    pub phase: PodPhase,
    pub ip: Option<IpAddr>,
    /// The `Initialized` condition is true.
    pub is_initialized: bool,
    /// The generation that the kubelet has seen; 0 before Kubernetes 1.34.
    pub observed_generation: i64,
    /// Since when the `Ready` condition has been true.
    pub ready_since: Option<Time>,
    pub containers_ready: bool,
    /// Since when the kubelet has reported the `ContainersReady` condition as false.
    pub containers_unready_since: Option<Time>,
    /// The `InPlaceUpdateReady` condition.
    pub in_place_ready: Option<bool>,
    /// The `KruisePodReady` condition.
    pub kruise_ready: Option<bool>,
    /// This is the message of `KruisePodReady` while that condition is false; see [`Pod::holds`].
    pub holds_message: Option<Text>,
    /// The message of the `SidecarSetUpgradable` condition.
    pub sidecars_upgradable: Option<Text>,
    /// Why the scheduler finds no node.
    pub unschedulable: Option<Text>,
    /// The scheduler has tried every node, as opposed to holding the pod back or failing itself.
    pub fits_no_node: bool,
    /// Kubernetes is about to delete the pod, for one of the [`DISPLACEMENT_REASONS`].
    pub is_displaced: bool,
    pub resize: Option<Resize>,
    /// The regular containers come first, and then the init containers.
    pub statuses: Box<[ContainerStatus]>,
    /// Whether a node daemon has reported on this pod.
    pub has_daemon_report: bool,
    /// The kubelet has not answered the [announcement](refit_api::restart::ANNOUNCED) of a restart yet.
    pub is_restart_unseen: bool,
    pub watched_marks: Option<Shared<WatchedMarks>>,
    /// An in-place update that has not been closed yet.
    pub update: Option<Box<Update>>,
    /// The pod's state when a staged rollout of its workload reached it.
    pub trial: Option<Box<TrialNote>>,
}

/// The part of a pod's spec that the pods of one revision have in common, and that is stored once for all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SharedPodSpec {
    /// The list has only the regular containers.
    pub containers: Vec<Container>,
    /// Init containers that keep running.
    pub native_sidecars: Vec<Container>,
    /// These come with their states, so that a pod without ephemeral containers needs no room for them.
    pub ephemeral_containers: Box<[EphemeralContainer]>,
    /// A regular container asks to be stopped once the main containers have ended.
    pub has_job_sidecars: bool,
    pub has_in_place_gate: bool,
    pub has_kruise_gate: bool,
    pub has_host_network: bool,
    pub termination_grace_seconds: i64,
    /// The pod's `restartPolicy` is `OnFailure`.
    pub restarts_on_failure: bool,
}

/// The part of a container's spec that planners decide on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Text,
    pub image: Text,
    pub resources: Shared<Resources>,
    /// The resources whose change restarts the container.
    pub restarts_on_resize_of: Vec<Text>,
    pub launch_priority: Option<i32>,
    pub env_from_metadata: Vec<MetadataVariable>,
    pub tcp_ports: Box<[TcpPort]>,
}

/// A TCP port that a container declares.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TcpPort {
    /// The name may be empty.
    pub name: Text,
    pub number: u16,
}

/// The annotations and conditions that a pod has, of those that its
/// [`WATCHED_MARKS`](refit_api::podprobe::WATCHED_MARKS) lists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchedMarks {
    pub annotations: Box<[(Text, Text)]>,
    pub conditions: Box<[WatchedCondition]>,
}

/// A pod condition that reports the result of a probe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchedCondition {
    pub kind: Text,
    pub status: Text,
    pub message: Text,
}

/// A container that was added to a running pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EphemeralContainer {
    pub name: Text,
    pub image: Text,
    /// The EphemeralJob that added the container, if one did.
    pub job: Option<Uid>,
    pub state: EphemeralState,
}

/// Says how far an ephemeral container has come. It is never restarted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EphemeralState {
    /// The container has not started, for the kubelet's reason if it has given one.
    Waiting(Option<Text>),
    Running,
    /// The container has ended with this exit code.
    Exited(i64),
}

/// An environment variable that takes its value from one of the pod's labels or annotations.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MetadataVariable {
    pub name: Text,
    pub from_label: bool,
    pub key: Text,
}

/// The resources that can change in place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub requests: CpuAndMemory,
    pub limits: CpuAndMemory,
}

/// The cpu and memory of either the requests or the limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuAndMemory {
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
}

impl Resources {
    /// A value by its wire names, such as `limits` and `cpu`.
    pub fn get(&self, section: &str, resource: &str) -> Option<Quantity> {
        let values = if section == "limits" { &self.limits } else { &self.requests };
        if resource == "cpu" { values.cpu } else { values.memory }
    }
}

/// The part of a container's status that planners decide on.
#[derive(Clone, Debug, PartialEq)]
pub struct ContainerStatus {
    pub name: Text,
    /// A hash of the container's ID, which changes with every restart.
    pub instance: Option<NonZeroU64>,
    /// A generation of the pod that the kubelet is known to have seen before this instance started.
    pub started_after_generation: i64,
    pub image: Text,
    pub image_id: Text,
    pub resources: Option<Shared<Resources>>,
    pub running_since: Option<Time>,
    /// The kubelet's reason, such as `ErrImagePull`. A pull error stays while the kubelet waits to try again.
    pub waiting: Option<Text>,
    pub restarts: u32,
    /// The last instance that ended was killed for lack of memory.
    pub ran_out_of_memory: bool,
    pub ready: bool,
    /// The node daemon confirms that this instance was made from the image in the spec.
    pub daemon_confirms_image: bool,
    /// The node daemon confirms that this instance has the pod's present metadata in its environment.
    pub daemon_confirms_env: bool,
}

/// A pod's phase. The variants are in the order in which a scale-down deletes pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodPhase {
    Pending,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

/// Says how far the kubelet has come with resizing a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resize {
    InProgress,
    Deferred,
    Infeasible,
}

/// The value of a pod's lifecycle state label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LifecycleState {
    PreparingNormal,
    Normal,
    PreparingUpdate,
    Updating,
    Updated,
    PreparingDelete,
}

impl LifecycleState {
    const ALL: [Self; 6] = [
        Self::PreparingNormal,
        Self::Normal,
        Self::PreparingUpdate,
        Self::Updating,
        Self::Updated,
        Self::PreparingDelete,
    ];

    /// Returns the label's value for this state.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PreparingNormal => "PreparingNormal",
            Self::Normal => "Normal",
            Self::PreparingUpdate => "PreparingUpdate",
            Self::Updating => "Updating",
            Self::Updated => "Updated",
            Self::PreparingDelete => "PreparingDelete",
        }
    }
}

/// The annotations of an unfinished in-place update.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Update {
    pub state: UpdateState,
    pub grace: Option<Grace>,
    /// The baseline is `None` for an update that OpenKruise began.
    pub baseline: Option<Baseline>,
    /// An annotation that could not be read.
    pub unreadable: Option<&'static str>,
}

impl Pod {
    /// Returns whether the pod is neither terminating nor finished.
    pub fn is_active(&self) -> bool {
        !self.meta.terminating && !self.is_finished()
    }

    /// Returns whether the pod has succeeded or failed.
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Returns whether the pod is running and ready, also by Refit's readiness gates. The kubelet works out `Ready`
    /// from the gates as it last saw them, so it can report a pod as ready although a gate is false.
    pub fn is_ready(&self) -> bool {
        self.phase == PodPhase::Running && self.ready_since.is_some() && !self.has_false_gate()
    }

    /// Whether the pod is active and ready, and has no open in-place update.
    pub fn is_settled(&self) -> bool {
        self.is_active() && self.is_ready() && self.update.is_none()
    }

    /// Returns whether one of Refit's readiness gates is false.
    pub fn has_false_gate(&self) -> bool {
        self.in_place_ready == Some(false) || self.kruise_ready == Some(false)
    }

    /// Returns the regular container or native sidecar of this name.
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.spec
            .containers
            .iter()
            .chain(&self.spec.native_sidecars)
            .find(|container| &*container.name == name)
    }

    /// Returns the status of the container or init container of this name.
    pub fn status_of(&self, container: &str) -> Option<&ContainerStatus> {
        self.statuses.iter().find(|status| &*status.name == container)
    }

    /// Returns an annotation that is among the [`WatchedMarks`].
    pub fn watched_annotation(&self, key: &str) -> Option<&str> {
        let mut annotations = self.watched_marks.as_ref()?.annotations.iter();
        annotations.find(|(name, _)| &**name == key).map(|(_, value)| &**value)
    }

    /// Returns a condition that is among the [`WatchedMarks`].
    pub fn watched_condition(&self, kind: &str) -> Option<&WatchedCondition> {
        self.watched_marks.as_ref()?.conditions.iter().find(|condition| &*condition.kind == kind)
    }

    /// Who keeps the pod unready through `KruisePodReady`.
    pub fn holds(&self) -> Vec<Hold> {
        self.holds_message.as_ref().and_then(|message| serde_json::from_str(message).ok()).unwrap_or_default()
    }
}

impl View for Pod {
    const RESOURCE: Resource = Resource::built_in("", "Pod", "pods");
    const FROM_PROTOBUF: Option<ProtobufDecoder<Self>> =
        Some(|message| Ok(decode::pod(from_protobuf::pod(Field::message(message))?)));

    fn decode(json: &str) -> serde_json::Result<Self> {
        Ok(decode::pod(serde_json::from_str(json)?))
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }

    fn indexes(&self) -> Vec<Index> {
        let claims =
            self.claims.iter().map(|claim| Index::Mounting(self.meta.namespace.clone(), claim.clone()));
        claims.chain(self.node.clone().map(Index::OnNode)).collect()
    }

    fn inherit(&mut self, previous: &Self) {
        let mut statuses = std::mem::take(&mut self.statuses);
        for status in &mut statuses {
            status.started_after_generation = match previous.status_of(&status.name) {
                Some(before) if before.instance == status.instance => before.started_after_generation,
                // The kubelet reported that generation while this instance did not exist yet.
                _ => previous.observed_generation,
            };
            let container = self.container(&status.name);
            if let Some(error) = container.and_then(|it| status.hidden_pull_error(&it.image, previous)) {
                status.waiting = Some(error);
            }
        }
        self.statuses = statuses;
    }
}
