//! The URL of a server. No error repeats a part of it that could be a password.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tickwire::Result;
use url::Url;

use super::tls::Tls;
use crate::limits::invalid;

const ENCODE: &str = "write any of @ / ? # % in a name or a password as %40 %2F %3F %23 %25";

/// A URL, taken apart. A store takes the options that it knows, and then calls `finish`.
pub(crate) struct Location {
    pub(crate) endpoint: Endpoint,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<Secret>,
    /// The path, without its first slash.
    pub(crate) path: String,
    /// What the names of the store's keys or queues begin with.
    pub(crate) prefix: String,
    options: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

/// Where a server is, and how long to wait for it.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    product: &'static str,
    pub(super) address: String,
    /// How long a call may wait, through any reconnecting.
    pub(crate) timeout: Duration,
    pub(super) tls: Option<Tls>,
}

/// A password. It has no `Debug` or `Display`, so nothing that holds one can print it.
#[derive(Clone)]
pub(crate) struct Secret(pub(crate) Vec<u8>);

impl Location {
    pub(crate) fn parse(text: &str, product: &'static str, default_port: u16) -> Result<Self> {
        let malformed = |problem: &dyn fmt::Display| {
            invalid(format!("the {product} URL is malformed ({problem}); {ENCODE}"))
        };
        let url = Url::parse(text).map_err(|problem| malformed(&problem))?;
        let is_secure = matches!(url.scheme(), "rediss" | "amqps");
        // Either means that a password ended the host early, and that a part of it passes for one.
        if url.fragment().is_some() || url[url::Position::BeforePath..].contains('@') {
            return Err(malformed(&"it has a # or a stray @"));
        }
        let host = url.host_str().filter(|host| !host.is_empty());
        let host = host.ok_or_else(|| malformed(&"it has no host"))?;
        let decode = |part: &str| match percent_decode_str(part).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(malformed(&"it is not UTF-8")),
        };
        let mut options = BTreeMap::new();
        for (name, value) in url.query_pairs() {
            if options.insert(name.into_owned(), value.into_owned()).is_some() {
                return Err(invalid(format!("the {product} URL gives an option twice")));
            }
        }
        // Redis has no port of its own for TLS.
        let default_port = if url.scheme() == "amqps" { 5671 } else { default_port };
        let address = format!("{host}:{}", url.port().unwrap_or(default_port));
        let mut location = Self {
            endpoint: Endpoint { product, address, timeout: Duration::ZERO, tls: None },
            user: Some(decode(url.username())?).filter(|user| !user.is_empty()),
            password: url.password().map(|text| Secret(percent_decode_str(text).collect())),
            path: decode(url.path().strip_prefix('/').unwrap_or_default())?,
            prefix: String::new(),
            options,
            known: Vec::new(),
        };
        location.endpoint.timeout = location.duration("timeout", Duration::from_secs(30))?;
        location.prefix = location.option("prefix").unwrap_or_else(|| "tickwire".into());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        if !(1..=64).contains(&location.prefix.len()) || !location.prefix.chars().all(is_plain) {
            return Err(invalid("the URL's prefix takes 1 to 64 letters, digits and - _ . :"));
        }
        location.endpoint.tls = is_secure.then(|| Tls::new(&mut location)).transpose()?;
        Ok(location)
    }

    pub(crate) fn option(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.options.remove(name)
    }

    /// An option that is one of `choices`, and by default the first.
    pub(crate) fn choice(
        &mut self,
        name: &'static str,
        choices: &[&'static str],
    ) -> Result<&'static str> {
        let Some(value) = self.option(name) else { return Ok(choices[0]) };
        let chosen = choices.iter().copied().find(|&choice| choice == value);
        chosen.ok_or_else(|| invalid(format!("the URL's {name} is {}", choices.join(" or "))))
    }

    pub(crate) fn duration(&mut self, name: &'static str, default: Duration) -> Result<Duration> {
        let Some(value) = self.option(name) else { return Ok(default) };
        let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
        let duration = humantime::parse_duration(&value).ok().filter(|d| allowed.contains(d));
        duration.ok_or_else(|| invalid(format!("the URL's {name} is a time from 100ms to 24h")))
    }

    /// Fails if there is an option that nobody took, since a mistyped one must not go unnoticed.
    pub(crate) fn finish(&self) -> Result<()> {
        let Some(name) = self.options.keys().next() else { return Ok(()) };
        let known = self.known.join(", ");
        Err(invalid(format!("the URL has an unknown option {name:?}; it can have {known}")))
    }
}

impl Endpoint {
    /// How long a connect, a login or a silence may last. It leaves a call the time to try again.
    pub(crate) fn patience(&self) -> Duration {
        self.timeout / 3
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.product, self.address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Location> {
        let location = Location::parse(text, "Redis", 6379)?;
        location.finish().map(|()| location)
    }

    #[test]
    fn the_parts_are_decoded() {
        let url =
            parse("redis://j%C3%B6rg:p%40ss%2F%FF@[::1]:7000/%2Fa?timeout=2m&prefix=x").unwrap();
        assert_eq!(url.endpoint.to_string(), "Redis at [::1]:7000");
        assert_eq!((url.user.as_deref(), &*url.path, &*url.prefix), (Some("jörg"), "/a", "x"));
        assert_eq!(url.password.unwrap().0, b"p@ss/\xff");
        assert_eq!(url.endpoint.timeout, Duration::from_secs(120));
    }

    #[test]
    fn a_bare_host_has_the_defaults() {
        let url = parse("REDIS://cache").unwrap();
        assert_eq!(
            (&*url.endpoint.address, &*url.path, &*url.prefix),
            ("cache:6379", "", "tickwire")
        );
        assert!(url.user.is_none() && url.password.is_none());
    }

    #[test]
    fn a_bad_url_names_its_fault_and_not_its_password() {
        for (url, fault) in [
            ("redis://:hunter2@host?ca=ca.pem", "unknown option \"ca\""),
            ("redis://me:hunter2/x@host", "invalid port"),
            ("redis://me:2222/hunter2@host", "stray @"),
            ("redis://me:2222?hunter2@host", "stray @"),
            ("redis://me:2222#hunter2@host", "has a #"),
            ("redis://me:x@hunter2/y@host", "stray @"),
            ("redis://me:hunter2", "invalid port"),
            ("redis:hunter2", "no host"),
            ("redis://:hunter2@", "empty host"),
            ("redis://%FF:hunter2@host", "not UTF-8"),
            ("redis://host?password=hunter2", "unknown option \"password\"; it can have timeout"),
            ("redis://host?timeout=hunter2", "timeout is a time from"),
            ("redis://host?timeout=0s", "timeout is a time from"),
            ("redis://host?timeout=1s&timeout=2s", "twice"),
            ("redis://host?prefix={hunter2}", "prefix takes"),
        ] {
            let error = format!("{:?}", parse(url).err().expect(url));
            assert!(error.contains(fault), "{url}: {error}");
            assert!(!error.contains("hunter2") && !error.contains("2222"), "{url}: {error}");
        }
    }
}
