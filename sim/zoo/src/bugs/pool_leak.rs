//! An acquire is cancelled just as its connect succeeds, and the slot is never returned. Reported
//! in netty/netty#17287.

use tickwire::sync::{Arc, Mutex};
use tickwire::{Channel, Client, Error, Promise, Result, thread};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::channels::{self, call};
use crate::scenery::{SERVER, ms, secs};

pub(super) const SYMPTOM: &str = "the pool has lost a slot";

const SLOTS: usize = 2;

struct Pool {
    client: Client<String>,
    state: Mutex<State>,
    fixed: bool,
}

struct State {
    free_slots: usize,
    idle: Vec<Channel<String>>,
}

impl Pool {
    /// Takes a slot, and gives up on its connection after a second.
    fn acquire(self: &Arc<Self>) -> Result<Promise<Channel<String>>> {
        let event_loop = self.client.group().next();
        let mut state = self.state.lock();
        state.free_slots = state.free_slots.checked_sub(1).ok_or(Error::other("no free slot"))?;
        state.idle.retain(Channel::is_open);
        if let Some(channel) = state.idle.pop() {
            return Ok(event_loop.completed(Ok(channel)));
        }
        drop(state);

        let ((completer, acquire), connect) = (event_loop.promise(), self.client.connect(SERVER));
        let (pool, unwanted, overdue) = (self.clone(), connect.clone(), acquire.clone());
        completer.on_cancel(move || _ = unwanted.cancel());
        connect.finally(move |connected| match connected {
            Ok(channel) => {
                let is_wanted = completer.succeed(channel.clone());
                if pool.fixed && !is_wanted {
                    pool.release(Some(channel));
                }
            }
            Err(error) => {
                pool.release(None);
                completer.fail(error);
            }
        });
        event_loop.execute_after(secs(1), move || _ = overdue.cancel())?;
        Ok(acquire)
    }

    fn release(&self, reusable: Option<Channel<String>>) {
        let mut state = self.state.lock();
        state.free_slots += 1;
        state.idle.extend(reusable);
    }

    fn request(self: &Arc<Self>) -> Result<String> {
        let channel = self.acquire()?.wait()?;
        let answer = call(&channel, "hello", secs(1));
        if answer.is_err() {
            channel.abort();
        }
        self.release(answer.is_ok().then_some(channel));
        answer
    }
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    let sim = *sim;
    sim.host("server", channels::echo);
    let app = sim.client("app", move || {
        let state = Mutex::new(State { free_slots: SLOTS, idle: Vec::new() });
        let pool = Arc::new(Pool { client: channels::client()?, state, fixed });
        for _ in 0..20 {
            // Under chaos a request may fail.
            let _ = pool.request();
            thread::sleep(ms(sim.random(0..10_000)));
        }
        sim.calm();
        thread::sleep(secs(60));
        assert_eq!(pool.state.lock().free_slots, SLOTS, "{SYMPTOM}");
        Ok(())
    });
    sim.chaos(Chaos::default());
    app.wait()
}
