//! Reads the annotations that the pod cache leaves out, for the few pods whose upgrade depends on them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use refit_cache::{Key, Name, Pod, Uid, View, WireMeta, transport};
use refit_runtime::{Context, Queue};
use tokio::sync::Semaphore;

use crate::directory::cluster_key;

const READS_AT_ONCE: usize = 16;
const RETRY: Duration = Duration::from_secs(1);

type Annotations = BTreeMap<String, String>;
/// Set once the read has ended: the pod's version and annotations, or `None` after a failure.
type Reading = Arc<OnceLock<Option<(u64, Annotations)>>>;

pub(crate) struct Readings {
    context: Context,
    pub(crate) queue: OnceLock<Queue>,
    /// What each set's latest plan asked for.
    by_set: Mutex<HashMap<Name, HashMap<Uid, Reading>>>,
    turns: Semaphore,
}

impl Readings {
    pub(crate) fn new(context: &Context) -> Arc<Self> {
        let (queue, by_set, turns) = (OnceLock::new(), Mutex::default(), Semaphore::new(READS_AT_ONCE));
        Arc::new(Readings { context: context.clone(), queue, by_set, turns })
    }

    /// Lends `plan` a lookup of annotations. For a pod that has not been read in its present state, that gives
    /// `None` and starts a read, after which the set is woken.
    pub(crate) fn lend<T>(
        self: &Arc<Self>,
        set: &str,
        plan: impl FnOnce(&dyn Fn(&Pod) -> Option<Annotations>) -> T,
    ) -> T {
        let (earlier, asked) = (self.forget(set), RefCell::new(HashMap::new()));
        let planned = plan(&|pod| {
            let is_of_use = |reading: &&Reading| {
                reading.get().is_none_or(|read| read.as_ref().is_some_and(|(at, _)| *at == pod.meta.version))
            };
            let reading = earlier.get(&pod.meta.uid).filter(is_of_use).cloned();
            let reading = reading.unwrap_or_else(|| self.start(set, pod.meta.key()));
            asked.borrow_mut().insert(pod.meta.uid.clone(), reading.clone());
            reading
                .get()?
                .clone()
                .filter(|(at, _)| *at == pod.meta.version)
                .map(|(_, annotations)| annotations)
        });
        let asked = asked.into_inner();
        if !asked.is_empty() {
            self.by_set.lock().insert(set.into(), asked);
        }
        planned
    }

    pub(crate) fn forget(&self, set: &str) -> HashMap<Uid, Reading> {
        self.by_set.lock().remove(set).unwrap_or_default()
    }

    fn start(self: &Arc<Self>, set: &str, pod: Key) -> Reading {
        let reading = Reading::default();
        let (this, set, filled) = (self.clone(), cluster_key(set), reading.clone());
        tokio::spawn(async move {
            let read = this.read(&pod).await;
            if let Err(error) = &read {
                tracing::debug!(%pod, "cannot read a pod's annotations: {error:#}");
                tokio::time::sleep(RETRY).await;
            }
            filled.get_or_init(|| read.ok());
            this.queue.get().inspect(|queue| queue.wake(set));
        });
        reading
    }

    async fn read(&self, pod: &Key) -> Result<(u64, Annotations)> {
        let _turn = self.turns.acquire().await?;
        let path = Pod::RESOURCE.object_path(&pod.namespace, &pod.name);
        let json = transport::get(&self.context.client, &path).await?.success()?;
        self.context.cache.absorb(&Pod::RESOURCE, &json);
        let meta = WireMeta::of(&json)?;
        Ok((meta.version(), meta.annotations().map(|(key, value)| (key.into(), value.into())).collect()))
    }
}
