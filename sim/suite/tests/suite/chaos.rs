//! Whole services under every family of fault.

use tickwire::Result;
use tickwire_sim::{Chaos, Sim, Simulation};
use tickwire_suite::dictation::{Build, dictate, serve};
use tickwire_suite::*;

#[tickwire_sim::test(seeds = 100, time_limit = secs(3 * 3600))]
fn streams_stay_intact_under_chaos_recover_after_it_and_leak_nothing(sim: &Sim) -> Result<()> {
    chaos::streams(sim)
}

#[tickwire_sim::test(seeds = 200)]
fn channels_keep_their_guarantees_whatever_is_done_to_them(sim: &Sim) -> Result<()> {
    chaos::channel_life_cycle(sim)
}

#[tickwire_sim::test(seeds = 40)]
fn a_reconnecting_client_repeats_nothing_and_is_back_soon_after_the_storm(sim: &Sim) -> Result<()> {
    chaos::reconnecting_client(sim)
}

#[tickwire_sim::test(seeds = 40)]
fn a_pool_crosses_no_replies_and_has_every_slot_after_the_storm(sim: &Sim) -> Result<()> {
    chaos::pool(sim)
}

#[tickwire_sim::test]
fn a_request_that_crosses_the_servers_idle_close_is_on_a_reused_lease(sim: &Sim) -> Result<()> {
    chaos::pool_and_idle_closes(sim)
}

#[tickwire_sim::test]
fn tasks_and_timers_run_once_in_order_and_never_early_or_else_say_why_not(sim: &Sim) -> Result<()> {
    chaos::tasks_and_timers(sim)
}

#[tickwire_sim::test]
fn datagrams_arrive_whole_or_not_at_all_and_errors_leave_the_channel_open(sim: &Sim) -> Result<()> {
    chaos::datagrams(sim)
}

fn dictation(sim: &Sim, build: Build) -> Result<()> {
    sim.host("server", move || serve("0.0.0.0:7000", build)?.closed().wait());
    let client = sim.client("ann", || dictate("server:7000", "ann", "one word at a time"));
    sim.chaos(Chaos::default().crash(["server"]).calm_after(secs(60)));
    client.wait().map(drop)
}

#[tickwire_sim::test]
fn the_tours_service_outlives_crashes_and_partitions(sim: &Sim) -> Result<()> {
    dictation(sim, Build::Correct)
}

#[test]
fn a_sweep_finds_the_tours_planted_bug() {
    let sweep = Simulation::new(|sim| dictation(sim, Build::WithPlantedBug)).sweep(0..100);
    assert!(sweep.failure.expect("no seed found it").message.contains("but the server wrote"));
}

#[apply(on_both)]
#[seeds(5)]
fn the_tours_service_runs_over_loopback() -> Result<()> {
    let server = serve(LOOPBACK, Build::Correct)?;
    dictate(&server.local_addr().to_string(), "ann", "one word at a time")?;
    let peer = Peer::connect(server.local_addr())?;
    peer.send("ann 0 again\n")?;
    peer.expect("one word at a time\n");
    Ok(())
}
