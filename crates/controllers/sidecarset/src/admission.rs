//! Validates a SidecarSet where that takes other objects, or the code that injects sidecars.

pub(crate) mod allow_list;
pub(crate) mod conflicts;
pub(crate) mod pods;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use refit_api::sidecarset::{Content, Sidecar, SidecarSet};
use refit_api::{FieldError, Findings, Gate, names};
use refit_cache::{Resource, View, transport};
use refit_runtime::Context;
use refit_webhook::{Checks, Request, check_templates};
use serde_json::{Value, json};

use crate::admission::pods::missing_revision_message;
use crate::history::SetHistory;
use crate::inject::resources;
use crate::snapshot::SidecarSetObject;
use crate::stores::SidecarStores;
use crate::volumes::{self, PodVolumeUse};

pub(crate) struct SetChecks {
    pub(crate) context: Context,
    pub(crate) stores: Arc<SidecarStores>,
}

impl Checks for SetChecks {
    async fn validate(&self, request: &Request) -> Result<Findings> {
        let new = SidecarSetObject::decode(&request.object.to_string())?;
        let old =
            request.old_object.as_ref().map(|old| SidecarSetObject::decode(&old.to_string())).transpose()?;
        let old = old.as_ref().and_then(|old| Some((old, &**old.spec.as_ref().ok()?)));
        let Ok(spec) = new.spec.as_deref() else { return Ok(Findings::default()) };
        if old.is_some_and(|(old, was)| was == spec && old.meta.labels == new.meta.labels) {
            return Ok(Findings::default());
        }
        self.stores
            .catch_up(|other| other.canary_of.is_some() || conflicts::may_share_a_pod(spec, other))
            .await?;
        let mut findings = self.examine(&new, spec).await?;
        // Errors that the stored set already has are let through, so that it can be repaired one field at a time.
        if let Some((old, was)) = old.filter(|_| !findings.errors.is_empty()) {
            let known = self.examine(old, was).await?.errors;
            findings.errors.retain(|error| !known.contains(error));
        }
        if old.is_none_or(|(_, was)| was.content.data != spec.content.data) {
            let Findings { errors, warnings } = self.validate_as_pod(&spec.content).await?;
            findings.errors.extend(errors);
            findings.warnings.extend(warnings);
        }
        Ok(findings)
    }

    async fn prepare(&self, request: &Request) -> Result<()> {
        if ["/spec", "/metadata/annotations"].iter().any(|part| request.changes(part)) {
            self.stores.expect(SidecarSetObject::decode(&request.object.to_string())?);
        }
        Ok(())
    }
}

impl SetChecks {
    async fn examine(&self, set: &SidecarSetObject, spec: &SidecarSet) -> Result<Findings> {
        let mut findings = Findings::default();
        for (path, sidecar) in spec.content.with_paths() {
            if let Some(policy) = &sidecar.resources {
                resources::check(&format!("{path}.resourcesPolicy"), policy, &mut findings);
            }
        }
        if let Some(pin) = &spec.pin {
            let revisions = self.stores.revisions_with_pin(set, spec).await?;
            if SetHistory::new(set, spec, &revisions).find(&pin.target).is_none() {
                let message = format!("after this write, {}", missing_revision_message(&pin.target));
                findings.error("spec.injectionStrategy.revision", message);
            }
        }
        if !spec.content.annotations.is_empty() {
            let path =
                Resource::CONFIG_MAPS.object_path(&self.context.settings.namespace, allow_list::CONFIG_MAP);
            let config_map = transport::get_if_exists(&self.context.client, &path).await?;
            let config_map =
                config_map.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default();
            let is_open = self.context.gates.is_on(Gate::SidecarSetPatchPodMetadataDefaultsAllowed);
            allow_list::check(&config_map, &set.meta.labels, &spec.content, is_open, &mut findings)?;
        }
        if let Some(base) = spec.canary_of.as_ref().filter(|base| names::is_dns_subdomain(base)) {
            self.stores.read_set(base).await?;
        }
        conflicts::check(&set.meta.name, spec, &self.stores.index(), &mut findings);
        Ok(findings)
    }

    /// Has the API server validate the set's containers and volumes as parts of a pod.
    async fn validate_as_pod(&self, content: &Content) -> Result<Findings> {
        const POD_SPEC: &str = "spec.template.spec";
        let mut findings = Findings::default();
        let pod = stand_in_pod(content, &mut findings);
        let (client, namespace) = (&self.context.client, &self.context.settings.namespace);
        let found = check_templates(client, namespace, &json!({"template": {"spec": pod}})).await?;
        let reroot = |text: &str| text.replace(POD_SPEC, "spec").replace("spec.template", "spec");
        findings.errors.extend(found.errors.iter().map(|it| FieldError::new(reroot(&it.path), &it.message)));
        findings.warnings.extend(found.warnings.iter().map(|warning| reroot(warning)));
        Ok(findings)
    }
}

/// Returns the spec of a pod that the set could be injected into, and warns of the volumes that it must bring.
pub(crate) fn stand_in_pod(content: &Content, findings: &mut Findings) -> Value {
    let list = |sidecars: &[Sidecar]| sidecars.iter().map(|it| it.container.to_value()).collect::<Vec<_>>();
    let mut containers = list(&content.containers);
    containers.push(json!({"name": "refit-stand-in", "image": "stand-in"}));
    let mut all: Vec<_> = content.volumes.iter().map(|(_, volume)| volume.to_value()).collect();
    let mut added = BTreeSet::new();
    for PodVolumeUse { path, volume, .. } in volumes::left_to_the_pod(content) {
        // A name that no volume can have gets no stand-in, so that the API server refuses the mount.
        if names::is_dns_label(&volume) && added.insert(volume.clone()) {
            findings.warn(path, format_args!("selected pods that have no volume {volume:?} are refused"));
            // A claim can be used both as a mount and as a device.
            all.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": "stand-in"}}));
        }
    }
    json!({"containers": containers, "initContainers": list(&content.init_containers), "volumes": all})
}
