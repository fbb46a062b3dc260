//! A client on the real node that never stops asking a Service.

use anyhow::ensure;
use serde_json::json;

use super::{Nodes, Test, image};
use crate::Object;

const CLIENT: &str = "client";

/// The pod `client`, which sends one request after another and notes each answer.
///
/// Use it in an exclusive test, because kube-proxy and the endpoints controller must keep up for requests to succeed.
pub struct SteadyRequests<'a>(&'a Test);

impl Test {
    /// Puts a Service before the pods with the label `app`, and returns once one of them has answered.
    pub async fn steady_requests(&self, app: &str) -> SteadyRequests<'_> {
        let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": app}, "spec": spec});
        let ask =
            format!("timeout 5 wget -q -O - http://{}", self.apply(service).await.text("/spec/clusterIP"));
        let script = format!(
            "exec >/tmp/answers; trap 'exit 0' TERM; until {ask}; do sleep 1; done; \
             while :; do {ask} || echo failed; sleep 0.05; done"
        );
        let container = json!({"name": CLIENT, "image": image("1"), "command": ["sh", "-c", script]});
        let spec = json!({"nodeSelector": Nodes::Real.selector(), "containers": [container]});
        self.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": CLIENT}, "spec": spec}))
            .await;
        let requests = SteadyRequests(self);
        self.wait_until("a first answer", async || requests.answers().await.is_ok_and(|all| !all.is_empty()))
            .await;
        requests
    }
}

impl SteadyRequests<'_> {
    /// Waits for a further answer from this version of the application, and fails if any request so far has failed.
    /// Returns how many requests were answered.
    pub async fn none_failed_until(&self, version: &str) -> usize {
        let earlier = self.0.wait_for("the answers", async || self.answers().await).await.len();
        let description = format!("an answer from version {version}");
        let answers = self.0.wait_for(&description, async || {
            let answers = self.answers().await?;
            ensure!(
                answers.iter().skip(earlier).any(|answer| answer == version),
                "the last is {:?}",
                answers.last()
            );
            Ok(answers)
        });
        let answers = answers.await;
        let failed: Vec<_> = (0..answers.len()).filter(|at| answers[*at] == "failed").collect();
        assert!(failed.is_empty(), "of {} requests, these failed: {failed:?}", answers.len());
        answers.len()
    }

    /// Every answer so far. A request that failed has the answer `failed`.
    pub async fn answers(&self) -> anyhow::Result<Vec<String>> {
        Ok(self.0.try_exec(CLIENT, CLIENT, "cat /tmp/answers").await?.lines().map(String::from).collect())
    }
}
