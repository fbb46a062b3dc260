//! Runs the commands of `docs/tutorial.md` as they are typed there, and compares their output with the page's.
//!
//! The test takes the `console` blocks. It stands in for the page's one `sh` block, which builds Refit and names
//! the reader's registry. On a machine without a real node it skips Helm and uses the shared cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use refit_e2e::cluster::repository;
use refit_e2e::harness::History;
use refit_e2e::{Object, Test, wait};
use serde_json::Value;

use super::{bare_cluster, output_of};

const PAGE: &str = include_str!("../../../../docs/tutorial.md");
const REGISTRY: &str = "localhost:5000";
/// The page's mark for output that it leaves out.
const OMISSION: &str = "...";

/// A command of the page, with the lines that the page shows below it.
struct Step {
    command: String,
    output: Vec<&'static str>,
}

fn steps() -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for block in PAGE.split("```console\n").skip(1) {
        let mut lines = block.lines().take_while(|line| *line != "```");
        while let Some(line) = lines.next() {
            let Some(command) = line.strip_prefix("$ ") else {
                steps.last_mut().expect("a block begins with a command").output.push(line);
                continue;
            };
            let command = match command.split_once("<<") {
                Some((_, end)) => {
                    let document: Vec<_> = lines.by_ref().take_while(|line| *line != end).collect();
                    format!("{command}\n{}\n{end}", document.join("\n"))
                }
                None => command.to_owned(),
            };
            steps.push(Step { command, output: Vec::new() });
        }
    }
    steps
}

/// Replaces a word that differs from run to run with the name of its kind.
fn generalized(word: &str) -> &str {
    let consists_of = |letters: &str| word.chars().all(|letter| letters.contains(letter));
    match word {
        _ if word.starts_with("web-") => "POD",
        _ if ["node-", "real-", "sim-"].iter().any(|prefix| word.starts_with(prefix)) => "NODE",
        _ if word.parse::<Ipv4Addr>().is_ok() => "ADDRESS",
        _ if word.len() > 4 && consists_of("456789bcdf") => "HASH",
        _ if word.ends_with(['s', 'm']) && consists_of("0123456789ms") => "DURATION",
        _ => word,
    }
}

/// The lines are sorted, because kubectl lists pods in the order of their random names.
fn comparable<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Vec<&'a str>> {
    let mut lines: Vec<Vec<_>> =
        lines.map(|line| line.split_whitespace().map(generalized).collect()).collect();
    lines.sort();
    lines
}

impl Step {
    fn compare(&self, printed: &str) -> Result<()> {
        let shown = comparable(self.output.iter().copied().filter(|line| *line != OMISSION));
        let actual = comparable(printed.lines());
        let agrees = match self.output.contains(&OMISSION) {
            true => shown.iter().all(|line| actual.contains(line)),
            false => shown == actual,
        };
        ensure!(agrees, "$ {}\n{printed}but the page shows\n{}\n", self.command, self.output.join("\n"));
        Ok(())
    }
}

/// The reader's shell, whose current namespace is the test's.
struct Shell<'a> {
    test: &'a Test,
    kubeconfig: PathBuf,
    /// The `export` commands so far, which are repeated before each further command.
    exports: String,
}

impl<'a> Shell<'a> {
    fn new(test: &'a Test) -> Self {
        let mut config: Value =
            serde_yaml::from_str(&fs::read_to_string(test.cluster.kubeconfig()).unwrap()).unwrap();
        config["contexts"][0]["context"]["namespace"] = test.namespace.as_str().into();
        let kubeconfig = test.cluster.dir().join(format!("data/{}.kubeconfig", test.namespace));
        fs::copy(test.cluster.kubeconfig(), &kubeconfig).unwrap();
        fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { test, kubeconfig, exports: format!("export REGISTRY={REGISTRY} NGINX={REGISTRY}/nginx\n") }
    }

    /// Returns both output streams, as a reader with the namespace `default` and the image `nginx` would see them.
    async fn run(&self, command: &str) -> Result<String> {
        let mut shell = Command::new("sh");
        shell.envs(
            self.test.cluster.tool("kubectl").get_envs().filter_map(|(key, value)| Some((key, value?))),
        );
        for folder in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            shell.env(folder, self.test.cluster.dir().join("data/helm"));
        }
        // The next installation test looks for a release that was left behind in the namespace `default`.
        shell.env("HELM_NAMESPACE", "default").env("KUBECONFIG", &self.kubeconfig);
        shell.arg("-c").arg(format!("exec 2>&1\n{}{command}", self.exports)).current_dir(repository());
        let printed = output_of(shell).await?;
        Ok(printed.replace(&self.test.namespace, "default").replace(&format!("{REGISTRY}/"), ""))
    }

    /// Panics if the command fails, and returns an error if its output differs from the page's.
    async fn follow(&mut self, step: &Step) -> Result<()> {
        let run = async || self.run(&step.command).await.unwrap_or_else(|error| panic!("{error:#}"));
        // The kubelet alternates between reasons while it retries a container, so this answer is asked for again.
        if step.command.starts_with("kubectl refit why") {
            return wait::until("the answer", wait::DEADLINE, async || step.compare(&run().await)).await;
        }
        let printed = run().await;
        if step.command.starts_with("export ") {
            self.exports += &format!("{}\n", step.command);
        }
        step.compare(&printed)
    }
}

/// Checks what the page promises of the time from the first ready pods to the clean-up.
fn assert_the_same_four_pods_kept_serving(history: &History) {
    let identities = |pods: &mut dyn Iterator<Item = &Value>| -> BTreeMap<String, String> {
        pods.map(|pod| (pod.uid().into(), pod.text("/status/podIP").into())).collect()
    };
    let original = identities(&mut history.initial.iter());
    assert_eq!(original.len(), 4);
    let mut with_bad_image = BTreeSet::new();
    history.replay(|change, pods| {
        assert_eq!(identities(&mut pods.values().copied()), original);
        assert!(pods.values().filter(|pod| pod.is_ready()).count() >= 3, "{pods:?}");
        if change.object.text("/spec/containers/0/image").ends_with(":missing") {
            with_bad_image.insert(change.object.name());
        }
    });
    assert_eq!(with_bad_image.len(), 1);
}

#[tokio::test]
async fn the_tutorial_works_as_typed() {
    let mut steps = steps();
    let test = if let Some(test) = bare_cluster().await {
        for image in ["nginx:1.27", "nginx:1.28"] {
            test.cluster.real_node().unwrap().publish(image, 1).await.unwrap();
        }
        test
    } else {
        steps.retain(|step| !step.command.starts_with("helm "));
        Test::new().await
    };
    let position = |start: &str| steps.iter().position(|step| step.command.starts_with(start)).unwrap();
    let (first_edit, clean_up) = (position("kubectl patch"), position("kubectl delete"));
    let (mut shell, mut differences) = (Shell::new(&test), Vec::new());
    let mut follow = async |steps: &[Step]| {
        for step in steps {
            differences.extend(shell.follow(step).await.err().map(|error| format!("{error:#}")));
        }
    };

    follow(&steps[..first_edit]).await;
    let recorder = test.record_pods().await;
    follow(&steps[first_edit..clean_up]).await;
    let history = recorder.finish().await;
    follow(&steps[clean_up..]).await;

    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_the_same_four_pods_kept_serving(&history);
    test.ready_pods(0).await;
}
