//! Finds secrets in a table whose first line names its columns, such as a CSV file.

use std::ops::Range;

use super::{Found, Kind, names, values};

pub(super) fn find(text: &str) -> Vec<Found> {
    let mut found = Vec::new();
    let Some((header, rows)) = text.split_once('\n') else {
        return found;
    };
    let is_header = header
        .chars()
        .all(|letter| letter.is_alphanumeric() || " _-\"\r,;|\t\u{feff}".contains(letter));
    let Some(separator) = header.chars().find(|letter| ",;|\t".contains(*letter)) else {
        return found;
    };
    if !is_header || !names::mentions_secret(header) {
        return found;
    }
    let titles: Vec<&str> = cells(header, separator)
        .into_iter()
        .map(|cell| &header[cell])
        .collect();
    let evidence: Vec<_> = titles.iter().map(|title| names::evidence(title)).collect();
    let mut start = header.len() + 1;
    for row in rows.split_inclusive('\n') {
        for ((cell, title), evidence) in cells(row, separator)
            .into_iter()
            .zip(&titles)
            .zip(&evidence)
        {
            if evidence.is_some_and(|evidence| values::is_secret(&row[cell.clone()], evidence)) {
                found.push(Found {
                    span: start + cell.start..start + cell.end,
                    kind: Kind::Named((*title).to_owned()),
                });
            }
        }
        start += row.len();
    }
    found
}

/// The content of each cell of `row`, without quotes or padding.
fn cells(row: &str, separator: char) -> Vec<Range<usize>> {
    let (mut cells, mut start, mut in_quotes) = (Vec::new(), 0, false);
    for (at, letter) in row.char_indices().chain([(row.len(), separator)]) {
        in_quotes ^= letter == '"';
        if letter == separator && !in_quotes {
            let padding = ['"', ' ', '\r', '\n'];
            let content = row[start..at].trim_start_matches(padding);
            let first = at - content.len();
            cells.push(first..first + content.trim_end_matches(padding).len());
            start = at + 1;
        }
    }
    cells
}
