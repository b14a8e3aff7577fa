//! The clients. Each has a place, in which one connection follows another.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use tickwire::net::SocketOptions;
use tickwire::tls::ClientTls;
use tickwire::{Channel, ChannelGroup, Client, ClientBuilder, EventLoopGroup, Promise, Result};

use crate::callers::{Caller, Manner};
use crate::protocol::frames;
use crate::server::Doors;
use crate::stallers::{self, Staller};
use crate::tally::Tally;
use crate::{PATIENCE, Plan};

/// The user event that tells a client to finish.
pub(crate) struct Dismissal;

pub(crate) struct Crowd {
    plan: Plan,
    doors: Doors,
    group: EventLoopGroup,
    /// Half of the places share it, and so resume sessions.
    returning: ClientTls,
    hello: Vec<u8>,
    channels: ChannelGroup,
    tally: Arc<Tally>,
    arrived: AtomicU64,
    left: AtomicU64,
    dismissed: AtomicBool,
}

impl Crowd {
    /// Starts the clients one by one, over the plan's ramp.
    pub(crate) fn gather(plan: Plan, doors: Doors) -> Result<Arc<Self>> {
        let group = EventLoopGroup::new(1)?;
        let crowd = Arc::new(Self {
            plan,
            returning: tls(&doors)?,
            hello: stallers::client_hello(&tls(&doors)?),
            channels: ChannelGroup::new(group.next()),
            doors,
            group,
            tally: Arc::default(),
            arrived: AtomicU64::new(0),
            left: AtomicU64::new(0),
            dismissed: AtomicBool::new(false),
        });
        for place in 0..plan.connections {
            let delay = plan.ramp().mul_f64(place as f64 / plan.connections as f64);
            let this = crowd.clone();
            crowd.group.next().execute_after(delay, move || this.fill(place, true))?;
        }
        Ok(crowd)
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.tally
    }

    pub(crate) fn has_gathered(&self) -> bool {
        self.arrived.load(Relaxed) == self.plan.connections
    }

    pub(crate) fn has_left(&self) -> bool {
        self.left.load(Relaxed) == self.plan.connections
    }

    pub(crate) fn dismiss(self: &Arc<Self>) {
        let this = self.clone();
        // On the loop, so that each connection is either in the group or yet to see the flag.
        let dismiss = move || {
            this.dismissed.store(true, Relaxed);
            this.channels.channels().iter().for_each(|channel| channel.fire(Dismissal));
        };
        self.group.next().execute(dismiss).expect("the crowd keeps its loop running");
    }

    fn fill(self: Arc<Self>, place: u64, is_first: bool) {
        if self.dismissed.load(Relaxed) {
            self.left.fetch_add(1, Relaxed);
            return;
        }
        self.connect(place).finally(move |connected| match connected {
            Ok(channel) => {
                self.arrived.fetch_add(is_first.into(), Relaxed);
                self.channels.add(channel.clone());
                if self.dismissed.load(Relaxed) {
                    channel.fire(Dismissal);
                }
                // Its handler judges how it ended.
                channel.closed().finally(move |_| self.fill(place, false));
            }
            Err(error) => self.tally.fault(error),
        });
    }

    fn connect(&self, place: u64) -> Promise<Channel> {
        let (plan, tally, event_loop) = (self.plan, self.tally.clone(), self.group.next());
        let manner = match place % 100 {
            0..5 => {
                let staller = Staller::new(plan, tally, &self.hello);
                let address = self.doors.impatient;
                return self.client(None).connect_with(event_loop, address, |p| p.handler(staller));
            }
            5..10 => Manner::Resets,
            10..12 => Manner::ReadsSlowly,
            12..56 => Manner::Leaves,
            _ => Manner::Stays,
        };
        let (address, tls) = match (place / 100 + place) % 100 < plan.tls_percent {
            false => (self.doors.plain, None),
            true if place.is_multiple_of(2) => (self.doors.tls, Some(self.returning.clone())),
            // It has no session to resume.
            true => (self.doors.tls, Some(tls(&self.doors).expect("the same was built before"))),
        };
        let receive_buffer = (manner == Manner::ReadsSlowly).then_some(16 << 10);
        self.client(receive_buffer).connect_with(event_loop, address, move |p| {
            let p = if let Some(tls) = &tls { p.tls(tls) } else { p };
            p.codec(frames()).handler(Caller::new(plan, tally, manner))
        })
    }

    fn client(&self, receive_buffer: Option<usize>) -> ClientBuilder {
        Client::builder(&self.group).options(SocketOptions { receive_buffer, ..Default::default() })
    }
}

fn tls(doors: &Doors) -> Result<ClientTls> {
    ClientTls::builder().roots(doors.roots.clone()).handshake_timeout(PATIENCE).build()
}
