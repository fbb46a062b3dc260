//! Keeps one NodeImage for each node, and clears finished and abandoned pulls out of it.

use refit_cache::{Key, Node, Store, Text};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};

use crate::plan::node_image::{creation, upkeep};
use crate::snapshot::node_image::{NodeTasks, owned_by};
use crate::snapshot::owners::{self, PullJob};

pub(crate) fn spawn(context: &Context, delay: std::time::Duration, workers: usize) {
    let delay_millis = delay.as_millis().try_into().unwrap_or(i64::MAX);
    refit_runtime::spawn(context, 1, |watches| {
        let images =
            watches.mapped(|old: Option<&NodeTasks>, new| Some(old.filter(|_| new.is_none())?.meta.key()));
        CreationController { images, delay_millis }
    });
    refit_runtime::spawn(context, workers, |watches| {
        let images = context.cache.store();
        NodeImageController {
            nodes: watches.mapped(|old: Option<&Node>, new| Some(new.or(old)?.meta.key())),
            jobs: watches.mapped(move |old, new| nodes_of_changed_job(&images, old, new)),
        }
    });
}

fn nodes_of_changed_job(images: &Store<NodeTasks>, old: Option<&PullJob>, new: Option<&PullJob>) -> Vec<Key> {
    let state = |job: &PullJob| (job.meta.uid.clone(), job.meta.generation, owners::is_running(job));
    let changed = old.filter(|old| new.map(state) != Some(state(old)));
    changed.iter().flat_map(|job| images.indexed(&owned_by(&job.meta))).map(|node| node.meta.key()).collect()
}

struct CreationController {
    images: Store<NodeTasks>,
    delay_millis: i64,
}

impl Controller for CreationController {
    type Object = Node;

    const NAME: &'static str = "nodeimage-creation-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, node: &Node, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        match self.images.get(&Text::default(), &node.meta.name) {
            Some(_) => Plan::default(),
            None => creation(node, self.delay_millis, reconcile.now),
        }
    }

    /// Nothing needs a live read, because a second creation of a NodeImage fails on its name.
    fn rests_on(&self, _: &Node) -> Vec<Basis> {
        Vec::new()
    }
}

struct NodeImageController {
    nodes: Store<Node>,
    jobs: Store<PullJob>,
}

impl Controller for NodeImageController {
    type Object = NodeTasks;

    const NAME: &'static str = "nodeimage-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, images: &NodeTasks, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        let node = self.nodes.get(&Text::default(), &images.meta.name);
        upkeep(images, node.as_deref(), &owners::lookup(&self.jobs), reconcile.now)
    }

    /// A node or job that is missing from its store counts as deleted.
    fn rests_on(&self, _: &NodeTasks) -> Vec<Basis> {
        vec![Basis::whole(&self.nodes), Basis::whole(&self.jobs)]
    }
}
