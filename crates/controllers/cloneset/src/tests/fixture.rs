use std::sync::Arc;

use refit_api::cloneset::{CloneSet, Status};
use refit_api::{Condition, Gate, Gates, WaitReason, keys};
use refit_cache::{Custom, Pod, Pvc};
use refit_model::Cluster;
use refit_rollout::ReplacementBackoff;
use refit_runtime::{Failure, Intent, Plan, ReconcileContext};
use serde_json::{Value, json};

use crate::snapshot::Snapshot;

pub(super) type Set = Custom<CloneSet>;

/// The CloneSet `web` in a model cluster.
#[derive(Default)]
pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) gates: Gates,
    pub(super) failures: Vec<Failure>,
    pub(super) followed: refit_rollout::FollowedSources,
    /// Without this, finished pods are replaced at once, so that a test need not move the clock.
    pub(super) backoff: Option<ReplacementBackoff>,
}

impl World {
    /// A settled set with one container of image `web:1`, updated in place one pod at a time, and with `spec`
    /// merged into that.
    pub(super) fn new(replicas: u32, spec: Value) -> Self {
        let mut world = World::unsettled(replicas, spec);
        world.settle();
        world
    }

    pub(super) fn unsettled(replicas: u32, spec: Value) -> Self {
        let mut world = World::default();
        world.cluster.insert::<Set>(json!({
            "apiVersion": "apps.kruise.io/v1alpha1",
            "kind": "CloneSet",
            "metadata": {"name": "web"},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": {"app": "web"}},
                "template": {
                    "metadata": {"labels": {"app": "web"}},
                    "spec": {"containers": [{"name": "app", "image": "web:1"}]},
                },
                "updateStrategy": {"type": "InPlaceIfPossible", "maxUnavailable": 1},
            },
        }));
        world.spec(spec);
        world
    }

    pub(super) fn enable(&mut self, gate: Gate) {
        self.gates = self.gates.with(gate, true);
    }

    pub(super) fn spec(&mut self, patch: Value) {
        self.cluster.patch::<Set>("web", json!({"spec": patch}));
    }

    pub(super) fn strategy(&mut self, patch: Value) {
        self.spec(json!({"updateStrategy": patch}));
    }

    /// Sets a field of the template's first container.
    pub(super) fn container(&mut self, field: &str, value: Value) {
        self.cluster
            .edit::<Set>("web", |set| set["spec"]["template"]["spec"]["containers"][0][field] = value);
    }

    pub(super) fn image(&mut self, tag: &str) {
        self.container("image", format!("web:{tag}").into());
    }

    pub(super) fn plan(&self) -> Plan {
        let set = self.cluster.view::<Set>("web").unwrap();
        let (pods, other_claim_users): (Vec<_>, Vec<_>) =
            self.cluster.views::<Pod>().into_iter().partition(|pod| pod.meta.is_controlled_by(&set.meta));
        let mut claims = self.cluster.views::<Pvc>();
        claims.retain(|claim| claim.meta.is_controlled_by(&set.meta));
        let delays = self.backoff.as_ref().map(|it| it.observe(&set.meta, &pods, self.cluster.now));
        crate::plan::plan(&Snapshot {
            set: &set,
            delays: delays.unwrap_or_default(),
            pods,
            claims,
            other_pods: other_claim_users.clone(),
            other_claims: self.cluster.views(),
            other_claim_users,
            revisions: self.cluster.views(),
            staging: refit_rollout::stages::StagingInputs {
                policy: refit_rollout::stages::AppliedPolicy::find(
                    "CloneSet",
                    &set.meta,
                    &self.cluster.views(),
                    &[],
                    None,
                ),
                node: &|name| {
                    self.cluster.views::<refit_cache::Node>().into_iter().find(|node| node.meta.name == name)
                },
            },
            followed: self.followed.clone(),
            pull_jobs: self.gates.is_on(Gate::PreDownloadImageForInPlaceUpdate).then(|| self.cluster.views()),
            // A node named `a-1` is in zone `a`.
            node_label: &|node, key| node.split('-').next().filter(|_| key == "zone").map(Into::into),
            gates: self.gates,
            exclude_preparing_delete: false,
            reconcile: ReconcileContext { failures: &self.failures, ..self.cluster.reconcile_context() },
        })
    }

    /// The next plan that could touch a pod, which is after a new revision has been stored.
    pub(super) fn plan_for_pods(&mut self) -> Plan {
        let plan = self.plan();
        let stores_revision =
            |action: &&refit_runtime::Action| action.writes[0].target.resource.group == "apps";
        plan.actions.iter().filter(stores_revision).for_each(|action| self.cluster.run(action, usize::MAX));
        self.plan()
    }

    /// Reconciles until the controller has no more to do. The kubelets stand still.
    pub(super) fn reconcile(&mut self) -> bool {
        let reconciles = (0..100).take_while(|_| self.cluster.carry_out(&self.plan())).count();
        assert!(reconciles < 100, "the controller keeps writing: {:#?}", self.plan());
        reconciles > 0
    }

    /// Runs the controller and the kubelets until nothing moves. Time stands still.
    pub(super) fn settle(&mut self) {
        let rounds = (0..300).take_while(|_| self.reconcile() | self.cluster.step()).count();
        assert!(rounds < 300, "the cluster never settles: {:#?}", self.plan());
    }

    /// The active pods, by name.
    pub(super) fn pods(&self) -> Vec<Arc<Pod>> {
        self.cluster.views::<Pod>().into_iter().filter(|pod| pod.is_active()).collect()
    }

    pub(super) fn pod(&self, name: &str) -> Arc<Pod> {
        self.cluster.view(name).unwrap()
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.pods().iter().map(|pod| pod.meta.name.to_string()).collect()
    }

    /// The image tags of the active pods, sorted.
    pub(super) fn tags(&self) -> Vec<String> {
        let mut tags: Vec<_> =
            self.pods().iter().map(|pod| pod.spec.containers[0].image[4..].to_owned()).collect();
        tags.sort();
        tags
    }

    pub(super) fn status(&self) -> Status {
        self.cluster.view::<Set>("web").unwrap().status.clone()
    }

    pub(super) fn condition(&self, kind: &str) -> Option<Condition> {
        self.status().conditions.into_iter().find(|condition| condition.kind == kind)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    pub(super) fn waits_for(&self) -> Option<WaitReason> {
        self.plan().waits.first().map(|wait| wait.reason)
    }

    pub(super) fn label(&mut self, pod: &str, key: &str, value: Option<&str>) {
        self.cluster.patch::<Pod>(pod, json!({"metadata": {"labels": {key: value}}}));
    }

    pub(super) fn mark(&mut self, pod: &str) {
        self.label(pod, keys::SPECIFIED_DELETE, Some("true"));
    }

    /// Fails the pod's readiness probe until its container is next restarted.
    pub(super) fn make_unready(&mut self, pod: &str) {
        self.cluster.edit::<Pod>(pod, |pod| pod["status"]["containerStatuses"][0]["ready"] = false.into());
        self.cluster.step_pod(pod);
    }

    pub(super) fn fail(&mut self, intent: Intent, subject: &str) {
        self.failures.push(Failure::on_pod(intent, subject, refit_runtime::Cause::Refused, "over quota"));
    }
}

pub(super) fn subjects(plan: &Plan, intent: Intent) -> Vec<String> {
    plan.actions
        .iter()
        .filter(|action| action.intent == intent)
        .map(|action| action.subject.to_string())
        .collect()
}

pub(super) fn claim_template() -> Value {
    json!({"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}})
}
