//! The paths that OpenKruise's configurations call. They stay in force during a takeover.

use std::sync::Arc;

use refit_api::Findings;
use refit_cache::Resource;

use crate::kind::paths_of;
use crate::registry::Handler;
use crate::{Request, Verdict, Webhooks};

const MUTATE: &str = "/mutate-pod";
const VALIDATE: &str = "/validate-pod";

impl Webhooks {
    /// Answers the paths of pods and of `kinds` that no feature has mounted. OpenKruise's entries fail closed and do
    /// not follow the gates, so the objects of a kind that is turned off could otherwise not be written at all.
    pub fn answer_inherited_paths(&mut self, kinds: impl IntoIterator<Item = Resource>) {
        add_pod_paths(self);
        let paths =
            kinds.into_iter().flat_map(|kind| ["mutate", "validate"].map(|verb| paths_of(kind, verb)));
        let unanswered: Vec<_> = paths.flatten().filter(|path| !self.answers(path)).collect();
        self.mount(unanswered, |_| std::future::ready(Ok(Verdict::Allow)));
    }

    /// Returns whether a handler is mounted at this path.
    pub fn answers(&self, path: &str) -> bool {
        self.handlers.contains_key(path)
    }
}

/// Answers each path for pods that has no handler of its own with all the handlers whose paths extend it.
fn add_pod_paths(webhooks: &mut Webhooks) {
    for path in [MUTATE, VALIDATE] {
        if webhooks.answers(path) {
            continue;
        }
        let prefix = format!("{path}-");
        let mut parts: Vec<_> = webhooks.handlers.iter().filter(|(it, _)| it.starts_with(&prefix)).collect();
        parts.sort_by_key(|(path, _)| (webhooks.call_order.of_path(path), *path));
        let handlers: Arc<[Handler]> = parts.into_iter().map(|(_, handler)| handler.clone()).collect();
        webhooks.mount([path], move |request| in_turn(handlers.clone(), request));
    }
}

/// Each handler sees what those before it changed. The first refusal is the answer.
async fn in_turn(handlers: Arc<[Handler]>, mut request: Arc<Request>) -> anyhow::Result<Verdict> {
    for handler in handlers.iter() {
        match handler(request.clone()).await? {
            Verdict::Allow => {}
            Verdict::Judged(Findings { errors, .. }) if errors.is_empty() => {}
            Verdict::Mutate(object) | Verdict::MutateAndWarn(object, _) => {
                Arc::make_mut(&mut request).object = object;
            }
            refusal => return Ok(refusal),
        }
    }
    Ok(Verdict::Mutate(request.object.clone()))
}

#[cfg(test)]
mod tests {
    use refit_api::Gates;
    use serde_json::json;

    use super::*;
    use crate::pods::{PodHook, PodOperation};

    #[tokio::test]
    async fn a_pod_sent_by_openkruises_entry_passes_through_every_rule_in_order() {
        let mut webhooks = Webhooks::new(Gates::default());
        for (rule, order) in [("budget", 0), ("launch", 2), ("sidecarset", 1), ("workloadspread", 0)] {
            let hook = PodHook::new(rule, &format!("{MUTATE}-{rule}"), PodOperation::Create);
            webhooks.call_order.add(&hook.with_order(order));
            webhooks.mount([format!("{MUTATE}-{rule}")], move |request| async move {
                let mut pod = request.object.clone();
                pod[rule] = pod.as_object().unwrap().len().into();
                Ok(Verdict::Mutate(pod))
            });
        }
        add_pod_paths(&mut webhooks);
        let request =
            json!({"uid": "u", "kind": {"group": "", "kind": "Pod"}, "operation": "CREATE", "object": {}});
        let verdict = webhooks.handlers[MUTATE](Arc::new(serde_json::from_value(request).unwrap())).await;
        let turns = json!({"budget": 0, "workloadspread": 1, "sidecarset": 2, "launch": 3});
        assert_eq!(verdict.unwrap(), Verdict::Mutate(turns));
    }
}
