//! Write idleness ignores progress within one message, so a slow, live download is closed.
//! Reported in netty/netty#8912.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::handlers::WriteTimeout;
use tickwire::net::TcpStream;
use tickwire::sync::{Arc, Mutex};
use tickwire::{Context, Error, ErrorKind, EventLoopGroup, Handler, Result, Server};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::{LISTEN, SERVER, secs};

pub(super) const SYMPTOM: &str = "a live download was closed as idle";

const IDLE: Duration = secs(5);
static FILE: [u8; 4 << 20] = [0; 4 << 20];

/// The clients that the server has dropped as idle.
type Dropped = Arc<Mutex<Vec<SocketAddr>>>;

fn serve(dropped: Dropped, fixed: bool) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let server = Server::builder(&group).pipeline(move |p| {
        let p = if fixed { p.handler(WriteTimeout::new(IDLE)) } else { p.handler(MessageTimeout) };
        p.handler(SendFile(dropped.clone()))
    });
    server.bind(LISTEN).wait()?.closed().wait()
}

/// Takes a channel for idle when no whole message has left it for a while.
struct MessageTimeout;

impl Handler for MessageTimeout {
    type In = Bytes;
    type Out = Bytes;

    fn flush(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.flush();
        ctx.schedule_timeout(IDLE, |_, ctx| {
            if ctx.pending_bytes() > 0 {
                ctx.abort_with(Error::new(ErrorKind::TimedOut, "no message has left"));
            }
            Ok(())
        });
        Ok(())
    }
}

struct SendFile(Dropped);

impl Handler for SendFile {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.write(Bytes::from_static(&FILE));
        ctx.flush();
        Ok(())
    }

    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        if error.kind() == ErrorKind::TimedOut {
            self.0.lock().push(ctx.peer_addr());
        }
        ctx.forward_error(error);
        Ok(())
    }
}

/// A download may fail under chaos, but not for idleness while its bytes keep coming.
fn download(sim: Sim, dropped: &Dropped) -> io::Result<()> {
    let (mut last_read, mut longest_gap) = (sim.elapsed(), Duration::ZERO);
    let mut stream = TcpStream::connect(SERVER)?;
    stream.set_read_timeout(Some(secs(60)))?;
    let (address, mut buffer, mut received) = (stream.local_addr()?, vec![0; 64 << 10], 0);
    while received < FILE.len() {
        let count = stream.read(&mut buffer).unwrap_or(0);
        longest_gap = longest_gap.max(sim.elapsed() - last_read);
        (last_read, received) = (sim.elapsed(), received + count);
        if count == 0 {
            assert!(
                longest_gap > IDLE / 2 || !dropped.lock().contains(&address),
                "{SYMPTOM}, after {received} bytes with no gap over {longest_gap:?}"
            );
            break;
        }
    }
    Ok(())
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    let (sim, dropped) = (*sim, Dropped::default());
    let theirs = dropped.clone();
    sim.host("server", move || serve(theirs.clone(), fixed));
    let app = sim.client("app", move || {
        for _ in 0..3 {
            let _ = download(sim, &dropped);
        }
        Ok(())
    });
    sim.chaos(Chaos::default());
    app.wait()
}
