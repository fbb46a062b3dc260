//! A cluster that uses all of OpenKruise's kinds, and what must hold for it during and after a takeover.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::ensure;
use refit_e2e::harness::{Manifest, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::install::{CLONESETS, CONFIGURATIONS, CRDS, SYSTEM, kubectl, lives, stored_version, system_pods};

const AS_OPENKRUISE_LEFT_IT: &str =
    include_str!("../../../../../crates/api/testdata/cloneset-at-partition.json");
/// The version is named, because an earlier test on this cluster may have served a newer one.
const POD_STATES: &str = "persistentpodstates.v1alpha1.apps.kruise.io";
const OLD_CONFIGURATION: &str = "kruise-mutating-webhook-configuration";

/// What the cluster held before the takeover.
pub(super) struct Tenant<'a> {
    test: &'a Test,
    crds: Vec<Value>,
    identities: BTreeMap<String, String>,
    pods: Vec<(String, i64)>,
}

async fn kruise_crds(test: &Test) -> Vec<Value> {
    let mut crds = test.api.get(CRDS).await.unwrap().items("/items").to_vec();
    crds.retain(|crd| crd.name().ends_with(".kruise.io"));
    crds
}

/// The kind's name for the harness, at its stored version.
fn resource(crd: &Value) -> String {
    format!("{}.{}.{}", crd.text("/spec/names/plural"), stored_version(crd), crd.text("/spec/group"))
}

/// The served and the stored versions of a CRD.
fn versions(crd: &Value) -> (Vec<&str>, &Value) {
    let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
    (served.map(|version| version.text("/name")).collect(), &crd["status"]["storedVersions"])
}

/// A CRD of `apps.kruise.io` that belongs to no Helm release.
pub(super) async fn create_crd_by_hand(test: &Test, kind: &str, plural: &str) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let crd = json!({
        "metadata": {"name": format!("{plural}.apps.kruise.io")},
        "spec": {
            "group": "apps.kruise.io", "scope": "Namespaced", "versions": [version],
            "names": {"kind": kind, "plural": plural},
        },
    });
    test.api.post(CRDS, &crd).await.unwrap();
}

/// The harness may remember the kind from an earlier test, so a new CRD can still be unknown to the server.
pub(super) async fn create_once_served(test: &Test, object: &Value) -> Value {
    test.wait_for("a new CRD to be served", async || Ok(test.try_create(object).await?.object)).await
}

/// Creates a CloneSet that is halfway through a rollout, with its revisions and pods.
async fn load_workload(test: &Test) -> Vec<Value> {
    let list: Value = serde_json::from_str(AS_OPENKRUISE_LEFT_IT).unwrap();
    let mut owner = Value::Null;
    for mut object in list.items("/items").iter().cloned() {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, _| !["uid", "resourceVersion"].contains(&key.as_str()));
        if object["kind"] == "CloneSet" {
            owner = create_once_served(test, &object).await;
            object["status"]["observedGeneration"] = json!(1);
            test.patch(CLONESETS, "web/status", json!({"status": object["status"]})).await;
            continue;
        }
        object["metadata"]["ownerReferences"][0]["uid"] = json!(owner.uid());
        test.create(&object).await;
        if object["kind"] == "Pod" {
            let gates = object.items("/spec/readinessGates").iter();
            let open: Vec<_> =
                gates.map(|gate| json!({"type": gate["conditionType"], "status": "True"})).collect();
            test.patch("pods", &format!("{}/status", object.name()), json!({"status": {"conditions": open}}))
                .await;
        }
    }
    test.ready_pods(3).await
}

/// Creates a StatefulSet that is scaled to 0, and the PersistentPodState that OpenKruise generated for it.
async fn load_pod_state(test: &Test) {
    let mut set = include_str!("../../../../../examples/volume-resize-statefulset.yaml").into_json();
    set["spec"]["replicas"] = 0.into();
    set["metadata"]["annotations"] = json!({
        "kruise.io/auto-generate-persistent-pod-state": "true", "kruise.io/required-persistent-topology": "rack",
    });
    let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"});
    let mut owner = target.clone();
    json_patch::merge(&mut owner, &json!({"uid": test.create(set).await.uid(), "controller": true}));
    let state = json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "PersistentPodState",
        "metadata": {"name": "db", "ownerReferences": [owner]},
        "spec": {
            "targetRef": target,
            "requiredPersistentTopology": {"nodeTopologyKeys": ["rack"]},
            "persistentPodStateRetentionPolicy": "WhenDeleted",
        },
    });
    create_once_served(test, &state).await;
    let records = json!({"db-0": {"nodeName": "old", "nodeTopologyLabels": {"rack": "7"}}});
    test.patch(POD_STATES, "db/status", json!({"status": {"podStates": records}})).await;
}

/// The UID of everything that must last, by kind and name.
async fn identities(test: &Test, crds: &[Value]) -> BTreeMap<String, String> {
    let mut identities: BTreeMap<_, _> =
        kruise_crds(test).await.iter().map(|crd| (crd.name().to_owned(), crd.uid().to_owned())).collect();
    for resource in crds.iter().map(resource).chain(["controllerrevisions".into(), "pods".into()]) {
        let objects = test.list(&resource, "").await;
        identities
            .extend(objects.iter().map(|it| (format!("{resource}/{}", it.name()), it.uid().to_owned())));
    }
    identities
}

pub(super) async fn authority(test: &Test) -> Value {
    test.api.get(&format!("{SYSTEM}/secrets/kruise-webhook-certs")).await.unwrap()["data"]["ca-cert.pem"]
        .take()
}

pub(super) async fn has_old_entries(test: &Test) -> bool {
    match test.api.get(&format!("{CONFIGURATIONS}/{OLD_CONFIGURATION}")).await {
        Err(error) if error.code == 404 => false,
        found => found.unwrap().items("/webhooks").iter().any(|entry| entry["name"] == "mpod.kb.io"),
    }
}

impl<'a> Tenant<'a> {
    /// Creates objects of every kind. The cluster must have the stand-in's CRDs, and none of its webhook entries.
    pub(super) async fn move_in(test: &'a Test) -> Self {
        if kruise_crds(test).await.iter().all(|crd| crd["spec"]["names"]["kind"] != "EphemeralJob") {
            create_crd_by_hand(test, "EphemeralJob", "ephemeraljobs").await;
        }
        let pods = lives(&load_workload(test).await);
        load_pod_state(test).await;
        let crds = kruise_crds(test).await;
        for mut object in include_str!("objects.yaml").into_json().items("").iter().cloned() {
            let crd = crds.iter().find(|crd| crd["spec"]["names"]["kind"] == object["kind"]).unwrap();
            object["apiVersion"] = format!("{}/{}", crd.text("/spec/group"), stored_version(crd)).into();
            create_once_served(test, &object).await;
        }
        let identities = identities(test, &crds).await;
        let is_used = |crd: &&Value| identities.keys().any(|name| name.starts_with(&resource(crd)));
        assert_eq!(crds.iter().filter(is_used).count(), 18);
        Self { test, crds, identities, pods }
    }

    fn resource(&self, kind: &str) -> String {
        resource(self.crds.iter().find(|crd| crd["spec"]["names"]["kind"] == kind).unwrap())
    }

    /// Returns the pod as it is admitted, or `None` if it is refused. No scheduler takes it.
    async fn admitted(&self, metadata: Value, query: &str) -> Option<Value> {
        let spec = json!({"schedulerName": "none", "containers": [{"name": "app", "image": image("1")}]});
        let path = format!("{}{query}", self.test.path("pods").await);
        Some(self.test.api.post(&path, &json!({"metadata": metadata, "spec": spec})).await.ok()?.object)
    }

    /// Panics if a pod is admitted without its sidecar, subset or rack, or a guarded object can be deleted. Returns
    /// whether every request was judged by Refit, instead of failing for lack of an answer.
    pub(super) async fn assert_is_guarded(&self) -> bool {
        let test = self.test;
        let owner = |api_version: &str, kind: &str, name: &str, uid: &str| json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}]);
        let labelled = json!({"name": "new", "labels": {"sidecar": "proxy"}});
        let recorded =
            json!({"name": "db-0", "ownerReferences": owner("apps/v1", "StatefulSet", "db", "any")});
        let set = owner(
            "apps.kruise.io/v1alpha1",
            "CloneSet",
            "spread",
            &self.identities[&format!("{CLONESETS}/spread")],
        );
        let spread = json!({"generateName": "spread-", "labels": {"app": "idle"}, "ownerReferences": set});
        let mut are_judged = true;
        for (metadata, query, pointer, expected, containers) in [
            (labelled, "?dryRun=All", "/spec/containers/0/name", "proxy", 2),
            (recorded, "?dryRun=All", "/spec/nodeSelector/rack", "7", 1),
            // A dry run joins no subset. The CloneSet wants no pods, and deletes this one.
            (spread, "", "/metadata/labels/subset", "a", 1),
        ] {
            let pod = self.admitted(metadata, query).await;
            are_judged &= pod.is_some();
            let is_right = |pod: &Value| {
                pod.text(pointer) == expected && pod.items("/spec/containers").len() == containers
            };
            assert!(pod.as_ref().is_none_or(is_right), "{pointer} of {}", json!(pod));
        }
        let pod = test.list("pods", "app=web").await.remove(0);
        for (resource, name, cause) in [
            ("pods", pod.name(), "PodUnavailableBudget"),
            (CLONESETS, "spread", "ResourcesProtectionDeletion"),
        ] {
            let path = format!("{}/{name}", test.path(resource).await);
            let refusal = test.api.delete(&path, &json!({"dryRun": ["All"]})).await.expect_err(&path);
            are_judged &= refusal.message.contains(cause);
        }
        are_judged
    }

    /// Runs `change`, and checks all the while that nothing is unguarded, and that the old entries outlast the old
    /// managers.
    pub(super) async fn is_guarded_during(&self, change: impl Future<Output = ()>) {
        let (test, is_done) = (self.test, Cell::new(false));
        let change = async {
            change.await;
            is_done.set(true);
        };
        let watch = async {
            while !is_done.get() {
                let old_managers = "control-plane%3Dcontroller-manager,!app.kubernetes.io/name";
                let has_ended = |pod: &Value| ["Succeeded", "Failed"].contains(&pod.text("/status/phase"));
                assert!(
                    has_old_entries(test).await
                        || system_pods(test, old_managers).await.iter().all(has_ended)
                );
                self.assert_is_guarded().await;
                tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            }
        };
        tokio::join!(change, watch);
    }

    /// Waits until a controller has acted on each kind, and the daemon on its two.
    pub(super) async fn every_kind_is_served(&self) {
        let test = self.test;
        assert!(!has_old_entries(test).await);
        test.wait_until("Refit to judge every request", async || self.assert_is_guarded().await).await;
        for crd in self.crds.iter().filter(|crd| !crd.name().starts_with("node")) {
            test.wait_for(&format!("{} to be observed", crd.name()), async || {
                for object in test.list(&resource(crd), "").await {
                    ensure!(
                        object["status"]["observedGeneration"] == object["metadata"]["generation"],
                        "{object}"
                    );
                }
                Ok(())
            })
            .await;
        }
        for (kind, name, counter) in [
            ("ImagePullJob", "pull", "/status/succeeded"),
            ("ImageListPullJob", "pulls", "/status/succeeded"),
            ("BroadcastJob", "sweep", "/status/succeeded"),
            ("DaemonSet", "agent", "/status/numberReady"),
        ] {
            test.wait_for_object(&self.resource(kind), name, "to count the node", |it| it.int(counter) == 1)
                .await;
        }
        test.wait_for_object(CLONESETS, "web", "to be ready", Value::is_ready).await;
        test.wait_until("the probe to pass", async || !test.list("pods", "alive=true").await.is_empty())
            .await;

        // The garbage collector cannot follow a reference to a version that is not served.
        let set = test.get(&self.resource("DaemonSet"), "agent").await;
        let pod = test.list("pods", "app=agent").await.remove(0);
        assert_eq!(pod["metadata"]["ownerReferences"][0]["apiVersion"], set["apiVersion"]);
        let field =
            if set.text("/apiVersion").ends_with("v1alpha1") { "daemonSetHash" } else { "updateRevision" };
        assert_eq!(set["status"][field], pod["metadata"]["labels"]["controller-revision-hash"]);
        for command in
            ["status ads/agent --watch --timeout 2m", "pause sidecarset/proxy", "resume sidecarset/proxy"]
        {
            kubectl(test, &format!("refit {command} -n {}", test.namespace)).await;
        }
    }

    pub(super) async fn assert_versions_are_unchanged(&self) {
        let now = kruise_crds(self.test).await;
        for before in &self.crds {
            let crd = now.iter().find(|crd| crd.name() == before.name()).unwrap();
            assert_eq!(versions(crd), versions(before), "{}", crd.name());
        }
    }

    pub(super) async fn assert_nothing_is_lost(&self) {
        let (test, now) = (self.test, identities(self.test, &self.crds).await);
        for (name, uid) in &self.identities {
            assert_eq!(now.get(name), Some(uid), "{name}");
        }
        assert_eq!(test.list("controllerrevisions", "app=web").await.len(), 2);
        assert_eq!(test.get(POD_STATES, "db").await.text("/status/podStates/db-0/nodeName"), "old");
        assert_eq!(lives(&test.list("pods", "app=web").await), self.pods);
    }
}
