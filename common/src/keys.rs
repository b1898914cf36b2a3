//! Which parts of a record are its key, and how they order.

use serde::{Deserialize, Serialize};

/// Keys in order of precedence, and the way records are cut into fields for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeySpec {}
