//! Processes on Linux, through `/proc`.

use std::{
    collections::HashMap,
    ffi::CStr,
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{DirEntryExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
    sys::{
        prctl,
        signal::{Signal, kill},
    },
    unistd::Pid,
};
use procfs::{
    FromBufRead, FromRead,
    process::{SmapsRollup, Stat},
};

pub(crate) use super::tmpfs::open_memory_files;
use super::{Load, Throttle, Usage};

/// This name still works after an upgrade has replaced the file.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// The same file, under a name that other processes can use.
pub(crate) fn own_executable_for_children() -> io::Result<PathBuf> {
    // The link gives the id that this `/proc` uses, which in a new namespace is not `getpid`'s.
    Ok(Path::new("/proc").join(fs::read_link("/proc/self")?).join("exe"))
}

/// Makes this process the parent of its orphaned descendants.
pub(crate) fn become_reaper(name: &CStr) {
    // If a sandbox refuses, the process group is what remains.
    let _ = prctl::set_child_subreaper(true);
    let _ = prctl::set_name(name);
}

/// Returns the size that the pipe then has. A user past `pipe-user-pages-soft` is refused more.
pub(crate) fn enlarge_pipe(pipe: &File, bytes: usize) -> Option<usize> {
    let enlarged = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(bytes as i32));
    let size = enlarged.or_else(|_| fcntl(pipe, FcntlArg::F_GETPIPE_SZ));
    size.ok().map(|bytes| bytes as usize)
}

/// Opens the other end of a pipe. Reading it never blocks.
pub(crate) fn open_read_end(write_end: &File) -> Option<File> {
    let path = format!("/proc/self/fd/{}", write_end.as_raw_fd());
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

/// A process's name, which these files quote, need not be UTF-8.
fn read_text(pid: Pid, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned())
}

fn stat(pid: Pid) -> Option<Stat> {
    Stat::from_read(read_text(pid, "stat")?.as_bytes()).ok()
}

pub(crate) fn load(pid: Pid) -> Option<Load> {
    let stat = stat(pid)?;
    Some(Load { is_running: matches!(stat.state, 'R' | 'D'), cpu_time: stat.utime + stat.stime })
}

/// Not every kernel lists a process's children, so all processes are listed. A parent is read only
/// for a process that is new or has lost the one it had.
#[derive(Default)]
pub(super) struct ProcessTable {
    /// The inode of a process's folder, which a reused id does not keep, and its parent.
    known: HashMap<Pid, (u64, Pid)>,
}

impl ProcessTable {
    pub fn parents(&mut self, throttle: &mut Throttle) -> Vec<(Pid, Pid)> {
        let listed: HashMap<Pid, u64> = throttle.time(|| {
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            let process = |entry: fs::DirEntry| {
                Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?), entry.ino()))
            };
            entries.filter_map(process).collect()
        });
        self.known.retain(|pid, (inode, parent)| {
            listed.get(pid) == Some(inode) && (parent.as_raw() == 0 || listed.contains_key(parent))
        });
        for (pid, inode) in listed {
            if !self.known.contains_key(&pid) {
                self.known.extend(stat(pid).map(|stat| (pid, (inode, Pid::from_raw(stat.ppid)))));
            }
        }
        self.known.iter().map(|(&pid, &(_, parent))| (pid, parent)).collect()
    }
}

/// What `/proc/PID/status` says of a process's memory. `procfs` refuses the short file of gVisor.
struct Status {
    pid: Pid,
    parent: Pid,
    is_suspended: bool,
    is_stopped: bool,
    virtual_bytes: u64,
    held_bytes: u64,
    shared_bytes: u64,
    file_bytes: u64,
}

impl Status {
    fn parse(pid: Pid, text: &str) -> Option<Self> {
        let field = |name: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
            value.split_ascii_whitespace().next()
        };
        let bytes = |name: &str| Some(field(name)?.parse::<u64>().ok()? << 10);
        // gVisor, and Linux before 4.5, give only the whole resident size.
        let anonymous_bytes = bytes("RssAnon").or_else(|| bytes("VmRSS"))?;
        Some(Self {
            pid,
            parent: Pid::from_raw(field("PPid")?.parse().ok()?),
            is_suspended: field("State")? == "D",
            is_stopped: matches!(field("State")?, "T" | "t"),
            shared_bytes: bytes("RssShmem").unwrap_or(0),
            virtual_bytes: bytes("VmSize")?,
            held_bytes: anonymous_bytes + bytes("RssShmem").unwrap_or(0),
            file_bytes: bytes("RssFile").unwrap_or(0),
        })
    }
}

/// Measures one set of processes again and again.
///
/// The kernel's counters are cheap, but count a page in full for each fork that shares it. The
/// true shares take a walk of the page tables, so that is done only among several large processes,
/// and its correction is kept for a while.
#[derive(Default)]
pub(crate) struct Meter {
    walked: HashMap<Pid, Walked>,
    throttle: Throttle,
}

impl Meter {
    const LARGE_BYTES: u64 = 4 << 20;

    /// The answer is exact wherever the truth could be more than `allowed_bytes`.
    pub fn measure(&mut self, members: &[Pid], allowed_bytes: u64) -> Usage {
        let status = |&pid| Status::parse(pid, &read_text(pid, "status")?);
        let statuses: Vec<Status> = members.iter().filter_map(status).collect();
        let mut usage = Usage::default();
        let mut large = Vec::new();
        for status in &statuses {
            // Between `vfork` and `exec` a child runs in the memory of its suspended parent.
            let lends_memory = |parent: &Status| {
                parent.pid == status.parent
                    && parent.is_suspended
                    && parent.virtual_bytes == status.virtual_bytes
            };
            if statuses.iter().any(lends_memory) {
                continue;
            }
            usage.held_bytes += status.held_bytes;
            usage.shared_bytes += status.shared_bytes;
            usage.largest_file_bytes = usage.largest_file_bytes.max(status.file_bytes);
            if status.held_bytes >= Self::LARGE_BYTES {
                large.push(status);
            }
        }
        self.correct(&large, usage.held_bytes, allowed_bytes);
        usage.held_bytes = usage.held_bytes.saturating_sub(self.overcount_bytes());
        usage
    }

    /// Brings the correction up to date, if it is due or `resident_bytes` less it may really be
    /// more than `allowed_bytes`.
    fn correct(&mut self, large: &[&Status], resident_bytes: u64, allowed_bytes: u64) {
        if large.len() < 2 {
            self.walked.clear();
            return;
        }
        let counters: Vec<_> = large.iter().map(|status| Counters::of(status)).collect();
        let doubtful_bytes = self.doubtful_bytes(&counters);
        let most_bytes = resident_bytes.saturating_sub(self.overcount_bytes()) + doubtful_bytes;
        let is_urgent = most_bytes > allowed_bytes && doubtful_bytes >= Self::LARGE_BYTES;
        let has_changed = counters.len() != self.walked.len()
            || counters.iter().any(|now| !self.walked.contains_key(&now.pid));
        if !(is_urgent || has_changed || self.throttle.is_due()) {
            return;
        }
        // A walk is slow, and many workers could fill the machine during it.
        let _pause = is_urgent.then(|| Pause::of(large));
        let walk = |counters: Counters| {
            let held_bytes = counters.held_bytes;
            let share_bytes = proportional_bytes(counters.pid).unwrap_or(held_bytes);
            (counters.pid, Walked { counters, share_bytes: share_bytes.min(held_bytes) })
        };
        self.walked = self.throttle.time(|| counters.into_iter().map(walk).collect());
    }

    fn overcount_bytes(&self) -> u64 {
        self.walked.values().map(|then| then.counters.held_bytes - then.share_bytes).sum()
    }

    /// How far the correction may be too large by now. Copying a shared page leaves the resident
    /// size as it was, and shows only as a fault.
    fn doubtful_bytes(&self, counters: &[Counters]) -> u64 {
        let mut bytes = 0;
        for now in counters {
            if let Some(Walked { counters: then, .. }) = self.walked.get(&now.pid) {
                let faulted_bytes = now.faults.saturating_sub(then.faults) * procfs::page_size();
                bytes += (then.held_bytes + faulted_bytes).saturating_sub(now.held_bytes);
            } else {
                // All that it holds may be its parent's.
                bytes += Self::LARGE_BYTES;
            }
        }
        let has_left = |then: &&Walked| counters.iter().all(|now| now.pid != then.counters.pid);
        bytes
            + self
                .walked
                .values()
                .filter(has_left)
                .map(|then| then.counters.held_bytes)
                .sum::<u64>()
    }
}

struct Counters {
    pid: Pid,
    held_bytes: u64,
    faults: u64,
}

impl Counters {
    fn of(status: &Status) -> Self {
        let faults = stat(status.pid).map_or(0, |stat| stat.minflt);
        Self { pid: status.pid, held_bytes: status.held_bytes, faults }
    }
}

/// A process as it was at the last walk.
struct Walked {
    counters: Counters,
    share_bytes: u64,
}

/// Processes that stand still until this is dropped.
struct Pause(Vec<Pid>);

impl Pause {
    fn of(processes: &[&Status]) -> Self {
        let running = processes.iter().filter(|status| !status.is_stopped).map(|status| status.pid);
        Self(running.filter(|&pid| kill(pid, Signal::SIGSTOP).is_ok()).collect())
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        for &pid in &self.0 {
            let _ = kill(pid, Signal::SIGCONT);
        }
    }
}

/// A process's share of the anonymous and shared pages that it maps, where the kernel tells.
fn proportional_bytes(pid: Pid) -> Option<u64> {
    let Some(text) = read_text(pid, "smaps_rollup") else {
        return is_gone(pid).then_some(0);
    };
    let rollup = SmapsRollup::from_buf_read(text.as_bytes()).ok()?.memory_map_rollup;
    let sizes = &rollup.0.first()?.extension.map;
    Some(sizes.get("Pss_Anon")? + sizes.get("Pss_Shmem")?)
}

/// Whether a process has given up its memory since it was counted.
fn is_gone(pid: Pid) -> bool {
    stat(pid).is_none_or(|stat| stat.vsize == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_the_resident_size_where_that_is_not_broken_down() {
        let held_bytes = |text: &str| Status::parse(Pid::this(), text).unwrap().held_bytes;
        let short = "Name:\tawk\nState:\tS (sleeping)\nPPid:\t1\nVmSize:\t900 kB\nVmRSS:\t70 kB\n";
        assert_eq!(held_bytes(short), 70 << 10);
        let full = format!("{short}RssAnon:\t  40 kB\nRssFile:\t  25 kB\nRssShmem:\t   5 kB\n");
        assert_eq!(held_bytes(&full), 45 << 10);
    }
}
