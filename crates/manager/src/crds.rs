//! The installed CRDs, as the manager finds them at start-up.

use anyhow::{Context, Result};
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Client, ResourceExt};
use refit_api::CustomResourceDefinition as Crd;
use serde_json::json;

use crate::hooks::UNINSTALLED;

/// None if the CRD is absent. One that an uninstall has left behind first becomes `definition` again.
///
/// Reads the CRD itself, since discovery lags behind one that has only just been installed.
pub(crate) async fn served_versions(
    client: &Client,
    name: &str,
    definition: fn() -> Crd,
) -> Result<Vec<String>> {
    let crds = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<Crd>(&()));
    loop {
        let crd = crds.get_opt(name).await.with_context(|| format!("cannot read the CRD {name}"))?;
        let Some(crd) = crd else { return Ok(Vec::new()) };
        if !crd.annotations().contains_key(UNINSTALLED) {
            let versions = crd.data["spec"]["versions"].as_array().into_iter().flatten();
            let served = versions.filter(|version| version["served"] == true);
            return Ok(served.filter_map(|version| version["name"].as_str()).map(str::to_owned).collect());
        }
        let patch = json!({
            "metadata": { "resourceVersion": crd.resource_version(), "annotations": { UNINSTALLED: null } },
            "spec": definition().spec,
        });
        match crds.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => tracing::info!("restored the CRD {name} after an uninstall"),
            // Another replica was first.
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => return Err(error).with_context(|| format!("cannot restore the CRD {name}")),
        }
    }
}
