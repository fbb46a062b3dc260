//! The webhooks that guard pods, and the one that notes a new pod's budget on it.

use std::sync::Arc;

use anyhow::Result;
use refit_api::podunavailablebudget::{Operation, RELATED_BUDGET, UNAVAILABLE_LABEL_PREFIX};
use refit_cache::{Pod, Text, View, transport};
use refit_runtime::budget::refusal;
use refit_webhook::pods::{PodHook, PodOperation};
use refit_webhook::{Operation as Verb, Request, Verdict, Webhooks};
use serde_json::{Value, json};

use crate::availability::{is_marked_unavailable, is_worth_guarding};
use crate::guard::{Guard, Refusal};
use crate::workloads::Trust;

const ANNOTATE: &str = "/mutate-pod-budget";
const JUDGE: &str = "/validate-pod";

/// They delete only the pods of what has been deleted.
const CLEANERS: [&str; 2] = [
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
];

const IS_READY: &str = "has(oldObject.status) && has(oldObject.status.conditions) && \
    oldObject.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')";

pub(crate) fn hooks() -> Vec<PodHook> {
    let judging = |name, operation| PodHook::new(name, JUDGE, operation).with_side_effects();
    let is_not_cleaning = format!("!(request.userInfo.username in {})", json!(CLEANERS));
    let disrupts = format!(
        "object.spec != oldObject.spec || \
         (has(object.metadata.labels) && object.metadata.labels.exists(k, k.startsWith('{UNAVAILABLE_LABEL_PREFIX}')))"
    );
    vec![
        PodHook::new("mpod-budget.kb.io", ANNOTATE, PodOperation::Create).ignoring_failure(),
        judging("vpodeviction.kb.io", PodOperation::Evict),
        judging("vpod.kb.io", PodOperation::Delete)
            .only_if("ready", IS_READY)
            .only_if("not-teardown", &is_not_cleaning),
        judging("vpodupdate.kb.io", PodOperation::Update)
            .only_if("ready", IS_READY)
            .only_if("disrupts", &disrupts),
        judging("vpodresize.kb.io", PodOperation::Resize).only_if("ready", IS_READY),
    ]
}

pub(crate) fn mount(webhooks: &mut Webhooks, guard: &Guard) {
    let (annotating, judging) = (guard.clone(), guard.clone());
    webhooks.mount([ANNOTATE], move |request| {
        let guard = annotating.clone();
        // The controller makes up for a failure.
        async move { Ok(annotate(&guard, &request).await.unwrap_or(Verdict::Allow)) }
    });
    webhooks.mount([JUDGE], move |request| judge(judging.clone(), request));
}

async fn annotate(guard: &Guard, request: &Request) -> Result<Verdict> {
    let budgets = guard
        .budgets_of(&view(&request.object)?, &Text::from(&*request.namespace), Trust::WhatIsPresent)
        .await?;
    let Some(budget) = budgets.first() else { return Ok(Verdict::Allow) };
    let mut pod = request.object.clone();
    for key in RELATED_BUDGET {
        pod["metadata"]["annotations"][key] = budget.meta.name.as_str().into();
    }
    Ok(Verdict::Mutate(pod))
}

async fn judge(guard: Guard, request: Arc<Request>) -> Result<Verdict> {
    let Some((pod, operation)) =
        disruption(&guard, &request).await?.filter(|(pod, _)| is_worth_guarding(pod))
    else {
        return Ok(Verdict::Allow);
    };
    let is_dry_run = request.dry_run || !request.object["deleteOptions"]["dryRun"][0].is_null();
    let budgets = guard.budgets_of(&pod, &pod.meta.namespace, Trust::Nothing).await?;
    let Some(Refusal { budget, cause }) = guard.spend(budgets, &pod, &[operation], is_dry_run).await? else {
        return Ok(Verdict::Allow);
    };
    if operation == Operation::Delete && guard.is_torn_down(&pod, &budget).await? {
        return Ok(Verdict::Allow);
    }
    if !is_dry_run {
        guard.reports.refused(&pod, &budget.meta.name, request.username());
    }
    // `kubectl drain` waits and retries on 429.
    let (code, reason) =
        if operation == Operation::Evict { (429, "TooManyRequests") } else { (403, "Forbidden") };
    Ok(Verdict::Refuse { code, reason, message: format!("{}: {cause}", refusal(&budget.meta.name)) })
}

/// The pod as it is before the request, and what the request does to it.
async fn disruption(guard: &Guard, request: &Request) -> Result<Option<(Arc<Pod>, Operation)>> {
    if request.sub_resource == "eviction" {
        return Ok(evicted(guard, request).await?.map(|pod| (pod, Operation::Evict)));
    }
    let Some(old) = &request.old_object else { return Ok(None) };
    let operation = match request.operation {
        Verb::Delete if !CLEANERS.contains(&request.username()) => Some(Operation::Delete),
        Verb::Update => kind_of_update(old, &request.object)?,
        _ => None,
    };
    operation.map(|operation| Ok((Arc::new(view(old)?), operation))).transpose()
}

/// Read live: by an old state, the pod might seem to be down, or another workload's.
async fn evicted(guard: &Guard, request: &Request) -> Result<Option<Arc<Pod>>> {
    let path = Pod::RESOURCE.object_path(&request.namespace, &request.name);
    let reply = transport::get(&guard.context.client, &path).await?;
    Ok(if reply.code == 404 { None } else { Some(Arc::new(Pod::decode(&reply.success()?)?)) })
}

pub(crate) fn kind_of_update(old: &Value, new: &Value) -> Result<Option<Operation>> {
    if is_marked_unavailable(&view(new)?) {
        return Ok(Some(Operation::Update));
    }
    let (old, new) = (&old["spec"], &new["spec"]);
    let is_resize = || without_harmless_sizes(old) == without_harmless_sizes(new);
    Ok((old != new).then(|| if is_resize() { Operation::Resize } else { Operation::Update }))
}

/// The spec less every cpu and memory value that can change without a restart.
fn without_harmless_sizes(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for container in spec.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten() {
        let policies = container["resizePolicy"].as_array().cloned().unwrap_or_default();
        let restarts = |name: &str| {
            policies.iter().any(|it| it["resourceName"] == name && it["restartPolicy"] == "RestartContainer")
        };
        let Some(sections) = container.get_mut("resources").and_then(Value::as_object_mut) else { continue };
        for sizes in sections.values_mut().filter_map(Value::as_object_mut) {
            sizes.retain(|name, _| !matches!(name.as_str(), "cpu" | "memory") || restarts(name));
        }
        sections.retain(|_, sizes| *sizes != json!({}));
    }
    spec
}

fn view(pod: &Value) -> serde_json::Result<Pod> {
    Pod::decode(&pod.to_string())
}
