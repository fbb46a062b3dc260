//! Adds the runs of one probe up to its result.

use refit_api::Time;
use refit_api::podprobe::{MAX_MESSAGE_BYTES, NodeProbe, ProbeProblem, ProbeResult, ProbeState};
use tonic::{Code, Status};

use crate::cri::{CriContainer, RunState};

/// What one run of a handler found.
#[derive(Debug, PartialEq)]
pub(super) struct ProbeRun {
    pub(super) is_success: bool,
    pub(super) message: String,
}

impl ProbeRun {
    pub(super) fn new(is_success: bool, output: impl AsRef<[u8]>) -> Self {
        // A character that begins within the limit is decoded whole, and then dropped if it ends beyond the limit.
        let output = output.as_ref();
        let text =
            String::from_utf8_lossy(&output[..output.len().min(MAX_MESSAGE_BYTES + char::MAX.len_utf8())]);
        ProbeRun { is_success, message: text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned() }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct ProbeTrack {
    name: String,
    pub(super) result: Option<ProbeResult>,
    /// Why the latest run gave no result.
    pub(super) problem: Option<String>,
    problem_code: Option<Code>,
    container_id: Option<String>,
    /// Whether the latest runs succeeded, and how many of them there were.
    streak: Option<(bool, u32)>,
}

impl ProbeTrack {
    /// Begins with what an earlier daemon has published.
    pub(super) fn resumed(name: &str, result: Option<&ProbeResult>, problem: Option<&ProbeProblem>) -> Self {
        let problem = problem.map(|problem| problem.message.clone());
        ProbeTrack { name: name.into(), result: result.cloned(), problem, ..Self::default() }
    }

    /// The result stands until the edited probe has one of its own.
    pub(super) fn after_edit(mut self) -> Self {
        self.clear_problem();
        ProbeTrack { streak: None, ..self }
    }

    /// Takes note of the container's state. Returns the time from which the handler may run, if the container runs.
    pub(super) fn observe(&mut self, probe: &NodeProbe, container: &CriContainer, now: Time) -> Option<Time> {
        let is_replaced = match self.container_id.replace(container.id.clone()) {
            Some(earlier) => earlier != container.id,
            // Both times are by this node's clock.
            None => (self.result.as_ref().and_then(|result| result.last_probe_time))
                .is_some_and(|probed| probed < container.started.whole_second()),
        };
        let due = container.started.plus_seconds(probe.probe.initial_delay_seconds().into());
        let is_running = container.state == RunState::Running;
        if is_replaced || !is_running {
            self.streak = None;
            self.clear_problem();
        }
        if !is_running {
            self.set(ProbeState::Failed, format!("Container({}) is Non-running", probe.container_name), now);
        } else if is_replaced || (self.result.is_none() && due > now) {
            self.set(ProbeState::Unknown, String::new(), now);
        }
        is_running.then_some(due)
    }

    pub(super) fn count(&mut self, probe: &NodeProbe, ProbeRun { is_success, message }: ProbeRun, now: Time) {
        let earlier = self.streak.filter(|(were_successes, _)| *were_successes == is_success);
        let runs = earlier.map_or(1, |(_, runs)| runs.saturating_add(1));
        self.streak = Some((is_success, runs));
        self.clear_problem();
        let state = if is_success { ProbeState::Succeeded } else { ProbeState::Failed };
        if runs >= probe.probe.threshold(is_success) {
            self.set(state, message, now);
        } else if self.result.is_none() {
            self.set(ProbeState::Unknown, String::new(), now);
        }
    }

    /// A runtime's errors name the ID of each attempt, so only the first of a kind is kept.
    pub(super) fn note_problem(&mut self, error: &Status) {
        let earlier = self.problem_code.replace(error.code());
        if self.problem.is_none() || earlier.is_some_and(|code| code != error.code()) {
            self.problem = Some(ProbeRun::new(false, error.message()).message);
        }
    }

    pub(super) fn clear_problem(&mut self) {
        (self.problem, self.problem_code) = (None, None);
    }

    fn set(&mut self, state: ProbeState, message: String, now: Time) {
        let same_state = self.result.as_ref().filter(|result| result.state == state);
        if same_state.is_none_or(|result| result.message != message) {
            let now = Some(now.whole_second());
            self.result = Some(ProbeResult {
                name: self.name.clone(),
                state,
                message,
                last_probe_time: now,
                last_transition_time: same_state.map_or(now, |result| result.last_transition_time),
            });
        }
    }
}
