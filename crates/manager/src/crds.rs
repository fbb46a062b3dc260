//! The installed CRDs, as the manager finds them at start-up.

use anyhow::{Context, Result};
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Client, ResourceExt};
use refit_api::CustomResourceDefinition as Crd;
use refit_api::json::items;
use refit_installation::cluster::stored_version;
use serde_json::{Value, json};

/// This annotation has the next manager restore a CRD. Helm would not, since it adopts a kept CRD without comparing it.
/// The value lists the versions that were served, with commas; `true` stands for all versions.
pub(crate) const UNINSTALLED: &str = "refit.dev/uninstalled";

/// Returns the API versions that a CRD serves, or none if it is absent. A CRD that an uninstall has left behind is
/// restored first.
///
/// The CRD itself is read, since discovery lags behind a CRD that has only just been installed.
pub(crate) async fn served_versions(
    client: &Client,
    name: &str,
    serve_all: Option<bool>,
) -> Result<Vec<String>> {
    let crds = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<Crd>(&()));
    loop {
        let crd = crds.get_opt(name).await.with_context(|| format!("cannot read the CRD {name}"))?;
        let Some(crd) = crd else { return Ok(Vec::new()) };
        let Some(mark) = crd.annotations().get(UNINSTALLED) else { return Ok(served_in(&crd.data["spec"])) };
        let own = refit_api::definitions().into_iter().find(|own| own.name_any() == name);
        let own = own.with_context(|| format!("{name} is not one of Refit's CRDs"))?;
        let patch = json!({
            "metadata": { "resourceVersion": crd.resource_version(), "annotations": { UNINSTALLED: null } },
            "spec": restored(own, &crd.data["spec"], mark, serve_all).spec,
        });
        match crds.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => tracing::info!("restored the CRD {name} after an uninstall"),
            // Another replica was first.
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => return Err(error).with_context(|| format!("cannot restore the CRD {name}")),
        }
    }
}

fn served_in(spec: &Value) -> Vec<String> {
    let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    served.filter_map(|version| version["name"].as_str()).map(str::to_owned).collect()
}

/// Returns `own`, with the versions that it leaves off served as `serve_all` says, or else as before the uninstall. A CRD
/// from a release of OpenKruise that lacked Refit's stored version keeps its own versions.
fn restored(mut own: Crd, installed: &Value, mark: &str, serve_all: Option<bool>) -> Crd {
    let is_listed = |name: &str| items(&installed["versions"]).iter().any(|version| version["name"] == name);
    if !is_listed(stored_version(&own)) && is_listed(&own.spec.versions[0].name) {
        own.spec.versions.truncate(1);
        own.spec.versions[0].storage = true;
        own.spec.conversion = None;
        return own;
    }
    // Only an installer that has written the spec again, as kubectl does, brings the conversion webhook back.
    let is_rewritten = installed["conversion"]["strategy"] == "Webhook";
    for version in &mut own.spec.versions {
        let is_wanted = match is_rewritten {
            true => served_in(installed).contains(&version.name),
            false => mark == "true" || mark.split(',').any(|name| name == version.name),
        };
        version.served |= serve_all.unwrap_or(is_wanted);
    }
    own
}

#[cfg(test)]
mod tests {
    use refit_api::Kind;
    use refit_api::cloneset::CloneSet;
    use refit_api::sidecarset::SidecarSet;

    use super::*;

    #[test]
    fn a_reinstall_does_not_move_a_kind_to_another_stored_version() {
        let installed = json!({"versions": [{"name": "v1alpha1", "served": true, "storage": true}]});
        let crd = restored(SidecarSet::definition(), &installed, "v1alpha1", Some(true));
        assert_eq!((stored_version(&crd), crd.spec.versions.len()), ("v1alpha1", 1));
        assert_eq!(crd.spec.conversion, None);
    }

    #[test]
    fn a_reinstall_serves_what_is_asked_for_or_else_what_was_served() {
        let (left, rewritten) =
            (json!({"conversion": {"strategy": "None"}}), json!(CloneSet::definition().spec));
        for (installed, mark, serve_all, expected) in [
            (&left, "v1alpha1", None, "v1alpha1"),
            (&left, "v1alpha1,v1beta1", None, "v1alpha1 v1beta1"),
            (&left, "true", None, "v1alpha1 v1beta1"),
            (&left, "true", Some(false), "v1alpha1"),
            (&left, "v1alpha1", Some(true), "v1alpha1 v1beta1"),
            (&rewritten, "v1alpha1,v1beta1", None, "v1alpha1"),
        ] {
            let crd = restored(CloneSet::definition(), installed, mark, serve_all);
            assert_eq!(served_in(&json!(crd.spec)).join(" "), expected, "{mark} {serve_all:?}");
        }
    }
}
