//! The build information that Go's linker writes into every executable.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use object::read::elf::FileHeader;
use object::read::elf::SectionHeader;
use object::{Endian, ReadCache, ReadRef};

use super::elf::Elf;

const MAGIC: &[u8] = b"\xff Go buildinf:";
const INLINE_STRINGS: u8 = 0x2;
/// More than any real list of modules.
const MAX_BYTES: u64 = 4 << 20;

/// A module that went into the build, after any `replace`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Module {
    pub path: String,
    pub version: String,
}

/// What `go version -m` prints about an executable.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BuildInfo {
    /// Such as `1.23.0`.
    pub toolchain: String,
    /// The import path of the package that was built.
    pub package: Option<String>,
    /// The path of the main module.
    pub main: Option<String>,
    /// By the path that code imports.
    pub dependencies: BTreeMap<String, Module>,
    /// Such as `CGO_ENABLED` and `DefaultGODEBUG`.
    pub settings: BTreeMap<String, String>,
}

impl BuildInfo {
    /// `None` for anything but a Go program.
    pub fn read(file: impl Read + Seek) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = Elf::parse(&cache)?;
        let sections = elf.header.sections(elf.endian, elf.data).ok()?;
        let (_, section) = sections.section_by_name(elf.endian, b".go.buildinfo")?;
        let (offset, size) = section.file_range(elf.endian)?;
        let bytes = elf.data.read_bytes_at(offset, size.min(MAX_BYTES)).ok()?;
        if !bytes.starts_with(MAGIC) {
            return None;
        }
        let (header, mut rest) = bytes.split_at_checked(32)?;
        let (toolchain, modules) = if header[15] & INLINE_STRINGS == 0 {
            // Before Go 1.18 the header points at two (address, length) pairs.
            let word = |bytes: &[u8]| Some(elf.endian.read_u64(*bytes.first_chunk()?));
            let at = |address, length: u64| {
                elf.data
                    .read_bytes_at(elf.offset(address)?, length.min(MAX_BYTES))
                    .ok()
            };
            let string = |pointer: &[u8]| {
                let pair = at(word(pointer)?, 16)?;
                at(word(pair)?, word(&pair[8..])?)
            };
            (
                string(&header[16..])?,
                string(&header[24..]).unwrap_or_default(),
            )
        } else {
            (prefixed(&mut rest)?, prefixed(&mut rest)?)
        };
        // The module text is wrapped in a 16-byte marker at each end.
        let modules = modules
            .get(16..modules.len().saturating_sub(16))
            .unwrap_or_default();
        Some(Self::parse(
            &String::from_utf8_lossy(toolchain),
            &String::from_utf8_lossy(modules),
        ))
    }

    fn parse(toolchain: &str, modules: &str) -> Self {
        let toolchain = toolchain
            .trim_start_matches("go")
            .split([' ', '-'])
            .next()
            .unwrap_or_default();
        let mut info = Self {
            toolchain: toolchain.to_owned(),
            ..Self::default()
        };
        let mut last = "";
        for line in modules.lines() {
            let module = |path: &str, version: &str| Module {
                path: path.to_owned(),
                version: version.to_owned(),
            };
            match line.split('\t').collect::<Vec<_>>()[..] {
                ["path", path] => info.package = Some(path.to_owned()),
                ["mod", path, ..] => info.main = Some(path.to_owned()),
                ["dep", path, version, ..] => {
                    last = path;
                    info.dependencies
                        .insert(path.to_owned(), module(path, version));
                }
                ["=>", path, version, ..] if !last.is_empty() => {
                    info.dependencies
                        .insert(last.to_owned(), module(path, version));
                }
                ["build", setting] => {
                    if let Some((key, value)) = setting.split_once('=') {
                        info.settings.insert(key.into(), value.into());
                    }
                }
                _ => {}
            }
        }
        info
    }

    /// The GODEBUG settings that differ from the toolchain's own.
    pub fn godebug(&self) -> BTreeMap<&str, &str> {
        let settings = self
            .settings
            .get("DefaultGODEBUG")
            .map_or("", |all| all.trim_matches('"'));
        settings
            .split(',')
            .filter_map(|setting| setting.split_once('='))
            .collect()
    }

    /// The minor number of the toolchain: 23 for Go 1.23.0.
    pub fn go_minor(&self) -> Option<u32> {
        let minor = self.toolchain.strip_prefix("1.")?;
        minor
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }
}

/// Takes a string with a varint length from the front of `bytes`.
fn prefixed<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let width = bytes.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1;
    let length = bytes[..width]
        .iter()
        .rev()
        .fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
    let (string, rest) = bytes[width..].split_at_checked(length)?;
    *bytes = rest;
    Some(string)
}
