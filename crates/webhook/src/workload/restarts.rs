//! Checks the annotations that restart a workload's containers.

use anyhow::Result;
use kube::Client;
use refit_api::restart::{self, ConfigSource, ON, REQUEST};
use refit_api::{Findings, Gate, Gates};
use serde_json::Value;

use crate::{Author, Request};

const RESTARTED_KINDS: [&str; 3] = ["CloneSet", "StatefulSet", "DaemonSet"];
/// The places where a workload has its annotations, and where a UnitedDeployment has those of its subsets' workloads.
const OWN: &str = "metadata";
const OF_SUBSETS: [&str; 2] =
    ["spec.template.cloneSetTemplate.metadata", "spec.template.advancedStatefulSetTemplate.metadata"];

/// Only values that the request adds or changes are checked, so that a stored object can always be repaired.
pub(super) async fn validate(client: &Client, gates: &Gates, request: &Request) -> Result<Findings> {
    let mut findings = Findings::default();
    for place in [OWN].into_iter().chain(OF_SUBSETS) {
        for key in [REQUEST, ON] {
            let before = request.old_object.as_ref().and_then(|old| annotation(old, place, key));
            let Some(value) = annotation(&request.object, place, key).filter(|it| Some(*it) != before) else {
                continue;
            };
            let path = format!("{place}.annotations[{key}]");
            if place == OWN && !RESTARTED_KINDS.iter().any(|kind| request.object["kind"] == *kind) {
                findings.error(
                    &path,
                    "works only on a CloneSet, StatefulSet or DaemonSet, or on a subset's template",
                );
                continue;
            }
            findings.warn_unless_on(&path, Gate::DaemonWatchingPod, gates);
            let sources = match key {
                ON => ConfigSource::parse_list(value),
                _ => restart::check_request(value).map(|()| Vec::new()),
            };
            let sources = sources.map_err(|fault| findings.error(&path, fault)).unwrap_or_default();
            let known = before.and_then(|list| ConfigSource::parse_list(list).ok()).unwrap_or_default();
            for secret in sources.iter().filter(|source| source.is_secret && !known.contains(source)) {
                let gate = Gate::RestartOnSecretChange;
                if !gates.is_on(gate) {
                    findings.warn(
                        &path,
                        format_args!("{secret} is not followed until feature gate {gate} is on"),
                    );
                } else if !Author::of(client, request).may_read_secret(&secret.name).await? {
                    let user = request.username();
                    findings.error(
                        &path,
                        format_args!("is forbidden, because the user {user:?} may not get {secret}"),
                    );
                }
            }
        }
    }
    Ok(findings)
}

fn annotation<'a>(object: &'a Value, place: &str, key: &str) -> Option<&'a str> {
    place.split('.').fold(object, |parent, field| &parent[field])["annotations"][key].as_str()
}
