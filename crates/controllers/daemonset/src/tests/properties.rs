//! Promises that hold whatever happens in whatever order.

use fastrand::Rng;
use refit_cache::Pod;
use refit_cache::pod::LifecycleState;
use serde_json::json;

use super::fixture::World;
use crate::Backoff;

const SEEDS: u64 = 100;
const MIN_READY_SECONDS: i64 = 10;

struct Run {
    world: World,
    random: Rng,
    nodes: Vec<String>,
    max_unavailable: usize,
    max_surge: usize,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (nodes, budget) = (random.usize(2..=6), random.usize(1..=2));
        let (policy, max_unavailable, max_surge) =
            [("Standard", budget, 0), ("InPlaceIfPossible", budget, 0), ("Standard", 0, budget)]
                [random.usize(..3)];
        let rolling =
            json!({"rollingUpdateType": policy, "maxUnavailable": max_unavailable, "maxSurge": max_surge});
        let hook = json!({"labelsHandler": {"hold": "true"}, "markPodNotReady": random.bool()});
        let spec = json!({
            "minReadySeconds": if random.bool() { MIN_READY_SECONDS } else { 0 },
            "burstReplicas": if random.bool() { 1 } else { 250 },
            "lifecycle": {"preDelete": (random.u8(..3) == 0).then_some(hook)},
            "template": {"metadata": {"labels": {"hold": "true"}}},
            "updateStrategy": {"rollingUpdate": rolling},
        });
        let (world, nodes) = (World::new(nodes, spec), (0..nodes).map(|at| format!("n{at}")).collect());
        Run { world, random, nodes, max_unavailable, max_surge }
    }

    fn nodes_where(&self, holds: impl Fn(&[&Pod]) -> bool) -> usize {
        let of_node = |node: &&String| {
            let pods = self.world.pods_on(node);
            holds(&pods.iter().map(|pod| &**pod).filter(|pod| pod.is_active()).collect::<Vec<_>>())
        };
        self.nodes.iter().filter(of_node).count()
    }

    /// A pod that was handed to the hook is as good as gone.
    fn nodes_down(&self) -> usize {
        let works = |pod: &&Pod| pod.is_ready() && pod.state != Some(LifecycleState::PreparingDelete);
        self.nodes_where(|pods| !pods.iter().any(works))
    }

    /// Runs one reconcile, of which a manager that dies makes only some writes, in any order.
    fn reconcile(&mut self, seed: u64) {
        let mut plan = self.world.plan();
        let dies = self.random.u8(..4) == 0;
        self.random.shuffle(&mut plan.actions);
        let surging =
            |run: &Run| run.nodes_where(|pods| pods.len() > 1 && pods.iter().any(|pod| pod.is_ready()));
        let (down, surged) = (self.nodes_down(), surging(self));
        for action in &plan.actions {
            self.world.cluster.run(action, if dies { self.random.usize(..3) } else { usize::MAX });
            assert!(self.nodes_down() <= down.max(self.max_unavailable), "seed {seed}: {action:#?}");
        }
        assert!(surging(self) <= surged.max(self.max_surge), "seed {seed}: {}", self.world.tags());
        match dies {
            true => self.world.backoff = Backoff::default(),
            false => self.world.cluster.write_status(&plan),
        }
    }

    fn edit_spec(&mut self) {
        match self.random.u8(..8) {
            0 => self.world.container("args", json!([self.random.u8(..3).to_string()])),
            1 => self.world.strategy(json!({"partition": self.random.usize(..3)})),
            2 => self.world.strategy(json!({"paused": self.random.u8(..3) == 0})),
            _ => self.world.image(["1", "2", "3", "broken", "missing"][self.random.usize(..5)]),
        }
    }

    fn disturb_a_pod(&mut self) {
        let Some(pod) = self.random.choice(self.world.pods()) else { return };
        let name = &pod.meta.name;
        match self.random.u8(..5) {
            0 => self.world.cluster.delete::<Pod>(name),
            1 => self.world.finish(name, "Failed"),
            2 => self.world.finish(name, "Succeeded"),
            _ if pod.is_ready() => self.world.make_unready(name),
            _ => {}
        }
    }

    fn release_hooks(&mut self) {
        for pod in self.world.pods().iter().filter(|pod| pod.state == Some(LifecycleState::PreparingDelete)) {
            self.world.cluster.patch::<Pod>(&pod.meta.name, json!({"metadata": {"labels": {"hold": null}}}));
        }
    }

    fn converge(&mut self, seed: u64) {
        self.world.strategy(json!({"partition": 0, "paused": false}));
        self.world.image("9");
        for _ in 0..200 {
            self.reconcile(seed);
            self.world.cluster.step();
            self.world.cluster.wait(MIN_READY_SECONDS);
            self.release_hooks();
            if self.world.pods().iter().all(|pod| pod.is_ready() && &*pod.spec.containers[0].image == "web:9")
                && self.nodes_down() == 0
            {
                break;
            }
        }
        self.world.cluster.wait(MIN_READY_SECONDS);
        self.world.reconcile();
        assert_eq!(self.world.tags(), vec!["9"; self.nodes.len()].join(" "), "seed {seed}");
        assert_eq!(self.world.condition("Ready").reason, "RolloutComplete", "seed {seed}");
    }
}

#[test]
fn no_series_of_updates_and_crashes_exceeds_the_budgets_and_all_converge() {
    for seed in 0..SEEDS {
        let mut run = Run::new(seed);
        for _ in 0..80 {
            match run.random.u8(..20) {
                0..=2 => run.edit_spec(),
                3 => run.disturb_a_pod(),
                4 => run.release_hooks(),
                5 => run.world.cluster.wait(run.random.i64(1..=MIN_READY_SECONDS)),
                6..=11 => _ = run.world.cluster.step(),
                _ => run.reconcile(seed),
            }
        }
        run.converge(seed);
    }
}
