//! Sorts the pods onto their nodes, and decides which of them each node keeps.

use std::collections::HashMap;
use std::sync::Arc;

use refit_api::daemonset::DaemonSet;
use refit_cache::pod::LifecycleState;
use refit_cache::{Node, Pod};
use refit_pods::per_node::{self, node_of};
use refit_rollout::{Frame, History, PodSteps, TemplateRevision};
use refit_scheduling::{Fit, Placement};

use super::{NodeOutcome, TEMPLATE_GENERATION};
use crate::Snapshot;

/// One of the set's pods, with the facts that the planner's steps need about it.
pub(super) struct Member<'a> {
    pub(super) pod: &'a Pod,
    /// The pod was made from the present template.
    pub(super) is_new: bool,
    pub(super) is_serving: bool,
    pub(super) is_available: bool,
    /// The pod stays on its node, unless the rollout picks it.
    pub(super) is_kept: bool,
}

impl Member<'_> {
    /// Whether the pod has been handed to the preDelete hook. A DaemonSet never takes that back.
    pub(super) fn is_marked(&self) -> bool {
        self.pod.state == Some(LifecycleState::PreparingDelete)
    }

    pub(super) fn is_live(&self) -> bool {
        self.pod.is_active() && !self.is_marked()
    }
}

/// A node, with the set's pods on it.
pub(super) struct NodeState<'a> {
    pub(super) view: &'a Node,
    pub(super) fit: Fit,
    /// The oldest pod comes first.
    pub(super) pods: Vec<Member<'a>>,
    /// The partition and the rollout's selector allow an update here.
    pub(super) is_in_window: bool,
    /// The node has no pod, and `partitionedScaling` or a stage allows none yet.
    pub(super) is_held_back: bool,
    /// The present template does not fit the node, and only a pause or a staged rollout keeps the node's pod there.
    pub(super) is_spared: bool,
    pub(super) outcome: NodeOutcome,
}

impl<'a> NodeState<'a> {
    pub(super) fn is_eligible(&self) -> bool {
        self.fit == Fit::Eligible
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.outcome, NodeOutcome::NodeDown | NodeOutcome::PodDown)
    }

    /// The pods that stay on the node: at most one, or during a surge an old pod and a new pod.
    pub(super) fn kept(&self) -> impl Iterator<Item = &Member<'a>> {
        self.pods.iter().filter(|member| member.is_kept)
    }

    /// Whether the node can take a pod. Without surge, two pods must never run at once, not even while one is
    /// terminating.
    pub(super) fn is_vacant(&self, surges: bool) -> bool {
        self.is_eligible() && if surges { self.kept().next().is_none() } else { self.pods.is_empty() }
    }

    pub(super) fn choose_pods(&mut self, surges: bool) {
        if self.fit == Fit::Unfit {
            return;
        }
        let (first, second) = if surges {
            let (new, old) = (self.best(|member| member.is_new), self.best(|member| !member.is_new));
            let is_needed = |old: &usize| {
                new.is_none_or(|new| !self.pods[new].is_available && self.pods[*old].pod.is_ready())
            };
            (new, old.filter(is_needed))
        } else {
            (self.best(|_| true), None)
        };
        for at in first.into_iter().chain(second) {
            self.pods[at].is_kept = true;
        }
    }

    /// Chooses the oldest live pod, except that an available or ready pod is preferred to an older pod that is not.
    fn best(&self, is_candidate: impl Fn(&Member<'_>) -> bool) -> Option<usize> {
        let candidates =
            self.pods.iter().enumerate().filter(|(_, member)| member.is_live() && is_candidate(member));
        candidates.min_by_key(|(_, member)| (!member.is_available, !member.pod.is_ready())).map(|(at, _)| at)
    }
}

/// Makes a [`Member`] from a pod.
pub(super) struct MemberFactory<'a> {
    history: &'a History,
    steps: &'a PodSteps<'a>,
    /// The native template generation that stands for the present template.
    generation: Option<&'a str>,
}

impl<'a> MemberFactory<'a> {
    pub(super) fn new(spec: &'a DaemonSet, history: &'a History, steps: &'a PodSteps<'a>) -> Self {
        // Refit never raises the generation annotation, so it describes only the template that the set began with.
        let is_first_template = match &history.update().stored {
            Some(revision) => revision.number == 1,
            None => history.revisions().len() == 1,
        };
        MemberFactory {
            history,
            steps,
            generation: spec.template_generation.as_deref().filter(|_| is_first_template),
        }
    }

    fn member<'p>(&self, pod: &'p Pod) -> Member<'p> {
        let is_new = match self.history.of(pod) {
            Some(revision) => revision.is_equivalent_to(self.history.update()),
            None => self.generation.is_some() && pod.meta.labels.get(TEMPLATE_GENERATION) == self.generation,
        };
        let (is_serving, is_available) = (self.steps.is_serving(pod), self.steps.is_available(pod));
        Member { pod, is_new, is_serving, is_available, is_kept: false }
    }
}

/// Decides where pods may run. A pause or a staged rollout holds back a change of placement like any other change, so
/// the placements of earlier templates count until then.
pub(super) struct Placements<'a> {
    present: &'a Placement,
    history: &'a History,
    /// The key is a revision's name. The map is empty unless the change is held back.
    earlier: HashMap<&'a str, Placement>,
    held: Option<&'a TemplateRevision>,
    creates_held: bool,
}

impl<'a> Placements<'a> {
    pub(super) fn new(
        spec: &DaemonSet,
        present: &'a Placement,
        frame: &Frame<'a>,
        held: Option<&'a TemplateRevision>,
    ) -> Self {
        let history = frame.history;
        let is_staged = frame.pace.window.is_some();
        let revisions = history
            .revisions()
            .iter()
            .filter(|_| is_staged || (frame.pace.is_paused && !spec.update.on_delete));
        let earlier =
            revisions.filter_map(|it| Some((it.name.as_str(), per_node::placement(&it.template).ok()?)));
        let creates_held = is_staged || (spec.create_from_previous_revision && !spec.partitioned_scaling);
        Placements { present, history, earlier: earlier.collect(), held, creates_held }
    }

    fn fit(&self, node: &Node, pods: &[Member<'_>]) -> Fit {
        let present = self.present.fit(node);
        if present == Fit::Eligible || self.earlier.is_empty() {
            return present;
        }
        let fit_of =
            |revision: Option<&TemplateRevision>| Some(self.earlier.get(revision?.name.as_str())?.fit(node));
        // A pod whose revision has been deleted is assumed to fit.
        let fits_its_own =
            |it: &Member<'_>| !it.is_new && fit_of(self.history.of(it.pod)) != Some(Fit::Unfit);
        if self.creates_held && fit_of(self.held) == Some(Fit::Eligible) {
            Fit::Eligible
        } else if pods.iter().any(fits_its_own) {
            Fit::KeepsExisting
        } else {
            present
        }
    }
}

/// Returns the nodes that are eligible or have a pod, and the pods whose node does not exist.
pub(super) fn gather<'a>(
    snapshot: &'a Snapshot<'_>,
    placements: &Placements<'_>,
    pods: &[&'a Pod],
    factory: &MemberFactory<'_>,
) -> (Vec<NodeState<'a>>, Vec<Member<'a>>) {
    let mut by_node: HashMap<&str, Vec<Member<'a>>> = HashMap::with_capacity(pods.len());
    for pod in pods {
        if let Some(node) = node_of(pod) {
            by_node.entry(node).or_insert_with(|| Vec::with_capacity(1)).push(factory.member(pod));
        }
    }
    let age =
        |member: &Member<'a>| (member.pod.node.is_none(), member.pod.meta.created, &member.pod.meta.name);
    let state_of = |node: &'a Arc<Node>| {
        let mut pods = by_node.remove(node.meta.name.as_str()).unwrap_or_default();
        pods.sort_by_key(age);
        let fit = match placements.fit(node, &pods) {
            fit if fit == Fit::Unfit || snapshot.admits(node) => fit,
            // A namespace's node selector applies only to new pods, so a pod that has reached the node stays.
            _ if pods.iter().any(|member| member.pod.node.is_some()) => Fit::KeepsExisting,
            _ => Fit::Unfit,
        };
        let is_spared =
            !placements.earlier.is_empty() && fit != Fit::Unfit && placements.present.fit(node) == Fit::Unfit;
        let outcome = NodeOutcome::default();
        NodeState { view: node, fit, pods, is_in_window: false, is_held_back: false, is_spared, outcome }
    };
    let nodes = snapshot
        .nodes
        .iter()
        .map(state_of)
        .filter(|node| node.is_eligible() || !node.pods.is_empty())
        .collect();
    let mut on_missing_nodes: Vec<_> = by_node.into_values().flatten().collect();
    on_missing_nodes.sort_by_key(age);
    (nodes, on_missing_nodes)
}
