//! A kubelet as a function from the stored pod to the next write. It does no I/O and reads no clock.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    container::{self, Runtime},
    pod::{ContainerStatus, KeyReference, Pod, Quantities},
    quantity::millis,
};

const RESIZE_PENDING: &str = "PodResizePending";
const RESIZE_IN_PROGRESS: &str = "PodResizeInProgress";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Node {
    pub address: String,
    pub allocatable: Quantities,
}

pub(super) struct Surroundings<'a> {
    pub node: &'a Node,
    pub pod_ip: &'a str,
    /// Whether a ConfigMap key exists in a namespace.
    pub has_key: &'a dyn Fn(&str, &KeyReference) -> bool,
    /// Monotonic time, from any origin.
    pub now: Duration,
    pub timestamp: &'a str,
}

/// When each of a pod's waits began. Nothing else is remembered from one step to the next.
#[derive(Default)]
pub(super) struct Timers {
    now: Duration,
    earlier: Vec<(String, Duration)>,
    running: Vec<(String, Duration)>,
    /// When to take the next step even if the pod has not changed.
    pub wake_at: Option<Duration>,
}

impl Timers {
    fn begin_step(&mut self, now: Duration) {
        *self = Self { now, earlier: std::mem::take(&mut self.running), ..Self::default() };
    }

    /// Whether `length` has passed since the first of the consecutive steps that asked about `name`.
    pub(super) fn has_passed(&mut self, name: &str, length: Duration) -> bool {
        if length.is_zero() {
            return true;
        }
        let began =
            self.earlier.iter().find(|(known, _)| known == name).map_or(self.now, |(_, began)| *began);
        self.running.push((name.to_owned(), began));
        let end = began + length;
        if self.now < end {
            self.wake_at = Some(self.wake_at.map_or(end, |other| other.min(end)));
        }
        self.now >= end
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Write {
    /// A strategic merge patch for `pods/status`.
    Status(Value),
    /// The containers have stopped: delete the pod with no grace period.
    Remove,
}

pub(super) fn step(pod: &Pod, around: &Surroundings, timers: &mut Timers) -> Option<Write> {
    timers.begin_step(around.now);
    if let Some(grace) = pod.metadata.deletion_grace_period_seconds {
        return terminate(pod, around, timers, Duration::from_secs(grace.unsigned_abs()));
    }
    if pod.is_finished() || pod.metadata.owner_references.iter().any(|owner| owner.kind == "Job") {
        return None;
    }
    run(pod, around, timers).into_write()
}

/// The API server removes a pod in two writes: it stores a grace period of 0, and then drops the pod. One that
/// stays in between for this long has lost its second write to a crash.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(5);

fn terminate(pod: &Pod, around: &Surroundings, timers: &mut Timers, grace: Duration) -> Option<Write> {
    if !timers.has_passed("termination", pod.stop_time().min(grace)) {
        return None;
    }
    let is_held = !pod.metadata.finalizers.is_empty();
    // The final status is written only if a finalizer keeps the pod long enough to show that status.
    if !is_held || pod.is_finished() {
        let is_due = !grace.is_zero() || (!is_held && timers.has_passed("removal", REMOVAL_PATIENCE));
        return is_due.then_some(Write::Remove);
    }
    let stopped = |statuses: &[ContainerStatus]| {
        let mut statuses = statuses.to_vec();
        for status in statuses.iter_mut().filter(|status| status.is_running()) {
            container::stop(status, around.timestamp);
        }
        statuses
    };
    let mut patch = Patch::new(pod, around);
    patch.phase(if pod.status.phase == "Running" { "Succeeded" } else { "Failed" });
    patch.statuses(stopped(&pod.status.init_container_statuses), stopped(&pod.status.container_statuses));
    for kind in ["ContainersReady", "Ready"] {
        patch.condition(kind, false, Some("PodCompleted"), None);
    }
    patch.into_write()
}

fn run<'a>(pod: &'a Pod, around: &'a Surroundings, timers: &mut Timers) -> Patch<'a> {
    let mut patch = Patch::new(pod, around);
    let resize = Resize::of(pod, around.node, patch.spec_is_new);
    let resizing = resize == Resize::Applied;
    let mut runtime = Runtime { pod, around, timers, spec_is_new: patch.spec_is_new, resizing };

    let has_begun = pod.status.container_statuses.iter().any(|status| !status.container_id.is_empty());
    let (mut init, mut incomplete) = (Vec::new(), Vec::new());
    for container in &pod.spec.init_containers {
        let status = match container.is_sidecar() {
            _ if !incomplete.is_empty() => runtime.current(container),
            true => runtime.keep_running(container),
            false => runtime.run_once(container),
        };
        let is_done = if container.is_sidecar() { status.started } else { status.ready };
        if !has_begun && !is_done {
            incomplete.push(container.name.as_str());
        }
        init.push(status);
    }
    let containers = pod.spec.containers.iter();
    let mut main: Vec<_> = containers
        .map(|c| if incomplete.is_empty() { runtime.keep_running(c) } else { runtime.current(c) })
        .collect();

    let mut unready = Vec::new();
    for container in pod.lasting_containers() {
        for status in init.iter_mut().chain(&mut main).filter(|status| status.name == container.name) {
            if resize == Resize::Accepted {
                status.allocated_resources = container.resources.requests.clone();
            }
            if !status.ready {
                unready.push(container.name.as_str());
            }
        }
    }
    patch.admission();
    patch.phase(if main.iter().all(|status| !status.container_id.is_empty()) {
        "Running"
    } else {
        "Pending"
    });
    patch.statuses(init, main);
    // A real kubelet works out `Ready` from the gates as it last saw them.
    let is_lagging = unready.is_empty() && has_false_gate(pod) && !timers.has_passed("gate", pod.gate_lag());
    patch.readiness(&incomplete, &unready, closed_gates(pod).filter(|_| !is_lagging));
    patch.resize(resize);
    patch
}

#[derive(PartialEq)]
enum Resize {
    None,
    Infeasible(String),
    Accepted,
    Applied,
}

impl Resize {
    fn of(pod: &Pod, node: &Node, spec_is_new: bool) -> Self {
        let is_asked = pod.lasting_containers().any(|container| {
            pod.status_of(container).is_some_and(|status| {
                !status.container_id.is_empty() && status.resources != container.resources
            })
        });
        if !is_asked {
            return Self::None;
        }
        for name in ["cpu", "memory"] {
            let requests =
                pod.lasting_containers().filter_map(|container| container.resources.requests.get(name));
            let requested: i128 = requests.map(|request| millis(request)).sum();
            let capacity = node.allocatable.get(name).map_or(0, |amount| millis(amount));
            if requested > capacity {
                let unit = if name == "cpu" { 1 } else { 1000 };
                let (requested, capacity) = (requested / unit, capacity / unit);
                return Self::Infeasible(format!(
                    "Node didn't have enough capacity: {name}, requested: {requested}, capacity: {capacity}"
                ));
            }
        }
        if spec_is_new || pod.condition(RESIZE_IN_PROGRESS).is_none() {
            Self::Accepted
        } else {
            Self::Applied
        }
    }
}

/// Collects only the fields that differ from the stored status.
struct Patch<'a> {
    pod: &'a Pod,
    around: &'a Surroundings<'a>,
    spec_is_new: bool,
    status: Value,
    conditions: Vec<Value>,
}

impl<'a> Patch<'a> {
    fn new(pod: &'a Pod, around: &'a Surroundings) -> Self {
        // Servers before 1.34 do not store observedGeneration.
        let spec_is_new = pod.status.observed_generation.is_some_and(|seen| seen < pod.metadata.generation);
        Self { pod, around, spec_is_new, status: Value::Null, conditions: Vec::new() }
    }

    fn admission(&mut self) {
        if self.pod.status.start_time.is_none() {
            let host = &self.around.node.address;
            let address = if self.pod.spec.host_network { host } else { self.around.pod_ip };
            self.status["startTime"] = json!(self.around.timestamp);
            self.status["hostIP"] = json!(host);
            self.status["hostIPs"] = json!([{"ip": host}]);
            self.status["podIP"] = json!(address);
            self.status["podIPs"] = json!([{"ip": address}]);
        }
        self.condition("PodScheduled", true, None, None);
        self.condition("PodReadyToStartContainers", true, None, None);
    }

    fn phase(&mut self, phase: &str) {
        if self.pod.status.phase != phase {
            self.status["phase"] = json!(phase);
        }
    }

    fn statuses(&mut self, init: Vec<ContainerStatus>, main: Vec<ContainerStatus>) {
        if self.pod.status.init_container_statuses != init {
            self.status["initContainerStatuses"] = json!(init);
        }
        if self.pod.status.container_statuses != main {
            self.status["containerStatuses"] = json!(main);
        }
    }

    fn readiness(&mut self, incomplete: &[&str], unready: &[&str], closed_gates: Option<String>) {
        let listed = |reason, what, names: &[&str]| {
            (!names.is_empty())
                .then(|| (reason, format!("containers with {what} status: [{}]", names.join(" "))))
        };
        let containers = listed("ContainersNotReady", "unready", unready);
        let ready = containers.clone().or_else(|| Some(("ReadinessGatesNotReady", closed_gates?)));
        let initialized = listed("ContainersNotInitialized", "incomplete", incomplete);
        for (kind, problem) in
            [("Initialized", initialized), ("ContainersReady", containers), ("Ready", ready)]
        {
            match problem {
                Some((reason, message)) => self.condition(kind, false, Some(reason), Some(&message)),
                None => self.condition(kind, true, None, None),
            }
        }
    }

    fn resize(&mut self, resize: Resize) {
        match &resize {
            Resize::Infeasible(why) => self.condition(RESIZE_PENDING, true, Some("Infeasible"), Some(why)),
            _ => self.remove_condition(RESIZE_PENDING),
        }
        match resize {
            Resize::Accepted => self.condition(RESIZE_IN_PROGRESS, true, None, None),
            _ => self.remove_condition(RESIZE_IN_PROGRESS),
        }
    }

    fn condition(&mut self, kind: &str, holds: bool, reason: Option<&str>, message: Option<&str>) {
        let status = if holds { "True" } else { "False" };
        let stored = self.pod.condition(kind).filter(|stored| stored.status == status);
        let is_same =
            stored.is_some_and(|s| s.reason.as_deref() == reason && s.message.as_deref() == message);
        if is_same && !self.spec_is_new {
            return;
        }
        let since = stored.and_then(|stored| stored.last_transition_time.as_deref());
        self.conditions.push(json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": since.unwrap_or(self.around.timestamp),
            "observedGeneration": self.pod.metadata.generation,
        }));
    }

    fn remove_condition(&mut self, kind: &str) {
        if self.pod.condition(kind).is_some() {
            self.conditions.push(json!({"type": kind, "$patch": "delete"}));
        }
    }

    fn into_write(mut self) -> Option<Write> {
        if !self.conditions.is_empty() {
            self.status["conditions"] = self.conditions.into();
        }
        if self.status.is_null() {
            return None;
        }
        self.status["observedGeneration"] = json!(self.pod.metadata.generation);
        let mut metadata = json!({"uid": self.pod.metadata.uid});
        // This keeps the write from reviving a pod that a test has just marked as failed.
        if self.status.get("phase").is_some() {
            metadata["resourceVersion"] = json!(self.pod.metadata.resource_version);
        }
        Some(Write::Status(json!({"metadata": metadata, "status": self.status})))
    }
}

fn has_false_gate(pod: &Pod) -> bool {
    let mut conditions =
        pod.spec.readiness_gates.iter().filter_map(|gate| pod.condition(&gate.condition_type));
    conditions.any(|condition| condition.status == "False")
}

fn closed_gates(pod: &Pod) -> Option<String> {
    let gates = pod.spec.readiness_gates.iter().map(|gate| &gate.condition_type);
    let closed: Vec<_> = gates
        .filter_map(|gate| match pod.condition(gate).map(|condition| condition.status.as_str()) {
            Some("True") => None,
            Some(status) => {
                Some(format!("the status of pod readiness gate {gate:?} is not \"True\", but {status}"))
            }
            None => Some(format!("corresponding condition of pod readiness gate {gate:?} does not exist.")),
        })
        .collect();
    (!closed.is_empty()).then(|| closed.join(", "))
}
