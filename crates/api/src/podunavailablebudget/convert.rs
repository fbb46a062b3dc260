//! Translations between the versions. What v1beta1 has fields for, v1alpha1 says in annotations.

use serde_json::Value;

use crate::Selector;
use crate::json::{each, items, set, set_metadata, take, take_metadata};
use crate::workload::annotation;

/// Names the field and the annotation that hold one setting.
pub(super) struct Spelling {
    pub(super) field: &'static str,
    pub(super) annotation: &'static str,
    pub(super) parse: fn(&str) -> Option<Value>,
    print: fn(&Value) -> String,
}

pub(super) const OPERATIONS: Spelling = Spelling {
    field: "protectOperations",
    annotation: "kruise.io/pub-protect-operations",
    parse: |text| Some(text.split(',').map(str::trim).filter(|word| !word.is_empty()).collect()),
    print: |list| items(list).iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
};

pub(super) const TOTAL: Spelling = Spelling {
    field: "protectTotalReplicas",
    annotation: "pub.kruise.io/protect-total-replicas",
    parse: |text| text.parse::<i32>().ok().map(Value::from),
    print: Value::to_string,
};

pub(super) const IGNORED: Spelling = Spelling {
    field: "ignoredPodSelector",
    annotation: "refit.dev/ignored-pod-selector",
    parse: |text| serde_json::to_value(serde_json::from_str::<Selector>(text).ok()?).ok(),
    print: Value::to_string,
};

pub(super) const ALL: [Spelling; 3] = [OPERATIONS, TOTAL, IGNORED];

impl Spelling {
    pub(super) fn annotated(&self, object: &Value) -> Option<Value> {
        (self.parse)(annotation(object, self.annotation)?)
    }

    fn fill_field(&self, object: &mut Value) {
        if let Some(value) = self.annotated(object) {
            each(object, "spec", &mut |spec| set(spec, self.field, value.clone()));
        }
    }

    fn fill_annotation(&self, object: &mut Value) {
        let field = &object["spec"][self.field];
        if !field.is_null() && self.annotated(object).as_ref() != Some(field) {
            let text = (self.print)(field);
            set_metadata(object, "annotations", self.annotation, text);
        }
    }

    fn take_field(&self, object: &mut Value) {
        each(object, "spec", &mut |spec| drop(take(spec, self.field)));
    }
}

/// OpenKruise's annotations stay beside their fields.
pub(super) fn to_beta(object: &mut Value) {
    ALL.iter().for_each(|spelling| spelling.fill_field(object));
    if !object["spec"][IGNORED.field].is_null() {
        take_metadata(object, "annotations", IGNORED.annotation);
    }
}

pub(super) fn to_alpha(object: &mut Value) {
    for spelling in &ALL {
        spelling.fill_annotation(object);
        spelling.take_field(object);
    }
}

/// If a v1beta1 write has changed only a setting's field or only its annotation, changes the other to agree.
pub(super) fn follow_edits(object: &mut Value, old: Option<&Value>) {
    let old = old.unwrap_or(&Value::Null);
    for spelling in [OPERATIONS, TOTAL] {
        let field_changed = object["spec"][spelling.field] != old["spec"][spelling.field];
        let text_changed = annotation(object, spelling.annotation) != annotation(old, spelling.annotation);
        if field_changed && !text_changed {
            take_metadata(object, "annotations", spelling.annotation);
        } else if text_changed && !field_changed && annotation(object, spelling.annotation).is_some() {
            spelling.take_field(object);
        }
        if object["spec"][spelling.field].is_null() {
            spelling.fill_field(object);
        } else if annotation(object, spelling.annotation).is_none() {
            spelling.fill_annotation(object);
        }
    }
}
