//! Text for a terminal. Everything passes through here, so nothing from the cluster can control it.

use anstyle::{AnsiColor, Style};
use tabled::builder::Builder;
use tabled::settings::{Padding, Style as Borders};
use textwrap::core::display_width;

use crate::text::{Line, Lines};

/// The width that default views keep to when there is no terminal to measure.
const PIPED_WIDTH: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

/// Text that is safe to print, with its colours.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Span(String);

/// Control characters, and those that reorder the text around them.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Tone {
    pub fn paint(self, text: impl AsRef<str>) -> Span {
        let spaced = text
            .as_ref()
            .chars()
            .map(|character| if matches!(character, '\n' | '\t') { ' ' } else { character });
        let clean: String = spaced.filter(|character| !is_unsafe(*character)).collect();
        let style = match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        };
        Span(format!("{style}{clean}{style:#}"))
    }
}

impl<T: AsRef<str>> From<T> for Span {
    fn from(text: T) -> Self {
        Tone::Plain.paint(text)
    }
}

impl Span {
    pub fn and(self, next: impl Into<Self>) -> Self {
        Self(self.0 + &next.into().0)
    }

    pub fn width(&self) -> usize {
        display_width(&self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Debug, PartialEq)]
pub struct Page {
    text: String,
    pub width: usize,
    /// Elsewhere a program may read it, so nothing is cut.
    pub is_terminal: bool,
}

impl Default for Page {
    fn default() -> Self {
        let columns =
            terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| usize::from(width.0));
        Self { text: String::new(), width: columns.unwrap_or(PIPED_WIDTH), is_terminal: columns.is_some() }
    }
}

impl Page {
    pub fn into_text(mut self) -> String {
        if self.text.ends_with("\n\n") {
            self.text.pop();
        }
        self.text
    }

    /// One line that is never wrapped, such as a command to paste.
    pub fn line(&mut self, indent: usize, text: impl Into<Span>) {
        self.text += &format!("{:indent$}{}\n", "", text.into().0.trim_end());
    }

    /// A blank line, unless the page is empty or already ends in one.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn paragraph(&mut self, indent: usize, text: impl Into<Span>) {
        self.item(indent, "", text);
    }

    /// Text that wraps beside its lead. Names stay whole, so that they can be copied.
    pub fn item(&mut self, indent: usize, lead: impl Into<Span>, text: impl Into<Span>) {
        let first = format!("{:indent$}{}", "", lead.into().0);
        let rest = " ".repeat(display_width(&first));
        let options = textwrap::Options::new(self.width)
            .initial_indent(&first)
            .subsequent_indent(&rest)
            .break_words(false)
            .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.text += &(textwrap::fill(&text.into().0, options) + "\n");
    }

    pub fn lines(&mut self, lines: &Lines) {
        for line in &lines.0 {
            match line {
                Line::Text(text) => self.paragraph(0, text),
                Line::Command(command) => self.line(2, command),
                Line::Item(item) => self.item(2, "- ", item),
            }
        }
    }

    /// A labelled value in a list of such.
    pub fn field(&mut self, label: &str, value: impl Into<Span>) {
        self.item(2, Tone::Faint.paint(format!("{label:<14}")), value);
    }
}

/// The lines of a table without borders, the header first.
pub fn table(header: &[&str], rows: Vec<Vec<Span>>) -> Vec<Span> {
    let mut builder = Builder::new();
    builder.push_record(header.iter().map(|title| Tone::Faint.paint(title).0));
    rows.into_iter().for_each(|row| builder.push_record(row.into_iter().map(|cell| cell.0)));
    let table = builder.build().with(Borders::empty()).with(Padding::new(0, 2, 0, 0)).to_string();
    table.lines().map(|line| Span(line.trim_end().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_control_the_terminal() {
        assert_eq!(Span::from("a\x1b]0;title\x07b\u{9b}2J\r\nc\u{202e}d").as_str(), "a]0;titleb2J cd");
    }
}
