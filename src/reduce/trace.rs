//! What the runs of a candidate tell about which of its parts are needed.

use std::collections::BTreeSet;

use crate::runner::Attempt;
use crate::terraform::Diagnostic;

/// What the runs of one candidate used, and where the bug showed in them.
#[derive(Debug, Clone, Default)]
pub struct Trace {
    /// The file and line of each diagnostic that is part of the bug.
    pub places: BTreeSet<(String, usize)>,
    /// Text that names the instances in which the bug showed, likeliest first.
    pub instances: String,
    /// The recorded replies that were served: each host, with a position in its recording.
    pub replayed: BTreeSet<(String, usize)>,
}

impl Trace {
    pub fn add(&mut self, run: &Attempt, is_about_bug: impl Fn(&Diagnostic) -> bool) {
        for step in &run.steps {
            for diagnostic in step.diagnostics.iter().filter(|found| is_about_bug(found)) {
                if let Some((file, line)) = diagnostic.place.rsplit_once(':')
                    && let Ok(line) = line.parse()
                {
                    self.places.insert((file.to_owned(), line));
                }
            }
            let errors = step
                .log
                .lines()
                .filter(|line| line.contains(r#""@level":"error""#));
            self.instances
                .extend(errors.map(|line| line.replace("\\\"", "\"")));
            for change in &step.changes {
                if change.action.alters_existing() {
                    self.instances.extend([" ", &change.address]);
                }
            }
            self.replayed.extend(step.network.replayed.iter().cloned());
        }
    }
}
