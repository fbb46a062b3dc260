//! Gathers snapshots from the caches and surveys, and says what wakes a WorkloadSpread.

use std::sync::Arc;

use refit_api::Selector;
use refit_api::workloadspread::{MEMBERSHIP, WorkloadSpread};
use refit_cache::{Index, Node, Pod, Store, Text};
use refit_runtime::{Context, Controller, Pass, Plan, Queue};
use refit_webhook::pods::Reach;

use crate::membership::{Spread, in_force, membership};
use crate::plan::{Snapshot, halt, plan};
use crate::survey::Surveyor;
use crate::surveys::Surveys;
use crate::workloads::{Workloads, may_lead_to};

#[derive(Clone)]
struct Spreads {
    context: Context,
    spreads: Store<Spread>,
    pods: Store<Pod>,
    nodes: Store<Node>,
    surveys: Arc<Surveys>,
    reach: Arc<Reach<WorkloadSpread>>,
}

pub(crate) fn spawn(
    context: &Context,
    workloads: Arc<Workloads>,
    reach: Arc<Reach<WorkloadSpread>>,
    workers: usize,
) {
    let cache = &context.cache;
    let surveys =
        Arc::new(Surveys::new(Surveyor { context: context.clone(), workloads, pods: cache.store() }));
    let controller = Spreads {
        context: context.clone(),
        spreads: cache.store(),
        pods: cache.store(),
        nodes: cache.store(),
        surveys: surveys.clone(),
        reach,
    };
    let queue = refit_runtime::spawn(context, controller.clone(), workers);
    controller.reach.wake_on_change(&queue);
    surveys.queue.get_or_init(|| queue.clone());
    let (this, woken) = (controller.clone(), queue.clone());
    controller.pods.subscribe(move |old, new| this.on_pod(old, new, &woken));
    let (this, woken) = (controller.clone(), queue.clone());
    controller.spreads.subscribe(move |old, new| {
        if let Some(gone) = old.filter(|_| new.is_none_or(|new| new.meta.terminating)) {
            this.surveys.forget(&gone.meta.key());
            // Another spread of the same workload may be in force now.
            this.spreads.in_namespace(&gone.meta.namespace).iter().for_each(|it| woken.wake(it.meta.key()));
        }
    });
    controller
        .nodes
        .subscribe(move |_, _| surveys.with_adoptable_pods().into_iter().for_each(|it| queue.wake(it)));
}

impl Spreads {
    fn on_pod(&self, old: Option<&Pod>, new: Option<&Pod>, queue: &Queue) {
        let Some(pod) = new.or(old) else { return };
        for object in self.spreads.in_namespace(&pod.meta.namespace) {
            let Ok(spread) = &object.spec else { continue };
            let mut controllers = old.iter().chain(&new).filter_map(|pod| pod.meta.controller());
            if controllers.any(|controller| may_lead_to(controller, &spread.target)) {
                if old.map(surveyed_part) != new.map(surveyed_part) {
                    let member = new.filter(|pod| membership(&pod.meta, &object.meta.name).is_some());
                    if let Some(controller) = member.and_then(|pod| pod.meta.controller()) {
                        self.surveys.require(&object.meta.key(), &controller.uid);
                    }
                    self.surveys.renew(&object.meta.key());
                }
                queue.wake(object.meta.key());
            }
        }
    }
}

/// What a survey looks at in a pod.
fn surveyed_part(pod: &Pod) -> impl PartialEq {
    (&pod.meta.owners, &pod.meta.labels, pod.meta.annotations.get(MEMBERSHIP), &pod.node, pod.is_active())
}

impl Controller for Spreads {
    type Object = Spread;

    const NAME: &'static str = "workloadspread-controller";
    const STATUS_IS_A_DECISION: bool = true;

    fn plan(&self, object: &Spread, pass: Pass<'_>) -> Plan {
        let spread = match &object.spec {
            _ if object.meta.terminating => return Plan::default(),
            Ok(spread) => spread,
            Err(error) => return halt(object, "InvalidSpec", error, pass.now),
        };
        let namespace = &object.meta.namespace;
        let all = self.spreads.in_namespace(namespace);
        if let Some(older) = in_force(&all, &spread.target).filter(|it| it.meta.name != object.meta.name) {
            let message = format!("the workload already has the WorkloadSpread {}", older.meta.name);
            return halt(object, "Conflict", &message, pass.now);
        }
        let survey = match self.surveys.latest(&object.meta, spread) {
            None => return Plan::default(),
            Some(Err(error)) => return halt(object, "TargetUnreadable", &error, pass.now),
            Some(Ok(survey)) => survey,
        };
        let indexes =
            survey.controllers.iter().map(|uid| Index::ControlledBy(namespace.clone(), uid.clone()));
        plan(&Snapshot {
            object,
            spread,
            pods: indexes.flat_map(|index| self.pods.indexed(&index)).collect(),
            survey: &survey,
            node: &|name| self.nodes.get(&Text::default(), name),
            versioned_kinds: &self.context.settings.spread_versioned_kinds,
            bypass: self.reach.bypass(object),
            pass,
        })
    }

    /// The one write that loses anything, a stuck pod's deletion, is conditional on the pod as it was seen.
    fn pod_selector<'a>(&self, _: &'a Spread) -> Option<&'a Selector> {
        None
    }
}
