//! Thrift over TLS.

use tickwire::tls::{ClientTls, ServerTls, Session};
use tickwire::{Result, TlsFailure};
use tickwire_production::Authority;
use tickwire_services::Store;
use tickwire_services::kv::{KvServiceClient, KvServiceProcessor};
use tickwire_suite::{LOOPBACK, Transcript, apply, on_both};
use tickwire_thrift::wire::ApplicationError;
use tickwire_thrift::{Client, Error, Model, Request, Server, ServerBuilder, ServerHook};

use crate::rig::expect_failure;

fn server(tls: &ServerTls) -> ServerBuilder {
    Server::builder().service(KvServiceProcessor::new(Store::default())).tls(tls)
}

fn client(server: &Server, tls: &ClientTls) -> Result<KvServiceClient> {
    Client::builder()
        .max_connections(1)
        .tls(tls)
        .build(("localhost", server.local_addr().port()))
        .map(KvServiceClient::new)
}

#[apply(on_both)]
#[seeds(3)]
fn every_model_serves_large_and_pipelined_calls() -> Result<()> {
    let (root, value) = (Authority::new("root"), "v".repeat(100_000));
    for model in [
        Model::Simple,
        Model::ThreadPool,
        Model::Nonblocking,
        Model::HalfSyncHalfAsync,
        Model::ThreadedSelector,
    ] {
        let server = server(&root.server()).model(model).bind(LOOPBACK)?;
        let kv = client(&server, &root.client())?;
        assert!(kv.set_value("key", &value).wait().unwrap());
        let calls: Vec<_> = (0..3).map(|_| kv.get_value("key").start()).collect();
        assert!(calls.into_iter().all(|call| call.wait().unwrap() == value));
        server.shutdown().wait()?;
    }
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_hook_sees_the_callers_certificate() -> Result<()> {
    struct Callers(Transcript);
    impl ServerHook for Callers {
        fn before(&self, request: &Request) -> Result<(), ApplicationError> {
            self.0.note(request.attribute::<Session>().unwrap().peer_names().concat());
            Ok(())
        }
    }
    let (root, callers) = (Authority::new("root"), Transcript::new());
    let tls = ServerTls::builder(root.issue(&["localhost"]).identity());
    let tls = tls.require_client_certificate(root.roots()).build()?;
    let server = server(&tls).hook(Callers(callers.clone())).bind(LOOPBACK)?;
    let ann = root.client_builder().identity(root.issue(&["ann"]).identity()).build()?;
    assert_eq!(client(&server, &ann)?.get_value("key").wait().unwrap(), "");
    callers.expect(["ann"]);
    assert!(client(&server, &root.client())?.get_value("key").wait().is_err());
    callers.expect_no_more();
    Ok(())
}

#[apply(on_both)]
#[seeds(5)]
fn a_call_to_a_server_that_is_not_trusted_has_not_run() -> Result<()> {
    let server = server(&Authority::new("other").server()).bind(LOOPBACK)?;
    match client(&server, &Authority::new("root").client())?.set_value("key", "value").wait() {
        Err(Error::NotRun(cause)) => expect_failure(&cause, TlsFailure::UnknownIssuer, "issuer"),
        other => panic!("{other:?}"),
    }
    Ok(())
}
