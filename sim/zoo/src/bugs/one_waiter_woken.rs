//! Stopping a timer wakes one of two waiters. Reported in THRIFT-4962.

use tickwire::sync::{Arc, Condvar, Mutex};
use tickwire::{Result, thread};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::{finish, ms, secs};

pub(super) const SYMPTOM: &str = "a call to stop the timer never returned";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    Stopping,
    Stopped,
}

struct Timer {
    state: Mutex<State>,
    changed: Condvar,
}

impl Timer {
    fn dispatch(&self, fixed: bool) {
        let mut state = self.state.lock();
        while *state == State::Running {
            state = self.changed.wait_timeout(state, secs(1)).0;
        }
        *state = State::Stopped;
        if fixed { self.changed.notify_all() } else { self.changed.notify_one() }
    }

    /// Returns once the dispatcher has ended.
    fn stop(&self) {
        let mut state = self.state.lock();
        if *state == State::Running {
            *state = State::Stopping;
            self.changed.notify_all();
        }
        drop(self.changed.wait_while(state, |state| *state != State::Stopped));
    }
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    let uptime = ms(sim.random(0..5000));
    let app = sim.client("app", move || {
        let timer = Arc::new(Timer { state: Mutex::new(State::Running), changed: Condvar::new() });
        let (dispatcher, hook) = (timer.clone(), timer.clone());
        thread::spawn(move || dispatcher.dispatch(fixed));
        thread::sleep(uptime);
        // Both the program's shutdown hook and the timer's owner stop it.
        let hook = thread::spawn(move || hook.stop());
        timer.stop();
        hook.join().unwrap();
        Ok(())
    });
    sim.chaos(Chaos::default());
    finish(app, SYMPTOM)
}
