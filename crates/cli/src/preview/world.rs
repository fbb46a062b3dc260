//! A copy of one workload's part of the cluster, in which its rollout is played to the end.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use refit_api::cloneset::CloneSet;
use refit_api::daemonset::DaemonSet;
use refit_api::sidecarset::SidecarSet;
use refit_api::statefulset::StatefulSet;
use refit_cache::pod::LifecycleState;
use refit_cache::{Custom, Name, Node, Pod, Pvc, Revision, StorageClass, Text, Uid, View};
use refit_model::{Cluster, NAMESPACE};
use refit_runtime::{Action, Plan, Verb};
use serde::Deserialize;
use serde_json::{Value, json};

use super::effects::{Effects, Ledger};
use super::{Inputs, pods};
use crate::api::{nested, number};
use crate::kind::Kind;
use crate::manager::Settings;
use crate::members::decode;
use crate::output::text::few;
use crate::workload::Workload;

const MAX_PODS: usize = 20_000;
/// Pods times passes. Beyond this, the rest of a rollout is played as one wave.
const PATIENCE: usize = if cfg!(test) { 20_000 } else { 2_000_000 };
/// No rollout needs this many passes, once its waves have been widened.
const MAX_RECONCILES: usize = 100_000;

pub(super) struct World<'a> {
    workload: &'a Workload,
    settings: Settings,
    cluster: Cluster,
    ledger: Ledger,
    /// Pods that have been created or are being updated, and will be ready after this wave.
    starting: BTreeSet<Name>,
    /// Pods that are gone, and take with them the claims that they own.
    gone: HashSet<Uid>,
    /// The claims that exist in the real cluster.
    real_claims: HashSet<Uid>,
    hooks_passed: BTreeSet<&'static str>,
    healed: Vec<String>,
    reconciles: usize,
    work: usize,
}

impl<'a> World<'a> {
    pub(super) fn new(workload: &'a Workload, inputs: Inputs, settings: Settings) -> Result<Self> {
        ensure!(workload.desired() <= MAX_PODS, "{workload}: more than {MAX_PODS} pods cannot be previewed");
        let mut cluster = Cluster::default();
        cluster.now = refit_runtime::now();
        let own = vec![workload.json.clone()];
        match workload.kind {
            Kind::CloneSet => insert::<Custom<CloneSet>>(&mut cluster, own)?,
            Kind::StatefulSet => insert::<Custom<StatefulSet>>(&mut cluster, own)?,
            Kind::SidecarSet => insert::<Custom<SidecarSet>>(&mut cluster, own)?,
            _ => insert::<Custom<DaemonSet>>(&mut cluster, own)?,
        }
        insert::<Pod>(&mut cluster, inputs.pods)?;
        insert::<Pvc>(&mut cluster, inputs.claims)?;
        insert::<Revision>(&mut cluster, inputs.revisions)?;
        insert::<Node>(&mut cluster, inputs.nodes)?;
        insert::<StorageClass>(&mut cluster, inputs.classes)?;
        let claims = cluster.views::<Pvc>().into_iter().filter(|claim| !claim.meta.terminating);
        let mut world = World {
            workload,
            settings,
            real_claims: claims.map(|claim| claim.meta.uid.clone()).collect(),
            cluster,
            ledger: Ledger::default(),
            starting: BTreeSet::new(),
            gone: HashSet::new(),
            hooks_passed: BTreeSet::new(),
            healed: Vec::new(),
            reconciles: 0,
            work: 0,
        };
        world
            .cluster
            .views::<Pod>()
            .iter()
            .filter(|pod| pod.meta.terminating)
            .for_each(|pod| world.remove(pod));
        Ok(world)
    }

    fn set<K: refit_api::Kind + PartialEq>(&self) -> Arc<Custom<K>> {
        self.cluster.view(&self.workload.meta.name).expect("no planner deletes its own workload")
    }

    fn patch(&mut self, patch: Value) {
        let name = &self.workload.meta.name;
        match self.workload.kind {
            Kind::CloneSet => self.cluster.patch::<Custom<CloneSet>>(name, patch),
            Kind::StatefulSet => self.cluster.patch::<Custom<StatefulSet>>(name, patch),
            Kind::SidecarSet => self.cluster.patch::<Custom<SidecarSet>>(name, patch),
            _ => self.cluster.patch::<Custom<DaemonSet>>(name, patch),
        }
    }

    fn patch_rolling(&mut self, field: &str, value: Value) {
        if let Some(pointer) = self.workload.kind.rolling(field) {
            self.patch(nested(&pointer, value));
        }
    }

    /// What the rollout waits for now. A SidecarSet's pods have their real namespace in their name.
    pub(super) fn waits(&self) -> Vec<String> {
        let mut waits = self.plan().waits;
        waits.iter_mut().flat_map(|wait| &mut wait.subjects).for_each(|subject| subject.namespace.clear());
        waits.iter().map(ToString::to_string).collect()
    }

    fn plan(&self) -> Plan {
        let (cluster, meta, gates) = (&self.cluster, &self.workload.meta, self.settings.gates);
        let (revisions, reconcile) = (cluster.views(), cluster.reconcile_context());
        let owned_and_others =
            || cluster.views::<Pod>().into_iter().partition(|pod| pod.meta.is_controlled_by(meta));
        match self.workload.kind {
            Kind::CloneSet => {
                let (pods, strangers) = owned_and_others();
                refit_cloneset::plan(&refit_cloneset::Snapshot {
                    set: &self.set(),
                    pods,
                    claims: cluster
                        .views::<Pvc>()
                        .into_iter()
                        .filter(|c| c.meta.is_controlled_by(meta))
                        .collect(),
                    strangers,
                    revisions,
                    pull_jobs: None,
                    node_label: &|node, key| cluster.view::<Node>(node)?.meta.labels.get(key).map(Text::from),
                    gates,
                    exclude_preparing_delete: self.settings.exclude_preparing_delete,
                    reconcile,
                })
            }
            Kind::StatefulSet => refit_statefulset::plan(&refit_statefulset::Snapshot {
                set: &self.set(),
                pods: cluster.views(),
                claims: cluster.views(),
                classes: cluster.views(),
                revisions,
                pull_jobs: None,
                gates,
                reconcile,
            }),
            Kind::SidecarSet => {
                let annotations_of = |pod: &Pod| {
                    BTreeMap::deserialize(&cluster.json::<Pod>(&pod.meta.name)["metadata"]["annotations"])
                        .ok()
                };
                refit_sidecarset::preview(&self.set(), cluster.views(), revisions, &annotations_of, reconcile)
            }
            _ => {
                let (pods, others): (_, Vec<_>) = owned_and_others();
                let (orphans, namesakes) =
                    others.into_iter().partition(|pod| pod.meta.controller().is_none());
                refit_daemonset::plan(&refit_daemonset::Snapshot {
                    set: &self.set(),
                    pods,
                    orphans,
                    namesakes,
                    revisions,
                    pull_jobs: None,
                    nodes: cluster.views(),
                    backoff: &refit_daemonset::Backoff::default(),
                    gates,
                    assign_pods_by_scheduler: true,
                    reconcile,
                })
            }
        }
    }

    /// Plays wave after wave, until nothing but the user could make more happen.
    pub(super) fn roll_out(&mut self) -> Result<Effects> {
        loop {
            let last = self.reconcile()?;
            self.ledger.end_wave();
            if self.work > PATIENCE && !self.ledger.effects.has_more_waves {
                self.widen_waves();
            }
            if self.finish_starting() | self.grow_claims() {
                self.cluster.wait(self.min_ready_seconds());
            } else if !self.heal() {
                match last.look_again.filter(|time| *time > self.cluster.now) {
                    Some(time) => self.cluster.now = time,
                    None => return Ok(std::mem::take(&mut self.ledger).finish(self.usual_cause())),
                }
            }
        }
    }

    /// Passes until the controller has to wait for a kubelet. Returns its last plan.
    fn reconcile(&mut self) -> Result<Plan> {
        loop {
            let plan = self.plan();
            self.reconciles += 1;
            self.work += plan.progress.map_or(0, |progress| progress.current as usize);
            ensure!(
                self.reconciles < MAX_RECONCILES,
                "{}: the rollout would never come to rest",
                self.workload
            );
            plan.recreation_causes.iter().for_each(|(pod, cause)| self.ledger.explain(in_model(pod), cause));
            plan.actions.iter().try_for_each(|action| self.carry_out(action))?;
            self.cluster.write_status(&plan);
            if !self.collect_claims() && plan.actions.is_empty() && !self.pass_hooks() {
                return Ok(plan);
            }
        }
    }

    fn carry_out(&mut self, action: &Action) -> Result<()> {
        let (name, before) = (in_model(&action.subject), self.cluster.view::<Pod>(in_model(&action.subject)));
        // Other steps of an update belong to one that is already under way, or hand the pod to a hook.
        if action.begins_update {
            // The first write records all the work, which then counts as done at the end of the wave.
            self.cluster.run(action, 1);
            let states = before.zip(self.cluster.view::<Pod>(name));
            let restarts = states.map(|(before, after)| pods::restarting(&before, &after));
            self.ledger.updated(name, restarts.unwrap_or_default());
            self.starting.insert(name.into());
            return Ok(());
        }
        for write in action.writes.iter().filter(|write| write.target.resource == Pod::RESOURCE) {
            if let Verb::Create(json) = &write.verb {
                Pod::decode(json)
                    .with_context(|| format!("{}: the template gives no valid pod", self.workload))?;
            }
        }
        self.cluster.run(action, usize::MAX);
        match (before, self.cluster.view::<Pod>(name)) {
            (None, Some(pod)) => {
                self.ledger.created(name, self.place_of(&pod));
                self.starting.insert(name.into());
            }
            (Some(before), Some(pod)) if pod.meta.terminating => {
                if before.is_active() {
                    self.ledger.deleted(name, self.place_of(&pod));
                }
                self.remove(&pod);
            }
            _ => {}
        }
        Ok(())
    }

    fn place_of(&self, pod: &Pod) -> String {
        match self.workload.kind {
            Kind::StatefulSet => pod.meta.name.to_string(),
            Kind::DaemonSet => node_of(pod).map(ToString::to_string).unwrap_or_default(),
            _ => String::new(),
        }
    }

    fn remove(&mut self, pod: &Pod) {
        self.cluster.remove::<Pod>(&pod.meta.name);
        self.starting.remove(&pod.meta.name);
        self.gone.insert(pod.meta.uid.clone());
    }

    /// The model's own collector would take an owner that was not copied for one that is gone.
    fn collect_claims(&mut self) -> bool {
        let mut claims = self.cluster.views::<Pvc>();
        claims.retain(|claim| {
            let owners = &claim.meta.owners;
            claim.meta.terminating
                || (!owners.is_empty() && owners.iter().all(|by| self.gone.contains(&by.uid)))
        });
        for claim in &claims {
            self.cluster.remove::<Pvc>(&claim.meta.name);
            if self.real_claims.contains(&claim.meta.uid) {
                self.ledger.effects.claims_deleted.push(claim.meta.name.to_string());
            }
        }
        !claims.is_empty()
    }

    fn pass_hooks(&mut self) -> bool {
        let (lifecycle, mut has_released) = (self.workload.lifecycle(), false);
        for pod in self.cluster.views::<Pod>() {
            let (name, hook) = match pod.state {
                Some(LifecycleState::PreparingUpdate) => ("inPlaceUpdate", &lifecycle.in_place_update),
                Some(LifecycleState::PreparingDelete) => ("preDelete", &lifecycle.pre_delete),
                _ => continue,
            };
            let Some(hook) = hook else { continue };
            self.cluster.edit::<Pod>(&pod.meta.name, |json| pods::release(json, hook));
            if self
                .cluster
                .view::<Pod>(&pod.meta.name)
                .is_some_and(|now| now.meta.resource_version != pod.meta.resource_version)
            {
                self.hooks_passed.insert(name);
                has_released = true;
            }
        }
        has_released
    }

    fn finish_starting(&mut self) -> bool {
        let (starting, now) = (std::mem::take(&mut self.starting), self.cluster.now);
        for pod in starting.iter().filter_map(|name| self.cluster.view::<Pod>(name)).collect::<Vec<_>>() {
            self.cluster.edit::<Pod>(&pod.meta.name, |json| pods::make_ready(json, node_of(&pod), now));
        }
        !starting.is_empty()
    }

    fn grow_claims(&mut self) -> bool {
        let mut claims = self.cluster.views::<Pvc>();
        claims.retain(|claim| claim.is_growing());
        for claim in &claims {
            let status = json!({"capacity": {"storage": claim.spec.request.to_string()}, "conditions": null});
            self.cluster.patch::<Pvc>(&claim.meta.name, json!({"status": status}));
            self.ledger.effects.claims_grown.push(claim.meta.name.to_string());
        }
        !claims.is_empty()
    }

    /// Pods that are unready today stay so for as long as the rollout gets on without them. Then they recover,
    /// so that what they hold up is previewed too.
    fn heal(&mut self) -> bool {
        let mut unsettled = self.cluster.views::<Pod>();
        unsettled.retain(|pod| {
            (pod.meta.is_controlled_by(&self.workload.meta) || self.workload.stamp_on(pod).is_some())
                && pods::is_unsettled(pod)
                && !self.healed.iter().any(|name| *name == pod.meta.name)
        });
        self.healed.extend(unsettled.iter().map(|pod| pod.meta.name.to_string()));
        self.starting.extend(unsettled.iter().map(|pod| pod.meta.name.clone()));
        self.finish_starting()
    }

    fn min_ready_seconds(&self) -> i64 {
        number(&self.workload.json, "/spec/minReadySeconds")
            .max(number(self.workload.rolling("minReadySeconds"), ""))
    }

    fn surges(&self) -> bool {
        let surge = self.workload.rolling("maxSurge");
        !(surge.is_null() || surge == 0 || surge == "0%")
    }

    fn widen_waves(&mut self) {
        self.ledger.effects.has_more_waves = true;
        let limit = if self.workload.kind == Kind::DaemonSet && self.surges() {
            "maxSurge"
        } else {
            "maxUnavailable"
        };
        if self.workload.json["spec"]["updateStrategy"]["type"] != "OnDelete" {
            self.patch_rolling(limit, "100%".into());
        }
        if !self.workload.json["spec"]["scaleStrategy"].is_null() {
            self.patch(json!({"spec": {"scaleStrategy": {"maxUnavailable": null}}}));
        }
        if self.workload.kind == Kind::StatefulSet {
            self.patch(json!({"spec": {"podManagementPolicy": "Parallel"}}));
        }
    }

    /// Takes away a pause, a partition and a choice of nodes. Returns whether there was any.
    pub(super) fn lift_holds(&mut self) -> bool {
        let is_set =
            |field: &&str| ![Value::Null, false.into(), 0.into()].contains(self.workload.rolling(field));
        let holds: Vec<_> = ["paused", "partition", "selector"].into_iter().filter(is_set).collect();
        holds.iter().for_each(|field| self.patch_rolling(field, Value::Null));
        !holds.is_empty()
    }

    fn usual_cause(&self) -> &'static str {
        match self.workload.kind {
            _ if self.surges() => "maxSurge starts a new pod beside the old one",
            Kind::DaemonSet => "rollingUpdateType is Standard",
            _ => "they are marked for deletion",
        }
    }

    pub(super) fn assumptions(&self) -> Vec<String> {
        let hooks = self.hooks_passed.iter().map(|hook| format!("the {hook} hook lets each pod go"));
        let healed = format!("these pods, which are not available now, become so: {}", few(&self.healed));
        hooks.chain((!self.healed.is_empty()).then_some(healed)).collect()
    }
}

/// The name of the pod that a planner calls `subject`.
fn in_model(subject: &str) -> &str {
    subject.strip_prefix(NAMESPACE).and_then(|rest| rest.strip_prefix('/')).unwrap_or(subject)
}

fn node_of(pod: &Pod) -> Option<&Text> {
    pod.node.as_ref().or(pod.pinned_to.as_ref())
}

/// The model trusts what it is given, so each object is tried first.
pub(super) fn insert<V: View>(cluster: &mut Cluster, objects: Vec<Value>) -> Result<()> {
    for object in objects {
        let name = &object["metadata"]["name"];
        decode::<V>(&object).with_context(|| format!("cannot read {} {name}", V::RESOURCE.kind))?;
        cluster.insert::<V>(object);
    }
    Ok(())
}

#[cfg(test)]
impl World<'_> {
    /// What the next preview would gather.
    pub(super) fn export(&self) -> (Value, Inputs) {
        fn all<V: View>(cluster: &Cluster) -> Vec<Value> {
            cluster.views::<V>().iter().map(|view| cluster.json::<V>(&view.meta().name).clone()).collect()
        }
        let cluster = &self.cluster;
        let sets = [all::<Custom<CloneSet>>, all::<Custom<StatefulSet>>, all::<Custom<DaemonSet>>];
        let inputs = Inputs {
            pods: all::<Pod>(cluster),
            claims: all::<Pvc>(cluster),
            revisions: all::<Revision>(cluster),
            nodes: all::<Node>(cluster),
            classes: Vec::new(),
        };
        (sets.into_iter().flat_map(|all| all(cluster)).next().unwrap(), inputs)
    }
}
