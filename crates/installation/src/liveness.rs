//! The pods that OpenKruise's enhanced liveness probe has left without a liveness probe.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use refit_api::podprobe::REMOVED_LIVENESS;
use refit_api::text::listed;

use crate::cluster::InstalledCluster;

const NAMED: usize = 50;

/// Returns a warning that names such pods, if there are any. They are no reason to stop a takeover, since nothing
/// probes them under OpenKruise either.
pub async fn find(cluster: &InstalledCluster) -> Result<Option<String>> {
    let (api, mut names) = (Api::<Pod>::all(cluster.client.clone()), Vec::new());
    let mut page = ListParams::default().fields("status.phase!=Failed,status.phase!=Succeeded").limit(500);
    loop {
        let list = api.list_metadata(&page).await?;
        let unprobed = list.iter().filter(|pod| pod.annotations().contains_key(REMOVED_LIVENESS));
        names.extend(
            unprobed.map(|pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())),
        );
        match list.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => break,
        }
    }
    let text = "OpenKruise has removed the liveness probes of these pods, which get them back when they are recreated";
    Ok((!names.is_empty()).then(|| format!("{text}: {}", listed(names, NAMED))))
}
