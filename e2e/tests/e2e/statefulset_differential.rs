//! The same seeded steps, applied to a native StatefulSet and to ours, end in the same pods and claims.
//!
//! The steps keep clear of the differences in docs/statefulset.md: no template is broken, `replicas` stays
//! above 0, and `whenDeleted` does not change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use fastrand::Rng;
use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use crate::statefulset::{CLAIMS, NATIVE, NATIVE_SETS, OURS, SETS, manifest, retention};

const STEPS: usize = 10;

#[derive(Debug)]
enum Step {
    /// Several fields at once, so that scaling and updating overlap.
    Edit(Value),
    Delete(u32),
    Fail(u32),
}

/// `tags` are those that the template has had.
fn random_step(random: &mut Rng, replicas: u32, tags: &mut BTreeSet<u32>) -> Step {
    let mut operations = Vec::new();
    let mut set =
        |path: &str, value: Value| operations.push(json!({"op": "add", "path": path, "value": value}));
    let choice = random.u32(..10);
    match choice {
        0 | 1 => return Step::Delete(random.u32(..replicas)),
        2 => return Step::Fail(random.u32(..replicas)),
        3 => {
            let policy = if random.bool() { "Retain" } else { "Delete" };
            set("/spec/persistentVolumeClaimRetentionPolicy/whenScaled", policy.into());
        }
        4 | 5 => set("/spec/updateStrategy/rollingUpdate/partition", random.u32(..3).into()),
        _ => {}
    }
    if matches!(choice, 3 | 6..=8) {
        set("/spec/replicas", random.u32(1..6).into());
    }
    if matches!(choice, 5 | 8 | 9) {
        let tag = random.u32(1..5);
        set("/spec/template/spec/containers/0/image", image(&tag.to_string()).into());
        if !tags.insert(tag) {
            // Only Refit takes a rollback past the partition.
            set("/spec/updateStrategy/rollingUpdate/partition", 0.into());
        }
    }
    Step::Edit(operations.into())
}

/// One of the two sets, with the UIDs of all the pods and claims that it has had.
struct Side {
    resource: &'static str,
    name: &'static str,
    known: BTreeSet<String>,
    /// A pod that must be gone before the set counts as settled.
    doomed: Option<String>,
}

impl Side {
    async fn take(&mut self, test: &Test, step: &Step) {
        let ordinal = match step {
            Step::Edit(patch) => return drop(test.patch(self.resource, self.name, patch.clone()).await),
            Step::Delete(ordinal) | Step::Fail(ordinal) => ordinal,
        };
        let pod = format!("{}-{ordinal}", self.name);
        self.doomed = Some(test.get("pods", &pod).await.uid().into());
        match step {
            Step::Delete(_) => test.delete("pods", &pod).await,
            _ => {
                _ = test.patch("pods", &format!("{pod}/status"), json!({"status": {"phase": "Failed"}})).await
            }
        }
    }

    /// Judged by the spec, so that a controller which does too little never settles.
    async fn check_settled(&self, test: &Test, pods: &[Value]) -> anyhow::Result<Value> {
        let set = test.get(self.resource, self.name).await;
        let (status, replicas) = (&set["status"], set.int("/spec/replicas"));
        let partition = set.int("/spec/updateStrategy/rollingUpdate/partition") as usize;
        let is_updated =
            |pod: &&Value| pod["metadata"]["labels"]["controller-revision-hash"] == status["updateRevision"];
        let is_up = |pod: &Value| {
            pod.is_ready() && !pod.is_terminating() && self.doomed.as_deref() != Some(pod.uid())
        };
        let updated = pods.iter().filter(is_updated).count() as i64;
        ensure!(
            status["observedGeneration"] == set["metadata"]["generation"]
                && [pods.len() as i64, status.int("/replicas"), status.int("/readyReplicas")]
                    == [replicas; 3]
                && status.int("/updatedReplicas") == updated
                && pods.iter().all(is_up)
                && pods.iter().skip(partition).all(|pod| is_updated(&pod)),
            "{} has not settled: {status}",
            self.name
        );
        let is_rolled_out = status["currentRevision"] == status["updateRevision"];
        Ok(
            json!({"updated": updated, "current": status.int("/currentReplicas"), "rolled out": is_rolled_out}),
        )
    }

    /// What must be equal on both sides, and the UIDs of the objects.
    async fn describe(&self, test: &Test, exists: bool) -> anyhow::Result<(Value, Vec<String>)> {
        let selector = format!("app={}", self.name);
        let (pods, claims) = (test.list("pods", &selector).await, test.list(CLAIMS, &selector).await);
        ensure!(exists || pods.is_empty(), "{} still has pods", self.name);
        let mut description = BTreeMap::new();
        if exists {
            description.insert("status", self.check_settled(test, &pods).await?);
        }
        for object in pods.iter().chain(&claims) {
            let (labels, spec) = (&object["metadata"]["labels"], &object["spec"]);
            let owners: Vec<_> =
                object.items("/metadata/ownerReferences").iter().map(|it| it.text("/name")).collect();
            let is_leaving =
                object.is_terminating() || owners.iter().any(|owner| !exists || *owner != self.name);
            ensure!(!is_leaving, "{} is on its way out", object.name());
            let facts = json!({
                "is new": !self.known.contains(object.uid()),
                "owners": owners,
                "labels": [labels["statefulset.kubernetes.io/pod-name"], labels["apps.kubernetes.io/pod-index"]],
                "pod": [spec["hostname"], spec["subdomain"], spec["volumes"][0], spec["containers"][0]["image"]],
                "claim": [spec["resources"], spec["accessModes"], spec["storageClassName"]],
            });
            description.insert(object.name(), facts);
        }
        let anonymous = serde_json::from_str(&json!(description).to_string().replace(self.name, "SET"))?;
        Ok((anonymous, pods.iter().chain(&claims).map(|object| object.uid().to_owned()).collect()))
    }
}

async fn agree(test: &Test, sides: &mut [Side; 2], after: &str, exists: bool) {
    let uids = test
        .wait_for(&format!("the sets to agree after {after}"), async || {
            let (native, ours) =
                (sides[0].describe(test, exists).await?, sides[1].describe(test, exists).await?);
            ensure!(native.0 == ours.0, "native: {:#}\nours: {:#}", native.0, ours.0);
            Ok([native.1, ours.1])
        })
        .await;
    sides.iter_mut().zip(uids).for_each(|(side, uids)| side.known.extend(uids));
}

async fn compare(seed: u64, management: &str, when_deleted: &str) {
    let (test, mut random) = (Test::new().await, Rng::with_seed(seed));
    let mut spec = retention(when_deleted, "Delete");
    let strategy = json!({"rollingUpdate": {"partition": 0}});
    json_patch::merge(
        &mut spec,
        &json!({"replicas": 3, "podManagementPolicy": management, "updateStrategy": strategy}),
    );
    test.apply(manifest(NATIVE, "native", spec.clone())).await;
    test.apply(manifest(OURS, "refit", spec)).await;
    let mut sides = [(NATIVE_SETS, "native"), (SETS, "refit")].map(|(resource, name)| Side {
        resource,
        name,
        known: BTreeSet::new(),
        doomed: None,
    });
    agree(&test, &mut sides, "their creation", true).await;

    let mut tags = BTreeSet::from([1]);
    for _ in 0..STEPS {
        let replicas = test.get(SETS, "refit").await.int("/spec/replicas") as u32;
        let step = random_step(&mut random, replicas, &mut tags);
        for side in &mut sides {
            side.take(&test, &step).await;
        }
        agree(&test, &mut sides, &format!("{step:?}"), true).await;
    }
    for side in &sides {
        test.delete(side.resource, side.name).await;
    }
    agree(&test, &mut sides, "their deletion", false).await;
}

#[tokio::test]
async fn ordered_ready_with_claims_that_outlive_the_set() {
    compare(1, "OrderedReady", "Retain").await;
}

#[tokio::test]
async fn ordered_ready_with_claims_that_go_with_the_set() {
    compare(2, "OrderedReady", "Delete").await;
}

#[tokio::test]
async fn parallel_with_claims_that_outlive_the_set() {
    compare(3, "Parallel", "Retain").await;
}

#[tokio::test]
async fn parallel_with_claims_that_go_with_the_set() {
    compare(4, "Parallel", "Delete").await;
}
