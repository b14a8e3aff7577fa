//! TLS in a world of crashes and partitions, and from one run to the next.

use tickwire::sync::mpsc;
use tickwire::tls::{ClientTls, ServerTls, Session};
use tickwire::{Client, Error, ErrorKind, EventLoopGroup, Result, Server, TlsFailure, thread};
use tickwire_production::Authority;
use tickwire_sim::{Chaos, Sim, Simulation};
use tickwire_suite::{echo, secs};

use crate::rig::lines;

fn serve(tls: &ServerTls) -> Result<()> {
    let (group, tls) = (EventLoopGroup::new(2)?, tls.clone());
    let server = Server::builder(&group).pipeline(move |p| echo(p.tls(&tls).codec(lines())));
    server.bind("0.0.0.0:443").wait()?.closed().wait()
}

/// Has a long line echoed on a connection of its own, and says whether its session was resumed.
fn exchange(group: &EventLoopGroup, tls: &ClientTls, line: &str) -> Result<bool> {
    let (tls, (replies, inbox)) = (tls.clone(), mpsc::channel());
    let connect = Client::builder(group).connect_with(group.next(), "server:443", move |p| {
        p.tls(&tls).codec(lines()).on_read(move |_, line| replies.send(line).map_err(Error::other))
    });
    let channel = connect.wait()?;
    channel.send(line.into())?;
    channel.shutdown_output();
    channel.closed().wait_timeout(secs(20)).inspect_err(|_| drop(channel.abort()))?;
    // With close_notify on both sides, an orderly end proves that nothing was cut off.
    assert!(inbox.try_iter().eq([line]), "a reply was wrong or lost");
    Ok(channel.attribute::<Session>().unwrap().is_resumed())
}

fn outlive_faults(sim: &Sim, server: &ServerTls, client: &ClientTls) -> Result<Vec<bool>> {
    let (server, client) = (server.clone(), client.clone());
    sim.host("server", move || serve(&server));
    sim.chaos(Chaos::default().crash(["server"]).calm_after(secs(60)));
    let calls = sim.client("client", move || {
        let (group, mut resumed) = (EventLoopGroup::new(1)?, Vec::new());
        while resumed.len() < 4 {
            match exchange(&group, &client, &resumed.len().to_string().repeat(20_000)) {
                Ok(was_resumed) => resumed.push(was_resumed),
                Err(error) => match error.kind() {
                    ErrorKind::Tls(failure) if failure != TlsFailure::Truncated => {
                        return Err(error);
                    }
                    _ => thread::sleep(secs(1)),
                },
            }
        }
        Ok(resumed)
    });
    calls.wait()
}

#[tickwire_sim::test(seeds = 40)]
fn no_reply_is_wrong_or_silently_cut_short(sim: &Sim) -> Result<()> {
    let root = Authority::new("root");
    outlive_faults(sim, &root.server(), &root.client()).map(drop)
}

#[test]
fn settings_that_outlive_a_run_carry_no_session_into_the_next() {
    let root = Authority::new("root");
    let (server, client) = (root.server(), root.client());
    let simulation = Simulation::new(move |sim| outlive_faults(sim, &server, &client));
    let outcomes = [1, 2, 1, 2].map(|seed| {
        let run = simulation.run(seed);
        (run.digest, run.unwrap())
    });
    assert_eq!(outcomes[..2], outcomes[2..]);
    assert_ne!(outcomes[0].0, outcomes[1].0);
    assert!(outcomes.iter().any(|(_, resumed)| resumed.contains(&true)), "{outcomes:?}");
}
