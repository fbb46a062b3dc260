//! Real managers, each with a connection of its own to the model, and what stands in for their election.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use refit_cache::Cache;
use refit_runtime::{Context, Leadership, Settings};
use refit_webhook::{HttpApi, Webhooks};
use tokio::time::{Instant, sleep};

use crate::Workload;
use crate::api_server::{self, Feed};
use crate::store::{KINDS, Kind};
use crate::world::{Horizon, Shared, World};

/// From a leader's death until the next takes over. No request of the dead one takes this long.
const LEASE: Duration = Duration::from_secs(15);
/// A manager that has sent and heard nothing for this long has no plan under way.
const IDLE: Duration = Duration::from_millis(50);
/// The same after a fault: longer than any wait before a request is sent again.
const IDLE_AFTER_FAULT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Standby,
    Leader,
    Dead,
}

pub(crate) struct Manager {
    pub(crate) role: Role,
    pub(crate) webhooks: Arc<HttpApi>,
    /// By kind.
    pub(crate) feeds: [Feed; KINDS],
    /// The version that each informer has been sent, by its kind and whether it is the shared one.
    pub(crate) informed: BTreeMap<(Kind, bool), u64>,
    pub(crate) in_flight: u32,
    idle_from: Instant,
    leadership: Leadership,
}

impl Manager {
    pub(crate) fn stays_busy(&mut self, after_fault: bool) {
        self.idle_from =
            self.idle_from.max(Instant::now() + if after_fault { IDLE_AFTER_FAULT } else { IDLE });
    }
}

impl World {
    pub(crate) fn manager(&self, role: Role) -> Option<usize> {
        self.managers.iter().position(|manager| manager.role == role)
    }

    pub(crate) fn kill(&mut self, id: usize) {
        self.note(|| format!("manager {id} dies"));
        self.managers[id].role = Role::Dead;
        self.managers[id].leadership.release();
        self.bells.leader_died.notify_one();
    }

    /// Call this before anything that may make the leader busy. The horizon never moves back: what one leader
    /// has acted on, the next must not undo.
    pub(crate) fn advance_horizon(&mut self) {
        let Some(leader) = self.manager(Role::Leader).map(|id| &self.managers[id]) else { return };
        if leader.in_flight > 0 || leader.idle_from > Instant::now() {
            return;
        }
        let known = self.horizon.version;
        let first_unsent = leader.informed.iter().filter_map(|(&(kind, _), &sent)| {
            let unsent = self.store.changes_since(sent.max(known));
            unsent.iter().find(|change| change.kind == kind).map(|change| change.version)
        });
        let version = first_unsent.min().map_or(self.store.version(), |version| version - 1);
        self.horizon = Horizon { version, at: Instant::now() };
    }
}

/// Keeps one manager leading, and one standing by if the history asks for that.
pub(crate) async fn elect(shared: Shared) {
    let (bells, has_standby) = {
        let world = shared.lock();
        (world.bells.clone(), world.history.has_standby)
    };
    loop {
        if shared.lock().manager(Role::Standby).is_none() {
            start(&shared);
        }
        lead(&mut shared.lock());
        if has_standby {
            start(&shared);
        }
        bells.leader_died.notified().await;
        sleep(LEASE).await;
    }
}

fn lead(world: &mut World) {
    let id = world.manager(Role::Standby).expect("a manager has been started");
    world.note(|| format!("manager {id} leads"));
    let manager = &mut world.managers[id];
    manager.role = Role::Leader;
    manager.stays_busy(false);
    // The fence goes by the real clock.
    manager.leadership.hold_until(std::time::Instant::now() + Duration::from_secs(24 * 3600));
}

fn start(shared: &Shared) {
    let mut world = shared.lock();
    let history = &world.history;
    let client = api_server::connect(shared, world.managers.len());
    let (cache, leadership) = (Cache::new(client.clone(), None), Leadership::new());
    let settings = Settings {
        cloneset_exclude_preparing_delete: history.excludes_preparing_delete,
        node_image_delay: Duration::from_secs(1),
        ..Settings::default()
    };
    let context = Context::new(client, cache, history.gates, leadership.clone(), settings);
    let mut webhooks = Webhooks::new(history.gates);
    let install = match history.workload {
        Workload::CloneSet => refit_cloneset::install,
        Workload::StatefulSet => refit_statefulset::install,
        Workload::DaemonSet => refit_daemonset::install,
    };
    install(&context, &mut webhooks, 1);
    if history.top() == Kind::United {
        refit_uniteddeployment::install(&context, &mut webhooks, 1);
    }
    for kind in history.companions.keys() {
        let install = match kind {
            Kind::Budget => refit_podunavailablebudget::install,
            Kind::Spread => refit_workloadspread::install,
            Kind::Sidecars => refit_sidecarset::install,
            Kind::Resize => refit_volume_resize::install,
            Kind::PullList => refit_image_pull::install_list_jobs,
            _ => continue,
        };
        install(&context, &mut webhooks, 1);
    }
    if history.pulls_images() {
        refit_image_pull::install_node_images(&context, &mut webhooks, 1);
        refit_image_pull::install_jobs(&context, &mut webhooks, 1);
    }
    if history.restarts_containers() {
        refit_node_tasks::install_recreate_requests(&context, &mut webhooks, 1);
    }
    world.managers.push(Manager {
        role: Role::Standby,
        webhooks: Arc::new(HttpApi::new(Arc::new(webhooks))),
        feeds: Default::default(),
        informed: BTreeMap::new(),
        in_flight: 0,
        idle_from: Instant::now(),
        leadership,
    });
}
