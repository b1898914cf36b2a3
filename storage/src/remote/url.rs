//! `s3://BUCKET/KEY` and `hdfs://NAME/PATH`. As in Hadoop and the AWS tools, `%` is no escape.

use std::fmt;

use bstr::ByteSlice;
use plimsoll_common::{Error, Result};
use xxhash_rust::xxh3::xxh3_128;

use crate::item::Item;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    S3,
    Hdfs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    pub scheme: Scheme,
    pub authority: String,
    /// Without a slash at either end, or two in a row.
    pub key: String,
    /// The key as it was written. On S3, `a/` is never the object `a`, and `a//b` is not `a/b`.
    pub exact_key: String,
}

/// What the keys below a folder start with.
pub fn folder_prefix(key: &str) -> String {
    if key.is_empty() || key.ends_with('/') { key.into() } else { format!("{key}/") }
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
        let key = names.join("/");
        let exact_key = if scheme == Scheme::S3 { path.into() } else { key.clone() };
        Ok(Some(Self { scheme, authority: authority.into(), key, exact_key }))
    }

    /// In a URL that a user wrote, doubled slashes are a slip, as in a path. Only a listing can
    /// give a key that holds them.
    pub fn without_doubled_slashes(location: &[u8]) -> Vec<u8> {
        match Self::parse(location) {
            Ok(Some(url)) if format!("/{}", url.exact_key).contains("//") => {
                let slash = if location.ends_with(b"/") && !url.key.is_empty() { "/" } else { "" };
                format!("{url}{slash}").into()
            }
            _ => location.into(),
        }
    }

    pub fn top(&self) -> Self {
        Self { key: String::new(), exact_key: String::new(), ..self.clone() }
    }

    /// Gives the folder at this URL, or the one of that name in it, its identity.
    pub fn identify(&self, name: Option<&str>, item: Item) -> Item {
        let Item::Folder { .. } = item else { return item };
        let key = folder_prefix(&self.exact_key) + name.unwrap_or_default();
        let url = format!("{}{}", self.top(), folder_prefix(&key));
        Item::Folder { identity: xxh3_128(url.as_bytes()) }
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
