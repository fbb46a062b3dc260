//! A model cluster with a native StatefulSet `db`, its controller, a driver and perhaps an owner.

use refit_api::volumeresize::ClaimState;
use refit_api::{Condition, Gates, Quantity};
use refit_cache::{Node, Pod, Pvc, StorageClass, View};
use refit_model::Cluster;
use refit_runtime::{Action, Cause, Failure, Intent, Plan, ReconcileContext, Verb, Write, WriteError};
use refit_webhook::Verdict;
use serde_json::{Value, json};

use crate::admission;
use crate::journal::RecreationJournal;
use crate::plan::{FINALIZER, Purpose, plan};
use crate::snapshot::set::TargetSet;
use crate::snapshot::{LiveReads, ResizeObject, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Driver {
    Online,
    AtMount,
    Fails(&'static str),
}

pub(super) struct World {
    pub(super) cluster: Cluster,
    pub(super) driver: Driver,
    /// What something creates whenever the set is absent.
    pub(super) recreated_as: Option<Value>,
    pub(super) quotas: Vec<Value>,
    /// The API server refuses writes with this purpose to the object of this name, or to any if that is empty.
    pub(super) refuses: Option<(Purpose, &'static str)>,
    pub(super) evicted: Vec<String>,
    pub(super) writes: usize,
    /// The manager dies instead of making this write.
    pub(super) dies_at: Option<usize>,
}

pub(super) fn size(text: &str) -> Quantity {
    text.parse().unwrap()
}

pub(super) fn manifest(size: &str) -> Value {
    let spec = json!({"storageClassName": "fast", "resources": {"requests": {"storage": size}}});
    json!({
        "apiVersion": "apps/v1",
        "metadata": {"name": "db"},
        "spec": {
            "replicas": 3,
            "selector": {"matchLabels": {"app": "db"}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}],
        },
    })
}

pub(super) fn owned(mut set: Value) -> Value {
    set["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "owner", "controller": true}]);
    set
}

impl World {
    /// Three ready pods with 10Gi each.
    pub(super) fn new() -> Self {
        Self::with_set(manifest("10Gi"))
    }

    pub(super) fn with_set(set: Value) -> Self {
        let mut cluster = Cluster::default();
        cluster.insert::<TargetSet>(set);
        cluster.insert::<StorageClass>(json!({"metadata": {"name": "fast"}, "allowVolumeExpansion": true}));
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        (0..3).for_each(|n| {
            cluster.insert::<Node>(json!({"metadata": {"name": format!("node-{n}")}, "status": ready}))
        });
        let (recreated_as, quotas, refuses, evicted, writes, dies_at) = Default::default();
        let mut world = World {
            cluster,
            driver: Driver::Online,
            recreated_as,
            quotas,
            refuses,
            evicted,
            writes,
            dies_at,
        };
        while world.step() {}
        world.cluster.wait(60);
        world
    }

    /// Creates or changes the VolumeResize `db`.
    pub(super) fn ask(&mut self, size: &str, mut spec: Value) {
        spec["statefulSetName"] = "db".into();
        spec["claims"] = json!([{"name": "data", "size": size}]);
        match self.cluster.view::<ResizeObject>("db") {
            Some(_) => self.cluster.patch::<ResizeObject>("db", json!({"spec": spec})),
            None => self.cluster.insert::<ResizeObject>(json!({"metadata": {"name": "db"}, "spec": spec})),
        }
    }

    /// An update of the set's claim templates, through admission.
    pub(super) fn edit_size(&mut self, size: &str) {
        let old = self.cluster.json::<TargetSet>("db").clone();
        let mut new = old.clone();
        new["spec"]["volumeClaimTemplates"] = manifest(size)["spec"]["volumeClaimTemplates"].take();
        let Verdict::MutateAndWarn(admitted, _) = admission::record_edit(&old, &new, &Gates::default())
        else {
            panic!("the edit was not recorded")
        };
        assert_eq!(admitted["spec"], old["spec"], "Kubernetes would refuse this");
        self.cluster.edit::<TargetSet>("db", |set| *set = admitted);
    }

    pub(super) fn plan_of(&self, name: &str, failure: Option<Failure>) -> Plan {
        let cluster = &self.cluster;
        let Some(resize) = cluster.view::<ResizeObject>(name) else { return Plan::default() };
        let set = cluster.view::<TargetSet>("db");
        let journal_key = RecreationJournal::key("ns", &resize.meta);
        let live = resize.meta.has_finalizer(FINALIZER).then(|| LiveReads {
            journal: cluster.view(&journal_key.name),
            set: set.as_ref().map(|_| cluster.json::<TargetSet>("db").clone()),
            journal_key,
        });
        let (resizes_of_set, claims, pods) = (cluster.views(), cluster.views(), cluster.views());
        let (nodes, classes, now) = (cluster.views(), cluster.views(), cluster.now);
        let snapshot = Snapshot {
            resize,
            resizes_of_set,
            set,
            claims,
            pods,
            nodes,
            classes,
            live,
            refusal: None,
            gates: Gates::default(),
            now,
        };
        plan(
            snapshot,
            &|| Ok(self.quotas.clone()),
            &ReconcileContext { failures: failure.as_slice(), ..cluster.reconcile_context() },
        )
    }

    /// One reconcile, and after a refusal the next, in which the refused action is backing off. Returns whether
    /// they wrote anything.
    pub(super) fn reconcile(&mut self) -> bool {
        let before = self.writes;
        if let Err(failure) = self.carry_out(self.plan_of("db", None)) {
            let mut plan = self.plan_of("db", Some(*failure.clone()));
            assert_eq!(plan.actions.remove(0).intent, failure.intent, "the attempt stays planned");
            self.carry_out(plan).expect("a refusal ends the attempt");
        }
        self.writes > before
    }

    fn carry_out(&mut self, plan: Plan) -> Result<(), Box<Failure>> {
        for Action { intent, subject, writes, .. } in plan.actions {
            for Write { target, verb } in writes {
                let purpose = Purpose::of_write_to(target.resource);
                if [Some((purpose, target.key.name.as_str())), Some((purpose, ""))].contains(&self.refuses) {
                    let error = WriteError::new(&target, Cause::Refused, "not today");
                    return Err(Box::new(Failure { intent, subject, error }));
                }
                match verb {
                    Verb::DryRun(_) => {}
                    _ if !self.survives_a_write() => return Ok(()),
                    verb => {
                        self.evicted.extend((verb == Verb::Evict).then(|| target.key.name.to_string()));
                        self.write(Write { target, verb });
                    }
                }
            }
        }
        Ok(())
    }

    fn survives_a_write(&mut self) -> bool {
        let survives = self.dies_at != Some(self.writes);
        self.writes += usize::from(survives);
        survives
    }

    fn write(&mut self, write: Write) {
        self.cluster.run(&Action::new(Intent::Maintain, "", vec![write]), 1);
    }

    /// Runs everything until it is still, with the clock stopped.
    pub(super) fn settle(&mut self) {
        assert!((0..300).any(|_| !(self.reconcile() | self.step())), "it never settles");
    }

    /// The same, with time for every wait to end.
    pub(super) fn settle_patiently(&mut self) {
        for _ in 0..5 {
            self.settle();
            self.cluster.wait(400);
        }
    }

    /// Everything but Refit moves once. Returns whether anything changed.
    pub(super) fn step(&mut self) -> bool {
        let before = self.cluster.reconcile_context().seed;
        self.step_set();
        self.cluster.views::<Pvc>().iter().for_each(|claim| self.step_claim(claim));
        self.cluster.step() || self.cluster.reconcile_context().seed != before
    }

    fn step_set(&mut self) {
        let cluster = &mut self.cluster;
        let Some(set) = cluster.view::<TargetSet>("db") else {
            return self.recreated_as.iter().for_each(|set| cluster.insert::<TargetSet>(set.clone()));
        };
        let uid = set.meta.uid.to_string();
        let owner = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid, "controller": true}]);
        // Claims have the set as their owner too, as with `whenDeleted: Delete`.
        let owners =
            json!({"metadata": {"ownerReferences": if set.meta.terminating { Value::Null } else { owner }}});
        for ordinal in 0..set.replicas {
            let (pod, claim) = (format!("db-{ordinal}"), format!("data-db-{ordinal}"));
            if cluster.view::<Pvc>(&claim).is_none() {
                let mut new = cluster.json::<TargetSet>("db")["spec"]["volumeClaimTemplates"][0].clone();
                new["metadata"] = json!({"name": claim, "labels": {"app": "db"}});
                new["status"] = json!({"phase": "Bound", "capacity": new["spec"]["resources"]["requests"]});
                cluster.insert::<Pvc>(new);
            }
            if cluster.view::<Pod>(&pod).is_none() {
                let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
                cluster.insert::<Pod>(json!({
                    "metadata": {"name": pod, "labels": {"app": "db", "controller-revision-hash": "db-1"}},
                    "spec": {"containers": [{"name": "db", "image": "db:1"}], "volumes": volumes},
                }));
            }
            cluster.patch::<Pod>(&pod, owners.clone());
            cluster.patch::<Pvc>(&claim, owners.clone());
        }
        if set.meta.terminating {
            cluster.delete::<TargetSet>("db");
        } else if set.update_revision.is_none() {
            let status = json!({"observedGeneration": set.meta.generation, "updateRevision": "db-1"});
            cluster.patch::<TargetSet>("db", json!({"status": status}));
        }
    }

    fn step_claim(&mut self, claim: &Pvc) {
        let (now, since) = (self.cluster.now, claim.expansion.as_ref().and_then(|it| it.since));
        let condition = |kind, message| json!({"conditions": [{"type": kind, "status": "True", "message": message, "lastTransitionTime": now}]});
        let pod = self.cluster.view::<Pod>(claim.meta.name.trim_start_matches("data-"));
        let is_mounted =
            pod.is_some_and(|pod| self.driver == Driver::Online || Some(pod.meta.created) > since);
        let status = match self.driver {
            _ if !claim.is_growing() => return,
            Driver::Fails(message) if since.is_none() => condition("ControllerResizeError", message),
            Driver::Fails(_) => return,
            _ if since.is_none() => condition("FileSystemResizePending", ""),
            _ if is_mounted => {
                json!({"conditions": null, "capacity": {"storage": claim.spec.request.to_string()}})
            }
            _ => return,
        };
        self.cluster.patch::<Pvc>(&claim.meta.name, json!({"status": status}));
    }

    pub(super) fn requests(&self) -> Vec<String> {
        self.cluster.views::<Pvc>().iter().map(|claim| claim.spec.request.to_string()).collect()
    }

    pub(super) fn states(&self) -> Vec<ClaimState> {
        self.cluster
            .view::<ResizeObject>("db")
            .unwrap()
            .status
            .claims
            .iter()
            .map(|claim| claim.state)
            .collect()
    }

    pub(super) fn condition(&self, kind: &str) -> Condition {
        let resize = self.cluster.view::<ResizeObject>("db").unwrap();
        resize.status.conditions.iter().find(|condition| condition.kind == kind).unwrap().clone()
    }

    pub(super) fn reason(&self) -> String {
        self.condition("Ready").reason
    }

    pub(super) fn uids<V: View>(&self) -> Vec<String> {
        let alive = self.cluster.views::<V>().into_iter().filter(|it| !it.meta().terminating);
        alive.map(|it| it.meta().uid.to_string()).collect()
    }
}
