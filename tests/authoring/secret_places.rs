//! Where secrets are found in a scenario, and which values are left as they are.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rstest::rstest;
use tfrepro::configuration::syntax_error;
use tfrepro::scenario::{File, Scenario};
use tfrepro::secrets::{Redactor, Scrubber, SensitiveAttributes};

use crate::file;
use crate::support::Folder;

/// A password that a person chose. Only its place can give it away.
const CHOSEN: &str = "Autumn2031";
/// A token that gives itself away.
const GENERATED: &str = "q7Zk2Lw9Xc4Vb8Nm3Rt6Yh1J";

/// Reads `text` as the file `main.tf`, until a line such as `== name` starts another file.
fn files(text: &str) -> Scenario {
    let mut scenario = Scenario::default();
    for part in format!("main.tf\n{text}\n").split("\n== ") {
        let (name, content) = part.split_once('\n').unwrap();
        scenario
            .files
            .0
            .insert(name.parse().unwrap(), File::plain(format!("{content}\n")));
    }
    scenario
}

fn scrubbed(mut scenario: Scenario) -> Scenario {
    Scrubber::default().scenario(&mut scenario).unwrap();
    scenario
}

/// Puts `secret` in place of `§`, and checks that it is replaced and that the HCL still parses.
#[track_caller]
fn assert_replaced(text: &str, secret: &str) {
    let before = files(&text.replace('§', secret));
    let after = scrubbed(before.clone());
    let yaml = after.to_yaml().unwrap();
    assert!(!yaml.contains(secret), "{yaml}");
    let parses = |scenario: &Scenario| syntax_error(file(scenario, "main.tf")).is_none();
    assert_eq!(parses(&before), parses(&after), "{yaml}");
}

#[track_caller]
fn assert_unchanged(text: &str) {
    assert_eq!(
        scrubbed(files(text)).to_yaml().unwrap(),
        files(text).to_yaml().unwrap()
    );
}

#[test]
fn a_password_in_a_script_is_replaced() {
    for line in [
        "mysql -u root -p§ -e 'select 1'",
        "psql -c \"ALTER ROLE app WITH PASSWORD '§'\"",
        "CREATE USER app IDENTIFIED BY '§';",
        "echo \"deploy:§\" | sudo chpasswd",
        "echo '§' | docker login -u ci --password-stdin",
        "docker login -u ci -p § registry.example",
        "sshpass -p § ssh host",
        "redis-cli -h cache -a § ping",
        "curl -H \"X-Api-Key: §\" https://api.example",
        "aws configure set aws_secret_access_key §",
        "$secure = ConvertTo-SecureString \"§\" -AsPlainText -Force",
        "net user Administrator §",
        "htpasswd -bc /etc/users admin §",
        "keytool -storepass § -list",
        "requirepass §",
        "define('DB_PASSWORD', '§');",
        "run --db-pass=§ --verbose",
        "PASS=$${DB_PASS:-§}",
        "Server=db; User Id = sa; Password = §; Encrypt=true",
        "app:§@tcp(db:3306)/shop",
        "machine git.example login ci password §",
        "<entry key=\"db.password\">§</entry>",
        "# The old password was §.",
    ] {
        assert_replaced(
            &format!("locals {{\n  script = <<-EOT\n    {line}\n  EOT\n}}"),
            CHOSEN,
        );
        assert_replaced(
            &format!(
                "locals {{\n  script = {}\n}}",
                serde_json::json!(format!("cd /\n{line}\n"))
            ),
            CHOSEN,
        );
        assert_replaced(&format!("\n== setup.sh\n{line}"), CHOSEN);
    }
}

#[test]
fn a_secret_name_covers_what_is_under_it() {
    for text in [
        "\n== a.tfvars\ndb_password_prod = \"§\"",
        "\n== a.tfvars\ndbpass = \"§\"",
        "\n== a.tfvars\napi_keys = [\"§\"]",
        "\n== a.tfvars\nsecrets = { billing = { live = \"§\" } }",
        "\n== a.yaml\nspring.datasource.password: §",
        "\n== a.yaml\ndb:\n  password: |\n    §",
        "\n== a.yaml\ndb: { user: app, password: § }",
        "\n== a.yaml\ntokens:\n- §\nother: 1",
        "\n== a.yaml\nkind: Secret\nstringData:\n  any: §",
        "\n== a.toml\n[passwords]\nalice = \"§\"",
        "\n== a.csv\nuser,password,team\nalice,§,web",
        "\n== admin_password.txt\n§",
        "locals { env = [{ value = \"§\", name = \"DB_PASSWORD\" }] }",
        "variable \"db\" { type = object({ password = optional(string, \"§\") }) }",
        "resource \"tfe_variable\" \"a\" {\n  value = \"§\"\n  sensitive = true\n}",
    ] {
        assert_replaced(text, CHOSEN);
    }
}

#[test]
fn a_value_is_followed_to_where_it_is_written() {
    let database =
        |password: &str| format!("resource \"db\" \"a\" {{\n  password = {password}\n}}\n");
    for text in [
        database("var.db.login") + "== a.tfvars\ndb = { login = \"§\" }",
        database("local.b[var.stage]") + "locals {\n  a = \"§\"\n  b = merge({ prod = local.a }, {})\n}",
        database("lookup(local.a, \"x\", null)") + "locals { a = { for k, v in { x = \"§\" } : k => trimspace(v) } }",
        database("yamldecode(file(\"${path.module}/a.yaml\")).db.main") + "== a.yaml\ndb:\n  main: §",
        database("module.m.out") + "module \"m\" { source = \"./m\" }\n== m/main.tf\noutput \"out\" { value = \"§\" }",
        "resource \"azurerm_key_vault_secret\" \"a\" {\n  for_each = var.all\n  value = each.value\n}\n== a.tfvars\nall = { db = \"§\" }".to_owned(),
        "module \"m\" {\n  source = \"./m\"\n  word = local.a\n}\nlocals { a = \"§\" }\n== m/main.tf\nvariable \"word\" { sensitive = true }".to_owned(),
        "locals {\n  a = \"§\"\n  b = \"mysql -u root -p${local.a}\"\n}".to_owned(),
        "locals { a = templatefile(\"a.tpl\", { word = \"§\" }) }\n== a.tpl\nexport DB_PASSWORD=${word}".to_owned(),
        "\n== a.tf.json\n{\"locals\": {\"a\": \"§\"}, \"resource\": {\"db\": {\"a\": {\"password\": \"${local.a}\"}}}}".to_owned(),
    ] {
        assert_replaced(&text, "marmalade");
    }
}

#[test]
fn a_sensitive_variable_is_replaced_however_it_is_written() {
    for value in [
        "{\n  a = \"§\"\n  b = \"x\"\n  b = \"y\"\n}",
        "'§'",
        "§",
        "{\n  a = \"§\"",
        r#""{\"url\":\"https://hooks.example/§\"}""#,
        "<<E\nfirst\n§AAA=\nE",
        "<<E\n-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\nphrase §\nE",
    ] {
        assert_replaced(
            &format!("variable \"db\" {{ sensitive = true }}\n== a.tfvars\ndb = {value}"),
            CHOSEN,
        );
    }
    assert_replaced("locals {\n  anything = \"§\"\n  broken = [\n", CHOSEN);
}

#[test]
fn a_generated_token_is_replaced_wherever_it_stands() {
    for text in [
        "# was §",
        "locals { a = \"https://events.example/in/§/send\" }",
        "\n== a.csv\nalice,§,3",
    ] {
        assert_replaced(text, GENERATED);
        assert_replaced(text, "7b3a5e8f40a2b6c4d0e9f1a3b5c79d1c");
    }
}

#[test]
fn a_secret_inside_base64_and_gzip_is_replaced_and_still_decodes() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    write!(gzip, "#!/bin/sh\nmysql -p{CHOSEN}\n").unwrap();
    let after = scrubbed(files(&format!(
        "data = \"{}\"",
        BASE64_STANDARD.encode(gzip.finish().unwrap())
    )));
    let packed = BASE64_STANDARD
        .decode(file(&after, "main.tf").split('"').nth(1).unwrap())
        .unwrap();
    let mut script = String::new();
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_string(&mut script)
        .unwrap();
    assert!(
        script.starts_with("#!/bin/sh\nmysql -p") && !script.contains(CHOSEN),
        "{script}"
    );
}

#[rstest]
#[case::in_a_string("lines = [\"snmp-server community § RO\"]")]
#[case::as_a_list("test = [\"CMD\", \"redis-cli\", \"-a\", \"§\"]")]
#[case::after_an_option("command = [\"redis-server\", \"--requirepass\", \"§\"]")]
fn a_plain_word_is_found_by_its_place_in_a_command(#[case] text: &str) {
    assert_replaced(text, "bluewhale");
}

#[test]
fn a_secret_inside_hex_utf16_and_zip_is_replaced_and_still_decodes() {
    let script = format!("mysql -p{CHOSEN} shop");
    let rewritten = |encoded: String| {
        let after = scrubbed(files(&format!("data = \"{encoded}\"")));
        file(&after, "main.tf")
            .split('"')
            .nth(1)
            .unwrap()
            .to_owned()
    };
    let from_hex =
        String::from_utf8(hex::decode(rewritten(hex::encode(&script))).unwrap()).unwrap();

    let wide: Vec<u8> = script.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let wide = BASE64_STANDARD
        .decode(rewritten(BASE64_STANDARD.encode(wide)))
        .unwrap();
    let from_utf16 = encoding_rs::UTF_16LE.decode(&wide).0.into_owned();

    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive
        .start_file("run.sh", zip::write::SimpleFileOptions::default())
        .unwrap();
    archive.write_all(script.as_bytes()).unwrap();
    let archive = BASE64_STANDARD.encode(archive.finish().unwrap().into_inner());
    let archive = std::io::Cursor::new(BASE64_STANDARD.decode(rewritten(archive)).unwrap());
    let from_zip = std::io::read_to_string(
        zip::ZipArchive::new(archive)
            .unwrap()
            .by_name("run.sh")
            .unwrap(),
    )
    .unwrap();

    for text in [from_hex, from_utf16, from_zip] {
        assert!(
            text.starts_with("mysql -p") && text.ends_with(" shop") && !text.contains(CHOSEN),
            "{text}"
        );
    }
}

#[rstest]
#[case::key_vault(r#"{"value": "§", "id": "https://a.vault.azure.net/secrets/db/1"}"#)]
#[case::list_keys(r#"{"keys": [{"keyName": "key1", "value": "§", "permissions": "FULL"}]}"#)]
#[case::secret_manager(r#"{"name": "projects/1/secrets/db/versions/1", "payload": {"data": "§"}}"#)]
#[case::kms(r#"{"KeyId": "k", "Plaintext": "§"}"#)]
#[case::parameter_store(r#"{"Parameter": {"Type": "SecureString", "Value": "§"}}"#)]
#[case::vault(r#"{"lease_duration": 0, "data": {"data": {"any": "§"}}}"#)]
fn the_reply_of_a_secret_store_is_replaced(#[case] reply: &str) {
    for secret in ["marmalade".to_owned(), BASE64_STANDARD.encode("marmalade")] {
        let shown = Scrubber::default().text("hosts", &reply.replace('§', &secret));
        assert!(!shown.contains(&secret), "{shown}");
        serde_json::from_str::<serde_json::Value>(&shown).unwrap();
    }
}

#[test]
fn identifiers_and_settings_stay() {
    assert_unchanged(
        r#"
module "a" { source = "git::https://git.example/a.git?ref=9fceb02d0ae598e95dc970b74767f19372d61af8" }
output "all" {
  value     = { folder = "charts/", region = "anywhere" }
  sensitive = true
}
resource "any" "a" {
  ami                = "ami-0c55b159cbfafe1f0"
  subscription_id    = "3f2b8c1e-9d4a-4b7e-8c55-0a1b2c3d4e5f"
  zone_id            = "Z2FDTNDATAQYW2"
  thumbprint_list    = ["9e99a48a9960b14926bb7f3b02e22da2b0ab7280"]
  source_code_hash   = "n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg="
  image              = "nginx@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
  policy             = "arn:aws:iam::aws:policy/AmazonEC2ContainerRegistryReadOnly"
  login              = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
  actions            = ["secretsmanager:GetSecretValue", "kms:GenerateDataKey"]
  ssl_policy         = "ELBSecurityPolicy-TLS13-1-2-2021-06"
  secret_name        = "app-db-01"
  secret_permissions = ["Get", "List"]
  password_length    = 1024
  token_validity_units {
    access_token = "minutes"
  }
}"#,
    );
}

#[test]
fn made_up_values_keep_the_configuration_working() {
    let folder = Folder::new();
    folder.write("m/shop/main.tf", "variable \"db_password\" {}\n");
    folder.write(
        "main.tf",
        r#"
module "app" {
  source      = "./m/shop"
  db_password = "shop"
}
variable "stage" {
  default   = "live"
  sensitive = true
  validation {
    condition     = contains(["live", "trial"], var.stage)
    error_message = "No such stage."
  }
}
variable "licence" {
  default   = "acme-7c1f09"
  sensitive = true
  validation {
    condition     = can(regex("^acme-[0-9a-f]{6}$", var.licence))
    error_message = "No licence."
  }
}
variable "office" {
  default   = "198.51.100.0/24"
  sensitive = true
}
locals {
  sizes  = { "db-main" = 1 }
  app    = { secret = "db-main", token = "2031-01-01T00:00:00Z" }
  checks = [local.sizes[local.app.secret], timeadd(local.app.token, "1h"), cidrsubnet(var.office, 4, 1)]
}
"#,
    );
    folder
        .run("new -o bug.yaml --set terraform=1.9.8 --set image=alpine")
        .exits(0);
    let yaml = folder.read("bug.yaml");
    assert!(
        ["7c1f09", "198.51.100", "= \"shop\""]
            .iter()
            .all(|secret| !yaml.contains(secret)),
        "{yaml}"
    );
    assert_eq!(folder.json("run bug.yaml", 0)["cells"][0]["status"], "ok");
}

#[test]
fn a_kept_value_stays_and_its_file_is_private() {
    let folder = Folder::new();
    folder.write(
        "main.tf",
        format!("locals {{\n  db_password = \"{CHOSEN}\"\n  api_token = \"{GENERATED}\"\n}}\n"),
    );
    let mode = || {
        folder
            .path("bug.yaml")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    folder.run("new -o bug.yaml --set terraform=1.9.8").exits(0);
    folder
        .run("new -o bug.yaml --set terraform=1.9.8 --force --keep db_password")
        .exits(0);
    let yaml = folder.read("bug.yaml");
    assert!(yaml.contains(CHOSEN) && !yaml.contains(GENERATED), "{yaml}");
    assert_eq!(mode(), 0o600);
}

#[test]
fn reduce_leaves_the_schema_in_the_store_for_new() {
    let folder = Folder::with_scenario(
        "matrix: { image: alpine, terraform: 1.9.8, hashicorp/tls: 4.0.6 }\nfiles:\n  main.tf: resource \"tls_private_key\" \"a\" {}\n",
    );
    folder.run("reduce s.yaml -o small.yaml").exits(0);
    let scenario = crate::scenario(&folder.read("s.yaml"));
    let schemas = tfrepro::runner::stored_sensitive_attributes(
        &tfrepro::Options::from_env().unwrap(),
        &scenario,
    );
    assert!(
        format!("{schemas:?}").contains("private_key_openssh"),
        "{schemas:?}"
    );
}

#[test]
fn an_attribute_that_a_schema_marks_is_followed() {
    let mut schemas = SensitiveAttributes::default();
    schemas.add("vendor_link", &["peer", "greeting"]);
    let mut scenario = files(
        "locals { a = \"marmalade\" }\nresource \"vendor_link\" \"a\" {\n  greeting = \"hello\"\n  peer { greeting = local.a }\n}",
    );
    Scrubber::new(schemas, &[]).scenario(&mut scenario).unwrap();
    let main = file(&scenario, "main.tf");
    assert!(
        main.contains("hello") && !main.contains("marmalade"),
        "{main}"
    );
}

#[test]
fn every_spelling_of_a_name_counts_in_output() {
    let redactor = Redactor::new(&Scenario::default(), &[]).unwrap();
    for name in ["dbPw", "admin_pw2", "db_pw", "DBPASS", "token_github"] {
        assert!(
            !redactor.text(&format!("{name}={CHOSEN}")).contains(CHOSEN),
            "{name}"
        );
    }
}

/// The secrets that the markers of `secret_places.txt` stand for.
const MARKERS: [(&str, &str); 4] = [
    ("@WORD@", "Winter-Harbor24"),
    ("@TOKEN@", GENERATED),
    ("@HEX@", "9f3c1a7be24d58c06a1fd93b7e42c8a5"),
    ("@BASE64@", "yAnz5TF+lXXJte14tji3zlMNq+hd2rYUIgJBgB3fBmk="),
];

/// Runs `new` on one case of `secret_places.txt`, and returns all that it wrote and printed, with
/// its base64 decoded.
fn shared_text(case: &str) -> String {
    let filled = MARKERS
        .iter()
        .fold(case.to_owned(), |text, (marker, secret)| {
            text.replace(marker, secret)
        });
    let encode = |found: &regex::Captures| BASE64_STANDARD.encode(&found[1]);
    let filled = regex::Regex::new(r"(?s)@ENCODE\((.*?)\)@")
        .unwrap()
        .replace_all(&filled, encode);
    let (mut files, mut arguments) = (Vec::<(&str, String)>::new(), "");
    for line in filled.lines() {
        match line.split_once(' ') {
            Some(("!", given)) => arguments = given,
            Some(("--", name)) => files.push((name, String::new())),
            Some(("~", name)) => {
                files.push((
                    "main.tf",
                    format!("output \"a\" {{ value = file(\"{name}\") }}\n"),
                ));
                files.push((name, String::new()));
            }
            _ => files.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    let folder = Folder::new();
    for (name, text) in files {
        folder.write(&format!("in/{name}"), text);
    }
    let ran = folder
        .run(&format!(
            "new in -o bug.yaml --set terraform=1.9.8 {arguments}"
        ))
        .exits(0);
    let shared = folder.read("bug.yaml") + &ran.stdout + &ran.stderr;
    let words =
        shared.split(|letter: char| !letter.is_ascii_alphanumeric() && !"+/=".contains(letter));
    let decoded: Vec<u8> = words
        .filter_map(|word| BASE64_STANDARD.decode(word).ok())
        .flatten()
        .collect();
    shared + &String::from_utf8_lossy(&decoded)
}

#[test]
fn no_secret_survives_new_in_any_listed_place() {
    let mut survivors = Vec::new();
    for case in include_str!("secret_places.txt").split("\n== ").skip(1) {
        let (name, case) = case.split_once('\n').unwrap();
        let shared = shared_text(case);
        if MARKERS.iter().any(|(_, secret)| shared.contains(secret)) {
            survivors.push(name);
        }
    }
    assert_eq!(survivors, [""; 0]);
}
