//! Copies the pull secrets of running jobs into the one namespace where node daemons may read Secrets.
//!
//! No Secret is watched or kept. Each reconcile reads the originals that jobs name, and the copies there are.

pub(crate) mod plan;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;
use refit_api::images::{DAEMON_NAMESPACE, SecretReference};
use refit_cache::{Cache, Key, Resource, Store, Text, Uid};
use refit_runtime::{
    Action, Basis, Context, Controller, Intent, Plan, Queue, Reads, ReconcileContext, Singleton, StatusRole,
    Unread,
};

use self::plan::{BATCH, Secret};
use crate::owners::{self, Job};

/// How soon a change to an original reaches its copy.
const REFRESH_SECONDS: i64 = 30;
const NOT_YET: &str = "waiting for the pull secrets to be copied";

/// What became of one job's pull secrets.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Secrets {
    pub(crate) references: Vec<SecretReference>,
    /// Why some are left out.
    pub(crate) skipped: Vec<String>,
    /// Why no node may be asked yet.
    pub(crate) awaited: Option<String>,
}

/// The copies as they were last read, for the controller of jobs. An error if they could not be listed.
pub(crate) struct Copies(RwLock<Result<CopiesByJob, String>>);

#[derive(Default, PartialEq)]
struct CopiesByJob {
    by_job: HashMap<Uid, Secrets>,
    /// The jobs, as `namespace/name`, that some copy names.
    named_jobs: HashSet<String>,
}

/// What became of one original.
enum Copied {
    As(String),
    Skipped(&'static str),
    Awaited(String),
}

impl Copies {
    pub(crate) fn secrets_of(&self, job: &Job) -> Secrets {
        if secret_names(job).is_empty() {
            return Secrets::default();
        }
        let awaiting = |why: &str| Secrets { awaited: Some(why.into()), ..Secrets::default() };
        match &*self.0.read() {
            Ok(copies) => copies.by_job.get(&job.meta.uid).cloned().unwrap_or_else(|| awaiting(NOT_YET)),
            Err(why) => awaiting(why),
        }
    }

    pub(crate) fn may_have_copies(&self, job: &Job) -> bool {
        let names_it = |copies: &CopiesByJob| {
            copies.by_job.contains_key(&job.meta.uid)
                || copies.named_jobs.contains(&job.meta.key().to_string())
        };
        !secret_names(job).is_empty() && self.0.read().as_ref().map_or(true, names_it)
    }
}

struct Copier {
    daemon_namespace: Text,
    jobs: Store<Job>,
    copies: Arc<Copies>,
    /// The queue of the controller of jobs.
    job_queue: Queue,
}

/// Starts the controller, which wakes the jobs through `job_queue` when their copies have changed.
pub(crate) fn spawn(context: &Context, job_queue: Queue) -> Arc<Copies> {
    let copies = Arc::new(Copies(RwLock::new(Err(NOT_YET.into()))));
    let daemon_namespace = refit_runtime::process::variable("KRUISE_DAEMON_CONFIG_NS");
    refit_runtime::spawn(context, 1, |watches| Copier {
        daemon_namespace: daemon_namespace.as_deref().unwrap_or(DAEMON_NAMESPACE).into(),
        jobs: watches.mapped(|old: Option<&Job>, new| {
            let [before, after] = [old, new].map(|job| {
                job.filter(|job| needs_secrets(job)).map(|job| (&job.meta.uid, secret_names(job)))
            });
            (before != after).then(Singleton::key)
        }),
        copies: copies.clone(),
        job_queue,
    });
    copies
}

impl Controller for Copier {
    type Object = Singleton;

    const NAME: &'static str = "pull-secret-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, _: &Singleton, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let (mut plan, jobs) = (Plan::default(), self.jobs.all());
        let needy: Vec<_> = jobs.iter().map(|job| &**job).filter(|job| needs_secrets(job)).collect();
        let copies = match self.plan_copies(&needy, &reconcile, reads, &mut plan) {
            Err(Unread::NotYet) => return plan,
            found => found
                .map_err(|cause| format!("cannot list the Secrets in {}: {cause}", self.daemon_namespace)),
        };
        if !needy.is_empty() {
            plan.look_again_at(reconcile.now.plus_seconds(REFRESH_SECONDS));
        }
        if *self.copies.0.read() != copies {
            *self.copies.0.write() = copies;
            self.job_queue
                .wake_all(jobs.iter().filter(|job| !secret_names(job).is_empty()).map(|job| job.meta.key()));
        }
        plan
    }

    /// A copy that no job in the store needs is deleted.
    fn rests_on(&self, _: &Singleton) -> Vec<Basis> {
        vec![Basis::whole(&self.jobs)]
    }

    fn objects(_: &Cache) -> Store<Singleton> {
        Singleton::store()
    }
}

impl Copier {
    fn plan_copies(
        &self,
        jobs: &[&Job],
        reconcile: &ReconcileContext<'_>,
        reads: &Reads,
        plan: &mut Plan,
    ) -> Result<CopiesByJob, Unread> {
        let mut wanted: BTreeMap<Key, Vec<&Job>> = BTreeMap::new();
        for job in jobs {
            for name in secret_names(job) {
                let key = Key { namespace: job.meta.namespace.clone(), name: name.into() };
                wanted.entry(key).or_default().push(job);
            }
        }
        // All are asked for before any answer is needed, so that they are fetched together.
        let originals: Vec<_> =
            wanted.keys().map(|key| reads.get::<Secret>(Resource::SECRETS, key)).collect();
        let present = reads.list::<Secret>(Resource::SECRETS, &self.daemon_namespace)?;
        let named_jobs = present.iter().flat_map(Secret::users).map(String::from).collect();
        let (mut copies, mut kept) = (CopiesByJob { named_jobs, ..CopiesByJob::default() }, HashSet::new());
        for ((key, users), original) in wanted.iter().zip(originals) {
            let copied = match original {
                Err(Unread::NotYet) => return Err(Unread::NotYet),
                Err(cause) => Copied::Awaited(format!("cannot copy Secret {}: {cause}", key.name)),
                Ok(None) => Copied::Skipped("does not exist"),
                Ok(Some(original)) => self.plan_copy(key, &original, users, &present, reconcile, plan),
            };
            if !matches!(copied, Copied::Skipped(_)) {
                kept.insert(key.to_string());
            }
            for job in users {
                self.note(copies.by_job.entry(job.meta.uid.clone()).or_default(), key, &copied);
            }
        }
        let unused = present.iter().filter(|copy| copy.source().is_some_and(|source| !kept.contains(source)));
        plan.actions.extend(unused.map(|copy| Action::new(Intent::Delete, copy.name(), vec![copy.delete()])));
        Ok(copies)
    }

    fn plan_copy(
        &self,
        key: &Key,
        original: &Secret,
        users: &[&Job],
        present: &[Secret],
        reconcile: &ReconcileContext<'_>,
        plan: &mut Plan,
    ) -> Copied {
        if original.credentials().is_none() {
            return Copied::Skipped(
                "is not of type kubernetes.io/dockerconfigjson or kubernetes.io/dockercfg",
            );
        } else if key.namespace == self.daemon_namespace {
            return Copied::As(key.name.to_string());
        }
        let users: BTreeSet<_> = users.iter().map(|job| job.meta.key().to_string()).collect();
        let (name, writes) = plan::copy(original, &users, present, &self.daemon_namespace);
        if writes.is_empty() {
            return Copied::As(name);
        }
        let action = Action::new(Intent::Maintain, &name, writes);
        let failure =
            reconcile.failure_of(&action).map(|it| format!("cannot copy Secret {}: {}", key.name, it.error));
        plan.actions.push(action);
        Copied::Awaited(failure.unwrap_or_else(|| NOT_YET.into()))
    }

    fn note(&self, secrets: &mut Secrets, original: &Key, copied: &Copied) {
        match copied {
            Copied::As(name) => secrets.references.push(SecretReference {
                namespace: self.daemon_namespace.to_string(),
                name: name.clone(),
                mode: if original.namespace == self.daemon_namespace { "" } else { BATCH }.into(),
            }),
            Copied::Skipped(why) => secrets.skipped.push(format!("Secret {} {why}", original.name)),
            Copied::Awaited(why) => secrets.awaited = Some(why.clone()),
        }
    }
}

fn secret_names(job: &Job) -> &[String] {
    job.spec.as_ref().map_or(&[], |spec| &spec.settings.secrets)
}

fn needs_secrets(job: &Job) -> bool {
    owners::is_running(job) && !secret_names(job).is_empty()
}
