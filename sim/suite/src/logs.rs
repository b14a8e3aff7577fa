//! Capturing what the framework logs.

use std::fmt::{self, Write};
use std::sync::{Arc, LazyLock, Mutex};

use tickwire::platform;
use tracing::field::Field;
use tracing::subscriber::DefaultGuard;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::eventually;

/// The calling test's log, in lines such as `WARN closing channel 1: ...`.
///
/// On mio that is the log of the test's process. In the simulator it is the log of the OS thread,
/// which all simulated threads of one run share.
#[derive(Debug)]
pub struct Logs {
    sink: Sink,
    _scope: Option<DefaultGuard>,
}

/// std's mutex, so that logging is no point of preemption.
#[derive(Clone, Debug, Default)]
struct Sink {
    lines: Arc<Mutex<Vec<String>>>,
    simulated: bool,
}

impl Logs {
    /// Captures from now on.
    pub fn capture() -> Self {
        // Also in simulation: with no global subscriber, a thread of another test that reaches a
        // call site first can have `tracing` turn that site off for all.
        static PROCESS: LazyLock<Sink> = LazyLock::new(|| {
            let sink = Sink::default();
            let _ = tracing::subscriber::set_global_default(sink.subscriber());
            sink
        });
        let process = PROCESS.clone();
        if !platform::is_entered() {
            return Self { sink: process, _scope: None };
        }
        let sink = Sink { simulated: true, ..Sink::default() };
        Self { _scope: Some(tracing::subscriber::set_default(sink.subscriber())), sink }
    }

    /// The lines so far that contain `text`.
    pub fn containing(&self, text: &str) -> Vec<String> {
        let lines = self.sink.lines.lock().unwrap();
        lines.iter().filter(|line| line.contains(text)).cloned().collect()
    }

    /// Waits for a line that contains `text`, and returns the first.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        eventually(&format!("the log says {text:?}"), || !self.containing(text).is_empty());
        self.containing(text).remove(0)
    }
}

impl Sink {
    fn subscriber(&self) -> impl Subscriber + use<> {
        tracing_subscriber::registry().with(self.clone())
    }
}

impl<S: Subscriber> Layer<S> for Sink {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if self.simulated != platform::is_entered() {
            return;
        }
        let mut line = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        self.lines.lock().unwrap().push(line);
    }
}
