//! Whether the caches can be trusted for one object, and what has to be read from the API server if not.

use refit_cache::Resource;

/// The relists under way, each as its kind and its number. Until one ends, its store mixes old and new states:
/// it may show one pod's recovery, but not another's failure.
pub(super) type Relists = Vec<(Resource, u32)>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Trust {
    /// This leader has not read the object's state yet, so a cache may lack what the previous leader knew.
    Inherited,
    /// A cache may lack a change: a write got no answer, a reconcile panicked, or a watch missed an event.
    Doubted,
    /// Everything was read for the very next plan.
    JustRead { during: Relists },
    /// The watches and the replies to writes keep the caches up to date. `read_during` are the relists during
    /// which everything was last read.
    Current { read_during: Relists },
}

/// The state of the stores that an object rests on, taken before its plan is made.
#[derive(Clone, Debug, Default)]
pub(super) struct Caches {
    /// One of them has not reached the resourceVersion that its kind had when this manager began to lead.
    pub(super) lag: bool,
    pub(super) relists: Relists,
}

/// What is read before a plan is made again. The object itself always is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CatchUp {
    LaggingStores,
    Everything,
}

pub(super) enum Step {
    /// A plan was made, and needed no catching up.
    Planned,
    CaughtUp(CatchUp, Relists),
    Doubt,
}

impl Trust {
    /// What has to be read before a plan may be acted on. `needs_live_state` is the plan's own demand.
    pub(super) fn catch_up(&self, caches: &Caches, needs_live_state: bool) -> Option<CatchUp> {
        let read_during: &[_] = match self {
            Trust::JustRead { during } | Trust::Current { read_during: during } => during,
            Trust::Inherited | Trust::Doubted => &[],
        };
        match self {
            Trust::Doubted => Some(CatchUp::Everything),
            _ if caches.relists.iter().any(|relist| !read_during.contains(relist)) => {
                Some(CatchUp::Everything)
            }
            Trust::JustRead { .. } => None,
            _ if needs_live_state => Some(CatchUp::Everything),
            Trust::Inherited => caches.lag.then_some(CatchUp::LaggingStores),
            Trust::Current { .. } => None,
        }
    }

    pub(super) fn step(&mut self, step: Step) {
        *self = match (step, std::mem::replace(self, Trust::Doubted)) {
            (Step::Doubt, _) => Trust::Doubted,
            (Step::CaughtUp(CatchUp::Everything, during), _) => Trust::JustRead { during },
            (Step::CaughtUp(CatchUp::LaggingStores, _), _) => Trust::Current { read_during: Vec::new() },
            (Step::Planned, Trust::JustRead { during }) => Trust::Current { read_during: during },
            (Step::Planned, unchanged) => unchanged,
        }
    }
}

#[cfg(test)]
mod tests {
    use refit_cache::{Pod, Pvc, View};

    use super::*;

    const LAGGING: Caches = Caches { lag: true, relists: Vec::new() };
    const SETTLED: Caches = Caches { lag: false, relists: Vec::new() };

    fn after(mut trust: Trust, steps: impl IntoIterator<Item = Step>) -> Trust {
        steps.into_iter().for_each(|step| trust.step(step));
        trust
    }

    fn read_everything() -> Step {
        Step::CaughtUp(CatchUp::Everything, Vec::new())
    }

    #[test]
    fn a_new_leader_reads_lagging_stores_once() {
        assert_eq!(Trust::Inherited.catch_up(&SETTLED, false), None);
        assert_eq!(Trust::Inherited.catch_up(&LAGGING, false), Some(CatchUp::LaggingStores));
        let trust = after(Trust::Inherited, [Step::CaughtUp(CatchUp::LaggingStores, Vec::new())]);
        assert_eq!(trust.catch_up(&LAGGING, false), None);
    }

    #[test]
    fn plans_alone_end_neither_a_lag_nor_a_doubt() {
        let inherited = after(Trust::Inherited, [Step::Planned, Step::Planned]);
        assert_eq!(inherited.catch_up(&LAGGING, false), Some(CatchUp::LaggingStores));
        let doubted = after(Trust::Inherited, [read_everything(), Step::Doubt, Step::Planned]);
        assert_eq!(doubted.catch_up(&SETTLED, false), Some(CatchUp::Everything));
        assert_eq!(after(doubted, [read_everything()]).catch_up(&LAGGING, false), None);
    }

    #[test]
    fn a_plan_that_needs_the_live_state_is_content_only_with_the_read_just_before_it() {
        assert_eq!(Trust::Inherited.catch_up(&SETTLED, true), Some(CatchUp::Everything));
        let just_read = after(Trust::Inherited, [read_everything()]);
        assert_eq!(just_read.catch_up(&SETTLED, true), None);
        assert_eq!(after(just_read, [Step::Planned]).catch_up(&SETTLED, true), Some(CatchUp::Everything));
        let partly_read = after(Trust::Inherited, [Step::CaughtUp(CatchUp::LaggingStores, Vec::new())]);
        assert_eq!(partly_read.catch_up(&SETTLED, true), Some(CatchUp::Everything));
    }

    #[test]
    fn each_relist_calls_for_one_read() {
        let during = |relists: &[(Resource, u32)]| Caches { lag: false, relists: relists.into() };
        let pods = during(&[(Pod::RESOURCE, 2)]);
        let mut trust = after(Trust::Inherited, [read_everything()]);
        assert_eq!(trust.catch_up(&pods, false), Some(CatchUp::Everything));
        trust = after(trust, [Step::CaughtUp(CatchUp::Everything, pods.relists.clone()), Step::Planned]);
        assert_eq!(trust.catch_up(&pods, false), None);
        for next in [(Pod::RESOURCE, 3), (Pvc::RESOURCE, 2)] {
            assert_eq!(trust.catch_up(&during(&[next]), false), Some(CatchUp::Everything));
        }
    }
}
