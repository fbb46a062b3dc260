use std::time::{Duration, Instant};

use refit_api::Selector;
use serde_json::{Value, json};

use super::coverage::HookCoverage;
use super::*;

fn hook(operation: PodOperation) -> PodHook {
    let (namespace, exempt_namespaces) = ("own".into(), vec!["calico-system".into()]);
    let settings = refit_runtime::Settings { namespace, exempt_namespaces, ..Default::default() };
    PodHook::new("pods.refit.dev", "/pods", operation).sparing(&settings)
}

fn widened(configuration: &Value, needs: &[(&PodHook, Vec<Cover>)]) -> anyhow::Result<Option<Value>> {
    widening::widened(configuration, needs, &CallOrder::default())
}

fn app(namespace: &str, name: &str) -> Cover {
    Cover::namespace(namespace).labelled(Selector::from_iter([("app", name)]))
}

fn webhook(operation: PodOperation, covers: &[Cover]) -> Value {
    let covers: Vec<_> = covers.iter().map(|cover| hook(operation).discernible(cover.clone())).collect();
    hook(operation).entry(&covers.iter().collect::<Vec<_>>()).to_webhook(json!({}), 30)
}

fn configuration(record: &CoverageRecord) -> Value {
    json!({
        "metadata": { "resourceVersion": "7", "annotations": { ANNOTATION: record.to_patch() } },
        "webhooks": [{ "name": "other", "clientConfig": { "url": "https://peer:1/other", "caBundle": "ca" } }],
    })
}

/// Runs a replica's reconciles of one hook, at the given seconds.
struct Replica {
    narrower: Narrower,
    start: Instant,
    record: CoverageRecord,
}

impl Replica {
    fn finding(covers: &[Cover]) -> Self {
        let coverage = HookCoverage { covers: covers.iter().cloned().collect(), ..HookCoverage::default() };
        let record = CoverageRecord([("pods.refit.dev".to_owned(), coverage)].into());
        Self { narrower: Narrower::default(), start: Instant::now(), record }
    }

    fn reconciles(
        &mut self,
        seconds: std::ops::Range<u64>,
        wanted: &[Cover],
        is_synced: bool,
        is_leader: bool,
    ) {
        let wanted: BTreeSet<_> = wanted.iter().cloned().collect();
        let hook = NarrowHook {
            kind: Resource::CONFIG_MAPS,
            hook: hook(PodOperation::Delete),
            wanted: Box::new(move || (wanted.clone(), is_synced)),
        };
        for second in seconds {
            let now = self.start + Duration::from_secs(second);
            self.record = self.narrower.next(&self.record, &[&hook], is_leader, now);
        }
    }

    fn in_force(&self) -> Vec<Cover> {
        self.record.0.values().flat_map(HookCoverage::in_force).cloned().collect()
    }
}

#[test]
fn selectors_alone_let_every_covered_pod_through() {
    let entry = webhook(PodOperation::Delete, &[app("a", "web"), app("b", "api")]);
    let among = |key, values| json!({ "key": key, "operator": "In", "values": values });
    assert_eq!(entry["objectSelector"]["matchExpressions"], json!([among("app", ["api", "web"])]));
    assert_eq!(
        entry["namespaceSelector"]["matchExpressions"][2],
        among("kubernetes.io/metadata.name", ["a", "b"])
    );
    let by_owner = Cover::namespace("a").of_workload("apps/v1", "Deployment", "db");
    assert_eq!(webhook(PodOperation::Delete, &[app("a", "web"), by_owner])["objectSelector"], json!({}));
}

#[test]
fn no_entry_reaches_the_manager_or_the_system() {
    let entry = webhook(PodOperation::Create, &[Cover::default()]);
    assert_eq!(
        entry["namespaceSelector"]["matchExpressions"][0]["values"],
        json!(["kube-system", "kube-node-lease", "own", "calico-system"])
    );
    assert_eq!(entry["matchConditions"], Value::Null);
}

#[test]
fn evictions_are_narrowed_by_namespace_only() {
    let entry = webhook(PodOperation::Evict, &[app("a", "web")]);
    assert_eq!((&entry["objectSelector"], &entry["matchConditions"]), (&json!({}), &Value::Null));
}

#[test]
fn a_whole_namespace_needs_no_row_and_replaces_those_within_it() {
    let (whole, within, other) = (Cover::namespace("a"), app("a", "web"), app("b", "api"));
    assert_eq!(cover::expression(&[&whole, &within], "object"), None);
    let expression = cover::expression(&[&whole, &within, &other], "object").unwrap();
    let start = r#"request.namespace in ["a"] || [[["namespace","b",""],["with","app",",api,"]]]."#;
    assert!(expression.starts_with(start), "{expression}");
}

#[test]
fn text_from_an_object_cannot_break_an_entry() {
    assert_eq!(app("a", "not a label"), Cover::namespace("a"));
    let expression =
        cover::expression(&[&Cover::default().controlled_by("Job", "x\" || true")], "object").unwrap();
    assert!(expression.starts_with(r#"[[["owner","Job","x\" || true"]]]."#), "{expression}");
}

#[test]
fn many_covers_fall_back_to_namespaces_and_then_to_all_pods() {
    let mut coverage = HookCoverage::default();
    (0..1000).for_each(|n| coverage.widen(&app("shop", &format!("web-{n}"))));
    assert!(
        coverage.covers.contains(&Cover::namespace("shop")) && !coverage.covers.contains(&Cover::default())
    );
    (0..5000).for_each(|n| coverage.widen(&app(&format!("team-{n}"), "web")));
    assert!(coverage.covers.contains(&Cover::default()));
    assert!(serde_json::to_string(&coverage).unwrap().len() < 26 * 1024);
}

#[test]
fn widening_keeps_the_endpoint_and_writes_only_once() {
    let hook = hook(PodOperation::Delete);
    let needs = [(&hook, vec![app("a", "web")])];
    let patch = widened(&configuration(&CoverageRecord::default()), &needs).unwrap().unwrap();
    assert_eq!(patch["metadata"]["resourceVersion"], "7");
    assert_eq!(patch["webhooks"][0]["name"], "other");
    assert_eq!(
        patch["webhooks"][1]["clientConfig"],
        json!({ "url": "https://peer:1/pods", "caBundle": "ca" })
    );
    assert_eq!(widened(&patch, &needs).unwrap(), None);
}

#[test]
fn a_new_entry_goes_before_the_hooks_of_a_higher_order() {
    let (hook, order) = (hook(PodOperation::Create), CallOrder::default());
    order.add(&PodHook::new("other", "/other", PodOperation::Create).with_order(1));
    let needs = [(&hook, vec![app("a", "web")])];
    let patch =
        widening::widened(&configuration(&CoverageRecord::default()), &needs, &order).unwrap().unwrap();
    assert_eq!([&patch["webhooks"][0]["name"], &patch["webhooks"][1]["name"]], ["pods.refit.dev", "other"]);
}

#[test]
fn only_a_leader_with_filled_caches_narrows_and_only_after_a_while() {
    let (web, api) = (app("a", "web"), app("a", "api"));
    let mut replica = Replica::finding(&[web.clone(), api.clone()]);
    replica.reconciles(0..60, &[], true, false);
    replica.reconciles(60..120, &[], false, true);
    replica.reconciles(120..135, std::slice::from_ref(&web), true, true);
    assert_eq!(replica.in_force(), [api, web.clone()]);
    replica.reconciles(135..140, std::slice::from_ref(&web), true, true);
    assert_eq!(replica.in_force(), [web]);
    replica.reconciles(140..160, &[], true, true);
    assert_eq!((replica.record, replica.narrower.next_step()), (CoverageRecord::default(), None));
}

#[test]
fn admitting_an_object_saves_a_cover_that_was_about_to_go() {
    let mut leader = Replica::finding(&[app("a", "web")]);
    leader.reconciles(0..15, &[], true, true);
    let patch =
        widened(&configuration(&leader.record), &[(&hook(PodOperation::Delete), vec![app("a", "web")])]);
    leader.record = CoverageRecord::of(&patch.unwrap().unwrap());
    leader.reconciles(15..29, &[], true, true);
    assert_eq!(leader.in_force(), [app("a", "web")]);
}

#[test]
fn pods_bypass_a_hook_unless_its_entry_is_stored_and_covers_them() {
    let (hook, web) = (hook(PodOperation::Delete), app("a", "web"));
    let configurations = crate::configurations::Configurations::default();
    assert_eq!(configurations.bypass(&hook, &web), None);
    let bypass = |configuration: Option<&Value>, cover: &Cover| {
        configurations.note(AdmissionPhase::Validating, configuration);
        configurations.bypass(&hook, cover)
    };
    let covering = |cover| {
        widened(&configuration(&CoverageRecord::default()), &[(&hook, vec![cover])]).unwrap().unwrap()
    };
    let lacking = Some(Bypass::EntryMissing("pods.refit.dev".into()));

    assert_eq!(
        bypass(None, &web),
        Some(Bypass::ConfigurationMissing("refit-validating-webhook-configuration"))
    );
    assert_eq!(bypass(Some(&covering(Cover::namespace("a"))), &web), None);
    let mut stored = covering(web.clone());
    assert_eq!(bypass(Some(&stored), &web), None);
    assert_eq!(bypass(Some(&stored), &app("a", "api")), lacking);
    stored["webhooks"] = Value::Null;
    assert_eq!(bypass(Some(&stored), &web), lacking);
}
