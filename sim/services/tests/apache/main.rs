//! Calls both ways with Apache Thrift's Python and Java libraries. Run them with `ci/interop thrift`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use tickwire::Result;
use tickwire_services::mirror::basics::Refused;
use tickwire_services::mirror::*;
use tickwire_services::{Reflector, sample};
use tickwire_suite::{LOOPBACK, pattern};
use tickwire_thrift::wire::{ApplicationErrorKind, Protocol};
use tickwire_thrift::{Client, Error, Model, Server, Transport};

/// A program that is killed when this is dropped.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Result<(Self, impl Iterator<Item = String> + use<>)> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        Ok((Self(child), lines))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn python() -> Command {
    let mut command = Command::new("/usr/bin/python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../interop/thrift/peer.py"));
    command
}

fn java() -> Command {
    let mut command = Command::new("java");
    command.args(["-XX:TieredStopAtLevel=1", "Peer"]);
    command
}

fn example(name: &str) -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?.parent().unwrap().join("../examples").join(name)))
}

#[track_caller]
fn output(command: &mut Command) -> Result<Vec<String>> {
    let output = command.output()?;
    let [printed, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{printed}{errors}");
    Ok(printed.lines().map(String::from).collect())
}

fn arrangements() -> impl Iterator<Item = (Model, Protocol, Transport)> {
    let of_protocol = |p| [(p, Transport::Framed), (p, Transport::Buffered)];
    let dialects = [Protocol::Binary, Protocol::Compact].map(of_protocol).concat();
    Model::ALL
        .into_iter()
        .flat_map(move |m| dialects.clone().into_iter().map(move |(p, t)| (m, p, t)))
}

fn it_calls_each_of_our_servers(mut peer: Command) -> Result<()> {
    let (mut servers, mut expected) = (Vec::new(), Vec::new());
    for (model, protocol, transport) in arrangements() {
        let reflector = Arc::new(Reflector::default());
        let server = Server::builder().model(model).protocol(protocol).transport(transport);
        let server = if model == Model::ThreadPool { server.threads(2) } else { server }
            .service(MirrorProcessor::from_arc(reflector.clone()))
            .multiplexed("Mirror", MirrorProcessor::from_arc(reflector.clone()))
            .multiplexed("Greeter", GreeterProcessor::from_arc(reflector))
            .bind(LOOPBACK)?;
        let port = server.local_addr().port();
        expected.extend(
            ["", "Mirror"].map(|name| (format!("{port}/{protocol}/{transport}/{name}"), "ok")),
        );
        let wrong = if transport == Transport::Framed { "buffered" } else { "framed" };
        expected.push((
            format!("{port}/{protocol}/{wrong}/"),
            "the server cannot read the call: expected",
        ));
        servers.push(server);
    }
    let verdicts = output(peer.arg("call").args(expected.iter().map(|(target, _)| target)))?;
    assert_eq!(verdicts.len(), 60);
    for (verdict, (target, expected)) in verdicts.iter().zip(expected) {
        assert!(verdict.starts_with(&format!("{target} {expected}")), "{verdict}");
    }
    Ok(())
}

fn we_call_each_of_its_servers(mut peer: Command, count: usize) -> Result<()> {
    let (_peer, lines) = Running::start(peer.arg("serve"))?;
    let targets: Vec<_> = lines.take_while(|line| line != "ready").collect();
    assert_eq!(targets.len(), count);
    for target in targets {
        println!("{target}");
        let [port, protocol, transport, service] = target.split('/').collect::<Vec<_>>()[..] else {
            panic!("{target:?} is no target");
        };
        let client = Client::builder().protocol(protocol.parse()?).transport(transport.parse()?);
        let mut client = client.max_connections(1).build(format!("127.0.0.1:{port}"))?;
        if !service.is_empty() {
            assert_eq!(
                GreeterClient::new(client.multiplexed("Greeter")).greet("rust").wait()?,
                "hello, rust"
            );
            client = client.multiplexed(service);
        }
        check(&NewerClient::new(client))?;
    }
    Ok(())
}

fn check(mirror: &NewerClient) -> Result<()> {
    let kind = |error| match error {
        Error::Application(error) => error.kind,
        other => panic!("{other:?} is no application exception"),
    };
    mirror.ping().wait()?;
    assert_eq!(mirror.add(-1, 1 << 40).wait()?, (1 << 40) - 1);
    assert_eq!((mirror.sample().wait()?, mirror.reflect(&sample()).wait()?), (sample(), sample()));
    assert!(
        mirror.is_sample(&sample()).wait()? && !mirror.is_sample(&Everything::default()).wait()?
    );
    let long = pattern(300_000);
    assert!(mirror.reverse(&long).wait()?.iter().eq(long.iter().rev()));
    // Python skips a binary by decoding it as text, and hangs up if it is none.
    let plain = Everything { blob: "text".into(), ..sample() };
    mirror.fail(0).wait()?;
    assert_eq!(mirror.fail(1).wait(), Err(Refused { why: "不行".into(), code: 403 }.into()));
    assert_eq!(mirror.fail(2).wait(), Err(Missing { keys: vec!["a".into(), "b".into()] }.into()));
    assert_eq!(kind(mirror.fail(3).wait().unwrap_err()), ApplicationErrorKind::InternalError);
    assert_eq!(
        kind(mirror.unheard_of(&plain).wait().unwrap_err().widen()),
        ApplicationErrorKind::UnknownMethod
    );
    mirror.note("一").wait()?;
    mirror.note("two").wait()?;
    assert_eq!(mirror.take_notes().wait()?, ["一", "two"]);
    let pipelined: Vec<_> = (0..20).map(|number| mirror.add(number, 100).start()).collect();
    pipelined.into_iter().zip(100..).for_each(|(reply, sum)| assert_eq!(reply.wait(), Ok(sum)));
    Ok(())
}

#[test]
fn python_calls_each_of_our_servers() -> Result<()> {
    it_calls_each_of_our_servers(python())
}

#[test]
fn java_calls_each_of_our_servers() -> Result<()> {
    it_calls_each_of_our_servers(java())
}

#[test]
fn we_call_each_of_pythons_servers() -> Result<()> {
    we_call_each_of_its_servers(python(), 12)
}

#[test]
fn we_call_each_of_javas_servers() -> Result<()> {
    we_call_each_of_its_servers(java(), 28)
}

#[test]
fn the_example_server_answers_python_and_the_example_client() -> Result<()> {
    for (model, protocol, transport) in arrangements() {
        let dialect = [format!("--protocol={protocol}"), format!("--transport={transport}")];
        let mut server = example("kv_server")?;
        server.args([LOOPBACK, &format!("--model={model}"), "--threads=2"]).args(&dialect);
        let (_server, mut lines) = Running::start(&mut server)?;
        let port = lines.next().unwrap().replace("listening on 127.0.0.1:", "");
        let target = format!("{port}/{protocol}/{transport}/");
        assert_eq!(output(python().args(["kv", &target]))?, [format!("{target} ok")]);
        let client = |words: &[&str]| {
            output(
                example("kv_client")?.arg(format!("127.0.0.1:{port}")).args(&dialect).args(words),
            )
        };
        assert_eq!(client(&["mset", "张三", "北京", "x", "9"])?, ["true"]);
        assert_eq!(client(&["mget", "李四", "张三", "nobody", "x"])?, ["上海", "北京", "", "9"]);
    }
    Ok(())
}
