//! Keeps the latest survey of each spread, and renews it when the spread's pods have changed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use refit_api::workloadspread::WorkloadSpread;
use refit_cache::{Key, Meta, Uid};
use refit_runtime::Queue;
use tokio::sync::{Notify, Semaphore};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::survey::{Survey, Surveyor};

const AT_ONCE: usize = 4;
/// However fast pods change, a spread's surveys are this far apart.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(5);
/// A size or the list of allowed kinds can change while no pod does.
const POLL: Duration = Duration::from_secs(60);

/// A survey, or why none can be made.
pub(crate) type Surveyed = Result<Arc<Survey>, String>;

pub(crate) struct Surveys {
    surveyor: Surveyor,
    pub(crate) queue: OnceLock<Queue>,
    followed: Mutex<HashMap<Key, Followed>>,
    slots: Semaphore,
}

struct Followed {
    /// The object and generation that the surveys are for.
    spec: (Uid, i64),
    state: Arc<State>,
    task: AbortHandle,
}

#[derive(Default)]
struct State {
    latest: Mutex<Option<Surveyed>>,
    is_outdated: Notify,
    /// Controllers of member pods that no survey has looked at. Until one has, any count would be too low.
    newcomers: Mutex<HashSet<Uid>>,
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Surveys {
    pub(crate) fn new(surveyor: Surveyor) -> Self {
        Surveys {
            surveyor,
            queue: OnceLock::new(),
            followed: Mutex::default(),
            slots: Semaphore::new(AT_ONCE),
        }
    }

    /// The first call for a spec starts its surveys and gets `None`. The spread is woken by each new result.
    pub(crate) fn latest(self: &Arc<Self>, object: &Meta, spread: &Arc<WorkloadSpread>) -> Option<Surveyed> {
        let (mut all, spec) = (self.followed.lock(), (object.uid.clone(), object.generation));
        if let Some(followed) = all.get(&object.key()).filter(|followed| followed.spec == spec) {
            let is_complete = followed.state.newcomers.lock().is_empty();
            return followed.state.latest.lock().clone().filter(|_| is_complete);
        }
        let state = Arc::<State>::default();
        let task = tokio::spawn(self.clone().follow(object.clone(), spread.clone(), state.clone()));
        all.insert(object.key(), Followed { spec, state, task: task.abort_handle() });
        None
    }

    pub(crate) fn renew(&self, spread: &Key) {
        self.followed.lock().get(spread).inspect(|followed| followed.state.is_outdated.notify_one());
    }

    /// Holds the latest survey back if it lacks the controller of a member pod.
    pub(crate) fn require(&self, spread: &Key, controller: &Uid) {
        let all = self.followed.lock();
        let Some(Followed { state, .. }) = all.get(spread) else { return };
        if !matches!(&*state.latest.lock(), Some(Ok(survey)) if survey.controllers.contains(controller)) {
            state.newcomers.lock().insert(controller.clone());
        }
    }

    pub(crate) fn forget(&self, spread: &Key) {
        self.followed.lock().remove(spread);
    }

    /// The spreads with pods that a change of some node could let them adopt.
    pub(crate) fn with_adoptable_pods(&self) -> Vec<Key> {
        let has_some =
            |state: &State| matches!(&*state.latest.lock(), Some(Ok(survey)) if !survey.adoptable.is_empty());
        self.followed
            .lock()
            .iter()
            .filter(|(_, it)| has_some(&it.state))
            .map(|(key, _)| key.clone())
            .collect()
    }

    async fn follow(self: Arc<Self>, object: Meta, spread: Arc<WorkloadSpread>, state: Arc<State>) {
        let polls = spread.needs_size() || spread.target.built_in().is_none();
        let mut last = Arc::<Survey>::default();
        loop {
            let slot = self.slots.acquire().await;
            let newcomers = state.newcomers.lock().clone();
            let result = self.surveyor.survey(&object, &spread, &last).await;
            drop(slot);
            let result = result.map(Arc::new).map_err(|error| format!("{error:#}"));
            let patience = match &result {
                Ok(survey) if survey.is_partial => Duration::ZERO,
                Ok(_) if polls => POLL,
                Ok(_) => Duration::MAX,
                Err(_) => RETRY,
            };
            last = result.clone().unwrap_or(last);
            let has_changed = state.latest.lock().replace(result.clone()) != Some(result);
            state.newcomers.lock().retain(|controller| !newcomers.contains(controller));
            if has_changed || !newcomers.is_empty() {
                self.queue.get().inspect(|queue| queue.wake(object.key()));
            }
            sleep(SHORTEST_PAUSE).await;
            _ = timeout(patience, state.is_outdated.notified()).await;
        }
    }
}
