//! Writes a new pod's probes into its annotations, for the provider of a virtual node to run.

use std::collections::BTreeSet;
use std::sync::Arc;

use refit_api::json::{items, set_metadata};
use refit_api::podprobe::{PodProbeMarker, SERVERLESS_MARKERS, SERVERLESS_PROBES};
use refit_runtime::Context;
use refit_webhook::pods::{Cover, PodHook, PodOperation, list_live};
use refit_webhook::{Verdict, Webhooks};
use serde_json::{Value, json};

use crate::plan::assign::PodAllowance;
use crate::snapshot::{Marker, in_force};

const PATH: &str = "/mutate-pod-probes";

pub(super) fn mount(context: &Context, webhooks: &mut Webhooks) -> PodHook {
    let context = context.clone();
    webhooks.mount([PATH], move |request| {
        let context = context.clone();
        async move {
            // The annotations are never updated, so a marker that the cache lacks would be missed for good.
            let markers = list_live::<PodProbeMarker>(&context, &request.namespace).await?;
            Ok(annotated(&request.object, markers).map_or(Verdict::Allow, Verdict::Mutate))
        }
    });
    // A probe may name an injected sidecar, so this hook is called after the hook that injects them.
    PodHook::new("mpod-probes.kb.io", PATH, PodOperation::Create).with_order(15)
}

pub(super) fn covers(namespace: &str, marker: &PodProbeMarker, _: PodOperation) -> Vec<Cover> {
    let has_condition = marker.probes.iter().any(|probe| probe.condition_type.is_some());
    Vec::from_iter(has_condition.then(|| Cover::namespace(namespace).labelled(marker.selector.clone())))
}

/// Returns the pod with its probes, or `None` if it has none.
pub(crate) fn annotated(pod: &Value, markers: Vec<Arc<Marker>>) -> Option<Value> {
    let sidecars = items(&pod["spec"]["initContainers"]).iter().filter(|it| it["restartPolicy"] == "Always");
    let containers: BTreeSet<_> = items(&pod["spec"]["containers"])
        .iter()
        .chain(sidecars)
        .filter_map(|it| it["name"].as_str())
        .collect();
    let (markers, mut allowance) = (in_force(markers), PodAllowance::default());
    let (mut listed, mut contributors) = (Vec::<Value>::new(), BTreeSet::new());
    for marker in &markers {
        let spec = marker
            .spec
            .iter()
            .filter(|it| it.selector.matches(|key| pod["metadata"]["labels"][key].as_str()));
        for probe in spec.flat_map(|spec| &spec.probes) {
            let Some(condition_type) = &probe.condition_type else { continue };
            let repeats = |earlier: &Value| {
                earlier["podConditionType"] == *condition_type
                    || (earlier["containerName"] == probe.container && earlier["name"] == probe.name)
            };
            if containers.contains(&*probe.container) && !listed.iter().any(repeats) && allowance.take(probe)
            {
                contributors.insert(&*marker.meta.name);
                listed.push(json!({
                    "name": probe.name,
                    "containerName": probe.container,
                    "probe": probe.probe,
                    "podConditionType": condition_type,
                }));
            }
        }
    }
    (!listed.is_empty()).then(|| {
        let mut pod = pod.clone();
        set_metadata(&mut pod, "annotations", SERVERLESS_PROBES, Value::from(listed).to_string());
        set_metadata(&mut pod, "annotations", SERVERLESS_MARKERS, Vec::from_iter(contributors).join(","));
        pod
    })
}
