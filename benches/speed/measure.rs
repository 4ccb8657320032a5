//! Times whole processes, taking turns so that a slow minute hits all alike.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

/// A contender that takes longer runs once.
const LONG: Duration = Duration::from_secs(48);

pub struct Contender {
    name: String,
    command: Command,
    /// What it has to print, so that failing fast cannot win.
    says: String,
    /// Whether it prints the seconds that count, in place of those of its whole process.
    times_itself: bool,
    samples: Vec<Sample>,
}

#[derive(Clone, Copy)]
struct Sample {
    wall: Duration,
    cpu_seconds: f64,
    peak_kib: f64,
}

impl Contender {
    pub fn new(name: &str, command: Command, says: &str) -> Self {
        Self {
            name: name.trim().to_owned(),
            command,
            says: says.to_owned(),
            times_itself: false,
            samples: Vec::new(),
        }
    }

    pub fn timing_itself(self) -> Self {
        Self {
            times_itself: true,
            ..self
        }
    }

    fn sample(&mut self) -> Result<()> {
        let usage = tempfile::NamedTempFile::new()?;
        let mut timed = Command::new("/usr/bin/time");
        timed
            .args(["-f", "%U %S %M", "-o"])
            .arg(usage.path())
            .arg(self.command.get_program())
            .args(self.command.get_args());
        timed.envs(
            self.command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        timed.current_dir(self.command.get_current_dir().unwrap_or(".".as_ref()));
        let started = Instant::now();
        let output = timed.output().context("the benchmarks need GNU time")?;
        let mut wall = started.elapsed();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        ensure!(
            output.status.success() && stdout.contains(&self.says),
            "{} failed:\n{stdout}{stderr}",
            self.name
        );
        if self.times_itself {
            wall = Duration::from_secs_f64(stdout.trim().parse()?);
        }
        let numbers: Vec<f64> = std::fs::read_to_string(usage.path())?
            .split_whitespace()
            .map(str::parse)
            .try_collect()?;
        self.samples.push(Sample {
            wall,
            cpu_seconds: numbers[0] + numbers[1],
            peak_kib: numbers[2],
        });
        Ok(())
    }

    fn median(&self) -> Sample {
        *self
            .samples
            .iter()
            .sorted_by_key(|sample| sample.wall)
            .collect_vec()[self.samples.len() / 2]
    }
}

/// Prints a Markdown table of medians. CPU and memory are those of the process and the children
/// that it waits for, so they leave out whatever runs under the Docker daemon.
pub fn race(title: &str, mut contenders: Vec<Contender>, rounds: usize) -> Result<()> {
    for _ in 0..rounds {
        let quick = contenders
            .iter_mut()
            .filter(|contender| contender.samples.iter().all(|sample| sample.wall < LONG));
        quick.into_iter().try_for_each(Contender::sample)?;
    }
    let seconds = |name: &str| {
        contenders
            .iter()
            .find(|own| own.name == name)
            .map(|own| own.median().wall.as_secs_f64())
    };
    println!(
        "\n{title}\n\n| | seconds | x the floor | x faster than the script | CPU seconds | peak MB |\n|---|--:|--:|--:|--:|--:|"
    );
    for contender in &contenders {
        let Sample {
            wall,
            cpu_seconds,
            peak_kib,
        } = contender.median();
        let wall = wall.as_secs_f64();
        let [floor, script] = [
            seconds("floor").map(|floor| wall / floor),
            seconds("script").map(|script| script / wall),
        ]
        .map(|ratio| ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default());
        println!(
            "| {} | {wall:.3} | {floor} | {script} | {cpu_seconds:.2} | {:.0} |",
            contender.name,
            peak_kib / 1024.0
        );
    }
    Ok(())
}
