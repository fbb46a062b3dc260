//! Keeps asking a metric source the queries that an object's plans list, and hands the answers to the next plan.
//!
//! A query may take seconds, so no reconcile waits for one. The answers are kept only in memory.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

/// Where the queries of checks go.
pub trait MetricSource: Send + Sync + 'static {
    /// The time from one answer to the next query.
    fn interval(&self) -> Duration;

    /// Returns one finite number, or says why there is none in words that the object's owner may see.
    fn measure<'a>(&'a self, query: &'a CheckQuery) -> BoxFuture<'a, Result<f64, String>>;
}

/// A query that the runtime repeats for as long as consecutive plans list its `id`.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckQuery {
    /// Readings belong together while this stays the same, even if `text` changes.
    pub id: String,
    pub text: String,
    pub bounds: RangeInclusive<f64>,
    /// How many pods the query asks about.
    pub pods: usize,
    /// A tenant may have written the query, and not only an administrator.
    pub is_from_namespace: bool,
}

/// One answer to a [`CheckQuery`].
#[derive(Clone, Debug, PartialEq)]
pub enum CheckReading {
    /// The number is left out, so that a healthy check wakes no planner.
    Within {
        pods: usize,
    },
    Outside(f64),
    NoData(String),
}

/// The latest answers to one query, oldest first.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckReadings {
    pub id: String,
    pub latest: Vec<CheckReading>,
}

impl CheckReadings {
    /// How many answers are kept.
    pub const KEPT: usize = 3;
}

/// The running queries of one object. Dropping it stops them.
#[derive(Default)]
pub(crate) struct Samplers(Vec<Sampler>);

struct Sampler {
    state: Arc<Mutex<SamplerState>>,
    task: AbortHandle,
}

struct SamplerState {
    query: CheckQuery,
    latest: Vec<CheckReading>,
}

impl Samplers {
    pub(crate) fn readings(&self) -> Vec<CheckReadings> {
        let states = self.0.iter().map(|sampler| sampler.state.lock());
        states.map(|it| CheckReadings { id: it.query.id.clone(), latest: it.latest.clone() }).collect()
    }

    /// Runs exactly these queries from now on. `wake` is called whenever the readings change.
    pub(crate) fn run(
        &mut self,
        queries: Vec<CheckQuery>,
        source: Option<&Arc<dyn MetricSource>>,
        wake: impl Fn() + Clone + Send + 'static,
    ) {
        let mut running = std::mem::take(&mut self.0);
        for query in queries {
            let found = running.iter().position(|sampler| sampler.state.lock().query.id == query.id);
            self.0.push(match found.map(|at| running.swap_remove(at)) {
                Some(sampler) => {
                    sampler.state.lock().query = query;
                    sampler
                }
                None => {
                    let state = Arc::new(Mutex::new(SamplerState { query, latest: Vec::new() }));
                    let task = tokio::spawn(sample(state.clone(), source.cloned(), wake.clone()));
                    Sampler { state, task: task.abort_handle() }
                }
            });
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl SamplerState {
    /// Returns whether the readings have changed.
    fn note(&mut self, reading: CheckReading) -> bool {
        if self.latest.len() == CheckReadings::KEPT {
            if self.latest.iter().all(|earlier| *earlier == reading) {
                return false;
            }
            self.latest.remove(0);
        }
        self.latest.push(reading);
        true
    }
}

async fn sample(state: Arc<Mutex<SamplerState>>, source: Option<Arc<dyn MetricSource>>, wake: impl Fn()) {
    let Some(source) = source else {
        state.lock().note(CheckReading::NoData("the manager runs without --prometheus-url".into()));
        return wake();
    };
    loop {
        let query = state.lock().query.clone();
        let reading = match source.measure(&query).await {
            Ok(value) if query.bounds.contains(&value) => CheckReading::Within { pods: query.pods },
            Ok(value) => CheckReading::Outside(value),
            Err(cause) => CheckReading::NoData(cause),
        };
        let has_changed = state.lock().note(reading);
        if has_changed {
            wake();
        }
        tokio::time::sleep(source.interval()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures::FutureExt;

    use super::*;

    /// Answers with the number that the query spells.
    #[derive(Default)]
    struct Echo(AtomicUsize);

    impl MetricSource for Echo {
        fn interval(&self) -> Duration {
            Duration::from_secs(30)
        }

        fn measure<'a>(&'a self, query: &'a CheckQuery) -> BoxFuture<'a, Result<f64, String>> {
            self.0.fetch_add(1, Relaxed);
            std::future::ready(query.text.parse().map_err(|_| "no number".to_owned())).boxed()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_query_runs_while_plans_list_it_and_wakes_only_at_news() {
        let (echo, wakes) = (Arc::new(Echo::default()), Arc::new(AtomicUsize::new(0)));
        let (source, mut samplers): (Arc<dyn MetricSource>, _) = (echo.clone(), Samplers::default());
        let mut run = async |queries: &[(&str, &str)], seconds| {
            let query = |&(id, text): &(&str, &str)| CheckQuery {
                id: id.into(),
                text: text.into(),
                bounds: 0.0..=1.0,
                pods: 2,
                is_from_namespace: false,
            };
            let wakes = wakes.clone();
            samplers.run(queries.iter().map(query).collect(), Some(&source), move || {
                _ = wakes.fetch_add(1, Relaxed)
            });
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            samplers.readings().into_iter().flat_map(|readings| readings.latest).collect::<Vec<_>>()
        };
        let within = CheckReading::Within { pods: 2 };
        assert_eq!(run(&[("a", "1")], 299).await, vec![within.clone(); 3]);
        assert_eq!((echo.0.load(Relaxed), wakes.load(Relaxed)), (10, 3));
        assert_eq!(run(&[("a", "7")], 30).await, [within.clone(), within, CheckReading::Outside(7.0)]);
        assert_eq!(run(&[("b", "x")], 1).await, [CheckReading::NoData("no number".into())]);
        assert_eq!((run(&[], 300).await, echo.0.load(Relaxed)), (vec![], 12));
    }
}
