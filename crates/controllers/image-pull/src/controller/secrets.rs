//! Copies the pull secrets of running jobs into the one namespace where node daemons may read Secrets.
//!
//! No Secret is watched or kept. Each reconcile reads the originals that jobs name, and the copies there are.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;
use refit_api::images::{DAEMON_NAMESPACE, SecretReference};
use refit_cache::{Cache, Key, Resource, Store, Text, Uid};
use refit_runtime::{
    Action, Basis, Context, Controller, Intent, Plan, Queue, Reads, ReconcileContext, Singleton, StatusRole,
    Unread,
};

use crate::plan::secrets::{self, BATCH, RegistrySecret};
use crate::snapshot::JobSecrets;
use crate::snapshot::owners::{self, PullJob};

/// How soon a change to an original reaches its copy.
const REFRESH_SECONDS: i64 = 5;
const NOT_YET: &str = "waiting for the pull secrets to be copied";

/// The copies as they were last read, for the ImagePullJob controller, or why they could not be listed.
pub(crate) struct Copies(RwLock<Result<CopiesByJob, String>>);

#[derive(Default, PartialEq)]
struct CopiesByJob {
    by_job: HashMap<Uid, JobSecrets>,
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
    pub(crate) fn secrets_of(&self, job: &PullJob) -> JobSecrets {
        if secret_names(job).is_empty() {
            return JobSecrets::default();
        }
        let awaiting = |why: &str| JobSecrets { awaited: Some(why.into()), ..JobSecrets::default() };
        match &*self.0.read() {
            Ok(copies) => copies.by_job.get(&job.meta.uid).cloned().unwrap_or_else(|| awaiting(NOT_YET)),
            Err(why) => awaiting(why),
        }
    }

    pub(crate) fn may_have_copies(&self, job: &PullJob) -> bool {
        let names_it = |copies: &CopiesByJob| {
            copies.by_job.contains_key(&job.meta.uid)
                || copies.named_jobs.contains(&job.meta.key().to_string())
        };
        !secret_names(job).is_empty() && self.0.read().as_ref().map_or(true, names_it)
    }
}

struct SecretCopyController {
    daemon_namespace: Text,
    jobs: Store<PullJob>,
    copies: Arc<Copies>,
    /// The queue of the controller of jobs.
    job_queue: Queue,
}

/// Starts the controller, which wakes the jobs through `job_queue` when their copies have changed.
pub(crate) fn spawn(context: &Context, job_queue: Queue) -> Arc<Copies> {
    let copies = Arc::new(Copies(RwLock::new(Err(NOT_YET.into()))));
    let daemon_namespace = refit_runtime::process::variable("KRUISE_DAEMON_CONFIG_NS");
    refit_runtime::spawn(context, 1, |watches| SecretCopyController {
        daemon_namespace: daemon_namespace.as_deref().unwrap_or(DAEMON_NAMESPACE).into(),
        jobs: watches.mapped(|old: Option<&PullJob>, new| {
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

impl Controller for SecretCopyController {
    type Object = Singleton;

    const NAME: &'static str = "pull-secret-controller";
    const STATUS: StatusRole = StatusRole::Report;

    fn plan(&self, _: &Singleton, reconcile: ReconcileContext<'_>, reads: &Reads) -> Plan {
        let (mut plan, jobs) = (Plan::default(), self.jobs.all());
        let with_secrets: Vec<_> = jobs.iter().map(|job| &**job).filter(|job| needs_secrets(job)).collect();
        let copies = match self.plan_copies(&with_secrets, &reconcile, reads, &mut plan) {
            Err(Unread::NotYet) => return plan,
            found => found
                .map_err(|cause| format!("cannot list the Secrets in {}: {cause}", self.daemon_namespace)),
        };
        if !with_secrets.is_empty() {
            plan.look_again_at(reconcile.now.plus_seconds(REFRESH_SECONDS));
        }
        if *self.copies.0.read() != copies {
            *self.copies.0.write() = copies;
            self.job_queue
                .wake_all(jobs.iter().filter(|job| !secret_names(job).is_empty()).map(|job| job.meta.key()));
        }
        plan
    }

    /// All jobs are read, because a copy that no job in the store needs is deleted.
    fn rests_on(&self, _: &Singleton) -> Vec<Basis> {
        vec![Basis::whole(&self.jobs)]
    }

    fn objects(_: &Cache) -> Store<Singleton> {
        Singleton::store()
    }
}

impl SecretCopyController {
    fn plan_copies(
        &self,
        jobs: &[&PullJob],
        reconcile: &ReconcileContext<'_>,
        reads: &Reads,
        plan: &mut Plan,
    ) -> Result<CopiesByJob, Unread> {
        let mut wanted: BTreeMap<Key, Vec<&PullJob>> = BTreeMap::new();
        for job in jobs {
            for name in secret_names(job) {
                let key = Key { namespace: job.meta.namespace.clone(), name: name.into() };
                wanted.entry(key).or_default().push(job);
            }
        }
        // All originals are asked for before any reply is used, so that they are fetched together.
        let originals: Vec<_> =
            wanted.keys().map(|key| reads.get::<RegistrySecret>(Resource::SECRETS, key)).collect();
        let present = reads.list::<RegistrySecret>(Resource::SECRETS, &self.daemon_namespace)?;
        // Deleting a copy again would succeed without effect for as long as a finalizer keeps it.
        let undeleted = || present.iter().filter(|copy| !copy.is_terminating());
        let named_jobs = undeleted().flat_map(RegistrySecret::users).map(String::from).collect();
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
        let unused = undeleted().filter(|copy| copy.source().is_some_and(|source| !kept.contains(source)));
        plan.actions.extend(unused.map(|copy| Action::new(Intent::Delete, copy.name(), vec![copy.delete()])));
        Ok(copies)
    }

    fn plan_copy(
        &self,
        key: &Key,
        original: &RegistrySecret,
        users: &[&PullJob],
        present: &[RegistrySecret],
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
        let (name, writes) = secrets::copy(original, &users, present, &self.daemon_namespace);
        if writes.is_empty() {
            return Copied::As(name);
        }
        let action = Action::new(Intent::Maintain, &name, writes);
        let failure =
            reconcile.failure_of(&action).map(|it| format!("cannot copy Secret {}: {}", key.name, it.error));
        plan.actions.push(action);
        Copied::Awaited(failure.unwrap_or_else(|| NOT_YET.into()))
    }

    fn note(&self, secrets: &mut JobSecrets, original: &Key, copied: &Copied) {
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

fn secret_names(job: &PullJob) -> &[String] {
    job.spec.as_ref().map_or(&[], |spec| &spec.settings.secrets)
}

fn needs_secrets(job: &PullJob) -> bool {
    owners::is_running(job) && !secret_names(job).is_empty()
}
