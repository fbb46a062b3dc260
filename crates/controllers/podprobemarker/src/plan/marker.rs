//! Plans a marker's finalizer, and the status that says whether its probes run.

use std::collections::{BTreeMap, HashMap, HashSet};

use refit_api::podprobe::{FINALIZER, MAX_PROBE_BYTES, MAX_PROBES, NodeProbe, Status};
use refit_api::text::{listed, printable};
use refit_api::{Gate, Health, Time};
use refit_cache::{Name, Pod, Text, Uid};
use refit_runtime::{Action, Event, Intent, Plan, Target, Write};
use serde_json::json;

use super::assign::{self, ProbeObstacle, is_condition_taken};
use super::marks::is_providers;
use crate::snapshot::{Marker, ProbedNode, Snapshot, is_matched};

/// A message names at most this many pods for each cause, and this many causes.
const NAMED: usize = 3;

/// Why a probe does not do its work in a pod. The status names the first of these that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ProbeShortfall {
    LeftOut(ProbeObstacle),
    NotRun,
    ConditionTaken,
    ServerlessOff,
    NoConditionType,
    Distributing,
    NoResult,
}

impl ProbeShortfall {
    fn reason(self) -> &'static str {
        match self {
            Self::LeftOut(ProbeObstacle::ContainerNotFound) => "ContainerNotFound",
            Self::LeftOut(ProbeObstacle::PortNotFound) => "PortNotFound",
            Self::LeftOut(ProbeObstacle::PortNotDeclared) => "PortNotDeclared",
            Self::LeftOut(ProbeObstacle::PodLimit) => "PodLimitExceeded",
            Self::LeftOut(ProbeObstacle::NodeLimit) => "NodeLimitExceeded",
            Self::NotRun => "ProbeNotRun",
            Self::ConditionTaken => "ConditionTypeTaken",
            Self::ServerlessOff | Self::NoConditionType => "VirtualNode",
            Self::Distributing => "Distributing",
            Self::NoResult => "WaitingForResults",
        }
    }

    /// The words that follow the probe's name.
    fn text(self) -> String {
        match self {
            Self::LeftOut(ProbeObstacle::ContainerNotFound) => "names no container or native sidecar".into(),
            Self::LeftOut(ProbeObstacle::PortNotFound) => "names no TCP port of its container".into(),
            Self::LeftOut(ProbeObstacle::PortNotDeclared) => {
                "needs its container to declare the port, because of hostNetwork".into()
            }
            Self::LeftOut(ProbeObstacle::PodLimit) => {
                format!("exceeds a pod's limit of {MAX_PROBES} probes or {MAX_PROBE_BYTES} bytes")
            }
            Self::LeftOut(ProbeObstacle::NodeLimit) => "exceeds the namespace's share of a full node".into(),
            Self::NotRun => "cannot be run by the node's daemon".into(),
            Self::ConditionTaken => "has a podConditionType that an older marker sets".into(),
            Self::ServerlessOff => {
                format!("needs the feature gate {} on a virtual node", Gate::EnablePodProbeMarkerOnServerless)
            }
            Self::NoConditionType => "needs a podConditionType on a virtual node".into(),
            Self::Distributing => "has yet to reach the node".into(),
            Self::NoResult => "has no result yet".into(),
        }
    }
}

/// The names of some pods, and the daemon's words for the first of them.
type AffectedPods = (Vec<Name>, Option<Text>);

/// What the marker's probes have come to in the matched pods.
#[derive(Default)]
struct MarkerSurvey<'a> {
    matched: u32,
    /// The pods for each shortfall and probe.
    shortfalls: BTreeMap<(ProbeShortfall, &'a str), AffectedPods>,
    /// A NodePodProbe has other probes of this marker than it should.
    is_distributing: bool,
    /// The probes for which there is no room, for each node that has been looked at in full.
    crowded_out: HashMap<Name, HashSet<(Uid, String)>>,
}

pub(crate) fn plan(snapshot: &Snapshot<'_>) -> Plan {
    let marker = snapshot.marker;
    if !marker.meta.has_finalizer(FINALIZER) {
        return set_finalizer(marker, true);
    }
    let spec = match &marker.spec {
        Ok(spec) => spec,
        Err(fault) => return stalled(marker, "InvalidSpec", fault, snapshot.now),
    };
    let mut survey = MarkerSurvey::default();
    for pod in snapshot.pods.iter().filter(|pod| is_matched(pod, marker)) {
        if let Some(node) = pod.node.as_deref().and_then(snapshot.node) {
            survey.add(snapshot, pod, &node);
        }
    }

    let (mut plan, mut causes) = (Plan::default(), Vec::new());
    if !spec.ignored.is_empty() {
        let text = printable(&format!("Parts of the spec are ignored: {}", spec.ignored.join("; ")), 1000);
        plan.events.push(Event::warning("PartlyIgnored", &text));
        causes.push(("PartlyIgnored", text));
    }
    for ((shortfall, probe), (pods, detail)) in &survey.shortfalls {
        let text = format!("Probe {} {}", printable(probe, 100), shortfall.text());
        let detail = detail.as_ref().map(|detail| printable(detail, 400));
        let in_detail = detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
        causes.push((shortfall.reason(), format!("{text} ({}){in_detail}", listed(pods, NAMED))));
        if *shortfall < ProbeShortfall::Distributing {
            plan.events.push(Event { cause: detail, ..Event::warning(shortfall.reason(), text) });
        }
    }
    let (health, reason, message) = match causes.first() {
        Some((reason, _)) => {
            let texts: Vec<_> = causes.iter().take(NAMED).map(|(_, text)| text.as_str()).collect();
            (Health::Underway, *reason, texts.join("; "))
        }
        None if survey.matched == 0 => (Health::Ready, "NoMatchingPods", "no running pod is selected".into()),
        None => (Health::Ready, "Probing", "every probe runs in every matched pod".into()),
    };
    let observed =
        if survey.is_distributing { marker.status.observed_generation } else { marker.meta.generation };
    let status = Status {
        observed_generation: observed,
        matched_pods: survey.matched,
        conditions: health.conditions(reason, message, &marker.status.conditions, snapshot.now),
    };
    plan.set_status(marker, &marker.status, &status, observed != marker.status.observed_generation);
    plan
}

/// The plan for a marker that is being deleted.
pub(crate) fn release(marker: &Marker, is_on_a_node: bool) -> Plan {
    if marker.meta.has_finalizer(FINALIZER) && !is_on_a_node {
        set_finalizer(marker, false)
    } else {
        Plan::default()
    }
}

/// The plan while the feature gate is off.
pub(crate) fn turned_off(marker: &Marker, now: Time) -> Plan {
    if marker.meta.terminating {
        return release(marker, false);
    }
    stalled(marker, "FeatureGateOff", &format!("the feature gate {} is off", Gate::PodProbeMarkerGate), now)
}

fn stalled(marker: &Marker, reason: &'static str, message: &str, now: Time) -> Plan {
    let (mut plan, message) = (Plan::default(), printable(message, 1000));
    let conditions = Health::Stalled.conditions(reason, &message, &marker.status.conditions, now);
    let status = Status { observed_generation: marker.meta.generation, matched_pods: 0, conditions };
    plan.set_status(marker, &marker.status, &status, true);
    plan.events.push(Event::warning(reason, message));
    plan
}

fn set_finalizer(marker: &Marker, is_wanted: bool) -> Plan {
    let others = marker.meta.finalizers.iter().map(|name| &**name).filter(|name| *name != FINALIZER);
    let finalizers: Vec<_> = others.chain(is_wanted.then_some(FINALIZER)).collect();
    let write = Write::patch(Target::unchanged(marker), json!({"metadata": {"finalizers": finalizers}}));
    Action::new(Intent::Maintain, &marker.meta.name, vec![write]).into()
}

impl<'a> MarkerSurvey<'a> {
    fn add(&mut self, snapshot: &'a Snapshot<'_>, pod: &Pod, node: &ProbedNode) {
        self.matched += 1;
        let meta = &snapshot.marker.meta;
        let stored = node.stored.as_ref().and_then(|stored| stored.pod(&pod.meta.uid));
        let mut on_node: Vec<&NodeProbe> = stored.iter().flat_map(|stored| stored.probes.iter()).collect();
        on_node.retain(|probe| probe.marker() == Some(meta.name.as_str()));

        let assignments = assign::of_pod(pod, &snapshot.markers);
        for (index, assignment) in
            assignments.iter().enumerate().filter(|(_, it)| it.marker.meta.uid == meta.uid)
        {
            let mut detail = None;
            let shortfall = match &assignment.outcome {
                Err(obstacle) => Some(ProbeShortfall::LeftOut(*obstacle)),
                Ok(_) if node.is_virtual() && !snapshot.serves_virtual_nodes => {
                    Some(ProbeShortfall::ServerlessOff)
                }
                Ok(_) if node.is_virtual() && !is_providers(assignment) => {
                    Some(ProbeShortfall::NoConditionType)
                }
                Ok(_) if node.is_virtual() => {
                    let condition_type = assignment.probe.condition_type.as_deref().unwrap_or_default();
                    pod.watched_condition(condition_type).is_none().then_some(ProbeShortfall::NoResult)
                }
                Ok(probe) if on_node.contains(&probe) => {
                    on_node.retain(|other| *other != probe);
                    let report = stored.and_then(|stored| stored.report(&probe.name));
                    detail = report.and_then(|report| report.problem.clone());
                    let has_result = report.is_some_and(|report| report.state.is_some());
                    (detail.is_some().then_some(ProbeShortfall::NotRun))
                        .or(is_condition_taken(&assignments, index).then_some(ProbeShortfall::ConditionTaken))
                        .or((!has_result).then_some(ProbeShortfall::NoResult))
                }
                Ok(_) if self.is_crowded_out(snapshot, node, pod, &assignment.probe.name) => {
                    Some(ProbeShortfall::LeftOut(ProbeObstacle::NodeLimit))
                }
                Ok(_) => Some(ProbeShortfall::Distributing),
            };
            if let Some(shortfall) = shortfall {
                self.is_distributing |= shortfall == ProbeShortfall::Distributing;
                let key = (shortfall, assignment.probe.name.as_str());
                self.shortfalls.entry(key).or_insert((Vec::new(), detail)).0.push(pod.meta.name.clone());
            }
        }
        self.is_distributing |= !on_node.is_empty();
    }

    fn is_crowded_out(&mut self, snapshot: &Snapshot<'_>, node: &ProbedNode, pod: &Pod, probe: &str) -> bool {
        let crowded_out = self.crowded_out.entry(node.node.meta.name.clone()).or_insert_with(|| {
            let (whole, mut found) = ((snapshot.whole_node)(node.clone()), HashSet::new());
            for (pod, assignments) in assign::of_node(&whole) {
                let own = assignments.iter().filter(|it| it.marker.meta.uid == snapshot.marker.meta.uid);
                let left_out = own.filter(|it| it.outcome == Err(ProbeObstacle::NodeLimit));
                found.extend(left_out.map(|it| (pod.meta.uid.clone(), it.probe.name.clone())));
            }
            found
        });
        crowded_out.contains(&(pod.meta.uid.clone(), probe.to_owned()))
    }
}
