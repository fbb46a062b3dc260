//! Delays the replacement of failed pods. A node that rejects every pod would otherwise get new pods in a hot loop.

use std::collections::HashMap;
use std::sync::Arc;

use refit_api::Time;
use refit_cache::pod::PodPhase;
use refit_cache::{Pod, Text, Uid};
use refit_pods::per_node::node_of;

const FIRST_DELAY_SECONDS: i64 = 1;
const LONGEST_DELAY_SECONDS: i64 = 15 * 60;
const FORGOTTEN_AFTER_SECONDS: i64 = 30 * 60;

/// The recent failures of one DaemonSet's pods. The cluster keeps no record of a deleted pod, so this state is kept
/// in memory. Losing it only starts the delays afresh.
#[derive(Default)]
pub struct Backoff {
    generation: i64,
    nodes: HashMap<Text, Streak>,
    /// When each failed pod is to be deleted.
    due: HashMap<Uid, Time>,
}

struct Streak {
    last_due: Time,
    next_delay_seconds: i64,
}

impl Backoff {
    /// Sets the deletion time of each pod that has failed since the last call.
    pub(crate) fn observe(&mut self, generation: i64, pods: &[Arc<Pod>], now: Time) {
        if self.generation != generation {
            // A new spec may have fixed the failures.
            *self = Backoff { generation, ..Backoff::default() };
        }
        self.nodes.retain(|_, streak| streak.last_due.plus_seconds(FORGOTTEN_AFTER_SECONDS) > now);
        let known = std::mem::take(&mut self.due);
        for pod in pods.iter().filter(|pod| pod.phase == PodPhase::Failed && !pod.meta.terminating) {
            let Some(node) = node_of(pod) else { continue };
            let due = known.get(&pod.meta.uid).copied().unwrap_or_else(|| self.next_turn(node, now));
            self.due.insert(pod.meta.uid.clone(), due);
        }
    }

    fn next_turn(&mut self, node: &Text, now: Time) -> Time {
        let first = Streak { last_due: now, next_delay_seconds: 0 };
        let streak = self.nodes.entry(node.clone()).or_insert(first);
        streak.last_due = streak.last_due.plus_seconds(streak.next_delay_seconds).max(now);
        streak.next_delay_seconds =
            (streak.next_delay_seconds * 2).clamp(FIRST_DELAY_SECONDS, LONGEST_DELAY_SECONDS);
        streak.last_due
    }

    /// The time until which this failed pod is kept, if that time is still to come.
    pub(crate) fn holds(&self, pod: &Pod, now: Time) -> Option<Time> {
        self.due.get(&pod.meta.uid).copied().filter(|due| *due > now)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.due.is_empty()
    }
}
