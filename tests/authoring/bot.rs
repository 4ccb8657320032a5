//! The two jobs of the workflow that answers issues, run against a loopback server that follows
//! GitHub's documented API. No runner is involved: the jobs' scripts are run as a runner would.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use crate::issue;
use crate::support::{BINARY, Folder, Ran, profile, repository};

const HOSTILE: &str = "@everyone $(touch injected) ${{ github.token }} <img src=x>";

/// Answers one request about issue 7. Only the token `write` may change `comments`.
fn answer(stream: &TcpStream, issue: &Value, comments: &mut Vec<Value>) -> (u16, Value) {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter()
            .find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.to_owned()))
    };
    let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let text = serde_json::from_slice::<Value>(&body).unwrap_or_default()["body"].take();
    let words: Vec<_> = head[0].split(' ').collect();
    let path = words[1].strip_prefix("/repos/acme/widget/issues/").unwrap();
    match (words[0], path) {
        ("GET", "7") => (200, issue.clone()),
        ("GET", _) => {
            let page: usize = path
                .strip_prefix("7/comments?per_page=100&page=")
                .unwrap()
                .parse()
                .unwrap();
            (
                200,
                json!(comments.chunks(100).nth(page - 1).unwrap_or_default()),
            )
        }
        _ if header("authorization: ").as_deref() != Some("bearer write") => (403, json!({})),
        ("POST", "7/comments") => {
            comments.push(json!({ "id": comments.len(), "user": { "login": "github-actions[bot]" }, "body": text }));
            (201, json!({}))
        }
        (method, _) => {
            assert_eq!(method, "PATCH");
            comments[path
                .strip_prefix("comments/")
                .unwrap()
                .parse::<usize>()
                .unwrap()]["body"] = text;
            (200, json!({}))
        }
    }
}

#[test]
fn the_bot_answers_and_then_edits_its_own_comment() {
    let folder = Folder::new();
    folder
        .run("init --provider acme/widget --action acme/tfrepro@v1")
        .exits(0);
    let text = folder.read(".github/workflows/tfrepro-triage.yml");
    let workflow: Value = serde_saphyr::from_str(&text).unwrap();
    let jobs = &workflow["jobs"];
    assert_eq!(
        jobs["triage"]["permissions"],
        json!({ "contents": "read", "issues": "read" })
    );
    for expression in text
        .split("${{ ")
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap())
    {
        assert!(["github.event.issue.number", "github.token", "runner.temp"].contains(&expression));
    }

    let code = format!(
        "output \"a\" {{\n  value = tonumber(\"{}\")\n}}",
        HOSTILE.replace("${", "$${")
    );
    let body = issue(
        "Terraform v1.9.8",
        &code,
        "Error: Invalid function argument",
        &format!("1. {HOSTILE}"),
    );
    let issue = json!({ "title": HOSTILE, "body": body, "user": { "login": "reporter" } });
    // A stranger's copy of the marker must not be taken for the bot's comment.
    let copy =
        |id| json!({ "id": id, "user": { "login": "other" }, "body": "<!-- tfrepro triage -->" });
    let comments = Arc::new(Mutex::new((0..120).map(copy).collect::<Vec<_>>()));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (api, served) = (
        format!("http://{}", listener.local_addr().unwrap()),
        comments.clone(),
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (status, body) = answer(&stream, &issue, &mut served.lock().unwrap());
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}"
            )
            .unwrap();
        }
    });
    let job = |command: &mut Command| {
        let path = format!(
            "{}:{}",
            Path::new(BINARY).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        command
            .env("PATH", path)
            .env("TFREPRO_PROFILE", profile())
            .env("GITHUB_API_URL", &api);
        command
            .env("RUNNER_TEMP", folder.path(""))
            .env("GITHUB_STEP_SUMMARY", folder.path("summary"));
        command.envs([
            ("GITHUB_SERVER_URL", "https://github.com"),
            ("GITHUB_REPOSITORY", "acme/widget"),
            ("ISSUE", "7"),
            ("NO_PROXY", "127.0.0.1"),
            ("no_proxy", "127.0.0.1"),
        ]);
        Ran::of(command).exits(0);
    };
    let post = jobs["comment"]["steps"][1]["run"].as_str().unwrap();
    for (arguments, verdict) in [
        ("--time-limit 1ms", "**Incomplete"),
        (
            "--set terraform=[1.9.8,1.10.0] --axis terraform",
            "**Reproduced",
        ),
    ] {
        job(Command::new(repository("scripts/action"))
            .current_dir(folder.0.path())
            .envs([("ARGS", arguments), ("ISSUE_TOKEN", "read")]));
        job(Command::new("bash")
            .args(["-eo", "pipefail", "-c", post])
            .current_dir(folder.path("tfrepro/triage"))
            .env("TOKEN", "write"));
        let comments = comments.lock().unwrap();
        assert_eq!(comments.len(), 121);
        assert!(
            comments[120]["body"].as_str().unwrap().contains(verdict),
            "{}",
            comments[120]
        );
    }

    let posted = comments.lock().unwrap()[120]["body"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(posted.contains("@everyone"));
    let mut in_fence = false;
    for event in Parser::new(&posted) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_fence = true,
            Event::End(TagEnd::CodeBlock) => in_fence = false,
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) if !in_fence => {
                assert!(!text.contains('@') && !text.contains("<img"), "{text}");
            }
            _ => {}
        }
    }
    assert!(!folder.path("injected").exists() && !folder.path("tfrepro/triage/injected").exists());
}
