//! Gathers snapshots from the caches, and says what wakes a PersistentPodState.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use refit_api::persistentpodstate::PersistentPodState;
use refit_api::{Condition, Selector, TargetRef, Time};
use refit_cache::{Key, Node, Pod, Store, Text};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};
use refit_webhook::pods::Reach;

use crate::custom_kinds::{CustomKindsCache, is_custom};
use crate::plan::{halt, plan};
use crate::snapshot::annotations::PodAnnotations;
use crate::snapshot::target::{TargetWorkload, read_target};
use crate::snapshot::{Snapshot, StateObject, in_force, is_of_target};

/// No watch reports a change to the list of custom kinds, or to a pod's annotations.
const POLL_SECONDS: i64 = 60;

type KnownAnnotations = Arc<Mutex<HashMap<Key, PodAnnotations>>>;

struct PodStateController {
    context: Context,
    states: Store<StateObject>,
    pods: Store<Pod>,
    nodes: Store<Node>,
    custom_kinds: Arc<CustomKindsCache>,
    annotations: KnownAnnotations,
    reach: Arc<Reach<PersistentPodState>>,
}

pub(crate) fn spawn(
    context: &Context,
    custom_kinds: Arc<CustomKindsCache>,
    reach: Arc<Reach<PersistentPodState>>,
    workers: usize,
) {
    refit_runtime::spawn(context, workers, |watches| {
        let (states, annotations) = (context.cache.store::<StateObject>(), KnownAnnotations::default());
        let (all, known) = (states.clone(), annotations.clone());
        watches.mapped(move |old: Option<&StateObject>, new| {
            let Some(gone) = old.filter(|_| new.is_none_or(|new| new.meta.terminating)) else {
                return Vec::new();
            };
            known.lock().remove(&gone.meta.key());
            // Another object with the same target may be in force now.
            all.keys_in(&gone.meta.namespace)
        });
        let (all, queue) = (states.clone(), watches.queue().clone());
        context.owners.subscribe_to_changes(move |change| {
            let Some(workload) = change.latest() else { return };
            let is_it =
                |target: &TargetRef| workload.name == target.name && change.resource.kind == target.kind;
            queue.wake_all(keys_where(all.in_namespace(&workload.namespace), |_, spec| is_it(&spec.target)));
        });
        reach.wake_on_change(watches.queue());
        let (of_pods, of_nodes) = (states.clone(), states.clone());
        PodStateController {
            context: context.clone(),
            pods: watches.mapped(move |old, new| woken_by_pod(&of_pods, old, new)),
            nodes: watches.mapped(move |old, new| woken_by_node(&of_nodes, old, new)),
            states,
            custom_kinds,
            annotations,
            reach,
        }
    });
}

fn keys_where(
    states: Vec<Arc<StateObject>>,
    holds: impl Fn(&StateObject, &PersistentPodState) -> bool,
) -> Vec<Key> {
    let holding = states.iter().filter(|state| state.spec.as_ref().is_ok_and(|spec| holds(state, spec)));
    holding.map(|state| state.meta.key()).collect()
}

fn woken_by_pod(states: &Store<StateObject>, old: Option<&Pod>, new: Option<&Pod>) -> Vec<Key> {
    let Some(pod) = new.or(old) else { return Vec::new() };
    keys_where(states.in_namespace(&pod.meta.namespace), |state, spec| {
        is_of_target(pod, &spec.target) || state.status.pod_states.contains_key(pod.meta.name.as_str())
    })
}

fn woken_by_node(states: &Store<StateObject>, old: Option<&Node>, new: Option<&Node>) -> Vec<Key> {
    let is_relabelled = old.map(|node| &node.meta.labels) != new.map(|node| &node.meta.labels);
    let Some(node) = new.or(old).filter(|_| is_relabelled) else { return Vec::new() };
    keys_where(states.all(), |state, _| {
        let is_ready =
            |condition: &Condition| condition.kind == Condition::READY && condition.status == "True";
        // A pod that is ready on a node that the cache lacked has no record yet.
        old.is_none()
            || !state.status.conditions.iter().any(is_ready)
            || state.status.pod_states.values().any(|record| node.meta.name == record.node_name)
    })
}

impl Controller for PodStateController {
    type Object = StateObject;

    const NAME: &'static str = "persistentpodstate-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, object: &StateObject, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let (namespace, now) = (&object.meta.namespace, reconcile.now);
        let spec = match &object.spec {
            _ if object.meta.terminating => return Plan::default(),
            Ok(spec) => spec,
            Err(error) => return halt(object, error, now),
        };
        let target = (self.read_target(object, spec, reads, now))
            .unwrap_or_else(|error| TargetWorkload::Unknown("TargetUnreadable", format!("{error:#}")));
        let pods = match &target {
            TargetWorkload::Present { meta, .. } => self.pods.controlled_by(meta),
            _ => Vec::new(),
        };
        let mut annotations = self.annotations.lock().remove(&object.meta.key()).unwrap_or_default();
        // A plan that still waits for its target has no pods, and must not forget them.
        let has_unread_pods = !pods.is_empty() && annotations.refresh(&spec.annotation_keys, &pods, reads);
        let siblings = self.states.in_namespace(namespace);
        let first = in_force(&siblings, |target| target.is_same(&spec.target));
        let mut plan = plan(&Snapshot {
            object,
            spec,
            target,
            pods,
            pod: &|name| self.pods.get(namespace, name),
            node: &|name| self.nodes.get(&Text::default(), name),
            all_nodes: &|| self.nodes.all(),
            annotations: &annotations,
            older: first.filter(|first| first.meta.name != object.meta.name).map(|first| &**first),
            bypass: self.reach.bypass(object),
            now,
        });
        if !spec.annotation_keys.is_empty() {
            self.annotations.lock().insert(object.meta.key(), annotations);
        }
        if has_unread_pods {
            plan.look_again_at(now);
        } else if is_custom(&spec.target) || !spec.annotation_keys.is_empty() {
            plan.look_again_at(now.plus_seconds(POLL_SECONDS));
        }
        plan
    }

    /// All pods of the namespace are read, because the target's pods may have any labels.
    fn rests_on(&self, object: &StateObject) -> Vec<Basis> {
        vec![Basis::selected(&self.pods, &object.meta, &Selector::default()), Basis::whole(&self.nodes)]
    }
}

impl PodStateController {
    fn read_target(
        &self,
        object: &StateObject,
        spec: &PersistentPodState,
        reads: &Reads,
        now: Time,
    ) -> anyhow::Result<TargetWorkload> {
        if is_custom(&spec.target)
            && let Some(objection) = self.custom_kinds.in_plan(reads, now)?.objection(&spec.target)
        {
            return Ok(TargetWorkload::Unknown("KindNotListed", objection));
        }
        let is_active =
            |name: &String| self.pods.get(&object.meta.namespace, name).is_some_and(|it| it.is_active());
        let needs_ordinals = !spec.keeps_scaled_away && !object.status.pod_states.keys().all(is_active);
        read_target(&self.context, object, &spec.target, needs_ordinals, reads)
    }
}
