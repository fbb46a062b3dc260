//! Finds the rollout policy that a preview goes by. The preview assumes that every stage passes.

use std::sync::Arc;

use anyhow::Result;
use refit_api::rolloutpolicy::{ClusterRolloutPolicy, PolicyStage, RolloutPolicy, StagingRules};
use refit_api::{Amount, Kind};
use refit_cache::{Custom, Namespace, Resource, View};
use refit_rollout::stages::AppliedPolicy;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::{self, ApiClient, text};
use crate::members::decode;
use crate::output::text::{Line, Tone, counted, indented, line, plain, table};
use crate::workload::WorkloadObject;

/// The policy that applies to a workload.
#[derive(Clone)]
pub(crate) struct PreviewedPolicy {
    pub(super) outline: PolicyOutline,
    /// The same policy without the checks and approvals, which the model cluster cannot give.
    pub(super) lenient: AppliedPolicy,
}

/// What a preview says of a policy.
#[derive(Clone, Serialize)]
pub(super) struct PolicyOutline {
    name: String,
    /// This is empty if the user may not read the policy.
    stages: Vec<StageOutline>,
    checks: Vec<String>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct StageOutline {
    pods: String,
    bake_seconds: u32,
    approval: bool,
}

impl PreviewedPolicy {
    /// Reads the policies, as far as the user may.
    pub(super) async fn find(api: &ApiClient, workload: &WorkloadObject) -> Result<Option<Self>> {
        let place = &*workload.meta.namespace;
        let namespaced = match place {
            "" => Vec::new(),
            _ => policies::<RolloutPolicy>(api, workload, place).await?,
        };
        let cluster_wide = policies::<ClusterRolloutPolicy>(api, workload, "").await?;
        let namespace = match cluster_wide.is_empty() || place.is_empty() {
            true => None,
            false => api.get(&Namespace::RESOURCE.object_path("", place)).await.ok(),
        };
        Self::among(workload, &namespaced, &cluster_wide, namespace.as_ref())
    }

    pub(super) fn among(
        workload: &WorkloadObject,
        namespaced: &[Value],
        cluster_wide: &[Value],
        namespace: Option<&Value>,
    ) -> Result<Option<Self>> {
        let namespace: Option<Namespace> = namespace.map(decode).transpose()?;
        let find = |edit: fn(&mut Value)| {
            let (kind, meta) = (workload.kind.resource().kind, &workload.meta);
            let (namespaced, cluster_wide) = (views(namespaced, edit)?, views(cluster_wide, edit)?);
            anyhow::Ok(AppliedPolicy::find(kind, meta, &namespaced, &cluster_wide, namespace.as_ref()))
        };
        let Some((policy, lenient)) = find(|_| {})?.zip(find(make_lenient)?) else { return Ok(None) };
        let StagingRules { stages, checks, .. } = policy.rules();
        let name = policy.to_string();
        let is_stand_in = |it: &Value| it["metadata"]["uid"] == name.as_str();
        let is_readable = !namespaced.iter().chain(cluster_wide).any(is_stand_in);
        let outline = PolicyOutline {
            stages: stages.iter().filter(|_| is_readable).map(StageOutline::of).collect(),
            checks: checks.iter().map(|check| check.name.clone()).collect(),
            name,
        };
        Ok(Some(PreviewedPolicy { outline, lenient }))
    }
}

/// Lists the policies of one kind. If the user may not, and the workload's status names such a policy, a stand-in with
/// a single stage takes its place. The stand-in's UID is its `KIND/NAME`.
async fn policies<K: Kind>(
    api: &ApiClient,
    workload: &WorkloadObject,
    namespace: &str,
) -> Result<Vec<Value>> {
    match api.list(Resource::of::<K>(), namespace, "").await {
        Err(error) if matches!(api::code(&error), Some(403 | 404)) => {
            let named = text(&workload.json, "/status/rollout/policy");
            let stand_in = |(_, name): (&str, &str)| {
                let metadata = json!({"namespace": namespace, "name": name, "uid": named});
                json!({"metadata": metadata, "spec": {"selector": {}, "stages": []}})
            };
            Ok(named.split_once('/').filter(|(kind, _)| *kind == K::KIND).map(stand_in).into_iter().collect())
        }
        listed => listed,
    }
}

fn views<K: Kind + PartialEq>(policies: &[Value], edit: fn(&mut Value)) -> Result<Vec<Arc<Custom<K>>>> {
    let view = |mut policy: Value| {
        edit(&mut policy);
        decode(&policy).map(Arc::new)
    };
    policies.iter().cloned().map(view).collect()
}

fn make_lenient(policy: &mut Value) {
    api::remove(policy, "/spec", "checks");
    for stage in policy.pointer_mut("/spec/stages").and_then(Value::as_array_mut).into_iter().flatten() {
        api::remove(stage, "", "approval");
    }
}

impl StageOutline {
    fn of(stage: &PolicyStage) -> Self {
        let pods = match stage.pods {
            Amount::Count(count) => counted(count as usize, "pod"),
            share => format!("{share} of the pods"),
        };
        let nodes =
            if stage.nodes.is_empty() { String::new() } else { format!(" on nodes with {}", stage.nodes) };
        StageOutline { pods: pods + &nodes, bake_seconds: stage.bake_seconds, approval: stage.needs_approval }
    }
}

impl PolicyOutline {
    pub(super) fn lines(&self) -> Vec<Line> {
        let name = &self.name;
        if self.stages.is_empty() {
            return vec![plain(format!("{name} applies. You may not read it, so its stages are not shown."))];
        }
        let row = |(stage, number): (&StageOutline, u32)| {
            let approval = if stage.approval { ", then waits for approval" } else { "" };
            let bake = format!("bakes for {} s{approval}", stage.bake_seconds);
            vec![line(Tone::Dim, format!("stage {number}")), plain(&stage.pods), plain(bake)]
        };
        let checks = match self.checks.is_empty() {
            true => String::new(),
            false => format!(", also by the checks {}", self.checks.join(", ")),
        };
        let title = plain(format!("{name} judges the revision{checks}:"));
        [title].into_iter().chain(indented(table(self.stages.iter().zip(1..).map(row).collect()))).collect()
    }

    /// Returns what must happen for the stages to pass, worded to follow "This assumes that".
    pub(super) fn assumptions(&self) -> impl Iterator<Item = String> {
        let approvals = self.stages.iter().any(|stage| stage.approval).then_some("each stage is approved");
        approvals.into_iter().chain((!self.checks.is_empty()).then_some("the checks pass")).map(String::from)
    }
}
