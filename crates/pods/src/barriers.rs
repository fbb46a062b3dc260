//! Starts a pod's containers in order. Each container gets a variable from a ConfigMap key, and cannot start until
//! that key exists.

use refit_api::json::items;
use refit_api::{FieldError, keys};
use serde_json::{Value, json};

const LONGEST_NAME: usize = 253;

/// The ConfigMap that holds back the containers of this pod.
pub fn config_map_name(pod: &str) -> String {
    format!("{pod}-barrier")
}

/// The key that lets the containers of this priority start.
pub fn key(priority: i32) -> String {
    format!("p_{priority}")
}

/// The priority of each container, or `None` if the pod asks for no order.
pub fn priorities(pod: &Value) -> Result<Option<Vec<i32>>, FieldError> {
    let Some(containers @ [_, _, ..]) = pod["spec"]["containers"].as_array().map(Vec::as_slice) else {
        return Ok(None);
    };
    if pod["metadata"]["annotations"][keys::LAUNCH_PRIORITY] == "Ordered" {
        return Ok(Some((0..).zip(containers).map(|(position, _): (i32, _)| -position).collect()));
    }
    let asked: Vec<_> = containers.iter().enumerate().map(asked_priority).collect::<Result<_, _>>()?;
    Ok(asked.iter().any(|priority| *priority != asked[0]).then_some(asked))
}

fn asked_priority((position, container): (usize, &Value)) -> Result<i32, FieldError> {
    let mut variables = items(&container["env"]).iter().enumerate();
    let Some((at, variable)) = variables.rfind(|(_, variable)| variable["name"] == keys::PRIORITY_ENV) else {
        return Ok(0);
    };
    variable["value"].as_str().and_then(|text| text.parse().ok()).ok_or_else(|| {
        let path = format!("spec.containers[{position}].env[{at}].value");
        FieldError::new(path, format_args!("{} must be a 32-bit integer", keys::PRIORITY_ENV))
    })
}

/// Adds the barriers to a pod that asks for an order. Barriers that were copied from another pod are replaced.
pub fn add(pod: &mut Value, name: &str) -> Result<(), FieldError> {
    let Some(priorities) = priorities(pod)? else { return Ok(()) };
    let config_map = config_map_name(name);
    if config_map.len() > LONGEST_NAME {
        return Err(FieldError::new("metadata.name", "is too long for a pod with a launch priority"));
    }
    if let Some(Value::Object(annotations)) = pod.pointer_mut("/metadata/annotations") {
        annotations.remove(keys::LAUNCH_COMPLETED);
    }
    let containers = pod["spec"]["containers"].as_array_mut().into_iter().flatten();
    for (container, priority) in containers.zip(priorities).filter(|(container, _)| container.is_object()) {
        let mut variables = items(&container["env"]).to_vec();
        variables.retain(|variable| variable["name"] != keys::BARRIER_ENV);
        let source = json!({"configMapKeyRef": {"name": config_map, "key": key(priority)}});
        variables.push(json!({"name": keys::BARRIER_ENV, "valueFrom": source}));
        container["env"] = variables.into();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(priorities: &[Option<&str>]) -> Value {
        let env = |priority: &Option<&str>| {
            priority.map(|value| [json!({"name": keys::PRIORITY_ENV, "value": value})])
        };
        json!({"spec": {"containers": priorities.iter().map(|it| json!({"env": env(it)})).collect::<Value>()}})
    }

    #[test]
    fn only_differing_priorities_make_an_order() {
        assert_eq!(priorities(&pod(&[None, Some("5"), Some("-1")])), Ok(Some(vec![0, 5, -1])));
        assert_eq!(priorities(&pod(&[None, Some("0")])), Ok(None));
        assert_eq!(priorities(&pod(&[Some("5")])), Ok(None));
    }

    #[test]
    fn the_annotation_orders_by_position_whatever_the_variables_say() {
        let mut pod = pod(&[None, Some("5"), Some("high")]);
        assert_eq!(priorities(&pod).unwrap_err().path, "spec.containers[2].env[0].value");
        pod["metadata"] = json!({"annotations": {keys::LAUNCH_PRIORITY: "Ordered"}});
        assert_eq!(priorities(&pod), Ok(Some(vec![0, -1, -2])));
    }

    #[test]
    fn a_copy_of_a_pod_gets_barriers_of_its_own() {
        let mut pod = pod(&[None, Some("-1")]);
        add(&mut pod, "original").unwrap();
        pod["metadata"] = json!({"annotations": {keys::LAUNCH_COMPLETED: "true"}});
        add(&mut pod, "copy").unwrap();
        let source = json!({"configMapKeyRef": {"name": "copy-barrier", "key": "p_-1"}});
        let variables = pod["spec"]["containers"][1]["env"].as_array().unwrap();
        assert_eq!(variables[1..], [json!({"name": keys::BARRIER_ENV, "valueFrom": source})]);
        assert_eq!(pod["metadata"]["annotations"], json!({}));
    }
}
