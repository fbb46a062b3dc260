//! `remove`: scales a CloneSet or StatefulSet down by exactly the named pods.

use anyhow::{Context, Result, bail, ensure};
use refit_api::cloneset::CloneSet;
use refit_api::statefulset::StatefulSet;
use refit_api::{Gates, keys};
use refit_cache::Pod;
use serde_json::{Value, json};

use super::edit::{DryRun, save};
use crate::Session;
use crate::api::items;
use crate::kind::{SupportedKind, WorkloadReference};
use crate::output::text::{counted, few};
use crate::workload::WorkloadObject;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The workload, then the names of its pods
    #[arg(required = true, value_name = "WORKLOAD POD")]
    words: Vec<String>,
    /// Keep the number of replicas, so that a CloneSet creates new pods instead
    #[arg(long)]
    replace: bool,
    /// Go on although the pods' PVCs are deleted with them
    #[arg(long)]
    delete_claims: bool,
    #[command(flatten)]
    mode: DryRun,
}

/// An edit that removes pods.
#[derive(Debug)]
struct Removal {
    spec: Value,
    /// The PVCs that are deleted with the pods.
    claims: Vec<String>,
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let (api, (reference, names)) = (&session.api, WorkloadReference::take(&args.words)?);
    ensure!(!names.is_empty(), "name at least one pod to remove");
    let workload = WorkloadObject::get_observed(api, &reference).await?;
    let all = workload.pods(api).await?;
    let pods = named(&workload, &all, names)?;
    let Removal { spec, claims } = match workload.kind {
        SupportedKind::CloneSet => from_cloneset(&workload, &pods, args.replace)?,
        SupportedKind::StatefulSet if args.replace => {
            bail!("a StatefulSet replaces a pod that you label {}=true", keys::SPECIFIED_DELETE)
        }
        SupportedKind::StatefulSet => {
            from_statefulset(&workload, &pods, &session.manager.settings(api).await?.gates)?
        }
        SupportedKind::DaemonSet | SupportedKind::SidecarSet | SupportedKind::UnitedDeployment => {
            bail!("only a CloneSet or a StatefulSet can be scaled down by named pods")
        }
    };
    ensure!(
        claims.is_empty() || args.delete_claims || args.mode.dry_run,
        "this would also delete {}: {}; pass --delete-claims to go on",
        counted(claims.len(), "PVC"),
        few(&claims)
    );
    let names: Vec<_> = pods.iter().map(|pod| pod.meta.name.to_string()).collect();
    let done = match args.replace {
        true => format!("is replacing {}", few(&names)),
        false => format!("scaled to {}, without {}", spec["replicas"], few(&names)),
    };
    let mut edited = workload.json.clone();
    json_patch::merge(&mut edited["spec"], &spec);
    save(session, &args.mode, &workload, edited, &done).await
}

/// Finds the pods. One that is leaving already is refused, because lowering `replicas` for it would remove another.
fn named<'a>(workload: &WorkloadObject, all: &'a [Pod], names: &[String]) -> Result<Vec<&'a Pod>> {
    let mut pods = Vec::<&Pod>::new();
    for name in names.iter().map(|name| name.strip_prefix("pod/").unwrap_or(name)) {
        let pod = all
            .iter()
            .find(|pod| pod.meta.name == name)
            .with_context(|| format!("{workload} has no pod {name}"))?;
        let is_listed =
            items(&workload.json, "/spec/scaleStrategy/podsToDelete").iter().any(|listed| listed == name);
        ensure!(
            pod.is_active() && !is_listed && !pod.meta.labels.has(keys::SPECIFIED_DELETE),
            "pod {name} has finished, or is being removed already"
        );
        if pods.iter().all(|known| known.meta.uid != pod.meta.uid) {
            pods.push(pod);
        }
    }
    Ok(pods)
}

fn from_cloneset(workload: &WorkloadObject, pods: &[&Pod], is_replacing: bool) -> Result<Removal> {
    let set: CloneSet = workload.spec()?;
    let names =
        set.scale.pods_to_delete.iter().map(|name| &**name).chain(pods.iter().map(|pod| &*pod.meta.name));
    let mut spec = json!({"scaleStrategy": {"podsToDelete": names.collect::<Vec<&str>>()}});
    if !is_replacing {
        spec["replicas"] = lowered(workload, set.replicas, pods)?.into();
    }
    Ok(Removal { spec, claims: own_claims(pods) })
}

fn from_statefulset(workload: &WorkloadObject, pods: &[&Pod], gates: &Gates) -> Result<Removal> {
    let set: StatefulSet = workload.spec()?;
    let (wanted, mut reserved) = (set.wanted(gates), items(&workload.json, "/spec/reserveOrdinals").to_vec());
    for pod in pods {
        let ordinal = pod.meta.name.rsplit('-').next().and_then(|digits| digits.parse().ok());
        let ordinal = ordinal.filter(|ordinal| wanted.contains(*ordinal));
        reserved
            .push(ordinal.with_context(|| format!("pod {} is being removed already", pod.meta.name))?.into());
    }
    let deletes_claims = set.retention_in_force(gates).is_some_and(|retention| retention.delete_when_scaled);
    Ok(Removal {
        spec: json!({"replicas": lowered(workload, set.replicas, pods)?, "reserveOrdinals": reserved}),
        claims: if deletes_claims { own_claims(pods) } else { Vec::new() },
    })
}

fn lowered(workload: &WorkloadObject, replicas: u32, pods: &[&Pod]) -> Result<usize> {
    (replicas as usize)
        .checked_sub(pods.len())
        .with_context(|| format!("{workload} has only {}", counted(replicas as usize, "replica")))
}

/// Returns the PVCs that were made for the pods from claim templates, which both kinds name `TEMPLATE-POD`.
fn own_claims(pods: &[&Pod]) -> Vec<String> {
    let own = |pod: &&Pod| {
        let suffix = format!("-{}", pod.meta.name);
        pod.claims
            .iter()
            .filter(|claim| claim.ends_with(&suffix))
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    pods.iter().flat_map(own).collect()
}

#[cfg(test)]
mod tests {
    use refit_api::Gate;

    use super::*;
    use crate::members::decode;

    fn set(kind: SupportedKind, mut spec: Value) -> WorkloadObject {
        let labels = json!({"app": "db"});
        spec["replicas"] = 3.into();
        spec["selector"] = json!({"matchLabels": labels});
        spec["template"] = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db:1"}]}});
        let json =
            json!({"apiVersion": kind.resource().api_version(), "metadata": {"name": "db"}, "spec": spec});
        WorkloadObject::new(kind, json).unwrap()
    }

    fn pod(name: &str) -> Pod {
        let claim = |name: &str| json!({"name": "v", "persistentVolumeClaim": {"claimName": name}});
        decode(&json!({"metadata": {"name": name}, "spec": {"volumes": [claim(&format!("data-{name}")), claim("shared")]}})).unwrap()
    }

    #[test]
    fn a_pod_counts_once_and_not_at_all_if_it_is_leaving() {
        let (set, pods) = (
            set(SupportedKind::CloneSet, json!({"scaleStrategy": {"podsToDelete": ["db-a"]}})),
            ["db-a", "db-b"].map(pod),
        );
        assert!(
            named(&set, &pods, &["db-a".into()]).unwrap_err().to_string().ends_with("being removed already")
        );
        assert!(named(&set, &pods, &["other".into()]).unwrap_err().to_string().ends_with("has no pod other"));
        let removal =
            from_cloneset(&set, &named(&set, &pods, &["db-b".into(), "pod/db-b".into()]).unwrap(), false)
                .unwrap();
        assert_eq!(removal.spec, json!({"replicas": 2, "scaleStrategy": {"podsToDelete": ["db-a", "db-b"]}}));
        assert_eq!(removal.claims, ["data-db-b"]);
    }

    #[test]
    fn an_ordinal_is_reserved_only_if_the_set_still_wants_it() {
        let spec = json!({"reserveOrdinals": ["0-1"], "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
        let (set, gates) = (
            set(SupportedKind::StatefulSet, spec),
            Gates::default().with(Gate::StatefulSetAutoDeletePVC, true),
        );
        let removal = from_statefulset(&set, &[&pod("db-3")], &gates).unwrap();
        assert_eq!(removal.spec, json!({"replicas": 2, "reserveOrdinals": ["0-1", 3]}));
        assert_eq!(removal.claims, ["data-db-3"]);
        for surplus in ["db-1", "db-5"] {
            assert!(from_statefulset(&set, &[&pod(surplus)], &gates).is_err(), "{surplus}");
        }
    }
}
