//! Says which pods stay in service because their node has yet to pull an image ahead.

use std::sync::Arc;

use refit_api::{Time, WaitReason};
use refit_cache::Pod;
use refit_runtime::Plan;

use super::Job;

/// A job that has reported nothing for this long holds no pod back any more.
const START_SECONDS: i64 = 10;

/// The unfinished pulls of the update revision's images.
#[derive(Default)]
pub struct Downloads(Vec<Download>);

struct Download {
    container: String,
    image: String,
    /// This is `None` until the job has reported, and every node is then taken to lack the image.
    job: Option<Arc<Job>>,
}

impl Downloads {
    /// Notes the image of a job that is about to be created.
    pub(super) fn expect(&mut self, container: String, image: String) {
        self.0.push(Download { container, image, job: None });
    }

    /// Notes the image of a job that exists.
    pub(super) fn follow(
        &mut self,
        container: String,
        image: String,
        job: &Arc<Job>,
        now: Time,
        plan: &mut Plan,
    ) {
        if job.meta.terminating || job.status.completion_time.is_some() {
            return;
        }
        if job.status.start_time.is_some() {
            self.0.push(Download { container, image, job: Some(job.clone()) });
        } else if !plan.has_passed(job.meta.created.plus_seconds(START_SECONDS), now) {
            self.expect(container, image);
        }
    }

    /// The image that the pod's update waits for. A pod that is out of service already waits for none.
    pub fn awaited_by(&self, pod: &Pod) -> Option<&str> {
        let node = pod.node.as_deref().filter(|_| pod.is_ready() && !is_at_hook(pod))?;
        let is_awaited = |download: &&Download| {
            pod.container(&download.container).is_some_and(|present| *present.image != download.image)
                && download.job.as_ref().is_none_or(|job| is_pending_on(job, node))
        };
        self.0.iter().find(is_awaited).map(|download| &*download.image)
    }

    /// Whether the pod's update has to wait. If so, the wait is added to `plan`.
    pub fn holds(&self, pod: &Pod, plan: &mut Plan) -> bool {
        let image = self.awaited_by(pod);
        image.inspect(|image| plan.wait(WaitReason::PreDownload, &pod.meta.name, image)).is_some()
    }

    /// Sorts the pods that wait for no image to the front, and keeps the order otherwise.
    pub fn pulled_first(&self, pods: &mut [&Pod]) {
        if !self.0.is_empty() {
            pods.sort_by_cached_key(|pod| self.awaited_by(pod).is_some());
        }
    }
}

fn is_at_hook(pod: &Pod) -> bool {
    use refit_cache::pod::LifecycleState::{PreparingDelete, PreparingUpdate};
    matches!(pod.state, Some(PreparingUpdate | PreparingDelete))
}

/// Nodes take their turns in order of name.
fn is_pending_on(job: &Job, node: &str) -> bool {
    let next = &*job.status.next_node;
    job.status.pulling_nodes.iter().any(|pulling| pulling == node) || (!next.is_empty() && node >= next)
}
