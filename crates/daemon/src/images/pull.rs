//! Carries out the pull of one tag.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use refit_api::Kind;
use refit_api::images::{IF_NOT_PRESENT, ImagePullJob, NodeImage, TagOwner, TagStatus, phase};
use refit_cache::{Meta, Resource, WireMeta};
use refit_runtime::{Event, now};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Status};
use tracing::{info, warn};

use super::attempts::{Attempts, pause_after};
use super::keyring::Credentials;
use super::plugins::Plugins;
use super::tracker::{PullProgress, TagPull};
use super::{runtime, secrets};
use crate::Daemon;

const EVENT_SOURCE: &str = "kruise-daemon-imagepuller";

/// What all pulls share.
pub(super) struct Puller {
    pub(super) daemon: Daemon,
    pub(super) plugins: Plugins,
    pub(super) docker_configs: Vec<PathBuf>,
    pub(super) workers: Semaphore,
    /// This is notified of every change to a pull's status.
    pub(super) changed: Arc<Notify>,
}

struct Pull {
    puller: Arc<Puller>,
    node_image: Meta,
    request: TagPull,
    status: watch::Sender<TagStatus>,
}

impl Puller {
    pub(super) fn start(self: &Arc<Self>, node_image: &Meta, request: TagPull) -> PullProgress {
        let mut first = TagStatus {
            tag: request.tag.tag.clone(),
            version: request.tag.version,
            phase: phase::WAITING.into(),
            start_time: request.started,
            ..TagStatus::default()
        };
        // Without a limit on workers the pull begins at once, which saves a status write that would say "Waiting".
        if self.workers.available_permits() > refit_api::images::MAX_IMAGES {
            begin(&mut first);
        }
        let (status, progress) = watch::channel(first);
        let pull = Pull { puller: self.clone(), node_image: node_image.clone(), request, status };
        tokio::spawn(async move {
            tokio::select! {
                () = pull.run() => {}
                () = pull.status.closed() => info!(image = %pull.request.image, "abandoned a pull"),
            }
        });
        progress
    }
}

fn begin(status: &mut TagStatus) {
    status.phase = phase::PULLING.into();
    status.start_time.get_or_insert_with(|| now().whole_second());
}

fn timed_out(limit: Duration, outage: &str) -> String {
    format!("timed out after {} s{outage}", limit.as_secs())
}

impl Pull {
    async fn run(&self) {
        let _turn = self.puller.workers.acquire().await;
        self.update(begin);
        let mut attempts = Attempts::new(&self.request.tag);
        if timeout(self.time_left(), self.try_all(&mut attempts)).await.is_err() {
            attempts.cut_short();
        }
        self.update(|status| {
            attempts.conclude(status);
            status.completion_time = Some(now().whole_second());
        });
        self.announce();
    }

    fn time_left(&self) -> Duration {
        let Some(seconds) = self.request.tag.pull_policy.active_deadline_seconds else {
            return Duration::MAX;
        };
        let deadline = self.request.started.unwrap_or_else(now).plus_seconds(seconds);
        Duration::from_millis(deadline.millis().saturating_sub(now().millis()).try_into().unwrap_or(0))
    }

    async fn try_all(&self, attempts: &mut Attempts) {
        let limit = Duration::from_secs(self.request.tag.pull_policy.timeout_seconds().into());
        while let Some((pause, namespaces)) = attempts.next_round() {
            sleep(pause).await;
            for namespace in namespaces {
                let mut outage = String::new();
                let result = timeout(limit, self.attempt(&namespace, limit, &mut outage)).await;
                let result = result.unwrap_or_else(|_| Err(timed_out(limit, &outage)));
                if let Err(error) = &result {
                    warn!(image = %self.request.image, namespace, "a pull failed: {error}");
                    self.update(|status| status.message.clone_from(error));
                }
                attempts.record(namespace, result);
            }
        }
    }

    /// Makes one attempt. While the runtime is down the attempt waits, so that a restart of the runtime uses up no
    /// retry.
    async fn attempt(&self, namespace: &str, limit: Duration, outage: &mut String) -> Result<String, String> {
        let (began, mut outages) = (Instant::now(), 0);
        loop {
            let mut credentials = Credentials::default();
            let error = match self.fetch(namespace, &mut credentials, limit).await {
                Ok(id) => return Ok(format!("{}@{id}", self.request.image.name)),
                Err(error) => error,
            };
            let message = credentials.explain(error.message());
            // The call has the same limit as the attempt, and on a busy node its timer can fire first.
            if error.code() == Code::DeadlineExceeded && began.elapsed() >= limit {
                return Err(timed_out(limit, outage));
            } else if error.code() != Code::Unavailable {
                return Err(message);
            }
            *outage = format!(": {message}");
            self.update(|status| status.message = format!("waiting for the container runtime: {message}"));
            sleep(pause_after(outages.min(3))).await;
            outages += 1;
        }
    }

    /// Each login is tried in turn. The pull is anonymous only if there is none.
    async fn fetch(
        &self,
        namespace: &str,
        credentials: &mut Credentials,
        limit: Duration,
    ) -> Result<String, Status> {
        let (puller, TagPull { image, tag, sandbox, .. }) = (&*self.puller, &self.request);
        let cri = puller.daemon.runtimes.first().await?;
        if tag.image_pull_policy == IF_NOT_PRESENT
            && let Some(id) = runtime::find(&cri, image, limit).await?
        {
            return Ok(id);
        }
        let repository = image.repository();
        let owners: Vec<_> =
            tag.owner_references.iter().filter(|owner| owner.namespace == namespace).collect();
        secrets::add(credentials, &puller.daemon, &self.request.secrets, &owners, &repository).await;
        credentials.add_file(&puller.docker_configs, &repository).await;
        puller.plugins.add(credentials, &repository).await;

        let mut logins = credentials.logins.iter();
        let mut result = runtime::pull(&cri, image, logins.next(), sandbox, limit).await;
        while result.as_ref().is_err_and(|error| !crate::cri::is_outage(error))
            && let Some(login) = logins.next()
        {
            result = runtime::pull(&cri, image, Some(login), sandbox, limit).await;
        }
        result
    }

    fn update(&self, edit: impl FnOnce(&mut TagStatus)) {
        self.status.send_modify(edit);
        self.puller.changed.notify_one();
    }

    fn announce(&self) {
        let (status, image) = (self.status.borrow(), &self.request.image);
        let Daemon { context, node_name, .. } = &self.puller.daemon;
        let failed =
            |cause| Event::warning("PullImageFailed", format!("Cannot pull {image} on {node_name}: {cause}"));
        let event = if status.phase == phase::SUCCEEDED {
            info!(%image, "the image is on the node");
            Event::normal("PullImageSucceed", format!("Image {image} is on the node"))
        } else {
            failed(&*status.message)
        };
        context.record(EVENT_SOURCE, Resource::of::<NodeImage>(), &self.node_image, event);
        for job in self.request.tag.owner_references.iter().filter(|owner| owner.kind == ImagePullJob::KIND) {
            if let Some(cause) = status.failure_for(&job.namespace) {
                context.record(EVENT_SOURCE, Resource::of::<ImagePullJob>(), &meta_of(job), failed(cause));
            }
        }
    }
}

fn meta_of(owner: &TagOwner) -> Meta {
    let TagOwner { namespace, name, uid, .. } = owner;
    Meta {
        namespace: (**namespace).into(),
        name: name.into(),
        uid: (**uid).into(),
        ..WireMeta::default().view()
    }
}
