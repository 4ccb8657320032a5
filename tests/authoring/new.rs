//! `new` takes what the failure needs, and no secret.

use std::os::unix::fs::{PermissionsExt, symlink};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tfrepro::scenario::Scenario;

use crate::support::{Folder, Ran};
use crate::{file, paths, scenario, steps};

/// Runs `new` with a `terraform` on PATH that tells a version and records how it was called.
fn new(folder: &Folder, arguments: &str, env: &[(&str, &str)]) -> Ran {
    let script = format!(
        "#!/bin/sh\necho \"$CHECKPOINT_DISABLE $*\" >> '{}'\necho 'Terraform v1.9.8'\n",
        folder.path("calls").display()
    );
    std::fs::set_permissions(
        folder.write("bin/terraform", script),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    Ran::of(
        folder
            .command(&format!("new -o bug.yaml --set image=ubuntu {arguments}"))
            .env("PATH", folder.path("bin"))
            .envs(env.iter().copied()),
    )
}

fn captured(folder: &Folder) -> Scenario {
    scenario(&folder.read("bug.yaml"))
}

#[test]
fn planted_credentials_are_gone_and_the_bug_is_not() {
    // Put together here, so that no scanner takes this file for a leak.
    let tail = "q7Zk2Lw9Xc4Vb8Nm3Rt6Yh1Jd5Fg0PsAeUiOaB2cD";
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let key_line = key.lines().nth(2).unwrap();
    let planted = [
        format!("AKIA{}", "Q7ZK2LW5XC4VB6NM"),
        format!("wJ/r+{}", &tail[..35]),
        format!("ghp_{}", &tail[1..37]),
        format!("xoxb-2381-9912-{}", &tail[3..27]),
        format!("AIza{}", &tail[4..39]),
        format!("hvs.{}", &tail[5..33]),
        format!("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.{}", &tail[7..]),
        "s3cr3t-Db!pw".to_owned(),
        "correct horse battery".to_owned(),
        "plainwordsonly".to_owned(),
        "0f1e2d3c4b5a69788796a5b4c3d2e1f0".to_owned(),
        "from-the-command-9".to_owned(),
        "from-the-environment-7".to_owned(),
        "inside-base64-5".to_owned(),
        "whole file of words".to_owned(),
        "84213977".to_owned(),
    ];
    let [
        aws_id,
        aws_secret,
        github,
        slack,
        google,
        vault,
        jwt,
        db,
        phrase,
        words,
        hex,
        argument,
        variable,
        encoded,
        whole,
        pin,
    ] = &planted;
    let user_data = BASE64_STANDARD.encode(format!("#!/bin/sh\nexport DB_PASSWORD={encoded}\n"));
    let folder = Folder::new();
    folder.write(
        "tf/main.tf",
        format!(
            r#"terraform {{
  required_providers {{
    tls = {{ source = "hashicorp/tls" }}
  }}
  backend "s3" {{
    bucket = "company-states"
  }}
}}
variable "id" {{
  default = "{aws_id}"
  validation {{
    condition     = can(regex("^AKIA[A-Z0-9]{{16}}$", var.id))
    error_message = "Not an access key."
  }}
}}
variable "phrase" {{ sensitive = true }}
variable "unlock" {{ sensitive = true }}
variable "other" {{ sensitive = true }}
variable "pin" {{
  type      = number
  sensitive = true
  default   = {pin}
}}
locals {{
  # old: {github}
  unnamed     = "{aws_secret}"
  hooks       = ["{slack}", "{google}", "{vault}"]
  claims      = split(".", "{jwt}")[2]
  url         = "postgres://app:{db}@db.internal/app"
  db_password = "{db}"
  env         = [{{ name = "API_TOKEN", value = "{words}" }}]
  user_data   = base64decode("{user_data}")
  secret      = file("${{path.module}}/held")
  settings    = yamldecode(file("settings.yaml"))
}}
data "tls_public_key" "own" {{
  private_key_pem = file("${{path.module}}/key.pem")
}}
resource "terraform_data" "bug" {{
  lifecycle {{
    precondition {{
      condition     = !(strcontains(local.url, local.db_password) && parseint(local.settings.api_key, 16) > 0 && data.tls_public_key.own.algorithm == "ECDSA")
      error_message = "The bug."
    }}
  }}
}}
"#
        ),
    );
    folder.write("tf/terraform.tfvars", format!("phrase = \"{phrase}\"\r\n"));
    folder.write("tf/settings.yaml", format!("api_key: {hex}\n"));
    folder.write("tf/key.pem", &key);
    folder.write("tf/held", format!("{whole}\n"));
    folder.write(
        "tf/.terraform.lock.hcl",
        "provider \"registry.terraform.io/hashicorp/tls\" {\n  version = \"4.0.6\"\n}\n",
    );

    let ran = new(
        &folder,
        &format!("tf -- terraform plan -var unlock={argument}"),
        &[("TF_VAR_other", variable)],
    );
    let ran = ran
        .exits(0)
        .says("AWS access key")
        .says("key.pem: private key")
        .says("The backend in main.tf was left out");
    let shared = folder.read("bug.yaml") + &ran.stdout + &ran.stderr;
    for secret in planted
        .iter()
        .map(String::as_str)
        .chain([key_line, &user_data, "company-states"])
    {
        assert!(!shared.contains(secret), "{secret} is in\n{shared}");
    }
    assert_eq!(folder.read("calls"), "1 version\n");
    assert_eq!(
        captured(&folder).reported.to_string(),
        "{ image: ubuntu, terraform: 1.9.8, hashicorp/tls: 4.0.6 }"
    );
    let diagnostics = &folder.json("run bug.yaml", 0)["cells"][0]["steps"][0]["diagnostics"];
    assert_eq!(crate::support::each(diagnostics, "detail"), ["The bug."]);
}

#[test]
fn modules_and_the_files_that_they_read_are_taken_and_nothing_else() {
    let folder = Folder::new();
    let files = [
        ("repo/.git/HEAD", ""),
        ("repo/.gitignore", "*.auto.tfvars\n"),
        (
            "repo/envs/dev/main.tf",
            "module \"app\" { source = \"../../modules/app\" }\nvariable \"size\" {}\noutput \"all\" { value = [module.app.text, var.size] }\n",
        ),
        ("repo/envs/dev/own.auto.tfvars", "size = 1\n"),
        ("repo/envs/dev/small é.tfvars", "size = 2\n"),
        ("repo/envs/dev/terraform.tfstate", "{}"),
        ("repo/envs/dev/notes.md", ""),
        ("repo/envs/dev/.terraform/terraform.tfstate", "{}"),
        ("repo/envs/prod/main.tf", ""),
        (
            "repo/modules/app/main.tf",
            "output \"text\" {\n  value = join(\",\", [for name in fileset(path.module, \"parts/*.txt\") : file(\"${path.module}/${name}\")])\n}\nlocals {\n  far = try(file(\"${path.module}/far.txt\"), \"\")\n}\n",
        ),
        ("repo/modules/app/parts/a.txt", "a"),
        ("repo/modules/app/parts/b.txt", "b"),
        ("repo/modules/app/parts/c.bin", "c"),
        ("home/private", "not the project's"),
    ];
    files
        .iter()
        .for_each(|(path, text)| drop(folder.write(path, text)));
    symlink(
        folder.path("home/private"),
        folder.path("repo/modules/app/far.txt"),
    )
    .unwrap();

    new(
        &folder,
        "repo -- terraform -chdir=envs/dev apply -var-file 'small é.tfvars'",
        &[("TF_VAR_size", "private-size")],
    )
    .exits(0)
    .says("own.auto.tfvars is ignored")
    .says("far.txt is outside the project")
    .says("pass --state ADDRESS")
    .says("pass --env TF_VAR_size");
    let taken = [
        "envs/dev/main.tf",
        "envs/dev/small é.tfvars",
        "modules/app/main.tf",
        "modules/app/parts/a.txt",
        "modules/app/parts/b.txt",
    ];
    assert_eq!(paths(&captured(&folder)), taken);
    assert!(!folder.read("bug.yaml").contains("private-size"));
    assert_eq!(
        folder.json("run bug.yaml", 0)["cells"][0]["steps"][0]["outputs"],
        json!({ "all": ["a,b", 2] })
    );

    new(&folder, "repo/envs/dev", &[])
        .exits(2)
        .says("bug.yaml exists");
    new(
        &folder,
        "repo/envs/dev --force --include own.auto.tfvars",
        &[],
    )
    .exits(0);
    assert_eq!(
        file(&captured(&folder), "envs/dev/own.auto.tfvars"),
        "size = 1\n"
    );
}

#[test]
fn remote_modules_are_taken_only_when_asked_for() {
    let folder = Folder::new();
    folder.write("main.tf", "module \"net\" {\n  source  = \"acme/net/null\"\n  version = \"1.0.0\"\n}\noutput \"id\" { value = module.net.id }\n");
    folder.write(
        ".terraform/modules/net/main.tf",
        "output \"id\" { value = 7 }\n",
    );
    folder.write(
        ".terraform/modules/modules.json",
        json!({ "Modules": [{ "Key": "net", "Dir": ".terraform/modules/net" }] }).to_string(),
    );
    new(&folder, "", &[])
        .exits(0)
        .says("The module net is remote");
    assert_eq!(paths(&captured(&folder)), ["main.tf"]);
    new(&folder, "--force --remote-modules", &[]).exits(0);
    assert_eq!(
        folder.json("run bug.yaml", 0)["cells"][0]["steps"][0]["outputs"],
        json!({ "id": 7 })
    );
}

pub fn data_resource(name: &str, input: &str, dependencies: &[&str]) -> Value {
    let value = json!({ "value": input, "type": "string" });
    json!({
        "mode": "managed", "type": "terraform_data", "name": name, "provider": "provider[\"terraform.io/builtin/terraform\"]",
        "instances": [{
            "schema_version": 0, "dependencies": dependencies,
            "attributes": { "id": format!("id-of-{name}"), "input": value, "output": value, "triggers_replace": null },
        }],
    })
}

pub fn state(resources: Vec<Value>) -> Value {
    json!({ "version": 4, "terraform_version": "1.9.8", "serial": 3, "lineage": "a", "outputs": {}, "resources": resources })
}

#[test]
fn state_is_taken_with_its_dependencies_and_the_same_made_up_values() {
    let folder = Folder::new();
    folder.write(
        "main.tf",
        "locals { password = \"Pa55<w0rd>&x\" }\nresource \"terraform_data\" \"base\" { input = local.password }\n\
         resource \"terraform_data\" \"app\" {\n  input = \"new\"\n  depends_on = [terraform_data.base]\n}\n",
    );
    let mut app = data_resource("app", "only the state knows", &["terraform_data.base"]);
    app["instances"][0]["sensitive_attributes"] =
        json!([[{ "type": "get_attr", "value": "input" }]]);
    app["instances"][0]["identity_schema_version"] = json!(2);
    let whole = state(vec![
        app,
        data_resource("base", "Pa55<w0rd>&x", &[]),
        data_resource("other", "unrelated", &[]),
    ]);
    folder.write(
        "terraform.tfstate",
        whole
            .to_string()
            .replace('<', r"\u003c")
            .replace('>', r"\u003e")
            .replace('&', r"\u0026"),
    );

    new(&folder, "--state terraform_data.ap", &[])
        .exits(2)
        .says("it has terraform_data.app, terraform_data.base");
    new(&folder, "--state terraform_data.app", &[]).exits(0);
    let yaml = folder.read("bug.yaml");
    assert!(
        ["Pa55", "w0rd", "state knows", "unrelated"]
            .iter()
            .all(|secret| !yaml.contains(secret)),
        "{yaml}"
    );
    let taken: Value = serde_json::from_str(file(&captured(&folder), "terraform.tfstate")).unwrap();
    let instance = &taken["resources"][0]["instances"][0];
    assert_eq!(
        (
            &instance["attributes"]["id"],
            &instance["identity_schema_version"]
        ),
        (&json!("id-of-app"), &json!(2))
    );
    // Only `app` changes: the password in the state is still the one in the configuration.
    let changes = &folder.json("run bug.yaml", 0)["cells"][0]["steps"][0]["changes"];
    assert_eq!(
        crate::support::each(changes, "address"),
        ["terraform_data.app"]
    );
}

#[test]
fn files_that_are_broken_or_not_utf8_leak_nothing() {
    let folder = Folder::new();
    folder.write("main.tf", "variable \"a\" {\n  sensitive = true\n  type ~> string\n  default = \"first words\"\n}\nlocals {\n  z = filemd5(\"code.zip\")\nvariable \"b\" { sensitive = true }\n");
    folder.write(
        "terraform.tfvars",
        "\u{feff}b = \"second words\"\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    folder.write("code.zip", "PK\0\0packed secrets");
    new(&folder, "", &[]).exits(0).says("code.zip is not text");
    let taken = captured(&folder);
    assert!(
        file(&taken, "main.tf").contains("type ~> string")
            && !file(&taken, "main.tf").contains("first words")
    );
    let variables = &taken.files.0[&"terraform.tfvars"
        .parse::<tfrepro::scenario::FilePath>()
        .unwrap()]
        .content;
    let text = tfrepro::disk::decode(variables, "").unwrap();
    assert!(
        variables.starts_with(&[0xff, 0xfe])
            && text.starts_with("b = ")
            && !text.contains("second"),
        "{text}"
    );
    assert_eq!(file(&taken, "code.zip"), "");
}

#[test]
fn bad_input_is_named() {
    let folder = Folder::new();
    new(&folder, "", &[]).exits(2).says("has no .tf file");
    new(&folder, "missing", &[])
        .exits(2)
        .says("cannot read missing");
    folder.write("main.tf", "resource \"broken\" {\n");
    new(&folder, "-- make plan", &[])
        .exits(2)
        .says("is not a command of terraform or tofu");
    new(&folder, "-- terragrunt plan", &[])
        .exits(2)
        .says("has no terragrunt.hcl");
    new(&folder, "--state a.b", &[])
        .exits(2)
        .says("--state-file");
    new(&folder, "-- 'terraform validate'", &[]).exits(0);
    assert_eq!(
        (
            file(&captured(&folder), "main.tf"),
            &*steps(&captured(&folder))
        ),
        ("resource \"broken\" {\n", r#"["validate"]"#)
    );
}
