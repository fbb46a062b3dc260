//! Takes single pods one step toward what the workload's planner wants for them.

mod refusals;
mod restarts;

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use refit_api::json::items;
use refit_api::names::revision_hash;
use refit_api::rolloutpolicy::TRIAL;
use refit_api::{Gates, PodUpdatePolicy, Time, WaitReason, go, keys};
use refit_cache::pod::LifecycleState as State;
use refit_cache::{Name, Pod};
use refit_inplace_update::{self as inplace, Next, PodEdit, TemplateChange, UpdateOptions, Work};
use refit_runtime::budget::Disruption;
use refit_runtime::{Action, Failure, Intent, Plan, ReconcileContext, Target, Write};

use crate::{History, TemplateRevision, Workload, hooks, stages, waiting};

/// How a workload updates its pods.
#[derive(Clone, Copy, Debug)]
pub struct PodUpdateStrategy {
    pub policy: PodUpdatePolicy,
    pub grace_seconds: u32,
    /// Whether pods carry a lifecycle state at all times, and not only while they wait to be deleted.
    pub tracks_state: bool,
}

/// How a pod gets to another revision.
#[derive(Debug, PartialEq)]
pub enum Method {
    InPlace(Box<Work>),
    /// The pod is recreated. The text gives the cause, and is worded to follow "because".
    Recreate(String),
    /// The policy is `InPlaceOnly`, and the text says what prevents an in-place update.
    Impossible(String),
}

/// The steps that all workloads take with their pods. In one reconcile, each pod gets one step: [`PodSteps::delete`],
/// [`PodSteps::update_in_place`] or [`PodSteps::restore`], or else [`PodSteps::advance`].
pub struct PodSteps<'a> {
    workload: Workload<'a>,
    history: &'a History,
    strategy: PodUpdateStrategy,
    gates: &'a Gates,
    options: UpdateOptions,
    /// The key is the names of the old and the new revision.
    changes: RefCell<HashMap<(Name, Name), SharedChange>>,
    /// Each container's name is paired with every image that the container has in any revision.
    former_images: OnceCell<HashSet<(String, String)>>,
    pods: Vec<&'a Pod>,
    /// The in-place updates that the API server refused when they were last tried, by pod.
    refused: HashMap<&'a str, &'a Failure>,
    /// Says for each revision whether some pod has all of it.
    accepted: RefCell<HashMap<Name, bool>>,
    /// A policy judges the update revision, so each update notes the state that the pod was in.
    pub(crate) notes_trials: bool,
}

type SharedChange = Rc<Result<TemplateChange, String>>;

impl<'a> PodSteps<'a> {
    pub(crate) fn new(
        workload: Workload<'a>,
        history: &'a History,
        strategy: PodUpdateStrategy,
        pods: &[&'a Pod],
        gates: &'a Gates,
        reconcile: &ReconcileContext<'a>,
    ) -> Self {
        let options = UpdateOptions {
            now: reconcile.now,
            server: reconcile.server,
            grace_seconds: strategy.grace_seconds,
            has_update_hook: workload.lifecycle.in_place_update.is_some(),
        };
        PodSteps {
            workload,
            history,
            strategy,
            gates,
            options,
            changes: RefCell::default(),
            former_images: OnceCell::new(),
            pods: pods.to_vec(),
            refused: refusals::of_updates(reconcile.failures),
            accepted: RefCell::default(),
            notes_trials: false,
        }
    }

    /// Whether the pod is ready, and neither being updated nor waiting at a hook.
    pub fn is_serving(&self, pod: &Pod) -> bool {
        pod.is_settled() && matches!(pod.state, None | Some(State::Normal))
    }

    /// Whether the pod is serving, and has been ready for `minReadySeconds`.
    pub fn is_available(&self, pod: &Pod) -> bool {
        self.available_from(pod).is_some_and(|time| time <= self.options.now)
    }

    fn available_from(&self, pod: &Pod) -> Option<Time> {
        let mut since = pod.ready_since.filter(|_| self.is_serving(pod))?;
        if self.workload.min_ready_seconds == 0 {
            // The node's clock may be ahead of the manager's, so `ready_since` may lie in the future.
            return Some(self.options.now);
        }
        if !pod.spec.has_in_place_gate && pod.in_place_ready.is_some() {
            // Without the gate, `Ready` may have stayed true through an in-place restart.
            since = pod.statuses.iter().filter_map(|status| status.running_since).fold(since, Time::max);
        }
        Some(since.plus_seconds(self.workload.min_ready_seconds.into()))
    }

    /// Whether the preDelete hook holds the pod.
    pub fn is_hooked(&self, pod: &Pod) -> bool {
        hooks::present(&self.workload.lifecycle.pre_delete, pod).is_some()
    }

    /// Decides how the pod can get to `target` under the update policy.
    pub fn method(&self, pod: &Pod, target: &TemplateRevision) -> Method {
        if self.strategy.policy == PodUpdatePolicy::ReCreate {
            return Method::Recreate("the update policy is ReCreate".into());
        }
        let obstacle = match self.history.of(pod).map(|own| self.change(own, target)).as_deref() {
            Some(Ok(change)) => {
                let work = self.work(change, pod, target);
                if let Some(obstacle) = self.lasting_refusal(pod).filter(|_| work.resizes()) {
                    return Method::Recreate(obstacle.into());
                }
                if let Some(method) = self.instead_of_restart(pod, change, &work) {
                    return method;
                }
                // A pod cannot gain the gate, and without it would stay in its Services while a container is stopped.
                let would_drop_requests = !pod.spec.has_in_place_gate && !work.restarting().is_empty();
                if !would_drop_requests || self.strategy.policy == PodUpdatePolicy::InPlaceOnly {
                    return Method::InPlace(Box::new(work));
                }
                "it was created without the InPlaceUpdateReady gate".into()
            }
            Some(Err(obstacle)) => obstacle.clone(),
            None => "the revision that it was made from is gone".into(),
        };
        match self.strategy.policy {
            PodUpdatePolicy::InPlaceOnly => Method::Impossible(obstacle),
            _ => Method::Recreate(obstacle),
        }
    }

    fn work(&self, change: &TemplateChange, pod: &Pod, target: &TemplateRevision) -> Work {
        change.work_keeping_sizes(
            pod,
            |name, image| self.had_image(name, image),
            |container, section, resource| self.returns_to_foreign_size(target, container, section, resource),
        )
    }

    fn change(&self, from: &TemplateRevision, to: &TemplateRevision) -> SharedChange {
        let mut changes = self.changes.borrow_mut();
        let change = changes.entry((from.name.clone(), to.name.clone()));
        change
            .or_insert_with(|| Rc::new(TemplateChange::between(&from.template, &to.template, self.gates)))
            .clone()
    }

    fn had_image(&self, container: &str, image: &str) -> bool {
        let all = self.former_images.get_or_init(|| {
            let templates: Vec<_> =
                self.history.revisions().iter().map(|revision| revision.template.to_value()).collect();
            let containers = templates.iter().flat_map(|template| items(&template["spec"]["containers"]));
            containers
                .filter_map(|found| Some((found["name"].as_str()?.into(), found["image"].as_str()?.into())))
                .collect()
        });
        all.contains(&(container.into(), image.into()))
    }

    /// Begins an in-place update, or first hands the pod to the inPlaceUpdate hook.
    pub fn update_in_place(&self, pod: &Pod, target: &TemplateRevision, work: Work, plan: &mut Plan) {
        let (lifecycle, now) = (self.workload.lifecycle, self.options.now);
        let hook = &lifecycle.in_place_update;
        let mut edit = PodEdit::default();
        let disruption = match work.restarting().is_empty() {
            true => (!work.is_instant()).then_some(Disruption::Resize),
            false => Some(Disruption::Update),
        };
        let dry_runs = self.dry_runs(pod, target, &work);
        let held_by = match pod.state {
            Some(State::Updating) => None,
            Some(State::Updated) => hooks::missing(hook, pod).or_else(|| hooks::present(hook, pod)),
            _ => hooks::present(hook, pod),
        };
        if let Some(handler) = held_by {
            if pod.state == Some(State::Updated) {
                hooks::restore(hook, pod, &mut edit);
            }
            if !work.restarting().is_empty() {
                hooks::hold_for_update(lifecycle, pod, &mut edit);
            }
            hooks::enter(Some(State::PreparingUpdate), pod, &mut edit, now);
            plan.wait(WaitReason::InPlaceUpdateHook, &pod.meta.name, handler);
            let disruption = disruption.filter(|_| hooks::marks_not_ready(hook));
            let why = format!("the inPlaceUpdate hook prepares it for revision {}", target.name);
            if let Some(mut action) = self.action(Intent::UpdateInPlace, pod, edit) {
                action.writes.splice(..0, dry_runs);
                plan.actions.push(Action { disruption, ..action.because(why) });
            }
            return;
        }
        self.serve_while_refused(pod, plan);

        edit.label(keys::REVISION, Some(&target.label));
        if pod.meta.labels.has(keys::INSTANCE_ID) {
            edit.label(keys::TEMPLATE_HASH, Some(target.hash()));
        }
        if self.strategy.tracks_state && (!work.is_instant() || pod.state == Some(State::PreparingUpdate)) {
            // A pod that is `Updating` can be evicted without a budget's consent, and none was asked for this update.
            let ends_at_once = work.is_instant() && pod.update.is_none();
            let state = if ends_at_once { self.state_after_update(pod) } else { State::Updating };
            hooks::enter(Some(state), pod, &mut edit, now);
        }
        let revision = if self.strategy.tracks_state { &target.name } else { &target.label };
        let work = self.with_due_restart(pod, target, work, &mut edit);
        if self.notes_trials {
            let note = stages::note_for(pod, revision_hash(&target.name), work.restarting(), now);
            edit.annotate(TRIAL, Some(go::json(&note)));
        } else if pod.trial.is_some() {
            edit.annotate(TRIAL, None);
        }
        let mut writes = dry_runs;
        writes.extend(inplace::begin(pod, work, revision, edit, &self.options));
        let action = Action {
            disruption,
            begins_update: true,
            ..Action::new(Intent::UpdateInPlace, &pod.meta.name, writes)
                .because(format!("it is updated to revision {}", target.name))
        };
        plan.wait(WaitReason::InPlaceUpdate, &pod.meta.name, "");
        plan.actions.push(
            action.announced("SuccessfulUpdatePodInPlace", format!("Updating in place to {}:", target.name)),
        );
    }

    /// Returns the action that deletes the pod, or that first hands it to the preDelete hook and applies `mark`.
    /// Returns `None` while the hook holds the pod and nothing is left to write.
    pub fn delete(&self, pod: &Pod, intent: Intent, mut mark: PodEdit, plan: &mut Plan) -> Option<Action> {
        let lifecycle = self.workload.lifecycle;
        let disruption =
            Some(if intent == Intent::Recreate { Disruption::Recreate } else { Disruption::Delete });
        let why = why_deleted(pod, intent, plan);
        let Some(handler) = hooks::present(&lifecycle.pre_delete, pod) else {
            let action = Action::new(intent, &pod.meta.name, vec![Write::delete(Target::unchanged(pod))]);
            return Some(
                Action { disruption, ..action.because(why) }.announced("SuccessfulDelete", "Deleted pod"),
            );
        };
        plan.wait(WaitReason::PreDeleteHook, &pod.meta.name, handler);
        hooks::hold_for_deletion(lifecycle, pod, &mut mark);
        hooks::enter(Some(State::PreparingDelete), pod, &mut mark, self.options.now);
        // The budget is asked when the hook makes the pod unready, because deleting an unready pod needs no budget.
        let disruption = disruption.filter(|_| hooks::marks_not_ready(&lifecycle.pre_delete));
        self.action(intent, pod, mark).map(|action| Action { disruption, ..action.because(why) })
    }

    /// Returns a pod to service that is no longer to be deleted or updated, and applies `edit` in the same write.
    pub fn restore(&self, pod: &Pod, mut edit: PodEdit, plan: &mut Plan) {
        let state = match pod.state {
            Some(State::PreparingDelete) if pod.update.is_some() => Some(State::Updating),
            Some(State::PreparingDelete) => Some(State::PreparingNormal),
            Some(State::PreparingUpdate) => Some(self.state_after_update(pod)),
            state => state,
        };
        hooks::enter(state, pod, &mut edit, self.options.now);
        plan.actions.extend(self.action(Intent::Maintain, pod, edit));
    }

    /// Continues an active pod's update or lifecycle, and notes why the pod is not available yet. `edit` holds the
    /// caller's own repairs, which are applied in the same write.
    pub fn advance(&self, pod: &Pod, mut edit: PodEdit, plan: &mut Plan) {
        let name = &pod.meta.name;
        let mut state = pod.state;
        match pod.update.as_deref().map(|update| inplace::proceed(pod, update, &self.options)) {
            Some(Next::Write(writes)) => {
                self.serve_while_refused(pod, plan);
                plan.wait(WaitReason::InPlaceUpdate, name, "");
                return plan.actions.push(Action::new(Intent::UpdateInPlace, name, writes));
            }
            Some(Next::Wait(pending)) => {
                let is_ours =
                    matches!(pending.reason, WaitReason::GracePeriod | WaitReason::UnreadableUpdateState);
                let (reason, detail) =
                    waiting::trouble(pod).filter(|_| !is_ours).unwrap_or((pending.reason, pending.detail));
                plan.wait(reason, name, &detail);
                pending.until.inspect(|until| plan.look_again_at(*until));
                return;
            }
            Some(Next::Close(mut closing)) => {
                closing.metadata.merge(&edit.metadata);
                edit = closing;
                if state == Some(State::Updating) {
                    state = Some(self.state_after_update(pod));
                }
            }
            None => {}
        }
        hooks::enter(self.state_once_hooks_are_met(pod, state), pod, &mut edit, self.options.now);
        // Waiting for the scheduler lets a new pod's gates and state share one write.
        if pod.node.is_some() {
            edit.open_unset_gates(pod);
        }
        // This may conflict with the kubelet's first statuses. It still needs its precondition: a copy that is stored
        // late would otherwise open a gate that a restart or an update has closed since.
        plan.actions.extend(self.action(Intent::Maintain, pod, edit));
        self.explain(pod, plan);
    }

    fn state_after_update(&self, pod: &Pod) -> State {
        if hooks::missing(&self.workload.lifecycle.in_place_update, pod).is_some() {
            State::Updated
        } else {
            State::Normal
        }
    }

    fn state_once_hooks_are_met(&self, pod: &Pod, state: Option<State>) -> Option<State> {
        let pre_normal = &self.workload.lifecycle.pre_normal;
        match state? {
            State::PreparingNormal if pre_normal.is_none() && pod.node.is_none() => state,
            State::PreparingNormal if hooks::missing(pre_normal, pod).is_none() => Some(State::Normal),
            State::Updated => Some(self.state_after_update(pod)),
            _ => state,
        }
    }

    /// Adds a wait that says why the pod is not available, unless it is available.
    fn explain(&self, pod: &Pod, plan: &mut Plan) {
        let (name, lifecycle) = (&pod.meta.name, self.workload.lifecycle);
        if let Some(time) = self.available_from(pod) {
            if time > self.options.now {
                plan.wait(WaitReason::MinReadySeconds, name, "");
                plan.look_again_at(time);
            }
            return;
        }
        let at_hook = |reason, handler: Option<&str>| handler.map(|handler| (reason, handler.to_owned()));
        let hook = match pod.state {
            Some(State::PreparingNormal) => {
                at_hook(WaitReason::PreNormalHook, hooks::missing(&lifecycle.pre_normal, pod))
            }
            Some(State::PreparingUpdate) => {
                at_hook(WaitReason::InPlaceUpdateHook, hooks::present(&lifecycle.in_place_update, pod))
            }
            Some(State::Updated) => {
                at_hook(WaitReason::InPlaceUpdateHook, hooks::missing(&lifecycle.in_place_update, pod))
            }
            Some(State::PreparingDelete) => {
                at_hook(WaitReason::PreDeleteHook, hooks::present(&lifecycle.pre_delete, pod))
            }
            _ => None,
        };
        let (reason, detail) = waiting::trouble(pod)
            .or(hook)
            .unwrap_or_else(|| (WaitReason::PodNotReady, waiting::unreadiness(pod)));
        plan.wait(reason, name, &detail);
    }

    fn action(&self, intent: Intent, pod: &Pod, edit: PodEdit) -> Option<Action> {
        (!edit.is_empty())
            .then(|| Action::new(intent, &pod.meta.name, vec![edit.into_write(pod, self.options.now)]))
    }
}

/// The reason that the log gives for a deletion. A kind that knows better replaces it.
fn why_deleted(pod: &Pod, intent: Intent, plan: &Plan) -> Cow<'static, str> {
    if let Some((_, cause)) = plan.recreation_causes.last().filter(|(name, _)| *name == pod.meta.name) {
        format!("it is replaced, because {cause}").into()
    } else if pod.is_finished() {
        "it has ended".into()
    } else if intent == Intent::Recreate || pod.meta.annotations.has(keys::MARKED_BY_ROLLOUT) {
        "a pod of another revision takes its place".into()
    } else if pod.meta.labels.has(keys::SPECIFIED_DELETE) {
        format!("it has the label {}", keys::SPECIFIED_DELETE).into()
    } else {
        "the workload has more pods than it wants".into()
    }
}
