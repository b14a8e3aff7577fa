//! `zookeeper subscribe|join MEMBERS HOSTS`: fills a service, and then times itself for as many
//! seconds as each line of input says. `Subscriber.java` does the same with Curator.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, io};

use tickwire::discovery::{Following, Source, Update};
use tickwire::{Error, EventLoopGroup, Promise, Result};
use tickwire_zookeeper::{Mode, ZooKeeper};

const PATH: &str = "/services/kv";
const PATIENCE: Duration = Duration::from_secs(60);

struct Subscriber {
    counts: Receiver<usize>,
    _following: Following,
}

impl Subscriber {
    fn start(client: &ZooKeeper, group: &EventLoopGroup) -> Result<Self> {
        let (sender, counts) = mpsc::channel();
        let observer = move |update| {
            if let Update::Members(members) = update {
                let _ = sender.send(members.len());
            }
        };
        Ok(Self {
            counts,
            _following: client.members(PATH).follow(group.next(), Box::new(observer))?,
        })
    }

    fn await_count(&self, count: usize) -> Result<()> {
        while self.counts.recv_timeout(PATIENCE).map_err(Error::other)? != count {}
        Ok(())
    }
}

fn add(writer: &ZooKeeper, number: usize) -> Promise<String> {
    let (id, address) =
        (format!("{number:036}"), format!("10.0.{}.{}", number / 256, number % 256));
    let json = format!(
        r#"{{"name":"kv","id":"{id}","address":"{address}","port":9090,"sslPort":null,"payload":null,"registrationTimeUTC":1,"serviceType":"DYNAMIC","uriSpec":null}}"#
    );
    writer.create(&format!("{PATH}/{id}"), json, Mode::Ephemeral)
}

fn main() -> Result<()> {
    let [_, workload, members, hosts] = &env::args().collect::<Vec<_>>()[..] else {
        return Err(Error::other("usage: zookeeper subscribe|join MEMBERS HOSTS"));
    };
    let (members, group) = (members.parse().map_err(Error::other)?, EventLoopGroup::new(1)?);
    let connect = || {
        let client = ZooKeeper::builder(hosts).session_timeout(PATIENCE).start(&group)?;
        client.connected(PATIENCE).wait().map(|_| client)
    };
    let writer = connect()?;
    writer.create_all(PATH).wait()?;
    group.next().all((0..members).map(|number| add(&writer, number))).wait()?;
    let resident =
        (workload == "join").then(|| Subscriber::start(&connect()?, &group)).transpose()?;
    resident.iter().try_for_each(|subscriber| subscriber.await_count(members))?;

    let once = || -> Result<Duration> {
        let Some(resident) = &resident else {
            let (client, start) = (connect()?, Instant::now());
            Subscriber::start(&client, &group)?.await_count(members)?;
            let taken = start.elapsed();
            return client.close().wait().map(|()| taken);
        };
        let (start, added) = (Instant::now(), add(&writer, members));
        resident.await_count(members + 1)?;
        let taken = start.elapsed();
        writer.delete(&added.wait()?, None).wait()?;
        resident.await_count(members)?;
        // Whatever the departure has set off is over before the next start.
        std::thread::sleep(Duration::from_millis(20));
        Ok(taken)
    };
    for line in io::stdin().lines() {
        let (seconds, start) = (line?.parse::<f64>().map_err(Error::other)?, Instant::now());
        let mut times = vec![once()?];
        while start.elapsed().as_secs_f64() < seconds {
            times.push(once()?);
        }
        times.sort();
        println!(r#"{{"units_per_s": {}}}"#, 1.0 / times[times.len() / 2].as_secs_f64());
    }
    Ok(())
}
