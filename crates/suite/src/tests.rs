//! Fails when a step of `docs/adding-a-kind.md` has been forgotten.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

use refit_api::{Gate, Gates};
use refit_cache::Cache;
use refit_runtime::{Context, Leadership, Settings};
use refit_webhook::Webhooks;
use refit_webhook::pods::owns_pods_directly;
use regex::Regex;

use super::*;

const STANDARD_FILES: [&str; 7] =
    ["lib.rs", "feature.rs", "admission.rs", "controller.rs", "snapshot.rs", "plan.rs", "tests.rs"];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path())
}

fn files_under(directory: &Path) -> Vec<PathBuf> {
    entries(directory).flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Returns the descriptor and the source directory of each crate under `crates/controllers`.
fn controller_crates() -> Vec<(&'static Feature, PathBuf)> {
    let with_feature = |path: PathBuf| {
        let feature = FEATURES.iter().find(|feature| path.ends_with(feature.name));
        (*feature.unwrap_or_else(|| panic!("add {} to FEATURES", path.display())), path.join("src"))
    };
    entries(&in_repository("crates/controllers")).map(with_feature).collect()
}

/// Returns the text of a crate without its tests and without its descriptor.
fn product_code(src: &Path) -> String {
    let is_left_out = |file: &&PathBuf| {
        ["tests", "tests.rs", "feature.rs"].iter().any(|name| file.starts_with(src.join(name)))
    };
    let code = |file| {
        let text = std::fs::read_to_string(file).unwrap();
        text.split("\nmod tests {").next().unwrap_or_default().to_owned()
    };
    files_under(src).iter().filter(|file| !is_left_out(file)).map(code).collect()
}

/// Installs every feature against an API server that never answers.
fn installed(gates: &str) -> Webhooks {
    let silent = tower::service_fn(|_: http::Request<kube::client::Body>| {
        std::future::pending::<Result<http::Response<kube::client::Body>, Infallible>>()
    });
    let (client, gates) = (kube::Client::new(silent, "default"), Gates::parse(&[gates.into()]).unwrap());
    let context =
        Context::new(client.clone(), Cache::new(client, None), gates, Leadership::new(), Settings::default());
    let (mut webhooks, flags) = (Webhooks::new(gates), parse_feature_flags([]).unwrap());
    for kind in kinds() {
        match gates.is_on(kind.gate) {
            true => install_kind(kind, &context, &mut webhooks, &flags),
            false => (kind.when_off)(&mut webhooks, kind.gate),
        }
    }
    install_always(&context, &mut webhooks, &flags);
    webhooks
}

#[test]
fn the_definitions_are_those_of_the_features_kinds() {
    let mut defined: Vec<_> =
        refit_api::definitions().into_iter().filter_map(|crd| crd.metadata.name).collect();
    let mut served: Vec<_> = kinds().map(ServedKind::crd_name).collect();
    defined.sort();
    served.sort();
    assert_eq!(defined, served, "refit_api::definitions() and FEATURES must have the same kinds");
}

#[test]
fn every_controller_crate_is_listed_and_has_the_standard_files() {
    for (Feature { name, kinds, .. }, src) in controller_crates() {
        // A feature without kinds may have nothing to admit.
        for file in STANDARD_FILES.into_iter().filter(|file| *file != "admission.rs" || !kinds.is_empty()) {
            assert!(src.join(file).is_file(), "{name} lacks src/{file}");
        }
        assert!(files_under(&src).iter().all(|file| !file.ends_with("mod.rs")), "{name} has a mod.rs");
    }
    let names: BTreeSet<_> = FEATURES.iter().map(|feature| feature.name).collect();
    assert_eq!(names.len(), FEATURES.len(), "a feature is listed twice");
}

/// The gates that the manager itself, the node daemon or the defaults of every pod template act on.
const SHARED_GATES: &[Gate] = &[
    Gate::DaemonWatchingPod,
    Gate::DefaultHostNetworkHostPortsInPodTemplates,
    Gate::EnableExternalCerts,
    Gate::EnhancedLivenessProbe,
    Gate::InPlaceUpdateEnvFromMetadata,
    Gate::InPlaceWorkloadVerticalScaling,
    Gate::TemplateNoDefaults,
];

/// Refit always behaves as if these gates were on.
const BUILT_IN_GATES: &[Gate] =
    &[Gate::CloneSetEventHandlerOptimization, Gate::ForceDeleteTimeoutExpectationGate];

#[test]
fn every_gate_is_honoured() {
    let of_features = FEATURES.iter().flat_map(|feature| feature.honours);
    let listed = of_features.chain(SHARED_GATES).chain(BUILT_IN_GATES).copied();
    let honoured: BTreeSet<_> = listed.chain(kinds().map(|kind| kind.gate)).collect();
    for gate in Gate::all() {
        assert!(honoured.contains(&gate), "no feature lists {gate} in `honours`");
    }
}

#[test]
fn a_finalizer_that_a_controller_sets_is_declared() {
    let checked_constant = Regex::new(r"has_finalizer\((?:\w+::)*([A-Z_]+)\)").unwrap();
    for (Feature { name, kinds, .. }, src) in controller_crates() {
        let (code, descriptor) =
            (product_code(&src), std::fs::read_to_string(src.join("feature.rs")).unwrap());
        let declares_some = kinds.iter().any(|kind| !kind.finalizers.is_empty());
        assert_eq!(code.contains(r#""finalizers":"#), declares_some, "{name} must declare what it writes");
        for constant in checked_constant.captures_iter(&code) {
            assert!(descriptor.contains(&constant[1]), "{name} must declare the finalizer {}", &constant[1]);
        }
    }
}

#[test]
fn a_feature_is_installed_after_those_that_it_names_wherever_it_is_listed() {
    let reversed: Vec<_> = FEATURES.iter().rev().copied().collect();
    for listed in [FEATURES, &reversed] {
        let order = install::in_install_order(listed);
        for (at, feature) in order.iter().enumerate() {
            for name in feature.after {
                assert!(
                    order[..at].iter().any(|earlier| earlier.name == *name),
                    "{} after {name}",
                    feature.name
                );
            }
        }
    }
}

#[test]
fn a_feature_that_uses_the_cache_of_another_is_installed_after_one() {
    for (Feature { name, after, .. }, src) in controller_crates() {
        assert!(!product_code(&src).contains("started_store") || !after.is_empty(), "{name} needs `after`");
    }
}

#[test]
fn the_takeover_check_knows_the_gate_of_each_kind() {
    for ServedKind { resource, gate, .. } in kinds().filter(|kind| !kind.resource.kind.starts_with("Node")) {
        assert_eq!(refit_installation::gate_of_kind(resource.kind), Some(*gate), "{}", resource.kind);
    }
}

#[test]
fn the_webhook_knows_which_kinds_own_their_pods() {
    for ServedKind { resource, owns_pods, .. } in kinds() {
        let is_known = owns_pods_directly(&resource.api_version(), resource.kind);
        assert_eq!(is_known, *owns_pods, "refit_api::POD_OWNERS is wrong about {}", resource.kind);
    }
}

#[tokio::test]
async fn the_kinds_that_cover_pods_are_declared_and_known_to_the_takeover_check() {
    let declared: BTreeSet<_> =
        kinds().filter(|kind| kind.covers_pods).map(|kind| kind.resource.kind).collect();
    let hooks = installed("AllAlpha=true,AllBeta=true").pod_hooks();
    assert_eq!(declared, hooks.iter().map(|(resource, _)| resource.kind).collect());
}

#[tokio::test]
async fn every_path_of_every_release_of_openkruise_is_answered_whatever_the_gates() {
    let table =
        std::fs::read_to_string(in_repository("e2e/tests/stand-in-chart/files/webhooks.tsv")).unwrap();
    let rows = table.lines().filter(|row| !row.starts_with('#'));
    let paths: Vec<_> = rows.map(|row| row.split('\t').nth(2).unwrap()).collect();
    assert!(paths.len() > 30);
    for gates in ["", "AllAlpha=true,AllBeta=true", "AllAlpha=false,AllBeta=false"] {
        let webhooks = installed(gates);
        let unanswered: Vec<_> = paths.iter().filter(|path| !webhooks.answers(path)).collect();
        assert!(unanswered.is_empty(), "{unanswered:?} under {gates:?}");
    }
}

#[tokio::test]
async fn a_new_pod_gets_its_subset_then_its_record_then_its_sidecars_and_then_its_barriers() {
    for gates in ["", "KruisePodReadinessGate=true"] {
        let order = [
            "workloadspread",
            "budget",
            "persistentpodstate",
            "persistentpodstate-preferred",
            "sidecarset",
            "launch",
        ]
        .map(|name| format!("mpod-{name}.kb.io"));
        assert_eq!(installed(gates).mutating_pod_hooks(), order);
    }
}

#[test]
fn every_file_of_end_to_end_tests_is_a_module() {
    let main = std::fs::read_to_string(in_repository("e2e/tests/e2e/main.rs")).unwrap();
    for file in
        entries(&in_repository("e2e/tests/e2e")).filter(|file| file.is_file() && !file.ends_with("main.rs"))
    {
        let declaration = format!("mod {};", file.file_stem().unwrap().display());
        assert!(main.contains(&declaration), "e2e/tests/e2e/main.rs lacks `{declaration}`");
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = std::fs::read_to_string(in_repository("README.md")).unwrap();
    for page in entries(&in_repository("docs")).filter(|page| page.extension().is_some_and(|it| it == "md")) {
        let link = format!("(docs/{}", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "README.md has no link to {}", page.display());
    }
}
