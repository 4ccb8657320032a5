//! Executables. A real one is too large to mutate, so an input is just the bytes that the parser
//! reads, in the order in which it reads them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use tfrepro::Options;
use tfrepro::axis::{Component, Platform, Product};
use tfrepro::binary::{BuildInfo, Linkage};
use tfrepro::runner::{Session, block_on};
use tfrepro::source::ProgramRef;

use super::Target;

const LENGTH: u64 = 256 << 20;

/// A file, and what has been read of it.
struct Recorded<'a>(File, &'a mut Vec<u8>);

impl Read for Recorded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .inspect(|length| self.1.extend(&buffer[..*length]))
    }
}

impl Seek for Recorded<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

/// Gives its bytes in order, wherever they are sought.
struct Replayed<'a>(&'a [u8]);

impl Read for Replayed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for Replayed<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        Ok(if let SeekFrom::Start(at) = to {
            at
        } else {
            LENGTH
        })
    }
}

pub fn go_build_information() -> Target {
    let matrix = Some(concat!(env!("CARGO_MANIFEST_DIR"), "/matrix.yaml").into());
    let session = Session::new(
        Options {
            matrix,
            ..Options::from_env().unwrap()
        },
        Default::default(),
    )
    .unwrap();
    let wanted = ProgramRef {
        component: &Component::Core(Product::Terraform),
        core: Product::Terraform,
    };
    // Go wrote pointers before 1.18, and inline strings since.
    let seeds = [("0.13.7", false), ("1.15.5", true)].map(|(version, inline)| {
        let core = block_on(session.catalog.program(
            wanted,
            &version.parse().unwrap(),
            Platform::HOST,
        ));
        let path = core.unwrap().unwrap().package.main.path;
        let (mut build, mut linkage) = (Vec::new(), Vec::new());
        let info = BuildInfo::read(Recorded(File::open(&path).unwrap(), &mut build)).unwrap();
        assert_eq!(info.go_minor().unwrap() >= 18, inline);
        assert_eq!(BuildInfo::read(Replayed(&build)), Some(info));
        Linkage::read(Recorded(File::open(&path).unwrap(), &mut linkage)).unwrap();
        [build, linkage]
    });
    Target::new(seeds.concat(), |bytes| {
        Linkage::read(Replayed(bytes));
        BuildInfo::read(Replayed(bytes))
            .inspect(|info| drop((info.godebug(), info.go_minor())))
            .is_some()
    })
}
