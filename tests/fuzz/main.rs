//! Feeds mutated input to each parser that reads what a cell or a stranger wrote, and fails on a
//! panic or a hang. It is seeded and short; `TFREPRO_FUZZ_SECONDS=600` gives each parser that long
//! with a new seed. The mutations are blind, not guided by coverage.

mod mutate;
mod network;
#[path = "../support/mod.rs"]
mod support;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use rand::RngExt;
use rand::rngs::StdRng;
use tfrepro::axis::{Component, Platform, Product};
use tfrepro::binary::{BuildInfo, Linkage};
use tfrepro::configuration::{Requirements, unpin};
use tfrepro::engine::protocol::{Exit, Reply, Request, Run, Stream};
use tfrepro::engine::wire::Wire;
use tfrepro::runner::{Session, block_on};
use tfrepro::scenario::Scenario;
use tfrepro::source::Wanted;
use tfrepro::terraform::{self, Reading};

use self::mutate::{fuzz, mutated};

fn text(dice: &mut StdRng, seeds: &[&str]) -> String {
    String::from_utf8_lossy(&mutated(dice, seeds)).into_owned()
}

#[test]
fn what_a_core_prints() {
    let seeds = [
        "╷\n│ Error: No luck\n│ \n│   with a.b,\n│   on main.tf line 2, in resource \"a\" \"b\":\n│    2:   x = y\n│     ├──\n│ \n│ Détail.\n╵\n",
        "\x1b[31mWarning: Old\x1b[0m\n\n  on a.tf line 1000:\n1000: x\n\nUse it.\n\n(and one more similar warning elsewhere)\n",
        "  # a.b must be replaced\n-/+ resource \"a\" \"b\" {\n      ~ n = 1 -> 2 # forces replacement\n    }\na.b: Destroying... [id=1]\na.b: Creating...\n",
        "!!!!!!!!!!!!! TERRAFORM CRASH !!!!!!!!!!!!!\n\nboom\npanic: x [recovered]\ngoroutine 1 [running]:\nStack trace from the p plugin:\n",
        r#"{"type":"diagnostic","@message":"m","diagnostic":{"severity":"error","summary":"s","range":{"filename":"f","start":{"line":1}}}}"#,
        "{\"type\":\"planned_change\",\"change\":{\"action\":\"replace\",\"resource\":{\"addr\":\"a.b\"}}}\n{\"type\":\"outputs\",\"outputs\":{\"a\":{\"value\":[1]}}}\n",
        r#"{"resource_changes":[{"address":"a","change":{"actions":["delete","create"],"before":{"a":1},"after":{"a":[2]},"after_unknown":{"a":[true]},"replace_paths":[["a"]]}}],"output_changes":{"o":{"after":{"x":1},"after_unknown":{"y":true}}},"planned_values":{"root_module":{"resources":[{"address":"a","values":{"a":1},"sensitive_values":{"a":true}}]}}}"#,
    ];
    fuzz(move |dice| {
        let (stdout, stderr) = (text(dice, &seeds), text(dice, &seeds));
        let readings = [Reading::Stream, Reading::Validation, Reading::Text, Reading::Data];
        let said =
            readings.map(|reading| terraform::read(reading, dice.random_range(0..3), &stdout, &stderr));
        let plan = terraform::read_plan(stdout.as_bytes());
        plan.is_some() || said.iter().any(|said| !said.diagnostics.is_empty())
    });
}

/// A real executable, in which some of the bytes that are read are wrong.
struct Damaged<'a>(File, &'a mut StdRng);

impl Read for Damaged<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.0.read(buffer)?;
        while length > 0 && self.1.random_bool(0.2) {
            let reach = [40, length][self.1.random_range(0..2)].min(length);
            buffer[self.1.random_range(0..reach)] =
                [0, 0x80, 0xff, self.1.random()][self.1.random_range(0..4)];
        }
        Ok(length)
    }
}

impl Seek for Damaged<'_> {
    fn seek(&mut self, to: SeekFrom) -> std::io::Result<u64> {
        self.0.seek(to)
    }
}

#[test]
fn go_build_information() {
    let session = Session::new(tfrepro::Options::from_env().unwrap(), Default::default()).unwrap();
    let wanted = Wanted { component: &Component::Core(Product::Terraform), core: Product::Terraform };
    // Go wrote pointers before 1.18, and inline strings since.
    let cores = ["0.13.7", "1.15.5"].map(|version| {
        block_on(session.catalog.program(wanted, &version.parse().unwrap(), Platform::HOST))
            .unwrap()
            .unwrap()
            .package
            .main
    });
    let minors = cores
        .each_ref()
        .map(|core| BuildInfo::read(File::open(&core.path).unwrap()).unwrap().go_minor().unwrap());
    assert!(minors[0] < 18 && minors[1] > 18, "{minors:?}");
    fuzz(move |dice| {
        let file = File::open(&cores[dice.random_range(0..2)].path).unwrap();
        Linkage::read(Damaged(file.try_clone().unwrap(), dice));
        BuildInfo::read(Damaged(file, dice)).inspect(|info| drop((info.godebug(), info.go_minor()))).is_some()
    });
}

#[test]
fn agent_frames() {
    let exit = Exit { code: 1, cpu_millis: 2, peak_memory: 3, exceeded: None };
    let run = Run {
        argv: vec!["é".into()],
        env: vec![("a".into(), "b".into())],
        terminal: Some((1, 2)),
        ..Run::default()
    };
    let replies = [
        Reply::Exited { id: 1, exit },
        Reply::Output { id: 1, stream: Stream::Stderr, data: vec![1; 9] },
        Reply::Missing { digests: vec!["a".into(); 3] },
        Reply::Connected { connection: 1, to: "127.1.0.1:443".parse().unwrap() },
    ];
    let seeds: Vec<_> = replies
        .iter()
        .map(Wire::frame)
        .chain([Request::Run { id: 1, run }.frame()])
        .map(|frame| frame[4..].to_vec())
        .collect();
    fuzz(move |dice| {
        let body = mutated(dice, &seeds);
        let reply = Reply::decode(&body)
            .inspect(|reply| assert_eq!(Reply::decode(&reply.frame()[4..]).as_ref(), Some(reply)));
        Request::decode(&body).is_some() || reply.is_some()
    });
}

#[test]
fn issue_texts() {
    let seeds = [
        "Crash on plan\n\n### Terraform Version\n\n```\nTerraform v1.9.8\n+ provider registry.terraform.io/hashicorp/random v3.6.0\n```\n\n### Terraform Configuration Files\n\n```hcl\n# main.tf\nresource \"random_id\" \"é\" {\n  keepers = { a = <<-EOT\n  x\n  EOT\n  }\n}\n```\n\n### Steps to Reproduce\n\n1. `terraform apply -var x=1`\n",
        "Title\r\n\r\n[someone]\r\n\r\nAWS Provider Version\r\n\r\n5.65.0\r\n\r\n╷\r\n│ Error: No luck\r\n│   on a.tf line 2\r\n╵\r\nprovider \"aws\" {\r\n  secret_key = \"abc\"\r\n}\r\nFROM alpine:3.16.2\r\npanic: boom\r\n<!-- note --><details>\r\n",
        "[other]\n\nOpenTofu v1.9.1\n~~~yaml\nfiles:\n  main.tf: ''\n~~~\n",
    ];
    fuzz(move |dice| {
        let Ok(draft) = tfrepro::import::parse(&text(dice, &seeds)) else { return false };
        Scenario::parse(&draft.scenario.to_yaml().unwrap(), "the import").unwrap();
        true
    });
}

#[test]
fn scenarios_and_their_configuration() {
    let files =
        std::fs::read_dir(support::repository("scenarios")).unwrap().flatten().map(|entry| entry.path());
    let seeds: Vec<_> = itertools::sorted(files).filter_map(|path| std::fs::read(path).ok()).collect();
    let versions = [("terraform", "0.12.31"), ("hashicorp/aws", "1.0.0")]
        .map(|(name, at)| (name.parse().unwrap(), at.parse().unwrap()));
    fuzz(move |dice| {
        let Ok(scenario) = Scenario::parse(&String::from_utf8_lossy(&mutated(dice, &seeds)), "s") else {
            return false;
        };
        unpin(&scenario.files, &Requirements::of(&scenario.files), &versions);
        true
    });
}
