//! Creates ImagePullJobs that pull a rollout's new images onto the nodes of the pods that are still to be updated.
//! A pod stays in service while its node is waiting for such a pull.

mod downloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use refit_api::images::{Completion, ImagePullJob, PullSettings, Reference, Sandbox, Targets};
use refit_api::json::items;
use refit_api::{Gate, Gates, PreDownload, Requirement, keys, names, template};
use refit_cache::{Custom, Meta, Pod, Revision, Store, View};
use refit_runtime::{Action, Context, Intent, Plan, ReconcileContext, Target, Watches, Write};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::downloads::Downloads;
use crate::{Frame, TemplateRevision};

/// This label on a revision says that its jobs have been created.
const CREATED: &str = "apps.kruise.io/pre-predownload-created";
/// This label on a revision says that it needs no jobs.
const IGNORED: &str = "apps.kruise.io/image-predownload-ignored";
/// This annotation holds the number that a revision had when it got one of those labels. A rollback raises the
/// number.
const DECIDED_AT: &str = "refit.dev/pre-download-revision";
/// This annotation holds the workload's settings as a job was last given them. A user's edit of the job is kept until
/// those settings change.
const GIVEN_SETTINGS: &str = "refit.dev/pre-download-settings";

/// Up to this many pods, the rollout reaches each node about as soon as a pull would.
const FEW_REPLICAS: u32 = 3;
const JOB_TTL_SECONDS: u32 = 600;
const MAX_NAME: usize = 253;

/// Makes an action whose failure does not hold the rollout back, and is reported with OpenKruise's event.
fn action(subject: &str, writes: Vec<Write>) -> Action {
    let failure_event = Some(("FailedCreateImagePullJob", "Cannot arrange the pre-download for"));
    Action { failure_event, ..Action::new(Intent::Prepare, subject, writes) }
}

/// An ImagePullJob as the cache holds it.
pub type Job = Custom<ImagePullJob>;

/// The ImagePullJobs of one kind of workload. They are watched only if its gate is on.
#[derive(Clone)]
pub struct Jobs(Option<Store<Job>>);

impl Jobs {
    /// Watches the jobs that the controller's workloads own, if `gate` is on.
    pub fn watch(context: &Context, watches: &Watches, gate: Gate) -> Self {
        Self(context.gates.is_on(gate).then(|| watches.owned()))
    }

    /// The jobs that the workload controls, or `None` if the gate is off.
    pub fn of(&self, workload: &Meta) -> Option<Vec<Arc<Job>>> {
        Some(self.0.as_ref()?.controlled_by(workload))
    }
}

/// Which changes of image are pulled ahead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PullScope {
    /// The strategy updates no pod in place.
    Nothing,
    InPlaceUpdates,
    /// Recreations count too, because a pod's replacement runs on the same node.
    AllUpdates,
}

/// What a kind's planner tells pre-download about the rollout.
#[derive(Clone, Copy, Debug)]
pub struct PreDownloadReach {
    pub scope: PullScope,
    pub replicas: u32,
    /// No partition or budget makes any pod wait for another.
    pub is_all_at_once: bool,
}

pub(crate) struct PreDownloadPlanner<'a> {
    pub(crate) frame: &'a Frame<'a>,
    pub(crate) jobs: &'a [Arc<Job>],
    pub(crate) gates: &'a Gates,
    pub(crate) settings: PreDownload,
    pub(crate) reach: PreDownloadReach,
}

impl PreDownloadPlanner<'_> {
    /// Plans the jobs, and returns the pulls that pods have to wait for. A job that cannot be created is not among them.
    pub(crate) fn plan(&self, reconcile: &ReconcileContext<'_>, plan: &mut Plan) -> Downloads {
        let (first, mut downloads) = (plan.actions.len(), Downloads::default());
        self.plan_jobs(plan);
        let planned = plan.actions[first..].iter().filter(|action| !reconcile.is_failing(action));
        let writes = planned.flat_map(|action| &action.writes);
        let written: Vec<_> = writes.map(|write| write.target.key.name.clone()).collect();
        if self.reach.scope == PullScope::Nothing || (self.jobs.is_empty() && written.is_empty()) {
            return downloads;
        }
        let update = self.frame.history.update();
        for (container, image) in images_of(&update.template.to_value()) {
            let name = job_name(&update.name, &container);
            match self.jobs.iter().find(|job| job.meta.name == name) {
                Some(job) => downloads.follow(container, image, job, reconcile.now, plan),
                None if written.iter().any(|created| *created == name) => downloads.expect(container, image),
                None => {}
            }
        }
        downloads
    }

    /// Plans to create the update revision's jobs once, to give them changed settings, and to delete the jobs that no
    /// pod needs any more.
    fn plan_jobs(&self, plan: &mut Plan) {
        let update = self.frame.history.update();
        let Some(revision) = update.stored.as_deref() else {
            return;
        };
        let has_had_jobs = is_labelled(revision, CREATED);
        if has_had_jobs && self.jobs.is_empty() {
            return;
        }
        let (new, old): (Vec<&Pod>, Vec<&Pod>) = self
            .frame
            .pods
            .iter()
            .filter(|pod| pod.is_active())
            .partition(|pod| self.frame.history.is_at(pod, update));
        let hash = revision.meta.labels.get(keys::REVISION_HASH).unwrap_or(update.hash());
        let is_off = self.reach.scope == PullScope::Nothing;
        for job in self.jobs.iter().filter(|job| !job.meta.terminating) {
            let is_needed =
                !is_off && !old.is_empty() && job.meta.labels.get(keys::REVISION_HASH) == Some(hash);
            let write = if is_needed {
                self.update_settings_of(job)
            } else {
                Some(Write::delete(Target::any_state(&**job)))
            };
            plan.actions.extend(write.map(|write| action(&job.meta.name, vec![write])));
        }
        let ready = new.iter().filter(|pod| pod.is_ready()).count();
        let is_due = !old.is_empty()
            && ready >= self.settings.min_updated_ready_pods.round_up(self.reach.replicas) as usize;
        // A revision that needed no jobs may need them after an edit of the strategy or the replicas.
        if is_due && (!has_had_jobs || is_off) {
            plan.actions.extend(self.decide(revision, hash, &old));
        }
    }

    fn timeout_seconds(&self) -> u32 {
        match self.settings.timeout_seconds {
            0 => PreDownload::default().timeout_seconds,
            seconds => seconds,
        }
    }

    fn settings_annotation(&self) -> String {
        describe_settings(self.settings.parallelism, self.timeout_seconds())
    }

    fn update_settings_of(&self, job: &Job) -> Option<Write> {
        let own = &job.spec.as_ref().ok().filter(|_| job.status.completion_time.is_none())?.settings;
        let given = job.annotations.get(GIVEN_SETTINGS).cloned();
        let given = given.unwrap_or_else(|| describe_settings(own.parallelism, own.timeout_seconds));
        let wanted = self.settings_annotation();
        (given != wanted).then(|| {
            let spec = json!({
                "parallelism": self.settings.parallelism,
                "pullPolicy": {"timeoutSeconds": self.timeout_seconds()},
            });
            let patch = json!({"metadata": {"annotations": {GIVEN_SETTINGS: wanted}}, "spec": spec});
            Write::patch(Target::unchanged(job), patch)
        })
    }

    /// The label is written last, so a job that could not be created is tried again.
    fn decide(&self, revision: &Revision, hash: &str, old: &[&Pod]) -> Option<Action> {
        let template = self.frame.history.update().template.to_value();
        let images = self.new_images(&template, old);
        if images.is_empty() && is_labelled(revision, IGNORED) {
            return None;
        }
        let mut writes = Vec::new();
        for (container, image) in &images {
            let name = job_name(&revision.meta.name, container);
            match self.jobs.iter().find(|job| job.meta.name == name) {
                Some(leaving) if leaving.meta.terminating => return None,
                Some(_) => {}
                None => {
                    let job = self.job(&template, hash, image);
                    writes.push(Write::create(Job::RESOURCE, self.frame.workload.key_of(&name), job));
                }
            }
        }
        let (label, other) = if images.is_empty() { (IGNORED, CREATED) } else { (CREATED, IGNORED) };
        let annotations = json!({DECIDED_AT: revision.number.to_string()});
        let mark = json!({"metadata": {"labels": {label: "true", other: null}, "annotations": annotations}});
        writes.push(Write::patch(Target::any_state(revision), mark));
        let action = action(&revision.meta.name, writes);
        Some(match images.is_empty() {
            true => action,
            false => action.announced("CreatedImagePullJob", "Began to pull ahead the images of revision"),
        })
    }

    /// Returns, by container name, the images that some old pod lacks.
    fn new_images(&self, template: &Value, old: &[&Pod]) -> BTreeMap<String, String> {
        let is_worthwhile = match self.reach.scope {
            PullScope::Nothing => false,
            PullScope::InPlaceUpdates => self.reach.replicas > FEW_REPLICAS,
            PullScope::AllUpdates => true,
        };
        if !is_worthwhile || self.reach.is_all_at_once {
            return BTreeMap::new();
        }
        let in_use: BTreeMap<_, &TemplateRevision> = old
            .iter()
            .filter_map(|pod| self.frame.history.of(pod))
            .map(|revision| (&revision.name, revision))
            .collect();
        let qualifies = |from: &Value| {
            self.reach.scope == PullScope::AllUpdates
                || template::in_place_difference(from, template, self.gates).is_ok()
        };
        let sources = in_use.values().map(|revision| revision.template.to_value()).filter(qualifies);
        let present: Vec<_> = sources.map(|from| images_of(&from)).collect();
        let mut images = images_of(template);
        images.retain(|container, image| {
            image.parse::<Reference>().is_ok() && present.iter().any(|had| had.get(container) != Some(image))
        });
        images
    }

    fn job(&self, template: &Value, hash: &str, image: &str) -> Value {
        let mut sandbox = Sandbox::deserialize(&template["metadata"]).unwrap_or_default();
        sandbox.labels.insert(keys::REVISION_HASH.into(), hash.into());
        let metadata = json!({
            "labels": sandbox.labels,
            "annotations": {GIVEN_SETTINGS: self.settings_annotation()},
            "ownerReferences": [self.frame.workload.controller_reference()],
        });

        let update = self.frame.history.update();
        let mut values: Vec<String> = [&update.name, update.hash(), &update.label].map(String::from).into();
        values.retain(|value| names::is_label_value(value));
        values.sort();
        values.dedup();
        let mut old_pods = self.frame.workload.selector.clone();
        old_pods.match_expressions.push(Requirement {
            key: keys::REVISION.into(),
            operator: "NotIn".into(),
            values,
        });

        let secrets = items(&template["spec"]["imagePullSecrets"]).iter();
        let secrets =
            secrets.filter_map(|secret| secret["name"].as_str()).filter(|name| names::is_dns_subdomain(name));
        let settings = PullSettings {
            targets: Targets::Hosting(old_pods),
            parallelism: self.settings.parallelism,
            secrets: secrets.map(String::from).collect(),
            timeout_seconds: self.timeout_seconds(),
            backoff_limit: 1,
            pulls_if_present: false,
            sandbox: Some(sandbox),
            completion: Completion::Always { deadline_seconds: None, ttl_seconds: Some(JOB_TTL_SECONDS) },
        };
        json!({"metadata": metadata, "spec": settings.job_spec(image)})
    }
}

fn describe_settings(parallelism: u32, timeout_seconds: u32) -> String {
    format!("parallelism={parallelism},timeoutSeconds={timeout_seconds}")
}

/// Whether the revision has the label. A label from before a rollback to this revision does not count.
fn is_labelled(revision: &Revision, label: &str) -> bool {
    let Meta { labels, annotations, .. } = &revision.meta;
    labels.has(label)
        && annotations.get(DECIDED_AT).is_none_or(|number| number.parse() == Ok(revision.number))
}

fn images_of(template: &Value) -> BTreeMap<String, String> {
    let containers = items(&template["spec"]["containers"]).iter();
    containers.filter_map(|it| Some((it["name"].as_str()?.into(), it["image"].as_str()?.into()))).collect()
}

/// A name that is too long is cut at the start, since the end is what sets it apart.
fn job_name(revision: &str, container: &str) -> String {
    let name = format!("{revision}-{container}");
    name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME))..].trim_start_matches(['.', '-']).into()
}
