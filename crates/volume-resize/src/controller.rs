//! Reads what the planner needs, takes its steps, and says what wakes a VolumeResize.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use http::Method;
use refit_api::Time;
use refit_cache::transport::{self, Reply};
use refit_cache::{Key, Meta, Pod, Resource, Store, View};
use refit_runtime::{Outcome, Queue, Target, Task, Verb, Write};
use serde_json::{Value, json};

use crate::caches::{Caches, set_name};
use crate::journal::Journal;
use crate::plan::{FINALIZER, Plan, Purpose, Refusal, Request, plan};
use crate::quota;
use crate::set::Set;
use crate::snapshot::{Live, Resize, Snapshot};

const QUOTAS: Resource = Resource::built_in("", "ResourceQuota", "resourcequotas");
const JSON: &str = "application/json";
/// The pause after a step that rested on an old state, in case no event follows.
const STALE_MILLIS: i64 = 200;

struct Resizes(Caches);

/// How far a plan got.
enum Ending {
    Done,
    Stale,
    Refused(Refusal),
}

pub(crate) fn spawn(caches: &Caches, workers: usize) {
    let queue =
        refit_runtime::spawn_task(&caches.context, caches.resizes.clone(), Resizes(caches.clone()), workers);
    wake(caches, &queue, &caches.resizes, |_, _| true);
    wake(caches, &queue, &caches.native, |name, set| name == set);
    caches.advanced.iter().for_each(|advanced| wake(caches, &queue, advanced, |name, set| name == set));
    wake(caches, &queue, &caches.pods, |name, set| name.starts_with(set));
    wake(caches, &queue, &caches.claims, |name, set| name.contains(set));
    let resizes = caches.resizes.clone();
    let wake_all = move || resizes.all().iter().for_each(|resize| queue.wake(resize.meta.key()));
    let on_class = wake_all.clone();
    caches.classes.subscribe(move |_, _| on_class());
    caches.nodes.subscribe(move |old, new| {
        if old.zip(new).is_some_and(|(old, new)| new.is_ready && !old.is_ready) {
            wake_all();
        }
    });
}

/// `may_concern` is given the names of the object that changed and of a VolumeResize's set.
fn wake<V: View>(caches: &Caches, queue: &Queue, store: &Store<V>, may_concern: fn(&str, &str) -> bool) {
    let (resizes, queue) = (caches.resizes.clone(), queue.clone());
    store.subscribe(move |old, new| {
        let Some(changed) = new.or(old).map(View::meta) else { return };
        for resize in resizes.in_namespace(&changed.namespace) {
            if set_name(&resize).is_none_or(|set| may_concern(&changed.name, set)) {
                queue.wake(resize.meta.key());
            }
        }
    });
}

impl Task for Resizes {
    type Object = Resize;

    const NAME: &'static str = "volumeresize-controller";

    fn concerns(&self, _: &Resize) -> bool {
        true
    }

    async fn pass(&self, resize: &Resize) -> Result<Option<Time>> {
        let (cache, key) = (&self.0.context.cache, resize.meta.key());
        cache.synced().await;
        let Some(mut snapshot) = self.snapshot(&key).await? else { return Ok(None) };
        let mut planned = plan(&snapshot);
        let evicts = planned.steps.iter().any(|step| step.purpose == Purpose::Restart);
        if let Some(set) = snapshot.set.as_deref().filter(|_| evicts) {
            // The cache may not have seen the last eviction yet, which another leader may have made.
            cache.refresh_selected::<Pod>(&set.meta, &set.selector).await?;
            let Some(fresh) = self.snapshot(&key).await? else { return Ok(None) };
            (planned, snapshot) = (plan(&fresh), fresh);
        }
        loop {
            let look_again = planned.look_again;
            match self.carry_out(&snapshot.resize.meta, planned).await? {
                Ending::Done => return Ok(look_again),
                Ending::Stale => return Ok(Some(snapshot.now.plus_millis(STALE_MILLIS))),
                Ending::Refused(refusal) if snapshot.refusal.is_some() => bail!(refusal.message),
                Ending::Refused(refusal) => snapshot.refusal = Some(refusal),
            }
            planned = plan(&snapshot);
        }
    }
}

impl Resizes {
    /// `None` if the VolumeResize is gone.
    async fn snapshot(&self, key: &Key) -> Result<Option<Snapshot>> {
        let Caches { context, resizes, .. } = &self.0;
        let cached = || resizes.get(&key.namespace, &key.name);
        if cached().is_some_and(|resize| resize.meta.has_finalizer(FINALIZER)) {
            context.cache.refresh(&Resize::RESOURCE, key).await?;
        }
        let Some(resize) = cached() else { return Ok(None) };
        let name = set_name(&resize).unwrap_or_default();
        if !resize.meta.has_finalizer(FINALIZER) {
            let set = self.0.set(&key.namespace, name);
            return Ok(Some(self.0.snapshot(resize, set)));
        }
        let journal_key = Journal::key(&context.settings.namespace, &resize.meta);
        let journal = self.read::<Journal>(&journal_key).await?.map(|(journal, _)| journal);
        let name = journal.as_ref().map_or(name, |journal| &journal.saved.name);
        let set_key = Key { namespace: key.namespace.clone(), name: name.into() };
        let native = if name.is_empty() { None } else { self.read::<Set>(&set_key).await? };
        let (set, whole) = native.unzip();
        let set = set.or_else(|| self.0.advanced_set(&key.namespace, name));
        let live = Live { journal_key, journal, set: whole };
        Ok(Some(Snapshot { live: Some(live), ..self.0.snapshot(resize, set) }))
    }

    async fn read<V: View>(&self, key: &Key) -> Result<Option<(Arc<V>, Value)>> {
        let (context, path) = (&self.0.context, V::RESOURCE.object_path(&key.namespace, &key.name));
        let Some(json) = transport::get_if_exists(&context.client, &path).await? else { return Ok(None) };
        context.cache.absorb(&V::RESOURCE, &json);
        let view = V::decode(&json).with_context(|| format!("cannot read {} {key}", V::RESOURCE.kind))?;
        Ok(Some((Arc::new(view), serde_json::from_str(&json)?)))
    }

    async fn carry_out(&self, resize: &Meta, plan: Plan) -> Result<Ending> {
        let context = &self.0.context;
        for step in plan.steps {
            match self.send(resize, step.request).await? {
                Outcome::Applied => {}
                Outcome::Stale | Outcome::Abandoned => return Ok(Ending::Stale),
                Outcome::Unknown(message) => bail!(message),
                Outcome::Refused(message) => {
                    return Ok(Ending::Refused(Refusal {
                        purpose: step.purpose,
                        subject: step.subject,
                        message,
                    }));
                }
            }
        }
        plan.events.into_iter().for_each(|event| context.record(Self::NAME, Resize::RESOURCE, resize, event));
        let Some(status) = plan.status else { return Ok(Ending::Done) };
        let (uid, version) = (Some(resize.uid.clone()), Some(resize.version));
        let target = Target { resource: Resize::RESOURCE, key: resize.key(), uid, version };
        match context.write(&[Write { target, verb: Verb::ReplaceStatus(json!(status)) }]).await {
            Outcome::Applied => Ok(Ending::Done),
            Outcome::Stale | Outcome::Abandoned => Ok(Ending::Stale),
            Outcome::Refused(message) | Outcome::Unknown(message) => {
                bail!("cannot write the status: {message}")
            }
        }
    }

    async fn send(&self, resize: &Meta, request: Request) -> Result<Outcome> {
        let context = &self.0.context;
        let path = |target: &Target| target.resource.object_path(&target.key.namespace, &target.key.name);
        match request {
            Request::Write(write) => Ok(context.write(&[write]).await),
            Request::Try(write) => self.dry_run(write).await,
            Request::FitQuota(growth) => {
                let list =
                    transport::get(&context.client, &QUOTAS.collection_path(&resize.namespace)).await?;
                let list: Value = serde_json::from_str(&list.success()?)?;
                let quotas = list["items"].as_array().map_or(&[][..], Vec::as_slice);
                Ok(quota::excess(quotas, &growth).map_or(Outcome::Applied, Outcome::Refused))
            }
            Request::Evict(pod) => {
                let eviction = json!({
                    "apiVersion": "policy/v1",
                    "kind": "Eviction",
                    "metadata": {"name": pod.key.name},
                    "deleteOptions": {"preconditions": preconditions(&pod)},
                });
                self.send_once(&pod, Method::POST, &format!("{}/eviction", path(&pod)), eviction).await
            }
            Request::Orphan(set) => {
                let options = json!({"propagationPolicy": "Orphan", "preconditions": preconditions(&set)});
                self.send_once(&set, Method::DELETE, &path(&set), options).await
            }
        }
    }

    /// Unlike the executor, this never resends: a 429 is a disruption budget's answer.
    async fn send_once(&self, target: &Target, method: Method, path: &str, body: Value) -> Result<Outcome> {
        let context = &self.0.context;
        if !context.fence.is_held() {
            return Ok(Outcome::Abandoned);
        }
        let reply = transport::send(&context.client, method, path, JSON, body.to_string().into()).await?;
        context.cache.refresh(&target.resource, &target.key).await?;
        Ok(outcome(&reply))
    }

    async fn dry_run(&self, Write { target, verb }: Write) -> Result<Outcome> {
        let Target { resource, key, .. } = target;
        let (method, path, content_type, body) = match verb {
            Verb::Create(object) => (Method::POST, resource.collection_path(&key.namespace), JSON, object),
            Verb::Patch { patch, .. } => {
                let path = resource.object_path(&key.namespace, &key.name);
                (Method::PATCH, path, "application/merge-patch+json", patch.to_string())
            }
            _ => bail!("only creations and patches can be tried"),
        };
        let path = format!("{path}?dryRun=All");
        let reply = transport::send(&self.0.context.client, method, &path, content_type, body.into()).await?;
        // The name is checked last, after authorization, admission and validation.
        let only_the_name_is_taken = reply.code == 409 && reply.refusal().reason == "AlreadyExists";
        Ok(if only_the_name_is_taken { Outcome::Applied } else { outcome(&reply) })
    }
}

fn preconditions(target: &Target) -> Value {
    let (uid, version) =
        (target.uid.as_ref().map(ToString::to_string), target.version.map(|it| it.to_string()));
    json!({"uid": uid, "resourceVersion": version})
}

fn outcome(reply: &Reply) -> Outcome {
    match reply.code {
        _ if reply.is_success() => Outcome::Applied,
        404 | 409 => Outcome::Stale,
        _ => Outcome::Refused(reply.refusal().message),
    }
}
