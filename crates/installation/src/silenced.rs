//! The schedules that OpenKruise has stopped running, and that Refit will run again.

use anyhow::Result;
use kube::ResourceExt;
use kube::core::DynamicObject;
use refit_api::advancedcronjob::AdvancedCronJob;
use refit_api::text::listed;
use refit_api::{CustomResourceDefinition as Crd, Kind, Time};
use refit_cron::Schedule;

use crate::cluster::InstalledCluster;

/// OpenKruise starts nothing once more runs than this are due.
const MOST_MISSED: usize = 100;
const NAMED: usize = 50;

/// Returns a warning that names such schedules, if there are any. They are no reason to stop a takeover.
pub async fn find(cluster: &InstalledCluster, crds: &[Crd], now: Time) -> Result<Option<String>> {
    let Some(crd) = crds.iter().find(|crd| crd.spec.names.kind == AdvancedCronJob::KIND) else {
        return Ok(None);
    };
    let name = |object: DynamicObject| {
        is_silenced(&object, now)
            .then(|| format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any()))
    };
    let names = cluster.objects_reduced(crd, name).await?;
    let text = "OpenKruise has stopped running these AdvancedCronJobs, and Refit will run them again unless you pause them";
    Ok((!names.is_empty()).then(|| format!("{text}: {}", listed(names, NAMED))))
}

fn is_silenced(object: &DynamicObject, now: Time) -> bool {
    let spec = &object.data["spec"];
    let schedule = Schedule::parse(spec["schedule"].as_str().unwrap_or_default(), spec["timeZone"].as_str());
    let Some(schedule) = schedule.ok().filter(|_| spec["paused"] != true) else { return false };
    let created = object.creation_timestamp().map(|time| Time::from_seconds(time.0.as_second()));
    let last = object.data["status"]["lastScheduleTime"].as_str().and_then(Time::parse);
    let mut since = last.or(created).unwrap_or(now);
    if let Some(deadline) = spec["startingDeadlineSeconds"].as_i64().filter(|seconds| *seconds > 0) {
        // OpenKruise counts an interval from the start of the deadline, so a longer interval never ends.
        if schedule.interval().is_some_and(|interval| interval > deadline) {
            return true;
        }
        since = since.max(now.plus_seconds(-deadline));
    }
    let due = std::iter::successors(schedule.next(since, since), |time| schedule.next(since, *time));
    due.take_while(|time| *time <= now).nth(MOST_MISSED).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_schedule_is_silenced_by_more_than_100_due_runs() {
        let created = Time::from_seconds(1_800_000_000);
        let check = |mut spec: Value, last: Option<i64>, minutes: i64| {
            refit_api::json::fill(&mut spec, "schedule", "* * * * *");
            let status = json!({"lastScheduleTime": last.map(|minutes| created.plus_seconds(60 * minutes))});
            let object = json!({"metadata": {"creationTimestamp": created}, "spec": spec, "status": status});
            is_silenced(&serde_json::from_value(object).unwrap(), created.plus_seconds(60 * minutes))
        };
        assert_eq!([check(json!({}), None, 100), check(json!({}), None, 101)], [false, true]);
        assert_eq!([check(json!({}), Some(1), 101), check(json!({}), Some(1), 102)], [false, true]);
        let deadline = |seconds: i64| check(json!({"startingDeadlineSeconds": seconds}), None, 500);
        assert_eq!([deadline(6000), deadline(6060)], [false, true]);
        assert!(
            !check(json!({"paused": true}), None, 500) && !check(json!({"schedule": "never"}), None, 500)
        );
        assert!(check(json!({"schedule": "@every 1h", "startingDeadlineSeconds": 60}), None, 5));
    }
}
