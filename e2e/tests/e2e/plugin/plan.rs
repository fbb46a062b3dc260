//! `plan`'s prediction equals what then happens.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use fastrand::Rng;
use refit_e2e::harness::{Manifest, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{claim_templates, kubectl, refit, rolled_out, workload};
use crate::cloneset::{observed, waiting_for, web};

const CLAIMS: &str = "persistentvolumeclaims";
const EDITS: usize = 7;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    /// How many pods stay and change, for each set of restarted containers.
    in_place: BTreeMap<BTreeSet<String>, usize>,
    pods_gone: usize,
    pods_new: usize,
    claims_gone: usize,
}

fn predicted(plan: &Value) -> Outcome {
    let mut outcome = Outcome::default();
    for workload in plan.items("/workloads") {
        for group in workload.items("/inPlace") {
            let restarts = serde_json::from_value(group["restarts"].clone()).unwrap();
            *outcome.in_place.entry(restarts).or_default() += group.items("/pods").len();
        }
        let recreated: usize =
            workload.items("/recreated").iter().map(|group| group.items("/pods").len()).sum();
        outcome.pods_gone += recreated + workload.items("/deleted").len();
        outcome.pods_new += recreated + workload.int("/created") as usize;
        outcome.claims_gone += workload.items("/claimsDeleted").len();
    }
    outcome
}

fn happened(before: &[Vec<Value>; 2], after: &[Vec<Value>; 2]) -> Outcome {
    let missing = |these: &[Value], from: &[Value]| {
        these.iter().filter(|one| from.iter().all(|other| other.uid() != one.uid())).count()
    };
    let mut in_place = BTreeMap::new();
    for old in &before[0] {
        let Some(new) = after[0].iter().find(|new| new.uid() == old.uid()) else { continue };
        let restarts = |pod: &Value, name: &str| pod.container_status(name).int("/restartCount");
        let names = old.items("/spec/containers").iter().map(|container| container.text("/name"));
        let restarted: BTreeSet<_> =
            names.filter(|name| restarts(old, name) != restarts(new, name)).map(String::from).collect();
        let revision = "/metadata/labels/controller-revision-hash";
        if !restarted.is_empty() || old.text(revision) != new.text(revision) {
            *in_place.entry(restarted).or_default() += 1;
        }
    }
    Outcome {
        in_place,
        pods_gone: missing(&before[0], &after[0]),
        pods_new: missing(&after[0], &before[0]),
        claims_gone: missing(&before[1], &after[1]),
    }
}

/// The pods and the claims, once none is on its way out.
async fn at_rest(test: &Test) -> [Vec<Value>; 2] {
    test.wait_for("pods and claims to be at rest", async || {
        let (pods, claims) = (test.pods().await, test.list(CLAIMS, "").await);
        ensure!(
            pods.iter().all(|pod| pod.is_ready()) && !pods.iter().chain(&claims).any(Value::is_terminating)
        );
        Ok([pods, claims])
    })
    .await
}

/// Plans, applies, and compares. Returns the plan.
async fn check(test: &Test, manifest: &Value, name: &str) -> Value {
    let (text, before) = (serde_yaml::to_string(manifest).unwrap(), at_rest(test).await);
    let plan = kubectl(test, "refit plan -f - -o json", &text).await.json();
    kubectl(test, "apply -f -", &text).await.succeeds();
    rolled_out(test, name).await;
    // The garbage collector comes a moment after the rollout's end.
    test.wait_for("the plan to come true", async || {
        let outcome = happened(&before, &at_rest(test).await);
        ensure!(outcome == predicted(&plan), "{outcome:?} happened, after\n{text}\nand the plan {plan}");
        Ok(())
    })
    .await;
    plan
}

/// Makes one random change to a workload's spec. `rolling` points to the rolling update within it.
fn edit(spec: &mut Value, rolling: &str, step: usize, random: &mut Rng) {
    let container = format!("/template/spec/containers/{}", random.usize(..2));
    let mut set = |parent: &str, key: &str, value: Value| spec.pointer_mut(parent).unwrap()[key] = value;
    match random.usize(..9) {
        0..=2 => set(&container, "image", image(&format!("v{step}")).into()),
        3 => set(&container, "env", json!([{"name": "STEP", "value": step.to_string()}])),
        4 => set("/template/metadata", "annotations", json!({"step": step.to_string()})),
        5 => set(rolling, "maxUnavailable", random.u32(1..4).into()),
        6 => set(rolling, "partition", [0, 0, 1, 2][random.usize(..4)].into()),
        _ if spec["replicas"].is_null() => {
            spec["template"]["metadata"]["labels"]["step"] = step.to_string().into()
        }
        _ => spec["replicas"] = random.u32(2..6).into(),
    }
}

async fn check_random_edits(mut manifest: Value, rolling: &str, seed: u64) {
    let test = Test::new().await;
    let other_seed = std::env::var("REFIT_TEST_SEED").ok().map(|given| given.parse().unwrap());
    let seed = other_seed.unwrap_or(seed);
    let (name, mut random) = (format!("{}/web", manifest.text("/kind")), Rng::with_seed(seed));
    check(&test, &manifest, &name).await;
    let (mut updates, mut losses) = (0, 0);
    for step in 0..EDITS {
        (0..random.usize(1..4)).for_each(|_| edit(&mut manifest["spec"], rolling, step, &mut random));
        let outcome = predicted(&check(&test, &manifest, &name).await);
        (updates, losses) = (updates + outcome.in_place.len(), losses + outcome.pods_gone);
    }
    assert!(
        other_seed.is_some() || (updates > 0 && losses > 0),
        "seed {seed} leaves out updates in place, or the loss of pods"
    );
}

#[tokio::test]
async fn random_edits_of_a_cloneset_go_as_planned() {
    let strategy = json!({"type": "InPlaceIfPossible", "maxUnavailable": 2});
    let spec = json!({"replicas": 4, "updateStrategy": strategy, "volumeClaimTemplates": claim_templates()});
    check_random_edits(workload("apps.kruise.io/v1alpha1", "CloneSet", "web", spec), "/updateStrategy", 1)
        .await;
}

#[tokio::test]
async fn random_edits_of_a_statefulset_go_as_planned() {
    let spec = json!({
        "replicas": 4,
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"rollingUpdate": {"podUpdatePolicy": "InPlaceIfPossible", "maxUnavailable": 2}},
        "volumeClaimTemplates": claim_templates(),
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    });
    let set = workload("apps.kruise.io/v1beta1", "StatefulSet", "web", spec);
    check_random_edits(set, "/updateStrategy/rollingUpdate", 2).await;
}

#[tokio::test]
async fn random_edits_of_a_daemonset_go_as_planned() {
    let spec = json!({"updateStrategy": {"rollingUpdate": {"rollingUpdateType": "InPlaceIfPossible"}}});
    let set = workload("apps.kruise.io/v1alpha1", "DaemonSet", "web", spec);
    check_random_edits(set, "/updateStrategy/rollingUpdate", 3).await;
}

#[tokio::test]
async fn a_surge_at_the_other_api_version_goes_as_planned() {
    let test = Test::with_all_versions().await;
    let rolling = json!({"podUpdatePolicy": "InPlaceIfPossible", "maxSurge": 1, "maxUnavailable": 0});
    let spec = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": rolling}});
    let mut set = workload("apps.kruise.io/v1beta1", "CloneSet", "web", spec);
    check(&test, &set, "clone/web").await;

    set["spec"]["template"]["spec"]["containers"][0]["image"] = image("2").into();
    let plan = check(&test, &set, "clone/web").await;
    assert!(plan.text("/workloads/0/recreated/0/because").contains("maxSurge"), "{plan}");
}

#[tokio::test]
async fn edits_of_a_uniteddeployment_go_as_planned() {
    let test = Test::new().await;
    let mut united = include_str!("../../../../examples/uniteddeployment.yaml").into_json();
    check(&test, &united, "ud/web").await;

    united["spec"]["template"]["cloneSetTemplate"]["spec"]["template"]["spec"]["containers"][0]["image"] =
        image("2").into();
    assert_eq!(predicted(&check(&test, &united, "ud/web").await).in_place.values().sum::<usize>(), 4);

    united["spec"]["topology"]["subsets"].as_array_mut().unwrap().pop();
    let outcome = predicted(&check(&test, &united, "ud/web").await);
    assert_eq!((outcome.pods_gone, outcome.pods_new), (1, 1));

    refit(&test, "undo ud/web").await.succeeds();
    assert!(rolled_out(&test, "ud/web").await.ends_with("complete: 4 of 4 updated and ready\n"));
    assert!(at_rest(&test).await[0].iter().all(|pod| pod.text("/spec/containers/0/image") == "nginx:1.27"));
    refit(&test, "pause ud/web").await.fails(1, "has no pause");
}

#[tokio::test]
async fn an_upgrade_of_sidecars_goes_as_planned() {
    let test = Test::new().await;
    let name = format!("sidecarset/{}", test.namespace);
    let hot = json!({"upgradeType": "HotUpgrade", "hotUpgradeEmptyImage": image("empty")});
    let mut set = json!({
        "apiVersion": "apps.kruise.io/v1beta1", "kind": "SidecarSet", "metadata": {"name": test.namespace},
        "spec": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
            "selector": {"matchLabels": {"app": "web"}},
            "containers": [{"name": "agent", "image": image("1")}, {"name": "proxy", "image": image("1"), "upgradeStrategy": hot}],
            "updateStrategy": {"partition": 1},
        },
    });
    test.apply(&set).await;
    test.apply(workload("apps.kruise.io/v1alpha1", "CloneSet", "web", json!({"replicas": 3}))).await;
    test.ready_pods(3).await;
    // The pods get their sidecars without the controller, but `undo` needs its revision of this spec.
    test.wait_for_object("sidecarsets", &test.namespace, "to count the pods", |set| {
        set["status"]["matchedPods"] == 3
    })
    .await;

    set["spec"]["containers"][1]["image"] = image("2").into();
    let plan = check(&test, &set, &name).await;
    assert_eq!(predicted(&plan).in_place, [(["proxy-1", "proxy-2"].map(String::from).into(), 2)].into());
    assert_eq!(plan.items("/workloads/0/heldBack/inPlace/0/pods").len(), 1);

    refit(&test, &format!("promote {name}")).await.succeeds();
    assert!(rolled_out(&test, &name).await.ends_with("complete: 3 of 3 updated and ready\n"));
    refit(&test, &format!("undo {name}")).await.succeeds();
    rolled_out(&test, &name).await;
    assert_eq!(test.get("sidecarsets", &test.namespace).await.text("/spec/containers/1/image"), image("1"));
}

#[tokio::test]
async fn the_first_wave_is_the_pods_that_go_first_and_planning_writes_nothing() {
    let test = Test::new().await;
    let mut set = web(5);
    set["spec"]["updateStrategy"]["maxUnavailable"] = 2.into();
    test.apply(&set).await;
    rolled_out(&test, "cloneset/web").await;

    let line = format!("set image cloneset/web app={}", image("broken"));
    let plan = refit(&test, &format!("{line} --dry-run -o json")).await.json();
    set["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["serve"]);
    let printed = kubectl(&test, "refit plan -f - --fail-on-recreate", &set.to_string()).await;
    assert!(
        printed
            .fails(3, "5 pods would be recreated")
            .contains("containers[0].command cannot change in place")
    );
    assert_eq!(test.get("clonesets", "web").await.int("/metadata/generation"), 1);
    assert_eq!(test.list("controllerrevisions", "").await.len(), 1);

    refit(&test, &line).await.succeeds();
    // One pod may be unready while the write to the other is still being retried.
    observed(&test, "web", "to update a wave", |set| set.int("/status/updatedReplicas") >= 2).await;
    waiting_for(&test, "PodNotReady").await;
    let broken =
        test.pods().await.into_iter().filter(|pod| pod.text("/spec/containers/0/image") == image("broken"));
    let waves = plan.items("/workloads/0/waves");
    assert_eq!(waves.iter().map(|wave| wave.items("/inPlace").len()).collect::<Vec<_>>(), [2, 2, 1]);
    let first: BTreeSet<String> = serde_json::from_value(waves[0]["inPlace"].clone()).unwrap();
    assert_eq!(first, broken.map(|pod| pod.name().to_owned()).collect());
}

#[tokio::test]
async fn an_export_plans_nothing_and_a_fault_is_placed_in_its_file() {
    let test = Test::new().await;
    test.apply(web(2)).await;
    rolled_out(&test, "cloneset/web").await;
    let exported = kubectl(&test, "get clonesets -o yaml --show-managed-fields", "").await.succeeds();
    for flags in ["", " --server-side --force-conflicts"] {
        let plan = kubectl(&test, &format!("refit plan -f -{flags}"), &exported).await.succeeds();
        assert_eq!(plan, "cloneset/web is unchanged\n  No pod changes.\n");
    }

    let example = include_str!("../../../../examples/cloneset.yaml").replace("name: web", "name: other");
    for (from, to, expected) in [
        ("kind: CloneSet", "kind: Cloneset", "stdin:3: kind: apps.kruise.io/v1alpha1 has no kind"),
        ("kruise.io", "kruse.io", "stdin:2: apiVersion: "),
        ("v1alpha1", "v1beta1", "is not served for a CloneSet; write it as apps.kruise.io/v1alpha1"),
        (
            "maxUnavailable",
            "rollingUpdate:\n      maxUnavailable",
            "stdin:24: spec.updateStrategy.rollingUpdate.maxUnavailable: is a field of v1beta1",
        ),
        ("replicas: 5", "replicas: -1", "stdin:7: spec.replicas: "),
        ("replicas: 5", "replicas: five", "stdin:7: spec.replicas: "),
        (
            "maxUnavailable",
            "maxUnavaliable",
            "stdin:23: spec.updateStrategy.maxUnavaliable: there is no such field",
        ),
        (
            "containerPort: 80",
            "containerPort: 80000",
            "stdin:20: spec.template.spec.containers[0].ports[0].containerPort",
        ),
    ] {
        let text = format!("{}---\n{exported}", example.replace(from, to));
        let printed = kubectl(&test, "refit plan -f -", &text).await.fails(1, expected);
        assert!(printed.contains("cloneset/web is unchanged"), "one bad object stopped the next");
    }
}
