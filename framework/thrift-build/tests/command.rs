//! `tickwire-thrift-gen`, as a user runs it.

use std::fs;
use std::process::Command;

#[test]
fn the_command_writes_its_output_only_when_the_idl_compiles() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("library")).unwrap();
    fs::write(path("library/ids.thrift"), "typedef i64 Id").unwrap();
    fs::write(path("user.thrift"), "include 'ids.thrift'\nstruct User { 1: ids.Id id }").unwrap();
    let run = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tickwire-thrift-gen"));
        let output = command.current_dir(&folder).args(arguments.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code(), text(output.stdout), text(output.stderr))
    };

    let (status, _, errors) = run("user.thrift -o user.rs");
    assert_eq!(status, Some(1));
    assert!(errors.contains("--> user.thrift:1:9"), "{errors}");
    assert!(!path("user.rs").exists());

    assert_eq!(run("user.thrift -o user.rs -I library"), (Some(0), String::new(), String::new()));
    let code = fs::read_to_string(path("user.rs")).unwrap();
    assert!(code.contains("pub id: ids::Id,"));
    assert_eq!(run("-Ilibrary user.thrift"), (Some(0), code, String::new()));
}
