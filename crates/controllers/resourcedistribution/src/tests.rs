//! The planner's rules, on namespaces and objects that are held in memory.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::resourcedistribution::{DISTRIBUTED_KEYS, FROM, HASH};
use refit_api::{Time, WaitReason};
use refit_cache::{Namespace, View};
use refit_runtime::{Action, Cause, Outcome, Plan, Verb, Write, WriteError};
use serde_json::{Value, json};

use crate::snapshot::{DistributionObject, Snapshot};
use crate::survey::Survey;
use crate::{plan, refusal};

const PASSWORD: &str = "aHVudGVyMg==";

struct World {
    distribution: Value,
    /// The metadata of each namespace.
    namespaces: BTreeMap<String, Value>,
    /// The object of the source's name in each namespace.
    objects: BTreeMap<String, Value>,
    /// The API server refuses every write to this namespace, with these words.
    refusing: Option<(&'static str, String)>,
    survey: Option<Survey>,
    now: Time,
    reads: Cell<usize>,
    writes: usize,
}

impl World {
    /// Returns a world that has settled, in which the namespaces `a` and `b` are targets and `c` is not.
    fn new() -> Self {
        let mut world = Self::unsettled(2);
        world.settle();
        world
    }

    fn unsettled(targets: usize) -> Self {
        let resource = json!({
            "apiVersion": "v1", "kind": "Secret", "stringData": {"password": "hunter2"},
            "metadata": {"name": "login", "namespace": "elsewhere", "uid": "exported", "labels": {"team": "shop"}},
        });
        let spec = json!({"resource": resource, "targets": {"namespaceLabelSelector": {"matchLabels": {"in": "yes"}}}});
        let mut world = World {
            distribution: json!({"metadata": {"name": "rd", "uid": "rd-1", "generation": 1}, "spec": spec}),
            namespaces: BTreeMap::new(),
            objects: BTreeMap::new(),
            refusing: None,
            survey: None,
            now: Time::from_seconds(1_700_000_000),
            reads: Cell::new(0),
            writes: 0,
        };
        let names = ["a".into(), "b".into()].into_iter().chain((2..).map(|number| format!("n{number}")));
        names.take(targets).for_each(|name| world.add_namespace(&name, "yes"));
        world.add_namespace("c", "no");
        world
    }

    fn add_namespace(&mut self, name: &str, label: &str) {
        self.namespaces.insert(name.into(), json!({"name": name, "uid": name, "labels": {"in": label}}));
    }

    fn edit(&mut self, spec: Value) {
        let generation = self.distribution["metadata"]["generation"].as_i64().unwrap() + 1;
        json_patch::merge(
            &mut self.distribution,
            &json!({"metadata": {"generation": generation}, "spec": spec}),
        );
    }

    fn tamper(&mut self, namespace: &str, patch: Value) {
        json_patch::merge(self.objects.get_mut(namespace).unwrap(), &patch);
    }

    fn namespace(&self, name: &str) -> Namespace {
        Namespace::decode(&json!({"metadata": self.namespaces[name]}).to_string()).unwrap()
    }

    fn plan(&mut self, distribution: &DistributionObject) -> Plan {
        let (objects, reads) = (&self.objects, &self.reads);
        let snapshot = Snapshot {
            distribution,
            namespaces: self.namespaces.keys().map(|name| Arc::new(self.namespace(name))).collect(),
            read: &|_, key| {
                reads.set(reads.get() + 1);
                Ok(objects.get(&*key.namespace).cloned())
            },
            copies: self.survey.as_ref().map_or(0, |survey| survey.0.len()),
            now: self.now,
        };
        let survey = self.survey.get_or_insert_with(|| plan::first_survey(&snapshot).unwrap_or_default());
        plan::plan(&snapshot, survey)
    }

    fn write(&mut self, Write { target, verb }: &Write) -> Outcome {
        let namespace = target.key.namespace.to_string();
        self.writes += 1;
        if let Some((_, message)) = self.refusing.as_ref().filter(|(name, _)| *name == namespace) {
            return Outcome::Failed(WriteError::new(target, Cause::Refused, message));
        }
        assert!(matches!(verb, Verb::Create(_) | Verb::DryRun(_)) || target.resource_version == Some(7));
        match verb {
            Verb::DryRun(_) => {}
            Verb::Create(_) if self.objects.contains_key(&namespace) => return Outcome::Stale,
            Verb::Create(json) => {
                self.objects.insert(namespace.clone(), serde_json::from_str(json).unwrap());
                self.tamper(
                    &namespace,
                    json!({"metadata": {"uid": self.writes.to_string(), "resourceVersion": "7"}}),
                );
            }
            Verb::JsonPatch(operations) => {
                let patch: json_patch::Patch = serde_json::from_value(json!(operations)).unwrap();
                json_patch::patch(self.objects.get_mut(&namespace).unwrap(), &patch).unwrap();
            }
            Verb::Delete => drop(self.objects.remove(&namespace)),
            other => panic!("{other:?}"),
        }
        Outcome::Applied
    }

    fn run(&mut self, distribution: &DistributionObject, action: &Action) {
        let mut outcomes = action.writes.iter().map(|write| self.write(write));
        let mut outcome = outcomes.find(|outcome| *outcome != Outcome::Applied).unwrap_or(Outcome::Applied);
        let namespace = self.namespace(&action.subject);
        plan::learn(
            self.survey.as_mut().unwrap(),
            distribution,
            Some(&namespace),
            action,
            &mut outcome,
            self.now,
        );
        assert!(!format!("{outcome:?}").contains(PASSWORD));
    }

    /// Reconciles until nothing is left to do at the present time, and returns the time of the next reconcile.
    fn settle(&mut self) -> Option<Time> {
        for _ in 0..100 {
            let distribution = DistributionObject::decode(&self.distribution.to_string()).unwrap();
            let plan = self.plan(&distribution);
            plan.actions.iter().for_each(|action| self.run(&distribution, action));
            if let Some(Verb::ReplaceStatus(status)) = plan.status.map(|status| status.write.verb) {
                self.distribution["status"] = status;
            } else if plan.look_again.is_none_or(|time| time > self.now) {
                return plan.look_again;
            }
        }
        panic!("the distribution does not settle");
    }

    fn pass(&mut self, seconds: i64) {
        let end = self.now.plus_seconds(seconds);
        while let Some(next) = self.settle().filter(|next| *next <= end) {
            self.now = next;
        }
        self.now = end;
    }

    fn holders(&self) -> String {
        self.objects.keys().cloned().collect::<Vec<_>>().join(" ")
    }

    /// Returns the counts, and each true condition with its namespaces.
    fn summary(&self) -> String {
        let status = &self.distribution["status"];
        assert_eq!(status["observedGeneration"], self.distribution["metadata"]["generation"]);
        let conditions = status["conditions"].as_array().unwrap();
        assert_eq!(conditions.len(), 6);
        let failed = conditions.iter().filter(|it| it["status"] == "True");
        let failed: String = failed.map(|it| format!(" {}={}", it["type"], it["failedNamespace"])).collect();
        let count = |field: &str| status[field].as_u64().unwrap_or(0);
        format!("{}+{}={}{}", count("succeeded"), count("failed"), count("desired"), failed.replace('"', ""))
    }
}

#[test]
fn a_new_distribution_costs_one_write_for_each_target_and_no_read() {
    let mut world = World::unsettled(300);
    world.settle();
    assert_eq!((world.summary().as_str(), world.writes, world.reads.get()), ("300+0=300", 300, 0));
    let metadata = &world.objects["a"]["metadata"];
    assert_eq!([&metadata["namespace"], &metadata["annotations"][FROM]], ["a", "rd"]);
    assert_eq!(metadata["ownerReferences"][0]["uid"], "rd-1");
    assert_eq!(world.objects["a"]["data"], json!({"password": PASSWORD}));
}

#[test]
fn copies_follow_the_namespaces_and_the_targets_at_once() {
    let mut world = World::new();
    world.add_namespace("b", "no");
    world.add_namespace("d", "yes");
    world.settle();
    assert_eq!(world.holders(), "a d");
    let list =
        |names: &[&str]| json!({"list": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
    world.edit(
        json!({"targets": {"includedNamespaces": list(&["c", "z"]), "excludedNamespaces": list(&["a"])}}),
    );
    world.namespaces.get_mut("d").unwrap()["deletionTimestamp"] = json!("2023-01-01T00:00:00Z");
    world.settle();
    assert_eq!(
        (world.holders().as_str(), world.summary().as_str()),
        ("c d", "1+2=3 NamespaceNotExists=[d,z]")
    );
}

#[test]
fn an_edit_reaches_data_and_metadata_and_leaves_what_others_added() {
    let mut world = World::new();
    world.tamper(
        "a",
        json!({"metadata": {"labels": {"own": "1"}, "finalizers": ["a/b"]}, "data": {"added": ""}}),
    );
    let hash = world.objects["a"]["metadata"]["annotations"][HASH].clone();
    world.edit(
        json!({"resource": {"metadata": {"labels": {"team": null, "tier": "1"}}, "data": {"user": "bWU="}}}),
    );
    world.settle();
    let copy = &world.objects["a"];
    assert_eq!(copy["data"], json!({"password": PASSWORD, "user": "bWU="}));
    assert_eq!(copy["metadata"]["labels"], json!({"own": "1", "tier": "1"}));
    assert_eq!(copy["metadata"]["finalizers"], json!(["a/b"]));
    assert_ne!(copy["metadata"]["annotations"][HASH], hash);
}

#[test]
fn a_changed_frozen_or_deleted_copy_is_repaired_within_a_minute() {
    let changed = json!({"password": "b3RoZXI="});
    for patch in
        [json!({"data": changed}), json!({"data": changed, "immutable": true}), json!({"type": "a/b"})]
    {
        let mut world = World::new();
        let (uid, is_replaced) =
            (world.objects["a"]["metadata"]["uid"].clone(), patch != json!({"data": changed}));
        world.tamper("a", patch);
        world.objects.remove("b");
        world.pass(60);
        for copy in ["a", "b"].map(|name| &world.objects[name]) {
            assert_eq!([&copy["data"]["password"], &copy["type"]], [PASSWORD, "Opaque"]);
        }
        assert_eq!(world.objects["a"]["metadata"]["uid"] != uid, is_replaced);
    }
}

#[test]
fn a_frozen_copy_that_could_not_be_made_again_is_kept() {
    let mut world = World::new();
    world.tamper("a", json!({"immutable": true}));
    world.refusing = Some(("a", "no".into()));
    world.pass(60);
    assert_eq!(
        (world.holders().as_str(), world.summary().as_str()),
        ("a b", "1+1=2 UpdateResourceFailed=[a]")
    );
}

#[test]
fn an_object_that_is_not_a_copy_is_never_changed_or_deleted() {
    let mut world = World::unsettled(2);
    let owners = json!([{"uid": "rd-1"}, {"uid": "rd-0", "controller": true}]);
    let other =
        json!({"metadata": {"annotations": {FROM: "rd"}, "ownerReferences": owners}, "data": {"own": ""}});
    world.objects.extend(["a", "c"].map(|name| (name.into(), other.clone())));
    world.pass(600);
    assert_eq!(world.summary(), "1+1=2 ConflictOccurred=[a]");
    assert_eq!([&world.objects["a"], &world.objects["c"]], [&other; 2]);
    world.objects.remove("a");
    world.pass(60);
    assert_eq!(world.summary(), "2+0=2");
}

#[test]
fn a_refusal_in_one_namespace_stops_no_other_and_backs_off() {
    let mut world = World::unsettled(2);
    world.refusing =
        Some(("a", format!("admission webhook \"policy.example.com\" denied the request: {PASSWORD}")));
    world.pass(600);
    assert_eq!((world.holders().as_str(), world.summary().as_str()), ("b", "1+1=2 CreateResourceFailed=[a]"));
    assert!((10..=20).contains(&world.writes), "{} writes", world.writes);
    let status = world.distribution["status"].to_string();
    assert!(status.contains("policy.example.com") && !status.contains(PASSWORD), "{status}");
    world.refusing = None;
    world.pass(60);
    assert_eq!(world.summary(), "2+0=2");
}

#[test]
fn a_refusal_is_reworded_without_anything_that_it_quotes() {
    for (message, cause) in [
        ("secrets \"a\" is forbidden: exceeded quota: q, requested: hunter2", "ResourceQuota"),
        (
            "secrets \"a\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied: hunter2",
            "Policy p",
        ),
        ("admission webhook \"w\" denied the request: ValidatingAdmissionPolicy 'hunter2'", "webhook w"),
        ("Invalid value: \"admission webhook \"hunter2\"\"", "withheld"),
        ("hunter2", "withheld"),
    ] {
        let reworded = refusal::without_values(message);
        assert!(reworded.contains(cause) && !reworded.contains("hunter2"), "{reworded}");
    }
}

#[test]
fn a_new_leader_rewrites_no_copy_of_openkruise_and_finds_those_outside_the_targets() {
    let mut world = World::new();
    for name in ["a", "b"] {
        world.tamper(name, json!({"metadata": {"annotations": {DISTRIBUTED_KEYS: null}}}));
    }
    world.objects.insert("c".into(), world.objects["a"].clone());
    (world.survey, world.writes) = (None, 0);
    world.settle();
    assert_eq!(world.reads.get(), 0);
    world.pass(60);
    assert_eq!((world.holders().as_str(), world.writes, world.reads.get()), ("a b", 1, 3));
    world.pass(60);
    assert_eq!((world.writes, world.reads.get()), (1, 5));
}

#[test]
fn a_new_leader_finishes_an_edit_at_once() {
    let mut world = World::new();
    world.edit(json!({"resource": {"data": {"user": "bWU="}}}));
    world.survey = None;
    world.settle();
    assert_eq!((world.summary().as_str(), &world.objects["b"]["data"]["user"]), ("2+0=2", &json!("bWU=")));
}

#[test]
fn routine_reads_keep_to_their_rate_however_many_copies_there_are() {
    let mut world = World::unsettled(2400);
    world.settle();
    world.pass(30);
    assert!((450..=750).contains(&world.reads.get()), "{} reads in 30 s", world.reads.get());
}

#[test]
fn a_spec_that_cannot_be_read_or_is_being_deleted_changes_no_copy() {
    let mut world = World::new();
    world.edit(json!({"targets": {"namespaceLabelSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}}));
    world.pass(120);
    assert_eq!(world.distribution["status"]["waiting"][0]["reason"], WaitReason::InvalidSpec.as_str());
    assert_eq!(world.holders(), "a b");

    let mut world = World::new();
    world.distribution["metadata"]["deletionTimestamp"] = json!("2023-01-01T00:00:00Z");
    world.objects.clear();
    world.pass(120);
    assert_eq!(world.holders(), "");
}
