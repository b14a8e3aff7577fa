//! A file is replaced by a rename, with no sync of its directory.

use std::io::{self, Write};

use tickwire::Result;
use tickwire::fs::{self, File};
use tickwire::sync::Mutex;
use tickwire_sim::{Chaos, Sim};

use crate::scenery::blocking::{Persistent, serve};

pub(super) const SYMPTOM: &str = "the stored term went back";

fn load() -> io::Result<u64> {
    match fs::exists("/term")? {
        true => fs::read_to_string("/term")?.parse().map_err(io::Error::other),
        false => Ok(0),
    }
}

fn save(term: u64, fixed: bool) -> io::Result<()> {
    let mut file = File::create("/term.new")?;
    file.write_all(term.to_string().as_bytes())?;
    file.sync_all()?;
    fs::rename("/term.new", "/term")?;
    if fixed {
        fs::sync_dir("/")?;
    }
    Ok(())
}

/// Keeps the highest term that it has been told of, and answers with the one that it had before.
fn vote(fixed: bool) -> Result<()> {
    let one_at_a_time = Mutex::new(());
    serve(move |connection, term| {
        let turn = one_at_a_time.lock();
        let before = load()?;
        save(before.max(term.parse().map_err(io::Error::other)?), fixed)?;
        drop(turn);
        connection.send(&before.to_string())
    })
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    sim.host("server", move || vote(fixed));
    let app = sim.client("app", || {
        let mut client = Persistent::default();
        for promised in 0..20 {
            let term: u64 = client.ask(&(promised + 1).to_string()).parse().unwrap();
            assert!(term >= promised, "{SYMPTOM} from {promised} to {term}");
        }
        Ok(())
    });
    sim.chaos(Chaos::default().crash(["server"]));
    app.wait()
}
