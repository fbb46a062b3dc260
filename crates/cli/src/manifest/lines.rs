//! Finds the line of a field. Only errors need that, so the text is read a second time for it.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// A value's keys or indexes, each with its line.
#[derive(Default)]
struct Outline(Vec<(String, u64, Outline)>);

/// Returns the line of `field` in one of the text's documents, or the line of its nearest parent that exists.
pub(super) fn find(text: &str, document: usize, field: &str) -> Option<usize> {
    let root = super::yaml::<Spanned<Outline>>(text).ok()?.into_iter().nth(document)?;
    let (mut line, mut outline, mut rest) = (root.referenced.line(), &root.value, field);
    // A key may hold dots itself, so each is tried against what is left of the path.
    loop {
        rest = rest.trim_start_matches(['.', '[', ']']);
        let ends_there = |after: &&str| after.is_empty() || after.starts_with(['.', '[', ']']);
        let mut children = outline.0.iter().rev().filter(|(key, ..)| !key.is_empty());
        match children.find_map(|child| Some((child, rest.strip_prefix(&child.0).filter(ends_there)?))) {
            Some(((_, own, inner), after)) => (line, outline, rest) = (*own, inner, after),
            None => return line.try_into().ok(),
        }
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Outline::default())
    }
}

macro_rules! leaves {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<Outline, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Outline;

    leaves!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Outline, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Outline>>()? {
            self.0.push((self.0.len().to_string(), item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Outline, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Outline>()? {
            self.0.push((key.value, key.referenced.line(), value));
        }
        Ok(self)
    }
}
