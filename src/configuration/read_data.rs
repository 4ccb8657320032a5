//! Reads JSON, YAML, TOML, INI and environment files into a [`Value`] tree.
//!
//! It accepts any text and never fails, because such files are often templates, fragments or
//! broken, and a strict parser would report nothing about them. A line that it does not
//! understand becomes an entry with an empty key.

use std::ops::Range;

use super::value::{Entry, Value};
use crate::text::short_regex;

/// Anything that is nested deeper is read as plain text.
const MAX_DEPTH: usize = 64;

pub fn read_data(text: &str) -> Value {
    read_data_in(text, 0..text.len())
}

pub(super) fn read_data_in(text: &str, span: Range<usize>) -> Value {
    let mut reader = Reader {
        text: &text[..span.end],
        at: span.start,
    };
    let mut documents = Vec::new();
    while reader.skip_blank() {
        if reader.rest().starts_with("---") && reader.line().trim_end() == "---" {
            reader.at += reader.line().len();
        } else {
            documents.push(reader.lines(0, 0));
        }
    }
    if documents.len() == 1 {
        documents.remove(0)
    } else {
        Value::List(documents)
    }
}

struct Reader<'t> {
    text: &'t str,
    at: usize,
}

impl<'t> Reader<'t> {
    fn rest(&self) -> &'t str {
        &self.text[self.at..]
    }

    fn line(&self) -> &'t str {
        self.rest().split('\n').next().unwrap_or_default()
    }

    fn skip(&mut self, letters: &[char]) {
        self.at = self.text.len() - self.rest().trim_start_matches(letters).len();
    }

    /// Moves past white space and comments, and returns whether any text is left.
    fn skip_blank(&mut self) -> bool {
        loop {
            self.skip(&[' ', '\t', '\r', '\n', '\u{feff}']);
            if !self.rest().starts_with('#') && !self.rest().starts_with("// ") {
                return !self.rest().is_empty();
            }
            self.at += self.line().len();
        }
    }

    fn column(&self) -> usize {
        self.text[..self.at]
            .bytes()
            .rev()
            .take(400)
            .take_while(|byte| *byte != b'\n')
            .count()
    }

    fn at_list_item(&self) -> bool {
        self.rest().starts_with("- ") || self.rest().starts_with("-\n")
    }

    /// Reads the lines that are indented by at least `indent`.
    fn lines(&mut self, indent: usize, depth: usize) -> Value {
        let (mut entries, mut items) = (Vec::new(), Vec::new());
        let mut sections: Vec<(usize, &str)> = Vec::new();
        while self.skip_blank() && self.column() >= indent {
            let column = self.column();
            if self.rest().starts_with("---") && self.line().trim_end() == "---" {
                break;
            } else if depth > MAX_DEPTH {
                entries.push(Entry::attribute("", self.scalar(self.line().len())));
            } else if self.at_list_item() {
                self.at += 1;
                items.push(self.lines(column + 1, depth + 1));
            } else if let Some(header) =
                short_regex!(r"^\[{1,2}([A-Za-z][\w. -]*)\]{1,2}").captures(self.rest())
            {
                sections.push((entries.len(), header.extract::<1>().1[0]));
                self.at += header[0].len();
            } else if let Some(block) = self.block(depth) {
                entries.push(block);
            } else if let Some(key) = self.key(short_regex!(
                r#"^(?:export +)?(?:"([^"\n]+)"|'([^'\n]+)'|([\w.@/$-]+))[ \t]*(?:(:)(?:\s|$)|(=)[^=\r\n])"#
            )) {
                entries.push(Entry::attribute(key, self.value_after_key(column, depth)));
            } else {
                entries.push(Entry::attribute("", self.value_on_line(column, depth)));
            }
        }
        let mut grouped = Vec::new();
        for (start, name) in sections.into_iter().rev() {
            grouped.push(Entry::attribute(
                name,
                Value::Object(entries.split_off(start)),
            ));
        }
        entries.extend(grouped.into_iter().rev());
        if entries.is_empty() {
            return Value::List(items);
        }
        entries.extend(items.into_iter().map(|item| Entry::attribute("", item)));
        if entries.len() == 1 && entries[0].key.is_empty() {
            return entries.remove(0).value;
        }
        Value::Object(entries)
    }

    /// Reads a key and its sign. In `pattern`, the key's group comes before the sign's.
    fn key(&mut self, pattern: &regex_lite::Regex) -> Option<&'t str> {
        let found = pattern.captures(self.rest())?;
        let mut groups = found.iter().skip(1).flatten();
        let (key, sign) = (groups.next()?, groups.next()?);
        self.at += sign.end();
        self.skip(&[' ', '\t']);
        Some(key.as_str())
    }

    /// Reads `kind "label" { ... }`.
    fn block(&mut self, depth: usize) -> Option<Entry> {
        let header = short_regex!(r#"^([\w-]+)((?: +"[\w-]+"){0,2}) +\{"#).captures(self.rest())?;
        let (whole, [kind, labels]) = header.extract();
        self.at += whole.len() - 1;
        let labels: Vec<&str> = labels.split('"').skip(1).step_by(2).collect();
        Some(Entry::block(kind, &labels, self.bracketed(depth + 1)))
    }

    fn value_after_key(&mut self, column: usize, depth: usize) -> Value {
        // A YAML anchor or tag may stand before the value.
        if let Some(property) =
            short_regex!(r"^(?:&[a-z][\w-]*|!![a-z]+)(?: +|\r?\n)").find(self.rest())
        {
            self.at += property.as_str().trim_end().len();
            self.skip(&[' ']);
        }
        if !self.rest().starts_with(['\r', '\n']) && !self.rest().starts_with("# ") {
            return self.value_on_line(column, depth);
        }
        // The items of a YAML list may stand in the column of its key.
        let mut items = Vec::new();
        while self.skip_blank() && self.column() == column && self.at_list_item() {
            self.at += 1;
            items.push(self.lines(column + 1, depth + 1));
        }
        if items.is_empty() {
            self.lines(column + 1, depth + 1)
        } else {
            Value::List(items)
        }
    }

    fn value_on_line(&mut self, column: usize, depth: usize) -> Value {
        if short_regex!(r"^[|>][+-]?[0-9]?[ \t\r]*\n").is_match(self.rest()) {
            self.at += self.line().len() + 1;
            let belongs = |line: &&str| {
                line.trim().is_empty() || line.len() - line.trim_start().len() > column
            };
            let length: usize = self
                .rest()
                .split_inclusive('\n')
                .take_while(belongs)
                .map(str::len)
                .sum();
            self.at += length;
            return Value::Text(self.at - length..self.at);
        }
        if let Some(value) = self.delimited(depth) {
            self.skip(&[',', ';', ' ']);
            return value;
        }
        let line = self.line();
        self.scalar(line.find(" #").unwrap_or(line.len()))
    }

    /// Reads a value that has brackets, quotes or a heredoc's markers around it.
    fn delimited(&mut self, depth: usize) -> Option<Value> {
        let rest = self.rest();
        if rest.starts_with(['{', '[']) && !rest.starts_with("{{") && depth <= MAX_DEPTH {
            return Some(self.bracketed(depth + 1));
        }
        let marker = short_regex!(r#"^(?:<<-?(\w+)\r?\n|(""")|('''))"#).captures(rest);
        if let Some((opening, [closing])) = marker.map(|found| found.extract()) {
            let start = self.at + opening.len();
            let inside = &self.text[start..];
            let length = if opening.starts_with('<') {
                inside
                    .split_inclusive('\n')
                    .take_while(|line| line.trim() != closing)
                    .map(str::len)
                    .sum()
            } else {
                inside.find(closing).unwrap_or(inside.len())
            };
            self.at = start + length;
            self.at += self.line().len();
            return Some(Value::Text(start..start + length));
        }
        let quoted = short_regex!(r#"^(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*')"#).find(rest)?;
        self.at += quoted.len();
        Some(Value::Text(self.at - quoted.len() + 1..self.at - 1))
    }

    /// Reads from an opening bracket to the closing one, or else to the end of the text.
    fn bracketed(&mut self, depth: usize) -> Value {
        let is_list = self.rest().starts_with('[');
        self.at += 1;
        let mut entries = Vec::new();
        while self.skip_blank() {
            if self.rest().starts_with(['}', ']']) {
                self.at += 1;
                break;
            }
            if self.rest().starts_with(',') {
                self.at += 1;
                continue;
            }
            if depth <= MAX_DEPTH
                && let Some(block) = self.block(depth)
            {
                entries.push(block);
                continue;
            }
            let key = self.key(short_regex!(
                r#"^(?:"((?:[^"\\\n]|\\.)*)"[ \t]*(:|=>?)|'([^'\n]*)'[ \t]*(:|=>?)|([\w.-]+)[ \t]*(:\s|=))"#
            ));
            self.skip(&[' ', '\t', '\r', '\n']);
            let value = self.delimited(depth).unwrap_or_else(|| {
                let bare = short_regex!(r"^(?:\$\{[^{}\n]*\}|[^,}\]\n])*").find(self.rest());
                self.scalar(bare.map_or(0, |bare| bare.len()))
            });
            entries.push(Entry::attribute(key.unwrap_or_default(), value));
        }
        if is_list && entries.iter().all(|entry| entry.key.is_empty()) {
            return Value::List(entries.into_iter().map(|entry| entry.value).collect());
        }
        Value::Object(entries)
    }

    /// Reads the next `length` bytes as a value without quotes.
    fn scalar(&mut self, length: usize) -> Value {
        let written = self.rest()[..length].trim_end();
        let span = self.at..self.at + written.len();
        self.at += length;
        match written {
            "true" | "false" => Value::Bool(written == "true"),
            "" | "null" => Value::Other(Vec::new()),
            _ if written.bytes().all(|byte| byte.is_ascii_digit()) => Value::Number(span),
            _ => Value::Text(span),
        }
    }
}
