//! PodProbeMarker, which turns probes into conditions, labels and annotations, and NodePodProbe, through which a
//! node's daemon gets those probes and reports their results.

mod marker;
mod node;
mod probe;
mod read;
mod reserved;
#[cfg(test)]
mod tests;
mod wire;

pub use marker::{MarkerPolicy, MarkerProbe, PodProbeMarker, Status};
pub use node::{
    NodePodProbe, NodePodProbeStatus, NodeProbe, PodProbes, PodResults, ProbeProblem, ProbeResult, ProbeState,
};
pub use probe::{ExecHandler, HttpHandler, HttpHeader, ProbeSpec, TcpHandler};

/// Marker finalizer: the marker's probes may still be in a NodePodProbe.
pub const FINALIZER: &str = "kruise.io/node-pod-probe-cleanup";
/// Pod annotation: the annotation keys and condition types that markers look after, with spaces between them. The
/// cache keeps those, and no others that are not Refit's own.
pub const WATCHED_MARKS: &str = "refit.dev/probe-marks";
/// Pod annotation: the probes that the provider of a virtual node is to run, as JSON.
pub const SERVERLESS_PROBES: &str = "kruise.io/podprobe";
/// Pod annotation: the markers that [`SERVERLESS_PROBES`] came from.
pub const SERVERLESS_MARKERS: &str = "kruise.io/podprobemarker-list";
/// Pod annotation with which OpenKruise is asked to take liveness probes away from the kubelet.
pub const ENHANCED_LIVENESS: &str = "apps.kruise.io/using-enhanced-liveness";
/// Pod annotation in which OpenKruise saved the liveness probes that it removed.
pub const REMOVED_LIVENESS: &str = "apps.kruise.io/container-probe-context";

/// The most probes that one pod gets, from all markers together.
pub const MAX_PROBES: usize = 32;
/// The most bytes that those probes may take as JSON.
pub const MAX_PROBE_BYTES: usize = 32 * 1024;
/// A result's message is cut to this length.
pub const MAX_MESSAGE_BYTES: usize = 1024;
