//! Text for people, made from names and from other programs' messages.

use std::fmt::Display;

/// Cuts text from outside to at most `limit` bytes, and makes it one printable line.
pub fn printable(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    let mut line: String = kept.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    if kept.len() < text.len() {
        line.push('…');
    }
    line
}

/// Names the first `limit` items and counts the rest, as in "a, b and 3 more".
pub fn listed(items: impl IntoIterator<Item = impl Display>, limit: usize) -> String {
    let mut items = items.into_iter();
    let named = items.by_ref().take(limit).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_counts_what_it_does_not_name() {
        assert_eq!([listed(1..=2, 2), listed(1..=5, 2), listed(0..0, 2)], ["1, 2", "1, 2 and 3 more", ""]);
    }
}
