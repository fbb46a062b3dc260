//! Validates a budget against the other budgets, and says which pods must reach the budget's webhooks.

pub(crate) mod pods;

use std::collections::BTreeSet;
use std::sync::Arc;

use refit_api::podunavailablebudget::{Operation, Scope};
use refit_api::{Findings, Gates, Kind, Selector};
use refit_owners::Owners;
use refit_runtime::Context;
use refit_webhook::pods::{Cover, PodOperation, Reach, list_live};
use refit_webhook::{Checks, Request, Webhooks};

use crate::coverage::is_deployment;
use crate::snapshot::Spec;

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) -> Arc<Reach<Spec>> {
    let (gates, owners) = (context.gates, context.owners.clone());
    let covers = move |namespace: &str, spec: &Spec, operation| match needs_hook(spec, operation, &gates) {
        true => covers(namespace, &spec.scope, &owners),
        false => Vec::new(),
    };
    webhooks.add_kind_with_pods::<Spec>(context, OverlapChecks(context.clone()), pods::hooks(), covers)
}

fn needs_hook(spec: &Spec, operation: PodOperation, gates: &Gates) -> bool {
    let guards = |operation| spec.guards(operation, gates);
    match operation {
        PodOperation::Create => true,
        PodOperation::Delete => guards(Operation::Delete),
        PodOperation::Evict => guards(Operation::Evict),
        // A resize that restarts a container is an update, and old servers resize through an update.
        PodOperation::Update | PodOperation::Resize => guards(Operation::Update) || guards(Operation::Resize),
    }
}

fn covers(namespace: &str, scope: &Scope, owners: &Owners) -> Vec<Cover> {
    let all = || Cover::namespace(namespace);
    let target = match scope {
        Scope::Selector(selector) => return vec![all().labelled(selector.clone())],
        Scope::Target(target) => target,
    };
    let mut covers = vec![all().of_workload(&target.api_version, &target.kind, &target.name)];
    if is_deployment(target) {
        let (sets, prefix) = (owners.replica_sets_of(namespace, &target.name), format!("{}-", target.name));
        let adopted = sets.iter().filter(|name| !name.starts_with(&prefix));
        covers.extend(adopted.map(|name| all().controlled_by("ReplicaSet", name)));
    }
    covers
}

struct OverlapChecks(Context);

impl Checks for OverlapChecks {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let mut findings = Findings::default();
        // An update that leaves the selector and target alone cannot cause a new overlap.
        let old = request.old_object.as_ref().map(Spec::resolve);
        let is_new = |spec: &Spec| old.is_none_or(|old| old.is_ok_and(|old| old.scope != spec.scope));
        let Some(spec) = Spec::resolve(&request.object).ok().filter(is_new) else {
            return Ok(findings);
        };
        let others = list_live::<Spec>(&self.0, &request.namespace).await?;
        let mut others =
            others.iter().filter(|other| other.meta.name != request.name && !other.meta.terminating);
        if let Some(other) =
            others.find(|other| other.spec.as_ref().is_ok_and(|it| overlap(&it.scope, &spec.scope)))
        {
            let path =
                if matches!(spec.scope, Scope::Selector(_)) { "spec.selector" } else { "spec.targetRef" };
            findings.error(
                path,
                format_args!(
                    "is in conflict with PodUnavailableBudget {}, which is about the same pods",
                    other.meta.name
                ),
            );
        }
        Ok(findings)
    }
}

/// Returns whether two budgets are about the same pods. Selectors on different keys can nearly always match the
/// same pod, so only selectors on the same keys count as overlapping.
pub(crate) fn overlap(a: &Scope, b: &Scope) -> bool {
    match (a, b) {
        (Scope::Target(a), Scope::Target(b)) => {
            (a.group(), &a.kind, &a.name) == (b.group(), &b.kind, &b.name)
        }
        (Scope::Selector(a), Scope::Selector(b)) => {
            keys(a) == keys(b) && keys(a).into_iter().all(|key| can_both_hold(&part(a, key), &part(b, key)))
        }
        _ => false,
    }
}

fn keys(selector: &Selector) -> BTreeSet<&String> {
    selector.match_labels.keys().chain(selector.match_expressions.iter().map(|term| &term.key)).collect()
}

fn part(selector: &Selector, key: &str) -> Selector {
    let mut part = selector.clone();
    part.match_labels.retain(|known, _| known == key);
    part.match_expressions.retain(|term| term.key == key);
    part
}

/// Returns whether some value of one label satisfies both selectors. It tries each value that a selector names, a
/// value that no selector can name, and the absence of the label.
fn can_both_hold(a: &Selector, b: &Selector) -> bool {
    let named = [a, b].into_iter().flat_map(|part| {
        part.match_labels.values().chain(part.match_expressions.iter().flat_map(|term| &term.values))
    });
    let mut values = named.map(|value| Some(value.as_str())).chain([Some(" "), None]);
    values.any(|value| a.matches(|_| value) && b.matches(|_| value))
}
