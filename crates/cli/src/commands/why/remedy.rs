//! Says what the user can do about each reason to wait.

use refit_api::{Hook, Wait, WaitReason, keys};
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use serde_json::json;

use super::{Look, Remedy, WaitCause};
use crate::api::{ApiClient, number};
use crate::reported::{ReportedKind, ReportedObject, one_more_disruption};
use crate::workload::{WorkloadObject, native_name};

/// Suggests commands for one workload's waits.
pub(super) struct Adviser<'a> {
    pub(super) api: &'a ApiClient,
    pub(super) workload: &'a WorkloadObject,
    /// The workload itself, or the UnitedDeployment that would overwrite an edit to it.
    pub(super) edited: &'a WorkloadObject,
    pub(super) can_undo: bool,
}

impl Adviser<'_> {
    /// Adds the advice and the commands for a wait, which may have no subjects. `pods` are those of its subjects that
    /// exist.
    pub(super) async fn advise(&self, cause: WaitCause, wait: &Wait, pods: &[Pod]) -> WaitCause {
        use WaitReason as R;
        let (subject, detail) = wait.subjects.first().map_or(("", ""), |first| (&first.name, &first.detail));
        let (edited, quota) = (self.edited.to_string(), quota_in(detail));
        let look = |cause: WaitCause, look, words: &[&str]| {
            cause.look(self.api, &self.workload.meta.namespace, look, words)
        };
        let look_at_pod = |cause: WaitCause, look, before: &[&str], after: &[&str]| match pods.first() {
            Some(Pod { meta, .. }) => {
                cause.look(self.api, &meta.namespace, look, &[before, &[&*meta.name], after].concat())
            }
            None => cause,
        };
        let advice = match (wait.reason, quota) {
            (R::PodUnavailableBudget, _) => return self.budget(cause, detail, pods).await,
            (R::WriteRefused, Some(quota)) => {
                format!("ResourceQuota {quota} leaves no room. Raise it, or ask for less.")
            }
            // Without the pods and handlers, there is no command to release them.
            (R::PreDeleteHook | R::InPlaceUpdateHook | R::PreNormalHook, _) if wait.subjects.is_empty() => {
                let cause = cause.advise("The controller behind the hook has not answered.", |_| None);
                return look(cause, Look::Status, &[&edited]);
            }
            (reason, _) => reason.advice().into(),
        };
        let cause = cause.advise(&advice, |remedy| self.commands(remedy, wait, pods));
        match (wait.reason, quota) {
            (R::WriteRefused, Some(quota)) => look(cause, Look::Describe, &["resourcequota", quota]),
            (R::WriteRefused, None) => look(cause, Look::Describe, &[&edited]),
            (R::ContainerFailing | R::FailedPodBackoff | R::PodNotReady, _) => {
                let cause = look_at_pod(cause, Look::Logs, &[], &["--all-containers", "--tail=50"]);
                look_at_pod(cause, Look::Describe, &["pod"], &[])
            }
            (
                R::ImagePull
                | R::NodeNotReady
                | R::Unschedulable
                | R::NameTaken
                | R::InPlaceUpdate
                | R::PodTerminating
                | R::HotUpgrade,
                _,
            ) => look_at_pod(cause, Look::Describe, &["pod"], &[]),
            (R::RolledBack | R::Halted, _) => look(cause, Look::History, &[&edited]),
            (R::NodeDaemon, _) => look(cause, Look::Doctor, &[]),
            (R::ClaimCannotGrow | R::ClaimGrowing | R::ClaimLeaving, _) => match subject {
                "" => look(cause, Look::Get, &["pvc"]),
                claim => look(cause, Look::Describe, &["pvc", claim]),
            },
            _ => cause,
        }
    }

    /// Returns the commands that carry a remedy out, if it applies.
    fn commands(&self, remedy: Remedy, wait: &Wait, pods: &[Pod]) -> Vec<String> {
        let (edited, detail) =
            (self.edited.to_string(), wait.subjects.first().map_or("", |first| &first.detail));
        let run = |words: &[&str]| vec![self.kubectl(words)];
        // A command names one pod, since deleting them all at once would be an outage.
        let on_pod = |verb: &str, rest: &[&str]| {
            let command = |pod: &Pod| {
                self.api.flags.kubectl(&pod.meta.namespace, &[&[verb, "pod", &*pod.meta.name], rest].concat())
            };
            pods.iter().take(1).map(command).collect::<Vec<_>>()
        };
        match remedy {
            Remedy::EditWorkload => run(&["edit", &edited]),
            // A Deployment's pods belong to its ReplicaSets, and must be marked before they are orphaned.
            Remedy::OrphanNative if self.workload.kind.native().is_none() => {
                run(&["refit", "migrate", &format!("deployment/{}", self.workload.meta.name)])
            }
            Remedy::OrphanNative => run(&[
                "delete",
                &native_name(self.workload.kind, &self.workload.meta.name),
                "--cascade=orphan",
            ]),
            Remedy::EditQuota => {
                quota_in(detail).map(|quota| run(&["edit", "resourcequota", quota])).unwrap_or_default()
            }
            Remedy::RemoveAnnotation => {
                let annotation = Some(detail).filter(|key| refit_api::names::is_label_key(key));
                on_pod("annotate", &[&format!("{}-", annotation.unwrap_or(keys::UPDATE_STATE))])
            }
            Remedy::DeletePod => on_pod("delete", &[]),
            Remedy::Undo
                if self.can_undo
                    && (wait.reason == WaitReason::RolledBack || self.is_template_to_blame(pods)) =>
            {
                run(&["refit", "undo", &edited])
            }
            Remedy::Resume => run(&["refit", "resume", &edited]),
            Remedy::Retry => run(&["refit", "retry", &edited]),
            Remedy::Promote => run(&["refit", "promote", &edited]),
            Remedy::PromoteInFull => run(&["refit", "promote", &edited, "--full"]),
            Remedy::SetImage => {
                let container = pods
                    .first()
                    .and_then(|pod| pod.spec.containers.iter().find(|container| *container.image == *detail));
                let assignment =
                    format!("{}=IMAGE", container.map_or("CONTAINER", |container| &container.name));
                run(&["refit", "set", "image", &edited, &assignment])
            }
            Remedy::ReleaseHook => self.releases(wait, pods),
            Remedy::Undo | Remedy::RaiseBudget | Remedy::ReplacePods => Vec::new(),
        }
    }

    /// Going back helps only if the pods in trouble have the newest template.
    fn is_template_to_blame(&self, pods: &[Pod]) -> bool {
        pods.iter().any(|pod| self.workload.revision_of(pod) == self.workload.update_revision())
    }

    fn kubectl(&self, words: &[&str]) -> String {
        self.api.flags.kubectl(&self.workload.meta.namespace, words)
    }

    fn releases(&self, wait: &Wait, pods: &[Pod]) -> Vec<String> {
        let lifecycle = self.workload.lifecycle();
        let hook = match wait.reason {
            WaitReason::PreDeleteHook => lifecycle.pre_delete,
            WaitReason::InPlaceUpdateHook => lifecycle.in_place_update,
            _ => lifecycle.pre_normal,
        };
        let command = |pod: &Pod| {
            let subject = wait.subjects.iter().find(|subject| subject.name == pod.meta.name)?;
            let words = release(hook.as_ref()?, &subject.detail, pod)?;
            Some(self.kubectl(&words.iter().map(String::as_str).collect::<Vec<_>>()))
        };
        pods.iter().filter_map(command).collect()
    }

    async fn budget(&self, cause: WaitCause, name: &str, pods: &[Pod]) -> WaitCause {
        // A SidecarSet has no namespace, and the budget is in that of the pod.
        let (api, namespace) =
            (self.api, pods.first().map_or(&self.workload.meta.namespace, |pod| &pod.meta.namespace));
        let unread = |cause: WaitCause| cause.advise(WaitReason::PodUnavailableBudget.advice(), |_| None);
        if name.is_empty() {
            return unread(cause).look(api, namespace, Look::Get, &["podunavailablebudgets"]);
        }
        let kind = ReportedKind::Budget;
        let found = api.get(&kind.resource().object_path(namespace, name)).await;
        let Ok(budget) = found.and_then(|json| ReportedObject::new(kind, json)) else {
            return unread(cause).look(api, namespace, Look::Describe, &["podunavailablebudget", name]);
        };
        let [total, available, needed] = ["totalReplicas", "currentAvailable", "desiredAvailable"]
            .map(|counter| number(&budget.json["status"][counter], ""));
        let advice = format!(
            "Budget {name} needs {needed} of {total} pods available, and has {available}. \
             Bring back those that are down, or allow one more:"
        );
        cause.advise(&advice, |_| Some(one_more_disruption(api, &budget)))
    }
}

/// Returns the ResourceQuota that a refusal names. The API server gives the name only in its message.
fn quota_in(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("exceeded quota: ").or(message.split_once("failed quota: "))?;
    rest.split([',', ':']).next().filter(|name| refit_api::names::is_dns_subdomain(name))
}

/// Returns kubectl's arguments for what the hook's controller would do: remove the handler from the pod, or add it.
/// The status may trail the pod, so there is no command for a pod that has been released already.
fn release(hook: &Hook, handler: &str, pod: &Pod) -> Option<Vec<String>> {
    let label = hook.labels_handler.get(handler);
    let has_it = label.map_or(pod.meta.has_finalizer(handler), |it| pod.meta.labels.get(handler) == Some(it));
    let is_held = match pod.state? {
        LifecycleState::PreparingUpdate | LifecycleState::PreparingDelete => has_it,
        LifecycleState::Updated | LifecycleState::PreparingNormal => !has_it,
        _ => false,
    };
    if !is_held {
        return None;
    }
    let (verb, arguments) = if let Some(value) = label {
        match has_it {
            true => ("label", vec![format!("{handler}-")]),
            false => ("label", vec![format!("{handler}={value}"), "--overwrite".into()]),
        }
    } else {
        hook.finalizers_handler.iter().find(|own| *own == handler)?;
        let key = if has_it { "$deleteFromPrimitiveList/finalizers" } else { "finalizers" };
        ("patch", vec!["-p".into(), json!({"metadata": {key: [handler]}}).to_string()])
    };
    Some([verb, "pod", &pod.meta.name].map(String::from).into_iter().chain(arguments).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::members::decode;

    #[test]
    fn a_handler_is_taken_off_or_put_on_only_a_pod_that_still_waits_for_that() {
        let hook = json!({"labelsHandler": {"hold": "yes"}, "finalizersHandler": ["a.b/c"]});
        let hook = serde_json::from_value(hook).unwrap();
        let command = |handler, state, has_handlers: bool| {
            let mut metadata = json!({"name": "p", "labels": {refit_api::keys::LIFECYCLE_STATE: state}});
            if has_handlers {
                (metadata["labels"]["hold"], metadata["finalizers"]) = (json!("yes"), json!(["a.b/c"]));
            }
            let pod = decode(&json!({"metadata": metadata})).unwrap();
            release(&hook, handler, &pod).map(|words| words.join(" "))
        };
        assert_eq!(command("hold", "PreparingUpdate", true).unwrap(), "label pod p hold-");
        assert_eq!(command("hold", "Updated", false).unwrap(), "label pod p hold=yes --overwrite");
        assert!(
            command("a.b/c", "PreparingDelete", true)
                .unwrap()
                .contains("$deleteFromPrimitiveList/finalizers")
        );
        assert_eq!(command("other", "PreparingUpdate", true), None);
        for (state, has_handlers) in
            [("PreparingUpdate", false), ("Updating", false), ("Updated", true), ("Normal", true)]
        {
            assert_eq!(command("hold", state, has_handlers), None, "{state}");
        }
    }
}
