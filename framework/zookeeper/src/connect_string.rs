//! Connection strings, as in `zk1:2181,zk2:2181/apps/shop`.

use std::net::IpAddr;

use tickwire::net::Address;
use tickwire::{Error, ErrorKind, Result};

use crate::path;

const DEFAULT_PORT: u16 = 2181;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ConnectString {
    pub(crate) servers: Vec<Address>,
    /// Goes before every path. It is empty if there is none.
    pub(crate) chroot: String,
}

impl ConnectString {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::read(text.trim()).map_err(|flaw| {
            // Someone who writes USER:PASSWORD@HOST must not find the password in a log.
            let message = match text.contains('@') {
                true => "a ZooKeeper connection string is HOST:PORT,HOST:PORT/CHROOT, and holds \
                         no credentials; give those to `digest`"
                    .into(),
                false => format!("{text:?} is not a ZooKeeper connection string: {flaw}"),
            };
            Error::new(ErrorKind::InvalidInput, message)
        })
    }

    fn read(text: &str) -> Result<Self, String> {
        if text.contains("://") {
            return Err("it is a URL; write HOST:PORT,HOST:PORT/CHROOT".into());
        }
        let (hosts, chroot) = text.find('/').map_or((text, "/"), |slash| text.split_at(slash));
        if hosts.is_empty() {
            return Err("it names no server".into());
        }
        if let Some(flaw) = path::flaw(chroot) {
            return Err(format!("the chroot is no path: {flaw}"));
        }
        let servers = hosts.split(',').map(|host| server(host.trim())).collect::<Result<_, _>>()?;
        Ok(Self { servers, chroot: chroot.trim_end_matches('/').into() })
    }
}

fn server(text: &str) -> Result<Address, String> {
    if text.is_empty() {
        return Err("it has a comma with no server beside it".into());
    }
    let has_port = text.contains(':') && !text.ends_with(']');
    let address = match has_port {
        true => Address::from(text),
        false => Address::from(format!("{text}:{DEFAULT_PORT}")),
    };
    address.check().map_err(|error| error.to_string())?;
    match address.host_name() {
        Some(host) if !is_host(host) => Err(format!("{host:?} is not a host name")),
        _ => Ok(address),
    }
}

/// Whether `text` is an IP address, or could be a host name.
pub(crate) fn is_host(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    text.parse::<IpAddr>().is_ok()
        || (1..=255).contains(&text.len()) && text.chars().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_and_the_chroot_are_optional() {
        let parsed = ConnectString::parse(" zk1, 10.0.0.2:2182,[::1]/apps/shop\n").unwrap();
        assert_eq!(parsed.servers, ["zk1:2181", "10.0.0.2:2182", "[::1]:2181"].map(Address::from));
        assert_eq!(parsed.chroot, "/apps/shop");
        assert_eq!(ConnectString::parse("zk1/").unwrap().chroot, "");
    }

    #[test]
    fn a_bad_one_says_why() {
        let cases = [
            ("", "it names no server"),
            ("/apps", "it names no server"),
            ("zk1,,zk2", "a comma with no server"),
            ("zk1:http", "the port is not a number"),
            ("zk1:70000", "the port is not a number"),
            ("::1", "write an IPv6 address as [IP]:PORT"),
            ("zk1 zk2", "\"zk1 zk2\" is not a host name"),
            ("zk://zk1:2181", "it is a URL"),
            ("zk1/apps/", "the chroot is no path: it ends with a slash"),
        ];
        for (text, why) in cases {
            let error = ConnectString::parse(text).unwrap_err();
            assert!(error.to_string().contains(why), "{error}");
        }
    }

    #[test]
    fn credentials_are_not_repeated() {
        for text in ["ann:hunter2@zk1:2181", "zk://ann:hunter2@zk1", "ann:hunter2/x@zk1"] {
            let error = ConnectString::parse(text).unwrap_err().to_string();
            assert!(error.contains("no credentials") && !error.contains("hunter2"), "{error}");
        }
    }
}
