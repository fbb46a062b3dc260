use refit_api::images::{JobStatus, NodeImageStatus, Tag, TagStatus, phase};
use refit_cache::{Key, Node};
use refit_model::Cluster;
use refit_runtime::Plan;
use serde_json::{Value, json};

use crate::plan::{job, list_job, node_image};
use crate::snapshot::JobSecrets;
use crate::snapshot::ListJob;
use crate::snapshot::Snapshot;
use crate::snapshot::node_image::NodeTasks;
use crate::snapshot::owners::{self, FindJob, PullJob};

pub(super) const DELAY_SECONDS: i64 = 30;

pub(super) fn yaml(text: &str) -> Value {
    serde_yaml::from_str(&format!("{{{text}}}")).unwrap()
}

/// All three controllers, and daemons that answer only when told to.
#[derive(Default)]
pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) secrets: JobSecrets,
    pub(super) has_copies: bool,
}

impl World {
    /// The nodes `a`, `b` and `c`, each with its NodeImage.
    pub(super) fn new() -> Self {
        let mut world = World::default();
        ["a", "b", "c"].iter().for_each(|name| world.add_node(name, ""));
        world.wait(DELAY_SECONDS);
        world
    }

    pub(super) fn add_node(&mut self, name: &str, labels: &str) {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": self.cluster.now});
        let metadata = json!({"name": name, "labels": yaml(labels)});
        self.cluster.insert::<Node>(json!({"metadata": metadata, "status": {"conditions": [ready]}}));
        self.settle();
    }

    /// A job for `web:1`, unless `spec` says otherwise.
    pub(super) fn add_job(&mut self, name: &str, spec: &str) {
        let mut job = json!({"metadata": {"name": name}, "spec": {"image": "web:1"}});
        json_patch::merge(&mut job["spec"], &yaml(spec));
        self.cluster.insert::<PullJob>(job);
        self.settle();
    }

    pub(super) fn plan(&self, name: &str) -> Plan {
        self.plan_among(name, &|key: &Key| self.cluster.view(&key.name)).plan
    }

    /// `jobs` finds the owners of tags.
    pub(super) fn plan_among(&self, name: &str, jobs: FindJob<'_>) -> job::PullJobPlan {
        let job = self.cluster.view::<PullJob>(name).unwrap();
        let list =
            |job: &PullJob| Some(owners::list_of(job).filter(|_| owners::is_running(job))?.uid.clone());
        let mut siblings = list(&job).map(|_| self.cluster.views::<PullJob>()).unwrap_or_default();
        siblings.retain(|other| list(other) == list(&job));
        job::plan(&Snapshot {
            job: &job,
            siblings: &siblings,
            nodes: &self.cluster.views(),
            pods: &self.cluster.views(),
            jobs,
            secrets_of: &|_| self.secrets.clone(),
            has_copies: self.has_copies,
            ttl_margin_seconds: 300,
            reconcile: self.cluster.reconcile_context(),
        })
    }

    pub(super) fn plans(&self) -> Vec<Plan> {
        let (cluster, mut plans) = (&self.cluster, Vec::new());
        for node in cluster.views::<Node>() {
            if cluster.view::<NodeTasks>(&node.meta.name).is_none() {
                plans.push(node_image::creation(&node, DELAY_SECONDS * 1000, cluster.now));
            }
        }
        for images in cluster.views::<NodeTasks>() {
            let (node, jobs) = (cluster.view(&images.meta.name), |key: &Key| cluster.view(&key.name));
            plans.push(node_image::upkeep(&images, node.as_deref(), &jobs, cluster.now));
        }
        for list in cluster.views::<ListJob>() {
            let mut children = cluster.views::<PullJob>();
            children.retain(|child| child.meta.is_controlled_by(&list.meta));
            plans.push(list_job::plan(&list, &children, cluster.now));
        }
        plans.extend(cluster.views::<PullJob>().iter().map(|job| self.plan(&job.meta.name)));
        plans
    }

    /// All plans of a round rest on the same state, so they conflict as concurrent reconciles would.
    pub(super) fn settle(&mut self) {
        for _ in 0..50 {
            if self.plans().iter().filter(|plan| self.cluster.carry_out(plan)).count() == 0 {
                return;
            }
        }
        panic!("the controllers keep writing: {:#?}", self.plans());
    }

    pub(super) fn wait(&mut self, seconds: i64) {
        self.cluster.wait(seconds);
        self.settle();
    }

    /// The node's daemon ends all its pulls, and fails those of the tag `missing`.
    pub(super) fn pull(&mut self, node: &str) {
        self.answer(node, |entry| {
            if entry.tag == "missing" {
                (entry.phase, entry.message) = (phase::FAILED.into(), "not found".into());
            }
        });
    }

    pub(super) fn answer(&mut self, node: &str, edit: impl Fn(&mut TagStatus)) {
        let images = self.cluster.view::<NodeTasks>(node).unwrap();
        let entries = images.tasks.iter().map(|task| {
            let Tag { tag, version, .. } = task.to_tag();
            let (phase, completion_time) = (phase::SUCCEEDED.into(), Some(self.cluster.now));
            let mut entry = TagStatus { tag, version, phase, completion_time, ..TagStatus::default() };
            edit(&mut entry);
            (task.name.to_string(), entry)
        });
        let status = json!(NodeImageStatus::of(images.tasks.len(), entries));
        self.cluster.edit::<NodeTasks>(node, |object| object["status"] = status);
        self.settle();
    }

    pub(super) fn status(&self, job: &str) -> JobStatus {
        self.cluster.view::<PullJob>(job).unwrap().status.clone()
    }

    /// The nodes whose NodeImage lists anything, separated by spaces.
    pub(super) fn asked(&self) -> String {
        let nodes = self.cluster.views::<NodeTasks>();
        let asked = nodes.iter().filter(|node| !node.tasks.is_empty());
        asked.map(|node| &*node.meta.name).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn tag(&self, node: &str) -> Tag {
        self.cluster.view::<NodeTasks>(node).unwrap().task("web", "1").unwrap().to_tag()
    }
}
