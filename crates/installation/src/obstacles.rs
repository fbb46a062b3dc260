//! What stands in the way of a takeover: objects that Refit, as it is configured, would leave unattended.

use anyhow::Result;
use kube::ResourceExt;
use kube::core::DynamicObject;
use refit_api::names::group_of;
use refit_api::{CustomResourceDefinition as Crd, Gates};

use crate::cluster::{InstalledCluster, is_served};
use crate::gate_of_kind;

const NAMED: usize = 5;

/// The groups whose workloads the manager's role always lets it read.
const READABLE_GROUPS: [&str; 4] = ["", "apps", "batch", "apps.kruise.io"];

/// Returns one sentence for each reason not to take over. `groups` are the further API groups that the manager may
/// read, and `gates` are those that it will run with.
pub async fn find(
    cluster: &InstalledCluster,
    crds: &[Crd],
    groups: &[String],
    gates: &Gates,
) -> Result<Vec<String>> {
    let mut causes = Vec::new();
    for crd in crds {
        let kind = &crd.spec.names.kind;
        let objects = cluster.objects(crd).await?;
        if is_served(crd) {
            causes.extend(gate_to_turn_on(kind, &objects, gates));
            causes.extend(unreadable_targets(kind, &objects, groups));
        } else {
            causes.extend(cause(format!("the kind {kind} is newer than this release of Refit"), &objects));
        }
    }
    Ok(causes)
}

fn gate_to_turn_on(kind: &str, objects: &[DynamicObject], gates: &Gates) -> Option<String> {
    let gate = gate_of_kind(kind).filter(|gate| !gates.is_on(*gate))?;
    // A gate that another one forces off cannot be turned on by itself.
    let forcing =
        gates.overrides().find(|forced| forced.gate == gate).map(|forced| format!(" and {}", forced.because));
    let forcing = forcing.unwrap_or_default();
    cause(
        format!("turn on the feature gate {gate}{forcing}, or nothing would act on the kind {kind}"),
        objects,
    )
}

fn unreadable_targets(kind: &str, objects: &[DynamicObject], groups: &[String]) -> Option<String> {
    let has_unreadable_target = |object: &&DynamicObject| {
        let api_version = object.data["target"]["apiVersion"].as_str().unwrap_or_default();
        let group = group_of(api_version);
        !READABLE_GROUPS.contains(&group) && groups.iter().all(|known| known != "*" && known != group)
    };
    let text = format!("the API group of a {kind}'s target must be in installation.roleListGroups");
    cause(text, objects.iter().filter(has_unreadable_target))
}

/// Returns `text` with the names of the objects, or `None` if there are no objects.
fn cause<'a>(text: String, objects: impl IntoIterator<Item = &'a DynamicObject>) -> Option<String> {
    let name = |object: &DynamicObject| match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()),
        None => object.name_any(),
    };
    let mut names: Vec<_> = objects.into_iter().map(name).collect();
    if names.len() > NAMED {
        let more = names.split_off(NAMED).len();
        names.push(format!("and {more} more"));
    }
    (!names.is_empty()).then(|| format!("{text}: {}", names.join(", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_of_a_kind_that_is_turned_off_ask_for_its_gate() {
        let objects =
            [serde_json::from_value(json!({"metadata": {"namespace": "shop", "name": "web"}})).unwrap()];
        let asked = |kind: &str, gates: &str| {
            gate_to_turn_on(kind, &objects, &Gates::parse(&[gates.into()]).unwrap())
        };
        let expected = "turn on the feature gate EphemeralJobController, or nothing would act on the kind EphemeralJob: shop/web";
        assert_eq!(asked("EphemeralJob", "").unwrap(), expected);
        assert!(asked("ResourceDistribution", "").unwrap().contains("ResourceDistributionGate,"));
        let forced_off = asked("ImagePullJob", "ImagePullJobGate=true,KruiseDaemon=false").unwrap();
        assert!(forced_off.contains("ImagePullJobGate and KruiseDaemon,"), "{forced_off}");
        for (kind, gates) in
            [("EphemeralJob", "EphemeralJobController=true"), ("CloneSet", ""), ("NodeImage", "")]
        {
            assert_eq!(asked(kind, gates), None, "{kind}");
        }
        assert_eq!(gate_to_turn_on("EphemeralJob", &[], &Gates::default()), None);
    }

    #[test]
    fn a_target_of_another_project_needs_its_group_to_be_readable() {
        let count = |api_version: &str, groups: &[&str]| {
            let policy = json!({"metadata": {"name": "web"}, "target": {"apiVersion": api_version}});
            let groups: Vec<_> = groups.iter().map(ToString::to_string).collect();
            unreadable_targets("Thing", &[serde_json::from_value(policy).unwrap()], &groups).iter().count()
        };
        assert_eq!([count("v1", &[]), count("apps/v1", &[]), count("argoproj.io/v1", &[])], [0, 0, 1]);
        assert_eq!([count("argoproj.io/v1", &["argoproj.io"]), count("argoproj.io/v1", &["*"])], [0, 0]);
    }
}
