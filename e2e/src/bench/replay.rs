//! Feeds a real manager with more objects than a test cluster can hold.
//!
//! A proxy answers the manager's watches of pods, CloneSets and revisions with copies of one real, settled set.
//! Each copy has its own namespace, names and UIDs. All other requests reach the API server.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::workload;
use crate::api::{JSON, PROTOBUF};
use crate::proxy::{self, Call, Proxy};
use crate::{Object, Test, sim};

pub(super) const PODS_PER_SET: usize = 100;
const PODS: &str = "pods";
const SETS: &str = "clonesets";
const REVISIONS: &str = "controllerrevisions";

type Watches = Arc<Mutex<HashMap<&'static str, mpsc::Sender<Bytes>>>>;

pub(super) struct Replay<'a> {
    test: &'a Test,
    watches: Watches,
    _proxy: Proxy,
    pod: Sample,
    set: Sample,
    revisions: Vec<Sample>,
    nodes: usize,
}

pub(super) fn node_name(at: usize) -> String {
    format!("node-{at:05}")
}

impl<'a> Replay<'a> {
    /// Restarts the manager behind the proxy. Pods are spread over the first `nodes` of [`node_name`].
    pub(super) async fn start(test: &'a Test, nodes: usize) -> anyhow::Result<Self> {
        test.add_node(sim::node(&node_name(0))).await;
        let mut set = workload::clone_set("shop", PODS_PER_SET, "100%");
        set["spec"]["template"]["spec"]["nodeName"] = node_name(0).into();
        test.apply(set).await;
        workload::wait_until_rolled_out(test, SETS, "shop").await;
        workload::time_rollout(test, SETS, "shop", &workload::app_image(2)).await?;
        test.stop_managers().await;

        let stored = format!("/apis/apps.kruise.io/v1alpha1/namespaces/{}/clonesets/shop", test.namespace);
        let (set, pod) = (test.api.get(&stored).await?, test.pods().await.swap_remove(0));
        let mut encoded_pod = Vec::new();
        let path = format!("{}/{}", test.path(PODS).await, pod.name());
        test.api.get_bytes(&path, PROTOBUF, |chunk| encoded_pod.extend_from_slice(&chunk)).await?;
        let suffix = pod.name().rsplit('-').next().context("the pod has no suffix")?;
        let marks = [
            (Mark::Set, test.namespace.as_str()),
            (Mark::Set, set.uid()),
            (Mark::Pod, pod.uid()),
            (Mark::Pod, suffix),
            (Mark::Node, &node_name(0)),
        ];
        let json_sample = |object: &Value| Sample::new(object.to_string().into_bytes(), &marks);
        let revisions = test.list(REVISIONS, "").await.iter().map(json_sample).collect();

        let watches = Watches::default();
        let shared = watches.clone();
        let proxy = Proxy::start(test.cluster, move |call| answer(call, shared.clone())).await?;
        test.cluster.start_managers_through(&proxy, &[] as &[&str]).await?;
        let (pod, set) = (Sample::new(encoded_pod, &marks), json_sample(&set));
        Ok(Replay { test, watches, _proxy: proxy, pod, set, revisions, nodes })
    }

    /// Sends an event of this type for the pods and revisions of each set.
    pub(super) async fn pods(&self, event: &str, sets: Range<usize>) -> anyhow::Result<()> {
        for set in sets {
            let mut stream = Vec::new();
            for pod in (set * PODS_PER_SET..).take(PODS_PER_SET) {
                protobuf_event(&mut stream, event, &self.pod.copy(set, pod, pod % self.nodes))?;
            }
            self.send(PODS, stream).await;
            for revision in &self.revisions {
                self.send(REVISIONS, json_event(event, &revision.copy(set, 0, 0))).await;
            }
        }
        Ok(())
    }

    pub(super) async fn sets(&self, event: &str, sets: Range<usize>) {
        for set in sets {
            self.send(SETS, json_event(event, &self.set.copy(set, 0, 0))).await;
        }
    }

    /// The manager reopens a watch that has been silent for a long time.
    async fn send(&self, resource: &str, chunk: Vec<u8>) {
        let chunk = Bytes::from(chunk);
        let deliver = async || {
            let watch = self.watches.lock().get(resource).cloned().context("there is none")?;
            Ok(watch.send(chunk.clone()).await?)
        };
        self.test.wait_for("the manager's watch", deliver).await;
    }
}

async fn answer(call: Call, watches: Watches) -> anyhow::Result<proxy::Response> {
    let replayed =
        [PODS, SETS, REVISIONS].into_iter().find(|kind| call.path().rsplit('/').next() == Some(kind));
    // Other controllers have narrower watches of these kinds, which no copy would match.
    let is_whole = call.parameter("labelSelector").is_none_or(str::is_empty);
    let Some(resource) = replayed.filter(|_| call.is_watch() && is_whole) else {
        return call.forward().await;
    };
    let (sender, mut receiver) = mpsc::channel(4);
    watches.lock().insert(resource, sender);
    let chunks =
        futures::stream::poll_fn(move |context| receiver.poll_recv(context).map(|chunk| chunk.map(Ok)));
    Ok(proxy::streamed(if resource == PODS { PROTOBUF } else { JSON }, chunks))
}

/// Which number a text of the sample ends with in a copy.
#[derive(Clone, Copy)]
enum Mark {
    Set,
    Pod,
    Node,
}

/// An encoded object. Copies keep every length, so this works for either encoding.
struct Sample {
    bytes: Vec<u8>,
    /// Where each marked text ends.
    ends: Vec<(Mark, usize)>,
}

impl Sample {
    fn new(bytes: Vec<u8>, marks: &[(Mark, &str)]) -> Self {
        let mut ends = Vec::new();
        for (mark, text) in marks {
            let found =
                bytes.windows(text.len()).enumerate().filter(|(_, window)| *window == text.as_bytes());
            ends.extend(found.map(|(at, _)| (*mark, at + text.len())));
        }
        Sample { bytes, ends }
    }

    fn copy(&self, set: usize, pod: usize, node: usize) -> Vec<u8> {
        // Five hex digits do not tell all pods apart, so UIDs and names repeat in other namespaces.
        let digits = [format!("{set:05x}"), format!("{:05x}", pod % 0x10_0000), format!("{node:05}")];
        let mut bytes = self.bytes.clone();
        for (mark, end) in &self.ends {
            bytes[end - 5..*end].copy_from_slice(digits[*mark as usize].as_bytes());
        }
        bytes
    }
}

fn json_event(event: &str, object: &[u8]) -> Vec<u8> {
    [format!("{{\"type\":{},\"object\":", json!(event)).as_bytes(), object, b"}\n"].concat()
}

fn protobuf_event(stream: &mut Vec<u8>, event: &str, object: &[u8]) -> anyhow::Result<()> {
    let field = |tag: u8, content: &[u8]| {
        let mut field = vec![tag << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut field)?;
        field.extend_from_slice(content);
        anyhow::Ok(field)
    };
    let frame = [field(1, event.as_bytes())?, field(2, &field(1, object)?)?].concat();
    stream.extend(u32::try_from(frame.len())?.to_be_bytes());
    stream.extend(frame);
    Ok(())
}
