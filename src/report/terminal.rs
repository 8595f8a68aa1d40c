//! Text for a terminal. All text passes through here, so none of it can carry an escape code or outgrow the width.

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
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Terminal {
    pub fn new(has_colour: bool) -> Self {
        Self { text: String::new(), has_colour }
    }

    /// Wraps `text`. Later lines are indented as far as `lead` reaches.
    pub fn paragraph(&mut self, style: Style, lead: &str, text: &str) {
        let (lead, text) = (printable(lead), printable(text));
        let indent = " ".repeat(textwrap::core::display_width(&lead));
        let options = Options::new(WIDTH)
            .initial_indent(&lead)
            .subsequent_indent(&indent)
            .word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(&text, options).iter().for_each(|line| self.line(style, line));
    }

    /// One line as it is, for what must survive copying.
    pub fn line(&mut self, style: Style, line: &str) {
        let line = printable(line.trim_end());
        if self.has_colour && style != Style::Plain {
            self.text.push_str(&format!("\x1b[{}m{line}\x1b[0m\n", style as u8));
        } else {
            self.text.extend([&line, "\n"]);
        }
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
