//! A spread's rules for its target: which pods are the target's, and which size its percentages are of.

use anyhow::{Context as _, Result, anyhow, ensure};
use refit_api::MAX_REPLICAS;
use refit_api::TargetRef;
use refit_api::workloadspread::{BuiltIn, WorkloadSpread};
use refit_cache::Owner;
use refit_owners::{Chain, NotLoaded, Reader, WorkloadRef, follow};
use serde_json::Value;

use crate::allow_list::AllowedKinds;

pub(crate) fn reference(target: &TargetRef) -> WorkloadRef {
    WorkloadRef::new(&target.api_version, &target.kind, &target.name)
}

/// Whether pods with this controller can be the target's, as far as that is known without a read.
pub(crate) fn may_lead_to(controller: &Owner, target: &TargetRef) -> bool {
    match target.built_in() {
        Some(BuiltIn::Deployment) => {
            // A ReplicaSet is named after its Deployment, or after the start of a very long name.
            let stem = controller.name.rsplit_once('-').map_or("", |(stem, _)| stem);
            BuiltIn::of(&controller.api_version, &controller.kind) == Some(BuiltIn::ReplicaSet)
                && (controller.name.starts_with(&target.name) || target.name.starts_with(stem))
        }
        Some(_) => target.is(&controller.api_version, &controller.kind, &controller.name),
        None => true,
    }
}

/// Whether the chain of controllers that begins with a pod's reaches the target.
pub(crate) fn leads_to(
    owners: &Reader,
    allowed: &AllowedKinds,
    first: &Owner,
    target: &TargetRef,
) -> Result<bool, NotLoaded> {
    if !may_lead_to(first, target) || !allowed.allows(target) {
        return Ok(false);
    }
    let may_pass = |owner: &Owner| match target.built_in() {
        Some(_) => owner == first,
        None => {
            BuiltIn::of(&owner.api_version, &owner.kind).is_some()
                || allowed.mentions(&owner.api_version, &owner.kind)
        }
    };
    let chain = follow(Some(first), &reference(target), may_pass, |between| owners.get(between))?;
    Ok(matches!(chain, Chain::Reaches(_)))
}

/// The size that the spread's percentages are of: 0 if it has none, or if the target does not exist.
pub(crate) fn size(
    owners: &Reader,
    allowed: &AllowedKinds,
    spread: &WorkloadSpread,
) -> Result<Result<u32>, NotLoaded> {
    if !spread.needs_size() {
        return Ok(Ok(0));
    }
    let (target @ TargetRef { api_version, kind, name }, mut paths) =
        (&spread.target, spread.replicas_paths.clone());
    if paths.is_empty() && target.built_in().is_none() {
        let listed = allowed.find(api_version, kind).map(|allowed| allowed.replicas_path.clone());
        paths.extend(listed.filter(|path| !path.is_empty()));
    }
    if !paths.is_empty() {
        let size = owners.json(&reference(target))?.map_or(Ok(0), |object| sum_at(object, &paths));
        return Ok(size.with_context(|| format!("the size of {kind} {name}")));
    }
    let Some(workload) = owners.get(&reference(target))? else { return Ok(Ok(0)) };
    let size = match target.built_in() {
        Some(BuiltIn::Job) => workload.parallelism,
        None if !workload.has_scale => {
            return Ok(Err(anyhow!("{kind} {name} has no scale subresource; give the kind a replicasPath")));
        }
        _ => workload.size,
    };
    let size = size.filter(|size| *size <= MAX_REPLICAS);
    Ok(size.with_context(|| format!("{kind} {name} has no size, or one above {MAX_REPLICAS}")))
}

/// The value at a dotted path, in which a number indexes a list.
pub(crate) fn at_path<'a>(object: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(object, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

fn sum_at(object: &Value, paths: &[String]) -> Result<u32> {
    paths.iter().try_fold(0, |sum: u32, path| {
        let count = at_path(object, path).and_then(Value::as_u64);
        let sum = count.with_context(|| format!("there is no count at {path:?}"))?.saturating_add(sum.into());
        ensure!(sum <= MAX_REPLICAS.into(), "it is above {MAX_REPLICAS}");
        Ok(sum as u32)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_size_is_the_sum_at_all_paths_and_a_missing_count_is_an_error() {
        let object = json!({"spec": {"a": 2, "text": "3", "groups": [{"replicas": 1}, {"replicas": 5}]}});
        let size = |second: &str| sum_at(&object, &["spec.a".into(), second.into()]).ok();
        assert_eq!(size("spec.groups.1.replicas"), Some(7));
        assert_eq!([size("spec.groups.2.replicas"), size("spec.text"), size("spec.b")], [None; 3]);
    }
}
