//! Builds CustomResourceDefinitions from the wire types.

use std::marker::PhantomData;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::tree::{items, set, take};
use crate::{CustomResourceDefinition, Kind};

/// A column of `kubectl get`.
pub(crate) struct Column {
    name: &'static str,
    kind: &'static str,
    path: &'static str,
    is_wide: bool,
}

impl Column {
    pub(crate) const AGE: Self = Self::new("AGE", "date", ".metadata.creationTimestamp");
    pub(crate) const CONTAINERS: Self = Self::wide("CONTAINERS", ".spec.template.spec.containers[*].name");
    pub(crate) const IMAGES: Self = Self::wide("IMAGES", ".spec.template.spec.containers[*].image");

    pub(crate) const fn new(name: &'static str, kind: &'static str, path: &'static str) -> Self {
        Self { name, kind, path, is_wide: false }
    }

    pub(crate) const fn count(name: &'static str, path: &'static str) -> Self {
        Self::new(name, "integer", path)
    }

    /// Text that only `-o wide` shows.
    pub(crate) const fn wide(name: &'static str, path: &'static str) -> Self {
        Self { name, kind: "string", path, is_wide: true }
    }
}

/// Every version gets the status subresource. A kind with several versions gets the conversion webhook.
pub(crate) struct Builder<K> {
    description: &'static str,
    short_names: &'static [&'static str],
    columns: Vec<Value>,
    subresources: Value,
    schemas: Vec<(&'static str, Value)>,
    kind: PhantomData<K>,
}

impl<K: Kind> Builder<K> {
    pub(crate) fn new(
        description: &'static str,
        short_names: &'static [&'static str],
        columns: &[Column],
    ) -> Self {
        let column = |c: &Column| json!({"name": c.name, "type": c.kind, "jsonPath": c.path, "priority": c.is_wide.then_some(1)});
        Self {
            description,
            short_names,
            columns: columns.iter().map(column).collect(),
            subresources: json!({"status": {}}),
            schemas: Vec::new(),
            kind: PhantomData,
        }
    }

    pub(crate) fn with_scale(mut self) -> Self {
        self.subresources["scale"] = json!({
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.labelSelector",
        });
        self
    }

    pub(crate) fn version<Spec: JsonSchema, Status: JsonSchema>(mut self, name: &'static str) -> Self {
        let properties = json!({
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": schema::<Spec>(),
            "status": schema::<Status>(),
        });
        self.schemas.push((
            name,
            json!({"type": "object", "description": self.description, "properties": properties}),
        ));
        self
    }

    /// Changes the schema of the version added last, for what a derive cannot say.
    pub(crate) fn edit(mut self, change: impl FnOnce(&mut Value)) -> Self {
        if let Some((_, schema)) = self.schemas.last_mut() {
            change(schema);
        }
        self
    }

    pub(crate) fn build(self) -> CustomResourceDefinition {
        let version = |(name, schema): &(&str, Value)| {
            json!({
                "name": name,
                "served": true,
                "storage": *name == K::STORED_VERSION,
                "schema": {"openAPIV3Schema": schema},
                "subresources": self.subresources,
                "additionalPrinterColumns": self.columns,
            })
        };
        let service = json!({"namespace": "kruise-system", "name": "kruise-webhook-service", "port": 443, "path": "/convert"});
        let webhook = json!({"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]});
        let definition = json!({
            "metadata": {"name": format!("{}.{}", K::PLURAL, K::GROUP)},
            "spec": {
                "group": K::GROUP,
                "scope": if K::NAMESPACED { "Namespaced" } else { "Cluster" },
                "names": {
                    "kind": K::KIND,
                    "listKind": format!("{}List", K::KIND),
                    "plural": K::PLURAL,
                    "singular": K::KIND.to_lowercase(),
                    "shortNames": (!self.short_names.is_empty()).then_some(self.short_names),
                },
                "versions": self.schemas.iter().map(version).collect::<Vec<_>>(),
                "conversion": (self.schemas.len() > 1).then(|| json!({"strategy": "Webhook", "webhook": webhook})),
            },
        });
        serde_json::from_value(definition).expect("the wire types give a well-formed definition")
    }
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

/// Kubernetes wants one plain type for each field, and drops nulls by itself.
fn make_structural(schema: &mut Value) {
    let is_null = |choice: &Value| choice == "null" || choice["type"] == "null";
    for wrapper in ["anyOf", "allOf"] {
        let choices = take(schema, wrapper).unwrap_or_default();
        let inner = items(&choices).iter().find(|choice| !is_null(choice)).and_then(Value::as_object);
        for (key, value) in inner.into_iter().flatten() {
            if schema.get(key).is_none() {
                set(schema, key, value.clone());
            }
        }
    }
    if let Some(kind) = items(&schema["type"]).iter().find(|kind| !is_null(kind)).cloned() {
        set(schema, "type", kind);
    }
    if schema["format"] == "uint32" {
        set(schema, "format", "int32");
    }
    if let Some(text) = schema["description"].as_str() {
        set(schema, "description", text.replace('\n', " "));
    }
    // Defaults are admission's job. A minimum would make the API server refuse what OpenKruise has stored.
    for key in ["title", "default", "minimum"] {
        take(schema, key);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(make_structural);
    }
    for key in ["items", "additionalProperties"] {
        if let Some(child) = schema.get_mut(key) {
            make_structural(child);
        }
    }
}
