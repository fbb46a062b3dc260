//! Runs one workload's rollout to its end, in a model cluster that holds a copy of the workload's objects.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Context, Result, bail, ensure};
use refit_api::Gate;
use refit_api::cloneset::CloneSet;
use refit_api::daemonset::DaemonSet;
use refit_api::rolloutpolicy::RolloutPhase;
use refit_api::sidecarset::SidecarSet;
use refit_api::statefulset::StatefulSet;
use refit_cache::pod::LifecycleState;
use refit_cache::{Custom, Key, Namespace, Node, Pod, Pvc, Revision, StorageClass, Uid, View};
use refit_model::{Cluster, kubelet};
use refit_runtime::{Action, Failure, Intent, Plan, Verb, Write};
use serde_json::{Value, json};

use super::effects::{Effects, EffectsRecorder};
use super::resizes::PlannedResizes;
use super::staging::{PolicyOutline, PreviewedPolicy};
use super::{Inputs, planners, pods};
use crate::api::{nested, number};
use crate::kind::SupportedKind;
use crate::manager::ManagerSettings;
use crate::output::text::few;
use crate::workload::WorkloadObject;

const MAX_PODS: usize = 20_000;
/// The most pods that are planned, summed over all reconciles, before the rest of a rollout is run as one wave.
const MAX_PODS_PLANNED: usize = if cfg!(test) { 20_000 } else { 2_000_000 };
/// No rollout needs this many reconciles once its waves have been widened.
const MAX_RECONCILES: usize = 100_000;

/// A rollout in the model cluster. A wave is all that the controller does before it must wait for a kubelet.
pub(super) struct ModelRollout<'a> {
    workload: &'a WorkloadObject,
    settings: ManagerSettings,
    cluster: Cluster,
    recorder: EffectsRecorder,
    /// The pods that this wave has created or is updating. They become ready when it ends.
    starting: BTreeSet<Key>,
    /// The PVCs that exist in the real cluster, and that the rollout has not deleted so far.
    real_pvcs: BTreeMap<Key, Uid>,
    /// The names of the lifecycle hooks that were assumed to release pods.
    released_hooks: BTreeSet<&'static str>,
    /// The names of the unavailable pods that were assumed to recover.
    recovered: Vec<String>,
    /// The UIDs of the real pods whose update has not begun so far.
    real_pods: HashSet<Uid>,
    pub(super) resizes: PlannedResizes,
    /// The refused updates of the real pods that are left.
    refusals: Vec<Failure>,
    policy: Option<PreviewedPolicy>,
    /// The rollout has been at one of the policy's stages.
    was_staged: bool,
    reconciles: usize,
    pods_planned: usize,
}

impl<'a> ModelRollout<'a> {
    /// Copies the workload and its inputs into a new model cluster.
    pub(super) fn new(
        workload: &'a WorkloadObject,
        inputs: Inputs,
        settings: ManagerSettings,
    ) -> Result<Self> {
        ensure!(workload.desired() <= MAX_PODS, "{workload}: more than {MAX_PODS} pods cannot be previewed");
        let (mut cluster, own) = (Cluster::at(refit_runtime::now()), workload.json.clone());
        match workload.kind {
            SupportedKind::CloneSet => cluster.add::<Custom<CloneSet>>(own)?,
            SupportedKind::StatefulSet => cluster.add::<Custom<StatefulSet>>(own)?,
            SupportedKind::DaemonSet => cluster.add::<Custom<DaemonSet>>(own)?,
            SupportedKind::SidecarSet => cluster.add::<Custom<SidecarSet>>(own)?,
            SupportedKind::UnitedDeployment => {
                bail!("{workload} is previewed through the workloads of its subsets")
            }
        }
        add_all::<Pod>(&mut cluster, inputs.pods)?;
        add_all::<Pvc>(&mut cluster, inputs.pvcs)?;
        add_all::<Revision>(&mut cluster, inputs.revisions)?;
        add_all::<Node>(&mut cluster, inputs.nodes)?;
        add_all::<Namespace>(&mut cluster, Vec::from_iter(inputs.namespace))?;
        add_all::<StorageClass>(&mut cluster, inputs.classes)?;
        cluster.assume_missing_owners_exist();
        let pvcs = cluster.list::<Pvc>()?.into_iter().filter(|pvc| !pvc.meta.terminating);
        let mut rollout = ModelRollout {
            workload,
            settings,
            real_pvcs: pvcs.map(|pvc| (pvc.meta.key(), pvc.meta.uid.clone())).collect(),
            real_pods: cluster.list::<Pod>()?.iter().map(|pod| pod.meta.uid.clone()).collect(),
            resizes: PlannedResizes::default(),
            refusals: inputs.refusals,
            cluster,
            recorder: EffectsRecorder::default(),
            starting: BTreeSet::new(),
            released_hooks: BTreeSet::new(),
            recovered: Vec::new(),
            policy: inputs.policy.filter(|_| settings.gates.is_on(Gate::StagedRollouts)),
            was_staged: false,
            reconciles: 0,
            pods_planned: 0,
        };
        rollout.remove_terminating_pods()?;
        Ok(rollout)
    }

    /// Returns the messages of what the rollout waits for now.
    pub(super) fn waits(&self) -> Result<Vec<String>> {
        let plan = self.plan()?;
        let refusals = plan.actions.iter().filter_map(|action| self.refusal_of(action)).take(1);
        let refusals =
            refusals.map(|it| format!("the API server refuses to resize {}: {}", it.subject, it.error));
        Ok(refusals.chain(plan.waits.iter().map(ToString::to_string)).collect())
    }

    fn refusal_of(&self, action: &Action) -> Option<&Failure> {
        self.refusals.iter().find(|it| action.intent == Intent::UpdateInPlace && it.subject == action.subject)
    }

    fn plan(&self) -> Result<Plan> {
        let policy = self.policy.as_ref().map(|policy| policy.lenient.clone());
        planners::plan(&self.cluster, self.workload, self.settings, policy, &self.refusals)
    }

    /// Returns the policy, if the rollout has gone through any of its stages.
    pub(super) fn policy_in_use(&self) -> Option<&PolicyOutline> {
        self.policy.as_ref().filter(|_| self.was_staged).map(|policy| &policy.outline)
    }

    /// Runs wave after wave, until only the user could make more happen.
    pub(super) fn run(&mut self) -> Result<Effects> {
        loop {
            let last = self.run_wave()?;
            let running = last.rollout_stage.filter(|(phase, _)| *phase == RolloutPhase::Running);
            self.was_staged |= running.is_some();
            self.recorder.end_wave(running.map(|(_, stage)| stage));
            if self.pods_planned > MAX_PODS_PLANNED && !self.recorder.effects.has_more_waves {
                self.widen_waves()?;
            }
            if self.make_starting_pods_ready()? | self.grow_pvcs()? {
                self.cluster.wait(self.min_ready_seconds());
            } else if !self.recover_unavailable_pods()? {
                match last.look_again.filter(|time| *time > self.cluster.now) {
                    Some(time) => self.cluster.now = time,
                    None => return Ok(std::mem::take(&mut self.recorder).finish(self.default_cause())),
                }
            }
        }
    }

    /// Reconciles until the controller has to wait for a kubelet. Returns the last plan.
    fn run_wave(&mut self) -> Result<Plan> {
        loop {
            let mut plan = self.plan()?;
            plan.actions.retain(|action| self.refusal_of(action).is_none());
            self.reconciles += 1;
            self.pods_planned += plan.progress.map_or(0, |progress| progress.current as usize);
            ensure!(
                self.reconciles < MAX_RECONCILES,
                "{}: the rollout would never come to rest",
                self.workload
            );
            plan.recreation_causes.iter().for_each(|(pod, cause)| self.recorder.explain(pod, cause));
            plan.actions.iter().try_for_each(|action| self.carry_out(action))?;
            self.cluster.apply_status(&plan)?;
            if !self.collect_garbage()? && plan.actions.is_empty() && !self.release_from_hooks()? {
                return Ok(plan);
            }
        }
    }

    /// Makes an action's writes, and records what they do to the pod that they go to.
    fn carry_out(&mut self, action: &Action) -> Result<()> {
        let mut targets = action.writes.iter().map(|write| &write.target);
        let Some(key) = targets.find(|target| target.resource == Pod::RESOURCE).map(|target| &target.key)
        else {
            return self.cluster.apply(action, usize::MAX);
        };
        let before = self.cluster.get::<Pod>(key)?;
        if let Some(pod) = before.as_deref().filter(|_| action.intent == Intent::UpdateInPlace)
            && self.real_pods.remove(&pod.meta.uid)
        {
            action.writes.iter().for_each(|write| self.resizes.note(pod, write));
        }
        // An update's first write of metadata records all of its work, which counts as done when the wave ends.
        let lacks_record = |write: &&Write| match &write.verb {
            Verb::Patch { patch, .. } => patch["metadata"]["annotations"].is_null(),
            _ => true,
        };
        let earlier = action.writes.iter().take_while(lacks_record).count();
        self.cluster.apply(action, if action.begins_update { earlier + 1 } else { usize::MAX })?;
        let after = self.cluster.get::<Pod>(key);
        let Some(pod) =
            after.with_context(|| format!("{}: the template gives no valid pod", self.workload))?
        else {
            return Ok(());
        };
        let name = self.workload.name_of(&pod);
        match before {
            None => {
                self.recorder.created(&name, self.identity_of(&pod));
                self.starting.insert(key.clone());
            }
            Some(before) if action.begins_update => {
                self.recorder.updated(&name, pods::restarting_containers(&before, &pod));
                self.starting.insert(key.clone());
            }
            Some(before) if pod.meta.terminating => {
                if before.is_active() {
                    self.recorder.deleted(&name, self.identity_of(&pod));
                }
                self.remove_pod(key);
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Returns what a pod has in common with its replacement. It is empty where pods are interchangeable.
    fn identity_of(&self, pod: &Pod) -> String {
        match self.workload.kind {
            SupportedKind::StatefulSet => pod.meta.name.to_string(),
            SupportedKind::DaemonSet => node_of(pod).unwrap_or_default().into(),
            SupportedKind::CloneSet | SupportedKind::SidecarSet | SupportedKind::UnitedDeployment => {
                String::new()
            }
        }
    }

    fn remove_pod(&mut self, key: &Key) {
        self.cluster.force_delete(Pod::RESOURCE, key);
        self.starting.remove(key);
        self.refusals.retain(|refusal| refusal.subject != key.name);
    }

    fn remove_terminating_pods(&mut self) -> Result<()> {
        let terminating = self.cluster.list::<Pod>()?.into_iter().filter(|pod| pod.meta.terminating);
        terminating.for_each(|pod| self.remove_pod(&pod.meta.key()));
        Ok(())
    }

    /// Runs the garbage collector, and records the real PVCs that it or the controller has deleted. Returns whether
    /// the collector changed anything.
    fn collect_garbage(&mut self) -> Result<bool> {
        let has_collected = self.cluster.run_garbage_collector()?;
        if has_collected {
            self.remove_terminating_pods()?;
        }
        let mut deleted = Vec::new();
        for (key, uid) in &self.real_pvcs {
            if self.cluster.get::<Pvc>(key)?.is_none_or(|pvc| pvc.meta.terminating || pvc.meta.uid != *uid) {
                deleted.push(key.clone());
            }
        }
        for key in deleted {
            self.real_pvcs.remove(&key);
            self.recorder.effects.claims_deleted.push(key.name.into());
        }
        Ok(has_collected)
    }

    /// Releases the pods that a lifecycle hook holds, as the hook's controller would. Returns whether there were any.
    fn release_from_hooks(&mut self) -> Result<bool> {
        let (lifecycle, mut has_released) = (self.workload.lifecycle(), false);
        for pod in self.cluster.list::<Pod>()? {
            let (name, hook) = match pod.state {
                Some(LifecycleState::PreparingUpdate) => ("inPlaceUpdate", &lifecycle.in_place_update),
                Some(LifecycleState::PreparingDelete) => ("preDelete", &lifecycle.pre_delete),
                _ => continue,
            };
            let Some(hook) = hook else { continue };
            if self.edit_pod(&pod, |json| pods::remove_handlers(json, hook))? {
                self.released_hooks.insert(name);
                has_released = true;
            }
        }
        Ok(has_released)
    }

    fn edit_pod(&mut self, pod: &Pod, edit: impl FnOnce(&mut Value)) -> Result<bool> {
        self.cluster.update(Pod::RESOURCE, &pod.meta.key(), |json| {
            edit(json);
            Ok(())
        })
    }

    /// Returns whether any pod was starting.
    fn make_starting_pods_ready(&mut self) -> Result<bool> {
        let (starting, now) = (std::mem::take(&mut self.starting), self.cluster.now);
        for key in &starting {
            if let Some(pod) = self.cluster.get::<Pod>(key)? {
                self.edit_pod(&pod, |json| {
                    kubelet::make_ready(json, node_of(&pod).unwrap_or("any-node"), now)
                })?;
            }
        }
        Ok(!starting.is_empty())
    }

    /// Gives each growing PVC the capacity that it requests. Returns whether there were any.
    fn grow_pvcs(&mut self) -> Result<bool> {
        let mut growing = self.cluster.list::<Pvc>()?;
        growing.retain(|pvc| pvc.is_growing());
        for pvc in &growing {
            let status = json!({"capacity": {"storage": pvc.spec.request.to_string()}, "conditions": null});
            self.cluster.merge_patch(Pvc::RESOURCE, &pvc.meta.key(), &json!({"status": status}))?;
            self.recorder.effects.claims_grown.push(pvc.meta.name.to_string());
        }
        Ok(!growing.is_empty())
    }

    /// Makes the pods ready that are unavailable in the real cluster. This happens only once the rollout cannot go on
    /// without them, so that the preview shows both what happens before they recover and what happens afterwards.
    fn recover_unavailable_pods(&mut self) -> Result<bool> {
        let workload = self.workload;
        for pod in self.cluster.list::<Pod>()? {
            let is_own = pod.meta.is_controlled_by(&workload.meta) || workload.stamp_on(&pod).is_some();
            if is_own
                && pods::is_unready_or_updating(&pod)
                && !self.recovered.contains(&workload.name_of(&pod))
            {
                self.recovered.push(workload.name_of(&pod));
                self.starting.insert(pod.meta.key());
            }
        }
        self.make_starting_pods_ready()
    }

    fn min_ready_seconds(&self) -> i64 {
        number(&self.workload.json, "/spec/minReadySeconds")
            .max(number(self.workload.rolling("minReadySeconds"), ""))
    }

    fn patch_workload(&mut self, patch: &Value) -> Result<()> {
        self.cluster.merge_patch(self.workload.kind.resource(), &self.workload.meta.key(), patch).map(drop)
    }

    fn patch_rolling_update(&mut self, field: &str, value: Value) -> Result<()> {
        let Some(pointer) = self.workload.kind.rolling(field) else { return Ok(()) };
        self.patch_workload(&nested(&pointer, value))
    }

    /// Lifts the limits on the rollout's pace, so that the rest of it takes only a few reconciles.
    fn widen_waves(&mut self) -> Result<()> {
        let workload = self.workload;
        self.recorder.effects.has_more_waves = true;
        let limit = if workload.kind == SupportedKind::DaemonSet && workload.surges() {
            "maxSurge"
        } else {
            "maxUnavailable"
        };
        if workload.json["spec"]["updateStrategy"]["type"] != "OnDelete" {
            self.patch_rolling_update(limit, "100%".into())?;
        }
        if !workload.json["spec"]["scaleStrategy"].is_null() {
            self.patch_workload(&json!({"spec": {"scaleStrategy": {"maxUnavailable": null}}}))?;
        }
        if workload.kind == SupportedKind::StatefulSet {
            self.patch_workload(&json!({"spec": {"podManagementPolicy": "Parallel"}}))?;
        }
        Ok(())
    }

    /// Removes the rolling update's pause, partition and selector. Returns whether it had any of them.
    pub(super) fn resume_and_promote(&mut self) -> Result<bool> {
        let is_set =
            |field: &&str| ![Value::Null, false.into(), 0.into()].contains(self.workload.rolling(field));
        let fields: Vec<_> = ["paused", "partition", "selector"].into_iter().filter(is_set).collect();
        fields.iter().try_for_each(|field| self.patch_rolling_update(field, Value::Null))?;
        Ok(!fields.is_empty())
    }

    /// Returns why pods are recreated when the planner names no cause.
    fn default_cause(&self) -> &'static str {
        if self.workload.surges() {
            "maxSurge starts a new pod beside the old one"
        } else if self.workload.kind == SupportedKind::DaemonSet {
            "rollingUpdateType is Standard"
        } else {
            "they are marked for deletion"
        }
    }

    /// Returns what the preview has assumed, each worded to follow "This assumes that".
    pub(super) fn assumptions(&self) -> Vec<String> {
        let hooks = self.released_hooks.iter().map(|hook| format!("the {hook} hook lets each pod go"));
        let recovery =
            format!("these pods, which are not available now, become so: {}", few(&self.recovered));
        let stages = self.policy_in_use().into_iter().flat_map(PolicyOutline::assumptions);
        hooks.chain((!self.recovered.is_empty()).then_some(recovery)).chain(stages).collect()
    }
}

fn node_of(pod: &Pod) -> Option<&str> {
    pod.node.as_deref().or(pod.pinned_to.as_deref())
}

/// Adds objects of one kind to the model cluster.
pub(super) fn add_all<V: View>(cluster: &mut Cluster, objects: Vec<Value>) -> Result<()> {
    objects.into_iter().try_for_each(|object| cluster.add::<V>(object))
}

#[cfg(test)]
impl ModelRollout<'_> {
    /// Returns the workload and the inputs that a later preview would read from this cluster.
    pub(super) fn export(&self) -> (Value, Inputs) {
        fn all<V: View>(cluster: &Cluster) -> Vec<Value> {
            let json =
                |view: std::sync::Arc<V>| cluster.object(V::RESOURCE, &view.meta().key()).unwrap().clone();
            cluster.views::<V>().into_iter().map(json).collect()
        }
        let (cluster, workload) = (&self.cluster, self.workload);
        let inputs = Inputs {
            pods: all::<Pod>(cluster),
            pvcs: all::<Pvc>(cluster),
            revisions: all::<Revision>(cluster),
            nodes: all::<Node>(cluster),
            ..Inputs::default()
        };
        (cluster.object(workload.kind.resource(), &workload.meta.key()).unwrap().clone(), inputs)
    }
}
