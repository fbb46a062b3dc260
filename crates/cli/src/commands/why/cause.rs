//! One cause of a wait, with its advice and commands.

use std::fmt::Display;

use serde::Serialize;

use super::advice::{REMEDIES, Remedy};
use crate::api::ApiClient;
use crate::output::text::{Line, Tone, indented, line, plain};

#[derive(Default, Serialize)]
pub(crate) struct WaitCause {
    /// The object that waits, which for a UnitedDeployment may be the workload of a subset.
    workload: String,
    pub(super) reason: String,
    message: String,
    subjects: Vec<CauseSubject>,
    advice: String,
    /// The commands that would resolve the wait, and then those that tell more about it.
    commands: Vec<String>,
    /// What each of the first `commands` does.
    remedies: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct CauseSubject {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) node: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) detail: String,
}

/// A command that changes nothing.
#[derive(Clone, Copy)]
pub(crate) enum Look {
    Describe,
    Doctor,
    Get,
    History,
    Logs,
    Status,
}

impl WaitCause {
    pub(crate) fn new(object: &impl Display, reason: &str, message: &str) -> Self {
        WaitCause {
            workload: object.to_string(),
            reason: reason.into(),
            message: message.into(),
            ..WaitCause::default()
        }
    }

    pub(crate) fn not_observed(api: &ApiClient, object: &impl Display, namespace: &str) -> Self {
        WaitCause::new(object, "NotObserved", "no controller has seen its present spec")
            .advise("No manager leads, or this kind's controller is off.", |_| None)
            .look(api, namespace, Look::Doctor, &[])
    }

    #[must_use]
    pub(crate) fn about(self, subjects: Vec<CauseSubject>) -> Self {
        WaitCause { subjects, ..self }
    }

    /// Sets the advice, and asks `commands` for each of the reason's [`REMEDIES`]. Call it before [`WaitCause::look`].
    #[must_use]
    pub(crate) fn advise<C>(mut self, advice: &str, commands: impl Fn(Remedy) -> C) -> Self
    where
        C: IntoIterator<Item = String>,
    {
        self.advice = advice.into();
        let remedies =
            REMEDIES.iter().find(|(reason, _)| *reason == self.reason).map_or(&[][..], |row| row.1);
        for &remedy in remedies {
            for command in commands(remedy) {
                self.commands.push(command);
                self.remedies.push(format!("{remedy:?}"));
            }
        }
        self
    }

    /// Adds a command that tells more.
    #[must_use]
    pub(crate) fn look(mut self, api: &ApiClient, namespace: &str, look: Look, arguments: &[&str]) -> Self {
        let verb: &[&str] = match look {
            Look::Describe => &["describe"],
            Look::Doctor => &["refit", "doctor"],
            Look::Get => &["get"],
            Look::History => &["refit", "history"],
            Look::Logs => &["logs"],
            Look::Status => &["refit", "status"],
        };
        self.commands.push(api.flags.kubectl(namespace, &[verb, arguments].concat()));
        self
    }

    /// `asked` is the object that the user asked about.
    pub(super) fn lines(&self, asked: &str, tone: Tone) -> Vec<Line> {
        let within = if self.workload == asked { String::new() } else { format!(" in {}", self.workload) };
        let title = line(tone, &self.reason).add(Tone::Plain, format!("{within}: {}", self.message));
        let placed = self.subjects.iter().filter(|pod| !pod.node.is_empty() && !self.commands.is_empty());
        let placed: Vec<_> = placed.map(|pod| format!("{} is on node {}", pod.name, pod.node)).collect();
        let places = (!placed.is_empty()).then(|| line(Tone::Dim, placed.join(", ")));
        let advice = (!self.advice.is_empty()).then(|| plain(&self.advice));
        let commands = indented(self.commands.iter().map(|command| line(Tone::Accent, command)));
        [title].into_iter().chain(indented(places.into_iter().chain(advice).chain(commands))).collect()
    }
}
