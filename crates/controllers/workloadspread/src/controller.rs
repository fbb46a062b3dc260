//! Gathers snapshots from the caches, and says what wakes a WorkloadSpread.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use refit_api::Health;
use refit_api::Selector;
use refit_api::workloadspread::WorkloadSpread;
use refit_cache::{Key, Node, Pod, Store, Text, Uid};
use refit_owners::Freshness;
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};
use refit_webhook::pods::Reach;

use crate::allow_list::AllowListCache;
use crate::membership::{Spread, in_force, membership};
use crate::plan::{halt, plan, turned_off};
use crate::snapshot::{Adoptable, Snapshot, TargetReader, TargetState, read_adoptable};
use crate::workloads::may_lead_to;

/// No watch reports a change to the list of allowed kinds, or to a size at a path that the user has given.
const POLL_SECONDS: i64 = 60;
const UNUSABLE_TARGET_RETRY_SECONDS: i64 = 5;

/// What was read of each spread's adoptable pods, with the UID and generation of the spread that it is for, and
/// the cache's count of rewinds, since a restore of etcd takes generations back.
type KnownAdoptable = Arc<Mutex<HashMap<Key, ((Uid, i64, u32), Adoptable)>>>;

struct SpreadController {
    context: Context,
    spreads: Store<Spread>,
    pods: Store<Pod>,
    nodes: Store<Node>,
    allow_lists: Arc<AllowListCache>,
    adoptable: KnownAdoptable,
    reach: Arc<Reach<WorkloadSpread>>,
    versioned_kinds: Vec<String>,
}

pub(crate) fn spawn(
    context: &Context,
    allow_lists: Arc<AllowListCache>,
    reach: Arc<Reach<WorkloadSpread>>,
    versioned_kinds: Vec<String>,
    workers: usize,
) {
    refit_runtime::spawn(context, workers, |watches| {
        let (spreads, adoptable) = (context.cache.store::<Spread>(), KnownAdoptable::default());
        let (all, known) = (spreads.clone(), adoptable.clone());
        watches.mapped(move |old: Option<&Spread>, new| {
            let Some(gone) = old.filter(|_| new.is_none_or(|new| new.meta.terminating)) else {
                return Vec::new();
            };
            known.lock().remove(&gone.meta.key());
            // Another spread of the same workload may be in force now.
            all.keys_in(&gone.meta.namespace)
        });
        let (all, queue) = (spreads.clone(), watches.queue().clone());
        context.owners.subscribe(move |namespace| queue.wake_all(all.keys_in(namespace)));
        let (all, known) = (spreads.clone(), adoptable.clone());
        reach.wake_on_change(watches.queue());
        SpreadController {
            context: context.clone(),
            pods: watches.mapped(move |old, new| spreads_of(&all, old, new)),
            // A change to a node may let a spread adopt a pod.
            nodes: watches.mapped(move |_, _| known.lock().keys().cloned().collect::<Vec<_>>()),
            spreads,
            allow_lists,
            adoptable,
            reach,
            versioned_kinds,
        }
    });
}

/// Starts the controller that runs in place of the usual one while the gate `WorkloadSpread` is off.
pub(crate) fn spawn_turned_off(context: &Context, reach: Arc<Reach<WorkloadSpread>>) {
    refit_webhook::pods::spawn_turned_off::<SpreadController, _>(context, reach, turned_off);
}

fn spreads_of(spreads: &Store<Spread>, old: Option<&Pod>, new: Option<&Pod>) -> Vec<Key> {
    let Some(pod) = new.or(old) else { return Vec::new() };
    let may_count_it = |spread: &&Arc<Spread>| {
        old.iter().chain(&new).any(|pod| match pod.meta.controller() {
            Some(controller) => spread.spec.as_ref().is_ok_and(|it| may_lead_to(controller, &it.target)),
            None => membership(&pod.meta, &spread.meta.name).is_some(),
        })
    };
    spreads.in_namespace(&pod.meta.namespace).iter().filter(may_count_it).map(|it| it.meta.key()).collect()
}

impl Controller for SpreadController {
    type Object = Spread;

    const NAME: &'static str = "workloadspread-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, object: &Spread, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let spread = match &object.spec {
            _ if object.meta.terminating => return Plan::default(),
            Ok(spread) => spread,
            Err(error) => return halt(object, Health::Stalled, "InvalidSpec", error, reconcile.now),
        };
        let namespace = &object.meta.namespace;
        let all = self.spreads.in_namespace(namespace);
        if let Some(older) = in_force(&all, &spread.target).filter(|it| it.meta.name != object.meta.name) {
            let message = format!("the workload already has the WorkloadSpread {}", older.meta.name);
            return halt(object, Health::Underway, "Conflict", &message, reconcile.now);
        }
        let mut pods = self.pods.in_namespace(namespace);
        pods.retain(|pod| pod.meta.controller().is_none_or(|it| may_lead_to(it, &spread.target)));
        let mut target_state = match self.read_target(object, spread, pods.clone(), reads) {
            Ok(target_state) => target_state,
            Err(error) => {
                let mut plan =
                    halt(object, Health::Underway, "TargetUnreadable", &format!("{error:#}"), reconcile.now);
                plan.look_again_at(reconcile.now.plus_seconds(UNUSABLE_TARGET_RETRY_SECONDS));
                return plan;
            }
        };
        // Only these pods are counted, so that no counted pod has a controller that was not checked.
        pods.retain(|pod| pod.meta.controller().is_some_and(|it| target_state.controllers.contains(&it.uid)));
        let has_unread_pods = self.add_adoptable(object, spread, &pods, &mut target_state, reads);
        let mut plan = plan(&Snapshot {
            object,
            spread,
            pods,
            target_state: &target_state,
            node: &|name| self.nodes.get(&Text::default(), name),
            versioned_kinds: &self.versioned_kinds,
            bypass: self.reach.bypass(object),
            reconcile,
        });
        if has_unread_pods {
            plan.look_again_at(reconcile.now);
        } else if spread.target.built_in().is_none() || !spread.replicas_paths.is_empty() {
            plan.look_again_at(reconcile.now.plus_seconds(POLL_SECONDS));
        }
        plan
    }

    /// All pods of the namespace are read, because the target's pods may have any labels.
    fn rests_on(&self, object: &Spread) -> Vec<Basis> {
        vec![Basis::selected(&self.pods, &object.meta, &Selector::default())]
    }
}

impl SpreadController {
    fn read_target(
        &self,
        object: &Spread,
        spread: &Arc<WorkloadSpread>,
        pods: Vec<Arc<Pod>>,
        reads: &Reads,
    ) -> anyhow::Result<TargetState> {
        let reader = TargetReader {
            name: object.meta.name.clone(),
            spread: spread.clone(),
            allowed: self.allow_lists.in_plan(&spread.target, reads)?,
            pods,
            versioned_kinds: self.versioned_kinds.clone(),
        };
        // A ReplicaSet that the watch has yet to bring may have pods already, which would go uncounted.
        let owners = self.context.owners.reader(&object.meta.namespace, Freshness::CachedIfPresent);
        reads.with_owners(owners, move |owners| reader.read(owners))?
    }

    /// Returns whether some pods are left for a later plan.
    fn add_adoptable(
        &self,
        object: &Spread,
        spread: &WorkloadSpread,
        pods: &[Arc<Pod>],
        target_state: &mut TargetState,
        reads: &Reads,
    ) -> bool {
        let (key, spec) = (
            object.meta.key(),
            (object.meta.uid.clone(), object.meta.generation, self.context.cache.rewinds()),
        );
        let known = self.adoptable.lock().remove(&key).filter(|(of, _)| *of == spec);
        let outside = pods.iter().filter(|pod| {
            pod.is_active()
                && pod.node.is_some()
                && pod.meta.labels.matches(&spread.selector)
                && membership(&pod.meta, &object.meta.name).is_none()
        });
        let (adoptable, has_unread) =
            read_adoptable(spread, outside, &known.map(|(_, it)| it).unwrap_or_default(), reads);
        if !adoptable.is_empty() {
            self.adoptable.lock().insert(key, (spec, adoptable.clone()));
        }
        target_state.adoptable = adoptable;
        has_unread
    }
}
