//! Finds the edits that delete a CloneSet's PVCs, and warns of them.

use serde_json::Value;

use super::{CloneSet, Status};
use crate::conversion::{BETA, version_of};
use crate::template::{claim_templates_hash, in_place_difference};
use crate::volumeresize::{ENABLED, NAMESPACE_LABEL, SizeEdits};
use crate::{Findings, Gate, Gates, Kind, PodUpdatePolicy, Quantity};

const HOW_TO_KEEP: &str = "InPlaceIfPossible with claim reuse keeps them";

impl CloneSet {
    /// Returns whether a pod that a rollout recreates leaves its PVCs to its successor, provided that their
    /// templates have not changed.
    pub fn hands_claims_on(&self) -> bool {
        self.scale.reuse_claims && !self.claim_templates.is_empty() && !self.always_recreates()
    }

    fn always_recreates(&self) -> bool {
        self.update.policy == PodUpdatePolicy::ReCreate && !self.update.on_delete
    }

    /// Whether the step from `old` to this spec recreates pods under `InPlaceIfPossible`.
    pub fn falls_back_to_recreation(&self, old: &CloneSet, gates: &Gates) -> bool {
        let needs_new_claims = gates.is_on(Gate::RecreatePodWhenChangeVCTInCloneSetGate)
            && claim_templates_hash(&self.claim_templates) != claim_templates_hash(&old.claim_templates);
        self.update.policy == PodUpdatePolicy::InPlaceIfPossible
            && self.template.normalized_hash() != old.template.normalized_hash()
            && (needs_new_claims
                || in_place_difference(&old.template.to_value(), &self.template.to_value(), gates).is_err())
    }

    /// Describes how the rollout from `old` to this spec deletes PVCs, if it deletes any.
    pub fn rollout_deletes_claims(&self, old: &CloneSet, gates: &Gates) -> Option<String> {
        if !old.has_claims()
            || self.update.on_delete
            || self.template.normalized_hash() == old.template.normalized_hash()
        {
            return None;
        }
        let recreation = "this change recreates the pods and deletes their claims, because";
        if self.always_recreates() {
            Some(format!("{recreation} the update policy is ReCreate; {HOW_TO_KEEP}"))
        } else if !self.falls_back_to_recreation(old, gates) {
            let surge =
                "this change deletes up to maxSurge pods and their claims, because the surge pods stay";
            let surge_stays = !self.update.max_surge.is_zero() && !self.hands_claims_on();
            surge_stays.then(|| format!("{surge}; {HOW_TO_KEEP}"))
        } else if !self.scale.reuse_claims {
            Some(format!("{recreation} claim reuse is off; {HOW_TO_KEEP}"))
        } else {
            let is_changed = match gates.is_on(Gate::RecreatePodWhenChangeVCTInCloneSetGate) {
                true => {
                    claim_templates_hash(&self.claim_templates) != claim_templates_hash(&old.claim_templates)
                }
                false => self.drops_a_claim_template_of(old),
            };
            is_changed.then(|| format!("{recreation} the claim templates change too"))
        }
    }

    pub(crate) fn has_claims(&self) -> bool {
        self.replicas > 0 && !self.claim_templates.is_empty()
    }

    /// Returns whether a claim template of `old` is gone or different. Adding a template leaves the existing PVCs
    /// valid.
    fn drops_a_claim_template_of(&self, old: &CloneSet) -> bool {
        let hash = |template| claim_templates_hash(std::slice::from_ref(template));
        let kept: Vec<_> = self.claim_templates.iter().map(hash).collect();
        old.claim_templates.iter().any(|template| !kept.contains(&hash(template)))
    }
}

pub(super) fn warn_of_losses(object: &Value, old_object: &Value, gates: &Gates, findings: &mut Findings) {
    let (Ok(new), Ok(mut old)) = (CloneSet::resolve(object), CloneSet::resolve(old_object)) else { return };
    if old.claim_templates.is_empty() {
        return;
    }
    SizeEdits::of(object).carry_back(&new.claim_templates, &mut old.claim_templates);
    // In v1beta1, reading the spec has given this warning already.
    if old.scale.reuse_claims && !new.scale.reuse_claims && version_of::<CloneSet>(object) != BETA {
        findings.warn(
            "spec.scaleStrategy.disablePVCReuse",
            "deletes the claims that have no pod now, and from now on those of each pod that is evicted or recreated",
        );
    }
    if new.replicas < old.replicas {
        findings.warn("spec.replicas", "is lower, so the claims of the pods that go are deleted");
    } else if new.scale.pods_to_delete.iter().any(|name| !old.scale.pods_to_delete.contains(name)) {
        findings.warn("spec.scaleStrategy.podsToDelete", "deletes the claims of these pods too");
    }
    if let Some(loss) = new.rollout_deletes_claims(&old, gates) {
        return findings.warn("spec.template", loss);
    }
    if new.always_recreates() && !old.always_recreates() && has_old_pods(old_object) {
        let loss = "with ReCreate, the rollout that is under way deletes the claims of the pods that it has not reached";
        findings.warn("spec.updateStrategy", loss);
    }
    if old.has_claims() && new.drops_a_claim_template_of(&old) {
        let effect = match asks_for_more(&new, &old) {
            true => format!(
                "existing claims keep their size; to grow them, raise the request of each claim, or label the namespace {NAMESPACE_LABEL}={ENABLED} before such an edit"
            ),
            false => "existing claims stay as they are".to_owned(),
        };
        let risk = "A rollout that recreates the pods may delete the claims that differ from their template";
        findings.warn("spec.volumeClaimTemplates", format_args!("{effect}. {risk}"));
    }
}

fn has_old_pods(object: &Value) -> bool {
    <Status as serde::Deserialize>::deserialize(&object["status"])
        .is_ok_and(|it| it.updated_replicas < it.replicas)
}

fn asks_for_more(new: &CloneSet, old: &CloneSet) -> bool {
    let size = |template: &Value| Quantity::from_json(&template["spec"]["resources"]["requests"]["storage"]);
    new.claim_templates.iter().any(|now| {
        let mut earlier = old.claim_templates.iter();
        earlier
            .any(|before| before["metadata"]["name"] == now["metadata"]["name"] && size(before) < size(now))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversion::ALPHA;
    use crate::testing::*;

    const IN_PLACE: &str = "updateStrategy: {type: InPlaceIfPossible}";
    const NO_REUSE: &str = "scaleStrategy: {disablePVCReuse: true}";
    const SURGE: &str = "updateStrategy: {maxSurge: 1}";
    const IMAGE: &str = "template: {spec: {containers: [{name: app, image: 'web:2'}]}}";
    const ARGS: &str = "template: {spec: {containers: [{name: app, image: 'web:1', args: [a]}]}}";

    fn claims(sizes: &[(&str, &str)]) -> String {
        let template = |(name, size): &(&str, &str)| {
            format!("{{metadata: {{name: {name}}}, spec: {{resources: {{requests: {{storage: {size}}}}}}}}}")
        };
        format!("volumeClaimTemplates: [{}]", sizes.iter().map(template).collect::<Vec<_>>().join(", "))
    }

    fn edited(object: &Value, edits: &[&str]) -> Value {
        edits.iter().fold(object.clone(), |object, edit| with_spec(&object, edit))
    }

    /// Returns the warnings for `edits` to a set of 3 pods with a PVC each. The edits `before` are applied first.
    fn warnings(version: &str, before: &[&str], edits: &[&str]) -> String {
        let old = edited(&with_spec(&workload(ALPHA, "replicas: 3"), &claims(&[("data", "1Gi")])), before);
        let [new, old] = [edited(&old, edits), old].map(|it| converted::<CloneSet>(&it, version));
        let old = defaulted::<CloneSet>(old, None);
        CloneSet::validate(&defaulted::<CloneSet>(new, None), Some(&old), &Gates::default())
            .warnings
            .join("\n")
    }

    #[test]
    fn an_edit_that_deletes_claims_says_why() {
        let (larger, renamed) = (claims(&[("data", "2Gi")]), claims(&[("other", "1Gi")]));
        let cases: [(&[&str], &[&str], &str); 8] = [
            (&[], &[IMAGE], "deletes their claims, because the update policy is ReCreate"),
            (&[IN_PLACE, NO_REUSE], &[ARGS], "deletes their claims, because claim reuse is off"),
            (&[IN_PLACE], &[ARGS, &larger], "deletes their claims, because the claim templates change"),
            (&[IN_PLACE], &[ARGS, &renamed], "deletes their claims, because the claim templates change"),
            (&[IN_PLACE, NO_REUSE, SURGE], &[IMAGE], "deletes up to maxSurge pods and their claims"),
            (&[IN_PLACE], &[NO_REUSE], "PVCReuse: "),
            (&[IN_PLACE], &["replicas: 2"], "spec.replicas: is lower"),
            (&[IN_PLACE], &["scaleStrategy: {podsToDelete: [web-a]}"], "podsToDelete: deletes the claims"),
        ];
        for version in [ALPHA, BETA] {
            for (before, edits, expected) in cases {
                let found = warnings(version, before, edits);
                assert!(
                    found.contains(expected) && found.lines().count() == 1,
                    "{version} {edits:?}: {found}"
                );
            }
        }
    }

    #[test]
    fn an_edit_that_keeps_the_claims_gets_no_warning() {
        let added = claims(&[("data", "1Gi"), ("logs", "1Gi")]);
        let cases: [(&[&str], &[&str]); 7] = [
            (&[IN_PLACE], &[ARGS]),
            (&[IN_PLACE], &[ARGS, &added]),
            (&[IN_PLACE, SURGE], &[IMAGE]),
            (&[IN_PLACE, NO_REUSE], &[IMAGE]),
            (&["updateStrategy: {type: OnDelete}"], &[ARGS]),
            (&["volumeClaimTemplates: null"], &[IMAGE, "replicas: 2"]),
            (&[], &["replicas: 4"]),
        ];
        for version in [ALPHA, BETA] {
            for (before, edits) in cases {
                assert_eq!(warnings(version, before, edits), "", "{version} {before:?} {edits:?}");
            }
        }
    }

    #[test]
    fn a_larger_claim_template_warns_of_the_size_and_names_no_gate() {
        let found = warnings(ALPHA, &[IN_PLACE], &[&claims(&[("data", "2Gi")])]);
        assert!(found.contains("existing claims keep their size") && !found.to_lowercase().contains("gate"));
    }

    #[test]
    fn turning_to_recreate_warns_only_while_pods_are_old() {
        for (updated, expected) in [(1, 1), (3, 0)] {
            let mut old = edited(&workload(ALPHA, "replicas: 3"), &[IN_PLACE, &claims(&[("data", "1Gi")])]);
            old["status"] = serde_json::json!({"replicas": 3, "updatedReplicas": updated});
            let new = with_spec(&old, "updateStrategy: {type: ReCreate}");
            assert_eq!(CloneSet::validate(&new, Some(&old), &Gates::default()).warnings.len(), expected);
        }
    }
}
