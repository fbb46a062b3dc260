//! Which nodes get a pod, and how many at once.

use std::collections::HashSet;

use refit_api::names::is_dns_label;
use refit_cache::{Namespace, Node, Pod};
use refit_runtime::{Cause, Failure, Intent, Plan};
use serde_json::{Value, json};

use super::fixture::{Fixture, JOB, Job, manifest};
use crate::controller::changes_plans;

fn with_pod_spec(spec: Value) -> Value {
    json!({"template": {"spec": spec}})
}

#[test]
fn a_pod_has_the_templates_metadata_the_jobs_labels_and_its_node() {
    let metadata = json!({"labels": {"team": "ops"}, "annotations": {"note": "hi"}});
    for by_scheduler in [true, false] {
        let mut job = Fixture::new(1, json!({"template": {"metadata": metadata}}));
        job.assign_pods_by_scheduler = by_scheduler;
        job.reconcile();
        let view = job.pod_on("n0");
        let pod = job.cluster.json::<Pod>(&view.meta.name);
        let labels =
            json!({"team": "ops", "broadcastjob-name": JOB, "broadcastjob-controller-uid": "job-uid"});
        assert_eq!(
            (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]),
            (&labels, &metadata["annotations"])
        );
        assert_eq!(pod["metadata"]["generateName"], "sweep-");
        assert_eq!(&*view.meta.controller().unwrap().kind, "BroadcastJob");
        assert_eq!((view.pinned_to.is_some(), view.node.is_some()), (by_scheduler, !by_scheduler));
        assert!(pod["spec"]["tolerations"].is_null() && pod["spec"]["schedulerName"].is_null());
        assert_eq!(
            (job.summary().as_str(), job.status().start_time),
            ("running 1 1 0 0", Some(job.cluster.now))
        );
    }
}

#[test]
fn only_nodes_that_fit_get_a_pod_and_a_job_without_any_says_why() {
    let cpu =
        |amount| json!([{"name": "app", "image": "sweep:1", "resources": {"requests": {"cpu": amount}}}]);
    let build = |spec| {
        let mut job = Fixture::new(4, with_pod_spec(spec));
        let taint = |effect| json!({"spec": {"taints": [{"key": "gpu", "effect": effect}]}});
        job.cluster.patch::<Node>("n0", json!({"metadata": {"labels": {"pool": "a"}}}));
        job.cluster.patch::<Node>("n0", taint("PreferNoSchedule"));
        job.cordon("n1", true);
        job.cluster.patch::<Node>("n2", taint("NoSchedule"));
        job.cluster.patch::<Node>("n3", json!({"status": {"allocatable": {"cpu": "16"}}}));
        job.settle();
        job
    };
    for (spec, nodes) in [
        (json!({}), "n0 n3"),
        (json!({"nodeSelector": {"pool": "a"}}), "n0"),
        (json!({"nodeName": "n3"}), "n3"),
        (
            json!({"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]}),
            "n0 n1 n3",
        ),
        (json!({"tolerations": [{"operator": "Exists"}]}), "n0 n1 n2 n3"),
        (json!({"containers": cpu("5")}), "n3"),
    ] {
        assert_eq!(build(spec.clone()).nodes_with_pods().join(" "), nodes, "{spec}");
    }
    let mut job = build(json!({"containers": cpu("17")}));
    assert_eq!(job.summary(), "running 0 0 0 0");
    assert_eq!(
        job.status().waiting[0].to_string(),
        "the pod fits no node (1 cordoned, 1 with the taint gpu, 2 with too little cpu)"
    );
    job.cluster.patch::<Node>("n3", json!({"status": {"allocatable": {"cpu": "32"}}}));
    job.settle();
    assert_eq!(job.nodes_with_pods(), ["n3"]);
}

#[test]
fn parallelism_limits_the_active_pods_and_lowering_it_stops_none() {
    let mut job = Fixture::started(5, json!({"parallelism": 0}));
    assert_eq!((job.summary().as_str(), job.waits()), ("running 5 0 0 0", vec!["Parallelism"]));
    job.edit(json!({"parallelism": "50%"}));
    job.settle();
    assert_eq!(job.nodes_with_pods(), ["n0", "n1", "n2"]);
    assert_eq!(job.status().waiting[1].to_string(), "parallelism is used up; next in line: n3, n4");
    job.edit(json!({"parallelism": 1}));
    job.finish("n0", "Succeeded");
    job.finish("n1", "Succeeded");
    assert_eq!(job.summary(), "running 5 1 2 0");
    assert!(job.events.contains(&"TooManyActivePods"));
    job.finish("n2", "Succeeded");
    assert_eq!(job.summary(), "running 5 1 3 0");
}

#[test]
fn a_cordon_stops_no_running_pod_and_repeats_no_finished_one() {
    let mut job = Fixture::started(2, json!({}));
    job.finish("n0", "Succeeded");
    let pods = job.cluster.views::<Pod>();
    for is_cordoned in [true, false, true] {
        ["n0", "n1"].into_iter().for_each(|node| job.cordon(node, is_cordoned));
        job.settle();
        assert_eq!((job.summary().as_str(), &job.cluster.views::<Pod>()), ("running 2 1 1 0", &pods));
    }
    job.finish("n1", "Succeeded");
    assert_eq!(job.summary(), "completed 2 0 2 0");
}

#[test]
fn an_unbound_pod_goes_with_its_node_unless_it_has_been_bound_meanwhile() {
    let mut job = Fixture::new(4, json!({}));
    job.reconcile();
    job.cluster.remove::<Node>("n0");
    job.cordon("n1", true);
    job.cordon("n2", true);
    let plan = job.plan();
    job.cluster.step_pod(&job.pod_on("n2").meta.name);
    job.cluster.carry_out(&plan);
    job.settle();
    assert_eq!((job.nodes_with_pods().join(" "), job.summary()), ("n2 n3".into(), "running 2 2 0 0".into()));
}

#[test]
fn a_deleted_node_neither_holds_up_nor_fails_the_job() {
    let mut job = Fixture::started(2, json!({}));
    job.cluster.remove::<Node>("n1");
    // Kubernetes marks such a pod as failed before it removes the pod.
    job.finish("n1", "Failed");
    job.finish("n0", "Succeeded");
    assert_eq!(job.summary(), "completed 1 0 1 0");
}

#[test]
fn a_deleted_pod_is_replaced_once_it_is_gone_however_its_containers_exit() {
    for phase in ["Running", "Failed", "Succeeded"] {
        let mut job = Fixture::started(1, json!({}));
        let first = job.pod_on("n0");
        job.cluster.delete::<Pod>(&first.meta.name);
        job.cluster.patch::<Pod>(&first.meta.name, json!({"status": {"phase": phase}}));
        job.reconcile();
        assert_eq!((job.summary().as_str(), job.waits()), ("running 1 0 0 0", vec!["PodTerminating"]));
        job.settle();
        assert_ne!(job.pod_on("n0").meta.uid, first.meta.uid);
    }
}

#[test]
fn a_pod_that_cannot_finish_terminating_on_a_lost_node_holds_up_nothing() {
    let mut job = Fixture::started(2, json!({}));
    job.finish("n0", "Succeeded");
    let unreachable = json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]);
    job.cluster.patch::<Node>("n1", json!({"spec": {"taints": unreachable}}));
    job.cluster.delete::<Pod>(&job.pod_on("n1").meta.name);
    job.reconcile();
    assert_eq!(job.summary(), "completed 1 0 1 0");
}

#[test]
fn a_plan_from_an_old_cache_makes_no_second_pod() {
    let mut job = Fixture::new(2, json!({}));
    let old = job.plan();
    job.cluster.wait(60);
    job.add_node("n2");
    job.settle();
    job.cluster.carry_out(&old);
    assert_eq!(job.nodes_with_pods(), ["n0", "n1", "n2"]);
}

#[test]
fn thousands_of_nodes_get_valid_and_distinct_names_in_bounded_plans() {
    let mut job = Fixture::new(2000, json!({}));
    job.cluster.remove::<Job>(JOB);
    let mut long = manifest(json!({}));
    long["metadata"]["name"] = "a".repeat(63).into();
    job.cluster.insert::<Job>(long);
    assert_eq!(job.plan().actions.len(), Plan::MAX_ACTIONS);
    job.reconcile();
    let names: HashSet<_> = job.cluster.views::<Pod>().iter().map(|pod| pod.meta.name.clone()).collect();
    assert!(names.len() == 2000 && names.iter().all(|name| is_dns_label(name)));
}

#[test]
fn a_pod_without_the_jobs_labels_is_replaced_but_not_without_end() {
    let mut job = Fixture::started(1, json!({}));
    for expected in [2, 3, 3] {
        for pod in job.cluster.views::<Pod>() {
            job.cluster
                .patch::<Pod>(&pod.meta.name, json!({"metadata": {"labels": {"broadcastjob-name": null}}}));
        }
        job.settle();
        assert_eq!(job.nodes_with_pods().len(), expected);
    }
    assert_eq!(job.waits(), ["NameTaken"]);
}

#[test]
fn a_refused_creation_is_not_active_and_another_node_is_tried_next() {
    let mut job = Fixture::new(2, json!({}));
    let refused = job.plan().actions[0].subject.clone();
    job.failures = vec![Failure::on_pod(Intent::Create, &refused, Cause::Refused, "exceeded quota")];
    let plan = job.plan();
    assert_eq!(plan.actions[1].subject, refused);
    job.cluster.write_status(&plan);
    assert_eq!((job.summary().as_str(), job.waits()), ("running 2 0 0 0", vec!["WriteRefused"]));
}

#[test]
fn a_terminating_job_creates_nothing_and_an_invalid_one_says_so() {
    let mut job = Fixture::new(1, json!({}));
    job.cluster.patch::<Job>(JOB, json!({"metadata": {"deletionTimestamp": job.cluster.now}}));
    assert!(job.plan().actions.is_empty());
    for spec in [json!({"parallelism": "all"}), with_pod_spec(json!({"nodeSelector": 5}))] {
        let job = Fixture::started(1, spec);
        assert_eq!((job.nodes_with_pods().len(), job.waits()), (0, vec!["InvalidSpec"]));
    }
}

#[test]
fn a_node_wakes_jobs_when_it_comes_goes_or_may_fit_differently() {
    let mut job = Fixture::new(1, json!({}));
    for (patch, wakes) in [
        (json!({"metadata": {"annotations": {"refit.dev/note": "a"}}}), false),
        (json!({"metadata": {"labels": {"pool": "a"}}}), true),
        (json!({"spec": {"unschedulable": true}}), true),
        (json!({"status": {"allocatable": {"cpu": "8"}}}), true),
    ] {
        let old = job.cluster.view::<Node>("n0");
        job.cluster.patch::<Node>("n0", patch.clone());
        assert_eq!(
            changes_plans(old.as_deref(), job.cluster.view::<Node>("n0").as_deref()),
            wakes,
            "{patch}"
        );
        assert!(changes_plans(old.as_deref(), None));
    }
}

#[test]
fn a_job_leaves_out_the_nodes_that_its_namespace_does_not_select() {
    let mut job = Fixture::new(2, json!({}));
    job.cluster.patch::<Node>("n1", json!({"metadata": {"labels": {"pool": "a"}}}));
    let annotations = json!({"scheduler.alpha.kubernetes.io/node-selector": "pool=a"});
    job.cluster.insert::<Namespace>(json!({"metadata": {"name": "shop", "annotations": annotations}}));
    job.settle();
    assert_eq!(job.nodes_with_pods(), ["n1"]);
    job.finish("n1", "Succeeded");
    assert_eq!(job.summary(), "completed 1 0 1 0");
}
