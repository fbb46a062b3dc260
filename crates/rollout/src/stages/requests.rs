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
    (!is_for_target || request_keeper(owner, revisions.iter().copied()).is_some()).then_some(value)
}

/// Returns the newest revision whose record has noted the owner's request. It must not be deleted, or the request could
/// act again.
pub fn request_keeper<'a>(
    owner: &Meta,
    revisions: impl Iterator<Item = &'a Revision>,
) -> Option<&'a Revision> {
    let value = request_of(owner)?;
    let has_noted = |it: &&Revision| record_of(it).ok().flatten().is_some_and(|it| it.request == value);
    revisions.filter(has_noted).max_by_key(|revision| revision.number)
}

/// What a request can draw on.
#[derive(Clone, Copy)]
pub struct RequestMeans {
    pub has_policy: bool,
    /// There is a good revision other than the target.
    pub has_fallback: bool,
}

/// Notes the request in the record of the revision `hash`, and carries out a skip or an abort. A promotion or a retry
/// is left to the caller. The error is the warning for a request that is ignored.
pub fn accept_request(
    value: String,
    hash: &str,
    means: RequestMeans,
    record: &mut RolloutRecord,
) -> Result<RequestVerb, Box<Event>> {
    let outcome = match RolloutRequest::parse(&value) {
        Some(request) if request.hash == hash => accept(request.verb, means, record).map(|()| request.verb),
        Some(_) => Err("the template is at another revision"),
        None => Err("it is not promote:HASH:STAGE, skip:HASH, abort:HASH or retry:HASH:ANY"),
    };
    let warn = |why| Event::warning("RequestIgnored", format!("The request {value:?} is ignored: {why}"));
    let outcome = outcome.map_err(warn).map_err(Box::new);
    record.request = value;
    outcome
}

fn accept(verb: RequestVerb, means: RequestMeans, record: &mut RolloutRecord) -> Result<(), &'static str> {
    match (verb, record.phase) {
        (_, RolloutPhase::Passed) => return Err("the revision has passed"),
        (RequestVerb::Promote(stage), phase) if phase != RolloutPhase::Running || stage != record.stage => {
            return Err("that stage is not running");
        }
        (RequestVerb::Retry, phase) if !phase.is_failure() => return Err("the revision has not failed"),
        (RequestVerb::Promote(_) | RequestVerb::Retry, _) if !means.has_policy => {
            return Err("no policy applies");
        }
        (RequestVerb::Promote(_) | RequestVerb::Retry, _) => {}
        (RequestVerb::Skip, _) => transitions::skip(record, "that was requested"),
        (RequestVerb::Abort, RolloutPhase::RolledBack) => return Err("the revision is rolled back already"),
        (RequestVerb::Abort, _) if !means.has_fallback => {
            return Err("there is no good revision to return to");
        }
        (RequestVerb::Abort, _) => {
            let cause = Some(FailureCause::Aborted);
            transitions::end(record, RolloutPhase::RolledBack, cause, "Aborted: that was requested");
        }
    }
    Ok(())
}

impl StageMachine<'_, '_> {
    /// Notes the request and carries it out. Returns a warning if the request is ignored.
    pub(super) fn act_on_request(&self, value: String, record: &mut RolloutRecord) -> Option<Event> {
        let policy = self.usable_policy();
        let means = RequestMeans { has_policy: policy.is_some(), has_fallback: self.fallback().is_some() };
        match accept_request(value, self.inputs.hash, means, record) {
            Ok(RequestVerb::Promote(_)) => self.pass_stage(record, policy?.rules().stages.len()),
            Ok(RequestVerb::Retry) => {
                *record = self.fresh_record(Some(record.clone()));
                self.enter_stage(record, 1);
            }
            Ok(RequestVerb::Skip | RequestVerb::Abort) => {}
            Err(warning) => return Some(*warning),
        }
        None
    }
}
