//! Records two real workloads after their rollouts, and makes copies of them that share no name, UID or template.

use serde_json::{Value, json};

use crate::bench::workload;
use crate::{Object, Test};

/// Stands around the number of a mark in a sample's text. JSON never has this character unescaped.
const AROUND_MARK: char = '\0';
const NODE: &str = "the-sample-node";

/// The kinds of object, in an order that leaves the manager nothing to create.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layer {
    Revisions,
    Pods,
    Workloads,
    Budgets,
}

impl Layer {
    pub(super) const ALL: [Self; 4] = [Self::Revisions, Self::Pods, Self::Workloads, Self::Budgets];

    pub(super) fn plural(self) -> &'static str {
        ["revisions", "pods", "workloads", "budgets"][self as usize]
    }

    pub(super) fn sizing_row(self) -> &'static str {
        ["each ControllerRevision", "each pod", "each workload", "each PodUnavailableBudget"][self as usize]
    }
}

pub(super) struct Samples {
    clone_set: SampleWorkload,
    stateful_set: SampleWorkload,
}

struct SampleWorkload {
    /// For each layer, the objects' keys in etcd and their JSON, with marks.
    objects: [Vec<[String; 2]>; 4],
    /// The UIDs and hashes. Their marks come after those of the namespace, the name and the node.
    unique: Vec<String>,
}

impl Samples {
    pub(super) const WORKLOADS: usize = 2;

    pub(super) async fn record(test: &Test, replicas: usize, revisions: usize) -> Self {
        let clone_set = workload::clone_set("sample-shop", replicas, "100%");
        let mut stateful_set = workload::clone_set("sample-store", replicas, "100%");
        (stateful_set["apiVersion"], stateful_set["kind"]) =
            ("apps.kruise.io/v1beta1".into(), "StatefulSet".into());
        stateful_set["spec"]["podManagementPolicy"] = "Parallel".into();
        stateful_set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"maxUnavailable": "100%"}});
        let (clone_set, stateful_set) = tokio::join!(
            SampleWorkload::record(test, "clonesets", clone_set, revisions),
            SampleWorkload::record(test, "statefulsets.apps.kruise.io", stateful_set, revisions),
        );
        Self { clone_set, stateful_set }
    }

    /// Returns how many objects of this layer each workload has.
    pub(super) fn count(&self, layer: Layer) -> usize {
        self.clone_set.objects[layer as usize].len()
    }

    /// Returns the keys and the JSON of one workload's objects. Every fourth workload is a StatefulSet.
    pub(super) fn copies(
        &self,
        layer: Layer,
        namespace: &str,
        number: usize,
        nodes: usize,
    ) -> Vec<(String, String)> {
        let sample = if number % 4 == 3 { &self.stateful_set } else { &self.clone_set };
        let mut values = vec![namespace.to_owned(), format!("service-{number}"), String::new()];
        values.extend(sample.unique.iter().map(|text| format!("{}{number:04x}", &text[..text.len() - 4])));
        let copy = |(at, texts): (usize, &[String; 2])| {
            values[2] = format!("sim-{}", (number + at) % nodes);
            let [key, json] = texts.each_ref().map(|text| fill_in(text, &values));
            (key, json)
        };
        sample.objects[layer as usize].iter().enumerate().map(copy).collect()
    }
}

fn fill_in(text: &str, values: &[String]) -> String {
    let parts = text.split(AROUND_MARK).enumerate();
    parts
        .map(|(at, part)| if at % 2 == 0 { part } else { &values[part.parse::<usize>().expect("a mark")] })
        .collect()
}

impl SampleWorkload {
    /// Each revision has another image and another label than the one before.
    async fn record(test: &Test, resource: &str, mut set: Value, revisions: usize) -> Self {
        let name = set.name().to_owned();
        for version in 1..=revisions {
            let template = &mut set["spec"]["template"];
            template["metadata"]["labels"]["version"] = format!("{name}-{version}").into();
            template["spec"]["containers"][0]["image"] =
                format!("registry.example/team/{name}:{version}").into();
            test.apply(&set).await;
            workload::wait_until_rolled_out(test, resource, &name).await;
        }
        test.create(json!({
            "apiVersion": "policy.kruise.io/v1alpha1", "kind": "PodUnavailableBudget", "metadata": {"name": name},
            "spec": {"selector": set["spec"]["selector"], "maxUnavailable": 1},
        }))
        .await;
        let has_counted = |budget: &Value| budget.int("/status/unavailableAllowed") == 1;
        let budget =
            test.wait_for_object("podunavailablebudgets", &name, "to count its pods", has_counted).await;
        let selector = format!("app={name}");
        let names_its_budget =
            |pod: &Value| pod["metadata"]["annotations"]["kruise.io/related-pub"].is_string();
        test.wait_until("the pods to name their budget", async || {
            test.list("pods", &selector).await.iter().all(names_its_budget)
        })
        .await;
        let layers = [
            (
                "controllerrevisions",
                of_kind(test.list("controllerrevisions", &selector).await, "apps/v1", "ControllerRevision"),
            ),
            ("pods", of_kind(test.list("pods", &selector).await, "v1", "Pod")),
            (
                if set["kind"] == "CloneSet" {
                    "apps.kruise.io/clonesets"
                } else {
                    "apps.kruise.io/statefulsets"
                },
                vec![test.get(resource, &name).await],
            ),
            ("policy.kruise.io/podunavailablebudgets", vec![budget]),
        ];
        Self::marked(layers, &test.namespace, &name)
    }

    fn marked(layers: [(&str, Vec<Value>); 4], namespace: &str, name: &str) -> Self {
        let mut unique: Vec<String> =
            layers.iter().flat_map(|(_, all)| all).map(|it| it.uid().into()).collect();
        for revision in &layers[Layer::Revisions as usize].1 {
            let normalized = revision["metadata"]["annotations"]["refit.dev/template-hash"].as_str();
            unique.extend(revision.name().rsplit('-').next().into_iter().chain(normalized).map(String::from));
        }
        let mark = |text: String| {
            let originals = [namespace, name, NODE].into_iter().chain(unique.iter().map(String::as_str));
            let replace = |text: String, (at, original): (usize, &str)| {
                text.replace(original, &format!("{AROUND_MARK}{at}{AROUND_MARK}"))
            };
            originals.enumerate().fold(text, replace)
        };
        let objects = layers.map(|(prefix, objects)| {
            let stored = |mut object: Value| {
                object["metadata"]["resourceVersion"].take();
                if object["kind"] == "Pod" {
                    object["spec"]["nodeName"] = NODE.into();
                }
                [format!("{prefix}/{namespace}/{}", object.name()), object.to_string()].map(mark)
            };
            objects.into_iter().map(stored).collect()
        });
        Self { objects, unique }
    }
}

/// The items of a built-in kind's list do not name their kind, but etcd's objects must.
fn of_kind(mut objects: Vec<Value>, api_version: &str, kind: &str) -> Vec<Value> {
    for object in &mut objects {
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    }
    objects
}
