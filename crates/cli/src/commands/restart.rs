//! `restart`: restarts containers in place. Where the workload's controller cannot do that, the command paces the
//! restart itself, through a ContainerRecreateRequest for each pod.

mod by_controller;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use refit_api::containerrecreaterequest::{self as crr, ContainerRecreateRequest};
use refit_api::{Amount, Time, cloneset, daemonset, sidecarset, statefulset};
use refit_cache::pod::LifecycleState;
use refit_cache::{Pod, Resource, Uid};
use refit_runtime::process::parse_duration;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Session;
use crate::api::{items, text};
use crate::kind::{SupportedKind, WorkloadArgument};
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, counted, few, line, plain};
use crate::poll::{Poll, Timeout};
use crate::workload::WorkloadObject;

const REQUESTS: Resource = Resource::of::<ContainerRecreateRequest>();
/// A finished request is kept this long, for whoever wants to know why it failed.
const KEEP_SECONDS: u32 = 1800;
/// Every request is pending for a moment. Its message is shown only if it lasts this long, as a wait for a budget does.
const LASTING_WAIT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: WorkloadArgument,
    /// A container to restart; may be repeated. Else all that the workload itself defines
    #[arg(short, long = "container", value_name = "NAME")]
    containers: Vec<String>,
    /// Stop if one pod's containers are not ready again after this long, including any wait for a budget
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    pod_timeout: Duration,
    #[command(flatten)]
    timeout: Timeout,
}

#[derive(Serialize)]
struct Restarted {
    workload: String,
    restarted: Vec<String>,
}

impl CommandResult for Restarted {
    fn lines(&self) -> Vec<Line> {
        let count = counted(self.restarted.len(), "pod");
        vec![line(Tone::Bold, &self.workload).add(Tone::Good, format!(" restarted in place: {count}"))]
    }
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let workload = WorkloadObject::get_observed(&session.api, &args.target.reference()?).await?;
    let parts = match workload.kind {
        SupportedKind::UnitedDeployment => workload.subsets(&session.api).await?.with_context(|| {
            format!(
                "the subsets of {workload} are native workloads, whose containers are not restarted in place"
            )
        })?,
        SupportedKind::CloneSet
        | SupportedKind::StatefulSet
        | SupportedKind::DaemonSet
        | SupportedKind::SidecarSet => vec![workload.clone()],
    };
    let (mut poll, mut restarted) = (Poll::new(args.timeout.timeout), Vec::new());
    for part in parts {
        let mut restart = Restart::begin(session, args, part).await?;
        let outcome = match restart.suits_controller().await? {
            true => restart.leave_to_controller(&mut poll).await,
            false => restart.carry_out(&mut poll).await,
        };
        restarted.append(&mut restart.done);
        outcome.with_context(|| format!("stopped after {}", counted(restarted.len(), "pod")))?;
    }
    session.out.report(&Restarted { workload: workload.to_string(), restarted });
    Ok(())
}

#[derive(Clone, Copy)]
struct RestartLimits {
    max_unavailable: usize,
    min_ready_seconds: u32,
    grace_seconds: u32,
}

impl RestartLimits {
    fn of(workload: &WorkloadObject) -> Result<Self> {
        let total = workload.desired().try_into().unwrap_or(u32::MAX);
        let share = |amount: Amount| amount.round_down(total);
        let (max_unavailable, min_ready_seconds, grace_seconds) = match workload.kind {
            SupportedKind::StatefulSet => {
                let set: statefulset::StatefulSet = workload.spec()?;
                (set.update_budget(), set.min_ready_seconds, set.update.grace_seconds)
            }
            SupportedKind::DaemonSet => {
                let set: daemonset::DaemonSet = workload.spec()?;
                (set.update.budgets(total).0, set.min_ready_seconds, 0)
            }
            SupportedKind::SidecarSet => {
                (share(workload.spec::<sidecarset::SidecarSet>()?.update.max_unavailable), 0, 0)
            }
            SupportedKind::CloneSet => {
                let set: cloneset::CloneSet = workload.spec()?;
                (share(set.update.max_unavailable), set.min_ready_seconds, set.update.grace_seconds)
            }
            SupportedKind::UnitedDeployment => {
                bail!("{workload} is restarted through the workloads of its subsets")
            }
        };
        ensure!(
            max_unavailable > 0 || !workload.surges(),
            "maxUnavailable lets no pod of {workload} be down, and a restart in place cannot surge"
        );
        Ok(RestartLimits {
            max_unavailable: max_unavailable.max(1) as usize,
            min_ready_seconds,
            grace_seconds,
        })
    }

    fn is_available(&self, pod: &Pod, now: Time) -> bool {
        let is_old_enough = |since: Time| {
            self.min_ready_seconds == 0 || since.plus_seconds(self.min_ready_seconds.into()) <= now
        };
        pod.is_active() && pod.is_ready() && !is_in_rollout(pod) && pod.ready_since.is_some_and(is_old_enough)
    }

    /// Returns the pods to restart now. `left` are the pods that still need a restart, and `busy` are those that any
    /// request is restarting.
    ///
    /// For example, with 4 desired pods and `maxUnavailable: 2`, at least 2 must stay available. If 1 pod is busy and 3
    /// are available, then 3 + 2 - 4 = 1 available pod can be spared, and 2 - 1 = 1 more request may be open.
    fn choose<'a>(
        &self,
        pods: &'a [Pod],
        desired: usize,
        left: &HashSet<Uid>,
        busy: &HashSet<Uid>,
        now: Time,
    ) -> Vec<&'a Pod> {
        let free = || pods.iter().filter(|pod| !busy.contains(&pod.meta.uid));
        let available = free().filter(|pod| self.is_available(pod, now)).count();
        let spare = (available + self.max_unavailable).saturating_sub(desired);
        let wanted = || free().rev().filter(|pod| left.contains(&pod.meta.uid) && !is_in_rollout(pod));
        // Restarting a pod that is already unready lowers no availability, and may be the purpose of the command.
        let down = wanted().filter(|pod| !pod.is_ready());
        let up = wanted().filter(|pod| self.is_available(pod, now)).take(spare);
        let under_way = pods.len() - free().count();
        down.chain(up).take(self.max_unavailable.saturating_sub(under_way)).collect()
    }
}

fn is_in_rollout(pod: &Pod) -> bool {
    pod.update.is_some() || !matches!(pod.state, None | Some(LifecycleState::Normal))
}

struct Restart<'a> {
    session: &'a Session,
    args: &'a Args,
    workload: WorkloadObject,
    /// The pods that were there at the start, and have no request yet.
    left: HashSet<Uid>,
    /// This command's unfinished requests, by path, each with its pod's name.
    open: BTreeMap<String, String>,
    /// The lines that tell what pending requests wait for, each with when it was first read, or `None` once it is shown.
    waits: HashMap<String, Option<Instant>>,
    done: Vec<String>,
}

impl<'a> Restart<'a> {
    async fn begin(session: &'a Session, args: &'a Args, workload: WorkloadObject) -> Result<Self> {
        let pods = workload.pods(&session.api).await?;
        let mut restart = Restart {
            session,
            args,
            workload,
            left: HashSet::new(),
            open: BTreeMap::new(),
            waits: HashMap::new(),
            done: Vec::new(),
        };
        for pod in pods.iter().filter(|pod| pod.is_active()) {
            let name = restart.workload.name_of(pod);
            if let Some(missing) = args.containers.iter().find(|wanted| pod.container(wanted).is_none()) {
                bail!("pod {name} has no container {missing}");
            }
            match restart.containers_of(pod).is_empty() {
                true => crate::output::warning(&format!("pod {name} is left out: it has not started")),
                false => drop(restart.left.insert(pod.meta.uid.clone())),
            }
        }
        Ok(restart)
    }

    /// Returns those of the wanted containers that have started.
    fn containers_of(&self, pod: &Pod) -> Vec<String> {
        let mut names = match self.workload.kind {
            _ if !self.args.containers.is_empty() => self.args.containers.clone(),
            SupportedKind::SidecarSet => {
                self.workload.stamp_on(pod).and_then(|stamp| stamp.sidecar_list).unwrap_or_default()
            }
            SupportedKind::CloneSet
            | SupportedKind::StatefulSet
            | SupportedKind::DaemonSet
            | SupportedKind::UnitedDeployment => {
                self.workload.containers().iter().map(|(name, _)| name.to_string()).collect()
            }
        };
        let has_started = |name: &str| pod.status_of(name).is_some_and(|status| status.instance.is_some());
        names.retain(|name| pod.container(name).is_some() && has_started(name));
        names
    }

    async fn carry_out(&mut self, poll: &mut Poll) -> Result<()> {
        let (api, mut reported) = (&self.session.api, String::new());
        loop {
            // The pods are read after the requests, so a pod is never older than the end of its request.
            self.collect_finished(poll).await?;
            let active = poll
                .read(async || api.list(REQUESTS, &self.workload.meta.namespace, crr::ACTIVE).await)
                .await?;
            let busy =
                active.iter().filter_map(|request| request["metadata"]["labels"][crr::POD_UID].as_str());
            let busy: HashSet<Uid> = busy.map(Uid::from).collect();
            self.workload = poll.read(async || self.workload.reread(api).await).await?;
            let pods = poll.read(async || self.workload.pods(api).await).await?;

            let staying: HashSet<_> =
                pods.iter().filter(|pod| pod.is_active()).map(|pod| &pod.meta.uid).collect();
            self.left.retain(|uid| staying.contains(uid));
            if self.left.is_empty() && self.open.is_empty() {
                return Ok(());
            }
            self.refuse_during_rollout(&pods)?;
            let (limits, now) = (RestartLimits::of(&self.workload)?, refit_runtime::now());
            for pod in limits.choose(&pods, self.workload.desired(), &self.left, &busy, now) {
                self.request(pod, limits).await?;
            }
            let down =
                pods.iter().filter(|pod| !limits.is_available(pod, now) || busy.contains(&pod.meta.uid));
            let down: Vec<_> = down.map(|pod| self.workload.name_of(pod)).collect();
            let awaited = format!("pods to become available: {}", few(&down));
            if self.open.is_empty() && awaited != reported {
                self.session.out.step(line(Tone::Dim, format!("waiting for {awaited}")));
                reported.clone_from(&awaited);
            }
            poll.pause(&awaited).await?;
        }
    }

    /// Fails during a rollout. The controller does not know which pods are about to restart, so it and this command
    /// would each use up `maxUnavailable`.
    fn refuse_during_rollout(&self, pods: &[Pod]) -> Result<()> {
        let (workload, active) = (&self.workload, || pods.iter().filter(|pod| pod.is_active()));
        let is_any_updating = active().any(|pod| pod.update.is_some());
        ensure!(
            workload.is_observed() && !workload.is_rolling_out(active().count(), is_any_updating),
            "{workload} is in the middle of a rollout; let it finish, or pause it"
        );
        Ok(())
    }

    async fn request(&mut self, pod: &Pod, limits: RestartLimits) -> Result<()> {
        let (name, containers) = (self.workload.name_of(pod), self.containers_of(pod));
        let stem = pod.meta.name[..pod.meta.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let own_name = format!("{stem}-restart-{:06x}", fastrand::u32(..1 << 24));
        let has_gate = pod.spec.has_kruise_gate || pod.spec.has_in_place_gate;
        if !has_gate {
            let text =
                format!("pod {name} has no KruisePodReady readiness gate, so it restarts in its Services");
            crate::output::warning(&text);
        }
        let request = json!({
            "apiVersion": REQUESTS.api_version(),
            "kind": REQUESTS.kind,
            "metadata": {"name": own_name},
            "spec": {
                "podName": pod.meta.name,
                "containers": containers.iter().map(|name| json!({"name": name})).collect::<Value>(),
                "strategy": {
                    // A pod that has left its Services counts its minReadySeconds from its return.
                    "minStartedSeconds": (!has_gate).then_some(limits.min_ready_seconds),
                    "unreadyGracePeriodSeconds": (has_gate && limits.grace_seconds > 0).then_some(limits.grace_seconds),
                },
                "activeDeadlineSeconds": Some(self.args.pod_timeout.as_secs()).filter(|seconds| *seconds > 0),
                "ttlSecondsAfterFinished": KEEP_SECONDS,
            },
        });
        let created = self.session.api.create(&REQUESTS.collection_path(&pod.meta.namespace), &request).await;
        created.with_context(|| format!("cannot restart pod {name}"))?;
        self.session.out.step(plain(format!("{name}: restarting {}", containers.join(", "))));
        self.left.remove(&pod.meta.uid);
        self.open.insert(REQUESTS.object_path(&pod.meta.namespace, &own_name), name);
        Ok(())
    }

    fn show_lasting_wait(&mut self, wait: String) {
        let first_read = self.waits.entry(wait.clone()).or_insert_with(|| Some(Instant::now()));
        if first_read.take_if(|since| since.elapsed() >= LASTING_WAIT).is_some() {
            self.session.out.step(line(Tone::Dim, wait));
        }
    }

    async fn collect_finished(&mut self, poll: &mut Poll) -> Result<()> {
        for (path, pod) in self.open.clone() {
            let request = poll.read(async || self.session.api.get(&path).await).await?;
            let message = text(&request, "/status/message");
            if request["status"]["completionTime"].is_null() {
                if request["status"]["phase"] == json!(crr::Phase::Pending) && !message.is_empty() {
                    self.show_lasting_wait(format!("{pod}: {message}"));
                }
                continue;
            }
            if let Some(cause) = failure(&request) {
                bail!("pod {pod} did not restart: {cause}");
            }
            // The label is removed once the manager has opened the pod's readiness gate.
            if !request["metadata"]["labels"][crr::ACTIVE].is_null() {
                continue;
            }
            self.session.out.step(plain(format!("{pod}: ")).add(Tone::Good, "ready"));
            self.open.remove(&path);
            self.done.push(pod);
        }
        Ok(())
    }
}

fn failure(request: &Value) -> Option<&str> {
    let states = items(request, "/status/containerRecreateStates");
    let unfinished = states.iter().find(|state| state["phase"] != "Succeeded");
    let own = unfinished.map(|state| text(state, "/message")).filter(|message| !message.is_empty());
    (unfinished.is_some() || states.is_empty()).then(|| own.unwrap_or(text(request, "/status/message")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::members::decode;

    /// Chooses among pods `0`, `1`… that are `r`eady, `d`own, `b`usy with a request, or ready and `f`inished.
    fn chosen(states: &str, desired: usize, max_unavailable: usize) -> String {
        let pod = |(at, state): (usize, char)| -> Pod {
            let status = if state == 'd' { "False" } else { "True" };
            let ready =
                json!({"type": "Ready", "status": status, "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let metadata = json!({"name": at.to_string(), "uid": at.to_string()});
            decode(&json!({"metadata": metadata, "status": {"phase": "Running", "conditions": [ready]}}))
                .unwrap()
        };
        let pods: Vec<_> = states.chars().enumerate().map(pod).collect();
        let uids =
            |wanted: &[char]| states.match_indices(wanted).map(|(at, _)| pods[at].meta.uid.clone()).collect();
        let limits = RestartLimits { max_unavailable, min_ready_seconds: 0, grace_seconds: 0 };
        let chosen = limits.choose(&pods, desired, &uids(&['r', 'd']), &uids(&['b']), Time::default());
        chosen.iter().map(|pod| &*pod.meta.name).collect()
    }

    #[test]
    fn pods_that_are_down_missing_or_being_restarted_use_up_the_budget() {
        assert_eq!(chosen("rrrr", 4, 2), "32");
        assert_eq!(chosen("rrbf", 4, 2), "1");
        assert_eq!(chosen("rrr", 4, 1), "");
        assert_eq!(chosen("drrr", 4, 2), "03");
        assert_eq!(chosen("dddr", 4, 2), "21");
    }
}
