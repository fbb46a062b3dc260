use refit_api::sidecarset::{SidecarSet, marks};
use refit_api::{Gate, Gates, Kind as _, Time};
use serde_json::{Value, json};

use super::*;
use crate::output::CommandResult;

/// Previews `edit` of the settled workload `web`, which has `spec` merged into four pods of two containers.
fn preview(kind: SupportedKind, spec: Value, edit: impl FnOnce(&mut Value, &mut Inputs)) -> Preview {
    let mut json = json!({
        "apiVersion": kind.resource().api_version(),
        "metadata": {"name": "web", "namespace": "shop", "uid": "set", "generation": 1},
        "spec": {
            "replicas": 4,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [{"name": "app", "image": "web:1"}, {"name": "log", "image": "log:1"}]},
            },
        },
    });
    json_patch::merge(&mut json["spec"], &spec);
    let nodes = (0..4).map(|at| json!({"metadata": {"name": format!("n{at}")}})).collect();
    let first = WorkloadObject::new(kind, json).unwrap();
    let mut rollout =
        ModelRollout::new(&first, Inputs { nodes, ..Inputs::default() }, ManagerSettings::default()).unwrap();
    rollout.run().unwrap();

    let (mut json, mut inputs) = rollout.export();
    // The preview's model counts UIDs from the start again, so the copied objects need other UIDs.
    inputs = Inputs { pods: renamed(inputs.pods), pvcs: renamed(inputs.pvcs), ..inputs };
    json["spec"] = first.json["spec"].clone();
    json["metadata"]["generation"] = 100.into();
    edit(&mut json["spec"], &mut inputs);
    let gates = Gates::default()
        .with(Gate::StatefulSetAutoResizePVCGate, true)
        .with(Gate::InPlaceWorkloadVerticalScaling, true);
    Preview::simulate(
        &WorkloadObject::new(kind, json).unwrap(),
        inputs,
        ManagerSettings { gates, ..ManagerSettings::default() },
        WorkloadChange::Configured,
    )
    .unwrap()
}

fn renamed(objects: Vec<Value>) -> Vec<Value> {
    serde_json::from_str(&json!(objects).to_string().replace("uid-", "real-")).unwrap()
}

fn app(spec: &mut Value) -> &mut Value {
    &mut spec["template"]["spec"]["containers"][0]
}

fn new_image(spec: &mut Value, _: &mut Inputs) {
    app(spec)["image"] = "web:2".into();
}

#[test]
fn the_waves_follow_a_policys_stages_past_its_checks_and_approvals() {
    for kind in [SupportedKind::CloneSet, SupportedKind::StatefulSet, SupportedKind::DaemonSet] {
        let previewed = preview(kind, json!({}), |spec, inputs| {
            new_image(spec, inputs);
            let rules = json!({
                "selector": {},
                "stages": [{"pods": 1, "approval": true}, {"pods": "50%", "bakeSeconds": 5}],
                "checks": [{"name": "errors", "query": "up", "max": 1}],
            });
            let policy = json!({"metadata": {"namespace": "shop", "name": "careful"}, "spec": rules});
            let workload = WorkloadObject::new(kind, json!({"metadata": {"namespace": "shop"}})).unwrap();
            inputs.policy = staging::PreviewedPolicy::among(&workload, &[policy], &[], None).unwrap();
        });
        let updates =
            previewed.effects.waves.iter().filter(|wave| wave.in_place.len() + wave.deleted.len() > 0);
        assert_eq!(updates.map(|wave| wave.stage).collect::<Vec<_>>(), [1, 2, 3, 3].map(Some), "{kind:?}");
        assert_eq!(previewed.waits, [""; 0], "{kind:?}");
        assert_eq!(previewed.assumptions, ["each stage is approved", "the checks pass"]);
        let lines: Vec<_> = previewed.policy.unwrap().lines().iter().map(|line| line.render(false)).collect();
        assert_eq!(lines[0], "RolloutPolicy/careful judges the revision, also by the checks errors:");
        assert_eq!(lines[2], "  stage 2  50% of the pods   bakes for 5 s");
    }
}

fn new_command(spec: &mut Value, _: &mut Inputs) {
    app(spec)["command"] = json!(["serve"]);
}

fn in_place(mut strategy: Value) -> Value {
    strategy["type"] = "InPlaceIfPossible".into();
    json!({"updateStrategy": strategy})
}

fn with_claims(mut spec: Value) -> Value {
    spec["volumeClaimTemplates"] =
        json!([{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}]);
    spec
}

fn text(preview: Preview) -> String {
    let lines = Previews { workloads: vec![preview], skipped: Vec::new() }.lines();
    lines.iter().map(|line| line.render(false) + "\n").collect()
}

#[test]
fn a_new_image_restarts_one_container_of_each_pod_in_waves() {
    let rolling = json!({"podUpdatePolicy": "InPlaceIfPossible", "maxUnavailable": 3});
    let spec = json!({"podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": rolling}});
    assert_eq!(
        text(preview(SupportedKind::StatefulSet, spec, new_image)),
        "asts/web would be changed\n  4 pods updated in place; container app restarts\n  \
         wave 1  update web-3, web-2, web-1\n  wave 2  update web-0\n"
    );
}

#[test]
fn a_recreation_names_the_field_and_the_pvcs_that_go() {
    let mut spec = with_claims(in_place(json!({})));
    spec["scaleStrategy"] = json!({"disablePVCReuse": true});
    let preview = preview(SupportedKind::CloneSet, spec, new_command);
    assert_eq!((preview.recreations(), preview.effects.claims_deleted.len()), (4, 4));
    assert!(
        text(preview).contains("because spec.template.spec.containers[0].command cannot change in place")
    );
}

#[test]
fn with_reuse_only_changed_claim_templates_cost_pvcs_and_surge_pods_replace_none() {
    for strategy in [json!({}), json!({"maxSurge": 2, "maxUnavailable": 0})] {
        let outcome = |edit: fn(&mut Value, &mut Inputs)| {
            let preview = preview(SupportedKind::CloneSet, with_claims(in_place(strategy.clone())), edit);
            assert_eq!((preview.effects.created, preview.effects.deleted.len()), (0, 0));
            (preview.recreations(), preview.effects.claims_deleted.len())
        };
        assert_eq!(outcome(new_image), (0, 0));
        assert_eq!(outcome(new_command), (4, 0));
        let with_larger_claims = outcome(|spec, inputs| {
            new_command(spec, inputs);
            spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
        });
        assert_eq!(with_larger_claims, (4, 4));
    }
}

#[test]
fn an_image_is_never_judged_by_its_name() {
    let preview = preview(SupportedKind::CloneSet, in_place(json!({})), |spec, _| {
        app(spec)["image"] = "web:broken".into()
    });
    assert_eq!((preview.effects.in_place[0].pods.len(), preview.waits.len()), (4, 0));
}

#[test]
fn recreations_that_a_pause_or_partition_puts_off_still_count() {
    for (hold, at_once) in [(json!({"paused": true}), 0), (json!({"partition": 3}), 1)] {
        let preview = preview(SupportedKind::CloneSet, in_place(hold), new_command);
        let now: usize = preview.effects.recreated.iter().map(|group| group.pods.len()).sum();
        assert_eq!((now, preview.recreations()), (at_once, 4));
    }
}

#[test]
fn a_scale_down_deletes_only_the_pvcs_that_the_policy_gives_up() {
    for (policy, claims) in [("Delete", vec!["data-web-3"]), ("Retain", vec![])] {
        let spec = with_claims(json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": policy}}));
        let effects = preview(SupportedKind::StatefulSet, spec, |spec, inputs| {
            spec["replicas"] = 3.into();
            inputs.pvcs[0]["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "a.b/v1", "kind": "Backup", "name": "b", "uid": "elsewhere"}]);
        })
        .effects;
        assert_eq!((effects.deleted, effects.recreated.len()), (vec!["web-3".to_owned()], 0));
        assert_eq!(effects.claims_deleted, claims);
    }
}

#[test]
fn a_surge_counts_as_recreating_and_a_move_to_other_nodes_does_not() {
    let surge = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}});
    let surged = preview(SupportedKind::DaemonSet, surge, new_image);
    assert_eq!((surged.recreations(), surged.effects.created), (4, 0));

    let moved = preview(SupportedKind::DaemonSet, json!({}), |spec, inputs| {
        inputs.nodes.push(json!({"metadata": {"name": "new", "labels": {"pool": "b"}}}));
        spec["template"]["spec"]["nodeSelector"] = json!({"pool": "b"});
    });
    assert_eq!((moved.recreations(), moved.effects.created, moved.effects.deleted.len()), (0, 1, 4));
}

#[test]
fn hooks_and_unready_pods_are_assumed_to_clear_and_are_named() {
    let spec = json!({
        "template": {"metadata": {"labels": {"hold": "yes"}}},
        "lifecycle": {"preDelete": {"labelsHandler": {"hold": "yes"}}},
    });
    let preview = preview(SupportedKind::StatefulSet, spec, |spec, inputs| {
        spec["replicas"] = 2.into();
        inputs.pods[0]["status"]["conditions"] = json!([]);
    });
    assert_eq!(preview.effects.deleted, ["web-3", "web-2"]);
    assert!(preview.assumptions[0].contains("preDelete") && preview.assumptions[1].ends_with(": web-0"));
}

#[test]
fn a_rollout_of_very_many_waves_is_still_counted_in_full() {
    let mut spec = in_place(json!({"maxUnavailable": 1}));
    spec["replicas"] = 150.into();
    let effects = preview(SupportedKind::CloneSet, spec, new_image).effects;
    assert!(effects.has_more_waves && effects.waves.iter().all(|wave| wave.in_place.len() == 1));
    assert_eq!(effects.in_place[0].pods.len(), 150);
}

#[test]
fn pvcs_that_follow_their_template_grow_and_their_pods_stay() {
    let preview = preview(SupportedKind::StatefulSet, with_claims(json!({})), |spec, inputs| {
        spec["volumeClaimUpdateStrategy"] = json!({"type": "OnPodRollingUpdate"});
        spec["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = "2Gi".into();
        inputs.classes.push(json!({"metadata": {"name": "fast"}, "allowVolumeExpansion": true}));
        for pvc in &mut inputs.pvcs {
            pvc["spec"]["storageClassName"] = "fast".into();
            pvc["status"] = json!({"phase": "Bound", "capacity": {"storage": "1Gi"}});
        }
    });
    assert_eq!((preview.effects.claims_grown.len(), preview.effects.disrupts()), (4, false));
}

#[test]
fn a_sidecar_set_updates_pods_of_one_name_in_two_namespaces() {
    let set = |image: &str| {
        let spec = json!({
            "selector": {"matchLabels": {"app": "web"}},
            "containers": [{"name": "proxy", "image": image}],
            "updateStrategy": {"maxUnavailable": 2},
        });
        let mut json = json!({"metadata": {"name": "mesh", "uid": "set", "generation": 1}, "spec": spec});
        SidecarSet::apply_defaults(&mut json, None, &Gates::default());
        WorkloadObject::new(SupportedKind::SidecarSet, json).unwrap()
    };
    let injected = set("proxy:1").spec::<SidecarSet>().unwrap().content;
    let stamp = |hash: &str| {
        json!({"mesh": {"hash": hash, "sidecarSetName": "mesh", "sidecarList": ["proxy"]}}).to_string()
    };
    let pod = |namespace: &str| {
        let annotations = json!({marks::INJECTED_LIST: "mesh", marks::HASH: stamp(&injected.hash), marks::HASH_WITHOUT_IMAGE: stamp(&injected.hash_without_image)});
        let mut pod = json!({
            "metadata": {"namespace": namespace, "name": "web", "labels": {"app": "web"}, "annotations": annotations},
            "spec": {"containers": [{"name": "app", "image": "web:1"}, {"name": "proxy", "image": "proxy:1"}]},
        });
        refit_model::kubelet::make_ready(&mut pod, "n1", Time::default());
        pod
    };
    let inputs = Inputs { pods: vec![pod("shop"), pod("blog")], ..Inputs::default() };
    let preview =
        Preview::simulate(&set("proxy:2"), inputs, ManagerSettings::default(), WorkloadChange::Configured)
            .unwrap();
    assert_eq!(preview.effects.in_place[0].pods, ["blog/web", "shop/web"]);
    assert_eq!(preview.effects.in_place[0].restarts, ["proxy"]);
}

#[test]
fn an_object_that_cannot_be_read_is_an_error_that_names_it() {
    let workload = WorkloadObject::new(
        SupportedKind::CloneSet,
        json!({"metadata": {"name": "web", "namespace": "shop"}}),
    )
    .unwrap();
    let inputs = Inputs { pods: vec![json!({"metadata": {"name": "odd"}, "spec": 3})], ..Inputs::default() };
    let error = Preview::simulate(&workload, inputs, ManagerSettings::default(), WorkloadChange::Created)
        .err()
        .unwrap();
    assert_eq!(error.to_string(), r#"cannot read Pod "odd""#);
}

#[test]
fn a_resize_that_is_refused_for_good_recreates_the_pods_or_waits() {
    use refit_runtime::{Cause, Failure, Intent};
    let rolling = json!({"updateStrategy": {"rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible"}}});
    let only = json!({"updateStrategy": {"type": "InPlaceOnly"}});
    for (kind, mut spec, recreations) in [
        (SupportedKind::CloneSet, in_place(json!({})), 4),
        (SupportedKind::StatefulSet, rolling, 4),
        (SupportedKind::CloneSet, only, 0),
    ] {
        let container = json!({"name": "app", "image": "web:1", "resources": {"requests": {"cpu": "100m"}}});
        spec["template"] = json!({"spec": {"containers": [container], "readinessGates": [{"conditionType": "InPlaceUpdateReady"}]}});
        let preview = preview(kind, spec, |spec, inputs| {
            app(spec)["resources"]["requests"]["cpu"] = "200m".into();
            let names = inputs.pods.iter().filter_map(|pod| pod["metadata"]["name"].as_str());
            let refusal =
                |name| Failure::on_pod(Intent::UpdateInPlace, name, Cause::Refused, "Pod QoS is immutable");
            inputs.refusals = names.map(refusal).collect();
        });
        assert_eq!(preview.recreations(), recreations);
        let (text, words) =
            (text(preview), if recreations > 0 { "change its QoS class" } else { "refuses to resize" });
        assert!(text.contains(words), "{text}");
    }
}
