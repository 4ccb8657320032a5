//! What a person is told about a call that went nowhere.

use rstest::rstest;

use crate::{assert_finding, cell, fetches};

#[rstest]
#[case("https://b.test/", "called b.test, which is not mocked")]
#[case(
    "https://a.test:8443/",
    "port 8443 of a.test, which is open on 80, 443 only"
)]
#[case(
    "http://127.0.0.1:8200/",
    "called 127.0.0.1:8200, where nothing listens"
)]
#[case(
    "https://a.test/other",
    "No route of a.test fits GET https://a.test/other"
)]
fn a_call_that_nothing_answers_is_named(#[case] url: &str, #[case] finding: &str) {
    let hosts = "hosts: { a.test: { routes: [{ request: { path: /known } }] } }";
    assert_finding(&cell(&(fetches(url) + hosts), ""), finding);
}
