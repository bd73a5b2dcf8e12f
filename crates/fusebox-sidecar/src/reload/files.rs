//! Noticing that files have changed, and that their writers have finished.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

/// A writer that has kept a file open and untouched for this long is taken to be done.
const WRITER_TIMEOUT: Duration = Duration::from_secs(30);

/// A file's identity, size and times, behind any symbolic links. Comparing stamps notices a change
/// however the file was replaced, and on file systems that report no events.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Stamp {
    real_path: PathBuf,
    length: u64,
    times: [Option<SystemTime>; 2],
    ends_a_line: bool,
}

impl Stamp {
    /// All files that are missing, or are pipes and the like, have the same stamp.
    pub(super) fn of(path: &Path) -> Self {
        let stamp = || {
            let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            let mut file = File::open(path).ok()?;
            let mut last = [0];
            let has_last = file
                .seek(SeekFrom::End(-1))
                .and_then(|_| file.read_exact(&mut last))
                .is_ok();
            Some(Self {
                real_path: fs::canonicalize(path).ok()?,
                length: metadata.len(),
                times: [metadata.modified().ok(), metadata.created().ok()],
                ends_a_line: has_last && last == *b"\n",
            })
        };
        stamp().unwrap_or_default()
    }

    /// Whether the file has become empty, or has become shorter and now stops in the middle of a line.
    pub(super) fn looks_truncated(&self, before: &Self) -> bool {
        let lost_its_end =
            before.ends_a_line && !self.ends_a_line && self.length + 1 < before.length;
        lost_its_end || self.length == 0 && before.length > 0
    }
}

/// The files that someone has written to and not closed. Only Linux reports this.
#[derive(Debug)]
pub(super) struct Writers {
    last_write: Arc<Mutex<HashMap<PathBuf, Option<Instant>>>>,
    _watcher: Option<RecommendedWatcher>,
}

impl Writers {
    pub(super) fn of(stamps: &[Stamp]) -> Self {
        let paths = stamps.iter().map(|stamp| &stamp.real_path);
        let last_write = Arc::new(Mutex::new(
            paths
                .clone()
                .map(|path| (path.clone(), None))
                .collect::<HashMap<_, _>>(),
        ));
        let noted = last_write.clone();
        let note = move |event: notify::Result<Event>| {
            let Ok(Event { kind, paths, .. }) = event else {
                return;
            };
            let written = match kind {
                EventKind::Modify(ModifyKind::Data(_)) => Some(Instant::now()),
                EventKind::Access(AccessKind::Close(AccessMode::Write))
                | EventKind::Modify(ModifyKind::Name(_)) => None,
                _ => return,
            };
            for path in paths {
                noted.lock().entry(path).and_modify(|last| *last = written);
            }
        };
        // Reads are not watched: each read in the folder would wake this process.
        let writes = Config::default()
            .with_event_kinds(EventKindMask::ALL_MODIFY | EventKindMask::ACCESS_CLOSE);
        let mut watcher = cfg!(target_os = "linux")
            .then(|| RecommendedWatcher::new(note, writes).ok())
            .flatten();
        for folder in paths.filter_map(|path| path.parent()) {
            if let Some(Err(error)) = watcher
                .as_mut()
                .map(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive))
            {
                tracing::debug!(%error, "cannot tell whether a file is still being written");
            }
        }
        Self {
            last_write,
            _watcher: watcher,
        }
    }

    pub(super) fn are_busy(&self) -> bool {
        self.last_write
            .lock()
            .values()
            .flatten()
            .any(|at| at.elapsed() < WRITER_TIMEOUT)
    }
}
