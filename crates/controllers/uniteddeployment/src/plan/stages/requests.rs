//! Acts on a request to the UnitedDeployment, and passes it on to the subsets' workloads.

use refit_api::go;
use refit_api::rolloutpolicy::{
    REQUEST, RequestVerb, RolloutPhase, RolloutRecord, RolloutRequest, StagedStatus,
};
use refit_rollout::stages::{self, RequestMeans};
use refit_runtime::{Event, Write};

use super::UnitedStages;
use crate::plan::write::annotate;
use crate::workload::SubsetWorkload;

#[derive(Default)]
pub(super) struct RequestEffects {
    pub(super) forwards: Vec<Write>,
    pub(super) events: Vec<Event>,
}

impl UnitedStages<'_> {
    /// Returns the request that has not been handled. A promotion waits until the stage that it names runs in its
    /// subset, and until the record has caught up with that subset.
    pub(super) fn due_request(&self, stored: &RolloutRecord) -> Option<String> {
        let value = stages::new_request(&self.snapshot.united.meta, stored)?;
        let is_early = stored.phase == RolloutPhase::Running
            && RolloutRequest::parse(&value).is_some_and(|it| it.verb == RequestVerb::Promote(stored.stage))
            && self.usable_policy().is_some()
            && (self.turns.running().is_none() || self.turns.stage() != stored.stage);
        (!is_early).then_some(value)
    }

    pub(super) fn act_on_request(&self, value: String, record: &mut RolloutRecord) -> RequestEffects {
        // The same request always gives the same value, so a subset acts once even if it is written twice.
        let nonce = format!("{:x}", go::hash(&format!("{} {value}", record.started_at)));
        let forward = |verb, workload: &SubsetWorkload, own: &StagedStatus| {
            annotate(
                workload,
                REQUEST,
                &RolloutRequest { verb, hash: &own.revision, nonce: &nonce }.to_string(),
            )
        };
        let means = RequestMeans {
            has_policy: self.usable_policy().is_some(),
            has_fallback: self.fallback().is_some(),
        };
        let (turns, mut effects) = (&self.turns, RequestEffects::default());
        let forwards = &mut effects.forwards;
        match stages::accept_request(value, self.hash(), means, record) {
            Ok(RequestVerb::Promote(_)) => {
                forwards.extend(
                    turns.running().map(|(to, own)| forward(RequestVerb::Promote(own.stage), to, own)),
                );
            }
            Ok(verb @ RequestVerb::Skip) => {
                forwards.extend(turns.holding().map(|(to, own)| forward(verb, to, own)))
            }
            Ok(verb @ RequestVerb::Retry) => {
                *record = self.fresh_record(Some(record.clone()));
                forwards.extend(turns.failed().map(|(_, to, own)| forward(verb, to, own)));
            }
            Ok(RequestVerb::Abort) => {}
            Err(warning) => effects.events.push(*warning),
        }
        effects
    }

    pub(super) fn was_skipped_on_request(&self) -> bool {
        let request = self.record.as_ref().and_then(|record| RolloutRequest::parse(&record.request));
        request.is_some_and(|request| request.verb == RequestVerb::Skip && request.hash == self.hash())
    }
}
