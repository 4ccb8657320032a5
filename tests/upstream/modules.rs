//! Remote modules are fetched by the host, so that the cell needs no network.

use serde_json::{Value, json};

use crate::fixture::git::Repository;
use crate::fixture::publish::{self, zip};
use crate::fixture::real;
use crate::fixture::server::Reply;
use crate::fixture::signer::Signer;
use crate::fixture::world::{PROVIDER, World};
use crate::support::Ran;

fn output(value: &str) -> String {
    format!("output \"o\" {{ value = {value} }}\n")
}

fn calling(source: &str, more: &str) -> String {
    format!(
        "module \"m\" {{\n  source = \"{source}\"\n  {more}\n}}\n{}",
        output("module.m.o")
    )
}

/// A world that runs the real core, with the repository `m` on its server.
fn world() -> (World, Repository) {
    let world = World::new(Signer::new());
    publish::discovery(&world.server);
    world.configure(&format!("allow: ['{}']", world.server.host));
    let core = real::program("terraform", "1.9.8");
    let matrix = world
        .folder
        .read("matrix.yaml")
        .replace("1.9.8", &json!(core).to_string());
    world.folder.write("matrix.yaml", matrix);
    world.server.serve_git(&world.folder.path("git"));
    let repository = Repository::new(world.folder.path("git/m"));
    (world, repository)
}

fn shown(ran: Ran) -> Vec<Value> {
    let result = ran.exits(0).json();
    assert_eq!(result["cells"][0]["status"], "ok", "{result:#}");
    result["cells"][0]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["outputs"]["o"].clone())
        .collect()
}

fn list_versions(world: &World, versions: &[&str]) {
    let versions: Vec<_> = versions
        .iter()
        .map(|version| json!({ "version": version }))
        .collect();
    world.server.serve(
        "/v1/modules/acme/m/any/versions",
        Reply::json(json!({ "modules": [{ "versions": versions }] })),
    );
}

#[test]
fn a_registry_module_brings_its_own_modules_and_providers_and_is_pinned() {
    let (world, repository) = world();
    world.publish_provider(real::zip("hashicorp/random", "3.6.0", PROVIDER));
    let inner = format!(
        "resource \"random_pet\" \"a\" {{}}\n{}",
        output("file(\"${path.module}/text\")")
    );
    let inner = zip(&[("top/main.tf", inner.as_bytes()), ("top/text", b"one")]);
    world.server.serve("/inner", Reply::ok(inner));
    std::os::unix::fs::symlink(
        "../shared/call.tf",
        world
            .folder
            .write("git/m/b/x", "")
            .with_file_name("call.tf"),
    )
    .unwrap();
    repository.commit(&[
        (".gitattributes", "shared/* export-ignore\n"),
        ("a/main.tf", &calling("../b", "")),
        (
            "shared/call.tf",
            &calling(&world.server.url("/inner//*?archive=zip"), ""),
        ),
        (
            "examples/main.tf",
            "provider \"unheard-of\" {}\nmodule \"x\" { source = \"a.invalid/b/c/d\" }\n",
        ),
    ]);
    repository.git(&["tag", "--annotate", "--message=One", "v1.0.0"]);
    let location = format!("git::{}?ref=v1.0.0", world.server.url("/git/m"));
    world.server.serve(
        "/v1/modules/acme/m/any/1.0.0/download",
        Reply::status(204).header("x-terraform-get", &location),
    );
    // As OpenTofu's registry answers.
    world.server.serve(
        "/v1/modules/acme/m/any/1.1.0/download",
        Reply::json(json!({ "location": "/next.zip" })),
    );
    world.server.serve(
        "/next.zip",
        Reply::ok(zip(&[("a/main.tf", output("\"next\"").as_bytes())])),
    );

    list_versions(&world, &["0.9.0", "2.0.0", "1.0.0"]);
    world
        .folder
        .write("main.tf", calling("acme/m/any//a", "version = \"~> 1.0\""));
    assert_eq!(shown(world.run("run main.tf --format json")), ["one"]);
    assert!(
        world
            .folder
            .read("matrix.lock")
            .contains("registry.terraform.io/acme/m/any ~> 1.0")
    );

    list_versions(&world, &["1.0.0", "1.1.0"]);
    let asked = world.server.requests().len();
    assert_eq!(
        shown(world.run("run main.tf --format json --locked --offline")),
        ["one"]
    );
    assert_eq!(world.server.requests().len(), asked);
    assert_eq!(
        shown(world.run("run main.tf --format json --refresh")),
        ["next"]
    );
}

#[test]
fn a_step_can_upgrade_a_git_module() {
    let (world, repository) = world();
    let old = repository.commit(&[("old.tf", &output("\"old\""))]);
    repository.git(&["rm", "--quiet", "old.tf"]);
    let new = repository.commit(&[("new.tf", &output("\"new\""))]);
    let at = |query: &str| json!({ "main.tf": calling(&format!("git::{}{query}", world.server.url("/git/m")), "") });
    let scenario = json!({
        "files": at(&format!("?ref={}", &old[..8])),
        "steps": ["apply", { "run": "apply", "files": at("") }],
    });
    world.folder.write("s.yaml", scenario.to_string());
    assert_eq!(shown(world.run("run s.yaml --format json")), ["old", "new"]);
    assert!(world.folder.read("matrix.lock").contains(&new));
}

#[test]
fn a_link_out_of_a_module_and_a_module_that_calls_itself_are_refused() {
    let (world, repository) = world();
    let secret = world.folder.write("secret", "text");
    for (branch, target) in [
        ("absolute", secret.to_str().unwrap()),
        ("relative", "../../secret"),
    ] {
        std::fs::remove_file(repository.0.join("link")).ok();
        std::os::unix::fs::symlink(target, repository.0.join("link")).unwrap();
        repository.commit(&[]);
        repository.git(&["branch", branch]);
        world.folder.write(
            "main.tf",
            calling(
                &format!("git::{}?ref={branch}", world.server.url("/git/m")),
                "",
            ),
        );
        world
            .run("build main.tf")
            .exits(3)
            .says("its link `link` leads out of the module");
    }
    let endless = calling(&world.server.url("/self.zip"), "");
    world.server.serve(
        "/self.zip",
        Reply::ok(zip(&[("main.tf", endless.as_bytes())])),
    );
    world.folder.write("main.tf", endless);
    world
        .run("build main.tf")
        .exits(3)
        .says("nested more than 8 deep");
}

#[test]
fn git_follows_no_submodule_and_has_the_persons_settings_only_where_they_are_lent() {
    let (world, repository) = world();
    let submodule = format!(
        "[submodule \"s\"]\npath = s\nurl = {}\n",
        world.server.url("/submodule")
    );
    let first = repository.commit(&[("main.tf", &output("1")), (".gitmodules", &submodule)]);
    repository.git(&[
        "update-index",
        "--add",
        "--cacheinfo",
        &format!("160000,{first},s"),
    ]);
    repository.git(&["commit", "--quiet", "--message=Add a submodule"]);
    world.folder.write(
        "main.tf",
        calling(&format!("git::{}", world.server.url("/git/m")), ""),
    );
    world.folder.write(
        "home/.gitconfig",
        "[http]\nextraHeader = Authorization: mine\n",
    );
    let authorised = || {
        let mut build = world.command("build main.tf");
        build
            .env("HOME", world.folder.path("home"))
            .env("GIT_CONFIG_GLOBAL", world.folder.path("home/.gitconfig"));
        Ran::of(&mut build).exits(0);
        world
            .server
            .requests()
            .iter()
            .any(|request| request.headers.contains_key("authorization"))
    };
    assert!(!authorised());
    let matrix = world
        .folder
        .read("matrix.yaml")
        .replace("allow:", "git_credentials:");
    world.folder.write("matrix.yaml", matrix);
    assert!(authorised());
    assert!(
        world
            .server
            .requests()
            .iter()
            .all(|request| request.path.starts_with("/git/m/"))
    );
}

#[test]
fn a_mocked_host_and_a_mistaken_address_are_left_to_the_core() {
    let (world, _) = world();
    let mock = json!({ "modules.example.com": { "routes": [{ "request": {}, "response": { "status": 404 } }] } });
    for (source, error) in [
        ("modules.example.com/a/b/c", "modules.example.com"),
        ("modules/vpc", "source address"),
    ] {
        let scenario = json!({ "files": { "main.tf": calling(source, "") }, "hosts": mock });
        world.folder.write("s.yaml", scenario.to_string());
        let cell = &world.run("run s.yaml --format json").exits(0).json()["cells"][0];
        assert_eq!(cell["status"], "error");
        assert!(
            cell["steps"][0]["diagnostics"].to_string().contains(error),
            "{cell:#}"
        );
    }
    assert!(world.server.requests().is_empty());
}

#[test]
fn a_remote_module_is_reduced_too() {
    let (world, repository) = world();
    let unused = "resource \"terraform_data\" \"unused\" {}\n";
    repository.commit(&[("main.tf", &(output("file(\"missing\")") + unused))]);
    let main = calling(&format!("git::{}", world.server.url("/git/m")), "");
    world.folder.write(
        "s.yaml",
        json!({ "files": { "main.tf": main } }).to_string(),
    );
    world
        .run("reduce s.yaml -o small.yaml")
        .exits(0)
        .says("Remote modules are reduced too");
    let small = world.folder.read("small.yaml");
    assert!(
        small.contains("missing") && !small.contains("unused") && !small.contains("git::"),
        "{small}"
    );
}

#[rstest::rstest]
#[case::larger_than_a_frame(2, 0, "1 ok")]
#[case::too_many_copies(9, 3, "256")]
fn large_modules_run_up_to_their_limit(
    #[case] calls: usize,
    #[case] code: i32,
    #[case] want: &str,
) {
    let (world, _) = world();
    let data: Vec<u8> = (0..30 << 20).map(|at: u32| (at >> 20) as u8).collect();
    let digest = tfrepro::store::Digest::of(&data);
    let check = format!(
        "output \"o\" {{ value = regex(\"{digest}\", filesha256(\"${{path.module}}/data\")) }}"
    );
    world.server.serve(
        "/big.zip",
        Reply::ok(zip(&[("main.tf", check.as_bytes()), ("data", &data)])),
    );
    let call = |at| {
        format!(
            "module \"m{at}\" {{ source = \"{}\" }}\n",
            world.server.url("/big.zip")
        )
    };
    world
        .folder
        .write("main.tf", (0..calls).map(call).collect::<String>());
    world.run("run main.tf").exits(code).says(want);
}

#[rstest::rstest]
#[case::local("./child", "", 0, "ok")]
#[case::registry("acme/vpc/aws", "", 3, "unavailable")]
#[case::git("git::https://git.example.test/vpc.git", "", 3, "unavailable")]
#[case::mocked(
    "modules.example.test/acme/vpc/aws",
    "hosts: { modules.example.test: {} }",
    0,
    "error"
)]
fn a_source_from_a_variable_works_or_is_refused_by_name(
    #[case] source: &str,
    #[case] rest: &str,
    #[case] code: i32,
    #[case] status: &str,
) {
    let main = format!(
        "variable \"from\" {{ default = \"{source}\" }}\nmodule \"vpc\" {{ source = var.from }}\n"
    );
    let files = serde_json::json!({ "main.tf": main, "child/main.tf": "" });
    let matrix = "matrix: { terraform: 1.9.8, opentofu: 1.9.1 }";
    let folder =
        crate::support::Folder::with_scenario(&format!("{matrix}\nfiles: {files}\n{rest}"));
    let result = folder.json("run s.yaml", code);
    // The older core rejects the variable, which is its true outcome.
    assert_eq!(
        crate::support::each(&result["cells"], "status"),
        ["error", status]
    );
    let named = result
        .to_string()
        .contains("its `source` or `version` uses a variable");
    assert_eq!(named, status == "unavailable");
}

/// Tags v1.0.0 to v1.3.0 of a module whose resource is replaced from 1.2.0 on.
fn release_four_versions(repository: &Repository) {
    for minor in 0..4 {
        let resource = format!(
            "resource \"terraform_data\" \"a\" {{ triggers_replace = {} }}\n",
            minor >= 2
        );
        repository.commit(&[("main.tf", &(resource + &output(&format!("\"1.{minor}\""))))]);
        repository.git(&["tag", &format!("v1.{minor}.0")]);
    }
    repository.git(&["tag", "other/v9.0.0"]);
}

#[test]
fn the_tags_of_a_repository_are_an_axis_also_for_the_step_that_writes_the_state() {
    let (world, repository) = world();
    release_four_versions(&repository);
    let source = format!("git::{}?ref=v1.3.0", world.server.url("/git/m"));
    let steps = json!([{ "run": "apply", "with": { "module.m": "1.0.0" } }, "plan"]);
    let scenario = json!({ "files": { "main.tf": calling(&source, "") }, "steps": steps });
    world.folder.write("s.yaml", scenario.to_string());
    assert_eq!(shown(world.run("run s.yaml --format json")), ["1.0", "1.3"]);
    assert_eq!(
        shown(world.run("run s.yaml --format json --set module.m@apply=1.1.0")),
        ["1.1", "1.3"]
    );

    let result = world
        .run("bisect s.yaml --axis module.m --format json")
        .exits(0)
        .json();
    assert_eq!(result["versions"], 4);
    assert_eq!(
        result["headline"]
            .as_str()
            .map(|text| text.contains("1.2.0")),
        Some(true),
        "{result:#}"
    );
    world
        .run("run s.yaml --set module.m=7.0.0")
        .exits(2)
        .says("there is no version 7.0.0");
    world
        .run("run s.yaml --set module.n=1.0.0")
        .exits(2)
        .says("module.n");
}

#[test]
fn each_version_of_a_registry_module_brings_its_own_providers() {
    let (world, _) = world();
    world.publish_provider(real::zip("hashicorp/random", "3.6.0", PROVIDER));
    for (version, resource) in [
        ("1.0.0", ""),
        ("2.0.0", "resource \"random_pet\" \"a\" {}\n"),
    ] {
        let main = resource.to_owned() + &output(&format!("\"{version}\""));
        let archive = zip(&[(&format!("m-{version}/main.tf"), main.as_bytes())]);
        world
            .server
            .serve(&format!("/{version}"), Reply::ok(archive));
        let location = world.server.url(&format!("/{version}//*?archive=zip"));
        let download = format!("/v1/modules/acme/m/any/{version}/download");
        world.server.serve(
            &download,
            Reply::status(204).header("x-terraform-get", &location),
        );
    }
    list_versions(&world, &["1.0.0", "2.0.0"]);
    world
        .folder
        .write("main.tf", calling("acme/m/any", "version = \"1.0.0\""));
    let result = world
        .run("run main.tf --format json --set 'module.m=>= 1'")
        .exits(0)
        .json();
    let seen = |cell: &Value| {
        (
            cell["axes"]["hashicorp/random"].clone(),
            cell["steps"][0]["outputs"]["o"].clone(),
        )
    };
    assert_eq!(seen(&result["cells"][0]), (Value::Null, json!("1.0.0")));
    assert_eq!(seen(&result["cells"][1]), (json!("3.6.0"), json!("2.0.0")));
}

#[test]
fn an_upgrade_to_the_newest_version_of_a_module_is_bisected() {
    let (world, repository) = world();
    release_four_versions(&repository);
    let source = format!("git::{}?ref=v1.0.0", world.server.url("/git/m"));
    world.folder.write("app/main.tf", calling(&source, ""));
    let core = json!(real::program("terraform", "1.9.8"));
    let command = format!("upgrade app --format json --set image=local --set terraform={core}");
    let result = world.run(&command).exits(1).json();
    assert_eq!(result["culprits"][0]["axis"], "module.m");
    assert_eq!(result["culprits"][0]["first_bad"], "1.2.0");
    assert_eq!(result["newest_clean"]["module.m"], "1.1.0");
}
