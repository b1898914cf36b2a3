//! The calls that bring the records of a key together. Their results are in the order of the keys.

use plimsoll_common::{Result, calls::Selector, keyed::JoinKind};

use super::{Dataset, Group, Key, Record, closures};
use crate::api::{Node, Shuffle};

fn by<T: Record, K: Record>(f: impl Fn(&T) -> K + Copy + 'static) -> Result<Selector> {
    closures::select(f).map(Selector::Function)
}

/// Defines one kind of join.
macro_rules! join {
    ($(#[$doc:meta])* $name:ident, $kind:ident, $record:ty) => {
        $(#[$doc])*
        pub fn $name<R: Record, K: Key>(
            &self,
            other: &Dataset<R>,
            key: impl Fn(&T) -> K + Copy + 'static,
            other_key: impl Fn(&R) -> K + Copy + 'static,
        ) -> Dataset<$record> {
            self.derive(|node| {
                let sides = [(node.clone(), by(key)?), (other.node.clone()?, by(other_key)?)];
                Ok(Node::join(sides, JoinKind::$kind, true))
            })
        }
    };
}

impl<T: Record> Dataset<T> {
    fn shuffled<U>(&self, shuffle: impl FnOnce() -> Result<Shuffle>) -> Dataset<U> {
        self.derive(|node| Ok(node.shuffle(shuffle()?)))
    }

    /// Each key, and how many records have it.
    pub fn count_by<K: Key>(&self, key: impl Fn(&T) -> K + Copy + 'static) -> Dataset<(K, u64)> {
        self.shuffled(|| Ok(Shuffle::Total { key: by(key)?, value: None }))
    }

    /// Each key, and the sum of its records' numbers. Floats are added exactly, and rounded once.
    pub fn sum_by<K: Key, N: Record + std::iter::Sum>(
        &self,
        key: impl Fn(&T) -> K + Copy + 'static,
        value: impl Fn(&T) -> N + Copy + 'static,
    ) -> Dataset<(K, N)> {
        self.shuffled(|| Ok(Shuffle::Total { key: by(key)?, value: Some(by(value)?) }))
    }

    /// Each key, and its records' values folded in input order. `f` must be associative.
    pub fn reduce_by<K: Key, V: Record>(
        &self,
        key: impl Fn(&T) -> K + Copy + 'static,
        value: impl Fn(&T) -> V + Copy + 'static,
        f: impl Fn(V, V) -> V + Copy + 'static,
    ) -> Dataset<(K, V)> {
        self.shuffled(|| {
            Ok(Shuffle::Fold { key: by(key)?, value: by(value)?, function: closures::fold(f)? })
        })
    }

    /// All that `f` gives for each key and its records, which come in input order.
    pub fn group_by<K: Key, I: IntoIterator<Item: Record>>(
        &self,
        key: impl Fn(&T) -> K + Copy + 'static,
        f: impl Fn(K, Group<T>) -> I + Copy + 'static,
    ) -> Dataset<I::Item> {
        self.shuffled(|| {
            Ok(Shuffle::Group { key: by(key)?, order_by: None, function: closures::group(f)? })
        })
    }

    /// As [`group_by`](Self::group_by), where each key's records come sorted by `order_by`.
    pub fn group_by_ordered<K: Key, O: Key, I: IntoIterator<Item: Record>>(
        &self,
        key: impl Fn(&T) -> K + Copy + 'static,
        order_by: impl Fn(&T) -> O + Copy + 'static,
        f: impl Fn(K, Group<T>) -> I + Copy + 'static,
    ) -> Dataset<I::Item> {
        self.shuffled(|| {
            Ok(Shuffle::Group {
                key: by(key)?,
                order_by: Some(by(order_by)?),
                function: closures::group(f)?,
            })
        })
    }

    /// The first record of each key, in input order.
    pub fn distinct_by<K: Key>(&self, key: impl Fn(&T) -> K + Copy + 'static) -> Self {
        self.shuffled(|| Ok(Shuffle::Distinct { key: by(key)? }))
    }

    /// The records by rising keys. Those with equal keys keep their order.
    pub fn sort_by<K: Key>(&self, key: impl Fn(&T) -> K + Copy + 'static) -> Self {
        self.shuffled(|| Ok(Shuffle::Sort { key: by(key)?, is_reversed: false }))
    }

    /// The records by falling keys. Those with equal keys keep their order.
    pub fn sort_descending_by<K: Key>(&self, key: impl Fn(&T) -> K + Copy + 'static) -> Self {
        self.shuffled(|| Ok(Shuffle::Sort { key: by(key)?, is_reversed: true }))
    }

    /// The records in a random order, which is the same for a seed on any machines.
    pub fn shuffle(&self, seed: u64) -> Self {
        self.shuffled(|| Ok(Shuffle::Scatter { seed }))
    }

    join!(
        /// Each pair of a record and one of `other` that have the same key.
        join, Inner, (T, R)
    );
    join!(
        /// As [`join`](Self::join), and also these records where they have no partner.
        left_join, Left, (T, Option<R>)
    );
    join!(
        /// As [`join`](Self::join), and also the records of `other` that have no partner.
        right_join, Right, (Option<T>, R)
    );
    join!(
        /// As [`join`](Self::join), and also the records of both sides that have no partner.
        full_join, Full, (Option<T>, Option<R>)
    );
    join!(
        /// The records whose key `other` has.
        semi_join, Semi, T
    );
    join!(
        /// The records whose key `other` lacks.
        anti_join, Anti, T
    );
}

impl<T: Key> Dataset<T> {
    /// Each different record, and how often it occurs.
    pub fn count_each(&self) -> Dataset<(T, u64)> {
        self.shuffled(|| Ok(Shuffle::Total { key: Selector::Record, value: None }))
    }

    /// Each different record once, in input order.
    pub fn distinct(&self) -> Self {
        self.shuffled(|| Ok(Shuffle::Distinct { key: Selector::Record }))
    }

    /// The records in rising order.
    pub fn sort(&self) -> Self {
        self.shuffled(|| Ok(Shuffle::Sort { key: Selector::Record, is_reversed: false }))
    }
}
