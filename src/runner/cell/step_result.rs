//! From what a program printed, and how it ended, to a step's result. This is pure.

use itertools::Itertools;

use super::Executed;
use crate::outcome::StepResult;
use crate::scenario::Status;
use crate::terraform::{self, Diagnostic, OutputFormat, Severity, Subcommand};
use crate::text::shorten;

/// A step's result as far as its own output tells it.
pub struct PrintedResult {
    pub result: StepResult,
    /// Whether that output had the value of every output.
    pub has_all_outputs: bool,
}

/// Fills `blank` in. `ok_exit` lists the exit codes besides 0 that are no failure.
pub fn read(
    blank: StepResult,
    format: OutputFormat,
    executed: &Executed,
    ok_exit: &[i32],
) -> PrintedResult {
    let mut result = StepResult {
        limit: executed.limit,
        usage: executed.usage,
        ..blank
    };
    let is_script = result.command == Subcommand::Shell;
    let code = match &executed.exit {
        Ok(code) => *code,
        Err(reason) => {
            let program = if is_script { "shell" } else { "core" };
            let summary = format!("The {program} cannot start in this image");
            result.diagnostics.push(Diagnostic::new(
                Severity::Error,
                &summary,
                &reason.to_string(),
            ));
            result.status = Status::Error;
            return PrintedResult {
                result,
                has_all_outputs: true,
            };
        }
    };
    let parsed = terraform::read(format, code, &executed.stdout, &executed.stderr);
    result.diagnostics = parsed.diagnostics;
    let has_error = result
        .diagnostics
        .iter()
        .any(|found| found.severity == Severity::Error);
    let bad_exit = code != 0 && !ok_exit.contains(&code);
    if bad_exit && !has_error && parsed.crash.is_none() && !executed.stderr.trim().is_empty() {
        // This failure is in no form that we know. It may be a script's, or the loader's.
        let last_lines = executed.stderr.trim().lines().tail(5).join("\n");
        result.diagnostics.push(Diagnostic::new(
            Severity::Error,
            &shorten(&last_lines, 2000),
            "",
        ));
    }
    // A script that exits 0 has dealt with the errors of the cores that it ran.
    let failed = bad_exit || (has_error && !is_script && !ok_exit.contains(&code));
    result.status = match executed.limit {
        Some(limit) => limit.status(),
        None if parsed.crash.is_some() => Status::Crash,
        None if failed => Status::Error,
        None => Status::Ok,
    };
    if executed.limit.is_none() {
        result.exit = Some(code);
        result.crash = parsed.crash;
    }
    if parsed.verdicts.is_empty() {
        result.stdout_is_result =
            format == OutputFormat::Data && !result.command.describes_itself();
        result.stdout = parsed.stdout;
    } else {
        result.stdout_is_result = true;
        result.stdout = parsed.verdicts.into_iter().sorted().dedup().join("\n");
    }
    result.changes = parsed.changes;
    result.drift = parsed.drift;
    result.actions = parsed.actions;
    let has_all_outputs = parsed.outputs.is_some();
    result.outputs = parsed.outputs.unwrap_or_default();
    PrintedResult {
        result,
        has_all_outputs,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::success(Subcommand::Plan, 0, "", &[], Status::Ok)]
    #[case::error_with_exit_0(Subcommand::Plan, 0, "Error: No luck", &[], Status::Error)]
    #[case::script_that_dealt_with_it(Subcommand::Shell, 0, "Error: No luck", &[], Status::Ok)]
    #[case::accepted_exit(Subcommand::Plan, 2, "", &[2], Status::Ok)]
    #[case::panic(Subcommand::Plan, 2, "panic: boom\n\ngoroutine 1 [running]:", &[2], Status::Crash)]
    fn the_status_follows_the_exit_code_and_the_errors(
        #[case] subcommand: Subcommand,
        #[case] code: i32,
        #[case] stderr: &str,
        #[case] ok_exit: &[i32],
        #[case] want: Status,
    ) {
        let executed = Executed {
            stdout: String::new(),
            stderr: stderr.to_owned(),
            exit: Ok(code),
            limit: None,
            usage: Default::default(),
        };
        let blank = StepResult::blank("step".parse().unwrap(), subcommand);
        assert_eq!(
            read(blank, OutputFormat::Text, &executed, ok_exit)
                .result
                .status,
            want
        );
    }
}
