//! `canary`: sets the partition, and in the same write the images that the canary is to try.

use anyhow::{Result, ensure};
use refit_api::Amount;
use serde_json::{Value, json};

use super::edit::{DryRun, SUBSET_PARTITIONS, parse_amount, save, with};
use super::set::with_images;
use crate::Session;
use crate::api::{items, number, text};
use crate::kind::{SupportedKind, WorkloadReference, assignments};
use crate::output::{self, text::counted};
use crate::workload::WorkloadObject;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The workload, then CONTAINER=IMAGE for each image to try, if any
    #[arg(required = true, value_name = "WORKLOAD CONTAINER=IMAGE")]
    words: Vec<String>,
    #[command(flatten)]
    size: CanarySize,
    /// Only this subset of a UnitedDeployment; the others keep their revision
    #[arg(long, value_name = "NAME")]
    subset: Option<String>,
    #[command(flatten)]
    mode: DryRun,
}

#[derive(clap::Args, Clone, Copy)]
#[group(required = true, multiple = false)]
struct CanarySize {
    /// How many pods get the new revision, as a count or a percentage
    #[arg(long, value_parser = parse_amount)]
    pods: Option<Amount>,
    /// How many pods keep their revision, as a count or a percentage
    #[arg(long, value_parser = parse_amount)]
    partition: Option<Amount>,
}

impl CanarySize {
    fn partition_of(self, total: usize) -> Amount {
        let total = total.try_into().unwrap_or(u32::MAX);
        let rest = |pods: Amount| Amount::Count(total.saturating_sub(pods.round_up(total)));
        self.pods.map(rest).or(self.partition).unwrap_or_default()
    }
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let (reference, rest) = WorkloadReference::take(&args.words)?;
    let images = if rest.is_empty() { Vec::new() } else { assignments(rest, "CONTAINER=IMAGE")? };
    let workload = WorkloadObject::get_observed(&session.api, &reference).await?;
    let (edited, done) = with_canary(&workload, &images, args.size, args.subset.as_deref())?;
    if workload.rolling("paused") == true {
        output::warning(&format!("{workload} is paused, so no pod is updated until it is resumed"));
    }
    save(session, &args.mode, &workload, edited, &done).await
}

/// Returns the edited workload, and what was done in words.
fn with_canary(
    workload: &WorkloadObject,
    images: &[(&str, &str)],
    size: CanarySize,
    subset: Option<&str>,
) -> Result<(Value, String)> {
    let strategy = text(&workload.json, "/spec/updateStrategy/type");
    ensure!(
        !matches!(strategy, "OnDelete" | "NotUpdate"),
        "the strategy of {workload} is {strategy}, which has no partition"
    );
    // The partition is worked out from counts in the status, and one that is too low would update too many pods.
    ensure!(
        workload.is_observed(),
        "no controller has seen the present spec of {workload}, so its pods cannot be counted"
    );
    let retagged = WorkloadObject { json: with_images(workload, images)?, ..workload.clone() };
    let is_new = retagged.json != workload.json;
    let may_lower = is_new || workload.updated() >= workload.desired();
    let lowering = || format!("that would update more pods of {workload} at once; to do so, use promote");
    let image = if is_new { "image updated; " } else { "" };

    let Some(pointer) = workload.kind.rolling("partition") else {
        let partitions = subset_partitions(workload, size, subset)?;
        let present =
            |name: &str| workload.json.pointer(SUBSET_PARTITIONS).map_or(0, |all| number(&all[name], ""));
        ensure!(
            may_lower || partitions.iter().all(|(name, kept)| i64::from(*kept) >= present(name)),
            lowering()
        );
        let listed: Vec<_> = partitions.iter().map(|(name, kept)| format!("{name}={kept}")).collect();
        let edited = with(&retagged, SUBSET_PARTITIONS, partitions.into_iter().collect());
        return Ok((edited, format!("{image}partitions set to {}", listed.join(", "))));
    };
    ensure!(subset.is_none(), "--subset is for a UnitedDeployment");
    let partition = size.partition_of(workload.desired());
    let kept = workload.pods_kept_by(partition);
    ensure!(may_lower || kept >= workload.pods_kept_by(workload.partition()), lowering());
    let value = match partition {
        // A StatefulSet's partition is always a count.
        Amount::Percent(_) if workload.kind != SupportedKind::StatefulSet => json!(partition.to_string()),
        _ => json!(kept),
    };
    let done = format!("{image}partition set to {partition} of {}", counted(workload.desired(), "pod"));
    Ok((with(&retagged, &pointer, value), done))
}

fn subset_partitions<'a>(
    united: &'a WorkloadObject,
    size: CanarySize,
    only: Option<&str>,
) -> Result<Vec<(&'a str, u32)>> {
    let names: Vec<_> =
        items(&united.json, "/spec/topology/subsets").iter().map(|subset| text(subset, "/name")).collect();
    ensure!(
        only.is_none_or(|only| names.contains(&only)),
        "{united} has no subset {}",
        only.unwrap_or_default()
    );
    let partition = |name: &'a str| {
        let total: u32 = number(&united.json["status"]["subsetReplicas"][name], "").try_into().unwrap_or(0);
        let is_chosen = only.is_none_or(|only| only == name);
        (name, if is_chosen { size.partition_of(total as usize).round_up(total) } else { total })
    };
    Ok(names.into_iter().map(partition).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(kind: SupportedKind, mut spec: Value, updated: u32) -> WorkloadObject {
        spec["replicas"] = 10.into();
        spec["template"] = json!({"spec": {"containers": [{"name": "app", "image": "web:1"}]}});
        let status = json!({"updatedReplicas": updated, "subsetReplicas": {"a": 4, "b": 6}});
        WorkloadObject::new(kind, json!({"metadata": {"name": "web"}, "spec": spec, "status": status}))
            .unwrap()
    }

    fn pods(amount: &str) -> CanarySize {
        CanarySize { pods: amount.parse().ok(), partition: None }
    }

    #[test]
    fn the_partition_and_the_image_change_together_and_a_share_is_at_least_one_pod() {
        let set = workload(SupportedKind::CloneSet, json!({}), 10);
        for (amount, partition) in [("1", 9), ("1%", 9), ("25%", 7), ("0", 10), ("11", 0)] {
            let spec = with_canary(&set, &[("app", "web:2")], pods(amount), None).unwrap().0["spec"].take();
            assert_eq!(spec["updateStrategy"]["partition"], partition, "{amount}");
            assert_eq!(spec["template"]["spec"]["containers"][0]["image"], "web:2");
        }
    }

    #[test]
    fn a_canary_that_is_running_is_not_widened() {
        let set = workload(SupportedKind::CloneSet, json!({"updateStrategy": {"partition": 8}}), 2);
        assert!(with_canary(&set, &[], pods("1"), None).is_ok());
        assert!(with_canary(&set, &[("app", "web:2")], pods("3"), None).is_ok());
        let error = with_canary(&set, &[("app", "web:1")], pods("3"), None).unwrap_err();
        assert!(error.to_string().ends_with("use promote"));
    }

    #[test]
    fn the_other_subsets_are_held_back_in_full() {
        let spec = json!({"topology": {"subsets": [{"name": "a"}, {"name": "b"}]}});
        let united = workload(SupportedKind::UnitedDeployment, spec, 10);
        let partitions = |subset| {
            with_canary(&united, &[], pods("1"), subset).map(|(it, _)| it.pointer(SUBSET_PARTITIONS).cloned())
        };
        assert_eq!(partitions(None).unwrap(), Some(json!({"a": 3, "b": 5})));
        assert_eq!(partitions(Some("a")).unwrap(), Some(json!({"a": 3, "b": 6})));
        assert!(partitions(Some("c")).is_err());
    }
}
