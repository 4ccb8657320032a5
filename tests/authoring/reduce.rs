//! `reduce` keeps the bug and drops the rest.

use serde_json::{Value, json};
use tfrepro::scenario::Scenario;

use crate::new::{data_resource, state};
use crate::support::{Folder, each};
use crate::{file, paths, scenario, steps};

/// Seventeen lines for each of `numbers`, whose blocks refer to each other and to the ones before.
fn unrelated(numbers: std::ops::Range<usize>) -> String {
    let one = |n: usize| {
        let before = if n == 0 {
            "\"first\"".to_owned()
        } else {
            format!("terraform_data.r{}.id", n - 1)
        };
        format!(
            "# Service {n}\nvariable \"v{n}\" {{\n  default = \"v\"\n}}\nlocals {{\n  l{n} = \"${{var.v{n}}}-{n}\"\n}}\n\n\
             resource \"terraform_data\" \"r{n}\" {{\n  input = {{\n    name   = local.l{n}\n    before = {before}\n  }}\n}}\n\
             output \"o{n}\" {{\n  value = local.l{n}\n}}\n"
        )
    };
    numbers.map(one).collect()
}

/// Reduces a scenario, given as JSON, which is YAML too.
fn reduce(original: Value, arguments: &str) -> (Folder, Scenario) {
    let folder = Folder::with_scenario(&original.to_string());
    let ran = folder
        .run(&format!("reduce s.yaml -o small.yaml {arguments}"))
        .exits(0);
    println!("{}{}", ran.stderr, ran.stdout);
    let small = scenario(&folder.read("small.yaml"));
    (folder, small)
}

#[test]
fn a_crash_is_dug_out_of_500_lines() {
    let bug = "resource \"terraform_data\" \"worker\" {\n  count = terraform_data.worker[0].input == \"on\" ? 2 : 1\n";
    let main = format!(
        "{}{bug}  input = terraform_data.r3.id\n}}\n{}",
        unrelated(0..14),
        unrelated(14..30)
    );
    let original = json!({
        "matrix": { "terraform": "1.9.1", "hashicorp/random": "3.6.0" }, "env": { "UNUSED": "1" },
        "files": { "main.tf": main, "random.tf": "resource \"random_pet\" \"unused\" {}\n", "README.md": "Hello\n" },
        "hosts": { "api.example.test": { "routes": [{ "response": { "status": 200 } }] } },
        "steps": ["version", "plan -parallelism=3"],
    });
    let (folder, small) = reduce(original, "");
    assert_eq!(
        (paths(&small), file(&small, "main.tf")),
        (
            vec!["main.tf"],
            &*(bug.replace(" == \"on\" ? 2 : 1", "") + "}\n")
        )
    );
    assert!(small.env.is_empty() && small.hosts.is_empty() && small.steps.is_empty());
    assert_eq!(small.matrix.to_string(), "{ terraform: 1.9.1 }");
    assert_eq!(
        folder.json("run small.yaml", 0)["cells"][0]["status"],
        "crash"
    );
}

#[test]
fn a_run_that_succeeds_keeps_its_difference_from_the_version_before() {
    let bug = "resource \"tls_private_key\" \"leaf\" {\n  algorithm = \"ED25519\"\n}\n\
               resource \"tls_self_signed_cert\" \"leaf\" {\n  private_key_pem = tls_private_key.leaf.private_key_pem\n  \
               validity_period_hours = 48\n  allowed_uses = [\"server_auth\", \"client_auth\"]\n}\n";
    let original = json!({
        "matrix": { "terraform": "1.9.8", "hashicorp/tls": ["4.1.0", "4.2.0"] }, "reported": { "hashicorp/tls": "4.2.0" },
        "files": { "main.tf": unrelated(0..3) + bug },
        "steps": [{ "run": "apply", "with": { "hashicorp/tls": "4.0.6" } }, "plan"],
    });
    let (folder, small) = reduce(original, "");
    assert_eq!(
        file(&small, "main.tf"),
        bug.replace("\"server_auth\", \"client_auth\"", "")
    );
    let cells = &folder.json("run small.yaml", 0)["cells"];
    assert_eq!(
        [0, 1].map(|cell| each(&cells[cell]["steps"][1]["changes"], "action")),
        [vec![], vec!["replace"]]
    );
}

#[test]
fn a_perpetual_diff_keeps_its_apply_and_its_cause() {
    let main = "resource \"terraform_data\" \"calm\" {}\nresource \"terraform_data\" \"restless\" {\n  input = timestamp()\n}\n";
    let original = json!({ "matrix": { "terraform": "1.9.8" }, "files": { "main.tf": main }, "steps": ["apply", "plan -detailed-exitcode"] });
    let (_, small) = reduce(original, "");
    assert_eq!(
        (file(&small, "main.tf"), small.steps.len()),
        (main.split_once('\n').unwrap().1, 2)
    );
}

#[test]
fn a_silent_check_keeps_what_it_checks() {
    let steps =
        json!(["apply", { "shell": "test \"$(terraform output -raw a 2>/dev/null)\" = right" }]);
    let files = json!({ "main.tf": "output \"a\" { value = \"wrong\" }\n" });
    let (_, small) = reduce(
        json!({ "matrix": { "terraform": "1.9.8" }, "files": files, "steps": steps }),
        "",
    );
    assert!(file(&small, "main.tf").contains("wrong"));
}

#[test]
fn state_and_modules_shrink() {
    let resources = ["a", "b", "c"].map(|name| data_resource(name, "old", &[]));
    let blocks = ["a", "b", "c"].map(|name| {
        format!("resource \"terraform_data\" \"{name}\" {{\n  input = module.m.{name}\n}}\n")
    });
    let original = json!({
        "matrix": { "terraform": "1.9.8" },
        "files": {
            "main.tf": format!("module \"m\" {{\n  source = \"./m\"\n  x = \"new\"\n  y = 2\n}}\n{}", blocks.concat()).replace("module.m.b\n", "module.m.b\n  lifecycle { prevent_destroy = true }\n  triggers_replace = module.m.b\n"),
            "m/main.tf": "variable \"x\" {}\nvariable \"y\" {}\noutput \"a\" { value = var.y }\noutput \"b\" { value = var.x }\noutput \"c\" { value = 3 }\n",
            "terraform.tfstate": state(resources.to_vec()).to_string(),
        },
    });
    let (_, small) = reduce(original, "");
    assert_eq!(
        (paths(&small), tfrepro::reduce::lines(&small)),
        (vec!["main.tf", "terraform.tfstate"], 4)
    );
    let left: Value = serde_json::from_str(file(&small, "terraform.tfstate")).unwrap();
    assert_eq!(each(&left["resources"], "name"), ["b"]);
}

#[test]
fn strings_and_scripts_that_the_bug_does_not_need_become_placeholders() {
    let main = "locals {\n  hosts = { primary = \"db.acme.example\" } # Acme's own\n}\n\
                output \"a\" {\n  value = \"acme-${file(\"start.sh\")}-${upper(<<-EOT\n    acme notes\n  EOT\n)}${element([], length(local.hosts.primary))}\"\n}\n";
    let files = json!({ "main.tf": main, "start.sh": "#!/bin/sh\nssh admin@acme.example\n" });
    let (folder, small) = reduce(
        json!({ "matrix": { "terraform": "1.9.8" }, "files": files }),
        "",
    );
    let text = folder.read("small.yaml");
    assert!(
        !text.to_lowercase().contains("acme") && small.made_up_values,
        "{text}"
    );
    folder.run("run small.yaml").exits(0).says("empty list");
}

#[test]
fn a_cost_is_measured_against_the_cheaper_cell() {
    let grow =
        "[ -f heavy ] || exit 0; dd if=/dev/zero of=/dev/null bs=$(cat size) count=1 2>/dev/null";
    let original = json!({
        "matrix": { "terraform": "1.9.8" }, "watch": ["memory"], "ratio": 2.5,
        "files": { "size": "64M", "heavy": "", "light": "" },
        "variants": { "slow": { "env": { "SLOW": "1", "UNUSED": "1" } }, "quick": {} },
        "steps": [{ "shell": format!("[ -z \"$SLOW\" ] || {{ {grow}; }}") }],
    });
    let (_, small) = reduce(original, "--against variant=quick");
    assert_eq!(paths(&small), ["size", "heavy"]);
    assert_eq!(small.variants[0].env.len(), 1);
}

#[test]
fn a_flaky_failure_stays_flaky() {
    let toss = "[ -f coin ] && [ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ] && exit 0; exit 4";
    let original = json!({ "matrix": { "terraform": "1.9.8" }, "repeat": 20, "files": { "coin": "" }, "steps": [{ "shell": toss }] });
    let (_, small) = reduce(original, "");
    assert_eq!(
        (paths(&small), steps(&small).contains("urandom")),
        (vec!["coin"], true)
    );
}

#[test]
fn a_file_that_does_not_parse_shrinks_by_lines() {
    let original = json!({ "matrix": { "terraform": "1.9.8" }, "files": { "main.tf": unrelated(0..2) + "locals {\n  a ~> 1\n}\n" } });
    assert!(file(&reduce(original, "").1, "main.tf").lines().count() <= 3);
}

#[test]
fn nothing_is_written_where_there_is_no_bug() {
    let folder =
        Folder::with_scenario("matrix: { terraform: 1.9.8 }\nfiles: { main.tf: 'locals {}' }\n");
    folder
        .run("reduce s.yaml -o small.yaml")
        .exits(2)
        .says("succeeds and shows nothing");
    folder
        .run("reduce s.yaml -o small.yaml --match boom")
        .exits(2)
        .says("does not show the symptom");
    folder
        .run("reduce s.yaml -o small.yaml --allow-host localhost:9")
        .exits(2)
        .says("reaches no real host");
    folder
        .run("reduce s.yaml -o s.yaml")
        .exits(2)
        .says("s.yaml exists");
    assert!(!folder.path("small.yaml").exists());
}

#[test]
fn the_same_error_is_kept_even_if_errors_are_not_watched() {
    let main = "locals {\n  l = [1]\n}\noutput \"a\" {\n  value = local.l[5]\n}\n";
    let original = json!({ "matrix": { "terraform": "1.9.8" }, "watch": ["outputs"], "files": { "main.tf": main } });
    let cells = reduce(original, "").0.json("run small.yaml", 0)["cells"].take();
    assert_eq!(
        each(&cells[0]["steps"][0]["diagnostics"], "summary"),
        ["Invalid index"]
    );
}

#[test]
fn entries_go_from_inside_a_function_call() {
    let entries: String = (0..40).map(|at| format!("    k{at} = \"x\"\n")).collect();
    let main =
        format!("locals {{\n  big = merge({{}}, {{\n{entries}    bad = [\"a\"][5]\n  }})\n}}\n");
    let original = json!({ "matrix": { "terraform": "1.9.8" }, "files": { "main.tf": main } });
    let small = reduce(original, "").0.read("small.yaml");
    assert!(
        small.contains("bad") && !small.contains("\"x\"") && !small.contains("k1"),
        "{small}"
    );
}

#[test]
fn comments_and_blank_lines_go_even_at_the_time_limit() {
    let main = "# About it.\n\n\n\nlocals {\n  a = [1][5]\n}\n";
    let original = json!({ "matrix": { "terraform": "1.9.8" }, "files": { "main.tf": main } });
    let small = reduce(original, "--time-limit 1ms").0.read("small.yaml");
    assert!(
        small.contains("|\n    locals {") && !small.contains("About"),
        "{small}"
    );
}

/// A module that computes a length for each of three passwords, of which the last is too short.
fn computed_in_a_module(versions: Value) -> Value {
    let module = "variable \"base\" {}\nvariable \"names\" {}\nlocals {\n  lengths = { for at, name in var.names : name => var.base - 4 * at }\n}\n\
                  resource \"random_password\" \"each\" {\n  for_each = local.lengths\n  length = each.value\n  min_upper = 3\n  keepers = { name = each.key }\n}\n";
    let main =
        "module \"m\" {\n  source = \"./m\"\n  base = 5 * 2\n  names = [\"a\", \"b\", \"c\"]\n}\n";
    json!({
        "matrix": { "terraform": "1.9.8", "hashicorp/random": versions },
        "files": { "main.tf": main, "m/main.tf": unrelated(0..10) + module },
    })
}

#[rstest::rstest]
fn an_error_that_a_module_computes_ends_as_one_plain_resource(
    #[values("always", "never")] shortcuts: &str,
) {
    let original = computed_in_a_module(json!("3.6.3"));
    let (_, small) = reduce(original, &format!("--shortcuts {shortcuts}"));
    assert_eq!(
        (paths(&small), file(&small, "main.tf")),
        (
            vec!["main.tf"],
            "resource \"random_password\" \"each\" {\n  length = 2\n  min_upper = 3\n}\n"
        )
    );
}

#[test]
fn a_wrong_value_is_not_replaced_by_a_literal() {
    let main = "locals {\n  a = 2\n}\noutput \"o\" {\n  value = pow(local.a, 3)\n}\n";
    let original = json!({ "matrix": { "terraform": "1.9.8" }, "files": { "main.tf": main } });
    assert_eq!(
        file(&reduce(original, "--match 'o = 8'").1, "main.tf"),
        main
    );
}

#[test]
fn a_regression_does_not_become_a_mistake_that_every_version_refuses() {
    // `can` is false where the core lacks the function, and the index is then out of range.
    let main = "locals {\n  a = [1][can(issensitive(1)) ? 0 : 5]\n}\n";
    let original = json!({
        "matrix": { "terraform": ["1.7.5", "1.9.8"] }, "reported": { "terraform": "1.7.5" },
        "files": { "main.tf": main },
    });
    let (folder, _) = reduce(original, "");
    assert_eq!(
        each(&folder.json("run small.yaml", 0)["cells"], "status"),
        ["error", "ok"]
    );
}

#[test]
fn a_sensitive_value_is_not_written_out() {
    let main = "resource \"random_password\" \"a\" {\n  length = 12\n}\nresource \"terraform_data\" \"b\" {\n  \
                lifecycle {\n    precondition {\n      condition = length(random_password.a.result) < 5\n      error_message = \"No.\"\n    }\n  }\n}\n";
    let original = json!({ "matrix": { "terraform": "1.9.8", "hashicorp/random": "3.6.3" }, "files": { "main.tf": main }, "steps": ["apply"] });
    let small = reduce(original, "").1;
    assert!(file(&small, "main.tf").contains("random_password.a.result"));
}

#[rstest::rstest]
fn replies_that_were_not_served_go(#[values("15m", "1ms")] limit: &str) {
    let reply = |path: &str| json!({ "step": "plan", "request": { "method": "GET", "target": path }, "status": 200, "body": "x" });
    let main = "data \"http\" \"a\" {\n  url = \"https://used.example.test/a\"\n  lifecycle {\n    postcondition {\n      \
                condition = self.status_code == 201\n      error_message = \"No.\"\n    }\n  }\n}\n";
    let original = json!({
        "matrix": { "terraform": "1.9.8", "hashicorp/http": "3.4.0" }, "files": { "main.tf": main },
        "hosts": {
            "used.example.test": { "recorded": [reply("/z"), reply("/a")] },
            "unused.example.test": { "recorded": [reply("/b")] },
        },
    });
    let small = reduce(
        original,
        &format!("--time-limit {limit} --match 'postcondition failed'"),
    )
    .1;
    let replies = small.hosts.values().flat_map(|host| &host.recorded);
    let targets: Vec<_> = replies.map(|reply| &*reply.request.target).collect();
    assert_eq!((small.hosts.len(), targets), (1, vec!["/a"]));
}
