//! No command leaves a field behind that a later server-side apply conflicts with.

use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::migrate::natively_rolled_out;
use super::{claim_templates, kubectl, lives, refit, rolled_out, workload};
use crate::cloneset::observed;

/// Applies without forcing, as the manager that [`Test::apply`] uses.
async fn apply(test: &Test, manifest: &Value) {
    kubectl(test, "apply --server-side --field-manager e2e -f -", &manifest.to_string()).await.succeeds();
}

fn with_image(mut manifest: Value, tag: &str) -> Value {
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = image(tag).into();
    manifest
}

#[tokio::test]
async fn an_apply_overrides_each_edit_and_keeps_a_pause_that_it_does_not_mention() {
    let test = Test::new().await;
    let spec = json!({"replicas": 2, "updateStrategy": {"partition": 1, "paused": false}});
    let mut set = workload("apps.kruise.io/v1alpha1", "CloneSet", "web", spec);
    let mut first = with_image(set.clone(), "2");
    first["spec"]["template"]["metadata"]["annotations"] = json!({"only": "in the first revision"});
    apply(&test, &first).await;
    rolled_out(&test, "cloneset/web").await;
    apply(&test, &set).await;
    let applied = test.get("clonesets", "web").await["spec"].take();

    let set_image = format!("set image cloneset/web app={}", image("3"));
    for line in [
        "undo cloneset/web --to-revision 1",
        &set_image,
        "set env cloneset/web MODE=test",
        "set resources cloneset/web --requests cpu=10m",
        "pause cloneset/web",
        "promote cloneset/web",
        &format!("canary cloneset/web app={} --partition 2", image("5")),
    ] {
        // `canary` gives the controller only a few seconds to see the last apply.
        observed(&test, "web", "to be seen", |_| true).await;
        assert!(!refit(&test, line).await.succeeds().contains("unchanged"), "{line}");
        apply(&test, &set).await;
        assert_eq!(test.get("clonesets", "web").await["spec"], applied, "{line}");
    }

    rolled_out(&test, "cloneset/web").await;
    let pod = test.ready_pods(2).await.remove(0);
    refit(&test, &format!("remove cloneset/web {}", pod.name())).await.succeeds();
    set["spec"]["updateStrategy"] = json!({"partition": 1});
    apply(&test, &set).await;
    // The controller takes the name off the list, and `pause` fails if the spec changes under it.
    test.wait_for_object("clonesets", "web", "to list no pod", |set| {
        set.items("/spec/scaleStrategy/podsToDelete").is_empty()
    })
    .await;
    refit(&test, "pause cloneset/web").await.succeeds();
    apply(&test, &with_image(set, "4")).await;
    let spec = test.get("clonesets", "web").await["spec"].take();
    assert_eq!((&spec["updateStrategy"]["paused"], spec.int("/replicas")), (&json!(true), 2));
}

#[tokio::test]
async fn an_apply_changes_what_migrate_and_resize_have_created() {
    let test = Test::new().await;
    let spec = json!({"replicas": 1, "serviceName": "web", "volumeClaimTemplates": claim_templates()});
    let mut set = workload("apps/v1", "StatefulSet", "web", spec);
    apply(&test, &set).await;
    natively_rolled_out(&test, "statefulset").await;

    refit(&test, "migrate sts/web --timeout 2m").await.succeeds();
    set["apiVersion"] = "apps.kruise.io/v1beta1".into();
    apply(&test, &with_image(set.clone(), "2")).await;
    rolled_out(&test, "asts/web").await;

    refit(&test, "migrate sts/web --to native --timeout 2m").await.succeeds();
    set["apiVersion"] = "apps/v1".into();
    set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 1}});
    apply(&test, &set).await;

    for (by_command, by_apply) in [("2Gi", "3Gi"), ("4Gi", "5Gi")] {
        refit(&test, &format!("resize sts/web data={by_command} --no-wait")).await.succeeds();
        let stored = test.get("volumeresizes", "web").await;
        let spec = json!({"statefulSetName": "web", "claims": [{"name": "data", "size": by_apply}]});
        let resize = json!({"apiVersion": stored["apiVersion"], "kind": "VolumeResize", "metadata": {"name": "web"}, "spec": spec});
        apply(&test, &resize).await;
    }
}

#[tokio::test]
async fn helm_4_upgrades_and_rolls_back_after_a_migration_and_an_undo() {
    let test = Test::new().await;
    let chart = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(&test.namespace);
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: web, version: 1.0.0}").unwrap();
    let write_template = |manifest: Value| {
        let template = serde_yaml::to_string(&with_image(manifest, "TAG")).unwrap();
        std::fs::write(chart.join("templates/web.yaml"), template.replace("TAG", "{{ .Values.tag }}"))
            .unwrap();
    };
    let has_tag = async |tag: &str| {
        rolled_out(&test, "cloneset/web").await;
        assert_eq!(
            test.get("clonesets", "web").await.text("/spec/template/spec/containers/0/image"),
            image(tag)
        );
    };
    let upgrade = async |tag: &str| {
        let (chart, value) = (chart.to_str().unwrap(), format!("--set-string=tag={tag}"));
        test.try_helm_4(&["upgrade", "web", chart, &value]).await.unwrap();
        has_tag(tag).await;
    };
    let undo = async || {
        refit(&test, "undo cloneset/web").await.succeeds();
        has_tag("1").await;
    };

    write_template(workload("apps/v1", "Deployment", "web", json!({"replicas": 1})));
    test.try_helm_4(&["install", "web", chart.to_str().unwrap(), "--set-string=tag=1"]).await.unwrap();
    natively_rolled_out(&test, "deployment").await;
    let before = lives(&test).await;
    write_template(refit(&test, "migrate deploy/web --timeout 2m -o json").await.json()["manifest"].take());
    upgrade("1").await;
    assert_eq!(lives(&test).await, before);

    upgrade("2").await;
    undo().await;
    upgrade("3").await;
    undo().await;
    test.try_helm_4(&["rollback", "web", "3"]).await.unwrap();
    has_tag("2").await;
    std::fs::remove_dir_all(chart).unwrap();
}
