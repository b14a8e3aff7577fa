//! The paths of nodes. The rules are those of ZooKeeper's `PathUtils`.

use tickwire::{Error, ErrorKind, Result};

pub(crate) fn check(path: &str) -> Result<()> {
    flaw(path).map_or(Ok(()), |flaw| Err(invalid(path, &flaw)))
}

/// Checks what comes before the number of a sequential node, which may end in a slash.
pub(crate) fn check_prefix(prefix: &str) -> Result<()> {
    flaw(&format!("{prefix}0")).map_or(Ok(()), |flaw| Err(invalid(prefix, &flaw)))
}

fn invalid(path: &str, flaw: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("{path:?} is not a ZooKeeper path: {flaw}"))
}

pub(crate) fn flaw(path: &str) -> Option<String> {
    let Some(names) = path.strip_prefix('/') else {
        return Some("it does not start with a slash".into());
    };
    if names.is_empty() {
        return None;
    }
    if names.ends_with('/') {
        return Some("it ends with a slash".into());
    }
    // The server refuses surrogates, and so every character that Java writes with two.
    let is_refused =
        |c: &char| c.is_control() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
    names.split('/').find_map(|name| match name {
        "" => Some("it has two slashes in a row".into()),
        "." | ".." => Some(format!("it has the relative name {name:?}")),
        _ => name.chars().find(is_refused).map(|c| format!("U+{:04X} is not allowed", c as u32)),
    })
}

pub(crate) fn child(parent: &str, name: &str) -> String {
    format!("{}/{name}", parent.trim_end_matches('/'))
}

/// The parent's path and the last name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        parts => parts.unwrap_or(("/", path)),
    }
}

/// `/a`, `/a/b` and `/a/b/c` for the last of them; nothing for the root.
pub(crate) fn lineage(path: &str) -> impl Iterator<Item = &str> {
    let ancestors = path.match_indices('/').skip(1).map(|(end, _)| &path[..end]);
    ancestors.chain((path != "/").then_some(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_path_says_why() {
        let cases = [
            ("", "it does not start with a slash"),
            ("kv", "it does not start with a slash"),
            ("/kv/", "it ends with a slash"),
            ("//kv", "it has two slashes in a row"),
            ("/a/../b", "it has the relative name \"..\""),
            ("/a/.", "it has the relative name \".\""),
            ("/a\0", "U+0000 is not allowed"),
            ("/a\u{85}", "U+0085 is not allowed"),
            ("/\u{1f600}", "U+1F600 is not allowed"),
        ];
        for (path, why) in cases {
            assert_eq!(flaw(path).as_deref(), Some(why));
        }
        for path in ["/", "/a", "/a/.b/c..", "/服务/a b"] {
            assert_eq!(flaw(path), None);
        }
        assert!(check_prefix("/queue/").is_ok());
    }

    #[test]
    fn paths_come_apart() {
        assert_eq!(lineage("/a/b/c").collect::<Vec<_>>(), ["/a", "/a/b", "/a/b/c"]);
        assert_eq!(lineage("/").count(), 0);
        assert_eq!([split("/a"), split("/a/b")], [("/", "a"), ("/a", "b")]);
        assert_eq!([child("/", "a"), child("/a", "b")], ["/a", "/a/b"]);
    }
}
