//! Explains the pods that a SidecarSet selects but cannot bring up to date, which do not keep it from being ready.

use std::collections::{BTreeMap, BTreeSet};

use refit_api::{WaitReason, keys};
use refit_cache::Pod;

use super::{Remedy, WaitCause};
use crate::Session;
use crate::api::ApiClient;
use crate::kind::SupportedKind;
use crate::members::{decode, deployment_of};
use crate::workload::{WorkloadObject, native_name};

/// At most this many commands are suggested. Asking again gives the next ones.
const COMMANDS_SHOWN: usize = 10;
const PODS_IN_A_COMMAND: usize = 50;

pub(super) async fn causes(session: &Session, set: &WorkloadObject) -> Vec<WaitCause> {
    let mut causes = Vec::new();
    if let Some(absence) = set.condition("Injected", false) {
        let cause = WaitCause::new(set, "NotInjected", &set.describe_absence(&absence));
        causes.push(match set.condition("InForce", false) {
            Some(bypass) => {
                cause.advise(&format!("New pods would lack them too: {}.", bypass.message), |_| None)
            }
            None if absence.reason == "Exempt" => {
                cause.advise("Narrow the selector, so that it leaves them out.", |_| None)
            }
            None => {
                let commands = replacements(&session.api, &uninjected(session, set).await);
                let advice =
                    "Sidecars are added only when a pod is created. Replace these pods when it suits you.";
                cause.advise(advice, |remedy| {
                    if remedy == Remedy::ReplacePods { commands.clone() } else { Vec::new() }
                })
            }
        });
    }
    if let Some(drift) = set.drift() {
        causes.push(
            WaitCause::new(set, &drift.reason, &drift.message)
                .advise(WaitReason::NotUpgradable.advice(), |_| None),
        );
    }
    causes
}

/// Lists the selected pods that would get the sidecars if they were replaced, as far as the user may list pods.
async fn uninjected(session: &Session, set: &WorkloadObject) -> Vec<Pod> {
    let listed = set.selected_pods(&session.api).await.unwrap_or_default();
    let mut pods: Vec<Pod> = listed.iter().filter_map(|pod| decode(pod).ok()).collect();
    let exempt = ["kube-system", &session.manager.manager_namespace];
    // A pod may have the same sidecars from this set's canary.
    let has_sidecars =
        |pod: &Pod| set.containers().iter().any(|(name, _)| set.container_in(pod, name).is_some());
    pods.retain(|pod| {
        pod.is_active()
            && set.stamp_on(pod).is_none()
            && !has_sidecars(pod)
            && !exempt.contains(&&*pod.meta.namespace)
    });
    pods
}

/// Returns the commands that have the pods' workloads replace them within their limits, and that delete no PVC.
fn replacements(api: &ApiClient, pods: &[Pod]) -> Vec<String> {
    let (mut restarted, mut labelled) = (BTreeSet::new(), BTreeMap::<&str, Vec<&str>>::new());
    for pod in pods {
        let (namespace, Some(owner)) = (&*pod.meta.namespace, pod.meta.controller()) else { continue };
        let is_native = |kind: &SupportedKind| kind.native().is_some_and(|native| owner.is(&native));
        if let Some(deployment) = deployment_of(pod) {
            restarted.insert((namespace, format!("deployment/{deployment}")));
        } else if let Some(kind) = SupportedKind::ALL.into_iter().find(is_native) {
            restarted.insert((namespace, native_name(kind, &owner.name)));
        } else if owner.is(&SupportedKind::StatefulSet.resource())
            || (owner.is(&SupportedKind::CloneSet.resource()) && pod.claims.is_empty())
        {
            labelled.entry(namespace).or_default().push(&pod.meta.name);
        }
    }
    let label = format!("{}=true", keys::SPECIFIED_DELETE);
    let restarts =
        restarted.iter().map(|(namespace, name)| api.flags.kubectl(namespace, &["rollout", "restart", name]));
    let labels = labelled.iter().flat_map(|(namespace, names)| {
        let command =
            |names: &[&str]| api.flags.kubectl(namespace, &[&["label", "pod"], names, &[&label]].concat());
        names.chunks(PODS_IN_A_COMMAND).map(command).collect::<Vec<_>>()
    });
    restarts.chain(labels).take(COMMANDS_SHOWN).collect()
}
