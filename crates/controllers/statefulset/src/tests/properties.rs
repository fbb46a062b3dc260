//! Seeded sequences of edits, pod failures and managers that die at any write.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use refit_api::Gate;
use refit_api::statefulset::{Retention, Wanted};
use refit_cache::pod::LifecycleState;
use refit_cache::{Name, Pod, Pvc, Uid};

use super::fixture::*;
use super::hooks::{HELD, hook};
use crate::names;

const STEPS: usize = 120;

struct Run {
    world: World,
    random: Rng,
    /// Every claim that exists and is not terminating.
    claims: BTreeMap<Name, Uid>,
    /// Ordinals whose pod ended while scaled away under `whenScaled: Delete`, and that no manager has been able
    /// to take back since. Only their claims may go.
    scaled_away: BTreeSet<u32>,
    claims_deleted: usize,
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let management = pick(&mut random, &[ORDERED, ""]);
        let hook = hook(pick(&mut random, &["preDelete", "inPlaceUpdate", "preNormal"]));
        let policy = retention(pick(&mut random, &["Retain", "Delete"]), "Delete");
        let mut world = World::new(4, &[DATA, HELD, management, &hook, &policy]);
        world.enable(Gate::StatefulSetStartOrdinal);
        Run { world, random, claims: BTreeMap::new(), scaled_away: BTreeSet::new(), claims_deleted: 0 }
    }

    fn wanted(&self) -> Wanted {
        self.world.set().spec.as_ref().unwrap().wanted(&self.world.gates)
    }

    fn policy(&self) -> Retention {
        self.world.set().spec.as_ref().unwrap().retention
    }

    fn edit(&mut self) {
        let random = &mut self.random;
        let fields = match random.u32(..12) {
            0..=3 => format!("replicas: {}", random.u32(..6)),
            4 => format!("reserveOrdinals: [{}], ordinals: {{start: {}}}", random.u32(..7), random.u32(..2)),
            5 => retention(pick(random, &["Retain", "Delete"]), pick(random, &["Retain", "Delete"])),
            6 => rolling(&format!("maxUnavailable: {}, partition: {}", random.u32(1..3), random.u32(..3))),
            7 => rolling(pick(random, &["podUpdatePolicy: ReCreate", "podUpdatePolicy: InPlaceIfPossible"])),
            8 => rolling(pick(random, &["paused: true", "paused: false", "unorderedUpdate: {}"])),
            9 => pick(random, &[ORDERED, "podManagementPolicy: Parallel", DATA, "volumeClaimTemplates: []"])
                .into(),
            _ => return self.world.image(pick(random, &["1", "2", "3", "broken"])),
        };
        self.world.spec(&fields);
    }

    fn disturb_a_pod(&mut self) {
        let Some(ordinal) = self.random.choice(self.world.ordinals()) else { return };
        match self.random.u32(..8) {
            0 => self.world.cluster.delete::<Pod>(&name(ordinal)),
            1 => self.world.lose(ordinal),
            2 => self.world.fail_pod(ordinal),
            3 => self.world.mark(ordinal),
            4 => self.world.probe(ordinal, false),
            _ => self.answer_hooks(),
        }
    }

    /// What the user's own controller does.
    fn answer_hooks(&mut self) {
        for pod in self.world.cluster.views::<Pod>() {
            let lets_go =
                matches!(pod.state, Some(LifecycleState::PreparingDelete | LifecycleState::PreparingUpdate));
            if pod.state != Some(LifecycleState::Updating) {
                self.world.label(
                    names::pod_ordinal("web", &pod.meta.name).unwrap(),
                    "hold",
                    (!lets_go).then_some("yes"),
                );
            }
        }
    }

    fn serving(&self) -> usize {
        let is_serving =
            |pod: &Pod| pod.is_ready() && pod.update.is_none() && pod.state == Some(LifecycleState::Normal);
        let wanted = self.wanted();
        let ordinals = self.world.ordinals().into_iter().filter(|ordinal| wanted.contains(*ordinal));
        ordinals.filter(|ordinal| is_serving(&self.world.pod(*ordinal))).count()
    }

    /// Runs one reconcile. A dying manager makes only some of its writes.
    fn reconcile(&mut self, dies: bool) {
        let spec = self.world.set().spec.clone().unwrap();
        let floor = self.serving().min(spec.replicas.saturating_sub(spec.update_budget()) as usize);
        let mut plan = self.world.plan();
        self.random.shuffle(&mut plan.actions);
        for action in &plan.actions {
            self.world.cluster.run(action, if dies { self.random.usize(..3) } else { usize::MAX });
        }
        if !dies || self.random.bool() {
            self.world.cluster.write_status(&plan);
        }
        assert!(self.serving() >= floor, "the budget is exceeded: {plan:#?}");
        if !dies {
            let (wanted, cluster) = (self.wanted(), &self.world.cluster);
            let is_kept = |ordinal| wanted.contains(ordinal) || !spec.retention.delete_when_scaled;
            self.scaled_away.retain(|&at| {
                !(is_kept(at) && cluster.view::<Pod>(&name(at)).is_some_and(|pod| !pod.claims.is_empty()))
            });
        }
        // The controller is the only one who can carry out a scale-down.
        let (wanted, active) = (self.wanted(), self.world.ordinals());
        if spec.retention.delete_when_scaled {
            let ended = (0..10).filter(|at| !wanted.contains(*at) && !active.contains(at));
            self.scaled_away.extend(ended);
        }
    }

    fn check_claims(&mut self) {
        let claims = self.world.cluster.views::<Pvc>();
        let live = claims.iter().filter(|claim| !claim.meta.terminating);
        let live: BTreeMap<_, _> =
            live.map(|claim| (claim.meta.name.clone(), claim.meta.uid.clone())).collect();
        for (name, _) in self.claims.iter().filter(|(name, uid)| live.get(*name) != Some(uid)) {
            let (_, ordinal) = names::split_ordinal(name).unwrap();
            assert!(self.scaled_away.contains(&ordinal), "{name} was deleted against the policy");
            self.claims_deleted += 1;
        }
        self.claims = live;
        let mut in_use = self.world.ordinals();
        in_use.retain(|ordinal| !self.world.pod(*ordinal).claims.is_empty());
        self.scaled_away.retain(|ordinal| !in_use.contains(ordinal));
    }

    fn step(&mut self) {
        match self.random.u32(..20) {
            0..=3 => self.edit(),
            4..=6 => self.disturb_a_pod(),
            7..=10 => self.reconcile(true),
            11..=14 => self.reconcile(false),
            15 | 16 => _ = self.world.cluster.step_pod(&name(self.random.u32(..7))),
            _ => _ = self.world.cluster.step(),
        }
        self.check_claims();
    }

    /// With a good template and hooks that answer, no pod needs a hand.
    fn converge(&mut self) {
        self.world.spec(&rolling("paused: false, partition: 0"));
        self.world.image("good");
        let is_done = |run: &Self| run.world.is_ready() && run.world.plan().status.is_none();
        for _ in 0..300 {
            self.answer_hooks();
            self.reconcile(false);
            self.world.cluster.step();
            self.check_claims();
            if is_done(self) {
                break;
            }
        }
        assert!(is_done(self), "it does not converge: {:#?}", self.world.plan());
        assert_eq!(self.world.ordinals(), Vec::from_iter(self.wanted().iter()));
        assert!(self.world.tags().split_whitespace().all(|tag| tag == "good"));
    }

    fn delete_the_set(&mut self) {
        let keeps_claims = !self.policy().delete_when_deleted;
        let has_template = !self.world.set().spec.as_ref().unwrap().claim_templates.is_empty();
        self.world.settle();
        self.check_claims();
        self.world.cluster.delete::<Set>("web");
        while self.world.cluster.step() {}
        let left = self.world.cluster.views::<Pvc>().len();
        if keeps_claims || has_template {
            assert_eq!(left, if keeps_claims { self.claims.len() } else { 0 });
        }
    }
}

/// `REFIT_SEEDS` sets how many sequences are tried.
#[test]
fn no_sequence_loses_a_kept_claim_or_exceeds_the_budget_and_each_converges() {
    let seeds = std::env::var("REFIT_SEEDS").ok().and_then(|count| count.parse().ok()).unwrap_or(100);
    let mut claims_deleted = 0;
    for seed in 0..seeds {
        let outcome = std::panic::catch_unwind(|| {
            let mut run = Run::new(seed);
            (0..STEPS).for_each(|_| run.step());
            run.converge();
            run.delete_the_set();
            run.claims_deleted
        });
        claims_deleted += outcome.unwrap_or_else(|_| panic!("seed {seed} fails"));
    }
    assert!(claims_deleted > 0, "no sequence scaled a claim away");
}
