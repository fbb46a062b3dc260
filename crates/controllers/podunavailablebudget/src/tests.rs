//! The rules of counting and spending, on a namespace held in memory.

use std::collections::HashMap;
use std::sync::Arc;

use refit_api::podunavailablebudget::{Operation, Scope, Status};
use refit_api::{Gate, Gates, Time};
use refit_cache::{Owner, Pod, View};
use refit_owners::{FindWorkload, NotLoaded, ResolvedWorkload, WorkloadRef};
use refit_runtime::Plan;
use serde_json::{Value, json};

use crate::admission::overlap;
use crate::admission::pods::kind_of_update;
use crate::availability::{is_available, needs_guarding};
use crate::coverage::{CoveredPods, covers};
use crate::plan::plan;
use crate::snapshot::{BudgetObject, Snapshot};
use crate::spending::{DisruptionRequest, spend};

const START: Time = Time::from_seconds(1_000_000);
/// The record of an upgrade of the container `app`.
const SIDECAR_STATE: (&str, &str) = (
    "kruise.io/sidecarset-inplace-update-state",
    r#"{"mesh":{"updateTimestamp":"1970-01-12T13:46:40Z","lastContainerStatuses":{"app":{"imageID":"web@sha256:1"}}}}"#,
);

fn merged(mut object: Value, patch: &Value) -> Value {
    match patch.as_object().filter(|_| object.is_object()) {
        Some(fields) => {
            fields.iter().for_each(|(key, field)| object[key] = merged(object[key].take(), field))
        }
        None => object = patch.clone(),
    }
    object
}

/// `workload` is a kind and a name, such as `ReplicaSet/web-1`.
fn owner(workload: &str) -> Value {
    let (kind, name) = workload.split_once('/').unwrap();
    let api_version = if matches!(kind, "Rollout" | "Fleet") { "example.com/v1" } else { "apps/v1" };
    json!({ "apiVersion": api_version, "kind": kind, "name": name, "uid": workload, "controller": true })
}

fn pod_json(name: &str, patch: Value) -> Value {
    let pod = json!({
        "metadata": { "namespace": "shop", "name": name, "uid": name, "labels": { "app": "web" } },
        "spec": { "containers": [{ "name": "app", "image": "web:1" }] },
        "status": {
            "phase": "Running",
            "conditions": [{ "type": "Ready", "status": "True" }],
            "containerStatuses": [{ "name": "app", "image": "web:1", "imageID": "web@sha256:1" }],
        },
    });
    merged(pod, &patch)
}

fn pod(name: &str, patch: Value) -> Arc<Pod> {
    Arc::new(Pod::decode(&pod_json(name, patch).to_string()).unwrap())
}

struct Namespace {
    budget: BudgetObject,
    pods: Vec<Arc<Pod>>,
    workloads: HashMap<String, ResolvedWorkload>,
    now: Time,
}

impl FindWorkload for Namespace {
    fn find(&self, reference: &WorkloadRef) -> Result<Option<ResolvedWorkload>, NotLoaded> {
        Ok(self.workloads.get(&format!("{}/{}", reference.kind, reference.name)).cloned())
    }
}

impl Namespace {
    /// The budget selects `app=web` unless `spec` has a target.
    fn new(mut spec: Value) -> Self {
        if spec["targetRef"].is_null() {
            spec["selector"] = json!({ "matchLabels": { "app": "web" } });
        }
        let budget =
            json!({ "metadata": { "namespace": "shop", "name": "web", "generation": 1 }, "spec": spec });
        let budget = BudgetObject::decode(&budget.to_string()).unwrap();
        Self { budget, pods: Vec::new(), workloads: HashMap::new(), now: START }
    }

    /// Pods `a0`, `a1` and so on, of one StatefulSet.
    fn of(size: u32, pods: usize, spec: Value) -> Self {
        let mut namespace =
            Self::new(spec).workload("StatefulSet/a", Some(size), None).pods("StatefulSet/a", pods);
        namespace.count();
        namespace
    }

    fn workload(mut self, name: &str, size: Option<u32>, parent: Option<&str>) -> Self {
        let controller =
            parent.map(|parent| serde_json::from_str::<Owner>(&owner(parent).to_string()).unwrap());
        self.workloads.insert(
            name.into(),
            ResolvedWorkload { uid: Some(name.into()), controller, size, ..Default::default() },
        );
        self
    }

    fn pods(mut self, workload: &str, count: usize) -> Self {
        let prefix = workload.split_once('/').unwrap().1;
        let owned = json!({ "metadata": { "ownerReferences": [owner(workload)] } });
        self.pods.extend((0..count).map(|n| pod(&format!("{prefix}{n}"), owned.clone())));
        self.pods.sort_by_key(|pod| pod.meta.name.clone());
        self
    }

    fn edit(&mut self, name: &str, change: impl FnOnce(&mut Pod)) {
        change(Arc::make_mut(self.pods.iter_mut().find(|pod| pod.meta.name == name).unwrap()));
    }

    fn snapshot(&self) -> Snapshot<'_> {
        let (budget, spec) = (&self.budget, self.budget.spec.as_ref().unwrap());
        let covered = CoveredPods::find(spec, &self.pods, self).unwrap();
        for pod in self.pods.iter().filter(|pod| pod.is_active()) {
            assert_eq!(
                covers(spec, pod, self).unwrap(),
                covered.pod(&pod.meta.name).is_some(),
                "guarded means counted"
            );
        }
        Snapshot { budget, spec, covered, bypass: None, gates: Gates::default(), now: self.now }
    }

    fn plan(&self) -> Plan {
        plan(&self.snapshot(), |_| false)
    }

    /// Reconciles once, and returns total, desired, current and allowed.
    fn count(&mut self) -> [i32; 4] {
        self.budget.status = self.snapshot().status();
        let status = self.status();
        [
            status.total_replicas,
            status.desired_available,
            status.current_available,
            status.unavailable_allowed,
        ]
    }

    fn reason(mut self) -> String {
        self.count();
        self.status().conditions[0].reason.clone()
    }

    fn status(&self) -> &Status {
        &self.budget.status
    }

    fn request(&mut self, operation: Operation, name: &str, is_dry_run: bool) -> bool {
        let pod = self.pods.iter().find(|pod| pod.meta.name == name).unwrap().clone();
        spend(&mut self.budget.status, &DisruptionRequest { pod, operation, is_dry_run }, self.now).is_ok()
    }

    fn admits(&mut self, operation: Operation, name: &str) -> bool {
        self.request(operation, name, false)
    }
}

#[test]
fn the_allowance_is_what_is_available_beyond_what_is_desired() {
    for (size, pods, spec, counts) in [
        (5, 5, json!({ "maxUnavailable": "60%" }), [5, 2, 5, 3]),
        (10, 9, json!({ "maxUnavailable": "25%" }), [10, 7, 9, 2]),
        (4, 5, json!({ "maxUnavailable": 1 }), [4, 3, 5, 2]),
        (50, 100, json!({ "maxUnavailable": "10%" }), [50, 45, 100, 55]),
        (2, 2, json!({ "minAvailable": 3 }), [2, 3, 2, 0]),
        (2, 4, json!({ "maxUnavailable": 1, "protectTotalReplicas": 5 }), [5, 4, 4, 0]),
    ] {
        assert_eq!(Namespace::of(size, pods, spec.clone()).count(), counts, "{spec}");
    }
}

#[test]
fn a_deployment_counts_once_whatever_its_replica_sets_ask_for() {
    for spec in
        [json!({ "maxUnavailable": 1 }), json!({ "maxUnavailable": 1, "targetRef": owner("Deployment/d") })]
    {
        let mut namespace = Namespace::new(spec)
            .workload("Deployment/d", Some(4), None)
            .workload("ReplicaSet/old", Some(0), Some("Deployment/d"))
            .workload("ReplicaSet/new", Some(3), Some("Deployment/d"))
            .pods("ReplicaSet/old", 2)
            .pods("ReplicaSet/new", 3);
        assert_eq!(namespace.count(), [4, 3, 5, 2]);
    }
}

#[test]
fn a_selector_adds_up_whole_workloads() {
    let namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 6 }));
    assert_eq!(namespace.workload("DaemonSet/b", Some(7), None).pods("DaemonSet/b", 1).count()[0], 10);
}

#[test]
fn a_custom_target_is_found_through_its_owners_or_its_selector() {
    let mut namespace = Namespace::new(json!({ "maxUnavailable": 1, "targetRef": owner("Fleet/f") }))
        .workload("Fleet/f", Some(3), None)
        .workload("Rollout/r", Some(2), Some("Fleet/f"))
        .workload("ReplicaSet/a", Some(2), Some("Rollout/r"))
        .workload("ReplicaSet/cycle", Some(1), Some("ReplicaSet/cycle"))
        .pods("ReplicaSet/a", 2)
        .pods("ReplicaSet/cycle", 1);
    assert_eq!(namespace.count(), [3, 2, 2, 0]);
    namespace.workloads.get_mut("Fleet/f").unwrap().selector =
        Some(Arc::new([("app", "web")].into_iter().collect()));
    assert_eq!(namespace.count(), [3, 2, 3, 1]);
}

#[test]
fn pods_of_a_workload_that_is_gone_replaced_or_scaled_to_zero_are_not_covered() {
    for spec in
        [json!({ "minAvailable": 2 }), json!({ "minAvailable": 2, "targetRef": owner("StatefulSet/a") })]
    {
        assert!(Namespace::of(0, 2, spec.clone()).snapshot().covered.pods.is_empty());
        let mut namespace = Namespace::of(2, 2, spec);
        namespace.workloads.get_mut("StatefulSet/a").unwrap().uid = Some("another".into());
        assert!(namespace.snapshot().covered.pods.is_empty());
        namespace.workloads.clear();
        assert!(namespace.snapshot().covered.pods.is_empty());
    }
}

#[test]
fn a_budget_whose_pods_bypass_the_webhook_is_not_protecting() {
    let namespace = Namespace::of(2, 2, json!({ "maxUnavailable": 1 }));
    let bypass = Some(refit_webhook::pods::Bypass::EntryMissing("vpodeviction.kb.io".into()));
    let condition = Snapshot { bypass, ..namespace.snapshot() }.status().conditions.remove(0);
    assert_eq!((&*condition.status, &*condition.reason), ("False", "WebhookEntryMissing"));
    assert!(condition.message.contains("vpodeviction.kb.io"));
}

#[test]
fn a_budget_that_protects_nothing_says_why() {
    let sizeless = |spec| Namespace::new(spec).workload("Fleet/f", None, None).pods("Fleet/f", 2);
    assert_eq!(Namespace::of(2, 2, json!({ "maxUnavailable": 1 })).reason(), "Protecting");
    assert_eq!(Namespace::of(1, 1, json!({ "maxUnavailable": "10%" })).reason(), "NothingRequired");
    assert_eq!(Namespace::of(2, 0, json!({ "maxUnavailable": 1 })).reason(), "NoPods");
    assert_eq!(
        Namespace::new(json!({ "minAvailable": 1, "targetRef": owner("Fleet/f") })).reason(),
        "TargetNotFound"
    );
    assert_eq!(sizeless(json!({ "maxUnavailable": 1 })).reason(), "UnknownSize");
    assert_eq!(sizeless(json!({ "minAvailable": 1 })).reason(), "Protecting");
    let of_updates = sizeless(json!({ "minAvailable": 1, "protectOperations": ["UPDATE"] }));
    let gates = Gates::default().with(Gate::PodUnavailableBudgetUpdateGate, false);
    assert_eq!(
        Snapshot { gates, ..of_updates.snapshot() }.status().conditions[0].reason,
        "NoGuardedOperation"
    );
    assert_eq!(of_updates.reason(), "Protecting");
}

#[test]
fn a_ready_pod_is_unavailable_while_it_is_marked_or_on_its_way_to_another_image() {
    let image = |image| json!({ "containers": [{ "name": "app", "image": image }] });
    let sidecars = json!({ "annotations": { SIDECAR_STATE.0: SIDECAR_STATE.1 } });
    let ready_and = |kind: &str, status: &str, reason: &str| {
        let other = json!({ "type": kind, "status": status, "reason": reason });
        json!({ "status": { "conditions": [{ "type": "Ready", "status": "True" }, other] } })
    };
    for (patch, available) in [
        (json!({ "spec": image("web@sha256:1") }), true),
        (json!({ "spec": image("web@sha256:2") }), true),
        (ready_and("KruisePodReady", "False", ""), false),
        (ready_and("DisruptionTarget", "True", "DeletionByTaintManager"), false),
        (ready_and("DisruptionTarget", "True", "PreemptionByScheduler"), false),
        (ready_and("DisruptionTarget", "False", "PreemptionByScheduler"), true),
        // Any user who may evict can bring this one about.
        (ready_and("DisruptionTarget", "True", "EvictionByEvictionAPI"), true),
        (json!({ "metadata": sidecars }), true),
        (json!({ "metadata": sidecars, "spec": image("web:2") }), false),
        (json!({ "metadata": { "labels": { "unavailable-pod.kruise.io/x": "" } } }), false),
        (json!({ "metadata": { "annotations": { "apps.kruise.io/inplace-update-grace": "{}" } } }), false),
        (json!({ "status": { "conditions": [] } }), false),
    ] {
        assert_eq!(is_available(&pod("a", patch.clone())), available, "{patch}");
    }
    let opted_out = pod("a", json!({ "metadata": { "annotations": { "pub.kruise.io/no-protect": "T" } } }));
    assert!(is_available(&opted_out) && !needs_guarding(&opted_out));
}

#[test]
fn all_operations_share_one_count_and_a_pod_is_counted_once() {
    let mut namespace = Namespace::of(5, 5, json!({ "maxUnavailable": 2 }));
    assert!(namespace.admits(Operation::Evict, "a1") && namespace.admits(Operation::Update, "a2"));
    assert!(!namespace.admits(Operation::Delete, "a3"));
    assert!(namespace.admits(Operation::Delete, "a2"));
    assert_eq!(namespace.count(), [5, 3, 3, 0]);
    ["a1", "a2"].into_iter().for_each(|name| namespace.edit(name, |pod| pod.meta.terminating = true));
    assert_eq!(namespace.count(), [5, 3, 3, 0]);
    assert!(namespace.status().disrupted_pods.is_empty() && namespace.status().unavailable_pods.is_empty());
}

#[test]
fn a_reservation_is_void_once_another_pod_has_failed() {
    let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
    assert!(namespace.admits(Operation::Evict, "a0"));
    namespace.edit("a1", |pod| pod.ready_since = None);
    assert_eq!(namespace.count(), [3, 2, 1, 0]);
    assert!(!namespace.admits(Operation::Evict, "a0"));
}

#[test]
fn a_sidecar_upgrade_is_listed_until_its_restart_and_no_longer() {
    let mut namespace = under_a_sidecar_upgrade();
    assert!(namespace.status().unavailable_pods.contains_key("a0"));
    namespace.edit("a0", |pod| pod.statuses[0].image_id = "web@sha256:2".into());
    assert_eq!((namespace.count()[3], namespace.status().unavailable_pods.len()), (1, 0));
}

#[test]
fn a_sidecar_upgrade_that_never_ends_leaves_the_list_and_still_counts() {
    let mut namespace = under_a_sidecar_upgrade();
    namespace.now = namespace.plan().look_again.unwrap();
    assert_eq!((namespace.count()[3], namespace.status().unavailable_pods.len()), (0, 0));
}

#[test]
fn a_disruption_that_is_admitted_as_a_sidecar_upgrade_ends_keeps_the_place() {
    let mut namespace = under_a_sidecar_upgrade();
    namespace.edit("a0", |pod| pod.statuses[0].image_id = "web@sha256:2".into());
    assert!(namespace.admits(Operation::Update, "a0"));
    assert_eq!(namespace.count()[3], 0);
}

fn under_a_sidecar_upgrade() -> Namespace {
    let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
    assert!(namespace.admits(Operation::Update, "a0"));
    let upgraded = pod("a0", json!({ "spec": { "containers": [{ "name": "app", "image": "web:2" }] } }));
    namespace.edit("a0", |pod| {
        pod.meta.annotations = [SIDECAR_STATE].into_iter().collect();
        pod.spec = upgraded.spec.clone();
    });
    assert_eq!(namespace.count(), [3, 2, 2, 0]);
    namespace
}

#[test]
fn a_sidecar_upgrade_that_the_status_cannot_show_counts_only_while_it_is_open() {
    let is_available_after = |seconds, notes: &str| {
        let annotations = json!({ SIDECAR_STATE.0: SIDECAR_STATE.1, "refit.dev/sidecarset-upgrade": notes });
        let spec = json!({ "containers": [{ "name": "app", "image": "web:1-alias" }] });
        let mut pod = pod("a", json!({ "metadata": { "annotations": annotations }, "spec": spec }));
        Arc::make_mut(&mut pod).statuses[0].running_since = Some(START.plus_seconds(seconds));
        is_available(&pod)
    };
    assert!(!is_available_after(-1, "{}"));
    assert!(is_available_after(1, "{}"));
    assert!(!is_available_after(1, r#"{"mesh":{"baseline":{}}}"#));
}

#[test]
fn an_image_that_was_changed_by_hand_keeps_its_place_while_the_old_container_stops() {
    let changed = pod("a0", json!({ "spec": { "containers": [{ "name": "app", "image": "web:2" }] } }));
    for restarts in [true, false] {
        let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
        assert!(namespace.admits(Operation::Update, "a0"));
        namespace.edit("a0", |pod| pod.spec = changed.spec.clone());
        namespace.now = START.plus_seconds(25);
        assert_eq!((namespace.count()[3], namespace.plan().look_again), (0, Some(START.plus_seconds(40))));
        match restarts {
            true => namespace.edit("a0", |pod| pod.statuses[0].running_since = Some(START.plus_seconds(24))),
            false => namespace.now = START.plus_seconds(40),
        }
        assert_eq!(namespace.count()[3], 1);
    }
}

#[test]
fn a_dry_run_gets_the_real_answer_and_spends_nothing() {
    let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
    let before = namespace.status().clone();
    assert!(namespace.request(Operation::Evict, "a0", true));
    assert_eq!(namespace.status(), &before);
    assert!(namespace.admits(Operation::Evict, "a1") && !namespace.request(Operation::Evict, "a0", true));
}

#[test]
fn a_disruption_that_was_free_counts_once_the_workload_has_grown() {
    let mut namespace = Namespace::of(2, 2, json!({ "maxUnavailable": 2 }));
    assert!(namespace.admits(Operation::Evict, "a0"));
    namespace = namespace.workload("StatefulSet/a", Some(3), None);
    assert_eq!(namespace.count(), [3, 1, 1, 0]);
    assert!(!namespace.admits(Operation::Evict, "a1"));
}

#[test]
fn a_budget_that_requires_nothing_admits_a_pod_that_it_has_not_counted_yet() {
    let mut namespace = Namespace::of(1, 0, json!({ "maxUnavailable": 1 })).pods("StatefulSet/a", 1);
    assert!(namespace.admits(Operation::Evict, "a0"));
    assert_eq!(namespace.status().unavailable_allowed, 0);
}

#[test]
fn what_was_admitted_but_never_happened_is_given_back() {
    let mut namespace = Namespace::of(5, 5, json!({ "maxUnavailable": 2 }));
    assert!(namespace.admits(Operation::Delete, "a0") && namespace.admits(Operation::Resize, "a1"));
    for (seconds, allowed, undeleted) in [(10, 1, 0), (20, 2, 1)] {
        namespace.now = namespace.plan().look_again.unwrap();
        assert_eq!(
            (namespace.now, namespace.snapshot().undeleted().count()),
            (START.plus_seconds(seconds), undeleted)
        );
        assert_eq!(namespace.count()[3], allowed);
    }
    assert_eq!((namespace.plan().status, namespace.plan().look_again), (None, None));
}

#[test]
fn an_old_entry_is_renewed_for_the_request_that_relies_on_it() {
    let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
    assert!(namespace.admits(Operation::Update, "a0"));
    namespace.now = START.plus_seconds(9);
    assert!(namespace.admits(Operation::Delete, "a0"));
    namespace.now = START.plus_seconds(11);
    assert_eq!(namespace.count()[3], 0);
}

#[test]
fn an_entry_lapses_only_by_live_pods() {
    let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
    assert!(namespace.admits(Operation::Evict, "a0"));
    assert!(!namespace.plan().needs_live_state);
    namespace.now = START.plus_seconds(30);
    assert!(namespace.plan().needs_live_state);
    namespace.edit("a0", |pod| pod.meta.terminating = true);
    assert!(!namespace.plan().needs_live_state);
}

#[test]
fn a_pod_does_not_inherit_the_entry_of_an_earlier_one_of_its_name() {
    let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
    assert!(namespace.admits(Operation::Delete, "a0"));
    namespace.edit("a0", |pod| pod.meta.created = START);
    assert!(!namespace.admits(Operation::Delete, "a0"));
    assert_eq!(namespace.count()[3], 1);
    assert!(namespace.admits(Operation::Delete, "a0"));
    assert_eq!(namespace.count()[3], 0, "an entry holds even in the second of the pod's creation");
}

#[test]
fn a_finished_in_place_update_frees_its_place_at_once() {
    let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
    assert!(namespace.admits(Operation::Update, "a0"));
    namespace.edit("a0", |pod| pod.update = Some(Box::default()));
    assert!(namespace.plan().status.unwrap().is_urgent);
    assert_eq!(namespace.count()[3], 0);
    namespace.edit("a0", |pod| pod.update = None);
    assert_eq!(namespace.count()[3], 1);
}

#[test]
fn a_pod_that_refit_holds_unready_keeps_its_place_exactly_as_long_as_the_hold() {
    let mut namespace = Namespace::of(3, 3, json!({ "maxUnavailable": 1 }));
    assert!(namespace.admits(Operation::Update, "a0"));
    namespace.edit("a0", |pod| pod.kruise_ready = Some(false));
    assert_eq!(namespace.count(), [3, 2, 2, 0]);
    namespace.edit("a0", |pod| pod.kruise_ready = Some(true));
    assert_eq!(namespace.count(), [3, 2, 3, 1]);
}

#[test]
fn a_missing_or_stale_annotation_is_corrected() {
    let mut namespace = Namespace::new(json!({ "minAvailable": 1 }));
    let naming = |name| json!({ "metadata": { "annotations": { "kruise.io/related-pub": name } } });
    namespace.pods = vec![
        pod("a", json!({})),
        pod("b", naming("gone")),
        pod("c", naming("web")),
        pod("d", naming("other")),
    ];
    let actions = plan(&namespace.snapshot(), |pod| pod.meta.name == "d").actions;
    assert_eq!(actions.iter().map(|action| action.subject.as_str()).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn no_order_of_requests_deletions_and_reconciles_takes_too_many_pods() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut namespace = Namespace::of(8, 8, json!({ "maxUnavailable": 3 }));
        let mut admitted: Vec<String> = Vec::new();
        for _ in 0..60 {
            let name = format!("a{}", random.usize(..8));
            let is_up = namespace.pods.iter().any(|pod| pod.meta.name == name && is_available(pod));
            namespace.now = namespace.now.plus_millis(random.i64(..150).max(0));
            let created = namespace.now.whole_second();
            match random.u8(..4) {
                0 if is_up && namespace.admits(Operation::Evict, &name) => admitted.push(name),
                1 if admitted.contains(&name) => {
                    admitted.retain(|known| *known != name);
                    namespace.edit(&name, |pod| pod.meta.terminating = true);
                }
                2 if !is_up => {
                    namespace.edit(&name, |pod| (pod.meta.terminating, pod.meta.created) = (false, created))
                }
                3 => drop(namespace.count()),
                _ => {}
            }
            let safe = namespace
                .pods
                .iter()
                .filter(|pod| is_available(pod) && !admitted.contains(&pod.meta.name.to_string()));
            assert!(safe.count() >= 5, "seed {seed}");
        }
    }
}

#[test]
fn a_resize_is_an_update_if_it_restarts_or_changes_anything_else() {
    let sized = |image, cpu, memory| {
        let policy = json!([{ "resourceName": "memory", "restartPolicy": "RestartContainer" }]);
        let resources = json!({ "limits": { "cpu": cpu, "memory": memory } });
        let container =
            json!({ "name": "app", "image": image, "resources": resources, "resizePolicy": policy });
        pod_json("a", json!({ "spec": { "containers": [container] } }))
    };
    let old = sized("web:1", "1", "1Gi");
    let labelled = |key: &str| merged(old.clone(), &json!({ "metadata": { "labels": { key: "x" } } }));
    let with_spec = |spec: Value| merged(old.clone(), &json!({ "spec": spec }));
    for (new, operation) in [
        (labelled("tier"), None),
        (with_spec(json!({ "tolerations": [{ "operator": "Exists" }] })), None),
        (with_spec(json!({ "activeDeadlineSeconds": 1 })), Some(Operation::Update)),
        (labelled("unavailable-pod.kruise.io/x"), Some(Operation::Update)),
        (sized("web:1", "2", "1Gi"), Some(Operation::Resize)),
        (sized("web:1", "1", "2Gi"), Some(Operation::Update)),
        (sized("web:2", "2", "1Gi"), Some(Operation::Update)),
    ] {
        assert_eq!(kind_of_update(&old, &new).unwrap(), operation, "{new}");
    }
}

#[test]
fn selectors_overlap_if_they_have_the_same_keys_and_one_pod_could_match_both() {
    let selector = |wire| Scope::Selector(serde_json::from_value(wire).unwrap());
    let app = |operator, values: &[&str]| {
        selector(json!({ "matchExpressions": [{ "key": "app", "operator": operator, "values": values }] }))
    };
    let web = selector(json!({ "matchLabels": { "app": "web" } }));
    assert!(
        overlap(&web, &app("In", &["web", "api"])) && overlap(&app("NotIn", &["a"]), &app("Exists", &[]))
    );
    assert!(
        !overlap(&web, &app("NotIn", &["web"])) && !overlap(&app("DoesNotExist", &[]), &app("Exists", &[]))
    );
    assert!(!overlap(&web, &selector(json!({ "matchLabels": { "app": "web", "tier": "fe" } }))));
}
