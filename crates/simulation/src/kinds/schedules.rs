//! An AdvancedCronJob beside a history's set, and a model of the controllers that run and remove its Jobs.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::advancedcronjob::AdvancedCronJob;
use serde_json::{Value, json};

use crate::companions::Companion;
use crate::edits::one_of;
use crate::store::Actor;
use crate::world::SimulatedWorld;
use crate::{HistoryStep, SpecEdit, clock, kinds};

pub(super) const COMPANION: Companion = Companion {
    kind: kinds::CRON_JOB,
    one_in: 20,
    suits: |_, _| true,
    needs: &[],
    base_spec: |_, rng| base_spec(rng),
    random_edit: |_, rng| random_edit(rng),
    last_edit: |_| pause(),
    validate: AdvancedCronJob::validate,
    has_observed_generation: true,
};

/// Returns the edit without which a schedule never stops writing.
pub(crate) fn pause() -> SpecEdit {
    SpecEdit::of("paused", json!(true))
}

fn base_spec(rng: &mut Rng) -> Value {
    let pod =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "task", "image": "task:1"}]}});
    let mut job = json!({"template": pod});
    if rng.bool() {
        job["ttlSecondsAfterFinished"] = json!(0);
    }
    json!({
        "schedule": one_of(rng, json!(["@every 5s", "@every 20s", "@every 20s", "* * * * *"])),
        "concurrencyPolicy": one_of(rng, json!(["Allow", "Forbid", "Replace"])),
        "successfulJobsHistoryLimit": rng.u8(..3),
        "template": {"jobTemplate": {"spec": job}},
    })
}

fn random_edit(rng: &mut Rng) -> SpecEdit {
    let (path, choices) = match rng.u8(..5) {
        0 => ("schedule", json!(["@every 5s", "@every 20s", "* * * * *"])),
        1 => ("concurrencyPolicy", json!(["Allow", "Forbid", "Replace"])),
        2 => ("paused", json!([true, false, false])),
        3 => ("startingDeadlineSeconds", json!([null, 3, 30])),
        _ => ("failedJobsHistoryLimit", json!([0, 2])),
    };
    SpecEdit::of(path, one_of(rng, choices))
}

/// Returns one of the changes that matter most to a schedule.
pub(crate) fn step(rng: &mut Rng) -> HistoryStep {
    match rng.u8(..8) {
        0 => HistoryStep::Resubmit(kinds::CRON_JOB),
        1..4 => HistoryStep::Edit(kinds::CRON_JOB, random_edit(rng)),
        _ => HistoryStep::ClockJumps(*rng.choice(&[-60, -20, -5, 20, 7200]).expect("there are choices")),
    }
}

/// Takes each Job one step further: it starts, it ends, and its time to live or a user deletes it.
pub(crate) fn run_jobs(world: &mut SimulatedWorld) {
    for job in world.store.copies(kinds::JOB).iter().filter(|job| !job.is_terminating()) {
        if !job["status"]["conditions"].is_null() {
            if job["spec"]["ttlSecondsAfterFinished"] == 0 {
                world.delete(Actor::Collector, kinds::JOB, job);
            }
        } else if job["status"]["startTime"].is_null() {
            world.edit(Actor::Kubelet, kinds::JOB, job, |job| {
                job["status"]["startTime"] = json!(clock::now())
            });
        } else {
            match world.rng.u8(..40) {
                0 => _ = world.delete(Actor::Outside, kinds::JOB, job),
                roll @ 1..5 => {
                    let ended =
                        json!([{"type": if roll == 1 { "Failed" } else { "Complete" }, "status": "True"}]);
                    world.edit(Actor::Kubelet, kinds::JOB, job, |job| job["status"]["conditions"] = ended);
                }
                _ => world.notifiers.cluster.notify_one(),
            }
        }
    }
}
