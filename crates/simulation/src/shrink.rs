//! Makes a failing history as small as it can be.

use crate::{History, run};

/// A history that breaks the same promise, and from which no step, standby or companion can be taken.
pub fn shrink(history: &History) -> History {
    let broken = |history: &History| run(history).violation.map(|violation| violation.promise);
    let (mut smallest, promise) = (history.clone(), broken(history));
    while let Some(simpler) =
        simplifications(&smallest).find(|simpler| promise.is_some() && broken(simpler) == promise)
    {
        smallest = simpler;
    }
    smallest
}

fn simplifications(history: &History) -> impl Iterator<Item = History> + use<> {
    let mut simpler = Vec::new();
    let mut try_with = |edit: &dyn Fn(&mut History)| {
        simpler.push(history.clone());
        simpler.last_mut().into_iter().for_each(edit);
    };
    for at in (0..history.steps.len()).rev() {
        // The steps that follow keep their times.
        try_with(&|history| {
            let (pause, _) = history.steps.remove(at);
            history.steps.get_mut(at).into_iter().for_each(|(next, _)| *next += pause);
        });
        try_with(&|history| _ = history.steps.remove(at));
    }
    if history.has_standby {
        try_with(&|history| history.has_standby = false);
    }
    for kind in history.companions.keys() {
        try_with(&|history| _ = history.companions.remove(kind));
    }
    simpler.into_iter()
}
