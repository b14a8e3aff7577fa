//! A request times out and its connection is reused, so each caller gets the previous caller's
//! answer. Reported in redis/redis-py#2624.

use tickwire::{Pool, Result};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::channels::{self, call};
use crate::scenery::{SERVER, secs};

pub(super) const SYMPTOM: &str = "a caller got another's answer";

fn get(pool: &Pool<String>, key: &str, fixed: bool) -> Result<String> {
    let lease = pool.acquire().wait()?;
    let answer = call(&lease, key, secs(1));
    if fixed && answer.is_err() {
        lease.discard();
    }
    answer
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    sim.host("server", channels::echo);
    let app = sim.client("app", move || {
        let pool = Pool::builder(&channels::client()?, SERVER).build()?;
        for user in 0..20 {
            let key = format!("user {user}");
            if let Ok(answer) = get(&pool, &key, fixed) {
                assert_eq!(answer, key, "{SYMPTOM}");
            }
        }
        Ok(())
    });
    sim.chaos(Chaos::default());
    app.wait()
}
