//! Asks the workload's controller for a restart, and follows it. The restart goes on if the command is interrupted.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use refit_api::restart::{REQUEST, REQUEST_ENTRY, RESTARTED_FOR};
use refit_api::{Gate, WaitReason};
use refit_cache::Pod;
use serde_json::json;

use super::{Restart, RestartLimits};
use crate::api::MERGE_PATCH;
use crate::kind::SupportedKind;
use crate::output::text::{Tone, few, plain};
use crate::poll::Poll;

impl Restart<'_> {
    /// Whether the controller would begin at once. It restarts only all of a template's containers, and is held by
    /// a pause and by a rollout.
    pub(super) async fn suits_controller(&self) -> Result<bool> {
        let (workload, api) = (&self.workload, &self.session.api);
        let holds_pods =
            matches!(workload.json["status"]["rollout"]["phase"].as_str(), Some("Running" | "Halted"));
        if !self.args.containers.is_empty()
            || workload.kind == SupportedKind::SidecarSet
            || workload.rolling("paused") == true
            || holds_pods
        {
            return Ok(false);
        }
        let pods = workload.pods(api).await?;
        let active = pods.iter().filter(|pod| pod.is_active()).count();
        let is_rolling_out = workload.updated() < active && workload.is_rolling_out(active, false);
        // Most users may not read the manager's gates. The daemon's reports then have to tell.
        let settings = self.session.manager.read_settings(api).await.ok().flatten();
        Ok(!is_rolling_out
            && settings.is_none_or(|settings| settings.gates.is_on(Gate::DaemonWatchingPod))
            && pods.iter().all(|pod| pod.has_daemon_report || !self.left.contains(&pod.meta.uid)))
    }

    pub(super) async fn leave_to_controller(&mut self, poll: &mut Poll) -> Result<()> {
        let (api, out) = (&self.session.api, &self.session.out);
        let min_ready = Duration::from_secs(RestartLimits::of(&self.workload)?.min_ready_seconds.into());
        self.annotate(Some(format!(
            "{}-{:06x}",
            refit_runtime::now().whole_second(),
            fastrand::u32(..1 << 24)
        )))
        .await?;
        let (mut begun, mut last_progress) = (HashSet::new(), Instant::now());
        loop {
            self.workload = poll.read(async || self.workload.reread(api).await).await?;
            // A later request replaces this one, and restarts the same pods.
            let Some(request) = self.workload.meta.annotations.get(REQUEST).map(str::to_owned) else {
                bail!("the restart was called off: {} no longer has the annotation {REQUEST}", self.workload);
            };
            let mut pods = poll.read(async || self.workload.pods(api).await).await?;
            pods.retain(|pod| pod.is_active() && self.left.contains(&pod.meta.uid));
            let mut awaited = Vec::new();
            for pod in &pods {
                let (name, has_begun) = (self.workload.name_of(pod), has_begun(pod, &request));
                if has_begun && begun.insert(pod.meta.uid.clone()) {
                    out.step(plain(format!("{name}: restarting {}", self.containers_of(pod).join(", "))));
                }
                if has_begun && pod.is_settled() {
                    out.step(plain(format!("{name}: ")).add(Tone::Good, "ready"));
                    self.left.remove(&pod.meta.uid);
                    self.done.push(name);
                    last_progress = Instant::now();
                } else {
                    awaited.push(name);
                }
            }
            if awaited.is_empty() {
                return Ok(());
            }
            let cause = self.workload.waits().into_iter().next();
            let timeout = self.args.pod_timeout;
            if !timeout.is_zero() && last_progress.elapsed() > timeout.saturating_add(min_ready) {
                self.annotate(None).await?;
                let cause = cause.map_or_else(|| few(&awaited), |cause| cause.message);
                bail!("no pod was ready again within {timeout:?}, so the restart is called off: {cause}");
            }
            if let Some(budget) = cause.filter(|cause| cause.wait.reason == WaitReason::PodUnavailableBudget)
            {
                self.show_lasting_wait(budget.message);
            }
            poll.pause(&format!("the restart, which goes on, of {}", few(&awaited))).await?;
        }
    }

    async fn annotate(&self, request: Option<String>) -> Result<()> {
        let metadata = json!({"uid": self.workload.meta.uid.to_string(), "annotations": {REQUEST: request}});
        self.session
            .api
            .patch(&self.workload.path(), MERGE_PATCH, &json!({"metadata": metadata}))
            .await
            .map(drop)
    }
}

fn has_begun(pod: &Pod, request: &str) -> bool {
    let record = pod.meta.annotations.get(RESTARTED_FOR).unwrap_or_default();
    let record: BTreeMap<String, String> = serde_json::from_str(record).unwrap_or_default();
    record.get(REQUEST_ENTRY).is_some_and(|had| had == request)
}
