use serde_json::{Value, json};

use super::*;
use crate::testing::{defaulted, patched, refused, with_spec, yaml};

fn job(spec: &str) -> Value {
    with_spec(&json!({"spec": {"image": "web:1"}}), spec)
}

fn list_job(spec: &str) -> Value {
    with_spec(&json!({"spec": {"images": ["web:1", "db"]}}), spec)
}

#[test]
fn an_image_is_split_into_its_short_name_and_its_tag() {
    for (text, name, tag, repository) in [
        ("redis", "redis", "latest", "docker.io/library/redis"),
        ("docker.io/library/redis", "redis", "latest", "docker.io/library/redis"),
        ("index.docker.io/acme/app:2", "acme/app", "2", "docker.io/acme/app"),
        ("docker.io/a.b/app", "docker.io/a.b/app", "latest", "docker.io/a.b/app"),
        ("localhost:5000/a--b/c__d", "localhost:5000/a--b/c__d", "latest", "localhost:5000/a--b/c__d"),
        ("[::1]:5000/app:V_1.0", "[::1]:5000/app", "V_1.0", "[::1]:5000/app"),
    ] {
        let image: Reference = text.parse().unwrap();
        assert_eq!((&*image.name, &*image.tag, &*image.repository()), (name, tag, repository));
        assert_eq!(image.to_string().parse(), Ok(image));
    }
}

#[test]
fn a_digest_displaces_the_tag_and_is_joined_with_an_at_sign() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let image: Reference = format!("web:1@{digest}").parse().unwrap();
    assert_eq!(image.to_string(), format!("web@{digest}"));
}

#[test]
fn malformed_images_are_refused() {
    for text in
        ["", "Web", "web:", "web:-1", "a b", "a//b", "a..b", "web@sha256:ab", "host:x/web", "é", "u:p@h/a"]
    {
        assert!(text.parse::<Reference>().is_err(), "{text}");
    }
}

#[test]
fn both_kinds_of_job_refuse_the_same_faults() {
    for (spec, path) in [
        ("", ""),
        ("parallelism: '3', selector: {}", ""),
        ("parallelism: -1", "spec.parallelism"),
        ("parallelism: 10%", "spec.parallelism"),
        ("selector: {names: [a]}, podSelector: {}", "spec.podSelector"),
        ("selector: {names: [a], matchLabels: {a: b}}", "spec.selector.names"),
        ("selector: {names: [a, a]}", "spec.selector.names[1]"),
        ("podSelector: {matchLabels: {'a b': c}}", "spec.podSelector.matchLabels"),
        ("pullSecrets: ['../other/secret']", "spec.pullSecrets[0]"),
        ("pullPolicy: {timeoutSeconds: 0}", "spec.pullPolicy.timeoutSeconds"),
        ("imagePullPolicy: Never", "spec.imagePullPolicy"),
        ("completionPolicy: {type: Soon}", "spec.completionPolicy.type"),
        (
            "completionPolicy: {type: Never, ttlSecondsAfterFinished: 1}",
            "spec.completionPolicy.ttlSecondsAfterFinished",
        ),
        ("completionPolicy: {activeDeadlineSeconds: 599}", "spec.completionPolicy.activeDeadlineSeconds"),
    ] {
        assert_eq!(refused::<ImagePullJob>(&job(spec), None), path, "{spec}");
        assert_eq!(refused::<ImageListPullJob>(&list_job(spec), None), path, "{spec}");
    }
}

#[test]
fn a_job_needs_images_that_parse_and_differ() {
    assert_eq!(refused::<ImagePullJob>(&job("image: Web"), None), "spec.image");
    assert_eq!(refused::<ImageListPullJob>(&list_job("images: []"), None), "spec.images");
    let twice = list_job("images: [redis, 'docker.io/library/redis:latest']");
    assert_eq!(refused::<ImageListPullJob>(&twice, None), "spec.images[1]");
}

#[test]
fn the_pull_secrets_of_a_job_cannot_change() {
    assert_eq!(refused::<ImagePullJob>(&job("pullSecrets: [a]"), Some(&job(""))), "spec.pullSecrets");
    assert_eq!(refused::<ImagePullJob>(&job("pullSecrets: []"), Some(&job(""))), "");
}

#[test]
fn the_sandbox_of_a_job_cannot_change() {
    let labelled = job("sandboxConfig: {labels: {a: b}}");
    assert_eq!(refused::<ImagePullJob>(&labelled, Some(&job(""))), "spec.sandboxConfig");
    assert_eq!(refused::<ImagePullJob>(&job("sandboxConfig: {}"), Some(&job(""))), "");
}

#[test]
fn a_job_that_has_ended_takes_only_a_new_time_to_live() {
    let ended = |job: Value| patched(&job, "status: {completionTime: '2026-01-05T12:00:00Z'}");
    for (spec, path) in [
        ("parallelism: 2", "spec.parallelism"),
        ("selector: {names: [a]}", "spec.selector"),
        ("pullPolicy: {backoffLimit: 9}", "spec.pullPolicy.backoffLimit"),
        ("completionPolicy: {type: Never}", "spec.completionPolicy.type"),
        ("completionPolicy: {ttlSecondsAfterFinished: 1}", ""),
        ("parallelism: '1'", ""),
    ] {
        assert_eq!(refused::<ImagePullJob>(&job(spec), Some(&ended(job("")))), path);
        assert_eq!(refused::<ImageListPullJob>(&list_job(spec), Some(&ended(list_job("")))), path);
        assert_eq!(refused::<ImagePullJob>(&job(spec), Some(&job(""))), "");
    }
    assert_eq!(refused::<ImagePullJob>(&job("image: 'web:2'"), Some(&ended(job("")))), "spec.image");
    let longer = list_job("images: ['web:1', db, cache]");
    assert_eq!(refused::<ImageListPullJob>(&longer, Some(&ended(list_job("")))), "spec.images[2]");
}

#[test]
fn the_job_of_a_list_job_is_changed_only_through_the_list() {
    let child = patched(
        &job(""),
        "metadata: {ownerReferences: [{kind: ImageListPullJob, name: a, controller: true}]}",
    );
    assert_eq!(
        refused::<ImagePullJob>(&with_spec(&child, "parallelism: 2"), Some(&child)),
        "spec.parallelism"
    );
    assert_eq!(refused::<ImagePullJob>(&patched(&child, "metadata: {labels: {a: b}}"), Some(&child)), "");
}

#[test]
fn a_job_gets_its_defaults() {
    let expected = "{image: 'web:1', imagePullPolicy: IfNotPresent, completionPolicy: {type: Always},
        pullPolicy: {timeoutSeconds: 600, backoffLimit: 3}}";
    assert_eq!(defaulted::<ImagePullJob>(job(""), None)["spec"], yaml(expected));
}

#[test]
fn settings_survive_being_written_as_a_job() {
    for spec in [
        "",
        "selector: {names: []}, completionPolicy: {type: Never}, imagePullPolicy: Always",
        "selector: {matchLabels: {a: b}}, pullSecrets: [a], parallelism: 0",
        "podSelector: {}, sandboxConfig: {labels: {a: b}}, completionPolicy: {ttlSecondsAfterFinished: 0}",
    ] {
        let model = ImagePullJob::resolve(&job(spec)).unwrap();
        assert_eq!(ImagePullJob::resolve(&json!({"spec": model.settings.job_spec("web:1")})), Ok(model));
    }
}

#[test]
fn a_node_image_has_sorted_distinct_tags_with_a_time_to_live() {
    let node_image = |tags: &str| yaml(&format!("spec: {{images: {{web: {{tags: [{tags}]}}}}}}"));
    let sorted = defaulted::<NodeImage>(node_image("{tag: b}, {tag: a}"), None);
    let first = "{tag: a, pullPolicy: {timeoutSeconds: 600, backoffLimit: 3}}";
    assert_eq!(sorted["spec"]["images"]["web"]["tags"][0], yaml(first));

    let ttl = "pullPolicy: {ttlSecondsAfterFinished: 5}";
    for (tags, path) in [
        (format!("{{tag: a, {ttl}}}"), ""),
        ("{tag: a}".into(), "spec.images[web].tags[a].pullPolicy.ttlSecondsAfterFinished"),
        (format!("{{tag: '', {ttl}}}"), "spec.images[web].tags[]"),
        (format!("{{tag: a, {ttl}}}, {{tag: a, {ttl}}}"), "spec.images[web].tags[a]"),
        (format!("{{tag: a, version: -1, {ttl}}}"), "spec.images[web].tags[a].version"),
    ] {
        assert_eq!(refused::<NodeImage>(&node_image(&tags), None), path, "{tags}");
    }
    let many: Value = (0..=MAX_IMAGES).map(|index| (format!("web-{index}"), json!({"tags": []}))).collect();
    assert_eq!(refused::<NodeImage>(&json!({"spec": {"images": many}}), None), "spec.images");
}
