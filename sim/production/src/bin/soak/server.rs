//! The server, and the process that it runs in.

use std::io::{self, BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use tickwire::net::SocketOptions;
use tickwire::tls::{Roots, ServerTls};
use tickwire::{Error, EventLoopGroup, Result, Server};
use tickwire_production::Authority;

use crate::protocol::{Request, frames};
use crate::{PATIENCE, Plan};

/// The kernel would otherwise absorb what slow readers leave, and the channels feel nothing.
const SEND_BUFFER: usize = 16 << 10;

/// Where the server listens, and whom to trust.
#[derive(Clone)]
pub(crate) struct Doors {
    pub(crate) plain: SocketAddr,
    pub(crate) tls: SocketAddr,
    /// Its handshakes time out within even a short soak, sooner than a busy machine would allow
    /// for honest ones.
    pub(crate) impatient: SocketAddr,
    pub(crate) roots: Roots,
}

pub(crate) struct ServerProcess(Child, Doors);

/// Prints its addresses and its root, and serves until its input ends.
pub(crate) fn serve(plan: Plan) -> Result<()> {
    let (group, authority) = (EventLoopGroup::new(2)?, Authority::new("soak"));
    let identity = authority.issue(&["127.0.0.1"]).identity();
    let options = SocketOptions { send_buffer: Some(SEND_BUFFER), ..SocketOptions::default() };
    let mut servers = Vec::new();
    for timeout in [None, Some(PATIENCE), Some(plan.stall_timeout())] {
        let build =
            |timeout| ServerTls::builder(identity.clone()).handshake_timeout(timeout).build();
        let tls = timeout.map(build).transpose()?;
        let server = Server::builder(&group).options(options.clone()).pipeline(move |p| {
            let p = if let Some(tls) = &tls { p.tls(tls) } else { p };
            p.codec(frames()).on_read(|ctx, frame| {
                ctx.send(Request::decode(frame)?.reply());
                Ok(())
            })
        });
        servers.push(server.bind("127.0.0.1:0").wait()?);
    }
    servers.iter().for_each(|server| println!("{}", server.local_addr()));
    println!("{}", authority.pem().chain);
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

impl ServerProcess {
    pub(crate) fn start(plan: Plan) -> Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args(["--serve", "--or-fewer", &plan.length.as_secs().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let mut lines = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
        let mut address = || lines.next().unwrap_or_default().parse().map_err(Error::other);
        let (plain, tls, impatient) = (address()?, address()?, address()?);
        let roots = Roots::from_pem(lines.collect::<Vec<_>>().join("\n"))?;
        Ok(Self(child, Doors { plain, tls, impatient, roots }))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(crate) fn doors(&self) -> Doors {
        self.1.clone()
    }

    /// Ends its input, and waits for its graceful shutdown.
    pub(crate) fn stop(mut self) -> Result<()> {
        drop(self.0.stdin.take());
        crate::wait_until(PATIENCE, "the server to exit", || Ok(self.0.try_wait()?.is_some()))?;
        match self.0.wait()? {
            status if status.success() => Ok(()),
            status => Err(Error::other(format!("the server ended with {status}"))),
        }
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = (self.0.kill(), self.0.wait());
    }
}
