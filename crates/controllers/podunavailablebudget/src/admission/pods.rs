//! The webhooks that guard pods, and the one that notes a new pod's budget on it.

use std::sync::Arc;

use anyhow::Result;
use refit_api::keys;
use refit_api::podunavailablebudget::{NO_PROTECT, Operation, RELATED_BUDGET, UNAVAILABLE_LABEL_PREFIX};
use refit_cache::pod::DISPLACEMENT_REASONS;
use refit_cache::{Pod, Text, View, transport};
use refit_owners::Freshness;
use refit_runtime::budget::{REFUSED_BY, refusal};
use refit_webhook::pods::{PodHook, PodOperation};
use refit_webhook::{AdmissionOperation, Request, Verdict, Webhooks};
use serde_json::{Value, json};

use crate::availability::{TRUE_VALUES, is_marked_unavailable, needs_guarding};
use crate::guard::{BudgetRefusal, Guard};

const ANNOTATE_PATH: &str = "/mutate-pod-budget";
const VALIDATE_PATH: &str = "/validate-pod";

/// The users whose deletions no budget refuses.
const EXEMPT_USERS: [&str; 4] = [
    // These two users delete only the pods of a deleted owner or namespace.
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
    // These two users delete pods only for a `NoExecute` taint and for preemption. From Kubernetes 1.26 on they
    // first set the condition `DisruptionTarget`, which also identifies such deletions where they run as other
    // users.
    "system:serviceaccount:kube-system:node-controller",
    "system:kube-scheduler",
];

/// The fields of a pod's spec whose change can stop a container.
const DISRUPTIVE_FIELDS: [&str; 4] = ["containers", "initContainers", "resources", "activeDeadlineSeconds"];

pub(crate) fn hooks() -> Vec<PodHook> {
    let validating = |name, operation| PodHook::new(name, VALIDATE_PATH, operation).with_side_effects();
    let is_guarded = guarded_expression();
    let guarding = |name, operation| validating(name, operation).only_if("guarded", &is_guarded);
    let is_not_exempt = format!("!(request.userInfo.username in {})", json!(EXEMPT_USERS));
    vec![
        PodHook::new("mpod-budget.kb.io", ANNOTATE_PATH, PodOperation::Create).ignoring_failure(),
        validating("vpodeviction.kb.io", PodOperation::Evict),
        guarding("vpod.kb.io", PodOperation::Delete).only_if("not-exempt", &is_not_exempt),
        guarding("vpodupdate.kb.io", PodOperation::Update)
            .only_if("disrupts", &disrupts_expression())
            .ignoring_failure_unless_narrowed(),
        guarding("vpodresize.kb.io", PodOperation::Resize),
    ]
}

/// Returns a CEL expression that holds for every pod for which [`needs_guarding`] does, so that most other pods do
/// not depend on the manager.
fn guarded_expression() -> String {
    let (conditions, annotations) = ("oldObject.status.conditions", "oldObject.metadata.annotations");
    let gates = json!([keys::IN_PLACE_UPDATE_READY, keys::KRUISE_POD_READY]);
    let (reasons, true_values) = (json!(DISPLACEMENT_REASONS), json!(TRUE_VALUES));
    let is_marked = marked_expression("oldObject");
    format!(
        "has(oldObject.status) && has({conditions}) && \
         {conditions}.exists(c, c.type == 'Ready' && c.status == 'True') && \
         !{conditions}.exists(c, c.status == 'False' && c.type in {gates}) && \
         !{conditions}.exists(c, c.type == 'DisruptionTarget' && c.status == 'True' && \
         has(c.reason) && c.reason in {reasons}) && \
         !(has({annotations}) && '{NO_PROTECT}' in {annotations} && {annotations}['{NO_PROTECT}'] in {true_values}) && \
         !{is_marked}"
    )
}

/// Returns a CEL expression that holds for the updates that [`kind_of_update`] takes for disruptions.
fn disrupts_expression() -> String {
    let changes = DISRUPTIVE_FIELDS.map(|field| {
        let (old, new) = (format!("oldObject.spec.{field}"), format!("object.spec.{field}"));
        format!("(has({new}) ? !has({old}) || {new} != {old} : has({old}))")
    });
    format!("{} || {}", changes.join(" || "), marked_expression("object"))
}

fn marked_expression(pod: &str) -> String {
    let labels = format!("{pod}.metadata.labels");
    format!("(has({labels}) && {labels}.exists(k, k.startsWith('{UNAVAILABLE_LABEL_PREFIX}')))")
}

pub(crate) fn mount(webhooks: &mut Webhooks, guard: &Guard) {
    let (annotating, validating) = (guard.clone(), guard.clone());
    webhooks.mount([ANNOTATE_PATH], move |request| {
        let guard = annotating.clone();
        // If this fails, the controller adds the annotation later.
        async move { Ok(annotate(&guard, &request).await.unwrap_or(Verdict::Allow)) }
    });
    webhooks.mount([VALIDATE_PATH], move |request| validate(validating.clone(), request));
}

async fn annotate(guard: &Guard, request: &Request) -> Result<Verdict> {
    let budgets = guard
        .budgets_of(&view(&request.object)?, &Text::from(&*request.namespace), Freshness::CachedIfPresent)
        .await?;
    let Some(budget) = budgets.first() else { return Ok(Verdict::Allow) };
    let mut pod = request.object.clone();
    for key in RELATED_BUDGET {
        pod["metadata"]["annotations"][key] = budget.meta.name.as_str().into();
    }
    Ok(Verdict::Mutate(pod))
}

async fn validate(guard: Guard, request: Arc<Request>) -> Result<Verdict> {
    let Some((pod, operation)) = disruption(&guard, &request).await?.filter(|(pod, _)| needs_guarding(pod))
    else {
        return Ok(Verdict::Allow);
    };
    let is_dry_run = request.dry_run || !request.object["deleteOptions"]["dryRun"][0].is_null();
    let budgets = guard.budgets_of(&pod, &pod.meta.namespace, Freshness::Live).await?;
    let Some(BudgetRefusal { budget, cause }) = guard.spend(budgets, &pod, &[operation], is_dry_run).await?
    else {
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
    let message = format!("{}: {cause}", refusal(&budget.meta.name));
    Ok(Verdict::RefuseBecause { code, reason, message, cause: (REFUSED_BY, budget.meta.name.to_string()) })
}

/// The pod as it is before the request, and what the request does to it.
async fn disruption(guard: &Guard, request: &Request) -> Result<Option<(Arc<Pod>, Operation)>> {
    if request.sub_resource == "eviction" {
        return Ok(evicted(guard, request).await?.map(|pod| (pod, Operation::Evict)));
    }
    let Some(old) = &request.old_object else { return Ok(None) };
    let operation = match request.operation {
        AdmissionOperation::Delete if !EXEMPT_USERS.contains(&request.username()) => Some(Operation::Delete),
        AdmissionOperation::Update => kind_of_update(old, &request.object)?,
        _ => None,
    };
    operation.map(|operation| Ok((Arc::new(view(old)?), operation))).transpose()
}

/// Reads the pod live, because an old state might show it as unavailable or as another workload's pod.
async fn evicted(guard: &Guard, request: &Request) -> Result<Option<Arc<Pod>>> {
    let path = Pod::RESOURCE.object_path(&request.namespace, &request.name);
    let json = transport::get_if_exists(&guard.context.client, &path).await?;
    Ok(json.map(|json| Pod::decode(&json)).transpose()?.map(Arc::new))
}

pub(crate) fn kind_of_update(old: &Value, new: &Value) -> Result<Option<Operation>> {
    if is_marked_unavailable(&view(new)?) {
        return Ok(Some(Operation::Update));
    }
    let (old, new) = (&old["spec"], &new["spec"]);
    let differ = |old: &Value, new: &Value| DISRUPTIVE_FIELDS.iter().any(|field| old[field] != new[field]);
    let is_resize = || !differ(&without_harmless_sizes(old), &without_harmless_sizes(new));
    Ok(differ(old, new).then(|| if is_resize() { Operation::Resize } else { Operation::Update }))
}

/// Returns the spec without the cpu and memory values that can change without a restart.
fn without_harmless_sizes(spec: &Value) -> Value {
    let mut spec = spec.clone();
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(field, _)| matches!(field.as_str(), "containers" | "initContainers"));
    for container in lists.filter_map(|(_, list)| list.as_array_mut()).flatten() {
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
