//! The manager's view of a NodePodProbe. A cluster has a copy of each probe for each pod, so equal ones are shared.

use refit_api::Time;
use refit_api::podprobe::{
    MAX_MESSAGE_BYTES, NodePodProbe, NodePodProbeStatus, NodeProbe, PodProbes, PodResults, ProbeState,
};
use refit_cache::{Key, Meta, Name, Resource, Shared, Text, Uid, View, WireMeta};
use serde::Deserialize;

#[derive(Debug, PartialEq)]
pub(crate) struct NodeProbes {
    pub(crate) meta: Meta,
    pub(crate) pods: Box<[ProbedPod]>,
}

/// A pod's entry in the spec, with its part of the status. A result for any other pod or probe is dropped, since
/// every daemon can write every node's status.
#[derive(Debug, PartialEq)]
pub(crate) struct ProbedPod {
    pub(crate) key: Key,
    pub(crate) uid: Uid,
    pub(crate) ip: Name,
    pub(crate) probes: Shared<Vec<NodeProbe>>,
    /// There is one report for each probe, in the same order.
    pub(crate) reports: Box<[ProbeReport]>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct ProbeReport {
    /// This is `None` until the daemon has found the container.
    pub(crate) state: Option<ProbeState>,
    pub(crate) message: Text,
    pub(crate) probed: Option<Time>,
    pub(crate) changed: Option<Time>,
    /// Why the daemon cannot run the probe.
    pub(crate) problem: Option<Text>,
}

impl NodeProbes {
    pub(crate) fn pod(&self, uid: &Uid) -> Option<&ProbedPod> {
        self.pods.iter().find(|pod| pod.uid == *uid)
    }

    /// Returns whether the spec has a probe of this marker.
    pub(crate) fn holds(&self, marker: &Meta) -> bool {
        let pods = self.pods.iter().filter(|pod| pod.key.namespace == marker.namespace);
        pods.flat_map(|pod| pod.probes.iter()).any(|probe| probe.marker() == Some(marker.name.as_str()))
    }
}

impl ProbedPod {
    fn new(spec: PodProbes, results: Option<&PodResults>) -> Self {
        let cut = |text: &str| Text::from(&text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)]);
        let report = |probe: &NodeProbe| {
            let result = results.and_then(|all| all.probe_states.iter().find(|it| it.name == probe.name));
            let problem = results.and_then(|all| all.problems.iter().find(|it| it.name == probe.name));
            ProbeReport {
                state: result.map(|result| result.state),
                message: result.map(|result| cut(&result.message)).unwrap_or_default(),
                probed: result.and_then(|result| result.last_probe_time),
                changed: result.and_then(|result| result.last_transition_time),
                problem: problem.map(|problem| cut(&problem.message)),
            }
        };
        ProbedPod {
            key: Key { namespace: spec.namespace.as_str().into(), name: spec.name.into() },
            uid: spec.uid.as_str().into(),
            ip: spec.ip.into(),
            reports: spec.probes.iter().map(report).collect(),
            probes: Shared::new(spec.probes),
        }
    }

    pub(crate) fn report(&self, probe: &str) -> Option<&ProbeReport> {
        self.reports.get(self.probes.iter().position(|it| it.name == probe)?)
    }

    /// Returns the key of each probe's marker.
    pub(crate) fn markers(&self) -> impl Iterator<Item = Key> {
        let names = self.probes.iter().filter_map(NodeProbe::marker);
        names.map(|name| Key { namespace: self.key.namespace.clone(), name: name.into() })
    }
}

impl View for NodeProbes {
    const RESOURCE: Resource = Resource::of::<NodePodProbe>();

    fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct WithSpec {
            spec: NodePodProbe,
        }
        #[derive(Deserialize)]
        struct WithStatus {
            status: NodePodProbeStatus,
        }
        // A part that cannot be read is written anew.
        let spec = serde_json::from_str(json).map(|it: WithSpec| it.spec).unwrap_or_default();
        let status = serde_json::from_str(json).map(|it: WithStatus| it.status).unwrap_or_default();
        let pod = |pod: PodProbes| {
            let results = status.pod_probe_statuses.iter().find(|results| results.uid == pod.uid);
            ProbedPod::new(pod, results)
        };
        Ok(NodeProbes {
            meta: WireMeta::of(json)?.view(),
            pods: spec.pod_probes.into_iter().map(pod).collect(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
