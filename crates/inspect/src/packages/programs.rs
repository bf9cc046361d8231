//! The runners and interpreters that start servers, and which of their flags take a value.

use rugstop_contract::text::is_among;

/// A program that runs other code. It decides how flags are spelled, and which files of a project are obeyed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Npm,
    Pnpm,
    Yarn,
    Bun,
    Deno,
    Node,
    /// `uv run`
    Uv,
    /// `uvx`, which obeys no file of the project.
    UvTool,
    Pipx,
    Python,
    Shell,
    /// Ruby, PHP and Perl.
    OtherInterpreter,
    Container,
}

/// What the first word after a program's flags is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Package,
    Script,
    /// A script of `package.json`, or a task of `deno.json`.
    Task,
    Command,
    Image,
}

/// What a flag's value is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A package that has the command.
    Package,
    /// Packages that are installed beside it.
    With,
    /// Code that is loaded before the script.
    Preload,
    /// The code itself.
    Inline,
    Module,
    Task,
    Folder,
    /// The folder whose settings are read, where that is not the working one.
    Project,
    EnvFile,
    SettingsFile,
    /// A file that lists packages, and may name their index.
    Requirements,
    NodeOptions,
    Other,
}

type Flags = &'static [(Role, &'static str)];

/// How one runner or interpreter, with a given subcommand, reads its arguments.
pub(super) struct Program {
    pub(super) names: &'static str,
    pub(super) subcommand: &'static [&'static str],
    pub(super) tool: Tool,
    pub(super) operand: Operand,
    flags: Flags,
}

const NPM: Flags = &[
    (Role::Package, "-p --package"),
    (Role::Inline, "-c --call"),
    (Role::Folder, "-C --prefix"),
    (Role::SettingsFile, "--userconfig --globalconfig"),
    (Role::NodeOptions, "--node-options"),
    (
        Role::Other,
        "-L -w --allow-git --allow-remote --allow-scripts --audit-level --auth-type --before --ca --cache --cache-max \
         --cache-min --cafile --cert --cpu --fetch-retries --fetch-retry-factor --fetch-retry-maxtimeout \
         --fetch-retry-mintimeout --fetch-timeout --git --https-proxy --include --install-strategy --key --libc \
         --local-address --location --lockfile-version --loglevel --logs-dir --logs-max --maxsockets \
         --min-release-age --node-gyp --noproxy --omit --only --os --otp --proxy --reg --registry \
         --replace-registry-host --scope --script-shell --shell --tag --umask --user-agent --workspace",
    ),
];
const PNPM: Flags = &[
    (Role::Package, "--package"),
    (Role::Folder, "-C --dir"),
    (Role::Other, "-F --allow-build --cpu --filter --libc --loglevel --os --registry --reporter --store-dir"),
];
const YARN: Flags = &[
    (Role::Package, "-p --package"),
    (Role::Folder, "--cwd"),
    (Role::Preload, "--require"),
    (Role::Other, "--cache-folder --modules-folder --mutex --network-timeout --registry"),
];
const BUNX: Flags = &[(Role::Package, "-p --package")];
const BUN: Flags = &[
    (Role::Preload, "-r --preload --require --import"),
    (Role::Inline, "-e --eval -p --print"),
    (Role::Folder, "--cwd"),
    (Role::EnvFile, "--env-file"),
    (Role::SettingsFile, "-c --config"),
    (
        Role::Other,
        "-d -F -l --conditions --console-depth --define --dns-result-order --drop --elide-lines --extension-order \
         --fetch-preconnect --filter --install --jsx-factory --jsx-fragment --jsx-import-source --jsx-runtime --loader \
         --main-fields --max-http-header-size --port --shell --title --tsconfig-override --unhandled-rejections \
         --user-agent",
    ),
];
const DENO: Flags = &[
    (Role::Preload, "--preload --import --require"),
    (Role::Folder, "--cwd"),
    (Role::EnvFile, "--env-file --env"),
    (Role::SettingsFile, "-c --config --import-map"),
    (
        Role::Other,
        "-L --cert --conditions --ext --host --location --lock --log-level --minimum-dependency-age --port --seed",
    ),
];
/// With those of the programs that hand their other flags on to Node, such as `tsx` and `ts-node`.
const NODE: Flags = &[
    (Role::Preload, "-r --require --import --loader --experimental-loader --snapshot-blob"),
    (Role::Inline, "-e --eval -p --print"),
    (Role::Task, "--run"),
    (Role::Folder, "--cwd --dir"),
    (Role::EnvFile, "--env-file --env-file-if-exists"),
    (Role::SettingsFile, "--experimental-config-file"),
    (
        Role::Other,
        "-C --allow-fs-read --allow-fs-write --conditions --cpu-prof-dir --cpu-prof-interval --cpu-prof-name \
         --debug-port --diagnostic-dir --disable-proto --disable-warning --dns-result-order \
         --experimental-default-type --experimental-policy --heap-prof-dir --heap-prof-interval --heap-prof-name \
         --heapsnapshot-near-heap-limit --heapsnapshot-signal --icu-data-dir --input-type --inspect-port \
         --inspect-publish-uid --localstorage-file --max-http-header-size --max-old-space-size-percentage \
         --network-family-autoselection-attempt-timeout --openssl-config --redirect-warnings --report-dir \
         --report-directory --report-filename --report-signal --secure-heap --secure-heap-min --title \
         --tls-cipher-list --tls-keylog --trace-event-categories --trace-event-file-pattern --trace-require-module \
         --unhandled-rejections --use-largepages --v8-pool-size --watch-kill-signal --watch-path \
         -D -I -O -P --compiler --compiler-options --compilerOptions --config --exclude --ignore --include --project \
         --transpiler --tsconfig",
    ),
];
const UV: Flags = &[
    (Role::Package, "--from"),
    (Role::With, "-w --with"),
    (Role::Module, "-m --module"),
    (Role::Folder, "--directory"),
    (Role::EnvFile, "--env-file"),
    (Role::Project, "--project"),
    (Role::SettingsFile, "--config-file"),
    (
        Role::Requirements,
        "-b -c --build-constraint --build-constraints --constraint --constraints --override --overrides \
         --with-requirements",
    ),
    (
        Role::Other,
        "-C -f -i -p -P --allow-insecure-host --cache-dir --color --config-setting --config-settings \
         --config-settings-package --default-index --exclude-newer --exclude-newer-package --extra \
         --extra-index-url --find-links --fork-strategy --group --index --index-strategy --index-url \
         --keyring-provider --link-mode --no-binary-package --no-build-isolation-package --no-build-package \
         --no-editable-package --no-extra --no-group --no-sources-package --only-group --package --prerelease \
         --prerelease-package --python --python-platform --python-preference --refresh-package --reinstall-package \
         --resolution --torch-backend --trusted-host --upgrade-group --upgrade-package --with-editable",
    ),
];
const PIPX: Flags = &[
    (Role::Package, "--spec"),
    (Role::With, "--with"),
    (Role::Other, "-i --backend --cooldown --fetch-python --index-url --pip-args --python --python-args"),
];
const PYTHON: Flags = &[(Role::Module, "-m"), (Role::Inline, "-c"), (Role::Other, "-W -X --check-hash-based-pycs")];
const SHELL: Flags = &[(Role::Inline, "-c"), (Role::Preload, "--rcfile --init-file"), (Role::Other, "-o -O")];
const RUBY: Flags = &[(Role::Preload, "-r"), (Role::Inline, "-e"), (Role::Folder, "-C"), (Role::Other, "-E -I")];
const PHP: Flags = &[(Role::Inline, "-r"), (Role::SettingsFile, "-c --php-ini"), (Role::Other, "-d -z --define")];
const PERL: Flags = &[(Role::Inline, "-e -E"), (Role::Other, "-I -m -M")];
/// Nearly every flag of a container takes a value, so these are the ones that do not.
const CONTAINER_SWITCHES: &str = "-d -D -i -P -q -t --debug --detach --disable-content-trust --init --interactive \
                                  --no-healthcheck --no-hosts --oom-kill-disable --privileged --publish-all --quiet \
                                  --read-only --remote --replace --rm --rmi --sig-proxy --tls --tlsverify --tty \
                                  --use-api-socket";

const fn program(
    names: &'static str,
    subcommand: &'static [&'static str],
    tool: Tool,
    operand: Operand,
    flags: Flags,
) -> Program {
    Program { names, subcommand, tool, operand, flags }
}

/// The first that fits a command is the one, so a program's subcommands stand before the program alone.
pub(super) const PROGRAMS: &[Program] = &[
    program("npx", &[], Tool::Npm, Operand::Package, NPM),
    program("npm", &["exec x"], Tool::Npm, Operand::Package, NPM),
    program("npm", &["run run-script"], Tool::Npm, Operand::Task, NPM),
    program("npm", &[], Tool::Npm, Operand::Task, NPM),
    program("pnpx pnx", &[], Tool::Pnpm, Operand::Package, PNPM),
    program("pnpm", &["dlx"], Tool::Pnpm, Operand::Package, PNPM),
    program("pnpm", &["exec"], Tool::Pnpm, Operand::Command, PNPM),
    program("pnpm", &["run"], Tool::Pnpm, Operand::Task, PNPM),
    program("pnpm", &[], Tool::Pnpm, Operand::Task, PNPM),
    program("yarn", &["dlx"], Tool::Yarn, Operand::Package, YARN),
    program("yarn", &["exec"], Tool::Yarn, Operand::Command, YARN),
    program("yarn", &["run"], Tool::Yarn, Operand::Task, YARN),
    program("yarn", &[], Tool::Yarn, Operand::Task, YARN),
    program("bunx", &[], Tool::Bun, Operand::Package, BUNX),
    program("bun", &["x"], Tool::Bun, Operand::Package, BUNX),
    program("bun", &["run"], Tool::Bun, Operand::Task, BUN),
    program("bun", &[], Tool::Bun, Operand::Task, BUN),
    program("deno", &["x"], Tool::Deno, Operand::Package, DENO),
    program("deno", &["task"], Tool::Deno, Operand::Task, DENO),
    program("deno", &["run serve"], Tool::Deno, Operand::Script, DENO),
    program("deno", &[], Tool::Deno, Operand::Script, DENO),
    program("tsx", &["watch"], Tool::Node, Operand::Script, NODE),
    program("node nodejs tsx ts-node ts-node-esm vite-node", &[], Tool::Node, Operand::Script, NODE),
    program("uvx", &[], Tool::UvTool, Operand::Package, UV),
    program("uv", &["tool", "run uvx"], Tool::UvTool, Operand::Package, UV),
    program("uv", &["run"], Tool::Uv, Operand::Command, UV),
    program("pipx", &["run"], Tool::Pipx, Operand::Package, PIPX),
    program("python pythonw py pypy", &[], Tool::Python, Operand::Script, PYTHON),
    program("sh bash zsh dash ksh", &[], Tool::Shell, Operand::Script, SHELL),
    program("ruby", &[], Tool::OtherInterpreter, Operand::Script, RUBY),
    program("php", &[], Tool::OtherInterpreter, Operand::Script, PHP),
    program("perl", &[], Tool::OtherInterpreter, Operand::Script, PERL),
    program("docker podman nerdctl", &["run"], Tool::Container, Operand::Image, &[]),
    program("docker podman nerdctl", &["container", "run"], Tool::Container, Operand::Image, &[]),
];

impl Program {
    /// `None` for a flag that takes no value, or is not known.
    pub(super) fn role(&self, flag: &str) -> Option<Role> {
        if self.tool == Tool::Container && flag == "--env-file" {
            return Some(Role::EnvFile);
        } else if self.tool == Tool::Container {
            return (!is_among(CONTAINER_SWITCHES, flag)).then_some(Role::Other);
        }
        self.flags.iter().find(|(_, flags)| is_among(flags, flag)).map(|(role, _)| *role)
    }

    /// Whether `-ab` is `-a -b`, and `-Xvalue` is `-X value`.
    pub(super) fn joins_letters(&self) -> bool {
        !matches!(self.tool, Tool::Npm | Tool::Pnpm | Tool::Yarn | Tool::Node)
    }

    /// Whether the value counts only after `=`, so that the next word is never it.
    pub(super) fn needs_equals(&self, role: Role) -> bool {
        matches!((self.tool, role), (Tool::Deno, Role::EnvFile) | (Tool::Bun, Role::SettingsFile))
    }
}
