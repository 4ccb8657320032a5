//! Shows events on stderr: bars on a terminal, and plain lines anywhere else.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::event::{Event, Events};
use crate::text::escape_control;

/// The key of the bar that counts cells.
const CELLS: &str = "";

/// The progress display of one command. Clones share it.
#[derive(Clone)]
pub struct Progress {
    quiet: bool,
    screen: MultiProgress,
    bars: Arc<Mutex<HashMap<String, ProgressBar>>>,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        Self {
            quiet,
            screen: MultiProgress::new(),
            bars: Arc::default(),
        }
    }

    pub fn events(&self) -> Events {
        let progress = self.clone();
        Events::new(move |event| progress.show(event))
    }

    /// Prints a line above the bars.
    pub fn say(&self, text: &str) {
        use std::io::Write;
        // Unlike `eprintln!`, this survives a terminal that has gone.
        self.screen
            .suspend(|| writeln!(std::io::stderr(), "{}", escape_control(text)).ok());
    }

    pub fn clear(&self) {
        for (_, bar) in self.bars.lock().drain() {
            bar.finish_and_clear();
        }
    }

    fn show(&self, event: Event) {
        let mut bars = self.bars.lock();
        let style =
            |template: &str| ProgressStyle::with_template(template).expect("a valid template");
        let start = |template: &str| {
            let bar = self
                .screen
                .add(ProgressBar::new(0).with_style(style(template)));
            if !bar.is_hidden() {
                bar.enable_steady_tick(Duration::from_millis(120));
            }
            bar
        };
        match event {
            Event::Note(text) => self.say(&text),
            _ if self.quiet => {}
            Event::TaskStarted { name } if self.screen.is_hidden() => self.say(&name),
            Event::TaskStarted { name } => drop(bars.insert(
                name.clone(),
                start("{spinner} {wide_msg}").with_message(escape_control(&name)),
            )),
            Event::TaskAdvanced { name, done, total } => {
                let Some(bar) = bars.get(&name) else { return };
                if let Some(total) = total.filter(|total| bar.length() != Some(*total)) {
                    bar.set_style(style("{spinner} {msg} {bar:20} {bytes}/{total_bytes}"));
                    bar.set_length(total);
                }
                bar.set_position(done);
            }
            Event::TaskEnded { name } => {
                if let Some(bar) = bars.remove(&name) {
                    bar.finish_and_clear();
                }
            }
            Event::CellsPlanned(number) => {
                let bar = bars.entry(CELLS.to_owned()).or_insert_with(|| {
                    start("{spinner} {bar:20} {pos}/{len} {elapsed} {wide_msg}")
                });
                bar.inc_length(number as u64);
            }
            Event::CellFinished {
                scenario,
                axes,
                status,
            } => {
                let line = format!("{scenario} {axes}: {status}");
                let Some(bar) = bars.get(CELLS) else { return };
                bar.inc(1);
                if self.screen.is_hidden() {
                    self.say(&format!(
                        "[{}/{}] {line}",
                        bar.position(),
                        bar.length().unwrap_or(0)
                    ));
                }
                bar.set_message(escape_control(&line));
            }
        }
    }
}
