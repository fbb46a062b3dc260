//! Runs the shipped health checks as Argo CD does.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use anyhow::ensure;
use refit_e2e::{Object, Test, cluster};
use serde_json::{Value, json};

const LUA: &str = "lua5.1";
/// Argo CD opens only Lua's base and table libraries, and gives the object in the global `obj`.
const SANDBOX: &str = r#"
local globals = {obj = obj, table = table}
for name, value in pairs(_G) do
  if type(value) == "function" then globals[name] = value end
end
local check = setfenv(assert(loadstring(script)), globals)
debug.setmetatable("", nil)
local health = check()
io.write(health.status, ": ", health.message)
"#;

/// The ConfigMap `argocd-cm`, after the command that the manual gives.
pub(super) struct HealthChecks<'a> {
    test: &'a Test,
    configuration: Value,
}

impl<'a> HealthChecks<'a> {
    /// Returns `None` if the test has to be skipped for lack of Lua.
    pub(super) async fn install(test: &'a Test) -> Option<Self> {
        if !Test::has_program(LUA) {
            return None;
        }
        test.kubectl(&["create", "configmap", "argocd-cm", "--from-literal=url=kept"]).await;
        test.kubectl(&[
            "patch",
            "configmap",
            "argocd-cm",
            "--patch-file",
            "contrib/argocd/health-checks.yaml",
        ])
        .await;
        let configuration = test.get("configmaps", "argocd-cm").await;
        assert_eq!(configuration["data"]["url"], "kept");
        Some(Self { test, configuration })
    }

    pub(super) fn script(&self, group: &str, kind: &str) -> &str {
        let script = &self.configuration["data"][format!("resource.customizations.health.{group}_{kind}")];
        script
            .as_str()
            .unwrap_or_else(|| panic!("contrib/argocd/health-checks.yaml has no script for {kind}"))
    }

    /// Returns the health and its message, as in `Healthy: all pods are updated and available`.
    pub(super) fn judge(&self, object: &Value) -> String {
        let group = object.text("/apiVersion").split('/').next().unwrap();
        let script = json!(self.script(group, object.text("/kind")));
        let file = self.test.cluster.dir().join(format!("data/{}.lua", self.test.namespace));
        fs::write(&file, format!("local obj, script = {}, {}{SANDBOX}", lua(object), lua(&script))).unwrap();
        cluster::run(Command::new(LUA).arg(file)).unwrap()
    }

    /// Waits until the health and its message begin with `expected`.
    pub(super) async fn wait_for(&self, resource: &str, name: &str, expected: &str) {
        let check = async || {
            let object = self.test.try_get(resource, name).await?;
            let health = self.judge(&object);
            ensure!(health.starts_with(expected), "it is {health}, with the status {}", object["status"]);
            Ok(())
        };
        self.test.wait_for(&format!("{resource}/{name} to be {expected}"), check).await;
    }
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => {
            let mut escaped = String::new();
            text.bytes().for_each(|byte| write!(escaped, "\\{byte:03}").unwrap());
            format!("'{escaped}'")
        }
        Value::Array(items) => format!("{{{}}}", items.iter().map(lua).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let field = |(key, field): (&String, &Value)| format!("[{}]={}", lua(&json!(key)), lua(field));
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
        }
    }
}
