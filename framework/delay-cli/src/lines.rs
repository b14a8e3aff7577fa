//! Tasks as JSON lines, in and out.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, SecondsFormat, Utc};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tickwire_delay::{Delivery, Due, Listed, State, Task};

/// A misspelt `delay` must not make a task due now, so an unknown field is an error.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Incoming<'a> {
    id: Option<String>,
    #[serde(borrow)]
    delay: Option<Text<'a>>,
    #[serde(borrow)]
    at: Option<Text<'a>>,
    body: Option<String>,
    body_base64: Option<String>,
    // What `take` and `list` add, so that their lines can be put again.
    #[serde(rename = "attempt")]
    _attempt: Option<IgnoredAny>,
    #[serde(rename = "attempts")]
    _attempts: Option<IgnoredAny>,
    #[serde(rename = "state")]
    _state: Option<IgnoredAny>,
    #[serde(rename = "reason")]
    _reason: Option<IgnoredAny>,
}

/// serde borrows a `Cow` only when it is the whole of a field.
#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Serialize)]
pub(crate) struct Taken<'a> {
    id: &'a str,
    #[serde(flatten)]
    body: Body<'a>,
    attempt: u32,
}

#[derive(Serialize)]
pub(crate) struct Shown<'a> {
    id: &'a str,
    state: &'static str,
    at: String,
    attempts: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(flatten)]
    body: Body<'a>,
}

#[derive(Serialize)]
enum Body<'a> {
    #[serde(rename = "body")]
    Text(&'a str),
    #[serde(rename = "body_base64")]
    Binary(String),
}

/// The task on one line, or what is wrong with it.
pub(crate) fn parse_task(line: &[u8]) -> Result<Task, String> {
    let line = str::from_utf8(line).map_err(|error| format!("it is not UTF-8: {error}"))?;
    // serde would take an array for the fields in order.
    if !line.trim_start().starts_with('{') {
        return Err(r#"expected an object like {"id":"a1","delay":"3s","body":"text"}"#.into());
    }
    let Incoming { id, delay, at, body, body_base64, .. } =
        serde_json::from_str(line).map_err(|error| describe(line, &error))?;
    let due = match (delay, at) {
        (Some(_), Some(_)) => return Err(r#"it has both "delay" and "at""#.into()),
        (Some(Text(delay)), None) => parse_delay(&delay).map_err(in_field("delay"))?.into(),
        (None, Some(Text(at))) => parse_time(&at).map_err(in_field("at"))?.into(),
        (None, None) => Due::NOW,
    };
    let body = match (body, body_base64) {
        (Some(_), Some(_)) => return Err(r#"it has both "body" and "body_base64""#.into()),
        (Some(text), None) => text.into_bytes(),
        (None, Some(code)) => BASE64_STANDARD.decode(code).map_err(in_field("body_base64"))?,
        (None, None) => return Err(r#"it has no "body""#.into()),
    };
    let task = id.into_iter().fold(Task::new(body).due(due), Task::id);
    task.check().map(|()| task).map_err(|error| error.to_string())
}

pub(crate) fn parse_delay(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|error| format!("expected a duration like 3s, 250ms or \"1h 30m\" ({error})"))
}

pub(crate) fn parse_time(text: &str) -> Result<SystemTime, String> {
    DateTime::parse_from_rfc3339(text).map(SystemTime::from).map_err(|error| {
        format!("expected an RFC 3339 time with its offset, like 2030-01-31T08:00:00Z ({error})")
    })
}

/// An id as one line: as it is, or as a JSON string if it could be misread.
pub(crate) fn write_id(id: &str, out: &mut Vec<u8>) {
    if id.starts_with('"') || id.contains(char::is_control) {
        write_json(&id, out);
    } else {
        out.extend_from_slice(id.as_bytes());
        out.push(b'\n');
    }
}

pub(crate) fn write_json(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(&mut *out, value).expect("strings and numbers can be written to memory");
    out.push(b'\n');
}

fn in_field<E: std::fmt::Display>(field: &str) -> impl Fn(E) -> String {
    move |error| format!("\"{field}\": {error}")
}

/// serde's message, less the line number, which is always 1, and with the field at fault.
fn describe(line: &str, error: &serde_json::Error) -> String {
    let fields = serde_json::from_str::<serde_json::Map<_, _>>(line).unwrap_or_default();
    for name in ["id", "delay", "at", "body", "body_base64"] {
        if fields.get(name).is_some_and(|value| !value.is_string() && !value.is_null()) {
            let example = if name == "delay" { ", with a unit, as in \"3s\"" } else { "" };
            return format!("\"{name}\" must be a string{example}");
        }
    }
    error.to_string().replace(" at line 1 column ", " at column ")
}

impl<'a> From<&'a Delivery> for Taken<'a> {
    fn from(task: &'a Delivery) -> Self {
        Self { id: task.id(), body: Body::new(task.body()), attempt: task.attempt() }
    }
}

impl<'a> Shown<'a> {
    pub(crate) fn new(task: &'a Listed, state: State) -> Self {
        Self {
            id: &task.id,
            state: match state {
                State::Waiting => "waiting",
                State::Leased => "leased",
                State::Dead => "dead",
            },
            at: DateTime::<Utc>::from(task.due).to_rfc3339_opts(SecondsFormat::Millis, true),
            attempts: task.attempts,
            reason: task.reason.as_deref(),
            body: Body::new(&task.body),
        }
    }
}

impl<'a> Body<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Binary(BASE64_STANDARD.encode(bytes)), Self::Text)
    }
}
