//! Seeded fuzzing of the parsers that Refit has of its own. `REFIT_FUZZ_ROUNDS` multiplies the number of cases.

mod generate;
mod kinds;
mod parsers;
mod pods;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

/// Runs `check` on what `generate` makes of each seed, and shows the input that fails.
fn fuzz<T: std::fmt::Display>(cases: u64, generate: impl Fn(&mut Rng) -> T, check: impl Fn(&T)) {
    let rounds = std::env::var("REFIT_FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().expect("a number"));
    for seed in 0..cases * rounds {
        let input = generate(&mut Rng::with_seed(Rng::with_seed(seed).u64(..)));
        assert!(catch_unwind(AssertUnwindSafe(|| check(&input))).is_ok(), "seed {seed} gave: {input}");
    }
}
