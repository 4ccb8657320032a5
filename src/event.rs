//! Progress, as events. The library never prints; whoever listens decides what to show.

use std::sync::Arc;

use crate::axis::Axes;
use crate::scenario::{ScenarioName, Status};

/// Something that happened while a command ran.
#[derive(Debug, Clone)]
pub enum Event {
    /// Slow preparation began: a download, an image build. `name` identifies it until it ends.
    TaskStarted { name: String },
    /// How many bytes of a task are done.
    TaskAdvanced {
        name: String,
        done: u64,
        total: Option<u64>,
    },
    /// The task ended, well or not.
    TaskEnded { name: String },
    /// This many more cells are about to run.
    CellsPlanned(usize),
    /// A cell has run.
    CellFinished {
        scenario: ScenarioName,
        axes: Axes,
        status: Status,
    },
    /// Something that the person should know now.
    Note(String),
}

/// Where events go. The default drops them.
#[derive(Clone, Default)]
pub struct Events(Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl Events {
    pub fn new(listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub fn emit(&self, event: Event) {
        if let Some(listener) = &self.0 {
            listener(event);
        }
    }

    pub fn note(&self, text: impl Into<String>) {
        self.emit(Event::Note(text.into()));
    }

    /// Announces a task, which ends when the returned value is dropped.
    pub fn task(&self, name: impl Into<String>) -> Task {
        let name = name.into();
        self.emit(Event::TaskStarted { name: name.clone() });
        Task {
            events: self.clone(),
            name,
        }
    }
}

/// A running piece of preparation.
pub struct Task {
    events: Events,
    name: String,
}

impl Task {
    pub fn advance(&self, done: u64, total: Option<u64>) {
        self.events.emit(Event::TaskAdvanced {
            name: self.name.clone(),
            done,
            total,
        });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.events.emit(Event::TaskEnded {
            name: std::mem::take(&mut self.name),
        });
    }
}
