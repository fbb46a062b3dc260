//! Jobs and pods as OpenKruise leaves them.

use refit_api::Time;
use refit_cache::Pod;
use serde_json::{Value, json};

use super::fixture::{Fixture, JOB, Job};

fn add_pod(job: &mut Fixture, name: &str, node: &str, status: Value) {
    let owner = json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "BroadcastJob", "name": JOB, "uid": "job-uid", "controller": true,
    });
    let labels = json!({"broadcastjob-name": JOB, "broadcastjob-controller-uid": "job-uid"});
    job.cluster.insert::<Pod>(json!({
        "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "restartPolicy": "OnFailure", "containers": [{"name": "app", "image": "sweep:1"}]},
        "status": status,
    }));
}

#[test]
fn a_half_done_job_keeps_its_pods_and_its_start_and_runs_on_the_other_nodes() {
    let mut job =
        Fixture::new(3, json!({"parallelism": 1, "completionPolicy": {"activeDeadlineSeconds": 600}}));
    let started = job.cluster.now.plus_seconds(-100);
    let status = json!({"phase": "running", "startTime": started, "desired": 3, "active": 1, "succeeded": 1, "failed": 0});
    job.cluster.patch::<Job>(JOB, json!({"status": status}));
    add_pod(&mut job, "sweep-x7k2p", "n1", json!({"phase": "Succeeded"}));
    add_pod(&mut job, "sweep-b4q9d", "n2", json!({"phase": "Running"}));
    let plan = job.plan();
    assert_eq!((plan.actions.len(), plan.look_again), (0, Some(started.plus_seconds(600))));
    job.finish("n2", "Succeeded");
    job.finish("n0", "Succeeded");
    assert_eq!((job.summary().as_str(), job.status().start_time), ("completed 3 0 3 0", Some(started)));
    assert_eq!(job.pod_on("n1").meta.name, "sweep-x7k2p");
}

#[test]
fn two_pods_on_one_node_are_reported_and_both_awaited() {
    let mut job = Fixture::new(1, json!({}));
    add_pod(&mut job, "sweep-aaaaa", "n0", json!({"phase": "Succeeded"}));
    add_pod(&mut job, "sweep-bbbbb", "n0", json!({"phase": "Running"}));
    job.reconcile();
    assert_eq!(
        (job.summary().as_str(), &job.events),
        ("running 1 1 1 0", &vec!["DuplicatePodCreatedOnSameNode"])
    );
}

#[test]
fn a_job_that_openkruise_ended_is_left_alone_until_its_ttl() {
    let mut job = Fixture::new(2, json!({"completionPolicy": {"ttlSecondsAfterFinished": 60}}));
    let now: Time = job.cluster.now;
    let failed = json!({"type": "Failed", "status": "True", "reason": "Failed", "lastProbeTime": now, "lastTransitionTime": now});
    let mut status =
        json!({"phase": "failed", "completionTime": now, "desired": 1, "failed": 1, "conditions": [failed]});
    job.cluster.patch::<Job>(JOB, json!({"status": status}));
    let restarting = json!({"phase": "Running", "containerStatuses": [{"name": "app", "restartCount": 9}]});
    add_pod(&mut job, "sweep-x7k2p", "n0", restarting);
    job.reconcile();
    status["observedGeneration"] = 1.into();
    assert_eq!(job.cluster.json::<Job>(JOB)["status"], status);
    assert!(job.nodes_with_pods() == ["n0"] && job.pod_on("n0").is_active());
    job.cluster.wait(60);
    job.reconcile();
    assert!(job.cluster.view::<Job>(JOB).is_none());
}
