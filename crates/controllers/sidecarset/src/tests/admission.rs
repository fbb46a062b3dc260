use refit_api::sidecarset::{NAMESPACE_NAME, marks};
use refit_api::{Findings, Selector};
use refit_cache::{Labels, View};
use serde_json::{Value, json};

use super::fixture::{HOT, entry, set};
use crate::admission::pods::applying;
use crate::admission::{allow_list, conflicts};
use crate::index::{ActiveSet, SetIndex};
use crate::namespace::Namespace;

fn index(sets: &[Value]) -> SetIndex {
    let mut index = SetIndex::default();
    sets.iter().map(entry).for_each(|set| index.replace(&set.object.meta.name.clone(), Some(set)));
    index
}

/// The paths that are refused.
fn clashes(new: &Value, others: &[Value]) -> String {
    let (new, mut findings) = (entry(new), Findings::default());
    conflicts::check(new.name(), &new.spec, &index(others), &mut findings);
    findings.errors.into_iter().map(|error| error.path).collect::<Vec<_>>().join(" ")
}

fn canary(name: &str, base: &str, spec: &str) -> Value {
    let mut set = set(name, spec);
    set["metadata"]["annotations"] = json!({marks::CANARY: "true", marks::BASE: base});
    set
}

fn names(sets: &[ActiveSet]) -> Vec<&str> {
    sets.iter().map(ActiveSet::name).collect()
}

fn random_selector(rng: &mut fastrand::Rng, keys: [&str; 2]) -> Selector {
    let terms = ["K=x", "K=y", "K in (x,y)", "K!=x", "K notin (x,y)", "K", "!K"];
    let terms: Vec<_> = (0..rng.usize(1..3))
        .map(|_| terms[rng.usize(..terms.len())].replace('K', keys[rng.usize(..2)]))
        .collect();
    let mut selector: Selector = terms.join(",").parse().unwrap();
    if rng.u8(..4) == 0 {
        selector.match_labels.insert(keys[0].into(), "x".into());
    }
    selector
}

/// Every way to label an object that the random selectors can tell apart.
fn all_labels() -> Vec<Labels> {
    let values = [None, Some("x"), Some("y"), Some("z")];
    let of = |a: Option<&'static str>, b| {
        [("a", a), ("b", b)].into_iter().filter_map(|(key, it)| Some((key, it?))).collect()
    };
    values.iter().flat_map(|a| values.map(|b| of(*a, b))).collect()
}

#[test]
fn selectors_overlap_exactly_if_some_labels_match_both() {
    let (mut rng, all) = (fastrand::Rng::with_seed(1), all_labels());
    for _ in 0..3000 {
        let [one, other] = [(); 2].map(|()| random_selector(&mut rng, ["a", "b"]));
        let is_shared = all.iter().any(|labels| labels.matches(&one) && labels.matches(&other));
        assert_eq!(conflicts::may_overlap(&one, &other), is_shared, "{one} and {other}");
    }
}

#[test]
fn the_catalog_finds_what_a_scan_would_as_sets_come_and_go() {
    let (mut rng, mut index) = (fastrand::Rng::with_seed(2), SetIndex::default());
    let namespaces = ["x", "y", "z"].map(|name| {
        Namespace::decode(&json!({"metadata": {"name": name, "labels": {"team": "y"}}}).to_string()).unwrap()
    });
    let mut found = 0;
    for _ in 0..100 {
        let name = format!("set-{}", rng.u8(..12));
        let mut object = set(&name, "");
        object["spec"]["selector"] = json!(random_selector(&mut rng, ["a", "b"]));
        object["spec"]["namespaceSelector"] =
            json!(rng.bool().then(|| random_selector(&mut rng, [NAMESPACE_NAME, "team"])));
        index.replace(&name, (rng.u8(..4) > 0).then(|| entry(&object)));
        for (namespace, pod) in
            namespaces.iter().flat_map(|it| all_labels().into_iter().map(move |pod| (it, pod)))
        {
            let scanned: Vec<_> =
                index.all().filter(|set| set.selects(namespace, &pod)).map(ActiveSet::name).collect();
            assert_eq!(names(&index.selecting(namespace, &pod)), scanned);
            assert!(scanned.iter().all(|name| names(&index.reaching(namespace)).contains(name)));
            found += scanned.len();
        }
    }
    assert!(found > 1000);
}

#[test]
fn sets_that_may_meet_cannot_clash() {
    let annotation =
        |policy| format!("patchPodMetadata: [{{annotations: {{k: '1'}}, patchPolicy: {policy}}}]");
    let stored = format!(
        "containers: [{{name: proxy, image: p, upgradeStrategy: {HOT}}}], namespaceSelector: {{matchLabels: {{team: a}}}}, \
         volumes: [{{name: v, emptyDir: {{}}}}], {}",
        annotation("MergePatchJson")
    );
    let beside = |spec: &str| format!("containers: [{{name: other, image: o}}], {spec}");
    for (spec, path) in [
        (String::new(), "spec.containers[0].name"),
        (
            "selector: {matchLabels: null, matchExpressions: [{key: tier, operator: Exists}]}".into(),
            "spec.containers[0].name",
        ),
        ("selector: {matchLabels: {app: db}}".into(), ""),
        ("namespaceSelector: {matchLabels: {team: b}}".into(), ""),
        (beside("initContainers: [{name: proxy-2, image: i}]"), "spec.initContainers[0].name"),
        (beside("volumes: [{name: v, emptyDir: {}}]"), ""),
        (beside("volumes: [{name: v, emptyDir: {medium: Memory}}]"), "spec.volumes[0]"),
        (beside(&annotation("Overwrite")), "spec.patchPodMetadata[0].annotations[k]"),
        (beside(&annotation("MergePatchJson")), ""),
        (beside(&annotation("Retain")), ""),
    ] {
        assert_eq!(clashes(&set("new", &spec), &[set("stored", &stored)]), path, "{spec}");
    }
}

#[test]
fn a_canary_and_its_base_may_clash_in_either_direction() {
    let (base, trial) = (set("base", ""), canary("trial", "base", ""));
    let both = [base.clone(), trial.clone()];
    assert_eq!([clashes(&trial, &both), clashes(&base, &both)], ["", ""]);
    assert!(clashes(&trial, &[]).contains(marks::BASE));
    let elsewhere = "selector: {matchLabels: {app: db}}";
    assert!(clashes(&canary("second", "trial", elsewhere), &both).contains(marks::BASE));
    assert!(clashes(&canary("base", "x", ""), &[trial, set("x", "")]).contains(marks::CANARY));
}

#[test]
fn a_canary_displaces_its_base_unless_it_is_paused() {
    let with_canary = |spec| {
        applying(
            [set("base", ""), set("other", ""), canary("trial", "base", spec)].map(|it| entry(&it)).into(),
        )
    };
    assert_eq!(names(&with_canary("")), ["other", "trial"]);
    assert_eq!(names(&with_canary("injectionStrategy: {paused: true}")), ["base", "other"]);
}

#[test]
fn annotation_keys_need_a_rule_for_the_set_or_the_gate() {
    let set = entry(&set("a", "patchPodMetadata: [{annotations: {mesh.io/mode: a, other: b}}]"));
    let refused = |list: &str, team, is_open| {
        let (config_map, mut findings) = (json!({"data": {allow_list::KEY: list}}), Findings::default());
        let labels = [("team", team)].into_iter().collect();
        allow_list::check(&config_map, &labels, &set.spec.content, is_open, &mut findings)
            .map(|()| findings.errors.len())
            .ok()
    };
    let list = r#"{"rules": [{"selector": {"matchLabels": {"team": "mesh"}}, "allowedAnnotationKeyExprs": ["^mesh"]}]}"#;
    assert_eq!(
        [refused(list, "mesh", true), refused(list, "db", false), refused(list, "db", true)],
        [1, 2, 0].map(Some)
    );
    assert_eq!([refused("", "db", false), refused("{", "db", true)], [Some(2), None]);
}
