//! Why a write, and the action that it belongs to, did not succeed.

use std::fmt;

use refit_cache::{Key, Name, Pod, Resource, View};

use crate::{Action, Intent, Target, budget};

/// Says why a write did not succeed.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// The PodUnavailableBudget of this name allows no more disruptions. That is a reason to wait, and not a fault.
    Budget(Name),
    /// The API server said no, and stored nothing.
    Refused,
    /// The write may have been stored. Nothing more may be decided until the objects have been read again.
    NoAnswer,
}

/// A write that did not succeed.
#[derive(Clone, Debug, PartialEq)]
pub struct WriteError {
    /// The kind and key of the object that was to be written.
    pub resource: Resource,
    pub key: Key,
    pub cause: Cause,
    /// The message is for people. No decision may depend on words that Refit has put into it.
    pub message: String,
}

impl WriteError {
    /// Makes the error of a write to `target`.
    pub fn new(target: &Target, cause: Cause, message: impl Into<String>) -> Self {
        WriteError { resource: target.resource, key: target.key.clone(), cause, message: message.into() }
    }

    /// Makes the error of a write that this budget has refused.
    pub fn by_budget(target: &Target, budget: Name) -> Self {
        let message = budget::refusal(&budget);
        WriteError::new(target, Cause::Budget(budget), message)
    }
}

impl fmt::Display for WriteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// An action of an earlier plan that did not succeed.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub intent: Intent,
    pub subject: Name,
    pub error: WriteError,
}

impl Failure {
    /// The failure of an action on the pod `subject`, for tests of planners.
    pub fn on_pod(intent: Intent, subject: &str, cause: Cause, message: &str) -> Self {
        let key = Key { namespace: Default::default(), name: subject.into() };
        let error = WriteError { resource: Pod::RESOURCE, key, cause, message: message.into() };
        Failure { intent, subject: subject.into(), error }
    }

    /// The budget that refused the action.
    pub fn budget(&self) -> Option<&str> {
        if let Cause::Budget(name) = &self.error.cause { Some(name) } else { None }
    }

    pub(crate) fn is_of(&self, action: &Action) -> bool {
        self.intent == action.intent && self.subject == action.subject
    }

    pub(crate) fn holds_back(&self, action: &Action) -> bool {
        self.intent == action.intent && (action.fails_together || self.subject == action.subject)
    }
}
