use std::sync::Arc;

use refit_api::statefulset::{StatefulSet, Status};
use refit_api::{Condition, Gate, Gates, WaitReason, keys};
use refit_cache::{Custom, Pod, Pvc, Revision, View};
use refit_model::Cluster;
use refit_rollout::ReplacementBackoff;
use refit_runtime::{Failure, Intent, Plan, ReconcileContext};
use serde_json::{Value, json};

use crate::names;
use crate::snapshot::Snapshot;

pub(super) type Set = Custom<StatefulSet>;

pub(super) const ORDERED: &str = "podManagementPolicy: OrderedReady";
pub(super) const DATA: &str =
    "volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 10Gi}}}}]";

/// The StatefulSet `web` in a model cluster.
#[derive(Default)]
pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) gates: Gates,
    pub(super) failures: Vec<Failure>,
    /// Without this, finished pods are replaced at once, so that a test need not move the clock.
    pub(super) backoff: Option<ReplacementBackoff>,
}

/// The fields of a YAML mapping, without its braces.
pub(super) fn yaml(fields: &str) -> Value {
    serde_yaml::from_str(&format!("{{{fields}}}")).unwrap_or_else(|error| panic!("{fields}: {error}"))
}

pub(super) fn rolling(fields: &str) -> String {
    format!("updateStrategy: {{rollingUpdate: {{{fields}}}}}")
}

pub(super) fn retention(when_deleted: &str, when_scaled: &str) -> String {
    format!(
        "persistentVolumeClaimRetentionPolicy: {{whenDeleted: {when_deleted}, whenScaled: {when_scaled}}}"
    )
}

impl World {
    /// A settled `Parallel` set with image `web:1`, and with each of `spec` merged into that.
    pub(super) fn new(replicas: u32, spec: &[&str]) -> Self {
        let mut world = World::unsettled(replicas, spec);
        world.settle();
        world
    }

    pub(super) fn unsettled(replicas: u32, spec: &[&str]) -> Self {
        let mut world = World::default();
        world.add_set(replicas, spec);
        world
    }

    pub(super) fn add_set(&mut self, replicas: u32, spec: &[&str]) {
        self.cluster.insert::<Set>(yaml(&format!(
            "apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet, metadata: {{name: web}}, spec: {{
                replicas: {replicas}, serviceName: web, podManagementPolicy: Parallel,
                selector: {{matchLabels: {{app: web}}}},
                template: {{metadata: {{labels: {{app: web}}}}, spec: {{containers: [{{name: app, image: 'web:1'}}]}}}}}}"
        )));
        spec.iter().for_each(|fields| self.spec(fields));
    }

    pub(super) fn enable(&mut self, gate: Gate) {
        self.gates = self.gates.with(gate, true);
    }

    pub(super) fn spec(&mut self, fields: &str) {
        self.cluster.patch::<Set>("web", json!({"spec": yaml(fields)}));
    }

    /// Also stores the new revision, so that the next plan is about pods.
    pub(super) fn image(&mut self, tag: &str) {
        self.spec(&format!("template: {{spec: {{containers: [{{name: app, image: 'web:{tag}'}}]}}}}"));
        let plan = self.plan();
        let revisions = plan.actions.iter().filter(|it| it.writes[0].target.resource == Revision::RESOURCE);
        revisions.for_each(|action| self.cluster.run(action, usize::MAX));
    }

    pub(super) fn set(&self) -> Arc<Set> {
        self.cluster.view("web").unwrap()
    }

    pub(super) fn plan(&self) -> Plan {
        let (set, pods) = (self.set(), self.cluster.views());
        let delays = self.backoff.as_ref().map(|it| it.observe(&set.meta, &pods, self.cluster.now));
        crate::plan::plan(&Snapshot {
            set: &set,
            pods,
            delays: delays.unwrap_or_default(),
            claims: self.cluster.views(),
            classes: self.cluster.views(),
            revisions: self.cluster.views(),
            staging: refit_rollout::stages::StagingInputs {
                policy: refit_rollout::stages::AppliedPolicy::find(
                    "StatefulSet",
                    &set.meta,
                    &self.cluster.views(),
                    &[],
                    None,
                ),
                node: &|name| {
                    self.cluster.views::<refit_cache::Node>().into_iter().find(|node| node.meta.name == name)
                },
            },
            followed: Default::default(),
            pull_jobs: self.gates.is_on(Gate::PreDownloadImageForInPlaceUpdate).then(|| self.cluster.views()),
            gates: self.gates,
            reconcile: ReconcileContext { failures: &self.failures, ..self.cluster.reconcile_context() },
        })
    }

    /// The ordinals of the pods that the next plan has this intent for.
    pub(super) fn planned(&self, intent: Intent) -> Vec<u32> {
        let plan = self.plan();
        let actions = plan.actions.iter().filter(|action| action.intent == intent);
        actions.filter_map(|action| names::pod_ordinal("web", &action.subject)).collect()
    }

    /// Reconciles until the controller has no more to do. The kubelets stand still.
    pub(super) fn reconcile(&mut self) -> bool {
        let reconciles = (0..50).take_while(|_| self.cluster.carry_out(&self.plan())).count();
        assert!(reconciles < 50, "the controller keeps writing: {:#?}", self.plan());
        reconciles > 0
    }

    /// Runs the controller and the kubelets until nothing moves. Time stands still.
    pub(super) fn settle(&mut self) {
        let rounds = (0..300).take_while(|_| self.reconcile() | self.cluster.step()).count();
        assert!(rounds < 300, "the cluster never settles: {:#?}", self.plan());
    }

    /// Lets one pod run its course, and the controller answer, while all others stand still.
    pub(super) fn settle_pod(&mut self, ordinal: u32) {
        while self.reconcile() | self.cluster.step_pod(&name(ordinal)) {}
    }

    pub(super) fn pod(&self, ordinal: u32) -> Arc<Pod> {
        self.cluster.view(&name(ordinal)).unwrap()
    }

    /// Of the pods that are neither terminating nor finished.
    pub(super) fn ordinals(&self) -> Vec<u32> {
        let pods = self.cluster.views::<Pod>().into_iter().filter(|pod| pod.is_active());
        let mut ordinals: Vec<_> = pods.filter_map(|pod| names::pod_ordinal("web", &pod.meta.name)).collect();
        ordinals.sort_unstable();
        ordinals
    }

    /// Their image tags, by ordinal.
    pub(super) fn tags(&self) -> String {
        let tag = |ordinal| self.pod(ordinal).spec.containers[0].image[4..].to_owned();
        self.ordinals().into_iter().map(tag).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn claim(&self, ordinal: u32) -> Option<Arc<Pvc>> {
        self.cluster.view(&format!("data-web-{ordinal}"))
    }

    /// The names of the claim's owners.
    pub(super) fn owners(&self, ordinal: u32) -> Vec<String> {
        self.claim(ordinal).unwrap().meta.owners.iter().map(|owner| owner.name.to_string()).collect()
    }

    pub(super) fn status(&self) -> Status {
        self.set().status.clone()
    }

    pub(super) fn condition(&self, kind: &str) -> Option<Condition> {
        self.status().conditions.into_iter().find(|condition| condition.kind == kind)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    pub(super) fn waits_for(&self, reason: WaitReason) -> bool {
        self.plan().waits.iter().any(|wait| wait.reason == reason)
    }

    pub(super) fn label(&mut self, ordinal: u32, key: &str, value: Option<&str>) {
        self.cluster.patch::<Pod>(&name(ordinal), json!({"metadata": {"labels": {key: value}}}));
    }

    pub(super) fn mark(&mut self, ordinal: u32) {
        self.label(ordinal, keys::SPECIFIED_DELETE, Some("false"));
    }

    /// Decides the readiness probe of a running pod, until its container is next restarted.
    pub(super) fn probe(&mut self, ordinal: u32, is_ready: bool) {
        self.cluster.edit::<Pod>(&name(ordinal), |pod| {
            pod.pointer_mut("/status/containerStatuses/0/ready")
                .into_iter()
                .for_each(|it| *it = is_ready.into());
        });
        self.cluster.step_pod(&name(ordinal));
    }

    pub(super) fn fail_pod(&mut self, ordinal: u32) {
        self.cluster.patch::<Pod>(&name(ordinal), yaml("status: {phase: Failed}"));
    }

    /// Deletes a pod behind the controller's back, and lets it go.
    pub(super) fn lose(&mut self, ordinal: u32) {
        self.cluster.delete::<Pod>(&name(ordinal));
        self.cluster.step_pod(&name(ordinal));
    }

    pub(super) fn refuse(&mut self, intent: Intent, subject: &str) {
        self.failures.push(Failure::on_pod(intent, subject, refit_runtime::Cause::Refused, "over quota"));
    }
}

pub(super) fn name(ordinal: u32) -> String {
    names::pod_name("web", ordinal)
}
