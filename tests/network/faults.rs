//! A broken way to a host.

use crate::{assert_finding, cell, fetches, printed, shell};

#[test]
fn resets_and_failures_come_first_and_then_end() {
    let hosts = "hosts:
  a.test:
    faults: { reset_first: 1, fail_first: { requests: 2, status: 503 } }
    routes: [{ responses: [{ reset: true }, { body: fine }] }]";
    let script = "for turn in 1 2 3 4 5; do echo $(get http://a.test/) $(grep -o 'reset by peer' /tmp/said); done";
    let want = ["reset by peer", "503", "503", "reset by peer", "fine 200"];
    assert_eq!(printed(&cell(&shell(hosts, script), "")), want);
}

#[test]
fn latency_holds_a_reply_back() {
    let hosts = "hosts:
  slow.test: { faults: { latency: 1h }, routes: [{}] }
  a.test: { routes: [{ request: { path: /slow }, response: { latency: 1h } }, {}] }";
    let script = "for url in slow.test a.test/slow; do timeout 1 wget -q http://$url || echo late; done; get http://a.test/";
    assert_eq!(
        printed(&cell(&shell(hosts, script), "")),
        ["late", "late", "200"]
    );
}

#[test]
fn an_oversized_client_hello_gets_no_answer() {
    let hosts = "hosts: { a.test: { faults: { drop_client_hello_over: 100 }, routes: [{}] } }";
    let cell = cell(&(fetches("https://a.test/") + hosts), "");
    assert!(
        cell["steps"][0]["diagnostics"]
            .to_string()
            .contains("TLS handshake timeout"),
        "{cell:#}"
    );
    assert_finding(&cell, "a.test dropped a ClientHello of");
}
