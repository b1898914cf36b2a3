//! Lists keys as they are. `object_store` would refuse a whole page for one key with `//` or a
//! control character.

use std::{collections::HashSet, time::UNIX_EPOCH};

use object_store::list::{PaginatedListOptions, PaginatedListStore};
use plimsoll_common::{Error, Result};
use serde::Deserialize;

use super::{
    Bucket, FOLDER, failure, tag_version,
    transport::{RawListing, WantsRawListing},
};
use crate::{
    item::Item,
    remote::{url::folder_prefix, wait},
};

/// An answer to ListObjectsV2. Even an empty page can have others after it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Entry>,
    #[serde(default)]
    common_prefixes: Vec<CommonPrefix>,
    is_truncated: bool,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    key: String,
    size: u64,
    last_modified: String,
    e_tag: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
}

impl Entry {
    fn item(&self) -> Result<Item> {
        let version = match &self.e_tag {
            Some(tag) => tag_version(tag),
            None => {
                let time = humantime::parse_rfc3339(&self.last_modified).map_err(malformed)?;
                time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
            }
        };
        Ok(Item::File { size: Some(self.size), version })
    }
}

impl Page {
    fn next_token(&mut self) -> Result<Option<String>> {
        let token = self.next_continuation_token.take().filter(|token| !token.is_empty());
        if self.is_truncated && token.is_none() {
            return Err(malformed("it is cut short, and does not say where to go on"));
        }
        Ok(token)
    }
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::io(format_args!("cannot read the store's listing: {cause}"))
}

impl Bucket {
    fn page(&self, prefix: &str, mut options: PaginatedListOptions) -> Result<Page> {
        options.extensions.insert(WantsRawListing);
        let prefix = (!prefix.is_empty()).then_some(prefix);
        let answer = wait(self.client.list_paginated(prefix, options)).map_err(failure)?;
        let Some(RawListing(body)) = answer.result.extensions.get() else {
            return Err(malformed("it has no body"));
        };
        quick_xml::de::from_reader(&body[..]).map_err(malformed)
    }

    fn all_pages(&self, prefix: &str, delimiter: Option<&'static str>) -> Result<Page> {
        let options = |page_token| PaginatedListOptions {
            delimiter: delimiter.map(Into::into),
            page_token,
            ..Default::default()
        };
        let mut all = self.page(prefix, options(None))?;
        let mut token = all.next_token()?;
        while token.is_some() {
            let mut page = self.page(prefix, options(token))?;
            token = page.next_token()?;
            all.contents.append(&mut page.contents);
            all.common_prefixes.append(&mut page.common_prefixes);
        }
        Ok(all)
    }

    /// The top of the bucket always is.
    pub(super) fn is_folder(&self, key: &str) -> Result<bool> {
        let prefix = folder_prefix(key);
        let mut options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        loop {
            let mut page = self.page(&prefix, options)?;
            if key.is_empty() || !page.contents.is_empty() {
                return Ok(true);
            }
            let page_token = page.next_token()?;
            if page_token.is_none() {
                return Ok(false);
            }
            options = PaginatedListOptions { page_token, ..Default::default() };
        }
    }

    pub(super) fn keys_below(&self, folder: &str) -> Result<Vec<String>> {
        let listing = self.all_pages(&folder_prefix(folder), None)?;
        Ok(listing.contents.into_iter().map(|entry| entry.key).collect())
    }

    /// The nameless folder between the slashes of `a//b` is called `/`.
    pub(super) fn entries(&self, folder: &str) -> Result<Vec<(String, Item)>> {
        let prefix = folder_prefix(folder);
        let listing = self.all_pages(&prefix, Some("/"))?;
        let outside = |key: &str| malformed(format_args!("{key:?} is not below {prefix:?}"));

        let mut folders = HashSet::new();
        for CommonPrefix { prefix: key } in &listing.common_prefixes {
            let rest = key.strip_prefix(&prefix).ok_or_else(|| outside(key))?;
            let name = if rest == "/" { rest } else { rest.trim_end_matches('/') };
            if !name.is_empty() {
                folders.insert(name);
            }
        }
        let mut entries = Vec::new();
        for entry in &listing.contents {
            let name = entry.key.strip_prefix(&prefix).ok_or_else(|| outside(&entry.key))?;
            // Some tools mark a folder with an object of its name, with or without the slash.
            let is_marker = name.is_empty() || entry.size == 0 && folders.contains(name);
            if !is_marker {
                entries.push((name.to_owned(), entry.item()?));
            }
        }
        entries.extend(folders.into_iter().map(|name| (name.to_owned(), FOLDER)));
        Ok(entries)
    }
}
