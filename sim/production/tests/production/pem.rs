//! Loading certificates, keys and settings.

use std::time::Duration;

use tickwire::tls::{ClientTls, Identity, Roots, ServerTls};
use tickwire::{Blame, TlsFailure};
use tickwire_production::{Authority, Pem};

use crate::rig::expect_failure;

#[test]
fn files_load_however_an_editor_has_saved_them() {
    let Pem { chain, key } = Authority::new("root").intermediate("middle").issue(&["a.test"]);
    let spellings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace("-----BEGIN", "\u{feff}-----BEGIN").replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("subject=a comment\n{}", text.trim_end()).into(),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for spell in spellings {
        Identity::from_pem(spell(&chain), spell(&key)).unwrap();
        std::fs::write(&file, spell(&format!("{key}{chain}"))).unwrap();
        Identity::from_pem_files(&file, &file).unwrap();
        assert_eq!(format!("{:?}", Roots::from_pem_file(&file).unwrap()), "Roots(2)");
    }
}

#[test]
fn a_key_of_another_certificate_is_refused_with_both_file_names() {
    let (root, dir) = (Authority::new("root"), tempfile::tempdir().unwrap());
    let (cert, key) = (dir.path().join("cert.pem"), dir.path().join("key.pem"));
    std::fs::write(&cert, root.issue(&["a.test"]).chain).unwrap();
    std::fs::write(&key, root.issue(&["a.test"]).key).unwrap();
    let error = Identity::from_pem_files(&cert, &key).unwrap_err();
    let words =
        format!("{} with {}: the private key does not match", cert.display(), key.display());
    expect_failure(&error, TlsFailure::KeyMismatch, &words);
    assert_eq!(error.blame(), Blame::Caller);

    let swapped = Identity::from_pem_files(&key, &cert).unwrap_err().to_string();
    assert!(swapped.ends_with("key.pem: there is no PEM section \"-----BEGIN CERTIFICATE-----\""));
    let missing = Identity::from_pem_files(&cert, dir.path().join("lost.pem")).unwrap_err();
    assert!(missing.to_string().contains("lost.pem"), "{missing}");
}

#[test]
fn each_flaw_of_a_file_is_named() {
    let Pem { chain, key } = Authority::new("root").issue(&["a.test"]);
    let section = |label| format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
    for (chain, key, words) in [
        (&chain, &String::new(), "no PEM section \"-----BEGIN PRIVATE KEY-----\""),
        (&chain, &key.replace("PRIVATE", "ENCRYPTED PRIVATE"), "has a passphrase"),
        (&chain, &section("PRIVATE KEY"), "the private key is damaged"),
        (&chain[..200].into(), &key, "has no END line"),
        (&chain.replacen("MII", "M!I", 1), &key, "not valid base64"),
        (&section("CERTIFICATE"), &key, "not well-formed X.509"),
    ] {
        let error = Identity::from_pem(chain, key).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
    let error = Roots::from_pem(chain + &section("CERTIFICATE")).unwrap_err();
    assert_eq!(error.to_string(), "certificate 2 is not well-formed X.509");
}

#[test]
fn bad_settings_are_refused_when_built() {
    let root = Authority::new("root");
    let server = || ServerTls::builder(root.issue(&["a.test"]).identity());
    for (error, words) in [
        (server().alpn([""]).build().err(), "an ALPN name has 1 to 255 bytes, not 0"),
        (server().handshake_timeout(Duration::ZERO).build().err(), "handshake_timeout"),
        (ClientTls::builder().server_name("a.test:443").build().err(), "is not a host name"),
    ] {
        assert!(error.as_ref().unwrap().to_string().contains(words), "{error:?}");
    }
}
