//! A client of several servers, which come and go.

use std::sync::Arc;

use tickwire::discovery::{Fixed, Following, Observer, Source, Update};
use tickwire::net::Address;
use tickwire::sync::Mutex;
use tickwire::sync::atomic::{AtomicBool, Ordering};
use tickwire::time::Backoff;
use tickwire::{EventLoop, Result, thread};
use tickwire_services::lab::LabClient;
use tickwire_sim::Sim;
use tickwire_suite::{apply, eventually, ms, on_both, secs};
use tickwire_thrift::{Client, ClientBuilder, Model};

use crate::lab::*;

const HOSTS: [&str; 3] = ["a", "b", "c"];

/// A source whose members the test lists.
#[derive(Clone, Default)]
struct Roll(Arc<Mutex<Option<Observer>>>);

impl Roll {
    fn list(&self, members: impl IntoIterator<Item: Into<Address>>) {
        let members = members.into_iter().map(Into::into).collect();
        self.0.lock().as_mut().unwrap()(Update::Members(members));
    }
}

impl Source for Roll {
    fn follow(&self, _: &EventLoop, observer: Observer) -> Result<Following> {
        *self.0.lock() = Some(observer);
        Ok(Following::new(()))
    }
}

fn start_hosts(sim: &Sim, model: Model) -> [Probe; 3] {
    let probes = HOSTS.map(|host| {
        let probe = Probe::default();
        let handler = probe.clone();
        sim.host(host, move || {
            let server =
                small(model).service(handler.processor(Style::Plain)).bind("0.0.0.0:9090")?;
            server.shutdown_on_signal()?;
            server.terminated().wait()
        });
        probe
    });
    thread::sleep(secs(1));
    probes
}

fn of_all_hosts(client: ClientBuilder) -> Result<LabClient> {
    client.build_balanced(Fixed::new(HOSTS.map(|host| (host, 9090)))).map(LabClient::new)
}

/// How many of 12 calls, one after another, each server gets.
fn shares(lab: &LabClient, probes: &[Probe; 3]) -> [usize; 3] {
    let before = probes.each_ref().map(|probe| probe.started().len());
    (0..12).for_each(|token| assert_eq!(lab.run(token, 0).wait(), Ok(token)));
    std::array::from_fn(|index| probes[index].started().len() - before[index])
}

#[tickwire_sim::test(seeds = 10)]
fn a_server_that_fails_is_set_aside_and_later_tried_again(sim: &Sim) -> Result<()> {
    let probes = start_hosts(sim, Model::Nonblocking);
    let lab = of_all_hosts(Client::builder().set_aside(Backoff::constant(secs(20))))?;
    assert_eq!(shares(&lab, &probes), [4, 4, 4]);
    sim.kill("b");
    thread::sleep(secs(1));
    assert_eq!(shares(&lab, &probes), [6, 0, 6]);
    sim.restart("b");
    thread::sleep(secs(1));
    assert_eq!(shares(&lab, &probes), [6, 0, 6]);
    thread::sleep(secs(20));
    assert_eq!(shares(&lab, &probes), [4, 4, 4]);
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_server_that_has_frozen_costs_one_call_and_one_without_power_costs_none(
    sim: &Sim,
) -> Result<()> {
    let probes = start_hosts(sim, Model::Nonblocking);
    sim.pause("a");
    sim.power_cut("b");
    let client = Client::builder().connect_timeout(secs(1)).set_aside(Backoff::constant(secs(60)));
    let lab = of_all_hosts(client.timeout(secs(3)))?;
    assert_eq!((0..3).filter(|token| lab.run(*token, 0).wait().is_err()).count(), 1);
    assert_eq!(shares(&lab, &probes), [0, 0, 12]);
    Ok(())
}

#[apply(on_both)]
fn a_withdrawn_server_finishes_its_calls_and_those_that_wait_go_elsewhere() -> Result<()> {
    let (old, leaving) = serve(small(Model::Nonblocking), Style::Async)?;
    let (new, joining) = serve(small(Model::Nonblocking), Style::Async)?;
    let roll = Roll::default();
    let lab = LabClient::new(single().max_pipelined(1).build_balanced(&roll)?);
    let sent = lab.run(1, GATED).start();
    roll.list([old.local_addr()]);
    leaving.await_starts(1);
    let waiting = lab.run(2, 0).start();
    roll.list([new.local_addr()]);
    assert_eq!(waiting.wait(), Ok(2));
    leaving.open();
    assert_eq!(sent.wait(), Ok(1));
    eventually("its connection has closed", || old.connections() == 0);
    assert_eq!((leaving.started(), joining.started()), (vec![1], vec![2]));
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn a_call_with_no_server_to_go_to_says_why() -> Result<()> {
    let roll = Roll::default();
    let lab = LabClient::new(Client::balanced(&roll)?);
    says(not_run(lab.run(1, 0).wait()), "waiting for the service's members");
    roll.list([""; 0]);
    says(not_run(lab.run(1, 0).wait()), "Lab.run: the service has no members");
    Ok(())
}

/// Nothing tells the client in advance. Its connections are open before the first signal, since a
/// handshake that a closing listener resets is the one thing that leaves a call in doubt.
#[tickwire_sim::test(seeds = 25)]
fn a_rolling_restart_under_load_fails_no_call_and_repeats_none(sim: &Sim) -> Result<()> {
    let probes = start_hosts(sim, Model::ALL[sim.random(0..5) as usize]);
    let (lab, is_over) = (of_all_hosts(single())?, Arc::new(AtomicBool::new(false)));
    let callers = [0, 1, 2, 3].map(|caller: i64| {
        let (lab, is_over) = (lab.clone(), is_over.clone());
        thread::spawn(move || {
            let tokens = (caller << 32..).take_while(|_| !is_over.load(Ordering::SeqCst));
            tokens.map(|token| lab.run(token, (token % 4 * 10) as i32).wait().unwrap()).collect()
        })
    });
    for host in HOSTS {
        thread::sleep(ms(900));
        sim.terminate(host);
        sim.wait_for_exit(host);
        sim.restart(host);
    }
    is_over.store(true, Ordering::SeqCst);
    let answered: [Vec<i64>; 4] = callers.map(|caller| caller.join().unwrap());
    let mut ran = probes.map(|probe| probe.started()).concat();
    ran.sort();
    assert_eq!(ran, answered.concat());
    Ok(())
}
