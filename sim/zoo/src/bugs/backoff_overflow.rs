//! After dozens of attempts the backoff's shift overflows, and bypasses its cap. Reported in
//! apache/kafka#23212.

use std::time::Duration;

use tickwire::{Result, thread};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::blocking::{self, Persistent};
use crate::scenery::{finish, ms, secs};

pub(super) const SYMPTOM: &str = "the client stopped trying, long after the server was back";

const FIRST_MS: i64 = 100;
const CAP_MS: i64 = 1000;

fn backoff(attempt: u32, fixed: bool) -> Duration {
    let doublings = if fixed { attempt.min(16) } else { attempt };
    ms(FIRST_MS.wrapping_shl(doublings).min(CAP_MS) as u64)
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    sim.host("server", blocking::echo);
    let app = sim.client("app", move || {
        let mut client = Persistent::default();
        for record in 0..20 {
            let mut attempt = 0;
            while client.ask_once(&format!("record {record}"), secs(1)).is_err() {
                thread::sleep(backoff(attempt, fixed));
                attempt += 1;
            }
        }
        Ok(())
    });
    sim.chaos(Chaos::default());
    finish(app, SYMPTOM)
}
