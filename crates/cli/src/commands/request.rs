//! `promote`, `abort` and `retry` for a staged rollout. Each writes a request, and waits for the controller's answer.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use refit_api::rolloutpolicy::{REQUEST, RequestVerb, RolloutPhase, RolloutRequest, StagedStatus};
use serde_json::json;

use super::edit::{self, Args, DryRun, Edited};
use crate::Session;
use crate::api::{ApiClient, MERGE_PATCH};
use crate::kind::SupportedKind;
use crate::poll::Poll;
use crate::staged::position;
use crate::workload::WorkloadObject;

/// This is enough for a standby to take over.
const ANSWER_TIME: Duration = Duration::from_secs(60);

/// What a user asks of a staged rollout.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Steering {
    Promote,
    PromoteInFull,
    Abort,
    Retry,
}

impl Steering {
    /// Returns the request's verb, unless the rollout is in a phase where it would do nothing.
    fn verb(self, staged: &StagedStatus) -> Option<RequestVerb> {
        use RolloutPhase::{Halted, Running, Skipped};
        match (self, staged.phase) {
            (Steering::Promote, Running) => Some(RequestVerb::Promote(staged.stage)),
            (Steering::PromoteInFull, phase) if phase.holds_pods() => Some(RequestVerb::Skip),
            (Steering::Abort, Running | Skipped | Halted) if !staged.good_revision.is_empty() => {
                Some(RequestVerb::Abort)
            }
            (Steering::Retry, phase) if phase.is_failure() => Some(RequestVerb::Retry),
            _ => None,
        }
    }

    pub(super) fn verb_for(self, workload: &WorkloadObject) -> Option<RequestVerb> {
        self.verb(&workload.staged()?)
    }
}

/// Says why an abort or a retry would do nothing.
fn refusal(workload: &WorkloadObject) -> String {
    let Some(staged) = workload.staged() else {
        return format!("no rollout policy applies to {workload}; to go back, use undo");
    };
    match staged.phase {
        RolloutPhase::Passed => format!("the revision of {workload} has passed; to go back, use undo"),
        RolloutPhase::RolledBack => format!("{workload} has been rolled back already"),
        _ if staged.good_revision.is_empty() => format!("{workload} has no good revision to go back to"),
        _ => format!("{workload} has not failed; it is {}", position(&staged)),
    }
}

pub(crate) async fn run(session: &Session, args: &Args, steering: Steering) -> Result<()> {
    let workload =
        observed(&session.api, WorkloadObject::get(&session.api, &args.target.reference()?).await?).await?;
    send(session, &args.mode, &workload, steering).await
}

/// Waits until the status describes the present spec, since a request names the spec's revision.
pub(super) async fn observed(api: &ApiClient, workload: WorkloadObject) -> Result<WorkloadObject> {
    let workload = workload.once_observed(api).await?;
    ensure!(workload.is_observed(), "no controller has seen the present spec of {workload}");
    Ok(workload)
}

pub(super) async fn send(
    session: &Session,
    mode: &DryRun,
    workload: &WorkloadObject,
    steering: Steering,
) -> Result<()> {
    edit::refuse_subset(workload)?;
    let is_united = workload.kind == SupportedKind::UnitedDeployment;
    ensure!(
        !(mode.dry_run && is_united),
        "what a request does to the subsets of {workload} cannot be previewed"
    );
    let staged = workload.staged().unwrap_or_default();
    let verb = steering.verb_for(workload);
    let (verb, nonce) = (verb.with_context(|| refusal(workload))?, format!("{:08x}", fastrand::u32(..)));
    let (api, request) = (&session.api, RolloutRequest { verb, hash: &staged.revision, nonce: &nonce });
    let annotations = json!({REQUEST: request.to_string()});
    let patch = json!({"metadata": {"uid": workload.json["metadata"]["uid"], "annotations": annotations}});
    let path = workload.path() + if mode.dry_run { "?dryRun=All" } else { "" };
    let stored = WorkloadObject::new(workload.kind, api.patch(&path, MERGE_PATCH, &patch).await?)?;
    if mode.dry_run {
        return edit::report_preview(session, workload, &stored).await;
    }
    let answer = answer(api, workload, &request).await?;
    let message = outcome(&request, answer.as_ref()).with_context(|| workload.to_string())?;
    session.out.report(&Edited { workload: workload.to_string(), changed: true, message });
    Ok(())
}

/// Returns the first status that tells what has become of the request. Without a policy, a rollout that holds no pods
/// back has no such status.
async fn answer(
    api: &ApiClient,
    workload: &WorkloadObject,
    request: &RolloutRequest<'_>,
) -> Result<Option<StagedStatus>> {
    let value = request.to_string();
    let is_answer = |staged: &StagedStatus| {
        // A UnitedDeployment notes a promotion as it passes it on, and moves once its subset has.
        let is_passed_on = workload.kind == SupportedKind::UnitedDeployment
            && (staged.phase, request.verb) == (RolloutPhase::Running, RequestVerb::Promote(staged.stage))
            && !staged.policy.is_empty();
        staged.revision != request.hash || (staged.request == value && !is_passed_on)
    };
    let answered = async || {
        let now = workload.reread(api).await?;
        Ok(Some(now.staged()).filter(|staged| now.is_observed() && staged.as_ref().is_none_or(is_answer)))
    };
    let answer = Poll::new(ANSWER_TIME).until("the controller", answered).await;
    answer.with_context(|| format!("the request is stored on {workload}, and may still be acted on"))
}

/// Says what the request has done, and fails if it came too late.
fn outcome(request: &RolloutRequest<'_>, now: Option<&StagedStatus>) -> Result<String> {
    use RolloutPhase::{Passed, RolledBack, Skipped};
    let Some(now) = now else {
        ensure!(request.verb == RequestVerb::Skip, "no policy applies to it any more");
        return Ok("promoted in full".into());
    };
    Ok(match (request.verb, now.phase) {
        _ if now.revision != request.hash => bail!("its template has changed meanwhile"),
        (RequestVerb::Promote(stage), _) if now.stage > stage => {
            format!("promoted to stage {} of {}", now.stage, now.stages)
        }
        (RequestVerb::Promote(_), Passed | Skipped) => "promoted past its last stage".into(),
        (RequestVerb::Skip, Passed | Skipped) => "promoted in full".into(),
        (RequestVerb::Abort, RolledBack) => format!("aborted; its pods go back to {}", now.good_revision),
        (RequestVerb::Retry, _) => "is tried again from stage 1".into(),
        _ => bail!("the request was ignored, and the workload's events say why; it is now {}", position(now)),
    })
}

#[cfg(test)]
mod tests {
    use RolloutPhase::{Halted, Passed, RolledBack, Running, Skipped};

    use super::*;

    fn at(phase: RolloutPhase, stage: u32) -> StagedStatus {
        let (revision, good_revision) = ("abc".into(), "web-old".into());
        StagedStatus { phase, stage, stages: 3, revision, good_revision, ..StagedStatus::default() }
    }

    #[test]
    fn a_request_is_sent_only_in_the_phases_where_it_acts() {
        for (steering, expected) in [
            (Steering::Promote, &[Running][..]),
            (Steering::PromoteInFull, &[Running, RolledBack, Halted]),
            (Steering::Abort, &[Running, Skipped, Halted]),
            (Steering::Retry, &[RolledBack, Halted]),
        ] {
            let mut phases = vec![Running, Skipped, Passed, RolledBack, Halted];
            phases.retain(|phase| steering.verb(&at(*phase, 1)).is_some());
            assert_eq!(phases, expected, "{steering:?}");
        }
        assert_eq!(
            Steering::Abort.verb(&StagedStatus { good_revision: String::new(), ..at(Skipped, 0) }),
            None
        );
    }

    #[test]
    fn a_promotion_that_a_verdict_has_overtaken_is_no_success() {
        let request = RolloutRequest { verb: RequestVerb::Promote(1), hash: "abc", nonce: "" };
        assert_eq!(outcome(&request, Some(&at(Running, 2))).unwrap(), "promoted to stage 2 of 3");
        assert!(
            outcome(&request, Some(&at(RolledBack, 1)))
                .unwrap_err()
                .to_string()
                .contains("failed at stage 1 of 3")
        );
        assert!(outcome(&RolloutRequest { hash: "earlier", ..request }, Some(&at(Running, 2))).is_err());
    }
}
