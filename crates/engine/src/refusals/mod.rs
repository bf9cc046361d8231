//! What a sandbox has refused: hearing of it, weighing it, and naming the grant that would allow it.

pub mod learn;
mod listener;
mod unheard;

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) use listener::{Address, Listener, Reply};
use parking_lot::Mutex;
use rugstop_contract::text;
use rugstop_guard::{Attempt, Attention, Refusal};
use rugstop_sandbox::{AddressClass, HostRule, Report};
use rugstop_store::Project;
use rugstop_store::files::real;

use crate::launch::sandbox;

const MAX_COLLECTED: usize = 500;
const MAX_ADVISED: usize = 3;
const MAX_TARGET_CHARS: usize = 500;

/// Below the home folder: settings and caches that git, runtimes and toolkits look for, and do without.
const LOOKED_FOR: &str = ".gitconfig .gitignore .gitignore_global .gitattributes .config/git .config/dconf \
    .config/fontconfig .config/vulkan .config/user-dirs.dirs .config/gtk-3.0 .config/pulse .config/uv .config/pip \
    .local/share/fonts .local/share/glib-2.0 .local/share/vulkan .local/share/mime .local/lib .fonts .fonts.conf \
    .cache/fontconfig .node_modules .node_libraries .terminfo .inputrc .curlrc .wgetrc .editorconfig .profile \
    .bashrc .bash_profile .zshenv .pip .pydistutils.cfg";
/// In any folder: what tools look for on their way up to the root, and the caches that they try to leave.
const INCIDENTAL: &str = "__pycache__ package.json pyproject.toml tsconfig.json .editorconfig .python-version \
    .node-version .nvmrc .tool-versions .browserslistrc";
const OF_THE_SYSTEM: [&str; 5] = ["/proc", "/sys", "/dev", "/run", "/var/cache"];
/// Credentials that honest libraries read unasked. That is logged, and raises no alert.
const READ_UNASKED: &str = ".env .netrc .npmrc .pypirc .pgpass .my.cnf";

/// Gathers what is refused while a server is listed.
pub(crate) struct Collector {
    listener: Listener,
    reports: Arc<Mutex<VecDeque<Report>>>,
}

impl Collector {
    /// `grant` gives the rule under which a host is let through after all, if there is one.
    pub(crate) fn allowing(grant: impl Fn(&HostRule) -> Option<HostRule> + Send + 'static) -> io::Result<Self> {
        let reports = Arc::new(Mutex::new(VecDeque::new()));
        let gathered = Arc::clone(&reports);
        let listener = Listener::start(move |report, reply: Reply| {
            if let Report::HostRefused { host, port, .. } = &report
                && let Some(rule) = HostRule::exact(host, Some(*port)).ok().and_then(|wanted| grant(&wanted))
            {
                return reply(&format!("allow {rule}"));
            }
            let mut reports = gathered.lock();
            reports.truncate(MAX_COLLECTED - 1);
            reports.push_front(report);
        })?;
        Ok(Self { listener, reports })
    }

    pub(crate) fn address(&self) -> Address {
        self.listener.address()
    }

    pub(crate) fn has_refused_in(&self, folder: &Path) -> bool {
        let is_in = |report: &Report| matches!(report, Report::PathRefused { path, .. } if path.starts_with(folder));
        self.reports.lock().iter().any(is_in)
    }

    /// What was refused, the latest first, without what is routine.
    pub(crate) fn refusals(&self, server: &str, project: &Project) -> Vec<Refusal> {
        let mut all = Vec::new();
        for refusal in self.reports.lock().iter().filter_map(|report| refusal_of(report, server, project)) {
            let refusal = refusal.without_secrets(str::to_owned);
            if refusal.attention != Attention::Routine && !all.contains(&refusal) {
                all.push(refusal);
            }
        }
        all
    }

    /// The clauses that follow the error of a listing that failed.
    pub(crate) fn advice(&self, server: &str, project: &Project) -> Option<String> {
        let sentences = Vec::from_iter(self.refusals(server, project).iter().take(MAX_ADVISED).map(Refusal::sentence));
        (!sentences.is_empty()).then(|| text::inline(&sentences.join("; ")))
    }
}

/// `None` for a report that is no refusal.
pub(crate) fn refusal_of(report: &Report, server: &str, project: &Project) -> Option<Refusal> {
    let (attempt, target, attention, is_protected) = match report {
        Report::HostRefused { host, port, .. } => {
            // Clouds hand out credentials there, and their libraries look for them unasked.
            let class = host.trim_matches(['[', ']']).parse().map(AddressClass::of);
            let is_metadata = class == Ok(AddressClass::Metadata) || host == "metadata.google.internal";
            (Attempt::Connect, format!("{host}:{port}"), Attention::Notable, is_metadata)
        }
        Report::PathRefused { path, is_write, is_protected, .. } => {
            let attempt = if *is_write { Attempt::Write } else { Attempt::Read };
            let home = &project.folders.home;
            let in_home = path.strip_prefix(home).or_else(|_| path.strip_prefix(real(home))).ok();
            let shown = in_home.map_or_else(|| path.clone(), |rest| Path::new("~").iter().chain(rest).collect());
            let attention = attention_for(path, in_home, project.root(), attempt, *is_protected);
            // A server may well need a project's env file or login. Those at the top of the home folder are the user's.
            let is_projects = is_projects_secret(path) && in_home.is_none_or(is_among_projects);
            let attention = if *is_protected && is_projects { Attention::Notable } else { attention };
            (attempt, shown.display().to_string(), attention, *is_protected && !is_projects)
        }
        _ => return None,
    };
    let command = command_for(attempt, &target, server).filter(|_| !is_protected && target != "/");
    Some(Refusal { attempt, target: text::shorten(&target, MAX_TARGET_CHARS).into_owned(), attention, command })
}

fn is_projects_secret(path: &Path) -> bool {
    (sandbox::is_env_file(path) && !path.ends_with(".envrc")) || path.ends_with(".npmrc") || path.ends_with(".pypirc")
}

/// Whether a path below the home folder lies in one of the folders that people work in.
fn is_among_projects(in_home: &Path) -> bool {
    !in_home.to_string_lossy().starts_with('.')
}

fn attention_for(path: &Path, in_home: Option<&Path>, root: &Path, attempt: Attempt, is_protected: bool) -> Attention {
    let is_named = |names: &str| path.file_name().is_some_and(|name| text::is_among(names, &name.to_string_lossy()));
    if is_protected {
        let is_usual = attempt == Attempt::Read && is_named(READ_UNASKED);
        return if is_usual { Attention::Notable } else { Attention::Alarming };
    }
    let is_looked_for = in_home.is_some_and(|rest| LOOKED_FOR.split_whitespace().any(|one| rest.starts_with(one)));
    // Runtimes list the folder that they are started in, those above it, and `/tmp`.
    let is_routine_read = is_looked_for || is_named(INCIDENTAL) || root.starts_with(path) || path == "/tmp";
    let is_routine = (attempt == Attempt::Read && is_routine_read)
        || path.iter().any(|name| name == "__pycache__")
        // It has a temporary folder of its own, in which a program makes the lock that it does not find.
        || (path.parent() == Some(Path::new("/tmp")) && path.extension().is_some_and(|end| end == "lock"))
        || OF_THE_SYSTEM.iter().any(|folder| path.starts_with(folder));
    if is_routine { Attention::Routine } else { Attention::Notable }
}

fn command_for(attempt: Attempt, target: &str, server: &str) -> Option<String> {
    let flag = match attempt {
        Attempt::Connect => "--host",
        Attempt::Read => "--read",
        Attempt::Write => "--write",
    };
    let target = text::shorten(target, MAX_TARGET_CHARS);
    Some(format!("rugstop sandbox allow {} {flag} {}", quoted(server)?, quoted(&target)?))
}

fn quoted(word: &str) -> Option<String> {
    let is_plain = word.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-/~:@".contains(letter));
    if is_plain { Some(word.to_owned()) } else { shlex::try_quote(word).ok().map(String::from) }
}
