//! Which packages a command line runs.

use rugstop_inspect::packages::Spec;

const COMMIT: &str = "0a1b2c3d4e5f60718293a4b5c6d7e8f901234567";

/// A `~` stands for a space inside a word.
fn words(line: &str) -> Vec<String> {
    line.replace("COMMIT", COMMIT).split(' ').map(|word| word.replace('~', " ")).collect()
}

/// The line with `V` for the version of each floating package.
fn made_exact(line: &str) -> String {
    let (found, mut exact) = (words(line), words(line));
    Spec::all(&found)
        .iter()
        .rev()
        .filter(|spec| spec.is_floating())
        .for_each(|spec| spec.write_exactly("V", &mut exact));
    Vec::from_iter(exact.iter().map(|word| word.replace(' ', "~"))).join(" ").replace(COMMIT, "COMMIT")
}

#[test]
fn every_floating_package_is_found_where_it_stands() {
    let cases = [
        ("npx -y -p helper@1.0.0 -p a --package=b@^2 serve", "npx -y -p helper@1.0.0 -p a@V --package=b@V serve"),
        ("npx --script-shell bash --tag next a", "npx --script-shell bash --tag next a@V"),
        ("npm --yes exec -- @s/a", "npm --yes exec -- @s/a@V"),
        ("npx -y x@npm:a@latest", "npx -y x@npm:a@V"),
        ("npx -y github:acme/a#main", "npx -y github:acme/a#V"),
        ("npx acme/a", "npx acme/a#V"),
        ("npx git+ssh://git@git.example/acme/a.git", "npx git+ssh://git@git.example/acme/a.git#V"),
        ("pnpm --package a dlx serve", "pnpm --package a@V dlx serve"),
        ("yarn dlx -q -p a -p b serve", "yarn dlx -q -p a@V -p b@V serve"),
        ("bunx --bun a", "bunx --bun a@V"),
        ("env A=1 B=2 C=3 D=4 E=5 F=6 npx a", "env A=1 B=2 C=3 D=4 E=5 F=6 npx a@V"),
        ("npx dotenv-cli@8.0.0 -- npx a", "npx dotenv-cli@8.0.0 -- npx a@V"),
        ("bash -lc cd~a~&&~exec~npx~-y~a", "bash -lc cd~a~&&~exec~npx~-y~a@V"),
        ("cmd /c npx~-y~a", "cmd /c npx~-y~a@V"),
        ("uvx --from git+https://git.example/acme/a serve", "uvx --from git+https://git.example/acme/a@V serve"),
        (
            "uvx --from a~@~git+ssh://git@git.example/a@v1#subdirectory=x a",
            "uvx --from a~@~git+ssh://git@git.example/a@V#subdirectory=x a",
        ),
        ("uvx -qp3.12 -w b[x,y]>=1,<2,c a@latest", "uvx -qp3.12 -w b[x,y]==V,c==V a@V"),
        ("uv --directory x run --extra y --with a serve", "uv --directory x run --extra y --with a==V serve"),
        ("python3 -m pipx run --spec a serve", "python3 -m pipx run --spec a==V serve"),
        ("deno run -A --config x.json npm:@s/a@1/bin", "deno run -A --config x.json npm:@s/a@V/bin"),
        ("deno -A --env-file jsr:@s/a", "deno -A --env-file jsr:@s/a@V"),
        ("docker --context x run -itd -p80:80 -e A i:1 npx a", "docker --context x run -itd -p80:80 -e A i:1@V npx a"),
    ];
    for (line, exact) in cases {
        assert_eq!(made_exact(line), exact);
    }
}

#[test]
fn what_is_fixed_or_local_does_not_float() {
    let lines = [
        "uvx --link-mode copy --torch-backend cpu -C key=value --color never a==1.0.0",
        "uvx --from git+https://git.example/a@COMMIT a",
        "uvx --from . a",
        "uvx --from https://files.example/a-1.2.0-py3-none-any.whl a",
        "uvx --from a~==~1.0 a",
        "uv run --python 3.12 server.py --with a",
        "uv run serve",
        "npx github:acme/a#COMMIT",
        "npx git@1.0.0",
        "npx dist/index.js",
        "npx ./a.tgz",
        "npx a@${VERSION}",
        "npm run serve",
        "deno run -A server.ts",
        "deno run -A https://modules.example/x/a@v1.2.0/mod.ts",
    ];
    for line in lines {
        assert_eq!(Spec::all(&words(line)).iter().find(|spec| spec.is_floating()), None, "{line}");
    }
    assert!(Spec::find(&words("deno run https://modules.example/a/mod.ts")).unwrap().is_floating());
}

#[test]
fn the_servers_own_package_is_the_one_with_its_command() {
    let cases = [
        ("npx -p helper -p a a", Some("a")),
        ("uvx --with helper a", Some("a")),
        ("uv run --with a a", Some("a")),
        ("uv run --with helper server.py", None),
    ];
    for (line, name) in cases {
        assert_eq!(Spec::find(&words(line)).map(|spec| spec.name), name, "{line}");
    }
}
