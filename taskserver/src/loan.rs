//! What `shm` may borrow of the room that `buf` leaves idle under its low mark.

use plimsoll_common::size::GIB;
use plimsoll_memory::Ledger;

/// Where less could be lent, tasks would want it back too soon.
const MIN_LOAN_BYTES: u64 = GIB;

/// By how much the marks of `shm` rise. `most_bytes` is what no pool may use of the node's memory,
/// so the limit holds even if `buf` fills before the runs have reached the disk.
pub(crate) fn loan_bytes(buf: &Ledger, shm: &Ledger, most_bytes: u64) -> u64 {
    let is_wanted = shm.used() > shm.marks().low - shm.loan_bytes();
    if !is_wanted || most_bytes < MIN_LOAN_BYTES {
        return 0;
    }
    buf.room_below_low().min(most_bytes)
}

#[cfg(test)]
mod tests {
    use plimsoll_common::status::{Marks, PoolState};

    use super::*;

    #[test]
    fn idle_room_is_lent_and_taken_back() {
        let ledger = |low| Ledger::new(Marks { low, high: 2 * low, max: 3 * low });
        let (mut buf, mut shm) = (ledger(8 * GIB), ledger(GIB));
        let settle = |buf: &Ledger, shm: &mut Ledger| {
            shm.set_loan(loan_bytes(buf, shm, 5 * GIB));
            (shm.marks().max / GIB, shm.state())
        };
        assert_eq!(settle(&buf, &mut shm), (3, PoolState::Normal));
        shm.charge(GIB + 1);
        assert_eq!(loan_bytes(&buf, &shm, GIB / 2), 0);
        assert_eq!(settle(&buf, &mut shm), (8, PoolState::Normal));
        shm.charge(5 * GIB);
        assert_eq!(settle(&buf, &mut shm), (8, PoolState::Normal));

        buf.charge(4 * GIB);
        assert_eq!(settle(&buf, &mut shm), (7, PoolState::Scarce));
        buf.set_node_marks(buf.marks());
        buf.set_others(4 * GIB);
        assert_eq!(settle(&buf, &mut shm), (3, PoolState::Exhausted));
    }
}
