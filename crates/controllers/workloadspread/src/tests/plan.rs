use super::*;

const TWO_TWO_REST: &str = "subsets: [{name: a, maxReplicas: 2}, {name: b, maxReplicas: 2}, {name: c}]";
const DEPLOYMENT: &str = "targetRef: {apiVersion: apps/v1, kind: Deployment}";
const ADAPTIVE: &str = "scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 10}}";
const NOT_READY: &str = "status: {conditions: [{type: Ready, status: 'False'}]}";

fn pending(reason: &str) -> String {
    format!(
        "spec: {{nodeName: null}}, status: {{phase: Pending, conditions: [{{type: Ready, status: 'False'}}, {{type: PodScheduled, status: 'False', reason: {reason}}}]}}"
    )
}

fn in_zone(zone: &str) -> String {
    format!("{{matchExpressions: [{{key: zone, operator: In, values: [{zone}]}}]}}")
}

fn zones() -> Fixture {
    let (a, b) = (in_zone("a"), in_zone("b"));
    Fixture::new(&format!(
        "subsets: [{{name: a, maxReplicas: 1, requiredNodeSelectorTerm: {a}}},
            {{name: b, requiredNodeSelectorTerm: {b}, patch: {{metadata: {{labels: {{tier: b}}}}, spec: {{hostname: b}}}}}}]"
    ))
}

fn reserve(fixture: &mut Fixture, map: &str, key: &str) {
    fixture.object["status"] =
        json!({"versionedSubsetStatuses": {ANY_VERSION: [{"name": "a", map: {key: START}}]}});
}

#[test]
fn only_active_selected_members_are_counted() {
    let mut fixture = Fixture::new(&format!(
        "{TWO_TWO_REST}, targetFilter: {{selector: {{matchExpressions: [{{key: skip, operator: DoesNotExist}}]}}}}"
    ));
    fixture.members("a1 b1 b2 b3 c1", NOT_READY);
    fixture.member("a2", "status: {phase: Failed}");
    fixture.member("a3", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}");
    fixture.member("a4", "metadata: {labels: {skip: ''}}");
    fixture.step();
    let counts: Vec<_> =
        fixture.status().subset_statuses.iter().map(|it| (it.replicas, it.missing_replicas)).collect();
    assert_eq!(counts, [(1, 1), (3, 0), (1, -1)]);
}

#[test]
fn orphans_keep_their_places_and_are_left_alone() {
    let mut fixture = Fixture::new(&format!("{TWO_TWO_REST}, {ADAPTIVE}"));
    fixture.members("a1 a2 a3", &pending("Unschedulable"));
    fixture.orphans = std::mem::take(&mut fixture.pods);
    reserve(&mut fixture, "creatingPods", "for-a1");
    fixture.now = START.plus_seconds(20);
    for _ in 0..2 {
        assert!(fixture.step().actions.is_empty());
    }
    let subset = fixture.first_subset();
    assert_eq!((subset.replicas, subset.creating_pods.len(), subset.is_unschedulable()), (3, 0, false));
}

#[test]
fn a_settled_spread_plans_nothing() {
    let mut fixture = Fixture::new(&format!("{TWO_TWO_REST}, {ADAPTIVE}"));
    fixture.members("a1 a2 a3 b1 c1", "");
    fixture.step();
    fixture.pods.reverse();
    fixture.now = START.plus_seconds(1000);
    assert_eq!(fixture.plan(), Plan::default());
}

#[test]
fn a_reserved_place_is_held_until_its_pod_is_seen() {
    let mut fixture = Fixture::new(TWO_TWO_REST);
    reserve(&mut fixture, "creatingPods", "for-a1");
    assert_eq!(fixture.step().look_again, Some(START.plus_seconds(30)));
    assert_eq!((fixture.first_subset().creating_pods.len(), fixture.first_subset().missing_replicas), (1, 1));
    fixture.member("a1", "");
    assert!(!fixture.step().status.unwrap().is_urgent);
    assert_eq!((fixture.first_subset().creating_pods.len(), fixture.first_subset().missing_replicas), (0, 1));
}

#[test]
fn a_creation_or_deletion_that_never_happens_is_reported_and_forgotten() {
    for (map, key, seconds, reason) in
        [("creatingPods", "lost", 30, "CreatePodFailed"), ("deletingPods", "a1", 15, "DeletePodFailed")]
    {
        let mut fixture = Fixture::new(TWO_TWO_REST);
        fixture.member("a1", "");
        reserve(&mut fixture, map, key);
        fixture.now = START.plus_seconds(seconds - 1);
        assert!(reasons(&fixture.step()).is_empty());
        fixture.now = START.plus_seconds(seconds);
        assert_eq!(reasons(&fixture.step()), [reason]);
        assert_eq!(json!(fixture.first_subset()), json!({"name": "a", "replicas": 1, "missingReplicas": 1}));
    }
}

#[test]
fn the_counts_are_written_at_once_when_the_target_has_reached_its_size() {
    let mut fixture = Fixture::new(TWO_TWO_REST);
    fixture.members("a1 a2 b1 b2 c1", "");
    fixture.step();
    fixture.size = 7;
    for (pod, is_urgent) in [("c2", false), ("c3", true)] {
        fixture.member(pod, "");
        assert_eq!(fixture.step().status.unwrap().is_urgent, is_urgent);
    }
    fixture.size = 5;
    for is_urgent in [false, true] {
        fixture.pods.pop();
        assert_eq!(fixture.step().status.unwrap().is_urgent, is_urgent);
    }
}

#[test]
fn a_place_that_a_finished_pod_frees_is_written_at_once() {
    let mut fixture = Fixture::new(TWO_TWO_REST);
    fixture.members("a1 a2", "");
    fixture.step();
    fixture.pods[0]["status"]["phase"] = "Succeeded".into();
    assert!(fixture.plan().status.unwrap().is_urgent);
}

#[test]
fn costs_put_unassigned_pods_first_then_the_surplus_then_the_subsets_from_the_last() {
    let mut fixture = Fixture::new(TWO_TWO_REST);
    fixture.members("a1 a2 b1 b2 c1 removed", "");
    fixture.members("a3 b3", NOT_READY);
    fixture.step();
    assert_eq!(fixture.costs(), "300 300 200 200 100 -400 -100 -200");
}

#[test]
fn with_percentages_any_smaller_size_keeps_the_shares() {
    for (limits, pods) in [
        (["34%", "33%", "33%"], [5, 4, 3]),
        (["50%", "25%", "25%"], [10, 5, 5]),
        (["20%", "20%", "null"], [3, 3, 9]),
        (["2", "50%", "null"], [2, 6, 4]),
    ] {
        let subsets = ["a", "b", "c"]
            .iter()
            .zip(limits)
            .map(|(name, it)| format!("{{name: {name}, maxReplicas: {it}}}"));
        let mut fixture = Fixture::new(&format!("subsets: [{}]", subsets.collect::<Vec<_>>().join(", ")));
        for (subset, count) in ["a", "b", "c"].into_iter().zip(pods) {
            (0..count).for_each(|nth| fixture.member(&format!("{subset}{nth}"), ""));
        }
        fixture.size = pods.iter().sum();
        fixture.step();
        assert_eq!(fixture.plan().actions, []);

        let (costs, subsets) = (fixture.costs(), fixture.subsets());
        let mut kept: Vec<(i32, _)> =
            costs.split(' ').map(|it| it.parse().unwrap()).zip(subsets.split(' ')).collect();
        kept.sort_by_key(|(cost, _)| -cost);
        for size in 1..=fixture.size {
            for subset in &fixture.spread().subsets {
                let left =
                    kept[..size as usize].iter().filter(|(_, name)| *name == subset.name).count() as u32;
                assert!(left <= subset.limit(size).unwrap_or(size), "{limits:?} at {size}: {kept:?}");
            }
        }

        // The loss of a pod changes the cost of at most one other.
        fixture.pods.remove(0);
        assert!(fixture.plan().actions.len() <= 1);
    }
}

#[test]
fn an_old_revision_gives_up_the_first_subset_first_and_goes_with_its_last_pod() {
    let mut fixture = Fixture::new(&format!("{TWO_TWO_REST}, {DEPLOYMENT}"));
    fixture.members("a1 a2 c1", "metadata: {labels: {pod-template-hash: new}}");
    fixture.members("a3 a4 a5 c2", "metadata: {labels: {pod-template-hash: old}}");
    fixture.newest = Some("new".into());
    fixture.step();
    assert_eq!(fixture.costs(), "300 300 100 -300 100 100 300");
    fixture.pods.truncate(3);
    fixture.step();
    assert_eq!(Vec::from_iter(fixture.status().versioned_subset_statuses.keys()), ["new"]);
}

#[test]
fn a_clone_sets_revisions_share_the_limits_and_a_job_gets_no_costs() {
    let mut fixture = Fixture::new(TWO_TWO_REST);
    fixture.member("a1", "metadata: {labels: {pod-template-hash: x}}");
    fixture.step();
    assert_eq!(fixture.first_subset().replicas, 1);
    let mut job = Fixture::new(&format!("{TWO_TWO_REST}, targetRef: {{apiVersion: batch/v1, kind: Job}}"));
    job.member("a1", "");
    assert_eq!(job.plan().actions, []);
}

#[test]
fn a_stuck_pod_closes_its_subset_and_is_deleted_only_after_that_is_stored() {
    let mut fixture = Fixture::new(&format!("{TWO_TWO_REST}, {ADAPTIVE}"));
    fixture.member("a1", &pending("Unschedulable"));
    fixture.now = fixture.step().look_again.unwrap();
    assert!(fixture.now >= START.plus_seconds(10) && !fixture.first_subset().is_unschedulable());
    fixture.step();
    assert!(fixture.first_subset().is_unschedulable() && fixture.pods.len() == 1);
    fixture.step();
    assert!(fixture.pods.is_empty());

    let reopens = fixture.step().look_again.unwrap();
    assert!(fixture.first_subset().is_unschedulable() && reopens == fixture.now.plus_seconds(300));
    fixture.now = reopens;
    assert_eq!(reasons(&fixture.step()), ["RecoverSchedulable"]);
    assert!(!fixture.status().subset_statuses[0].is_unschedulable());
}

#[test]
fn no_pod_is_moved_under_fixed_from_the_last_subset_or_while_gated() {
    for (strategy, name, reason, ready) in [
        ("", "a1", "Unschedulable", "Unschedulable"),
        ("scheduleStrategy: {type: Adaptive}", "a1", "Unschedulable", "Unschedulable"),
        (ADAPTIVE, "c1", "Unschedulable", "Unschedulable"),
        (ADAPTIVE, "a1", "SchedulingGated", "PodsPlaced"),
    ] {
        let mut fixture = Fixture::new(&format!("{TWO_TWO_REST}, {strategy}"));
        fixture.member(name, &pending(reason));
        fixture.now = START.plus_seconds(1000);
        (0..3).for_each(|_| drop(fixture.step()));
        let condition = fixture.status().conditions.remove(0);
        assert_eq!((fixture.pods.len(), condition.reason.as_str()), (1, ready));
        assert_eq!(condition.message.contains(name), ready == "Unschedulable");
    }
}

#[test]
fn an_older_pod_joins_the_subset_of_its_node_even_a_full_one_and_gets_only_the_metadata() {
    let mut fixture = zones();
    for (name, node) in [("1", "a"), ("2", "a"), ("3", "b"), ("4", "c"), ("5", "null")] {
        fixture.unassigned(name, &format!("spec: {{nodeName: {node}}}"));
    }
    assert_eq!(fixture.step().actions.len(), 5);
    assert_eq!(
        (fixture.subsets(), fixture.costs()),
        ("a a b none none".into(), "-100 200 100 -300 -300".into())
    );
    assert!(
        fixture.pods[2]["metadata"]["labels"]["tier"] == "b" && fixture.pods[2]["spec"]["hostname"].is_null()
    );
    assert!(fixture.status().conditions[0].message.contains("4, 5"));
}

#[test]
fn an_annotation_keeps_a_subsets_metadata_off_adopted_pods() {
    let mut fixture = zones();
    fixture.object["metadata"]["annotations"] =
        json!({"workloadspread.kruise.io/ignore-patch-existing-pods-metadata": "True"});
    fixture.unassigned("1", "spec: {nodeName: b}");
    fixture.step();
    assert!(fixture.subsets() == "b" && fixture.pods[0]["metadata"]["labels"].is_null());
}

#[test]
fn only_a_hard_taint_of_the_users_own_prevents_adoption() {
    for (taint, tolerations, expected) in [
        ("key: gpu, effect: NoSchedule", "", "none"),
        ("key: gpu, effect: NoSchedule", "{key: gpu}", "a"),
        ("key: gpu, effect: PreferNoSchedule", "", "a"),
        ("key: node.kubernetes.io/unschedulable, effect: NoSchedule", "", "a"),
    ] {
        let mut fixture = zones();
        fixture.taints = yaml(&format!("[{{{taint}}}]"));
        fixture.unassigned("1", &format!("spec: {{tolerations: [{tolerations}]}}"));
        fixture.step();
        assert_eq!(fixture.subsets(), expected, "{taint}");
    }
}

#[test]
fn adoption_ranks_by_preference_then_by_a_patch_already_there_then_by_room() {
    let preferring = format!("preferredNodeSelectorTerms: [{{weight: 1, preference: {}}}]", in_zone("p"));
    let mut fixture = Fixture::new(&format!(
        "subsets: [{{name: a, maxReplicas: 1}}, {{name: b}}, {{name: c, patch: {{spec: {{hostname: c}}}}}}, {{name: d, {preferring}}}]"
    ));
    for (name, spec) in [("1", ""), ("2", ""), ("3", "hostname: c"), ("4", "hostname: c, nodeName: p")] {
        fixture.unassigned(name, &format!("spec: {{{spec}}}"));
    }
    fixture.step();
    assert_eq!(fixture.subsets(), "a b c d");
}

#[test]
fn a_pod_that_admission_left_out_is_reported_when_it_is_adopted() {
    let mut fixture = zones();
    fixture.unassigned("1", &format!("metadata: {{creationTimestamp: '{}'}}", START.plus_seconds(5)));
    assert_eq!(reasons(&fixture.step()), ["AdoptedPod", "PodNotPlaced"]);
}

#[test]
fn of_two_spreads_for_one_workload_the_older_is_in_force() {
    let (older, mut newer) = (zones(), zones());
    newer.object["metadata"] = json!({"name": "a", "creationTimestamp": START.plus_seconds(1)});
    let all = [Arc::new(newer.decoded()), Arc::new(older.decoded())];
    assert_eq!(crate::membership::in_force(&all, &older.spread().target).unwrap().meta.name, "web");
}

#[test]
fn a_spread_whose_pods_bypass_the_webhook_is_not_in_force() {
    let mut fixture = Fixture::new("subsets: [{name: a}]");
    for (bypass, expected) in
        [(Some(super::Bypass::ExemptNamespace), "False ExemptNamespace"), (None, "True WebhookRegistered")]
    {
        fixture.bypass = bypass;
        fixture.step();
        let condition = fixture.status().conditions.into_iter().find(|it| it.kind == "InForce").unwrap();
        assert_eq!(format!("{} {}", condition.status, condition.reason), expected);
    }
}
