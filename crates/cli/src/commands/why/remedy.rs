//! What to do about each reason to wait.

use refit_api::podunavailablebudget::PodUnavailableBudget;
use refit_api::{Hook, keys};
use refit_cache::{Pod, Resource};
use refit_runtime::{Wait, WaitReason};
use serde_json::json;

use crate::api::{Api, number};
use crate::workload::{Workload, native_name};

pub(super) struct Adviser<'a> {
    pub(super) api: &'a Api,
    pub(super) workload: &'a Workload,
    /// The workload itself, or the UnitedDeployment that would overwrite an edit to it.
    pub(super) edited: &'a Workload,
    pub(super) can_undo: bool,
}

/// A sentence, and commands.
type Remedy = (String, Vec<String>);

impl Adviser<'_> {
    /// `pods` are those of the wait's subjects that exist.
    pub(super) async fn advise(&self, wait: &Wait, pods: &[Pod]) -> Remedy {
        use WaitReason as R;
        let (edited, lifecycle) = (self.edited.to_string(), self.workload.lifecycle());
        let (subject, detail) =
            wait.named.first().map_or(("", ""), |(subject, detail)| (&**subject, &**detail));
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
        let (advice, commands) = match wait.reason {
            R::InvalidSpec => {
                ("Repair the field; nothing is done until then.", vec![run(&["edit", &edited])])
            }
            R::NativeOwner => {
                let native = native_name(self.workload.kind, &self.workload.meta.name);
                (
                    "Have it let go of them; no pod restarts.",
                    vec![run(&["delete", &native, "--cascade=orphan"])],
                )
            }
            R::WriteRefused => match quota_in(detail) {
                Some(quota) => {
                    let advice = format!("ResourceQuota {quota} leaves no room. Raise it, or ask for less.");
                    return (
                        advice,
                        ["edit", "describe"].map(|verb| self.kubectl(&[verb, "resourcequota", quota])).into(),
                    );
                }
                None => ("The write is tried again until it is accepted.", vec![run(&["describe", &edited])]),
            },
            R::NameTaken => ("Delete the other pod, if nothing needs it.", vec![describe]),
            R::UnreadableUpdateState => {
                let annotation = Some(own_part(detail)).filter(|key| refit_api::names::is_label_key(key));
                let removal = format!("{}-", annotation.unwrap_or(keys::UPDATE_STATE));
                (
                    "Remove the annotation, or replace the pod.",
                    vec![on_pod(&["annotate", "pod"], &[&removal]), delete],
                )
            }
            R::InPlaceNotPossible => ("Revert the change, or replace the pods yourself.", vec![undo, delete]),
            R::OnDelete | R::NotUpdate | R::NotUpgradable => {
                ("Replace the pods when it suits you.", vec![delete])
            }
            R::Paused => ("", vec![run(&["refit", "resume", &edited])]),
            R::ImagePull => {
                let container = pods.first().and_then(|pod| {
                    pod.spec.containers.iter().find(|container| *container.image == *own_part(detail))
                });
                let assignment =
                    format!("{}=IMAGE", container.map_or("CONTAINER", |container| &container.name));
                let set_image = run(&["refit", "set", "image", &edited, &assignment]);
                ("Check the image's name and the pull secrets.", vec![undo_if_to_blame, set_image, describe])
            }
            R::NodeNotReady => (
                "The new revision may be the cause. Go back, or repair or delete the node.",
                vec![undo_if_to_blame, describe],
            ),
            R::Unschedulable => {
                ("Make room on a node, or relax what the pod asks for.", vec![undo_if_to_blame, describe])
            }
            R::ContainerFailing | R::FailedPodBackoff | R::PodNotReady => (
                "If this lasts, the pod's log and events say why.",
                vec![undo_if_to_blame, on_pod(&["logs"], &["--all-containers", "--tail=50"]), describe],
            ),
            R::ResizePending => ("Free cpu or memory on the node, or let the pod move.", vec![delete]),
            R::NodeDaemon => ("The node daemon must run on the pod's node.", vec![run(&["refit", "doctor"])]),
            R::PodUnavailableBudget => {
                return self.budget(own_part(detail).trim_start_matches("budget ")).await;
            }
            R::PreDeleteHook => return self.hook(&lifecycle.pre_delete, wait, pods),
            R::InPlaceUpdateHook => return self.hook(&lifecycle.in_place_update, wait, pods),
            R::PreNormalHook => return self.hook(&lifecycle.pre_normal, wait, pods),
            R::ClaimCannotGrow | R::ClaimGrowing | R::ClaimLeaving => {
                ("The claim's events say more.", vec![run(&["describe", "pvc", subject])])
            }
            R::InPlaceUpdate | R::PodTerminating | R::HotUpgrade => {
                ("This passes by itself. If it lasts, the pod's events say why.", vec![describe])
            }
            R::GracePeriod | R::MinReadySeconds => ("This passes by itself.", vec![]),
            _ => ("", vec![]),
        };
        (advice.into(), commands.into_iter().flatten().collect())
    }

    fn kubectl(&self, words: &[&str]) -> String {
        self.api.flags.kubectl(&self.workload.meta.namespace, words)
    }

    fn hook(&self, hook: &Option<Hook>, wait: &Wait, pods: &[Pod]) -> Remedy {
        let command = |pod: &Pod| {
            let (_, detail) = wait.named.iter().find(|(name, _)| *name == pod.meta.name)?;
            let words = release(hook.as_ref()?, own_part(detail), pod)?;
            Some(self.kubectl(&words.iter().map(String::as_str).collect::<Vec<_>>()))
        };
        let advice = "The controller behind the hook has not answered. To go on without it:";
        (advice.into(), pods.iter().filter_map(command).collect())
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

/// A DaemonSet puts the node in front of each detail.
fn own_part(detail: &str) -> &str {
    detail.strip_prefix("node ").and_then(|rest| rest.split_once(": ")).map_or(detail, |(_, own)| own)
}

fn quota_in(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("exceeded quota: ").or(message.split_once("failed quota: "))?;
    rest.split([',', ':']).next().filter(|name| refit_api::names::is_dns_subdomain(name))
}

/// kubectl's arguments for what the hook's controller would do: take the handler off the pod, or put it on.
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
            release(&hook, own_part(handler), &pod).map(|words| words.join(" "))
        };
        let held = json!({"name": "p", "labels": {"hold": "yes"}, "finalizers": ["a.b/c"]});
        assert_eq!(command("node n1: hold", held.clone()).unwrap(), "label pod p hold-");
        assert_eq!(command("hold", json!({"name": "p"})).unwrap(), "label pod p hold=yes --overwrite");
        assert!(command("a.b/c", held.clone()).unwrap().contains("$deleteFromPrimitiveList/finalizers"));
        assert_eq!(command("other", held), None);
    }
}
