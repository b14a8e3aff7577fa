//! What a member's node holds.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use tickwire::bytes::Bytes;
use tickwire::net::Address;
use tickwire::{Error, ErrorKind, Result, random, time};

use crate::connect_string::is_host;
use crate::{Mode, path};

/// What every serverset member's name starts with.
pub(super) const SERVERSET_PREFIX: &str = "member_";

/// How a member is written. Subscribers read both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// That of Apache Curator's service discovery. The last name of the path is the service's.
    #[default]
    Curator,
    /// That of Finagle, Aurora and Prometheus.
    Serverset,
}

/// A node that is to be created.
pub(super) struct Draft {
    pub(super) path: String,
    pub(super) data: Bytes,
    pub(super) mode: Mode,
}

/// A member that has been read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) address: Address,
    pub(crate) takes_calls: bool,
}

impl Format {
    /// Each draft has a name of its own, so a node left by an earlier session is never in its way.
    pub(super) fn draft(self, parent: &str, host: &str, port: u16) -> Draft {
        let (name, mode, json) = match self {
            Self::Curator => {
                let mut bytes = [0; 16];
                random::fill(&mut bytes);
                let id = uuid::Builder::from_random_bytes(bytes).into_uuid().to_string();
                let now = time::wall_clock().duration_since(UNIX_EPOCH).unwrap_or_default();
                let json = json!({
                    "name": path::split(parent).1, "id": id, "address": host, "port": port,
                    "sslPort": null, "payload": null, "registrationTimeUTC": now.as_millis() as u64,
                    "serviceType": "DYNAMIC", "uriSpec": null,
                });
                (id, Mode::Ephemeral, json)
            }
            Self::Serverset => {
                let json = json!({
                    "serviceEndpoint": { "host": host, "port": port },
                    "additionalEndpoints": {},
                    "status": "ALIVE",
                });
                (SERVERSET_PREFIX.into(), Mode::EphemeralSequential, json)
            }
        };
        Draft { path: path::child(parent, &name), data: json.to_string().into(), mode }
    }
}

impl Entry {
    /// Reads either format. An error says why it is neither, and repeats none of the data.
    pub(crate) fn parse(data: &[u8]) -> Result<Self, String> {
        let json: Value =
            serde_json::from_slice(data).map_err(|it| format!("it is not JSON: {it}"))?;
        let (host, port, takes_calls) = if let Some(endpoint) = json.get("serviceEndpoint") {
            let status = json["status"].as_str().ok_or("it has no status")?;
            (&endpoint["host"], &endpoint["port"], status == "ALIVE")
        } else if let Some(host) = json.get("address") {
            (host, &json["port"], json["enabled"] != false)
        } else {
            return Err("it has neither Curator's `address` nor a `serviceEndpoint`".into());
        };
        let host = host.as_str().map(|host| host.trim_start_matches('[').trim_end_matches(']'));
        let host = host.filter(|host| is_reachable(host)).ok_or("it has no host to connect to")?;
        let port =
            port.as_u64().and_then(|port| u16::try_from(port).ok()).filter(|port| *port != 0);
        let port = port.ok_or("it has no port from 1 to 65535")?;
        Ok(Self { address: (host, port).into(), takes_calls })
    }
}

/// A connect to the unspecified address would go to the caller's own host.
pub(super) fn is_reachable(host: &str) -> bool {
    is_host(host) && !host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_unspecified())
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "curator" => Ok(Self::Curator),
            "serverset" => Ok(Self::Serverset),
            _ => {
                let message =
                    format!("{text:?} is not a registry format; write curator or serverset");
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Curator => "curator",
            Self::Serverset => "serverset",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Result<(String, bool), String> {
        Entry::parse(json.as_bytes()).map(|entry| (entry.address.to_string(), entry.takes_calls))
    }

    #[test]
    fn curators_format_has_exactly_its_fields() {
        let draft = Format::Curator.draft("/services/kv", "192.0.2.10", 9090);
        let json: Value = serde_json::from_slice(&draft.data).unwrap();
        let expected = json!({
            "name": "kv", "id": path::split(&draft.path).1, "address": "192.0.2.10", "port": 9090,
            "sslPort": null, "payload": null, "serviceType": "DYNAMIC", "uriSpec": null,
            "registrationTimeUTC": json["registrationTimeUTC"].as_u64().unwrap(),
        });
        assert_eq!(json, expected);
    }

    #[test]
    fn what_is_written_is_read() {
        for format in [Format::Curator, Format::Serverset] {
            for (host, address) in [("kv1", "kv1:1"), ("2001:db8::1", "[2001:db8::1]:1")] {
                let entry = Entry::parse(&format.draft("/kv", host, 1).data);
                assert_eq!(entry, Ok(Entry { address: address.into(), takes_calls: true }));
            }
        }
    }

    #[test]
    fn only_enabled_and_alive_members_take_calls() {
        let cases = [
            (r#"{"address":"a","port":1,"enabled":true,"payload":{"x":[]}}"#, true),
            (r#"{"address":"a","port":1,"enabled":false}"#, false),
            (r#"{"serviceEndpoint":{"host":"a","port":1},"status":"ALIVE","shard":3}"#, true),
            (r#"{"serviceEndpoint":{"host":"a","port":1},"status":"STOPPING"}"#, false),
        ];
        for (json, takes_calls) in cases {
            assert_eq!(parse(json), Ok(("a:1".into(), takes_calls)), "{json}");
        }
    }

    #[test]
    fn a_member_that_does_not_parse_says_why() {
        let deep = "[".repeat(100_000);
        let cases = [
            ("", "it is not JSON"),
            (&deep, "it is not JSON"),
            ("[1]", "it has neither"),
            (r#"{"address":null,"port":1}"#, "it has no host"),
            (r#"{"address":"0.0.0.0","port":1}"#, "it has no host"),
            (r#"{"address":"a\nb","port":1}"#, "it has no host"),
            (r#"{"address":"a","port":null,"sslPort":1}"#, "it has no port"),
            (r#"{"address":"a","port":65536}"#, "it has no port"),
            (r#"{"serviceEndpoint":7,"status":"ALIVE"}"#, "it has no host"),
            (r#"{"serviceEndpoint":{"host":"a","port":1}}"#, "it has no status"),
        ];
        for (json, why) in cases {
            assert!(parse(json).unwrap_err().starts_with(why), "{json:.40}");
        }
    }
}
