//! A cluster of its own, whose managers talk through a [`Link`] and roll the whole fleet out again and again.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use anyhow::ensure;
use refit_e2e::cluster::Manager;
use refit_e2e::harness::{Recorder, image};
use refit_e2e::proxy::Proxy;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::fleet::{REPLICAS, WORKLOADS, is_available};
use super::link::{Link, Mode};
use crate::statefulset::{CLAIMS, image_patch};

/// Pods are watched straight from etcd. So a recording can go on after the API server has restarted, and a
/// compaction has its full effect.
const NO_POD_WATCH_CACHE: &str = "--watch-cache-sizes=pods#0";
const UNREADY: &str = "sim.refit.dev/unready";

pub(super) struct Rig {
    pub(super) test: Test,
    pub(super) link: Link,
    pub(super) managers: Vec<Manager<'static>>,
    flags: &'static [&'static str],
    version: Cell<u32>,
    _proxies: Vec<Proxy>,
}

/// One update of every workload, with each change to a pod recorded.
pub(super) struct Rollout<'a> {
    rig: &'a Rig,
    pub(super) recorder: Recorder<'a>,
    pods_before: Vec<Value>,
    claims_before: BTreeSet<String>,
    failed: RefCell<Vec<Value>>,
}

impl Rig {
    pub(super) async fn new(flags: &'static [&'static str]) -> Self {
        let (test, link) = (Test::on_own_cluster(REPLICAS, &[NO_POD_WATCH_CACHE]).await, Link::default());
        test.stop_managers().await;
        let (mut managers, mut proxies) = (Vec::new(), Vec::new());
        for (index, manager) in test.cluster.managers().into_iter().enumerate() {
            let link = link.clone();
            let proxy =
                Proxy::start(test.cluster, move |call| link.clone().carry(index, call)).await.unwrap();
            managers.push(manager.through(&proxy));
            proxies.push(proxy);
        }
        let rig = Self { test, link, managers, flags, version: Cell::new(1), _proxies: proxies };
        rig.revive_managers().await;
        for workload in &WORKLOADS {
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
        eprintln!("--- a rollout with {fault}");
        let rollout = Rollout {
            rig: self,
            pods_before: self.test.pods().await,
            claims_before: self.claims().await,
            recorder: self.test.record_pods().await,
            failed: RefCell::default(),
        };
        self.link.set(mode);
        self.version.set(self.version.get() + 1);
        self.patch_workloads(image_patch(&self.image())).await;
        rollout
    }

    /// Returns with every workload part of the way, and waiting to learn what became of a write to a pod.
    pub(super) async fn begin_held_rollout(&self, fault: &str) -> Rollout<'_> {
        let rollout = self.begin_rollout(fault, Mode::HoldingReplies).await;
        self.test
            .wait_for("a write of each workload to be held", async || {
                let held = self.link.traffic().held_workloads.clone();
                ensure!(held.len() == WORKLOADS.len(), "there are only {held:?}");
                Ok(())
            })
            .await;
        rollout
    }

    fn image(&self) -> String {
        image(&self.version.get().to_string())
    }

    async fn claims(&self) -> BTreeSet<String> {
        self.test.list(CLAIMS, "").await.iter().map(|claim| claim.uid().to_owned()).collect()
    }

    /// Admission may fail for a moment, as it does for a user.
    async fn patch_workloads(&self, patch: Value) {
        for workload in &WORKLOADS {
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
            for workload in &WORKLOADS {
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
    /// For managers that do not see pods change. Once each workload has taken a pod down and waits for it,
    /// a second one fails by itself: the last by name, which a list brings last.
    pub(super) async fn fail_pods_unseen(&self) {
        let test = &self.rig.test;
        for workload in WORKLOADS.iter().filter(|workload| workload.stops_for_one_failure()) {
            let last_untouched = async || {
                let mut pods = test.pods().await;
                let is_old = |pod: &Value| self.pods_before.iter().any(|old| old.uid() == pod.uid());
                pods.retain(|pod| workload.owns(pod) && is_old(pod) && is_available(pod));
                ensure!((1..REPLICAS).contains(&pods.len()), "{} of its old pods are available", pods.len());
                Ok(pods.remove(pods.len() - 1))
            };
            let pod = test.wait_for(&format!("{} to take a pod down", workload.name), last_untouched).await;
            test.patch("pods", pod.name(), json!({"metadata": {"annotations": {UNREADY: "true"}}})).await;
            test.wait_for_object("pods", pod.name(), "to fail", |pod| !pod.is_ready()).await;
            self.failed.borrow_mut().push(pod);
        }
    }

    /// Lets failed pods recover, and waits for the end of the rollout.
    pub(super) async fn complete(&self) -> Vec<Value> {
        for pod in self.failed.borrow().clone() {
            let recover = json!({"metadata": {"annotations": {UNREADY: null}}});
            let outcome = self.rig.test.try_patch("pods", pod.name(), recover).await;
            assert!(outcome.as_ref().err().is_none_or(|error| error.code == 404), "{outcome:?}");
        }
        self.rig.converged().await
    }

    /// Checks the promises, and leaves the rig ready for the next rollout.
    pub(super) async fn assert_safe_and_complete(self) {
        let (rig, pods) = (self.rig, self.complete().await);
        rig.link.set(Mode::Healthy);
        rig.revive_managers().await;
        rig.fallen_silent().await;

        let history = self.recorder.finish().await;
        let failed = self.failed.borrow().iter().map(|pod| pod.uid().to_owned()).collect();
        WORKLOADS.iter().for_each(|workload| workload.assert_kept_its_limits(&history, &failed));
        assert_eq!(rig.claims().await, self.claims_before);
        let specs =
            |pods: &[Value]| pods.iter().map(|pod| json!([pod.uid(), pod["spec"]])).collect::<Vec<_>>();
        assert_eq!(specs(&rig.test.pods().await), specs(&pods));
    }
}
