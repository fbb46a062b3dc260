//! Copies the pull secrets of running jobs into the one namespace where node daemons may read Secrets.
//!
//! No Secret is watched or kept. Each round reads the originals that jobs name, and the copies there are.

pub(crate) mod plan;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use parking_lot::RwLock;
use refit_api::images::{DAEMON_NAMESPACE, SecretReference};
use refit_cache::{Key, Store, Uid, transport};
use refit_runtime::{Context, Outcome, Queue, Write};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tracing::warn;

use self::plan::{BATCH, SECRETS, Secret};
use crate::owners::{self, Job};

/// How soon a change to an original reaches its copy.
const REFRESH: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(200);

/// What became of one job's pull secrets.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Secrets {
    pub(crate) references: Vec<SecretReference>,
    /// Why some are left out.
    pub(crate) skipped: Vec<String>,
    /// Why no node may be asked yet.
    pub(crate) awaited: Option<String>,
}

#[derive(Default)]
struct Round {
    by_job: HashMap<Uid, Secrets>,
    /// Jobs, as `namespace/name`, that a copy may still name since it could not be written.
    lingering: HashSet<String>,
    has_failed: bool,
}

pub(crate) struct Copier {
    context: Context,
    daemon_namespace: String,
    /// An error if the copies could not even be listed.
    last_round: RwLock<Result<Round, String>>,
}

enum Copied {
    As(String),
    Skipped(&'static str),
}

const NOT_YET: &str = "waiting for the pull secrets to be copied";

impl Copier {
    pub(crate) fn new(context: &Context) -> Self {
        let daemon_namespace = refit_runtime::process::variable("KRUISE_DAEMON_CONFIG_NS");
        Self {
            context: context.clone(),
            daemon_namespace: daemon_namespace.unwrap_or_else(|| DAEMON_NAMESPACE.into()),
            last_round: RwLock::new(Err(NOT_YET.into())),
        }
    }

    pub(crate) fn secrets_of(&self, job: &Job) -> Secrets {
        if secret_names(job).is_empty() {
            return Secrets::default();
        }
        let awaiting = |why: &str| Secrets { awaited: Some(why.into()), ..Secrets::default() };
        match &*self.last_round.read() {
            Ok(round) => round.by_job.get(&job.meta.uid).cloned().unwrap_or_else(|| awaiting(NOT_YET)),
            Err(why) => awaiting(why),
        }
    }

    pub(crate) fn may_have_copies(&self, job: &Job) -> bool {
        let names_it = |round: &Round| {
            round.by_job.contains_key(&job.meta.uid) || round.lingering.contains(&job.meta.key().to_string())
        };
        !secret_names(job).is_empty() && self.last_round.read().as_ref().map_or(true, names_it)
    }

    /// Runs a round whenever the jobs need other secrets, and then wakes them through `queue`.
    pub(crate) fn start(self: Arc<Self>, jobs: Store<Job>, queue: Queue) {
        let changed = Arc::new(Notify::new());
        let signal = changed.clone();
        jobs.subscribe(move |old, new| {
            let [before, after] = [old, new].map(|job| {
                job.filter(|job| needs_secrets(job)).map(|job| (&job.meta.uid, secret_names(job)))
            });
            if before != after {
                signal.notify_one();
            }
        });
        tokio::spawn(async move { self.run(&jobs, &queue, &changed).await });
    }

    async fn run(&self, jobs: &Store<Job>, queue: &Queue, changed: &Notify) {
        let mut retry = FIRST_RETRY;
        loop {
            self.context.fence.held().await;
            self.context.cache.synced().await;
            let needy: Vec<_> = jobs.all().into_iter().filter(|job| needs_secrets(job)).collect();
            let round = self.round(&needy).await.map_err(|error| format!("{error:#}"));
            let has_failed =
                round.as_ref().inspect_err(|error| warn!("{error}")).map_or(true, |round| round.has_failed);
            *self.last_round.write() = round;
            for job in jobs.all().iter().filter(|job| !secret_names(job).is_empty()) {
                queue.wake(job.meta.key());
            }
            let pause = if has_failed { retry } else { REFRESH };
            retry = if has_failed { (retry * 2).min(REFRESH) } else { FIRST_RETRY };
            if has_failed || !needy.is_empty() {
                _ = tokio::time::timeout(pause, changed.notified()).await;
            } else {
                changed.notified().await;
            }
        }
    }

    async fn round(&self, jobs: &[Arc<Job>]) -> Result<Round> {
        let present = self
            .list()
            .await
            .with_context(|| format!("cannot list the Secrets in {}", self.daemon_namespace))?;
        let mut wanted: BTreeMap<Key, Vec<&Job>> = BTreeMap::new();
        for job in jobs {
            for name in secret_names(job) {
                let key = Key { namespace: job.meta.namespace.clone(), name: name.into() };
                wanted.entry(key).or_default().push(job);
            }
        }
        let mut round = Round::default();
        let mut kept = HashSet::new();
        for (key, users) in &wanted {
            let copied = self.copy(key, users, &present).await;
            if !matches!(copied, Ok(Copied::Skipped(_))) {
                kept.insert(key.to_string());
            }
            if let Err(error) = &copied {
                let source = key.to_string();
                round.failed(error, present.iter().filter(|copy| copy.source() == Some(&source)));
            }
            for job in users {
                self.note(round.by_job.entry(job.meta.uid.clone()).or_default(), key, &copied);
            }
        }
        for unused in present.iter().filter(|copy| copy.source().is_some_and(|source| !kept.contains(source)))
        {
            if let Err(error) = self.write(&[unused.delete()]).await {
                round.failed(&error, [unused]);
            }
        }
        Ok(round)
    }

    fn note(&self, secrets: &mut Secrets, original: &Key, copied: &Result<Copied>) {
        match copied {
            Ok(Copied::As(name)) => secrets.references.push(SecretReference {
                namespace: self.daemon_namespace.clone(),
                name: name.clone(),
                mode: if *original.namespace == self.daemon_namespace { "" } else { BATCH }.into(),
            }),
            Ok(Copied::Skipped(why)) => secrets.skipped.push(format!("Secret {} {why}", original.name)),
            Err(error) => secrets.awaited = Some(format!("cannot copy Secret {}: {error:#}", original.name)),
        }
    }

    async fn copy(&self, key: &Key, users: &[&Job], present: &[Secret]) -> Result<Copied> {
        let Some(original) = self.get::<Secret>(&SECRETS.object_path(&key.namespace, &key.name)).await?
        else {
            return Ok(Copied::Skipped("does not exist"));
        };
        if original.credentials().is_none() {
            return Ok(Copied::Skipped(
                "is not of type kubernetes.io/dockerconfigjson or kubernetes.io/dockercfg",
            ));
        }
        if *key.namespace == self.daemon_namespace {
            return Ok(Copied::As(key.name.to_string()));
        }
        let users: BTreeSet<_> = users.iter().map(|job| job.meta.key().to_string()).collect();
        let (name, writes) = plan::copy(&original, &users, present, &self.daemon_namespace);
        self.write(&writes).await.map(|()| Copied::As(name))
    }

    async fn list(&self) -> Result<Vec<Secret>> {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Secret>>,
        }
        let list = self.get::<List>(&SECRETS.collection_path(&self.daemon_namespace)).await?;
        Ok(list.and_then(|list| list.items).unwrap_or_default())
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let reply = transport::get(&self.context.client, path).await?;
        if reply.code == 404 {
            return Ok(None);
        }
        // A decoder's message may quote what it read.
        serde_json::from_str(&reply.success()?).map_err(|_| anyhow!("the API server's answer is unreadable"))
    }

    async fn write(&self, writes: &[Write]) -> Result<()> {
        match self.context.write(writes).await {
            Outcome::Applied => Ok(()),
            Outcome::Stale | Outcome::Abandoned => bail!("its copy changed meanwhile"),
            Outcome::Refused(message) | Outcome::Unknown(message) => bail!("{message}"),
        }
    }
}

impl Round {
    fn failed<'a>(&mut self, error: &anyhow::Error, copies: impl IntoIterator<Item = &'a Secret>) {
        warn!("cannot keep the copy of a pull secret: {error:#}");
        self.has_failed = true;
        self.lingering.extend(copies.into_iter().flat_map(Secret::users).map(String::from));
    }
}

fn secret_names(job: &Job) -> &[String] {
    job.spec.as_ref().map_or(&[], |spec| &spec.settings.secrets)
}

fn needs_secrets(job: &Job) -> bool {
    owners::is_running(job) && !secret_names(job).is_empty()
}
