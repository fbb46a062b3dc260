use refit_api::images::{MAX_IMAGES, NamespaceFailure, SecretReference};
use refit_cache::Pod;
use serde_json::{Value, json};

use super::fixture::{DELAY_SECONDS, World, yaml};
use crate::plan::job::FINALIZER;
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners::PullJob;

const ON_A: &str = "selector: {names: [a]}";

fn with_job(spec: &str) -> World {
    let mut world = World::new();
    world.add_job("job", spec);
    world
}

#[test]
fn nodes_are_asked_in_order_of_name_and_as_many_at_once_as_parallelism_allows() {
    let mut world = with_job("parallelism: 2");
    assert_eq!((&*world.asked(), world.status("job").active), ("a b", 2));
    world.pull("b");
    assert_eq!(world.asked(), "a b c");
    world.pull("a");
    assert_eq!(world.status("job").completion_time, None);
    world.pull("c");
    let status = world.status("job");
    assert_eq!((status.desired, status.succeeded, status.active), (3, 3, 0));
    assert_eq!(status.completion_time, Some(world.cluster.now));
}

#[test]
fn a_parallelism_of_zero_pauses() {
    let world = with_job("parallelism: 0");
    assert_eq!(world.asked(), "");
    assert!(world.status("job").message.contains("paused"));
}

#[test]
fn nodes_are_selected_by_name_by_label_or_by_their_live_pods() {
    for (selector, expected) in [
        ("selector: {}", "a b c gpu"),
        ("selector: {names: [b, unknown]}", "b"),
        ("selector: {matchLabels: {has: gpu}}", "gpu"),
        ("podSelector: {matchLabels: {app: web}}", "c"),
    ] {
        let mut world = World::new();
        world.add_node("gpu", "has: gpu");
        world.wait(DELAY_SECONDS);
        for (node, app, phase) in [("a", "db", "Running"), ("b", "web", "Failed"), ("c", "web", "Running")] {
            world.cluster.insert::<Pod>(json!({
                "metadata": {"name": node, "labels": {"app": app}},
                "spec": {"nodeName": node},
                "status": {"phase": phase},
            }));
        }
        world.add_job("job", &format!("parallelism: 9, {selector}"));
        assert_eq!(world.asked(), expected);
    }
}

#[test]
fn unknown_nodes_and_an_empty_selection_raise_events() {
    let mut world = World::new();
    world
        .cluster
        .insert::<PullJob>(yaml("metadata: {name: job}, spec: {image: web, selector: {names: [x]}}"));
    let reasons: Vec<_> = world.plan("job").events.iter().map(|event| event.reason).collect();
    assert_eq!(reasons, ["UnknownNodes", "NoTargets"]);
    world.settle();
    assert!(world.status("job").completion_time.is_some());
}

#[test]
fn a_failed_node_is_listed_with_its_cause_and_the_others_go_on() {
    let mut world = with_job("image: 'web:missing'");
    world.pull("a");
    let status = world.status("job");
    assert_eq!((&*world.asked(), status.failed_nodes), ("a b", vec!["a".to_owned()]));
    assert!(status.message.ends_with("on a: not found"), "{}", status.message);
}

#[test]
fn a_pull_that_succeeded_only_for_another_namespace_has_failed() {
    let mut world = with_job(ON_A);
    let failure = NamespaceFailure { namespace: refit_model::NAMESPACE.into(), message: "denied".into() };
    world.answer("a", |entry| entry.failed_namespaces = vec![failure.clone()]);
    assert_eq!(world.status("job").failed, 1);
}

#[test]
fn a_node_without_a_daemon_is_named_and_fails_after_ten_minutes() {
    let mut world = with_job(ON_A);
    assert!(!world.status("job").message.contains("daemon"));
    world.wait(10);
    assert!(world.status("job").message.ends_with("no node daemon has answered on a"));
    world.wait(589);
    assert_eq!(world.status("job").failed, 0);
    world.wait(1);
    assert_eq!(world.status("job").failed_nodes, ["a"]);
}

#[test]
fn the_deadline_fails_every_unfinished_node_for_good() {
    let mut world = with_job("pullPolicy: {timeoutSeconds: 5}, completionPolicy: {activeDeadlineSeconds: 5}");
    world.pull("a");
    assert_eq!(world.plan("job").look_again, Some(world.cluster.now.plus_seconds(5)));
    world.wait(5);
    world.pull("b");
    let status = world.status("job");
    assert_eq!((status.succeeded, status.active), (1, 0));
    assert_eq!(status.failed_nodes, ["b", "c"]);
}

#[test]
fn a_completed_job_and_its_tags_go_after_its_time_to_live() {
    let mut world = with_job(&format!("{ON_A}, completionPolicy: {{ttlSecondsAfterFinished: 60}}"));
    world.pull("a");
    world.wait(59);
    assert_eq!(world.asked(), "a");
    world.wait(1);
    assert!(world.cluster.view::<PullJob>("job").is_none());
    assert_eq!(world.asked(), "");
}

#[test]
fn results_outlast_their_time_to_live_until_the_job_completes() {
    let mut world = with_job("selector: {names: [a, b]}");
    world.pull("a");
    world.answer("b", |entry| entry.completion_time = None);
    world.wait(100_000);
    assert_eq!((world.status("job").succeeded, world.tag("a").version), (1, 0));
    world.pull("b");
    assert_eq!(world.asked(), "b");
}

#[test]
fn a_job_that_never_ends_covers_new_nodes_and_repeats_daily() {
    let mut world = with_job("selector: {matchLabels: {has: gpu}}, completionPolicy: {type: Never}");
    world.add_node("gpu", "has: gpu");
    world.wait(DELAY_SECONDS);
    world.pull("gpu");
    world.wait(23 * 3600);
    assert_eq!((world.status("job").succeeded, world.status("job").completion_time), (1, None));
    world.wait(2 * 3600);
    assert_eq!((world.status("job").active, world.tag("gpu").version), (1, 1));
}

#[test]
fn jobs_that_share_a_tag_get_a_new_pull_with_the_more_generous_limits() {
    let first =
        "pullPolicy: {timeoutSeconds: 5, backoffLimit: 9}, completionPolicy: {activeDeadlineSeconds: 9}";
    let mut world = with_job(&format!("{ON_A}, imagePullPolicy: Always, {first}"));
    world.add_job("second", ON_A);
    let tag = world.tag("a");
    assert_eq!((tag.version, tag.owner_references.len(), &*tag.image_pull_policy), (1, 2, "Always"));
    let policy = tag.pull_policy;
    assert_eq!(
        (policy.timeout_seconds(), policy.backoff_limit(), policy.active_deadline_seconds),
        (600, 9, None)
    );
}

#[test]
fn a_job_inherits_nothing_from_one_that_has_completed() {
    let mut world =
        with_job(&format!("{ON_A}, imagePullPolicy: Always, sandboxConfig: {{labels: {{a: b}}}}"));
    world.pull("a");
    world.add_job("second", &format!("{ON_A}, sandboxConfig: {{labels: {{c: d}}}}"));
    let tag = world.tag("a");
    assert_eq!((tag.owner_references.len(), &*tag.image_pull_policy), (1, "IfNotPresent"));
    assert_eq!(world.status("second").succeeded, 0);
    let image = &world.cluster.json::<NodeTasks>("a")["spec"]["images"]["web"];
    assert_eq!(image["sandboxConfig"]["labels"], json!({"c": "d"}));
}

#[test]
fn a_leftover_result_is_not_taken_for_a_new_job() {
    let mut world = with_job(ON_A);
    world.pull("a");
    world.cluster.delete::<PullJob>("job");
    world.settle();
    world.add_job("job", ON_A);
    assert_eq!((world.tag("a").version, world.status("job").succeeded), (1, 0));
}

#[test]
fn a_full_node_holds_no_other_back() {
    let mut world = World::new();
    let images: Value = (0..MAX_IMAGES).map(|at| (format!("other-{at}"), yaml("tags: [{tag: x}]"))).collect();
    world.cluster.patch::<NodeTasks>("a", json!({"spec": {"images": images}}));
    world.add_job("job", "");
    assert_eq!(world.tag("b").version, 0);
    world.pull("b");
    world.pull("c");
    assert!(world.status("job").message.ends_with("already listed for a"));
}

#[test]
fn a_job_waits_for_its_secrets_and_is_kept_until_their_copies_are_released() {
    let mut world = World::new();
    (world.secrets.awaited, world.has_copies) = (Some("not yet".into()), true);
    world.add_job("job", &format!("{ON_A}, pullSecrets: [login]"));
    assert_eq!(world.asked(), "");

    let copy = SecretReference { namespace: "daemon".into(), name: "login-1".into(), mode: "batch".into() };
    (world.secrets.awaited, world.secrets.references) = (None, vec![copy.clone()]);
    world.settle();
    assert_eq!(world.cluster.view::<NodeTasks>("a").unwrap().image("web").unwrap().pull_secrets, [copy]);

    let is_kept = |world: &World| world.cluster.view::<PullJob>("job").unwrap().meta.has_finalizer(FINALIZER);
    world.pull("a");
    assert!(is_kept(&world));
    world.has_copies = false;
    world.settle();
    assert!(!is_kept(&world));
}

#[test]
fn a_job_for_pods_names_the_nodes_that_are_worth_waiting_for() {
    let mut world = World::new();
    for node in ["a", "b", "c"] {
        let metadata = json!({"name": node, "labels": {"app": "web"}});
        world.cluster.insert::<Pod>(json!({"metadata": metadata, "spec": {"nodeName": node}}));
    }
    world.add_job("job", "podSelector: {matchLabels: {app: web}}");
    let queue = |world: &World| (world.status("job").pulling_nodes.concat(), world.status("job").next_node);
    assert_eq!(queue(&world), ("a".into(), "b".into()));
    world.pull("a");
    assert_eq!(queue(&world), ("b".into(), "c".into()));
    world.wait(10);
    assert_eq!(queue(&world), Default::default(), "no daemon answers on b");
    world.answer("b", |report| (report.phase, report.completion_time) = ("Pulling".into(), None));
    assert_eq!(queue(&world), ("b".into(), "c".into()));
    world.wait(4 * 600);
    assert_eq!(queue(&world), Default::default(), "the daemon on b has died");
}
