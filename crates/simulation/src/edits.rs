//! Seeded edits to the spec of a set.

use std::fmt;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::SetKind;
use crate::workload::NAME;

pub(crate) const IMAGE: &str = "template/spec/containers/0/image";
/// The labels and finalizers of lifecycle hooks begin with this.
pub(crate) const HOOK_PREFIX: &str = "hook.example/";

/// An edit sets values at paths below `spec`. A null value removes the field.
#[derive(Clone, Default)]
pub struct SpecEdit(pub(crate) Vec<(String, Value)>);

impl SpecEdit {
    /// Returns an edit of one field. The parts of `path` are separated by slashes.
    pub fn of(path: impl Into<String>, value: Value) -> Self {
        SpecEdit::default().and(path, value)
    }

    pub(crate) fn removing(paths: &[&str]) -> Self {
        paths.iter().fold(SpecEdit::default(), |edit, path| edit.and(*path, Value::Null))
    }

    pub(crate) fn and(mut self, path: impl Into<String>, value: Value) -> Self {
        self.0.push((path.into(), value));
        self
    }

    pub(crate) fn apply(&self, object: &mut Value) {
        for (path, value) in &self.0 {
            set(&mut object["spec"], path, value);
        }
    }
}

impl fmt::Debug for SpecEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self.0.iter().map(|(path, value)| format!("{path}={value}")).collect();
        f.write_str(&fields.join(" "))
    }
}

fn set(parent: &mut Value, path: &str, value: &Value) {
    let (key, rest) = path.split_once('/').map_or((path, None), |(key, rest)| (key, Some(rest)));
    match (key.parse::<usize>(), rest, parent) {
        (Ok(at), Some(rest), parent) => set(&mut parent[at], rest, value),
        (Ok(at), None, Value::Array(list)) => {
            list.truncate(at);
            list.extend((!value.is_null()).then(|| value.clone()));
        }
        (_, _, parent) if value.is_null() && parent.get(key).is_none() => {}
        (_, Some(rest), parent) => set(&mut parent[key], rest, value),
        (_, None, Value::Object(fields)) if value.is_null() => _ = fields.remove(key),
        (_, None, parent) => parent[key] = value.clone(),
    }
}

/// Applies one of the simulator's own strategic merge patches.
pub(crate) fn strategic(object: &mut Value, patch: &Value) {
    refit_api::merge::strategic(object, patch).expect("the patch is well formed");
}

pub(crate) fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub(crate) fn one_of(rng: &mut Rng, choices: Value) -> Value {
    pick(rng, refit_api::json::items(&choices))
}

pub(crate) fn smallest_set(workload: SetKind) -> Value {
    json!({
        "apiVersion": workload.resource().api_version(),
        "kind": workload.resource().kind,
        "metadata": {"name": NAME},
        "spec": {
            "selector": {"matchLabels": {"app": NAME}},
            "template": {
                "metadata": {"labels": {"app": NAME}},
                "spec": {"containers": [{"name": "app", "image": "web:1"}]},
            },
        },
    })
}

pub(crate) fn first_set(workload: SetKind, rng: &mut Rng) -> Value {
    let mut set = smallest_set(workload);
    if workload != SetKind::DaemonSet {
        set["spec"]["replicas"] = rng.u32(1..=4).into();
        if rng.bool() {
            set["spec"]["volumeClaimTemplates"] = claim_templates("1Gi");
        }
    }
    if workload == SetKind::StatefulSet && rng.bool() {
        set["spec"]["podManagementPolicy"] = "Parallel".into();
    }
    if rng.bool() {
        SpecEdit::of(policy_path(workload), json!("InPlaceIfPossible")).apply(&mut set);
    }
    set
}

fn claim_templates(size: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "standard",
        "resources": {"requests": {"storage": size}},
    });
    json!([{"metadata": {"name": "data"}, "spec": spec}])
}

pub(crate) fn policy_path(workload: SetKind) -> &'static str {
    match workload {
        SetKind::CloneSet => "updateStrategy/type",
        SetKind::StatefulSet => "updateStrategy/rollingUpdate/podUpdatePolicy",
        SetKind::DaemonSet => "updateStrategy/rollingUpdate/rollingUpdateType",
    }
}

pub(crate) fn image(rng: &mut Rng) -> SpecEdit {
    let images = ["web:1", "web:2", "web:2", "web:3", "web:2-alias", "web:broken", "web:missing"];
    SpecEdit::of(IMAGE, pick(rng, &images).into())
}

/// Returns an edit that starts a rollout or reverts it.
pub(crate) fn template(rng: &mut Rng) -> SpecEdit {
    let (path, choices) = match rng.u8(..12) {
        0..=6 => return image(rng),
        7 => ("template/spec/containers/0/args", json!([null, ["a"], ["b"]])),
        8 => ("template/metadata/labels/tier", json!([null, "a", "b"])),
        9 => ("template/metadata/annotations/note", json!([null, "a", "b"])),
        // The model's nodes cannot resize a pod to 200 cores.
        10 => ("template/spec/containers/0/resources/requests/cpu", json!(["100m", "200m", "200"])),
        _ => {
            let side = |image| json!({"name": "side", "image": image});
            ("template/spec/containers/1", json!([null, side("side:1"), side("side:2")]))
        }
    };
    SpecEdit::of(path, one_of(rng, choices))
}

/// Returns an edit to the number of pods, or to their ordinals or nodes.
pub(crate) fn size(workload: SetKind, rng: &mut Rng) -> SpecEdit {
    match (workload, rng.u8(..6)) {
        (SetKind::DaemonSet, _) => {
            SpecEdit::of("template/spec/nodeSelector", one_of(rng, json!([null, {"pool": "a"}])))
        }
        (SetKind::StatefulSet, 0) => {
            SpecEdit::of("reserveOrdinals", one_of(rng, json!([null, [0], [1], [1, 2]])))
        }
        (SetKind::StatefulSet, 1) => SpecEdit::of("ordinals/start", rng.u32(..3).into()),
        _ => SpecEdit::of("replicas", rng.u32(..=5).into()),
    }
}

/// Returns an edit to a field other than the template and the size. Admission may refuse the edit.
pub(crate) fn strategy(workload: SetKind, rng: &mut Rng) -> SpecEdit {
    let rolling = |field: &str| format!("{}/{field}", workload.rolling_path());
    let (path, choices) = match (rng.u8(..20), workload) {
        (0..=3, _) => return rollout_limits(workload, rng),
        (4 | 5, _) => return hook(workload, rng),
        (6, SetKind::StatefulSet) => (rolling("partition"), json!([0, 1, 2])),
        (6, _) => (rolling("partition"), json!([0, 1, 2, "50%"])),
        (7, _) => (rolling("paused"), json!([true, false])),
        (8, _) => ("minReadySeconds".into(), json!([0, 3, 10])),
        (9, _) => ("revisionHistoryLimit".into(), json!([0, 1, 10])),
        (10, SetKind::DaemonSet) => (policy_path(workload).into(), json!(["Standard", "InPlaceIfPossible"])),
        (10, _) => (policy_path(workload).into(), json!(["ReCreate", "InPlaceIfPossible", "InPlaceOnly"])),
        (11, SetKind::CloneSet) => ("updateStrategy/type".into(), json!(["OnDelete", "InPlaceIfPossible"])),
        (11, _) => {
            let rolls = rng.bool();
            return SpecEdit::of(
                "updateStrategy",
                json!({"type": if rolls { "RollingUpdate" } else { "OnDelete" }}),
            );
        }
        (12 | 13, SetKind::DaemonSet) => ("burstReplicas".into(), json!([1, "50%", 250])),
        (14 | 15, SetKind::DaemonSet) => (rolling("selector"), json!([null, {"matchLabels": {"pool": "a"}}])),
        (16, SetKind::DaemonSet) => ("scaleStrategy/partitionedScaling".into(), json!([true, false])),
        (_, SetKind::DaemonSet) => return rollout_limits(workload, rng),
        (12, _) => ("scaleStrategy/maxUnavailable".into(), json!([null, 1, "50%"])),
        (13, _) => (rolling("inPlaceUpdateStrategy/gracePeriodSeconds"), json!([0, 3])),
        (14, _) => {
            ("volumeClaimTemplates".into(), json!([null, claim_templates("1Gi"), claim_templates("2Gi")]))
        }
        (15 | 16, SetKind::CloneSet) => ("scaleStrategy/disablePVCReuse".into(), json!([true, false])),
        (17, SetKind::CloneSet) => ("progressDeadlineSeconds".into(), json!([null, 20])),
        (18, SetKind::CloneSet) => {
            (rolling("scatterStrategy"), json!([null, [{"key": "tier", "value": "a"}]]))
        }
        (_, SetKind::CloneSet) => (rolling("priorityStrategy"), json!([null, priority()])),
        (15 | 16, _) => {
            let mut choose = || pick(rng, &["Retain", "Delete", "Delete"]);
            let policy = json!({"whenDeleted": choose(), "whenScaled": choose()});
            return SpecEdit::of("persistentVolumeClaimRetentionPolicy", policy);
        }
        (17, _) => ("podManagementPolicy".into(), json!(["OrderedReady", "Parallel"])),
        (18, _) => ("volumeClaimUpdateStrategy/type".into(), json!(["OnDelete", "OnPodRollingUpdate"])),
        (_, _) => (rolling("unorderedUpdate"), json!([null, {}, {"priorityStrategy": priority()}])),
    };
    SpecEdit::of(path, one_of(rng, choices))
}

/// Returns a node selector term for this pool.
pub(crate) fn in_pool(name: &str) -> Value {
    json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": [name]}]})
}

pub(crate) fn priority() -> Value {
    json!({"weightPriority": [{"weight": 50, "matchSelector": {"matchLabels": {"tier": "a"}}}]})
}

fn rollout_limits(workload: SetKind, rng: &mut Rng) -> SpecEdit {
    let choices = match workload {
        SetKind::CloneSet => json!([[1, 0], [2, 0], ["50%", 0], [0, 1], [0, "50%"], [1, 1], ["30%", 2]]),
        SetKind::StatefulSet => json!([[1, null], [2, null], ["50%", null]]),
        SetKind::DaemonSet => json!([[1, 0], [2, 0], ["50%", 0], [0, 1], [0, "50%"]]),
    };
    let (chosen, rolling) = (one_of(rng, choices), workload.rolling_path());
    SpecEdit::of(format!("{rolling}/maxUnavailable"), chosen[0].clone())
        .and(format!("{rolling}/maxSurge"), chosen[1].clone())
}

fn hook(workload: SetKind, rng: &mut Rng) -> SpecEdit {
    let hooks = ["preDelete", "inPlaceUpdate", "preNormal"];
    let name = pick(rng, &hooks[..if workload == SetKind::DaemonSet { 1 } else { 3 }]);
    let (handler, marks) = (format!("{HOOK_PREFIX}{name}"), name != "preNormal" && rng.bool());
    let hook = match rng.u8(..4) {
        0 => Value::Null,
        1 => json!({"finalizersHandler": [handler], "markPodNotReady": marks}),
        _ => json!({"labelsHandler": {handler: "true"}, "markPodNotReady": marks}),
    };
    SpecEdit::of(format!("lifecycle/{name}"), hook)
}
