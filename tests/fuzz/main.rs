//! The short, seeded form of fuzzing: each parser gets what the long form once found, and blind
//! mutations of its seeds. A panic or a hang fails. `scripts/fuzz` is the long form.

mod mutate;
mod targets;

use std::cell::Cell;
use std::sync::{Once, mpsc};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;

use self::targets::Target;

const MUTATIONS: usize = 1000;
const HANG: Duration = Duration::from_secs(60);

thread_local! {
    /// A task's panic does not reach its caller, so panics are watched for.
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

fn fuzz(name: &str) {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICKED.set(true);
            report(panic);
        }));
    });
    let Target { seeds, case } = Target::named(name);
    let ((give, inputs), (answer, answers)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
    std::thread::spawn(move || {
        inputs
            .iter()
            .map(|input| case(&input))
            .take_while(|_| !PANICKED.get())
            .try_for_each(|own| answer.send(own))
    });
    let found = std::fs::read_dir(format!(
        "{}/tests/fuzz/found/{name}",
        env!("CARGO_MANIFEST_DIR")
    ));
    let found = found
        .into_iter()
        .flatten()
        .map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    let mut dice = StdRng::seed_from_u64(0);
    let inputs = found.chain((0..MUTATIONS).map(|_| mutate::mutated(&mut dice, &seeds)));
    let accepted = inputs.filter(|input| {
        give.send(input.clone()).unwrap();
        answers
            .recv_timeout(HANG)
            .unwrap_or_else(|_| panic!("a panic or a hang on {}", input.escape_ascii()))
    });
    assert!(
        accepted.count() > 0,
        "only the parser's first check was under test"
    );
}

#[test]
fn what_a_core_prints() {
    fuzz("what_a_core_prints");
}

#[test]
fn issue_texts() {
    fuzz("issue_texts");
}

#[test]
fn scenarios() {
    fuzz("scenarios");
}

#[test]
fn go_build_information() {
    fuzz("go_build_information");
}

#[test]
fn agent_frames() {
    fuzz("agent_frames");
}

#[test]
fn dns_queries() {
    fuzz("dns_queries");
}

#[test]
fn client_hellos() {
    fuzz("client_hellos");
}
