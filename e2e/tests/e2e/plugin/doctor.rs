//! `doctor` tells a sound installation from a broken one.

use refit_e2e::harness::Bound;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{kubectl, refit, rolled_out};
use crate::cloneset::web;

/// The exit code, and the result and message of each check by its name.
async fn diagnose(test: &Test, flags: &str) -> (i32, Value) {
    let ran = refit(test, format!("doctor -o json {flags}").trim()).await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    let checks = report.items("/checks").iter().map(|check| (check.text("/name").to_owned(), check.clone()));
    (ran.code, Value::Object(checks.collect()))
}

#[tokio::test]
async fn the_managers_gates_and_their_absence_are_seen() {
    let test = Test::exclusive().await;
    test.restart_managers(&["--feature-gates=InPlaceWorkloadVerticalScaling=true"]).await;
    let mut set = web(1);
    set["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "10m"}});
    test.apply(&set).await;
    rolled_out(&test, "cloneset/web").await;

    let (code, checks) = diagnose(&test, "").await;
    for name in ["CRDs", "Lease", "gates", "webhooks", "admission", "certificates"] {
        assert_eq!((code, checks[name].text("/result")), (0, "ok"), "{checks:#}");
    }
    assert!(checks["gates"].text("/message").contains("InPlaceWorkloadVerticalScaling=true"));
    set["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "20m".into();
    let developer = test.user_with_role("edit", Bound::InNamespace).await.name;
    let line = format!("refit plan -f - --as {developer}");
    let plan = kubectl(&test, &line, &set.to_string()).await.succeeds();
    assert!(plan.contains("1 pod updated in place; no container restarts"), "{plan}");
    let elsewhere = format!("{line} --manager-namespace default");
    kubectl(&test, &elsewhere, &set.to_string()).await.fails(1, "cannot read the manager's feature gates");
    assert_eq!(diagnose(&test, "--as nobody").await.1["webhooks"]["result"], "unknown");

    test.stop_managers().await;
    let (code, checks) = diagnose(&test, "").await;
    assert_eq!(
        (code, checks["Lease"].text("/result"), checks["admission"].text("/result")),
        (1, "failed", "failed")
    );

    // No other test's objects are in the way while this one runs alone.
    let target = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "shop"});
    let mut budget = json!({"apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget"});
    budget["metadata"] = json!({"name": "shop"});
    budget["spec"] = json!({"targetRef": target, "maxUnavailable": 1});
    let takeover = "--takeover --readable-group example.com --feature-gates AllAlpha=true,AllBeta=true";
    assert_eq!(diagnose(&test, takeover).await.1["takeover"]["result"], "ok");
    test.start_managers(&[]).await;
    test.apply(budget).await;
    let unprobed = test.pods().await.remove(0);
    let annotations = json!({"apps.kruise.io/container-probe-context": "[]"});
    test.patch("pods", unprobed.name(), json!({"metadata": {"annotations": annotations}})).await;
    let (code, checks) = diagnose(&test, takeover).await;
    assert!(checks["liveness"].text("/message").ends_with(unprobed.name()), "{checks:#}");
    assert!(code == 1 && checks["takeover"].text("/message").ends_with("/shop"), "{checks:#}");
    test.delete("podunavailablebudgets", "shop").await;

    test.apply(include_str!("../../../../examples/ephemeraljob.yaml")).await;
    let ran = refit(&test, "doctor --takeover --feature-gates EphemeralJobController=false").await;
    assert!(ran.code == 1 && ran.stdout.contains("feature gate EphemeralJobController"), "{}", ran.stdout);
}
