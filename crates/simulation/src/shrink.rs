//! Makes a failing history as small as it can be.

use crate::{ClusterHistory, run};

/// Removes steps, the standby and companions from a history for as long as it still breaks the same promise.
pub fn shrink(history: &ClusterHistory) -> ClusterHistory {
    let broken = |history: &ClusterHistory| run(history).violation.map(|violation| violation.promise);
    let (mut smallest, promise) = (history.clone(), broken(history));
    while let Some(simpler) =
        simplifications(&smallest).find(|simpler| promise.is_some() && broken(simpler) == promise)
    {
        smallest = simpler;
    }
    smallest
}

fn simplifications(history: &ClusterHistory) -> impl Iterator<Item = ClusterHistory> + use<> {
    let mut simpler = Vec::new();
    let mut try_with = |edit: &dyn Fn(&mut ClusterHistory)| {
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
