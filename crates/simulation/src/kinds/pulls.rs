//! ImagePullJobs and ImageListPullJobs beside a history's set.

use fastrand::Rng;
use refit_api::Kind;
use refit_api::images::{ImageListPullJob, ImagePullJob};
use serde_json::{Value, json};

use crate::SpecEdit;
use crate::companions::Companion;
use crate::edits::one_of;
use crate::kinds::{self, ObjectKind};
use crate::workload::NAME;

pub(super) const JOB_COMPANION: Companion = Companion {
    kind: kinds::PULL_JOB,
    one_in: 20,
    suits: |_, _| true,
    needs: &[kinds::NODE_IMAGE],
    base_spec: |_, rng| json!({"image": "web:2", "completionPolicy": completion(rng)}),
    random_edit: |_, rng| random_edit(kinds::PULL_JOB, rng),
    last_edit,
    validate: ImagePullJob::validate,
    has_observed_generation: false,
};

pub(super) const LIST_JOB_COMPANION: Companion = Companion {
    kind: kinds::LIST_PULL_JOB,
    one_in: 40,
    needs: &[kinds::NODE_IMAGE, kinds::PULL_JOB],
    base_spec: |_, rng| json!({"images": ["web:2", "side:1"], "completionPolicy": completion(rng)}),
    random_edit: |_, rng| random_edit(kinds::LIST_PULL_JOB, rng),
    validate: ImageListPullJob::validate,
    ..JOB_COMPANION
};

fn random_edit(kind: ObjectKind, rng: &mut Rng) -> SpecEdit {
    let (path, choices) = match (rng.u8(..6), kind) {
        (0, _) => ("parallelism", json!([0, 1, 2])),
        (1, _) => return SpecEdit::of("completionPolicy", completion(rng)),
        (2, _) => {
            let (pool, app) = (json!({"matchLabels": {"pool": "a"}}), json!({"matchLabels": {"app": NAME}}));
            let targets =
                one_of(rng, json!([[null, null], [pool, null], [{"names": ["n1"]}, null], [null, app]]));
            return SpecEdit::of("selector", targets[0].clone()).and("podSelector", targets[1].clone());
        }
        (3, _) => ("imagePullPolicy", json!(["Always", "IfNotPresent"])),
        (_, kinds::PULL_JOB) => ("image", json!(["web:2", "web:3", "web:missing"])),
        _ => ("images", json!([["web:2"], ["web:3", "web:2"], ["web:missing", "side:1"]])),
    };
    SpecEdit::of(path, one_of(rng, choices))
}

fn completion(rng: &mut Rng) -> Value {
    let ending = [json!({"ttlSecondsAfterFinished": 10}), json!({"activeDeadlineSeconds": 600})];
    one_of(rng, json!([{"type": "Never"}, {"type": "Never"}, {}, ending[0], ending[1]]))
}

fn last_edit(job: &Value) -> SpecEdit {
    if job["spec"]["parallelism"] == 0 { SpecEdit::removing(&["parallelism"]) } else { SpecEdit::default() }
}
