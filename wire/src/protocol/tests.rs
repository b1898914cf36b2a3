use plimsoll_common::{Result, status::NodeStatus, summary::PartFile};
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::Xxh3;

use super::{Call, NodeView, Request, VERSION, samples::sample};
use crate::session::Reply;

/// The hash of each version's samples. Add a line for a new version, and change none.
const ENCODINGS: &[(u32, u64)] = &[(2, 0x426104ffaac2bee4), (3, 0xe15b0c580cf2f8a9)];

/// Enough to reach every variant of the most deeply nested enums.
const SAMPLES: u64 = 5000;

fn hash_samples<T: Serialize + DeserializeOwned>(hasher: &mut Xxh3) {
    for seed in 0..SAMPLES {
        let bytes = postcard::to_stdvec(&sample::<T>(seed).unwrap()).unwrap();
        let decoded: T = postcard::from_bytes(&bytes).unwrap();
        assert_eq!(postcard::to_stdvec(&decoded).unwrap(), bytes);
        hasher.update(&bytes);
    }
}

#[test]
fn the_encoding_changes_only_with_the_version() {
    let mut hasher = Xxh3::new();
    hash_samples::<Request>(&mut hasher);
    hash_samples::<Call>(&mut hasher);
    hash_samples::<Result<Reply>>(&mut hasher);
    hash_samples::<(NodeStatus, Result<()>, Result<u64>, Result<Vec<PartFile>>)>(&mut hasher);
    hash_samples::<NodeView>(&mut hasher);
    let hash = hasher.digest();
    assert!(ENCODINGS.is_sorted_by(|earlier, later| earlier.0 < later.0));
    assert!(
        ENCODINGS.last() == Some(&(VERSION, hash)),
        "the messages have changed: raise VERSION, and add it to ENCODINGS with {hash:#018x}"
    );
}
