//! The kinds that `status` and `why` report on although they have no rollout to steer.

mod budget;
mod jobs;
mod spread;

use std::fmt;

use anyhow::{Context, Result, anyhow, ensure};
pub(crate) use budget::one_more_disruption;
use refit_api::Condition;
use refit_api::advancedcronjob::AdvancedCronJob;
use refit_api::broadcastjob::BroadcastJob;
use refit_api::ephemeraljob::EphemeralJob;
use refit_api::podunavailablebudget::PodUnavailableBudget;
use refit_api::workloadspread::WorkloadSpread;
use refit_cache::{Meta, Resource};
use serde::Serialize;
use serde_json::Value;

use crate::api::{self, ApiClient};
use crate::commands::why::WaitCause;
use crate::kind::{self, SupportedKind, WorkloadReference};
use crate::output::text::Tone;
use crate::poll::Poll;
use crate::workload::{self, REACTION_TIME};

/// Every `match` on it names each kind, so that the compiler finds the places that a new kind needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReportedKind {
    Budget,
    Spread,
    BroadcastJob,
    AdvancedCronJob,
    EphemeralJob,
}

impl ReportedKind {
    pub(crate) const ALL: &[ReportedKind] = &[
        ReportedKind::Budget,
        ReportedKind::Spread,
        ReportedKind::BroadcastJob,
        ReportedKind::AdvancedCronJob,
        ReportedKind::EphemeralJob,
    ];

    pub(crate) fn resource(self) -> Resource {
        match self {
            ReportedKind::Budget => Resource::of::<PodUnavailableBudget>(),
            ReportedKind::Spread => Resource::of::<WorkloadSpread>(),
            ReportedKind::BroadcastJob => Resource::of::<BroadcastJob>(),
            ReportedKind::AdvancedCronJob => Resource::of::<AdvancedCronJob>(),
            ReportedKind::EphemeralJob => Resource::of::<EphemeralJob>(),
        }
    }

    /// Returns the kind's short names. The plugin prints the first, which kubectl must accept too.
    pub(crate) fn names(self) -> &'static [&'static str] {
        match self {
            ReportedKind::Budget => &["pub", "budget"],
            ReportedKind::Spread => &["workloadspread", "ws", "spread"],
            ReportedKind::BroadcastJob => &["bcj"],
            ReportedKind::AdvancedCronJob => &["acj"],
            ReportedKind::EphemeralJob => &["ejob"],
        }
    }

    pub(crate) fn named(word: &str) -> Option<ReportedKind> {
        ReportedKind::ALL.iter().copied().find(|kind| kind::is_name_of(word, kind.resource(), kind.names()))
    }
}

/// An object as the API server returned it.
pub(crate) struct ReportedObject {
    pub(crate) kind: ReportedKind,
    pub(crate) meta: Meta,
    pub(crate) json: Value,
}

/// What an object's status says, in one row.
#[derive(Serialize)]
pub(crate) struct OneLineStatus {
    pub(crate) outcome: Standing,
    /// A word or two, such as `rolling out`.
    pub(crate) state: String,
    /// The object's counts.
    pub(crate) progress: String,
    /// What it waits for, or what is wrong with it.
    pub(crate) note: String,
}

/// Decides a state's colour, and whether `status --watch` goes on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Standing {
    Settled,
    /// A watch goes on.
    Underway,
    /// Nothing has failed, but nothing changes until someone acts.
    NeedsAttention,
    /// `status` for this one object exits with 1.
    Failed,
}

impl Standing {
    pub(crate) fn tone(self) -> Tone {
        match self {
            Standing::Settled => Tone::Good,
            Standing::Underway => Tone::Busy,
            Standing::NeedsAttention => Tone::Accent,
            Standing::Failed => Tone::Bad,
        }
    }
}

/// The parts of an object, such as a spread's subsets.
pub(crate) struct Table {
    pub(crate) headings: &'static [&'static str],
    pub(crate) rows: Vec<Vec<String>>,
}

impl ReportedObject {
    pub(crate) fn new(kind: ReportedKind, json: Value) -> Result<Self> {
        Ok(ReportedObject { kind, meta: workload::meta_of(&json)?, json })
    }

    pub(crate) async fn get(api: &ApiClient, kind: ReportedKind, name: &str) -> Result<Self> {
        match api.find(&kind.resource().object_path(&api.namespace, name)).await? {
            Some(json) => ReportedObject::new(kind, json),
            None => Err(workload::absence(api, kind.resource(), name).await),
        }
    }

    /// Reads as [`ReportedObject::get`] does, and gives the controller a moment to report on an edit that was just made.
    pub(crate) async fn get_observed(api: &ApiClient, kind: ReportedKind, name: &str) -> Result<Self> {
        let (mut object, mut poll) = (ReportedObject::get(api, kind, name).await?, Poll::new(REACTION_TIME));
        while !object.is_observed() && poll.pause("the controller").await.is_ok() {
            object = object.reread(api).await?;
        }
        Ok(object)
    }

    /// Reads the object again. It fails if another object has taken its name.
    pub(crate) async fn reread(&self, api: &ApiClient) -> Result<Self> {
        let found =
            api.find(&self.kind.resource().object_path(&self.meta.namespace, &self.meta.name)).await?;
        let found = found.map(|json| ReportedObject::new(self.kind, json)).transpose()?;
        found
            .filter(|found| found.meta.uid == self.meta.uid)
            .with_context(|| format!("{self} has been deleted"))
    }

    pub(crate) fn is_observed(&self) -> bool {
        api::is_observed(&self.json)
    }

    /// Returns the condition of type `kind`, if it has this status.
    pub(crate) fn condition(&self, kind: &str, status: bool) -> Option<Condition> {
        workload::condition(&self.json, kind).filter(|found| (found.status == "True") == status)
    }

    /// Returns the spec with its defaults, as the controller reads it.
    pub(crate) fn spec<K: refit_api::Kind>(&self) -> Result<K> {
        K::resolve(&K::convert(self.json.clone(), K::STORED_VERSION)?).map_err(|errors| {
            let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
            anyhow!("{self} is invalid: {}", errors.join("; "))
        })
    }

    pub(crate) fn summary(&self) -> OneLineStatus {
        let summary = match self.kind {
            ReportedKind::Budget => budget::summary(self),
            ReportedKind::Spread => spread::summary(self),
            ReportedKind::BroadcastJob => jobs::broadcast::summary(self),
            ReportedKind::AdvancedCronJob => jobs::cron::summary(self),
            ReportedKind::EphemeralJob => jobs::ephemeral::summary(self),
        };
        match self.is_observed() {
            true => summary,
            false => OneLineStatus {
                outcome: Standing::Underway,
                state: "waiting for the controller".into(),
                note: String::new(),
                ..summary
            },
        }
    }

    pub(crate) async fn details(&self, api: &ApiClient) -> Result<Table> {
        match self.kind {
            ReportedKind::Budget => budget::details(api, self).await,
            ReportedKind::Spread => Ok(spread::details(self)),
            ReportedKind::BroadcastJob => jobs::broadcast::details(api, self).await,
            ReportedKind::AdvancedCronJob => jobs::cron::details(api, self).await,
            ReportedKind::EphemeralJob => Ok(jobs::ephemeral::details(api, self).await),
        }
    }

    /// Returns what the object waits for, with the root cause first.
    pub(crate) async fn causes(&self, api: &ApiClient) -> Result<Vec<WaitCause>> {
        if !self.is_observed() {
            return Ok(vec![WaitCause::not_observed(api, self, &self.meta.namespace)]);
        }
        match self.kind {
            ReportedKind::Budget => budget::causes(api, self).await,
            ReportedKind::Spread => Ok(spread::causes(api, self)),
            ReportedKind::BroadcastJob => jobs::broadcast::causes(api, self).await,
            ReportedKind::AdvancedCronJob => jobs::cron::causes(api, self).await,
            ReportedKind::EphemeralJob => Ok(jobs::ephemeral::causes(api, self).await),
        }
    }
}

/// An object is shown as it is written on a command line, such as `pub/web`.
impl fmt::Display for ReportedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.names()[0], self.meta.name)
    }
}

/// Any kind that `status` and `why` know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AnyKind {
    Workload(SupportedKind),
    Reported(ReportedKind),
}

impl AnyKind {
    pub(crate) fn all() -> impl Iterator<Item = AnyKind> {
        let reported = ReportedKind::ALL.iter().copied().map(AnyKind::Reported);
        SupportedKind::ALL.into_iter().map(AnyKind::Workload).chain(reported)
    }

    pub(crate) fn named(word: &str) -> Option<AnyKind> {
        SupportedKind::named(word).map(AnyKind::Workload).or(ReportedKind::named(word).map(AnyKind::Reported))
    }

    pub(crate) fn resource(self) -> Resource {
        match self {
            AnyKind::Workload(kind) => kind.resource(),
            AnyKind::Reported(kind) => kind.resource(),
        }
    }

    pub(crate) fn short_name(self) -> &'static str {
        match self {
            AnyKind::Workload(kind) => kind.names()[0],
            AnyKind::Reported(kind) => kind.names()[0],
        }
    }
}

/// The object that a command line names.
pub(crate) enum AnyReference {
    Workload(WorkloadReference),
    Reported(ReportedKind, String),
}

impl AnyReference {
    pub(crate) fn read(words: &[String]) -> Result<AnyReference> {
        let (word, name, rest) = kind::split_reference(words)?;
        ensure!(rest.is_empty(), "expected one object, but got {:?} too", rest.join(" "));
        let kind = AnyKind::named(word).with_context(|| {
            let known: Vec<_> =
                AnyKind::all().map(|kind| kind.resource().kind.to_ascii_lowercase()).collect();
            format!("{word:?} is not one of the kinds that the plugin knows: {}", known.join(", "))
        })?;
        match kind {
            AnyKind::Workload(_) => Ok(AnyReference::Workload(WorkloadReference::take(words)?.0)),
            AnyKind::Reported(kind) => {
                ensure!(refit_api::names::is_dns_subdomain(name), "{name:?} cannot be an object's name");
                Ok(AnyReference::Reported(kind, name.into()))
            }
        }
    }
}
