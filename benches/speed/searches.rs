//! Searches on the AWS provider, beside bare Terraform and beside a maintainer's script.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use tfrepro::axis::Profile;
use tfrepro::event::Events;
use tfrepro::runner::{RunOverrides, Session, block_on};
use tfrepro::scenario::{ScenarioFile, Status};

use crate::baselines::{Baseline, Work};
use crate::measure::{Contender, race};
use crate::tfrepro;

/// Set to a scenario's path, it makes the benchmark's own program run tries of that scenario.
pub const TRIES: &str = "TFREPRO_BENCH_TRIES";
const WARM_TRIES: u32 = 20;
/// With this block the provider plans with no network.
const OFFLINE_PROVIDER: &str = "provider \"aws\" {\n  region = \"eu-west-1\"\n  access_key = \"a\"\n  secret_key = \"b\"\n  \
    skip_credentials_validation = true\n  skip_requesting_account_id = true\n  skip_metadata_api_check = true\n}\n";

/// One try of a search, with the provider warm, beside bare `init` and `plan`.
pub fn one_try() -> Result<()> {
    let main = format!(
        "{OFFLINE_PROVIDER}resource \"aws_s3_bucket\" \"a\" {{\n  bucket = \"a-bucket\"\n}}\n"
    );
    let scenario = json!({
        "matrix": { "image": "ubuntu", "terraform": "1.9.8", "hashicorp/aws": "5.66.0" },
        "files": { "main.tf": main }, "steps": ["plan"],
    });
    let work = Work::new(&scenario.to_string())?;
    let mut tries = Command::new(std::env::current_exe()?);
    tries.env(TRIES, work.folder().join("s.yaml"));
    let contenders = vec![
        work.contender(Baseline::Floor)?,
        Contender::new(
            "tfrepro run",
            tfrepro(work.folder(), "run s.yaml"),
            "1 cell",
        ),
        Contender::new("a warm try", tries, "").timing_itself(),
    ];
    race("One plan of one bucket, AWS provider 5.66.0", contenders, 3)
}

/// Runs the scenario at `path` as a search would, and prints the seconds of one try after the first.
pub fn print_warm_try(path: &Path) -> Result<()> {
    let options = tfrepro::Options {
        profile: Some(Profile::StandIn),
        ..tfrepro::Options::from_env()?
    };
    let (session, file) = (
        Session::new(options, Events::default())?,
        ScenarioFile::load(path)?.into(),
    );
    block_on(async {
        let (_, cell) = session.resolver.reported(&file).await?;
        let try_once = async || {
            let attempt = session
                .runner
                .attempt(&cell, &RunOverrides::with_shortcuts(true))
                .await?;
            ensure!(attempt.status() == Status::Ok, "a try failed: {attempt:?}");
            Ok(())
        };
        try_once().await?;
        let started = std::time::Instant::now();
        for _ in 0..WARM_TRIES {
            try_once().await?;
        }
        println!("{}", (started.elapsed() / WARM_TRIES).as_secs_f64());
        session.close().await;
        Ok(())
    })?
}

/// `reduce` of an error that is computed inside a module of 40 resources, beside one plain run.
pub fn reduce_module() -> Result<()> {
    let mut module = String::from(
        "variable \"name\" {}\nvariable \"zones\" {}\nvariable \"days\" {\n  default = 7\n}\n\
         locals {\n  tags = { Name = var.name }\n  retention = var.days * length(var.zones) + 1\n}\n\
         resource \"aws_cloudwatch_log_group\" \"zone\" {\n  count = length(var.zones)\n  \
         name = \"${var.name}-${var.zones[count.index]}\"\n  retention_in_days = local.retention\n  tags = local.tags\n}\n",
    );
    let kinds = ["aws_sqs_queue", "aws_sns_topic", "aws_ecr_repository"];
    for (number, kind) in (0..39).zip(kinds.iter().cycle()) {
        writeln!(
            module,
            "resource \"{kind}\" \"r{number}\" {{\n  name = \"${{var.name}}-{number}\"\n  tags = local.tags\n}}"
        )?;
    }
    let main = "module \"app\" {\n  source = \"./app\"\n  name = \"shop\"\n  zones = [\"a\", \"b\", \"c\"]\n}\n";
    let scenario = json!({
        "matrix": { "image": "ubuntu", "terraform": "1.9.8", "hashicorp/aws": "5.66.0" }, "cloud": "aws",
        "files": { "main.tf": main, "app/main.tf": module },
    });
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("s.yaml"), scenario.to_string())?;
    let reduce = |flags: &str| {
        tfrepro(
            folder.path(),
            &format!("reduce s.yaml -o small.yaml --force {flags}"),
        )
    };
    let contenders = vec![
        Contender::new("floor", tfrepro(folder.path(), "run s.yaml"), "1 error"),
        Contender::new("reduce", reduce(""), ": 3 lines"),
        Contender::new(
            "reduce --shortcuts never",
            reduce("--shortcuts never"),
            ": 3 lines",
        ),
    ];
    race(
        "An error in a module; the floor is one `tfrepro run`",
        contenders,
        1,
    )
}

/// A bisect of an upgrade over eight versions. Both contenders find the binaries in the store.
pub fn bisect_upgrade() -> Result<()> {
    let main = "resource \"aws_vpc\" \"main\" {\n  cidr_block = \"10.0.0.0/16\"\n}\n\
                resource \"aws_vpc_security_group_ingress_rule\" \"internal\" {\n  \
                security_group_id = aws_vpc.main.default_security_group_id\n  ip_protocol = \"-1\"\n  \
                cidr_ipv4 = \"10.0.0.0/8\"\n  tags = {}\n}\n";
    let range = "hashicorp/aws=[5.63.0, 5.64.0, 5.65.0, 5.66.0, 5.67.0, 5.68.0, 5.69.0, 5.70.0]";
    let scenario = json!({
        "matrix": { "image": "ubuntu", "terraform": "1.9.8" }, "cloud": "aws",
        "files": { "main.tf": main }, "watch": ["errors", "changes"],
        "steps": [{ "run": "apply", "with": { "hashicorp/aws": "5.63.0" } }, "plan"],
    });
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("s.yaml"), scenario.to_string())?;
    let ours = || tfrepro(folder.path(), &format!("bisect s.yaml --set '{range}'"));
    // This fetches the binaries, and has the store keep their schemas.
    let built = tfrepro(folder.path(), &format!("build s.yaml --set '{range}'")).output()?;
    ensure!(
        built.status.success() && ours().output()?.status.success(),
        "the bisect fails"
    );
    let script = crate::binary_search(
        folder.path(),
        &["s.yaml", range, "\"action\": \"update\"", "5.63.0"],
    );
    let contenders = vec![
        Contender::new("script", script, "first good 5.67.0"),
        Contender::new("tfrepro bisect", ours(), "in 5.67.0"),
    ];
    race("An AWS upgrade over 8 versions", contenders, 1)
}
