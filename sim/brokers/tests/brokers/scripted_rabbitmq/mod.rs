//! A broker with classic queues and the delayed-message plugin, which a test can make misbehave.
//!
//! It does what the plugin is known to: it returns a delayed message that is mandatory and delivers
//! it too, negates `x-delay`, and does not delay at all beyond 2^32 - 1 ms.

mod broker;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame, parse_frame};
pub(crate) use broker::{Broker, Message};
use tickwire::bytes::{Buf, Bytes, BytesMut};
use tickwire::{Channel, Context, EventLoop, EventLoopGroup, Handler, Result, Server};
use tickwire_sim::Sim;

pub(crate) const OPTIONS: &str = "mode=x-delayed-message&exchange=delays";

/// Sees each frame from a client. What it returns is sent in place of the broker's own reaction.
type Tamper = Box<dyn FnMut(&AMQPFrame) -> Option<Vec<u8>> + Send>;

/// Its locks are std's, so no kill can come in the middle of a change.
#[derive(Clone)]
pub(crate) struct RabbitMQ {
    sim: Sim,
    broker: Arc<Mutex<Broker>>,
    tamper: Arc<Mutex<Option<Tamper>>>,
    wires: Arc<Mutex<BTreeMap<u64, Channel>>>,
    event_loop: Arc<Mutex<Option<EventLoop>>>,
}

struct Peer {
    rabbit: RabbitMQ,
    connection: u64,
    input: BytesMut,
}

impl RabbitMQ {
    pub(crate) fn new(sim: &Sim) -> Self {
        let (broker, tamper, wires, event_loop) = Default::default();
        Self { sim: *sim, broker, tamper, wires, event_loop }
    }

    /// Runs it as the host `rabbit`, whose messages outlast a crash, and returns its URL.
    pub(crate) fn start(sim: &Sim) -> (Self, String) {
        let rabbit = Self::new(sim);
        let theirs = rabbit.clone();
        sim.host("rabbit", move || theirs.listen(&EventLoopGroup::new(1)?)?.closed().wait());
        tickwire::thread::sleep(tickwire_suite::ms(10));
        (rabbit, format!("amqp://me:hunter2@rabbit?{OPTIONS}"))
    }

    pub(crate) fn listen(&self, group: &EventLoopGroup) -> Result<Server> {
        *self.event_loop.lock().unwrap() = Some(group.next().clone());
        self.change(Broker::restart);
        let rabbit = self.clone();
        let server = Server::builder(group).pipeline(move |p| {
            let connection = rabbit.broker().connect();
            p.handler(Peer { rabbit: rabbit.clone(), connection, input: BytesMut::new() })
        });
        server.bind("0.0.0.0:5672").wait()
    }

    pub(crate) fn broker(&self) -> MutexGuard<'_, Broker> {
        self.broker.lock().unwrap()
    }

    /// Changes the broker on its own loop, and sends what comes of that.
    pub(crate) fn change(&self, change: impl FnOnce(&mut Broker) + Send + 'static) {
        let (rabbit, event_loop) = (self.clone(), self.event_loop.lock().unwrap().clone().unwrap());
        event_loop.submit(move || rabbit.step(change)).wait().unwrap();
    }

    /// Answers the next frame that `is_it` with `reply(channel)`.
    pub(crate) fn once(
        &self,
        is_it: fn(&AMQPFrame) -> bool,
        reply: impl FnOnce(u16) -> Vec<u8> + Send + 'static,
    ) {
        let mut reply = Some(reply);
        self.tamper(move |frame| {
            reply.take_if(|_| is_it(frame)).map(|reply| reply(frame.channel_id()))
        });
    }

    pub(crate) fn tamper(
        &self,
        tamper: impl FnMut(&AMQPFrame) -> Option<Vec<u8>> + Send + 'static,
    ) {
        *self.tamper.lock().unwrap() = Some(Box::new(tamper));
    }

    fn step(&self, change: impl FnOnce(&mut Broker)) {
        let now = self.sim.elapsed();
        let mut broker = self.broker();
        broker.now = now;
        change(&mut broker);
        broker.deliver();
        let (frames, alarms) =
            (std::mem::take(&mut broker.outbox), std::mem::take(&mut broker.alarms));
        drop(broker);
        for (connection, frame) in frames {
            let wire = self.wires.lock().unwrap().get(&connection).cloned();
            wire.map(|wire| wire.send(encode([frame]).into()));
        }
        alarms.into_iter().for_each(|time| self.set_alarm(time));
    }

    fn set_alarm(&self, time: Duration) {
        let (rabbit, delay) = (self.clone(), time.saturating_sub(self.sim.elapsed()));
        let ring = move || rabbit.step(|broker| broker.wake(time));
        drop(EventLoop::current().unwrap().execute_after(delay, ring));
    }
}

impl Handler for Peer {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let wire = ctx.channel();
        self.rabbit.wires.lock().unwrap().insert(self.connection, wire);
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        self.input.extend_from_slice(&bytes);
        loop {
            let (used, frame) = match parse_frame(&self.input[..]) {
                Ok((rest, frame)) => (self.input.len() - rest.len(), frame),
                Err(error) if error.is_incomplete() => return Ok(()),
                Err(error) => panic!("the client sent a malformed frame: {error}"),
            };
            self.input.advance(used);
            let forged =
                self.rabbit.tamper.lock().unwrap().as_mut().and_then(|tamper| tamper(&frame));
            match forged {
                Some(bytes) => drop(ctx.channel().send(bytes.into())),
                None => self.rabbit.step(|broker| broker.receive(self.connection, frame)),
            }
        }
    }

    fn error(&mut self, ctx: &mut Context<Self>, _: tickwire::Error) -> Result<()> {
        ctx.abort();
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.rabbit.step(|broker| broker.disconnect(self.connection));
        Ok(())
    }
}

pub(crate) fn encode(frames: impl IntoIterator<Item = AMQPFrame>) -> Vec<u8> {
    let bytes = |frame| gen_frame(&frame)(WriteContext::from(Vec::new())).unwrap().write;
    frames.into_iter().map(bytes).collect::<Vec<_>>().concat()
}
