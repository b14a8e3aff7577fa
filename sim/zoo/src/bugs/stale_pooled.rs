//! A pooled connection is reused just as the server closes it for idleness. Reported in
//! hyperium/hyper#1382.

use tickwire::{ErrorKind, Pool, Result, thread};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::channels::{self, call};
use crate::scenery::{SERVER, ms, secs};

pub(super) const SYMPTOM: &str =
    "a request failed because the server had closed an idle connection";

fn get(pool: &Pool<String>, request: &str, fixed: bool) -> Result<String> {
    loop {
        let mut lease = pool.acquire().wait()?;
        let answer = call(&lease, request, secs(30));
        lease.set_reusable(answer.is_ok());
        if !(fixed && answer.is_err() && lease.is_reused()) {
            return answer;
        }
    }
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    let sim = *sim;
    sim.host("server", channels::echo);
    let app = sim.client("app", move || {
        let pool = Pool::builder(&channels::client()?, SERVER).build()?;
        for number in 0..20 {
            // Chaos explains a reset or a timeout. Only the server's own choice explains a close.
            if let Err(error) = get(&pool, &format!("page {number}"), fixed) {
                assert!(error.kind() != ErrorKind::Closed, "{SYMPTOM}: {error}");
            }
            thread::sleep(ms(sim.random(0..10_000)));
        }
        Ok(())
    });
    sim.chaos(Chaos::default());
    app.wait()
}
