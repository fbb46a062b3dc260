//! Wakes the distributions when a namespace changes, and keeps their surveys.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use refit_cache::{Cache, Namespace, Store, Text, Uid};
use refit_runtime::{Action, Basis, Context, Controller, Outcome, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan;
use crate::snapshot::{DistributionObject, Snapshot};
use crate::survey::Survey;

struct Distributions {
    cache: Cache,
    distributions: Store<DistributionObject>,
    namespaces: Store<Namespace>,
    /// A manager that loses the surveys only has to read the copies again.
    surveys: Arc<Mutex<HashMap<Uid, Survey>>>,
    /// The cache's count of rewinds at which the surveys were made. A restore of etcd changes the copies too.
    rewinds: AtomicU32,
}

pub(crate) fn spawn(context: &Context, workers: usize) {
    refit_runtime::spawn(context, workers, |watches| {
        let distributions: Store<DistributionObject> = context.cache.store();
        let surveys = Arc::<Mutex<HashMap<Uid, Survey>>>::default();
        let (woken, forgotten) = (distributions.clone(), surveys.clone());
        distributions.subscribe(move |old, new| {
            if let Some(old) = old.filter(|old| new.is_none_or(|new| new.meta.uid != old.meta.uid)) {
                forgotten.lock().remove(&old.meta.uid);
            }
        });
        let namespaces = watches.mapped(move |_: Option<&Namespace>, _| woken.keys_in(&Text::default()));
        Distributions {
            cache: context.cache.clone(),
            distributions,
            namespaces,
            surveys,
            rewinds: AtomicU32::new(0),
        }
    });
}

impl Controller for Distributions {
    type Object = DistributionObject;
    const NAME: &'static str = "resourcedistribution-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(
        &self,
        distribution: &DistributionObject,
        reconcile: ReconcileContext<'_>,
        reads: &Reads,
    ) -> Plan {
        let mut namespaces = self.namespaces.all();
        namespaces.retain(|namespace| self.cache.watches(&namespace.meta.name));
        let (mut surveys, rewinds) = (self.surveys.lock(), self.cache.rewinds());
        if self.rewinds.swap(rewinds, Ordering::Relaxed) != rewinds {
            surveys.clear();
        }
        let snapshot = Snapshot {
            distribution,
            namespaces,
            read: &|resource, key| reads.get(resource, key),
            copies: surveys.values().map(|survey| survey.0.len()).sum(),
            now: reconcile.now,
        };
        let meta = &distribution.meta;
        let exists =
            || self.distributions.get(&meta.namespace, &meta.name).is_some_and(|it| it.meta.uid == meta.uid);
        match surveys.entry(meta.uid.clone()) {
            Entry::Occupied(survey) => plan::plan(&snapshot, survey.into_mut()),
            // Nothing would remove the survey of a distribution that has just gone.
            Entry::Vacant(_) if !exists() => Plan::default(),
            Entry::Vacant(entry) => match plan::first_survey(&snapshot) {
                Some(survey) => plan::plan(&snapshot, entry.insert(survey)),
                None => plan::plan(&snapshot, &mut Survey::default()),
            },
        }
    }

    /// A namespace's labels decide whether its copy is deleted.
    fn rests_on(&self, _: &DistributionObject) -> Vec<Basis> {
        vec![Basis::whole(&self.namespaces)]
    }

    fn acted(&self, distribution: &DistributionObject, action: &Action, outcome: &mut Outcome) {
        let namespace = self.namespaces.get(&Text::default(), &action.subject);
        let (mut surveys, mut gone) = (self.surveys.lock(), Survey::default());
        let survey = surveys.get_mut(&distribution.meta.uid).unwrap_or(&mut gone);
        plan::learn(survey, distribution, namespace.as_deref(), action, outcome, refit_runtime::now());
    }
}
