//! Decides which nodes get a new pod.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use refit_api::Template;
use refit_cache::{Namespace, Node, Taint};
use refit_scheduling::{Demand, Effect, Placement};

/// What a job's template and namespace ask of a node.
pub(super) struct NodeFilter {
    placement: Placement,
    namespace: Option<Arc<Namespace>>,
    demand: Demand,
    tolerates_cordon: bool,
}

/// Says why a node gets no new pod.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Misfit<'a> {
    NotSelected,
    NotSelectedByNamespace,
    Cordoned,
    Tainted(&'a str),
    Lacks(&'a str),
}

impl NodeFilter {
    /// The error names the field that cannot be read.
    pub(super) fn of(template: &Template, namespace: Option<Arc<Namespace>>) -> Result<Self, String> {
        let spec = &template.to_value()["spec"];
        let placement = Placement::parse(spec).map_err(|error| format!("spec.template.spec.{error}"))?;
        let effect = Effect::NoSchedule.as_str().into();
        let cordon = Taint { key: "node.kubernetes.io/unschedulable".into(), effect, ..Taint::default() };
        Ok(NodeFilter {
            tolerates_cordon: placement.tolerates(&cordon),
            placement,
            namespace,
            demand: Demand::of(spec),
        })
    }

    /// Returns `None` if the node fits.
    pub(super) fn misfit<'a>(&'a self, node: &'a Node) -> Option<Misfit<'a>> {
        if !self.placement.matches(node) {
            return Some(Misfit::NotSelected);
        } else if self.namespace.as_ref().is_some_and(|namespace| !namespace.admits(node)) {
            return Some(Misfit::NotSelectedByNamespace);
        } else if node.is_cordoned && !self.tolerates_cordon {
            return Some(Misfit::Cordoned);
        }
        let mut effects = [Effect::NoExecute, Effect::NoSchedule].into_iter();
        let taint = effects.find_map(|effect| self.placement.untolerated(node, effect).next());
        let tainted = taint.map(|taint| Misfit::Tainted(&taint.key));
        tainted.or_else(|| self.demand.lacking_on(node).map(|resource| Misfit::Lacks(resource)))
    }

    /// Counts the nodes by the reason why they do not fit.
    pub(super) fn explain_misfits(&self, nodes: &[Arc<Node>]) -> String {
        let mut counts = BTreeMap::new();
        for misfit in nodes.iter().filter_map(|node| self.misfit(node)) {
            *counts.entry(misfit).or_insert(0) += 1;
        }
        let parts: Vec<_> = counts.iter().map(|(misfit, count)| format!("{count} {misfit}")).collect();
        if parts.is_empty() { "the cluster has no nodes".into() } else { parts.join(", ") }
    }
}

impl fmt::Display for Misfit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Misfit::NotSelected => f.write_str("not selected by nodeName, nodeSelector or affinity"),
            Misfit::NotSelectedByNamespace => f.write_str("not selected by the namespace's node selector"),
            Misfit::Cordoned => f.write_str("cordoned"),
            Misfit::Tainted(key) => write!(f, "with the taint {key}"),
            Misfit::Lacks(resource) => write!(f, "with too little {resource}"),
        }
    }
}
