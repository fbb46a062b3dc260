//! Follows the workloads whose annotations ask for a PersistentPodState.
//!
//! The kinds are only known at run time, so one reconcile looks at the annotated workloads of all of them.

pub(crate) mod plan;

use std::sync::Arc;

use refit_api::persistentpodstate::AUTO_GENERATE;
use refit_api::statefulset::StatefulSet;
use refit_api::{Gate, Kind};
use refit_cache::{Cache, Meta, Store, Text, WireMeta};
use refit_owners::{Freshness, Reader, WatchedKind, WorkloadRef};
use refit_runtime::{
    Basis, Context, Controller, Event, Plan, Reads, ReconcileContext, Singleton, StatusRole,
};

use self::plan::{AnnotatedWorkload, Generation, is_generated};
use crate::custom_kinds::{CustomKinds, CustomKindsCache, KEY, REREAD_SECONDS};
use crate::snapshot::StateObject;

struct StateGenerator {
    context: Context,
    states: Store<StateObject>,
    custom_kinds: Arc<CustomKindsCache>,
}

pub(crate) fn spawn(context: &Context, custom_kinds: Arc<CustomKindsCache>) {
    refit_runtime::spawn(context, 1, |watches| {
        let queue = watches.queue().clone();
        context.owners.subscribe_to_changes(move |change| {
            let is_annotated =
                change.old.iter().chain(&change.new).any(|it| it.annotations.has(AUTO_GENERATE));
            if is_annotated && differ(change.old, change.new) {
                queue.wake(Singleton::key());
            }
        });
        let states = watches.mapped(|old: Option<&StateObject>, new| {
            differ(old.map(|it| &it.meta), new.map(|it| &it.meta)).then(Singleton::key)
        });
        StateGenerator { context: context.clone(), states, custom_kinds }
    });
}

/// Returns whether two states of an object differ in something that the planner looks at.
fn differ(old: Option<&Meta>, new: Option<&Meta>) -> bool {
    let [old, new] =
        [old, new].map(|meta| meta.map(|it| (&it.uid, it.terminating, &it.annotations, &it.owners)));
    old != new
}

impl Controller for StateGenerator {
    type Object = Singleton;

    const NAME: &'static str = "persistentpodstate-generator";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, _: &Singleton, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let mut plan = Plan::default();
        plan.look_again_at(reconcile.now.plus_seconds(REREAD_SECONDS));
        let custom =
            self.custom_kinds.in_plan(reads, reconcile.now).unwrap_or_else(|_| CustomKinds::of(None).into());
        let kinds = self.watched_kinds(&custom, reconcile.seed, reads, &mut plan);
        let generation = Generation {
            state: &|key| self.states.get(&key.namespace, &key.name),
            states_in: &|namespace| self.states.in_namespace(namespace),
            cached_target: &|namespace, target| {
                let is_it = |it: &&WatchedKind| {
                    (it.resource.group, it.resource.kind) == (target.group(), &*target.kind)
                };
                Some(kinds.iter().find(is_it)?.get(namespace, &target.name))
            },
            live: &|AnnotatedWorkload { resource, meta }| {
                Some(WireMeta::of(&reads.json(*resource, &meta.key()).ok()??).ok()?.view())
            },
            reconcile,
        };
        for kind in &kinds {
            for meta in kind.annotated(AUTO_GENERATE) {
                generation.follow(&AnnotatedWorkload { resource: kind.resource, meta }, &mut plan);
            }
        }
        let mut generated = self.states.all();
        generated.retain(|state| is_generated(state));
        generated.sort_by_key(|state| state.meta.key());
        generated.iter().for_each(|state| generation.delete_if_unwanted(state, &mut plan));
        plan
    }

    fn rests_on(&self, _: &Singleton) -> Vec<Basis> {
        vec![Basis::whole(&self.states)]
    }

    fn objects(_: &Cache) -> Store<Singleton> {
        Singleton::store()
    }
}

impl StateGenerator {
    /// Starts the watches that are missing, and returns those that are filled. The list's faults become events.
    fn watched_kinds(
        &self,
        custom: &CustomKinds,
        seed: u64,
        reads: &Reads,
        plan: &mut Plan,
    ) -> Vec<WatchedKind> {
        let mut built_in = vec![WorkloadRef::new("apps/v1", "StatefulSet", "")];
        if self.context.gates.is_on(Gate::StatefulSetController) {
            built_in.push(WorkloadRef::new(&StatefulSet::api_version(), StatefulSet::KIND, ""));
        }
        // A kind is watched at its preferred version, whatever the reference says.
        let listed = custom
            .listed
            .iter()
            .flatten()
            .map(|it| WorkloadRef::new(&format!("{}/", it.group), &it.kind, ""));
        let listed: Vec<_> = listed.collect();

        // Loading ends at the first kind that fails, so the custom kinds take turns at being first.
        let (later, earlier) = listed.split_at(seed as usize % listed.len().max(1));
        let in_turn = [&built_in, earlier, later].concat();
        let owners = || self.context.owners.reader(&Text::default(), Freshness::Cached);
        let load =
            move |owners: &Reader| in_turn.iter().try_for_each(|kind| owners.watched_kind(kind).map(drop));
        _ = reads.with_owners(owners(), load);

        let mut kinds: Vec<WatchedKind> = Vec::new();
        let mut faults = Vec::from_iter(custom.listed.as_ref().err().cloned());
        for reference in built_in.iter().chain(&listed) {
            match owners().watched_kind(reference) {
                Ok(Some(kind)) if kinds.iter().all(|known| known.resource != kind.resource) => kinds.push(kind),
                Ok(None) if listed.contains(reference) => faults.push(format!(
                    "{KEY} lists {} of {}, which the cluster lacks or whose group is not in installation.roleListGroups",
                    reference.kind,
                    reference.group()
                )),
                _ => {}
            }
        }
        let on_config_map =
            |text| Event { on: custom.source.clone(), ..Event::warning("InvalidWorkloadList", text) };
        plan.events.extend(faults.into_iter().map(on_config_map));
        kinds
    }
}
