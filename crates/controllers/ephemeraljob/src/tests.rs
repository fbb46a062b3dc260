//! The planner's rules, in a model cluster in which each test plays the kubelet.

use refit_api::WaitReason;
use refit_api::ephemeraljob::{INHERITED_FINALIZER, JOB_ID_ENV, Status};
use refit_api::json::items;
use refit_cache::Pod;
use refit_model::Cluster;
use refit_runtime::{Cause, Failure, Intent, Plan, ReconcileContext, Verb};
use serde_json::{Value, json};

use crate::plan::plan;
use crate::snapshot::{EphemeralJobObject as Job, Snapshot};

struct Fixture(Cluster);

impl Fixture {
    /// Makes the job `debug`, with `spec` merged into its spec, and one pod for each letter, oldest first.
    fn new(pods: &str, spec: Value) -> Self {
        let mut this = Self(Cluster::default());
        pods.chars().for_each(|name| this.add_pod(&name.to_string()));
        let template = json!({"ephemeralContainers": [{"name": "debug", "image": "tools:1"}]});
        let base = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
        this.0.insert::<Job>(json!({"metadata": {"name": "debug", "uid": "job"}, "spec": base}));
        this.edit(json!({"spec": spec}));
        this
    }

    fn add_pod(&mut self, name: &str) {
        let metadata = json!({"name": name, "labels": {"app": "web"}});
        self.0.insert::<Pod>(json!({"metadata": metadata, "spec": {}, "status": {"phase": "Running"}}));
        self.0.wait(1);
    }

    fn edit(&mut self, patch: Value) {
        self.0.patch::<Job>("debug", patch);
    }

    fn plan(&self, failures: &[Failure]) -> Plan {
        let reconcile = ReconcileContext { failures, ..self.0.reconcile_context() };
        plan(&Snapshot { job: &self.0.view::<Job>("debug").unwrap(), pods: self.0.views(), reconcile })
    }

    /// Reconciles until nothing changes, and returns the names of the pods that have ephemeral containers.
    fn settle(&mut self) -> String {
        let is_settled =
            (0..5).any(|_| self.0.view::<Job>("debug").is_none() || !self.0.carry_out(&self.plan(&[])));
        assert!(is_settled, "the planner keeps writing");
        let pods = self.0.views::<Pod>();
        pods.iter()
            .filter(|pod| !pod.spec.ephemeral_containers.is_empty())
            .map(|pod| &*pod.meta.name)
            .collect()
    }

    /// Gives the pod's ephemeral containers these states, and settles.
    fn report(&mut self, pod: &str, states: &[Value]) -> String {
        let containers = items(&self.0.json::<Pod>(pod)["spec"]["ephemeralContainers"]).iter();
        let statuses: Value = containers
            .zip(states)
            .map(|(container, state)| json!({"name": container["name"], "state": state}))
            .collect();
        self.0.patch::<Pod>(pod, json!({"status": {"ephemeralContainerStatuses": statuses}}));
        self.settle()
    }

    fn status(&self) -> Status {
        self.0.view::<Job>("debug").unwrap().status.clone()
    }

    /// Returns the phase, and the counters `match`, `waiting`, `running`, `succeeded` and `failed`.
    fn outline(&self) -> String {
        let Status { phase, matched, waiting, running, succeeded, failed, .. } = self.status();
        format!("{phase} {matched} {waiting} {running} {succeeded} {failed}")
    }

    fn waits(&self) -> Vec<WaitReason> {
        self.status().waiting_for.iter().map(|wait| wait.reason).collect()
    }

    /// Returns the reason of a condition that is true.
    fn reason(&self, kind: &str) -> Option<String> {
        self.status()
            .conditions
            .into_iter()
            .find(|it| it.kind == kind && it.status == "True")
            .map(|it| it.reason)
    }
}

fn exited(code: i64) -> Value {
    json!({"terminated": {"exitCode": code}})
}

fn running() -> Value {
    json!({"running": {}})
}

fn waiting(reason: &str) -> Value {
    json!({"waiting": {"reason": reason}})
}

#[test]
fn a_job_goes_through_its_pods_oldest_first_and_is_deleted_after_its_ttl() {
    let mut job = Fixture::new("ba", json!({"ttlSecondsAfterFinished": 60}));
    assert_eq!((job.settle(), job.outline()), ("b".into(), "Waiting 2 1 0 0 0".into()));
    assert_eq!(job.waits(), [WaitReason::PodActive, WaitReason::Parallelism]);
    assert_eq!((job.report("b", &[running()]), job.outline()), ("b".into(), "Running 2 0 1 0 0".into()));
    assert_eq!(job.report("b", &[exited(0)]), "ab");
    job.report("a", &[exited(0)]);
    assert_eq!((job.outline(), job.waits()), ("Succeeded 2 0 0 2 0".into(), vec![]));
    assert!(["Initialized", "JobSucceeded", "Ready"].iter().all(|kind| job.reason(kind).is_some()));

    job.add_pod("c");
    job.0.wait(58);
    assert_eq!((job.settle(), job.outline()), ("ab".into(), "Succeeded 2 0 0 2 0".into()));
    job.0.wait(1);
    job.settle();
    assert!(job.0.view::<Job>("debug").is_none());
}

#[test]
fn all_containers_arrive_in_one_write_and_carry_the_jobs_uid() {
    let env = json!([{"name": "MODE", "value": "all"}]);
    let containers = json!([{"name": "one", "env": env, "futureField": 1}, {"name": "two"}]);
    let mut job = Fixture::new("a", json!({"template": {"ephemeralContainers": containers}}));
    assert_eq!(job.plan(&[]).actions.iter().flat_map(|action| &action.writes).count(), 1);
    job.settle();
    let mark = json!({"name": JOB_ID_ENV, "value": "job"});
    let expected =
        json!([{"name": "one", "env": [env[0], mark], "futureField": 1}, {"name": "two", "env": [mark]}]);
    assert_eq!(job.0.json::<Pod>("a")["spec"]["ephemeralContainers"], expected);
}

#[test]
fn a_slow_pull_counts_against_parallelism_and_the_last_pod_needs_only_one_free_place() {
    let mut job = Fixture::new("abc", json!({"parallelism": 2}));
    assert_eq!(job.settle(), "ab");
    assert_eq!(job.report("a", &[waiting("ImagePullBackOff")]), "ab");
    assert_eq!(job.status().waiting_for[0].to_string(), "an image cannot be pulled for a (tools:1)");
    job.report("a", &[running()]);
    assert_eq!(job.report("b", &[exited(0)]), "abc");
}

#[test]
fn mixed_results_fail_the_job_once_every_target_has_finished() {
    let mut job = Fixture::new("abcd", json!({"parallelism": 9, "replicas": 9}));
    job.settle();
    job.report("a", &[exited(3)]);
    assert_eq!((job.reason("JobFailed"), job.status().is_finished()), (Some("CreateFailed".into()), false));
    job.report("b", &[waiting("RunContainerError")]);
    job.0.patch::<Pod>("c", json!({"status": {"phase": "Succeeded"}}));
    job.report("d", &[exited(0)]);
    assert_eq!((job.outline(), job.reason("Stalled")), ("Failed 4 0 0 1 3".into(), Some("JobFailed".into())));
    let messages: Vec<_> = job.status().failed_pods.into_iter().map(|pod| pod.message).collect();
    let expected = [
        "container debug exited with 3",
        "container debug: RunContainerError",
        "the pod ended before container debug did",
    ];
    assert_eq!(messages, expected);
}

#[test]
fn a_failed_pod_keeps_its_place_while_another_of_its_containers_runs() {
    let mut job =
        Fixture::new("ab", json!({"template": {"ephemeralContainers": [{"name": "one"}, {"name": "two"}]}}));
    job.settle();
    assert_eq!((job.report("a", &[exited(1), running()]), job.status().failed), ("a".into(), 1));
    assert_eq!(job.report("a", &[exited(1), exited(0)]), "ab");
}

#[test]
fn a_started_pod_stays_a_target_so_that_replicas_is_never_exceeded() {
    let mut job = Fixture::new("ab", json!({"replicas": 1, "parallelism": 5}));
    assert_eq!(job.settle(), "a");
    job.0.patch::<Pod>("a", json!({"metadata": {"labels": null}}));
    job.0.delete::<Pod>("a");
    assert_eq!((job.settle(), job.outline()), ("a".into(), "Waiting 1 1 0 0 0".into()));
    job.0.remove::<Pod>("a");
    assert_eq!(job.settle(), "b");
}

#[test]
fn a_job_without_targets_says_why_and_starts_when_one_appears() {
    let mut job = Fixture::new("abc", json!({}));
    job.0.patch::<Pod>("a", json!({"spec": {"ephemeralContainers": [{"name": "debug"}]}}));
    job.0.patch::<Pod>("b", json!({"status": {"phase": "Failed"}}));
    job.0.delete::<Pod>("c");
    assert_eq!((job.settle(), job.outline()), ("a".into(), "Waiting 0 0 0 0 0".into()));
    assert_eq!(job.waits(), [WaitReason::ContainerNameTaken, WaitReason::NoMatchingPod]);
    job.add_pod("d");
    assert_eq!((job.settle(), job.reason("MatchedEmpty")), ("ad".into(), Some("MatchEmpty".into())));
}

#[test]
fn a_paused_job_counts_but_neither_starts_nor_ends_and_its_deadline_runs_on() {
    let mut job = Fixture::new("ab", json!({"activeDeadlineSeconds": 10}));
    job.settle();
    assert_eq!(job.plan(&[]).look_again, Some(job.0.now.plus_seconds(11)));
    job.edit(json!({"spec": {"paused": true}}));
    job.0.wait(11);
    assert_eq!((job.report("a", &[exited(0)]), job.outline()), ("a".into(), "Paused 2 0 0 1 0".into()));
    job.edit(json!({"spec": {"paused": false}}));
    assert!(job.plan(&[]).needs_live_state);
    assert_eq!((job.settle(), job.outline()), ("a".into(), "Failed 2 0 0 1 0".into()));
    assert_eq!(job.reason("JobFailed").unwrap(), "DeadlineExceeded");
}

#[test]
fn a_pod_that_refuses_takes_no_place_but_one_that_did_not_answer_does() {
    let job = Fixture::new("ab", json!({}));
    let attempts = |cause| -> Vec<_> {
        let plan = job.plan(&[Failure::on_pod(Intent::Create, "a", cause, "no such volume")]);
        assert_eq!(plan.waits[0].reason, WaitReason::WriteRefused);
        plan.actions
            .iter()
            .map(|it| (it.subject.to_string(), matches!(it.writes[0].verb, Verb::DryRun(_))))
            .collect()
    };
    assert_eq!(attempts(Cause::Refused), [("a".to_owned(), true), ("b".to_owned(), false)]);
    assert_eq!(attempts(Cause::NoAnswer), [("a".to_owned(), false)]);
}

#[test]
fn a_job_without_containers_is_in_error_until_it_is_repaired() {
    let mut job = Fixture::new("a", json!({"template": {"ephemeralContainers": []}}));
    assert_eq!((job.settle(), job.status().phase), ("".into(), "Error".into()));
    assert_eq!(
        (job.reason("JobError").unwrap(), job.waits()),
        ("Error".into(), vec![WaitReason::InvalidSpec])
    );
    job.edit(json!({"spec": {"template": {"ephemeralContainers": [{"name": "debug"}]}}}));
    assert_eq!((job.settle(), job.reason("Stalled")), ("a".into(), None));
}

#[test]
fn a_job_that_openkruise_left_half_done_carries_on_and_loses_its_finalizer() {
    let mut job = Fixture::new("ab", json!({}));
    let container = json!({"name": "debug", "env": [{"name": JOB_ID_ENV, "value": "job"}]});
    job.0.patch::<Pod>("a", json!({"spec": {"ephemeralContainers": [container]}}));
    let started = json!(job.0.now.plus_seconds(-100));
    let conditions = json!([{"type": "Initialized", "status": "True", "lastProbeTime": started}]);
    job.edit(json!({
        "metadata": {"finalizers": [INHERITED_FINALIZER, "example.com/own"]},
        "status": {"phase": "Unknown", "startTime": started, "match": 2, "conditions": conditions},
    }));
    assert_eq!(job.report("a", &[running()]), "a");
    assert_eq!(job.0.json::<Job>("debug")["metadata"]["finalizers"], json!(["example.com/own"]));
    job.report("a", &[exited(0)]);
    job.report("b", &[exited(0)]);
    assert_eq!((job.outline(), json!(job.status().start_time)), ("Succeeded 2 0 0 2 0".into(), started));
}

#[test]
fn a_finished_or_deleted_job_starts_nothing_and_loses_its_finalizer_too() {
    let finished = json!({"status": {"phase": "Failed", "match": 7, "failed": 7}});
    for patch in [finished, json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}})] {
        let mut job = Fixture::new("a", json!({}));
        job.edit(json!({"metadata": {"finalizers": [INHERITED_FINALIZER]}}));
        job.edit(patch);
        let before = job.outline();
        assert_eq!((job.settle(), job.outline()), ("".into(), before));
        assert_eq!(job.0.json::<Job>("debug")["metadata"]["finalizers"], json!([]));
    }
}
