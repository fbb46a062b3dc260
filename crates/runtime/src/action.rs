//! Writes as values: what a planner asks the executor to do.

use std::borrow::Cow;

use refit_api::rolloutpolicy::{FailureCause, RolloutPhase};
use refit_cache::{Key, Name, Pod, Resource, Uid, View};
use serde::Serialize;
use serde_json::{Value, json};

use crate::budget::Disruption;

/// The object that a write is meant for, as the planner saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub resource: Resource,
    pub key: Key,
    /// The write never reaches another object of the same name.
    pub uid: Option<Uid>,
    /// The write is dropped if anyone else has changed the object since.
    pub resource_version: Option<u64>,
}

impl Target {
    /// Targets the object in exactly its present state.
    pub fn unchanged<V: View>(object: &V) -> Self {
        Target { resource_version: Some(object.meta().resource_version), ..Target::any_state(object) }
    }

    /// Targets the object however it may have changed since.
    pub fn any_state<V: View>(object: &V) -> Self {
        let meta = object.meta();
        Target { resource: V::RESOURCE, key: meta.key(), uid: Some(meta.uid.clone()), resource_version: None }
    }
}

/// One request. Each can be sent twice without harm, which is how a lost reply is recovered.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub target: Target,
    pub verb: Verb,
}

/// Says what a write does to its target.
#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    /// Creates the object from this JSON. Text takes far less memory than a tree, and a plan may hold hundreds of
    /// objects.
    Create(String),
    /// A strategic merge patch for a built-in kind, a JSON merge patch for a custom one.
    Patch {
        subresource: Option<&'static str>,
        patch: Value,
    },
    /// The operations of a JSON patch, which unlike a merge can replace a whole part of an object.
    JsonPatch(Vec<Value>),
    ReplaceStatus(Value),
    Delete,
    /// Deletes the object, and leaves the objects that it owns.
    Orphan,
    /// Deletes a pod if its disruption budgets agree.
    Evict,
    /// Asks whether the API server would accept a write, and stores nothing.
    DryRun(Box<Verb>),
}

impl Write {
    /// Creates an object under a name that was chosen beforehand, so that a retry makes no second object.
    pub fn create(resource: Resource, key: Key, mut object: Value) -> Self {
        object["apiVersion"] = json!(resource.api_version());
        object["kind"] = json!(resource.kind);
        object["metadata"]["name"] = json!(key.name);
        if resource.namespaced {
            object["metadata"]["namespace"] = json!(&*key.namespace);
        }
        Write {
            target: Target { resource, key, uid: None, resource_version: None },
            // A patch rewrites a revision's data with Go's escapes, and is refused if that changes a byte.
            verb: Verb::Create(refit_api::go::json(&object)),
        }
    }

    /// Patches the target.
    pub fn patch(target: Target, patch: Value) -> Self {
        Write { target, verb: Verb::Patch { subresource: None, patch } }
    }

    /// Patches a subresource of the target.
    pub fn patch_subresource(target: Target, subresource: &'static str, patch: Value) -> Self {
        Write { target, verb: Verb::Patch { subresource: Some(subresource), patch } }
    }

    /// Deletes the target, and lets the garbage collector delete what the target owns.
    pub fn delete(target: Target) -> Self {
        Write { target, verb: Verb::Delete }
    }

    /// Replaces the status of `object`, unless the object has changed since.
    pub fn status<V: View>(object: &V, status: &impl Serialize) -> Self {
        Write { target: Target::unchanged(object), verb: Verb::ReplaceStatus(json!(status)) }
    }

    pub(crate) fn changes_a_pod(&self) -> bool {
        self.target.resource == Pod::RESOURCE && !matches!(self.verb, Verb::DryRun(_))
    }

    /// Turns the write into a dry run.
    #[must_use]
    pub fn dry_run(self) -> Self {
        Write { target: self.target, verb: Verb::DryRun(Box::new(self.verb)) }
    }
}

/// What an action is for. It decides how a failure is reported, and lets a preview or a test read a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intent {
    Create,
    Delete,
    /// Starts or continues an in-place update.
    UpdateInPlace,
    /// Deletes a pod, or begins to, so that one of another revision takes its place.
    Recreate,
    /// Changes that disrupt nothing: ownership, labels, lifecycle states, history.
    Maintain,
    /// Work that speeds a rollout up, but whose failure does not hold it back.
    Prepare,
}

impl Intent {
    /// The reason and text of the warning event for a failed action.
    pub(crate) fn failure_event(self) -> (&'static str, &'static str) {
        match self {
            Intent::Create => ("FailedCreate", "Cannot create"),
            Intent::Delete => ("FailedDelete", "Cannot delete"),
            Intent::UpdateInPlace => ("FailedUpdatePodInPlace", "Cannot update"),
            Intent::Recreate => ("FailedUpdatePodReCreate", "Cannot replace"),
            Intent::Maintain | Intent::Prepare => ("FailedUpdate", "Cannot update"),
        }
    }
}

/// Writes that are made in order, each only if the write before it succeeded. Actions run concurrently.
///
/// A conditional write that follows another write to the same object is conditional on the earlier write's result.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub intent: Intent,
    /// The pod, or other object, that people would say the action is about.
    pub subject: Name,
    pub writes: Vec<Write>,
    /// These events are recorded when all writes have succeeded.
    pub events: Vec<Event>,
    /// The reason and text of the warning for a failure, in place of those of the intent.
    pub failure_event: Option<(&'static str, &'static str)>,
    /// The action begins the in-place update of a pod. Later steps of an update, and a handover to a hook, do not
    /// set this.
    pub begins_update: bool,
    /// The action is so like the others of its intent that when one fails, all of them back off.
    pub fails_together: bool,
    /// The owner is first read live, to be sure that it is not being deleted.
    pub needs_live_owner: bool,
    /// If this is set, the budgets of the first pod that the action writes to are asked first.
    pub disruption: Option<Disruption>,
    /// Why the action disrupts a pod, for the log. Without it, the log quotes the action's last event.
    pub why: Option<Cow<'static, str>>,
    /// The action records the end of a staged rollout, which is counted when the writes have succeeded.
    pub ends_rollout: Option<RolloutEnd>,
}

/// How a staged rollout has ended, for metrics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RolloutEnd {
    pub outcome: RolloutPhase,
    pub cause: Option<FailureCause>,
    pub seconds: u32,
}

impl Action {
    /// Makes an action that has no events and asks no budget.
    pub fn new(intent: Intent, subject: &str, writes: Vec<Write>) -> Self {
        Action {
            intent,
            subject: subject.into(),
            writes,
            events: Vec::new(),
            failure_event: None,
            begins_update: false,
            fails_together: false,
            needs_live_owner: false,
            disruption: None,
            why: None,
            ends_rollout: None,
        }
    }

    /// Says why the action disrupts its pod, in words such as "it has ended".
    pub fn because(self, why: impl Into<Cow<'static, str>>) -> Self {
        Action { why: Some(why.into()), ..self }
    }

    /// If `write`, which is one of this action's, disrupts a pod, returns what it does and why.
    pub(crate) fn disruption_by(&self, write: &Write) -> Option<(&'static str, &str)> {
        let is_to_pod = |write: &&Write| write.changes_a_pod();
        let is_first = || self.writes.iter().find(is_to_pod).is_some_and(|first| std::ptr::eq(first, write));
        let what = match (&write.verb, self.disruption) {
            _ if !is_to_pod(&write) => return None,
            (Verb::Delete, _) => "deleted a pod",
            (Verb::Evict, _) => "evicted a pod",
            (_, Some(Disruption::Update)) if is_first() => "began to restart containers of a pod",
            (_, Some(Disruption::Resize)) if is_first() => "began to resize a pod",
            (_, Some(Disruption::Delete | Disruption::Recreate)) if is_first() => "took a pod out of service",
            _ => return None,
        };
        let why = self.why.as_deref().or(self.events.last().map(|event| event.text.as_str()));
        Some((what, why.unwrap_or_default()))
    }

    /// Adds a normal event that reads `text`, followed by the subject.
    pub fn announced(mut self, reason: &'static str, text: impl Into<String>) -> Self {
        self.events.push(Event { subject: Some(self.subject.clone()), ..Event::normal(reason, text) });
        self
    }
}

/// An event on the planned object. Those with the same reason and text are summed up into one.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: &'static str,
    pub text: String,
    pub subject: Option<Name>,
    pub cause: Option<String>,
    /// The object that gets the event, if that is not the planned one.
    pub on: Option<Target>,
}

impl Event {
    /// Makes an event of the type `Normal`.
    pub fn normal(reason: &'static str, text: impl Into<String>) -> Self {
        Event { is_warning: false, reason, text: text.into(), subject: None, cause: None, on: None }
    }

    /// Makes an event of the type `Warning`.
    pub fn warning(reason: &'static str, text: impl Into<String>) -> Self {
        Event { is_warning: true, ..Event::normal(reason, text) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disruption_begins_with_the_first_write_that_is_no_dry_run() {
        let pod = Pod::decode(r#"{"metadata": {"name": "web"}}"#).unwrap();
        let write = Write::patch(Target::unchanged(&pod), json!({}));
        let action =
            Action::new(Intent::UpdateInPlace, "web", vec![write.clone().dry_run(), write.clone(), write]);
        let action = Action { disruption: Some(Disruption::Update), ..action };
        let disrupts: Vec<_> = action.writes.iter().map(|it| action.disruption_by(it).is_some()).collect();
        assert_eq!(disrupts, [false, true, false]);
    }
}
