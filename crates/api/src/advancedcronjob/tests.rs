use super::*;
use crate::conversion::REMAINDER;
use crate::refuse_other_versions_fields;
use crate::testing::*;

const POD: &str = "template: {spec: {restartPolicy: Never, containers: [{name: app, image: 'web:1'}]}}";

fn cron_job(kind: ChildKind) -> Value {
    let child = if kind == ChildKind::ImageListPullJob { "images: ['web:1']" } else { POD };
    let base = json!({"apiVersion": "apps.kruise.io/v1beta1", "metadata": {"name": "nightly"}});
    with_spec(&base, &format!("schedule: '@daily', template: {{{}: {{spec: {{{child}}}}}}}", kind.field()))
}

fn with_child(kind: ChildKind, patch: &str) -> Value {
    with_spec(&cron_job(kind), &format!("template: {{{}: {{{patch}}}}}", kind.field()))
}

#[test]
fn the_defaults_depend_on_the_kind_of_child() {
    let spec = |kind| defaulted::<AdvancedCronJob>(cron_job(kind), None)["spec"].take();
    let (job, images) = (spec(ChildKind::Job), spec(ChildKind::ImageListPullJob));
    let fields = ["concurrencyPolicy", "paused", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"];
    assert_eq!(json!(fields.map(|field| &job[field])), json!(["Allow", false, 3, 1]));
    assert_eq!(job["template"]["jobTemplate"]["spec"]["template"]["spec"]["dnsPolicy"], "ClusterFirst");
    assert_eq!(images["concurrencyPolicy"], "Replace");
    let expected = yaml(
        "{images: ['web:1'], completionPolicy: {type: Always}, imagePullPolicy: IfNotPresent,
          pullPolicy: {timeoutSeconds: 600, backoffLimit: 3}}",
    );
    assert_eq!(images["template"]["imageListPullJobTemplate"]["spec"], expected);
}

#[test]
fn what_can_never_run_is_refused_at_its_path() {
    for (spec, path) in [
        ("", ""),
        ("schedule: null", "spec"),
        ("startingDeadlineSeconds: -1", "spec.startingDeadlineSeconds"),
        ("startingDeadlineSeconds: 0", "spec.startingDeadlineSeconds"),
        ("startingDeadlineSeconds: 99999999999", ""),
        ("successfulJobsHistoryLimit: -1", "spec.successfulJobsHistoryLimit"),
        ("failedJobsHistoryLimit: -1", "spec.failedJobsHistoryLimit"),
        ("concurrencyPolicy: Queue", "spec.concurrencyPolicy"),
        ("template: {jobTemplate: null}", "spec.template"),
        ("template: {broadcastJobTemplate: {}}", "spec.template"),
    ] {
        assert_eq!(
            refused::<AdvancedCronJob>(&with_spec(&cron_job(ChildKind::Job), spec), None),
            path,
            "{spec}"
        );
    }
    let overlapping = with_spec(&cron_job(ChildKind::ImageListPullJob), "concurrencyPolicy: Allow");
    assert_eq!(refused::<AdvancedCronJob>(&overlapping, None), "spec.concurrencyPolicy");
}

#[test]
fn a_child_that_its_own_kind_refuses_is_refused() {
    use ChildKind::{BroadcastJob, ImageListPullJob, Job};
    let completion = |field: &str| format!("spec: {{completionPolicy: {{{field}}}}}");
    let unset_restart = "spec: {template: {spec: {restartPolicy: null}}}";
    for (kind, patch, path) in [
        (Job, "spec: null", "spec"),
        (Job, unset_restart, "spec.template.spec.restartPolicy"),
        (Job, "metadata: {labels: {a: 1}}", "metadata.labels"),
        (Job, "metadata: {annotations: {'a b': c}}", "metadata.annotations"),
        (BroadcastJob, unset_restart, "spec.template.spec.restartPolicy"),
        (BroadcastJob, "spec: {parallelism: lots}", "spec.parallelism"),
        (BroadcastJob, "metadata: {labels: {a: 'b c'}}", "metadata.labels[a]"),
        (ImageListPullJob, "spec: {images: []}", "spec.images"),
        (ImageListPullJob, &completion("type: Never"), "spec.completionPolicy.type"),
        (
            ImageListPullJob,
            &completion("ttlSecondsAfterFinished: 5"),
            "spec.completionPolicy.ttlSecondsAfterFinished",
        ),
        (
            ImageListPullJob,
            &completion("activeDeadlineSeconds: 86401"),
            "spec.completionPolicy.activeDeadlineSeconds",
        ),
        (
            ImageListPullJob,
            &completion("activeDeadlineSeconds: 599"),
            "spec.completionPolicy.activeDeadlineSeconds",
        ),
    ] {
        assert_eq!(refused::<AdvancedCronJob>(&cron_job(kind), None), "");
        assert_eq!(
            refused::<AdvancedCronJob>(&with_child(kind, patch), None),
            format!("{}.{path}", kind.path())
        );
    }
}

#[test]
fn a_name_must_leave_room_for_the_time() {
    let named = |kind, name: &str| patched(&cron_job(kind), &format!("metadata: {{name: {name}}}"));
    for (kind, longest) in ChildKind::ALL.into_iter().zip([52, 52, 63]) {
        assert_eq!(refused::<AdvancedCronJob>(&named(kind, &"a".repeat(longest)), None), "");
        let long = named(kind, &"a".repeat(longest + 1));
        assert_eq!(refused::<AdvancedCronJob>(&long, None), "metadata.name");
        assert_eq!(refused::<AdvancedCronJob>(&with_spec(&long, "paused: true"), Some(&long)), "");
        assert_eq!(refused::<AdvancedCronJob>(&named(kind, "a.b"), None), "metadata.name");
    }
}

#[test]
fn a_template_may_be_edited_but_keeps_its_kind() {
    for kind in ChildKind::ALL {
        let edited = with_child(kind, "metadata: {labels: {team: a}}, spec: {parallelism: 2}");
        assert_eq!(refused::<AdvancedCronJob>(&edited, Some(&cron_job(kind))), "");
    }
    let [job, broadcast, _] = ChildKind::ALL.map(cron_job);
    assert_eq!(refused::<AdvancedCronJob>(&broadcast, Some(&job)), "spec.template");
}

#[test]
fn an_image_template_survives_an_edit_in_v1alpha1_but_cannot_be_written_there() {
    let images = defaulted::<AdvancedCronJob>(cron_job(ChildKind::ImageListPullJob), None);
    assert_eq!(round_trip::<AdvancedCronJob>(&images), images);
    let alpha = converted::<AdvancedCronJob>(&images, ALPHA);
    assert_eq!(alpha["spec"]["template"], json!({}));
    let paused = with_spec(&alpha, "paused: true");
    assert_eq!(refused::<AdvancedCronJob>(&paused, Some(&alpha)), "");
    assert_eq!(stored(&paused), with_spec(&images, "paused: true"));

    let mut forged = alpha.clone();
    let remainder = json!({"spec": {"template": {"imageListPullJobTemplate": {"spec": {"images": 7}}}}});
    forged["metadata"]["annotations"][REMAINDER] = remainder.to_string().into();
    assert_eq!(
        refused::<AdvancedCronJob>(&forged, Some(&alpha)),
        "spec.template.imageListPullJobTemplate.spec.images"
    );

    let mut findings = Findings::default();
    let written = patched(&images, "apiVersion: apps.kruise.io/v1alpha1");
    refuse_other_versions_fields::<AdvancedCronJob>(&written, None, &mut findings);
    assert_eq!(findings.errors[0].message, "is a field of v1beta1, not of v1alpha1");
}
