//! Drives admission and a ledger through random histories, as a server would.

mod sharing;

use plimsoll_common::status::{Marks, PoolState};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;

const OWN_BYTES: u64 = 4 * MIB;

struct Model {
    admission: Admission,
    buf: Ledger,
    /// Each running task, with what its program is charged.
    tasks: Vec<(Grant, u64)>,
    now: Duration,
}

impl Model {
    fn new(cores: u32, ram_bytes: u64) -> Self {
        let capacity = Capacity { cores, ram_bytes, available_bytes: u64::MAX, descriptors: 1000 };
        let mut buf = Ledger::new(marks(ram_bytes));
        buf.charge(OWN_BYTES);
        Self { admission: Admission::new(capacity), buf, tasks: Vec::new(), now: Duration::ZERO }
    }

    fn offer(&mut self, request: Request) -> Decision {
        let decision = self.admission.offer(request, &self.buf, self.now);
        if let Decision::Admit(grant) = decision {
            assert!((request.min_bytes..=request.most_bytes).contains(&grant.buffer_bytes));
            assert!(self.buf.try_grant(grant.buffer_bytes + grant.program_bytes), "above max");
            self.tasks.push((grant, grant.program_bytes));
        }
        decision
    }

    fn measure(&mut self, position: usize, bytes: u64) -> Vec<ErrorKind> {
        let (grant, charged) = &mut self.tasks[position];
        let charge = self.admission.measure(grant.ticket, bytes, self.now);
        match charge.checked_sub(*charged) {
            Some(more) => self.buf.charge(more),
            None => self.buf.release(*charged - charge),
        }
        *charged = charge;
        let mut stopped = Vec::new();
        while let Some((ticket, error)) = self.admission.victim(&self.buf, self.now) {
            let position = self.tasks.iter().position(|(grant, _)| grant.ticket == ticket).unwrap();
            self.finish(position, Some(error.kind()));
            stopped.push(error.kind());
        }
        stopped
    }

    fn finish(&mut self, position: usize, failure: Option<ErrorKind>) -> bool {
        let (grant, charged) = self.tasks.remove(position);
        self.buf.release(grant.buffer_bytes + charged);
        self.admission.finish(grant.ticket, failure, charged)
    }
}

fn marks(ram_bytes: u64) -> Marks {
    Marks { low: ram_bytes / 4, high: ram_bytes / 2, max: ram_bytes / 4 * 3 }
}

fn request(job: u64, program_bytes: Option<u64>) -> Request {
    Request {
        job: JobId(job),
        task: TaskRef::default(),
        kind: TaskKind::Emap,
        min_bytes: 2 * MIB,
        most_bytes: 32 * MIB,
        program_bytes,
        worker_bytes: 0,
        descriptors: 10,
        stoppable: true,
        reads_pipe: false,
    }
}

#[test]
fn random_histories_keep_every_promise() {
    for seed in 0..100_000 {
        let mut random = SmallRng::seed_from_u64(seed);
        let ram_bytes = random.random_range(32..2000) * MIB;
        let mut model = Model::new(random.random_range(1..6), ram_bytes);
        // Odd jobs run programs.
        let mut waiting = Vec::new();
        for step in 0..20 {
            let before = model.buf;
            model.now += Duration::from_millis(random.random_range(0..60));
            let task = random.random_range(0..model.tasks.len().max(1));
            let mut lowest = before.used();
            match random.random_range(0..8) {
                0..4 => {
                    let job = random.random_range(0..4);
                    let declared =
                        random.random_range(0..2) * random.random_range(0..ram_bytes / 2);
                    let program = (job % 2 == 1).then_some(declared);
                    let offered = Request {
                        task: StepId(0).task(plimsoll_common::ids::TaskId(step)),
                        ..request(job, program)
                    };
                    if let Decision::Wait(_) = model.offer(offered) {
                        waiting.push(offered);
                    }
                }
                4 | 5 if model.admission.running.get(task).is_some_and(runs_program) => {
                    // Tasks that are stopped make use rise and fall within this one step.
                    if !model.measure(task, random.random_range(0..ram_bytes * 9 / 8)).is_empty() {
                        continue;
                    }
                    let younger = model.admission.running.iter().skip(1).any(runs_program);
                    assert!(!younger || model.buf.used() <= model.buf.marks().max, "seed {seed}");
                }
                6 if !model.tasks.is_empty() => {
                    model.finish(task, random.random_bool(0.2).then_some(ErrorKind::Memory));
                }
                7 => model.admission.capacity.cores = random.random_range(1..6),
                _ => {}
            }
            let (used, Marks { low, high, .. }) = (model.buf.used(), model.buf.marks());
            lowest = lowest.min(used);
            let is_normal = |ledger: &Ledger| ledger.state() == PoolState::Normal;
            match (is_normal(&before), is_normal(&model.buf)) {
                (true, false) => assert!(used > high, "seed {seed}"),
                (false, true) => assert!(lowest < low, "seed {seed}"),
                (true, true) => assert!(used <= high, "seed {seed}"),
                (false, false) => assert!(used >= low, "seed {seed}"),
            }
        }
        while !model.tasks.is_empty() {
            model.finish(0, None);
        }
        assert_eq!(model.buf.used(), OWN_BYTES);
        // Jobs that wait offer their tasks again, and an idle server takes one of them.
        let decisions: Vec<_> = waiting.iter().map(|&offered| model.offer(offered)).collect();
        let is_admitted = |decision: &Decision| matches!(decision, Decision::Admit(_));
        assert!(decisions.is_empty() || decisions.iter().any(is_admitted), "seed {seed}");
    }
}

fn runs_program(task: &Running) -> bool {
    task.request.program_bytes.is_some()
}

#[test]
fn buffers_shrink_before_a_core_is_left_idle() {
    let mut model = Model::new(8, 64 * MIB);
    for _ in 0..8 {
        assert!(matches!(model.offer(request(0, None)), Decision::Admit(_)));
    }
    assert_eq!(model.buf.state(), PoolState::Normal);
    assert_eq!(model.offer(request(0, None)), Decision::Wait(WaitReason::Cores));
}

#[test]
fn an_unknown_program_is_ramped_up_and_then_admitted_by_its_peak() {
    let mut model = Model::new(4, 600 * MIB);
    assert!(matches!(model.offer(request(1, Some(0))), Decision::Admit(_)));
    assert_eq!(model.offer(request(1, Some(0))), Decision::Wait(WaitReason::RampUp));
    model.measure(0, 250 * MIB);
    model.now += SETTLED_AFTER;
    assert_eq!(model.offer(request(1, Some(0))), Decision::Wait(WaitReason::Memory));
}

#[test]
fn the_youngest_task_gives_way_and_a_lone_one_may_use_the_ram() {
    let mut model = Model::new(4, 600 * MIB);
    for _ in 0..2 {
        assert!(matches!(model.offer(request(1, Some(MIB))), Decision::Admit(_)));
    }
    let oldest = model.tasks[0].0.ticket;
    assert_eq!(model.measure(0, 500 * MIB), [ErrorKind::Evicted]);
    assert_eq!(model.tasks[0].0.ticket, oldest);
    // Its own buffers go before it does.
    assert_eq!(model.measure(0, 590 * MIB), [ErrorKind::Evicted]);
    assert!(matches!(model.offer(request(1, Some(MIB))), Decision::Admit(_)));
    assert_eq!(model.measure(0, 590 * MIB), []);
    assert_eq!(model.measure(0, 600 * MIB), [ErrorKind::Memory]);
}

#[test]
fn a_job_that_waits_gets_the_next_core() {
    let mut model = Model::new(2, 1000 * MIB);
    model.offer(request(0, None));
    model.offer(request(0, None));
    assert_eq!(model.offer(request(2, None)), Decision::Wait(WaitReason::Cores));
    model.finish(0, None);
    assert_eq!(model.offer(request(0, None)), Decision::Wait(WaitReason::FairShare));
    assert!(matches!(model.offer(request(2, None)), Decision::Admit(_)));
}

#[test]
fn tasks_wait_for_descriptors_but_one_always_runs() {
    for (descriptors, admitted) in [(0, 1), (29, 2), (30, 3)] {
        let mut model = Model::new(8, GIB);
        model.admission.capacity.descriptors = descriptors;
        let decisions: Vec<_> = (0..4).map(|_| model.offer(request(1, None))).collect();
        assert_eq!(model.tasks.len(), admitted);
        assert_eq!(decisions[admitted], Decision::Wait(WaitReason::Descriptors));
    }
}
