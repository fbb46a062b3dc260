//! Asks the real API server about the resizes of a preview, since its answer depends on the pod, its node and admission.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use refit_cache::{Name, Pod, View};
use refit_runtime::{Cause, Failure, Intent, Verb, Write};
use serde_json::Value;

use crate::api::{ApiClient, ErrorResponse};

const AT_ONCE: usize = 8;

/// The resizes of a preview. Pods that have the same node and sizes, and get the same patch, share one dry run.
#[derive(Default)]
pub(super) struct PlannedResizes(BTreeMap<String, SharedResize>);

struct SharedResize {
    path: String,
    patch: Value,
    pods: Vec<Name>,
}

/// What the API server has said to the resizes.
#[derive(Default)]
pub(super) struct ResizeAnswers {
    /// The refusals that no later attempt would escape, as the controller would get them.
    pub(super) lasting: Vec<Failure>,
    /// The first of the other refusals, such as by a quota, or because the user may not resize pods.
    pub(super) other: Option<String>,
}

impl PlannedResizes {
    /// Notes `write` if it is the controller's dry run of a resize.
    pub(super) fn note(&mut self, pod: &Pod, write: &Write) {
        let Verb::DryRun(verb) = &write.verb else { return };
        let Verb::Patch { subresource: Some("resize"), patch } = &**verb else { return };
        let sizes: Vec<_> = pod.spec.containers.iter().map(|container| &container.resources).collect();
        let resize = self.0.entry(format!("{:?} {sizes:?} {patch}", pod.node)).or_insert_with(|| {
            let path = Pod::RESOURCE.object_path(&pod.meta.namespace, &pod.meta.name);
            SharedResize { path: format!("{path}/resize?dryRun=All"), patch: patch.clone(), pods: Vec::new() }
        });
        resize.pods.push(pod.meta.name.clone());
    }

    pub(super) async fn ask(&self, api: &ApiClient) -> Result<ResizeAnswers> {
        let api = api.without_warnings();
        let ask = async |resize: &SharedResize| {
            match api.patch(&resize.path, "application/strategic-merge-patch+json", &resize.patch).await {
                Ok(_) => Ok(None),
                // The pod has gone since it was listed.
                Err(error) => {
                    error.downcast::<ErrorResponse>().map(|it| (it.code != 404).then_some(it.message))
                }
            }
        };
        let refusals: Vec<_> = stream::iter(self.0.values()).map(ask).buffered(AT_ONCE).try_collect().await?;
        let mut answers = ResizeAnswers::default();
        for (resize, message) in self.0.values().zip(refusals).filter_map(|(resize, it)| Some((resize, it?)))
        {
            if refit_inplace_update::lasting_resize_obstacle(&message).is_some() {
                let failure =
                    |pod: &Name| Failure::on_pod(Intent::UpdateInPlace, pod, Cause::Refused, &message);
                answers.lasting.extend(resize.pods.iter().map(failure));
            } else {
                answers.other.get_or_insert(message);
            }
        }
        Ok(answers)
    }
}
