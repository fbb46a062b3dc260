//! Asks one node to pull, by writing the job's tag into its NodeImage.

use refit_api::images::{
    ALWAYS, Completion, IF_NOT_PRESENT, Image, ImagePullJob, PullSettings, SecretReference, Tag, TagOwner,
    TagPolicy,
};

use crate::snapshot::Snapshot;
use crate::snapshot::node_image::{NodeTasks, PullTask};
use crate::snapshot::owners::{self, TagOwnerState};

const DAY: i64 = 24 * 3600;
/// A job that never ends gives each pull at least this long for all its attempts.
const ENDLESS_JOB_DEADLINE: i64 = 1800;

pub(super) struct PullRequester<'a> {
    snapshot: &'a Snapshot<'a>,
    spec: &'a ImagePullJob,
    secrets: &'a [SecretReference],
    random: fastrand::Rng,
}

impl<'a> PullRequester<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot<'a>,
        spec: &'a ImagePullJob,
        secrets: &'a [SecretReference],
    ) -> Self {
        Self { snapshot, spec, secrets, random: fastrand::Rng::with_seed(snapshot.reconcile.seed) }
    }

    /// Adds the job's tag to the node's entry for the image.
    pub(super) fn ask(&mut self, node: &NodeTasks, image: &mut Image) {
        let wanted = &self.spec.image;
        let Image { pull_secrets, sandbox_config, tags } = image;
        if !tags.iter().flat_map(|tag| &tag.owner_references).any(|owner| self.is_live(owner)) {
            // No job is running for this image, so the copies of pull secrets that it lists have been deleted.
            pull_secrets.retain(|secret| secret.mode.is_empty());
        }
        for secret in self.secrets {
            pull_secrets
                .retain(|listed| (&listed.namespace, &listed.name) != (&secret.namespace, &secret.name));
            pull_secrets.push(secret.clone());
        }
        let existing = tags.iter().position(|tag| tag.tag == wanted.tag).map(|at| tags.remove(at));
        tags.push(self.tag(existing, node.reported_version(&wanted.name, &wanted.tag)));
        tags.sort_by(|a, b| a.tag.cmp(&b.tag));
        sandbox_config.clone_from(&self.spec.settings.sandbox);
    }

    fn is_live(&self, owner: &TagOwner) -> bool {
        matches!(owners::find(owner, self.snapshot.jobs), TagOwnerState::Running(_) | TagOwnerState::Foreign)
    }

    /// Returns the tag to write. It has a new `version`, so that no earlier result is taken for this job's.
    fn tag(&mut self, existing: Option<Tag>, reported_version: Option<i64>) -> Tag {
        let last_version = existing.as_ref().map(|tag| tag.version).max(reported_version);
        let mut tag = Tag {
            tag: self.spec.image.tag.clone(),
            version: last_version.map_or(0, |version| version.saturating_add(1)),
            created_at: Some(self.snapshot.reconcile.now),
            image_pull_policy: if self.spec.settings.pulls_if_present { ALWAYS } else { IF_NOT_PRESENT }
                .into(),
            owner_references: vec![owners::reference_to(&self.snapshot.job.meta)],
            pull_policy: self.policy(),
        };
        let Some(mut shared) = existing else { return tag };
        shared
            .owner_references
            .retain(|owner| self.is_live(owner) && !owners::is(owner, &self.snapshot.job.meta));
        if !shared.owner_references.is_empty() {
            tag.pull_policy = more_generous(&tag.pull_policy, &shared.pull_policy);
            if shared.image_pull_policy != IF_NOT_PRESENT {
                tag.image_pull_policy = ALWAYS.into();
            }
            tag.owner_references.splice(..0, shared.owner_references);
        }
        tag
    }

    /// Returns the tag's policy. The time to live varies, so that the tags do not expire on all nodes at once.
    fn policy(&mut self) -> TagPolicy {
        let settings = &self.spec.settings;
        let (timeout, retries) = (i64::from(settings.timeout_seconds), i64::from(settings.backoff_limit));
        let ttl = match settings.completion {
            Completion::Never => DAY + self.random.i64(-600..=600),
            Completion::Always { deadline_seconds, ttl_seconds } => {
                let base = ttl_seconds.or(deadline_seconds).map_or(timeout * retries, i64::from);
                let margin = i64::from(self.snapshot.ttl_margin_seconds) + self.random.i64(0..300);
                base + margin
            }
        };
        TagPolicy { ttl_seconds_after_finished: int32(ttl), ..limits(settings) }
    }
}

fn int32(number: i64) -> Option<i32> {
    Some(number.try_into().unwrap_or(i32::MAX))
}

/// The policy of a job's tags, without a time to live.
fn limits(settings: &PullSettings) -> TagPolicy {
    let timeout = i64::from(settings.timeout_seconds);
    TagPolicy {
        timeout_seconds: int32(timeout),
        backoff_limit: int32(settings.backoff_limit.into()),
        active_deadline_seconds: match settings.completion {
            Completion::Never => Some(timeout.max(ENDLESS_JOB_DEADLINE)),
            Completion::Always { deadline_seconds, .. } => deadline_seconds.map(i64::from),
        },
        ttl_seconds_after_finished: None,
    }
}

/// Returns whether the job has been edited since it asked for this pull, in a way that could change the result. A
/// tag that other jobs share may have more generous limits than this job asks for.
pub(super) fn is_outdated(task: &PullTask, has_succeeded: bool, settings: &PullSettings) -> bool {
    let (given, wanted) = (&task.request().pull_policy, limits(settings));
    let pulls_if_present = task.request().image_pull_policy != IF_NOT_PRESENT;
    if settings.pulls_if_present && !pulls_if_present {
        true
    } else if has_succeeded {
        false
    } else if task.owners().len() > 1 {
        more_generous(&wanted, given) != *given
    } else {
        wanted != *given || settings.pulls_if_present != pulls_if_present
    }
}

fn more_generous(a: &TagPolicy, b: &TagPolicy) -> TagPolicy {
    TagPolicy {
        timeout_seconds: a.timeout_seconds.max(b.timeout_seconds),
        backoff_limit: a.backoff_limit.max(b.backoff_limit),
        active_deadline_seconds: a
            .active_deadline_seconds
            .zip(b.active_deadline_seconds)
            .map(|(a, b)| a.max(b)),
        ttl_seconds_after_finished: a.ttl_seconds_after_finished.max(b.ttl_seconds_after_finished),
    }
}
