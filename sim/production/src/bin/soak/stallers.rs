//! Clients that never finish their handshakes, and that the server must cut off.

use std::sync::Arc;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::testing::TestChannel;
use tickwire::tls::ClientTls;
use tickwire::{Context, Error, Handler, Pipeline, Result, UserEvent, random};

use crate::tally::{Count, Tally};
use crate::{PATIENCE, Plan};

pub(crate) struct Staller {
    plan: Plan,
    tally: Arc<Tally>,
    hello: Bytes,
    dismissed: bool,
}

/// What a real client says first.
pub(crate) fn client_hello(tls: &ClientTls) -> Vec<u8> {
    TestChannel::new(|p: Pipeline| p.tls(tls)).take_sent().concat()
}

impl Staller {
    pub(crate) fn new(plan: Plan, tally: Arc<Tally>, hello: &[u8]) -> Self {
        Self { plan, tally, hello: Bytes::copy_from_slice(hello), dismissed: false }
    }
}

impl Handler for Staller {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let second = Duration::from_secs(1);
        match random::below(4) {
            0 => {}
            1 => ctx.send(self.hello.slice(..self.hello.len() / 2)),
            2 => ctx.send(self.hello.clone()),
            _ => drop(ctx.schedule_at_fixed_rate(Duration::ZERO, second, |this, ctx| {
                ctx.send(this.hello.split_to(1));
                Ok(())
            })),
        }
        ctx.schedule_timeout(self.plan.stall_timeout() + PATIENCE, |this, _| {
            this.tally.fault(Error::other("a stalled handshake was not cut off"));
            Ok(())
        });
        Ok(())
    }

    fn user_event(&mut self, ctx: &mut Context<Self>, _: UserEvent) -> Result<()> {
        self.dismissed = true;
        ctx.close();
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        if !self.dismissed {
            self.tally.add(Count::StallsCutOff);
        }
        Ok(())
    }
}
