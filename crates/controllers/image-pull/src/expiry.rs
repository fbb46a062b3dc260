//! Deleting a job some time after it has ended.

use refit_api::Time;
use refit_api::images::Completion;
use refit_cache::View;
use refit_runtime::{Action, Intent, Plan, Target, Write};

pub(crate) fn plan(job: &impl View, completion: Completion, completed: Time, now: Time, plan: &mut Plan) {
    let Completion::Always { ttl_seconds: Some(ttl), .. } = completion else { return };
    let due = completed.plus_seconds(ttl.into());
    if due > now {
        plan.look_again_at(due);
    } else if !job.meta().terminating {
        let delete = Write::delete(Target::unchanged(job));
        plan.actions.push(Action::new(Intent::Delete, &job.meta().name, vec![delete]));
    }
}
