//! A Tickwire server that depends on a client bound to tokio, as most database drivers are.
//!
//! The server reaches the client through a trait. Production gives it the real one, on a tokio
//! runtime beside the event loops. The simulation gives it a fake, which is slow or fails as the
//! seed decides.
//!
//! ```sh
//! cargo run --example echo -- 127.0.0.1:7000 --mode lines   # a directory that knows every name
//! cargo run --example tokio_client -- 127.0.0.1:7001 127.0.0.1:7000
//! nc 127.0.0.1 7001
//! cargo test --example tokio_client
//! ```

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tickwire::codec::Lines;
use tickwire::{Context, Error, EventLoopGroup, Handler, Result, Server, future};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LINE: usize = 1024;

type Lookup = Pin<Box<dyn Future<Output = Result<String>>>>;

/// What the server needs of its backend.
trait Directory: Send + Sync {
    fn look_up(&self, name: String) -> Lookup;
}

/// Stands for a driver from crates.io. It panics outside a tokio runtime.
async fn tokio_bound_look_up(address: String, name: String) -> io::Result<String> {
    let mut stream = tokio::net::TcpStream::connect(address).await?;
    stream.write_all(format!("{name}\n").as_bytes()).await?;
    let mut line = String::new();
    BufReader::new(stream.take(MAX_LINE as u64)).read_line(&mut line).await?;
    Ok(line.strip_suffix('\n').ok_or(io::ErrorKind::UnexpectedEof)?.into())
}

struct OnTokio {
    runtime: tokio::runtime::Handle,
    address: String,
}

impl Directory for OnTokio {
    fn look_up(&self, name: String) -> Lookup {
        // The set aborts its task when the server stops waiting.
        let mut task = tokio::task::JoinSet::new();
        task.spawn_on(tokio_bound_look_up(self.address.clone(), name), &self.runtime);
        Box::pin(async move {
            Ok(task.join_next().await.expect("it has a task").map_err(Error::other)??)
        })
    }
}

/// Answers each name with its entry, in order, however the directory behaves.
struct Desk(Arc<dyn Directory>);

impl Handler for Desk {
    type In = String;
    type Out = String;

    fn read(&mut self, ctx: &mut Context<Self>, name: String) -> Result<()> {
        // One look-up at a time, or a quick answer would overtake a slow one.
        ctx.pause_reading();
        ctx.spawn(future::timeout(LOOKUP_TIMEOUT, self.0.look_up(name)), |_, ctx, entry| {
            ctx.send(entry.flatten().unwrap_or_else(|error| format!("error: {error}")));
            ctx.resume_reading();
            Ok(())
        });
        Ok(())
    }
}

fn serve(group: &EventLoopGroup, address: &str, directory: Arc<dyn Directory>) -> Result<Server> {
    Server::builder(group)
        .pipeline(move |p| p.codec(Lines::new(MAX_LINE)).handler(Desk(directory.clone())))
        .bind(address)
        .wait()
}

fn main() -> Result<()> {
    let Ok([_, listen, address]) = <[_; 3]>::try_from(Vec::from_iter(std::env::args())) else {
        return Err(Error::other("usage: tokio_client ADDRESS DIRECTORY_ADDRESS"));
    };
    // The group is dropped first, so the runtime outlives the look-ups that a shutdown waits for.
    let runtime = tokio::runtime::Runtime::new()?;
    let group = EventLoopGroup::new(2)?;
    group.shutdown_on_signal()?;
    let directory = OnTokio { runtime: runtime.handle().clone(), address };
    let server = serve(&group, &listen, Arc::new(directory))?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use tickwire::net::{Shutdown, TcpStream};
    use tickwire::sync::Mutex;
    use tickwire_sim::Sim;

    use super::*;

    /// It notes the answer that each look-up should lead to.
    struct Fake(Sim, Arc<Mutex<Vec<String>>>);

    impl Directory for Fake {
        fn look_up(&self, name: String) -> Lookup {
            let quick = Duration::from_millis(self.0.random(0..1000));
            let (delay, entry, answer) = match self.0.random(0..4) {
                0 => (Duration::MAX, Ok(name), "error: timed out after 2s".into()),
                1 => (quick, Err(Error::other("it is down")), "error: it is down".into()),
                _ => (quick, Ok(name.to_uppercase()), name.to_uppercase()),
            };
            self.1.lock().push(answer);
            Box::pin(async move {
                future::sleep(delay).await;
                entry
            })
        }
    }

    fn ask(address: impl Into<tickwire::net::Address>, names: &str) -> Result<String> {
        let (mut stream, mut answers) = (TcpStream::connect(address)?, String::new());
        stream.write_all(names.as_bytes())?;
        stream.shutdown(Shutdown::Write)?;
        stream.read_to_string(&mut answers)?;
        Ok(answers)
    }

    #[tickwire_sim::test]
    fn answers_keep_their_order_when_the_directory_is_slow_or_down(sim: &Sim) -> Result<()> {
        let (group, expected) = (EventLoopGroup::new(2)?, Arc::default());
        let _server = serve(&group, "0.0.0.0:7001", Arc::new(Fake(*sim, Arc::clone(&expected))))?;
        let answers = sim.client("client", || ask("test:7001", "ann\nbob\ncy\ndee\n")).wait()?;
        assert_eq!(answers.lines().count(), 4);
        assert_eq!(Vec::from_iter(answers.lines()), *expected.lock());
        Ok(())
    }

    #[test]
    fn the_real_client_runs_on_tokio_beside_the_event_loops() -> Result<()> {
        let (runtime, group) = (tokio::runtime::Runtime::new()?, EventLoopGroup::new(1)?);
        let backend = tickwire_suite::echo_server(&group)?;
        let address = backend.local_addr().to_string();
        let directory = OnTokio { runtime: runtime.handle().clone(), address };
        let server = serve(&group, "127.0.0.1:0", Arc::new(directory))?;
        assert_eq!(ask(server.local_addr(), "ann\nbob\n")?, "ann\nbob\n");
        Ok(())
    }
}
