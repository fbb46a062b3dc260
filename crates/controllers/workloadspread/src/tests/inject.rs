use refit_api::workloadspread::Membership;
use refit_api::{Gate, Gates, Template};
use refit_inplace_update::TemplateChange;

use super::*;

fn injected(subset: &str, spec: &str) -> Value {
    let spread = Fixture::new(&format!("subsets: [{{name: a, {subset}}}, {{name: b}}]")).spread();
    let membership = Membership { name: "web".into(), subset: "a".into(), uid: "u".into() };
    let mut pod = yaml(&format!("spec: {{{spec}}}"));
    crate::inject::inject(&mut pod, &spread, 0, &membership).unwrap();
    pod
}

fn requiring(terms: &str) -> String {
    format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}"
    )
}

#[test]
fn a_member_is_marked_and_has_its_cost_from_the_start() {
    let annotations =
        json!({MEMBERSHIP: r#"{"name":"web","subset":"a","uid":"u"}"#, keys::DELETION_COST: "200"});
    assert_eq!(injected("", "")["metadata"]["annotations"], annotations);
}

#[test]
fn the_required_term_narrows_every_alternative() {
    let [a, b, z] = ["a", "b", "z"].map(|key| format!("{{key: {key}, operator: Exists}}"));
    let subset = format!("requiredNodeSelectorTerm: {{matchExpressions: [{z}]}}");
    let expect = |terms: String| yaml(&requiring(&terms));
    assert_eq!(injected(&subset, "")["spec"], expect(format!("[{{matchExpressions: [{z}]}}]")));
    assert_eq!(
        injected(&subset, &requiring(&format!("[{{matchExpressions: [{a}]}}, {{matchFields: [{b}]}}]")))["spec"],
        expect(format!(
            "[{{matchExpressions: [{a}, {z}]}}, {{matchFields: [{b}], matchExpressions: [{z}]}}]"
        )),
    );
}

#[test]
fn tolerations_and_preferences_are_appended_and_then_patched() {
    let subset = "tolerations: [{key: b}], preferredNodeSelectorTerms: [{weight: 1, preference: {}}]";
    let spec = &injected(subset, "tolerations: [{key: a}]")["spec"];
    assert_eq!(spec["tolerations"], yaml("[{key: a}, {key: b}]"));
    assert_eq!(
        spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][0]["weight"],
        1
    );
    let patched = injected(&format!("{subset}, patch: {{spec: {{tolerations: [{{key: c}}]}}}}"), "");
    assert_eq!(patched["spec"]["tolerations"], yaml("[{key: c}]"));
}

#[test]
fn a_new_priority_class_drops_what_was_derived_from_the_old() {
    let spec = "priorityClassName: low, priority: 1, preemptionPolicy: Never";
    let patched =
        |class| injected(&format!("patch: {{spec: {{priorityClassName: {class}}}}}"), spec)["spec"].take();
    assert!(patched("high")["priority"].is_null() && patched("high")["preemptionPolicy"].is_null());
    assert_eq!(patched("low")["priority"], 1);
}

#[test]
fn an_update_in_place_leaves_alone_what_the_patch_set() {
    let spec = |image: &str, cpu: u32| {
        format!(
            "containers: [{{name: app, image: {image}, resources: {{limits: {{cpu: '{cpu}'}}, requests: {{cpu: '1'}}}}}}]"
        )
    };
    let template = |image, cpu| Template::new(&yaml(&format!("spec: {{{}}}", spec(image, cpu))));
    let gates = Gates::default().with(Gate::InPlaceWorkloadVerticalScaling, true);
    let is_untouched = |patched: &str, image, cpu| {
        let pod = injected(
            &format!("patch: {{spec: {{containers: [{{name: app, {patched}}}]}}}}"),
            &spec("old", 2),
        );
        let change = TemplateChange::between(&template("old", 2), &template(image, cpu), &gates).unwrap();
        change.work_for(&Pod::decode(&pod.to_string()).unwrap(), |_, _| false).is_instant()
    };
    let (image, limit) = ("image: arm", "resources: {limits: {cpu: '8'}}");
    assert!(is_untouched(image, "new", 2) && is_untouched(limit, "old", 3));
    assert!(!is_untouched(limit, "new", 2) && !is_untouched(image, "old", 3));
}
