//! Short ways to read Kubernetes objects held as JSON.

use serde_json::Value;

/// Accessors that return an empty value where a field is absent.
pub trait Object {
    /// The string at a JSON pointer such as `/status/podIP`.
    fn text(&self, pointer: &str) -> &str;
    /// The integer at a JSON pointer.
    fn int(&self, pointer: &str) -> i64;
    /// The array at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions").iter().find(|entry| entry["type"] == kind).unwrap_or(&Value::Null)
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    /// The status of a pod's container or init container.
    fn container_status(&self, name: &str) -> &Value {
        let all = self.items("/status/containerStatuses").iter();
        let mut all = all.chain(self.items("/status/initContainerStatuses"));
        all.find(|status| status["name"] == name).unwrap_or(&Value::Null)
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn int(&self, pointer: &str) -> i64 {
        self.pointer(pointer).and_then(Value::as_i64).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
