//! What cores print, issues, and scenario files.

use tfrepro::configuration::{Requirements, unpin};
use tfrepro::outcome::{self, StepResult};
use tfrepro::scenario::Scenario;
use tfrepro::terraform::{self, OutputFormat, ParsedOutput};

use super::Target;

/// The same text is read in each way, from either stream, and made into facts.
pub fn what_a_core_prints() -> Target {
    let seeds = [
        "╷\n│ Error: No luck\n│ \n│   with a.b,\n│   on main.tf line 2, in resource \"a\" \"b\":\n│    2:   x = y\n│     ├──\n│ \n│ Détail.\n╵\n",
        "\x1b[31mWarning: Old\x1b[0m\n\n  on a.tf line 1000:\n1000: x\n\nUse it.\n\n(and one more similar warning elsewhere)\n",
        "  # a.b must be replaced\n-/+ resource \"a\" \"b\" {\n      ~ n = 1 -> 2 # forces replacement\n    }\na.b: Destroying... [id=1]\na.b: Creating...\n",
        "!!!!!!!!!!!!! TERRAFORM CRASH !!!!!!!!!!!!!\n\nboom\npanic: x [recovered]\ngoroutine 1 [running]:\nStack trace from the p plugin:\n",
        r#"{"type":"diagnostic","@message":"m","diagnostic":{"severity":"error","summary":"s","range":{"filename":"f","start":{"line":1}}}}"#,
        "{\"type\":\"planned_change\",\"change\":{\"action\":\"replace\",\"resource\":{\"addr\":\"a.b\"}}}\n{\"type\":\"outputs\",\"outputs\":{\"a\":{\"value\":[1]}}}\n",
        r#"{"resource_changes":[{"address":"a","change":{"actions":["delete","create"],"before":{"a":1},"after":{"a":[2]},"after_unknown":{"a":[true]},"replace_paths":[["a"]]}}],"output_changes":{"o":{"after":{"x":1},"after_unknown":{"y":true}}},"planned_values":{"root_module":{"resources":[{"address":"a","values":{"a":1},"sensitive_values":{"a":true}}]}}}"#,
    ];
    let scenario = Scenario::parse("files: {}", "s").unwrap();
    Target::new(seeds, move |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let documents = [terraform::read_state(bytes), terraform::read_outputs(bytes)];
        let mut understood =
            terraform::read_plan(bytes).is_some() || documents.iter().any(Option::is_some);
        for reading in [
            OutputFormat::Stream,
            OutputFormat::Validation,
            OutputFormat::Text,
            OutputFormat::Data,
        ] {
            let (stdout, stderr) = if reading == OutputFormat::Data {
                ("", &*text)
            } else {
                (&*text, "")
            };
            let ParsedOutput {
                diagnostics,
                crash,
                changes,
                outputs,
                stdout,
                ..
            } = terraform::read(reading, (bytes.len() % 3) as i32, stdout, stderr);
            understood |= !diagnostics.is_empty();
            let mut step = StepResult::blank("plan".parse().unwrap(), terraform::Subcommand::Plan);
            step.diagnostics = diagnostics;
            step.crash = crash;
            step.changes = changes;
            step.outputs = outputs.unwrap_or_default();
            step.stdout = stdout;
            outcome::facts(&[step], &scenario, |_| true);
        }
        understood
    })
}

/// Whatever is imported has to load again.
pub fn issue_texts() -> Target {
    let seeds = [
        "Crash on plan\n\n### Terraform Version\n\n```\nTerraform v1.9.8\n+ provider registry.terraform.io/hashicorp/random v3.6.0\n```\n\n### Terraform Configuration Files\n\n```hcl\n# main.tf\nresource \"random_id\" \"é\" {\n  keepers = { a = <<-EOT\n  x\n  EOT\n  }\n}\n```\n\n### Steps to Reproduce\n\n1. `terraform apply -var x=1`\n",
        "Title\r\n\r\n[someone]\r\n\r\nAWS Provider Version\r\n\r\n5.65.0\r\n\r\n╷\r\n│ Error: No luck\r\n│   on a.tf line 2\r\n╵\r\nprovider \"aws\" {\r\n  secret_key = \"abc\"\r\n}\r\nFROM alpine:3.16.2\r\npanic: boom\r\n<!-- note --><details>\r\n",
        "[other]\n\nOpenTofu v1.9.1\n~~~yaml\nfiles:\n  main.tf: ''\n~~~\n",
    ];
    Target::new(seeds, |bytes| {
        let Ok(draft) = tfrepro::import::parse(&String::from_utf8_lossy(bytes)) else {
            return false;
        };
        Scenario::parse(&draft.scenario.to_yaml().unwrap(), "the import").unwrap();
        true
    })
}

pub fn scenarios() -> Target {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let files = itertools::sorted(files.flatten().map(|entry| entry.path()));
    let versions = [("terraform", "0.12.31"), ("hashicorp/aws", "1.0.0")]
        .map(|(name, at)| (name.parse().unwrap(), at.parse().unwrap()));
    Target::new(
        files.filter_map(|path| std::fs::read(path).ok()),
        move |bytes| {
            let Ok(scenario) = Scenario::parse(&String::from_utf8_lossy(bytes), "s") else {
                return false;
            };
            unpin(
                &scenario.files,
                &Requirements::of(&scenario.files),
                &versions,
            );
            true
        },
    )
}
