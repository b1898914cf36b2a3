//! `s3://BUCKET/KEY` and `hdfs://NAME/PATH`. As in Hadoop and the AWS tools, `%` is no escape.

use std::fmt;

use bstr::ByteSlice;
use plimsoll_common::{Error, Result};
use xxhash_rust::xxh3::xxh3_128;

use crate::list::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    S3,
    Hdfs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    pub scheme: Scheme,
    pub authority: String,
    pub key: String,
}

impl Url {
    /// `None` for a local path.
    pub fn parse(location: &[u8]) -> Result<Option<Self>> {
        let letters = location.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let (scheme, rest) = location.split_at(letters);
        let Some(rest) = rest.strip_prefix(b"://") else { return Ok(None) };
        let refuse = |cause| Err(Error::usage(cause).about(location.as_bstr()));
        let scheme = match &scheme.to_ascii_lowercase()[..] {
            b"s3" | b"s3a" | b"s3n" => Scheme::S3,
            b"hdfs" => Scheme::Hdfs,
            b"file" if rest.starts_with(b"/") => return Ok(None),
            _ => return refuse("a URL must start with s3://, hdfs:// or file:///"),
        };
        let Ok(rest) = rest.to_str() else { return refuse("a URL must be UTF-8") };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if authority.contains('@') {
            return Err(Error::usage("a URL must not hold credentials"));
        }
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if scheme == Scheme::S3 && (authority.is_empty() || !authority.chars().all(is_name)) {
            return refuse("expected s3://BUCKET/KEY");
        }
        let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
        if names.iter().any(|name| matches!(*name, "." | "..")) {
            return refuse("a URL must not hold . or ..");
        }
        Ok(Some(Self { scheme, authority: authority.into(), key: names.join("/") }))
    }

    pub fn with_key(&self, key: impl Into<String>) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    /// Gives a folder at this URL its identity.
    pub fn identify(&self, name: Option<&str>, node: Node) -> Node {
        let Node::Folder { .. } = node else { return node };
        let url = self.to_string();
        let url = name.map_or(url.clone(), |name| format!("{}/{name}", url.trim_end_matches('/')));
        Node::Folder { identity: xxh3_128(url.as_bytes()) }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.scheme {
            Scheme::S3 => "s3",
            Scheme::Hdfs => "hdfs",
        };
        write!(f, "{scheme}://{}/{}", self.authority, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_told_from_paths_and_normalised() {
        for (text, expected) in [
            ("S3A://b/x//y%20/", "s3://b/x/y%20"),
            ("s3://b", "s3://b/"),
            ("hdfs:///x", "hdfs:///x"),
            ("hdfs://nn:8020/x", "hdfs://nn:8020/x"),
            ("file:///x", "local"),
            ("./s3://x", "local"),
            ("a:b", "local"),
            ("gs://b/x", "gs://b/x: a URL must start with s3://, hdfs:// or file:///"),
            ("s3:///x", "s3:///x: expected s3://BUCKET/KEY"),
            ("s3://b/../x", "s3://b/../x: a URL must not hold . or .."),
            ("s3n://key:secret@b/x", "a URL must not hold credentials"),
        ] {
            let outcome = match Url::parse(text.as_bytes()) {
                Ok(url) => url.map_or("local".into(), |url| url.to_string()),
                Err(error) => error.to_string(),
            };
            assert_eq!(outcome, expected);
        }
    }
}
