//! Decides which attempt at a pull comes next, and what the attempts add up to.
//!
//! A tag is pulled for each namespace among its owners, so that no namespace succeeds with another namespace's
//! secrets.

use std::collections::BTreeMap;
use std::time::Duration;

use refit_api::images::{NamespaceFailure, Tag, TagStatus, phase};

const LONGEST_PAUSE_SECONDS: u64 = 30;

pub(super) struct Attempts {
    /// The namespaces that have not succeeded yet, each with its last error. A tag without owners has "".
    open: BTreeMap<String, String>,
    is_shared: bool,
    image_id: Option<String>,
    rounds: u32,
    retries: u32,
}

impl Attempts {
    pub(super) fn new(tag: &Tag) -> Self {
        let mut open: BTreeMap<_, _> =
            tag.owner_references.iter().map(|owner| (owner.namespace.clone(), String::new())).collect();
        if open.is_empty() {
            open.insert(String::new(), String::new());
        }
        Self {
            is_shared: open.len() > 1,
            open,
            image_id: None,
            rounds: 0,
            retries: tag.pull_policy.backoff_limit(),
        }
    }

    /// Returns the pause before the next round and the namespaces to try in that round, unless the pull is over.
    pub(super) fn next_round(&mut self) -> Option<(Duration, Vec<String>)> {
        if self.open.is_empty() || self.rounds > self.retries {
            return None;
        }
        let pause = self.rounds.checked_sub(1).map_or(Duration::ZERO, pause_after);
        self.rounds += 1;
        Some((pause, self.open.keys().cloned().collect()))
    }

    pub(super) fn record(&mut self, namespace: String, result: Result<String, String>) {
        match result {
            Ok(image_id) => {
                self.open.remove(&namespace);
                self.image_id = Some(image_id);
            }
            Err(error) => _ = self.open.insert(namespace, error),
        }
    }

    pub(super) fn cut_short(&mut self) {
        for error in self.open.values_mut() {
            let last =
                if error.is_empty() { String::new() } else { format!("; the last error was: {error}") };
            *error = format!("the pull did not finish within activeDeadlineSeconds{last}");
        }
    }

    pub(super) fn conclude(self, status: &mut TagStatus) {
        let failures =
            self.open.into_iter().map(|(namespace, message)| NamespaceFailure { namespace, message });
        let failures: Vec<_> = failures.collect();
        match self.image_id {
            Some(image_id) => {
                (status.phase, status.progress, status.image_id) = (phase::SUCCEEDED.into(), 100, image_id);
                status.message.clear();
            }
            None => {
                status.phase = phase::FAILED.into();
                status.message = failures.last().map(|failure| failure.message.clone()).unwrap_or_default();
            }
        }
        if self.is_shared {
            status.failed_namespaces = failures;
        }
    }
}

/// Returns 1 second after the first failure, and twice as long after each further failure, up to a limit.
pub(super) fn pause_after(earlier_failures: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(earlier_failures).min(LONGEST_PAUSE_SECONDS))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Only the namespace `good` has the password. Returns the status, and each round as `pause:namespaces`.
    fn run(namespaces: &[&str], retries: u32) -> (TagStatus, Vec<String>) {
        let owners: Value = namespaces.iter().map(|namespace| json!({"namespace": namespace})).collect();
        let tag = json!({"ownerReferences": owners, "pullPolicy": {"backoffLimit": retries}});
        let mut attempts = Attempts::new(&serde_json::from_value(tag).unwrap());
        let (mut status, mut rounds) = (TagStatus::default(), Vec::new());
        while let Some((pause, namespaces)) = attempts.next_round() {
            rounds.push(format!("{}:{}", pause.as_secs(), namespaces.join(",")));
            for namespace in namespaces {
                let result =
                    if namespace == "good" { Ok("id".into()) } else { Err(format!("{namespace} denied")) };
                attempts.record(namespace, result);
            }
        }
        attempts.conclude(&mut status);
        (status, rounds)
    }

    #[test]
    fn a_failing_pull_is_repeated_up_to_the_limit_with_growing_pauses() {
        let (status, rounds) = run(&[], 7);
        assert_eq!(rounds, ["0:", "1:", "2:", "4:", "8:", "16:", "30:", "30:"]);
        assert_eq!((&*status.phase, &*status.message), ("Failed", " denied"));
        assert_eq!(run(&["good", "good"], 7).1, ["0:good"]);
    }

    #[test]
    fn each_namespace_has_its_own_result() {
        let (status, rounds) = run(&["good", "bad"], 1);
        assert_eq!(rounds, ["0:bad,good", "1:bad"]);
        assert_eq!((status.failure_for("good"), status.failure_for("bad")), (None, Some("bad denied")));
        assert_eq!(run(&["a", "b"], 0).0.failure_for("a"), Some("a denied"));
    }

    #[test]
    fn a_pull_that_is_cut_short_keeps_its_last_error() {
        let (mut attempts, mut status) = (Attempts::new(&Tag::default()), TagStatus::default());
        attempts.record(String::new(), Err("denied".into()));
        attempts.cut_short();
        attempts.conclude(&mut status);
        assert!(status.message.contains("activeDeadlineSeconds") && status.message.ends_with("denied"));
    }
}
