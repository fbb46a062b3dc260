//! AdvancedCronJob: runs on the real kubelet, admission, and schedules that OpenKruise left.

use anyhow::ensure;
use refit_api::Time;
use refit_e2e::cluster::REAL_NODE;
use refit_e2e::harness::{Bound, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const SCHEDULES: &str = "advancedcronjobs";
const SCHEDULED_AT: &str = "apps.kruise.io/scheduled-at";
const IMAGES: &str = "imageListPullJobTemplate";

fn schedule(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "AdvancedCronJob", "metadata": {"name": name}, "spec": spec})
}

fn pod(nodes: Nodes) -> Value {
    let container = json!({"name": "task", "image": image("1"), "command": ["echo", "it ran"]});
    json!({"spec": {"restartPolicy": "Never", "nodeSelector": nodes.selector(), "containers": [container]}})
}

/// A schedule of Jobs that never end, since simulated nodes ignore their pods. `changes` is merged into its spec.
fn of_endless_jobs(name: &str, changes: Value) -> Value {
    let mut spec = json!({"schedule": "@yearly", "template": {"jobTemplate": {"spec": {"template": pod(Nodes::Simulated)}}}});
    json_patch::merge(&mut spec, &changes);
    schedule(name, spec)
}

async fn edit(test: &Test, name: &str, spec: Value) {
    test.patch(SCHEDULES, name, json!({"spec": spec})).await;
}

async fn waits_for(test: &Test, name: &str, reason: &str) -> Value {
    let waits = |object: &Value| {
        object.text("/status/waiting/0/reason") == reason
            && object["status"]["observedGeneration"] == object["metadata"]["generation"]
    };
    test.wait_for_object(SCHEDULES, name, &format!("to wait for {reason}"), waits).await
}

async fn has_event(test: &Test, object: &Value, reason: &str) {
    test.wait_until(reason, async || test.events(object).await.iter().any(|event| event["reason"] == reason))
        .await;
}

#[tokio::test]
async fn each_kind_of_child_runs_on_the_real_kubelet_and_its_history_is_pruned() {
    let Some(test) = Test::with_real_node().await else { return };
    test.wait_for_object("nodeimages", REAL_NODE, "to exist", |_| true).await;
    let pods = json!({"template": pod(Nodes::Real)});
    let pulls = json!({"images": [image("1")], "selector": {"names": [REAL_NODE]}});
    let follow = async |kind: &str, field: &str, child: &Value| {
        let resource = &format!("{}s", kind.to_lowercase());
        let template = json!({field: {"metadata": {"labels": {"team": "night"}}, "spec": child}});
        let spec = json!({"schedule": "@every 2s", "concurrencyPolicy": "Forbid", "successfulJobsHistoryLimit": 1, "template": template});
        test.create(schedule(resource, spec)).await;
        let children = async || test.list(resource, "team=night").await;
        let first = test
            .wait_for("a first run", async || {
                children().await.first().cloned().ok_or(anyhow::anyhow!("none"))
            })
            .await;
        // The first child goes only once a second has succeeded.
        test.wait_until_gone(resource, first.name()).await;
        edit(&test, resource, json!({"paused": true})).await;
        waits_for(&test, resource, "JobPaused").await;
        test.wait_for("one finished and recorded child", async || {
            let (status, kept) = (test.get(SCHEDULES, resource).await["status"].take(), children().await);
            ensure!(kept.len() == 1 && status["active"].is_null(), "{status} and {} children", kept.len());
            let (metadata, last) = (&kept[0]["metadata"], &status["lastScheduleTime"]);
            ensure!(
                metadata["annotations"][SCHEDULED_AT] == *last && metadata["finalizers"].is_null(),
                "{metadata}"
            );
            ensure!(kept[0].int("/status/succeeded") == 1 && status["type"] == kind, "{}", kept[0]);
            Ok(())
        })
        .await;
    };
    tokio::join!(
        follow("Job", "jobTemplate", &pods),
        follow("BroadcastJob", "broadcastJobTemplate", &pods),
        follow("ImageListPullJob", IMAGES, &pulls),
    );
    let job = format!("job/{}", test.list("jobs", "").await[0].name());
    assert_eq!(test.kubectl(&["logs", &job]).await.trim(), "it ran");

    // v1alpha1 has no image template, and an edit through it loses none.
    let alpha = "advancedcronjobs.v1alpha1.apps.kruise.io";
    test.patch(alpha, "imagelistpulljobs", json!({"spec": {"failedJobsHistoryLimit": 2}})).await;
    assert_eq!(
        test.get(SCHEDULES, "imagelistpulljobs").await["spec"]["template"][IMAGES]["spec"]["images"],
        pulls["images"]
    );
}

#[tokio::test]
async fn what_can_never_run_and_authors_without_the_right_are_refused() {
    let test = Test::new().await;
    let in_job = |spec: Value| json!({"template": {"jobTemplate": {"spec": spec}}});
    let mut bad_pod = pod(Nodes::Simulated);
    bad_pod["spec"]["containers"][0]["name"] = json!("Not A Name");
    let broadcast =
        json!({"template": {"jobTemplate": null, "broadcastJobTemplate": {"spec": {"template": bad_pod}}}});
    for (name, changes, expected) in [
        ("web", json!({"schedule": "0 0 30 2 *"}), "spec.schedule: would never run"),
        ("web", json!({"timeZone": "Local"}), "spec.timeZone: \"Local\" is not an IANA time zone"),
        (&"a".repeat(53), json!({}), "metadata.name: must have at most 52"),
        ("web", in_job(json!({"backoffLimit": -1})), "spec.template.jobTemplate.spec.backoffLimit: "),
        (
            "web",
            in_job(json!({"template": {"spec": {"restartPolicy": null}}})),
            "jobTemplate.spec.template.spec.restartPolicy: ",
        ),
        ("web", broadcast, "spec.template.broadcastJobTemplate.spec.template.spec.containers[0].name: "),
    ] {
        let refusal = test.try_create(of_endless_jobs(name, changes)).await.unwrap_err();
        assert!(refusal.code == 422 && refusal.message.contains(expected), "{refusal}");
    }
    let misspelt = test.try_create(of_endless_jobs("web", in_job(json!({"backofLimit": 1})))).await.unwrap();
    assert!(
        misspelt.warnings.concat().contains("spec.template.jobTemplate.spec.backofLimit"),
        "{:?}",
        misspelt.warnings
    );
    test.apply_all(include_str!("../../../examples/advancedcronjob.yaml")).await;

    let rule =
        json!({"apiGroups": ["apps.kruise.io"], "resources": [SCHEDULES], "verbs": ["create", "patch"]});
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": test.namespace}, "rules": [rule]});
    test.create(role).await;
    let user = test.user_with_role(&test.namespace, Bound::InNamespace).await;
    let patch = async |patch: Value| user.try_patch(SCHEDULES, "web", patch).await;
    patch(json!({"metadata": {"labels": {"a": "b"}}})).await.unwrap();
    patch(json!({"spec": {"paused": true}})).await.unwrap();
    for refused in [
        user.try_create(of_endless_jobs("mine", json!({}))).await,
        patch(json!({"spec": {"paused": false}})).await,
        patch(json!({"spec": in_job(json!({"backoffLimit": 1}))})).await,
    ] {
        let refusal = refused.unwrap_err();
        assert!(refusal.message.contains("may not create jobs.batch in the namespace"), "{refusal}");
    }
    let editor = test.user_with_role("edit", Bound::InNamespace).await;
    editor.try_create(of_endless_jobs("mine", json!({}))).await.unwrap();
}

#[tokio::test]
async fn a_schedule_that_openkruise_left_silenced_and_half_done_carries_on() {
    let test = Test::new().await;
    let spec = json!({"schedule": "@every 1h", "concurrencyPolicy": "Forbid", "paused": true});
    let web = test.create(of_endless_jobs("web", spec)).await;
    // OpenKruise created this Job 200 runs ago, and never recorded it.
    let created = Time::parse(web.text("/metadata/creationTimestamp")).unwrap();
    let (then, due) = (created.plus_seconds(-200 * 3600 - 60), created.plus_seconds(-60));
    let [old, new] = [then, due].map(|time| format!("web-{}", time.millis() / 1000));
    let owner = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "AdvancedCronJob", "name": "web", "uid": web.uid(), "controller": true});
    test.create(json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": old, "annotations": {SCHEDULED_AT: then}, "ownerReferences": [owner]},
        "spec": {"template": pod(Nodes::Simulated)},
    }))
    .await;
    let lists = |name: &str, last: Time, object: &Value| {
        object.text("/status/active/0/name") == name && object["status"]["lastScheduleTime"] == json!(last)
    };
    test.wait_for_object(SCHEDULES, "web", "to record the Job", |web| lists(&old, then, web)).await;

    edit(&test, "web", json!({"paused": false})).await;
    let held = waits_for(&test, "web", "EarlierRun").await;
    assert_eq!(
        [held.text("/status/waiting/0/subjects/0/name"), held.text("/status/nextScheduleTime")],
        [&old, &due.to_string()]
    );

    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"count/jobs.batch": 0}}});
    test.create(quota).await;
    // Admission reads quotas from a cache, which trails their status.
    let jobs = format!("{}?dryRun=All", test.path("jobs").await);
    let trial = json!({"metadata": {"name": "trial"}, "spec": {"template": pod(Nodes::Simulated)}});
    let is_in_force =
        async || test.api.post(&jobs, &trial).await.is_err_and(|it| it.message.contains("exceeded quota"));
    test.wait_until("the quota to be in force", is_in_force).await;
    edit(&test, "web", json!({"concurrencyPolicy": "Replace"})).await;
    let refused = waits_for(&test, "web", "WriteRefused").await;
    assert!(
        !refused.is_ready() && refused.text("/status/waiting/0/subjects/0/detail").contains("exceeded quota")
    );
    has_event(&test, &web, "FailedCreate").await;
    test.wait_until_gone("jobs", &old).await;

    test.delete("resourcequotas", "none").await;
    test.wait_for_object(SCHEDULES, "web", "to start the latest run", |web| {
        lists(&new, due, web) && web.is_ready()
    })
    .await;
    has_event(&test, &web, "MissedSchedule").await;

    test.delete("jobs", &new).await;
    let idle = test.wait_for_object(SCHEDULES, "web", "to have no child", |web| lists("", due, web)).await;
    assert_eq!(idle["status"]["nextScheduleTime"], json!(due.plus_seconds(3600)));
    assert!(test.list("jobs", "").await.is_empty());
}
