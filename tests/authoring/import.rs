//! `import` reads each kind of template. The texts in issues/ were written for these tests.

use std::io::{BufRead, BufReader, Write};

use proptest::prelude::*;
use rstest::rstest;
use serde_json::json;
use tfrepro::import::parse;

use crate::support::{Folder, Ran};
use crate::{file, paths, scenario, steps};

const CORE: &str = include_str!("issues/core.md");
const TOFU: &str = include_str!("issues/tofu.md");
const AWS: &str = include_str!("issues/aws.txt");
const GOOGLE: &str = include_str!("issues/google.md");
const OLD: &str = include_str!("issues/old.md");

#[rstest]
#[case(CORE, "{ terraform: 1.9.1 }", &["main.tf"], "plan", r"no expansion has been registered for terraform_data\.worker", "Not found: an image")]
#[case(TOFU, "{ image: ubuntu, opentofu: 1.9.1, hashicorp/random: 3.6.0 }", &["main.tf", "names/main.tf", "small.tfvars"], "apply -var-file small.tfvars", "Invalid Attribute Value.*value must be at least 1", "left out: \"rm -rf /tmp/cache\"")]
#[case(AWS, "{ terraform: 1.5.7, hashicorp/aws: 5.31.0 }", &["main.tf"], "apply", r"reading SQS Queue \S+ request \S+ timed out", "main.tf:7 is not valid HCL")]
#[case(GOOGLE, "{ terraform: 1.8.5, hashicorp/google: 5.40.0, acme/widget: 0.3.1 }", &["main.tf", "provider_sources.tf"], "labels = {}", "forces replacement", "hashicorp/time 0.9.1")]
#[case(OLD, "{ image: terraform, terraform: 0.11.14, hashicorp/random: 2.1.2 }", &["main.tf"], "apply", "generated insufficient random bytes", "Used and not declared: var.bytes")]
fn each_template_is_read_however_its_lines_end(
    #[case] text: &str,
    #[case] reported: &str,
    #[case] files: &[&str],
    #[case] in_steps: &str,
    #[case] symptom: &str,
    #[case] note: &str,
) {
    let draft = parse(text).unwrap();
    assert_eq!(draft.scenario.reported.to_string(), reported);
    assert_eq!(paths(&draft.scenario), files);
    assert!(
        steps(&draft.scenario).contains(in_steps),
        "{}",
        steps(&draft.scenario)
    );
    let crash = draft.scenario.expect[0]
        .crash
        .as_ref()
        .map(ToString::to_string);
    assert_eq!(
        crash.or(draft
            .scenario
            .symptom
            .as_ref()
            .map(|own| format!("/{own}/"))),
        Some(format!("/{symptom}/"))
    );
    assert!(draft.notes.join("\n").contains(note), "{:#?}", draft.notes);
    for end in ["\r\n", "  \n"] {
        assert_eq!(
            parse(&text.replace('\n', end)).unwrap().scenario,
            draft.scenario
        );
    }
}

#[test]
fn an_import_reproduces_and_an_incomplete_one_does_not_pass() {
    let folder = Folder::new();
    folder.write("issue.md", CORE);
    folder.run("import issue.md -o bug.yaml").exits(0);
    assert_eq!(
        folder.json("run bug.yaml", 0)["cells"][0]["status"],
        "crash"
    );

    let incomplete = folder.write("less.md", CORE.replace("  count = ", "  # count = "));
    Ran::of(
        folder
            .command("import -o less.yaml")
            .stdin(std::fs::File::open(incomplete).unwrap()),
    )
    .exits(0);
    folder
        .run("run less.yaml")
        .exits(1)
        .says("expected a crash");
}

#[test]
fn secrets_are_replaced_and_a_comment_can_be_chosen() {
    let folder = Folder::new();
    folder.write("issue.txt", AWS);
    folder
        .run("import issue.txt -o a.yaml")
        .exits(0)
        .says("main.tf: secret_key")
        .says("--comment 2");
    let imported = scenario(&folder.read("a.yaml"));
    assert_eq!(
        imported.title.as_deref(),
        Some("A queue's policy cannot be read")
    );
    assert!(
        file(&imported, "main.tf").ends_with("EOF\n}\n")
            && !folder.read("a.yaml").contains("Zq81hYb3kkP0")
    );
    folder
        .run("import issue.txt -o b.yaml --comment 2")
        .exits(0);
    assert_eq!(
        file(&scenario(&folder.read("b.yaml")), "main.tf"),
        "resource \"aws_sqs_queue\" \"jobs\" {\n  name = \"jobs\"\n}\n"
    );
    folder
        .run("import issue.txt -o c.yaml --comment 3")
        .exits(2)
        .says("the last comment is 2");
    folder.write("thanks.txt", "Thank you!\n");
    folder
        .run("import thanks.txt -o c.yaml")
        .exits(2)
        .says("no configuration, no version and no error");
}

#[test]
fn a_pasted_scenario_is_taken_as_it_is() {
    let yaml = "matrix:\n  terraform: '>= 1.10'\nfiles:\n  main.tf: |\n    output \"a\" { value = 1 }\nsteps:\n  - shell: echo hi\n";
    assert_eq!(
        parse(&format!("{CORE}\n````yaml\n{yaml}````\n"))
            .unwrap()
            .scenario,
        scenario(yaml)
    );
}

#[test]
fn an_issue_is_fetched_page_by_page() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let api = format!("http://{}/v3", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let granted = head
                .iter()
                .any(|line| line == "authorization: Bearer for-the-test");
            let (status, body) = match head[0]
                .split(' ')
                .nth(1)
                .unwrap()
                .strip_prefix("/v3/repos/acme/")
            {
                // The issue was transferred, so its comments are under another repository.
                Some("widget/issues/7") if granted => (
                    200,
                    json!({ "title": "It crashes", "body": null, "user": { "login": "reporter" },
                            "comments_url": format!("http://{}/v3/repos/acme/moved/issues/9/comments", stream.local_addr().unwrap()) }),
                ),
                Some("moved/issues/9/comments?per_page=100&page=1") => {
                    (200, json!(vec![json!({ "body": "+1", "user": null }); 100]))
                }
                Some("moved/issues/9/comments?per_page=100&page=2") => {
                    (200, json!([{ "body": CORE, "user": { "login": "other" } }]))
                }
                _ => (404, json!({ "message": "Not Found" })),
            };
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}"
            )
            .unwrap();
        }
    });
    let folder = Folder::new();
    let import = |token: &str| {
        let mut command = folder.command(&format!(
            "import https://github.com/acme/widget/issues/7#top -o bug.yaml --github-api {api}"
        ));
        Ran::of(
            command
                .env("GITHUB_TOKEN", token)
                .env("NO_PROXY", "127.0.0.1"),
        )
    };
    import("").exits(2).says("needs GITHUB_TOKEN");
    import("for-the-test")
        .exits(0)
        .says("The configuration is that of comment 101");
    let imported = scenario(&folder.read("bug.yaml"));
    assert_eq!(
        (imported.title.as_deref(), imported.issue.as_deref()),
        (
            Some("It crashes"),
            Some("https://github.com/acme/widget/issues/7")
        )
    );
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn any_jumble_of_reports_gives_an_error_or_a_scenario_that_loads(picks in prop::collection::vec((any::<prop::sample::Index>(), 1..12_usize), 0..10)) {
        let lines: Vec<_> = [CORE, TOFU, AWS, GOOGLE, OLD].iter().flat_map(|text| text.lines()).collect();
        let text: Vec<_> = picks.iter().flat_map(|(at, length)| lines.iter().skip(at.index(lines.len())).take(*length).copied()).collect();
        if let Ok(draft) = parse(&text.join("\n")) {
            prop_assert_eq!(scenario(&draft.scenario.to_yaml().unwrap()), draft.scenario);
        }
    }
}

#[rstest]
fn a_replacement_seen_in_an_apply_is_reproduced(#[values(1, 2)] applies: usize) {
    let folder = Folder::new();
    let text = format!(
        "Always replaced\n\n### Terraform Version\n\nTerraform v1.9.8\n\n### Terraform Configuration Files\n\n\
         ```hcl\nresource \"terraform_data\" \"a\" {{\n  triggers_replace = timestamp()\n}}\n```\n\n\
         ### Actual Behavior\n\n```\n  ~ triggers_replace = \"a\" -> (known after apply) # forces replacement\n```\n\n\
         ### Steps to Reproduce\n\n{}",
        "1. `terraform apply`\n".repeat(applies)
    );
    folder.write("issue.md", text);
    folder.run("import issue.md -o bug.yaml").exits(0);
    let outcomes = folder.json("run bug.yaml", 0)["outcomes"].take();
    assert_eq!(
        outcomes.as_object().unwrap().values().next().unwrap()["symptom"],
        "present"
    );
}
