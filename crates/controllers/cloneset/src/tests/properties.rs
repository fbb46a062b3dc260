//! Seeded histories of edits, crashes, lost writes and slow kubelets.

use fastrand::Rng;
use refit_api::keys;
use refit_cache::pod::LifecycleState;
use refit_cache::{Pod, Pvc, Uid};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::fixture::{Set, World, claim_template};

const HISTORIES: u64 = 150;
const STEPS: usize = 80;
const HOOKS: [&str; 2] = ["update-hook", "delete-hook"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn first_spec(rng: &mut Rng) -> Value {
    let hook = |rng: &mut Rng, label: &str| {
        (rng.u8(..3) == 0).then(|| json!({"labelsHandler": {label: "true"}, "markPodNotReady": rng.bool()}))
    };
    json!({
        "template": {"metadata": {"labels": {HOOKS[0]: "true", HOOKS[1]: "true"}}},
        "lifecycle": {"inPlaceUpdate": hook(rng, HOOKS[0]), "preDelete": hook(rng, HOOKS[1])},
        "volumeClaimTemplates": rng.bool().then(|| [claim_template()]),
        "scaleStrategy": {"disablePVCReuse": rng.bool()},
        "minReadySeconds": pick(rng, &[0, 0, 5]),
    })
}

fn edit(world: &mut World, rng: &mut Rng) {
    match rng.u8(..10) {
        0..=3 => world.image(pick(rng, &["1", "2", "3", "2-alias", "broken", "missing"])),
        4 => world.container("args", json!([pick(rng, &["a", "b"])])),
        5 => world.spec(
            json!({"template": {"metadata": {"labels": {"tier": pick(rng, &[Some("a"), Some("b"), None])}}}}),
        ),
        6 => world.spec(json!({"replicas": rng.u32(..8)})),
        7 => world.strategy(json!({"partition": pick(rng, &[0, 0, 1, 3]), "paused": rng.u8(..4) == 0})),
        8 => {
            let (max_unavailable, max_surge) = pick(rng, &[(1, 0), (2, 0), (0, 1), (0, 2), (1, 2)]);
            world.strategy(json!({"maxUnavailable": max_unavailable, "maxSurge": max_surge}));
        }
        _ => world.strategy(json!({
            "type": pick(rng, &["InPlaceIfPossible", "InPlaceIfPossible", "ReCreate"]),
            "inPlaceUpdateStrategy": {"gracePeriodSeconds": pick(rng, &[0, 5])},
        })),
    }
}

/// What the user's own controller does at the hooks.
fn serve_hooks(world: &mut World, pod: &Pod) {
    match pod.state {
        Some(LifecycleState::PreparingUpdate) => world.label(&pod.meta.name, HOOKS[0], None),
        Some(LifecycleState::PreparingDelete) => world.label(&pod.meta.name, HOOKS[1], None),
        Some(LifecycleState::Updated) => world.label(&pod.meta.name, HOOKS[0], Some("true")),
        _ => {}
    }
}

fn disturb(world: &mut World, rng: &mut Rng, may_mark: bool) {
    let Some(pod) = rng.choice(world.cluster.views::<Pod>()) else { return };
    let name = &pod.meta.name;
    match rng.u8(..24) {
        0 => world.cluster.delete::<Pod>(name),
        1 if may_mark => world.mark(name),
        2 => world.cluster.patch::<Pod>(name, json!({"status": {"phase": "Failed"}})),
        3..=5 => world.cluster.wait(3),
        6..=10 => serve_hooks(world, &pod),
        11..=15 => _ = world.cluster.step(),
        _ => _ = world.cluster.step_pod(name),
    }
}

/// Pods that take traffic, and whose containers the kubelet has no reason to restart.
fn serving(world: &World) -> usize {
    let is_settled = |pod: &Pod| {
        let status = &world.cluster.json::<Pod>(&pod.meta.name)["status"]["containerStatuses"][0];
        status["madeFrom"] == *pod.spec.containers[0].image
    };
    let is_in_service =
        |pod: &Pod| pod.is_ready() && pod.state == Some(LifecycleState::Normal) && pod.update.is_none();
    let in_service: Vec<_> = world.pods().into_iter().filter(|pod| is_in_service(pod)).collect();
    assert!(
        in_service.iter().all(|pod| is_settled(pod)),
        "an update was closed before its container had restarted"
    );
    in_service.len()
}

/// Runs one reconcile, of which any part may be lost.
fn faulty_reconcile(world: &mut World, rng: &mut Rng) {
    let spec = world.cluster.view::<Set>("web").unwrap().spec.clone().unwrap();
    let floor = spec.replicas.saturating_sub(spec.update.max_unavailable.round_up(spec.replicas)) as usize;
    let ceiling = (spec.replicas + spec.update.max_surge.round_up(spec.replicas)) as usize;
    let mut plan = world.plan();
    rng.shuffle(&mut plan.actions);
    for action in &plan.actions {
        let (serving_before, active_before) = (serving(world), world.pods().len());
        world.cluster.run(action, pick(rng, &[0, 1, 9, 9, 9]));
        assert!(serving(world) >= floor.min(serving_before), "maxUnavailable is exceeded by {action:#?}");
        assert!(world.pods().len() <= ceiling.max(active_before), "maxSurge is exceeded by {action:#?}");
        for claim in world.pods().iter().flat_map(|pod| &pod.claims) {
            let is_whole = world.cluster.view::<Pvc>(claim).is_some_and(|claim| !claim.meta.terminating);
            assert!(is_whole, "a live pod lost its claim to {action:#?}");
        }
        if action.intent == Intent::Recreate && rng.u8(..8) == 0 {
            world.fail(action.intent, &action.subject);
        }
    }
    if rng.bool() {
        world.cluster.write_status(&plan);
        world.failures.clear();
    }
}

fn claims_in_use(world: &World) -> Vec<Uid> {
    let claims = world.pods().into_iter().flat_map(|pod| pod.claims.clone());
    claims.map(|name| world.cluster.view::<Pvc>(&name).unwrap().meta.uid.clone()).collect()
}

fn converges(world: &mut World) {
    world.failures.clear();
    world.image("9");
    world.strategy(json!({"partition": 0, "paused": false}));
    for _ in 0..100 {
        world.settle();
        if world.is_ready() {
            break;
        }
        world.pods().iter().for_each(|pod| serve_hooks(world, pod));
        world.cluster.wait(60);
    }
    let spec = &world.cluster.json::<Set>("web")["spec"];
    assert!(world.is_ready(), "stuck with {spec:#}: {:#?}", world.status());
    assert_eq!(world.tags(), vec!["9"; spec["replicas"].as_u64().unwrap() as usize]);
    for pod in world.pods() {
        let json = world.cluster.json::<Pod>(&pod.meta.name);
        assert_eq!(json["metadata"]["labels"]["tier"], spec["template"]["metadata"]["labels"]["tier"]);
        assert_eq!(json["spec"]["containers"][0]["args"], spec["template"]["spec"]["containers"][0]["args"]);
        assert!(pod.is_ready() && pod.holds().is_empty() && !pod.meta.labels.has(keys::SPECIFIED_DELETE));
    }
    let plan = world.plan();
    assert!(plan.actions.is_empty() && plan.status.is_none() && plan.waits.is_empty(), "{plan:#?}");
}

#[test]
fn no_history_breaks_a_budget_or_keeps_the_set_from_converging() {
    for seed in 0..HISTORIES {
        // Shown only on failure, where the last line gives the seed to replay.
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let spec = first_spec(&mut rng);
        let mut world = World::new(rng.u32(1..7), spec);
        for _ in 0..STEPS {
            match rng.u8(..10) {
                0 => edit(&mut world, &mut rng),
                1..=4 => faulty_reconcile(&mut world, &mut rng),
                _ => disturb(&mut world, &mut rng, true),
            }
        }
        converges(&mut world);
    }
}

#[test]
fn no_rollout_of_a_set_that_keeps_its_claims_loses_or_leaks_one() {
    for seed in 0..HISTORIES {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut world = World::unsettled(0, json!({}));
        world.spec(first_spec(&mut rng));
        world.spec(json!({
            "replicas": rng.u32(1..5),
            "volumeClaimTemplates": [claim_template()],
            "scaleStrategy": {"disablePVCReuse": false},
        }));
        world.settle();
        let (replicas, before) = (world.pods().len(), claims_in_use(&world));
        for _ in 0..2 * STEPS {
            match rng.u8(..12) {
                0 => edit(&mut world, &mut rng),
                1 => world.container("args", json!([pick(&mut rng, &["a", "b"])])),
                2..=6 => faulty_reconcile(&mut world, &mut rng),
                _ => disturb(&mut world, &mut rng, false),
            }
            // Each of these deletes claims by design.
            world.spec(json!({"replicas": replicas, "updateStrategy": {"type": "InPlaceIfPossible"}}));
        }
        converges(&mut world);
        assert_eq!(claims_in_use(&world), before);
        let mut claims = world.cluster.views::<Pvc>();
        // A surge pod that has failed keeps its claim for as long as it is left to be looked at.
        claims.retain(|claim| claim.meta.controller().is_some_and(|owner| &*owner.kind == "CloneSet"));
        assert_eq!(claims.len(), replicas);
    }
}
