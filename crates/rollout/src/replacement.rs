//! Delays the replacement of pods that end soon after their creation, which would otherwise be a hot loop.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use refit_api::{Time, WaitReason};
use refit_cache::{Meta, Pod, Uid};
use refit_runtime::Plan;

/// A pod that ends later than this after its creation is replaced at once.
const YOUNG_SECONDS: i64 = 2 * 60;
const LONGEST_DELAY_SECONDS: i64 = 60;
const FORGOTTEN_AFTER_SECONDS: i64 = 5 * 60;

/// The recent failures of all workloads of one kind. The cluster keeps no record of a deleted pod, so this state is
/// kept in memory. Losing it only starts the delays afresh.
#[derive(Default)]
pub struct ReplacementBackoff(Mutex<HashMap<Uid, EarlyFailures>>);

/// The failures of one workload. Pods that fail during a delay share it, so a wave of them counts once.
struct EarlyFailures {
    generation: i64,
    last_due: Time,
    next_delay_seconds: i64,
    due: HashMap<Uid, Time>,
}

/// Says when the finished pods of one workload may be replaced, for those that have to wait.
#[derive(Debug, Default)]
pub struct ReplacementDelays(HashMap<Uid, Time>);

impl ReplacementBackoff {
    /// Notes the pods of `set` that have ended since the last call.
    pub fn observe(&self, set: &Meta, pods: &[Arc<Pod>], now: Time) -> ReplacementDelays {
        let has_ended =
            |pod: &&Arc<Pod>| pod.is_finished() && !pod.meta.terminating && pod.meta.is_controlled_by(set);
        let ended: Vec<_> = pods.iter().filter(has_ended).collect();
        let is_young = |pod: &Pod, seconds| pod.meta.created.plus_seconds(seconds) > now;
        if !ended.iter().any(|pod| is_young(pod, YOUNG_SECONDS + LONGEST_DELAY_SECONDS)) {
            return ReplacementDelays::default();
        }
        let mut all = self.0.lock();
        all.retain(|_, failures| failures.last_due.plus_seconds(FORGOTTEN_AFTER_SECONDS) > now);
        let generation = set.generation;
        let fresh =
            || EarlyFailures { generation, last_due: now, next_delay_seconds: 0, due: HashMap::new() };
        let failures = all.entry(set.uid.clone()).or_insert_with(fresh);
        // A new spec may have fixed the failures. A delay beyond the longest shows that the clock was set back.
        if failures.generation != generation || failures.last_due > now.plus_seconds(LONGEST_DELAY_SECONDS) {
            *failures = fresh();
        }
        let (known, mut turn) = (std::mem::take(&mut failures.due), None);
        for pod in ended {
            let due = match known.get(&pod.meta.uid) {
                Some(due) => *due,
                None if is_young(pod, YOUNG_SECONDS) => *turn.get_or_insert_with(|| failures.next_turn(now)),
                None => continue,
            };
            failures.due.insert(pod.meta.uid.clone(), due);
        }
        let waiting = failures.due.iter().filter(|(_, due)| **due > now);
        ReplacementDelays(waiting.map(|(pod, due)| (pod.clone(), *due)).collect())
    }
}

impl EarlyFailures {
    fn next_turn(&mut self, now: Time) -> Time {
        if self.last_due <= now {
            self.last_due = self.last_due.plus_seconds(self.next_delay_seconds).max(now);
            self.next_delay_seconds = (self.next_delay_seconds * 2).clamp(1, LONGEST_DELAY_SECONDS);
        }
        self.last_due
    }
}

impl ReplacementDelays {
    /// Whether the pod's replacement has to wait.
    pub fn holds(&self, pod: &Pod) -> bool {
        self.0.contains_key(&pod.meta.uid)
    }

    /// If the pod's replacement has to wait, reports that and asks for a reconcile at the end of the delay.
    pub fn report(&self, pod: &Pod, plan: &mut Plan) {
        if let Some(due) = self.0.get(&pod.meta.uid) {
            plan.wait(WaitReason::FailedPodBackoff, &pod.meta.name, "");
            plan.look_again_at(*due);
        }
    }
}
