//! Judges a revision by its policy's checks. The runtime sends the queries, and this module reads the answers.

mod query;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use refit_api::Time;
use refit_api::rolloutpolicy::Check;
use refit_cache::{Meta, Pod};
use refit_runtime::{CheckQuery, CheckReading, CheckReadings, Plan, ReconcileContext};

use query::QueryNames;
pub use query::QueryTemplate;

/// A query names at most this many new pods, and as many old ones.
const MAX_NAMED_PODS: usize = 200;

/// The rollout that checks are run for.
pub struct CheckedTrial<'a> {
    pub workload: &'a Meta,
    /// The revision's number and the stage. Answers from another round do not count.
    pub round: (i64, u32),
    /// The trial pods, each with the time at which it got the target.
    pub new_pods: Vec<(&'a Pod, Time)>,
    pub old_pods: Vec<&'a Pod>,
    /// Only answers about at least this many trial pods pass the stage.
    pub needed: usize,
    /// The checks are those of a ClusterRolloutPolicy.
    pub is_cluster_policy: bool,
}

/// What the checks say together. The variants are in order of precedence, lowest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChecksVerdict {
    Passed,
    /// Some check has too few answers so far.
    Pending,
    NoData {
        check: String,
        detail: String,
    },
    Failed {
        check: String,
        detail: String,
    },
}

/// Lists the checks' queries in the plan, and judges the answers so far. Every plan of a running rollout must call
/// this, since the answers to a query that a plan leaves out are forgotten.
pub fn judge_checks(
    checks: &[Check],
    trial: &CheckedTrial<'_>,
    reconcile: &ReconcileContext<'_>,
    plan: &mut Plan,
) -> ChecksVerdict {
    checks.iter().map(|check| trial.judge(check, reconcile, plan)).max().unwrap_or(ChecksVerdict::Passed)
}

impl CheckedTrial<'_> {
    fn judge(&self, check: &Check, reconcile: &ReconcileContext<'_>, plan: &mut Plan) -> ChecksVerdict {
        let template = match QueryTemplate::parse(&check.query) {
            Ok(template) => template,
            Err(detail) => return ChecksVerdict::NoData { check: check.name.clone(), detail },
        };
        // A comparison could have no answer in the last stage, and would hold it for ever.
        if template.names_old_pods() && self.old_pods.is_empty() {
            return ChecksVerdict::Passed;
        }
        let mut new_pods = self.new_pods.clone();
        new_pods.retain(|(_, since)| {
            plan.has_passed(since.plus_seconds(check.delay_seconds.into()), reconcile.now)
        });
        if new_pods.is_empty() {
            return ChecksVerdict::Pending;
        }
        // Where not all can be named, the present stage's pods are.
        new_pods.sort_by_key(|&(pod, since)| (Reverse(since), &pod.meta.name));
        let query = CheckQuery {
            // An edit to the check voids its answers.
            id: format!("{:?} {check:?}", self.round),
            text: template.fill(&self.names(new_pods.iter().map(|(pod, _)| *pod))),
            bounds: check.min.unwrap_or(f64::NEG_INFINITY)..=check.max.unwrap_or(f64::INFINITY),
            pods: new_pods.len(),
            is_from_namespace: !self.is_cluster_policy,
        };
        let readings = reconcile.readings.iter().find(|readings| readings.id == query.id);
        plan.queries.push(query);
        self.verdict(check, readings.map_or(&[], |readings| &readings.latest))
    }

    fn names<'p>(&'p self, new_pods: impl Iterator<Item = &'p Pod>) -> QueryNames<'p> {
        let new_pods: Vec<_> = new_pods.take(MAX_NAMED_PODS).collect();
        let old_pods = &self.old_pods[..self.old_pods.len().min(MAX_NAMED_PODS)];
        let names = |pods: &[&'p Pod]| pods.iter().map(|pod| pod.meta.name.as_str()).collect::<BTreeSet<_>>();
        QueryNames {
            // The pods of a SidecarSet may be in several namespaces.
            namespaces: new_pods.iter().chain(old_pods).map(|&pod| &*pod.meta.namespace).collect(),
            workload: &self.workload.name,
            new_pods: names(&new_pods),
            old_pods: names(old_pods),
        }
    }

    fn verdict(&self, check: &Check, latest: &[CheckReading]) -> ChecksVerdict {
        let are_all =
            |is: &dyn Fn(&CheckReading) -> bool| latest.len() == CheckReadings::KEPT && latest.iter().all(is);
        match latest.last() {
            Some(CheckReading::NoData(cause)) => {
                ChecksVerdict::NoData { check: check.name.clone(), detail: cause.clone() }
            }
            Some(&CheckReading::Outside(value)) if are_all(&|it| matches!(it, CheckReading::Outside(_))) => {
                let detail = match (check.min, check.max) {
                    (Some(min), _) if value < min => format!("{value} is below its min of {min}"),
                    (_, max) => format!("{value} is above its max of {}", max.unwrap_or(f64::INFINITY)),
                };
                ChecksVerdict::Failed { check: check.name.clone(), detail }
            }
            _ if are_all(&|it| matches!(it, CheckReading::Within { pods } if *pods >= self.needed)) => {
                ChecksVerdict::Passed
            }
            _ => ChecksVerdict::Pending,
        }
    }
}

#[cfg(test)]
mod tests {
    use CheckReading::{NoData, Outside, Within};
    use refit_cache::View;
    use serde_json::json;

    use super::*;

    fn pod(namespace: &str, name: &str) -> Pod {
        Pod::decode(&json!({"metadata": {"namespace": namespace, "name": name}}).to_string()).unwrap()
    }

    fn check(query: &str) -> Check {
        Check {
            name: "errors".into(),
            query: query.into(),
            min: Some(0.0),
            max: Some(0.5),
            delay_seconds: 60,
        }
    }

    /// A stage that needs two pods, which got the target at the seconds 0 and 30.
    fn trial(pods: &[Pod]) -> CheckedTrial<'_> {
        CheckedTrial {
            workload: &pods[0].meta,
            round: (2, 1),
            new_pods: vec![(&pods[0], Time::from_seconds(0)), (&pods[1], Time::from_seconds(30))],
            old_pods: pods[2..].iter().collect(),
            needed: 2,
            is_cluster_policy: false,
        }
    }

    fn judged(
        check: &Check,
        trial: &CheckedTrial<'_>,
        second: i64,
        readings: &[CheckReadings],
    ) -> (ChecksVerdict, Plan) {
        let reconcile =
            ReconcileContext { now: Time::from_seconds(second), readings, ..ReconcileContext::default() };
        let mut plan = Plan::default();
        (judge_checks(std::slice::from_ref(check), trial, &reconcile, &mut plan), plan)
    }

    #[test]
    fn a_query_names_only_the_pods_that_have_had_the_target_for_the_delay() {
        let pods = [pod("shop", "a"), pod("shop", "b"), pod("blog", "c")];
        let (check, trial) = (check("f($namespace,$newPods,$oldPods)"), trial(&pods));
        let (verdict, plan) = judged(&check, &trial, 59, &[]);
        assert_eq!(
            (verdict, plan.queries.len(), plan.look_again),
            (ChecksVerdict::Pending, 0, Some(Time::from_seconds(60)))
        );
        assert_eq!(judged(&check, &trial, 60, &[]).1.queries[0].text, r#"f("blog|shop","a","c")"#);
        let query = judged(&check, &trial, 90, &[]).1.queries.remove(0);
        assert_eq!(
            (&*query.text, query.pods, query.is_from_namespace),
            (r#"f("blog|shop","a|b","c")"#, 2, true)
        );
    }

    #[test]
    fn only_three_answers_in_a_row_decide() {
        let pods = [pod("shop", "a"), pod("shop", "b")];
        let (check, mut trial) = (check("up"), trial(&pods));
        let id = judged(&check, &trial, 90, &[]).1.queries.remove(0).id;
        let readings = |latest: &[CheckReading]| [CheckReadings { id: id.clone(), latest: latest.to_vec() }];
        let failed = |detail: &str| ChecksVerdict::Failed { check: "errors".into(), detail: detail.into() };
        let (good, silent) = (|| Within { pods: 2 }, || NoData("HTTP 503".into()));
        for (latest, expected) in [
            (vec![good(), good(), good()], ChecksVerdict::Passed),
            (vec![good(), good()], ChecksVerdict::Pending),
            (vec![Within { pods: 1 }, good(), good()], ChecksVerdict::Pending),
            (vec![silent(), good(), good()], ChecksVerdict::Pending),
            (vec![Outside(1.0), Outside(2.0), Outside(3.0)], failed("3 is above its max of 0.5")),
            (vec![Outside(1.0), Outside(2.0), Outside(-1.0)], failed("-1 is below its min of 0")),
            (vec![Outside(1.0), Outside(2.0)], ChecksVerdict::Pending),
            (vec![Outside(1.0), silent(), Outside(1.0)], ChecksVerdict::Pending),
            (
                vec![good(), good(), silent()],
                ChecksVerdict::NoData { check: "errors".into(), detail: "HTTP 503".into() },
            ),
        ] {
            assert_eq!(judged(&check, &trial, 90, &readings(&latest)).0, expected, "{latest:?}");
        }
        let passed = readings(&[good(), good(), good()]);
        assert_eq!(
            judged(&Check { max: Some(0.1), ..check.clone() }, &trial, 90, &passed).0,
            ChecksVerdict::Pending
        );
        trial.round.1 += 1;
        assert_eq!(judged(&check, &trial, 90, &passed).0, ChecksVerdict::Pending);
    }

    #[test]
    fn a_comparison_ends_with_the_last_old_pod() {
        let pods = [pod("shop", "a"), pod("shop", "b")];
        let (verdict, plan) = judged(&check("f($newPods) / f($oldPods)"), &trial(&pods), 90, &[]);
        assert_eq!((verdict, plan.queries), (ChecksVerdict::Passed, vec![]));
    }

    #[test]
    fn of_many_pods_the_latest_are_named() {
        let pods: Vec<_> = (0..300).map(|at| pod("shop", &format!("p{at:03}"))).collect();
        let new_pods = pods.iter().zip(0..).map(|(pod, second)| (pod, Time::from_seconds(second))).collect();
        let query = judged(&check("$newPods"), &CheckedTrial { new_pods, ..trial(&pods) }, 900, &[])
            .1
            .queries
            .remove(0);
        assert_eq!((query.pods, query.text.split('|').count(), &query.text[..5]), (300, 200, "\"p100"));
    }
}
