//! The checks on an AdvancedCronJob that need the zone database or the cluster.

use anyhow::Result;
use refit_api::advancedcronjob::{AdvancedCronJob, ChildKind, child_name, stored};
use refit_api::{FieldError, Findings, Kind, names};
use refit_cron::Schedule;
use refit_runtime::{Context, now};
use refit_webhook::{Access, Author, Checks, Request, Webhooks, check_object, check_templates};
use serde_json::json;

use crate::child;

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    webhooks.add_kind::<AdvancedCronJob>(CronChecks { context: context.clone() });
}

struct CronChecks {
    context: Context,
}

impl Checks for CronChecks {
    async fn validate(&self, request: &Request) -> Result<Findings> {
        let resolve = |object| AdvancedCronJob::resolve(&stored(object)).ok();
        // A spec that cannot be read runs nothing, and the edit that repairs it is checked in full.
        let Some(new) = resolve(&request.object) else { return Ok(Findings::default()) };
        let old = request.old_object.as_ref().and_then(resolve);
        let mut findings = Findings::default();
        if old
            .as_ref()
            .is_some_and(|old| *old == new || AdvancedCronJob { paused: true, ..old.clone() } == new)
        {
            return Ok(findings);
        }
        if old.as_ref().is_none_or(|old| (&old.schedule, &old.time_zone) != (&new.schedule, &new.time_zone)) {
            findings.errors.extend(Schedule::parse(&new.schedule, new.time_zone.as_deref()).err());
        }
        let (path, resource) = (new.child_kind.path(), child::resource(new.child_kind));
        let namespace = Some(request.namespace.as_str());
        let create = Access { verb: "create", group: resource.group, resource: resource.plural, namespace };
        let mut more = Author::of(&self.context.client, request).require(&path, &[create]).await?;
        if more.errors.is_empty() && old.is_none_or(|old| old.child != new.child) {
            more = self.check_child(&new, request).await?;
        }
        findings.errors.extend(more.errors);
        findings.warnings.extend(more.warnings);
        Ok(findings)
    }
}

impl CronChecks {
    async fn check_child(&self, cron_job: &AdvancedCronJob, request: &Request) -> Result<Findings> {
        let (kind, client, mut findings) = (cron_job.child_kind, &self.context.client, Findings::default());
        let (path, mut child) = (kind.path(), cron_job.child.to_value());
        if let Some(why) = child::why_unserved(kind, &self.context.cache) {
            findings.error(path, why);
            return Ok(findings);
        }
        findings = check_templates(client, &self.context.settings.namespace, &child["spec"]).await?;
        if kind == ChildKind::Job && findings.errors.iter().all(FieldError::is_unknown_field) {
            // The name matters, since an indexed Job's host names begin with it.
            let parent = request.object["metadata"]["name"].as_str().unwrap_or_default();
            let name = child_name(parent, now());
            // The kind's own rules have reported a name that no child can have.
            child["metadata"]["name"] =
                json!(if names::is_dns_label(&name) { &name } else { "refit-dry-run" });
            findings = check_object(client, child::resource(kind), &request.namespace, child).await?;
        }
        findings.errors.iter_mut().for_each(|error| error.path = format!("{path}.{}", error.path));
        findings.warnings.iter_mut().for_each(|warning| *warning = format!("{path}.{warning}"));
        Ok(findings)
    }
}
