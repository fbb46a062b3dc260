//! What a release stored opens whole in every later one, and upgrading Refit restarts no pod.
//!
//! `e2e/tests/releases/README.md` says how the stored objects were captured.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use refit_e2e::harness::{History, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const RELEASE: &str = include_str!("../releases/69fa06e.json");
const NAMESPACE: &str = "shop";
const REQUESTS: &str = "containerrecreaterequests";

/// By the label `app`: how many containers are still to restart, and how many pods are still to be replaced.
const DUE: [(&str, i64, usize); 13] = [
    // A DaemonSet updates three pods in place, up to a partition of 1.
    ("agent", 2, 0),
    // An `OnDelete` CloneSet was written through v1beta1. A request is stopping its container.
    ("beta", 1, 0),
    // A CloneSet has reached its partition.
    ("canary", 0, 0),
    // A VolumeResize has deleted this native StatefulSet, which exists only in the journal.
    ("db", 0, 0),
    // A CloneSet has one of three pods in the grace period, and a partition of 1.
    ("grace", 2, 0),
    // A hot upgrade has started the new slot of a sidecar, and has yet to empty the old one.
    ("hot", 2, 0),
    // A SidecarSet upgrades three pods, up to a partition of 1.
    ("meshed", 2, 0),
    // A StatefulSet that was written through v1alpha1 updates both its pods in place.
    ("queue", 2, 0),
    // A CloneSet's template was set back, in a release that then kept the canary.
    ("reverted", 0, 0),
    // A UnitedDeployment of StatefulSets is at rest.
    ("shards", 0, 0),
    // A StatefulSet with a reserved ordinal recreates three pods, up to a partition of 1. One is terminating.
    ("store", 0, 2),
    // A CloneSet has a spread and a budget. A request has made one pod unready, to restart it.
    ("web", 1, 0),
    // A UnitedDeployment updates one subset of two pods in place, and holds the other at a partition.
    ("zones", 2, 0),
];

/// The kinds that roll pods out, and report it in the condition `Ready`.
const ROLLOUTS: [&str; 5] = ["CloneSet", "StatefulSet", "DaemonSet", "SidecarSet", "UnitedDeployment"];

/// Replaces each run of `length` bytes that begins with `prefix`.
fn replace_runs(text: &str, prefix: &str, length: usize, replace: impl Fn(&str) -> String) -> String {
    let (mut replaced, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(prefix) {
        replaced += &rest[..start];
        replaced += &replace(&rest[start..start + length]);
        rest = &rest[start + length..];
    }
    replaced + rest
}

/// The objects with their keys in etcd. Every time is moved as if the capture had just been made, so that grace
/// periods and deadlines stand where they stood. Annotations hold times too, some in milliseconds since 1970.
fn stored_objects() -> Vec<(String, Value)> {
    let release: Value = serde_json::from_str(RELEASE).unwrap();
    let captured: Timestamp = release.text("/capturedAt").parse().unwrap();
    let age = Timestamp::now().as_second() - captured.as_second();
    let (day, milliseconds) = (captured.strftime("%FT").to_string(), captured.as_millisecond().to_string());
    let text = replace_runs(&release["objects"].to_string(), &day, "2026-01-01T00:00:00".len(), |time| {
        let time: Timestamp = format!("{time}Z").parse().unwrap();
        (time + SignedDuration::from_secs(age)).strftime("%FT%T").to_string()
    });
    let text = replace_runs(&text, &format!(":{}", &milliseconds[..6]), 1 + milliseconds.len(), |time| {
        format!(":{}", time[1..].parse::<i64>().unwrap() + age * 1000)
    });
    serde_json::from_str(&text).unwrap()
}

/// An object that a release stored, and its path in the API.
struct Stored {
    path: String,
    object: Value,
}

impl Stored {
    fn new(key: &str, object: Value) -> Self {
        let (version, namespace) = (object.text("/apiVersion"), object.text("/metadata/namespace"));
        let root = if version == "v1" { "api" } else { "apis" };
        let plural = key.split('/').find(|part| !part.contains('.')).unwrap();
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        Self { path: format!("/{root}/{version}{scope}/{plural}/{}", object.name()), object }
    }

    fn kind(&self) -> &str {
        self.object.text("/kind")
    }

    fn is_custom(&self) -> bool {
        self.object.text("/apiVersion").contains('.')
    }

    async fn read(&self, test: &Test) -> Value {
        test.api.get(&self.path).await.unwrap_or_else(|error| panic!("{}: {error}", self.path))
    }

    /// Panics unless `now` has every value that was stored under these JSON pointers. It may have more.
    fn assert_kept_in(&self, now: &Value, pointers: &[&str]) {
        for pointer in pointers {
            let Some(stored) = self.object.pointer(pointer) else { continue };
            let changes = json_patch::diff(stored, now.pointer(pointer).unwrap_or(&Value::Null)).0;
            let is_loss = |change: &_| !matches!(change, json_patch::PatchOperation::Add(_));
            let losses: Vec<_> = changes.into_iter().filter(is_loss).collect();
            assert!(losses.is_empty(), "{} changed under {pointer:?}: {}", self.path, json!(losses));
        }
    }
}

/// Writes to etcd itself, because the API would give new UIDs and defaults, and would need the webhooks.
async fn load(test: &Test) -> Vec<Stored> {
    let mut stored = Vec::new();
    for (key, object) in stored_objects() {
        test.cluster.write_to_etcd(&key, &object).await.unwrap();
        stored.push(Stored::new(&key, object));
    }
    test.wait_until("the PVCs to find their volumes", async || {
        test.list("persistentvolumeclaims", "").await.iter().all(|pvc| pvc["status"]["phase"] == "Bound")
    })
    .await;
    stored
}

/// Plays the node daemon, which simulated nodes lack: restarts the request's container and reports it.
async fn finish_restart(test: &Test, name: &str) {
    let request = test.get(REQUESTS, name).await;
    assert_eq!(request["status"]["phase"], "Recreating", "{request}");
    let pod = request.text("/spec/podName");
    test.patch("pods", pod, json!({"metadata": {"annotations": {"sim.refit.dev/restart": "1"}}})).await;
    test.wait_for_object(REQUESTS, name, "to show the daemon the new container", |request| {
        let seen = &request["metadata"]["annotations"]["crr.apps.kruise.io/sync-container-statuses"];
        let seen: Value = serde_json::from_str(seen.as_str().unwrap_or("[]")).unwrap();
        seen[0]["restartCount"] == 1 && seen[0]["ready"] == true
    })
    .await;
    let status = json!({
        "phase": "Completed", "message": null, "completionTime": Timestamp::now().strftime("%FT%TZ").to_string(),
        "containerRecreateStates": [{"name": "app", "phase": "Succeeded", "isKilled": true}],
    });
    test.patch(REQUESTS, &format!("{name}/status"), json!({"status": status})).await;
    test.wait_for_object(REQUESTS, name, "to let go of its pod", |request| {
        request.items("/metadata/finalizers").is_empty()
    })
    .await;
}

/// Plays the node daemons: reports every pull that is asked for as done, until the jobs have ended.
async fn finish_pulls(test: &Test) {
    test.wait_for("the pull jobs to end", async || {
        for node in test.list("nodeimages", "").await {
            let (mut statuses, now) = (json!({}), Timestamp::now().strftime("%FT%TZ").to_string());
            for (name, image) in node["spec"]["images"].as_object().into_iter().flatten() {
                let done = |tag: &Value| {
                    assert_eq!(tag["version"], 0, "{} is asked to pull {name} again", node.name());
                    json!({"tag": tag["tag"], "version": 0, "phase": "Succeeded", "completionTime": now})
                };
                statuses[name] = json!({"tags": image.items("/tags").iter().map(done).collect::<Vec<_>>()});
            }
            let report = json!({"status": {"imageStatuses": statuses}});
            test.patch("nodeimages", &format!("{}/status", node.name()), report).await;
        }
        for (resource, name, pulls) in [("imagepulljobs", "private", 3), ("imagelistpulljobs", "public", 2)] {
            let job = test.get(resource, name).await;
            let status = &job["status"];
            ensure!(status["completionTime"].is_string(), "{} has {status}", job.name());
            assert_eq!(status["succeeded"], pulls, "{status}");
        }
        Ok(())
    })
    .await;
}

async fn wait_for_rollouts(test: &Test, stored: &[Stored]) {
    for workload in stored.iter().filter(|it| ROLLOUTS.contains(&it.kind())) {
        test.wait_for(&format!("{} to finish", workload.path), async || {
            let now = workload.read(test).await;
            let is_observed = now["status"]["observedGeneration"] == now["metadata"]["generation"];
            let is_finished = now.is_ready() || now.condition("Ready")["reason"] == "OnDelete";
            ensure!(is_observed && is_finished, "it has {}", now["status"]);
            Ok(())
        })
        .await;
    }
}

/// A workload at rest was Ready when it was stored. A new generation shows that today's controller has seen it too.
async fn edit_every_object(test: &Test, stored: &[Stored]) {
    for it in
        stored.iter().filter(|it| it.is_custom() && it.object.items("/metadata/ownerReferences").is_empty())
    {
        let mut patch = json!({"metadata": {"annotations": {"example.com/edited": "true"}}});
        if ROLLOUTS.contains(&it.kind()) {
            patch["spec"] = json!({"revisionHistoryLimit": 20});
        }
        let reply = test.api.patch(&it.path, refit_e2e::api::MERGE_PATCH, &patch).await;
        reply.unwrap_or_else(|error| panic!("{} can no longer be edited: {error}", it.path));
    }
}

async fn assert_the_journal_was_followed(test: &Test, stored: &[Stored]) {
    test.wait_for_object("volumeresizes", "db", "to finish", |resize| {
        resize.is_ready() && resize.condition("TemplateInSync")["status"] == "True"
    })
    .await;
    let set = test.wait_for_object("statefulsets.apps", "db", "to adopt its pods", |set| {
        set["status"]["readyReplicas"] == 2 && set["status"]["updatedReplicas"] == 2
    });
    assert_eq!(set.await.text("/spec/volumeClaimTemplates/0/spec/resources/requests/storage"), "2Gi");
    let journal = stored.iter().find(|it| it.object.name().starts_with("volume-resize-")).unwrap();
    test.wait_until("the journal to go", async || test.api.get(&journal.path).await.is_err()).await;
}

fn restarts(pod: &Value) -> i64 {
    pod.items("/status/containerStatuses").iter().map(|status| status.int("/restartCount")).sum()
}

fn assert_only_due_pods_were_disturbed(stored: &[Stored], history: &History, pods: &[Value]) {
    let mut disturbed: BTreeMap<&str, (i64, usize)> = BTreeMap::new();
    for before in stored.iter().filter(|it| it.kind() == "Pod") {
        let (restarted, replaced) = disturbed.entry(before.object.text("/metadata/labels/app")).or_default();
        let Some(now) = pods.iter().find(|pod| pod.uid() == before.object.uid()) else {
            *replaced += 1;
            continue;
        };
        *restarted += restarts(now) - restarts(&before.object);
        for container in now.items("/spec/containers") {
            let name = container.text("/name");
            let (old, new) = (before.object.container_status(name), now.container_status(name));
            let is_requested = now["metadata"]["annotations"]["sim.refit.dev/restart"].is_string();
            let due = i64::from(is_requested || old["image"] != container["image"]);
            assert_eq!(new.int("/restartCount") - old.int("/restartCount"), due, "{name} of {}", now.name());
        }
        if restarts(now) == restarts(&before.object) {
            before.assert_kept_in(now, &["/spec", "/metadata/labels", "/metadata/annotations"]);
            let mut states = history.states_of(now.name());
            assert!(states.all(Value::is_ready), "{} was taken out of service", now.name());
        }
    }
    assert_eq!(disturbed, DUE.map(|(app, restarted, replaced)| (app, (restarted, replaced))).into());

    let is_stored = |pod: &Value| stored.iter().any(|it| it.object.uid() == pod.uid());
    let created = history.changes.iter().map(|change| &change.object).filter(|pod| !is_stored(pod));
    let created: BTreeSet<_> =
        created.map(|pod| (pod.name(), pod.text("/spec/containers/0/image"), pod.uid())).collect();
    let created: Vec<_> = created.into_iter().map(|(name, image, _)| (name, image.to_owned())).collect();
    assert_eq!(created, [("store-2", image("2")), ("store-3", image("2"))]);
}

async fn assert_nothing_stored_is_lost(test: &Test, stored: &[Stored]) {
    const LASTING: [&str; 6] = [
        "/metadata/uid",
        "/metadata/ownerReferences",
        "/metadata/labels",
        "/metadata/annotations",
        "/spec",
        "/data",
    ];
    for it in stored {
        let pointers = match it.kind() {
            // Pods are checked apart. Refit's Secrets, and the entries of NodeImages, last only as long as their work.
            "Pod" | "Secret" | "NodeImage" => continue,
            // A completed request loses its label `active`.
            "ContainerRecreateRequest" => &["/metadata/uid", "/spec"][..],
            _ => &LASTING,
        };
        let mut now = it.read(test).await;
        assert!(!now.is_terminating(), "{} is being deleted", it.path);
        // `edit_every_object` has changed this field.
        if let Some(limit) = it.object.pointer("/spec/revisionHistoryLimit") {
            now["spec"]["revisionHistoryLimit"] = limit.clone();
        }
        it.assert_kept_in(&now, pointers);
    }
    let revisions = test.api.get("/apis/apps/v1/controllerrevisions").await.unwrap();
    for revision in revisions.items("/items") {
        let is_stored = stored.iter().any(|it| it.object.uid() == revision.uid());
        assert!(is_stored, "a stored template was not recognized, and became {}", revision.name());
    }
}

async fn assert_the_policies_hold(test: &Test) {
    let spread = test.get("workloadspreads", "web").await;
    let sizes: Vec<_> = spread.items("/status/subsetStatuses").iter().map(|it| it.int("/replicas")).collect();
    assert_eq!(sizes, [2, 1]);
    let has_room = |budget: &Value| budget["status"]["unavailableAllowed"] == 1;
    test.wait_for_object("podunavailablebudgets", "web", "to have room again", has_room).await;
    let pods = test.list("pods", "app=web").await;
    let unready = json!({"metadata": {"annotations": {"sim.refit.dev/unready": "true"}}});
    test.patch("pods", pods[0].name(), unready).await;
    test.wait_for_object("podunavailablebudgets", "web", "to be spent", |budget| !has_room(budget)).await;
    assert_eq!(test.try_evict(pods[1].name()).await.unwrap_err().code, 429);
}

async fn assert_the_other_version_is_whole(test: &Test) {
    test.serve_all_versions(true).await;
    let set = test.get("clonesets.v1beta1.apps.kruise.io", "beta").await;
    assert_eq!(set.text("/spec/updateStrategy/type"), "OnDelete");
    assert_eq!(set.text("/spec/updateStrategy/rollingUpdate/podUpdatePolicy"), "InPlaceIfPossible");
    let budget = test.get("podunavailablebudgets.v1beta1.policy.kruise.io", "web").await;
    assert_eq!(budget["spec"]["ignoredPodSelector"], json!({"matchLabels": {"ignored": "true"}}));
}

#[tokio::test]
async fn what_69fa06e_stored_opens_whole_and_only_due_pods_restart() {
    let mut test = Test::on_own_cluster(3, &[]).await;
    test.namespace = NAMESPACE.into();
    test.stop_managers().await;
    let stored = load(&test).await;
    // The API server drops on reading whatever today's CRDs do not declare.
    for it in stored.iter().filter(|it| it.is_custom()) {
        it.assert_kept_in(&it.read(&test).await, &[""]);
    }

    let recorder = test.record_pods().await;
    let mark = test.cluster.log_mark();
    test.start_managers(&[]).await;
    finish_restart(&test, "restart").await;
    finish_restart(&test, "abrupt").await;
    finish_pulls(&test).await;
    assert_the_journal_was_followed(&test, &stored).await;
    wait_for_rollouts(&test, &stored).await;
    edit_every_object(&test, &stored).await;
    wait_for_rollouts(&test, &stored).await;

    let pods = test.ready_pods(stored.iter().filter(|it| it.kind() == "Pod").count()).await;
    assert_only_due_pods_were_disturbed(&stored, &recorder.finish().await, &pods);
    assert_nothing_stored_is_lost(&test, &stored).await;
    assert_the_policies_hold(&test).await;
    assert_the_other_version_is_whole(&test).await;
    assert_eq!(test.cluster.forbidden_since(mark).unwrap(), [] as [String; 0]);
}
