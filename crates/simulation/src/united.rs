//! Turns the history of one set into that of a UnitedDeployment, which has such a set in each subset.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::edits::{Edit, in_pool, one_of, pick};
use crate::store::Kind;
use crate::workload::NAME;
use crate::{History, Step, Workload};

pub(crate) const KIND: &str = "UnitedDeployment";
pub(crate) const PARTITIONS: &str = "updateStrategy/manualUpdate/partitions";

impl History {
    /// The same set and steps, under a UnitedDeployment with the subsets `a` and `b`.
    pub fn united(mut self) -> Self {
        let (workload, mut spec) = (self.workload, self.set["spec"].take());
        let replicas = spec.as_object_mut().and_then(|spec| spec.remove("replicas"));
        let mut template = json!({"metadata": {"labels": {"app": NAME}}, "spec": spec});
        Edit::of(format!("{}/partition", workload.rolling_path()), Value::Null).apply(&mut template);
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
            if let Step::Edit(Kind::Set, edit) = step {
                *step = Step::Edit(Kind::United, lift(workload, edit));
            }
        }
        self
    }

    /// The kind of [`History::set`], which is the object that the user edits.
    pub(crate) fn top(&self) -> Kind {
        if self.set["kind"] == KIND { Kind::United } else { Kind::Set }
    }

    /// Adds what can happen only to a UnitedDeployment.
    pub(crate) fn vary_subsets(&mut self, rng: &mut Rng) {
        let mut edited = self.set.clone();
        topology(rng).apply(&mut edited);
        if self.admits(&edited, None) {
            self.set = edited;
        }
        for (_, step) in &mut self.steps {
            if let Step::Watch { kind: kind @ (Kind::Claim | Kind::Revision), .. } = step {
                *kind = pick(rng, &[*kind, Kind::Set, Kind::United]);
            }
        }
        for _ in 0..rng.usize(1..=3) {
            let step = match rng.u8(..6) {
                0 => Step::WorkloadDeleted(rng.usize(..6)),
                1 => Step::Node(rng.usize(..2), crate::NodeEvent::ChangesPool),
                _ => Step::Edit(Kind::United, topology(rng)),
            };
            self.steps.insert(rng.usize(..=self.steps.len()), (pick(rng, &[0, 20, 300, 2000, 8000]), step));
        }
    }
}

fn field(workload: Workload) -> &'static str {
    if workload == Workload::CloneSet { "cloneSetTemplate" } else { "advancedStatefulSetTemplate" }
}

/// The set itself, or a UnitedDeployment's template for its sets.
pub(crate) fn as_set(workload: Workload, top: &Value) -> &Value {
    if top["kind"] == KIND { &top["spec"]["template"][field(workload)] } else { top }
}

/// An edit to a set, as it is made to a UnitedDeployment.
pub(crate) fn lift(workload: Workload, edit: &Edit) -> Edit {
    let lifted = |(path, value): &(String, Value)| match path.as_str() {
        "replicas" => (path.clone(), value.clone()),
        _ if path.ends_with("/partition") => (format!("{PARTITIONS}/a"), value.clone()),
        _ => (format!("template/{}/spec/{path}", field(workload)), value.clone()),
    };
    Edit(edit.0.iter().map(lifted).collect())
}

/// Subsets `a` and `b` run in the pools of those names, and `c` anywhere.
fn subset(name: &str) -> Value {
    if name == "c" { json!({"name": name}) } else { json!({"name": name, "nodeSelectorTerm": in_pool(name)}) }
}

fn topology(rng: &mut Rng) -> Edit {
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
    Edit::of("topology/subsets", subsets.into()).and("topology/scheduleStrategy", strategy)
}
