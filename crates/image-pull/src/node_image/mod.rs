//! Keeps one NodeImage for each node, and clears finished and abandoned pulls out of it.

pub(crate) mod plan;

use refit_api::images::NodeImage;
use refit_api::{Selector, Time};
use refit_cache::{Cache, Node, Store, Text, View};
use refit_runtime::{Context, Controller, Pass, Plan, Queue};
use refit_webhook::{Checks, Request, Webhooks};
use serde_json::{Value, json};

use crate::owners::{self, Job};
use crate::view::{NodeTasks, owned_by};

/// Registers NodeImage's admission rules and starts its controller.
pub fn install_node_images(context: &Context, webhooks: &mut Webhooks, workers: usize) {
    webhooks.add_kind::<NodeImage>(StampTags);
    let nodes: Store<Node> = context.cache.store();
    let images: Store<NodeTasks> = context.cache.store();
    let jobs: Store<Job> = context.cache.store();

    let delay_millis = context.settings.node_image_delay.as_millis().try_into().unwrap_or(i64::MAX);
    let creation = refit_runtime::spawn(context, Creation { images: images.clone(), delay_millis }, 1);
    images.subscribe(move |old, new| {
        if let (Some(gone), None) = (old, new) {
            creation.wake(gone.meta.key());
        }
    });

    let upkeep = Upkeep { cache: context.cache.clone(), nodes: nodes.clone(), jobs: jobs.clone() };
    let upkeep = refit_runtime::spawn(context, upkeep, workers);
    wake_on_ended_jobs(upkeep.clone(), &jobs, images);
    nodes.subscribe(move |old, new| new.or(old).into_iter().for_each(|node| upkeep.wake(node.meta().key())));
}

fn wake_on_ended_jobs(queue: Queue, jobs: &Store<Job>, images: Store<NodeTasks>) {
    jobs.subscribe(move |old, new| {
        let state = |job: &Job| (job.meta.uid.clone(), job.meta.generation, owners::is_running(job));
        if let Some(old) = old.filter(|old| new.map(state) != Some(state(old))) {
            images.indexed(&owned_by(&old.meta)).iter().for_each(|node| queue.wake(node.meta.key()));
        }
    });
}

struct Creation {
    images: Store<NodeTasks>,
    delay_millis: i64,
}

impl Controller for Creation {
    type Object = Node;

    const NAME: &'static str = "nodeimage-creation-controller";

    fn plan(&self, node: &Node, pass: Pass<'_>) -> Plan {
        match self.images.get(&Text::default(), &node.meta.name) {
            Some(_) => Plan::default(),
            None => plan::creation(node, self.delay_millis, pass.now),
        }
    }

    fn pod_selector<'a>(&self, _: &'a Node) -> Option<&'a Selector> {
        None
    }
}

struct Upkeep {
    cache: Cache,
    nodes: Store<Node>,
    jobs: Store<Job>,
}

impl Controller for Upkeep {
    type Object = NodeTasks;

    const NAME: &'static str = "nodeimage-controller";
    const STATUS_CAN_BE_FINAL: bool = true;

    fn plan(&self, images: &NodeTasks, pass: Pass<'_>) -> Plan {
        let node = self.nodes.get(&Text::default(), &images.meta.name);
        plan::upkeep(images, node.as_deref(), &owners::lookup(&self.jobs), pass.now)
    }

    fn pod_selector<'a>(&self, _: &'a NodeTasks) -> Option<&'a Selector> {
        None
    }

    /// A node or job that is missing from its store counts as deleted.
    async fn read_others(&self, _: &NodeTasks, version: u64) -> anyhow::Result<()> {
        self.cache.catch_up::<Node>(version).await?;
        self.cache.catch_up::<Job>(version).await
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
