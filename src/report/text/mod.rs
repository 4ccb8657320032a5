//! The terminal format. Colour only ever repeats what a word already says.

mod bisect;
mod run;

use console::Style;

use super::Report;
use crate::scenario::Status;
use crate::suite::Provenance;
use crate::text::escape_control;

pub fn render(report: &Report, colour: bool) -> String {
    let mut page = Page {
        text: String::new(),
        colour,
    };
    match report {
        Report::Run(result) => run::render(result, &mut page),
        Report::Bisect(result) => bisect::render(result, &mut page),
    }
    page.text
}

fn profile(provenance: &Provenance) -> String {
    format!(
        "{} profile{}",
        provenance.profile,
        if provenance.fast { ", --fast" } else { "" }
    )
}

/// A piece of a line.
type Span = (String, Style);

fn plain(text: impl ToString) -> Span {
    (text.to_string(), Style::new())
}

fn bold(text: impl ToString) -> Span {
    (text.to_string(), Style::new().bold())
}

fn dim(text: impl ToString) -> Span {
    (text.to_string(), Style::new().dim())
}

fn tinted(text: impl ToString, status: Status) -> Span {
    let style = match status {
        Status::Ok => Style::new().green(),
        Status::Error => Style::new().red(),
        Status::Crash => Style::new().magenta(),
        Status::Timeout | Status::Flaky => Style::new().yellow(),
        Status::Unavailable => Style::new().dim(),
    };
    (text.to_string(), style)
}

/// All text reaches the terminal through here, and is made escape_control on the way.
struct Page {
    text: String,
    colour: bool,
}

impl Page {
    /// One line, or several if a span has line breaks: each gets the indent.
    fn line(&mut self, indent: usize, spans: impl IntoIterator<Item = Span>) {
        let margin = " ".repeat(indent);
        let mut line = margin.clone();
        for (text, style) in spans {
            let text = escape_control(&text).replace('\n', &format!("\n{margin}"));
            line += &style.force_styling(self.colour).apply_to(text).to_string();
        }
        self.text.extend([line.trim_end(), "\n"]);
    }

    fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Rows of spans, aligned in columns.
    fn table(&mut self, indent: usize, rows: Vec<Vec<Span>>) {
        let width = |span: &Span| console::measure_text_width(&escape_control(&span.0));
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |column: usize| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(width)
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<usize> = (0..columns).map(widest).collect();
        for row in &rows {
            let used = row.iter().zip(&widths).filter(|(_, room)| **room > 0);
            self.line(
                indent,
                used.flat_map(|(span, room)| {
                    [span.clone(), plain(" ".repeat(room - width(span) + 3))]
                }),
            );
        }
    }
}
