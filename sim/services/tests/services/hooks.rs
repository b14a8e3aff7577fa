//! Logging, metrics and authorisation around each call.

use std::time::Duration;

use tickwire::net::Address;
use tickwire::{Error, Result};
use tickwire_services::lab::{Denied, LabClient};
use tickwire_suite::{
    LOOPBACK, PeerListener, Transcript, apply, ms, on_both, panic_on_purpose, secs,
};
use tickwire_thrift::wire::{ApplicationError, ApplicationErrorKind};
use tickwire_thrift::{
    Client, ClientBuilder, ClientHook, Method, Model, Outcome, Request, ServerHook,
};

use crate::lab::*;

struct Scribe(&'static str, Transcript);

impl Scribe {
    fn ended(&self, method: &Method, outcome: Outcome<'_>, elapsed: Duration) {
        assert!(method.name != "run" || elapsed >= ms(5));
        self.1.note(format_args!("{}: {method} {outcome}", self.0));
    }
}

impl ServerHook for Scribe {
    fn before(&self, request: &Request) -> Result<(), ApplicationError> {
        self.1.note(format_args!("{}: {}", self.0, request.method()));
        Ok(())
    }

    fn after(&self, request: &Request, outcome: Outcome<'_>, elapsed: Duration) {
        self.ended(request.method(), outcome, elapsed);
    }
}

impl ClientHook for Scribe {
    fn before(&self, method: &Method) -> Result<()> {
        self.1.note(format_args!("{}: {method}", self.0));
        if method.name == "fill" { Err(Error::other("not today")) } else { Ok(()) }
    }

    fn after(
        &self,
        method: &Method,
        to: Option<&Address>,
        outcome: Outcome<'_>,
        elapsed: Duration,
    ) {
        assert_eq!(to.is_some(), method.name != "fill");
        self.ended(method, outcome, elapsed);
    }
}

struct Doorman;

impl ServerHook for Doorman {
    fn before(&self, request: &Request) -> Result<(), ApplicationError> {
        match (request.method().name, request.attribute::<User>()) {
            ("fill", _) => panic_on_purpose(),
            ("login", _) | (_, Some(_)) => Ok(()),
            _ => Err(ApplicationError::new(ApplicationErrorKind::Unknown, "log in first")),
        }
    }

    fn after(&self, _: &Request, _: Outcome<'_>, _: Duration) {
        panic_on_purpose()
    }
}

#[apply(on_both)]
#[seeds(3)]
fn hooks_nest_around_each_call_on_both_sides() -> Result<()> {
    for (model, style) in arrangements() {
        let seen = Transcript::new();
        let scribe = |name| Scribe(name, seen.clone());
        let (server, _) = serve(small(model).hook(scribe("outer")).hook(scribe("inner")), style)?;
        let lab = lab(single().hook(scribe("client")), server.local_addr())?;
        let expect = |method: &str, outcome: &str| {
            seen.expect(["client", "outer", "inner"].map(|who| format!("{who}: Lab.{method}")));
            seen.expect(
                ["inner", "outer", "client"].map(|who| format!("{who}: Lab.{method} {outcome}")),
            );
        };
        lab.run(1, 5).wait()?;
        expect("run", "returned");
        lab.misbehave("throw").wait().unwrap_err();
        expect("misbehave", "threw");
        lab.misbehave("object").wait().unwrap_err();
        expect("misbehave", "failed: unknown error: I object");
        not_run(lab.fill(1, b"").wait());
        seen.expect(["client: Lab.fill", "client: Lab.fill failed: Lab.fill: not today"]);
        seen.expect_no_more();
    }
    Ok(())
}

fn logging_in(user: &'static str) -> ClientBuilder {
    Client::builder().login(move |client| LabClient::new(client).login(user))
}

#[apply(on_both)]
fn a_hook_can_demand_a_login_which_each_new_connection_makes() -> Result<()> {
    let (server, probe) = serve(small(Model::ThreadedSelector).hook(Doorman), Style::Async)?;
    let stranger = lab(single(), server.local_addr())?;
    assert_eq!(application(stranger.run(1, 0).wait()).message, "log in first");
    assert_eq!(application(stranger.fill(2, b"").wait()).kind, ApplicationErrorKind::InternalError);

    let refusal = not_run(lab(logging_in("mallory"), server.local_addr())?.run(3, 0).wait());
    assert_eq!(refusal.downcast_ref(), Some(&Denied { why: "not you".into() }));
    says(refusal, "cannot log in");
    assert!(probe.started().is_empty());

    let alice = lab(logging_in("alice"), server.local_addr())?;
    let first = alice.run(4, GATED).start();
    probe.await_starts(1);
    assert_eq!(alice.whereabouts().wait()?[2], "alice");
    probe.open();
    assert_eq!(first.wait(), Ok(4));
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn a_login_that_is_never_answered_fails_the_connect() -> Result<()> {
    let listener = PeerListener::bind(LOOPBACK)?;
    let lab = lab(logging_in("alice").connect_timeout(secs(1)), listener.address())?;
    says(not_run(lab.run(1, 0).wait()), "no reply in 1s (connect_timeout)");
    Ok(())
}
