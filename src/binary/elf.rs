//! ELF headers, read without loading the file: a provider can be a gigabyte.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use object::elf::{DT_NEEDED, DT_STRTAB, FileHeader64, PT_LOAD, ProgramHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, ReadRef};

/// What an executable needs in order to start. Both are empty for a static one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Linkage {
    pub loader: Option<String>,
    pub libraries: Vec<String>,
}

/// A 64-bit ELF file's segments.
pub(super) struct Elf<'a, R: ReadRef<'a>> {
    pub data: R,
    pub header: &'a FileHeader64<Endianness>,
    pub endian: Endianness,
    pub segments: &'a [ProgramHeader64<Endianness>],
}

impl<'a, R: ReadRef<'a>> Elf<'a, R> {
    pub fn parse(data: R) -> Option<Self> {
        let header = FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        Some(Self {
            data,
            header,
            endian,
            segments: header.program_headers(endian, data).ok()?,
        })
    }

    /// Where the virtual `address` lies in the file.
    pub fn offset(&self, address: u64) -> Option<u64> {
        let mut loaded = self
            .segments
            .iter()
            .filter(|segment| segment.p_type(self.endian) == PT_LOAD);
        loaded.find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr(self.endian))?;
            (within < segment.p_filesz(self.endian))
                .then_some(within)?
                .checked_add(segment.p_offset(self.endian))
        })
    }

    fn libraries(&self) -> Option<Vec<String>> {
        let endian = self.endian;
        let entries = self
            .segments
            .iter()
            .find_map(|segment| segment.dynamic(endian, self.data).ok()?)?;
        let values = |tag| {
            entries
                .iter()
                .filter(move |entry| entry.d_tag(endian) == tag)
                .map(|entry| entry.d_val(endian))
        };
        let names = self.offset(values(DT_STRTAB).next()?)?;
        let name = |at: u64| {
            let start = names.checked_add(at)?;
            let end = start.saturating_add(256).min(self.data.len().ok()?);
            let bytes = self.data.read_bytes_at_until(start..end, 0).ok()?;
            Some(String::from_utf8_lossy(bytes).into_owned())
        };
        Some(values(DT_NEEDED).take(256).filter_map(name).collect())
    }
}

impl Linkage {
    pub fn of_file(path: &Path) -> Result<Self> {
        Self::read(File::open(path)?)
            .with_context(|| format!("{} is not a 64-bit Linux executable", path.display()))
    }

    /// Reads an executable, or as much of its start as there is: the loader is named there.
    pub fn read(file: impl Read + Seek) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = Elf::parse(&cache)?;
        let loader = elf
            .segments
            .iter()
            .find_map(|segment| segment.interpreter(elf.endian, elf.data).ok()?);
        Some(Self {
            loader: loader.map(|name| String::from_utf8_lossy(name).into_owned()),
            libraries: elf.libraries().unwrap_or_default(),
        })
    }
}
