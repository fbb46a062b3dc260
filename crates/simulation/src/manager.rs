//! Runs real managers, each with its own connection to the model API server, and elects their leader.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use clap::ArgMatches;
use refit_cache::Cache;
use refit_runtime::{Context, Leadership, Settings};
use refit_webhook::{HttpApi, Webhooks};
use tokio::time::{Instant, sleep};

use crate::api_server::{self, InformerProgress, RegisteredHook, WatchFaults};
use crate::kinds::ObjectKind;
use crate::staged::ModelPrometheus;
use crate::world::{LeaderKnowledge, SharedWorld, SimulatedWorld};

/// The next leader takes over this long after a leader has died. No request of the dead leader takes this long.
const LEASE: Duration = Duration::from_secs(15);
/// A manager that has sent and heard nothing for this long has no plan under way.
const IDLE: Duration = Duration::from_millis(50);
/// After a fault, a manager is idle only after this long, which exceeds any wait before a request is sent again.
const IDLE_AFTER_FAULT: Duration = Duration::from_secs(8);

/// The managers' flags, without and with the exclusion of a CloneSet's pods at the preDelete hook.
static FLAGS: LazyLock<[ArgMatches; 2]> = LazyLock::new(|| {
    [false, true].map(|excludes| {
        let workers = refit_suite::kinds().filter_map(|kind| Some(format!("--{}=1", kind.workers_flag?)));
        let others = [
            format!("--cloneset-scaling-exclude-preparing-delete={excludes}"),
            "--nodeimage-creation-delay=1s".to_owned(),
        ];
        refit_suite::parse_feature_flags(workers.chain(others)).expect("the features have these flags")
    })
});

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Standby,
    Leader,
    Dead,
}

pub(crate) struct SimulatedManager {
    pub(crate) role: Role,
    pub(crate) webhooks: Arc<HttpApi>,
    pub(crate) watch_faults: BTreeMap<ObjectKind, WatchFaults>,
    pub(crate) informers: Vec<InformerProgress>,
    /// How many of its requests are unanswered.
    pub(crate) in_flight: u32,
    idle_from: Instant,
    leadership: Leadership,
}

impl SimulatedManager {
    pub(crate) fn stays_busy(&mut self, after_fault: bool) {
        self.idle_from =
            self.idle_from.max(Instant::now() + if after_fault { IDLE_AFTER_FAULT } else { IDLE });
    }
}

impl SimulatedWorld {
    pub(crate) fn manager(&self, role: Role) -> Option<usize> {
        self.managers.iter().position(|manager| manager.role == role)
    }

    pub(crate) fn kill(&mut self, id: usize) {
        self.note(|| format!("manager {id} dies"));
        self.managers[id].role = Role::Dead;
        self.managers[id].leadership.release();
        self.notifiers.leader_died.notify_one();
    }

    /// Advances [`LeaderKnowledge`] if the leader is idle. This must be called before anything that may make the
    /// leader busy. The knowledge never shrinks, because a leader must not undo what the previous one acted on.
    pub(crate) fn update_leader_knowledge(&mut self) {
        let Some(leader) = self.manager(Role::Leader).map(|id| &self.managers[id]) else { return };
        if leader.in_flight > 0 || leader.idle_from > Instant::now() {
            return;
        }
        let known = self.leader_knowledge.sequence;
        // An informer that still runs would have sent another request by now.
        let running =
            leader.informers.iter().filter(|informer| !informer.has_been_stopped_for(IDLE_AFTER_FAULT));
        let first_unsent = running.filter_map(|informer| {
            let unsent = self.store.changes_since(informer.sent.max(known));
            unsent.iter().find(|change| change.kind == informer.kind).map(|change| change.sequence)
        });
        let sequence = first_unsent.min().map_or(self.store.sequence(), |sequence| sequence - 1);
        self.leader_knowledge = LeaderKnowledge { sequence, at: Instant::now() };
    }
}

/// Keeps one manager leading, and one standing by if the history asks for that.
pub(crate) async fn elect(shared: SharedWorld) {
    let (notifiers, has_standby) = {
        let world = shared.lock();
        (world.notifiers.clone(), world.history.has_standby)
    };
    loop {
        if shared.lock().manager(Role::Standby).is_none() {
            start(&shared);
        }
        lead(&mut shared.lock());
        if has_standby {
            start(&shared);
        }
        notifiers.leader_died.notified().await;
        sleep(LEASE).await;
    }
}

fn lead(world: &mut SimulatedWorld) {
    let id = world.manager(Role::Standby).expect("a manager has been started");
    world.note(|| format!("manager {id} leads"));
    let manager = &mut world.managers[id];
    manager.role = Role::Leader;
    manager.stays_busy(false);
    // Leadership expires by the real clock, not by virtual time.
    manager.leadership.hold_until(std::time::Instant::now() + Duration::from_secs(24 * 3600));
}

fn start(shared: &SharedWorld) {
    let mut world = shared.lock();
    let history = &world.history;
    let client = api_server::connect(shared, world.managers.len());
    let (cache, leadership) = (Cache::new(client.clone(), None), Leadership::new());
    let context = Context::new(client, cache, history.gates, leadership.clone(), Settings::default());
    context.set_metric_source(ModelPrometheus(shared.clone()));
    let mut webhooks = Webhooks::new(history.gates);
    let flags = &FLAGS[usize::from(history.excludes_preparing_delete)];
    for kind in refit_suite::kinds().filter(|kind| history.runs_controller_of(&kind.resource)) {
        refit_suite::install_kind(kind, &context, &mut webhooks, flags);
    }
    let hooks = webhooks.pod_hooks().into_iter().map(|(resource, entry)| {
        let covered_by = ObjectKind::find(history.workload, |stored| *stored == resource);
        RegisteredHook { covered_by: covered_by.expect("the suite has the kind of each pod webhook"), entry }
    });
    world.pod_hooks = hooks.collect();
    world.managers.push(SimulatedManager {
        role: Role::Standby,
        webhooks: Arc::new(HttpApi::new(Arc::new(webhooks))),
        watch_faults: BTreeMap::new(),
        informers: Vec::new(),
        in_flight: 0,
        idle_from: Instant::now(),
        leadership,
    });
}
