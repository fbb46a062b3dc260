//! Opens the `KruisePodReady` gate of new pods. Refit's workloads do that for their own, in a write that
//! they make anyway.

use refit_api::cloneset::CloneSet;
use refit_api::daemonset::DaemonSet;
use refit_api::statefulset::StatefulSet;
use refit_cache::{Pod, Resource};
use refit_inplace_update::PodEdit;
use refit_runtime::{Action, Basis, Context, Controller, Intent, Plan, Reads, ReconcileContext, StatusRole};

use crate::POD_WORKERS;

const WORKLOADS: [Resource; 3] =
    [Resource::of::<CloneSet>(), Resource::of::<StatefulSet>(), Resource::of::<DaemonSet>()];

struct Readiness;

pub(crate) fn start(context: &Context) {
    refit_runtime::spawn(context, POD_WORKERS, |_| Readiness);
}

fn needs_opening(pod: &Pod) -> bool {
    pod.spec.has_kruise_gate
        && pod.kruise_ready.is_none()
        && pod.is_active()
        && !pod.meta.controller().is_some_and(|owner| WORKLOADS.iter().any(|workload| owner.is(workload)))
}

impl Controller for Readiness {
    type Object = Pod;

    const NAME: &'static str = "pod-readiness-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn concerns(&self, pod: &Pod) -> bool {
        needs_opening(pod)
    }

    fn plan(&self, pod: &Pod, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        let mut edit = PodEdit::default();
        edit.open_unset_kruise_gate(pod);
        Action::new(Intent::Maintain, &pod.meta.name, vec![edit.into_write(pod, reconcile.now)]).into()
    }

    fn rests_on(&self, _: &Pod) -> Vec<Basis> {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use refit_cache::View;
    use serde_json::{Value, json};

    use super::*;

    fn is_opened(api_version: &str, kind: &str, conditions: Value) -> bool {
        let owner =
            json!({"apiVersion": api_version, "kind": kind, "name": "web", "uid": "u", "controller": true});
        let pod = json!({
            "metadata": {"ownerReferences": [owner]},
            "spec": {"readinessGates": [{"conditionType": "KruisePodReady"}]},
            "status": {"conditions": conditions},
        });
        needs_opening(&Pod::decode(&pod.to_string()).unwrap())
    }

    #[test]
    fn only_a_missing_condition_is_set_and_only_where_no_workload_does_it() {
        assert!(is_opened("apps/v1", "StatefulSet", json!([])));
        assert!(is_opened("apps.kruise.io/v1alpha1", "BroadcastJob", json!([])));
        assert!(!is_opened("apps.kruise.io/v1beta1", "StatefulSet", json!([])));
        assert!(!is_opened("apps/v1", "ReplicaSet", json!([{"type": "KruisePodReady", "status": "False"}])));
    }
}
