//! The admission of NodeImages. The two kinds of job need only the checks of their own types.

use refit_api::Time;
use refit_webhook::{Checks, Request};
use serde_json::{Value, json};

/// Sets the default of each tag's `createdAt`. The kind's own defaults cannot, since they have no clock.
pub(crate) struct StampTags;

impl Checks for StampTags {
    async fn mutate(&self, _: &Request, object: &mut Value) -> anyhow::Result<()> {
        stamp_tags(object, refit_runtime::now());
        Ok(())
    }
}

fn stamp_tags(object: &mut Value, now: Time) {
    let images = object.pointer_mut("/spec/images").and_then(Value::as_object_mut);
    let lists = images.into_iter().flatten().filter_map(|(_, image)| image.get_mut("tags")?.as_array_mut());
    for tag in lists.flatten().filter(|tag| tag.is_object() && tag["createdAt"].is_null()) {
        tag["createdAt"] = json!(now);
    }
}
