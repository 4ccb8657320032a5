//! One target under libFuzzer, which is guided by coverage. `scripts/fuzz` builds and runs it.
#![no_main]

mod targets;

use std::sync::LazyLock;

use self::targets::Target;

static NAME: LazyLock<String> = LazyLock::new(|| std::env::var("TFREPRO_FUZZ_TARGET").unwrap());
static TARGET: LazyLock<Target> = LazyLock::new(|| Target::named(&NAME));

/// The corpus is the folder of the target's name.
fn sow() {
    for (number, seed) in TARGET.seeds.iter().enumerate() {
        std::fs::write(format!("{}/seed-{number}", *NAME), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |bytes: &[u8]| {
    (TARGET.case)(bytes);
});
