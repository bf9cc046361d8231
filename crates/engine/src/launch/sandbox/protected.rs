//! What a server cannot read or change even inside a folder that it was given.

use std::path::{Path, PathBuf};

use rugstop_guard::rules::Owner;
use wildmatch::WildMatch;

use super::secret_files;
use crate::guarding::local_files;
use crate::targets::ServerGroup;

/// Keys and credential stores, wherever they lie.
const KEYS: &str = ".ssh .gnupg .aws/credentials .netrc .git-credentials .pgpass .pypirc id_rsa id_dsa id_ecdsa \
                    id_ecdsa_sk id_ed25519 id_ed25519_sk";
/// Those that have their place in the home folder.
const KEYS_AT_HOME: &str = ".aws .azure .kube .docker .npmrc .yarnrc.yml .vault-token .my.cnf .password-store .pki \
                            .mcp-auth .Xauthority .cargo/credentials .cargo/credentials.toml .gem/credentials \
                            .m2/settings.xml .gradle/gradle.properties .terraform.d/credentials.tfrc.json \
                            .cache/huggingface/token .config/gcloud .config/gh .config/glab-cli .config/hub .config/op \
                            .config/sops .config/rclone .config/git/credentials .config/github-copilot \
                            .config/containers/auth.json .config/google-chrome .config/chromium .config/BraveSoftware \
                            .config/microsoft-edge .mozilla .thunderbird .local/share/keyrings .local/share/kwalletd \
                            .local/share/uv/credentials .local/share/opencode/auth.json .claude/.credentials.json \
                            .codex/auth.json .gemini/oauth_creds.json .bash_history .zsh_history .env .oci .s3cfg .boto \
                            .databrickscfg .terraformrc .config/doctl .config/anthropic .config/pypoetry/auth.toml \
                            .local/share/fish/fish_history";
/// What a shell, git or a client runs, wherever it lies. The sandbox itself knows a repository's own hooks and settings.
const START_FILES: &str = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv \
                           .zprofile .zlogin .zlogout .kshrc .cshrc .tcshrc .envrc .gitconfig .husky .githooks \
                           .pre-commit-config.yaml lefthook.yml .claude/hooks .cursor/hooks .gemini/hooks .codex/hooks \
                           .vscode/tasks.json";
const START_FILES_AT_HOME: &str = ".bashrc.d .oh-my-zsh .xprofile .xinitrc .pam_environment .config/fish .config/zsh \
                                   .config/nushell .config/git .config/autostart .config/systemd \
                                   .config/environment.d .config/powershell .local/bin bin .login .mkshrc \
                                   .xsession .xsessionrc .bash_completion .zsh .cargo/env .nvm/nvm.sh";

/// The protected files, by their place and by their name.
#[derive(Default)]
pub(super) struct Protected {
    pub(super) hidden: Vec<PathBuf>,
    pub(super) read_only: Vec<PathBuf>,
    pub(super) hidden_names: Vec<String>,
    pub(super) read_only_names: Vec<String>,
}

impl Protected {
    /// rugstop's own files and those of clients are the ones that the guard's rules protect from calls.
    pub(super) fn of(group: &ServerGroup) -> Self {
        let (home, folders) = (&group.dirs.home, &group.project.folders);
        let at_home = |names: &'static str| names.split_whitespace().map(|name| home.join(name));
        let mut all = Self {
            hidden: at_home(KEYS).chain(at_home(KEYS_AT_HOME)).collect(),
            // By its place too, since it may be a link to a file of another name.
            read_only: at_home(START_FILES).chain(at_home(START_FILES_AT_HOME)).collect(),
            hidden_names: KEYS.split_whitespace().map(str::to_owned).collect(),
            read_only_names: START_FILES.split_whitespace().map(str::to_owned).collect(),
        };
        all.hidden.extend([folders.state.clone(), folders.default_state(), folders.config.clone()]);
        all.hidden.extend(group.project.users_settings().ok().and_then(|settings| settings.signing_key()));
        all.read_only.extend(std::env::current_exe().ok());
        all.read_only.extend(group.examined.iter().map(|config| config.path.clone()));
        for (owner, pattern) in local_files(&group.project).protected {
            let name = pattern.strip_prefix("./");
            all.read_only_names.extend(name.map(str::to_owned));
            let path = group.dirs.root.join(name.unwrap_or(&pattern));
            let is_plain = |part: &&Path| !part.to_string_lossy().contains(['*', '?']);
            let Some(place) = path.ancestors().find(is_plain) else { continue };
            // The configs of a user's clients hold the secrets of their other servers.
            let is_private = name.is_none()
                && place.starts_with(home)
                && if owner == Owner::Client { place.extension().is_some() } else { place.ends_with("rugstop") };
            if is_private {
                all.hidden.push(place.to_owned());
            } else if !home.starts_with(place) && !group.dirs.root.starts_with(place) {
                all.read_only.push(place.to_owned());
            }
        }
        all
    }

    pub(super) fn hides(&self, path: &Path) -> bool {
        self.hides_as_key(path) || secret_files::holds_secrets(path)
    }

    /// Unlike a project's env file, these belong to no server.
    pub(super) fn hides_as_key(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
            || path.ancestors().any(|above| self.hidden_names.iter().any(|name| above.ends_with(name)))
    }
}

/// Whether a server can read this path, or with `is_write` change it, only by a grant that names it.
pub(crate) fn is_protected(group: &ServerGroup, path: &Path, is_write: bool) -> bool {
    let protected = Protected::of(group);
    let names = protected.read_only_names.iter().map(String::as_str).chain([".git/hooks", ".git/config"]);
    let patterns = Vec::from_iter(names.map(|name| WildMatch::new_case_insensitive(&format!("*/{name}"))));
    let has_name = |above: &Path| patterns.iter().any(|pattern| pattern.matches(&above.to_string_lossy()));
    let is_read_only = || protected.read_only.iter().any(|own| path.starts_with(own)) || path.ancestors().any(has_name);
    protected.hides(path) || (is_write && is_read_only())
}
