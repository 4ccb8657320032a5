//! Times tfrepro beside its baselines, in one run and at one parallelism.
//!
//! ```text
//! cargo bench --bench speed                  the usual set, about twenty minutes
//! cargo bench --bench speed -- core cell     just these
//! cargo bench --bench speed -- upgrade aws scale     the long ones, which run only when named
//! ```

mod baselines;
mod interfaces;
mod measure;
mod searches;

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use itertools::Itertools;

use self::baselines::{Baseline, Work};
use self::measure::{Contender, race};

const BINARY: &str = env!("CARGO_BIN_EXE_tfrepro");
const CORES: &str = "[1.3.9, 1.5.7, 1.7.5, 1.8.5, 1.9.1, 1.9.2, 1.9.6, 1.9.8, 1.10.0, 1.10.2, 1.10.3, 1.11.2, \
                     1.13.5, 1.14.3, 1.14.5, 1.14.7, 1.14.9, 1.15.5]";
const RANDOMS: &str =
    "[3.1.0, 3.4.1, 3.4.2, 3.4.3, 3.5.0, 3.5.1, 3.6.0, 3.6.1, 3.6.2, 3.6.3, 3.7.1, 3.7.2, 3.8.0]";
const OUTPUT: &str = "output \"greeting\" { value = \"hello\" }";
const PET: &str = "resource \"random_pet\" \"name\" {}";

fn scenario(matrix: &str, configuration: &str, step: &str, copies: usize) -> String {
    let variants = if copies > 1 {
        (0..copies).map(|copy| format!("v{copy}: {{}}")).join(", ")
    } else {
        String::new()
    };
    format!(
        "matrix: {{ {matrix} }}\nfiles: {{ main.tf: '{configuration}' }}\nsteps: [{step}]\nvariants: {{ {variants} }}\n"
    )
}

fn core_sweep(copies: usize) -> String {
    scenario(
        &format!("image: [alpine-compat, ubuntu], terraform: {CORES}"),
        OUTPUT,
        "plan",
        copies,
    )
}

fn provider_sweep(copies: usize) -> String {
    scenario(
        &format!("image: [alpine-compat, ubuntu], terraform: 1.9.8, hashicorp/random: {RANDOMS}"),
        PET,
        "apply",
        copies,
    )
}

fn tfrepro(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command
        .current_dir(folder)
        .args(["--quiet", "--profile", "stand-in"])
        .args(shlex::split(arguments).unwrap_or_default());
    command
}

/// Races both engines, with each of `flags`, against `baselines`.
fn sweep(
    title: &str,
    scenario: &str,
    baselines: &[Baseline],
    flags: &[&str],
    rounds: usize,
) -> Result<()> {
    let work = Work::new(scenario)?;
    let mut contenders: Vec<Contender> = baselines
        .iter()
        .map(|baseline| work.contender(*baseline))
        .try_collect()?;
    for (flag, engine) in flags.iter().cartesian_product(["docker", "embedded"]) {
        let run = || {
            tfrepro(
                work.folder(),
                &format!("run s.yaml --engine {engine} {flag}"),
            )
        };
        let built = tfrepro(work.folder(), &format!("build s.yaml --engine {engine}")).output()?;
        ensure!(
            built.status.success(),
            "{}",
            String::from_utf8_lossy(&built.stderr)
        );
        contenders.push(Contender::new(
            &format!("tfrepro {engine} {flag}"),
            run(),
            &format!("{} ok", work.cells()),
        ));
    }
    race(&format!("{title} ({})", work.cells()), contenders, rounds)
}

fn commands() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let versions = |count: usize| (0..count).map(|patch| format!("1.0.{patch}")).join(", ");
    let matrix = format!(
        "image: [alpine, ubuntu], terraform: [{}], acme/large: [{}]",
        versions(100),
        versions(500)
    );
    std::fs::write(
        folder.path().join("s.yaml"),
        scenario(&matrix, "", "plan", 1),
    )?;
    let contenders = [
        ("--help", "Usage"),
        ("list s.yaml", "1.0.499"),
        ("list s.yaml --format json", "1.0.499"),
        ("schema", "files"),
    ];
    let contenders = contenders.map(|(arguments, says)| {
        Contender::new(arguments, tfrepro(folder.path(), arguments), says)
    });
    race("Commands; the list has 100,000 cells", contenders.into(), 5)
}

/// The script that a maintainer would write in place of `bisect`.
fn binary_search(folder: &Path, arguments: &[&str]) -> Command {
    let mut script =
        Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/speed/binary-search"));
    script.current_dir(folder).arg(BINARY).args(arguments);
    script
}

/// Both start with an empty store, and both are told the reported version.
fn aws_bisect() -> Result<()> {
    let range = "hashicorp/aws=>= 5.16.0, <= 5.70.0";
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir()?;
    let scenario = root
        .join("scenarios/aws-tls-timeout.yaml")
        .display()
        .to_string();
    let mut ours = tfrepro(
        folder.path(),
        &format!("bisect '{scenario}' --set '{range}'"),
    );
    ours.env("TFREPRO_CACHE", folder.path().join("ours"));
    let arguments = [
        &scenario,
        range,
        "TLS handshake timeout",
        "5.65.0",
        "--set=variant=plain",
    ];
    let mut script = binary_search(folder.path(), &arguments);
    script.env("TFREPRO_CACHE", folder.path().join("theirs"));
    let contenders = vec![
        Contender::new("script", script, "first bad 5.65.0, first good 5.67.0"),
        Contender::new(
            "tfrepro bisect",
            ours,
            "Introduced in 5.65.0, gone in 5.67.0",
        ),
    ];
    race("AWS bisect, 5.16.0 to 5.70.0", contenders, 1)
}

/// What the coordinating process spends on a cell. Docker runs the cells outside its accounts.
fn scale() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let contender = |copies: usize| {
        let matrix = format!("image: [alpine-compat, ubuntu], terraform: {CORES}");
        std::fs::write(
            folder.path().join(format!("{copies}.yaml")),
            scenario(&matrix, OUTPUT, "plan", copies),
        )?;
        let command = tfrepro(folder.path(), &format!("run {copies}.yaml --engine docker"));
        anyhow::Ok(Contender::new(
            &format!("{} cells", copies * 36),
            command,
            "1 outcome",
        ))
    };
    race(
        "The coordinating process",
        vec![contender(14)?, contender(139)?],
        1,
    )
}

/// A name, whether it runs unasked, and the work.
type Bench<'a> = (&'a str, bool, &'a dyn Fn() -> Result<()>);

fn main() -> Result<()> {
    use Baseline::{Floor, Recipe, Script};
    if let Some(scenarios) = std::env::var_os(interfaces::CHECK) {
        return tfrepro::check(scenarios);
    }
    if let Some(scenario) = std::env::var_os(searches::TRIES) {
        return searches::print_warm_try(scenario.as_ref());
    }
    let named = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect_vec();
    let one_cell = scenario("image: ubuntu, terraform: 1.9.8", OUTPUT, "plan", 1);
    let benches: [Bench; 12] = [
        ("core", true, &|| {
            sweep(
                "Core sweep",
                &core_sweep(1),
                &[Floor, Script, Recipe],
                &[""],
                3,
            )
        }),
        ("provider", true, &|| {
            sweep(
                "Provider sweep",
                &provider_sweep(1),
                &[Floor, Script, Recipe],
                &["", "--fast"],
                3,
            )
        }),
        ("core10", true, &|| {
            sweep("Core sweep", &core_sweep(10), &[Floor], &[""], 3)
        }),
        ("provider10", true, &|| {
            sweep("Provider sweep", &provider_sweep(10), &[Floor], &[""], 3)
        }),
        ("cell", true, &|| {
            sweep("One warm cell", &one_cell, &[Floor, Script], &[""], 15)
        }),
        ("commands", true, &commands),
        ("interfaces", true, &interfaces::race_all),
        ("try", true, &searches::one_try),
        ("reduce", true, &searches::reduce_module),
        ("upgrade", false, &searches::bisect_upgrade),
        ("aws", false, &aws_bisect),
        ("scale", false, &scale),
    ];
    ensure!(
        named
            .iter()
            .all(|name| benches.iter().any(|bench| bench.0 == name)),
        "choose from {}",
        benches.iter().map(|bench| bench.0).join(", ")
    );
    let chosen = benches.iter().filter(|(name, usual, _)| {
        if named.is_empty() {
            *usual
        } else {
            named.iter().any(|own| own == name)
        }
    });
    chosen.into_iter().try_for_each(|(_, _, bench)| bench())
}
