//! `kubectl refit`, run through kubectl as a user runs it.

mod advice;
mod configuration;
mod daily;
mod deployment;
mod doctor;
mod field_owners;
mod migrate;
mod plan;
mod proxy;
mod restart;
mod staging;
mod steering;
mod undo;
mod why;

use std::io::Write;
use std::process::{Command, Stdio};

use refit_e2e::harness::{Nodes, image};
use refit_e2e::{Object, Test};
use serde_json::{Value, json};

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    #[track_caller]
    fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.succeeds()).unwrap()
    }

    /// Returns what was printed on standard output.
    #[track_caller]
    fn fails(self, code: i32, message: &str) -> String {
        assert!(
            self.code == code && self.stderr.contains(message),
            "{}: {}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}

async fn run(mut command: Command, input: &str) -> Ran {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Runs kubectl in the test's namespace. `line` is split at spaces.
async fn kubectl(test: &Test, line: &str, input: &str) -> Ran {
    let mut kubectl = test.cluster.tool("kubectl");
    kubectl.args(line.split(' ')).args(["-n", &test.namespace]);
    run(kubectl, input).await
}

async fn refit(test: &Test, line: &str) -> Ran {
    kubectl(test, &format!("refit {line}"), "").await
}

/// Follows a rollout to its end.
async fn rolled_out(test: &Test, workload: &str) -> String {
    refit(test, &format!("status {workload} --watch --timeout 2m")).await.succeeds()
}

/// A workload of the containers `app` and `log` on the simulated nodes, with `spec` merged in.
fn workload(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let container = |name| json!({"name": name, "image": image("1")});
    let mut workload = json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"nodeSelector": Nodes::Simulated.selector(), "containers": [container("app"), container("log")]},
            },
        },
    });
    json_patch::merge(&mut workload["spec"], &spec);
    workload
}

fn claim_templates() -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!([{"metadata": {"name": "data"}, "spec": spec}])
}

/// The UID and the restart counts of each pod that is not terminating.
async fn lives(test: &Test) -> Vec<(String, Vec<i64>)> {
    let restarts = |pod: &Value| {
        pod.items("/status/containerStatuses").iter().map(|it| it.int("/restartCount")).collect()
    };
    let pods = test.pods().await;
    pods.iter().filter(|pod| !pod.is_terminating()).map(|pod| (pod.uid().to_owned(), restarts(pod))).collect()
}
