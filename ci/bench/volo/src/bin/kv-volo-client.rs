//! As `kv-client`, on volo-thrift. Usage: `kv-volo-client ADDR CALLERS SIZE SECONDS`.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use kv_volo::kv::kv::KvServiceClientBuilder;
use pilota::FastStr;
use volo_thrift::codec::default::DefaultMakeCodec;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, address, callers, size, seconds] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give ADDR CALLERS SIZE SECONDS".into());
    };
    kv_volo::runtime().block_on(async {
        let client = KvServiceClientBuilder::new("kv").make_codec(DefaultMakeCodec::framed());
        let client = client.address(address.parse::<SocketAddr>()?).build();
        let (size, mut pairs) = (size.parse()?, Vec::new());
        for caller in 0..callers.parse()? {
            let key = FastStr::from(format!("{caller:016}"));
            let value = FastStr::from(key.chars().cycle().take(size).collect::<String>());
            client.set_value(key.clone(), value.clone()).await?;
            pairs.push((client.clone(), key, value));
        }
        // The pool opens a connection for each caller, which is no part of a call's cost.
        let warming = Vec::from_iter(pairs.iter().cloned().map(|(client, key, _)| {
            tokio::spawn(async move { client.get_value(key).await.map(drop) })
        }));
        for call in warming {
            call.await??;
        }
        let (start, length) = (Instant::now(), Duration::from_secs_f64(seconds.parse()?));
        let tasks = Vec::from_iter(pairs.into_iter().map(|(client, key, value)| {
            tokio::spawn(async move {
                let mut calls = 0_u64;
                while start.elapsed() < length {
                    assert!(client.get_value(key.clone()).await.unwrap() == value);
                    calls += 1;
                }
                calls
            })
        }));
        let mut calls = 0;
        for task in tasks {
            calls += task.await?;
        }
        let rate = calls as f64 / start.elapsed().as_secs_f64();
        println!(r#"{{"units":{calls},"units_per_s":{rate:.1}}}"#);
        Ok(())
    })
}
