use serde_json::{Value, json};

use super::refuse_other_versions_fields;
use crate::cloneset::CloneSet;
use crate::conversion::{ALPHA, BETA};
use crate::daemonset::DaemonSet;
use crate::podunavailablebudget::PodUnavailableBudget;
use crate::sidecarset::SidecarSet;
use crate::statefulset::StatefulSet;
use crate::testing::*;
use crate::uniteddeployment::{UnitedDeployment, canonical};
use crate::workloadspread::WorkloadSpread;
use crate::{CustomResourceDefinition, Findings, Kind, definitions};

fn refusals<K: Kind>(object: &Value, old: Option<&Value>) -> Vec<String> {
    let mut findings = Findings::default();
    refuse_other_versions_fields::<K>(object, old, &mut findings);
    findings.errors.iter().map(ToString::to_string).collect()
}

fn specs(definition: &CustomResourceDefinition) -> Vec<Value> {
    let spec = |schema: Value| schema["openAPIV3Schema"]["properties"]["spec"].clone();
    definition.spec.versions.iter().map(|version| spec(json!(version.schema))).collect()
}

/// The fields of the schema `sent` that the API server would prune under the schema `kept`.
fn pruned(sent: &Value, kept: &Value, at: &str) -> Vec<String> {
    if kept.is_null() {
        return vec![at.to_owned()];
    }
    if kept["x-kubernetes-preserve-unknown-fields"] == true && kept["properties"].is_null() {
        return Vec::new();
    }
    let fields = sent["properties"].as_object().into_iter().flatten();
    let fields = fields.map(|(name, field)| (name.as_str(), field, &kept["properties"][name]));
    let elements = ["items", "additionalProperties"].map(|key| Some((key, sent.get(key)?, &kept[key])));
    let parts = fields.chain(elements.into_iter().flatten());
    parts.flat_map(|(name, sent, kept)| pruned(sent, kept, &format!("{at}.{name}"))).collect()
}

#[test]
fn no_installed_version_prunes_a_field_of_another() {
    for definition in definitions() {
        let specs = specs(&definition);
        for (sent, kept) in specs.iter().flat_map(|sent| specs.iter().map(move |kept| (sent, kept))) {
            assert_eq!(pruned(sent, kept, &definition.spec.names.kind), [""; 0]);
        }
    }
}

#[test]
fn a_field_of_the_other_version_is_refused_with_its_place_in_this_one() {
    fn check<K: Kind>(version: &str, cases: &[(&str, &str, &str)]) {
        let owner = if version == ALPHA { BETA } else { ALPHA };
        for (spec, path, place) in cases {
            let rule = match *place {
                "" => format!(", not of {version}"),
                _ => format!("; in {version} use {place}"),
            };
            let expected = format!("spec.{path}: is a field of {owner}{rule}");
            assert_eq!(refusals::<K>(&workload(version, spec), None), [expected]);
        }
    }
    check::<CloneSet>(
        ALPHA,
        &[
            (
                "updateStrategy: {rollingUpdate: {partition: 2}}",
                "updateStrategy.rollingUpdate.partition",
                "spec.updateStrategy.partition",
            ),
            (
                "updateStrategy: {rollingUpdate: {podUpdatePolicy: InPlaceOnly}}",
                "updateStrategy.rollingUpdate.podUpdatePolicy",
                "spec.updateStrategy.type",
            ),
            ("updateStrategy: {rollingUpdate: {novelty: 1}}", "updateStrategy.rollingUpdate", ""),
            ("updateStrategy: {rollingUpdate: 7}", "updateStrategy.rollingUpdate", ""),
            (
                "scaleStrategy: {enablePVCReuse: false}",
                "scaleStrategy.enablePVCReuse",
                "spec.scaleStrategy.disablePVCReuse",
            ),
            (
                "scaleStrategy: {excludePreparingDelete: true}",
                "scaleStrategy.excludePreparingDelete",
                &format!("metadata.labels[{}]", crate::cloneset::EXCLUDE_PREPARING_DELETE),
            ),
        ],
    );
    check::<CloneSet>(
        BETA,
        &[
            (
                "updateStrategy: {paused: true}",
                "updateStrategy.paused",
                "spec.updateStrategy.rollingUpdate.paused",
            ),
            (
                "scaleStrategy: {disablePVCReuse: false}",
                "scaleStrategy.disablePVCReuse",
                "spec.scaleStrategy.enablePVCReuse",
            ),
        ],
    );
    check::<StatefulSet>(ALPHA, &[("reserveOrdinals: [1]", "reserveOrdinals", "")]);
    check::<DaemonSet>(
        ALPHA,
        &[(
            "scaleStrategy: {partitionedScaling: true}",
            "scaleStrategy.partitionedScaling",
            "metadata.annotations[daemonset.kruise.io/progressive-create-pod]",
        )],
    );
    let by_name = "spec.namespaceSelector.matchLabels[kubernetes.io/metadata.name]";
    check::<SidecarSet>(BETA, &[("namespace: shop", "namespace", by_name)]);
    let annotation = "metadata.annotations[kruise.io/pub-protect-operations]";
    check::<PodUnavailableBudget>(ALPHA, &[("protectOperations: [EVICT]", "protectOperations", annotation)]);
    check::<WorkloadSpread>(
        ALPHA,
        &[(
            "subsets: [{name: a}, {name: b, requiredNodeSelector: {}}]",
            "subsets[1].requiredNodeSelector",
            "spec.subsets[].requiredNodeSelectorTerm",
        )],
    );
}

#[test]
fn a_versions_own_fields_and_those_that_were_stored_already_are_admitted() {
    let own = workload(ALPHA, "updateStrategy: {partition: 2}, scaleStrategy: {disablePVCReuse: true}");
    assert_eq!(refusals::<CloneSet>(&own, None), [""; 0]);
    assert_eq!(refusals::<CloneSet>(&converted::<CloneSet>(&own, BETA), None), [""; 0]);

    let stored = with_spec(&own, "updateStrategy: {rollingUpdate: {partition: 1}}");
    assert_eq!(refusals::<CloneSet>(&with_spec(&stored, "replicas: 9"), Some(&stored)), [""; 0]);
    assert_eq!(refusals::<CloneSet>(&own, Some(&stored)), [""; 0]);
    let changed = with_spec(&stored, "updateStrategy: {rollingUpdate: {partition: 2}}");
    assert_eq!(refusals::<CloneSet>(&changed, Some(&stored)).len(), 1);
}

#[test]
fn a_united_deployments_templates_keep_the_fields_of_both_versions() {
    let templates = [
        ("cloneSetTemplate", CloneSet::definition()),
        ("advancedStatefulSetTemplate", StatefulSet::definition()),
    ];
    for united in specs(&super::definition::<UnitedDeployment>()) {
        for (field, definition) in &templates {
            let kept = &united["properties"]["template"]["properties"][field]["properties"]["spec"];
            assert!(!kept.to_string().contains("Refused: "), "{field}");
            specs(definition).iter().for_each(|sent| assert_eq!(pruned(sent, kept, field), [""; 0]));
        }
    }
}

#[test]
fn a_united_deployment_gives_its_clone_sets_no_field_that_they_would_refuse() {
    for field in super::fields::<CloneSet>().iter().filter(|field| field.version == ALPHA) {
        assert!(!field.counterparts.is_empty());
        for (path, _) in &field.counterparts {
            let given = path.iter().rev().fold(json!(true), |inner, step| json!({step: inner}));
            assert_eq!(refusals::<CloneSet>(&given, None).len(), 1, "{given}");
            let workload = &canonical(&json!({"cloneSetTemplate": given}))["cloneSetTemplate"];
            assert_eq!(refusals::<CloneSet>(workload, None), [""; 0]);
        }
    }
}
