//! `restart` behind a Service.

use refit_e2e::{Object, Test};
use serde_json::json;

use super::refit;
use crate::in_place::serve_a_client;

#[tokio::test]
async fn a_restart_behind_a_service_loses_no_request() {
    if !Test::has_real_node() {
        return;
    }
    // Alone, because kube-proxy and the endpoints controller must keep up for requests to succeed.
    let test = Test::exclusive().await;
    let (before, requests) = serve_a_client(&test, |set| {
        set["spec"]["updateStrategy"]["inPlaceUpdateStrategy"] = json!({});
        set["spec"]["template"]["spec"]["containers"][0]["lifecycle"] =
            json!({"preStop": {"exec": {"command": ["sleep", "2"]}}});
    })
    .await;
    let answered = requests.none_failed_until("1").await;

    refit(&test, "restart cloneset/web --timeout 3m").await.succeeds();

    test.ready_pods(3).await;
    assert!(requests.none_failed_until("1").await > answered + 20);
    for pod in before {
        assert_eq!(test.get("pods", pod.name()).await.container_status("app")["restartCount"], 1);
    }
}
