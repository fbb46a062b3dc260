//! Works out the resources that a pod takes from its node, as the scheduler does.

use std::collections::BTreeMap;

use refit_api::Quantity;
use refit_api::json::items;
use refit_cache::{Node, Text};
use serde_json::Value;

type Amounts = BTreeMap<String, Quantity>;

/// The resources that a node must have for one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand(Vec<(Text, Quantity)>);

impl Demand {
    /// Reads the `spec` of a pod or template. A quantity that cannot be read counts as absent.
    pub fn of(pod_spec: &Value) -> Self {
        // An init container runs beside the native sidecars that are listed before it.
        let (mut running, mut peak) = (Amounts::new(), Amounts::new());
        for init in items(&pod_spec["initContainers"]) {
            let together = sum(running.clone(), requests(init));
            if init["restartPolicy"] == "Always" {
                running = together;
            } else {
                peak = larger(peak, together);
            }
        }
        let running = items(&pod_spec["containers"]).iter().map(requests).fold(running, sum);
        let mut total = larger(running, peak);
        // The pod's own limit stands for a request only where no container has one.
        for (name, limit) in amounts(&pod_spec["resources"]["limits"]) {
            total.entry(name).or_insert(limit);
        }
        total.extend(amounts(&pod_spec["resources"]["requests"]));
        let total = sum(total, amounts(&pod_spec["overhead"]));
        let wanted = total.into_iter().filter(|(_, amount)| !amount.is_zero());
        Demand(wanted.map(|(name, amount)| (Text::from(name.as_str()), amount)).collect())
    }

    /// Returns a resource of which the node has too little, even if it runs no other pod.
    pub fn lacking_on(&self, node: &Node) -> Option<&Text> {
        let has =
            |name: &Text, amount| node.allocatable.iter().any(|(own, has)| own == name && *has >= amount);
        self.0.iter().find(|(name, amount)| !has(name, *amount)).map(|(name, _)| name)
    }
}

fn amounts(map: &Value) -> Amounts {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(name, amount)| Some((name.clone(), Quantity::from_json(amount)?))).collect()
}

/// The API server fills in a missing request from the limit.
fn requests(container: &Value) -> Amounts {
    let mut requests = amounts(&container["resources"]["limits"]);
    requests.extend(amounts(&container["resources"]["requests"]));
    requests
}

fn sum(one: Amounts, other: Amounts) -> Amounts {
    combine(one, other, Quantity::saturating_add)
}

fn larger(one: Amounts, other: Amounts) -> Amounts {
    combine(one, other, Quantity::max)
}

fn combine(mut one: Amounts, other: Amounts, with: fn(Quantity, Quantity) -> Quantity) -> Amounts {
    for (name, amount) in other {
        let entry = one.entry(name).or_default();
        *entry = with(*entry, amount);
    }
    one
}

#[cfg(test)]
mod tests {
    use refit_cache::View;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_needs_what_the_scheduler_would_count() {
        let allocatable = json!({"cpu": "2", "memory": "1Gi", "hugepages-2Mi": "0"});
        let node = json!({"metadata": {"name": "n1"}, "status": {"allocatable": allocatable}});
        let node = Node::decode(&node.to_string()).unwrap();
        let cpu = |amount: &str| json!({"resources": {"requests": {"cpu": amount}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 1}}});
        for (spec, lacking) in [
            (json!({"containers": [cpu("1"), cpu("1000m"), {}]}), ""),
            (json!({"containers": [cpu("1"), cpu("1001m")]}), "cpu"),
            (json!({"containers": [cpu("2")], "overhead": {"cpu": "1m"}}), "cpu"),
            (json!({"containers": [cpu("2")], "initContainers": [cpu("2"), cpu("2")]}), ""),
            (json!({"containers": [cpu("1")], "initContainers": [cpu("2"), sidecar]}), ""),
            (json!({"containers": [cpu("1")], "initContainers": [sidecar, cpu("2")]}), "cpu"),
            (json!({"containers": [cpu("2")], "initContainers": [sidecar]}), "cpu"),
            (json!({"containers": [cpu("1")], "resources": {"limits": {"cpu": 3}}}), ""),
            (json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": 3}}}), "cpu"),
            (json!({"containers": [{"resources": {"limits": {"memory": "2Gi"}}}]}), "memory"),
            (json!({"containers": [{"resources": {"limits": {"example.com/gpu": 0}}}]}), ""),
            (json!({"containers": [{"resources": {"limits": {"example.com/gpu": 1}}}]}), "example.com/gpu"),
        ] {
            assert_eq!(Demand::of(&spec).lacking_on(&node).map_or("", |name| name), lacking, "{spec}");
        }
    }
}
