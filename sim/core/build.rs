//! Names the platforms on which the simulator can work below the standard library.

use std::env;

fn main() {
    let is = |key: &str, values: &[&str]| {
        let list = env::var(format!("CARGO_CFG_{key}")).unwrap_or_default();
        list.split(',').any(|value| values.contains(&value))
    };
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(glibc, interpose)");
    if is("TARGET_OS", &["linux"])
        && is("TARGET_ENV", &["gnu"])
        && is("TARGET_ARCH", &["x86_64", "aarch64"])
        && !is("TARGET_FEATURE", &["crt-static"])
    {
        println!("cargo::rustc-cfg=glibc");
        if is("FEATURE", &["interpose"]) {
            println!("cargo::rustc-cfg=interpose");
        }
    }
}
