//! Logging what passes.

use std::fmt::{self, Debug};

use tracing::Level;

use super::dump;
use crate::{Context, Error, Handler, Receipt, Result, UserEvent};

/// The most of an error's text that is shown. It may well quote the peer.
const LONGEST_ERROR: usize = 1024;

/// Logs every event and operation at its place in the pipeline, and passes it on unchanged.
///
/// Records go to [`tracing`], with the target `tickwire::handlers::logging`; while that is off,
/// nothing is formatted. Messages are cut short, and no byte of theirs can start a line or reach a
/// terminal as a control code.
///
/// ```text
/// channel 1 to 127.0.0.1:7000: write 3 bytes
/// 00000000  68 69 0a                                          |hi.|
/// channel 1 to 127.0.0.1:7000: flush
/// ```
///
/// ```
/// # use tickwire::{Pipeline, codec::Lines, handlers::Logging};
/// fn stages(p: Pipeline) -> Pipeline<String> {
///     p.handler(Logging::hex()).codec(Lines::new(8192)).handler(Logging::debug().label("lines"))
/// }
/// ```
#[must_use]
pub struct Logging<In, Out = In> {
    level: Level,
    label: Option<&'static str>,
    max_shown: usize,
    show_in: fn(&In, usize) -> String,
    show_out: fn(&Out, usize) -> String,
}

impl<In: AsRef<[u8]>, Out: AsRef<[u8]>> Logging<In, Out> {
    /// Shows each message as a hex dump.
    pub fn hex() -> Self {
        Self::new(|m, limit| dump::hex(m.as_ref(), limit), |m, limit| dump::hex(m.as_ref(), limit))
    }
}

impl<In: Debug, Out: Debug> Logging<In, Out> {
    /// Shows each message in its `Debug` form, on one line.
    pub fn debug() -> Self {
        fn show(message: &impl Debug, limit: usize) -> String {
            dump::line(format_args!("{message:?}"), limit)
        }
        Self::new(show, show)
    }
}

impl<In, Out> Logging<In, Out> {
    fn new(show_in: fn(&In, usize) -> String, show_out: fn(&Out, usize) -> String) -> Self {
        Self { level: Level::DEBUG, label: None, max_shown: 1024, show_in, show_out }
    }

    /// The level of its records. `DEBUG` by default, since messages can hold secrets.
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// A field `label` on its records, to tell it from another in the same pipeline.
    pub fn label(self, label: &'static str) -> Self {
        Self { label: Some(label), ..self }
    }

    /// How many bytes of each message it shows. 1,024 by default; zero shows no content.
    pub fn max_shown(self, max_shown: usize) -> Self {
        Self { max_shown, ..self }
    }
}

impl<In: 'static, Out: 'static> Logging<In, Out> {
    fn log(&self, ctx: &Context<Self>, what: impl fmt::Display) -> Result<()> {
        // A call site of `tracing` has one level, fixed when it is compiled.
        macro_rules! at_its_level {
            ($($level:ident),*) => {
                match self.level {$(
                    Level::$level => tracing::event!(
                        Level::$level,
                        label = self.label,
                        "{}: {what}", ctx.endpoints()
                    ),
                )*}
            };
        }
        at_its_level!(ERROR, WARN, INFO, DEBUG, TRACE);
        Ok(())
    }

    /// As [`log`](Self::log), with details that are worked out only if the record is wanted.
    fn log_with(
        &self,
        ctx: &Context<Self>,
        what: &str,
        details: impl Fn() -> String,
    ) -> Result<()> {
        self.log(ctx, fmt::from_fn(|f| write!(f, "{what} {}", details())))
    }
}

impl<In: 'static, Out: 'static> Handler for Logging<In, Out> {
    type In = In;
    type Out = Out;

    fn added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "added")
    }

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "active")
    }

    fn read(&mut self, ctx: &mut Context<Self>, message: In) -> Result<()> {
        self.log_with(ctx, "read", || (self.show_in)(&message, self.max_shown))?;
        ctx.forward(message);
        Ok(())
    }

    fn read_complete(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "read complete")
    }

    fn writability_changed(&mut self, ctx: &mut Context<Self>, writable: bool) -> Result<()> {
        self.log(ctx, if writable { "writable" } else { "unwritable" })
    }

    fn input_closed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "input closed")
    }

    fn shutting_down(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "shutting down")
    }

    fn user_event(&mut self, ctx: &mut Context<Self>, event: UserEvent) -> Result<()> {
        self.log(ctx, format_args!("user event {}", event.type_name()))?;
        ctx.forward_event(event);
        Ok(())
    }

    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        self.log_with(ctx, "error:", || dump::line(format_args!("{error}"), LONGEST_ERROR))?;
        Err(error)
    }

    fn inactive(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "inactive")
    }

    fn removed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "removed")
    }

    fn write(&mut self, ctx: &mut Context<Self>, message: Out, receipt: Receipt) -> Result<()> {
        self.log_with(ctx, "write", || (self.show_out)(&message, self.max_shown))?;
        ctx.write_with(message, receipt);
        Ok(())
    }

    fn flush(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "flush").map(|()| ctx.flush())
    }

    fn shutdown_output(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "shutdown output").map(|()| ctx.shutdown_output())
    }

    fn close(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.log(ctx, "close").map(|()| ctx.close())
    }
}

impl<In, Out> Debug for Logging<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Logging").field("level", &self.level).finish_non_exhaustive()
    }
}
