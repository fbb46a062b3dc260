//! Turns the difference between two templates into the work for one pod.

use std::collections::BTreeSet;

use refit_api::inplace::{Grace, MetadataPatch, ResourceValues};
use refit_api::sidecarset::marks::{self, Stamp};
use refit_api::workloadspread::{PINNED, Pinned};
use refit_api::{Gate, Gates, InPlaceDifference, Quantity, Template, template};
use refit_cache::Pod;
use refit_cache::pod::Container;
use serde_json::Value;

use crate::{batch, restart};

/// A difference between two templates that can be applied without a new pod.
#[derive(Debug)]
pub struct TemplateChange {
    old: Value,
    new: Value,
    difference: InPlaceDifference,
    env_restarts: bool,
    restart_obstacle: Option<String>,
}

/// All that must be written to bring one pod to the new template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub(crate) record: Grace,
    pub(crate) restarting: BTreeSet<String>,
    /// The restarts that stay due if another update supersedes this one.
    pub(crate) owed_restarts: BTreeSet<String>,
}

impl Work {
    /// The containers that will restart.
    pub fn restarting(&self) -> &BTreeSet<String> {
        &self.restarting
    }

    /// Whether only metadata changes, so that the kubelet has nothing to do.
    pub fn is_instant(&self) -> bool {
        batch::containers_of(&self.record).is_empty()
    }
}

impl TemplateChange {
    /// Compares two templates. The error says which field cannot change in place, and names the feature gate that
    /// would allow it.
    pub fn between(old: &Template, new: &Template, gates: &Gates) -> Result<Self, String> {
        let (old, new) = (old.to_value(), new.to_value());
        let difference = template::in_place_difference(&old, &new, gates).map_err(|field| {
            let gate = template::gate_for_in_place(&old, &new, gates);
            let without = gate.map(|gate| format!(" without feature gate {gate}")).unwrap_or_default();
            format!("spec.template.{field} cannot change in place{without}")
        })?;
        Ok(TemplateChange {
            restart_obstacle: restart::obstacle(&new),
            old,
            new,
            difference,
            env_restarts: gates.is_on(Gate::InPlaceUpdateEnvFromMetadata),
        })
    }

    /// If the change means a restart that would miss part of the pod, says why, in words that follow "because".
    pub fn restart_obstacle(&self, pod: &Pod) -> Option<&str> {
        let is_triggered = || restart::is_triggered_by(&self.metadata_for(pod, &Grace::default()), pod);
        self.restart_obstacle.as_deref().filter(|_| pod.node.is_some() && is_triggered())
    }

    /// Returns the work for a pod that is labelled with the old template. Whatever an unfinished update has not
    /// written yet is included, with the new template's values.
    ///
    /// An image that no template of the workload has had is left alone unless the change replaces it, since a webhook
    /// may have rewritten it. Given a container's name and an image, `is_former_image` says whether a template had
    /// that image.
    pub fn work_for(&self, pod: &Pod, is_former_image: impl Fn(&str, &str) -> bool) -> Work {
        self.work_keeping_sizes(pod, is_former_image, |_, _, _| false)
    }

    /// Like [`TemplateChange::work_for`], but a value that an unfinished update never resized is left alone if
    /// `is_kept` says so. It is given the container, the section and the resource.
    pub fn work_keeping_sizes(
        &self,
        pod: &Pod,
        is_former_image: impl Fn(&str, &str) -> bool,
        is_kept: impl Fn(&Container, &str, &str) -> bool,
    ) -> Work {
        let unwritten = pod.update.as_deref().map(batch::unwritten).unwrap_or_default();
        let owed = pod.update.as_ref().map(|update| update.state.next_container_restarts.clone());
        let mut work = Work { owed_restarts: owed.unwrap_or_default(), ..Work::default() };
        let mut metadata = self.metadata_for(pod, &unwritten);
        work.add_restarts(work.owed_restarts.clone());
        if restart::is_triggered_by(&metadata, pod) {
            work.add_restarts(restart::containers(pod, &self.new));
        }
        let containers = self.containers_in(pod);
        for &(container, wanted) in &containers {
            let name = container.name.to_string();
            if let Some(image) = wanted["image"].as_str().filter(|image| *image != &*container.image)
                && !pinned(pod).has("image", &name)
                && (self.difference.images.contains(&name)
                    || unwritten.container_images.contains_key(&name)
                    || is_former_image(&name, &container.image))
            {
                work.record.container_images.insert(name.clone(), image.into());
                work.restarting.insert(name.clone());
            }
            let unwritten_resources = unwritten.container_resources.get(&name);
            let resources = self.resources_for(container, wanted, unwritten_resources, pinned(pod), &is_kept);
            if !resources.is_empty() {
                let mut changed = resources.values().flat_map(|values| values.keys());
                if changed.any(|changed| {
                    container.restarts_on_resize_of.iter().any(|resource| **resource == *changed)
                }) {
                    work.restarting.insert(name.clone());
                }
                work.record.container_resources.insert(name.clone(), resources);
            }
            let read =
                if self.env_restarts { read_by(container, &metadata) } else { MetadataPatch::default() };
            if read != MetadataPatch::default() {
                work.record.container_ref_metadata.insert(name.clone(), read);
                work.restarting.insert(name);
            }
        }
        for read in work.record.container_ref_metadata.values() {
            metadata.labels.retain(|key, _| !read.labels.contains_key(key));
            metadata.annotations.retain(|key, _| !read.annotations.contains_key(key));
        }
        work.record.update_env_from_metadata = !work.record.container_ref_metadata.is_empty();
        work.record.meta_data_patch = metadata;
        work
    }

    /// Pairs the pod's containers with the template's. Injected sidecars are left out, even a sidecar that has
    /// replaced the template's container of the same name.
    fn containers_in<'a>(&'a self, pod: &'a Pod) -> Vec<(&'a Container, &'a Value)> {
        let injected = injected_sidecars(pod);
        pod.spec
            .containers
            .iter()
            .filter(|found| !injected.iter().any(|name| *name == *found.name))
            .filter_map(|found| Some((found, container(&self.new, &found.name)?)))
            .collect()
    }

    fn metadata_for(&self, pod: &Pod, unwritten: &Grace) -> MetadataPatch {
        let mut earlier = unwritten.meta_data_patch.clone();
        unwritten.container_ref_metadata.values().for_each(|read| earlier.merge(read));
        let wanted = &self.new["metadata"];
        let value = |map: &str, key: &String| (key.clone(), wanted[map][key].as_str().map(str::to_owned));
        let labels =
            self.difference.labels.iter().chain(earlier.labels.keys()).map(|key| value("labels", key));
        let annotations = self.difference.annotations.iter().chain(earlier.annotations.keys());
        let finalizers =
            self.difference.finalizers.iter().chain(&earlier.finalizers).chain(&earlier.removed_finalizers);
        let is_wanted =
            |name: &String| wanted["finalizers"].as_array().is_some_and(|all| all.iter().any(|f| f == name));
        let (finalizers, removed_finalizers) = finalizers
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(|name| pod.meta.has_finalizer(name) != is_wanted(name))
            .cloned()
            .partition(is_wanted);
        MetadataPatch {
            labels: labels
                .filter(|(key, value)| {
                    pod.meta.labels.get(key) != value.as_deref() && !pinned(pod).has("labels", key)
                })
                .collect(),
            annotations: annotations
                .filter(|key| !pinned(pod).has("annotations", key))
                .map(|key| value("annotations", key))
                .collect(),
            finalizers,
            removed_finalizers,
        }
    }

    /// Only the values that differ between the templates are written, since the pod's other values may come from a
    /// LimitRange.
    fn resources_for(
        &self,
        found: &Container,
        wanted: &Value,
        unwritten: Option<&ResourceValues>,
        pinned: Pinned<'_>,
        is_kept: &impl Fn(&Container, &str, &str) -> bool,
    ) -> ResourceValues {
        let mut values = ResourceValues::new();
        let before = container(&self.old, &found.name).unwrap_or(&Value::Null);
        for (section, resource) in
            [("requests", "cpu"), ("requests", "memory"), ("limits", "cpu"), ("limits", "memory")]
        {
            let follows_limit =
                found.resources.get("requests", resource) == found.resources.get("limits", resource);
            let value = |container: &Value| {
                let of = |section: &str| Quantity::from_json(&container["resources"][section][resource]);
                // Kubernetes copies a limit to a missing request, and the QoS class depends on their equality.
                of(section).or_else(|| of("limits").filter(|_| follows_limit))
            };
            let recorded = unwritten.and_then(|values| values.get(section)?.get(resource));
            let is_unwritten = recorded.is_some();
            let was_never_resized = is_unwritten
                && recorded.and_then(|size| size.parse::<Quantity>().ok())
                    != found.resources.get(section, resource);
            if let Some(size) = value(wanted)
                && (is_unwritten || value(before) != Some(size))
                && found.resources.get(section, resource) != Some(size)
                && !pinned.has(&format!("{section}.{resource}"), &found.name)
                && !(was_never_resized && is_kept(found, section, resource))
            {
                values.entry(section.into()).or_default().insert(resource.into(), size.to_string());
            }
        }
        values
    }
}

pub(crate) fn injected_sidecars(pod: &Pod) -> Vec<String> {
    let stamps = Stamp::all(pod.meta.annotations.get(marks::HASH));
    stamps.into_values().filter_map(|stamp| stamp.sidecar_list).flatten().collect()
}

/// The fields that a WorkloadSpread's subset has set. They are left alone, since a new pod would not get the
/// template's values for them either.
fn pinned(pod: &Pod) -> Pinned<'_> {
    Pinned(pod.meta.annotations.get(PINNED).unwrap_or_default())
}

fn container<'a>(template: &'a Value, name: &str) -> Option<&'a Value> {
    template["spec"]["containers"].as_array()?.iter().find(|container| container["name"] == name)
}

/// The part of `patch` that `container` has in its environment.
fn read_by(container: &Container, patch: &MetadataPatch) -> MetadataPatch {
    let mut read = MetadataPatch::default();
    for variable in &container.env_from_metadata {
        let (from, to) = if variable.from_label {
            (&patch.labels, &mut read.labels)
        } else {
            (&patch.annotations, &mut read.annotations)
        };
        to.extend(from.get_key_value(&*variable.key).map(|(key, value)| (key.clone(), value.clone())));
    }
    read
}
