//! Acts on the request in the owner's annotation. The record notes each value, so that the value acts only once.

use refit_api::rolloutpolicy::{
    FailureCause, REQUEST, RequestVerb, RolloutPhase, RolloutRecord, RolloutRequest,
};
use refit_api::text::printable;
use refit_cache::{Meta, Revision};
use refit_runtime::Event;

use super::{StageMachine, record_of, transitions};

/// The request as a record notes it.
fn request_of(owner: &Meta) -> Option<String> {
    let value = owner.annotations.get(REQUEST).filter(|value| !value.is_empty())?;
    Some(printable(value, RolloutRequest::MAX_BYTES))
}

/// Returns the owner's request, unless the record has noted it.
pub fn new_request(owner: &Meta, record: &RolloutRecord) -> Option<String> {
    request_of(owner).filter(|value| *value != record.request)
}

/// Returns the owner's request if it is left over from before the rollout that begins for `hash`. The first record
/// notes such a request, without a warning.
pub fn outdated_request(owner: &Meta, hash: &str, revisions: &[&Revision]) -> Option<String> {
    let value = request_of(owner)?;
    let is_for_target = RolloutRequest::parse(&value).is_some_and(|request| request.hash == hash);
    let mut records = revisions.iter().filter_map(|revision| record_of(revision).ok()?);
    (!is_for_target || records.any(|record| record.request == value)).then_some(value)
}

impl StageMachine<'_, '_> {
    /// Notes the request and carries it out. Returns a warning if the request is ignored.
    pub(super) fn act_on_request(&self, value: String, record: &mut RolloutRecord) -> Option<Event> {
        let outcome = match RolloutRequest::parse(&value) {
            Some(request) if request.hash == self.inputs.hash => self.carry_out(request.verb, record),
            Some(_) => Err("the template is at another revision"),
            None => Err("it is not promote:HASH:STAGE, skip:HASH, abort:HASH or retry:HASH:ANY"),
        };
        let warn = |why| Event::warning("RequestIgnored", format!("The request {value:?} is ignored: {why}"));
        let warning = outcome.err().map(warn);
        record.request = value;
        warning
    }

    fn carry_out(&self, verb: RequestVerb, record: &mut RolloutRecord) -> Result<(), &'static str> {
        const NO_POLICY: &str = "no policy applies";
        match (verb, record.phase) {
            (_, RolloutPhase::Passed) => return Err("the revision has passed"),
            (RequestVerb::Promote(stage), RolloutPhase::Running) if stage == record.stage => {
                self.pass_stage(record, self.usable_policy().ok_or(NO_POLICY)?.rules().stages.len());
            }
            (RequestVerb::Promote(_), _) => return Err("that stage is not running"),
            (RequestVerb::Skip, _) => transitions::skip(record, "that was requested"),
            (RequestVerb::Abort, RolloutPhase::RolledBack) => {
                return Err("the revision is rolled back already");
            }
            (RequestVerb::Abort, _) => {
                self.fallback().ok_or("there is no good revision to return to")?;
                let cause = Some(FailureCause::Aborted);
                transitions::end(record, RolloutPhase::RolledBack, cause, "Aborted: that was requested");
            }
            (RequestVerb::Retry, RolloutPhase::RolledBack | RolloutPhase::Halted) => {
                self.usable_policy().ok_or(NO_POLICY)?;
                *record = self.fresh_record(Some(record.clone()));
                self.enter_stage(record, 1);
            }
            (RequestVerb::Retry, _) => return Err("the revision has not failed"),
        }
        Ok(())
    }
}
