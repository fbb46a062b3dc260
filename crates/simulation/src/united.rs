//! Turns the history of one set into that of a UnitedDeployment, which has such a set in each subset.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::edits::{SpecEdit, in_pool, one_of, pick};
use crate::kinds::{self, ObjectKind};
use crate::workload::NAME;
use crate::{ClusterHistory, HistoryStep, SetKind};

pub(crate) const KIND: &str = "UnitedDeployment";
pub(crate) const PARTITIONS: &str = "updateStrategy/manualUpdate/partitions";

impl ClusterHistory {
    /// Returns the same set and steps under a UnitedDeployment with the subsets `a` and `b`.
    pub fn united(mut self) -> Self {
        let (workload, mut spec) = (self.workload, self.set["spec"].take());
        let replicas = spec.as_object_mut().and_then(|spec| spec.remove("replicas"));
        let mut template = json!({"metadata": {"labels": {"app": NAME}}, "spec": spec});
        SpecEdit::of(format!("{}/partition", workload.rolling_path()), Value::Null).apply(&mut template);
        self.set = json!({
            "apiVersion": "apps.kruise.io/v1alpha1",
            "kind": KIND,
            "metadata": {"name": NAME},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": {"app": NAME}},
                "template": {field(workload): template},
                "topology": {"subsets": [subset("a"), subset("b")]},
            },
        });
        for (_, step) in &mut self.steps {
            if let HistoryStep::Edit(kinds::SET, edit) = step {
                *step = HistoryStep::Edit(kinds::UNITED, lift(workload, edit));
            }
        }
        self
    }

    /// Returns the kind of [`ClusterHistory::set`], which is the object that the user edits.
    pub(crate) fn root_kind(&self) -> ObjectKind {
        if self.set["kind"] == KIND { kinds::UNITED } else { kinds::SET }
    }

    /// Adds the steps and faults that can happen only to a UnitedDeployment.
    pub(crate) fn vary_subsets(&mut self, rng: &mut Rng) {
        let mut edited = self.set.clone();
        topology(rng).apply(&mut edited);
        if self.admits(&edited, None) {
            self.set = edited;
        }
        for (_, step) in &mut self.steps {
            if let HistoryStep::Watch { kind: kind @ (kinds::PVC | kinds::REVISION), .. } = step {
                *kind = pick(rng, &[*kind, kinds::SET, kinds::UNITED]);
            }
        }
        for _ in 0..rng.usize(1..=3) {
            let step = match rng.u8(..6) {
                0 => HistoryStep::WorkloadDeleted(rng.usize(..6)),
                1 => HistoryStep::Node(rng.usize(..2), crate::NodeEvent::ChangesPool),
                _ => HistoryStep::Edit(kinds::UNITED, topology(rng)),
            };
            self.steps.insert(rng.usize(..=self.steps.len()), (pick(rng, &[0, 20, 300, 2000, 8000]), step));
        }
    }
}

pub(crate) fn field(workload: SetKind) -> &'static str {
    if workload == SetKind::CloneSet { "cloneSetTemplate" } else { "advancedStatefulSetTemplate" }
}

/// Returns the set itself, or a UnitedDeployment's template for its sets.
pub(crate) fn as_set(workload: SetKind, root: &Value) -> &Value {
    if root["kind"] == KIND { &root["spec"]["template"][field(workload)] } else { root }
}

/// Turns an edit to a set into the equivalent edit to a UnitedDeployment.
pub(crate) fn lift(workload: SetKind, edit: &SpecEdit) -> SpecEdit {
    let lifted = |(path, value): &(String, Value)| match path.as_str() {
        "replicas" => (path.clone(), value.clone()),
        _ if path.ends_with("/partition") => (format!("{PARTITIONS}/a"), value.clone()),
        _ => (format!("template/{}/spec/{path}", field(workload)), value.clone()),
    };
    SpecEdit(edit.0.iter().map(lifted).collect())
}

/// Subsets `a` and `b` run in the pools of those names, and `c` anywhere.
fn subset(name: &str) -> Value {
    if name == "c" { json!({"name": name}) } else { json!({"name": name, "nodeSelectorTerm": in_pool(name)}) }
}

fn topology(rng: &mut Rng) -> SpecEdit {
    let names: &[&str] = pick(rng, &[&["a", "b"][..], &["a", "b"], &["b", "a", "c"], &["a"], &["b", "c"]]);
    let mut subsets: Vec<_> = names.iter().map(|name| subset(name)).collect();
    let is_adaptive = rng.u8(..3) == 0;
    let share =
        pick(rng, &["maxReplicas", "minReplicas", if is_adaptive { "maxReplicas" } else { "replicas" }]);
    subsets[0][share] = one_of(rng, json!([null, 1, 2, "50%"]));
    if rng.u8(..3) == 0 {
        subsets[0]["patch"] = json!({"metadata": {"annotations": {"patched": pick(rng, &["x", "y"])}}});
    }
    let adaptive = json!({"rescheduleCriticalSeconds": 5, "unschedulableDuration": 20, "reserveUnschedulablePods": rng.bool()});
    let strategy = if is_adaptive { json!({"type": "Adaptive", "adaptive": adaptive}) } else { Value::Null };
    SpecEdit::of("topology/subsets", subsets.into()).and("topology/scheduleStrategy", strategy)
}
