//! Stores JSON text in interned pieces, so that the revisions of a workload share all that did not change.

use internment::ArcIntern;

use crate::go::fnv1a_64;

/// A shorter piece would cost more to keep than it could save.
const SHORTEST_PIECE: usize = 64;
/// A piece ends after about one in this many fields.
const FIELDS_PER_PIECE: u64 = 6;
/// Most revisions differ only in images and labels, so these get small pieces of their own. The keys are sorted, which
/// puts a template's `spec` right after its labels.
const BEGIN_A_PIECE: [&str; 3] = [IMAGE, r#""labels":"#, r#""spec":"#];
const IMAGE: &str = r#""image":"#;

/// Equal texts have the same pieces, so `==` compares only pointers.
#[derive(PartialEq, Eq)]
pub(super) struct TextPieces(Box<[ArcIntern<Box<str>>]>);

impl TextPieces {
    /// A field's content decides whether a piece ends there. An edit therefore does not move the later cuts.
    pub(super) fn new(text: &str) -> Self {
        let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0);
        let mut fields = text.split_inclusive(',').peekable();
        while let Some(field) = fields.next() {
            end += field.len();
            let is_cut = field.contains(IMAGE)
                || fields.peek().is_none_or(|next| BEGIN_A_PIECE.iter().any(|key| next.contains(key)))
                || (end - start >= SHORTEST_PIECE
                    && (fnv1a_64(field) >> 32).is_multiple_of(FIELDS_PER_PIECE));
            if is_cut {
                pieces.push(ArcIntern::new(text[start..end].into()));
                start = end;
            }
        }
        Self(pieces.into())
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|piece| piece.len()).sum()
    }

    pub(super) fn join(&self) -> String {
        let mut text = String::with_capacity(self.len());
        self.0.iter().for_each(|piece| text.push_str(piece));
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn texts_that_differ_in_two_places_share_most_of_their_bytes() {
        let text = |version: &str| {
            let settings: String = (0..200).map(|at| format!(r#""größe-{at}":"value","#)).collect();
            format!(r#"{{"version":"{version}",{settings}"image":"web:{version}","last":1}}"#)
        };
        let (old, new) = (TextPieces::new(&text("9")), TextPieces::new(&text("10-rc")));
        assert_eq!((old.join(), new.join()), (text("9"), text("10-rc")));
        let own: usize = new.0.iter().filter(|piece| !old.0.contains(piece)).map(|piece| piece.len()).sum();
        assert!(own < new.len() / 5, "{own} of {} bytes", new.len());
        assert!(old != new && old == TextPieces::new(&text("9")));
    }

    #[test]
    fn a_new_image_and_label_add_only_their_own_text() {
        let pieces = |version: &str| {
            let container = json!({"args": ["serve"], "image": format!("web:{version}"), "name": "app"});
            let metadata = json!({"annotations": {"team": "shop"}, "labels": {"version": version}});
            TextPieces::new(&json!({"metadata": metadata, "spec": {"containers": [container]}}).to_string())
        };
        let (old, new) = (pieces("1"), pieces("2"));
        let own: Vec<&str> =
            new.0.iter().filter(|piece| !old.0.contains(piece)).map(|piece| &***piece).collect();
        assert_eq!(own, [r#""labels":{"version":"2"}},"#, r#""image":"web:2","#]);
    }
}
