//! What a cell printed stays text in every format, as independent parsers see it.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use rstest::rstest;
use serde_json::{Value, json};

use crate::support::{Folder, Ran};

/// Every piece has the word `EVIL` in it, so that a test can ask where the pieces ended up.
const HOSTILE: &str = "</script><img src=EVIL> a|EVIL\\|b `EVIL` @EVIL #1 \u{1b}[31mEVIL\u{ffff} ]]> [EVIL](javascript:x)\n```\n````\n</details>\n# EVIL";

/// A real run and a real bisect, with hostile text then put wherever a result has free text.
static RESULTS: LazyLock<[Value; 2]> = LazyLock::new(|| {
    let main = format!(
        "output \"a\" {{\n  value = 1\n  precondition {{\n    condition = !fileexists(\"${{path.module}}/bad\")\n    error_message = {}\n  }}\n}}\n",
        json!(HOSTILE)
    );
    let scenario = json!({
        "title": HOSTILE.replace('\u{ffff}', ""), "issue": "javascript:alert(1)//EVIL", "matrix": { "terraform": ["1.5.7", "1.9.8"], "image": ["ubuntu", "alpine"] },
        "files": { "main.tf": main.replace('\u{ffff}', "\\uffff") }, "by_version": [{ "when": { "terraform": "1.9.8" }, "files": { "bad": "" } }],
        "expect": [{ "status": "ok" }],
    });
    let folder = Folder::with_scenario(&scenario.to_string());
    let (mut run, mut bisect) = (
        folder.json("run s.yaml", 1),
        folder.run("bisect s.yaml --format json").json(),
    );
    for result in [&mut run, &mut bisect] {
        for key in ["command", "tfrepro"] {
            result[key] = json!(HOSTILE);
        }
        result["cells"][0]["findings"] = json!([HOSTILE]);
        result["cells"][0]["digests"] = json!({ HOSTILE: HOSTILE });
    }
    bisect["headline"] = json!(HOSTILE);
    bisect["boundaries"][0]["compare"] = json!("data:text/html,EVIL");
    bisect["boundaries"][0]["causes"] = json!([{ "text": HOSTILE, "confirmed": true }, { "text": HOSTILE.repeat(2), "confirmed": false, "background": true }]);
    let link = "javascript:alert(1)//EVIL";
    let mut suspect = json!({ "commit": "0123456789ab", "title": HOSTILE, "pull": 1, "why": [HOSTILE], "link": link });
    suspect["upstream"] = suspect.clone();
    bisect["boundaries"][0]["suspects"] = json!([suspect]);
    bisect["boundaries"][0]["history_notes"] = json!([HOSTILE]);
    bisect["boundaries"][0]["crash_site"] =
        json!({ "function": HOSTILE, "file": HOSTILE, "line": 1, "link": link });
    [run, bisect]
});

fn render(result: &Value, format: &str) -> String {
    let folder = Folder::new();
    folder.write("result.json", result.to_string());
    let Ran {
        code,
        stdout,
        stderr,
    } = folder.run(&format!("report result.json --format {format}"));
    assert!(matches!(code, Some(0 | 1 | 3)), "{stderr}");
    assert!(
        stdout.contains(&format!("{} profile", result["profile"].as_str().unwrap())),
        "{stdout}"
    );
    assert!(!stdout.contains('\u{1b}'));
    stdout
}

#[rstest]
fn markdown_has_foreign_text_only_in_code(#[values(0, 1)] kind: usize) {
    let markdown = render(&RESULTS[kind], "markdown");
    let (mut fenced, mut in_code, mut tables) = (false, 0, 0);
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        let is_hostile = format!("{event:?}").contains("EVIL");
        match event {
            Event::Start(Tag::CodeBlock(_)) => fenced = true,
            Event::End(TagEnd::CodeBlock) => fenced = false,
            Event::Start(Tag::Table(_)) => tables += 1,
            Event::Code(_) => in_code += usize::from(is_hostile),
            _ => assert!(fenced || !is_hostile, "{event:?} in\n{markdown}"),
        }
    }
    assert!(
        in_code > 0 && tables == 1 && markdown.contains("sha256"),
        "{markdown}"
    );
}

#[rstest]
fn html_has_no_markup_but_its_own(#[values(0, 1)] kind: usize) {
    let html = render(&RESULTS[kind], "html");
    assert_eq!(
        [
            html.matches("<script").count(),
            html.matches("</script").count()
        ],
        [2, 2]
    );
    assert!(
        !html.contains("<img") && !html.contains("href=") && html.contains("&lt;img src=EVIL&gt;")
    );
    let data = html
        .split_once("id=\"data\">")
        .unwrap()
        .1
        .split_once("</script>")
        .unwrap()
        .0;
    let data: Value = serde_json::from_str(data).unwrap();
    assert_eq!(
        data["cells"].as_array().unwrap().len(),
        RESULTS[kind]["cells"].as_array().unwrap().len()
    );
}

#[test]
fn junit_fails_where_the_run_does() {
    let mut result = RESULTS[0].clone();
    result["cells"][0]["status"] = json!("unavailable");
    let xml = render(&result, "junit");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let number = |name: &str| {
        document
            .descendants()
            .filter(|node| node.has_tag_name(name))
            .count()
    };
    assert_eq!(
        ["testcase", "failure", "error", "img"].map(number),
        [4, 2, 1, 0]
    );
    assert_eq!(
        ["tests", "failures", "errors"]
            .map(|name| document.root_element().attribute(name).unwrap()),
        ["4", "2", "1"]
    );
    assert!(document.descendants().any(|node| {
        node.text()
            .is_some_and(|text| text.contains("</script><img src=EVIL>"))
    }));
    assert!(!document.root_element().has_attribute("skipped"));
    roxmltree::Document::parse(&render(&RESULTS[1], "junit")).unwrap();
}

#[test]
fn a_large_result_fits_a_comment_and_a_page() {
    let mut result = RESULTS[0].clone();
    let (cell, scenario) = (result["cells"][1].clone(), result["scenarios"][0].clone());
    let outcome = result["outcomes"][cell["outcome"].as_str().unwrap()].clone();
    let renamed = |mut value: Value, key: &str, number: usize| {
        value[key] = json!(format!("scenario-{number}"));
        value
    };
    result["scenarios"] = (0..50)
        .map(|number| renamed(scenario.clone(), "name", number))
        .collect();
    let cells = (0..2000).map(|number| {
        let mut cell = renamed(cell.clone(), "scenario", number % 50);
        (cell["axes"]["terraform"], cell["outcome"]) = (
            json!(format!("1.0.{number}")),
            json!(format!("{:012x}", number % 997)),
        );
        cell
    });
    result["cells"] = cells.collect();
    (0..997).for_each(|number| result["outcomes"][format!("{number:012x}")] = outcome.clone());
    let markdown = render(&result, "markdown");
    assert!(
        markdown.len() < 65_536
            && markdown.contains("does not fit")
            && markdown.contains("To repeat it")
    );
    assert_eq!(
        render(&result, "html").matches("class=\"tile ").count(),
        2000
    );
}
