//! `tfrepro shell`.

use std::process::Command;

use crate::support::{BINARY, Ran, profile};
use crate::{GREETING, one_cell};

#[test]
fn a_shell_opens_before_or_after_the_steps() {
    let folder = one_cell(&format!("{GREETING}steps: [apply]"));
    folder
        .run("shell s.yaml -c 'test -e terraform.tfstate'")
        .exits(1);
    assert_eq!(
        folder
            .run("shell s.yaml --after -c 'terraform output -raw greeting'")
            .exits(0)
            .stdout,
        "hello"
    );
}

#[test]
fn on_a_terminal_the_cell_gets_one_too() {
    let folder = one_cell(GREETING);
    let typed = folder.write(
        "typed",
        "test -t 0 && echo on-a-$((1 + 1))-way-terminal; exit\n",
    );
    let mut terminal = Command::new("script");
    terminal
        .args(["-qec", "\"$TFREPRO\" shell s.yaml", "/dev/null"])
        .current_dir(folder.path(""));
    terminal
        .env("TFREPRO", BINARY)
        .env("TFREPRO_PROFILE", profile())
        .stdin(std::fs::File::open(typed).unwrap());
    Ran::of(&mut terminal).exits(0).says("on-a-2-way-terminal");
}
