//! Styled lines. All text passes through [`Line::add`], so none from a cluster or a file can steer a terminal.

use std::fmt::{Display, Write};

/// The style of a piece of text on a terminal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tone {
    Plain,
    Bold,
    Dim,
    Good,
    Busy,
    Bad,
    Accent,
}

impl Tone {
    fn code(self) -> Option<u8> {
        match self {
            Tone::Plain => None,
            Tone::Bold => Some(1),
            Tone::Dim => Some(2),
            Tone::Bad => Some(31),
            Tone::Good => Some(32),
            Tone::Busy => Some(33),
            Tone::Accent => Some(36),
        }
    }
}

/// A line of styled pieces of text.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Line(Vec<(Tone, String)>);

/// Begins a line.
pub(crate) fn line(tone: Tone, text: impl Display) -> Line {
    Line::default().add(tone, text)
}

pub(crate) fn plain(text: impl Display) -> Line {
    line(Tone::Plain, text)
}

/// Whether a terminal would act on the character, or reorder the text around it.
pub(super) fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Line {
    #[must_use]
    pub(crate) fn add(mut self, tone: Tone, text: impl Display) -> Line {
        let mut safe = String::new();
        for c in text.to_string().chars() {
            match c {
                '\n' | '\t' => safe.push(' '),
                c if is_unsafe(c) => safe.extend(c.escape_default()),
                c => safe.push(c),
            }
        }
        self.0.push((tone, safe));
        self
    }

    #[must_use]
    pub(crate) fn then(mut self, other: Line) -> Line {
        self.0.extend(other.0);
        self
    }

    fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.chars().count()).sum()
    }

    pub(crate) fn render(&self, has_colour: bool) -> String {
        let mut rendered = String::new();
        for (tone, text) in self.0.iter().filter(|(_, text)| !text.is_empty()) {
            match tone.code().filter(|_| has_colour) {
                Some(code) => drop(write!(rendered, "\x1b[{code}m{text}\x1b[0m")),
                None => rendered.push_str(text),
            }
        }
        rendered.trim_end().to_owned()
    }

    /// Breaks the line between words, into lines of at most `width` characters where the words allow.
    pub(super) fn wrapped(&self, width: usize) -> Vec<Line> {
        let (mut done, mut current, mut used) = (Vec::new(), Line::default(), 0);
        for (tone, text) in &self.0 {
            let mut piece = String::new();
            for word in text.split_inclusive(' ') {
                if used > INDENT.len() && used + word.trim_end().chars().count() > width && word != " " {
                    current.0.push((*tone, std::mem::take(&mut piece)));
                    done.push(std::mem::replace(&mut current, plain(INDENT)));
                    used = INDENT.len();
                }
                used += word.chars().count();
                piece.push_str(word);
            }
            current.0.push((*tone, piece));
        }
        done.push(current);
        done
    }
}

const INDENT: &str = "  ";

/// Aligns the cells of the rows in columns.
pub(crate) fn table(rows: Vec<Vec<Line>>) -> Vec<Line> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(Line::width).max();
    let widths: Vec<_> = (0..columns).map(|column| widest(column).unwrap_or(0)).collect();
    let join = |row: Vec<Line>| {
        let last = row.len().saturating_sub(1);
        row.into_iter().enumerate().fold(Line::default(), |joined, (column, cell)| {
            let gap = if column == last { 0 } else { widths[column] - cell.width() + 2 };
            joined.then(cell).add(Tone::Plain, " ".repeat(gap))
        })
    };
    rows.into_iter().map(join).collect()
}

pub(crate) fn heading(names: &[&str]) -> Vec<Line> {
    names.iter().map(|name| line(Tone::Dim, name)).collect()
}

pub(crate) fn indented(lines: impl IntoIterator<Item = Line>) -> impl Iterator<Item = Line> {
    lines.into_iter().map(|inner| plain(INDENT).then(inner))
}

/// Draws a progress bar of `width` cells. The bar is full only if the parts add up to `total`.
pub(crate) fn bar(parts: &[(Tone, usize)], total: usize, width: usize) -> Line {
    let (mut drawn, mut sum, mut cells) = (Line::default(), 0, 0);
    for (tone, count) in parts {
        sum += count;
        let end = (sum * width).checked_div(total).unwrap_or(width).min(width);
        let cell = if *tone == Tone::Good { "█" } else { "▒" };
        drawn = drawn.add(*tone, cell.repeat(end - cells));
        cells = end;
    }
    drawn.add(Tone::Dim, "░".repeat(width - cells))
}

/// Returns a count with its noun, such as `1 pod` or `2 pods`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lists the first five names, and counts the others.
pub(crate) fn few(names: &[String]) -> String {
    refit_api::text::listed(names, 5)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(lines: &[Line]) -> Vec<String> {
        lines.iter().map(|line| line.render(false)).collect()
    }

    #[test]
    fn text_cannot_steer_a_terminal() {
        let text = line(Tone::Bad, "a\x1b[2Jb\u{9b}c\rd\ne\u{202e}f");
        assert_eq!(text.render(true), "\x1b[31ma\\u{1b}[2Jb\\u{9b}c\\rd e\\u{202e}f\x1b[0m");
    }

    #[test]
    fn columns_line_up_and_long_lines_break_between_words() {
        let rows = vec![vec![plain("a"), plain("b")], vec![plain("ééé"), plain("d")]];
        assert_eq!(rendered(&table(rows)), ["a    b", "ééé  d"]);
        assert_eq!(
            rendered(&plain("one two ").add(Tone::Bold, "three four").wrapped(13)),
            ["one two three", "  four"]
        );
    }

    #[test]
    fn a_bar_is_full_only_at_the_end() {
        let drawn = |done, total| bar(&[(Tone::Good, done)], total, 4).render(false);
        assert_eq!(
            [drawn(99, 100), drawn(100, 100), drawn(7, 5), drawn(0, 0)],
            ["███░", "████", "████", "████"]
        );
    }
}
