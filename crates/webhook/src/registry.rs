use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use refit_api::{Gates, Kind};
use tokio::sync::Notify;

use crate::conversion::Converter;
use crate::pods::NarrowHook;
use crate::{Entry, Request, Verdict};

pub(crate) type Handler =
    Arc<dyn Fn(Arc<Request>) -> BoxFuture<'static, anyhow::Result<Verdict>> + Send + Sync>;

type EntrySource = Box<dyn Fn() -> Vec<Entry> + Send + Sync>;

/// Everything that the server answers and registers.
pub struct Webhooks {
    pub(crate) gates: Gates,
    pub(crate) handlers: HashMap<String, Handler>,
    pub(crate) converters: Vec<Converter>,
    pub(crate) narrow_hooks: Vec<NarrowHook>,
    sources: Vec<EntrySource>,
    changed: Arc<Notify>,
}

impl Webhooks {
    pub fn new(gates: Gates) -> Self {
        Self {
            gates,
            handlers: HashMap::new(),
            converters: Vec::new(),
            narrow_hooks: Vec::new(),
            sources: Vec::new(),
            changed: Arc::default(),
        }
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
