use refit_api::{Selector, keys, workloadspread};

use crate::{Name, Shared, Text};

/// The values of these keys differ between the pods, or the revisions, of one workload. They are kept apart, so that all
/// other labels can be shared.
const UNIQUE: [&str; 7] = [
    keys::REVISION_HASH,
    keys::NORMALIZED_TEMPLATE_HASH,
    keys::INSTANCE_ID,
    keys::POD_NAME,
    keys::POD_INDEX,
    "batch.kubernetes.io/job-completion-index",
    workloadspread::MEMBERSHIP,
];

/// An object's labels, or some of its annotations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    shared: Shared<Box<[(Text, Text)]>>,
    unique: Box<[(Text, Name)]>,
}

impl Labels {
    /// Returns the value of this key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Returns whether the key is present.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Returns whether the selector matches these labels.
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.matches(|key| self.get(key))
    }

    /// Returns all keys with their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let shared = self.shared.iter().map(|(key, value)| (&**key, &**value));
        shared.chain(self.unique.iter().map(|(key, value)| (&**key, &**value)))
    }
}

/// Collects pairs that are sorted by key; other orders work, but are shared less.
impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let (mut shared, mut unique) = (Vec::new(), Vec::new());
        for (key, value) in pairs {
            if UNIQUE.contains(&key) {
                unique.push((key.into(), value.into()));
            } else {
                shared.push((key.into(), value.into()));
            }
        }
        Labels { shared: Shared::new(shared.into()), unique: unique.into() }
    }
}
