//! A UnitedDeployment in the model cluster, with a toy controller for its workloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::uniteddeployment::{SUBSET, Status, WorkloadKind};
use refit_api::{Condition, go, keys};
use refit_cache::{Pod, View};
use refit_model::Cluster;
use refit_rollout::stages::AppliedPolicy;
use refit_runtime::{Plan, ReconcileContext};
use serde_json::{Value, json};

use crate::plan::plan;
use crate::snapshot::{Member, Snapshot, United};
use crate::workload::{
    self, AdvancedStatefulSetKind, CloneSetKind, DeploymentKind, NativeStatefulSetKind, SubsetKind,
    SubsetWorkload, Watched,
};

/// Calls a method of the cluster with the view of a kind that is only known at run time.
macro_rules! of_kind {
    ($kind:expr, $cluster:expr, $method:ident($($argument:expr),*)) => {
        match $kind {
            WorkloadKind::CloneSet => $cluster.$method::<Watched<CloneSetKind>>($($argument),*),
            WorkloadKind::AdvancedStatefulSet => $cluster.$method::<Watched<AdvancedStatefulSetKind>>($($argument),*),
            WorkloadKind::StatefulSet => $cluster.$method::<Watched<NativeStatefulSetKind>>($($argument),*),
            WorkloadKind::Deployment => $cluster.$method::<Watched<DeploymentKind>>($($argument),*),
        }
    };
}

pub(super) fn template(kind: WorkloadKind, tag: &str) -> Value {
    let metadata = json!({"labels": {"app": "web"}});
    let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "image": format!("web:{tag}")}]}});
    json!({kind.field(): {"metadata": metadata, "spec": {"template": pod}}})
}

/// The UnitedDeployment `web`, with `more` merged into its spec.
pub(super) fn united(kind: WorkloadKind, replicas: u32, subsets: Value, more: Value) -> Value {
    let mut spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": {"app": "web"}},
        "template": template(kind, "1"),
        "topology": {"subsets": subsets},
    });
    json_patch::merge(&mut spec, &more);
    json!({"metadata": {"name": "web"}, "spec": spec})
}

pub(super) fn named(names: &str) -> Value {
    names.split(' ').map(|name| json!({"name": name})).collect()
}

pub(super) struct World {
    pub(super) cluster: Cluster,
    /// How many pods find a node, for the subsets that have a limit.
    pub(super) room: BTreeMap<&'static str, usize>,
}

impl World {
    pub(super) fn of(united: Value) -> Self {
        let mut cluster = Cluster::default();
        cluster.insert::<United>(united);
        World { cluster, room: BTreeMap::new() }
    }

    pub(super) fn settled(kind: WorkloadKind, replicas: u32, subsets: Value) -> Self {
        let mut world = World::of(united(kind, replicas, subsets, json!({})));
        world.settle();
        world
    }

    pub(super) fn united(&self) -> Arc<United> {
        self.cluster.views().remove(0)
    }

    pub(super) fn kind(&self) -> WorkloadKind {
        self.united().spec.as_ref().unwrap().kind
    }

    pub(super) fn status(&self) -> Status {
        self.united().status.clone()
    }

    pub(super) fn condition(&self, kind: &str) -> Condition {
        self.status().conditions.into_iter().find(|found| found.kind == kind).unwrap_or_default()
    }

    pub(super) fn spec(&mut self, patch: Value) {
        self.cluster.patch::<United>("web", json!({"spec": patch}));
    }

    pub(super) fn subsets(&mut self, subsets: Value) {
        self.spec(json!({"topology": {"subsets": subsets}}));
    }

    /// Merges into the spec of the workloads' template.
    pub(super) fn template(&mut self, patch: Value) {
        self.spec(json!({"template": {self.kind().field(): {"spec": patch}}}));
    }

    pub(super) fn image(&mut self, tag: &str) {
        self.spec(json!({"template": template(self.kind(), tag)}));
    }

    pub(super) fn change_kind(&mut self, kind: WorkloadKind) {
        self.cluster.edit::<United>("web", |united| united["spec"]["template"] = template(kind, "1"));
    }

    pub(super) fn workloads(&self) -> Vec<SubsetWorkload> {
        fn of<K: SubsetKind>(cluster: &Cluster) -> Vec<SubsetWorkload> {
            // The model keeps both kinds of StatefulSet together.
            let is_of_kind = |it: &SubsetWorkload| {
                cluster.json::<Watched<K>>(&it.meta.name)["apiVersion"]
                    == Watched::<K>::RESOURCE.api_version()
            };
            cluster.views::<Watched<K>>().iter().map(|it| it.0.clone()).filter(is_of_kind).collect()
        }
        [of::<CloneSetKind>, of::<AdvancedStatefulSetKind>, of::<NativeStatefulSetKind>, of::<DeploymentKind>]
            .iter()
            .flat_map(|of| of(&self.cluster))
            .collect()
    }

    pub(super) fn workload(&self, subset: &str) -> SubsetWorkload {
        let is_it = |it: &SubsetWorkload| it.subset() == Some(subset) && it.kind == self.kind();
        self.workloads().into_iter().find(is_it).unwrap_or_else(|| panic!("{subset} has no workload"))
    }

    pub(super) fn json(&self, workload: &SubsetWorkload) -> Value {
        of_kind!(workload.kind, self.cluster, json(&workload.meta.name)).clone()
    }

    pub(super) fn patch(&mut self, workload: &SubsetWorkload, patch: Value) {
        of_kind!(workload.kind, self.cluster, patch(&workload.meta.name, patch));
    }

    /// Adds a copy of a workload, with `metadata` merged in.
    pub(super) fn copy(&mut self, workload: &SubsetWorkload, metadata: Value) {
        let mut copy = self.json(workload);
        json_patch::merge(
            &mut copy,
            &json!({"metadata": {"uid": null, "creationTimestamp": null}, "status": null}),
        );
        json_patch::merge(&mut copy["metadata"], &metadata);
        of_kind!(workload.kind, self.cluster, insert(copy));
    }

    /// Such as `a=2 b=1`.
    pub(super) fn sizes(&self) -> String {
        let size = |it: &SubsetWorkload| format!("{}={}", it.subset().unwrap(), it.replicas);
        let mut sizes: Vec<_> = self.workloads().iter().map(size).collect();
        sizes.sort();
        sizes.join(" ")
    }

    pub(super) fn pods(&self) -> Vec<Arc<Pod>> {
        self.cluster.views::<Pod>().into_iter().filter(|pod| pod.is_active()).collect()
    }

    pub(super) fn pods_of(&self, workload: &SubsetWorkload) -> Vec<Arc<Pod>> {
        self.pods().into_iter().filter(|pod| pod.meta.is_controlled_by(&workload.meta)).collect()
    }

    pub(super) fn ready(&self) -> u32 {
        self.pods().iter().filter(|pod| pod.is_ready()).count() as u32
    }

    pub(super) fn uids(&self) -> Vec<String> {
        self.pods().iter().map(|pod| pod.meta.uid.to_string()).collect()
    }

    pub(super) fn plan(&self) -> Plan {
        self.plan_in(self.cluster.reconcile_context())
    }

    pub(super) fn plan_in(&self, reconcile: ReconcileContext<'_>) -> Plan {
        let (united, workloads) = (self.united(), self.workloads());
        let is_member =
            |it: &&SubsetWorkload| it.meta.controller().is_none_or(|by| by.uid == united.meta.uid);
        let member = |it: &SubsetWorkload| Member { pods: self.pods_of(it), workload: it.clone() };
        plan(&Snapshot {
            united: &united,
            members: workloads.iter().filter(is_member).map(member).collect(),
            revisions: self.cluster.views(),
            workload_named: &|name| workloads.iter().find(|it| it.meta.name == name).cloned(),
            unserved: None,
            policy: AppliedPolicy::find("UnitedDeployment", &united.meta, &self.cluster.views(), &[], None),
            reconcile,
        })
    }

    pub(super) fn reconcile(&mut self) -> bool {
        self.cluster.carry_out(&self.plan())
    }

    /// Runs the UnitedDeployment's controller alone.
    pub(super) fn reconciles(&mut self) {
        assert!((0..20).any(|_| !self.reconcile()), "it keeps writing: {:#?}", self.plan());
    }

    /// Runs everything until nothing moves. `check` sees each state on the way.
    pub(super) fn settle_checking(&mut self, check: impl Fn(&World)) {
        let is_still = |_| {
            let moved = self.reconcile() | self.step();
            check(self);
            !moved
        };
        assert!((0..400).any(is_still), "it never settles: {:#?}", self.plan());
    }

    pub(super) fn settle(&mut self) {
        self.settle_checking(|_| {});
    }

    pub(super) fn settle_after(&mut self, seconds: i64) {
        self.cluster.wait(seconds);
        self.settle();
    }

    /// One step of each workload's controller, the scheduler and the kubelets. Returns whether any moved.
    pub(super) fn step(&mut self) -> bool {
        let versions = |world: &World| -> Vec<u64> {
            let pods = world.cluster.views::<Pod>();
            pods.iter()
                .map(|pod| pod.meta.resource_version)
                .chain(world.workloads().iter().map(|it| it.meta.resource_version))
                .collect()
        };
        let before = versions(self);
        self.workloads().iter().for_each(|workload| self.control(workload));
        self.cluster.collect_garbage();
        for pod in self.cluster.views::<Pod>() {
            let subset = pod.meta.labels.get(SUBSET).unwrap();
            let is_neighbour =
                |it: &&Arc<Pod>| it.node.is_some() && it.meta.labels.get(SUBSET) == Some(subset);
            let is_full = |room: &usize| self.pods().iter().filter(is_neighbour).count() >= *room;
            if pod.is_active() && pod.node.is_none() && self.room.get(subset).is_some_and(is_full) {
                let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"});
                self.cluster.patch::<Pod>(
                    &pod.meta.name,
                    json!({"status": {"phase": "Pending", "conditions": [refusal]}}),
                );
            } else {
                self.cluster.step_pod(&pod.meta.name);
            }
        }
        versions(self) != before
    }

    /// Scales, or else replaces one pod. A native StatefulSet replaces none while any is unready.
    fn control(&mut self, workload: &SubsetWorkload) {
        let spec = self.json(workload)["spec"].take();
        let revision = go::hash(&spec["template"].to_string()).to_string();
        let is_updated = |pod: &Arc<Pod>| pod.meta.labels.get(keys::REVISION) == Some(&revision);
        let mut pods = self.pods_of(workload);
        pods.sort_by_key(|pod| (pod.node.is_some(), pod.is_ready()));
        let (wanted, ready) = (workload.replicas as usize, pods.iter().filter(|pod| pod.is_ready()).count());
        let outdated: Vec<_> = pods.iter().filter(|pod| !is_updated(pod)).collect();
        let status = json!({
            "observedGeneration": workload.meta.generation,
            "replicas": pods.len(),
            "readyReplicas": ready,
            "availableReplicas": ready,
            "updatedReplicas": pods.len() - outdated.len(),
            "updateRevision": revision,
        });
        self.patch(workload, json!({"status": status}));
        if pods.len() < wanted {
            let names = (0..).map(|ordinal| format!("{}-{ordinal}", workload.meta.name));
            let name = names.into_iter().find(|name| self.cluster.view::<Pod>(name).is_none());
            let owner = json!({"apiVersion": "v1", "kind": workload::resource(workload.kind).kind,
                "name": workload.meta.name, "uid": workload.meta.uid.to_string(), "controller": true});
            let mut pod = spec["template"].clone();
            let metadata =
                json!({"name": name, "labels": {keys::REVISION: revision}, "ownerReferences": [owner]});
            json_patch::merge(&mut pod["metadata"], &metadata);
            self.cluster.insert::<Pod>(pod);
        } else if pods.len() > wanted {
            self.cluster.delete::<Pod>(&pods[0].meta.name);
        } else if outdated.len() > workload.partition.unwrap() as usize {
            let limit =
                spec.pointer(workload.kind.max_unavailable_pointer()).and_then(Value::as_u64).unwrap_or(1);
            let is_free = !outdated[0].is_ready() && workload.kind != WorkloadKind::StatefulSet;
            if is_free || wanted - ready < limit as usize {
                self.cluster.delete::<Pod>(&outdated[0].meta.name);
            }
        }
    }
}
