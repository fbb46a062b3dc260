//! The sidecar terminator, with Jobs on the real node.

use refit_e2e::harness::Manifest;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../../examples/sidecar-terminator.yaml");
const REQUESTS: &str = "containerrecreaterequests.v1alpha1.apps.kruise.io";

/// The example, with a sidecar that exits with 7 when it is stopped.
fn with_failing_sidecar(name: &str, restart_policy: &str, ignores_exit_code: bool) -> Value {
    let mut job = EXAMPLE.into_json();
    job["metadata"]["name"] = name.into();
    job["spec"]["backoffLimit"] = if restart_policy == "Never" { 0 } else { 6 }.into();
    let pod = &mut job["spec"]["template"]["spec"];
    pod["restartPolicy"] = restart_policy.into();
    let sidecar = &mut pod["containers"][1];
    sidecar["command"] = json!(["sh", "-c", "trap 'exit 7' TERM; httpd -p 80 -h /www; sleep 9999 & wait"]);
    let ignores =
        json!({"name": "KRUISE_TERMINATE_SIDECAR_IGNORE_EXIT_CODE", "value": ignores_exit_code.to_string()});
    sidecar["env"].as_array_mut().unwrap().push(ignores);
    job
}

#[tokio::test]
async fn jobs_end_although_their_sidecars_would_not() {
    let Some(test) = Test::with_real_node().await else { return };
    test.apply(EXAMPLE).await;
    test.apply(with_failing_sidecar("counted", "Never", false)).await;
    test.apply(with_failing_sidecar("ignored", "Never", true)).await;
    test.apply(with_failing_sidecar("restarting", "OnFailure", false)).await;

    for (name, ending, phase, is_finished_by_manager) in [
        ("report", "Complete", "Succeeded", false),
        ("counted", "Failed", "Failed", false),
        ("ignored", "Complete", "Succeeded", true),
        ("restarting", "Complete", "Succeeded", true),
    ] {
        test.wait_for_object("jobs", name, "to end", |job| job.condition(ending)["status"] == "True").await;
        let pods = test.list("pods", &format!("job-name={name}")).await;
        assert_eq!(pods.len(), 1, "{name}");
        let has_stopped = |pod: &Value| pod.container_status("proxy")["state"]["terminated"].is_object();
        let pod = test.wait_for_object("pods", pods[0].name(), "to lose its sidecar", has_stopped).await;
        assert_eq!(pod.text("/status/phase"), phase, "{pod}");
        assert_eq!(pod.condition("SidecarTerminated")["status"] == "True", is_finished_by_manager, "{pod}");

        let name = format!("sidecar-termination-{}", pod.uid());
        let is_completed = |request: &Value| request["status"]["phase"] == "Completed";
        let request = test.wait_for_object(REQUESTS, &name, "to complete", is_completed).await;
        assert_eq!(request.text("/status/containerRecreateStates/0/phase"), "Succeeded", "{request}");
        assert!(request["status"]["message"].is_null(), "{request}");
        assert!(test.events(&request).await.iter().all(|event| event["type"] == "Normal"));
        let is_announced =
            async || test.events(&pod).await.iter().any(|event| event["reason"] == "SidecarTerminator");
        test.wait_until("the event", is_announced).await;
    }
}
