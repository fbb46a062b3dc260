//! Failures, pauses, deadlines, and the end of a job.

use refit_cache::Pod;
use serde_json::{Value, json};

use super::fixture::{Fixture, JOB, Job};

fn on_failure(policy: &str) -> Value {
    json!({"failurePolicy": {"type": policy}})
}

fn restart(job: &mut Fixture, node: &str, restarts: u32, init_restarts: u32) {
    job.cluster.edit::<Pod>(&job.pod_on(node).meta.name, |pod| {
        pod["status"]["containerStatuses"][0]["restartCount"] = restarts.into();
        pod["status"]["initContainerStatuses"] = json!([{"name": "init", "restartCount": init_restarts}]);
    });
    job.settle();
}

#[test]
fn a_complete_job_keeps_its_status_and_goes_after_its_ttl() {
    let mut job = Fixture::started(2, json!({"completionPolicy": {"ttlSecondsAfterFinished": 30}}));
    assert_eq!(job.true_conditions(), ["Waiting PodActive"]);
    job.finish("n0", "Succeeded");
    job.finish("n1", "Succeeded");
    assert_eq!(job.summary(), "completed 2 0 2 0");
    assert_eq!(job.true_conditions(), ["Complete Complete", "Ready Complete"]);
    let status = job.status();
    job.add_node("n2");
    job.cluster.remove::<Pod>(&job.pod_on("n0").meta.name);
    job.cluster.wait(29);
    job.settle();
    assert_eq!(
        (job.status(), job.nodes_with_pods(), &job.events),
        (status, vec!["n1".into()], &vec!["JobComplete"])
    );
    assert_eq!(job.plan().look_again, Some(job.cluster.now.plus_seconds(1)));
    job.cluster.wait(1);
    job.settle();
    assert!(job.cluster.view::<Job>(JOB).is_none());
}

#[test]
fn fail_fast_records_the_failure_before_it_stops_the_active_pods() {
    let mut job = Fixture::started(4, json!({"parallelism": 3}));
    job.cluster.patch::<Pod>(&job.pod_on("n1").meta.name, json!({"status": {"phase": "Succeeded"}}));
    job.cluster.patch::<Pod>(&job.pod_on("n2").meta.name, json!({"status": {"phase": "Failed"}}));
    job.cluster.carry_out(&job.plan());
    assert_eq!(job.summary(), "failed 4 0 1 2");
    assert!(job.pod_on("n0").is_active());
    job.settle();
    assert_eq!(job.nodes_with_pods(), ["n1", "n2"]);
    assert_eq!(job.failed_nodes(), ["n2 PodFailed", "n0 Stopped"]);
    assert_eq!(job.true_conditions(), ["Failed Failed", "Stalled PodFailed"]);
}

#[test]
fn continue_completes_with_failed_pods_and_replaces_none() {
    let mut job = Fixture::started(2, on_failure("Continue"));
    job.finish("n0", "Failed");
    assert_eq!((job.summary(), job.failed_nodes()), ("running 2 1 0 1".into(), vec!["n0 PodFailed".into()]));
    job.finish("n1", "Succeeded");
    assert_eq!(job.summary(), "completed 2 0 1 1");
}

#[test]
fn pause_holds_the_job_until_the_failed_pod_is_deleted_and_says_so_once() {
    let mut job = Fixture::started(3, json!({"parallelism": 2, "failurePolicy": {"type": "Pause"}}));
    job.finish("n0", "Failed");
    job.finish("n1", "Succeeded");
    assert_eq!((job.summary().as_str(), job.waits()), ("paused 3 0 1 1", vec!["PausedByFailure"]));
    assert!(job.cluster.json::<Job>(JOB)["spec"]["paused"].is_null());
    job.cluster.delete::<Pod>(&job.pod_on("n0").meta.name);
    job.settle();
    assert_eq!((job.summary().as_str(), &job.events), ("running 3 2 1 0", &vec!["Paused", "Continue"]));
}

#[test]
fn a_pod_past_the_restart_limit_has_failed_and_is_stopped_when_the_job_ends() {
    let spec = json!({
        "failurePolicy": {"type": "Continue", "restartLimit": 2},
        "template": {"spec": {"restartPolicy": "OnFailure"}},
    });
    let mut job = Fixture::started(2, spec);
    restart(&mut job, "n0", 1, 1);
    assert_eq!(job.summary(), "running 2 2 0 0");
    restart(&mut job, "n0", 2, 1);
    assert_eq!(job.summary(), "running 2 1 0 1");
    job.finish("n1", "Succeeded");
    assert_eq!(
        (job.summary(), job.failed_nodes()),
        ("completed 2 0 1 1".into(), vec!["n0 RestartLimit".into()])
    );
    assert_eq!(job.nodes_with_pods(), ["n1"]);
}

#[test]
fn the_restart_limit_is_zero_by_default_and_follows_the_pods_own_policy() {
    for (pods, templates, summary) in
        [("OnFailure", "Never", "failed 1 0 0 1"), ("Never", "OnFailure", "running 1 1 0 0")]
    {
        let mut job = Fixture::started(1, json!({"template": {"spec": {"restartPolicy": pods}}}));
        job.edit(json!({"template": {"spec": {"restartPolicy": templates}}}));
        restart(&mut job, "n0", 0, 1);
        assert_eq!(job.summary(), summary);
    }
}

#[test]
fn a_paused_job_only_counts_while_its_deadline_runs_on() {
    let mut job =
        Fixture::started(3, json!({"parallelism": 2, "completionPolicy": {"activeDeadlineSeconds": 60}}));
    let deadline = job.cluster.now.plus_seconds(60);
    job.cluster.wait(10);
    assert_eq!(job.plan().look_again, Some(deadline));
    job.edit(json!({"paused": true}));
    job.cluster.wait(100);
    job.finish("n0", "Succeeded");
    assert_eq!((job.summary().as_str(), job.waits()[0]), ("paused 3 1 1 0", "JobPaused"));
    job.edit(json!({"paused": false}));
    assert!(job.plan().needs_live_state);
    job.settle();
    assert_eq!((job.summary().as_str(), &job.events), ("failed 3 0 1 1", &vec!["DeadlineExceeded"]));
    assert_eq!(job.nodes_with_pods(), ["n0"]);
}

#[test]
fn a_job_that_never_completes_serves_new_nodes_until_fail_fast_ends_it() {
    let mut job = Fixture::started(1, json!({"completionPolicy": {"type": "Never"}}));
    job.finish("n0", "Succeeded");
    assert_eq!(
        (job.summary(), job.true_conditions()),
        ("running 1 0 1 0".into(), vec!["Ready AllNodesServed".into()])
    );
    job.add_node("n1");
    job.settle();
    job.finish("n1", "Failed");
    job.add_node("n2");
    job.cluster.remove::<Pod>(&job.pod_on("n1").meta.name);
    job.settle();
    assert_eq!((job.summary(), job.nodes_with_pods()), ("failed 2 0 1 1".into(), vec!["n0".into()]));
}

#[test]
fn the_list_of_failed_nodes_is_bounded() {
    let mut job = Fixture::new(150, json!({"completionPolicy": {"activeDeadlineSeconds": 1}}));
    job.reconcile();
    job.cluster.wait(1);
    job.reconcile();
    assert_eq!((job.status().failed, job.failed_nodes().len()), (150, 100));
}
