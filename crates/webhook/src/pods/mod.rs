//! Pod webhooks that reach only the pods that some object covers.
//!
//! The covered pods are recorded in the webhook configurations themselves, and the entries are derived from that
//! record. So any replica can widen the entries, and a replica with empty caches rewrites them as they were.

mod bypass;
mod cover;
mod coverage;
mod exemption;
pub(crate) mod former;
mod hook;
mod inherited;
mod order;
mod reach;
mod record;
mod reservations;
#[cfg(test)]
mod tests;
mod turned_off;
mod warning;
mod widener;
mod widening;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use bypass::Bypass;
pub use cover::{Cover, owns_pods_directly};
pub use exemption::{is_exempt, is_exempt_by_name};
pub use former::FORMER_CONFIGURATION;
pub(crate) use hook::detect_namespace_names;
pub use hook::{PodHook, PodOperation};
pub(crate) use order::CallOrder;
pub use reach::Reach;
use reach::Route;
pub(crate) use record::{ANNOTATION, CoverageRecord, NarrowHook, Narrower};
use refit_api::{Gate, Kind};
use refit_cache::{Custom, Resource, View, transport};
use refit_runtime::Context;
pub use reservations::{Ledger, Reservations, needs_renewal};
use serde::Deserialize;
use serde_json::value::RawValue;
pub use turned_off::spawn_turned_off;
use warning::WarnOfBypass;
pub(crate) use widener::Widener;
use widening::Widening;

use crate::{AdmissionPhase, Checks, Entry, Webhooks, kind};

/// Given an object's namespace and spec, and a hook, the pods that the hook must be sent.
type Covers<K> = Arc<dyn Fn(&str, &K, &PodHook) -> Vec<Cover> + Send + Sync>;

impl Webhooks {
    /// Does what [`Self::add_kind`] does, and registers `hooks` for the pods that objects of this kind cover.
    ///
    /// `covers` is given an object's namespace and spec, and a hook's operation. An object's pods are
    /// covered before its creation returns.
    pub fn add_kind_with_pods<K: Kind + PartialEq>(
        &mut self,
        context: &Context,
        checks: impl Checks,
        hooks: Vec<PodHook>,
        covers: impl Fn(&str, &K, PodOperation) -> Vec<Cover> + Send + Sync + 'static,
    ) -> Arc<Reach<K>> {
        let by_hook =
            move |namespace: &str, spec: &K, hook: &PodHook| covers(namespace, spec, hook.operation);
        self.add_kind_with_pods_by_hook(context, checks, hooks, by_hook)
    }

    /// Like [`Self::add_kind_with_pods`], for a kind that has several hooks for the same operation.
    pub fn add_kind_with_pods_by_hook<K: Kind + PartialEq>(
        &mut self,
        context: &Context,
        checks: impl Checks,
        hooks: Vec<PodHook>,
        covers: impl Fn(&str, &K, &PodHook) -> Vec<Cover> + Send + Sync + 'static,
    ) -> Arc<Reach<K>> {
        let covers: Covers<K> = Arc::new(covers);
        let hooks: Vec<_> = hooks.into_iter().map(|hook| hook.sparing(&context.settings)).collect();
        for hook in &hooks {
            self.call_order.add(hook);
            let (cache, covers, covering) = (context.cache.clone(), covers.clone(), hook.clone());
            let wanted = move || {
                let is_complete = cache.is_synced();
                let objects = cache.store::<Custom<K>>().all();
                let of = |object: &Arc<Custom<K>>| {
                    Some(covers(&object.meta.namespace, object.spec.as_ref().ok()?, &covering))
                };
                (objects.iter().filter_map(of).flatten().collect::<BTreeSet<_>>(), is_complete)
            };
            self.narrow_hooks.push(NarrowHook {
                kind: Resource::of::<K>(),
                hook: hook.clone(),
                wanted: Box::new(wanted),
            });
        }
        self.signal_changes_of::<K>(context);
        let reach =
            Reach::watch(context, self.configurations.clone(), Route::Hooks(hooks.clone(), covers.clone()));
        let checks = WarnOfBypass { own: checks, reach: reach.clone() };
        let (client, order, widener) =
            (context.client.clone(), self.call_order.clone(), self.widener.clone());
        self.serve_kind::<K>(Widening { client, own: checks, hooks, covers, order, widener });
        self.add_entry(kind::write_entry::<K>(AdmissionPhase::Mutating));
        let mut validating = kind::write_entry::<K>(AdmissionPhase::Validating);
        validating.has_side_effects = true;
        self.add_entry(validating);
        reach
    }

    /// Takes the place of [`Self::add_kind_with_pods`] while `gate` is off. Objects are admitted with a warning.
    pub fn add_kind_without_pods<K: Kind + PartialEq>(
        &mut self,
        context: &Context,
        checks: impl Checks,
        gate: Gate,
    ) -> Arc<Reach<K>> {
        // Without PodWebhook, the kind's own gate cannot be turned on.
        let gate = if self.gates.is_on(Gate::PodWebhook) { gate } else { Gate::PodWebhook };
        let reach = Reach::watch(context, self.configurations.clone(), Route::GateOff(gate));
        self.add_kind::<K>(WarnOfBypass { own: checks, reach: reach.clone() });
        reach
    }

    /// Registers a hook for all pods outside the exempt namespaces. Narrow it with [`PodHook::only_if`].
    /// Where the server drops those conditions, the hook fails open, or an outage would stop all pods.
    pub fn add_pod_hook(&mut self, context: &Context, hook: PodHook) {
        self.call_order.add(&hook);
        let entry = hook.sparing(&context.settings).entry(&[&Cover::default()]);
        let fails_open = Arc::new(AtomicBool::new(entry.ignore_failure));
        if !entry.match_conditions.is_empty() {
            let (client, fails_open, changed) =
                (context.client.clone(), fails_open.clone(), self.change_signal());
            tokio::spawn(async move {
                fails_open.fetch_or(hook::drops_match_conditions(&client).await, Ordering::Relaxed);
                changed.notify_one();
            });
        }
        self.add_entries(move || {
            vec![Entry { ignore_failure: fails_open.load(Ordering::Relaxed), ..entry.clone() }]
        });
    }

    /// Returns the hooks of [`Self::add_kind_with_pods`] in calling order: the kind whose objects cover each hook's
    /// pods, and the hook's entry before it is narrowed to those pods.
    pub fn pod_hooks(&self) -> Vec<(Resource, Entry)> {
        let mut hooks: Vec<_> = self.narrow_hooks.iter().collect();
        hooks.sort_by_key(|narrow| narrow.hook.order);
        hooks.into_iter().map(|narrow| (narrow.kind, narrow.hook.base.clone())).collect()
    }

    /// Returns the names of the hooks that change new pods, in the order in which they are called.
    pub fn mutating_pod_hooks(&self) -> Vec<String> {
        self.call_order.mutating_names()
    }

    fn signal_changes_of<K: Kind + PartialEq>(&self, context: &Context) {
        let changed = self.change_signal();
        context.cache.store::<Custom<K>>().subscribe(move |old, new| {
            if old.map(|old| &old.spec) != new.map(|new| &new.spec) {
                changed.notify_one();
            }
        });
        let (cache, changed) = (context.cache.clone(), self.change_signal());
        tokio::spawn(async move {
            cache.synced().await;
            changed.notify_one();
        });
    }
}

/// Lists the objects of a namespace from the API server, for a caller whose cache may be behind.
pub async fn list_live<K: Kind + PartialEq>(
    context: &Context,
    namespace: &str,
) -> anyhow::Result<Vec<Arc<Custom<K>>>> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    let path = Custom::<K>::RESOURCE.collection_path(namespace);
    let body = transport::get(&context.client, &path).await?.success()?;
    let list: List<'_> = serde_json::from_str(&body)?;
    Ok(list.items.iter().filter_map(|item| Custom::decode(item.get()).ok()).map(Arc::new).collect())
}
