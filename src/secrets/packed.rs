//! Text that is packed inside base64, hex, gzip, zip or UTF-16, and how to edit it in place.

use std::io::{Cursor, Read, Write};
use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use itertools::Itertools;

use crate::disk::{self, MAX_INPUT};
use crate::text::regex;

const GZIP: &[u8] = b"\x1f\x8b\x08";
const ZIP: &[u8] = b"PK\x03\x04";

/// A stretch of base64 or hex that holds text or an archive.
pub(super) struct Packed {
    pub span: Range<usize>,
    pub bytes: Vec<u8>,
}

pub(super) fn find(text: &str) -> Vec<Packed> {
    let mut found = Vec::new();
    let runs = regex!(
        r"(?-u)\\[nrt]|(?:[A-Za-z0-9+/]{60,}(?:\r?\n[ \t]*|\\n))+[A-Za-z0-9+/]*={0,2}|[A-Za-z0-9+/_-]{12,}={0,2}"
    );
    for run in runs.find_iter(text).filter(|run| run.len() >= 12) {
        // The last line may be the start of whatever follows the base64.
        let written = run.as_str();
        let without_last = written
            .rfind(['\n', '\\'])
            .map(|end| written[..end].trim_end());
        let is_followed_by_more = text[run.end()..].starts_with([':', '_', '-', '.']);
        let whole = if is_followed_by_more && without_last.is_some() {
            None
        } else {
            Some(written.trim_end())
        };
        for candidate in whole.into_iter().chain(without_last) {
            let candidate = candidate.trim_end_matches("\\n");
            if let Some(bytes) = unpack(candidate) {
                found.push(Packed {
                    span: run.start()..run.start() + candidate.len(),
                    bytes,
                });
                break;
            }
        }
    }
    found
}

fn is_hex(written: &str) -> bool {
    written.len() >= 24 && written.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn decode(written: &str) -> Option<Vec<u8>> {
    if is_hex(written) {
        return hex::decode(written).ok();
    }
    let standard = written
        .replace("\\n", "")
        .replace(char::is_whitespace, "")
        .replace('-', "+")
        .replace('_', "/");
    BASE64_STANDARD_NO_PAD
        .decode(standard.trim_end_matches('='))
        .ok()
}

/// The bytes that `written` encodes, if they are text or an archive.
pub(super) fn unpack(written: &str) -> Option<Vec<u8>> {
    let bytes = decode(written)?;
    let is_printable = |letter: char| !letter.is_control() || letter.is_ascii_whitespace();
    // Short random bytes can be valid UTF-8 by chance, but are seldom ASCII.
    let is_text = std::str::from_utf8(&bytes)
        .is_ok_and(|text| text.chars().all(is_printable) && (text.is_ascii() || text.len() >= 24));
    let is_readable =
        is_text || is_utf16(&bytes) || bytes.starts_with(GZIP) || bytes.starts_with(ZIP);
    (bytes.len() >= 4 && is_readable).then_some(bytes)
}

/// Whether `written` is base64 of something that is no secret in itself: an image, a certificate
/// or a public key.
pub(super) fn is_public_data(written: &str) -> bool {
    let Some(bytes) = decode(written) else {
        return false;
    };
    // In DER, a certificate and a public key start with two sequences, and a private key with one.
    let is_public_der = matches!(
        bytes[..],
        [0x30, 0x82, _, _, 0x30, 0x82 | 0x0d, ..] | [0x30, 0x59, 0x30, 0x13, ..]
    );
    let starts: [&[u8]; 4] = [b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"\0\0\0\x07ssh-"];
    is_public_der || starts.iter().any(|start| bytes.starts_with(start))
}

/// Encodes `bytes` as `original` is encoded, with the same alphabet, padding and line breaks.
pub(super) fn repack(original: &str, bytes: &[u8]) -> String {
    if is_hex(original) {
        return hex::encode(bytes);
    }
    let mut encoded = BASE64_STANDARD.encode(bytes);
    if original.contains(['-', '_']) {
        encoded = encoded.replace('+', "-").replace('/', "_");
    }
    match regex!(r"\s+|\\n").find(original) {
        Some(gap) => encoded
            .as_bytes()
            .chunks(gap.start().max(4))
            .map(String::from_utf8_lossy)
            .join(gap.as_str()),
        None if !original.len().is_multiple_of(4) => encoded.trim_end_matches('=').to_owned(),
        None => encoded,
    }
}

/// PowerShell's encoded commands are UTF-16 with no byte-order mark.
fn is_utf16(bytes: &[u8]) -> bool {
    let is_ascii_unit = |unit: &[u8]| matches!(unit, [1..=127, 0]);
    bytes.starts_with(b"\xff\xfe") && bytes.len() > 8 && bytes[2..8].chunks(2).all(is_ascii_unit)
        || bytes.len() >= 16 && bytes.chunks(2).all(is_ascii_unit)
}

/// Edits the text in `bytes` and keeps its encoding, which may be the bug. Bytes that need no
/// change are returned as they were.
pub(super) fn edit_bytes(bytes: &[u8], edit: &mut dyn FnMut(&str) -> String) -> Vec<u8> {
    let edited = if bytes.starts_with(GZIP) {
        edit_gzip(bytes, edit)
    } else if bytes.starts_with(ZIP) {
        edit_zip(bytes, edit)
    } else {
        None
    };
    edited.unwrap_or_else(|| edit_unpacked(bytes, edit))
}

fn edit_unpacked(bytes: &[u8], edit: &mut dyn FnMut(&str) -> String) -> Vec<u8> {
    let is_big_endian = bytes.starts_with(b"\xfe\xff");
    if !is_big_endian && !bytes.starts_with(b"\xff\xfe") && !is_utf16(bytes) {
        return edit_text_runs(bytes, edit);
    }
    let encoding = if is_big_endian {
        encoding_rs::UTF_16BE
    } else {
        encoding_rs::UTF_16LE
    };
    let text = encoding.decode_without_bom_handling(bytes).0;
    let edited = edit(&text);
    if edited == text {
        return bytes.to_vec();
    }
    edited
        .encode_utf16()
        .flat_map(if is_big_endian {
            u16::to_be_bytes
        } else {
            u16::to_le_bytes
        })
        .collect()
}

/// Edits each stretch of UTF-8 in `bytes`, and leaves the bytes between them.
pub fn edit_text_runs(bytes: &[u8], mut edit: impl FnMut(&str) -> String) -> Vec<u8> {
    let mut edited = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        // Most stretches in random bytes are too short to hold anything.
        let text = if chunk.valid().len() < 4 {
            chunk.valid().to_owned()
        } else {
            edit(chunk.valid())
        };
        edited.extend(text.as_bytes());
        edited.extend(chunk.invalid());
    }
    edited
}

fn edit_gzip(bytes: &[u8], edit: &mut dyn FnMut(&str) -> String) -> Option<Vec<u8>> {
    let content =
        disk::read_from(flate2::read::MultiGzDecoder::new(bytes), "gzip", MAX_INPUT).ok()?;
    let edited = edit_unpacked(&content, edit);
    if edited == content {
        return Some(bytes.to_vec());
    }
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(&edited).ok()?;
    encoder.finish().ok()
}

fn edit_zip(bytes: &[u8], edit: &mut dyn FnMut(&str) -> String) -> Option<Vec<u8>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).ok()?;
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let (mut remaining_bytes, mut changed) = (MAX_INPUT.as_u64(), false);
    for index in 0..archive.len() {
        let mut content = Vec::new();
        let size = archive
            .by_index(index)
            .ok()?
            .take(remaining_bytes + 1)
            .read_to_end(&mut content)
            .ok()?;
        remaining_bytes = remaining_bytes.checked_sub(size as u64)?;
        let edited = edit_unpacked(&content, edit);
        let member = archive.by_index_raw(index).ok()?;
        if edited == content {
            writer.raw_copy_file(member).ok()?;
        } else {
            changed = true;
            writer
                .start_file_from_path(member.enclosed_name()?, member.options())
                .ok()?;
            writer.write_all(&edited).ok()?;
        }
    }
    Some(if changed {
        writer.finish().ok()?.into_inner()
    } else {
        bytes.to_vec()
    })
}
