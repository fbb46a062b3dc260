//! The three kinds of string in a view: shared, unique, and borrowed while decoding.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use compact_str::CompactString;
use internment::ArcIntern;
use serde::{Deserialize, Deserializer};

/// A value stored once however many objects have it, and freed with the last of them.
pub type Shared<T> = ArcIntern<T>;

/// A string that few objects share, such as an object's name. Short ones need no allocation.
pub type Name = CompactString;

/// A string that many objects share, such as an image or a node's name. Equality is a pointer comparison.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Text(Shared<CompactString>);

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Text(Shared::new(text.into()))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Text(Shared::new(CompactString::deserialize(from)?)))
    }
}

/// A JSON string that is borrowed from the input unless it has escapes, also inside options and lists.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Str<'a> {
    /// Bytes that are not UTF-8 become replacement characters.
    pub(crate) fn mended(bytes: &'a [u8]) -> Self {
        Str(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
    }
}

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for Str<'_> {
    fn borrow(&self) -> &str {
        self
    }
}
