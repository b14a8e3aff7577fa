//! `tracing` inside a run. Events join the trace, with their host, thread and simulated time, and
//! each simulated thread has a stack of spans of its own.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::dispatcher::{self, DefaultGuard, Dispatch};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_core::span::Current;

use super::trace::EventKind;
use super::{World, threads, try_with};

const MOST_VERBOSE: LevelFilter = LevelFilter::DEBUG;

/// The open spans of a run.
#[derive(Default)]
pub(super) struct Spans(BTreeMap<u64, Span>);

struct Span {
    metadata: &'static Metadata<'static>,
    /// The text of its ancestors.
    context: String,
    fields: String,
    handles: usize,
}

/// Sends the calling OS thread's events to its world, for as long as the guard lives.
pub(super) fn capture() -> DefaultGuard {
    // While `tracing` knows of only one subscriber, it asks just the current thread's whether a call
    // site is wanted, and keeps the answer. A real thread's "no" would then silence runs too.
    static DISPATCH: LazyLock<[Dispatch; 2]> = LazyLock::new(|| [Logs, Logs].map(Dispatch::new));
    dispatcher::set_default(&DISPATCH[0])
}

struct Logs;

/// Fields as text. They are formatted in every run, since a `Debug` may take a lock, and a run must
/// not depend on whether it is recorded.
#[derive(Default)]
struct Fields(String);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.0, " {value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}

fn text(record: impl FnOnce(&mut Fields)) -> String {
    let mut fields = Fields::default();
    record(&mut fields);
    fields.0
}

fn in_world<T>(visit: impl FnOnce(&mut World) -> T) -> Option<T> {
    threads::is_simulated().then(|| try_with(visit)).flatten()
}

impl World {
    /// The text of a span and its ancestors: the given one, or else the running thread's.
    fn span_context(&self, parent: Option<&Id>, contextual: bool) -> String {
        let current = self.running().spans.last().copied().filter(|_| contextual);
        match parent.map(Id::into_u64).or(current).and_then(|id| self.spans.0.get(&id)) {
            Some(Span { metadata, context, fields, .. }) => {
                format!("{context} {}{{{}}}:", metadata.name(), fields.trim_start())
            }
            None => String::new(),
        }
    }
}

impl Subscriber for Logs {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= MOST_VERBOSE
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(MOST_VERBOSE)
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        // Unique in the process, since a static can carry a span into another run.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        let (metadata, fields) = (attributes.metadata(), text(|fields| attributes.record(fields)));
        in_world(|world| {
            let context = world.span_context(attributes.parent(), attributes.is_contextual());
            world.spans.0.insert(id, Span { metadata, context, fields, handles: 1 });
        });
        Id::from_u64(id)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        let more = text(|fields| values.record(fields));
        in_world(|world| world.spans.0.get_mut(&id.into_u64()).map(|span| span.fields += &more));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, event: &Event<'_>) {
        let fields = text(|fields| event.record(fields));
        in_world(|world| {
            if world.tracer.trace.is_some() && !world.scheduler.dying {
                let context = world.span_context(event.parent(), event.is_contextual());
                let line = format!("{}{context}{fields}", event.metadata().level());
                let (host, thread) = (world.scheduler.running_host, world.scheduler.running_number);
                world.tracer.keep(world.now, host, thread, EventKind::Log, line.as_bytes());
            }
        });
    }

    fn enter(&self, id: &Id) {
        in_world(|world| world.running_mut().spans.push(id.into_u64()));
    }

    fn exit(&self, id: &Id) {
        in_world(|world| {
            let entered = &mut world.running_mut().spans;
            entered
                .iter()
                .rposition(|span| *span == id.into_u64())
                .map(|place| entered.remove(place))
        });
    }

    fn clone_span(&self, id: &Id) -> Id {
        in_world(|world| world.spans.0.get_mut(&id.into_u64()).map(|span| span.handles += 1));
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let closed = in_world(|world| {
            let span = world.spans.0.get_mut(&id.into_u64())?;
            span.handles -= 1;
            (span.handles == 0).then(|| world.spans.0.remove(&id.into_u64()))
        });
        closed.flatten().is_some()
    }

    fn current_span(&self) -> Current {
        let current = in_world(|world| {
            let id = *world.running().spans.last()?;
            Some(Current::new(Id::from_u64(id), world.spans.0.get(&id)?.metadata))
        });
        current.flatten().unwrap_or_else(Current::none)
    }
}
