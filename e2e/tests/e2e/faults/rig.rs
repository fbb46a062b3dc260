//! A cluster of its own, whose managers talk through a [`Link`], answer behind their Service, and roll the whole fleet out again and again.

use std::cell::Cell;
use std::collections::BTreeSet;

use anyhow::ensure;
use refit_e2e::cluster::Manager;
use refit_e2e::harness::{Recorder, image};
use refit_e2e::proxy::Proxy;
use refit_e2e::webhook_service::WebhookService;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::fleet::{NODES, Workload};
use super::link::{Link, Mode};
use crate::statefulset::CLAIMS;

/// Pods are watched straight from etcd. So a recording can go on after the API server has restarted, and a
/// compaction has its full effect.
const NO_POD_WATCH_CACHE: &str = "--watch-cache-sizes=pods#0";
const UNREADY: &str = "sim.refit.dev/unready";

pub(super) struct Rig {
    pub(super) test: Test,
    pub(super) link: Link,
    pub(super) service: WebhookService,
    pub(super) managers: Vec<Manager<'static>>,
    workloads: Vec<Workload>,
    flags: &'static [&'static str],
    version: Cell<u32>,
    _proxies: Vec<Proxy>,
}

/// One update of every workload, with each change to a pod recorded.
pub(super) struct Rollout<'a> {
    rig: &'a Rig,
    pub(super) recorder: Recorder<'a>,
    claims_before: BTreeSet<String>,
    /// The UIDs of the pods that the test made unready.
    failed: BTreeSet<String>,
}

impl Rig {
    pub(super) async fn new(workloads: &[Workload], flags: &'static [&'static str]) -> Self {
        let (test, link) = (Test::on_own_cluster(NODES, &[NO_POD_WATCH_CACHE]).await, Link::default());
        let service = WebhookService::start(test.cluster).await.unwrap();
        test.stop_managers().await;
        let (mut managers, mut proxies) = (Vec::new(), Vec::new());
        for (index, manager) in test.cluster.managers().into_iter().enumerate() {
            let link = link.clone();
            let proxy =
                Proxy::start(test.cluster, move |call| link.clone().carry(index, call)).await.unwrap();
            managers.push(manager.through(&proxy).behind_service());
            proxies.push(proxy);
        }
        let rig = Self {
            test,
            link,
            service,
            managers,
            workloads: workloads.to_vec(),
            flags,
            version: Cell::new(1),
            _proxies: proxies,
        };
        rig.managers[0].start(flags).await.unwrap();
        WebhookService::wait_until_registered(&rig.test).await;
        rig.revive_managers().await;
        for workload in workloads {
            for manifest in workload.manifests() {
                rig.test.wait_for("admission", async || Ok(rig.test.try_apply(&manifest).await?)).await;
            }
        }
        rig.converged().await;
        rig
    }

    /// The leader's index in `managers`.
    pub(super) async fn leader(&self) -> usize {
        let url = self.test.leader().await.metrics_url();
        self.managers.iter().position(|manager| manager.metrics_url() == url).unwrap()
    }

    /// Sets the link's mode, and gives every workload a new image.
    pub(super) async fn begin_rollout(&self, fault: &str, mode: Mode) -> Rollout<'_> {
        self.begin(fault, mode, json!({})).await
    }

    async fn begin(&self, fault: &str, mode: Mode, pod_annotations: Value) -> Rollout<'_> {
        eprintln!("--- a rollout with {fault}");
        let rollout = Rollout {
            rig: self,
            claims_before: self.claims().await,
            recorder: self.test.record_pods().await,
            failed: BTreeSet::new(),
        };
        self.link.set(mode);
        self.version.set(self.version.get() + 1);
        self.patch_workloads(json!([
            {"op": "add", "path": "/spec/template/spec/containers/0/image", "value": self.image()},
            {"op": "add", "path": "/spec/template/metadata/annotations", "value": pod_annotations},
        ]))
        .await;
        rollout
    }

    /// Returns with every workload part of the way, and waiting to learn what became of a write to a pod.
    pub(super) async fn begin_held_rollout(&self, fault: &str) -> Rollout<'_> {
        let rollout = self.begin_rollout(fault, Mode::HoldingReplies).await;
        self.test
            .wait_for("a write of each workload to be held", async || {
                let held = self.link.traffic().held_workloads.clone();
                ensure!(held.len() == self.workloads.len(), "there are only {held:?}");
                Ok(())
            })
            .await;
        rollout
    }

    /// Workloads wait for their first updated pod, and then `blindness` sets in. Unseen, an old pod fails and the
    /// updated one gets ready. A manager that learns only of the second takes down one pod too many.
    pub(super) async fn begin_blind_rollout(&self, fault: &str, blindness: Mode) -> Rollout<'_> {
        let mut rollout = self.begin(fault, Mode::Healthy, json!({UNREADY: "true"})).await;
        let mut changes = Vec::new();
        for workload in self.workloads.iter().filter(|workload| workload.stops_for_one_failure()) {
            let stuck = async || {
                let pods = self.test.list("pods", &format!("app={}", workload.name)).await;
                let (mut updated, old): (Vec<_>, Vec<_>) =
                    pods.into_iter().partition(|pod| pod.container_status("app")["image"] == self.image());
                ensure!(
                    updated.len() == 1 && old.len() == workload.replicas - 1,
                    "{} are updated",
                    updated.len()
                );
                ensure!(updated[0].condition("KruisePodReady")["status"] == "True", "its gate is closed");
                Ok((workload.pod_to_fail(&old).clone(), updated.remove(0)))
            };
            changes.push(self.test.wait_for(&format!("{} to update one pod", workload.name), stuck).await);
        }
        self.link.set(blindness);
        for (old, updated) in changes {
            self.test
                .patch("pods", old.name(), json!({"metadata": {"annotations": {UNREADY: "true"}}}))
                .await;
            self.test.wait_for_object("pods", old.name(), "to fail", |pod| !pod.is_ready()).await;
            rollout.failed.insert(old.uid().to_owned());
            self.heal(&updated).await.unwrap();
            let has_recovered = |pod: &Value| pod.container_status("app")["ready"] == true;
            self.test.wait_for_object("pods", updated.name(), "to recover", has_recovered).await;
        }
        rollout
    }

    async fn heal(&self, pod: &Value) -> anyhow::Result<()> {
        self.test
            .try_patch("pods", pod.name(), json!({"metadata": {"annotations": {UNREADY: null}}}))
            .await?;
        Ok(())
    }

    fn image(&self) -> String {
        image(&self.version.get().to_string())
    }

    async fn claims(&self) -> BTreeSet<String> {
        self.test.list(CLAIMS, "").await.iter().map(|claim| claim.uid().to_owned()).collect()
    }

    /// Admission may fail for a moment, as it does for a user.
    async fn patch_workloads(&self, patch: Value) {
        for workload in &self.workloads {
            let attempt =
                async || Ok(self.test.try_patch(workload.resource(), workload.name, patch.clone()).await?);
            self.test.wait_for(&format!("{} to take an edit", workload.name), attempt).await;
        }
    }

    /// Does what the kubelet would, for a manager that was killed or has lost the Lease.
    async fn revive_managers(&self) {
        for manager in &self.managers {
            manager.start(self.flags).await.unwrap();
        }
    }

    /// Returns the pods. No manager is restarted while one runs, so that a restart cures nothing.
    async fn converged(&self) -> Vec<Value> {
        let pods = self.test.path("pods").await;
        let check = async || {
            if self.managers.iter().all(|manager| manager.process.pid().is_none()) {
                self.revive_managers().await;
            }
            let pods = self.test.api.get(&pods).await?.items("/items").to_vec();
            for pod in pods.iter().filter(|pod| pod["metadata"]["annotations"][UNREADY] == "true") {
                self.heal(pod).await?;
            }
            for workload in &self.workloads {
                workload.check_converged(&self.test, &pods, &self.image()).await?;
            }
            Ok(pods)
        };
        self.test.wait_for("every workload to converge", check).await
    }

    /// Has every workload looked at again, and waits until the leader writes nothing between two renewals.
    async fn fallen_silent(&self) {
        self.patch_workloads(json!({"metadata": {"annotations": {"example.com/settled": self.image()}}}))
            .await;
        let check = async || {
            self.link.set(Mode::Healthy);
            self.test.wait_until("two renewals", async || self.link.traffic().lease_writes >= 2).await;
            let writes = self.link.traffic().writes.clone();
            ensure!(writes.is_empty(), "they still write: {writes:?}");
            Ok(())
        };
        self.test.wait_for("the managers to fall silent", check).await;
    }
}

impl Rollout<'_> {
    /// Waits for the end of the rollout, with no pod kept unready any longer.
    pub(super) async fn complete(&self) -> Vec<Value> {
        self.rig.converged().await
    }

    /// Checks the promises, and leaves the rig ready for the next rollout.
    pub(super) async fn assert_safe_and_complete(self) {
        let (rig, pods) = (self.rig, self.complete().await);
        rig.link.set(Mode::Healthy);
        rig.revive_managers().await;
        rig.fallen_silent().await;

        let history = self.recorder.finish().await;
        rig.workloads.iter().for_each(|workload| workload.assert_kept_its_limits(&history, &self.failed));
        assert_eq!(rig.claims().await, self.claims_before);
        let specs =
            |pods: &[Value]| pods.iter().map(|pod| json!([pod.uid(), pod["spec"]])).collect::<Vec<_>>();
        assert_eq!(specs(&rig.test.pods().await), specs(&pods));
    }
}
