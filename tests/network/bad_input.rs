//! Mistakes in `hosts`, `services` and grants.

use rstest::rstest;

use crate::support::Folder;

#[rstest]
#[case(
    "hosts:\n  https://a.test: {}",
    "s.yaml:3: `https://a.test` is not a host name"
)]
#[case("hosts:\n  10.0.0.1: {}", "s.yaml:3: a cell has no route to 10.0.0.1")]
#[case(
    "hosts:\n  a.test:\n    routes:\n      - response: { status: 42 }",
    "42 is not a status"
)]
#[case(
    "hosts:\n  a.test:\n    routes:\n      - request: { path: /a?b }",
    "s.yaml:5: `/a?b` is not a path"
)]
#[case(
    "hosts:\n  a.test:\n    routes:\n      - response: { body: '{{ request.url }}' }",
    "s.yaml:5: `request.url` is no part"
)]
#[case(
    "hosts:\n  a.test:\n    routes:\n      - { response: {}, responses: [{}] }",
    "s.yaml:5: a route has either"
)]
#[case(
    "hosts: { a.test: {} }\nservices:\n  b.test: { image: b, ports: [80] }",
    "s.yaml:4: port 80 is taken"
)]
#[case("grants: { hosts: [a.test] }", "grants")]
fn a_mistake_in_the_file_is_named(#[case] text: &str, #[case] message: &str) {
    Folder::with_scenario(&format!("files: {{}}\n{text}\n"))
        .run("run s.yaml")
        .exits(2)
        .says(message);
}

#[rstest]
#[case("'*'", "is not a host name")]
#[case("https://a.test", "is not NAME or NAME:PORT")]
#[case("a.test=http://127.0.0.1:1/path", "with only a host and port")]
fn a_mistake_in_a_grant_is_named(#[case] grant: &str, #[case] message: &str) {
    Folder::with_scenario("files: {}")
        .run(&format!("run s.yaml --allow-host {grant}"))
        .exits(2)
        .says(message);
}
