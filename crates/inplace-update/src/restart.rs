//! The part of an update that restarts containers so that they read their ConfigMaps and Secrets again.
//!
//! The kubelet rewrites a pod's configuration volumes only after it has synced the pod, which it does about once a
//! minute, and does not wait for that before it starts a container. A container that is simply stopped would thus
//! often start with the old files. A change to the pod's annotations makes the kubelet sync at once, so an update:
//!
//! 1. records its work, and puts a reason of its own into the `Ready` condition;
//! 2. waits until the kubelet has replaced that reason, which shows that it has seen the write;
//! 3. notes that time on the pod, which causes a second sync, and lets [`VOLUME_MARGIN_MS`] pass;
//! 4. lists the running containers in its baseline. The daemon stops exactly those, so none is stopped twice.

use std::collections::BTreeSet;

use refit_api::inplace::{Baseline, Hold, MetadataPatch, instance_text};
use refit_api::json::items;
use refit_api::{Time, WaitReason, go, keys, restart};
use refit_cache::Pod;
use refit_cache::pod::{ContainerStatus, Update};
use serde_json::Value;

use crate::change::injected_sidecars;
use crate::{Next, Pending, PodEdit, Work};

/// The two loops of the kubelet's volume manager each run every 100 ms.
const VOLUME_MARGIN_MS: i64 = 2000;
/// A node without a daemon may have a virtual kubelet, which need not ever rewrite a condition.
const VIRTUAL_KUBELET_SECONDS: i64 = 30;
const HOLD: &str = "restart";

impl Work {
    /// Adds a restart of the containers that the pod has from `template`. No later update takes it back.
    #[must_use]
    pub fn with_restart(mut self, pod: &Pod, template: &Value) -> Self {
        self.owed_restarts.extend(containers(pod, template));
        self.add_restarts(self.owed_restarts.clone());
        self
    }

    pub(crate) fn add_restarts(&mut self, containers: BTreeSet<String>) {
        self.restarting.extend(containers.iter().cloned());
        self.record.container_restarts.extend(containers);
    }

    /// The containers that only the node daemon can restart, because their image stays.
    pub fn left_to_daemon(&self) -> impl Iterator<Item = &String> {
        self.record.container_restarts.iter().filter(|name| !self.record.container_images.contains_key(*name))
    }
}

/// Whether the patch gives the pod another value for an annotation that means a restart.
pub(crate) fn is_triggered_by(patch: &MetadataPatch, pod: &Pod) -> bool {
    let mut annotations = patch.annotations.iter();
    annotations
        .any(|(key, value)| restart::is_trigger(key) && pod.meta.annotations.get(key) != value.as_deref())
}

/// The template's containers and native sidecars that the kubelet is sure to start again.
pub(crate) fn containers(pod: &Pod, template: &Value) -> BTreeSet<String> {
    let (spec, injected) = (&template["spec"], injected_sidecars(pod));
    let all = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
    all.filter(|container| !may_not_return(container))
        .filter_map(|container| container["name"].as_str().map(str::to_owned))
        .filter(|name| pod.node.is_some() && pod.container(name).is_some() && !injected.contains(name))
        .collect()
}

fn may_not_return(container: &Value) -> bool {
    container["restartPolicy"].as_str().is_some_and(|policy| policy != "Always")
}

/// Says why a restart in place would leave part of a pod with the old configuration, worded to follow "because".
pub(crate) fn obstacle(template: &Value) -> Option<String> {
    let spec = &template["spec"];
    let name = |container: &Value| container["name"].as_str().unwrap_or_default().to_owned();
    let mut run_once = items(&spec["initContainers"]).iter().filter(|it| it["restartPolicy"] != "Always");
    if let Some(init) = run_once.find(|init| reads_configuration(init, spec)) {
        return Some(format!(
            "init container {} reads a ConfigMap or Secret, and runs only in a new pod",
            name(init)
        ));
    }
    let container = items(&spec["containers"]).iter().find(|container| may_not_return(container))?;
    Some(format!("the restartPolicy of container {} may not start it again", name(container)))
}

fn reads_configuration(container: &Value, spec: &Value) -> bool {
    let has_any = |value: &Value, fields: [&str; 2]| fields.iter().any(|field| value[field].is_object());
    let holds_configuration = |volume: &&Value| {
        let mut sources = items(&volume["projected"]["sources"]).iter().chain([*volume]);
        sources.any(|source| has_any(source, ["configMap", "secret"]))
    };
    let is_mounted =
        |volume: &Value| items(&container["volumeMounts"]).iter().any(|it| it["name"] == volume["name"]);
    !items(&container["envFrom"]).is_empty()
        || items(&container["env"])
            .iter()
            .any(|it| has_any(&it["valueFrom"], ["configMapKeyRef", "secretKeyRef"]))
        || items(&spec["volumes"]).iter().filter(holds_configuration).any(is_mounted)
}

/// Takes a pod that lacks the `InPlaceUpdateReady` gate out of its Services by the other gate, or lets it back.
pub(crate) fn hold(pod: &Pod, edit: &mut PodEdit, is_held: bool) {
    if !pod.spec.has_in_place_gate {
        edit.set_hold(pod, Hold::OF_HOOKS, HOLD, is_held);
    }
}

/// Returns the next step while the pod's volumes may still have the old files.
pub(crate) fn await_volumes(pod: &Pod, update: &Update, now: Time) -> Option<Next> {
    update.grace.as_ref().filter(|grace| !grace.container_restarts.is_empty())?;
    let baseline = update.baseline.as_ref()?;
    let wait = |until| {
        let pending = Pending::new(WaitReason::InPlaceUpdate, "refreshing its volumes");
        Next::Wait(Pending { until, ..pending })
    };
    if let Some(synced) = baseline.synced_ms {
        let end = Time::from_millis(synced).plus_millis(VOLUME_MARGIN_MS);
        return (end > now).then(|| wait(Some(end)));
    }
    let started = Time::from_millis(baseline.started_ms);
    let limit = (!pod.has_daemon_report).then(|| started.plus_seconds(VIRTUAL_KUBELET_SECONDS));
    if pod.is_restart_unseen && limit.is_none_or(|limit| limit > now) {
        return Some(wait(limit));
    }
    let mut edit = PodEdit::default();
    let synced = Baseline { synced_ms: Some(now.millis()), ..baseline.clone() };
    edit.annotate(keys::UPDATE_BASELINE, Some(go::json(&synced)));
    Some(Next::Write(vec![edit.into_write(pod, now)]))
}

/// Asks the daemon to stop the container. One that does not run gets the new configuration when it next starts.
pub(crate) fn order(pod: &Pod, name: &str, baseline: &mut Baseline) {
    let running = pod.status_of(name).filter(|status| status.running_since.is_some());
    baseline.restarts.extend(running.and_then(instance).map(|instance| (name.to_owned(), instance)));
}

fn instance(status: &ContainerStatus) -> Option<String> {
    status.instance.map(instance_text)
}

/// Whether the update has asked for a stop of this container, and the kubelet has not replaced the container since.
pub(crate) fn is_awaited(pod: &Pod, update: &Update, name: &str) -> bool {
    let ordered = update.baseline.as_ref().and_then(|baseline| baseline.restarts.get(name));
    ordered.is_some_and(|ordered| pod.status_of(name).and_then(instance).as_ref() == Some(ordered))
}

pub(crate) fn check(pod: &Pod, update: &Update) -> Result<(), Pending> {
    let mut ordered = update.baseline.iter().flat_map(|baseline| baseline.restarts.keys());
    let Some(name) = ordered.find(|name| is_awaited(pod, update, name)) else { return Ok(()) };
    Err(match pod.status_of(name).and_then(|status| status.running_since) {
        Some(_) => {
            let node = pod.node.as_deref().unwrap_or_default();
            Pending::new(WaitReason::NodeDaemon, format!("container {name} on node {node}"))
        }
        None => Pending::new(WaitReason::InPlaceUpdate, format!("container {name}")),
    })
}
