//! The status, which the manager and the node daemon write in turn.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Health, Time};

/// Says how far a request, or one of its containers, has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// No daemon has answered yet.
    #[default]
    #[serde(rename = "")]
    Unset,
    Pending,
    Recreating,
    /// Only a container has this phase.
    Succeeded,
    /// Only a container has this phase.
    Failed,
    /// Only a request has this phase.
    Completed,
}

/// How far the request has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Pending, Recreating or Completed. The outcome is in message and containerRecreateStates.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// When the request completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// What holds the request up, or why it was given up.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The progress of each container.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub container_recreate_states: Vec<ContainerState>,
    /// Ready once every container has restarted. Stalled if the request has ended otherwise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Status {
    /// Returns whether the request has ended.
    pub fn is_completed(&self) -> bool {
        self.completion_time.is_some()
    }

    /// Returns whether the daemon has found that no earlier request waits on the same pod, and that the runtime
    /// answers.
    pub fn has_turn(&self) -> bool {
        match self.phase {
            Phase::Pending => !self.container_recreate_states.is_empty(),
            phase => phase == Phase::Recreating,
        }
    }

    /// Ends the request with this message.
    pub fn complete(&mut self, message: impl Into<String>, now: Time) {
        (self.phase, self.message) = (Phase::Completed, message.into());
        self.completion_time = Some(now.whole_second());
    }

    /// Returns the status as it is to be stored, with the observed generation and the conditions that follow from it.
    pub fn with_conditions(mut self, generation: i64, now: Time) -> Self {
        let failed = self.container_recreate_states.iter().find(|state| state.phase != Phase::Succeeded);
        let (health, reason, message) = match failed {
            _ if !self.is_completed() => (Health::Underway, "InProgress", self.message.clone()),
            _ if !self.message.is_empty() => (Health::Stalled, "GivenUp", self.message.clone()),
            Some(state) => {
                (Health::Stalled, "Failed", format!("container {}: {}", state.name, state.message))
            }
            None => (Health::Ready, "Succeeded", String::new()),
        };
        self.conditions = health.conditions(reason, message, &self.conditions, now);
        self.observed_generation = generation;
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerState {
    /// The container's name.
    pub name: String,
    /// Pending, Recreating, Succeeded or Failed.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// What the container waits for, or why it failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Whether the container has been stopped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_killed: bool,
    /// The one container that this request stops. It is recorded first, so that its replacement is safe.
    #[serde(rename = "targetContainerID", skip_serializing_if = "Option::is_none")]
    pub target_container_id: Option<String>,
}

impl ContainerState {
    /// The ID of the container whose stop has been decided and not seen to end.
    pub fn stopping(&self) -> Option<&str> {
        self.target_container_id.as_deref().filter(|_| self.is_open() && !self.is_killed)
    }

    /// Returns whether the container's restart has neither succeeded nor failed.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Pending | Phase::Recreating)
    }
}

/// A container that has replaced the one in the request, as the kubelet reports it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerSnapshot {
    /// The container's name.
    pub name: String,
    /// Whether it passes its readiness probe.
    pub ready: bool,
    /// How often it has restarted.
    pub restart_count: u32,
    /// Its ID in the container runtime.
    #[serde(rename = "containerID")]
    pub container_id: String,
}

/// How far the request has come.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes the schema")]
pub(super) struct BetaStatus {
    #[schemars(flatten)]
    common: Status,
    /// Ready, Stalled, and PreRecreateGrace from the start of the unready grace period.
    conditions: Option<Vec<RequestCondition>>,
    /// The replacements that run, as the kubelet reports them.
    container_status_snapshot: Option<Vec<ContainerSnapshot>>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes the schema")]
struct RequestCondition {
    #[schemars(flatten)]
    common: Condition,
    /// The generation of the spec that this condition describes.
    observed_generation: Option<i64>,
}
