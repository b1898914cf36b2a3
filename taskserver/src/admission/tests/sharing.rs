//! Several processes of one user, each with its own admission, under one set of marks.

use super::*;

const TICK: Duration = Duration::from_millis(15);
const NEIGHBOURS: Decision = Decision::Wait(WaitReason::Neighbours);

struct Machine {
    processes: Vec<Model>,
    published: Vec<Usage>,
    now: Duration,
}

impl Machine {
    /// `memories` has each process's `--memory`.
    fn new(ram_bytes: u64, memories: &[u64]) -> Self {
        let process = |&memory_bytes: &u64| {
            let mut model = Model::new(3, memory_bytes);
            model.buf.set_node_marks(marks(ram_bytes));
            model
        };
        let processes = memories.iter().map(process).collect();
        let published = vec![Usage::default(); memories.len()];
        let mut machine = Self { processes, published, now: TICK };
        machine.pass(Duration::ZERO);
        machine
    }

    /// One process reads what the others have published, acts, and publishes.
    fn turn<T>(&mut self, number: usize, act: impl FnOnce(&mut Model) -> T) -> T {
        let model = &mut self.processes[number];
        model.now = self.now;
        model.admission.others.usages = self.published.clone();
        model.admission.others.usages.remove(number);
        model.buf.set_others(model.admission.others.buf_bytes(model.buf.used()));
        let result = act(model);
        self.published[number] =
            model.admission.usage(&model.buf, &Ledger::new(marks(0)), self.now);
        result
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        for number in 0..self.processes.len() {
            self.turn(number, |_| ());
        }
    }

    fn offer(&mut self, number: usize, request: Request) -> Decision {
        self.now += Duration::from_nanos(1);
        self.turn(number, |model| model.offer(request))
    }

    fn admits(&mut self, number: usize, request: Request) -> bool {
        matches!(self.offer(number, request), Decision::Admit(_))
    }

    fn used(&self) -> u64 {
        self.processes.iter().map(|model| model.buf.used()).sum()
    }
}

fn program(mebibytes: u64) -> Request {
    request(1, Some(mebibytes * MIB))
}

/// A machine of 400 MiB, of whose 300 for tasks the first process has taken nearly all.
fn crowded() -> Machine {
    let mut machine = Machine::new(400 * MIB, &[400 * MIB; 3]);
    assert!(machine.admits(0, program(284)));
    machine
}

#[test]
fn random_jobs_stay_under_the_shared_maximum_and_all_end() {
    for seed in 0..2000 {
        let mut random = SmallRng::seed_from_u64(seed);
        let ram_bytes = random.random_range(400..2000) * MIB;
        let count = random.random_range(2..6);
        let memories: Vec<_> = (0..count).map(|_| ram_bytes / random.random_range(1..3)).collect();
        let needs: Vec<_> =
            memories.iter().map(|memory| random.random_range(10..memory / 2 / MIB)).collect();
        let mut machine = Machine::new(ram_bytes, &memories);
        let mut unstarted = vec![6; count];
        // In some histories the first job's tasks cannot end before the second has read them.
        let is_piped = seed % 3 == 0;
        for tick in 0.. {
            assert!(tick < 600, "seed {seed} is stuck");
            if unstarted.iter().all(|&left| left == 0) {
                break;
            }
            machine.processes[0].admission.is_blocked = is_piped && unstarted[1] > 0;
            machine.pass(TICK);
            for number in 0..count {
                let task =
                    Request { reads_pipe: is_piped && number == 1, ..program(needs[number]) };
                if unstarted[number] > 0 && machine.admits(number, task) {
                    unstarted[number] -= 1;
                }
                assert!(is_piped || machine.used() <= marks(ram_bytes).max, "seed {seed}");
                let model = &machine.processes[number];
                let can_end = !model.tasks.is_empty() && !model.admission.is_blocked;
                if can_end && random.random_bool(0.3) {
                    machine.turn(number, |model| model.finish(0, None));
                }
            }
        }
    }
}

#[test]
fn a_job_that_has_waited_goes_before_one_that_has_just_had_its_turn() {
    let mut machine = crowded();
    assert_eq!(machine.offer(1, program(200)), NEIGHBOURS);
    machine.turn(0, |model| model.finish(0, None));
    assert_eq!(machine.offer(0, program(200)), NEIGHBOURS);
    assert!(machine.admits(1, program(200)));
}

#[test]
fn a_small_task_never_waits_but_a_second_one_does() {
    let mut machine = crowded();
    assert!(machine.admits(1, request(0, None)));
    assert_eq!(machine.offer(1, request(0, None)), NEIGHBOURS);
}

#[test]
fn only_a_job_that_reads_a_pipe_passes_one_whose_pipe_is_full() {
    let mut machine = crowded();
    let reader = Request { reads_pipe: true, ..program(100) };
    assert_eq!(machine.offer(1, reader), NEIGHBOURS);
    machine.turn(0, |model| model.admission.is_blocked = true);
    assert_eq!(machine.offer(2, program(100)), NEIGHBOURS);
    assert!(machine.admits(1, reader));
    assert_eq!(machine.turn(1, |model| model.measure(0, 100 * MIB)), []);
    assert_eq!(machine.offer(2, reader), NEIGHBOURS);
}

#[test]
fn nobody_waits_for_a_job_that_is_stopped_or_idle() {
    let mut stopped = crowded();
    stopped.now += SILENT_AFTER;
    assert!(stopped.admits(1, program(100)));

    let mut idle = crowded();
    idle.pass(STALLED_AFTER / 2);
    assert_eq!(idle.offer(1, program(100)), NEIGHBOURS);
    idle.pass(STALLED_AFTER / 2);
    assert!(idle.admits(1, program(100)));
    assert_eq!(idle.offer(2, program(100)), NEIGHBOURS);
}

#[test]
fn a_job_inside_a_mapper_runs_and_is_counted_once() {
    let mut machine = crowded();
    machine.processes[1].admission.others.is_nested = true;
    assert!(machine.admits(1, program(100)));
    assert_eq!(machine.published[1], Usage::default());
}

#[test]
fn the_youngest_task_on_the_node_gives_way() {
    let mut machine = Machine::new(400 * MIB, &[400 * MIB; 3]);
    for number in 0..3 {
        assert!(machine.admits(number, program(0)));
    }
    let mut grow = |number| machine.turn(number, |model| model.measure(0, 90 * MIB));
    assert_eq!([grow(2), grow(1), grow(0), grow(1)], [[], [], [], []]);
    assert_eq!(grow(2), [ErrorKind::Evicted]);
    assert_eq!([grow(1), grow(0)], [[], []]);
}

#[test]
fn a_small_memory_flag_does_not_make_other_jobs_use_count() {
    let mut machine = Machine::new(8 * GIB, &[8 * GIB, 64 * MIB]);
    assert!(machine.admits(0, program(2000)));
    let mut alone = Model::new(3, 64 * MIB);
    for _ in 0..3 {
        assert_eq!(machine.offer(1, request(0, None)), alone.offer(request(0, None)));
    }
    assert_eq!(machine.processes[1].buf.state(), PoolState::Normal);
}
