//! Each command that `why` advises does end the wait.

#[path = "../../../../crates/cli/src/commands/why/advice.rs"]
mod table;

use std::collections::BTreeSet;

use anyhow::ensure;
use futures::{StreamExt, stream};
use refit_e2e::harness::image;
use refit_e2e::{Object, Test, sim};
use serde_json::{Value, json};
use table::{REMEDIES, Remedy};

use super::staging::in_phase;
use super::{refit, rolled_out, run, workload};
use crate::budget::{allowing, budget, deployment};
use crate::cloneset::{set_container, waiting_for, web};

const WEB: &str = "cloneset/web";
const AGENTS: &str = "daemonsets.apps.kruise.io";
/// The cases of these reasons change nodes or gates.
const EXCLUSIVE: [&str; 2] = ["ResizePending", "NodeNotReady"];
/// This stands in for the user's editor. It raises the quota, and repairs the spec.
const EDITOR: &str = r#"sed -i -e 's/pods: "1"/pods: "9"/' -e 's/replicas: 2000000000/replicas: 2/'"#;

#[tokio::test]
async fn each_advised_command_ends_its_wait() {
    let shared = REMEDIES.iter().filter(|(reason, _)| !EXCLUSIVE.contains(reason));
    let cases = shared.flat_map(|(reason, remedies)| remedies.iter().map(move |remedy| (*reason, *remedy)));
    let check = async |(reason, remedy)| {
        let test = Test::new().await;
        for object in Box::pin(stall(&test, reason)).await {
            follow_advice(&test, &object, reason, remedy).await;
        }
    };
    stream::iter(cases).for_each_concurrent(6, check).await;
}

#[tokio::test]
async fn each_advised_command_ends_its_wait_for_a_node() {
    for reason in EXCLUSIVE {
        for remedy in REMEDIES.iter().filter(|row| row.0 == reason).flat_map(|row| row.1) {
            let test = Test::exclusive().await;
            for object in Box::pin(stall(&test, reason)).await {
                follow_advice(&test, &object, reason, *remedy).await;
            }
        }
    }
}

/// Pastes the remedy's commands into a shell, and waits until the object waits for nothing.
async fn follow_advice(test: &Test, object: &str, reason: &str, remedy: Remedy) {
    // These commands name one pod, so a user asks again for the next.
    let is_repeated = matches!(remedy, Remedy::DeletePod | Remedy::ReleaseHook);
    let mut pasted = BTreeSet::new();
    test.wait_for(&format!("{remedy:?} to end {reason} of {object}"), async || {
        fail_doomed_pods(test).await;
        let answer = refit(test, &format!("why {object} -o json")).await.json();
        let cause = answer.items("/causes").iter().find(|cause| cause["reason"] == reason);
        if let Some(cause) = cause.filter(|_| pasted.is_empty() || is_repeated) {
            for (kind, command) in cause.items("/remedies").iter().zip(cause.items("/commands")) {
                let command = command.text("").replace("=IMAGE", &format!("={}", image("3")));
                if *kind == format!("{remedy:?}") && pasted.insert(command.clone()) {
                    paste(test, &command).await;
                }
            }
        }
        ensure!(!pasted.is_empty() && answer["causes"] == json!([]), "after {pasted:?}: {answer}");
        Ok(())
    })
    .await;
}

async fn paste(test: &Test, command: &str) {
    let (kubectl, mut shell) = (test.cluster.tool("kubectl"), std::process::Command::new("sh"));
    shell.envs(kubectl.get_envs().filter_map(|(key, value)| Some((key, value?))));
    shell.env("KUBE_EDITOR", EDITOR).env("SHELL", "sh").args(["-c", command]);
    let printed = run(shell, "").await.succeeds();
    assert!(!printed.contains("unchanged"), "{command}: {printed}");
}

/// Plays a kubelet that rejects every pod with the tag `doomed`.
async fn fail_doomed_pods(test: &Test) {
    for pod in test.pods().await.iter().filter(|pod| pod.text("/spec/containers/0/image") == image("doomed"))
    {
        _ = test
            .try_patch("pods", &format!("{}/status", pod.name()), json!({"status": {"phase": "Failed"}}))
            .await;
    }
}

/// Makes objects wait for `reason`, and returns their names.
async fn stall(test: &Test, reason: &str) -> Vec<String> {
    let sidecars = format!("sidecarset/{}", test.namespace);
    let edit = async |spec: Value| drop(test.patch("clonesets", "web", json!({"spec": spec})).await);
    let retag = async |object: &str, tag: &str| {
        drop(refit(test, &format!("set image {object} *={}", image(tag))).await.succeeds())
    };
    let with_hook = |hook: &str, is_labelled: bool| {
        let labels = json!({"example.com/hold": is_labelled.then_some("true")});
        let lifecycle = json!({hook: {"labelsHandler": {"example.com/hold": "true"}}});
        cloneset(json!({"lifecycle": lifecycle, "template": {"metadata": {"labels": labels}}}))
    };
    let mut objects = vec![WEB];
    match reason {
        "InvalidSpec" => {
            settle(test, web(2)).await;
            test.kubectl(&["scale", WEB, "--replicas", "2000000000"]).await;
        }
        "NativeOwner" => {
            test.apply(workload("apps/v1", "StatefulSet", "web", json!({"replicas": 1}))).await;
            test.ready_pods(1).await;
            test.apply(workload("apps.kruise.io/v1beta1", "StatefulSet", "web", json!({"replicas": 1})))
                .await;
            objects = vec!["asts/web"];
        }
        "Approval" | "PolicyMissing" | "RolledBack" | "Halted" => hold_by_policy(test, reason).await,
        "WriteRefused" => {
            let spec = json!({"hard": {"pods": "1"}});
            test.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "small"}, "spec": spec})).await;
            test.wait_for_object("resourcequotas", "small", "to count", |it| {
                it["status"]["used"].is_object()
            })
            .await;
            test.apply(web(2)).await;
        }
        "UnreadableUpdateState" => {
            settle(test, web(1)).await;
            let annotations = json!({"apps.kruise.io/inplace-update-grace": "{"});
            test.patch(
                "pods",
                test.pods().await[0].name(),
                json!({"metadata": {"annotations": annotations}}),
            )
            .await;
        }
        "InPlaceNotPossible" => {
            settle(test, cloneset(json!({"updateStrategy": {"paused": true}}))).await;
            set_container(test, "web", "command", json!(["serve"])).await;
            edit(json!({"updateStrategy": {"type": "InPlaceOnly", "paused": false}})).await;
        }
        "NotUpgradable" | "NotUpdate" => {
            let (strategy, command) =
                if reason == "NotUpdate" { (reason, None) } else { ("RollingUpdate", Some(["run"])) };
            inject(test, json!({"type": strategy})).await;
            let proxy = json!({"name": "proxy", "image": image("2"), "command": command});
            test.patch("sidecarsets", &test.namespace, json!({"spec": {"containers": [proxy]}})).await;
            objects = vec![&sidecars];
        }
        "Paused" => {
            settle(test, cloneset(json!({"updateStrategy": {"paused": true}}))).await;
            retag(WEB, "2").await;
        }
        "OnDelete" => {
            settle(test, agent(json!({"updateStrategy": {"type": "OnDelete"}}))).await;
            objects = vec!["ads/web"];
            retag("ads/web", "2").await;
        }
        "NodeNotReady" => {
            settle(test, agent(json!({}))).await;
            test.patch(AGENTS, "web", json!({"spec": {"minReadySeconds": 3600}})).await;
            retag("ads/web", "2").await;
            let is_updated =
                |pod: &Value| pod.is_ready() && pod.text("/spec/containers/0/image") == image("2");
            let updated = async || {
                test.pods().await.into_iter().find(is_updated).ok_or(anyhow::anyhow!("there is none"))
            };
            let pod = test.wait_for("an updated pod", updated).await;
            let node = pod.text("/spec/nodeName");
            let failure = json!([{"op": "replace", "path": "/status/conditions/0/status", "value": "False"}]);
            test.patch("nodes", &format!("{node}/status"), failure).await;
            test.wait_for_object("nodes", node, "to be tainted", |node| {
                !node.items("/spec/taints").is_empty()
            })
            .await;
            test.patch(AGENTS, "web", json!({"spec": {"minReadySeconds": 0}})).await;
            objects = vec!["ads/web"];
        }
        "ImagePull" | "PodNotReady" => {
            settle(test, web(2)).await;
            retag(WEB, if reason == "ImagePull" { "missing" } else { "broken" }).await;
        }
        "Unschedulable" => {
            settle(test, web(2)).await;
            refit(test, "set resources cloneset/web --requests cpu=100000").await.succeeds();
        }
        "ContainerFailing" => {
            settle(test, web(2)).await;
            let source = json!({"configMapKeyRef": {"name": "absent", "key": "a"}});
            set_container(test, "web", "env", json!([{"name": "A", "valueFrom": source}])).await;
        }
        "FailedPodBackoff" => {
            settle(
                test,
                agent(json!({"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "sim-0"}}}})),
            )
            .await;
            retag("ads/web", "doomed").await;
            objects = vec!["ads/web"];
        }
        "ResizePending" => {
            test.restart_managers(&["--feature-gates=InPlaceWorkloadVerticalScaling=true"]).await;
            let add_node = async |name, cpu: &str| {
                let mut node = sim::node(name);
                json_patch::merge(
                    &mut node,
                    &json!({"metadata": {"labels": {"pool": "own"}}, "status": {"allocatable": {"cpu": cpu}}}),
                );
                test.add_node(node).await
            };
            add_node("small", "1").await;
            let mut set = cloneset(
                json!({"updateStrategy": {"type": "InPlaceOnly"}, "template": {"spec": {"nodeSelector": {"pool": "own"}}}}),
            );
            set["spec"]["template"]["spec"]["containers"][0]["resources"] =
                json!({"requests": {"cpu": "100m"}});
            settle(test, set).await;
            add_node("large", "8").await;
            refit(test, "set resources cloneset/web --requests cpu=2").await.succeeds();
        }
        "PodUnavailableBudget" | "BudgetSpent" => {
            settle(test, web(2)).await;
            test.apply(budget("guard", json!({"minAvailable": 2}))).await;
            allowing(test, "guard", 0).await;
            if reason == "BudgetSpent" { objects = vec!["pub/guard"] } else { retag(WEB, "2").await }
        }
        "PreDeleteHook" => {
            settle(test, with_hook("preDelete", true)).await;
            edit(json!({"replicas": 0})).await;
        }
        "InPlaceUpdateHook" => {
            settle(test, with_hook("inPlaceUpdate", true)).await;
            retag(WEB, "2").await;
        }
        "PreNormalHook" => drop(test.apply(with_hook("preNormal", false)).await),
        "PartitionReached" => {
            let mut zones =
                workload("apps.kruise.io/v1alpha1", "UnitedDeployment", "zones", json!({"replicas": 4}));
            let pod = zones["spec"]["template"].take();
            zones["spec"]["template"] =
                json!({"cloneSetTemplate": {"metadata": pod["metadata"], "spec": {"template": pod}}});
            zones["spec"]["topology"] = json!({"subsets": [{"name": "a"}, {"name": "b"}]});
            let stateful = workload("apps.kruise.io/v1beta1", "StatefulSet", "db", json!({"replicas": 2}));
            let agents = workload("apps.kruise.io/v1beta1", "DaemonSet", "logs", json!({}));
            inject(test, json!({})).await;
            for manifest in [zones, stateful, agents] {
                settle(test, manifest).await;
            }
            objects = vec![&sidecars, WEB, "ud/zones", "asts/db", "ads/logs"];
            for object in &objects {
                refit(test, &format!("canary {object} *={} --pods 1", image("2"))).await.succeeds();
            }
        }
        "SelectorReached" => {
            let only = |key: &str, value: &str| json!({"matchLabels": {key: value}});
            inject(test, json!({"selector": only("canary", "true")})).await;
            let strategy = json!({"rollingUpdate": {"selector": only("kubernetes.io/hostname", "sim-0")}});
            settle(
                test,
                workload("apps.kruise.io/v1beta1", "DaemonSet", "logs", json!({"updateStrategy": strategy})),
            )
            .await;
            objects = vec![&sidecars, "ads/logs"];
            for object in &objects {
                retag(object, "2").await;
            }
            assert!(
                rolled_out(test, "ads/logs")
                    .await
                    .ends_with("within its selector: 1 of 3 updated and ready\n")
            );
            assert!(refit(test, "promote ads/logs").await.stderr.contains("pass --drop-selector"));
        }
        "NotInjected" => {
            test.apply(deployment(3)).await;
            test.apply(workload("apps.kruise.io/v1alpha1", "CloneSet", "cache", json!({"replicas": 4})))
                .await;
            test.apply(workload("apps.kruise.io/v1beta1", "StatefulSet", "db", json!({"replicas": 1}))).await;
            test.apply(workload("apps/v1", "StatefulSet", "native", json!({"replicas": 1}))).await;
            test.ready_pods(9).await;
            let has_app = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
            test.apply(sidecar_set(test, has_app, json!({}))).await;
            test.wait_for_object("sidecarsets", &test.namespace, "to count the pods", |set| {
                set["status"]["notInjectedPods"] == 9
            })
            .await;
            let printed = rolled_out(test, &sidecars).await;
            assert!(
                printed.contains("pods lack its sidecars: 0 of 9 updated and ready; no sidecars in 9 pods"),
                "{printed}"
            );
            objects = vec![&sidecars];
        }
        _ => panic!("`why` advises a command for {reason}; add a case that makes an object wait for that"),
    }
    objects.into_iter().map(String::from).collect()
}

/// Takes the CloneSet `web` to a first stage that needs approval, and from there to `reason`.
async fn hold_by_policy(test: &Test, reason: &str) {
    let stages = json!([{"pods": 1, "approval": true}]);
    let spec =
        json!({"selector": {}, "stages": stages, "bakeSeconds": 0, "maxRestarts": 0, "onFailure": "Halt"});
    test.apply(json!({"apiVersion": "refit.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "a"}, "spec": spec})).await;
    settle(test, web(2)).await;
    in_phase(test, WEB, "Passed").await;
    set_container(test, "web", "image", image("2").into()).await;
    waiting_for(test, "Approval").await;
    match reason {
        "Approval" => return,
        "PolicyMissing" => return test.delete("rolloutpolicies", "a").await,
        "RolledBack" => drop(refit(test, "abort cloneset/web").await.succeeds()),
        _ => {
            let pods = test.pods().await;
            let trial = pods.iter().find(|pod| pod.text("/spec/containers/0/image") == image("2")).unwrap();
            test.patch(
                "pods",
                trial.name(),
                json!({"metadata": {"annotations": {"sim.refit.dev/restart": "1"}}}),
            )
            .await;
        }
    }
    in_phase(test, WEB, reason).await;
    test.patch("rolloutpolicies", "a", json!({"spec": {"stages": [{"pods": 1}]}})).await;
}

async fn settle(test: &Test, manifest: Value) {
    let object = test.apply(manifest).await;
    rolled_out(test, &format!("{}/{}", object.text("/kind"), object.name())).await;
}

/// A CloneSet of one pod, with `spec` merged in.
fn cloneset(spec: Value) -> Value {
    let mut set = web(1);
    json_patch::merge(&mut set["spec"], &spec);
    set
}

fn agent(spec: Value) -> Value {
    workload("apps.kruise.io/v1beta1", "DaemonSet", "web", spec)
}

fn sidecar_set(test: &Test, selector: Value, strategy: Value) -> Value {
    let spec = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
        "selector": selector,
        "containers": [{"name": "proxy", "image": image("1")}],
        "updateStrategy": strategy,
    });
    json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "SidecarSet", "metadata": {"name": test.namespace}, "spec": spec})
}

/// Starts the CloneSet `web`, whose two pods have a sidecar.
async fn inject(test: &Test, strategy: Value) {
    settle(test, sidecar_set(test, json!({"matchLabels": {"app": "web"}}), strategy)).await;
    settle(test, web(2)).await;
    test.wait_for_object("sidecarsets", &test.namespace, "to count the pods", |set| {
        set["status"]["readyPods"] == 2
    })
    .await;
}
