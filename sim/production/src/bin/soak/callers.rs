//! Clients that make requests, and check every reply.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::time::Instant;
use tickwire::tls::Session;
use tickwire::{Context, Error, Handler, Result, UserEvent, random};

use crate::crowd::Dismissal;
use crate::protocol::{LONGEST_REPLY, Request};
use crate::tally::{Count, Tally};
use crate::{PATIENCE, Plan};

/// What a slow reader keeps asked for: far more than the sockets and the server's queue hold.
const BACKLOG: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Manner {
    /// It makes a request now and then, to the end of the soak.
    Stays,
    /// The same for a while. It then shuts its output right behind a last request.
    Leaves,
    /// It asks for much, and pauses after each reply.
    ReadsSlowly,
    /// After a while it asks for much, and resets the connection.
    Resets,
}

pub(crate) struct Caller {
    plan: Plan,
    tally: Arc<Tally>,
    manner: Manner,
    unanswered: VecDeque<(Request, Instant)>,
    leaving: bool,
    has_reset: bool,
}

/// Anything up to twice `mean`, so that clients do not keep step.
fn around(mean: Duration) -> Duration {
    mean.mul_f64(random::below(2000) as f64 / 1000.0)
}

impl Caller {
    pub(crate) fn new(plan: Plan, tally: Arc<Tally>, manner: Manner) -> Self {
        Self { plan, tally, manner, unanswered: VecDeque::new(), leaving: false, has_reset: false }
    }

    fn ask(&mut self, ctx: &mut Context<Self>, length: u32) {
        let request = Request::new(length);
        self.unanswered.push_back((request, Instant::now()));
        ctx.send(request.encode());
    }

    fn ask_later(&mut self, ctx: &mut Context<Self>) {
        ctx.schedule_timeout(around(self.plan.think_time()), |this, ctx| {
            if this.unanswered.front().is_some_and(|(_, asked)| asked.elapsed() > PATIENCE) {
                return Err(Error::other(format!("no reply within {PATIENCE:?}")));
            }
            if !this.leaving {
                this.ask(ctx, random::below(2048) as u32);
                this.ask_later(ctx);
            }
            Ok(())
        });
    }

    fn leave(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if !std::mem::replace(&mut self.leaving, true) {
            self.ask(ctx, 100);
            ctx.shutdown_output();
            ctx.resume_reading();
        }
        Ok(())
    }

    fn reset(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if !self.leaving {
            (0..4).for_each(|_| self.ask(ctx, LONGEST_REPLY));
            ctx.flush();
            (self.leaving, self.has_reset) = (true, true);
            ctx.pause_reading();
            ctx.schedule(around(Duration::from_millis(5)), |_, ctx| {
                ctx.abort();
                Ok(())
            });
        }
        Ok(())
    }
}

impl Handler for Caller {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.tally.add(match ctx.attribute::<Session>() {
            Some(session) if session.is_resumed() => Count::ResumedHandshakes,
            Some(_) => Count::FullHandshakes,
            None => Count::PlainConnections,
        });
        match self.manner {
            Manner::Stays => {}
            Manner::Leaves => _ = ctx.schedule_timeout(around(self.plan.lifetime()), Self::leave),
            Manner::Resets => {
                _ = ctx.schedule_timeout(around(self.plan.time_to_reset()), Self::reset)
            }
            Manner::ReadsSlowly => {
                (0..BACKLOG).for_each(|_| self.ask(ctx, LONGEST_REPLY));
                return Ok(());
            }
        }
        self.ask_later(ctx);
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context<Self>, reply: Bytes) -> Result<()> {
        let (request, asked) =
            self.unanswered.pop_front().ok_or_else(|| Error::other("a reply to no request"))?;
        if reply != request.reply() {
            return Err(Error::other(format!("a wrong reply to {request:?}")));
        }
        if self.manner != Manner::ReadsSlowly {
            // In the rush at the end, the wait is for the crowd's own loop.
            self.tally.add_reply((!self.leaving).then(|| asked.elapsed()));
            return Ok(());
        }
        self.tally.add(Count::SlowReplies);
        if !self.leaving {
            self.ask(ctx, LONGEST_REPLY);
            ctx.pause_reading();
            ctx.schedule_timeout(around(self.plan.think_time() / 3), |_, ctx| {
                ctx.resume_reading();
                Ok(())
            });
        }
        Ok(())
    }

    fn user_event(&mut self, ctx: &mut Context<Self>, event: UserEvent) -> Result<()> {
        event.downcast_ref::<Dismissal>().map_or(Ok(()), |_| self.leave(ctx))
    }

    fn error(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        self.tally.fault(error.clone().context(format_args!("a client that {:?}", self.manner)));
        Err(error)
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        match self.unanswered.len() {
            _ if self.has_reset => self.tally.add(Count::Resets),
            0 if self.leaving => self.tally.add(Count::OrderlyCloses),
            lost => return Err(Error::other(format!("it was closed, with {lost} replies owed"))),
        }
        Ok(())
    }
}
