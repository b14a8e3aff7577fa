//! A write is acknowledged before it is synced.

use std::io;

use tickwire::Result;
use tickwire::fs::{self, File};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::blocking::{Persistent, serve};

pub(super) const SYMPTOM: &str = "an acknowledged write is lost";

const KEYS: u64 = 20;

/// Keeps one byte for each key. A request is `KEY` or `KEY=VALUE`.
fn store(fixed: bool) -> Result<()> {
    let file = File::options().read(true).write(true).create(true).open("/table")?;
    fs::sync_dir("/")?;
    serve(move |connection, request| {
        let number = |text: &str| text.parse::<u8>().map_err(io::Error::other);
        let Some((key, value)) = request.split_once('=') else {
            let mut value = [0];
            file.read_at(&mut value, number(request)?.into())?;
            return connection.send(&value[0].to_string());
        };
        file.write_all_at(&[number(value)?], number(key)?.into())?;
        if fixed {
            file.sync_data()?;
            connection.send("stored")
        } else {
            connection.send("stored")?;
            file.sync_data()
        }
    })
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    sim.host("server", move || store(fixed));
    let app = sim.client("app", || {
        let mut client = Persistent::default();
        for key in 0..KEYS {
            assert_eq!(client.ask(&format!("{key}={}", 100 + key)), "stored");
        }
        for key in 0..KEYS {
            assert_eq!(client.ask(&key.to_string()), (100 + key).to_string(), "{SYMPTOM}");
        }
        Ok(())
    });
    sim.chaos(Chaos::default().crash(["server"]));
    app.wait()
}
