//! Globs and URLs, as text: nothing is opened. A URL must read the same once it has been printed.
//!
//! The two modules are private to `storage`, so they are compiled in from their files.

#![no_main]

#[allow(dead_code)]
#[path = "../../storage/src/list/pattern.rs"]
mod pattern;
#[allow(dead_code)]
#[path = "../../storage/src/remote/url.rs"]
mod url;

/// What `url` takes from the rest of its crate.
#[allow(dead_code)]
mod item {
    pub enum Item {
        Folder { identity: u128 },
        File,
    }
}

use libfuzzer_sys::fuzz_target;
use plimsoll_fuzz::Input;

use self::url::Url;

fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let (location, name) = (input.line(), input.line());
    if let Ok(Some(url)) = Url::parse(location) {
        for text in [url.to_string().into_bytes(), Url::without_doubled_slashes(location)] {
            let again = Url::parse(&text).unwrap().unwrap();
            assert_eq!((again.top(), &again.key), (url.top(), &url.key));
        }
    }

    assert_eq!(pattern::split_commas(location).join(&b','), location);
    if location.len() > 64 {
        // Braces multiply.
        return;
    }
    for glob in pattern::expand_braces(location).unwrap_or_default() {
        let is_match = pattern::matches(&glob, name);
        if !pattern::has_wildcards(&glob) && !glob.contains(&0) {
            assert_eq!(is_match, glob == name);
        }
    }
});
