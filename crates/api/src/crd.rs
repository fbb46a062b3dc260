//! Builds CustomResourceDefinitions from the wire types.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::json::{items, set, take};
use crate::{CustomResourceDefinition, Kind};

/// The annotations that stop Helm, Argo CD and Flux from deleting an object. A CRD's objects would go with it.
pub const KEEP_ANNOTATIONS: [(&str, &str); 3] = [
    ("helm.sh/resource-policy", "keep"),
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];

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

    /// Makes a text column that only `-o wide` shows.
    pub(crate) const fn wide(name: &'static str, path: &'static str) -> Self {
        Self { name, kind: "string", path, is_wide: true }
    }
}

/// Every version gets the status subresource. A kind with several versions gets the conversion webhook.
///
/// Versions are added oldest first. Those newer than the stored one are not served, as in OpenKruise 1.9: kubectl
/// and the garbage collector would prefer them, and so depend on the conversion webhook.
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
            "status": status_schema::<Status>(),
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

    /// Drops the status of the version added last, for a kind that only holds settings.
    pub(crate) fn without_status(mut self) -> Self {
        self.subresources = Value::Null;
        self.edit(|schema| _ = take(&mut schema["properties"], "status"))
    }

    pub(crate) fn build(self) -> CustomResourceDefinition {
        let stored = self.schemas.iter().position(|(name, _)| *name == K::STORED_VERSION);
        let version = |(index, (name, schema)): (usize, &(&str, Value))| {
            let columns: Vec<_> = self.columns.iter().cloned().chain(waiting_column(schema)).collect();
            json!({
                "name": name,
                "served": Some(index) <= stored,
                "storage": *name == K::STORED_VERSION,
                "schema": {"openAPIV3Schema": schema},
                "subresources": self.subresources,
                "additionalPrinterColumns": columns,
            })
        };
        let service = json!({"namespace": "kruise-system", "name": "kruise-webhook-service", "port": 443, "path": "/convert"});
        let webhook = json!({"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]});
        let annotations = BTreeMap::from(KEEP_ANNOTATIONS);
        let definition = json!({
            "metadata": {"name": format!("{}.{}", K::PLURAL, K::GROUP), "annotations": annotations},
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
                "versions": self.schemas.iter().enumerate().map(version).collect::<Vec<_>>(),
                "conversion": (self.schemas.len() > 1).then(|| json!({"strategy": "Webhook", "webhook": webhook})),
            },
        });
        serde_json::from_value(definition).expect("the wire types give a well-formed definition")
    }
}

/// Helm and Flux count an object that has no `observedGeneration` as done, so one that no controller has seen yet
/// reads as having observed generation 0.
fn status_schema<T: JsonSchema>() -> Value {
    let mut schema = schema::<T>();
    if schema["properties"]["observedGeneration"].is_object() {
        set(&mut schema, "default", json!({"observedGeneration": 0}));
    }
    schema
}

/// The column for the first reason to wait, if the status lists such reasons. It comes last because it is often
/// empty, which would shift the later columns for a script that splits at spaces.
fn waiting_column(schema: &Value) -> Option<Value> {
    let fields = schema["properties"]["status"]["properties"].as_object()?;
    let (name, _) = fields.iter().find(|(_, field)| field["items"]["properties"]["subjects"].is_object())?;
    // An EphemeralJob has a counter named `waiting`, with a column of its own.
    let heading = if name == "waiting" { "WAITING" } else { "WAITING-FOR" };
    Some(json!({"name": heading, "type": "string", "jsonPath": format!(".status.{name}[0].reason")}))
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::definitions;

    #[test]
    fn an_object_that_no_controller_has_seen_is_behind_its_generation() {
        // Refit makes these itself, one for each node, so no deploy tool waits for them.
        let per_node = ["NodeImage", "NodePodProbe"];
        for definition in definitions().iter().filter(|it| !per_node.contains(&it.spec.names.kind.as_str())) {
            for version in definition.spec.versions.iter().filter(|version| version.subresources.is_some()) {
                let status = &json!(version.schema)["openAPIV3Schema"]["properties"]["status"];
                let kind = &definition.spec.names.kind;
                assert_eq!(status["default"], json!({"observedGeneration": 0}), "{kind} {}", version.name);
                assert_eq!(
                    status["properties"]["conditions"]["type"], "array",
                    "{kind} cannot report Stalled"
                );
            }
        }
    }

    #[test]
    fn the_served_versions_are_those_of_openkruise_1_9() {
        let with_beta = "advancedcronjobs broadcastjobs statefulsets daemonsets sidecarsets nodeimages imagepulljobs imagelistpulljobs";
        for definition in definitions() {
            let served = definition.spec.versions.iter().filter(|version| version.served);
            let served: Vec<_> = served.map(|version| version.name.as_str()).collect();
            let plural = definition.spec.names.plural.as_str();
            let has_beta = with_beta.split(' ').any(|listed| listed == plural);
            assert_eq!(served.join(" "), if has_beta { "v1alpha1 v1beta1" } else { "v1alpha1" }, "{plural}");
        }
    }
}
