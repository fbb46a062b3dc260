//! Collects the handlers, entries and conversions that the features add.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use refit_api::{Gates, Kind};
use tokio::sync::Notify;

use crate::configurations::Configurations;
use crate::conversion::Converter;
use crate::pods::{CallOrder, NarrowHook, Widener};
use crate::{AdmissionOperation, Entry, Request, Verdict};

pub(crate) type Handler =
    Arc<dyn Fn(Arc<Request>) -> BoxFuture<'static, anyhow::Result<Verdict>> + Send + Sync>;

type EntrySource = Box<dyn Fn() -> Vec<Entry> + Send + Sync>;

/// Everything that the server answers and registers.
pub struct Webhooks {
    pub(crate) gates: Gates,
    pub(crate) handlers: HashMap<String, Handler>,
    pub(crate) converters: Vec<Converter>,
    pub(crate) narrow_hooks: Vec<NarrowHook>,
    pub(crate) call_order: Arc<CallOrder>,
    pub(crate) configurations: Arc<Configurations>,
    pub(crate) widener: Arc<Widener>,
    sources: Vec<EntrySource>,
    changed: Arc<Notify>,
}

impl Webhooks {
    /// Returns a registry that has no handlers and no entries yet.
    pub fn new(gates: Gates) -> Self {
        Self {
            gates,
            handlers: HashMap::new(),
            converters: Vec::new(),
            narrow_hooks: Vec::new(),
            call_order: Arc::default(),
            configurations: Arc::default(),
            widener: Arc::default(),
            sources: Vec::new(),
            changed: Arc::default(),
        }
    }

    /// Lets admission ask each of several API servers whether it has an object's new entries.
    pub fn reach_api_servers(
        &mut self,
        connect: impl Fn(SocketAddr) -> anyhow::Result<kube::Client> + Send + Sync + 'static,
    ) {
        self.widener.api_servers.connect.get_or_init(|| Box::new(connect));
    }

    /// Converts `K` between its versions, and points its CRD at this server.
    pub fn add_conversion<K: Kind>(&mut self) {
        let converter = Converter::of::<K>();
        if K::VERSIONS.len() > 1 && !self.converters.iter().any(|known| known.crd == converter.crd) {
            self.converters.push(converter);
        }
    }

    /// Answers admission requests at each of `paths`. An error from `handler` refuses the request with 500.
    pub fn mount<F>(
        &mut self,
        paths: impl IntoIterator<Item = impl Into<String>>,
        handler: impl Fn(Arc<Request>) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = anyhow::Result<Verdict>> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |request| handler(request).boxed());
        self.handlers.extend(paths.into_iter().map(|path| (path.into(), handler.clone())));
    }

    /// Has `guard` judge the deletions that arrive at each of `paths`. A request that it allows, and every other
    /// operation, goes on to the handler that is already mounted there, if there is one.
    pub fn guard_deletions<F>(
        &mut self,
        paths: impl IntoIterator<Item = String>,
        guard: impl Fn(Arc<Request>) -> F + Clone + Send + Sync + 'static,
    ) where
        F: Future<Output = anyhow::Result<Verdict>> + Send + 'static,
    {
        for path in paths {
            let (guard, next) = (guard.clone(), self.handlers.get(&path).cloned());
            self.mount([path], move |request| {
                let guarded =
                    (request.operation == AdmissionOperation::Delete).then(|| guard(request.clone()));
                let next = next.clone();
                async move {
                    let verdict = OptionFuture::from(guarded).await.unwrap_or(Ok(Verdict::Allow))?;
                    match next {
                        Some(next) if verdict == Verdict::Allow => next(request).await,
                        _ => Ok(verdict),
                    }
                }
            });
        }
    }

    /// Has `amend` change further each object that the handler at `path` answers with [`Verdict::Mutate`], so that
    /// two features share one call from the API server. The handler must be mounted already.
    pub fn amend_mutations(&mut self, path: &str, amend: fn(&mut serde_json::Value)) {
        let first =
            self.handlers.get(path).expect("the feature that mounts this path is installed first").clone();
        self.mount([path], move |request| {
            first(request).map(move |mut verdict| {
                if let Ok(Verdict::Mutate(object)) = &mut verdict {
                    amend(object);
                }
                verdict
            })
        });
    }

    /// Registers an entry that never changes.
    pub fn add_entry(&mut self, entry: Entry) {
        self.add_entries(move || vec![entry.clone()]);
    }

    /// Registers whatever `source` returns. It is asked every minute, and after [`Self::change_signal`].
    pub fn add_entries(&mut self, source: impl Fn() -> Vec<Entry> + Send + Sync + 'static) {
        self.sources.push(Box::new(source));
    }

    /// Call `notify_one` on this when a source's entries have changed.
    pub fn change_signal(&self) -> Arc<Notify> {
        self.changed.clone()
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        self.sources.iter().flat_map(|source| source()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::review::tests::request;

    #[tokio::test]
    async fn only_an_object_that_the_first_handler_mutates_is_amended() {
        let mut webhooks = Webhooks::new(Gates::default());
        webhooks.mount(["/pods"], |request| async move {
            Ok(if request.object.is_null() { Verdict::Allow } else { Verdict::Mutate(json!({"first": 1})) })
        });
        webhooks.amend_mutations("/pods", |object| object["second"] = 2.into());
        let answer = |object| webhooks.handlers["/pods"](Arc::new(request("CREATE", object, Value::Null)));
        assert_eq!(answer(Value::Null).await.unwrap(), Verdict::Allow);
        assert_eq!(answer(json!({})).await.unwrap(), Verdict::Mutate(json!({"first": 1, "second": 2})));
    }

    #[tokio::test]
    async fn a_guard_judges_deletions_ahead_of_the_handler_of_its_path() {
        let refuse = |code| Verdict::Refuse { code, reason: "", message: String::new() };
        let mut webhooks = Webhooks::new(Gates::default());
        webhooks.mount(["/kind"], move |_| async move { Ok(refuse(409)) });
        webhooks.guard_deletions(["/kind".into(), "/bare".into()], move |request| async move {
            Ok(if request.old_object.is_some() { refuse(403) } else { Verdict::Allow })
        });
        for (path, operation, old, verdict) in [
            ("/kind", "DELETE", json!({}), refuse(403)),
            ("/kind", "DELETE", Value::Null, refuse(409)),
            ("/kind", "UPDATE", json!({}), refuse(409)),
            ("/bare", "DELETE", json!({}), refuse(403)),
            ("/bare", "DELETE", Value::Null, Verdict::Allow),
        ] {
            let request = Arc::new(request(operation, Value::Null, old));
            assert_eq!(webhooks.handlers[path](request).await.unwrap(), verdict);
        }
    }
}
