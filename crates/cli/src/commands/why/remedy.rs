//! Says what the user can do about each reason to wait.

use refit_api::podunavailablebudget::PodUnavailableBudget;
use refit_api::{Hook, Wait, WaitReason, keys};
use refit_cache::{Pod, Resource};
use serde_json::json;

use crate::api::{ApiClient, number};
use crate::workload::{WorkloadObject, native_name};

/// Suggests commands for one workload's waits.
pub(super) struct Adviser<'a> {
    pub(super) api: &'a ApiClient,
    pub(super) workload: &'a WorkloadObject,
    /// The workload itself, or the UnitedDeployment that would overwrite an edit to it.
    pub(super) edited: &'a WorkloadObject,
    pub(super) can_undo: bool,
}

/// A sentence of advice, and the commands that follow it.
type Remedy = (String, Vec<String>);

impl Adviser<'_> {
    /// Returns the remedy for a wait, which may have no subjects. `pods` are those of its subjects that exist.
    pub(super) async fn advise(&self, wait: &Wait, pods: &[Pod]) -> Remedy {
        use WaitReason as R;
        let (edited, lifecycle) = (self.edited.to_string(), self.workload.lifecycle());
        let (subject, detail) = wait.subjects.first().map_or(("", ""), |first| (&first.name, &first.detail));
        let on_pod = |verb: &[&str], rest: &[&str]| {
            let pod = &pods.first()?.meta;
            Some(self.api.flags.kubectl(&pod.namespace, &[verb, &[&*pod.name], rest].concat()))
        };
        let (describe, delete) = (on_pod(&["describe", "pod"], &[]), on_pod(&["delete", "pod"], &[]));
        let run = |words: &[&str]| Some(self.kubectl(words));
        // Going back helps only if the pods in trouble have the newest template.
        let is_newest = |pod: &Pod| self.workload.revision_of(pod) == self.workload.update_revision();
        let undo = run(&["refit", "undo", &edited]).filter(|_| self.can_undo);
        let undo_if_to_blame = undo.clone().filter(|_| pods.iter().any(is_newest));
        let commands = match wait.reason {
            R::InvalidSpec => vec![run(&["edit", &edited])],
            R::NativeOwner => {
                let native = native_name(self.workload.kind, &self.workload.meta.name);
                vec![run(&["delete", &native, "--cascade=orphan"])]
            }
            R::WriteRefused => match quota_in(detail) {
                Some(quota) => {
                    let advice = format!("ResourceQuota {quota} leaves no room. Raise it, or ask for less.");
                    return (
                        advice,
                        ["edit", "describe"].map(|verb| self.kubectl(&[verb, "resourcequota", quota])).into(),
                    );
                }
                None => vec![run(&["describe", &edited])],
            },
            R::UnreadableUpdateState => {
                let annotation = Some(detail).filter(|key| refit_api::names::is_label_key(key));
                let removal = format!("{}-", annotation.unwrap_or(keys::UPDATE_STATE));
                vec![on_pod(&["annotate", "pod"], &[&removal]), delete]
            }
            R::InPlaceNotPossible => vec![undo, delete],
            R::OnDelete | R::NotUpdate | R::NotUpgradable | R::ResizePending => vec![delete],
            R::Paused => vec![run(&["refit", "resume", &edited])],
            R::ImagePull => {
                let container = pods
                    .first()
                    .and_then(|pod| pod.spec.containers.iter().find(|container| *container.image == *detail));
                let assignment =
                    format!("{}=IMAGE", container.map_or("CONTAINER", |container| &container.name));
                vec![undo_if_to_blame, run(&["refit", "set", "image", &edited, &assignment]), describe]
            }
            R::NodeNotReady | R::Unschedulable => vec![undo_if_to_blame, describe],
            R::ContainerFailing | R::FailedPodBackoff | R::PodNotReady => {
                vec![undo_if_to_blame, on_pod(&["logs"], &["--all-containers", "--tail=50"]), describe]
            }
            R::NodeDaemon => vec![run(&["refit", "doctor"])],
            R::PodUnavailableBudget if detail.is_empty() => vec![run(&["get", "podunavailablebudgets"])],
            R::PodUnavailableBudget => return self.budget(detail).await,
            // Without the pods and handlers, there is no command to release them.
            R::PreDeleteHook | R::InPlaceUpdateHook | R::PreNormalHook if wait.subjects.is_empty() => {
                let advice = "The controller behind the hook has not answered.";
                return (advice.into(), vec![self.kubectl(&["refit", "status", &edited])]);
            }
            R::PreDeleteHook => self.hook(&lifecycle.pre_delete, wait, pods),
            R::InPlaceUpdateHook => self.hook(&lifecycle.in_place_update, wait, pods),
            R::PreNormalHook => self.hook(&lifecycle.pre_normal, wait, pods),
            R::ClaimCannotGrow | R::ClaimGrowing | R::ClaimLeaving => {
                vec![if subject.is_empty() {
                    run(&["get", "pvc"])
                } else {
                    run(&["describe", "pvc", subject])
                }]
            }
            R::NameTaken | R::InPlaceUpdate | R::PodTerminating | R::HotUpgrade => vec![describe],
            // Every reason has its advice, but not every one has a command.
            _ => Vec::new(),
        };
        (wait.reason.advice().into(), commands.into_iter().flatten().collect())
    }

    fn kubectl(&self, words: &[&str]) -> String {
        self.api.flags.kubectl(&self.workload.meta.namespace, words)
    }

    fn hook(&self, hook: &Option<Hook>, wait: &Wait, pods: &[Pod]) -> Vec<Option<String>> {
        let command = |pod: &Pod| {
            let subject = wait.subjects.iter().find(|subject| subject.name == pod.meta.name)?;
            let words = release(hook.as_ref()?, &subject.detail, pod)?;
            Some(self.kubectl(&words.iter().map(String::as_str).collect::<Vec<_>>()))
        };
        pods.iter().map(command).collect()
    }

    async fn budget(&self, name: &str) -> Remedy {
        let path = Resource::of::<PodUnavailableBudget>().object_path(&self.workload.meta.namespace, name);
        let Ok(budget) = self.api.get(&path).await else {
            return (String::new(), vec![self.kubectl(&["describe", "podunavailablebudget", name])]);
        };
        let [total, available, needed] = ["totalReplicas", "currentAvailable", "desiredAvailable"]
            .map(|counter| number(&budget["status"][counter], ""));
        let advice = format!(
            "Budget {name} needs {needed} of {total} pods available, and has {available}. \
             Bring back those that are down, or allow one more:"
        );
        let patch = json!({"spec": {"minAvailable": null, "maxUnavailable": (total - available).max(0) + 1}});
        (
            advice,
            vec![self.kubectl(&[
                "patch",
                "podunavailablebudget",
                name,
                "--type=merge",
                "-p",
                &patch.to_string(),
            ])],
        )
    }
}

/// Returns the ResourceQuota that a refusal names. The API server gives the name only in its message.
fn quota_in(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("exceeded quota: ").or(message.split_once("failed quota: "))?;
    rest.split([',', ':']).next().filter(|name| refit_api::names::is_dns_subdomain(name))
}

/// Returns kubectl's arguments for what the hook's controller would do: remove the handler from the pod, or add it.
fn release(hook: &Hook, handler: &str, pod: &Pod) -> Option<Vec<String>> {
    let (verb, arguments) = if let Some(value) = hook.labels_handler.get(handler) {
        match pod.meta.labels.get(handler) == Some(value) {
            true => ("label", vec![format!("{handler}-")]),
            false => ("label", vec![format!("{handler}={value}"), "--overwrite".into()]),
        }
    } else {
        hook.finalizers_handler.iter().find(|own| *own == handler)?;
        let key = if pod.meta.has_finalizer(handler) {
            "$deleteFromPrimitiveList/finalizers"
        } else {
            "finalizers"
        };
        ("patch", vec!["-p".into(), json!({"metadata": {key: [handler]}}).to_string()])
    };
    Some([verb, "pod", &pod.meta.name].map(String::from).into_iter().chain(arguments).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::members::decode;

    #[test]
    fn a_handler_is_taken_off_a_pod_that_has_it_and_put_on_one_that_lacks_it() {
        let hook = json!({"labelsHandler": {"hold": "yes"}, "finalizersHandler": ["a.b/c"]});
        let hook = serde_json::from_value(hook).unwrap();
        let command = |handler, metadata| {
            let pod = decode(&json!({"metadata": metadata})).unwrap();
            release(&hook, handler, &pod).map(|words| words.join(" "))
        };
        let held = json!({"name": "p", "labels": {"hold": "yes"}, "finalizers": ["a.b/c"]});
        assert_eq!(command("hold", held.clone()).unwrap(), "label pod p hold-");
        assert_eq!(command("hold", json!({"name": "p"})).unwrap(), "label pod p hold=yes --overwrite");
        assert!(command("a.b/c", held.clone()).unwrap().contains("$deleteFromPrimitiveList/finalizers"));
        assert_eq!(command("other", held), None);
    }
}
