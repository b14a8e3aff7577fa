//! Servers and clients among crashes, partitions and resets.

use std::collections::BTreeMap;
use std::time::Duration;

use tickwire::discovery::Fixed;
use tickwire::{EventLoopGroup, Result, thread};
use tickwire_services::lab::LabClient;
use tickwire_sim::{Chaos, Family, Sim};
use tickwire_suite::{ms, secs};
use tickwire_thrift::wire::Protocol;
use tickwire_thrift::{Client, Error, Model, Transport};

use crate::lab::*;

const SERVERS: [&str; 2] = ["a", "b"];
const TIMEOUT: Duration = secs(4);

fn pick<T: Copy>(sim: &Sim, choices: &[T]) -> T {
    choices[sim.random(0..choices.len() as u64) as usize]
}

/// How often a call may have run, given how it ended.
fn make_calls(sim: &Sim, lab: &LabClient, tokens: std::ops::Range<i64>) -> Vec<(i64, [usize; 2])> {
    let mut bounds = Vec::new();
    let tokens = Vec::from_iter(tokens);
    for burst in tokens.chunks(pick(sim, &[1, 4, 10])) {
        let begun = sim.elapsed();
        let start = |&token: &i64| {
            let call = lab
                .run(token, pick(sim, &[0, 0, 0, 5, 300]))
                .timeout(pick(sim, &[ms(250), TIMEOUT]));
            let is_safe = sim.chance(0.3);
            (
                token,
                if is_safe { 3 } else { 1 },
                if is_safe { call.idempotent() } else { call }.start(),
            )
        };
        for (token, most, reply) in Vec::from_iter(burst.iter().map(start)) {
            bounds.push(match reply.wait() {
                Ok(answer) if answer == token => (token, [1, most]),
                Err(Error::NotRun(_)) => (token, [0, 0]),
                Err(Error::Failed(_)) => (token, [0, most]),
                other => panic!("call {token} got {other:?}"),
            });
        }
        assert!(sim.elapsed() - begun < TIMEOUT + ms(10), "a call outlasted its deadline");
        thread::sleep(ms(pick(sim, &[0, 20, 700])));
    }
    bounds
}

#[tickwire_sim::test(seeds = 100)]
fn every_call_gets_its_own_answer_or_an_error_that_is_true(sim: &Sim) -> Result<()> {
    let (model, style) = (pick(sim, &Model::ALL), pick(sim, &[Style::Plain, Style::Async]));
    let protocol = pick(sim, &[Protocol::Binary, Protocol::Compact]);
    let transport = pick(sim, &[Transport::Framed, Transport::Buffered]);
    let (concurrent_calls, probe) = (pick(sim, &[1, 4]), Probe::default());
    for host in SERVERS {
        let probe = probe.clone();
        sim.host(host, move || {
            let server = small(model)
                .protocol(protocol)
                .transport(transport)
                .concurrent_calls(concurrent_calls);
            let server = server
                .idle_timeout(ms(700))
                .service(probe.processor(style))
                .bind("0.0.0.0:9090")?;
            server.shutdown_on_signal()?;
            // The shutdown's timeout can pass while the host is paused.
            let _ = server.terminated().wait();
            Ok(())
        });
    }
    sim.chaos(Chaos::default().crash(SERVERS).on(Family::Terminate, SERVERS));

    let group = EventLoopGroup::new(2)?;
    let client = Client::builder().group(&group).protocol(protocol).transport(transport);
    let client = client.max_connections(pick(sim, &[1, 2])).max_pipelined(pick(sim, &[1, 8]));
    let source = Fixed::new(SERVERS.map(|host| (host, 9090)));
    let lab = LabClient::new(client.connect_timeout(secs(1)).build_balanced(source)?);
    let callers = [0, 100].map(|first| {
        let (sim, lab) = (*sim, lab.clone());
        thread::spawn(move || make_calls(&sim, &lab, first..first + 20))
    });
    let bounds = callers.map(|caller| caller.join().unwrap()).concat();

    sim.calm();
    thread::sleep(secs(200));
    for token in 1000..1004 {
        assert_eq!(lab.run(token, 0).wait(), Ok(token), "the client has not recovered");
    }
    let mut runs = BTreeMap::new();
    probe.started().into_iter().for_each(|token| *runs.entry(token).or_insert(0) += 1);
    for (token, [least, most]) in bounds {
        let runs = runs.get(&token).copied().unwrap_or(0);
        assert!(
            (least..=most).contains(&runs),
            "call {token} ran {runs} times, not {least} to {most}"
        );
    }
    Ok(())
}
