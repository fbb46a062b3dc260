//! The commands of daily work, run by a developer who has only the role `edit` in one namespace.

use anyhow::ensure;
use refit_e2e::harness::{Bound, Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

use super::{Ran, claim_templates, kubectl, refit, rolled_out, run, workload};
use crate::budget::{allowing, budget};
use crate::cloneset::web;

async fn developer(test: &Test) -> impl AsyncFn(&str) -> Ran {
    let name = test.user_with_role("edit", Bound::InNamespace).await.name;
    async move |line: &str| refit(test, &format!("{line} --as {name}")).await
}

async fn names(test: &Test, app: &str) -> Vec<String> {
    let pods = test.list("pods", &format!("app={app}")).await;
    pods.iter().filter(|pod| !pod.is_terminating()).map(|pod| pod.name().to_owned()).collect()
}

#[tokio::test]
async fn a_canary_tries_a_change_and_named_pods_are_removed() {
    let test = Test::new().await;
    let dev = developer(&test).await;
    let mut set = web(5);
    set["spec"]["volumeClaimTemplates"] = claim_templates();
    test.apply(set).await;
    test.apply(workload("apps.kruise.io/v1beta1", "StatefulSet", "db", json!({"replicas": 3}))).await;
    rolled_out(&test, "cloneset/web").await;

    let canary = format!("canary cloneset/web app={} --pods 20%", image("2"));
    let preview = dev(&format!("{canary} --dry-run")).await;
    assert!(
        preview.stderr.is_empty() && preview.stdout.contains("1 pod updated in place"),
        "{}",
        preview.stderr
    );
    assert_eq!(dev(&canary).await.succeeds(), "cloneset/web image updated; partition set to 4 of 5 pods\n");
    dev("set env cloneset/web MODE=a=b GONE-").await.succeeds();
    dev("set resources cloneset/web -c app --requests cpu=10m,memory=1Mi --limits memory=2Mi")
        .await
        .succeeds();
    dev("set resources cloneset/web --requests memory=1Gi").await.fails(1, "must be less than or equal");
    assert!(dev("set env cloneset/web MODE=a=b").await.succeeds().ends_with(" unchanged\n"));
    assert!(rolled_out(&test, "cloneset/web").await.ends_with("partition: 1 of 5 updated and ready\n"));
    dev("canary cloneset/web --pods 2").await.fails(1, "use promote");
    dev("promote cloneset/web").await.succeeds();
    rolled_out(&test, "cloneset/web").await;
    for pod in test.list("pods", "app=web").await {
        let app = &pod["spec"]["containers"][0];
        assert_eq!(app["env"], json!([{"name": "MODE", "value": "a=b"}]));
        assert_eq!(
            app["resources"],
            json!({"requests": {"cpu": "10m", "memory": "1Mi"}, "limits": {"memory": "2Mi"}})
        );
    }

    let before = names(&test, "web").await;
    let remove = format!("remove cloneset/web {} {}", before[0], before[1]);
    dev(&remove).await.fails(1, &format!("would also delete 2 PVCs: data-{}", before[0]));
    dev("remove cloneset/web db-0").await.fails(1, "has no pod db-0");
    dev(&format!("{remove} --delete-claims")).await.succeeds();
    assert_ne!(dev(&format!("{remove} --delete-claims")).await.code, 0);
    rolled_out(&test, "cloneset/web").await;
    assert_eq!(names(&test, "web").await, before[2..]);
    // The controller edits the spec too, to take the names off the list.
    test.wait_for_object("clonesets", "web", "to list no pod", |set| {
        set.items("/spec/scaleStrategy/podsToDelete").is_empty()
    })
    .await;
    dev(&format!("remove cloneset/web {} --replace --delete-claims", before[2])).await.succeeds();
    rolled_out(&test, "cloneset/web").await;
    let after = names(&test, "web").await;
    assert!(
        after.len() == 3 && !after.contains(&before[2]) && before[3..].iter().all(|pod| after.contains(pod))
    );

    rolled_out(&test, "asts/db").await;
    assert_eq!(dev("remove asts/db db-1").await.succeeds(), "asts/db scaled to 2, without db-1\n");
    rolled_out(&test, "asts/db").await;
    assert_eq!(names(&test, "db").await, ["db-0", "db-2"]);
}

#[tokio::test]
async fn a_namespace_is_shown_with_its_budget_and_its_spread() {
    let test = Test::new().await;
    let dev = developer(&test).await;
    assert!(dev("status").await.succeeds().starts_with("There is nothing to show"));
    let target = json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet", "name": "web"});
    let spread =
        json!({"targetRef": target, "subsets": [{"name": "first", "maxReplicas": 1}, {"name": "rest"}]});
    test.apply(json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "WorkloadSpread", "metadata": {"name": "web"}, "spec": spread})).await;
    test.apply(web(3)).await;
    test.apply(budget("guard", json!({"targetRef": target, "maxUnavailable": 1}))).await;
    allowing(&test, "guard", 1).await;
    assert!(dev("why pub/guard").await.succeeds().contains("waits for nothing: allows 1 disruption"));

    let pod = names(&test, "web").await.remove(0);
    test.patch("pods", &pod, json!({"metadata": {"annotations": {"sim.refit.dev/unready": "true"}}})).await;
    let shows = async |line: &str, expected: &[&str]| {
        test.wait_for(line, async || {
            let ran = dev(line).await;
            let rows: Vec<_> =
                ran.stdout.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
            ensure!(ran.code == 0 && ran.stderr.is_empty(), "{}", ran.stderr);
            ensure!(
                expected.iter().all(|start| rows.iter().any(|row| row.starts_with(start))),
                "{}",
                ran.stdout
            );
            Ok(())
        })
        .await
    };
    shows(
        "status",
        &[
            "NAME STATE PODS NOTE",
            &format!("cloneset/web rolling out 2 of 3 ready, 3 updated not ready: {pod}"),
            "pub/guard allows no disruption 2 of 3 available, 2 needed",
            "workloadspread/web placed 1 in first, 2 in rest",
        ],
    )
    .await;
    shows("status ws web", &["first 1 1 full", "rest 2 none any number"]).await;
    shows("status budget/guard", &["pub/guard allows no disruption", &pod]).await;
    shows(
        "why pub/guard",
        &[&format!("BudgetSpent: it needs 2 of 3 pods available, and has 2; unavailable: {pod} (not ready")],
    )
    .await;
    dev("status pub/guard --watch --timeout 1s").await.fails(1, "timed out");

    dev("status -A").await.fails(1, "forbidden");
    let all = refit(&test, "status -A -o json").await.json();
    let own = all.items("/items").iter().filter(|item| item["namespace"] == test.namespace);
    assert_eq!(
        own.map(|item| item.text("/name")).collect::<Vec<_>>(),
        ["cloneset/web", "pub/guard", "workloadspread/web"]
    );
    let budgets: Value = dev("status pub -o json").await.json();
    assert_eq!(budgets.items("/items").len(), 1);
}

#[tokio::test]
async fn logs_and_exec_reach_a_pod_of_the_workload() {
    let Some(test) = Test::with_real_node().await else { return };
    let mut set = workload("apps.kruise.io/v1alpha1", "CloneSet", "web", json!({"replicas": 2}));
    let pod = &mut set["spec"]["template"]["spec"];
    (pod["nodeSelector"], pod["terminationGracePeriodSeconds"]) = (Nodes::Real.selector(), 1.into());
    pod["containers"][1]["command"] = json!(["sh", "-c", "echo first; echo mode=$MODE; exec sleep 3600"]);
    test.apply(set).await;
    rolled_out(&test, "cloneset/web").await;
    refit(&test, "canary cloneset/web --pods 1").await.succeeds();
    refit(&test, "set env cloneset/web MODE=canary").await.succeeds();
    rolled_out(&test, "cloneset/web").await;

    for (flags, expected) in
        [("--revision new", "first\nmode=canary\n"), ("--revision old --tail 1", "mode=\n")]
    {
        let has_logged =
            async || refit(&test, &format!("logs cloneset/web -c log {flags}")).await.succeeds() == expected;
        test.wait_until("the pod's log", has_logged).await;
    }
    kubectl(&test, "refit logs cloneset/web --node nowhere", "").await.fails(1, "has no pod on node nowhere");

    let mut exec = test.cluster.tool("kubectl");
    exec.args(["refit", "exec", "cloneset/web", "-i", "-n", &test.namespace, "--", "sh", "-c"]);
    exec.args([r#"cat; echo "$0"; exit 7"#, "a b; $(c) --as=d"]);
    assert_eq!(run(exec, "input\n").await.fails(7, "Using pod web-"), "input\na b; $(c) --as=d\n");
}
