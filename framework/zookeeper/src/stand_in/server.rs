//! One running server: its sockets and its tick.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tickwire::bytes::{Bytes, BytesMut};
use tickwire::codec::{Codec, LengthField, Output};
use tickwire::sync::Mutex;
use tickwire::{Context, Error, EventLoopGroup, Handler, Result, Server, Udp};

use super::Ensemble;
use super::ledger::Post;
use super::replica::Replica;
use super::requests::Verdict;
use crate::wire::MAX_REQUEST;

/// One running server of an [`Ensemble`]. Dropping it stops it, and leaves its sessions to move or
/// expire.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct StandIn {
    server: Server,
    group: EventLoopGroup,
}

struct Connection {
    replica: Arc<Mutex<Replica>>,
    is_greeted: bool,
    is_over: bool,
}

/// Requests have a limit, and replies have none.
struct Frames {
    requests: LengthField,
    replies: LengthField,
}

impl StandIn {
    pub(super) fn start(ensemble: &Ensemble, index: usize) -> Result<Self> {
        let group = EventLoopGroup::builder().name("zookeeper").threads(1).build()?;
        let replica = Arc::new(Mutex::new(Replica::new(ensemble, index)));

        let theirs = replica.clone();
        let bootstrap = Server::builder(&group).pipeline(move |p| {
            let (requests, replies) = (MAX_REQUEST, i32::MAX as usize);
            let frames =
                Frames { requests: LengthField::new(requests), replies: LengthField::new(replies) };
            let connection =
                Connection { replica: theirs.clone(), is_greeted: false, is_over: false };
            p.codec(frames).handler(connection)
        });
        let server = bootstrap.bind(ensemble.address(index)).wait()?;

        let theirs = replica.clone();
        let signals = Udp::builder(&group).pipeline(move |p| {
            let replica = theirs.clone();
            p.on_read(move |_, signal| {
                replica.lock().hear(&signal.payload);
                Ok(())
            })
        });
        let peers = signals.bind((server.local_addr().ip(), 0)).wait()?;
        let post = Post { clients: server.local_addr(), peers: peers.local_addr() };
        ensemble.ledger.with(|ledger| ledger.posts[index] = Some(post));
        replica.lock().peers = Some(peers);

        let tick = move |_: &_| replica.lock().tick();
        group.next().schedule_with_fixed_delay(Duration::ZERO, ensemble.tick, tick);
        Ok(Self { server, group })
    }

    /// Where it listens for clients.
    pub fn local_addr(&self) -> SocketAddr {
        self.server.local_addr()
    }

    pub(super) fn wait(self) -> Result<()> {
        self.group.terminated().wait()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.group.shutdown_within(Duration::ZERO);
    }
}

impl Handler for Connection {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, ctx: &mut Context<Self>, frame: Bytes) -> Result<()> {
        if self.is_over {
            return Ok(());
        }
        // Everything goes through the handle, so that replies, events and the close keep one order.
        let channel = ctx.channel();
        let verdict = match std::mem::replace(&mut self.is_greeted, true) {
            false => self.replica.lock().greet(channel.clone(), frame)?,
            true => self.replica.lock().serve(&channel, frame)?,
        };
        if let Verdict::HangUp = verdict {
            self.is_over = true;
            channel.close();
        }
        Ok(())
    }

    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        tracing::debug!("the stand-in ZooKeeper hangs up on {}: {error}", ctx.peer_addr());
        ctx.close();
        Ok(())
    }

    fn inactive(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.replica.lock().guests.remove(&ctx.id());
        Ok(())
    }
}

impl Codec for Frames {
    type In = Bytes;
    type Out = Bytes;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>> {
        self.requests.decode(input)
    }

    fn encode(&mut self, frame: Bytes, output: &mut Output) -> Result<()> {
        self.replies.encode(frame, output)
    }
}
