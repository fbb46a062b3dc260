use refit_cache::View;
use serde_json::json;

use super::*;

fn node(taints: Value) -> Node {
    let metadata = json!({"name": "n1", "labels": {"zone": "a", "cores": "16"}});
    Node::decode(&json!({"metadata": metadata, "spec": {"taints": taints}}).to_string()).unwrap()
}

fn matches(spec: Value) -> bool {
    Placement::parse(&spec).unwrap().matches(&node(json!([])))
}

fn requiring(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn fit(tolerations: Value, effect: &str) -> Fit {
    let node = node(json!([{"key": "tier", "value": "5", "effect": effect}]));
    Placement::parse(&json!({"tolerations": tolerations})).unwrap().fit(&node)
}

#[test]
fn a_spec_that_says_nothing_matches_every_node() {
    assert!(matches(json!({})));
    assert!(matches(json!({"nodeName": "", "nodeSelector": null, "affinity": {"nodeAffinity": {}}})));
}

#[test]
fn the_node_name_and_every_selector_label_must_match() {
    assert!(matches(json!({"nodeName": "n1", "nodeSelector": {"zone": "a", "cores": "16"}})));
    assert!(!matches(json!({"nodeName": "n2"})));
    assert!(!matches(json!({"nodeSelector": {"zone": "a", "gpu": ""}})));
}

#[test]
fn each_operator_has_the_schedulers_meaning() {
    let cases: [(&str, &str, &[&str], bool); 17] = [
        ("zone", "In", &["b", "a"], true),
        ("gpu", "In", &[""], false),
        ("zone", "NotIn", &["a"], false),
        ("gpu", "NotIn", &["a"], true),
        ("zone", "NotIn", &[], false),
        ("zone", "Exists", &[], true),
        ("gpu", "Exists", &[], false),
        ("zone", "DoesNotExist", &[], false),
        ("gpu", "DoesNotExist", &[], true),
        ("cores", "Gt", &["8"], true),
        ("cores", "Gt", &["16"], false),
        ("cores", "Lt", &["100"], true),
        ("cores", "Lt", &["16"], false),
        ("cores", "Lt", &["100", "200"], false),
        ("zone", "Lt", &["1"], false),
        ("gpu", "Lt", &["1"], false),
        ("zone", "Like", &["a"], false),
    ];
    for (key, operator, values, expected) in cases {
        let terms = json!([{"matchExpressions": [expression(key, operator, values)]}]);
        assert_eq!(matches(requiring(terms)), expected, "{key} {operator} {values:?}");
    }
}

#[test]
fn terms_are_alternatives_and_their_parts_must_all_hold() {
    let term = |name| {
        json!({"matchExpressions": [expression("zone", "In", &["a"])],
               "matchFields": [expression("metadata.name", "In", &[name])]})
    };
    assert!(!matches(requiring(json!([term("n2")]))));
    assert!(matches(requiring(json!([term("n2"), term("n1")]))));
}

#[test]
fn an_empty_term_or_list_of_terms_matches_nothing() {
    assert!(!matches(requiring(json!([{}]))));
    assert!(!matches(requiring(json!([]))));
}

#[test]
fn an_untolerated_taint_acts_by_its_effect() {
    assert_eq!(fit(json!([]), "PreferNoSchedule"), Fit::Eligible);
    assert_eq!(fit(json!([]), "NoSchedule"), Fit::KeepsExisting);
    assert_eq!(fit(json!([]), "NoExecute"), Fit::Unfit);
}

#[test]
fn a_toleration_covers_by_key_effect_and_value() {
    for (toleration, covers) in [
        (json!({"operator": "Exists"}), true),
        (json!({"key": "tier", "value": "5", "effect": null}), true),
        (json!({"key": "tier", "operator": "Equal", "value": "6"}), false),
        (json!({"key": "other", "operator": "Exists"}), false),
        (json!({"key": "tier", "operator": "Exists", "effect": "NoSchedule"}), false),
        (json!({"key": "tier", "operator": "Gt", "value": "4"}), true),
        (json!({"key": "tier", "operator": "Lt", "value": "4"}), false),
    ] {
        assert_eq!(fit(json!([toleration]), "NoExecute") == Fit::Eligible, covers, "{toleration}");
    }
}

#[test]
fn added_tolerations_count_like_the_pods_own() {
    let placement = Placement::default().tolerating([Toleration::exists("tier", Effect::NoExecute)]);
    assert_eq!(placement.fit(&node(json!([{"key": "tier", "effect": "NoExecute"}]))), Fit::Eligible);
}

#[test]
fn a_field_of_the_wrong_type_is_named() {
    assert!(Placement::parse(&json!({"tolerations": "all"})).unwrap_err().starts_with("tolerations: "));
}
