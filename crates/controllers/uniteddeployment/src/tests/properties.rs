//! Seeded specs, and seeded histories of edits, lost writes and full subsets.

use fastrand::Rng;
use refit_api::MAX_REPLICAS;
use refit_api::uniteddeployment::{WorkloadKind, share};
use refit_runtime::Intent;
use serde_json::{Value, json};

use super::adaptive::adaptive;
use super::allocation::spec;
use super::fixture::{World, united};
use crate::allocation::{ObservedSubset, allocate};

fn amount(rng: &mut Rng) -> Value {
    match rng.u8(..3) {
        0 => Value::Null,
        1 => rng.u32(..5).into(),
        _ => format!("{}%", rng.u32(..=100)).into(),
    }
}

/// With bounds, the last subset has no maximum.
fn subsets(rng: &mut Rng, has_bounds: bool) -> Value {
    let mut names = ["a", "b", "c", "d"];
    rng.shuffle(&mut names);
    let last = rng.usize(..names.len());
    let subset = |at: usize| match has_bounds {
        true => {
            json!({"name": names[at], "minReplicas": amount(rng), "maxReplicas": (at < last).then(|| amount(rng))})
        }
        false => json!({"name": names[at], "replicas": amount(rng)}),
    };
    (0..=last).map(subset).collect()
}

fn strategy(rng: &mut Rng) -> (Value, bool) {
    match rng.u8(..4) {
        0 => (adaptive(rng.bool()), true),
        choice => (json!({}), choice == 1),
    }
}

#[test]
fn every_total_is_distributed_within_the_maximums_and_stays_where_it_is() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let (strategy, has_bounds) = strategy(rng);
        let total = if rng.u8(..10) == 0 { rng.u32(..=MAX_REPLICAS) } else { rng.u32(..20) };
        let spec = spec(total, &subsets(rng, has_bounds), strategy);
        let reserves = spec.adaptive.is_some_and(|adaptive| adaptive.reserves_pods);
        let observed = |_| {
            let size = rng.u32(..10);
            let reserved = if reserves { rng.u32(..=size) } else { 0 };
            ObservedSubset {
                size,
                ready: rng.u32(..=size),
                reserved,
                serving: size - reserved,
                is_unschedulable: rng.bool(),
            }
        };
        let mut observations: Vec<_> = (0..spec.subsets.len()).map(observed).collect();
        let replicas = allocate(&spec, &observations).replicas;

        let sum: u32 = replicas.iter().sum();
        assert!(if reserves { sum >= total } else { sum == total }, "seed {seed}: {replicas:?} of {total}");
        for ((subset, observed), given) in spec.subsets.iter().zip(&mut observations).zip(&replicas) {
            assert!(*given <= subset.max_replicas.map_or(total, |max| share(max, total)), "seed {seed}");
            observed.size = *given;
        }
        assert_eq!(allocate(&spec, &observations).replicas, replicas, "seed {seed}");
    }
}

fn edit(world: &mut World, rng: &mut Rng, has_bounds: bool) {
    match rng.u8(..8) {
        0 | 1 => world.image(["1", "2", "broken"][rng.usize(..3)]),
        2 => world.spec(json!({"replicas": rng.u32(..7)})),
        3 | 4 => world.subsets(subsets(rng, has_bounds)),
        5 => world.change_kind(WorkloadKind::ALL[rng.usize(..4)]),
        6 => world.template(json!({"minReadySeconds": rng.u32(..3)})),
        _ => _ = world.room.insert(["a", "b"][rng.usize(..2)], rng.usize(..3)),
    }
}

/// Makes some of a plan's writes, as a manager that dies would, and checks each deletion of a workload.
fn partial_reconcile(world: &mut World, rng: &mut Rng, seed: u64) {
    let plan = world.plan();
    let total = world.united().spec.as_ref().unwrap().replicas;
    for action in plan.actions.iter().filter(|_| rng.u8(..4) > 0) {
        let ready = world.ready();
        world.cluster.run(action, usize::MAX);
        world.cluster.collect_garbage();
        assert!(world.ready() >= ready.min(total), "seed {seed}: {} took capacity away", action.subject);
        assert!(action.intent == Intent::Delete || world.ready() == ready, "seed {seed}: {action:?}");
    }
    if rng.u8(..4) > 0 {
        world.cluster.write_status(&plan);
    }
}

#[test]
fn any_history_keeps_its_capacity_and_ends_with_the_declared_pods() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let (strategy, has_bounds) =
            if seed % 3 == 0 { (adaptive(seed % 2 == 0), true) } else { strategy(rng) };
        let mut world =
            World::of(united(WorkloadKind::ALL[rng.usize(..4)], 5, subsets(rng, has_bounds), strategy));
        world.settle();
        for _ in 0..60 {
            match rng.u8(..10) {
                0 => edit(&mut world, rng, has_bounds),
                1 => world.cluster.wait(rng.i64(0..200)),
                2..=5 => partial_reconcile(&mut world, rng, seed),
                _ => _ = world.step(),
            }
        }
        world.room.clear();
        world.image("last");
        (0..4).for_each(|_| world.settle_after(300));

        let (spec, status) = (world.united().spec.clone().unwrap(), world.status());
        assert_eq!(world.condition("Ready").reason, "RolloutComplete", "seed {seed}: {status:#?}");
        assert_eq!(world.workloads().len(), spec.subsets.len(), "seed {seed}");
        assert_eq!(
            [world.pods().len() as u32, status.updated_ready_replicas],
            [spec.replicas; 2],
            "seed {seed}"
        );
        assert_eq!(world.plan().look_again, None, "seed {seed}");
    }
}
