//! Keeps one NodeImage for each node, and clears finished and abandoned pulls out of it.

pub(crate) mod plan;

use refit_api::Time;
use refit_api::images::NodeImage;
use refit_cache::{Key, Node, Store, Text};
use refit_runtime::{Basis, Context, Controller, Plan, Reads, ReconcileContext, StatusRole};
use refit_webhook::{Checks, Request, Webhooks};
use serde_json::{Value, json};

use crate::owners::{self, Job};
use crate::view::{NodeTasks, owned_by};

/// Registers NodeImage's admission rules and starts its controller.
pub fn install_node_images(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    webhooks.add_kind::<NodeImage>(StampTags);
    let delay_millis = context.settings.node_image_delay.as_millis().try_into().unwrap_or(i64::MAX);
    refit_runtime::spawn(context, 1, |watches| {
        let images =
            watches.mapped(|old: Option<&NodeTasks>, new| Some(old.filter(|_| new.is_none())?.meta.key()));
        Creation { images, delay_millis }
    });
    refit_runtime::spawn(context, workers, |watches| {
        let images = context.cache.store();
        Upkeep {
            nodes: watches.mapped(|old: Option<&Node>, new| Some(new.or(old)?.meta.key())),
            jobs: watches.mapped(move |old, new| nodes_of_changed_job(&images, old, new)),
        }
    });
}

fn nodes_of_changed_job(images: &Store<NodeTasks>, old: Option<&Job>, new: Option<&Job>) -> Vec<Key> {
    let state = |job: &Job| (job.meta.uid.clone(), job.meta.generation, owners::is_running(job));
    let changed = old.filter(|old| new.map(state) != Some(state(old)));
    changed.iter().flat_map(|job| images.indexed(&owned_by(&job.meta))).map(|node| node.meta.key()).collect()
}

struct Creation {
    images: Store<NodeTasks>,
    delay_millis: i64,
}

impl Controller for Creation {
    type Object = Node;

    const NAME: &'static str = "nodeimage-creation-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, node: &Node, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        match self.images.get(&Text::default(), &node.meta.name) {
            Some(_) => Plan::default(),
            None => plan::creation(node, self.delay_millis, reconcile.now),
        }
    }

    /// A second creation fails on the name.
    fn rests_on(&self, _: &Node) -> Vec<Basis> {
        Vec::new()
    }
}

struct Upkeep {
    nodes: Store<Node>,
    jobs: Store<Job>,
}

impl Controller for Upkeep {
    type Object = NodeTasks;

    const NAME: &'static str = "nodeimage-controller";
    const STATUS: StatusRole = StatusRole::Decision;

    fn plan(&self, images: &NodeTasks, reconcile: ReconcileContext<'_>, _: &Reads) -> Plan {
        let node = self.nodes.get(&Text::default(), &images.meta.name);
        plan::upkeep(images, node.as_deref(), &owners::lookup(&self.jobs), reconcile.now)
    }

    /// A node or job that is missing from its store counts as deleted.
    fn rests_on(&self, _: &NodeTasks) -> Vec<Basis> {
        vec![Basis::whole(&self.nodes), Basis::whole(&self.jobs)]
    }
}

/// Defaults `createdAt`, which takes a clock.
struct StampTags;

impl Checks for StampTags {
    async fn mutate(&self, _: &Request, object: &mut Value) -> anyhow::Result<()> {
        stamp_tags(object, refit_runtime::now());
        Ok(())
    }
}

fn stamp_tags(object: &mut Value, now: Time) {
    let images = object.pointer_mut("/spec/images").and_then(Value::as_object_mut);
    let lists = images.into_iter().flatten().filter_map(|(_, image)| image.get_mut("tags")?.as_array_mut());
    for tag in lists.flatten().filter(|tag| tag.is_object() && tag["createdAt"].is_null()) {
        tag["createdAt"] = json!(now);
    }
}
