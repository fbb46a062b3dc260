//! The saved copy of a native set, from which the set is created again even if the manager dies after deleting it.
//!
//! It is a Secret, since templates can hold credentials. It lives in the manager's namespace, so Refit needs no
//! right on other Secrets, and the set's users cannot make it create something else.

use anyhow::{Context as _, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use refit_api::volumeresize::Sizes;
use refit_cache::{Key, Meta, Resource, View, WireMeta};
use refit_runtime::Write;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifest;
use crate::snapshot::set::TargetSet;

/// A set that Refit has created has this annotation until its fields have their former managers again.
pub(crate) const RECREATED_FROM: &str = "refit.dev/recreated-from";
const LABEL: &str = "refit.dev/journal";
const ENTRY: &str = "journal.json";

#[derive(Debug, PartialEq)]
pub(crate) struct RecreationJournal {
    pub(crate) meta: Meta,
    /// The set as it was when it was saved.
    pub(crate) saved: Meta,
    pub(crate) entry: JournalEntry,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JournalEntry {
    /// The whole set, with its new sizes.
    pub(crate) stateful_set: Value,
}

impl RecreationJournal {
    pub(crate) fn key(namespace: &str, resize: &Meta) -> Key {
        Key { namespace: namespace.into(), name: format!("volume-resize-{}", resize.uid).into() }
    }
}

impl JournalEntry {
    pub(crate) fn new(set: &Value, sizes: &Sizes) -> Self {
        let mut stateful_set = set.clone();
        manifest::set_sizes(&mut stateful_set, sizes);
        manifest::set_requested(&mut stateful_set, &Sizes::new());
        JournalEntry { stateful_set }
    }

    pub(crate) fn sizes(&self) -> Sizes {
        manifest::sizes(&self.stateful_set)
    }

    pub(crate) fn save(&self, key: Key) -> Write {
        let data = BASE64_STANDARD.encode(json!(self).to_string());
        let secret = json!({"metadata": {"labels": {LABEL: "volume-resize"}}, "data": {ENTRY: data}});
        Write::create(RecreationJournal::RESOURCE, key, secret)
    }

    pub(crate) fn create_set(&self, key: Key) -> Write {
        let saved = &self.stateful_set["metadata"];
        let mut metadata = json!({"labels": saved["labels"], "ownerReferences": saved["ownerReferences"]});
        metadata["annotations"] = saved["annotations"].clone();
        metadata["annotations"][RECREATED_FROM] = saved["uid"].clone();
        Write::create(
            TargetSet::RESOURCE,
            key,
            json!({"metadata": metadata, "spec": self.stateful_set["spec"]}),
        )
    }

    /// Returns the patch that restores the set's `managedFields`. Whoever creates an object manages all its fields,
    /// so the next server-side apply would otherwise conflict.
    pub(crate) fn return_fields(&self) -> Value {
        let managers = &self.stateful_set["metadata"]["managedFields"];
        json!({"metadata": {"managedFields": managers, "annotations": {RECREATED_FROM: null}}})
    }

    fn read(secret: &str) -> Result<(Self, Meta)> {
        let secret: Value = serde_json::from_str(secret)?;
        let data = secret["data"][ENTRY].as_str().context("the journal has no entry")?;
        let entry: JournalEntry = serde_json::from_slice(&BASE64_STANDARD.decode(data)?)?;
        let saved = WireMeta::of(&entry.stateful_set.to_string())?.view();
        Ok((entry, saved))
    }
}

/// A journal is only ever read by name, so no store is started for this view.
impl View for RecreationJournal {
    const RESOURCE: Resource = Resource::SECRETS;

    fn decode(json: &str) -> serde_json::Result<Self> {
        let (entry, saved) = JournalEntry::read(json).map_err(serde::de::Error::custom)?;
        Ok(RecreationJournal { meta: WireMeta::of(json)?.view(), saved, entry })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
