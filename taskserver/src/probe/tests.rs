//! The probe on fixture trees: a machine of 8 cores and 16 GiB, of which 12 GiB are available.

use std::fs;

use plimsoll_common::size::{GIB, MIB};
use tempfile::TempDir;

use super::*;

const V2: [(&str, &str); 2] = [
    ("proc/self/mountinfo", "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"),
    ("proc/self/cgroup", "0::/slice/job/step\n"),
];

const V1: [(&str, &str); 2] = [
    (
        "proc/self/mountinfo",
        "37 36 0:33 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n\
         40 36 0:36 /docker/c /cg/memory rw - cgroup cgroup rw,memory\n\
         46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw\n",
    ),
    ("proc/self/cgroup", "4:memory:/docker/c\n2:cpu,cpuacct:/job\n0::/\n"),
];

const STALLS: &str = "some avg10=40.00 avg60=9.00 avg300=2.00 total=1\n\
                      full avg10=30.00 avg60=7.00 avg300=1.00 total=1\n";

struct Fixture {
    root: TempDir,
    probe: Probe,
}

impl Fixture {
    fn new(base: &[(&str, &str)], files: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        let meminfo = "MemTotal: 16777216 kB\nMemFree: 1024 kB\nMemAvailable: 12582912 kB\n";
        for (path, text) in [("proc/meminfo", meminfo)].iter().chain(base).chain(files) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let system = System::under(root.path(), || Some(8));
        Self {
            root,
            probe: Probe {
                overrides: Overrides::default(),
                system,
                slurm: <_>::default(),
                ulimits: <_>::default(),
            },
        }
    }

    fn slurm(variables: &[(&str, &str)], rss_limit: Option<u64>) -> Self {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let mut fixture = Self::new(&[], &[]);
        fixture.probe.slurm = slurm::Grant::read(variable, rss_limit);
        fixture
    }

    #[track_caller]
    fn expect(&self, cores: (u32, &str), memory: (u64, &str)) {
        let found = self.probe.machine();
        assert_eq!((found.cores.total, found.cores.source.as_str()), cores);
        assert_eq!((found.memory.total_bytes, found.memory.source.as_str()), memory);
    }
}

#[test]
fn a_v2_limit_on_an_ancestor_holds() {
    let files =
        [("cg/slice/memory.max", "2147483648\n"), ("cg/slice/job/step/memory.max", "max\n")];
    Fixture::new(&V2, &files).expect((8, "affinity"), (2 * GIB, "cgroup"));
}

#[test]
fn memory_high_is_a_limit() {
    let files =
        [("cg/slice/memory.max", "2147483648\n"), ("cg/slice/job/memory.high", "1073741824\n")];
    Fixture::new(&V2, &files).expect((8, "affinity"), (GIB, "cgroup"));
}

#[test]
fn v1_unlimited_is_no_limit() {
    let files = [
        ("cg/memory/memory.limit_in_bytes", "9223372036854771712\n"),
        ("cg/cpu/job/cpu.cfs_quota_us", "-1\n"),
        ("cg/cpu/job/cpu.cfs_period_us", "100000\n"),
    ];
    Fixture::new(&V1, &files).expect((8, "affinity"), (16 * GIB, "physical"));
}

#[test]
fn v1_limits_hold_inside_a_container() {
    let files = [
        ("cg/memory/memory.limit_in_bytes", "2147483648\n"),
        ("cg/memory/memory.stat", "hierarchical_memory_limit 1073741824\n"),
        ("cg/cpu/cpu.cfs_quota_us", "300000\n"),
        ("cg/cpu/cpu.cfs_period_us", "100000\n"),
    ];
    Fixture::new(&V1, &files).expect((3, "cgroup"), (GIB, "cgroup"));
}

#[test]
fn a_quota_rounds_up_and_a_change_shows() {
    let fixture = Fixture::new(&V2, &[("cg/slice/job/cpu.max", "150000 100000\n")]);
    fixture.expect((2, "cgroup"), (16 * GIB, "physical"));
    fs::write(fixture.root.path().join("cg/slice/job/cpu.max"), "max 100000\n").unwrap();
    fixture.expect((8, "affinity"), (16 * GIB, "physical"));
}

#[test]
fn slurm_grants_memory_in_three_ways() {
    let job = [("SLURM_JOB_ID", "7"), ("SLURM_CPUS_ON_NODE", "3")];
    let with = |variable| Fixture::slurm(&[job[0], job[1], variable], None);
    with(("SLURM_MEM_PER_CPU", "500")).expect((3, "slurm"), (1500 * MIB, "slurm"));
    with(("SLURM_MEM_PER_NODE", "700")).expect((3, "slurm"), (700 * MIB, "slurm"));
    with(("SLURM_MEM_PER_NODE", "0")).expect((3, "slurm"), (16 * GIB, "physical"));
    with(("SLURM_CPUS_PER_TASK", "2")).expect((2, "slurm"), (16 * GIB, "physical"));
    Fixture::slurm(&job, Some(GIB)).expect((3, "slurm"), (GIB, "slurm"));
    Fixture::slurm(&[], Some(GIB)).expect((8, "affinity"), (16 * GIB, "physical"));
}

#[test]
fn slurm_grants_memory_by_the_gpu_and_an_inherited_variable_does_not_count() {
    let mut job = vec![("SLURM_JOB_ID", "7"), ("SLURM_CPUS_ON_NODE", "3")];
    job.extend([("SLURM_MEM_PER_GPU", "600"), ("SLURM_GPUS_ON_NODE", "2")]);
    Fixture::slurm(&job, None).expect((3, "slurm"), (1200 * MIB, "slurm"));
    job.push(("SLURM_MEM_PER_NODE", "100"));
    Fixture::slurm(&job, Some(1200 * MIB)).expect((3, "slurm"), (1200 * MIB, "slurm"));
    Fixture::slurm(&job, None).expect((3, "slurm"), (100 * MIB, "slurm"));
}

#[test]
fn cores_are_replaced_and_memory_only_lowered() {
    let mut fixture = Fixture::new(&[], &[]);
    fixture.probe.overrides = Overrides { memory: Some(64 * GIB), cores: Some(64) };
    fixture.expect((64, "--cores"), (16 * GIB, "physical"));
    fixture.probe.overrides.memory = Some(GIB);
    fixture.expect((64, "--cores"), (GIB, "--memory"));
}

#[test]
fn ulimits_lower_memory_and_cores_but_not_what_the_users_processes_share() {
    let mut fixture = Fixture::new(&[], &[]);
    fixture.probe.overrides.cores = Some(64);
    let processes = Ulimits { processes: Some(100), running_processes: 55, ..Ulimits::default() };
    fixture.probe.ulimits = processes;
    fixture.expect((3, "ulimit -u"), (16 * GIB, "physical"));
    fixture.probe.ulimits = Ulimits { running_processes: 200, ..processes };
    fixture.expect((1, "ulimit -u"), (16 * GIB, "physical"));

    let address_space_bytes = Some(460 * MIB);
    fixture.probe.ulimits =
        Ulimits { address_space_bytes, mapped_bytes: 40 * MIB, ..Ulimits::default() };
    fixture.expect((9, "ulimit -v"), (300 * MIB, "ulimit -v"));
    let machine = fixture.probe.machine();
    let config = Config::parse("config.yaml".as_ref(), "mr_buf_max: 6G").unwrap();
    assert_eq!(machine.settings(&config, "a").unwrap().buf.max, 225 * MIB);
    assert_eq!(machine.node_settings(&config, "a").unwrap().buf.max, 6 * GIB);
}

#[test]
fn page_cache_never_counts_even_while_it_stalls() {
    let headroom = |stat| {
        let files = [
            ("cg/slice/memory.max", "1000\n"),
            ("cg/slice/memory.current", "1000\n"),
            ("cg/slice/memory.stat", stat),
            ("cg/slice/job/step/memory.pressure", STALLS),
        ];
        Fixture::new(&V2, &files).probe.headroom()
    };
    let cached = headroom("anon 100\nfile 900\ninactive_file 500\nactive_file 400\n");
    assert_eq!(cached, Headroom { available_bytes: 900, stalled: false });
    let shared = headroom("anon 100\nfile 900\nshmem 850\ninactive_file 50\nactive_file 0\n");
    assert_eq!(shared, Headroom { available_bytes: 50, stalled: true });
}

#[test]
fn v1_page_cache_is_free_too() {
    let files = [
        ("cg/memory/memory.limit_in_bytes", "1000\n"),
        ("cg/memory/memory.usage_in_bytes", "990\n"),
        ("cg/memory/memory.stat", "active_file 1\ntotal_inactive_file 700\ntotal_active_file 90\n"),
    ];
    assert_eq!(Fixture::new(&V1, &files).probe.headroom().available_bytes, 800);
}

#[test]
fn the_zfs_cache_counts_as_free() {
    let arc = "name type data\nc_min 4 1073741824\nsize 4 3221225472\n";
    let fixture = Fixture::new(&[], &[("proc/spl/kstat/zfs/arcstats", arc)]);
    assert_eq!(fixture.probe.headroom().available_bytes, 14 * GIB);
}

#[test]
fn own_memory_includes_what_was_touched() {
    let held = std::hint::black_box(vec![1u8; 32 << 20]);
    assert!(own_memory_bytes() >= held.len() as u64);
}
