//! Routes, state and the log.

use crate::support::Folder;
use crate::{cell, fetches, printed, shell};

#[test]
fn routes_match_on_every_part_and_echo_the_request() {
    let hosts = r#"
hosts:
  "*.a.test":
    routes: [{ response: { body: "any {{ request.host }}" } }]
  api.a.test:
    ports: [80, 8080]
    routes:
      - request: { path: "/users/{name}/*", query: { page: 2 } }
        response: { body: "{{ request.params.name }} {{ request.query.page }} {{ other }}" }
      - request: { method: post, body: { regex: 'size.: [0-9]' } }
        response: { status: 201, body: "{{ request.json.tags.1 | json }} {{ request.json.size }}" }
      - request: { method: POST, headers: { x-role: admin } }
        response: { body: "{{ request.form.b }} {{ request.headers.X-Role }}" }
      - request: { path: /turns }
        responses: [{ body: first }, { base64: bGF0ZXI= }]
      - response: { status: 404 }
"#;
    let script = r#"
get 'http://API.a.test:8080/users/ann/keys/1?page=2'
get 'http://api.a.test/users/ann/keys/1?page=3'
get --post-data '{"size": 3, "tags": ["x", "y"]}' http://api.a.test/
get --post-data 'a=1&b=c%20d' --header 'X-Role: the admin' http://api.a.test/
for turn in 1 2 3; do get http://api.a.test/turns; done
get http://b.c.a.test/"#;
    let want = [
        "ann 2 {{ other }} 200",
        "404",
        "\"y\" 3 201",
        "c d the admin 200",
        "first 200",
        "later 200",
        "later 200",
        "any b.c.a.test 200",
    ];
    assert_eq!(printed(&cell(&shell(hosts, script), "")), want);
}

#[test]
fn state_lasts_across_steps_and_never_into_another_cell() {
    let scenario = r#"
matrix: { image: alpine, terraform: 1.9.8 }
variants: { a: {}, b: {}, c: {}, d: {} }
files: {}
hosts:
  127.0.0.1:
    ports: [9000]
    routes:
      - { request: { method: POST }, set: { "made {{ request.path }}": yes, last: "{{ request.body }}" } }
      - { when: { "made {{ request.path }}": yes }, response: { body: "{{ state.last }}" } }
      - { when: { last: null }, response: { body: empty } }
steps:
  - { id: one, shell: "wget -qO - http://127.0.0.1:9000/x; wget -qO - --post-data kept http://127.0.0.1:9000/x" }
  - { id: two, shell: "wget -qO - http://127.0.0.1:9000/x" }
expect:
  - steps: { one: { stdout: empty }, two: { stdout: kept } }
"#;
    Folder::with_scenario(scenario)
        .run("run s.yaml --jobs 1")
        .exits(0)
        .says("4 ok");
}

#[test]
fn go_trusts_a_mock_in_an_image_with_no_ca_store_and_the_log_has_it_all() {
    let hosts = "watch: [outputs, requests]\nhosts: { a.test: { routes: [{ label: home, response: { body: hi } }] } }";
    let scenario =
        fetches("https://a.test/?b=2&X-Amz-Date=${uuid()}&a=1") + hosts + "\nsteps: [apply]";
    let result = Folder::with_scenario(&scenario).json("run s.yaml", 0);
    let step = &result["cells"][0]["steps"][0];
    assert_eq!(step["outputs"]["body"], "hi");
    assert_eq!(
        step["network"]["lookups"],
        serde_json::json!([{ "name": "a.test", "found": true }])
    );
    assert!(
        step["network"]["handshakes"][0]["hello_bytes"]
            .as_u64()
            .unwrap()
            > 100
    );
    assert!(
        result["outcomes"]
            .to_string()
            .contains("GET https://a.test/?a=1&b=2 (home) -> 200"),
        "{result:#}"
    );
}

#[test]
fn a_cell_with_no_hosts_gets_no_ca() {
    assert_eq!(
        printed(&cell(&shell("", "echo \"[$SSL_CERT_FILE]\""), "")),
        ["[]"]
    );
}

#[test]
fn many_echoes_of_a_large_request_are_answered() {
    let body = "{{ request.form.absent }}".repeat(50_000);
    let hosts = format!(
        "timeout: 1m\nhosts: {{ a.test: {{ routes: [response: {{ body: '{body}done' }}] }} }}"
    );
    let script = "head -c 2000000 /dev/zero | tr '\\0' x >big; get --post-file big http://a.test/";
    assert_eq!(printed(&cell(&shell(&hosts, script), "")), ["done 200"]);
}

#[test]
fn replies_that_nobody_reads_are_bounded() {
    let body = "x".repeat(15 << 20);
    let hosts = format!(
        "watch: [errors]\nhosts: {{ a.test: {{ routes: [response: {{ body: {body} }}] }} }}"
    );
    let script = "touch begun
        for n in $(seq 12); do
          wget -qO - http://a.test/ | { head -c 1; sleep 0.3; echo >>begun; sleep 600; } &
          until [ $(wc -l <begun) = $n ]; do sleep 0.1; done
        done";
    let cell = cell(&shell(&hosts, script), "");
    // Eight replies of 15 MiB fit in 128.
    assert_eq!(
        (&cell["status"], printed(&cell)),
        (&"ok".into(), vec!["xxxxxxxx"])
    );
    crate::assert_finding(&cell, "beside those that the cell had not read");
}

#[test]
fn two_names_of_one_address_each_answer_on_their_own_ports() {
    let host = |port| format!("{{ ports: [{port}], routes: [response: {{ body: at {port} }}] }}");
    let hosts = format!(
        "hosts: {{ localhost: {}, 127.0.0.1: {} }}",
        host(8080),
        host(9090)
    );
    let script = "get http://localhost:8080/; get http://127.0.0.1:9090/";
    assert_eq!(
        printed(&cell(&shell(&hosts, script), "")),
        ["at 8080 200", "at 9090 200"]
    );
}

#[test]
fn a_body_that_is_not_text_is_echoed_and_stored_whole() {
    let scenario = r#"
matrix: { terraform: 1.9.8 }
files: {}
steps:
  - shell: |
      printf 'A\310B' > body
      { wget -qO- --post-file body http://echo.test/; wget -qO- http://echo.test/; } | od -An -tx1
hosts:
  echo.test:
    routes:
      - { request: { method: POST }, set: { last: "{{ request.body }}" }, response: { body: "{{ request.body }}" } }
      - response: { body: "{{ state.last }}" }
expect: [{ stdout: 41 c8 42 41 c8 42 }]
"#;
    Folder::with_scenario(scenario).run("run s.yaml").exits(0);
}

#[rstest::rstest]
#[case::asked(
    "",
    "{ status: 403 }",
    "{ error: 403, requests: [/.well-known/terraform.json] }"
)]
#[case::version_is_named(
    ", hashicorp/random: 3.6.0",
    "{ status: 403 }",
    "{ status: ok, requests: [] }"
)]
#[case::only_modules(
    "",
    r#"{ body: '{"modules.v1": "/m/"}' }"#,
    "{ status: ok, requests: [] }"
)]
fn init_asks_a_mock_of_a_providers_registry(
    #[case] axis: &str,
    #[case] reply: &str,
    #[case] rule: &str,
) {
    let scenario = format!(
        r#"
matrix: {{ terraform: 1.9.8{axis} }}
files:
  main.tf: |
    terraform {{
      required_providers {{
        random = {{ source = "hashicorp/random", version = "3.6.0" }}
      }}
    }}
steps: [init]
hosts: {{ registry.terraform.io: {{ routes: [{{ response: {reply} }}] }} }}
expect: [{rule}]
"#
    );
    Folder::with_scenario(&scenario).run("run s.yaml").exits(0);
}
