//! `migrate`: hands a workload's pods from the native kind to the Advanced one, or back.
//!
//! Each step is decided from what the cluster holds, and at every moment the cluster holds the whole spec. So
//! running the command again finishes one that was interrupted.

mod to_advanced;
mod to_native;

use anyhow::{Context, Result, bail, ensure};
use refit_api::Selector;
use refit_cache::{Pod, Resource, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Session;
use crate::api::{self, ApiClient, items, number, text};
use crate::kind::{SupportedKind, WorkloadArgument};
use crate::manifest::apply::LAST_APPLIED;
use crate::members::{controlled, decode};
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, counted, line, plain};
use crate::poll::{Poll, Timeout};
use crate::workload::{meta_of, native_name};

const NO_NATIVE_KIND: &str = "only a StatefulSet or a DaemonSet has a native kind to migrate from or to";
/// This annotation of an Advanced set holds the UID of the native set that it was made from.
const MIGRATED_FROM: &str = "refit.dev/migrated-from";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: WorkloadArgument,
    /// The kind that is to have the pods
    #[arg(long, default_value = "advanced")]
    to: Destination,
    /// Go back to the native kind even if it lacks fields that the set uses
    #[arg(long)]
    drop_fields: bool,
    /// Only check, and show the steps
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    timeout: Timeout,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Destination {
    Advanced,
    Native,
}

struct Migration<'a> {
    session: &'a Session,
    api: &'a ApiClient,
    args: &'a Args,
    kind: SupportedKind,
    native: Resource,
    name: String,
    poll: Poll,
    steps: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Migrated {
    workload: String,
    api_version: String,
    dry_run: bool,
    steps: Vec<String>,
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let reference = args.target.reference()?;
    let (kind, name, api) = (reference.kind, reference.name, &session.api);
    let native = kind.native().context(NO_NATIVE_KIND)?;
    let poll = Poll::new(args.timeout.timeout);
    let mut migration = Migration { session, api, args, kind, native, name, poll, steps: Vec::new() };
    let (outcome, workload, resource) = match args.to {
        Destination::Advanced => {
            (migration.move_to_advanced().await, migration.advanced_name(), kind.resource())
        }
        Destination::Native => (migration.move_to_native().await, migration.native_name(), native),
    };
    if let Err(error) = outcome {
        let has_begun = !migration.steps.is_empty() && !args.dry_run;
        return Err(if has_begun {
            error.context("unfinished; run the same command again to go on")
        } else {
            error
        });
    }
    let (api_version, steps) = (resource.api_version(), migration.steps);
    session.out.report(&Migrated { workload, api_version, dry_run: args.dry_run, steps });
    Ok(())
}

impl CommandResult for Migrated {
    fn lines(&self) -> Vec<Line> {
        if self.dry_run {
            return vec![line(Tone::Good, "The checks pass.").add(Tone::Plain, " Nothing was changed.")];
        }
        vec![
            line(Tone::Bold, &self.workload).add(Tone::Good, " has the pods."),
            plain(format!(
                "Set apiVersion to {} in its manifest before that is applied again,",
                self.api_version
            )),
            plain("and in any autoscaler, budget or spread that names it."),
        ]
    }
}

impl Migration<'_> {
    fn advanced_name(&self) -> String {
        format!("{}/{}", self.kind.names()[0], self.name)
    }

    fn native_name(&self) -> String {
        native_name(self.kind, &self.name)
    }

    fn path(&self, resource: Resource) -> String {
        resource.object_path(&self.api.namespace, &self.name)
    }

    /// Returns the name of the ConfigMap that holds the spec during a migration to the native kind, while neither set
    /// exists.
    fn journal_name(&self) -> String {
        format!("refit-migrate-{}-{}", self.kind.names()[0], self.name)
    }

    fn journal_path(&self) -> String {
        Resource::CONFIG_MAPS.object_path(&self.api.namespace, &self.journal_name())
    }

    /// Shows a step, and returns whether to take it, which a dry run does not.
    fn step(&mut self, what: String) -> bool {
        self.session.out.step(line(Tone::Dim, format!("{}. ", self.steps.len() + 1)).add(Tone::Plain, &what));
        self.steps.push(what);
        !self.args.dry_run
    }

    fn passed(&self, check: String) {
        self.session.out.step(line(Tone::Good, "ok ").add(Tone::Plain, check));
    }

    async fn pods_of(&self, set: &Value) -> Result<Vec<Pod>> {
        let pods =
            controlled(self.api, Pod::RESOURCE, &self.api.namespace, &selector_of(set), &meta_of(set)?)
                .await?;
        pods.iter().map(decode).collect()
    }

    /// Fails unless the set's rollout is complete. Otherwise the new controller would go on with the old one's work.
    fn check_settled(&self, set: &Value, name: &str) -> Result<()> {
        if let Some(owner) = meta_of(set)?.controller() {
            bail!("{name} belongs to {} {}, which would create it again", owner.kind, owner.name);
        }
        let Counts { wanted, present, updated } = Counts::of(self.kind, set)?;
        ensure!(api::is_observed(set), "the controller has not seen the present spec of {name} yet");
        ensure!(
            (updated, present) == (wanted, wanted),
            "{name} has {present} of {wanted} pods, {updated} of them updated; finish its rollout first"
        );
        self.passed(format!("{name} is at rest, with {}", counted(wanted.unsigned_abs() as usize, "pod")));
        Ok(())
    }

    /// Deletes the set, if its spec is still the one that was copied, and leaves its pods, revisions and PVCs.
    async fn orphan(&self, resource: Resource, set: &Value, is_dry_run: bool) -> Result<()> {
        let mut attempts = 1..20;
        loop {
            let live = self.api.get(&self.path(resource)).await?;
            let is_same =
                ["uid", "generation"].iter().all(|key| live["metadata"][key] == set["metadata"][key]);
            ensure!(is_same, "someone has just changed the {}", resource.kind);
            let options = json!({
                "propagationPolicy": "Orphan",
                "preconditions": {"uid": live["metadata"]["uid"], "resourceVersion": live["metadata"]["resourceVersion"]},
                "dryRun": is_dry_run.then_some(["All"]),
            });
            match self.api.delete(&self.path(resource), &options).await {
                // The set's status was written between the read and the deletion.
                Err(error) if api::code(&error) == Some(409) && attempts.next().is_some() => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn wait_until_gone(&mut self, resource: Resource) -> Result<()> {
        let (api, path) = (self.api, self.path(resource));
        let is_gone = async || Ok(api.find(&path).await?.is_none().then_some(()));
        self.poll.until("the old set to let go of its pods", is_gone).await
    }

    /// Returns the set once it has reported on its spec, and no pod that it selects lacks a controller.
    async fn wait_for_adoption(&mut self, resource: Resource) -> Result<Value> {
        let (api, path) = (self.api, self.path(resource));
        let has_adopted = async || {
            let set = api.get(&path).await?;
            let pods = api.list(Pod::RESOURCE, &api.namespace, &selector_of(&set)).await?;
            let is_awaited = |pod: &Value| {
                let is_own =
                    text(pod, "/metadata/generateName").strip_suffix('-') == set["metadata"]["name"].as_str();
                is_own && meta_of(pod).is_ok_and(|meta| meta.controller().is_none() && !meta.terminating)
            };
            Ok((api::is_observed(&set) && !pods.iter().any(is_awaited)).then_some(set))
        };
        self.poll.until("the new set to adopt the pods", has_adopted).await
    }
}

/// The pod counts in a set's status. A native kind and its Advanced kind use the same fields.
struct Counts {
    wanted: i64,
    present: i64,
    updated: i64,
}

impl Counts {
    fn of(kind: SupportedKind, set: &Value) -> Result<Self> {
        let pointers = match kind {
            SupportedKind::DaemonSet => [
                "/status/desiredNumberScheduled",
                "/status/currentNumberScheduled",
                "/status/updatedNumberScheduled",
            ],
            SupportedKind::StatefulSet => ["/spec/replicas", "/status/replicas", "/status/updatedReplicas"],
            SupportedKind::CloneSet | SupportedKind::SidecarSet | SupportedKind::UnitedDeployment => {
                bail!(NO_NATIVE_KIND)
            }
        };
        let [wanted, present, updated] = pointers.map(|pointer| number(set, pointer));
        Ok(Counts { wanted, present, updated })
    }
}

fn selector_of(set: &Value) -> String {
    Selector::deserialize(&set["spec"]["selector"]).unwrap_or_default().to_string()
}

fn is_terminating(set: &Value) -> bool {
    !set["metadata"]["deletionTimestamp"].is_null()
}

/// Fails if the set is being deleted together with its pods.
fn check_not_deleted(set: &Value, name: &str) -> Result<()> {
    let is_orphaning = items(set, "/metadata/finalizers").iter().any(|finalizer| finalizer == "orphan");
    ensure!(!is_terminating(set) || is_orphaning, "{name} is being deleted");
    Ok(())
}

/// Returns the same workload as a manifest of the other kind.
fn as_other_kind(set: &Value, resource: Resource) -> Result<Value> {
    let finalizers = items(set, "/metadata/finalizers");
    ensure!(
        finalizers.is_empty(),
        "the set has finalizers, whose controllers would take it for deleted: {}",
        json!(finalizers)
    );
    let mut metadata = set["metadata"].clone();
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|key, _| {
            ["name", "namespace", "labels", "annotations", "ownerReferences"].contains(&&**key)
        });
    }
    for key in [MIGRATED_FROM, "refit.dev/other-version"] {
        api::remove(&mut metadata, "/annotations", key);
    }
    // The annotation is kept, so that the next `kubectl apply` still removes the fields that have left the manifest.
    let applied =
        metadata["annotations"][LAST_APPLIED].as_str().and_then(|text| serde_json::from_str(text).ok());
    if let Some(mut applied @ Value::Object(_)) = applied {
        applied["apiVersion"] = resource.api_version().into();
        metadata["annotations"][LAST_APPLIED] = applied.to_string().into();
    }
    Ok(
        json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "spec": set["spec"]}),
    )
}
