//! The life of one pod's in-place update.

use refit_api::inplace::{self, UpdateState};
use refit_api::{Gate, WaitReason, keys};
use refit_cache::Pod;
use refit_model::kubelet::MADE_FROM;
use refit_runtime::{Intent, Verb};
use serde_json::{Value, json};

use super::fixture::{Set, World};

fn one_pod(spec: Value) -> (World, String) {
    let world = World::new(1, spec);
    let name = world.names().remove(0);
    (world, name)
}

fn state(world: &World, pod: &str) -> UpdateState {
    let text = &world.cluster.json::<Pod>(pod)["metadata"]["annotations"][keys::UPDATE_STATE];
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

fn is_updating(world: &mut World, pod: &str) -> bool {
    world.reconcile();
    world.pod(pod).update.is_some()
}

fn restarts(world: &World, pod: &str) -> Vec<u32> {
    world.pod(pod).statuses.iter().map(|status| status.restarts).collect()
}

/// Settles, and returns the writes to pods and whether the pod was ever unready.
fn roll(world: &mut World, pod: &str) -> (usize, bool) {
    let (mut writes, mut was_unready) = (0, false);
    loop {
        let plan = world.plan();
        writes += plan
            .actions
            .iter()
            .flat_map(|action| &action.writes)
            .filter(|w| w.target.key.name == pod && !matches!(w.verb, Verb::DryRun(_)))
            .count();
        let changed = world.cluster.carry_out(&plan);
        was_unready |= !world.pod(pod).is_ready();
        if !(world.cluster.step() || changed) {
            return (writes, was_unready);
        }
    }
}

fn set_status(world: &mut World, pod: &str, field: &str, value: &str) {
    world.cluster.edit::<Pod>(pod, |pod| pod["status"]["containerStatuses"][0][field] = value.into());
}

#[test]
fn an_image_update_takes_three_writes_and_keeps_the_pod() {
    let (mut world, name) = one_pod(json!({}));
    let uid = world.pod(&name).meta.uid.clone();
    world.image("2");
    assert_eq!(roll(&mut world, &name), (3, true));
    let (pod, revision) = (world.pod(&name), world.status().update_revision);
    assert_eq!((&pod.meta.uid, pod.meta.labels.get(keys::TEMPLATE_HASH)), (&uid, Some(&revision[4..])));
    let state = state(&world, &name);
    assert_eq!((state.revision, state.update_images), (revision, true));
    assert_eq!(state.last_container_statuses.unwrap()["app"].image_id, "sha256:web:1");
    assert!(world.is_ready());
}

#[test]
fn a_metadata_change_is_one_write_that_keeps_foreign_keys_and_readiness() {
    let (mut world, name) =
        one_pod(json!({"template": {"metadata": {"labels": {"old": "x"}, "finalizers": ["a.b/old"]}}}));
    world.label(&name, "foreign", Some("y"));
    let metadata =
        json!({"labels": {"old": null, "new": "z"}, "annotations": {"note": "n"}, "finalizers": ["a.b/new"]});
    world.spec(json!({"template": {"metadata": metadata}, "updateStrategy": {"inPlaceUpdateStrategy": {"gracePeriodSeconds": 9}}}));
    assert_eq!(roll(&mut world, &name), (1, false));
    let metadata = &world.cluster.json::<Pod>(&name)["metadata"];
    assert_eq!(
        ["old", "new", "foreign"].map(|key| metadata["labels"][key].as_str()),
        [None, Some("z"), Some("y")]
    );
    assert_eq!(
        (&metadata["annotations"]["note"], &metadata["finalizers"]),
        (&json!("n"), &json!(["a.b/new"]))
    );
}

#[test]
fn a_crash_of_the_old_container_does_not_complete_an_update() {
    let (mut world, name) = one_pod(json!({}));
    world.image("2");
    world.reconcile();
    set_status(&mut world, &name, "containerID", "model://restarted-after-a-crash");
    assert!(is_updating(&mut world, &name));
    // Nor does the kubelet's having seen the new spec, while that container still runs.
    world.cluster.step_pod(&name);
    assert!(is_updating(&mut world, &name));
    world.cluster.step_pod(&name);
    assert!(!is_updating(&mut world, &name));
}

#[test]
fn another_tag_of_the_same_image_completes_as_soon_as_it_has_restarted() {
    let (mut world, name) = one_pod(json!({}));
    world.image("1-alias");
    world.settle();
    assert_eq!((restarts(&world, &name), world.is_ready()), (vec![1], true));
}

#[test]
fn on_a_kubelet_that_reports_no_generation_the_same_image_completes_after_the_termination_grace() {
    let (mut world, name) = one_pod(json!({}));
    world.cluster.patch::<Pod>(&name, json!({"status": {"observedGeneration": null}}));
    world.image("1-alias");
    world.reconcile();
    set_status(&mut world, &name, "containerID", "model://new");
    world.cluster.wait(39);
    assert!(is_updating(&mut world, &name));
    world.cluster.wait(1);
    assert!(!is_updating(&mut world, &name));
}

#[test]
fn a_rollback_that_the_kubelet_never_acts_on_completes_without_a_restart() {
    let (mut world, name) = one_pod(json!({}));
    world.image("2");
    world.reconcile();
    world.image("1");
    world.reconcile();
    world.cluster.wait(600);
    assert!(is_updating(&mut world, &name), "a kubelet that is behind may still restart it");
    world.settle();
    assert_eq!((restarts(&world, &name), world.is_ready()), (vec![0], true));
}

#[test]
fn such_a_rollback_also_completes_if_the_status_names_another_tag() {
    let (mut world, name) = one_pod(json!({}));
    world.image("1-alias");
    world.settle();
    for tag in ["2", "1-alias"] {
        world.image(tag);
        world.reconcile();
    }
    world.cluster.wait(600);
    world.settle();
    assert_eq!((restarts(&world, &name), world.is_ready()), (vec![1], true));
}

#[test]
fn a_return_to_another_tag_completes_although_its_own_update_was_superseded() {
    let (mut world, name) = one_pod(json!({}));
    world.image("2-alias");
    world.reconcile();
    world.spec(json!({"updateStrategy": {"inPlaceUpdateStrategy": {"gracePeriodSeconds": 1}}}));
    world.image("3");
    world.reconcile();
    let restarted = [
        ("containerID", "model://two"),
        ("imageID", "sha256:web:2"),
        ("image", "web:2"),
        (MADE_FROM, "web:2-alias"),
    ];
    restarted.into_iter().for_each(|(field, value)| set_status(&mut world, &name, field, value));
    world.cluster.wait(2);
    world.reconcile();
    assert_eq!(world.tags(), ["3"]);
    world.image("2-alias");
    for _ in 0..2 {
        world.reconcile();
        world.cluster.wait(600);
    }
    world.settle();
    assert_eq!((world.tags(), world.is_ready()), (vec!["2-alias".into()], true));
}

#[test]
fn a_container_of_the_superseded_image_does_not_complete_the_next_update() {
    let (mut world, name) = one_pod(json!({}));
    world.image("2");
    world.reconcile();
    world.image("3");
    world.reconcile();
    for (field, value) in [("containerID", "model://two"), ("imageID", "sha256:web:2"), ("image", "web:2")] {
        set_status(&mut world, &name, field, value);
    }
    assert!(is_updating(&mut world, &name));
}

#[test]
fn a_missing_image_is_named_and_a_rollback_repairs_it() {
    let (mut world, name) = one_pod(json!({}));
    world.image("missing");
    world.settle();
    let waiting = world.condition("Waiting").unwrap();
    assert_eq!(waiting.reason, "ImagePull");
    assert!(waiting.message.contains(&format!("{name} (web:missing)")), "{}", waiting.message);
    world.image("1");
    world.settle();
    assert!(world.is_ready());
}

fn with_grace() -> (World, String) {
    let (mut world, name) =
        one_pod(json!({"updateStrategy": {"inPlaceUpdateStrategy": {"gracePeriodSeconds": 10}}}));
    world.image("2");
    world.settle();
    (world, name)
}

#[test]
fn a_pod_is_unready_for_the_grace_period_before_its_image_changes() {
    let (mut world, name) = with_grace();
    world.cluster.wait(10);
    world.settle();
    assert_eq!((world.pod(&name).ready_since, world.tags()), (None, vec!["1".into()]));
    world.cluster.wait(1);
    world.settle();
    assert_eq!((world.tags(), world.is_ready()), (vec!["2".into()], true));
}

#[test]
fn a_rollback_in_the_grace_period_restarts_nothing() {
    let (mut world, name) = with_grace();
    world.image("1");
    world.settle();
    assert_eq!((restarts(&world, &name), world.is_ready()), (vec![0], true));
}

#[test]
fn a_second_change_in_the_grace_period_keeps_the_first() {
    let (mut world, name) = with_grace();
    world.cluster.wait(5);
    world.spec(json!({"template": {"metadata": {"labels": {"tier": "gold"}}}}));
    world.settle();
    world.cluster.wait(6);
    world.settle();
    assert_eq!((world.tags(), world.pod(&name).meta.labels.get("tier")), (vec!["2".into()], Some("gold")));
}

#[test]
fn a_stale_image_is_repaired_but_one_that_a_webhook_rewrote_is_left() {
    for (found, expected) in [("web:1", "web:2"), ("mirror/web:2", "mirror/web:2")] {
        let (mut world, name) = one_pod(json!({}));
        world.image("2");
        world.settle();
        world.cluster.edit::<Pod>(&name, |pod| pod["spec"]["containers"][0]["image"] = found.into());
        world.spec(json!({"template": {"metadata": {"labels": {"tier": "gold"}}}}));
        world.settle();
        assert_eq!(&*world.pod(&name).spec.containers[0].image, expected);
    }
}

fn resizable(resources: Value) -> (World, String) {
    let mut world = World::unsettled(1, json!({}));
    world.container("resources", resources);
    world.enable(Gate::InPlaceWorkloadVerticalScaling);
    world.settle();
    let name = world.names().remove(0);
    (world, name)
}

fn cpu(amount: &str) -> Value {
    json!({"requests": {"cpu": amount}})
}

#[test]
fn a_resize_makes_the_pod_unready_only_if_its_policy_restarts() {
    for (policy, is_unready) in [("NotRequired", false), ("RestartContainer", true)] {
        let (mut world, _) = resizable(cpu("1"));
        world.container("resizePolicy", json!([{"resourceName": "cpu", "restartPolicy": policy}]));
        world.settle();
        let name = world.names().remove(0);
        world.container("resources", cpu("2"));
        assert_eq!(roll(&mut world, &name).1, is_unready);
        assert_eq!(world.pod(&name).statuses[0].resources.as_ref().unwrap().requests.cpu, "2".parse().ok());
    }
}

#[test]
fn a_rollback_repairs_a_pod_that_was_resized_just_before_a_crash() {
    let (mut world, name) = resizable(cpu("1"));
    world.container("resources", cpu("2"));
    let update = world.plan_for_pods().actions.remove(0);
    world.cluster.run(&update, 3);
    assert_eq!(world.pod(&name).spec.containers[0].resources.requests.cpu, "2".parse().ok());
    world.container("resources", cpu("1"));
    world.settle();
    assert_eq!(world.pod(&name).spec.containers[0].resources.requests.cpu, "1".parse().ok());
}

#[test]
fn an_infeasible_resize_recreates_the_pod_unless_the_policy_forbids_it() {
    for (policy, is_kept) in [("InPlaceIfPossible", false), ("InPlaceOnly", true)] {
        let (mut world, name) = resizable(cpu("1"));
        world.strategy(json!({"type": policy}));
        world.container("resources", cpu("500"));
        world.settle();
        assert_eq!(world.names() == [name], is_kept);
        assert_eq!(world.waits_for(), is_kept.then_some(WaitReason::ResizePending));
    }
}

/// A pod whose `proxy` container starts before `app`.
fn with_priorities() -> (World, String) {
    let container = |name: &str, priority: i32| {
        let barrier = json!({"name": keys::BARRIER_ENV, "valueFrom": {"configMapKeyRef": {"key": format!("p_{priority}")}}});
        json!({"name": name, "image": "web:1", "env": [barrier], "resources": cpu("1")})
    };
    let (mut world, name) =
        one_pod(json!({"template": {"spec": {"containers": [container("app", 0), container("proxy", 1)]}}}));
    world.enable(Gate::InPlaceWorkloadVerticalScaling);
    world
        .cluster
        .edit::<Set>("web", |set| set["spec"]["template"]["spec"]["containers"][1]["image"] = "web:2".into());
    (world, name)
}

#[test]
fn containers_are_updated_in_the_order_of_their_launch_priority() {
    let (mut world, name) = with_priorities();
    world.image("2");
    world.reconcile();
    let midway = state(&world, &name);
    assert_eq!((&midway.next_container_images["app"], world.tags()), (&"web:2".into(), vec!["1".into()]));
    assert_eq!(midway.pre_check_before_next.unwrap().containers_required_ready, ["proxy"]);
    world.settle();
    let end = state(&world, &name);
    assert_eq!((end.has_next_batch(), end.pre_check_before_next), (false, None));
    assert_eq!(
        end.container_batches_record.iter().map(|batch| batch.containers.concat()).collect::<Vec<_>>(),
        ["proxy", "app"]
    );
}

#[test]
fn a_later_batch_of_only_resources_is_applied() {
    let (mut world, name) = with_priorities();
    world.container("resources", cpu("2"));
    world.settle();
    assert_eq!(
        (world.pod(&name).spec.containers[0].resources.requests.cpu, world.is_ready()),
        ("2".parse().ok(), true)
    );
}

#[test]
fn a_second_update_keeps_the_batches_that_the_first_had_left() {
    let (mut world, name) = with_priorities();
    world.image("2");
    world.reconcile();
    world.spec(json!({"template": {"metadata": {"labels": {"tier": "gold"}}}}));
    world.settle();
    assert_eq!((world.tags(), restarts(&world, &name)), (vec!["2".into()], vec![1, 1]));
}

#[test]
fn adding_or_removing_metadata_that_is_read_as_env_waits_for_the_daemon() {
    let mut world = World::unsettled(1, json!({}));
    world.container(
        "env",
        json!([{"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['mode']"}}}]),
    );
    world.settle();
    let name = world.names().remove(0);
    for mode in [Some("blue"), None] {
        world.spec(json!({"template": {"metadata": {"annotations": {"mode": mode}}}}));
        world.settle();
        assert_eq!((world.waits_for(), world.pod(&name).is_ready()), (Some(WaitReason::NodeDaemon), false));
        let hashes =
            json!({"extractedEnvFromMetadataHash": inplace::env_hash([("MODE", mode.unwrap_or_default())])});
        let report =
            json!({"containers": [{"name": "app", "containerID": "model://app-0", "hashes": hashes}]});
        world.cluster.patch::<Pod>(
            &name,
            json!({"metadata": {"annotations": {keys::RUNTIME_META: report.to_string()}}}),
        );
        world.settle();
        assert!(world.is_ready());
    }
}

#[test]
fn an_unreadable_annotation_blocks_only_its_own_pod() {
    let mut world = World::new(2, json!({}));
    let name = world.names().remove(0);
    world.cluster.patch::<Pod>(&name, json!({"metadata": {"annotations": {keys::UPDATE_GRACE: "{"}}}));
    world.spec(json!({"replicas": 3}));
    let plan = world.plan();
    assert_eq!(plan.waits[0].reason, WaitReason::UnreadableUpdateState);
    assert_eq!(plan.actions.iter().map(|action| action.intent).collect::<Vec<_>>(), [Intent::Create]);
}

fn set_grace(world: &mut World, seconds: u32) {
    world.strategy(json!({"inPlaceUpdateStrategy": {"gracePeriodSeconds": seconds}}));
}

#[test]
fn a_new_grace_period_holds_for_a_pod_that_is_in_it() {
    for (before, after) in [(3600, 20), (5, 20), (3600, 0)] {
        let mut world = World::new(1, json!({}));
        set_grace(&mut world, before);
        world.image("2");
        world.settle();
        set_grace(&mut world, after);
        for (seconds, tag) in [(after.into(), "1"), (1, "2")] {
            world.cluster.wait(seconds);
            world.settle();
            assert_eq!(world.tags(), [tag], "{before} to {after}");
        }
    }
}

#[test]
fn a_recreation_for_cpu_names_the_gate_that_would_avoid_it() {
    let mut world = World::unsettled(1, json!({}));
    world.container("resources", json!({"requests": {"cpu": 1}}));
    world.settle();
    world.container("resources", json!({"requests": {"cpu": 2}}));
    let plan = world.plan_for_pods();
    let mut events = plan.actions.iter().flat_map(|action| &action.events);
    assert!(events.any(|event| event.text.contains("InPlaceWorkloadVerticalScaling")), "{plan:#?}");
}
