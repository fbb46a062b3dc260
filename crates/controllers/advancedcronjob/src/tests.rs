//! The rules of the planner.

use refit_api::advancedcronjob::{ChildKind, SCHEDULED_AT, Status};
use refit_api::broadcastjob::BroadcastJob;
use refit_api::images::ImageListPullJob;
use refit_api::{Time, WaitReason};
use refit_cache::{Custom, View};
use refit_runtime::{Cause, Failure, Intent, Plan, ReconcileContext, Verb};
use serde_json::{Value, json};

use crate::child::{self, ChildView, NativeJob, RunEnd};
use crate::hold::UNRECORDED;
use crate::plan::plan;
use crate::snapshot::{CronJob, Snapshot};

const CREATED: Time = Time::from_seconds(1_800_000_000);

fn minute(minute: i64) -> Time {
    CREATED.plus_seconds(60 * minute)
}

fn name(at: i64) -> String {
    format!("web-{}", minute(at).millis() / 1000)
}

/// A schedule that runs every minute, with its Jobs.
struct Fixture {
    cron_job: Value,
    jobs: Vec<Value>,
    failures: Vec<Failure>,
    unserved: Option<String>,
}

impl Fixture {
    fn new(spec: Value) -> Self {
        let metadata = json!({"namespace": "shop", "name": "web", "uid": "u", "generation": 1, "creationTimestamp": CREATED});
        let template = json!({"jobTemplate": {"spec": {"template": {}}}});
        let mut cron_job =
            json!({"metadata": metadata, "spec": {"schedule": "* * * * *", "template": template}});
        json_patch::merge(&mut cron_job["spec"], &spec);
        Fixture { cron_job, jobs: Vec::new(), failures: Vec::new(), unserved: None }
    }

    fn recorded(mut self, at: i64) -> Self {
        self.cron_job["status"]["lastScheduleTime"] = json!(minute(at));
        self
    }

    /// Adds a Job as OpenKruise leaves it, with this true condition.
    fn job(mut self, at: i64, condition: &str) -> Self {
        let owner = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "AdvancedCronJob", "name": "web", "uid": "u", "controller": true});
        self.jobs.push(json!({
            "metadata": {
                "namespace": "shop", "name": name(at), "uid": format!("job-{at}"), "ownerReferences": [owner],
                "creationTimestamp": minute(at), "annotations": {SCHEDULED_AT: minute(at)},
            },
            "status": {"startTime": minute(at), "conditions": [{"type": condition, "status": "True"}]},
        }));
        self
    }

    /// Changes the metadata of the Job that was added last.
    fn with(mut self, metadata: Value) -> Self {
        json_patch::merge(&mut self.jobs.last_mut().unwrap()["metadata"], &metadata);
        self
    }

    fn held(self) -> Self {
        self.with(json!({"finalizers": ["example.com/audit", UNRECORDED]}))
    }

    fn plan(&self, now: Time) -> Plan {
        let cron_job = CronJob::decode(&self.cron_job.to_string()).unwrap();
        let runs = self.jobs.iter().map(|job| NativeJob::decode(&job.to_string()).unwrap().run());
        plan(&Snapshot {
            runs: runs.filter(|run| run.meta.is_controlled_by(&cron_job.meta)).collect(),
            cron_job: &cron_job,
            exists: &|name| self.jobs.iter().any(|job| job["metadata"]["name"] == name),
            unserved: self.unserved.clone(),
            reconcile: ReconcileContext { now, failures: &self.failures, ..ReconcileContext::default() },
        })
    }
}

/// Lists the writes to children, each with the minute of its child.
fn writes(plan: &Plan) -> Vec<String> {
    let writes = plan.actions.iter().flat_map(|action| &action.writes);
    let describe = |write: &refit_runtime::Write| {
        let verb = match write.verb {
            Verb::Create(_) => "create",
            Verb::Delete => "delete",
            _ => "release",
        };
        let second: i64 = write.target.key.name.trim_start_matches("web-").parse().unwrap();
        format!("{verb} {}", (second - CREATED.millis() / 1000) as f64 / 60.0)
    };
    writes.map(describe).collect()
}

fn status(plan: &Plan) -> Status {
    let Verb::ReplaceStatus(status) = &plan.status.as_ref().unwrap().write.verb else { unreachable!() };
    serde_json::from_value(status.clone()).unwrap()
}

fn events(plan: &Plan) -> Vec<&str> {
    let of_actions = plan.actions.iter().flat_map(|action| &action.events);
    plan.events.iter().chain(of_actions).map(|event| event.reason).collect()
}

fn conditions(plan: &Plan) -> Vec<String> {
    status(plan).conditions.iter().map(|it| format!("{}={} {}", it.kind, it.status, it.reason)).collect()
}

const NOTHING: [&str; 0] = [];

#[test]
fn an_idle_schedule_writes_its_status_once_and_sleeps_until_its_time() {
    let mut fixture = Fixture::new(json!({}));
    let first = fixture.plan(minute(1).plus_millis(-1));
    assert_eq!(writes(&first), NOTHING);
    assert_eq!(conditions(&first), ["Ready=True Scheduled", "Waiting=False NotWaiting"]);
    let written = status(&first);
    assert_eq!((&*written.child_kind, written.next_schedule_time), ("Job", Some(minute(1))));
    fixture.cron_job["status"] = json!(written);
    assert_eq!(
        fixture.plan(CREATED.plus_seconds(5)),
        Plan { look_again: Some(minute(1)), ..Plan::default() }
    );
    assert_eq!(fixture.plan(minute(1)).status, None, "a run needs no write before its creation");
    let check = minute(10).plus_seconds(-30);
    let looks = [CREATED, minute(7), check]
        .map(|now| Fixture::new(json!({"schedule": "@yearly"})).plan(now).look_again);
    assert_eq!(looks, [check, check, check.plus_seconds(600)].map(Some));
}

#[test]
fn a_child_of_any_kind_gets_its_template_its_name_and_its_owner() {
    for kind in ChildKind::ALL {
        let metadata = json!({"name": "ignored", "labels": {"team": "a"}, "annotations": {"note": "b"}});
        let mut fixture = Fixture::new(json!({}));
        fixture.cron_job["spec"]["template"] =
            json!({kind.field(): {"metadata": metadata, "spec": {"novelty": 1}}});
        let plan = fixture.plan(minute(1));
        let Verb::Create(child) = &plan.actions[0].writes[0].verb else { panic!("{plan:?}") };
        let owner = json!({
            "apiVersion": "apps.kruise.io/v1beta1", "kind": "AdvancedCronJob", "name": "web", "uid": "u",
            "controller": true, "blockOwnerDeletion": true,
        });
        let expected = json!({
            "apiVersion": child::resource(kind).api_version(),
            "kind": format!("{kind:?}"),
            "metadata": {
                "namespace": "shop", "name": "web-1800000060", "ownerReferences": [owner], "finalizers": [UNRECORDED],
                "labels": {"team": "a"}, "annotations": {"note": "b", SCHEDULED_AT: "2027-01-15T08:01:00Z"},
            },
            "spec": {"novelty": 1},
        });
        assert_eq!(serde_json::from_str::<Value>(child).unwrap(), expected);
        assert_eq!(events(&plan), ["SuccessfulCreate"]);
    }
}

#[test]
fn a_child_is_recorded_then_released_and_only_then_pruned() {
    let keeps_none = || Fixture::new(json!({"successfulJobsHistoryLimit": 0}));
    for unrecorded in [keeps_none().job(1, "Complete").held(), keeps_none().job(1, "Complete")] {
        let plan = unrecorded.plan(minute(1));
        assert_eq!(writes(&plan), NOTHING);
        assert_eq!(status(&plan).last_schedule_time, Some(minute(1)));
        assert!(plan.status.unwrap().is_urgent);
    }
    let release = keeps_none().recorded(1).job(1, "Complete").held().plan(minute(1));
    let path = "/metadata/finalizers/1";
    let operations =
        vec![json!({"op": "test", "path": path, "value": UNRECORDED}), json!({"op": "remove", "path": path})];
    assert_eq!(
        (release.actions.len(), &release.actions[0].writes[0].verb),
        (1, &Verb::JsonPatch(operations))
    );
    assert_eq!(writes(&keeps_none().recorded(1).job(1, "Complete").plan(minute(1))), ["delete 1"]);
}

#[test]
fn a_run_whose_child_has_gone_does_not_start_again_even_if_the_clock_goes_back() {
    for now in [minute(5), minute(5).plus_seconds(59), minute(3), minute(-9)] {
        let plan = Fixture::new(json!({})).job(2, "Complete").recorded(5).plan(now);
        assert_eq!(writes(&plan), NOTHING);
        let status = status(&plan);
        assert_eq!(
            [status.last_schedule_time, status.next_schedule_time],
            [Some(minute(5)), Some(minute(6))]
        );
    }
}

#[test]
fn after_any_number_of_missed_runs_the_latest_starts() {
    for missed in [2, 101, 50_000_000] {
        let plan = Fixture::new(json!({})).plan(minute(missed).plus_seconds(30));
        assert_eq!(writes(&plan), [format!("create {missed}")]);
        assert_eq!(events(&plan), ["MissedSchedule", "SuccessfulCreate"]);
    }
}

#[test]
fn a_run_that_is_past_its_deadline_is_skipped_and_the_next_one_starts() {
    for schedule in ["* * * * *", "@every 1m"] {
        let fixture = Fixture::new(json!({"schedule": schedule, "startingDeadlineSeconds": 10}));
        assert_eq!(writes(&fixture.plan(minute(1).plus_millis(9999))), ["create 1"]);
        let late = fixture.plan(minute(1).plus_seconds(10));
        assert_eq!(
            (writes(&late).len(), events(&late), late.look_again),
            (0, vec!["MissedSchedule"], Some(minute(2)))
        );
        assert_eq!(writes(&fixture.plan(minute(2))), ["create 2"]);
    }
}

#[test]
fn the_concurrency_policy_decides_about_unfinished_runs() {
    let under = |policy| {
        let fixture = Fixture::new(json!({"concurrencyPolicy": policy})).recorded(2);
        fixture.job(1, "Failed").job(2, "Suspended").plan(minute(3))
    };
    assert_eq!(writes(&under("Allow")), ["create 3"]);
    let replace = under("Replace");
    assert_eq!((replace.actions.len(), writes(&replace)), (1, vec!["delete 2".into(), "create 3".into()]));
    let forbid = under("Forbid");
    assert_eq!(writes(&forbid), NOTHING);
    assert_eq!(conditions(&forbid), ["Ready=True Scheduled", "Waiting=True EarlierRun"]);
    let status = status(&forbid);
    assert_eq!([&status.waiting[0].subjects[0].name, &status.active[0].name], [&name(2); 2]);
    assert_eq!((status.active.len(), status.next_schedule_time), (1, Some(minute(3))));

    let ended = Fixture::new(json!({"concurrencyPolicy": "Forbid"})).recorded(2).job(2, "Complete");
    assert_eq!(writes(&ended.plan(minute(3).plus_seconds(40))), ["create 3"]);
}

#[test]
fn each_history_keeps_its_latest_also_during_a_pause() {
    let mut fixture = Fixture::new(json!({"paused": true})).recorded(8).job(1, "Suspended");
    for (at, condition) in (2..).zip(["Complete", "Complete", "Failed", "Complete", "Failed", "Complete"]) {
        fixture = fixture.job(at, condition);
    }
    // The start decides which is oldest, and a child that is going already takes no place.
    fixture.jobs[1]["status"]["startTime"] = json!(minute(9));
    let plan = fixture.job(8, "Complete").with(json!({"deletionTimestamp": minute(9)})).plan(minute(20));
    assert_eq!(writes(&plan), ["delete 3", "delete 4"]);
    assert_eq!(conditions(&plan), ["Ready=True Paused", "Waiting=True JobPaused"]);
    assert_eq!((status(&plan).next_schedule_time, plan.look_again), (None, None));
}

#[test]
fn an_object_that_has_the_runs_name_means_that_it_has_started() {
    let fixture = Fixture::new(json!({"concurrencyPolicy": "Replace"})).job(1, "Suspended");
    let plan = fixture.job(2, "Suspended").with(json!({"ownerReferences": null})).plan(minute(2));
    assert_eq!((writes(&plan).len(), events(&plan)), (0, vec!["AlreadyStarted"]));
    assert_eq!(status(&plan).last_schedule_time, Some(minute(2)));
}

#[test]
fn a_paused_schedule_wakes_to_record_a_run_from_before_the_clock_was_set_back() {
    let fixture = Fixture::new(json!({"paused": true})).recorded(1).job(3, "Complete").held();
    let fixture = fixture.with(json!({"creationTimestamp": minute(2)}));
    assert_eq!(fixture.plan(minute(2)).look_again, Some(minute(3)));
    assert_eq!(status(&fixture.plan(minute(3))).last_schedule_time, Some(minute(3)));
}

#[test]
fn a_child_that_claims_a_future_time_does_not_silence_the_schedule() {
    let forged = json!({"annotations": {SCHEDULED_AT: "2999-01-01T00:00:00Z"}});
    let plan = Fixture::new(json!({})).recorded(1).job(1, "Complete").with(forged).plan(minute(2));
    assert_eq!(writes(&plan), ["create 2"]);
}

#[test]
fn a_refused_creation_is_published_and_tried_again() {
    let failure = Failure::on_pod(Intent::Create, &name(1), Cause::Refused, "exceeded quota");
    let plan = Fixture { failures: vec![failure], ..Fixture::new(json!({})) }.plan(minute(1));
    assert_eq!(writes(&plan), ["create 1"]);
    assert_eq!(conditions(&plan), ["Ready=False WriteRefused", "Waiting=True WriteRefused"]);
    assert_eq!(
        (&*status(&plan).waiting[0].subjects[0].detail, status(&plan).last_schedule_time),
        ("exceeded quota", None)
    );
}

#[test]
fn a_schedule_that_cannot_run_says_why_and_still_frees_its_children() {
    for (fixture, path) in [
        (Fixture::new(json!({"schedule": "0 0 30 2 *"})), "spec.schedule"),
        (Fixture::new(json!({"timeZone": "Mars/Olympus"})), "spec.timeZone"),
        (Fixture::new(json!({"failedJobsHistoryLimit": -1})), "spec.failedJobsHistoryLimit"),
        (
            Fixture { unserved: Some("needs a gate".into()), ..Fixture::new(json!({})) },
            "spec.template.jobTemplate",
        ),
    ] {
        let plan = fixture.recorded(1).job(1, "Suspended").held().plan(minute(5));
        assert_eq!(
            (writes(&plan), plan.waits[0].reason),
            (vec!["release 1".into()], WaitReason::InvalidSpec)
        );
        assert!(plan.waits[0].subjects[0].detail.starts_with(path), "{:?}", plan.waits);
        assert_eq!(conditions(&plan)[1], "Stalled=True InvalidSpec");
    }
}

#[test]
fn a_schedule_that_is_being_deleted_only_frees_its_children() {
    let mut fixture = Fixture::new(json!({})).job(1, "Suspended").held();
    fixture.cron_job["metadata"]["deletionTimestamp"] = json!(minute(1));
    assert_eq!(writes(&fixture.plan(minute(5))), ["release 1"]);
}

#[test]
fn refits_own_kinds_end_by_their_own_signs() {
    fn end<V: ChildView>(status: Value) -> Option<RunEnd> {
        V::decode(&json!({"metadata": {}, "status": status}).to_string()).unwrap().end()
    }
    let broadcast =
        |kind, status| end::<Custom<BroadcastJob>>(json!({"conditions": [{"type": kind, "status": status}]}));
    let expected = [Some(RunEnd::Succeeded), Some(RunEnd::Failed), None];
    assert_eq!(
        [broadcast("Complete", "True"), broadcast("Failed", "True"), broadcast("Failed", "False")],
        expected
    );
    let pulls = |completed: Option<Time>, succeeded| {
        end::<Custom<ImageListPullJob>>(
            json!({"completionTime": completed, "desired": 2, "succeeded": succeeded}),
        )
    };
    assert_eq!([pulls(Some(CREATED), 2), pulls(Some(CREATED), 1), pulls(None, 2)], expected);
}
