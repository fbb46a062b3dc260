//! `migrate`: hands a workload's pods from the native kind to the Advanced one, or back. The Advanced kind of a
//! Deployment is CloneSet.
//!
//! Each step is decided from what the cluster holds, and at every moment the cluster holds the whole spec. So
//! running the command again finishes one that was interrupted.

mod from_deployment;
mod referrers;
mod to_advanced;
mod to_deployment;
mod to_native;
mod translate;

use anyhow::{Context, Result, bail, ensure};
use referrers::Referrer;
use refit_api::{Selector, keys};
use refit_cache::{Meta, Pod, Resource, View};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Session;
use crate::api::{self, ApiClient, MERGE_PATCH, items, number, text};
use crate::kind::{SupportedKind, WorkloadReference};
use crate::manifest::apply::LAST_APPLIED;
use crate::members::{controlled, decode};
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, counted, line, plain};
use crate::poll::{Poll, Timeout};
use crate::workload::meta_of;

const NO_NATIVE_KIND: &str =
    "only a CloneSet, a StatefulSet or a DaemonSet has a native kind to migrate from or to";
const DEPLOYMENTS: Resource = Resource::built_in("apps", "Deployment", "deployments");
const REPLICA_SETS: Resource = Resource::built_in("apps", "ReplicaSet", "replicasets");
/// This annotation of an Advanced set holds the UID of the native set that it was made from.
const MIGRATED_FROM: &str = "refit.dev/migrated-from";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// KIND/NAME, or KIND NAME; the kind is deployment, cloneset, statefulset or daemonset
    #[arg(required = true, num_args = 1..=2, value_name = "WORKLOAD")]
    workload: Vec<String>,
    /// The kind that is to have the pods
    #[arg(long, default_value = "advanced")]
    to: Destination,
    /// Go on even if the new kind lacks something that the workload uses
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
    referrers: Vec<Referrer>,
    /// The new workload, as a dry run of its creation returned it.
    admitted: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Migrated {
    workload: String,
    api_version: String,
    dry_run: bool,
    steps: Vec<String>,
    /// The autoscalers, budgets and spreads that name the workload.
    referrers: Vec<String>,
    /// This is given where more than `apiVersion` has to change in Git.
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest: Option<Value>,
}

impl Args {
    /// Reads the workload. A Deployment stands for the CloneSet of its name, as a native StatefulSet does for the
    /// Advanced one.
    fn reference(&self) -> Result<WorkloadReference> {
        let mut words = self.workload.clone();
        let (kind, name) = words[0].split_at(words[0].find('/').unwrap_or(words[0].len()));
        let kind = kind.split('.').next().unwrap_or_default().to_ascii_lowercase();
        if ["deployment", "deployments", "deploy"].contains(&&*kind) {
            words[0] = format!("cloneset{name}");
        }
        let (reference, rest) = WorkloadReference::take(&words)?;
        ensure!(rest.is_empty(), "expected one workload, but got {:?} too", rest.join(" "));
        Ok(reference)
    }
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let WorkloadReference { kind, name, .. } = args.reference()?;
    let native = kind.native().or((kind == SupportedKind::CloneSet).then_some(DEPLOYMENTS));
    let mut migration = Migration {
        session,
        api: &session.api,
        args,
        kind,
        native: native.context(NO_NATIVE_KIND)?,
        name,
        poll: Poll::new(args.timeout.timeout),
        steps: Vec::new(),
        referrers: Vec::new(),
        admitted: None,
    };
    match migration.migrate().await {
        Ok(migrated) => session.out.report(&migrated),
        Err(error) if migration.steps.is_empty() || args.dry_run => return Err(error),
        Err(error) => return Err(error.context("unfinished; run the same command again to go on")),
    }
    Ok(())
}

impl CommandResult for Migrated {
    fn lines(&self) -> Vec<Line> {
        let mut lines = vec![match self.dry_run {
            true => line(Tone::Good, "The checks pass.").add(Tone::Plain, " Nothing was changed."),
            false => line(Tone::Bold, &self.workload).add(Tone::Good, " has the pods."),
        }];
        if !self.referrers.is_empty() {
            lines.push(plain(format!("In Git, point these at it too: {}.", self.referrers.join(", "))));
        }
        match &self.manifest {
            Some(manifest) => {
                lines.extend(["This manifest takes the place of the old one:", "---"].map(plain));
                lines.extend(serde_yaml::to_string(manifest).unwrap_or_default().lines().map(plain));
            }
            None if self.dry_run => {}
            None => lines.push(plain(format!(
                "Set apiVersion to {} in its manifest before that is applied again.",
                self.api_version
            ))),
        }
        lines
    }
}

impl Migration<'_> {
    async fn migrate(&mut self) -> Result<Migrated> {
        self.find_referrers().await?;
        let workload = match self.args.to {
            Destination::Advanced => {
                ensure!(
                    self.api.find(&self.journal_path()).await?.is_none(),
                    "a migration in the other direction is unfinished; finish it with --to native"
                );
                match self.native == DEPLOYMENTS {
                    true => self.move_from_deployment().await?,
                    false => self.move_to_advanced().await?,
                }
                self.advanced_name()
            }
            Destination::Native => self.move_to_native().await.map(|()| self.native_name())?,
        };
        self.repoint().await?;
        let ((_, destination), dry_run) = (self.source_and_destination(), self.args.dry_run);
        if !dry_run {
            self.api.release_fields(&self.path(destination), &[]).await?;
        }
        let stored = self.api.find(&self.path(destination)).await?.or(self.admitted.take());
        let is_autoscaled = self.referrers.iter().any(|referrer| referrer.sets_replicas);
        Ok(Migrated {
            workload,
            api_version: destination.api_version(),
            dry_run,
            steps: self.steps.clone(),
            referrers: self.referrers.iter().map(|referrer| referrer.name.clone()).collect(),
            manifest: stored
                .filter(|_| self.native == DEPLOYMENTS)
                .map(|it| translate::for_git(&it, is_autoscaled)),
        })
    }

    fn source_and_destination(&self) -> (Resource, Resource) {
        match self.args.to {
            Destination::Advanced => (self.native, self.kind.resource()),
            Destination::Native => (self.kind.resource(), self.native),
        }
    }

    fn advanced_name(&self) -> String {
        format!("{}/{}", self.kind.names()[0], self.name)
    }

    fn native_name(&self) -> String {
        format!("{}.apps/{}", self.native.kind.to_ascii_lowercase(), self.name)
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

    /// Fails if the new workload would lack something, unless the user has agreed to that.
    fn check_dropped(&self, name: &str, dropped: &[String]) -> Result<()> {
        let listed = dropped.join(", ");
        ensure!(
            dropped.is_empty() || self.args.drop_fields,
            "{name} would lack {listed}; pass --drop-fields to do without"
        );
        self.passed(match dropped.is_empty() {
            true => format!("{name} takes the whole spec"),
            false => format!("{name} takes the spec without {listed}"),
        });
        Ok(())
    }

    /// Merges labels and annotations into a pod's metadata, unless the pod has gone.
    async fn edit_pod(&self, pod: &Pod, mut metadata: Value, query: &str) -> Result<()> {
        metadata["uid"] = pod.meta.uid.to_string().into();
        let path = Pod::RESOURCE.object_path(&pod.meta.namespace, &pod.meta.name) + query;
        unless_gone(self.api.patch(&path, MERGE_PATCH, &json!({"metadata": metadata})).await)
    }

    /// Deletes an object of the old workload that the new one has no use for.
    async fn delete_leftover(&self, resource: Resource, meta: &Meta) -> Result<()> {
        let options = json!({"preconditions": {"uid": meta.uid.to_string()}});
        unless_gone(self.api.delete(&resource.object_path(&meta.namespace, &meta.name), &options).await)
    }

    /// Deletes the set, if its spec is still the one that was copied, and leaves its pods, revisions and PVCs.
    async fn orphan(&self, resource: Resource, set: &Value, is_dry_run: bool) -> Result<()> {
        let (path, mut attempts) =
            (resource.object_path(&self.api.namespace, text(set, "/metadata/name")), 1..20);
        loop {
            let live = self.api.get(&path).await?;
            let is_same =
                ["uid", "generation"].iter().all(|key| live["metadata"][key] == set["metadata"][key]);
            ensure!(is_same, "someone has just changed the {}", resource.kind);
            let options = json!({
                "propagationPolicy": "Orphan",
                "preconditions": {"uid": live["metadata"]["uid"], "resourceVersion": live["metadata"]["resourceVersion"]},
                "dryRun": is_dry_run.then_some(["All"]),
            });
            match self.api.delete(&path, &options).await {
                // The set's status was written between the read and the deletion.
                Err(error) if api::code(&error) == Some(409) && attempts.next().is_some() => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn wait_until_gone(&mut self, path: String) -> Result<()> {
        let api = self.api;
        let is_gone = async || Ok(api.find(&path).await?.is_none().then_some(()));
        self.poll.until("the old set to let go of its pods", is_gone).await
    }

    /// Returns the set once it has reported on its spec, and has adopted all its pods.
    async fn wait_for_adoption(&mut self, resource: Resource) -> Result<Value> {
        let (api, path) = (self.api, self.path(resource));
        let has_adopted = async || {
            let set = api.get(&path).await?;
            let pods = api.list(Pod::RESOURCE, &api.namespace, &selector_of(&set)).await?;
            let is_awaited = |pod: &Value| {
                let is_own =
                    text(pod, "/metadata/generateName").strip_suffix('-') == set["metadata"]["name"].as_str();
                is_own && meta_of(pod).is_ok_and(|meta| meta.awaits_adoption() && !meta.terminating)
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
            SupportedKind::CloneSet | SupportedKind::StatefulSet => {
                ["/spec/replicas", "/status/replicas", "/status/updatedReplicas"]
            }
            SupportedKind::SidecarSet | SupportedKind::UnitedDeployment => {
                bail!(NO_NATIVE_KIND)
            }
        };
        let [wanted, present, updated] = pointers.map(|pointer| number(set, pointer));
        Ok(Counts { wanted, present, updated })
    }
}

fn unless_gone(outcome: Result<Value>) -> Result<()> {
    match outcome {
        Err(error) if api::code(&error) == Some(404) => Ok(()),
        outcome => outcome.map(drop),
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
    for key in [MIGRATED_FROM, keys::MIGRATING, translate::DEPLOYMENT_REVISION, "refit.dev/other-version"] {
        api::remove(&mut metadata, "/annotations", key);
    }
    // The annotation is kept, so that the next `kubectl apply` still removes the fields that have left the manifest.
    let applied =
        metadata["annotations"][LAST_APPLIED].as_str().and_then(|text| serde_json::from_str(text).ok());
    if let Some(mut applied @ Value::Object(_)) = applied {
        applied["apiVersion"] = resource.api_version().into();
        if applied["kind"] != resource.kind {
            applied["kind"] = resource.kind.into();
            // The printed manifest may leave out `replicas`, and applying it must not scale the workload to 1.
            for field in ["replicas", "strategy", "updateStrategy"] {
                api::remove(&mut applied, "/spec", field);
            }
        }
        metadata["annotations"][LAST_APPLIED] = applied.to_string().into();
    }
    Ok(
        json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "spec": set["spec"]}),
    )
}
