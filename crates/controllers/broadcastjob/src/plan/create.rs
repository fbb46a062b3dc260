//! Creates a pod for each vacant node, as far as the parallelism allows.

use refit_api::broadcastjob::{BroadcastJob, NAME_LABEL, UID_LABEL};
use refit_api::names::suffix;
use refit_api::{WaitReason, go};
use refit_cache::{Custom, Meta, Node, View};
use refit_pods::{NewPod, PodOwner, names, per_node};
use refit_runtime::{Action, Event, Intent, Plan};

use super::Planner;
use super::survey::{NodeResult, membership};

/// A node has this many pod names to choose from. The limit keeps a webhook that strips the job's labels from causing
/// pods without end.
const NAMES_PER_NODE: u8 = 3;
/// After refusals for this many nodes, the cause is taken to concern them all.
const NODES_PROBED: usize = 8;

impl Planner<'_> {
    pub(super) fn create(&self, plan: &mut Plan) {
        let vacant = &self.survey.vacant;
        if vacant.is_empty() || self.snapshot.job.meta.terminating {
            return;
        }
        let (active, limit) =
            (self.survey.count(NodeResult::Active), self.spec.parallelism.round_up(self.survey.desired));
        if active > limit {
            let text = "More pods are active than parallelism allows, so no further pod starts for now";
            plan.events.push(Event::warning("TooManyActivePods", text));
        }
        // A stranded pod may yet be bound before its deletion arrives.
        let mut room = (limit.saturating_sub(active) as usize).saturating_sub(self.survey.stranded.len());
        let (prototype, most) = (self.prototype(), refit_pods::creations_per_plan(&self.spec.template));
        let mut creations = Vec::new();
        for node in vacant {
            if room == 0 {
                plan.wait(WaitReason::Parallelism, &node.meta.name, "");
            } else if creations.len() == most {
                room -= 1;
            } else {
                match self.free_name(node) {
                    Ok(name) => {
                        creations.push(self.creation(prototype.clone(), &name, node));
                        room -= 1;
                    }
                    Err(taken) => plan.wait(WaitReason::NameTaken, &taken, ""),
                }
            }
        }
        self.order_after_refusals(&mut creations);
        plan.actions.append(&mut creations);
    }

    fn prototype(&self) -> NewPod {
        let meta = &self.snapshot.job.meta;
        let owner = PodOwner { resource: Custom::<BroadcastJob>::RESOURCE, meta };
        let mut pod = NewPod::new(owner, &self.spec.template);
        pod.label(NAME_LABEL, &meta.name);
        pod.label(UID_LABEL, &meta.uid.to_string());
        pod
    }

    fn creation(&self, mut pod: NewPod, name: &str, node: &Node) -> Action {
        match self.snapshot.assign_pods_by_scheduler {
            true => per_node::pin(&mut pod, &node.meta.name),
            false => pod.spec()["nodeName"] = node.meta.name.as_str().into(),
        }
        let creation = Action::new(Intent::Create, name, vec![pod.into_write(name)]);
        Action { fails_together: true, ..creation }.announced("SuccessfulCreate", "Created pod")
    }

    /// Returns the node's first name that no pod has, or else the name that is in the way.
    fn free_name(&self, node: &Node) -> Result<String, String> {
        let (job, mut name) = (&self.snapshot.job.meta, String::new());
        for attempt in 0..NAMES_PER_NODE {
            name = pod_name(job, &node.meta.name, attempt);
            match (self.snapshot.pod_named)(&name) {
                None => return Ok(name),
                // This pod was made for the node, although it does not say so. A second one would repeat its work.
                Some(pod) if membership(job)(&pod) => break,
                Some(_) => {}
            }
        }
        Err(name)
    }

    /// After a refusal only the first creation is sent. It is for another node at first, since the refusal may concern
    /// one node alone, and later always for the same node, so that the delay between attempts grows.
    fn order_after_refusals(&self, creations: &mut [Action]) {
        let reconcile = &self.snapshot.reconcile;
        let is_general = reconcile.failures.len() >= NODES_PROBED;
        creations.sort_by_key(|creation| reconcile.failure_of(creation).is_some() != is_general);
    }
}

/// The name follows from the job's UID and the node, so the API server refuses a second pod for a node, however old a
/// manager's cache is. The suffix is twice as long as a generated one, or thousands of nodes would have collisions.
fn pod_name(job: &Meta, node: &str, attempt: u8) -> String {
    let mut hash = go::fnv1a_64(&format!("{}/{attempt}/{node}", job.uid));
    let mut pick = |size: usize| {
        let digit = hash % size as u64;
        hash /= size as u64;
        digit as usize
    };
    let suffix = suffix(&mut pick) + &suffix(&mut pick);
    let mut prefix = names::prefix(&job.name);
    prefix.truncate(prefix.floor_char_boundary(63 - suffix.len()));
    prefix + &suffix
}
