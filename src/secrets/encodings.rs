//! The ways in which one value is written in different places.

use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::text::regex;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Escape {
    Plain,
    /// Inside a JSON or HCL string.
    Json,
    /// Likewise, as Go writes it: with `<`, `>` and `&` escaped too.
    GoJson,
    /// In a document that is itself inside a string.
    JsonTwice,
    Url,
    /// In a query, where a space is `+`.
    Query,
    /// In a path, where `/` stays.
    Path,
    /// In a form, as browsers and JavaScript write it.
    Form,
}

impl Escape {
    pub const ALL: [Self; 8] = [
        Self::Plain,
        Self::Json,
        Self::GoJson,
        Self::JsonTwice,
        Self::Url,
        Self::Query,
        Self::Path,
        Self::Form,
    ];

    pub fn apply(self, value: &str) -> String {
        match self {
            Self::Plain => value.to_owned(),
            Self::Json => {
                let quoted = serde_json::Value::from(value).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
            Self::GoJson => Self::Json
                .apply(value)
                .replace('<', r"\u003c")
                .replace('>', r"\u003e")
                .replace('&', r"\u0026"),
            Self::JsonTwice => Self::Json.apply(&Self::GoJson.apply(value)),
            Self::Url => utf8_percent_encode(value, RESERVED).to_string(),
            Self::Query => Self::Url.apply(value).replace("%20", "+"),
            Self::Path => Self::Url.apply(value).replace("%2F", "/"),
            Self::Form => url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        }
    }

    /// The value that `written` stands for, and how it was escaped.
    pub fn undo(written: &str) -> (String, Self) {
        let json = |text: &str| serde_json::from_str::<String>(&format!("\"{text}\"")).ok();
        let url = percent_decode_str(written)
            .decode_utf8()
            .ok()
            .map(String::from);
        let twice = json(written).and_then(|once| json(&once));
        let readings = [
            (twice, Self::JsonTwice),
            (json(written), Self::Json),
            (json(written), Self::GoJson),
            (url, Self::Url),
        ];
        let faithful = readings.into_iter().find_map(|(value, escape)| {
            Some((
                value.filter(|value| value != written && escape.apply(value) == written)?,
                escape,
            ))
        });
        faithful.unwrap_or_else(|| (written.to_owned(), Self::Plain))
    }
}

/// Everything by which `value` can be recognised in a program's output.
pub(super) fn traces(value: &str) -> Vec<String> {
    let mut traces: Vec<String> = Escape::ALL
        .iter()
        .map(|escape| escape.apply(value))
        .collect();
    traces.extend(
        value
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= 24)
            .map(str::to_owned),
    );
    traces.push(BASE64_STANDARD.encode(value));
    if value.len() >= 8 {
        traces.push(hex::encode(value));
        // Inside a longer text, its base64 depends on where it starts, and its ends on its neighbours.
        for lead in 0..3_usize {
            let encoded = BASE64_STANDARD_NO_PAD.encode(" ".repeat(lead) + value);
            let middle = &encoded[(lead * 8).div_ceil(6)..(lead + value.len()) * 8 / 6];
            traces.extend([
                middle.to_owned(),
                middle.replace('+', "-").replace('/', "_"),
                Escape::Url.apply(middle),
            ]);
        }
    }
    traces
}

/// The content of a JSON or HCL string, and where each of its bytes is written.
pub(super) struct Unescaped {
    pub text: String,
    /// For each escape: its end in `text`, and its end in the file.
    anchors: Vec<(usize, usize)>,
}

impl Unescaped {
    /// Undoes the escapes in `span` of `file`. A text with real line breaks is a heredoc or a block,
    /// which has none.
    pub fn new(file: &str, span: Range<usize>) -> Self {
        let written = &file[span.clone()];
        let (mut text, mut copied) = (String::new(), 0);
        let mut anchors = vec![(0, span.start)];
        if written.contains('\\') && !written.contains('\n') {
            for escape in regex!(r#"\\(?:u[0-9a-fA-F]{4}|["\\/nrt])"#).find_iter(written) {
                let Ok(letter) =
                    serde_json::from_str::<String>(&format!("\"{}\"", escape.as_str()))
                else {
                    continue;
                };
                text.extend([&written[copied..escape.start()], &letter]);
                copied = escape.end();
                anchors.push((text.len(), span.start + copied));
            }
        }
        text.push_str(&written[copied..]);
        Self { text, anchors }
    }

    /// Where `span` of the content is written in the file.
    pub fn locate(&self, span: &Range<usize>) -> Range<usize> {
        let position = |at: usize| {
            let (inner, outer) =
                self.anchors[self.anchors.partition_point(|(inner, _)| *inner <= at) - 1];
            outer + at - inner
        };
        position(span.start)..position(span.end)
    }
}
