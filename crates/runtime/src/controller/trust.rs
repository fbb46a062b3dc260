//! Whether the caches can be trusted for one object, and what has to be read from the API server if not.

use refit_cache::Resource;

/// Lists the relists under way, each as its kind and its number. Until a relist ends, its store mixes old and new
/// states: the store may show one pod's recovery, but not another pod's failure.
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
pub(super) struct StoreStates {
    /// At least one store has not reached the resourceVersion that its kind had when this manager began to lead.
    pub(super) lag: bool,
    pub(super) relists: Relists,
}

/// Says what is read before a plan is made again. The object itself is always read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CatchUp {
    LaggingStores,
    Everything,
}

pub(super) enum TrustChange {
    /// A plan was made, which uses up the read that came just before it.
    Planned,
    CaughtUp(CatchUp, Relists),
    Doubt,
}

impl Trust {
    /// What has to be read before a plan may be acted on. `needs_live_state` is the plan's own demand.
    pub(super) fn catch_up(&self, stores: &StoreStates, needs_live_state: bool) -> Option<CatchUp> {
        let read_during: &[_] = match self {
            Trust::JustRead { during } | Trust::Current { read_during: during } => during,
            Trust::Inherited | Trust::Doubted => &[],
        };
        match self {
            Trust::Doubted => Some(CatchUp::Everything),
            _ if stores.relists.iter().any(|relist| !read_during.contains(relist)) => {
                Some(CatchUp::Everything)
            }
            Trust::JustRead { .. } => None,
            _ if needs_live_state => Some(CatchUp::Everything),
            Trust::Inherited => stores.lag.then_some(CatchUp::LaggingStores),
            Trust::Current { .. } => None,
        }
    }

    pub(super) fn apply(&mut self, apply: TrustChange) {
        *self = match (apply, std::mem::replace(self, Trust::Doubted)) {
            (TrustChange::Doubt, _) => Trust::Doubted,
            (TrustChange::CaughtUp(CatchUp::Everything, during), _) => Trust::JustRead { during },
            (TrustChange::CaughtUp(CatchUp::LaggingStores, _), _) => {
                Trust::Current { read_during: Vec::new() }
            }
            (TrustChange::Planned, Trust::JustRead { during }) => Trust::Current { read_during: during },
            (TrustChange::Planned, unchanged) => unchanged,
        }
    }
}

#[cfg(test)]
mod tests {
    use refit_cache::{Pod, Pvc, View};

    use super::*;

    const LAGGING: StoreStates = StoreStates { lag: true, relists: Vec::new() };
    const SETTLED: StoreStates = StoreStates { lag: false, relists: Vec::new() };

    fn after(mut trust: Trust, steps: impl IntoIterator<Item = TrustChange>) -> Trust {
        steps.into_iter().for_each(|apply| trust.apply(apply));
        trust
    }

    fn read_everything() -> TrustChange {
        TrustChange::CaughtUp(CatchUp::Everything, Vec::new())
    }

    #[test]
    fn a_new_leader_reads_lagging_stores_once() {
        assert_eq!(Trust::Inherited.catch_up(&SETTLED, false), None);
        assert_eq!(Trust::Inherited.catch_up(&LAGGING, false), Some(CatchUp::LaggingStores));
        let trust = after(Trust::Inherited, [TrustChange::CaughtUp(CatchUp::LaggingStores, Vec::new())]);
        assert_eq!(trust.catch_up(&LAGGING, false), None);
    }

    #[test]
    fn plans_alone_end_neither_a_lag_nor_a_doubt() {
        let inherited = after(Trust::Inherited, [TrustChange::Planned, TrustChange::Planned]);
        assert_eq!(inherited.catch_up(&LAGGING, false), Some(CatchUp::LaggingStores));
        let doubted = after(Trust::Inherited, [read_everything(), TrustChange::Doubt, TrustChange::Planned]);
        assert_eq!(doubted.catch_up(&SETTLED, false), Some(CatchUp::Everything));
        assert_eq!(after(doubted, [read_everything()]).catch_up(&LAGGING, false), None);
    }

    #[test]
    fn a_plan_that_needs_the_live_state_is_content_only_with_the_read_just_before_it() {
        assert_eq!(Trust::Inherited.catch_up(&SETTLED, true), Some(CatchUp::Everything));
        let just_read = after(Trust::Inherited, [read_everything()]);
        assert_eq!(just_read.catch_up(&SETTLED, true), None);
        assert_eq!(
            after(just_read, [TrustChange::Planned]).catch_up(&SETTLED, true),
            Some(CatchUp::Everything)
        );
        let partly_read =
            after(Trust::Inherited, [TrustChange::CaughtUp(CatchUp::LaggingStores, Vec::new())]);
        assert_eq!(partly_read.catch_up(&SETTLED, true), Some(CatchUp::Everything));
    }

    #[test]
    fn each_relist_calls_for_one_read() {
        let during = |relists: &[(Resource, u32)]| StoreStates { lag: false, relists: relists.into() };
        let pods = during(&[(Pod::RESOURCE, 2)]);
        let mut trust = after(Trust::Inherited, [read_everything()]);
        assert_eq!(trust.catch_up(&pods, false), Some(CatchUp::Everything));
        trust = after(
            trust,
            [TrustChange::CaughtUp(CatchUp::Everything, pods.relists.clone()), TrustChange::Planned],
        );
        assert_eq!(trust.catch_up(&pods, false), None);
        for next in [(Pod::RESOURCE, 3), (Pvc::RESOURCE, 2)] {
            assert_eq!(trust.catch_up(&during(&[next]), false), Some(CatchUp::Everything));
        }
    }
}
