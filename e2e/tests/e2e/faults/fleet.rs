//! One workload for each way of rolling out, and what must hold for it at every moment.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use refit_e2e::harness::History;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::{cloneset, daemonset, statefulset};

/// Also the usual size of a workload.
pub(super) const NODES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
#[allow(clippy::enum_variant_names, reason = "they are the kinds' names")]
enum Kind {
    CloneSet,
    StatefulSet,
    DaemonSet,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// One pod at a time.
    InPlace,
    /// One pod at a time.
    Recreate,
    /// One extra pod, and none unavailable.
    Surge,
    /// The workload would recreate three pods at a time, but a PodUnavailableBudget allows one.
    Budgeted,
}

#[derive(Clone, Copy)]
pub(super) struct Workload {
    pub(super) name: &'static str,
    kind: Kind,
    style: Style,
    pub(super) replicas: usize,
}

pub(super) const WORKLOADS: [Workload; 7] = [
    Workload { name: "web", kind: Kind::CloneSet, style: Style::InPlace, replicas: NODES },
    Workload { name: "worker", kind: Kind::CloneSet, style: Style::Recreate, replicas: NODES },
    Workload { name: "gateway", kind: Kind::CloneSet, style: Style::Surge, replicas: NODES },
    Workload { name: "queue", kind: Kind::CloneSet, style: Style::Budgeted, replicas: NODES },
    Workload { name: "store", kind: Kind::StatefulSet, style: Style::Recreate, replicas: NODES },
    Workload { name: "logs", kind: Kind::DaemonSet, style: Style::Recreate, replicas: NODES },
    Workload { name: "dns", kind: Kind::DaemonSet, style: Style::Surge, replicas: NODES },
];

fn is_available(pod: &Value) -> bool {
    // Ready follows a closed gate a moment later, but the pod's end has been decided.
    pod.is_ready() && !pod.is_terminating() && pod.condition("InPlaceUpdateReady")["status"] != "False"
}

impl Workload {
    /// With so many pods that the StatefulSet's `Waiting` condition cannot name them all, so not all are rechecked.
    pub(super) fn enlarged(self) -> Self {
        Self { replicas: if self.kind == Kind::StatefulSet { 8 } else { self.replicas }, ..self }
    }

    pub(super) fn resource(&self) -> &'static str {
        match self.kind {
            Kind::CloneSet => "clonesets",
            Kind::StatefulSet => statefulset::SETS,
            Kind::DaemonSet => daemonset::SETS,
        }
    }

    fn owns(&self, pod: &Value) -> bool {
        pod["metadata"]["labels"]["app"] == self.name
    }

    /// Whether one pod that fails by itself uses up all that the workload's own setting allows.
    pub(super) fn stops_for_one_failure(&self) -> bool {
        matches!(self.style, Style::InPlace | Style::Recreate)
    }

    /// One that a list brings late, unless that is sure to be the next in line anyway.
    pub(super) fn pod_to_fail<'a>(&self, by_name: &'a [Value]) -> &'a Value {
        &by_name[if self.kind == Kind::StatefulSet { 0 } else { by_name.len() - 1 }]
    }

    pub(super) fn manifests(&self) -> Vec<Value> {
        let mut strategy = match self.style {
            Style::Surge => json!({"maxUnavailable": 0, "maxSurge": 1}),
            Style::Budgeted => json!({"maxUnavailable": 3}),
            _ => json!({"maxUnavailable": 1}),
        };
        let mut set = match self.kind {
            Kind::CloneSet => cloneset::web(self.replicas as u32),
            Kind::StatefulSet => {
                statefulset::manifest(statefulset::OURS, self.name, json!({"replicas": self.replicas}))
            }
            Kind::DaemonSet => daemonset::agent("apps.kruise.io/v1beta1", self.name),
        };
        if self.kind == Kind::CloneSet {
            strategy["type"] = if self.style == Style::InPlace { "InPlaceOnly" } else { "ReCreate" }.into();
        } else {
            strategy = json!({"rollingUpdate": strategy});
        }
        let selector = json!({"matchLabels": {"app": self.name}});
        let labels = json!({"app": self.name, "start-ms": "200"});
        let spec = json!({"selector": selector, "template": {"metadata": {"labels": labels}}, "updateStrategy": strategy});
        json_patch::merge(&mut set, &json!({"metadata": {"name": self.name}, "spec": spec}));
        let mut manifests = vec![set];
        if self.style == Style::Budgeted {
            manifests.push(json!({
                "apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget",
                "metadata": {"name": self.name}, "spec": {"selector": selector, "maxUnavailable": 1},
            }));
        }
        manifests
    }

    pub(super) async fn check_converged(
        &self,
        test: &Test,
        pods: &[Value],
        image: &str,
    ) -> anyhow::Result<()> {
        let set = test.try_get(self.resource(), self.name).await?;
        let is_current = set["status"]["observedGeneration"] == set["metadata"]["generation"];
        ensure!(is_current && set.is_ready(), "{} reports {}", self.name, set["status"]);
        let own: Vec<_> = pods.iter().filter(|pod| self.owns(pod)).collect();
        let is_done = |pod: &&Value| is_available(pod) && pod.container_status("app")["image"] == image;
        ensure!(own.len() == self.replicas && own.iter().all(is_done), "{} has pods to go", self.name);
        Ok(())
    }

    /// `failed` are the UIDs of pods that the test itself made unready.
    pub(super) fn assert_kept_its_limits(&self, history: &History, failed: &BTreeSet<String>) {
        let surge = usize::from(self.style == Style::Surge);
        let (floor, ceiling) = (self.replicas - 1 + surge, self.replicas + surge);
        let mut available = self.replicas;
        let mut pods_seen: BTreeSet<_> =
            history.initial.iter().filter(|pod| self.owns(pod)).map(Value::uid).collect();
        history.replay(|change, pods| {
            if !self.owns(&change.object) {
                return;
            }
            pods_seen.insert(change.object.uid());
            let own: Vec<_> = pods.values().copied().filter(|pod| self.owns(pod)).collect();
            let state = || own.iter().map(|pod| (pod.name(), is_available(pod))).collect::<BTreeMap<_, _>>();
            let before = std::mem::replace(&mut available, self.count_available(&own));
            let is_allowed = available >= floor.min(before) || failed.contains(change.object.uid());
            assert!(is_allowed, "{} was taken down, which left {:?}", change.object.name(), state());
            let active = own.iter().filter(|pod| !pod.is_terminating()).count();
            assert!(active <= ceiling, "{} is one too many: {:?}", change.object.name(), state());
        });
        let needed = if self.style == Style::InPlace { self.replicas } else { 2 * self.replicas };
        assert_eq!(pods_seen.len(), needed, "{} replaced a pod for nothing", self.name);
    }

    fn count_available(&self, pods: &[&Value]) -> usize {
        let unit = if self.kind == Kind::DaemonSet { "/spec/nodeName" } else { "/metadata/name" };
        pods.iter().filter(|pod| is_available(pod)).map(|pod| pod.text(unit)).collect::<BTreeSet<_>>().len()
    }
}
