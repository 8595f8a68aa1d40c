//! Text for a terminal. All text passes through here, so none of it can carry an escape code or outgrow the width.

use anstyle::AnsiColor;
use textwrap::{Options, WordSplitter};

use crate::{
    finding::{Edit, shown},
    text::printable,
};

const WIDTH: usize = 100;

pub struct Terminal {
    text: String,
    has_colour: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Bold,
    Dim,
    Red,
    Green,
    Yellow,
}

impl Terminal {
    pub fn new(has_colour: bool) -> Self {
        Self { text: String::new(), has_colour }
    }

    /// Wraps `text`. Later lines are indented as far as `prefix` reaches.
    pub fn paragraph(&mut self, style: Style, prefix: &str, text: &str) {
        let (prefix, text) = (printable(prefix), printable(text));
        let indent = " ".repeat(textwrap::core::display_width(&prefix));
        let options = Options::new(WIDTH)
            .initial_indent(&prefix)
            .subsequent_indent(&indent)
            .word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(&text, options).iter().for_each(|line| self.line(style, line));
    }

    /// One line as it is, for what must survive copying.
    pub fn line(&mut self, style: Style, line: &str) {
        let line = printable(line.trim_end());
        let style = match if self.has_colour { style } else { Style::Plain } {
            Style::Plain => anstyle::Style::new(),
            Style::Bold => anstyle::Style::new().bold(),
            Style::Dim => anstyle::Style::new().dimmed(),
            Style::Red => AnsiColor::Red.on_default(),
            Style::Green => AnsiColor::Green.on_default(),
            Style::Yellow => AnsiColor::Yellow.on_default(),
        };
        self.text.push_str(&format!("{style}{line}{style:#}\n"));
    }

    /// With no indent of its own, for pasting.
    pub fn verbatim(&mut self, snippet: &str) {
        snippet.lines().for_each(|line| self.line(Style::Plain, line));
    }

    pub fn edit(&mut self, indent: &str, edit: &Edit) {
        for (style, sign, value) in [(Style::Red, '-', &edit.from), (Style::Green, '+', &edit.to)] {
            self.paragraph(style, &format!("{indent}{sign} "), &format!("{}: {}", edit.path, shown(value)));
        }
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    pub fn heading(&mut self, title: &str) {
        self.blank();
        self.line(Style::Bold, title);
    }

    pub fn finish(self) -> String {
        self.text
    }
}
