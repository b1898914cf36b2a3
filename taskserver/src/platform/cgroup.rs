//! The limits of this process's cgroup and of each ancestor, in version 1 and 2.

use std::path::{Path, PathBuf};

use procfs::{FromBufRead, ProcessCGroups, process::MountInfo};

use super::{
    Room,
    linux::{field, read},
};

pub(super) struct Cgroups {
    root: PathBuf,
    mounts: Vec<MountInfo>,
}

/// One level of a hierarchy.
struct Group {
    folder: PathBuf,
    unified: bool,
}

impl Cgroups {
    pub fn under(root: &Path) -> Self {
        let table = read(&root.join("proc/self/mountinfo"));
        let lines = table.lines().filter(|line| line.contains(" - cgroup"));
        let mounts = lines.filter_map(|line| MountInfo::from_line(line).ok()).collect();
        Self { root: root.to_owned(), mounts }
    }

    /// Rounded up: one task would leave a third of a quota of 1.5 unused.
    pub fn cores(&self) -> Option<u32> {
        self.ancestry("cpu").iter().filter_map(Group::cores).min()
    }

    pub fn memory_limit(&self) -> Option<u64> {
        let groups = self.ancestry("memory");
        // A container cannot see its ancestors, but version 1 reports their limit.
        let outermost = groups.last().filter(|group| !group.unified);
        let inherited = outermost
            .and_then(|group| field(&group.read("memory.stat"), "hierarchical_memory_limit"));
        groups.iter().filter_map(Group::memory_limit).chain(inherited).min()
    }

    /// The folder of the group whose memory limit is the least.
    pub fn limiting_group(&self) -> Option<PathBuf> {
        let groups = self.ancestry("memory").into_iter().rev();
        let limited = groups.filter_map(|group| Some((group.memory_limit()?, group.folder)));
        limited.min_by_key(|(limit, _)| *limit).map(|(_, folder)| folder)
    }

    /// What is left under each limit below `physical_bytes`.
    pub fn rooms(&self, physical_bytes: u64) -> Vec<Room> {
        let room = |group: &Group| {
            let total_bytes = group.memory_limit().filter(|&limit| limit < physical_bytes)?;
            let available_bytes = total_bytes.saturating_sub(group.unreclaimable_bytes()?);
            Some(Room { available_bytes, total_bytes })
        };
        self.ancestry("memory").iter().filter_map(room).collect()
    }

    pub fn pressure_file(&self) -> Option<PathBuf> {
        let own = self.ancestry("memory").into_iter().next().filter(|group| group.unified)?;
        Some(own.folder.join("memory.pressure"))
    }

    /// This process's group for `controller`, then its ancestors as far as they are mounted.
    fn ancestry(&self, controller: &str) -> Vec<Group> {
        let table = read(&self.root.join("proc/self/cgroup"));
        let memberships =
            ProcessCGroups::from_buf_read(table.as_bytes()).map_or(vec![], |all| all.0);
        let legacy = memberships.iter().find(|it| it.controllers.iter().any(|c| c == controller));
        let Some(membership) = legacy.or_else(|| memberships.iter().find(|it| it.hierarchy == 0))
        else {
            return Vec::new();
        };
        let unified = legacy.is_none();
        let mounts = self.mounts.iter().filter(|mount| {
            if unified {
                mount.fs_type == "cgroup2"
            } else {
                mount.fs_type == "cgroup" && mount.super_options.contains_key(controller)
            }
        });
        let below = |mount: &'_ MountInfo| {
            // systemd puts backslashes into names, and the mount table escapes them.
            let shown = mount.root.replace(r"\134", r"\");
            let path = Path::new(&membership.pathname).strip_prefix(shown).ok()?;
            Some((self.root.join(mount.mount_point.strip_prefix("/").ok()?), path))
        };
        let widest = mounts.filter_map(below).max_by_key(|(_, path)| path.components().count());
        let Some((top, path)) = widest else { return Vec::new() };
        path.ancestors().map(|level| Group { folder: top.join(level), unified }).collect()
    }
}

impl Group {
    fn cores(&self) -> Option<u32> {
        let (quota, period) = if self.unified {
            let text = self.read("cpu.max");
            let (quota, period) = text.trim().split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        } else {
            (self.number("cpu.cfs_quota_us")?, self.number("cpu.cfs_period_us")?)
        };
        u64::div_ceil(quota, period.max(1)).try_into().ok()
    }

    /// "No limit" is the word `max` in version 2, and in version 1 more than any machine has.
    fn memory_limit(&self) -> Option<u64> {
        let files: &[_] =
            if self.unified { &["memory.max", "memory.high"] } else { &["memory.limit_in_bytes"] };
        files.iter().filter_map(|file| self.number(file)).min()
    }

    /// The file lists leave out tmpfs and shared memory, which `file` and `cache` include.
    fn unreclaimable_bytes(&self) -> Option<u64> {
        let (usage, caches): (_, &[_]) = if self.unified {
            ("memory.current", &["active_file", "inactive_file", "slab_reclaimable"])
        } else {
            ("memory.usage_in_bytes", &["total_active_file", "total_inactive_file"])
        };
        let stat = self.read("memory.stat");
        let cached = caches.iter().filter_map(|name| field(&stat, name)).sum();
        Some(self.number(usage)?.saturating_sub(cached))
    }

    fn number(&self, file: &str) -> Option<u64> {
        self.read(file).trim().parse().ok()
    }

    fn read(&self, file: &str) -> String {
        read(&self.folder.join(file))
    }
}
