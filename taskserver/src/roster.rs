//! The roster, on which one user's processes on a machine tell each other what they use.
//!
//! It is a private folder with a small file for each process, which that process keeps locked.
//! A file without a lock is a dead process's, and whoever finds it removes it. The roster only
//! informs: where it cannot be kept, a process goes on as if it were alone.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt},
    path::{Path, PathBuf},
    process, thread,
    time::{Duration, Instant},
};

use nix::unistd::{AccessFlags, access, geteuid};
use plimsoll_memory::is_at;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    admission::{Others, Usage, Wish},
    platform,
};

/// Both are local to a machine, and the same for every job whatever its scratch folder.
const PLACES: [&str; 2] = ["/dev/shm", "/tmp"];
/// A turn takes microseconds. A process that is stopped in its turn must not stop the others.
const TURN_PATIENCE: Duration = Duration::from_millis(50);
const TURN_POLL: Duration = Duration::from_micros(100);

pub(crate) struct Roster {
    place: PathBuf,
    /// Starts the names of the files of those processes that share one limit.
    group: String,
    entry: Option<Entry>,
    /// The processes above this one, once that has mattered.
    ancestors: Option<Vec<u32>>,
}

/// This process's file, which is removed when dropped.
struct Entry {
    folder: PathBuf,
    path: PathBuf,
    file: File,
    published: Usage,
}

/// While this is held, no other process admits a task.
pub(crate) struct Turn {
    lock: Option<File>,
}

impl Roster {
    /// `grant` names the batch job or cgroup whose memory this process draws on, if any.
    pub fn new(grant: &str) -> Self {
        let is_writable = |place: &&str| access(*place, AccessFlags::W_OK).is_ok();
        let place = PLACES.into_iter().find(is_writable).unwrap_or(PLACES[1]);
        // Another home has another config, and so other marks.
        let home = env::home_dir().unwrap_or_default();
        let home = home.canonicalize().unwrap_or(home);
        Self::at(Path::new(place), &format!("{}\0{grant}", home.display()))
    }

    fn at(place: &Path, group: &str) -> Self {
        let group = format!("{:016x}-", xxh3_64(group.as_bytes()));
        Self { place: place.into(), group, entry: None, ancestors: None }
    }

    fn entry(&mut self) -> Option<&mut Entry> {
        if self.entry.is_none() {
            self.entry =
                private_folder(&self.place).and_then(|it| Entry::new(it, &self.group)).ok();
        }
        self.entry.as_mut()
    }

    /// Enters this process anew if a cleaner has removed its file, or the folder has moved.
    pub fn renew(&mut self) {
        self.entry.take_if(|entry| {
            let has_moved = private_folder(&self.place).is_ok_and(|folder| folder != entry.folder);
            has_moved || !is_at(&entry.file, &entry.path)
        });
    }

    pub fn take_turn(&mut self) -> Turn {
        self.entry().map_or(Turn { lock: None }, |entry| Turn::take(&entry.folder))
    }

    pub fn publish(&mut self, usage: Usage) {
        if let Some(entry) = self.entry()
            && entry.published != usage
            && entry.file.write_all_at(&encode(process::id(), &usage), 0).is_ok()
        {
            entry.published = usage;
        }
    }

    pub fn others(&mut self) -> Others {
        let mut others = Others::default();
        let Some(own) = &self.entry else { return others };
        for listed in fs::read_dir(&own.folder).into_iter().flatten().flatten() {
            let path = listed.path();
            let is_in_group = listed.file_name().to_string_lossy().starts_with(&self.group);
            if !is_in_group || path == own.path {
                continue;
            }
            let Some((pid, usage)) = open_if_alive(&path).and_then(|file| read(&file)) else {
                continue;
            };
            if usage.tasks > 0 {
                let ancestors = self.ancestors.get_or_insert_with(platform::ancestors);
                others.is_nested |= ancestors.contains(&pid);
            }
            others.usages.push(usage);
        }
        others
    }
}

impl Entry {
    fn new(folder: PathBuf, group: &str) -> io::Result<Self> {
        for listed in fs::read_dir(&folder)?.flatten() {
            open_if_alive(&listed.path());
        }
        loop {
            let path = folder.join(format!("{group}{:016x}", rand::random::<u64>()));
            let file = File::create_new(&path)?;
            // Until it is locked, another process may take the file for a dead one's.
            match file.try_lock() {
                Ok(()) if is_at(&file, &path) => {
                    return Ok(Self { folder, path, file, published: Usage::default() });
                }
                Ok(()) | Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => {
                    fs::remove_file(&path)?;
                    return Err(error);
                }
            }
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Turn {
    fn take(folder: &Path) -> Self {
        let Ok(lock) = File::open(folder) else { return Self { lock: None } };
        let start = Instant::now();
        while matches!(lock.try_lock(), Err(TryLockError::WouldBlock))
            && start.elapsed() < TURN_PATIENCE
        {
            thread::sleep(TURN_POLL);
        }
        Self { lock: Some(lock) }
    }
}

impl Drop for Turn {
    /// A child that is being spawned shares the descriptor for a moment, and would keep the lock.
    fn drop(&mut self) {
        if let Some(lock) = &self.lock {
            let _ = lock.unlock();
        }
    }
}

/// Removes the file if its process has died.
fn open_if_alive(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    if file.try_lock_shared().is_ok() {
        let _ = fs::remove_file(path);
        return None;
    }
    Some(file)
}

/// The user's folder in `place`. Anyone could have taken its usual name first. Then it is the
/// first by name of those that begin alike and are the user's, which nobody else can forge.
fn private_folder(place: &Path) -> io::Result<PathBuf> {
    let name = format!("plimsoll-{}.jobs", geteuid());
    let make = |path: &Path| DirBuilder::new().mode(0o700).create(path);
    let usual = place.join(&name);
    if is_private(&usual) || make(&usual).is_ok() || is_private(&usual) {
        return Ok(usual);
    }
    let first = || {
        let listed = fs::read_dir(place).ok()?.flatten();
        let alike = listed.filter(|entry| entry.file_name().to_string_lossy().starts_with(&name));
        alike.map(|entry| entry.path()).filter(|path| is_private(path)).min()
    };
    if first().is_none() {
        make(&place.join(format!("{name}-{:016x}", rand::random::<u64>())))?;
    }
    first().ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn is_private(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|metadata| {
        metadata.is_dir() && metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o077 == 0
    })
}

/// A file is a row of words, so one that is read while it is written mixes only old and new values.
/// Later versions may add words at the end.
const WORDS: usize = 11;

fn encode(pid: u32, usage: &Usage) -> Vec<u8> {
    let nanos = |time: Duration| time.as_nanos() as u64;
    let words: [u64; WORDS] = [
        pid.into(),
        usage.buf_bytes,
        usage.shm_bytes,
        usage.tasks.into(),
        nanos(usage.working_until),
        usage.is_blocked.into(),
        nanos(usage.oldest_start),
        nanos(usage.victim_start),
        usage.wish.bytes,
        nanos(usage.wish.since),
        nanos(usage.wish.until),
    ];
    words.into_iter().flat_map(u64::to_ne_bytes).collect()
}

/// `None` for a process that has published nothing yet.
fn read(file: &File) -> Option<(u32, Usage)> {
    let mut words = [[0; size_of::<u64>()]; WORDS];
    file.read_exact_at(words.as_flattened_mut(), 0).ok()?;
    let [pid, buf_bytes, shm_bytes, tasks, working, blocked, oldest, victim, bytes, since, until] =
        words.map(u64::from_ne_bytes);
    let time = Duration::from_nanos;
    let usage = Usage {
        buf_bytes,
        shm_bytes,
        tasks: tasks as u32,
        working_until: time(working),
        is_blocked: blocked != 0,
        oldest_start: time(oldest),
        victim_start: time(victim),
        wish: Wish { bytes, since: time(since), until: time(until) },
    };
    Some((pid as u32, usage))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn member(place: &Path, group: &str, usage: Usage) -> Roster {
        let mut roster = Roster::at(place, group);
        roster.publish(usage);
        roster
    }

    fn holding(buf_bytes: u64) -> Usage {
        Usage { buf_bytes, ..Usage::default() }
    }

    #[test]
    fn a_process_sees_the_living_members_of_its_group() {
        let place = tempfile::tempdir().unwrap();
        let time = Duration::from_nanos;
        let usage = Usage {
            buf_bytes: 1,
            shm_bytes: 2,
            tasks: 3,
            working_until: time(4),
            is_blocked: true,
            oldest_start: time(5),
            victim_start: time(6),
            wish: Wish { bytes: 7, since: time(8), until: time(9) },
        };
        let mut own = member(place.path(), "a", holding(10));
        let _stranger = member(place.path(), "b", holding(20));
        let other = member(place.path(), "a", usage);
        assert_eq!(own.others().usages, [usage]);

        // This is all that a kill does.
        let entry = other.entry.as_ref().unwrap();
        entry.file.unlock().unwrap();
        assert_eq!(own.others().usages, []);
        assert!(!entry.path.exists());
    }

    #[test]
    fn members_meet_though_the_usual_name_is_taken_and_the_folder_is_removed() {
        let [place, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let usual = place.path().join(format!("plimsoll-{}.jobs", geteuid()));
        symlink(elsewhere.path(), &usual).unwrap();
        let mut members = [1, 2].map(|bytes| member(place.path(), "a", holding(bytes)));
        assert_eq!(members[0].others().usages, [holding(2)]);
        assert_eq!(fs::read_dir(elsewhere.path()).unwrap().count(), 0);

        fs::remove_dir_all(&members[0].entry.as_ref().unwrap().folder).unwrap();
        for member in &mut members {
            member.renew();
            member.publish(holding(3));
        }
        assert_eq!(members[0].others().usages, [holding(3)]);
    }
}
