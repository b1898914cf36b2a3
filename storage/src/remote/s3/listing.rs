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

    fn each_page(
        &self,
        prefix: &str,
        delimiter: Option<&'static str>,
        mut visit: impl FnMut(Page) -> Result<()>,
    ) -> Result<()> {
        let mut page_token = None;
        loop {
            let delimiter = delimiter.map(Into::into);
            let options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
            let mut page = self.page(prefix, options)?;
            page_token = page.next_token()?;
            visit(page)?;
            if page_token.is_none() {
                return Ok(());
            }
        }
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
        let mut keys = Vec::new();
        self.each_page(&folder_prefix(folder), None, |page| {
            keys.extend(page.contents.into_iter().map(|entry| entry.key));
            Ok(())
        })?;
        Ok(keys)
    }

    /// The nameless folder between the slashes of `a//b` is called `/`.
    pub(super) fn each_entry(
        &self,
        folder: &str,
        visit: &mut dyn FnMut(String, Item),
    ) -> Result<()> {
        let prefix = folder_prefix(folder);
        let outside = |key: &str| malformed(format_args!("{key:?} is not below {prefix:?}"));
        let (mut folders, mut empty_objects) = (HashSet::new(), Vec::new());
        self.each_page(&prefix, Some("/"), |page| {
            for CommonPrefix { prefix: key } in &page.common_prefixes {
                let rest = key.strip_prefix(&prefix).ok_or_else(|| outside(key))?;
                let name = if rest == "/" { rest } else { rest.trim_end_matches('/') };
                if !name.is_empty() {
                    folders.insert(name.to_owned());
                }
            }
            for entry in &page.contents {
                match entry.key.strip_prefix(&prefix).ok_or_else(|| outside(&entry.key))? {
                    "" => {}
                    name if entry.size == 0 => empty_objects.push((name.to_owned(), entry.item()?)),
                    name => visit(name.to_owned(), entry.item()?),
                }
            }
            Ok(())
        })?;
        // Some tools mark a folder with an object of its name, with or without the slash.
        for (name, item) in empty_objects {
            if !folders.contains(&name) {
                visit(name, item);
            }
        }
        for name in folders {
            visit(name, FOLDER);
        }
        Ok(())
    }
}
