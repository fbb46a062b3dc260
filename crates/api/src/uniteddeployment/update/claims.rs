//! Warns of the edits to the topology that delete the PVCs of CloneSet subsets.

use crate::cloneset::CloneSet;
use crate::uniteddeployment::{Subset, SubsetSettings, UnitedDeployment, WorkloadKind};
use crate::{Findings, Gates, Kind};

pub(super) fn warn_of_losses(
    new: &UnitedDeployment,
    old: &UnitedDeployment,
    gates: &Gates,
    findings: &mut Findings,
) {
    if old.replicas == 0 || !clone_set(old, &Subset::default()).is_some_and(|set| set.has_claims()) {
        return;
    }
    let find_by_name =
        |subset: &Subset| new.subsets.iter().enumerate().find(|(_, it)| it.name == subset.name);
    let mut may_move_pods = new.kind != old.kind;
    for before in &old.subsets {
        let Some((index, now)) = find_by_name(before) else {
            may_move_pods = true;
            continue;
        };
        may_move_pods |= (now.replicas, now.min_replicas, now.max_replicas)
            != (before.replicas, before.min_replicas, before.max_replicas);
        if now.patch != before.patch
            && let Some((now, before)) = clone_set(new, now).zip(clone_set(old, before))
            && let Some(loss) = now.rollout_deletes_claims(&before, gates)
        {
            findings.warn(format_args!("spec.topology.subsets[{index}].patch"), loss);
        }
    }
    if new.replicas < old.replicas {
        findings.warn("spec.replicas", "is lower, so the claims of the pods that go are deleted");
    } else if may_move_pods || new.subsets.len() > old.subsets.len() {
        findings
            .warn("spec.topology.subsets", "the claims of any pod that this takes from a subset are deleted");
    }
}

fn clone_set(united: &UnitedDeployment, subset: &Subset) -> Option<CloneSet> {
    if united.kind != WorkloadKind::CloneSet {
        return None;
    }
    let subset = Subset { name: "subset".into(), patch: subset.patch.clone(), ..Subset::default() };
    CloneSet::resolve(
        &united.render(&subset, SubsetSettings { replicas: 1, ..SubsetSettings::default() }).ok()?,
    )
    .ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::conversion::ALPHA;
    use crate::testing::*;

    fn warnings(policy: &str, edit: &str) -> String {
        let claims = "[{metadata: {name: data}, spec: {resources: {requests: {storage: 1Gi}}}}]";
        let mut old =
            workload(ALPHA, &format!("updateStrategy: {{type: {policy}}}, volumeClaimTemplates: {claims}"));
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": old["spec"]});
        old["spec"] =
            json!({"selector": old["spec"]["selector"], "template": {"cloneSetTemplate": template}});
        let old = with_spec(&old, "replicas: 4, topology: {subsets: [{name: a}, {name: b}]}");
        UnitedDeployment::validate(&with_spec(&old, edit), Some(&old), &Gates::default()).warnings.join("\n")
    }

    #[test]
    fn edits_that_delete_the_claims_of_a_subset_warn() {
        let template = "template: {cloneSetTemplate: {spec: {template: {spec: {hostname: a}}}}}";
        let patch = "topology: {subsets: [{name: a}, {name: b, patch: {spec: {hostname: b}}}]}";
        for (edit, path) in [
            (template, "spec.template.cloneSetTemplate.spec.template: "),
            (patch, "spec.topology.subsets[1].patch: "),
            ("replicas: 3", "spec.replicas: "),
            ("topology: {subsets: [{name: a}]}", "spec.topology.subsets: "),
        ] {
            let found = warnings("ReCreate", edit);
            assert!(found.starts_with(path) && found.contains("claims"), "{edit}: {found}");
        }
        for edit in [template, patch, "replicas: 5"] {
            assert_eq!(warnings("InPlaceIfPossible", edit), "", "{edit}");
        }
    }
}
