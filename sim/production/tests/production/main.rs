//! TLS, on both backends where time does not matter, and a short soak.

mod bad_input;
mod chaos;
mod connects;
mod handshakes;
mod pem;
mod records;
mod rig;
mod start_tls;
mod streams;
mod thrift;

/// Most connections are plain, since 9,000 handshakes alone would take longer than this test may.
#[test]
#[cfg(target_os = "linux")]
fn a_short_soak_passes() {
    let soak = std::process::Command::new(env!("CARGO_BIN_EXE_soak"))
        .args(["3", "--or-fewer", "--tls-percent=5"])
        .output()
        .unwrap();
    let (report, faults) = (&soak.stdout, &soak.stderr);
    assert!(soak.status.success(), "{}", String::from_utf8_lossy(&[&report[..], faults].concat()));
}
