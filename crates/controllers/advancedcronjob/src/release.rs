//! During an uninstall, frees the children that a manager did not live to record.

use anyhow::Result;
use futures::future::BoxFuture;
use refit_api::advancedcronjob::ChildKind;
use refit_feature::{Release, Uninstall};
use refit_runtime::Context;

use crate::{child, hold};

pub(crate) struct ReleaseRuns;

impl Release for ReleaseRuns {
    fn end_work<'a>(&'a self, uninstall: &'a Uninstall) -> BoxFuture<'a, Vec<String>> {
        Box::pin(async {
            let outcome = release_all(&uninstall.context).await;
            Vec::from_iter(outcome.err().map(|error| format!("the run of an AdvancedCronJob: {error:#}")))
        })
    }
}

async fn release_all(context: &Context) -> Result<()> {
    for resource in ChildKind::ALL.map(child::resource) {
        let held = hold::list_held(&context.client, resource).await?;
        for action in held.iter().filter_map(hold::release) {
            context.apply(&action.writes).await?;
        }
    }
    Ok(())
}
