use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::rolloutpolicy::ClusterRolloutPolicy;
use refit_api::sidecarset::{SidecarSet, Status};
use refit_api::{Condition, Gates, Kind, WaitReason};
use refit_cache::{Custom, Node, Pod, Revision, View};
use refit_model::{Cluster, NAMESPACE};
use refit_rollout::stages::{AppliedPolicy, StagingInputs};
use refit_runtime::{CheckReadings, Intent, Plan, ReconcileContext};
use refit_webhook::pods::Bypass;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::admission::pods::choose;
use crate::history::SetHistory;
use crate::index::ActiveSet;
use crate::inject::{Injection, inject};
use crate::plan::plan;
use crate::snapshot::{SidecarSetObject, Snapshot};

pub(super) const HOT: &str = "{upgradeType: HotUpgrade, hotUpgradeEmptyImage: 'proxy:empty'}";

/// Reads the fields of a YAML flow mapping.
pub(super) fn yaml(fields: &str) -> Value {
    serde_yaml::from_str(&format!("{{{fields}}}")).unwrap()
}

/// A defaulted set that gives `app=web` the container `proxy`, unless `spec` says otherwise.
pub(super) fn set(name: &str, spec: &str) -> Value {
    let mut set =
        yaml("spec: {selector: {matchLabels: {app: web}}, containers: [{name: proxy, image: 'proxy:1'}]}");
    json_patch::merge(&mut set, &json!({"metadata": {"name": name}, "spec": yaml(spec)}));
    SidecarSet::apply_defaults(&mut set, None, &Gates::default());
    set
}

pub(super) fn entry(set: &Value) -> ActiveSet {
    let object = SidecarSetObject::decode(&set.to_string()).unwrap();
    assert!(object.spec.is_ok(), "{:?}", object.spec);
    ActiveSet::of(Arc::new(object)).unwrap()
}

pub(super) fn pod(name: &str) -> Value {
    yaml(&format!(
        "metadata: {{name: {name}, labels: {{app: web}}}}, spec: {{containers: [{{name: app, image: 'web:1'}}]}}"
    ))
}

/// The SidecarSet `mesh` in a model cluster.
#[derive(Default)]
pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) bypass: Option<Bypass>,
    /// Whether the planner's reads of annotations are still under way.
    pub(super) is_reading: bool,
    /// Whether a later webhook moves the images of new pods to a mirror.
    pub(super) has_mirror: bool,
    /// The version of every node's kubelet.
    pub(super) kubelet: &'static str,
    /// The answers to the queries of checks.
    pub(super) readings: Vec<CheckReadings>,
}

impl World {
    /// Settled, with the pods `web-0` and so on.
    pub(super) fn new(pods: usize, spec: &str) -> Self {
        let mut world = World::default();
        world.cluster.insert::<SidecarSetObject>(set("mesh", spec));
        (0..pods).for_each(|at| world.admit(pod(&format!("web-{at}"))));
        world.settle();
        world
    }

    pub(super) fn hot(pods: usize) -> Self {
        World::new(pods, &format!("containers: [{{name: proxy, image: 'proxy:1', upgradeStrategy: {HOT}}}]"))
    }

    pub(super) fn admit(&mut self, pod: Value) {
        let (set, revisions) = (self.set(), self.cluster.views());
        let history = SetHistory::new(&set.object, &set.spec, &revisions);
        let labels = Pod::decode(&pod.to_string()).unwrap().meta.labels;
        let revision = choose(&set.spec, &history, self.policy().as_ref(), &labels, 0).unwrap();
        let mut pod = inject(&pod, &[Injection { set: "mesh", revision }], false, self.cluster.now).unwrap();
        if self.has_mirror {
            for container in pod["spec"]["containers"].as_array_mut().unwrap() {
                container["image"] = format!("mirror/{}", container["image"].as_str().unwrap()).into();
            }
        }
        self.cluster.insert::<Pod>(pod);
    }

    fn policy(&self) -> Option<AppliedPolicy> {
        let policies = self.cluster.views::<Custom<ClusterRolloutPolicy>>();
        AppliedPolicy::find(SidecarSet::KIND, &self.set().object.meta, &[], &policies, None)
    }

    pub(super) fn set(&self) -> ActiveSet {
        ActiveSet::of(self.cluster.view("mesh").unwrap()).unwrap()
    }

    /// Changes the spec, and applies the defaults as admission would.
    pub(super) fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        self.cluster.edit::<SidecarSetObject>("mesh", |set| {
            let old = set.clone();
            change(&mut set["spec"]);
            SidecarSet::apply_defaults(set, Some(&old), &Gates::default());
        });
    }

    pub(super) fn spec(&mut self, patch: &str) {
        self.edit(|spec| json_patch::merge(spec, &yaml(patch)));
    }

    pub(super) fn strategy(&mut self, patch: &str) {
        self.spec(&format!("updateStrategy: {{{patch}}}"));
    }

    pub(super) fn image(&mut self, tag: &str) {
        self.edit(|spec| spec["containers"][0]["image"] = format!("proxy:{tag}").into());
    }

    pub(super) fn plan(&self) -> Plan {
        let set = self.set();
        let mut pods = self.cluster.views::<Pod>();
        pods.retain(|pod| pod.meta.labels.matches(&set.spec.selector));
        let annotations_of = |pod: &Pod| {
            let annotations = &self.pod(&pod.meta.name)["metadata"]["annotations"];
            BTreeMap::deserialize(annotations).ok().filter(|_| !self.is_reading)
        };
        let node = json!({"status": {"nodeInfo": {"kubeletVersion": self.kubelet}}});
        let node = Arc::new(Node::decode(&node.to_string()).unwrap());
        plan(&Snapshot {
            set: &set.object,
            pods,
            revisions: self.cluster.views(),
            revision_namespace: NAMESPACE.into(),
            annotations_of: &annotations_of,
            is_canary: &|name| name == "canary",
            is_exempt: &|_| false,
            bypass: self.bypass.clone(),
            staging: StagingInputs { policy: self.policy(), node: &|_| Some(node.clone()) },
            reconcile: ReconcileContext { readings: &self.readings, ..self.cluster.reconcile_context() },
        })
    }

    /// Stores the latest revision, and returns the plan after that.
    pub(super) fn plan_for_pods(&mut self) -> Plan {
        let plan = self.plan();
        let creations = plan.actions.iter().filter(|action| action.intent == Intent::Create);
        creations.for_each(|action| self.cluster.run(action, usize::MAX));
        self.plan()
    }

    /// The pods that the next plan upgrades, in order.
    pub(super) fn next_upgrades(&mut self) -> Vec<String> {
        let upgrades =
            self.plan_for_pods().actions.into_iter().filter(|it| it.intent == Intent::UpdateInPlace);
        upgrades.map(|action| action.writes[0].target.key.name.to_string()).collect()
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

    pub(super) fn pod(&self, name: &str) -> &Value {
        self.cluster.json::<Pod>(name)
    }

    pub(super) fn patch_pod(&mut self, name: &str, patch: &str) {
        self.cluster.patch::<Pod>(name, yaml(patch));
    }

    pub(super) fn annotation(&self, pod: &str, key: &str) -> &str {
        self.pod(pod)["metadata"]["annotations"][key].as_str().unwrap_or_default()
    }

    /// For each pod, the tags of its sidecars' images joined by `+`.
    pub(super) fn tags(&self) -> Vec<String> {
        let tags = |pod: &Arc<Pod>| {
            pod.spec
                .containers
                .iter()
                .filter_map(|it| it.image.strip_prefix("proxy:"))
                .collect::<Vec<_>>()
                .join("+")
        };
        self.cluster.views::<Pod>().iter().map(tags).collect()
    }

    /// Fails or passes the readiness probe of the container `app`, which comes last.
    pub(super) fn set_app_ready(&mut self, pod: &str, is_ready: bool) {
        self.cluster.edit::<Pod>(pod, |pod| {
            pod["status"]["containerStatuses"].as_array_mut().unwrap().last_mut().unwrap()["ready"] =
                is_ready.into();
        });
        self.cluster.step_pod(pod);
    }

    /// Sorted by number.
    pub(super) fn revisions(&self) -> Vec<Arc<Revision>> {
        let mut revisions = self.cluster.views::<Revision>();
        revisions.sort_by_key(|revision| revision.number);
        revisions
    }

    pub(super) fn status(&self) -> Status {
        self.set().object.status.clone()
    }

    pub(super) fn condition(&self, kind: &str) -> Condition {
        self.status().conditions.into_iter().find(|condition| condition.kind == kind).unwrap()
    }

    pub(super) fn waits_for(&self) -> Option<WaitReason> {
        self.plan().waits.first().map(|wait| wait.reason)
    }
}
