//! `triage` calls the module that an issue is about, from a registry on loopback.

use rstest::rstest;
use serde_json::json;

use crate::fixture::publish::{self, zip};
use crate::fixture::server::{Reply, Server};
use crate::support::{Folder, Ran};

const INPUTS: &str = "variable \"sizes\" {\n  type = list(number)\n}\n";
const BROKEN: &str = "output \"last\" {\n  value = element([1, 2], -1)\n}\n";
const MENDED: &str = "output \"last\" {\n  value = 2\n}\n";
const ISSUE: &str = "\
# The last size cannot be read
https://github.com/acme/terraform-any-sizes/issues/1

This is with Terraform v1.9.8.

```
Error: Error in function call

  on .terraform/modules/mine/modules/inner/outputs.tf line 2, in output \"last\":
   2:   value = element([1, 2], -1)

Call to function \"element\" failed: cannot use element function with a negative index.
```
";

/// A registry in which 1.1.0 has the bug, and `more` beside it.
fn registry(more: &str) -> Server {
    let server = Server::start();
    publish::discovery(&server);
    let releases = [("1.0.0", MENDED), ("1.1.0", BROKEN), ("1.2.0", MENDED)];
    let versions = releases.map(|(version, _)| json!({ "version": version }));
    let module = "/v1/modules/acme/sizes/any";
    let listing = json!({ "modules": [{ "versions": versions }] });
    server.serve(&format!("{module}/versions"), Reply::json(listing));
    for (version, outputs) in releases {
        let archive = format!("/{version}.zip");
        let location = Reply::json(json!({ "location": archive }));
        server.serve(&format!("{module}/{version}/download"), location);
        let main = format!("{INPUTS}{more}");
        let files = [
            ("modules/inner/main.tf", main.as_bytes()),
            ("modules/inner/outputs.tf", outputs.as_bytes()),
        ];
        server.serve(&archive, Reply::ok(zip(&files)));
    }
    server
}

#[rstest]
#[case::called("", "1.1.0 has the line that its message quotes")]
#[case::block_by_itself(
    "terraform {\n  required_providers {\n    absent = { source = \"example/absent\" }\n  }\n}\n",
    "was taken from acme/sizes/any//modules/inner 1.1.0"
)]
fn the_release_with_the_quoted_line_is_run(#[case] more: &str, #[case] assumption: &str) {
    let (server, folder) = (registry(more), Folder::new());
    let site = server.url("");
    let sources = format!("sources: {{ registries: {{ registry.terraform.io: '{site}' }} }}");
    folder.write("matrix.yaml", sources);
    folder.write("issue.md", ISSUE);
    // The core still comes from its own source, which needs the usual authorities.
    let usual = std::env::var("SSL_CERT_FILE");
    let usual = usual.unwrap_or("/etc/ssl/certs/ca-certificates.crt".to_owned());
    let authorities = std::fs::read_to_string(usual).unwrap() + &server.authority;
    let mut command = folder.command(
        "triage issue.md -o bug.yaml --format json --set terraform=1.9.8 --axis terraform \
         --allow-source registry.terraform.io",
    );
    command
        .env("SSL_CERT_FILE", folder.write("ca.pem", authorities))
        .env("NO_PROXY", "127.0.0.1");
    let result = Ran::of(&mut command).exits(0).json();
    let assumed = result["assumed"].to_string();
    assert!(assumed.contains(assumption), "{result:#}");
}
